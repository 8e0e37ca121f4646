//! A chain of layers that decodes wire bytes to a JSON value, and encodes a value to wire bytes again.

use super::{buffer::Buffer, decoding_trace::LayerTrace, message_context::MessageContext};
use crate::{
    decode::DecodeError,
    model::{Json, Layer},
};

/// A layer that wraps bytes in other bytes, such as base64, gzip or a cipher.
pub trait ByteLayer: Send + Sync {
    /// The name under which records list this layer.
    fn id(&self) -> Layer;

    /// Removes this layer from `encoded`, pushes it to `trace`, and returns the bytes inside.
    fn decode<'a>(
        &self,
        encoded: Buffer<'a>,
        context: &MessageContext,
        trace: &mut LayerTrace,
    ) -> Result<Buffer<'a>, DecodeError>;

    /// Wraps `content` in this layer. `original` is the encoded bytes that the result replaces, or is empty. A layer
    /// that has several spellings, such as hex in either letter case, follows the original's.
    fn encode(&self, content: &[u8], original: &[u8], context: &MessageContext) -> Result<Vec<u8>, DecodeError>;

    /// Whether `original` may be sent again as it is, when its content has not changed. It may not if it holds anything
    /// besides its content, such as a key or a file name, since the scrubber has not seen that.
    fn can_reuse(&self, original: &[u8], context: &MessageContext) -> bool;
}

/// The innermost layer of a chain, which parses bytes as a value: JSON, msgpack, a form or text.
pub trait ValueLayer: Send + Sync {
    /// The name under which records list this layer.
    fn id(&self) -> Layer;

    /// Parses `encoded`, and pushes this layer to `trace`.
    fn decode(&self, encoded: Buffer, context: &MessageContext, trace: &mut LayerTrace) -> Result<Json, DecodeError>;

    /// Serializes `value`. `original` is the encoded bytes that the result replaces, or is empty. Whatever `value` has
    /// not changed keeps its bytes.
    fn encode(&self, value: &Json, original: &[u8], context: &MessageContext) -> Result<Vec<u8>, DecodeError>;
}

/// Any number of byte layers around one value layer.
pub struct Chain {
    /// The byte layers, outermost first.
    wrappers: Vec<Box<dyn ByteLayer>>,
    format: Box<dyn ValueLayer>,
}

impl Chain {
    /// Builds a chain from its byte layers, outermost first, and the value layer inside them.
    pub fn new(wrappers: Vec<Box<dyn ByteLayer>>, format: Box<dyn ValueLayer>) -> Self {
        Self { wrappers, format }
    }

    /// The names of all the layers, outermost first.
    pub fn layers(&self) -> impl Iterator<Item = Layer> {
        self.wrappers.iter().map(|layer| layer.id()).chain([self.format.id()])
    }

    /// The name of the value layer.
    pub fn format(&self) -> Layer {
        self.format.id()
    }

    /// Whether the chain encodes a value to text, and not to binary data.
    pub fn encodes_to_text(&self) -> bool {
        let outermost = self.wrappers.first().map_or(self.format(), |layer| layer.id());
        !outermost.is_binary()
    }

    /// Decodes a payload through every layer. After an error, `trace` lists the layers that did decode.
    pub fn decode<'a>(
        &self,
        payload: impl Into<Buffer<'a>>,
        context: &MessageContext,
        trace: &mut LayerTrace,
    ) -> Result<Json, DecodeError> {
        let serialized = self.unwrap(payload, context, trace)?;
        self.parse(serialized, context, trace)
    }

    /// Parses a result of [`Self::unwrap`] with the value layer.
    pub fn parse<'a>(
        &self,
        serialized: impl Into<Buffer<'a>>,
        context: &MessageContext,
        trace: &mut LayerTrace,
    ) -> Result<Json, DecodeError> {
        self.format.decode(serialized.into(), &self.format_context(context), trace)
    }

    /// Removes the byte layers only, and returns the value exactly as its sender serialized it.
    pub fn unwrap<'a>(
        &self,
        payload: impl Into<Buffer<'a>>,
        context: &MessageContext,
        trace: &mut LayerTrace,
    ) -> Result<Buffer<'a>, DecodeError> {
        let mut bytes = payload.into();
        for layer in &self.wrappers {
            bytes = layer.decode(bytes, context, trace)?;
        }
        Ok(bytes)
    }

    /// Encodes `value` through every layer, in place of the payload `original`, which may be empty. Whatever `value`
    /// has not changed keeps its bytes.
    pub fn encode(&self, value: &Json, original: &[u8], context: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        self.encode_from(0, value, original, context)
    }

    /// Serializes `value` with the value layer only, in place of `original`, which is a result of [`Self::unwrap`].
    ///
    /// This and [`Self::wrap`] are the halves of [`Self::encode`], for a game that signs the serialized bytes.
    pub fn serialize(&self, value: &Json, original: &[u8], context: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        self.format.encode(value, original, &self.format_context(context))
    }

    /// Wraps a serialized value in the byte layers, each in its default spelling.
    pub fn wrap(&self, serialized: Vec<u8>, context: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        let mut bytes = serialized;
        for layer in self.wrappers.iter().rev() {
            bytes = layer.encode(&bytes, &[], context)?;
        }
        Ok(bytes)
    }

    /// Encodes `value` through the layer at `depth` and those inside it. `original` is what that layer first decoded.
    fn encode_from(
        &self,
        depth: usize,
        value: &Json,
        original: &[u8],
        context: &MessageContext,
    ) -> Result<Vec<u8>, DecodeError> {
        let Some(layer) = self.wrappers.get(depth) else { return self.serialize(value, original, context) };

        // If the original does not decode, the inner layers have no original to follow.
        let original_context = MessageContext { values: context.original_values.or(context.values), ..*context };
        let decoded = layer.decode(original.into(), &original_context, &mut LayerTrace::default());
        let old_content = decoded.as_deref().unwrap_or_default();
        let new_content = self.encode_from(depth + 1, value, old_content, context)?;

        let is_unchanged = !new_content.is_empty() && new_content == old_content;
        if is_unchanged && layer.can_reuse(original, context) {
            return Ok(original.to_vec());
        }
        layer.encode(&new_content, original, context)
    }

    /// The context for the value layer. A media type describes the outermost layer only.
    fn format_context<'a>(&self, context: &MessageContext<'a>) -> MessageContext<'a> {
        if self.wrappers.is_empty() { *context } else { MessageContext { content_type: "", ..*context } }
    }
}
