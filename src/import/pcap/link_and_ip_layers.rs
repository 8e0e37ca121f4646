//! Decodes a captured packet's link and IP layers to find its TCP segment, and joins IP fragments.

use std::net::{IpAddr, SocketAddr};

use bytes::Bytes;
use etherparse::{EtherType, IpNumber, LaxNetSlice, LaxSlicedPacket, SlicedPacket, TcpSlice, defrag::IpDefragPool};

/// An IP packet that is still not whole after this many more fragments is forgotten.
const MAX_FRAGMENT_AGE: u64 = 512;

// The registered numbers of the link types that can be read.
const ETHERNET: u16 = 1;
const LINUX_COOKED_V1: u16 = 113;
const LINUX_COOKED_V2: u16 = 276;
/// The loopback interfaces of BSD and Windows.
const LOOPBACK_LINK_TYPES: [u16; 2] = [0, 108];
/// IP packets with no link header.
const RAW_IP_LINK_TYPES: [u16; 5] = [12, 14, 101, 228, 229];

const PPPOE_DISCOVERY: EtherType = EtherType(0x8863);
const PPPOE_SESSION: EtherType = EtherType(0x8864);
const PPPOE_HEADER_BYTES: usize = 6;

/// The addresses, flags and payload of one TCP packet.
pub(super) struct TcpSegment {
    pub(super) from: SocketAddr,
    pub(super) to: SocketAddr,
    pub(super) seq: u32,
    pub(super) ack: Option<u32>,
    pub(super) syn: bool,
    pub(super) fin: bool,
    pub(super) reset: bool,
    pub(super) payload: Bytes,
}

/// What a captured packet turned out to hold.
pub(super) enum PacketContent {
    Tcp(TcpSegment),
    /// A piece of an IP packet that is not all there yet.
    Fragment,
    /// A protocol that may hold a game's traffic but is not read, such as UDP.
    Unsupported(&'static str),
    /// A protocol that holds no game's traffic, such as ARP.
    Irrelevant(String),
    UnknownLinkType,
    Damaged,
}

/// The layout of a link type's header.
struct LinkHeader {
    length: usize,
    /// Where the header has its EtherType. `None` if it has none, and always carries IP.
    ether_type_offset: Option<usize>,
}

impl LinkHeader {
    /// Returns `None` for a link type that is unsupported.
    fn for_link_type(link_type: u16) -> Option<Self> {
        match link_type {
            ETHERNET => Some(Self { length: 14, ether_type_offset: Some(12) }),
            LINUX_COOKED_V1 => Some(Self { length: 16, ether_type_offset: Some(14) }),
            LINUX_COOKED_V2 => Some(Self { length: 20, ether_type_offset: Some(0) }),
            _ if LOOPBACK_LINK_TYPES.contains(&link_type) => Some(Self { length: 4, ether_type_offset: None }),
            _ if RAW_IP_LINK_TYPES.contains(&link_type) => Some(Self { length: 0, ether_type_offset: None }),
            _ => None,
        }
    }

    /// Returns the type and the bytes of what follows this header in `frame`, or `None` if nothing does.
    fn strip<'a>(&self, frame: &'a [u8]) -> Option<(EtherType, &'a [u8])> {
        let payload = frame.get(self.length..)?;
        let ip_version = payload.first()? >> 4;
        let ether_type = match self.ether_type_offset {
            Some(offset) => EtherType(u16::from_be_bytes([frame[offset], frame[offset + 1]])),
            None if ip_version == 6 => EtherType::IPV6,
            None => EtherType::IPV4,
        };
        Some((ether_type, payload))
    }
}

/// Decodes the packets of one capture. It keeps IP fragments until their packet is whole.
#[derive(Default)]
pub(super) struct LinkDecoder {
    /// The unfinished packets, each stamped with the `fragment_count` at which it was seen.
    fragments: Option<IpDefragPool<u64>>,
    fragment_count: u64,
}

