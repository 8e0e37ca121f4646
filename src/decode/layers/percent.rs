//! The percent layer: a whole payload or field that is escaped as a value in a URL is.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};

use super::{Buffer, ByteLayer, LayerTrace, MessageContext};
use crate::{decode::DecodeError, model::Layer};

/// Every byte that RFC 3986 does not call unreserved.
pub const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The percent layer. A `+` is not a space, since the content is often base64.
pub struct Percent;

impl ByteLayer for Percent {
    fn id(&self) -> Layer {
        Layer::Percent
    }

    fn decode<'a>(
        &self,
        text: Buffer<'a>,
        _: &MessageContext,
        trace: &mut LayerTrace,
    ) -> Result<Buffer<'a>, DecodeError> {
        let content: Vec<u8> = percent_decode(&text).collect();
        trace.push(Layer::Percent, &content);
        Ok(content.into())
    }

    fn encode(&self, content: &[u8], _: &[u8], _: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        Ok(percent_encode(content, RESERVED).to_string().into_bytes())
    }

    fn can_reuse(&self, _: &[u8], _: &MessageContext) -> bool {
        true
    }
}
