//! From a captured frame to its TCP segment.

use std::net::{IpAddr, SocketAddr};

use bytes::Bytes;
use etherparse::{EtherType, IpNumber, LaxNetSlice, LaxSlicedPacket, SlicedPacket, TcpSlice, defrag::IpDefragPool};

/// After this many fragments, the packets that are still not whole are forgotten.
const FRAGMENTS: u64 = 512;

pub(super) struct Segment {
    pub(super) from: SocketAddr,
    pub(super) to: SocketAddr,
    pub(super) seq: u32,
    pub(super) ack: Option<u32>,
    pub(super) syn: bool,
    pub(super) fin: bool,
    pub(super) reset: bool,
    pub(super) payload: Bytes,
}

pub(super) enum Frame {
    Tcp(Segment),
    /// A piece of an IP packet that is not all there yet.
    Fragment,
    /// A protocol that may hold a game's traffic but is not read, such as UDP.
    Unsupported(&'static str),
    /// A protocol that holds no game's traffic, such as ARP.
    Irrelevant(String),
    UnknownLink,
    Damaged,
}

#[derive(Default)]
pub(super) struct Links {
    pool: Option<IpDefragPool<u64>>,
    fragments: u64,
}

/// By the link types' registered numbers: what the frame carries, and where that starts.
fn unwrap(link: u16, frame: &[u8]) -> Option<(Option<EtherType>, &[u8])> {
    let (type_at, start) = match link {
        // Ethernet, and Linux's cooked captures.
        1 => (Some(12), 14),
        113 => (Some(14), 16),
        276 => (Some(0), 20),
        // BSD's and Windows' loopback, and bare IP.
        0 | 108 => (None, 4),
        12 | 14 | 101 | 228 | 229 => (None, 0),
        _ => return None,
    };
    let inner = frame.get(start..).unwrap_or_default();
    let ether_type = match (type_at, inner.first().map(|byte| byte >> 4)) {
        (_, None) => None,
        (Some(at), _) => Some(EtherType(u16::from_be_bytes([frame[at], frame[at + 1]]))),
        (None, Some(6)) => Some(EtherType::IPV6),
        (None, _) => Some(EtherType::IPV4),
    };
    Some((ether_type, inner))
}

impl Links {
    pub(super) fn read(&mut self, link: u16, frame: &[u8]) -> Frame {
        let Some((ether_type, inner)) = unwrap(link, frame) else { return Frame::UnknownLink };
        let Some(ether_type) = ether_type else { return Frame::Damaged };
        // Lax, because a sender that leaves segmenting to its network card records a length of zero.
        let packet = LaxSlicedPacket::from_ether_type(ether_type, inner);
        let (ends, payload): ([IpAddr; 2], _) = match &packet.net {
            Some(LaxNetSlice::Ipv4(ip)) => {
                ([ip.header().source_addr().into(), ip.header().destination_addr().into()], ip.payload())
            }
            Some(LaxNetSlice::Ipv6(ip)) => {
                ([ip.header().source_addr().into(), ip.header().destination_addr().into()], ip.payload())
            }
            Some(LaxNetSlice::Arp(_)) => return Frame::Irrelevant("ARP".into()),
            _ if packet.stop_err.is_some() => return Frame::Damaged,
            _ => return without_ip(packet.ether_payload().map_or(ether_type, |payload| payload.ether_type)),
        };
        match payload.ip_number {
            IpNumber::TCP if payload.fragmented => {
                self.join(ether_type, inner).map_or(Frame::Fragment, |whole| segment(ends, &whole))
            }
            IpNumber::TCP => segment(ends, payload.payload),
            IpNumber::UDP => Frame::Unsupported("UDP"),
            IpNumber::GRE => Frame::Unsupported("GRE"),
            IpNumber::IPV4 | IpNumber::IPV6 => Frame::Unsupported("IP-in-IP"),
            IpNumber::ENCAPSULATING_SECURITY_PAYLOAD => Frame::Unsupported("IPsec"),
            IpNumber::SCTP => Frame::Unsupported("SCTP"),
            other => {
                Frame::Irrelevant(other.keyword_str().map_or_else(|| format!("IP protocol {}", other.0), Into::into))
            }
        }
    }

    fn join(&mut self, ether_type: EtherType, fragment: &[u8]) -> Option<Vec<u8>> {
        let pool = self.pool.get_or_insert_with(IpDefragPool::new);
        self.fragments += 1;
        pool.retain(|&begun| begun + FRAGMENTS > self.fragments);
        let packet = SlicedPacket::from_ether_type(ether_type, fragment).ok()?;
        Some(pool.process_sliced_packet(&packet, self.fragments, ()).ok()??.payload)
    }
}

/// Names a frame that does not carry IP, by its EtherType.
fn without_ip(ether_type: EtherType) -> Frame {
    match ether_type.0 {
        0x8863 | 0x8864 => Frame::Unsupported("PPPoE"),
        0x8847 | 0x8848 => Frame::Unsupported("MPLS"),
        other => Frame::Irrelevant(format!("EtherType {other:#06x}")),
    }
}

fn segment([from, to]: [IpAddr; 2], bytes: &[u8]) -> Frame {
    let Ok(tcp) = TcpSlice::from_slice(bytes) else { return Frame::Damaged };
    Frame::Tcp(Segment {
        from: (from, tcp.source_port()).into(),
        to: (to, tcp.destination_port()).into(),
        seq: tcp.sequence_number(),
        ack: tcp.ack().then(|| tcp.acknowledgment_number()),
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

    fn payload(frame: Frame) -> Option<Bytes> {
        if let Frame::Tcp(segment) = frame { Some(segment.payload) } else { None }
    }

    #[test]
    fn a_vlan_tag_padding_and_an_offloaded_length_change_nothing() {
        let tagged = [&[0; 12][..], &[0x81, 0, 0, 5, 8, 0], &packet(), &[0; 6]].concat();
        let mut offloaded = packet();
        offloaded[2..4].fill(0);
        for (link, frame) in [(1, tagged), (BARE_IP, offloaded)] {
            assert_eq!(payload(Links::default().read(link, &frame)).unwrap(), "twelve bytes");
        }
    }

    #[test]
    fn fragments_are_joined_in_any_order() {
        let (packet, mut links) = (packet(), Links::default());
        let fragment = |from: usize, to: usize, more: u8| {
            let mut fragment = [&packet[..20], &packet[20 + from..20 + to]].concat();
            (fragment[3], fragment[6], fragment[7]) = (fragment.len() as u8, more << 5, from as u8 / 8);
            fragment
        };
        assert_eq!(payload(links.read(BARE_IP, &fragment(24, 32, 0))), None);
        assert_eq!(payload(links.read(BARE_IP, &fragment(0, 24, 1))).unwrap(), "twelve bytes");
    }
}
