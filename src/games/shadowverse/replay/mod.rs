//! How Shadowverse's client and server behave, for `serve` and `verify`.

mod adapter;
mod calls_by_player;
mod client_account;
mod complete_recording;
mod number_or_string;
pub(super) mod synthetic_socket_records;

pub(super) use self::adapter::ShadowverseReplay;
