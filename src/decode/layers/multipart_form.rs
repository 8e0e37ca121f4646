//! The multipart layer: a form whose parts are the members of an object, each with its exact bytes.
//!
//! A part whose headers say more than its name and type, such as a file's name, is `{"headers": …, "content": …}`.

use indexmap::IndexMap;
use memchr::memmem;

use super::{
    Buffer, LayerTrace, MessageContext, ValueLayer,
    json_writer::{JsonWriter, text_or_binary_bytes},
    multipart::{self, Part},
};
use crate::{
    decode::DecodeError,
    model::{Json, JsonRef, JsonType, Layer, MediaType},
};

/// The boundary of a body that has neither an original nor a media type to give one.
const DEFAULT_BOUNDARY: &str = "shadowtap-boundary-7f3a9c";

/// The headers that only describe a part, and so hold nothing of the user's.
const PLAIN_HEADERS: [&str; 4] = ["content-disposition", "content-type", "content-length", "content-transfer-encoding"];

/// The multipart layer. Encoding keeps the boundary, and each part's place and headers.
pub struct Multipart;

impl ValueLayer for Multipart {
    fn id(&self) -> Layer {
        Layer::Multipart
    }

    fn decode(&self, body: Buffer, context: &MessageContext, trace: &mut LayerTrace) -> Result<Json, DecodeError> {
        let boundary = find_boundary(&body, context).ok_or_else(|| error("it has no boundary"))?;
        let parts = multipart::split(&body, &boundary).ok_or_else(|| error("it is cut short or not well formed"))?;
        let json = parts_to_json(&body, &parts).map_err(error)?;
        trace.push(Layer::Multipart, json.as_bytes());
        Ok(json)
    }

    fn encode(&self, form: &Json, original: &[u8], context: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        if form.node().json_type() != JsonType::Object {
            return Err(error("it takes an object"));
        }
        let boundary = find_boundary(original, context).unwrap_or_else(|| DEFAULT_BOUNDARY.into());
        let old_parts = multipart::split(original, &boundary).unwrap_or_default();
        let delimiter = format!("--{boundary}");
        let uses_bare_line_feeds =
            old_parts.first().is_some_and(|part| !original[part.head.clone()].ends_with(b"\r\n"));
        let line_end: &[u8] = if uses_bare_line_feeds { b"\n" } else { b"\r\n" };

        let mut old_positions = positions_by_name(&old_parts);
        let mut parts = Vec::new();
        for (name, value) in form.node().entries() {
            let positions = old_positions.swap_remove(&*name).unwrap_or_default();
            for (index, item) in value.items_or_self().into_iter().enumerate() {
                let position = positions.get(index).or(positions.last()).copied();
                let part = encode_part(&name, item, position.map(|position| &old_parts[position]), original);
                if memmem::find(&part, format!("\n{delimiter}").as_bytes()).is_some() {
                    return Err(error(format!("the part {name:?} has the boundary in it")));
                }
                parts.push((position.unwrap_or(usize::MAX), part));
            }
        }
        parts.sort_by_key(|(position, _)| *position);

        // Readers ignore what is around the parts, and JSON does not show it. So only its white space is kept.
        let preamble = &original[..original.len() - original.trim_ascii_start().len()];
        let epilogue = if old_parts.is_empty() { line_end } else { &original[original.trim_ascii_end().len()..] };
        let mut body = preamble.to_vec();
        for (_, part) in parts {
            body.extend([delimiter.as_bytes(), line_end, &part, line_end].concat());
        }
        body.extend([delimiter.as_bytes(), b"--", epilogue].concat());
        Ok(body)
    }
}

/// Returns the boundary that the media type names, or else the one in the body's first line.
fn find_boundary(body: &[u8], context: &MessageContext) -> Option<String> {
    if let Some(boundary) = MediaType::new(context.content_type).parameter("boundary") {
        return Some(boundary.into());
    }
    let first_line = body.trim_ascii_start().strip_prefix(b"--")?.split(|&byte| byte == b'\n').next()?;
    Some(str::from_utf8(first_line).ok()?.trim_end().into())
}

