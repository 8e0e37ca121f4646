//! How Shadowverse's client and server behave, for `serve` and `verify`.

mod adapter;
mod client_account;
mod fill_missing;
mod ids;
pub(super) mod messages;
mod players;

pub(super) use self::adapter::ShadowverseReplay;
