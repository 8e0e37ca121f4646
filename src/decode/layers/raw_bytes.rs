//! The bytes layer, which parses nothing. It leaves a payload for the entries of a profile's `fields`.

use super::{Buffer, LayerTrace, MessageContext, ValueLayer};
use crate::{
    decode::DecodeError,
    model::{Json, Layer},
};

/// The bytes layer. It decodes any payload to `{"$bin": "base64"}`.
pub struct RawBytes;

impl ValueLayer for RawBytes {
    fn id(&self) -> Layer {
        Layer::Bytes
    }

    fn decode(&self, encoded: Buffer, _: &MessageContext, trace: &mut LayerTrace) -> Result<Json, DecodeError> {
        trace.push(Layer::Bytes, &encoded);
        Ok(Json::binary(&encoded))
    }

    fn encode(&self, value: &Json, _: &[u8], _: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        Json::untag_binary(&value.value())
            .ok_or_else(|| DecodeError::new(Layer::Bytes, r#"it takes {"$bin": "base64"}"#))
    }
}
