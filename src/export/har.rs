//! HAR 1.2, with Chrome's `_webSocketMessages`.

use std::{
    borrow::Cow,
    io::{self, Write},
};

use bytes::Bytes;
use foldhash::HashMap;
use serde::Serialize;

use super::{
    large_payload::{LargePayload, appending},
    spool::Spool,
    staging::StagedOutput,
    writers::{Exchange, ExportRecord, FormatWriter, PendingRequests},
};
use crate::{
    decode::{
        layers::{LayerTrace, compression, plain},
        socketio,
    },
    model::{
        Authority, ConnectionId, Dir, HttpHead, Json, Kind, Layer, Note, Opcode, Record, Transport, Undecoded,
        text::escape_non_utf8,
    },
};

const NO_HEADERS: [(&str, &str); 0] = [];

pub(super) struct HarWriter {
    spool: Spool,
    /// Where the next entry goes: after the last socket's, which is not finished yet.
    part: usize,
    entries: u64,
    exchanges: PendingRequests,
    sockets: HashMap<ConnectionId, WebSocketEntry>,
    text: JsonBuffer,
}

struct WebSocketEntry {
    part: usize,
    messages: u64,
}

impl HarWriter {
    pub(super) fn new(draft: &StagedOutput) -> io::Result<Self> {
        let mut spool = Spool::new(draft.file()?, draft.scratch_file()?);
        let creator = concat!(r#"{"name":"shadowtap","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#);
        spool
            .append(Spool::FIRST, format!(r#"{{"log":{{"version":"1.2","creator":{creator},"entries":["#).as_bytes())?;
        let (exchanges, sockets, text) = Default::default();
        Ok(Self { spool, part: Spool::FIRST, entries: 0, exchanges, sockets, text })
    }

    fn entry(&mut self, Exchange { request, response }: Exchange) -> io::Result<()> {
        let split = |half: Option<ExportRecord>| half.map_or((None, None), |half| (Some(half.record), half.large));
        let ((request, asked), (response, answered)) = (split(request), split(response));
        let Some(first) = request.as_ref().or(response.as_ref()) else { return Ok(()) };
        let waited = response.as_ref().map_or(0.0, |response| response.time.since(first.time).as_micros() as f64 / 1e3);
        let text = self.text.clear().raw(if self.entries == 0 { "\n" } else { ",\n" });
        self.entries += 1;
        text.raw(r#"{"startedDateTime":"#).value(&first.time.to_string()).member("time", &waited);
        text.member("connection", &first.conn.to_string()).request(first, asked).response(response.as_ref(), answered);
        text.raw(r#","cache":{},"timings":{"send":0"#).member("wait", &waited).raw(r#","receive":0}"#);
        let remarks = [&request, &response].into_iter().flatten();
        let remarks: Vec<String> = remarks.flat_map(|half| half.all_notes().chain(half.comment.clone())).collect();
        if !remarks.is_empty() {
            text.member("comment", &remarks.join("; "));
        }
        if response.as_ref().and_then(Record::status) != Some(101) {
            return text.raw("}").append_to(&mut self.spool, self.part);
        }
        text.raw(r#","_resourceType":"websocket","_webSocketMessages":["#).append_to(&mut self.spool, self.part)?;
        self.sockets.insert(first.conn, WebSocketEntry { part: self.part, messages: 0 });
        self.part = self.spool.add_part();
        self.spool.append(self.part, b"]}")
    }

    fn messages(&mut self, record: &Record, mut large: Option<Box<LargePayload>>) -> io::Result<()> {
        if !self.sockets.contains_key(&record.conn) {
            self.entry(missed_upgrade(record))?;
        }
        let Some(socket) = self.sockets.get_mut(&record.conn) else { return Ok(()) };
        let (text, micros) = (self.text.clear(), record.time.nanos().max(0) / 1000);
        let (way, time) = (
            if record.dir == Dir::Up { "send" } else { "receive" },
            format!("{}.{:06}", micros / 1_000_000, micros % 1_000_000),
        );
        for message in socketio::to_messages(record) {
            text.raw(if socket.messages == 0 { "\n" } else { ",\n" });
            socket.messages += 1;
            text.raw(r#"{"type":"#).value(way).raw(r#","time":"#).raw(&time);
            match str::from_utf8(&message.payload).ok().filter(|_| message.opcode == Opcode::Text) {
                Some(data) => text.raw(r#","opcode":1"#).member("data", data),
                None => text.raw(r#","opcode":2,"data":"#).base64(&message.payload, large.take()),
            }
            .raw("}");
        }
        text.append_to(&mut self.spool, socket.part)
    }
}

impl FormatWriter for HarWriter {
    fn write(&mut self, outgoing: ExportRecord) -> io::Result<bool> {
        let record = &outgoing.record;
        match &record.transport {
            _ if PendingRequests::is_http_message(record) => {
                self.exchanges.add(outgoing).map_or(Ok(()), |whole| self.entry(whole))?
            }
            // It is in the body that carried it.
            Transport::SocketIo(packet) if packet.polled => {}
            Transport::SocketIo(_) | Transport::WebSocket(Opcode::Text | Opcode::Binary) => {
                self.messages(record, outgoing.large)?
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.exchanges.take_unanswered().try_for_each(|exchange| self.entry(exchange))?;
        self.spool.append(self.part, b"\n]}}\n")?;
        self.spool.finish()
    }
}

/// HAR has messages only within an entry.
fn missed_upgrade(first: &Record) -> Exchange {
    let half =
        |kind, http| Some(Record { kind, time: first.time, conn: first.conn, http: Some(http), ..Record::default() });
    let path = if first.packet().is_some() { "/socket.io/?transport=websocket" } else { "/" };
    let (url, headers) = (origin(first) + path, [("Connection", "Upgrade"), ("Upgrade", "websocket")]);
    let mut request = half(Kind::Request, HttpHead::request("GET", &url, headers));
    request.iter_mut().for_each(|request| request.notes.push("made up: the socket's start was not recorded".into()));
    let response = half(Kind::Response, HttpHead::response(101, "Switching Protocols", headers));
    Exchange { request: request.map(Into::into), response: response.map(Into::into) }
}

fn origin(record: &Record) -> String {
    format!("http://{}", Authority::new(if record.host.is_empty() { "unknown.invalid" } else { &record.host }, None))
}

/// A body without its `Content-Encoding`. Where the wire bytes are gone, the decoded value stands for them.
fn content(record: &Record, http: &HttpHead) -> Bytes {
    match (&record.transport, record.body.json()) {
        (Transport::Http, _) => compression::decode_content(http, &record.raw, &mut LayerTrace::default())
            .unwrap_or_else(|_| record.raw.clone()),
        (_, Some(body)) => {
            let is_form = http.header("content-type").is_some_and(|media| media.contains("form-urlencoded"));
            let layers: &[Layer] = if is_form { &[Layer::Form] } else { &[] };
            plain::encode(body, layers).map_or_else(|_| body.as_bytes().clone(), Bytes::from)
        }
        (_, None) => Bytes::new(),
    }
}

/// JSON, written straight from a record's bytes.
#[derive(Default)]
struct JsonBuffer {
    bytes: Vec<u8>,
    /// Where the base64 of each large payload goes.
    gaps: Vec<(usize, Box<LargePayload>)>,
}

impl JsonBuffer {
    fn clear(&mut self) -> &mut Self {
        self.bytes.clear();
        self
    }

    fn append_to(&mut self, spool: &mut Spool, part: usize) -> io::Result<()> {
        let mut done = 0;
        for (gap, large) in self.gaps.drain(..) {
            spool.append(part, &self.bytes[std::mem::replace(&mut done, gap)..gap])?;
            let mut out = appending(|bytes| spool.append(part, bytes));
            large.write_base64(&mut out).and_then(|()| out.flush())?;
        }
        spool.append(part, &self.bytes[done..])
    }

    fn raw(&mut self, json: &str) -> &mut Self {
        self.bytes.extend_from_slice(json.as_bytes());
        self
    }

    fn value(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self {
        serde_json::to_writer(&mut self.bytes, value).expect("writing to memory cannot fail");
        self
    }

    fn string(&mut self, text: &str) -> &mut Self {
        Json::write_string(text, &mut self.bytes);
        self
    }

    /// Any but an object's first.
    fn member(&mut self, key: &str, value: &(impl Serialize + ?Sized)) -> &mut Self {
        self.raw(",\"").raw(key).raw("\":").value(value)
    }

    fn base64(&mut self, bytes: &[u8], large: Option<Box<LargePayload>>) -> &mut Self {
        base64_simd::STANDARD.encode_append(bytes, &mut self.raw("\"").bytes);
        self.gaps.extend(large.map(|large| (self.bytes.len(), large)));
        self.raw("\"")
    }

    fn pairs<'a>(&mut self, key: &str, pairs: impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)>) -> &mut Self {
        self.raw(",\"").raw(key).raw("\":[");
        for (number, (name, value)) in pairs.enumerate() {
            self.raw(if number == 0 { r#"{"name":"# } else { r#",{"name":"# })
                .string(&name)
                .raw(r#","value":"#)
                .string(&value)
                .raw("}");
        }
        self.raw("]")
    }

    /// What a request and a response have alike.
    fn head<'a>(&mut self, http: &'a HttpHead, cookies: impl Iterator<Item = &'a str>, size: u64) -> &mut Self {
        let line = escape_non_utf8(http.start_line());
        let version = line.split(' ').find(|word| word.starts_with("HTTP/")).unwrap_or("HTTP/1.1");
        let cookies =
            cookies.filter_map(|pair| pair.trim().split_once('=')).map(|(name, value)| (name.into(), value.into()));
        self.member("httpVersion", version).pairs("cookies", cookies).pairs("headers", http.headers());
        self.raw(r#","headersSize":-1"#).member("bodySize", &size)
    }

    /// Marks a body that is not all there, which HAR has no field for, so that `import` does not take it for whole.
    fn loss(&mut self, record: &Record) -> &mut Self {
        if let Some(left_out @ Undecoded::LeftOut(_)) = &record.undecoded {
            return self.member("_payloadMissing", &left_out.to_string());
        }
        match record.notes.iter().find(|note| note.is_loss()) {
            Some(Note::PayloadMissing(why)) => self.member("_payloadMissing", why),
            Some(Note::CutShort(why)) => self.member("_cutShort", why),
            Some(unfinished) => self.member("_cutShort", &unfinished.to_string()),
            None => self,
        }
    }

    /// Ends the object that holds it.
    fn body(&mut self, http: &HttpHead, content: &[u8], large: Option<Box<LargePayload>>) -> &mut Self {
        self.raw(r#""mimeType":"#).value(http.header("content-type").unwrap_or_default());
        match str::from_utf8(content) {
            Ok(text) if large.is_none() && memchr::memchr(0, content).is_none() => self.raw(r#","text":"#).string(text),
            _ => self.raw(r#","encoding":"base64","text":"#).base64(content, large),
        }
        .raw("}")
    }

    /// A response stands in for a request that was not recorded, with the method and URL if it knows them.
    fn request(&mut self, record: &Record, large: Option<Box<LargePayload>>) -> &mut Self {
        let Some(known) = &record.http else { return self };
        let url = match known.url.contains("://") {
            true => known.url.replace(char::is_whitespace, "%20"),
            false => origin(record) + "/",
        };
        let method = if known.method.is_empty() { "GET" } else { &known.method };
        let (http, content) = match record.kind {
            Kind::Request => (known, content(record, known)),
            _ => (&HttpHead::request(method, &url, NO_HEADERS), Bytes::new()),
        };
        let query = url.split('#').next().and_then(|url| url.split_once('?')).map_or("", |(_, query)| query);
        self.raw(r#","request":{"method":"#).value(method).member("url", &url);
        self.head(
            http,
            http.header_values("cookie").flat_map(|header| header.split(';')),
            wire_size(record, &content, &large),
        );
        self.pairs("queryString", query_pairs(query));
        if record.kind == Kind::Request {
            self.loss(record);
        }
        if !content.is_empty() || large.is_some() {
            self.raw(r#","postData":{"#).body(http, &content, large);
        }
        self.raw("}")
    }

    /// Browsers give a request that was never answered the status 0.
    fn response(&mut self, record: Option<&Record>, large: Option<Box<LargePayload>>) -> &mut Self {
        let (no_record, no_head) = (Record::default(), HttpHead::default());
        let record = record.unwrap_or(&no_record);
        let http = record.http.as_ref().unwrap_or(&no_head);
        let (content, line) = (content(record, http), escape_non_utf8(http.start_line()));
        self.raw(r#","response":{"status":"#).value(&http.status.unwrap_or(0));
        self.member("statusText", line.splitn(3, ' ').nth(2).unwrap_or_default());
        self.head(
            http,
            http.header_values("set-cookie").filter_map(|header| header.split(';').next()),
            wire_size(record, &content, &large),
        );
        self.member("redirectURL", http.header("location").unwrap_or_default());
        self.loss(record);
        let size = if large.is_some() { record.size } else { content.len() as u64 };
        self.raw(r#","content":{"size":"#).value(&size).raw(",").body(http, &content, large).raw("}")
    }
}

/// A query's names and values, percent-decoded. One that is not UTF-8 stays encoded.
fn query_pairs(query: &str) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    let decode = |written: &str| -> Cow<'static, str> {
        let spaced = written.replace('+', " ");
        let decoded = percent_encoding::percent_decode_str(&spaced).decode_utf8();
        decoded.map_or_else(|_| written.to_owned(), Cow::into_owned).into()
    };
    query.split('&').filter(|pair| !pair.is_empty()).map(move |pair| {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        (decode(name), decode(value))
    })
}

fn wire_size(record: &Record, content: &[u8], large: &Option<Box<LargePayload>>) -> u64 {
    let is_as_sent = large.is_some() || (record.transport == Transport::Http && !content.is_empty());
    if is_as_sent { record.size } else { content.len() as u64 }
}