impl LinkDecoder {
    pub(super) fn decode(&mut self, link_type: u16, frame: &[u8]) -> PacketContent {
        let Some(link_header) = LinkHeader::for_link_type(link_type) else { return PacketContent::UnknownLinkType };
        let Some((ether_type, link_payload)) = link_header.strip(frame) else { return PacketContent::Damaged };
        self.decode_payload(ether_type, link_payload)
    }

    /// Decodes what follows a link header: an IP packet, perhaps behind VLAN tags or within PPPoE.
    fn decode_payload(&mut self, ether_type: EtherType, link_payload: &[u8]) -> PacketContent {
        // The parser is lax, because a sender that leaves segmenting to its network card records a length of zero.
        let packet = LaxSlicedPacket::from_ether_type(ether_type, link_payload);
        let (addresses, ip_payload): ([IpAddr; 2], _) = match &packet.net {
            Some(LaxNetSlice::Ipv4(ip)) => {
                ([ip.header().source_addr().into(), ip.header().destination_addr().into()], ip.payload())
            }
            Some(LaxNetSlice::Ipv6(ip)) => {
                ([ip.header().source_addr().into(), ip.header().destination_addr().into()], ip.payload())
            }
            Some(LaxNetSlice::Arp(_)) => return PacketContent::Irrelevant("ARP".into()),
            _ if packet.stop_err.is_some() => return PacketContent::Damaged,
            _ => {
                return match packet.ether_payload() {
                    Some(inner) if inner.ether_type == PPPOE_SESSION => self.decode_pppoe(inner.payload),
                    Some(inner) => classify_non_ip(inner.ether_type),
                    None => classify_non_ip(ether_type),
                };
            }
        };

        match ip_payload.ip_number {
            IpNumber::TCP if ip_payload.fragmented => match self.add_fragment(ether_type, link_payload) {
                Some(whole) => parse_tcp(addresses, &whole),
                None => PacketContent::Fragment,
            },
            IpNumber::TCP => parse_tcp(addresses, ip_payload.payload),
            IpNumber::UDP => PacketContent::Unsupported("UDP"),
            IpNumber::GRE => PacketContent::Unsupported("GRE"),
            IpNumber::IPV4 | IpNumber::IPV6 => PacketContent::Unsupported("IP-in-IP"),
            IpNumber::ENCAPSULATING_SECURITY_PAYLOAD => PacketContent::Unsupported("IPsec"),
            IpNumber::SCTP => PacketContent::Unsupported("SCTP"),
            other => match other.keyword_str() {
                Some(name) => PacketContent::Irrelevant(name.into()),
                None => PacketContent::Irrelevant(format!("IP protocol {}", other.0)),
            },
        }
    }

    /// Decodes a packet of a PPPoE session (RFC 2516). Its PPP protocol number may be compressed to one byte.
    fn decode_pppoe(&mut self, packet: &[u8]) -> PacketContent {
        match packet.get(PPPOE_HEADER_BYTES..).unwrap_or_default() {
            [0, 0x21, ip @ ..] | [0x21, ip @ ..] => self.decode_payload(EtherType::IPV4, ip),
            [0, 0x57, ip @ ..] | [0x57, ip @ ..] => self.decode_payload(EtherType::IPV6, ip),
            // The protocols from 0x8000 on only set up the link.
            [0x80..=0xff, _, ..] => PacketContent::Irrelevant("PPP control".into()),
            [] | [_] => PacketContent::Damaged,
            _ => PacketContent::Unsupported("compressed or multilink PPP"),
        }
    }

    /// Adds an IP fragment. Returns the payload of its packet if that is now whole.
    fn add_fragment(&mut self, ether_type: EtherType, fragment: &[u8]) -> Option<Vec<u8>> {
        let pool = self.fragments.get_or_insert_with(IpDefragPool::new);
        self.fragment_count += 1;
        pool.retain(|&seen_at| seen_at + MAX_FRAGMENT_AGE > self.fragment_count);

        let packet = SlicedPacket::from_ether_type(ether_type, fragment).ok()?;
        let whole = pool.process_sliced_packet(&packet, self.fragment_count, ()).ok()??;
        Some(whole.payload)
    }
}

