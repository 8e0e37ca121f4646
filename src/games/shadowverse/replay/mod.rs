//! How Shadowverse's client and server behave, for `serve` and `verify`.

mod adapter;
mod client_account;
mod fill_missing;
pub(super) mod messages;
mod number_or_string;
mod players;

pub(super) use self::adapter::ShadowverseReplay;
