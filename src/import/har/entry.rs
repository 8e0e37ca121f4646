//! One entry. Any field but the URL may be missing, null or of another type than the specification says.

use std::{borrow::Cow, fmt};

use bytes::Bytes;
use serde::{Deserializer, de::Visitor};

use crate::{
    decode::layers::{Trail, compression, from_base64},
    import::{exchange, feed::Item},
    model::{Conn, Http, Json, Node, Opcode, Time},
    wire::{Ending, Message},
};

#[derive(Default)]
pub(super) struct Entry(Vec<(&'static str, Json)>);

impl Entry {
    pub(super) fn set(&mut self, key: &str, value: Json) {
        let wanted = ["startedDateTime", "time", "timings", "request", "response"];
        self.0.extend(wanted.into_iter().find(|&wanted| wanted == key).map(|key| (key, value)));
    }

    fn get(&self, key: &str) -> Node<'_> {
        self.0.iter().find(|(found, _)| *found == key).map_or(Node::NULL, |(_, value)| value.node())
    }

    pub(super) fn started(&self) -> Option<Time> {
        let text = self.get("startedDateTime").as_str()?;
        text.parse().or_else(|_| format!("{text}Z").parse()).ok()
    }

    /// When the response began. It is no more precise than `started`, and so never after the next request.
    pub(super) fn answered(&self, started: Time, starts_connected: bool) -> Time {
        let millis = |value: Node| value.scalar()?.parse::<f64>().ok().filter(|&millis| millis > 0.0);
        let phase = |name| millis(field(self.get("timings"), name)).unwrap_or_default();
        let waited = phase("send") + phase("wait");
        let took = match millis(self.get("time")) {
            Some(total) if !starts_connected => (total - phase("receive")).max(0.0),
            _ => waited,
        };
        started.moved_to(started.nanos().saturating_add((took * 1e6).round() as i64))
    }

    pub(super) fn request(&self, conn: Conn, time: Time) -> Result<Vec<Item>, String> {
        let request = self.get("request");
        let url = text(request, "url").ok_or("it has no request with a URL")?;
        // As a socket's handshake is known on the wire.
        let url =
            if url.starts_with("ws://") || url.starts_with("wss://") { url.replacen("ws", "http", 1) } else { url };
        let head = Http::request(&text(request, "method").unwrap_or("GET".into()), &url, headers(request));
        let (body, ending) = body(request, field(request, "postData"), &head);
        Ok(exchange::http(conn, time, head, body, ending))
    }

    /// Or the failure that came in its place.
    pub(super) fn response(&self, conn: Conn, time: Time) -> Vec<Item> {
        let (request, response) = (self.get("request"), self.get("response"));
        let status = field(response, "status").integer().and_then(|status| u16::try_from(status).ok());
        let Some(status) = status.filter(|&status| status > 0) else {
            let url = text(request, "url").unwrap_or_default();
            return Vec::from_iter(text(response, "_error").map(|why| exchange::failure(conn, time, &url, &why)));
        };
        let head = Http::response(status, &text(response, "statusText").unwrap_or_default(), headers(response));
        let (body, ending) = body(response, field(response, "content"), &head);
        let has_none = matches!(status, 101 | 204 | 304) || text(request, "method").as_deref() == Some("HEAD");
        exchange::http(conn, time, head, body, if has_none { Ending::Whole } else { ending })
    }
}

/// One of `_webSocketMessages`: its time, whether the client sent it, and itself.
pub(super) fn message(message: Node) -> Result<(Option<Time>, bool, Message), String> {
    let from_client = match text(message, "type").unwrap_or_default().to_ascii_lowercase().as_str() {
        "send" => true,
        "receive" => false,
        _ => return Err("its type is neither send nor receive".into()),
    };
    let data = bytes(field(message, "data")).unwrap_or_default();
    let opcode = exchange::opcode(field(message, "opcode").integer().unwrap_or(1)).ok_or("its opcode is unknown")?;
    let payload = match (opcode, from_base64(&data)) {
        (Opcode::Text, _) => data,
        (_, Ok(payload)) => payload,
        (Opcode::Binary, Err(_)) => return Err("its data is not base64".into()),
        (_, Err(_)) => data,
    };
    let time = field(message, "time").scalar().and_then(|time| exchange::time_of(&time).or_else(|| time.parse().ok()));
    Ok((time, from_client, Message::new(opcode, payload)))
}

/// The body as it was on the wire, as near as can be told.
fn body(message: Node, content: Node, head: &Http) -> (Vec<u8>, Ending) {
    let is_base64 = ["encoding", "_encoding"]
        .iter()
        .any(|key| text(content, key).is_some_and(|name| name.eq_ignore_ascii_case("base64")));
    let size = field(content, "size").integer();
    let sizes = [
        head.header("content-length").and_then(|length| length.parse().ok()),
        field(message, "bodySize").integer(),
        size,
        size.and_then(|size| size.checked_add(field(content, "compression").integer()?)),
    ];
    let saved = bytes(field(content, "text")).filter(|text| !text.is_empty()).unwrap_or_else(|| form(content));
    if saved.is_empty() {
        let was_sent = sizes[0].or(size).is_some_and(|size| size > 0);
        return (
            saved,
            if was_sent { Ending::NotSaved("the HAR file was saved without it".into()) } else { Ending::Whole },
        );
    }
    let unwrapped = is_base64.then(|| from_base64(&saved).ok()).flatten();
    let plain = unwrapped.unwrap_or_else(|| as_latin_1(&saved, &sizes).unwrap_or(saved));
    // A HAR body has lost its `Content-Encoding`, unless its writer did not know that one or found it broken.
    let is_packed = is_base64
        && head.header("content-encoding").is_some()
        && (plain.starts_with(&[0x1f, 0x8b])
            || compression::decode_content(head, &Bytes::copy_from_slice(&plain), &mut Trail::default())
                .is_ok_and(|inner| !inner.is_empty()));
    match if is_packed { Ok(plain) } else { compression::encode_content(head, plain) } {
        Ok(raw) => (raw, Ending::Whole),
        Err(fault) => (Vec::new(), Ending::NotSaved(fault.to_string())),
    }
}

/// HAR has no way to save a binary request, so its writers save a character for each byte. The size tells.
fn as_latin_1(text: &[u8], sizes: &[Option<i64>]) -> Option<Vec<u8>> {
    let fits = |bytes: &[u8]| sizes.contains(&Some(bytes.len() as i64));
    if text.is_ascii() || fits(text) {
        return None;
    }
    let bytes: Vec<u8> = str::from_utf8(text).ok()?.chars().map(|c| u8::try_from(c).ok()).collect::<Option<_>>()?;
    let is_binary = || bytes.iter().any(|byte| matches!(byte, 0..=8 | 0x80..=0x9f));
    (fits(&bytes) || is_binary()).then_some(bytes)
}

/// Of a request that has `params` in place of its text.
fn form(content: Node) -> Vec<u8> {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs(field(content, "params"))).finish().into()
}

