//! Shadowverse: its HTTP API, and its battle node, the Socket.IO server that relays a match between two clients.

mod action;
mod api;
mod battle_code;
mod checks;
mod codes;
mod community;
#[doc(hidden)]
pub mod demo;
pub mod envelope;
mod explain;
mod game;
pub mod identity;
pub mod node;
mod node_layers;
mod protocol;
mod reader;
mod redirect;
mod replay;
mod secrets;
mod timeline;
mod turn_counter;

pub use self::{
    game::Shadowverse,
    protocol::{API, API_HOST, NODE},
};
