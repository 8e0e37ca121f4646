//! Writes packet captures.

use etherparse::PacketBuilder;
use shadowtap::model::Dir;

pub const ETHERNET: u16 = 1;
pub const LINKS: [u16; 6] = [ETHERNET, 0, 101, 108, 113, 276];

/// Bytes that one side of a numbered connection sent.
pub type Sent = (usize, Dir, Vec<u8>);

#[derive(Clone)]
pub struct Segment {
    pub conn: usize,
    pub dir: Dir,
    seq: u32,
    /// A SYN has none.
    pub payload: Vec<u8>,
    ack: Option<u32>,
}

/// Each connection's handshake and then its bytes, in pieces of that size. Sequence numbers wrap on the way.
pub fn segments(script: impl IntoIterator<Item = Sent>, size: usize) -> Vec<Segment> {
    let (mut next, mut segments) = (std::collections::HashMap::new(), Vec::new());
    for (conn, dir, bytes) in script {
        let next: &mut [u32; 2] = next.entry(conn).or_insert_with(|| {
            let first = u32::MAX - 500;
            segments.push(Segment { conn, dir: Dir::Up, seq: first, ack: None, payload: Vec::new() });
            segments.push(Segment { conn, dir: Dir::Down, seq: 7, ack: Some(first + 1), payload: Vec::new() });
            [first + 1, 8]
        });
        for payload in bytes.chunks(size) {
            segments.push(Segment {
                conn,
                dir,
                seq: next[dir],
                ack: Some(next[dir.opposite()]),
                payload: payload.into(),
            });
            next[dir] = next[dir].wrapping_add(payload.len() as u32);
        }
    }
    segments
}

impl Segment {
    /// Odd connections are over IPv6.
    fn frame(&self, link: u16) -> Vec<u8> {
        let (hosts, ports, is_6) = ([1, 2], [50_000 + self.conn as u16, 80], self.conn % 2 == 1);
        let (from, to) = (self.dir, self.dir.opposite());
        let ip = match is_6 {
            true => PacketBuilder::ipv6(u128::from(hosts[from]).to_be_bytes(), u128::from(hosts[to]).to_be_bytes(), 64),
            false => PacketBuilder::ipv4([127, 0, 0, hosts[from]], [127, 0, 0, hosts[to]], 64),
        };
        let mut tcp = ip.tcp(ports[from], ports[to], self.seq, u16::MAX);
        tcp = if self.payload.is_empty() { tcp.syn() } else { tcp };
        tcp = if let Some(ack) = self.ack { tcp.ack(ack) } else { tcp };
        let (kind, family): ([u8; 2], u32) = if is_6 { ([0x86, 0xdd], 24) } else { ([8, 0], 2) };
        let mut frame = match link {
            ETHERNET => [&[0; 12][..], &kind].concat(),
            113 => [&[0; 14][..], &kind].concat(),
            276 => [&kind[..], &[0; 18]].concat(),
            0 => family.to_le_bytes().into(),
            108 => family.to_be_bytes().into(),
            _ => Vec::new(),
        };
        tcp.write(&mut frame, &self.payload).unwrap();
        frame
    }
}

/// Big-endian. Its header and then each packet, a millisecond apart.
pub fn pcap(segments: &[Segment], link: u16) -> Vec<Vec<u8>> {
    let words = |words: &[u32]| words.iter().flat_map(|word| word.to_be_bytes()).collect::<Vec<u8>>();
    let packet = |(segment, number): (&Segment, u32)| {
        let frame = segment.frame(link);
        [words(&[1_780_000_000 + number / 1000, number % 1000 * 1000, frame.len() as u32, frame.len() as u32]), frame]
            .concat()
    };
    let header = words(&[0xa1b2_c3d4, 0x0002_0004, 0, 0, 0xffff, link.into()]);
    [header].into_iter().chain(segments.iter().zip(0..).map(packet)).collect()
}

/// Little-endian. Each block, with any key log as the last.
pub fn pcapng(segments: &[Segment], key_log: &str) -> Vec<Vec<u8>> {
    let block = |kind: u32, words: &[u32], bytes: &[u8]| {
        let mut body: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).chain(bytes.iter().copied()).collect();
        body.resize(body.len().next_multiple_of(4), 0);
        let length = (body.len() as u32 + 12).to_le_bytes();
        [&kind.to_le_bytes()[..], &length, &body, &length].concat()
    };
    let mut blocks =
        vec![block(0x0a0d_0d0a, &[0x1a2b_3c4d, 1, u32::MAX, u32::MAX], &[]), block(1, &[ETHERNET.into(), 0], &[])];
    for (segment, number) in segments.iter().zip(0..) {
        let frame = segment.frame(ETHERNET);
        blocks.push(block(6, &[0, 414_000, number * 1000, frame.len() as u32, frame.len() as u32], &frame));
    }
    blocks.extend((!key_log.is_empty()).then(|| block(10, &[0x544c_534b, key_log.len() as u32], key_log.as_bytes())));
    blocks
}
