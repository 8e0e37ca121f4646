//! Recognises Charles's session files, and converts an entry of its JSON session (`.chlsj`) to a HAR entry.
//!
//! A JSON session is one array of exchanges. They hold what a HAR file's entries hold, under other names.

use super::{
    entry::HarEntry,
    fields::{field, text_field},
};
use crate::model::{Authority, Json, JsonRef, Time};

/// The fields of a Charles entry that are used.
pub(super) const USED_FIELDS: &[&str] = &[
    "method",
    "protocolVersion",
    "scheme",
    "host",
    "actualPort",
    "path",
    "query",
    "webSocket",
    "errorMessage",
    "times",
    "request",
    "response",
];

/// What to do about a Charles file that cannot be read.
pub(in crate::import) const EXPORT_ADVICE: &str = "it is a Charles session in a format that cannot be read. Open it in \
    Charles, choose File, Export Session, and save it as a JSON Session File (.chlsj) or an HTTP Archive (.har)";

/// The first bytes of a serialized Java object, which a `.chls` file is.
const JAVA_SERIALIZATION_MAGIC: &[u8] = &[0xac, 0xed, 0, 5];

/// Whether a file that begins with `start` is a Charles JSON session.
pub(in crate::import) fn is_json_session(start: &str) -> bool {
    let starts_with_object = start.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('{'));
    starts_with_object && ["\"protocolVersion\"", "\"actualPort\""].iter().all(|key| start.contains(key))
}

/// Whether a file is in one of Charles's other formats: binary (`.chls`), XML (`.chlsx`) or a trace. `start` is the start
/// of its content, and `text` is the same as UTF-8.
pub(in crate::import) fn is_other_session(start: &[u8], text: &str) -> bool {
    let is_binary = start.starts_with(JAVA_SERIALIZATION_MAGIC) && text.contains("com.xk72");
    let is_xml = text.starts_with('<') && text.contains("<charles-session");
    is_binary || is_xml || text.starts_with("HTTP-Trace-Version:")
}

/// Whether a member of a zip archive has a name that only Charles 5's sessions (`.chlz`) use, such as `0-meta.json`.
pub(in crate::import) fn is_zipped_session_member(name: &str) -> bool {
    let file_name = name.rsplit('/').next().unwrap_or(name);
    file_name.strip_suffix("-meta.json").is_some_and(|number| number.parse::<u64>().is_ok())
}

/// Whether the entry is a WebSocket, whose messages Charles saves in a form that is not documented.
pub(super) fn is_websocket(entry: &HarEntry) -> bool {
    entry.get("webSocket").text() == "true"
}

/// Converts an entry that has Charles's fields to one that has HAR's.
pub(super) fn to_har_entry(charles: &HarEntry) -> HarEntry {
    let mut request = message_fields(charles, "request", "postData");
    request.push(("method", charles.get("method").into()));
    if let Some(url) = url(charles) {
        request.push(("url", Json::from_serialize(&url)));
    }

    let mut response = message_fields(charles, "response", "content");
    response.push(("status", field(charles.get("response"), "status").into()));
    let status_line = text_field(field(charles.get("response"), "header"), "firstLine").unwrap_or_default();
    response.push(("statusText", Json::from_serialize(status_line.splitn(3, ' ').nth(2).unwrap_or_default())));
    if charles.get("errorMessage") != JsonRef::NULL {
        // A failure before the response's head takes the response's place. One after it cuts the body short.
        response.push(("_error", charles.get("errorMessage").into()));
        response.push(("_cutShort", charles.get("errorMessage").into()));
    }

    let mut har = HarEntry::default();
    har.set_field("request", Json::object(request));
    har.set_field("response", Json::object(response));
    let time_of = |name| text_field(charles.get("times"), name)?.parse::<Time>().ok();
    if let Some(sent) = time_of("requestBegin").or_else(|| time_of("start")) {
        har.set_field("startedDateTime", Json::from_serialize(&sent.to_string()));
        if let Some(answered) = time_of("responseBegin").or_else(|| time_of("end")) {
            har.set_field("time", Json::from_serialize(&(answered.since(sent).as_secs_f64() * 1000.0)));
        }
    }
    har
}

/// Returns the HAR fields that a request and a response have in common. HAR has the body under `content_key`.
fn message_fields(charles: &HarEntry, message_key: &str, content_key: &'static str) -> Vec<(&'static str, Json)> {
    let message = charles.get(message_key);
    let mut fields = vec![
        ("httpVersion", charles.get("protocolVersion").into()),
        ("headers", field(field(message, "header"), "headers").into()),
    ];
    if is_websocket(charles) {
        return fields;
    }

    let body = field(message, "body");
    let content = match body.get("encoded") {
        Some(base64) => Json::object([("text", base64.into()), ("encoding", Json::from_serialize("base64"))]),
        None => Json::object([("text", field(body, "text").into())]),
    };
    fields.push((content_key, content));
    fields.push(("bodySize", field(field(message, "sizes"), "body").into()));
    fields
}

fn url(charles: &HarEntry) -> Option<String> {
    let scheme = charles.get("scheme").as_str().unwrap_or("https".into());
    let default_port = if matches!(&*scheme, "https" | "wss") { 443 } else { 80 };
    let port = charles.get("actualPort").as_integer().and_then(|port| u16::try_from(port).ok());
    let host = charles.get("host").as_str()?;
    let authority = Authority::new(host.trim_matches(['[', ']']), port.filter(|&port| port != default_port));

    let path = charles.get("path").as_str().unwrap_or("/".into());
    Some(match charles.get("query").as_str() {
        Some(query) => format!("{scheme}://{authority}{path}?{query}"),
        None => format!("{scheme}://{authority}{path}"),
    })
}
