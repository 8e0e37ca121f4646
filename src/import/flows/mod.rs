//! mitmproxy's flow files, from version 0.18 on.

mod netstring;

use anyhow::Result;
use bytes::Bytes;

use self::netstring::{LONGEST_PREFIX, Value};
use super::{
    exchange::{self, LARGEST},
    feed::{Item, Step},
    input::Input,
    peek_reader::Window,
    sorter::{Place, Sorted, Sorter},
};
use crate::{
    decode::RecentMap,
    model::{Authority, ConnectionId, Dir, HttpHead, Opcode, Time},
    wire::{BodyEnd, Event, WebSocketMessage},
};

/// A length, and then a key as a dictionary's first.
fn opens_dictionary(bytes: &[u8]) -> bool {
    let key = netstring::extent(bytes).and_then(|(start, _)| Value::take(&mut &bytes[start..]));
    key.is_some_and(|key| key.bytes().first().is_some_and(u8::is_ascii_lowercase))
}

pub(super) fn is_flows(start: &[u8]) -> bool {
    let has = |key: &str| memchr::memmem::find(start, key.as_bytes()).is_some();
    opens_dictionary(start)
        && ["11:client_conn", "7:request", "8:response", "8:messages", "7:version"].into_iter().any(has)
}

pub(super) fn read(input: &Input) -> Result<Sorted> {
    let mut window = Window::new(input.read_to_sort()?);
    let mut flows = Flows { sorter: Sorter::new(), conn: 0, latest: Time::default(), handshakes: RecentMap::default() };
    while !window.peek(LONGEST_PREFIX).trim_ascii().is_empty() {
        let place = format!("the flow at offset {}", window.offset());
        match measure(&mut window) {
            Ok(length) => {
                let flow = Value::take(&mut window.take(length)).unwrap_or_default();
                if let Err(why) = flows.add(flow)? {
                    input.left_out(place, why);
                }
            }
            Err(why) => {
                input.left_out(place, why);
                window.resume(|window| opens_dictionary(window.peek(64)) && measure(window).is_ok());
            }
        }
    }
    flows.sorter.finish(input)
}

/// The length of the flow that is next.
fn measure(window: &mut Window) -> Result<usize, String> {
    let (_, end) = netstring::extent(window.peek(LONGEST_PREFIX)).ok_or("it does not start with a length")?;
    if end > LARGEST {
        return Err(exchange::too_large());
    }
    let mut bytes = window.peek(end + 1).get(..=end).ok_or("the file ends too early")?;
    let is_flow = |flow: &Value| !flow.get("type").is_null() && !flow.get("version").is_null();
    Value::take(&mut bytes).filter(is_flow).map(|_| end + 1).ok_or_else(|| "it is damaged".into())
}

struct Flows {
    sorter: Sorter,
    conn: ConnectionId,
    /// For what has no time.
    latest: Time,
    /// Before version 7, a socket's messages are a flow of their own that names its handshake's.
    handshakes: RecentMap<Vec<u8>, (ConnectionId, Time)>,
}

impl Flows {
    fn add(&mut self, flow: Value) -> Result<Result<(), String>> {
        let version = flow.get("version");
        if version.at(0).number() == Some(0) && version.at(1).number().is_some_and(|minor: u32| minor < 18) {
            return Ok(Err("it is from before mitmproxy 0.18, which is unsupported".into()));
        } else if !flow.is_whole(5) {
            return Ok(Err("it is damaged".into()));
        }
        self.conn += 1;
        match &*flow.get("type").text() {
            "http" if !flow.get("request").is_null() => self.http(flow).map(Ok),
            "websocket" => self.old_socket(flow).map(Ok),
            "tcp" => self.tcp(flow).map(Ok),
            other => Ok(Err(format!("flows of type {other:?} are unsupported"))),
        }
    }

    fn http(&mut self, flow: Value) -> Result<()> {
        let (conn, request, response, error) =
            (self.conn, flow.get("request"), flow.get("response"), flow.get("error"));
        let url = url(request);
        let head = HttpHead::request_from_bytes(&request.get("method").text(), &url, pairs(request.get("headers")));
        let url = head.url.clone();
        let mut steps = vec![self.whole(request, head)];
        if let Some(status) = response.get("status_code").number() {
            let head = HttpHead::response(status, &response.get("reason").text(), pairs(response.get("headers")));
            steps.push(self.whole(response, head));
        }
        if !error.is_null() {
            steps.push(vec![exchange::failure(
                conn,
                self.time(error.get("timestamp")),
                &url,
                &error.get("msg").text(),
            )]);
        }
        let mut places = steps.iter().map(|steps| self.sorter.put(steps)).collect::<Result<Vec<_>>>()?;
        if flow.get("metadata").get("websocket").is_true() && flow.get("websocket").is_null() {
            self.handshakes.insert(flow.get("id").bytes().into(), (conn, self.latest));
        } else {
            places.append(&mut self.socket(conn, flow.get("websocket"))?);
            places.push(self.sorter.put(&[exchange::close(conn)])?);
        }
        self.sorter.schedule(places);
        Ok(())
    }

