//! The two containers: pcap and pcapng.

use crate::{import::peek_reader::Window, model::Time};

const PCAP_MICROS: u32 = 0xa1b2_c3d4;
const PCAP_NANOS: u32 = 0xa1b2_3c4d;
const BYTE_ORDER: u32 = 0x1a2b_3c4d;

const SECTION: u32 = 0x0a0d_0d0a;
const INTERFACE: u32 = 1;
const OLD_PACKET: u32 = 2;
const SIMPLE_PACKET: u32 = 3;
const PACKET: u32 = 6;
const SECRETS: u32 = 10;
const TLS_KEY_LOG: u32 = 0x544c_534b;

/// Lengths past these are taken for damage.
const LARGEST_PACKET: usize = 1 << 20;
const LARGEST_BLOCK: usize = 64 << 20;

const ENDED: &str = "the file ends too early";
const DAMAGED: &str = "its length is damaged";

pub(super) enum Entry<'a> {
    Packet { time: Time, link: u16, bytes: &'a [u8] },
    KeyLog(&'a [u8]),
    Damaged(&'static str),
    Other,
}

pub(super) struct Packets {
    window: Window,
    order: Order,
    is_ng: bool,
    interfaces: Vec<Interface>,
    latest: Time,
}

#[derive(Clone, Copy)]
struct Interface {
    link: u16,
    /// Of its timestamps, in a second.
    ticks: u128,
    offset_seconds: i64,
}

#[derive(Clone, Copy)]
enum Order {
    Little,
    Big,
}

impl Order {
    /// The one in which that number is at that offset.
    fn of(bytes: &[u8], at: usize, magic: u32) -> Option<Self> {
        [Self::Little, Self::Big].into_iter().find(|order| order.u32(bytes, at) == Some(magic))
    }

    fn number(self, bytes: &[u8], at: usize, size: usize) -> Option<u64> {
        let (digits, add) = (bytes.get(at..at + size)?.iter(), |sum: u64, &byte: &u8| sum << 8 | u64::from(byte));
        Some(match self {
            Self::Little => digits.rfold(0, add),
            Self::Big => digits.fold(0, add),
        })
    }

    fn u32(self, bytes: &[u8], at: usize) -> Option<u32> {
        self.number(bytes, at, 4).map(|number| number as u32)
    }

    fn length(self, bytes: &[u8], at: usize) -> Option<usize> {
        self.u32(bytes, at).map(|length| length as usize)
    }
}

pub(in crate::import) fn is_pcap(start: &[u8]) -> bool {
    let has = |at, magic| Order::of(start, at, magic).is_some();
    has(0, PCAP_MICROS) || has(0, PCAP_NANOS) || (has(0, SECTION) && has(8, BYTE_ORDER))
}

impl Packets {
    pub(super) fn new(window: Window) -> Self {
        Self { window, order: Order::Little, is_ng: true, interfaces: Vec::new(), latest: Time::default() }
    }

    pub(super) fn may_hold_secrets(&self) -> bool {
        self.is_ng
    }

    /// Of the next entry.
    pub(super) fn offset(&self) -> u64 {
        self.window.offset()
    }

    pub(super) fn next(&mut self) -> Option<Entry<'_>> {
        if self.window.peek(1).is_empty() {
            return None;
        } else if self.take_pcap_header() {
            return Some(Entry::Other);
        } else if self.window.peek(4).starts_with(&SECTION.to_le_bytes()) {
            self.order = Order::of(self.window.peek(12), 8, BYTE_ORDER).unwrap_or(self.order);
        }
        let (order, is_ng, latest) = (self.order, self.is_ng, self.latest);
        let measured =
            if is_ng { block_length(&mut self.window, order) } else { packet_length(&mut self.window, order) };
        let entry = match measured {
            Ok(length) if is_ng => self.block(length).unwrap_or(Entry::Damaged("it is malformed")),
            Ok(length) => self.packet(length)?,
            Err(why) => {
                self.window.resume(|window| {
                    if is_ng { starts_block(window, order) } else { starts_packet(window, order, latest) }
                });
                Entry::Damaged(why)
            }
        };
        Some(entry)
    }

    /// Also in the middle, where files were joined end to end.
    fn take_pcap_header(&mut self) -> bool {
        let Some(header) = self.window.peek(24).get(..24) else { return false };
        let kinds = [(PCAP_MICROS, 1_000_000), (PCAP_NANOS, 1_000_000_000)];
        let Some((order, ticks)) = kinds.iter().find_map(|&(magic, ticks)| Some((Order::of(header, 0, magic)?, ticks)))
        else {
            return false;
        };
        let link = order.u32(header, 20).unwrap_or_default() as u16;
        (self.order, self.is_ng, self.interfaces) = (order, false, vec![Interface { link, ticks, offset_seconds: 0 }]);
        self.window.take(24);
        true
    }

    fn packet(&mut self, length: usize) -> Option<Entry<'_>> {
        let (record, interface) = (self.window.take(length), self.interfaces.first()?);
        let (seconds, fraction) = (self.order.u32(record, 0)?, self.order.u32(record, 4)?);
        self.latest = interface.time(u128::from(seconds) * interface.ticks + u128::from(fraction));
        Some(Entry::Packet { time: self.latest, link: interface.link, bytes: &record[16..] })
    }

    fn block(&mut self, length: usize) -> Option<Entry<'_>> {
        let (order, block) = (self.order, self.window.take(length));
        let (kind, body) = (order.u32(block, 0)?, &block[8..length - 4]);
        match kind {
            SECTION => self.interfaces.clear(),
            INTERFACE => self.interfaces.push(Interface::read(body, order)?),
            PACKET | OLD_PACKET => {
                let interface =
                    self.interfaces.get(order.number(body, 0, if kind == PACKET { 4 } else { 2 })? as usize)?;
                self.latest = interface.time(u128::from(order.u32(body, 4)?) << 32 | u128::from(order.u32(body, 8)?));
                let bytes = body.get(20..)?.get(..order.length(body, 12)?)?;
                return Some(Entry::Packet { time: self.latest, link: interface.link, bytes });
            }
            SIMPLE_PACKET => {
                let bytes = body.get(4..)?;
                let bytes = bytes.get(..order.length(body, 0)?).unwrap_or(bytes);
                return Some(Entry::Packet { time: self.latest, link: self.interfaces.first()?.link, bytes });
            }
            SECRETS if order.u32(body, 0)? == TLS_KEY_LOG => {
                return Some(Entry::KeyLog(body.get(8..)?.get(..order.length(body, 4)?)?));
            }
            _ => {}
        }
        Some(Entry::Other)
    }
}

