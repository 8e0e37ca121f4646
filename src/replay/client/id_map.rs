//! Replaces the ids that the recorded server handed out with those that the live server does.

use foldhash::HashMap;
use percent_encoding::{percent_decode, utf8_percent_encode};
use serde_json::Value;

use crate::{
    decode::layers::percent::RESERVED,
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
        let mut replaced = Vec::with_capacity(bytes.len());
        let is_url = field.is_empty();
        for (part, end) in split_after(bytes, b"?& ;,") {
            if let Some(live_part) = self.with_live_token(part, is_url) {
                replaced.extend(live_part);
                replaced.extend_from_slice(end);
                field = "";
                continue;
            }
            for (word, separator) in split_after(part, b"/=") {
                let text = str::from_utf8(word).unwrap_or_default();
                replaced.extend_from_slice(self.live_id(adapter, field, text).map_or(word, str::as_bytes));
                replaced.extend_from_slice(separator);
                field = if separator == b"/" { "id" } else { text };
            }
            replaced.extend_from_slice(end);
        }
        replaced
    }

    /// Replaces a distinctive id that is all of `part`, or all after its first `=`. Such an id may be base64, with `/`
    /// and `=` of its own. The live one is percent-encoded if the recorded one was, or might have been.
    fn with_live_token(&self, part: &[u8], is_url: bool) -> Option<Vec<u8>> {
        let after_name = memchr::memchr(b'=', part).map(|equals| equals + 1);
        for start in [Some(0), after_name].into_iter().flatten() {
            let (name, sent) = part.split_at(start);
            let recorded = match str::from_utf8(sent) {
                Ok(text) if self.distinctive.contains_key(text) => text.into(),
                _ => percent_decode(sent).decode_utf8_lossy(),
            };
            let Some(live) = self.distinctive.get(&*recorded) else { continue };
            let is_escaped = utf8_percent_encode(&recorded, RESERVED).to_string().as_bytes() == sent;
            let needs_escapes = recorded.as_bytes() != sent || (is_url && is_escaped);
            let live = if needs_escapes { utf8_percent_encode(live, RESERVED).to_string() } else { live.clone() };
            return Some([name, live.as_bytes()].concat());
        }
        None
    }

    fn live_id(&self, adapter: &dyn ReplayAdapter, field: &str, recorded_id: &str) -> Option<&str> {
        let of_kind = adapter.id_kind(field).and_then(|kind| self.by_kind.get(&(kind.into(), recorded_id.into())));
        of_kind.or_else(|| self.distinctive.get(recorded_id)).map(String::as_str)
    }
}

/// Splits bytes at any of `separators`, and returns each piece with the separator that ends it, if one does.
fn split_after<'a>(bytes: &'a [u8], separators: &'static [u8]) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
    let is_separator = |byte: &u8| separators.contains(byte);
    let pieces = bytes.split_inclusive(is_separator);
    pieces.map(move |piece| piece.split_at(piece.iter().position(is_separator).unwrap_or(piece.len())))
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

    #[test]
    fn a_token_in_base64_is_replaced_in_headers_and_urls() {
        let mut ids = IdMap::default();
        let recorded = Json::from_serialize(&json!({"token": "ab/cd+efgh==", "session": "plainplain"}));
        let live = Json::from_serialize(&json!({"token": "x+y/z=", "session": "p+q="}));
        ids.learn(&PlainAdapter, recorded.node(), live.node());
        for (field, sent, expected) in [
            ("X-Token", "ab/cd+efgh==", "x+y/z="),
            ("Authorization", "Bearer ab/cd+efgh==", "Bearer x+y/z="),
            ("Authorize", "v=1&token=ab/cd+efgh==&s=plainplain", "v=1&token=x+y/z=&s=p+q="),
            ("", "/a?token=ab%2Fcd%2Befgh%3D%3D&s=plainplain", "/a?token=x%2By%2Fz%3D&s=p%2Bq%3D"),
        ] {
            assert_eq!(ids.replace_in_bytes(&PlainAdapter, field, sent.as_bytes()), expected.as_bytes(), "{sent}");
        }
    }
}
