//! Decodes the reassembled bytes of one captured connection: decrypts any TLS, and parses HTTP and WebSocket.
//!
//! The capture may lack the start of the connection, or bytes in its middle. Parsing then resumes at the next segment
//! that looks like the start of a message.

use std::net::SocketAddr;

use bytes::Bytes;

use super::{
    feed_item_sink::StreamOutput,
    midstream_protocol_guess,
    tcp::{Endpoint, PieceContent, StreamPiece},
    tls::{TlsDecryptor, TlsEvent},
};
use crate::{
    import::traffic_event_feed::FeedItem,
    model::{Authority, ConnectionId, Dir, Kind, Record, Time, text},
    wire::{BodyEnd, Conversation, Event, MessageStart, Origin},
};

/// A proxy's handshake, be it CONNECT or SOCKS, has at most this many bytes that are not HTTP.
const MAX_PREAMBLE_BYTES: usize = 600;

const HTTPS_PORT: u16 = 443;

/// Turns the pieces of one TCP connection into feed items.
pub(super) struct StreamDecoder {
    conn: ConnectionId,
    client: Endpoint,
    origin: Origin,
    tls: Option<Box<TlsDecryptor>>,
    conversation: Conversation,
    /// The state of the parser in each direction.
    sync: [ParserSync; 2],
    /// How many bytes so far were of no known protocol, or `None` once a message has been parsed.
    preamble_bytes: Option<usize>,
    /// Whether a CONNECT request was sent, and its tunnel has neither begun nor been refused.
    is_opening_tunnel: bool,
    has_had_gap: bool,
}

/// Whether the parser of one direction knows where it is in the stream.
#[derive(Clone, Copy, PartialEq)]
enum ParserSync {
    Synced,
    /// The capture began in the middle of the stream.
    StartMissed,
    /// There was a gap, and no bytes have come since.
    AtGap,
    /// There was a gap, and the bytes since have started no message.
    AfterGap,
}

impl StreamDecoder {
    /// Starts decoding at the connection's `first` piece. `client` is known if the connection's opening was captured.
    pub(super) fn new(
        conn: ConnectionId,
        addresses: [SocketAddr; 2],
        client: Option<Endpoint>,
        first: &StreamPiece,
        out: &mut StreamOutput,
    ) -> Self {
        let sync = if client.is_some() { ParserSync::Synced } else { ParserSync::StartMissed };
        let client = client.unwrap_or_else(|| guess_client(addresses, first));
        let origin = Origin { authority: addresses[1 - client].into(), secure: false };
        out.items.push(FeedItem::open(first.time, conn, origin.authority.host.clone()));
        Self {
            conn,
            client,
            conversation: Conversation::new(origin.clone()),
            origin,
            tls: None,
            sync: [sync; 2],
            preamble_bytes: Some(0),
            is_opening_tunnel: false,
            has_had_gap: false,
        }
    }

    pub(super) fn add_piece(&mut self, piece: StreamPiece, out: &mut StreamOutput) {
        let dir = if piece.sender == self.client { Dir::Up } else { Dir::Down };
        match piece.content {
            PieceContent::Data(bytes) => self.add_data(dir, piece.time, bytes, out),
            PieceContent::Gap(length) => self.add_gap(dir, piece.time, length, out),
            PieceContent::Fin => self.finish_direction(dir, piece.time, None, out),
        }
    }

    /// Ends the connection. A message that is still unfinished is marked as cut short.
    pub(super) fn close(mut self, time: Time, out: &mut StreamOutput) {
        if let Some(why) = self.tls.as_ref().and_then(|tls| tls.why_nothing_decrypted()) {
            self.report_undecrypted(Dir::Up, time, why, out);
        }
        for dir in Dir::BOTH {
            self.finish_direction(dir, time, Some("the capture ends first"), out);
        }
        out.items.push(FeedItem::close(time, self.conn));
    }

