//! Shadowverse: its HTTP API, and its battle node, the Socket.IO server that relays a match between two clients.

mod api;
pub mod battle_node;
mod battle_node_layers;
mod board;
mod board_checksum;
mod checks;
mod community;
#[doc(hidden)]
pub mod demo;
pub mod envelope;
mod game;
pub mod identity;
mod node_address;
mod play_action_type;
mod protocol_names_and_hosts;
mod replay;
mod result_and_state_codes;
mod secrets;
mod session_decoder;
mod timeline;
mod turn_counter;
mod value_explanations;

pub use self::{
    game::Shadowverse,
    protocol_names_and_hosts::{API, API_HOST, NODE},
};
