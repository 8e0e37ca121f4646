//! A game that a TOML file describes. Decoding, encoding and scrubbing all follow from that one description.

mod cipher;
mod clients;
mod definition;
mod describe;
mod envelope;
mod expression;
mod file;
mod game;
mod layer_list;
mod message_codec;
mod message_view;
mod path;
mod payload;
mod query;
mod replay;
mod script_states;
mod scrubbing;
mod session_decoder;
mod signature;
mod signature_layer;
mod stored_copies;
mod stored_values;
mod tcp;
#[cfg(test)]
mod tests;
mod toml_reader;
#[cfg(test)]
mod traffic_tests;
mod value_table;

pub(super) use definition::{Profile, ProfileSource};
pub use stored_copies::ProfileLibrary;
