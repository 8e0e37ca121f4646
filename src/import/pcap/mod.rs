//! Packet captures: frames to segments, segments to streams, and those through TLS to the wire parsers.

mod cipher;
mod container;
mod key_log;
mod link;
mod recognise;
mod stream;
mod tcp;
mod tls;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    net::SocketAddr,
    rc::Rc,
};

use anyhow::Result;
use foldhash::HashMap;

pub(super) use self::{container::is_pcap, key_log::KeyLog};
use self::{
    container::{Entry, Packets},
    key_log::Secrets,
    link::{Frame, Links, Segment},
    stream::Stream,
    tcp::Tcp,
};
use super::{
    feed::{Feed, Item},
    input::Input,
    peek_reader::Window,
};
use crate::{
    decode::RecentMap,
    model::{ConnectionId, Time, text},
};

/// Past this many at once, the half that have been silent longest are closed.
const CONNECTIONS: usize = 16_384;

/// Past this many bytes that wait for earlier ones, those are given up.
const HELD: usize = 32 << 20;

/// How often, in the capture's nanoseconds, the connections that wait are looked at.
const SWEEP: u64 = 100_000_000;

/// In order, so that both directions have the same.
type Ends = [SocketAddr; 2];

/// How often each thing happened that is said only once, and the offset of its first time.
type Tally = BTreeMap<(String, String), (u64, u64)>;

pub(super) struct Capture {
    input: Input,
    packets: Packets,
    links: Links,
    secrets: Secrets,
    tally: Tally,
    connections: Connections,
    tcp_packets: u64,
    has_tcp_data: bool,
    /// How many packets there were of each protocol that holds no game's traffic.
    irrelevant: BTreeMap<String, u64>,
}

/// Where a connection's results go.
struct Out<'a> {
    items: &'a mut Vec<Item>,
    secrets: &'a mut Secrets,
    tally: &'a mut Tally,
    input: &'a Input,
    /// Of the packet at hand.
    offset: u64,
}

impl Out<'_> {
    fn warn(&self, message: impl Display) {
        self.input.warn(format_args!("before offset {}: {message}", self.offset));
    }

    fn count(&mut self, noun: impl Into<String>, fate: String) {
        self.tally.entry((noun.into(), fate)).or_insert((0, self.offset)).0 += 1;
    }
}

impl Capture {
    pub(super) fn new(input: Input, keys: Rc<KeyLog>) -> Result<Self> {
        let (packets, secrets) = (Packets::new(Window::new(input.read()?)), Secrets::new(keys, input.clone()));
        Ok(Self {
            input,
            packets,
            secrets,
            links: Links::default(),
            tally: Tally::new(),
            connections: Connections::default(),
            tcp_packets: 0,
            has_tcp_data: false,
            irrelevant: BTreeMap::new(),
        })
    }

    /// Says what a capture held in place of TCP data, apart from the unsupported packets that the tally names.
    fn warn_of_no_data(&self) {
        let mut held = Vec::new();
        if self.tcp_packets > 0 {
            held.push(text::pluralize(self.tcp_packets, "empty TCP packet"));
        }
        for (protocol, &count) in &self.irrelevant {
            held.push(text::pluralize(count, &format!("{protocol} packet")));
        }
        if !held.is_empty() {
            self.input.warn(format_args!("it holds no TCP data, but {}", held.join(", ")));
        } else if self.tally.is_empty() {
            self.input.warn("it holds no packets that can be read");
        }
    }
}

impl Feed for Capture {
    fn read(&mut self, items: &mut Vec<Item>) -> Result<bool> {
        let (input, offset) = (&self.input, self.packets.offset());
        let out = &mut Out { items, secrets: &mut self.secrets, tally: &mut self.tally, input, offset };
        match self.packets.next() {
            Some(Entry::Packet { time, link, bytes }) => match self.links.read(link, bytes) {
                Frame::Tcp(segment) => {
                    self.has_tcp_data |= !segment.payload.is_empty();
                    self.tcp_packets += 1;
                    self.connections.add(time, segment, out);
                }
                Frame::Unsupported(protocol) => {
                    out.count(format!("{protocol} packet"), "went unread: only TCP over IP is supported".into())
                }
                Frame::Irrelevant(protocol) => *self.irrelevant.entry(protocol).or_default() += 1,
                Frame::UnknownLink => out.count("packet", format!("went unread: link type {link} is unsupported")),
                Frame::Damaged => {
                    input.left_out(format_args!("the packet at offset {offset}"), "its headers are damaged")
                }
                Frame::Fragment => {}
            },
            Some(Entry::Damaged(why)) => input.left_out(format_args!("the packet at offset {offset}"), why),
            Some(Entry::KeyLog(_) | Entry::Other) => {}
            None => {
                self.connections.close_oldest(usize::MAX, out);
                for ((noun, fate), (count, first)) in &self.tally {
                    input.warn(format_args!("from offset {first}: {} {fate}", text::pluralize(*count, noun)));
                }
                if !self.has_tcp_data {
                    self.warn_of_no_data();
                }
                return Ok(false);
            }
        }
        Ok(true)
    }
}

