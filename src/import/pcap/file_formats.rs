//! Parses the two file formats of packet captures, pcap and pcapng, and resumes after damage.

use crate::{import::peek_reader::PeekReader, model::Time};

/// The magic numbers of pcap files with microsecond and nanosecond timestamps.
const PCAP_MICROS_MAGIC: u32 = 0xa1b2_c3d4;
const PCAP_NANOS_MAGIC: u32 = 0xa1b2_3c4d;
const PCAP_FILE_HEADER_BYTES: usize = 24;
const PCAP_PACKET_HEADER_BYTES: usize = 16;

/// The number at offset 8 of a pcapng section header, which shows the section's byte order.
const PCAPNG_BYTE_ORDER_MAGIC: u32 = 0x1a2b_3c4d;

// The types of pcapng blocks.
const SECTION_HEADER_BLOCK: u32 = 0x0a0d_0d0a;
const INTERFACE_BLOCK: u32 = 1;
const OBSOLETE_PACKET_BLOCK: u32 = 2;
const SIMPLE_PACKET_BLOCK: u32 = 3;
const ENHANCED_PACKET_BLOCK: u32 = 6;
const SECRETS_BLOCK: u32 = 10;

/// The type of a secrets block that holds a TLS key log.
const TLS_KEY_LOG_SECRETS: u32 = 0x544c_534b;

// The codes of the options of an interface block.
const TIMESTAMP_RESOLUTION_OPTION: u64 = 9;
const TIMESTAMP_OFFSET_OPTION: u64 = 14;

/// A pcapng block has at least its type, and its length at both ends.
const MIN_BLOCK_BYTES: usize = 12;

/// Lengths past these are taken for damage.
const MAX_PACKET_BYTES: usize = 1 << 20;
const MAX_BLOCK_BYTES: usize = 64 << 20;

/// After damage, a pcap packet is believed only if its time is within a week of its neighbours'.
const MAX_TIME_JUMP_SECONDS: u64 = 7 * 86_400;

const MICROS_PER_SECOND: u128 = 1_000_000;
const NANOS_PER_SECOND: u128 = 1_000_000_000;

const ENDS_EARLY: &str = "the file ends too early";
const DAMAGED_LENGTH: &str = "its length is damaged";

/// One part of a capture file.
pub(super) enum ContainerEntry<'a> {
    Packet {
        time: Time,
        link_type: u16,
        bytes: &'a [u8],
    },
    /// The text of a TLS key log that is embedded in the file.
    KeyLog(&'a [u8]),
    /// A part that was skipped, and why.
    Damaged(&'static str),
    /// A header, or a block that is of no use here.
    Other,
}

#[derive(Clone, Copy, PartialEq)]
enum ContainerFormat {
    Pcap,
    Pcapng,
}

/// Reads the entries of a pcap or pcapng file in order.
pub(super) struct ContainerReader {
    reader: PeekReader,
    byte_order: ByteOrder,
    format: ContainerFormat,
    interfaces: Vec<CaptureInterface>,
    /// The time of the last packet that had one.
    latest_time: Time,
}

/// A network interface on which packets were captured.
#[derive(Clone, Copy)]
struct CaptureInterface {
    link_type: u16,
    /// How many units of its timestamps make a second.
    ticks_per_second: u128,
    /// What to add to its timestamps.
    offset_seconds: i64,
}

#[derive(Clone, Copy)]
enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    /// Returns the byte order in which `magic` is at `offset`, or `None` if it is there in neither.
    fn detect(bytes: &[u8], offset: usize, magic: u32) -> Option<Self> {
        [Self::Little, Self::Big].into_iter().find(|order| order.read_u32(bytes, offset) == Some(magic))
    }

    /// Reads an unsigned number of `size` bytes. Returns `None` if `bytes` end first.
    fn read_uint(self, bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
        let digits = bytes.get(offset..offset + size)?.iter();
        let append = |number: u64, &byte: &u8| (number << 8) | u64::from(byte);
        Some(match self {
            Self::Little => digits.rfold(0, append),
            Self::Big => digits.fold(0, append),
        })
    }

    fn read_u32(self, bytes: &[u8], offset: usize) -> Option<u32> {
        self.read_uint(bytes, offset, 4).map(|number| number as u32)
    }

    fn read_length(self, bytes: &[u8], offset: usize) -> Option<usize> {
        self.read_u32(bytes, offset).map(|length| length as usize)
    }
}

/// Whether a file that begins with `start` is a pcap or pcapng file.
pub(in crate::import) fn is_pcap(start: &[u8]) -> bool {
    let has_magic = |offset, magic| ByteOrder::detect(start, offset, magic).is_some();
    let is_pcapng = has_magic(0, SECTION_HEADER_BLOCK) && has_magic(8, PCAPNG_BYTE_ORDER_MAGIC);
    is_pcapng || has_magic(0, PCAP_MICROS_MAGIC) || has_magic(0, PCAP_NANOS_MAGIC)
}

