//! What the layers of a chain know about the message whose payload they decode or encode.

use std::borrow::Cow;

use super::{cipher_keys::CipherKeys, script::per_connection_state::MessageState};
use crate::{
    decode::DecodeError,
    model::{Dir, Layer},
};

/// The facts about one message that are not in its payload.
///
/// A chain holds no keys and no state. A game builds a context for each message, so it may take a key or an IV from
/// anywhere: its settings, a header, the request being answered, or an earlier message of the same client.
#[derive(Clone, Copy, Default)]
pub struct MessageContext<'a> {
    /// The payload's media type, which may name its charset. Empty if it has none.
    pub content_type: &'a str,
    /// The key and IV for a cipher layer. `None` where the chain has no cipher.
    pub keys: Option<CipherKeys<'a>>,
    /// For encoding: the layers that the record went through when it was decoded. They tell how its sender writes.
    pub recorded_layers: &'a [Layer],
    /// The values that a profile computes for the message. `None` outside a profile.
    pub values: Option<&'a dyn MessageValues>,
    /// For encoding: the values that the original decodes with, where they may be others.
    pub original_values: Option<&'a dyn MessageValues>,
    /// What script layers have kept from the connection's earlier messages. With `None`, they start with nothing.
    pub script_state: Option<&'a MessageState>,
}

/// Computes a profile's values for one message. `layer` is the layer that asks, which an error names.
pub trait MessageValues {
    /// The direction in which the message goes.
    fn dir(&self) -> Dir;

    /// Returns the key, the value or the remembered value that the profile calls `name`.
    fn named(&self, name: &str, layer: Layer) -> Result<Vec<u8>, DecodeError>;

    /// Returns what the traffic has for one of the inputs of the profile's expressions.
    fn input(&self, id: usize, layer: Layer) -> Result<Cow<'_, [u8]>, DecodeError>;
}
