//! Converts mitmproxy's HTTP, WebSocket and TCP flows to feed items.

use anyhow::Result;
use bytes::Bytes;

use super::netstring::Netstring;
use crate::{
    decode::RecentMap,
    import::{
        message_to_feed,
        sort_by_time::{StoredItems, TimeSorter},
        traffic_event_feed::FeedItem,
    },
    model::{Authority, ConnectionId, Dir, HttpHead, Opcode, Time},
    wire::{BodyEnd, Event, WebSocketMessage},
};

/// The deepest level of a flow from which anything is read.
const MAX_READ_DEPTH: u8 = 5;

/// The close code that stands for a close frame without a code.
const CLOSE_WITHOUT_CODE: u16 = 1005;

/// The close code that stands for a connection that ended with no close frame.
const CLOSE_WITHOUT_FRAME: u16 = 1006;

/// The kinds of flow that can be imported.
#[derive(Clone, Copy)]
pub(super) enum FlowType {
    /// A request and its response, with any WebSocket messages that followed.
    Http,
    /// Before mitmproxy 7, a WebSocket's messages were a flow of their own, which names its handshake's flow.
    SeparateWebSocket,
    Tcp,
}

impl FlowType {
    /// Returns the type of a flow, or why the flow cannot be imported.
    pub(super) fn of(flow: Netstring) -> Result<Self, String> {
        let version = flow.get("version");
        if version.at(0).number() == Some(0) && version.at(1).number().is_some_and(|minor: u32| minor < 18) {
            return Err("it is from before mitmproxy 0.18, which is unsupported".into());
        }
        if !flow.is_well_formed(MAX_READ_DEPTH) {
            return Err("it is damaged".into());
        }
        match &*flow.get("type").text() {
            "http" if !flow.get("request").is_null() => Ok(Self::Http),
            "websocket" => Ok(Self::SeparateWebSocket),
            "tcp" => Ok(Self::Tcp),
            other => Err(format!("flows of type {other:?} are unsupported")),
        }
    }
}

/// Stores the items of each flow in a sorter. Every flow becomes a connection of its own.
pub(super) struct FlowConverter {
    sorter: TimeSorter,
    /// The connection of the flow that is being converted.
    conn: ConnectionId,
    /// The last time that was read, which anything without a time gets.
    latest_time: Time,
    /// The connection and time of each handshake whose messages are a separate flow, by the id of its flow.
    handshakes: RecentMap<Vec<u8>, (ConnectionId, Time)>,
}

impl FlowConverter {
    pub(super) fn new() -> Self {
        Self { sorter: TimeSorter::new(), conn: 0, latest_time: Time::default(), handshakes: RecentMap::default() }
    }

    pub(super) fn into_sorter(self) -> TimeSorter {
        self.sorter
    }

    pub(super) fn add_flow(&mut self, flow_type: FlowType, flow: Netstring) -> Result<()> {
        self.conn += 1;
        match flow_type {
            FlowType::Http => self.add_http_flow(flow),
            FlowType::SeparateWebSocket => self.add_separate_websocket_flow(flow),
            FlowType::Tcp => self.add_tcp_flow(flow),
        }
    }

    fn add_http_flow(&mut self, flow: Netstring) -> Result<()> {
        let request = flow.get("request");
        let headers = header_pairs(request.get("headers"));
        let head = HttpHead::request_from_bytes(&request.get("method").text(), &request_url(request), headers);
        let url = head.url.clone();
        let mut stored = vec![self.store_http_message(request, head)?];

        let response = flow.get("response");
        if let Some(status) = response.get("status_code").number() {
            let headers = header_pairs(response.get("headers"));
            let head = HttpHead::response(status, &response.get("reason").text(), headers);
            stored.push(self.store_http_message(response, head)?);
        }

        let error = flow.get("error");
        if !error.is_null() {
            let time = self.read_time(error.get("timestamp"));
            let failure = message_to_feed::connection_failure(self.conn, time, &url, &error.get("msg").text());
            stored.push(self.sorter.store(&[failure])?);
        }

        let websocket = flow.get("websocket");
        if flow.get("metadata").get("websocket").is_true() && websocket.is_null() {
            self.handshakes.insert(flow.get("id").bytes().into(), (self.conn, self.latest_time));
        } else {
            stored.extend(self.store_websocket_messages(self.conn, websocket)?);
            stored.push(self.sorter.store(&[message_to_feed::untimed_close(self.conn)])?);
        }
        self.sorter.schedule(stored);
        Ok(())
    }

    /// Stores a request or a response. Its content still has its `Content-Encoding`.
    fn store_http_message(&mut self, message: Netstring, head: HttpHead) -> Result<StoredItems> {
        let head = head.with_version(&message.get("http_version").text());
        let content = message.get("content");
        let trailers = HttpHead::header_lines(header_pairs(message.get("trailers")));
        let end = if content.is_null() {
            BodyEnd::NotSaved("the flow was saved without it".into())
        } else if trailers.is_empty() {
            BodyEnd::Whole
        } else {
            BodyEnd::Trailers(trailers)
        };
        let time = self.read_time(message.get("timestamp_start"));
        self.sorter.store(&message_to_feed::http_message(self.conn, time, head, content.bytes().to_vec(), end))
    }

