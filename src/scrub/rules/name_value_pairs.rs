//! Recognises name and value pairs, such as `{"name": "password", "value": "…"}` and `["password", "…"]`.
//!
//! An object may hold several pairs, as `oldName` and `oldValue` beside `newName` and `newValue`. A name belongs to the
//! value whose key has the same prefix. The `@` before an XML attribute's name does not count.

use crate::model::fold_key;

/// Keys that hold a pair's name. So does any key that ends in `name` or `key`.
const NAME_KEYS: [&str; 5] = ["k", "field", "param", "property", "type"];

/// Keys that more often name a game's items, such as a ticket. They hold a pair's name only if that is a password's.
const PASSWORD_NAME_KEYS: [&str; 2] = ["n", "id"];

/// Keys that hold a pair's value. So does any key that ends in `value` or `values`.
const VALUE_KEYS: [&str; 6] = ["v", "val", "stringvalue", "strvalue", "textvalue", "intvalue"];

/// Keys that hold a pair's value or a message's payload. The last four are what XML's text becomes in JSON.
const GENERIC_KEYS: [&str; 15] = [
    "d", "str", "string", "txt", "body", "payload", "input", "answer", "default", "current", "setting", "#text", "$t",
    "$", "",
];

/// Endings of further such keys, as in `fieldData`.
const GENERIC_ENDINGS: [&str; 4] = ["data", "content", "contents", "text"];

/// A key that may hold a pair's value.
#[derive(Clone)]
pub(super) struct ValueKey {
    /// The folded start of the key, which the key of the pair's name shares. It is often empty.
    pub(super) prefix: String,
    /// Whether the key is a word such as `data`, which just as often holds a whole message.
    pub(super) is_generic: bool,
}

impl ValueKey {
    /// Returns `None` unless `key` may hold a pair's value.
    pub(crate) fn parse(key: &str) -> Option<Self> {
        let key = fold_key(key.trim_start_matches('@'));
        if VALUE_KEYS.contains(&key.as_str()) {
            return Some(Self { prefix: String::new(), is_generic: false });
        }
        if let Some(prefix) = key.strip_suffix("value").or(key.strip_suffix("values")) {
            return Some(Self { prefix: prefix.into(), is_generic: false });
        }
        if GENERIC_KEYS.contains(&key.as_str()) {
            return Some(Self { prefix: String::new(), is_generic: true });
        }
        let prefix = GENERIC_ENDINGS.iter().find_map(|ending| key.strip_suffix(ending))?;
        Some(Self { prefix: prefix.into(), is_generic: true })
    }
}

/// Whether `key` may hold the value of a pair whose keys have no prefix.
pub(crate) fn is_value_key(key: &str) -> bool {
    ValueKey::parse(key).is_some_and(|value_key| value_key.prefix.is_empty())
}

/// A key that may hold a pair's name.
#[derive(Clone)]
pub(super) struct NameKey {
    /// The folded start of the key: `field0` for `field[0][name]`, and nothing for `Key`.
    pub(super) prefix: String,
    names_only_passwords: bool,
}

impl NameKey {
    /// Returns `None` unless `key` may hold a pair's name.
    pub(super) fn parse(key: &str) -> Option<Self> {
        let key = fold_key(key.trim_start_matches('@'));
        let names_only_passwords = PASSWORD_NAME_KEYS.contains(&key.as_str());
        if names_only_passwords || NAME_KEYS.contains(&key.as_str()) {
            return Some(Self { prefix: String::new(), names_only_passwords });
        }
        let prefix = key.strip_suffix("name").or(key.strip_suffix("key"))?;
        Some(Self { prefix: prefix.into(), names_only_passwords })
    }

    /// Whether `name` is a pair's name when this key holds it.
    pub(super) fn may_hold(&self, name: &str) -> bool {
        !self.names_only_passwords || is_password(name)
    }
}

/// Whether a secret key is a password's, whose value may be any words at all.
pub(crate) fn is_password(key: &str) -> bool {
    fold_key(key).contains("pass")
}

/// Whether a string names the next item wherever it is in a list. Other strings do so only as the first of two items,
/// since looking up every string of a long list would be slow.
#[inline]
pub(crate) fn names_next_item(text: &str) -> bool {
    ["assword", "oken", "ecret"].iter().any(|ending| text.ends_with(ending))
}
