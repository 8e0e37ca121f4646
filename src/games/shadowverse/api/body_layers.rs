//! Which layers an API body has, and the chain that decodes and encodes them.

use crate::{
    decode::{
        DecodeError,
        layers::{
            Buffer, ByteLayer, Chain, LayerTrace, MessageContext, ValueLayer, aes::AES, base64::Base64, json_text,
            msgpack, plain,
        },
    },
    model::{Dir, Json, Layer, Record},
};

/// Builds the chain for a body that has these layers. `dir` tells how its sender writes msgpack.
pub(super) fn chain(layers: &[Layer], dir: Dir) -> Chain {
    let mut wrappers: Vec<Box<dyn ByteLayer>> = Vec::new();
    if layers.contains(&Layer::Base64) {
        wrappers.push(Box::new(Base64));
    }
    if layers.contains(&Layer::Aes) {
        wrappers.push(Box::new(AES));
    }
    Chain::new(wrappers, Box::new(MsgpackOrJson { dir }))
}

/// The value layer of an API body. The game sends msgpack, and some servers and tools send JSON.
struct MsgpackOrJson {
    dir: Dir,
}

impl ValueLayer for MsgpackOrJson {
    fn id(&self) -> Layer {
        Layer::Msgpack
    }

    fn decode(&self, encoded: Buffer, _: &MessageContext, trace: &mut LayerTrace) -> Result<Json, DecodeError> {
        if plain::starts_like_json(&encoded) {
            json_text::parse(encoded, trace)
        } else {
            msgpack::decode(&encoded, trace)
        }
    }

    fn encode(&self, value: &Json, original: &[u8], context: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        let layers = context.recorded_layers;
        if !layers.contains(&Layer::Msgpack) {
            return plain::rewrite(original, plain::UTF8_TEXT, value, layers);
        }
        // The client writes every map and array in its 32-bit form.
        let style = msgpack::Style { wide: self.dir == Dir::Up, ..msgpack::Style::from_layers(layers) };
        Ok(msgpack::rewrite(original, value.node(), style))
    }
}

/// The layers with which the game itself would send this request or response.
pub(super) fn default_layers(record: &Record) -> &'static [Layer] {
    match record.dir {
        Dir::Up if is_portal(&record.name) => &[Layer::Msgpack],
        Dir::Up => &[Layer::Aes, Layer::Msgpack, Layer::Field],
        Dir::Down => response_layers(!is_portal(&record.name)),
    }
}

/// The layers of a response. A request that was not encrypted gets a response that is not.
pub(crate) fn response_layers(is_encrypted: bool) -> &'static [Layer] {
    if is_encrypted { &[Layer::Base64, Layer::Aes, Layer::Msgpack] } else { &[Layer::Base64, Layer::Msgpack] }
}

/// Whether a request was encrypted. One that could not be decoded counts as encrypted.
pub(crate) fn is_encrypted(request: &Record) -> bool {
    request.layers.contains(&Layer::Aes) || request.undecoded.is_some()
}

/// Whether an endpoint belongs to the deck portal, whose calls are not encrypted.
pub(crate) fn is_portal(endpoint: &str) -> bool {
    matches!(endpoint, "deck" | "deck_code")
}
