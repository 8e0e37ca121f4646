//! Writes JSON as XML, with the original's text for every node and attribute that has not changed.

use std::borrow::Cow;

use foldhash::HashMap;
use xmlparser::XmlCharExt;

use super::{
    escapes::escape,
    to_json,
    tree::{Attribute, CDATA_END, CDATA_START, Content, Element, MARKUP, Node, TEXT_KEY},
};
use crate::{
    decode::layers::edit_alignment,
    model::{Json, JsonRef, JsonType},
};

/// A key of an element's object, with its value.
type Entry<'a> = (Cow<'a, str>, JsonRef<'a>);

/// Writes a document in place of `old`, which may be empty.
pub(super) fn encode_document(document: JsonRef, old: &Element) -> Result<String, String> {
    if document.json_type() != JsonType::Object {
        return Err("a document is an object with the name of its root element".into());
    }
    Ok(old.start_tag_end.to_owned() + &encode_children(document.entries().collect(), old)?)
}

/// Writes an element's children. Each goes where the original had one of its name, and others go last.
fn encode_children(entries: Vec<Entry>, old: &Element) -> Result<String, String> {
    let mut old_positions = to_json::children_by_key(old);
    let mut replacements = vec![String::new(); old.children.len()];
    let mut added = String::new();

    for (key, value) in entries {
        let positions = old_positions.swap_remove(&*key).unwrap_or_default();
        let old_json = positions.iter().map(|&position| to_json::node_to_json(&old.children[position]));
        let old_json: Vec<Json> = old_json.collect::<Result<_, _>>()?;
        let old_values: Vec<JsonRef> = old_json.iter().map(Json::node).collect();
        let items = value.items_or_self();

        for (index, source) in edit_alignment::pair_items(&old_values, &items).into_iter().enumerate() {
            let out = match positions.get(index).or(positions.last()) {
                Some(&position) => &mut replacements[position],
                None => &mut added,
            };
            let old_node = source.map(|source| &old.children[positions[source]]);
            match old_node {
                Some(node) if source.is_some_and(|source| old_values[source] == items[index]) => {
                    out.push_str(node.source);
                }
                _ => write_node(&key, items[index], old_node, out)?,
            }
        }
    }

    let mut children = String::new();
    for (child, replacement) in old.children.iter().zip(&replacements) {
        children.push_str(if child.key().is_some() { replacement } else { child.source });
    }
    Ok(children + &added)
}

fn write_node(key: &str, value: JsonRef, old: Option<&Node>, out: &mut String) -> Result<(), String> {
    if key == TEXT_KEY {
        let text = text_of(key, value)?;
        if old.is_some_and(|old| old.source.starts_with(CDATA_START)) && !text.contains(CDATA_END) {
            out.extend([CDATA_START, &text, CDATA_END]);
        } else {
            escape(&text, None, out);
        }
        return Ok(());
    }
    if let Some(&(_, before, after)) = MARKUP.iter().find(|(markup_key, ..)| *markup_key == key) {
        out.extend([before, &text_of(key, value)?, after]);
        return Ok(());
    }
    match old.map(|old| &old.content) {
        Some(Content::Element(old)) => write_element(key, value, old, out),
        _ => write_element(key, value, &Element { start_tag_end: ">", ..Element::default() }, out),
    }
}

fn write_element(name: &str, value: JsonRef, old: &Element, out: &mut String) -> Result<(), String> {
    let entries: Vec<Entry> = match value.json_type() {
        JsonType::Object => value.entries().collect(),
        _ => vec![(TEXT_KEY.into(), value)],
    };
    let (attributes, children): (Vec<Entry>, Vec<Entry>) =
        entries.into_iter().partition(|(key, _)| key.starts_with('@'));
    let content = encode_children(children, old)?;

    out.extend(["<", checked_name(name)?]);
    let old_attributes: HashMap<&str, &Attribute> = old.attributes.iter().map(|old| (old.name, old)).collect();
    for (key, value) in &attributes {
        let name = checked_name(&key[1..])?;
        write_attribute(name, &text_of(key, *value)?, old_attributes.get(name).copied(), out);
    }

    if content.is_empty() && old.start_tag_end.ends_with("/>") {
        out.push_str(old.start_tag_end);
    } else if old.end_tag.is_empty() {
        out.extend([">", &content, "</", name, ">"]);
    } else {
        out.extend([old.start_tag_end, &content, old.end_tag]);
    }
    Ok(())
}

fn write_attribute(name: &str, value: &str, old: Option<&Attribute>, out: &mut String) {
    let quote = old.and_then(|old| old.lead.chars().last()).unwrap_or('"');
    match old {
        Some(old) => out.push_str(old.lead),
        None => out.extend([" ", name, "=\""]),
    }
    match old.filter(|old| old.value() == value) {
        Some(unchanged) => out.push_str(unchanged.escaped),
        None => escape(value, Some(quote), out),
    }
    out.push(quote);
}

fn text_of<'a>(key: &str, value: JsonRef<'a>) -> Result<Cow<'a, str>, String> {
    if value == JsonRef::NULL {
        return Ok("".into());
    }
    value.scalar_text().ok_or_else(|| format!("{key} takes a text, and not an array or an object"))
}

fn checked_name(name: &str) -> Result<&str, String> {
    let is_name =
        name.starts_with(|first: char| first.is_xml_name_start()) && name.chars().all(|any| any.is_xml_name());
    if is_name { Ok(name) } else { Err(format!("{name:?} is no name that XML allows")) }
}
