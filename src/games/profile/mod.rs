//! A game that a TOML file describes. Decoding, encoding and scrubbing all follow from that one description.

mod body_path_syntax;
mod cipher;
mod compiled_message_layout;
mod expression;
mod expression_input_values;
mod game;
mod layer_list;
mod loaded_profile;
mod message_codec;
mod payload_codec;
mod per_client_values;
mod profile_copies_in_store;
mod record_labelling;
mod replay;
mod script_states;
mod scrubbing;
mod session_decoder;
mod signature;
mod signature_layer;
mod tcp;
#[cfg(test)]
mod tests;
mod toml_reader;
mod toml_settings;
#[cfg(test)]
mod traffic_tests;
mod url_query;
mod value_lookup_table;
mod values_from_earlier_messages;

pub(super) use loaded_profile::{Profile, ProfileSource};
pub use profile_copies_in_store::ProfileLibrary;
