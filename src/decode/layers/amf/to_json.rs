//! Converts a graph of AMF values to compact JSON text, with a copy for each reference.

use super::{
    flex_externalizable_classes,
    value_graph::{Container, Content, Graph, NodeId, tag},
};
use crate::{decode::layers::json_writer::JsonWriter, model::JsonType};

/// References may expand a payload to this much JSON, and [`MAX_EXPANSION`] times its own size on top.
const BASE_JSON_BYTES: usize = 1 << 20;
const MAX_EXPANSION: usize = 256;

/// A double holds every integer of a smaller magnitude.
const MAX_EXACT_INTEGER: f64 = (1_u64 << 53) as f64;

/// Returns a writer for the JSON of a payload of that size.
pub(super) fn limited_writer(payload_len: usize) -> JsonWriter {
    JsonWriter::with_limit(payload_len.saturating_mul(MAX_EXPANSION).saturating_add(BASE_JSON_BYTES))
}

/// Writes a value that is inside no other.
pub(super) fn write_root(graph: &Graph, id: NodeId, out: &mut JsonWriter) -> Result<(), String> {
    Expander { graph, ancestors: Vec::new() }.write_value(id, out)
}

struct Expander<'a> {
    graph: &'a Graph<'a>,
    /// The arrays and objects around the current value, outermost first.
    ancestors: Vec<NodeId>,
}

impl Expander<'_> {
    fn write_value(&mut self, id: NodeId, out: &mut JsonWriter) -> Result<(), String> {
        let node = &self.graph[id];
        if node.is_shared
            && let Some(distance) = self.ancestors.iter().rev().position(|&ancestor| ancestor == id)
        {
            return out.tagged(tag::CYCLE, |out| out.serialized(distance + 1));
        }
        self.ancestors.push(id);
        let result = match &node.content {
            Content::Null => out.serialized(()),
            Content::Bool(value) => out.serialized(value),
            Content::Number(number) => write_number(*number, out),
            Content::String(bytes) => out.text_or_binary(bytes),
            Content::Bytes(bytes) => out.binary(bytes),
            Content::Xml(bytes) => out.tagged(tag::XML, |out| out.text_or_binary(bytes)),
            Content::Date { milliseconds, .. } => out.tagged(tag::DATE, |out| write_number(*milliseconds, out)),
            Content::Array(array) => self.write_items(&array.items, out),
            Content::Object(object) => self.write_object(object, out),
            Content::Dictionary(dictionary) => out.tagged(tag::DICTIONARY, |out| self.write_pairs(dictionary, out)),
        };
        self.ancestors.pop();
        result
    }

    fn write_items(&mut self, items: &[NodeId], out: &mut JsonWriter) -> Result<(), String> {
        out.open(JsonType::Array)?;
        for &item in items {
            self.write_value(item, out)?;
        }
        out.close();
        Ok(())
    }

    fn write_pairs(&mut self, dictionary: &Container, out: &mut JsonWriter) -> Result<(), String> {
        out.open(JsonType::Array)?;
        for pair in dictionary.items.chunks(2) {
            self.write_items(pair, out)?;
        }
        out.close();
        Ok(())
    }

    fn write_object(&mut self, object: &Container, out: &mut JsonWriter) -> Result<(), String> {
        out.open(JsonType::Object)?;
        if !object.class.is_empty() {
            out.key(tag::CLASS);
            out.string(object.class)?;
        }
        for &(name, value) in &object.members {
            if name.starts_with('$') {
                out.key(&format!("${name}"));
            } else {
                out.key(name);
            }
            if let Content::Bytes(bytes) = self.graph[value].content
                && object.is_externalizable
                && flex_externalizable_classes::is_uuid_field(name)
                && let Some(uuid) = flex_externalizable_classes::format_uuid(bytes)
            {
                out.string(&uuid)?;
            } else {
                self.write_value(value, out)?;
            }
        }
        if !object.items.is_empty() {
            out.key(tag::ITEMS);
            self.write_items(&object.items, out)?;
        }
        out.close();
        Ok(())
    }
}

/// Writes a whole number without a fraction, since ActionScript sends most integers as doubles.
fn write_number(number: f64, out: &mut JsonWriter) -> Result<(), String> {
    if !number.is_finite() {
        return out.tagged(tag::FLOAT, |out| out.string(&number.to_string()));
    }
    let integer = number as i64;
    if number.abs() < MAX_EXACT_INTEGER && (integer as f64).to_bits() == number.to_bits() {
        out.serialized(integer)
    } else {
        out.serialized(number)
    }
}
