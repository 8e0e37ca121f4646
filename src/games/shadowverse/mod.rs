//! Shadowverse: its HTTP API, and its battle node, the Socket.IO server that relays a match between two clients.

mod action;
mod api;
pub mod battle_node;
mod battle_node_layers;
mod board;
mod board_checksum;
mod checks;
mod codes;
mod community;
#[doc(hidden)]
pub mod demo;
pub mod envelope;
mod explain;
mod game;
pub mod identity;
mod node_address;
mod protocol;
mod replay;
mod secrets;
mod session_decoder;
mod timeline;
mod turn_counter;

pub use self::{
    game::Shadowverse,
    protocol::{API, API_HOST, NODE},
};