    fn add_data(&mut self, dir: Dir, time: Time, bytes: Bytes, out: &mut StreamOutput) {
        if self.tls.is_none() && self.looks_like_tls(dir, &bytes) {
            self.origin.secure = true;
            self.tls = Some(Box::default());
            self.restart_parser();
        }
        let Some(tls) = &mut self.tls else {
            self.add_plaintext(dir, time, bytes, out);
            return;
        };
        for event in tls.decrypt(dir, &bytes, out.secrets) {
            match event {
                TlsEvent::ServerName(host) => {
                    self.set_server(Authority::new(&host, self.origin.authority.port), time, out);
                }
                TlsEvent::Plaintext(dir, bytes) => self.add_plaintext(dir, time, bytes, out),
                TlsEvent::Failed(why) => self.report_undecrypted(dir, time, &why, out),
            }
        }
    }

    /// Whether the connection is TLS from these bytes on. TLS may start only before the first message, or after a
    /// proxy's handshake.
    fn looks_like_tls(&self, dir: Dir, bytes: &[u8]) -> bool {
        let Some(preamble_bytes @ ..=MAX_PREAMBLE_BYTES) = self.preamble_bytes else { return false };
        if self.sync[dir] == ParserSync::StartMissed {
            let is_to_https_port = self.origin.authority.port == Some(HTTPS_PORT);
            if midstream_protocol_guess::is_tls_record(bytes)
                || (is_to_https_port && midstream_protocol_guess::guess_direction(bytes).is_none())
            {
                return true;
            }
        }
        let are_first_bytes = preamble_bytes == 0 && self.sync[dir] == ParserSync::Synced;
        dir == Dir::Up
            && (midstream_protocol_guess::is_client_hello(bytes)
                || (are_first_bytes && midstream_protocol_guess::may_start_tls_handshake(bytes)))
    }

    fn add_plaintext(&mut self, dir: Dir, time: Time, mut bytes: Bytes, out: &mut StreamOutput) {
        if !self.resynchronize(dir, time, &bytes, out) {
            self.add_unparsed(dir, time, bytes, out);
            return;
        }
        while let Some(event) = self.conversation.step(dir, &mut bytes) {
            self.track_proxy_handshake(dir, time, &event, out);
            out.items.push(FeedItem::event(time, self.conn, dir, event));
        }
    }

    /// Keeps bytes as raw data, because the parser does not know where they are in a message.
    fn add_unparsed(&mut self, dir: Dir, time: Time, bytes: Bytes, out: &mut StreamOutput) {
        self.extend_preamble(bytes.len());
        let event = if self.sync[dir] == ParserSync::AtGap {
            self.sync[dir] = ParserSync::AfterGap;
            Event::Lost(bytes, "bytes before these are missing from the capture".into())
        } else {
            Event::Raw(bytes)
        };
        out.items.push(FeedItem::event(time, self.conn, dir, event));
    }

    /// Notes whether `event` is part of a proxy's handshake, after which the connection starts again inside the tunnel.
    fn track_proxy_handshake(&mut self, dir: Dir, time: Time, event: &Event, out: &mut StreamOutput) {
        match event {
            Event::Raw(raw) => self.extend_preamble(raw.len()),
            Event::Head(http) if http.method == "CONNECT" && !http.is_http2() => {
                self.is_opening_tunnel = true;
                if let Ok(server) = http.url.parse() {
                    self.origin.authority = server;
                    out.items.push(FeedItem::open(time, self.conn, self.origin.authority.host.clone()));
                }
            }
            Event::Head(http) if self.is_opening_tunnel && http.status.is_some() => {
                self.is_opening_tunnel = http.status < Some(300);
            }
            Event::End(_) if self.is_opening_tunnel && dir == Dir::Down => {
                self.is_opening_tunnel = false;
                self.preamble_bytes = Some(0);
                self.restart_parser();
            }
            _ => self.preamble_bytes = None,
        }
    }

    fn extend_preamble(&mut self, length: usize) {
        if let Some(preamble_bytes) = &mut self.preamble_bytes {
            *preamble_bytes += length;
        }
    }

