//! The XML layer. An element is an object of its `@attributes`, children and `#text`, or just a string if it has only
//! text.
//!
//! Comments, processing instructions and the DOCTYPE are in the JSON too, so that the scrubber sees them. Only XML's own
//! five entities and character references are decoded. No entity that a document declares is ever expanded.

mod escapes;
mod from_json;
mod to_json;
mod tree;

use super::{Buffer, LayerTrace, MessageContext, ValueLayer, charset, text};
use crate::{
    decode::DecodeError,
    model::{Json, Layer},
};

/// The XML layer. Encoding keeps the bytes of all that has not changed.
pub struct Xml;

impl ValueLayer for Xml {
    fn id(&self) -> Layer {
        Layer::Xml
    }

    fn decode(&self, encoded: Buffer, context: &MessageContext, trace: &mut LayerTrace) -> Result<Json, DecodeError> {
        let text = text::to_utf8(&encoded, Layer::Xml, context, trace)?;
        let json = to_json::document_to_json(&tree::parse(&text).map_err(error)?).map_err(error)?;
        trace.push(Layer::Xml, json.as_bytes());
        Ok(json)
    }

    fn encode(&self, value: &Json, original: &[u8], context: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        let old_text = text::to_utf8(original, Layer::Xml, context, &mut LayerTrace::default()).unwrap_or_default();
        let old_document = tree::parse(&old_text).unwrap_or_default();
        let text = from_json::encode_document(value.node(), &old_document).map_err(error)?;
        tree::parse(&text).map_err(|why| error(format!("the result would not be XML: {why}")))?;
        charset::encode(text, original, context.content_type)
    }
}

fn error(why: String) -> DecodeError {
    DecodeError::new(Layer::Xml, why)
}
