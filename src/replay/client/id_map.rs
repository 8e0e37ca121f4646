//! The ids that a live server hands out, in place of those that the recorded one did.

use foldhash::HashMap;
use serde_json::Value;

use crate::{
    model::{JsonRef, JsonType},
    replay::ReplayAdapter,
};

/// From this length on, an id is replaced under any key and in URLs and headers. A shorter one, such as 6,
/// could be anything there.
const MIN_DISTINCTIVE_LENGTH: usize = 8;

#[derive(Default)]
pub(super) struct IdMap {
    /// By kind and recorded value.
    live: HashMap<(String, String), String>,
    distinctive: HashMap<String, String>,
}

impl IdMap {
    /// Pairs the ids in the same places of two answers. The first pairing of an id stands.
    pub(super) fn learn(&mut self, adapter: &dyn ReplayAdapter, recorded: JsonRef, live: JsonRef) {
        match recorded.json_type() {
            JsonType::Object => {
                let (mut in_order, mut by_key) = (live.entries(), None::<HashMap<_, _>>);
                for (field, recorded) in recorded.entries() {
                    // Most servers keep the order of their keys, which saves looking each up.
                    let next = in_order.next().filter(|(key, _)| *key == field).map(|(_, live)| live);
                    let found = || by_key.get_or_insert_with(|| live.entries().collect()).get(&field).copied();
                    next.or_else(found).into_iter().for_each(|live| self.learn_field(adapter, &field, recorded, live));
                }
            }
            JsonType::Array if recorded.text().contains('{') && recorded.items().count() == live.items().count() => {
                recorded.items().zip(live.items()).for_each(|(recorded, live)| self.learn(adapter, recorded, live));
            }
            _ => {}
        }
    }

    fn learn_field(&mut self, adapter: &dyn ReplayAdapter, field: &str, recorded: JsonRef, live: JsonRef) {
        if matches!(recorded.json_type(), JsonType::Object | JsonType::Array) {
            self.learn(adapter, recorded, live);
        } else if let Some(kind) = adapter.id_kind(field)
            && let Some((old, new)) = id_text(&recorded.value()).zip(id_text(&live.value()))
        {
            if old.len() >= MIN_DISTINCTIVE_LENGTH {
                self.distinctive.entry(old.clone()).or_insert_with(|| new.clone());
            }
            self.live.entry((kind.into(), old)).or_insert(new);
        }
    }

    /// `field` is the key that holds `value`.
    pub(super) fn replace(&self, adapter: &dyn ReplayAdapter, field: &str, value: &mut Value) {
        match value {
            Value::Object(entries) => entries.iter_mut().for_each(|(key, entry)| self.replace(adapter, key, entry)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.replace(adapter, field, item)),
            _ => {
                if let Some(new) = id_text(value).and_then(|old| self.find(adapter, field, &old)) {
                    set_keeping_type(value, new);
                }
            }
        }
    }

    /// Within a header's value or a URL. `field` names the first word, and any other word names the next,
    /// as in `room=5`.
    pub(super) fn replace_in_bytes<'a>(
        &self,
        adapter: &dyn ReplayAdapter,
        mut field: &'a str,
        bytes: &'a [u8],
    ) -> Vec<u8> {
        let is_separator = |byte: &u8| b"/?&= ;,".contains(byte);
        let mut replaced = Vec::with_capacity(bytes.len());
        for piece in bytes.split_inclusive(is_separator) {
            let (word, separator) = piece.split_at(piece.len() - usize::from(piece.last().is_some_and(is_separator)));
            let text = str::from_utf8(word).unwrap_or_default();
            replaced.extend_from_slice(self.find(adapter, field, text).map_or(word, str::as_bytes));
            replaced.extend_from_slice(separator);
            field = if separator == b"/" { "id" } else { text };
        }
        replaced
    }

    fn find(&self, adapter: &dyn ReplayAdapter, field: &str, old: &str) -> Option<&str> {
        let of_kind = adapter.id_kind(field).and_then(|kind| self.live.get(&(kind.into(), old.into())));
        of_kind.or_else(|| self.distinctive.get(old)).map(String::as_str)
    }
}

/// Of a number or a string, unless it stands for "none".
fn id_text(value: &Value) -> Option<String> {
    let text = value.as_str().map(str::to_owned).or_else(|| value.as_number().map(ToString::to_string))?;
    (!matches!(text.as_str(), "" | "0")).then_some(text)
}

/// A string stays a string, and anything else keeps its type where the new text allows.
pub(super) fn set_keeping_type(value: &mut Value, text: &str) {
    let parsed = serde_json::from_str(text).ok().filter(|_| !value.is_string());
    *value = parsed.unwrap_or_else(|| text.into());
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
