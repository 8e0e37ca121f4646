//! A game that a TOML file describes. Decoding, encoding and scrubbing all follow from that one description.

mod cipher;
mod definition;
mod describe;
mod file;
mod game;
mod path;
mod payload;
mod session_decoder;
mod stored_copies;
#[cfg(test)]
mod tests;
mod toml_reader;

pub(super) use definition::{Profile, ProfileSource};
pub use stored_copies::ProfileLibrary;
