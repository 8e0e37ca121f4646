//! The match key of a client's message: the parts that `serve` compares with the recorded messages.

use bytes::Bytes;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode};
use serde_json::{Map, Value, json};

use super::conditional_requests;
use crate::{
    decode::layers::{LayerTrace, compression, multipart},
    model::{Body, HttpHead, JsonType, Layer, MediaType, Record, text},
    replay::{Script, incomplete_payloads},
    scrub::Secrets,
};

/// Headers that say what a request asks for, as its method and path do.
const OPERATION_HEADERS: [&str; 6] =
    ["soapaction", "x-http-method-override", "x-http-method", "x-method-override", "x-amz-target", "content-range"];

/// Returns a message's query, its body and the headers that name its operation, without the volatile fields and those
/// in `ignore`, and with keys sorted.
pub(super) fn match_key(script: &Script, message: &Record, ignore: &[String]) -> Value {
    let adapter = script.adapter(message);
    // In scrubbed fixtures a game's credentials are placeholders, which no live client sends.
    let secrets = script.games.extension_for::<Secrets>(message).cloned().unwrap_or_default();
    let is_kept = |field: &str| {
        let mut ignored = ignore.iter().chain(&secrets.tokens).chain(&secrets.digests);
        !adapter.is_volatile(message, field) && !ignored.any(|name| name.eq_ignore_ascii_case(field))
    };
    let headers = message.http.as_ref().map(operation_headers).unwrap_or_default();
    let mut parts = [query_fields(message).into(), headers.into(), body_key(script, message)];
    for part in &mut parts {
        retain_fields(part, &is_kept);
    }
    let [query, headers, body] = parts;
    let mut key = json!({"query": query, "header": headers, "body": body});
    key.sort_all_objects();

    let is_undecrypted = script.games.of(message).is_some() && message.is_body_unknown();
    if is_undecrypted || incomplete_payloads::why_incomplete(message).is_some() { with_unknown_body(&key) } else { key }
}

/// Returns the match key that the same message has in a recording that lacks its body.
pub(super) fn with_unknown_body(key: &Value) -> Value {
    json!({"body is unknown": true, "header": key["header"], "query": key["query"]})
}

/// Returns the name and value of each query parameter and top-level field that says whose request this is.
pub(super) fn account_fields(request: &Record) -> Vec<(String, Vec<u8>)> {
    let names_account = |name: &str| {
        let name = name.to_ascii_lowercase();
        matches!(name.as_str(), "uid" | "user_id" | "sid")
            || ["email", "token", "ticket", "session"].iter().any(|part| name.contains(part))
    };
    let mut fields = Vec::new();
    for (name, value) in query_fields(request) {
        if names_account(&name) {
            fields.push((name, value.to_string().into()));
        }
    }
    for (name, value) in request.node().entries() {
        if names_account(&name) {
            fields.push((name.into(), value.text().into()));
        }
    }
    fields
}

/// Returns text that differs wherever the bytes do: UTF-8 as it is, and anything else percent-encoded.
pub(super) fn exact_text(bytes: &[u8]) -> String {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
    match str::from_utf8(bytes) {
        Ok(text) => text.replace('%', "%25"),
        Err(_) => percent_encode(bytes, ESCAPED).to_string(),
    }
}

fn operation_headers(head: &HttpHead) -> Map<String, Value> {
    // For `GET` and `HEAD`, the answer to other ranges and validators can be worked out.
    let conditions: &[&str] =
        if conditional_requests::is_get_or_head(head) { &[] } else { &conditional_requests::CONDITION_HEADERS };
    let mut headers = Map::new();
    for name in OPERATION_HEADERS.iter().chain(conditions) {
        for value in head.raw_header_values(name) {
            add_field(&mut headers, name.to_string(), exact_text(value).trim_matches('"').into());
        }
    }
    // SOAP 1.2 names its action in the media type.
    if let Some(action) = head.header("content-type").and_then(|value| MediaType::new(value).parameter("action")) {
        headers.insert("soapaction".into(), action.into());
    }
    headers
}

fn query_fields(message: &Record) -> Map<String, Value> {
    // A payload in the query is compared as the body, decoded.
    if message.layers.contains(&Layer::Query) {
        return Map::new();
    }
    let (_, query) = message.url().split_once('?').unwrap_or_default();
    form_fields(query.split('#').next().unwrap_or_default().as_bytes())
}

fn form_fields(form: &[u8]) -> Map<String, Value> {
    let decode = |encoded: &[u8]| {
        let spaced: Vec<u8> = encoded.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
        exact_text(&percent_decode(&spaced).collect::<Vec<u8>>())
    };
    let mut fields = Map::new();
    for field in form.split(|&byte| byte == b'&').filter(|field| !field.is_empty()) {
        let mut halves = field.splitn(2, |&byte| byte == b'=');
        let name = decode(halves.next().unwrap_or_default());
        let value = decode(halves.next().unwrap_or_default());
        add_field(&mut fields, name, value.into());
    }
    fields
}

/// Adds a field. The values of a repeated field become an array.
fn add_field(fields: &mut Map<String, Value>, name: String, value: Value) {
    match fields.entry(name).or_insert(Value::Null) {
        first @ Value::Null => *first = value,
        Value::Array(values) => values.push(value),
        second => *second = json!([second.take(), value]),
    }
}