    /// Returns whether the parser can take `bytes`. A parser that is out of sync resumes if they start a message.
    fn resynchronize(&mut self, dir: Dir, time: Time, bytes: &[u8], out: &mut StreamOutput) -> bool {
        let follows_proxy_handshake = matches!(self.preamble_bytes, Some(1..=MAX_PREAMBLE_BYTES));
        if self.sync == [ParserSync::Synced; 2] && !follows_proxy_handshake {
            return true;
        }

        let start = midstream_protocol_guess::message_start(dir, bytes);
        if dir == Dir::Up && start == Some(MessageStart::HttpHead) {
            // The responses to earlier requests may be among what is missing. They must not take this request's.
            if matches!(self.sync[Dir::Down], ParserSync::AtGap | ParserSync::AfterGap) {
                out.items.push(FeedItem::close(time, self.conn));
                self.set_server(self.origin.authority.clone(), time, out);
            }
            if self.sync[Dir::Down] != ParserSync::Synced {
                self.restart_parser();
                // The rest of an earlier response may still come first.
                self.sync[Dir::Down] = ParserSync::StartMissed;
            } else if follows_proxy_handshake {
                self.restart_parser();
            } else {
                self.conversation.resume(dir, MessageStart::HttpHead);
            }
        } else if self.sync[dir] != ParserSync::Synced {
            let Some(start) = start else { return false };
            self.conversation.resume(dir, start);
        }
        self.sync[dir] = ParserSync::Synced;
        true
    }

    /// Records that `length` bytes are missing from the capture.
    fn add_gap(&mut self, dir: Dir, time: Time, length: u64, out: &mut StreamOutput) {
        let mut why = format!("the capture lacks {}", text::pluralize(length, "byte"));
        if let Some(tls) = &mut self.tls {
            if tls.has_given_up(dir) {
                return;
            }
            tls.give_up(dir);
            why += ", and TLS cannot be read past them";
        }

        if self.has_had_gap {
            out.count_warning("further gap", "followed; `shadowtap search name:gap` lists all");
        } else {
            self.has_had_gap = true;
            let preposition = if dir == Dir::Up { "to" } else { "from" };
            out.warn(format_args!("{preposition} {}: {why}", self.origin.authority));
        }

        self.finish_direction(dir, time, Some(&why), out);
        let record = Record { kind: Kind::Error, failure: Some("gap".into()), ..self.remark(dir, time, "gap", why) };
        out.items.push(record.into());
        self.sync[dir] = ParserSync::AtGap;
    }

    /// Ends the message that is in progress in one direction. `cut_reason` is `None` if the sender itself finished.
    fn finish_direction(&mut self, dir: Dir, time: Time, cut_reason: Option<&str>, out: &mut StreamOutput) {
        for mut event in self.conversation.finish(dir) {
            if let Event::End(end) = &mut event
                && let Some(why) = cut_reason
            {
                *end = BodyEnd::Cut(why.into());
            }
            out.items.push(FeedItem::event(time, self.conn, dir, event));
        }
    }

    fn restart_parser(&mut self) {
        self.conversation = Conversation::new(self.origin.clone());
        self.sync = [ParserSync::Synced; 2];
    }

    /// Names the connection's server. If no message has been parsed yet, the parser starts again with the new name.
    fn set_server(&mut self, server: Authority, time: Time, out: &mut StreamOutput) {
        out.items.push(FeedItem::open(time, self.conn, server.host.clone()));
        let is_new_name = self.origin.authority != server;
        self.origin.authority = server;
        if is_new_name && self.preamble_bytes.is_some() {
            self.restart_parser();
        }
    }

    /// Adds a warning and a record that say why the connection's TLS was not decrypted.
    fn report_undecrypted(&self, dir: Dir, time: Time, why: &str, out: &mut StreamOutput) {
        out.count_warning("TLS connection", format!("stayed closed: {why}"));
        out.items.push(self.remark(dir, time, "tunnel", format!("not decrypted: {why}")).into());
    }

    /// Returns a control record about this connection, with a note and no payload.
    fn remark(&self, dir: Dir, time: Time, name: &str, note: String) -> Record {
        Record {
            time,
            conn: self.conn,
            dir,
            kind: Kind::Control,
            host: self.origin.authority.host.clone(),
            name: name.into(),
            notes: vec![note.into()],
            ..Record::default()
        }
    }
}

/// Guesses which end is the client: by the look of the first bytes, or else as the end with the higher port.
fn guess_client(addresses: [SocketAddr; 2], first: &StreamPiece) -> Endpoint {
    if let PieceContent::Data(bytes) = &first.content
        && let Some(dir) = midstream_protocol_guess::guess_direction(bytes)
    {
        return if dir == Dir::Up { first.sender } else { 1 - first.sender };
    }
    usize::from(addresses[1].port() > addresses[0].port())
}
