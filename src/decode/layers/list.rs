//! The list layer: text with commas between its parts. A part that is integers joined by `_` is a list too.

use serde_json::Value;

use super::{
    Buffer, LayerTrace, MessageContext, ValueLayer,
    text::{self, Text},
};
use crate::{
    decode::DecodeError,
    model::{Json, JsonRef, JsonType, Layer},
};

/// The list layer. It decodes `a,1_2` to `["a",["1","2"]]`.
pub struct List;

impl ValueLayer for List {
    fn id(&self) -> Layer {
        Layer::List
    }

    fn decode(&self, encoded: Buffer, context: &MessageContext, trace: &mut LayerTrace) -> Result<Json, DecodeError> {
        let text = text::to_utf8(&encoded, Layer::List, context, trace)?;
        let parts: Value = text.split(',').map(parse_part).collect();
        let json = Json::from_serialize(&parts);
        trace.push(Layer::List, json.as_bytes());
        Ok(json)
    }

    fn encode(&self, value: &Json, original: &[u8], context: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        Text.encode(&Json::from_serialize(&join(value.node(), ",")), original, context)
    }
}

fn parse_part(part: &str) -> Value {
    let is_list = part.contains('_') && part.split('_').all(|item| item.parse::<i64>().is_ok());
    if is_list { part.split('_').collect() } else { part.into() }
}

fn join(value: JsonRef, separator: &str) -> String {
    if value.json_type() != JsonType::Array {
        return value.scalar_text().unwrap_or(value.text().into()).into();
    }
    let parts: Vec<String> = value.items().map(|part| join(part, "_")).collect();
    parts.join(separator)
}
