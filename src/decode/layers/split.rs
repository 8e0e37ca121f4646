//! The split layer: text that is cut at a separator into an array of strings.

use super::{
    Buffer, LayerTrace, MessageContext, ValueLayer,
    text::{self, Text},
};
use crate::{
    decode::DecodeError,
    model::{Json, JsonType, Layer},
};

/// The split layer. At `%`, it decodes `%xt%say%` to `["","xt","say",""]`.
pub struct Split {
    separator: String,
}

impl Split {
    pub fn new(separator: &str) -> Result<Self, String> {
        if separator.is_empty() {
            return Err("split needs a separator".into());
        }
        Ok(Self { separator: separator.into() })
    }
}

impl ValueLayer for Split {
    fn id(&self) -> Layer {
        Layer::Split
    }

    fn decode(&self, encoded: Buffer, context: &MessageContext, trace: &mut LayerTrace) -> Result<Json, DecodeError> {
        let text = text::to_utf8(&encoded, Layer::Split, context, trace)?;
        let json = Json::array(text.split(&self.separator).map(Json::from_serialize));
        trace.push(Layer::Split, json.as_bytes());
        Ok(json)
    }

    fn encode(&self, value: &Json, original: &[u8], context: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        let error = |why: String| DecodeError::new(Layer::Split, why);
        if value.node().json_type() != JsonType::Array {
            return Err(error("it takes an array".into()));
        }
        let mut parts = Vec::new();
        for (index, item) in value.node().items().enumerate() {
            let part = item.scalar_text().unwrap_or(item.text().into());
            if part.contains(&self.separator) {
                return Err(error(format!("item {index} has the separator {:?} in it", self.separator)));
            }
            parts.push(part);
        }
        Text.encode(&Json::from_serialize(&parts.join(&self.separator)), original, context)
    }
}
