//! The HAR 1.2 export format, with WebSocket messages in Chrome's `_webSocketMessages`.

mod grpc_calls;
mod http;
mod json_buffer;

use std::io;

use foldhash::HashMap;

use self::{grpc_calls::GrpcCalls, json_buffer::JsonBuffer};
use super::{
    format_writer_trait::{ExportRecord, FormatWriter, WriteOutcome},
    multi_section_file::Spool,
    request_response_pairing::{Exchange, PendingRequests, is_http_message},
    staging_folder::StagedOutput,
};
use crate::{
    decode::socketio,
    model::{ConnectionId, Dir, HttpHead, Kind, Opcode, Record, StreamId, Transport},
    wire::grpc::Flavor,
};

const SWITCHING_PROTOCOLS: u16 = 101;

pub(super) struct HarWriter {
    spool: Spool,
    /// The part of the spool where the next entry goes. It follows the latest WebSocket's entry, which may still grow.
    current_part: usize,
    entry_count: u64,
    pending_requests: PendingRequests,
    grpc_calls: GrpcCalls,
    web_sockets: HashMap<(ConnectionId, Option<StreamId>), WebSocketEntry>,
    json: JsonBuffer,
}

/// An entry whose list of WebSocket messages is still open.
struct WebSocketEntry {
    /// The part of the spool that ends with that list.
    part: usize,
    message_count: u64,
}

