//! Converts an XML tree to compact JSON text.

use indexmap::IndexMap;

use super::tree::{Content, Element, Node};
use crate::{
    decode::layers::json_writer::JsonWriter,
    model::{Json, JsonType},
};

pub(super) fn document_to_json(document: &Element) -> Result<Json, String> {
    let mut out = JsonWriter::default();
    write_element(document, &mut out)?;
    Ok(out.finish())
}

pub(super) fn node_to_json(node: &Node) -> Result<Json, String> {
    let mut out = JsonWriter::default();
    write_node(node, &mut out)?;
    Ok(out.finish())
}

/// Returns the positions of an element's children under each key, in the order in which the keys first appear.
pub(super) fn children_by_key<'a>(element: &Element<'a>) -> IndexMap<&'a str, Vec<usize>> {
    let mut positions: IndexMap<&str, Vec<usize>> = IndexMap::new();
    for (position, child) in element.children.iter().enumerate() {
        if let Some(key) = child.key() {
            positions.entry(key).or_default().push(position);
        }
    }
    positions
}

fn write_node(node: &Node, out: &mut JsonWriter) -> Result<(), String> {
    match &node.content {
        Content::Element(element) => write_element(element, out),
        Content::Text(text) => out.string(text),
        Content::Markup { text, .. } => out.string(text),
        Content::Layout => out.string(node.source),
    }
}

fn write_element(element: &Element, out: &mut JsonWriter) -> Result<(), String> {
    match (&element.attributes[..], &element.children[..]) {
        ([], []) => return out.string(""),
        ([], [Node { content: Content::Text(text), .. }]) => return out.string(text),
        _ => {}
    }
    out.open(JsonType::Object)?;
    for attribute in &element.attributes {
        out.key(&format!("@{}", attribute.name));
        out.string(&attribute.value())?;
    }
    for (key, positions) in children_by_key(element) {
        out.key(key);
        if let [only] = positions[..] {
            write_node(&element.children[only], out)?;
            continue;
        }
        out.open(JsonType::Array)?;
        for position in positions {
            write_node(&element.children[position], out)?;
        }
        out.close();
    }
    out.close();
    Ok(())
}
