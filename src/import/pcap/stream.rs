//! What one connection's bytes are: TLS or not, and HTTP, WebSocket or something else.

use std::net::SocketAddr;

use bytes::Bytes;

use super::{
    Out,
    recognise::{self, Start},
    tcp::{End, Piece},
    tls::{Opened, Tls},
};
use crate::{
    import::feed::{Item, Step},
    model::{Authority, ConnectionId, Dir, Kind, Record, Time, text},
    wire::{BodyEnd, Conversation, Event, Origin},
};

/// A proxy's handshake, be it CONNECT or SOCKS, leaves at most this many bytes that are not HTTP.
const PREAMBLE: usize = 600;

pub(super) struct Stream {
    conn: ConnectionId,
    client: End,
    origin: Origin,
    tls: Option<Box<Tls>>,
    conversation: Conversation,
    places: [Place; 2],
    /// How many bytes were of no protocol that is known, or `None` once a message was read.
    preamble: Option<usize>,
    is_tunnel: bool,
    has_gap: bool,
}

/// Whether the parser knows where it is in one direction.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Known,
    StartMissed,
    /// After a gap, whose first bytes are still to come.
    JustLost,
    Lost,
}

impl Stream {
    /// `client` is known if the connection's opening was captured. `first` is the first piece, and who sent it.
    pub(super) fn new(
        conn: ConnectionId,
        ends: [SocketAddr; 2],
        client: Option<End>,
        first: (End, Time, &Piece),
        out: &mut Out,
    ) -> Self {
        let (sender, time, piece) = first;
        let place = if client.is_some() { Place::Known } else { Place::StartMissed };
        let spoken = if let Piece::Data(bytes) = piece { recognise::sender(bytes) } else { None };
        let guessed = spoken.map(|dir| if dir == Dir::Up { sender } else { 1 - sender });
        let client = client.or(guessed).unwrap_or(usize::from(ends[1].port() > ends[0].port()));
        let origin = Origin { authority: ends[1 - client].into(), secure: false };
        out.items.push(Item { time, conn, step: Step::Open(origin.authority.host.clone()) });
        let conversation = Conversation::new(origin.clone());
        Self {
            conn,
            client,
            origin,
            tls: None,
            conversation,
            places: [place; 2],
            preamble: Some(0),
            is_tunnel: false,
            has_gap: false,
        }
    }

    pub(super) fn piece(&mut self, end: End, time: Time, piece: Piece, out: &mut Out) {
        let dir = if end == self.client { Dir::Up } else { Dir::Down };
        match piece {
            Piece::Data(bytes) => self.data(dir, time, bytes, out),
            Piece::Gap(length) => self.gap(dir, time, length, out),
            Piece::Fin => self.end(dir, time, None, out),
        }
    }

    pub(super) fn close(mut self, time: Time, out: &mut Out) {
        if let Some(why) = self.tls.as_ref().and_then(|tls| tls.unread()) {
            self.stays_closed(Dir::Up, time, why, out);
        }
        Dir::BOTH.into_iter().for_each(|dir| self.end(dir, time, Some("the capture ends first"), out));
        out.items.push(Item { time, conn: self.conn, step: Step::Close });
    }

    fn data(&mut self, dir: Dir, time: Time, bytes: Bytes, out: &mut Out) {
        if self.tls.is_none() && self.preamble.is_some_and(|length| length <= PREAMBLE) {
            let is_first = self.preamble == Some(0) && self.places[dir] == Place::Known;
            let is_midway = self.places[dir] == Place::StartMissed
                && (recognise::is_tls_record(&bytes)
                    || (self.origin.authority.port == Some(443) && recognise::sender(&bytes).is_none()));
            if is_midway || (dir == Dir::Up && recognise::is_client_hello(&bytes, is_first)) {
                self.origin.secure = true;
                self.tls = Some(Box::default());
                self.restart();
            }
        }
        let Some(tls) = &mut self.tls else { return self.plain(dir, time, bytes, out) };
        for opened in tls.feed(dir, &bytes, out.secrets) {
            match opened {
                Opened::Host(host) => self.name_server(Authority::new(&host, self.origin.authority.port), time, out),
                Opened::Data(dir, bytes) => self.plain(dir, time, bytes, out),
                Opened::Closed(why) => self.stays_closed(dir, time, &why, out),
            }
        }
    }

