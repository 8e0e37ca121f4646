//! Reads the items of a JSON array and the entries of a JSON object, in place.

use std::borrow::Cow;

use memchr::memmem::Finder;
use serde_json::Value;

use super::{
    scanner::JsonScanner,
    value_ref::{JsonRef, JsonType},
};

/// An item of an array, or an entry of an object.
#[derive(Clone, Copy, Debug)]
pub struct JsonMember<'a> {
    /// `None` for an item of an array.
    pub key: Option<JsonRef<'a>>,
    pub value: JsonRef<'a>,
}

impl<'a> JsonMember<'a> {
    /// The key's JSON text, with its quotes. Empty for an item of an array.
    pub fn key_text(&self) -> &'a str {
        self.key.map_or("", JsonRef::text)
    }
}

impl<'a> JsonRef<'a> {
    /// An array's items. A value of another type has none.
    pub fn items(self) -> impl Iterator<Item = JsonRef<'a>> {
        self.read_members(JsonType::Array, |scanner| scanner.read_value())
    }

    /// An array's items, or a value of another type as the only item.
    pub fn items_or_self(self) -> Vec<JsonRef<'a>> {
        if self.json_type() == JsonType::Array { self.items().collect() } else { vec![self] }
    }

    /// An object's decoded keys with their values. A value of another type has none.
    pub fn entries(self) -> impl Iterator<Item = (Cow<'a, str>, JsonRef<'a>)> {
        self.raw_entries().map_while(|(key, value)| Some((key.as_str()?, value)))
    }

    /// An array's items or an object's entries. A value of another type has none.
    pub fn members(self) -> Vec<JsonMember<'a>> {
        let items = self.items().map(|value| JsonMember { key: None, value });
        let entries = self.raw_entries().map(|(key, value)| JsonMember { key: Some(key), value });
        items.chain(entries).collect()
    }

    /// The value of an object's first entry with this key.
    pub fn get(self, key: &str) -> Option<JsonRef<'a>> {
        self.entries().find(|(found, _)| found == key).map(|(_, value)| value)
    }

    /// The values of `key` at any depth, in text order.
    pub fn descendants(self, key: &str) -> impl Iterator<Item = JsonRef<'a>> + use<'a> {
        let needle = format!("{}:", Value::from(key));
        let finder = Finder::new(&needle).into_owned();
        let text = self.text();
        let mut searched_to = 0;
        std::iter::from_fn(move || {
            loop {
                let start = searched_to + finder.find(&text.as_bytes()[searched_to..])?;
                searched_to = start + needle.len();
                // A quote inside a string follows a backslash, so this one opens a key.
                if text[..start].ends_with(['{', ',']) {
                    return Some(JsonScanner::new(text, searched_to).read_value());
                }
            }
        })
    }

    /// An object's keys, still as JSON text, with their values.
    fn raw_entries(self) -> impl Iterator<Item = (JsonRef<'a>, JsonRef<'a>)> {
        self.read_members(JsonType::Object, |scanner| (scanner.read_key(), scanner.read_value()))
    }

    /// Calls `read_member` at the start of each member, if this value is a container of the given type.
    #[inline(always)]
    fn read_members<T>(
        self,
        container_type: JsonType,
        read_member: impl Fn(&mut JsonScanner<'a>) -> T,
    ) -> impl Iterator<Item = T> {
        let mut scanner = self.tokens();
        let mut has_member = self.json_type() == container_type && scanner.enter_container();
        std::iter::from_fn(move || {
            if !has_member {
                return None;
            }
            let member = read_member(&mut scanner);
            has_member = scanner.next_member();
            Some(member)
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        model::Json,
        testing::{any_json, seeded},
    };

    fn rebuild(node: JsonRef) -> Value {
        match node.json_type() {
            JsonType::Array => node.items().map(rebuild).collect(),
            JsonType::Object => node.entries().map(|(key, value)| (key.into_owned(), rebuild(value))).collect(),
            _ => node.value(),
        }
    }

    #[test]
    fn a_key_quoted_in_a_string_is_no_descendant() {
        let json = Json::parse(r#"{"a":1,"t":"{\"a\":2}","x\"a":3,"b":[{"a":[4]}]}"#).unwrap();
        assert_eq!(json.node().descendants("a").map(JsonRef::text).collect::<Vec<_>>(), ["1", "[4]"]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn walking_finds_what_serde_finds(value in any_json()) {
            prop_assert_eq!(rebuild(Json::from_serialize(&value).node()), value);
        }
    }
}