impl HarWriter {
    pub(super) fn new(output: &StagedOutput) -> io::Result<Self> {
        let mut spool = Spool::new(output.file()?, output.scratch_file()?);
        let creator = concat!(r#"{"name":"shadowtap","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#);
        let head = format!(r#"{{"log":{{"version":"1.2","creator":{creator},"entries":["#);
        spool.append(Spool::FIRST_PART, head.as_bytes())?;
        Ok(Self {
            spool,
            current_part: Spool::FIRST_PART,
            entry_count: 0,
            pending_requests: PendingRequests::default(),
            grpc_calls: GrpcCalls::default(),
            web_sockets: HashMap::default(),
            json: JsonBuffer::default(),
        })
    }

    fn write_entry(&mut self, Exchange { mut request, mut response }: Exchange) -> io::Result<()> {
        let request_payload = request.as_mut().and_then(|request| request.large_payload.take());
        let response_payload = response.as_mut().and_then(|response| response.large_payload.take());
        let request = request.as_ref().map(|request| &request.record);
        let response = response.as_ref().map(|response| &response.record);
        let Some(first) = request.or(response) else { return Ok(()) };
        let wait_millis = response.map_or(0.0, |response| response.time.since(first.time).as_micros() as f64 / 1e3);

        let json = &mut self.json;
        json.raw(item_separator(self.entry_count));
        self.entry_count += 1;
        json.raw(r#"{"startedDateTime":"#).value(&first.time.to_string());
        json.member("time", &wait_millis).member("connection", &first.conn.to_string());
        http::write_request(json, first, request_payload);
        http::write_response(json, response, response_payload);
        json.raw(r#","cache":{},"timings":{"send":0"#).member("wait", &wait_millis).raw(r#","receive":0}"#);

        let messages = [request, response].into_iter().flatten();
        let remarks: Vec<String> =
            messages.flat_map(|record| record.all_notes().chain(record.comment.clone())).collect();
        if !remarks.is_empty() {
            json.member("comment", &remarks.join("; "));
        }

        if !response.and_then(|response| response.http.as_ref()).is_some_and(HttpHead::switches_protocols) {
            return json.raw("}").move_to(&mut self.spool, self.current_part);
        }
        // The socket's messages go at the end of this part, and the next part starts by closing their list.
        json.raw(r#","_resourceType":"websocket","_webSocketMessages":["#)
            .move_to(&mut self.spool, self.current_part)?;
        self.web_sockets
            .insert((first.conn, first.stream), WebSocketEntry { part: self.current_part, message_count: 0 });
        self.current_part = self.spool.add_part();
        self.spool.append(self.current_part, b"]}")
    }

    /// Adds a record's WebSocket messages to the entry of its connection.
    fn write_web_socket_messages(&mut self, exported: ExportRecord) -> io::Result<()> {
        let ExportRecord { record, mut large_payload, .. } = exported;
        if !self.web_sockets.contains_key(&(record.conn, record.stream)) {
            self.write_entry(made_up_upgrade(&record))?;
        }
        let Some(entry) = self.web_sockets.get_mut(&(record.conn, record.stream)) else { return Ok(()) };

        let direction = if record.dir == Dir::Up { "send" } else { "receive" };
        let micros = record.time.nanos().max(0) / 1000;
        let seconds = format!("{}.{:06}", micros / 1_000_000, micros % 1_000_000);
        let json = &mut self.json;
        for message in socketio::to_messages(&record) {
            json.raw(item_separator(entry.message_count));
            entry.message_count += 1;
            json.raw(r#"{"type":"#).value(direction).raw(r#","time":"#).raw(&seconds);
            if message.opcode == Opcode::Text
                && let Ok(text) = str::from_utf8(&message.payload)
            {
                json.raw(r#","opcode":1"#).member("data", text);
            } else {
                json.raw(r#","opcode":2,"data":"#).base64(&message.payload, large_payload.take());
            }
            json.raw("}");
        }
        json.move_to(&mut self.spool, entry.part)
    }
}

impl FormatWriter for HarWriter {
    fn write(&mut self, exported: ExportRecord) -> io::Result<WriteOutcome> {
        let record = &exported.record;
        let has_grpc_head = record.http.as_ref().and_then(Flavor::of).is_some();
        if is_http_message(record) {
            let exchange = if record.kind == Kind::Request && has_grpc_head && record.size == 0 {
                self.grpc_calls.start(exported)
            } else if self.grpc_calls.is_ended_by(record) {
                self.grpc_calls.end(exported)
            } else {
                self.pending_requests.add(exported)
            };
            if let Some(exchange) = exchange {
                self.write_entry(exchange)?;
            }
            return Ok(WriteOutcome::Written);
        }
        if has_grpc_head && self.grpc_calls.add_message(record) {
            return Ok(WriteOutcome::Written);
        }

        let ended_socket = if exported.ends_web_socket { Some((record.conn, record.stream)) } else { None };
        let outcome = match &record.transport {
            // A polled packet is already in the HTTP body that carried it.
            Transport::SocketIo(packet) if packet.polled => WriteOutcome::Written,
            Transport::SocketIo(_) | Transport::WebSocket(Opcode::Text | Opcode::Binary) => {
                self.write_web_socket_messages(exported)?;
                WriteOutcome::Written
            }
            _ => WriteOutcome::NoPlace,
        };
        if let Some(entry) = ended_socket.and_then(|socket| self.web_sockets.remove(&socket)) {
            self.spool.close_part(entry.part)?;
        }
        Ok(outcome)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        for exchange in self.pending_requests.take_unanswered().chain(self.grpc_calls.take_unanswered()) {
            self.write_entry(exchange)?;
        }
        self.spool.append(self.current_part, b"\n]}}\n")?;
        self.spool.finish()
    }
}

/// What goes before an item of a list that has `earlier_items` already. Each item has a line of its own.
fn item_separator(earlier_items: u64) -> &'static str {
    if earlier_items == 0 { "\n" } else { ",\n" }
}

/// Makes up the upgrade of a WebSocket whose start was not recorded, because HAR has messages only within an entry.
fn made_up_upgrade(first_message: &Record) -> Exchange {
    let record = |kind, head| Record {
        kind,
        time: first_message.time,
        conn: first_message.conn,
        stream: first_message.stream,
        http: Some(head),
        ..Record::default()
    };
    let path = if first_message.packet().is_some() { "/socket.io/?transport=websocket" } else { "/" };
    let url = http::origin(first_message) + path;
    let headers = [("Connection", "Upgrade"), ("Upgrade", "websocket")];

    let mut request = record(Kind::Request, HttpHead::request("GET", &url, headers));
    request.notes.push("made up: the socket's start was not recorded".into());
    let response = record(Kind::Response, HttpHead::response(SWITCHING_PROTOCOLS, "Switching Protocols", headers));
    Exchange { request: Some(request.into()), response: Some(response.into()) }
}
