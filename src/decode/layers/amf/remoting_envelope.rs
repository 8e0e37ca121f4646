//! Flash Remoting's envelope: a version, headers and messages, each with one AMF value.

use super::{
    amf0_reader,
    match_edits_to_original::Original,
    reader::{ReadResult, Reader, ReferenceTables},
    to_json,
    value_graph::{Graph, NodeId, Version},
    writer::{Writer, write_short_text},
};
use crate::{
    decode::layers::edit_alignment,
    model::{Json, JsonRef, JsonType},
};

/// The highest version that Flash Player and its servers send.
const MAX_VERSION: u16 = 3;

/// The two lists of an envelope.
#[derive(Clone, Copy, PartialEq)]
enum List {
    Headers,
    Messages,
}

/// A header or a message.
struct Entry<'a> {
    /// A header's name, or a message's target.
    name: &'a str,
    /// Whether the receiver must understand this header.
    is_required: bool,
    /// The target to which the answer to this message goes.
    response: &'a str,
    /// The length that the sender gave the value. Many give 0 or -1, and readers ignore it.
    declared_len: u32,
    value: NodeId,
    value_bytes: &'a [u8],
}

struct Envelope<'a> {
    graph: Graph<'a>,
    version: u16,
    /// The headers, and then the messages.
    lists: [Vec<Entry<'a>>; 2],
}

impl List {
    const BOTH: [Self; 2] = [Self::Headers, Self::Messages];

    fn key(self) -> &'static str {
        if self == Self::Headers { "headers" } else { "messages" }
    }

    fn name_key(self) -> &'static str {
        if self == Self::Headers { "name" } else { "target" }
    }
}

pub(super) fn decode(bytes: &[u8]) -> Result<Json, String> {
    parse(bytes).map(|(_, json)| json)
}

fn parse(bytes: &[u8]) -> Result<(Envelope<'_>, Json), String> {
    let (graph, (version, lists)) = Reader::read_all(bytes, |reader| {
        let version = reader.u16()?;
        if version > MAX_VERSION {
            return Err("it has no remoting envelope's version".into());
        }
        Ok((version, [read_list(reader, List::Headers)?, read_list(reader, List::Messages)?]))
    })?;
    let envelope = Envelope { graph, version, lists };
    let json = envelope.to_json(bytes.len())?;
    Ok((envelope, json))
}

fn read_list<'a>(reader: &mut Reader<'a>, list: List) -> ReadResult<Vec<Entry<'a>>> {
    let mut entries = Vec::new();
    for _ in 0..reader.u16()? {
        let name = reader.short_name()?;
        let is_required = list == List::Headers && reader.u8()? != 0;
        let response = if list == List::Messages { reader.short_name()? } else { "" };
        let declared_len = reader.u32()?;

        reader.tables = ReferenceTables::default();
        let start = reader.rest;
        let value = amf0_reader::read_value(reader, 0)?;
        let value_bytes = &start[..start.len() - reader.rest.len()];
        entries.push(Entry { name, is_required, response, declared_len, value, value_bytes });
    }
    Ok(entries)
}

impl Envelope<'_> {
    fn to_json(&self, payload_len: usize) -> Result<Json, String> {
        let mut out = to_json::limited_writer(payload_len);
        out.open(JsonType::Object)?;
        out.key("version");
        out.serialized(self.version)?;
        for (list, entries) in List::BOTH.into_iter().zip(&self.lists) {
            out.key(list.key());
            out.open(JsonType::Array)?;
            for entry in entries {
                out.open(JsonType::Object)?;
                out.key(list.name_key());
                out.string(entry.name)?;
                if list == List::Headers {
                    out.key("required");
                    out.serialized(entry.is_required)?;
                } else {
                    out.key("response");
                    out.string(entry.response)?;
                }
                out.key("value");
                to_json::write_root(&self.graph, entry.value, &mut out)?;
                out.close();
            }
            out.close();
        }
        out.close();
        Ok(out.finish())
    }
}

/// Encodes an envelope in place of `original`, which may be empty. A value that has not changed keeps its bytes.
pub(super) fn encode(envelope: JsonRef, original: &[u8]) -> Result<Vec<u8>, String> {
    if envelope.get(List::Messages.key()).is_none() {
        return Err("an envelope is an object with `messages`".into());
    }
    let old = parse(original).ok();
    let version: u16 = match envelope.get("version") {
        Some(version) => version.text().parse().map_err(|_| "`version` is 0 or 3")?,
        None => 0,
    };

    let mut out = version.to_be_bytes().to_vec();
    for (position, list) in List::BOTH.into_iter().enumerate() {
        let entries = entries_of(envelope, list);
        let old_entries = old.as_ref().map(|(_, json)| entries_of(json.node(), list)).unwrap_or_default();
        let count = u16::try_from(entries.len()).map_err(|_| format!("there are too many {}", list.key()))?;
        out.extend(count.to_be_bytes());

        for (&entry, source) in entries.iter().zip(edit_alignment::pair_items(&old_entries, &entries)) {
            write_names(entry, list, &mut out)?;
            let value = value_of(entry);
            let Some(((old, _), source)) = old.as_ref().zip(source) else {
                write_value(&Writer::encode(value, None, Version::Amf0)?, None, &mut out);
                continue;
            };
            let old_entry = &old.lists[position][source];
            let old_value = value_of(old_entries[source]);
            if old_value == value {
                write_value(old_entry.value_bytes, Some(old_entry), &mut out);
            } else {
                let original = Original::new(&old.graph, old_entry.value, old_value);
                write_value(&Writer::encode(value, Some(original), Version::Amf0)?, Some(old_entry), &mut out);
            }
        }
    }
    Ok(out)
}

fn entries_of(envelope: JsonRef<'_>, list: List) -> Vec<JsonRef<'_>> {
    envelope.get(list.key()).into_iter().flat_map(JsonRef::items).collect()
}

fn value_of(entry: JsonRef<'_>) -> JsonRef<'_> {
    entry.get("value").unwrap_or(JsonRef::NULL)
}

/// Writes what comes before an entry's value and its length.
fn write_names(entry: JsonRef, list: List, out: &mut Vec<u8>) -> Result<(), String> {
    let name = entry.get(list.name_key()).and_then(JsonRef::as_str);
    let name = name.ok_or_else(|| format!("each of `{}` needs a `{}`", list.key(), list.name_key()))?;
    write_short_text(name.as_bytes(), out)?;
    if list == List::Headers {
        out.push(entry.get("required").is_some_and(|required| required.text() == "true").into());
        return Ok(());
    }
    write_short_text(entry.get("response").and_then(JsonRef::as_str).unwrap_or_default().as_bytes(), out)
}

/// Writes a value after its length. A sender that gave no true length before gives the same one again.
fn write_value(value: &[u8], old: Option<&Entry>, out: &mut Vec<u8>) {
    let untrue = old.filter(|old| old.declared_len as usize != old.value_bytes.len());
    out.extend(untrue.map_or(value.len() as u32, |old| old.declared_len).to_be_bytes());
    out.extend_from_slice(value);
}