#[derive(Default)]
struct Connections {
    open: HashMap<Ends, Connection>,
    /// Where each end stopped, so that a late repeat is not taken for a new connection.
    closed: RecentMap<Ends, [Option<u32>; 2]>,
    /// Those that hold segments back, or were reset.
    waiting: BTreeSet<Ends>,
    held: usize,
    swept: Time,
    opened: ConnectionId,
}

#[derive(Default)]
struct Connection {
    conn: ConnectionId,
    tcp: Tcp,
    /// From its first byte on.
    stream: Option<Stream>,
    latest: Time,
    is_reset: bool,
}

impl Connections {
    fn add(&mut self, time: Time, segment: Segment, out: &mut Out) {
        if time.nanos().abs_diff(self.swept.nanos()) >= SWEEP || self.held > HELD {
            self.swept = time;
            let now = Some(time).filter(|_| self.held <= HELD);
            std::mem::take(&mut self.waiting).into_iter().for_each(|ends| self.deliver(ends, now, out));
        }
        let end = usize::from(segment.from > segment.to);
        let ends = if end == 0 { [segment.from, segment.to] } else { [segment.to, segment.from] };
        match self.open.get(&ends) {
            Some(connection) if connection.tcp.is_replaced_by(end, &segment) => self.close(ends, out),
            Some(_) => {}
            None if segment.syn => {}
            None => {
                let stopped = self.closed.get(&ends).and_then(|stopped| stopped[end]);
                let stop = segment.seq.wrapping_add(segment.payload.len() as u32);
                if segment.reset || stopped.is_some_and(|stopped| stopped.wrapping_sub(stop) < HELD as u32) {
                    return;
                }
            }
        }
        if self.open.len() >= CONNECTIONS {
            self.close_oldest(CONNECTIONS / 2, out);
        }
        let connection = self.open.entry(ends).or_insert_with(|| {
            self.opened += 1;
            Connection { conn: self.opened, ..Connection::default() }
        });
        (connection.latest, connection.is_reset) = (time, connection.is_reset || segment.reset);
        self.held -= connection.tcp.held;
        connection.tcp.add(end, time, segment);
        self.held += connection.tcp.held;
        self.deliver(ends, Some(time), out);
    }

    fn deliver(&mut self, ends: Ends, now: Option<Time>, out: &mut Out) {
        let Some(connection) = self.open.get_mut(&ends) else { return };
        self.held -= connection.tcp.held;
        connection.deliver(ends, now, out);
        self.held += connection.tcp.held;
        // What was on its way when the reset went out still arrives in the capture.
        let is_over = connection.is_reset && now.is_none_or(|now| now.since(connection.latest) >= tcp::REORDERING);
        if is_over || connection.tcp.is_finished() {
            self.close(ends, out);
        } else if connection.tcp.held > 0 || connection.is_reset {
            self.waiting.insert(ends);
        }
    }

    fn close(&mut self, ends: Ends, out: &mut Out) {
        let Some(mut connection) = self.open.remove(&ends) else { return };
        self.held -= connection.tcp.held;
        connection.deliver(ends, None, out);
        self.closed.insert(ends, connection.tcp.positions());
        if let Some(stream) = connection.stream {
            stream.close(connection.latest, out);
        }
    }

    fn close_oldest(&mut self, count: usize, out: &mut Out) {
        let mut all: Vec<(Time, Ends)> =
            self.open.iter().map(|(&ends, connection)| (connection.latest, ends)).collect();
        all.sort_unstable();
        all.into_iter().take(count).for_each(|(_, ends)| self.close(ends, out));
    }
}

impl Connection {
    fn deliver(&mut self, ends: Ends, now: Option<Time>, out: &mut Out) {
        while let Some((end, time, piece)) = self.tcp.next(now) {
            let begin = || Stream::new(self.conn, ends, self.tcp.client, (end, time, &piece), out);
            self.stream.get_or_insert_with(begin).piece(end, time, piece, out);
        }
    }
}
