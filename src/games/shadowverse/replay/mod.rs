//! How Shadowverse's client and server behave, for `serve` and `verify`.

mod adapter;
mod complete;
mod ids;
mod install;
pub(super) mod messages;
mod players;

pub(super) use self::adapter::ShadowverseReplay;