impl ContainerReader {
    pub(super) fn new(reader: PeekReader) -> Self {
        Self {
            reader,
            byte_order: ByteOrder::Little,
            format: ContainerFormat::Pcapng,
            interfaces: Vec::new(),
            latest_time: Time::default(),
        }
    }

    /// Returns `false` once the file has turned out to be pcap, which cannot embed a key log.
    pub(super) fn may_hold_key_log(&self) -> bool {
        self.format == ContainerFormat::Pcapng
    }

    /// The offset in the file of the next entry.
    pub(super) fn offset(&self) -> u64 {
        self.reader.offset()
    }

    /// Returns the next entry, or `None` at the end of the file.
    pub(super) fn next_entry(&mut self) -> Option<ContainerEntry<'_>> {
        if self.reader.peek(1).is_empty() {
            return None;
        }
        if self.read_pcap_file_header() {
            return Some(ContainerEntry::Other);
        }
        if self.reader.peek(4).starts_with(&SECTION_HEADER_BLOCK.to_le_bytes())
            && let Some(order) = ByteOrder::detect(self.reader.peek(12), 8, PCAPNG_BYTE_ORDER_MAGIC)
        {
            self.byte_order = order;
        }
        match self.format {
            ContainerFormat::Pcap => self.next_pcap_packet(),
            ContainerFormat::Pcapng => Some(self.next_pcapng_block()),
        }
    }

    /// Reads a pcap file header if one is next, and returns whether it was. One can be in the middle of a file, if files
    /// were joined end to end.
    fn read_pcap_file_header(&mut self) -> bool {
        let Some(header) = self.reader.peek(PCAP_FILE_HEADER_BYTES).get(..PCAP_FILE_HEADER_BYTES) else { return false };
        for (magic, ticks_per_second) in [(PCAP_MICROS_MAGIC, MICROS_PER_SECOND), (PCAP_NANOS_MAGIC, NANOS_PER_SECOND)]
        {
            let Some(order) = ByteOrder::detect(header, 0, magic) else { continue };
            let link_type = order.read_u32(header, 20).unwrap_or_default() as u16;
            self.byte_order = order;
            self.format = ContainerFormat::Pcap;
            self.interfaces = vec![CaptureInterface { link_type, ticks_per_second, offset_seconds: 0 }];
            self.reader.consume(PCAP_FILE_HEADER_BYTES);
            return true;
        }
        false
    }

    fn next_pcap_packet(&mut self) -> Option<ContainerEntry<'_>> {
        let order = self.byte_order;
        let length = match pcap_packet_length(&mut self.reader, order) {
            Ok(length) => length,
            Err(why) => {
                self.reader.skip_to_next_entry(|reader| is_at_pcap_packet(reader, order, self.latest_time));
                return Some(ContainerEntry::Damaged(why));
            }
        };

        let packet = self.reader.consume(length);
        let interface = self.interfaces.first()?;
        let seconds = u128::from(order.read_u32(packet, 0)?);
        let fraction = u128::from(order.read_u32(packet, 4)?);
        self.latest_time = interface.to_time(seconds * interface.ticks_per_second + fraction);
        let bytes = &packet[PCAP_PACKET_HEADER_BYTES..];
        Some(ContainerEntry::Packet { time: self.latest_time, link_type: interface.link_type, bytes })
    }

    fn next_pcapng_block(&mut self) -> ContainerEntry<'_> {
        let order = self.byte_order;
        match pcapng_block_length(&mut self.reader, order) {
            Ok(length) => self.parse_pcapng_block(length).unwrap_or(ContainerEntry::Damaged("it is malformed")),
            Err(why) => {
                self.reader.skip_to_next_entry(|reader| is_at_pcapng_block(reader, order));
                ContainerEntry::Damaged(why)
            }
        }
    }

    /// Consumes the next block, which has this length. Returns `None` if its content is malformed.
    fn parse_pcapng_block(&mut self, length: usize) -> Option<ContainerEntry<'_>> {
        let order = self.byte_order;
        let block = self.reader.consume(length);
        let block_type = order.read_u32(block, 0)?;
        let body = &block[8..length - 4];
        match block_type {
            SECTION_HEADER_BLOCK => self.interfaces.clear(),
            INTERFACE_BLOCK => self.interfaces.push(CaptureInterface::parse(body, order)?),
            ENHANCED_PACKET_BLOCK | OBSOLETE_PACKET_BLOCK => {
                let interface_id_size = if block_type == ENHANCED_PACKET_BLOCK { 4 } else { 2 };
                let interface = self.interfaces.get(order.read_uint(body, 0, interface_id_size)? as usize)?;
                let ticks = (u128::from(order.read_u32(body, 4)?) << 32) | u128::from(order.read_u32(body, 8)?);
                self.latest_time = interface.to_time(ticks);
                let captured_length = order.read_length(body, 12)?;
                let bytes = body.get(20..)?.get(..captured_length)?;
                return Some(ContainerEntry::Packet { time: self.latest_time, link_type: interface.link_type, bytes });
            }
            SIMPLE_PACKET_BLOCK => {
                let original_length = order.read_length(body, 0)?;
                let padded = body.get(4..)?;
                let bytes = padded.get(..original_length).unwrap_or(padded);
                let link_type = self.interfaces.first()?.link_type;
                return Some(ContainerEntry::Packet { time: self.latest_time, link_type, bytes });
            }
            SECRETS_BLOCK if order.read_u32(body, 0)? == TLS_KEY_LOG_SECRETS => {
                let text_length = order.read_length(body, 4)?;
                return Some(ContainerEntry::KeyLog(body.get(8..)?.get(..text_length)?));
            }
            _ => {}
        }
        Some(ContainerEntry::Other)
    }
}