/// Returns the positions of the parts with each name, in the order in which the names first appear.
fn positions_by_name(parts: &[Part]) -> IndexMap<String, Vec<usize>> {
    let mut positions: IndexMap<String, Vec<usize>> = IndexMap::new();
    for (position, part) in parts.iter().enumerate() {
        positions.entry(part.name().unwrap_or_default()).or_default().push(position);
    }
    positions
}

fn parts_to_json(body: &[u8], parts: &[Part]) -> Result<Json, String> {
    let mut out = JsonWriter::default();
    out.open(JsonType::Object)?;
    for (name, positions) in positions_by_name(parts) {
        out.key(&name);
        if let [only] = positions[..] {
            write_part(body, &parts[only], &mut out)?;
            continue;
        }
        out.open(JsonType::Array)?;
        for position in positions {
            write_part(body, &parts[position], &mut out)?;
        }
        out.close();
    }
    out.close();
    Ok(out.finish())
}

fn write_part(body: &[u8], part: &Part, out: &mut JsonWriter) -> Result<(), String> {
    let content = &body[part.content.clone()];
    if has_plain_headers(part) {
        return out.text_or_binary(content);
    }
    out.open(JsonType::Object)?;
    out.key("headers");
    out.text_or_binary(body[part.head.clone()].trim_ascii_end())?;
    out.key("content");
    out.text_or_binary(content)?;
    out.close();
    Ok(())
}

fn has_plain_headers(part: &Part) -> bool {
    let is_plain = |name: &[u8]| PLAIN_HEADERS.iter().any(|plain| name.eq_ignore_ascii_case(plain.as_bytes()));
    let disposition = part.header("content-disposition").unwrap_or_default();
    part.headers.iter().all(|(name, _)| is_plain(name)) && disposition.matches(';').count() <= 1
}

/// Returns a part's head and content. `old` is the part of `original` that it replaces.
fn encode_part(name: &str, value: JsonRef, old: Option<&Part>, original: &[u8]) -> Vec<u8> {
    let to_bytes = |value: JsonRef| text_or_binary_bytes(value).unwrap_or_else(|| value.text().into());
    let old_head = old.map_or(&b"\r\n\r\n"[..], |old| &original[old.head.clone()]);
    let blank_line = &old_head[old_head.trim_ascii_end().len()..];

    let (mut headers, content) = match (value.get("headers"), value.get("content")) {
        (Some(headers), Some(content)) => (to_bytes(headers), to_bytes(content)),
        _ if old.is_some_and(has_plain_headers) => (old_head.trim_ascii_end().to_vec(), to_bytes(value)),
        _ => (Vec::new(), to_bytes(value)),
    };
    if headers.is_empty() && !name.is_empty() {
        let quoted = name.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A");
        headers = format!("Content-Disposition: form-data; name=\"{quoted}\"").into_bytes();
    }
    if old.is_none_or(|old| old.content.len() != content.len()) {
        headers = with_content_length(&headers, content.len());
    }
    [&headers[..], if headers.is_empty() && old.is_none() { b"\r\n" } else { blank_line }, &content].concat()
}

/// Returns header lines with any `Content-Length` among them set to `length`.
fn with_content_length(headers: &[u8], length: usize) -> Vec<u8> {
    const NAME: &[u8] = b"content-length:";
    let mut updated = Vec::new();
    for line in headers.split_inclusive(|&byte| byte == b'\n') {
        match line.get(..NAME.len()).filter(|name| name.eq_ignore_ascii_case(NAME)) {
            Some(name) => {
                updated.extend([name, format!(" {length}").as_bytes(), &line[line.trim_ascii_end().len()..]].concat());
            }
            None => updated.extend_from_slice(line),
        }
    }
    updated
}

fn error(why: impl ToString) -> DecodeError {
    DecodeError::new(Layer::Multipart, why)
}