    fn add_separate_websocket_flow(&mut self, flow: Netstring) -> Result<()> {
        let handshake = self.handshakes.get(flow.get("metadata").get("websocket_handshake").bytes());
        let (conn, handshake_time) = handshake.copied().unwrap_or((self.conn, Time::default()));
        let messages = self.store_websocket_messages(conn, flow)?;
        // The messages' times are whole seconds, and so may seem to be before the handshake.
        self.sorter.schedule(messages.into_iter().map(|message| message.not_before(handshake_time.nanos())));
        Ok(())
    }

    /// Stores a WebSocket's messages and its close frame.
    fn store_websocket_messages(&mut self, conn: ConnectionId, websocket: Netstring) -> Result<Vec<StoredItems>> {
        let mut stored = Vec::new();
        // A message is a list of its opcode, whether the client sent it, its payload and its time.
        for fields in websocket.get("messages").items() {
            let opcode = fields.at(0).number().and_then(message_to_feed::opcode_from_number).unwrap_or(Opcode::Binary);
            let dir = if fields.at(1).is_true() { Dir::Up } else { Dir::Down };
            let message = WebSocketMessage::new(opcode, fields.at(2).bytes().to_vec());
            let time = self.read_time(fields.at(3));
            stored.push(self.sorter.store(&[message_to_feed::websocket_message(conn, time, dir, message)])?);
        }

        if let Some(code) = websocket.get("close_code").number::<u16>()
            && code != CLOSE_WITHOUT_FRAME
        {
            let payload = match code {
                CLOSE_WITHOUT_CODE => Vec::new(),
                _ => [&code.to_be_bytes()[..], websocket.get("close_reason").bytes()].concat(),
            };
            let is_from_client =
                websocket.get("closed_by_client").is_true() || websocket.get("close_sender").bytes() == b"client";
            let dir = if is_from_client { Dir::Up } else { Dir::Down };
            let time = self.read_time(websocket.get("timestamp_end"));
            let close = WebSocketMessage::new(Opcode::Close, payload);
            stored.push(self.sorter.store(&[message_to_feed::websocket_message(conn, time, dir, close)])?);
        }
        Ok(stored)
    }

    fn add_tcp_flow(&mut self, flow: Netstring) -> Result<()> {
        let mut address = flow.get("server_conn").get("address");
        // Early versions wrap the host and port in a dictionary.
        if !address.get("address").is_null() {
            address = address.get("address");
        }
        let host = Authority::new(&address.at(0).text(), None).host;
        let time = self.read_time(flow.get("client_conn").get("timestamp_start"));
        let mut stored = vec![self.sorter.store(&[FeedItem::open(time, self.conn, host)])?];

        // A message is a list of whether the client sent it, its bytes and its time.
        for fields in flow.get("messages").items() {
            let dir = if fields.at(0).is_true() { Dir::Up } else { Dir::Down };
            let event = Event::Raw(Bytes::copy_from_slice(fields.at(1).bytes()));
            let time = self.read_time(fields.at(2));
            stored.push(self.sorter.store(&[FeedItem::event(time, self.conn, dir, event)])?);
        }
        stored.push(self.sorter.store(&[message_to_feed::untimed_close(self.conn)])?);
        self.sorter.schedule(stored);
        Ok(())
    }

    /// Parses a timestamp. If it is missing, returns the last time that was read.
    fn read_time(&mut self, seconds: Netstring) -> Time {
        if let Some(time) = message_to_feed::parse_unix_time(&seconds.text()) {
            self.latest_time = time;
        }
        self.latest_time
    }
}

fn header_pairs(headers: Netstring<'_>) -> impl Iterator<Item = (&[u8], &[u8])> {
    headers.items().map(|header| (header.at(0).bytes(), header.at(1).bytes()))
}

/// Returns a request's URL, with the host name that the client used. In transparent mode, its own `host` is an address.
fn request_url(request: Netstring) -> Vec<u8> {
    let scheme = request.get("scheme").text();
    let host_header = header_pairs(request.get("headers")).find(|(name, _)| name.eq_ignore_ascii_case(b"host"));
    let mut authority = match host_header {
        Some((_, host)) => host.to_vec(),
        None => request.get("authority").bytes().to_vec(),
    };
    if authority.is_empty() {
        let default_port = if scheme == "https" { 443 } else { 80 };
        let port = request.get("port").number().filter(|&port| port != default_port);
        authority = Authority::new(&request.get("host").text(), port).to_string().into_bytes();
    }

    let scheme = if scheme.is_empty() { "http" } else { &scheme };
    let path = request.get("path").bytes();
    [scheme.as_bytes(), b"://", &authority, path.strip_prefix(b"*").unwrap_or(path)].concat()
}