/// Names a packet that does not carry IP, by its EtherType.
fn classify_non_ip(ether_type: EtherType) -> PacketContent {
    match ether_type {
        PPPOE_DISCOVERY => PacketContent::Irrelevant("PPPoE discovery".into()),
        EtherType(0x8847 | 0x8848) => PacketContent::Unsupported("MPLS"),
        EtherType(other) => PacketContent::Irrelevant(format!("EtherType {other:#06x}")),
    }
}

fn parse_tcp([from, to]: [IpAddr; 2], bytes: &[u8]) -> PacketContent {
    let Ok(tcp) = TcpSlice::from_slice(bytes) else { return PacketContent::Damaged };
    PacketContent::Tcp(TcpSegment {
        from: (from, tcp.source_port()).into(),
        to: (to, tcp.destination_port()).into(),
        seq: tcp.sequence_number(),
        ack: if tcp.ack() { Some(tcp.acknowledgment_number()) } else { None },
        syn: tcp.syn(),
        fin: tcp.fin(),
        reset: tcp.rst(),
        payload: Bytes::copy_from_slice(if tcp.rst() { &[] } else { tcp.payload() }),
    })
}

#[cfg(test)]
mod tests {
    use etherparse::PacketBuilder;

    use super::*;

    const BARE_IP: u16 = 101;

    fn packet() -> Vec<u8> {
        let mut packet = Vec::new();
        PacketBuilder::ipv4([10, 0, 0, 1], [10, 0, 0, 2], 64)
            .tcp(1, 2, 3, 4)
            .write(&mut packet, b"twelve bytes")
            .unwrap();
        packet
    }

    fn payload(content: PacketContent) -> Option<Bytes> {
        if let PacketContent::Tcp(segment) = content { Some(segment.payload) } else { None }
    }

    #[test]
    fn a_vlan_tag_padding_and_an_offloaded_length_change_nothing() {
        let tagged = [&[0; 12][..], &[0x81, 0, 0, 5, 8, 0], &packet(), &[0; 6]].concat();
        let mut offloaded = packet();
        offloaded[2..4].fill(0);
        for (link, frame) in [(ETHERNET, tagged), (BARE_IP, offloaded)] {
            assert_eq!(payload(LinkDecoder::default().decode(link, &frame)).unwrap(), "twelve bytes");
        }
    }

    #[test]
    fn pppoe_is_read_with_or_without_a_vlan_tag_and_a_compressed_protocol_number() {
        for tag in [&[][..], &[0x81, 0, 0, 7]] {
            for protocol in [&[0, 0x21][..], &[0x21]] {
                let frame = [&[0; 12][..], tag, &[0x88, 0x64, 0x11, 0, 0, 1, 0, 54], protocol, &packet()].concat();
                assert_eq!(payload(LinkDecoder::default().decode(ETHERNET, &frame)).unwrap(), "twelve bytes");
            }
        }
    }

    #[test]
    fn fragments_are_joined_in_any_order() {
        let packet = packet();
        let mut decoder = LinkDecoder::default();
        let fragment = |from: usize, to: usize, more: u8| {
            let mut fragment = [&packet[..20], &packet[20 + from..20 + to]].concat();
            fragment[3] = fragment.len() as u8;
            fragment[6] = more << 5;
            fragment[7] = from as u8 / 8;
            fragment
        };
        assert_eq!(payload(decoder.decode(BARE_IP, &fragment(24, 32, 0))), None);
        assert_eq!(payload(decoder.decode(BARE_IP, &fragment(0, 24, 1))).unwrap(), "twelve bytes");
    }
}
