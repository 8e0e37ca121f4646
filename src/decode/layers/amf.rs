//! The AMF layers: a remoting envelope, or one value in AMF0 or AMF3.
//!
//! Bytes are read into a graph of values, in which a reference is a second edge to a node. JSON shows each reference as
//! a copy. Encoding takes from the original's graph what JSON does not show, such as number types and references.

mod amf0_reader;
mod amf3_reader;
mod flex_externalizable_classes;
mod match_edits_to_original;
mod reader;
mod remoting_envelope;
mod to_json;
mod value_graph;
mod writer;

use self::{
    match_edits_to_original::Original,
    reader::Reader,
    value_graph::{Graph, Version},
    writer::Writer,
};
use super::{Buffer, LayerTrace, MessageContext, ValueLayer};
use crate::{
    decode::DecodeError,
    model::{Json, Layer, MediaType},
};

/// An AMF layer.
#[derive(Clone, Copy, PartialEq)]
pub enum Amf {
    /// The envelope of Flash Remoting, with its headers and messages.
    Remoting,
    /// One value in AMF0, which may switch to AMF3.
    Amf0,
    /// One value in AMF3, as `ByteArray.writeObject` writes it.
    Amf3,
}

/// Whether a `Content-Type` declares a remoting envelope.
pub fn is_media_type(content_type: &str) -> bool {
    let media = MediaType::new(content_type);
    media.is("application/x-amf") || media.is("application/amf")
}

impl Amf {
    /// The version of the layer's one value, or `None` for an envelope.
    fn version(self) -> Option<Version> {
        match self {
            Self::Remoting => None,
            Self::Amf0 => Some(Version::Amf0),
            Self::Amf3 => Some(Version::Amf3),
        }
    }
}

impl ValueLayer for Amf {
    fn id(&self) -> Layer {
        match self {
            Self::Remoting => Layer::Amf,
            Self::Amf0 => Layer::Amf0,
            Self::Amf3 => Layer::Amf3,
        }
    }

    fn decode(&self, encoded: Buffer, _: &MessageContext, trace: &mut LayerTrace) -> Result<Json, DecodeError> {
        let json = match self.version() {
            Some(version) => decode_value(&encoded, version).map(|(_, json)| json),
            None => remoting_envelope::decode(&encoded),
        };
        let json = json.map_err(|why| DecodeError::new(self.id(), why))?;
        trace.push(self.id(), json.as_bytes());
        Ok(json)
    }

    fn encode(&self, value: &Json, original: &[u8], _: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        let encoded = match self.version() {
            Some(version) => encode_value(value, original, version),
            None => remoting_envelope::encode(value.node(), original),
        };
        encoded.map_err(|why| DecodeError::new(self.id(), why))
    }
}

/// Decodes one value, which must use up every byte. It is the graph's first node.
fn decode_value(bytes: &[u8], version: Version) -> Result<(Graph<'_>, Json), String> {
    let (graph, root) = Reader::read_all(bytes, |reader| match version {
        Version::Amf0 => amf0_reader::read_value(reader, 0),
        Version::Amf3 => amf3_reader::read_value(reader, 0),
    })?;
    let mut out = to_json::limited_writer(bytes.len());
    to_json::write_root(&graph, root, &mut out)?;
    Ok((graph, out.finish()))
}

fn encode_value(value: &Json, original: &[u8], version: Version) -> Result<Vec<u8>, String> {
    let Ok((graph, old_json)) = decode_value(original, version) else {
        return Writer::encode(value.node(), None, version);
    };
    if old_json == *value {
        return Ok(original.to_vec());
    }
    Writer::encode(value.node(), Some(Original::new(&graph, 0, old_json.node())), version)
}
