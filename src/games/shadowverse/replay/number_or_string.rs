//! Reads and writes ids, which Shadowverse sends as a number in some places and as a string in others.

use serde_json::Value;

use crate::model::JsonRef;

/// Returns the digits of an id, or `None` if the value is no positive integer.
pub(super) fn parse_id(value: JsonRef) -> Option<String> {
    value.as_integer().filter(|&id| id > 0).map(|id| id.to_string())
}

/// Overwrites a value with an id. A number stays a number if the id is one, and anything else becomes a string.
pub(super) fn set_id(value: &mut Value, id: &str) {
    *value = match id.parse::<i64>() {
        Ok(number) if value.is_number() => number.into(),
        _ => id.into(),
    };
}
