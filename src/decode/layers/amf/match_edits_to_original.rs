//! Sorts an edited JSON value into AMF's types, and finds the original value of each of its members and items.

use std::borrow::Cow;

use super::value_graph::{Container, Content, Graph, Node, NodeId, tag};
use crate::{
    decode::layers::{edit_alignment, json_writer::text_or_binary_bytes},
    model::{JsonMember, JsonRef, JsonType},
};

/// A value of the original payload, both as a node and as JSON.
#[derive(Clone, Copy)]
pub(super) struct Original<'a> {
    graph: &'a Graph<'a>,
    pub(super) id: NodeId,
    json: JsonRef<'a>,
}

/// A value to encode, with the original value whose types it takes.
#[derive(Clone, Copy)]
pub(super) struct Edited<'a> {
    pub(super) json: JsonRef<'a>,
    pub(super) original: Option<Original<'a>>,
}

pub(super) struct EditedMember<'a> {
    pub(super) name: Cow<'a, str>,
    pub(super) value: Edited<'a>,
    /// Whether the original's class declares this member.
    pub(super) was_sealed: bool,
}

pub(super) struct EditedObject<'a> {
    pub(super) class: Cow<'a, str>,
    pub(super) members: Vec<EditedMember<'a>>,
    /// The items of an AMF3 array that has named members too.
    pub(super) items: Option<Vec<Edited<'a>>>,
}