    fn plain(&mut self, dir: Dir, time: Time, mut bytes: Bytes, out: &mut Out) {
        if self.preamble == Some(0) && dir == Dir::Up && bytes.starts_with(b"PRI * HTTP/2") {
            out.count("connection", "stayed as raw bytes: HTTP/2 is unsupported".into());
            self.conversation = Conversation::raw(self.origin.clone());
        }
        if !self.find_place(dir, time, &bytes, out) {
            self.preamble = self.preamble.map(|length| length + bytes.len());
            let event = match self.places[dir] {
                Place::JustLost => Event::Lost(bytes, "bytes before these are missing from the capture".into()),
                _ => Event::Raw(bytes),
            };
            if self.places[dir] == Place::JustLost {
                self.places[dir] = Place::Lost;
            }
            return out.items.push(Item::event(time, self.conn, dir, event));
        }
        while let Some(event) = self.conversation.step(dir, &mut bytes) {
            match &event {
                Event::Raw(raw) => self.preamble = self.preamble.map(|length| length + raw.len()),
                Event::Head(http) if http.method == "CONNECT" => {
                    self.is_tunnel = true;
                    if let Ok(server) = http.url.parse() {
                        self.origin.authority = server;
                        out.items.push(Item {
                            time,
                            conn: self.conn,
                            step: Step::Open(self.origin.authority.host.clone()),
                        });
                    }
                }
                Event::Head(http) if self.is_tunnel && http.status.is_some() => {
                    self.is_tunnel = http.status < Some(300)
                }
                Event::End(_) if self.is_tunnel && dir == Dir::Down => {
                    out.items.push(Item::event(time, self.conn, dir, event));
                    (self.is_tunnel, self.preamble) = (false, Some(0));
                    self.restart();
                    continue;
                }
                _ => self.preamble = None,
            }
            out.items.push(Item::event(time, self.conn, dir, event));
        }
    }

    /// Says whether the parser can take these bytes. Where it has lost its place, it waits for a message's start.
    fn find_place(&mut self, dir: Dir, time: Time, bytes: &[u8], out: &mut Out) -> bool {
        let follows_proxy = self.preamble.is_some_and(|length| (1..=PREAMBLE).contains(&length));
        if self.places == [Place::Known; 2] && !follows_proxy {
            return true;
        }
        match (recognise::start(dir, bytes), self.places[dir]) {
            (Some(Start::Head), _) if dir == Dir::Up => {
                // The answers to earlier requests may be among what is missing, and must not take this one's.
                if matches!(self.places[Dir::Down], Place::JustLost | Place::Lost) {
                    out.items.push(Item { time, conn: self.conn, step: Step::Close });
                    self.name_server(self.origin.authority.clone(), time, out);
                }
                if follows_proxy || self.places[Dir::Down] != Place::Known {
                    let down = self.places[Dir::Down];
                    self.restart();
                    // The rest of an earlier response may still come first.
                    self.places[Dir::Down] = if down == Place::Known { down } else { Place::StartMissed };
                } else {
                    self.conversation.resume(dir, true);
                }
            }
            (_, Place::Known) => {}
            (Some(start), _) => self.conversation.resume(dir, start == Start::Head),
            (None, _) => return false,
        }
        self.places[dir] = Place::Known;
        true
    }

    fn gap(&mut self, dir: Dir, time: Time, length: u64, out: &mut Out) {
        if self.tls.as_ref().is_some_and(|tls| tls.is_closed(dir)) {
            return;
        }
        let mut why = format!("the capture lacks {}", text::pluralize(length, "byte"));
        if let Some(tls) = &mut self.tls {
            tls.close(dir);
            why += ", and TLS cannot be read past them";
        }
        if std::mem::replace(&mut self.has_gap, true) {
            out.count("further gap", "followed; `shadowtap search name:gap` lists all".into());
        } else {
            out.warn(format_args!("{} {}: {why}", if dir == Dir::Up { "to" } else { "from" }, self.origin.authority));
        }
        self.end(dir, time, Some(&why), out);
        self.remark(dir, time, Kind::Error, "gap", why, out);
        self.places[dir] = Place::JustLost;
    }

    /// `cut` says why, unless the sender itself ended.
    fn end(&mut self, dir: Dir, time: Time, cut: Option<&str>, out: &mut Out) {
        for mut event in self.conversation.finish(dir) {
            if let (Event::End(ending), Some(why)) = (&mut event, cut) {
                *ending = BodyEnd::Cut(why.into());
            }
            out.items.push(Item::event(time, self.conn, dir, event));
        }
    }

    fn restart(&mut self) {
        (self.conversation, self.places) = (Conversation::new(self.origin.clone()), [Place::Known; 2]);
    }

    fn name_server(&mut self, server: Authority, time: Time, out: &mut Out) {
        out.items.push(Item { time, conn: self.conn, step: Step::Open(server.host.clone()) });
        if std::mem::replace(&mut self.origin.authority, server) != self.origin.authority && self.preamble.is_some() {
            self.restart();
        }
    }

    fn stays_closed(&self, dir: Dir, time: Time, why: &str, out: &mut Out) {
        out.count("TLS connection", format!("stayed closed: {why}"));
        self.remark(dir, time, Kind::Control, "tunnel", format!("not decrypted: {why}"), out);
    }

    fn remark(&self, dir: Dir, time: Time, kind: Kind, name: &str, note: String, out: &mut Out) {
        let (conn, host, failure) =
            (self.conn, self.origin.authority.host.clone(), (kind == Kind::Error).then(|| name.into()));
        let record = Record { time, conn, dir, kind, host, failure, ..Record::default() };
        out.items.push(Record { name: name.into(), notes: vec![note.into()], ..record }.into());
    }
}