impl Interface {
    fn read(body: &[u8], order: Order) -> Option<Self> {
        const RESOLUTION: u64 = 9;
        const OFFSET: u64 = 14;
        let (mut interface, mut at) =
            (Self { link: order.number(body, 0, 2)? as u16, ticks: 1_000_000, offset_seconds: 0 }, 8);
        while let Some((code, length)) = order.number(body, at, 2).zip(order.number(body, at + 2, 2)) {
            match (code, body.get(at + 4)) {
                (RESOLUTION, Some(&power @ ..0x80)) => interface.ticks = 10_u128.checked_pow(power.into())?,
                (RESOLUTION, Some(power)) => interface.ticks = 1 << (power & 0x7f),
                (OFFSET, _) => interface.offset_seconds = order.number(body, at + 4, 8)? as i64,
                _ => {}
            }
            at += 4 + (length as usize).next_multiple_of(4);
        }
        Some(interface)
    }

    fn time(&self, ticks: u128) -> Time {
        let nanos = i64::try_from(ticks * 1_000_000_000 / self.ticks).unwrap_or_default();
        Time::new(nanos.saturating_add(self.offset_seconds.saturating_mul(1_000_000_000)), self.ticks.ilog10() as u8)
    }
}

/// A block has its length at both ends.
fn block_length(window: &mut Window, order: Order) -> Result<usize, &'static str> {
    let length = order.length(window.peek(8), 4).ok_or(ENDED)?;
    if !(12..=LARGEST_BLOCK).contains(&length) || !length.is_multiple_of(4) {
        return Err(DAMAGED);
    }
    if order.length(window.peek(length), length - 4).ok_or(ENDED)? == length { Ok(length) } else { Err(DAMAGED) }
}

fn starts_block(window: &mut Window, order: Order) -> bool {
    let kind = order.u32(window.peek(4), 0);
    matches!(kind, Some(SECTION | INTERFACE | SIMPLE_PACKET | PACKET | SECRETS)) && block_length(window, order).is_ok()
}

fn packet_length(window: &mut Window, order: Order) -> Result<usize, &'static str> {
    let header = window.peek(16);
    let (kept, sent) = order.length(header, 8).zip(order.length(header, 12)).ok_or(ENDED)?;
    if kept > sent || sent > LARGEST_PACKET || kept == 0 {
        return Err(DAMAGED);
    }
    if window.peek(16 + kept).len() < 16 + kept { Err(ENDED) } else { Ok(16 + kept) }
}

/// pcap has no marker, so this looks for sane lengths at a time near the last, twice in a row.
fn starts_packet(window: &mut Window, order: Order, latest: Time) -> bool {
    const NEAR: u64 = 7 * 86_400;
    let (Some(seconds), Ok(length)) = (order.u32(window.peek(4), 0), packet_length(window, order)) else {
        return false;
    };
    let is_near = |other: i64| other.abs_diff(seconds.into()) < NEAR;
    (latest == Time::default() || is_near(latest.nanos() / 1_000_000_000))
        && order.u32(window.peek(length + 4), length).is_none_or(|next| is_near(next.into()))
}
