//! Replaces the ids that the recorded server handed out with those that the live server does.

use foldhash::HashMap;
use serde_json::Value;

use crate::{
    model::{JsonRef, JsonType},
    replay::ReplayAdapter,
};

/// From this length on, an id is replaced under any key and in URLs and headers. A shorter one, such as 6,
/// could be anything there.
const MIN_DISTINCTIVE_LENGTH: usize = 8;

/// The live id for each recorded id that the live server has answered with so far.
#[derive(Default)]
pub(super) struct IdMap {
    /// All ids, by their kind and recorded value.
    by_kind: HashMap<(String, String), String>,
    /// The ids that are long enough to be replaced anywhere, by their recorded value.
    distinctive: HashMap<String, String>,
}

impl IdMap {
    /// Pairs the ids at the same places of a recorded body and a live one. The first pairing of an id stands.
    pub(super) fn learn(&mut self, adapter: &dyn ReplayAdapter, recorded: JsonRef, live: JsonRef) {
        match recorded.json_type() {
            JsonType::Object => self.learn_members(adapter, recorded, live),
            JsonType::Array if recorded.text().contains('{') && recorded.items().count() == live.items().count() => {
                for (recorded, live) in recorded.items().zip(live.items()) {
                    self.learn(adapter, recorded, live);
                }
            }
            _ => {}
        }
    }

    fn learn_members(&mut self, adapter: &dyn ReplayAdapter, recorded: JsonRef, live: JsonRef) {
        let mut live_in_order = live.entries();
        let mut live_by_key: Option<HashMap<_, _>> = None;
        for (field, recorded_value) in recorded.entries() {
            // Most servers keep the order of their keys, which saves looking each up.
            let live_value = match live_in_order.next() {
                Some((key, value)) if key == field => Some(value),
                _ => live_by_key.get_or_insert_with(|| live.entries().collect()).get(&field).copied(),
            };
            if let Some(live_value) = live_value {
                self.learn_field(adapter, &field, recorded_value, live_value);
            }
        }
    }

    fn learn_field(&mut self, adapter: &dyn ReplayAdapter, field: &str, recorded: JsonRef, live: JsonRef) {
        if matches!(recorded.json_type(), JsonType::Object | JsonType::Array) {
            self.learn(adapter, recorded, live);
        } else if let Some(kind) = adapter.id_kind(field)
            && let Some(recorded_id) = id_text(&recorded.value())
            && let Some(live_id) = id_text(&live.value())
        {
            if recorded_id.len() >= MIN_DISTINCTIVE_LENGTH {
                self.distinctive.entry(recorded_id.clone()).or_insert_with(|| live_id.clone());
            }
            self.by_kind.entry((kind.into(), recorded_id)).or_insert(live_id);
        }
    }

    /// Replaces the recorded ids within `value` with the live ones. `field` is the key that holds `value`.
    pub(super) fn replace(&self, adapter: &dyn ReplayAdapter, field: &str, value: &mut Value) {
        match value {
            Value::Object(members) => {
                for (key, member) in members {
                    self.replace(adapter, key, member);
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.replace(adapter, field, item);
                }
            }
            _ => {
                if let Some(live_id) = id_text(value).and_then(|id| self.live_id(adapter, field, &id)) {
                    set_keeping_type(value, live_id);
                }
            }
        }
    }

    /// Returns a header's value or a URL with its recorded ids replaced. `field` names the first word, and each word
    /// names the next, as in `room=5`.
    pub(super) fn replace_in_bytes<'a>(
        &self,
        adapter: &dyn ReplayAdapter,
        mut field: &'a str,
        bytes: &'a [u8],
    ) -> Vec<u8> {
        let is_separator = |byte: &u8| b"/?&= ;,".contains(byte);
        let mut replaced = Vec::with_capacity(bytes.len());
        for piece in bytes.split_inclusive(is_separator) {
            let word_length = piece.iter().position(is_separator).unwrap_or(piece.len());
            let (word, separator) = piece.split_at(word_length);
            let text = str::from_utf8(word).unwrap_or_default();
            replaced.extend_from_slice(self.live_id(adapter, field, text).map_or(word, str::as_bytes));
            replaced.extend_from_slice(separator);
            field = if separator == b"/" { "id" } else { text };
        }
        replaced
    }

    fn live_id(&self, adapter: &dyn ReplayAdapter, field: &str, recorded_id: &str) -> Option<&str> {
        let of_kind = adapter.id_kind(field).and_then(|kind| self.by_kind.get(&(kind.into(), recorded_id.into())));
        of_kind.or_else(|| self.distinctive.get(recorded_id)).map(String::as_str)
    }
}

/// Returns the text of a number or a string. Returns `None` for any other value, and for `""` and 0, which are no ids.
fn id_text(value: &Value) -> Option<String> {
    let text = match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        _ => return None,
    };
    if text.is_empty() || text == "0" { None } else { Some(text) }
}

/// Overwrites a value with `text`. A string stays a string, and otherwise `text` is read as JSON if it is that.
pub(super) fn set_keeping_type(value: &mut Value, text: &str) {
    *value = match serde_json::from_str(text) {
        Ok(parsed) if !value.is_string() => parsed,
        _ => text.into(),
    };
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{model::Json, replay::PlainAdapter};

    #[test]
    fn a_short_id_is_replaced_only_under_its_own_key() {
        let mut ids = IdMap::default();
        let recorded = Json::from_serialize(&json!({"data": [{"room_id": 6, "token": "recorded-token", "gold": 6}]}));
        let live = Json::from_serialize(&json!({"data": [{"room_id": "71", "gold": 7, "token": "live"}]}));
        ids.learn(&PlainAdapter, recorded.node(), live.node());
        let mut later = json!({"room_id": 6, "in": [{"room_id": "6"}], "gold": 6, "auth": "recorded-token"});
        ids.replace(&PlainAdapter, "", &mut later);
        assert_eq!(later, json!({"room_id": 71, "in": [{"room_id": "71"}], "gold": 6, "auth": "live"}));
        assert_eq!(ids.replace_in_bytes(&PlainAdapter, "", b"/\x97?room_id=6&n=6"), b"/\x97?room_id=71&n=6");
        assert_eq!(ids.replace_in_bytes(&PlainAdapter, "Authorization", b"Bearer recorded-token"), b"Bearer live");
    }
}