/// What an edited value stands for.
pub(super) enum Shape<'a> {
    Null,
    Bool(bool),
    Number(f64),
    String(Vec<u8>),
    Bytes(Vec<u8>),
    Xml(Vec<u8>),
    Date(f64),
    /// A reference to an array or object around the value. The innermost is 1.
    Cycle(usize),
    Array(Vec<Edited<'a>>),
    /// Keys and values in turn.
    Dictionary(Vec<Edited<'a>>),
    Object(EditedObject<'a>),
}

impl<'a> Original<'a> {
    pub(super) fn new(graph: &'a Graph<'a>, id: NodeId, json: JsonRef<'a>) -> Self {
        Self { graph, id, json }
    }

    pub(super) fn node(self) -> &'a Node<'a> {
        &self.graph[self.id]
    }
}

impl<'a> Edited<'a> {
    pub(super) fn is_unchanged(self) -> bool {
        self.original.is_some_and(|old| old.json == self.json)
    }

    /// The original's container, if it is an array, an object or a dictionary.
    pub(super) fn old_container(self) -> Option<&'a Container<'a>> {
        self.original?.node().container()
    }

    pub(super) fn shape(self) -> Result<Shape<'a>, String> {
        let json = self.json;
        if let Some(bytes) = text_or_binary_bytes(json) {
            let was_string = self.original.is_some_and(|old| matches!(old.node().content, Content::String(_)));
            let is_string = was_string || json.json_type() == JsonType::String;
            return Ok(if is_string { Shape::String(bytes) } else { Shape::Bytes(bytes) });
        }
        match json.json_type() {
            JsonType::Bool => return Ok(Shape::Bool(json.text() == "true")),
            JsonType::Number => return Ok(Shape::Number(number_of(json)?)),
            JsonType::Array => return Ok(Shape::Array(self.pair_items(json, self.original.map(|old| old.json)))),
            JsonType::Object => {}
            _ => return Ok(Shape::Null),
        }

        let tag_and_content = json.text().starts_with("{\"$").then(|| json.entries().next()).flatten();
        let Some((key, content)) = tag_and_content else { return self.object().map(Shape::Object) };
        Ok(match &*key {
            tag::FLOAT => Shape::Number(number_of(json)?),
            tag::DATE => Shape::Date(number_of(content)?),
            tag::XML => Shape::Xml(text_or_binary_bytes(content).ok_or("$xml takes a string")?),
            tag::CYCLE => Shape::Cycle(content.text().parse().map_err(|_| "$cycle takes a count")?),
            tag::DICTIONARY => Shape::Dictionary(self.pair_entries(content)?),
            _ => Shape::Object(self.object()?),
        })
    }

    /// Returns the original's items or members `ids`, which JSON shows as `values`.
    fn old_values(
        self,
        ids: impl Iterator<Item = NodeId>,
        values: impl Iterator<Item = JsonRef<'a>>,
    ) -> Vec<Original<'a>> {
        let Some(old) = self.original else { return Vec::new() };
        ids.zip(values).map(|(id, json)| Original::new(old.graph, id, json)).collect()
    }

    fn old_item_ids(self) -> impl Iterator<Item = NodeId> {
        self.old_container().into_iter().flat_map(|container| container.items.iter().copied())
    }

    /// Pairs the items of `array` with the original's. A new item takes the types of the first.
    fn pair_items(self, array: JsonRef<'a>, old_array: Option<JsonRef<'a>>) -> Vec<Edited<'a>> {
        let old_items = self.old_values(self.old_item_ids(), old_array.into_iter().flat_map(JsonRef::items));
        let old_json: Vec<JsonRef> = old_items.iter().map(|old| old.json).collect();
        let items: Vec<JsonRef> = array.items().collect();
        let sources = edit_alignment::pair_items(&old_json, &items);

        let to_edited = |(json, source): (JsonRef<'a>, Option<usize>)| {
            let similar = old_items.first().filter(|first| first.json.json_type() == json.json_type());
            Edited { json, original: source.map(|source| &old_items[source]).or(similar).copied() }
        };
        items.into_iter().zip(sources).map(to_edited).collect()
    }

    /// Pairs the keys and values of a dictionary with the original's.
    fn pair_entries(self, entries: JsonRef<'a>) -> Result<Vec<Edited<'a>>, String> {
        let old_entries = self.original.and_then(|old| old.json.get(tag::DICTIONARY));
        let old_entries: Vec<JsonRef> = old_entries.into_iter().flat_map(JsonRef::items).collect();
        let old_items = self.old_values(self.old_item_ids(), old_entries.iter().flat_map(|entry| entry.items()));
        let entries: Vec<JsonRef> = entries.items().collect();

        let mut items = Vec::new();
        for (entry, source) in entries.iter().zip(edit_alignment::pair_items(&old_entries, &entries)) {
            if entry.items().count() != 2 {
                return Err("$dictionary takes pairs of a key and a value".into());
            }
            for (side, json) in entry.items().enumerate() {
                items.push(Edited { json, original: old_items.get(2 * source.unwrap_or(0) + side).copied() });
            }
        }
        Ok(items)
    }

    fn object(self) -> Result<EditedObject<'a>, String> {
        let old_json = self.original.map(|old| old.json);
        let old_members = old_json.map(untagged_members).unwrap_or_default();
        let old_ids =
            self.old_container().into_iter().flat_map(|container| container.members.iter().map(|(_, id)| *id));
        let old_values = self.old_values(old_ids, old_members.iter().map(|member| member.value));
        let sealed_count = self.old_container().map_or(0, |container| container.sealed_count);

        let members = untagged_members(self.json);
        let mut object = EditedObject { class: "".into(), members: Vec::new(), items: None };
        for (member, source) in members.iter().zip(edit_alignment::pair(&old_members, &members)) {
            let key = member.key.and_then(JsonRef::as_str).unwrap_or_default();
            object.members.push(EditedMember {
                name: key.strip_prefix('$').map(|name| name.to_owned().into()).unwrap_or(key),
                value: Edited {
                    json: member.value,
                    original: source.and_then(|source| old_values.get(source).copied()),
                },
                was_sealed: source.is_some_and(|source| source < sealed_count),
            });
        }
        for (key, value) in self.json.entries().filter(|(key, _)| is_tag(key)) {
            match &*key {
                tag::CLASS => object.class = value.as_str().ok_or("$class takes a string")?,
                tag::ITEMS => object.items = Some(self.pair_items(value, old_json.and_then(|old| old.get(tag::ITEMS)))),
                _ => return Err(format!("{key} is not valid here; a member of that name is written ${key}")),
            }
        }
        Ok(object)
    }
}

/// Returns the number in a JSON number or in `{"$float": "NaN"}`.
pub(super) fn number_of(value: JsonRef) -> Result<f64, String> {
    let text = value.get(tag::FLOAT).unwrap_or(value).scalar_text().unwrap_or_default();
    text.parse().map_err(|_| "a date or an item of a vector takes a number".into())
}

fn is_tag(key: &str) -> bool {
    key.starts_with('$') && !key.starts_with("$$")
}

/// Returns the entries of an object that are members in AMF too.
fn untagged_members(object: JsonRef<'_>) -> Vec<JsonMember<'_>> {
    let mut members = object.members();
    members.retain(|member| member.key.is_some() && !is_tag(&member.key_text()[1..]));
    members
}