    /// A request or a response. Its content still has its `Content-Encoding`.
    fn whole(&mut self, message: Value, head: HttpHead) -> Vec<Item> {
        let trailers = HttpHead::header_lines(pairs(message.get("trailers")));
        let ending = match message.get("content").is_null() {
            true => BodyEnd::NotSaved("the flow was saved without it".into()),
            false if trailers.is_empty() => BodyEnd::Whole,
            false => BodyEnd::Trailers(trailers),
        };
        let body = message.get("content").bytes().to_vec();
        exchange::http(self.conn, self.time(message.get("timestamp_start")), head, body, ending)
    }

    fn old_socket(&mut self, flow: Value) -> Result<()> {
        let handshake = self.handshakes.get(flow.get("metadata").get("websocket_handshake").bytes());
        let (conn, opened) = handshake.copied().unwrap_or((self.conn, Time::default()));
        // Their times are whole seconds, and so may seem to be before the handshake.
        let places = self.socket(conn, flow)?.into_iter().map(|place| place.after(opened.nanos()));
        self.sorter.schedule(places);
        Ok(())
    }

    fn socket(&mut self, conn: ConnectionId, socket: Value) -> Result<Vec<Place>> {
        let mut places = Vec::new();
        for message in socket.get("messages").items() {
            let opcode = message.at(0).number().and_then(exchange::opcode).unwrap_or(Opcode::Binary);
            let (time, content) =
                (self.time(message.at(3)), WebSocketMessage::new(opcode, message.at(2).bytes().to_vec()));
            places.push(self.sorter.put(&[exchange::message(conn, time, message.at(1).is_true(), content)])?);
        }
        // 1005 stands for a frame without a code, and 1006 for no frame at all.
        if let Some(code) = socket.get("close_code").number::<u16>().filter(|&code| code != 1006) {
            let said = [&code.to_be_bytes()[..], socket.get("close_reason").bytes()].concat();
            let close = WebSocketMessage::new(Opcode::Close, if code == 1005 { Vec::new() } else { said });
            let by_client = socket.get("closed_by_client").is_true() || socket.get("close_sender").bytes() == b"client";
            let time = self.time(socket.get("timestamp_end"));
            places.push(self.sorter.put(&[exchange::message(conn, time, by_client, close)])?);
        }
        Ok(places)
    }

    fn tcp(&mut self, flow: Value) -> Result<()> {
        let (conn, server) = (self.conn, flow.get("server_conn").get("address"));
        // Early versions wrap the host and port in a dictionary.
        let server = if server.get("address").is_null() { server } else { server.get("address") };
        let time = self.time(flow.get("client_conn").get("timestamp_start"));
        let step = Step::Open(Authority::new(&server.at(0).text(), None).host);
        let mut places = vec![self.sorter.put(&[Item { time, conn, step }])?];
        for message in flow.get("messages").items() {
            let dir = if message.at(0).is_true() { Dir::Up } else { Dir::Down };
            let (time, bytes) = (self.time(message.at(2)), Bytes::copy_from_slice(message.at(1).bytes()));
            places.push(self.sorter.put(&[Item::event(time, conn, dir, Event::Raw(bytes))])?);
        }
        places.push(self.sorter.put(&[exchange::close(conn)])?);
        self.sorter.schedule(places);
        Ok(())
    }

    fn time(&mut self, seconds: Value) -> Time {
        self.latest = exchange::time_of(&seconds.text()).unwrap_or(self.latest);
        self.latest
    }
}

fn pairs(headers: Value<'_>) -> impl Iterator<Item = (&[u8], &[u8])> {
    headers.items().map(|header| (header.at(0).bytes(), header.at(1).bytes()))
}

/// By the name that the client used: in transparent mode, a flow's own `host` is an address.
fn url(request: Value) -> Vec<u8> {
    let scheme = request.get("scheme").text();
    let header = pairs(request.get("headers")).find(|(name, _)| name.eq_ignore_ascii_case(b"host"));
    let named = header.map_or(request.get("authority").bytes(), |(_, host)| host);
    let authority = if named.is_empty() {
        let usual = if scheme == "https" { 443 } else { 80 };
        let port = request.get("port").number().filter(|&port| port != usual);
        Authority::new(&request.get("host").text(), port).to_string().into_bytes()
    } else {
        named.to_vec()
    };
    let scheme = if scheme.is_empty() { "http" } else { &scheme };
    let path = request.get("path").bytes();
    [scheme.as_bytes(), b"://", &authority, path.strip_prefix(b"*").unwrap_or(path)].concat()
}