/// Returns the body's part of a match key. A game's message, JSON and msgpack count by their decoded value. Any other
/// HTTP body counts by its exact bytes, since two different texts may decode alike.
fn body_key(script: &Script, message: &Record) -> Value {
    let decoded = || if message.body == Body::Bytes { message.body_json().value() } else { message.node().value() };
    let Some(head) = message.http.as_ref().filter(|_| script.games.of(message).is_none()) else { return decoded() };
    let content_type = head.header("content-type").unwrap_or_default();
    let media = MediaType::new(content_type);
    let is_multipart = media.parameter("boundary").is_some();
    let is_structured = matches!(message.node().json_type(), JsonType::Object | JsonType::Array) && !is_binary(message);
    let is_form =
        message.layers.contains(&Layer::Form) || (media.is("application/x-www-form-urlencoded") && !is_structured);
    if is_structured && !is_form && !is_multipart {
        return decoded();
    }
    let Some(content) = body_bytes(script, message, head) else { return decoded() };
    if content.is_empty() {
        Value::Null
    } else if let Some(parts) = multipart::parse(&content, content_type) {
        multipart_fields(&content, &parts).into()
    } else if is_form && content.contains(&b'=') {
        form_fields(&content).into()
    } else {
        exact_text(&content).into()
    }
}

/// Whether the decoded body is only bytes, tagged as JSON.
fn is_binary(message: &Record) -> bool {
    message.node().get("$bin").is_some()
}

/// Returns an HTTP body without its `Content-Encoding`. A record with no wire bytes is encoded from its value.
fn body_bytes(script: &Script, message: &Record, head: &HttpHead) -> Option<Bytes> {
    let mut raw = message.raw.clone();
    if raw.is_empty()
        && let Some(json) = message.body.json()
    {
        let mut encoded = message.clone();
        script.encode(&mut encoded, json).ok()?;
        raw = encoded.raw;
    }
    Some(compression::decode_content(head, &raw, &mut LayerTrace::default()).unwrap_or(raw))
}

/// Returns a multipart body's parts by name, so that neither the boundary nor the order of different names counts.
fn multipart_fields(body: &[u8], parts: &[multipart::Part]) -> Map<String, Value> {
    let mut fields = Map::new();
    for part in parts {
        let disposition = part.headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(b"content-disposition"));
        let disposition = exact_text(disposition.map(|(_, value)| *value).unwrap_or_default());
        let disposition = MediaType::new(&disposition);
        let content = exact_text(&body[part.content.clone()]);
        let value = match disposition.parameter("filename") {
            Some(filename) => json!({"filename": filename, "content": content}),
            None => content.into(),
        };
        add_field(&mut fields, disposition.parameter("name").unwrap_or_default().into(), value);
    }
    fields
}

/// Removes the members, at any depth, whose keys `is_kept` rejects.
fn retain_fields(value: &mut Value, is_kept: &impl Fn(&str) -> bool) {
    match value {
        Value::Object(entries) => {
            entries.retain(|field, _| is_kept(field));
            for entry in entries.values_mut() {
                retain_fields(entry, is_kept);
            }
        }
        Value::Array(items) => {
            for item in items {
                retain_fields(item, is_kept);
            }
        }
        _ => {}
    }
}

/// Returns a phrase for each place where two match keys differ.
pub(super) fn differences(live: &Value, recorded: &Value) -> Vec<String> {
    let mut found = Vec::new();
    compare(Some(live), Some(recorded), "", &mut found);
    found
}

fn compare(live: Option<&Value>, recorded: Option<&Value>, path: &str, found: &mut Vec<String>) {
    match (live, recorded) {
        _ if live == recorded => {}
        (Some(Value::Object(live)), Some(Value::Object(recorded))) => {
            for key in live.keys().chain(recorded.keys().filter(|key| !live.contains_key(*key))) {
                compare(live.get(key), recorded.get(key), &format!("{path}.{key}"), found);
            }
        }
        (Some(Value::Array(live)), Some(Value::Array(recorded))) if live.len() == recorded.len() => {
            for (position, (live, recorded)) in live.iter().zip(recorded).enumerate() {
                compare(Some(live), Some(recorded), &format!("{path}[{position}]"), found);
            }
        }
        _ => {
            let show =
                |value: Option<&Value>| value.map_or("absent".into(), |value| text::clip(&value.to_string(), 40));
            found.push(format!("{} is {}, recorded {}", path.trim_start_matches('.'), show(live), show(recorded)));
        }
    }
}

/// Returns a sentence that names the nearest recorded message and the first few differences from it.
pub(super) fn explain_mismatch(nearest: &Record, differences: &[String]) -> String {
    const MAX_SHOWN: usize = 5;
    let (shown, hidden) = differences.split_at(differences.len().min(MAX_SHOWN));
    let mut text = format!("the nearest is record {} ({}), but {}", nearest.id, nearest.name, shown.join("; "));
    if !hidden.is_empty() {
        text.push_str(&format!("; and {} more", hidden.len()));
    }
    text
}