impl CaptureInterface {
    /// Parses the body of a pcapng interface block.
    fn parse(body: &[u8], order: ByteOrder) -> Option<Self> {
        let link_type = order.read_uint(body, 0, 2)? as u16;
        let mut interface = Self { link_type, ticks_per_second: MICROS_PER_SECOND, offset_seconds: 0 };

        // Each option is a code, a length, and a value that is padded to four bytes.
        let mut option = 8;
        while let Some(code) = order.read_uint(body, option, 2)
            && let Some(length) = order.read_uint(body, option + 2, 2)
        {
            let value = option + 4;
            if code == TIMESTAMP_RESOLUTION_OPTION
                && let Some(&exponent) = body.get(value)
            {
                // The top bit says that the rest is a power of two, and not of ten.
                interface.ticks_per_second =
                    if exponent < 0x80 { 10_u128.checked_pow(exponent.into())? } else { 1 << (exponent & 0x7f) };
            } else if code == TIMESTAMP_OFFSET_OPTION {
                interface.offset_seconds = order.read_uint(body, value, 8)? as i64;
            }
            option = value + (length as usize).next_multiple_of(4);
        }
        Some(interface)
    }

    /// Converts one of this interface's timestamps to a time.
    fn to_time(self, ticks: u128) -> Time {
        let nanos = i64::try_from(ticks * NANOS_PER_SECOND / self.ticks_per_second).unwrap_or_default();
        let offset_nanos = self.offset_seconds.saturating_mul(NANOS_PER_SECOND as i64);
        Time::new(nanos.saturating_add(offset_nanos), self.ticks_per_second.ilog10() as u8)
    }
}

/// Returns the length of the pcapng block that is next, which must be the same at both of its ends.
fn pcapng_block_length(reader: &mut PeekReader, order: ByteOrder) -> Result<usize, &'static str> {
    let length = order.read_length(reader.peek(8), 4).ok_or(ENDS_EARLY)?;
    if !(MIN_BLOCK_BYTES..=MAX_BLOCK_BYTES).contains(&length) || !length.is_multiple_of(4) {
        return Err(DAMAGED_LENGTH);
    }
    let trailing_length = order.read_length(reader.peek(length), length - 4).ok_or(ENDS_EARLY)?;
    if trailing_length == length { Ok(length) } else { Err(DAMAGED_LENGTH) }
}

fn is_at_pcapng_block(reader: &mut PeekReader, order: ByteOrder) -> bool {
    let is_known_type = matches!(
        order.read_u32(reader.peek(4), 0),
        Some(SECTION_HEADER_BLOCK | INTERFACE_BLOCK | SIMPLE_PACKET_BLOCK | ENHANCED_PACKET_BLOCK | SECRETS_BLOCK)
    );
    is_known_type && pcapng_block_length(reader, order).is_ok()
}

/// Returns the length of the pcap packet that is next, with its header.
fn pcap_packet_length(reader: &mut PeekReader, order: ByteOrder) -> Result<usize, &'static str> {
    let header = reader.peek(PCAP_PACKET_HEADER_BYTES);
    let captured_length = order.read_length(header, 8).ok_or(ENDS_EARLY)?;
    let original_length = order.read_length(header, 12).ok_or(ENDS_EARLY)?;
    if captured_length == 0 || captured_length > original_length || original_length > MAX_PACKET_BYTES {
        return Err(DAMAGED_LENGTH);
    }
    let length = PCAP_PACKET_HEADER_BYTES + captured_length;
    if reader.peek(length).len() < length { Err(ENDS_EARLY) } else { Ok(length) }
}

/// Whether a pcap packet seems to be next. pcap has no marker, so this looks for plausible lengths, and for a time that
/// is near both the last packet's and the following one's.
fn is_at_pcap_packet(reader: &mut PeekReader, order: ByteOrder, latest_time: Time) -> bool {
    let Some(seconds) = order.read_u32(reader.peek(4), 0) else { return false };
    let Ok(length) = pcap_packet_length(reader, order) else { return false };

    let is_near = |other_seconds: i64| other_seconds.abs_diff(seconds.into()) < MAX_TIME_JUMP_SECONDS;
    if latest_time != Time::default() && !is_near(latest_time.nanos() / NANOS_PER_SECOND as i64) {
        return false;
    }
    let following_seconds = order.read_u32(reader.peek(length + 4), length);
    following_seconds.is_none_or(|following| is_near(following.into()))
}