fn headers(message: Node<'_>) -> impl Iterator<Item = (String, String)> {
    pairs(field(message, "headers"))
}

fn pairs(list: Node<'_>) -> impl Iterator<Item = (String, String)> {
    list.items().filter_map(|pair| Some((text(pair, "name")?, text(pair, "value").unwrap_or_default())))
}

fn field<'a>(object: Node<'a>, key: &str) -> Node<'a> {
    object.get(key).unwrap_or(Node::NULL)
}

fn text(object: Node, key: &str) -> Option<String> {
    let value = object.get(key).filter(|&value| value != Node::NULL)?;
    value.scalar().map(Cow::into_owned).or_else(|| Some(String::from_utf8_lossy(&bytes(value)?).into()))
}

/// A string's UTF-8, in which `\udc80` to `\udcff` are the bytes that Python could not decode.
fn bytes(string: Node) -> Option<Vec<u8>> {
    struct Unescaped;

    impl Visitor<'_> for Unescaped {
        type Value = Vec<u8>;

        fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
            out.write_str("a string")
        }

        fn visit_bytes<E>(self, mut rest: &[u8]) -> Result<Vec<u8>, E> {
            let mut bytes = Vec::with_capacity(rest.len());
            while let Some(found) = memchr::memchr(0xed, rest) {
                bytes.extend_from_slice(&rest[..found]);
                let (byte, length) = match rest[found..] {
                    [_, high @ (0xb2 | 0xb3), low, ..] => ((high << 6) | (low & 0x3f), 3),
                    _ => (0xed, 1),
                };
                bytes.push(byte);
                rest = &rest[found + length..];
            }
            bytes.extend_from_slice(rest);
            Ok(bytes)
        }
    }

    serde_json::Deserializer::from_str(string.text()).deserialize_bytes(Unescaped).ok()
}
