//! Parses and edits the content of a hosts file.
//!
//! Lines are added and removed in the file's own encoding. No other byte is ever decoded and encoded again.

use std::net::IpAddr;

/// The comment that ends each of shadowtap's lines, before the lease's id. Marking each line survives other programs'
/// edits, which a marked block may not.
const LEASE_MARKER: &str = "# added by shadowtap, lease ";

/// The first of a lease's lines. It is a comment because resolvers skip a line that starts with a byte order mark.
const LEASE_HEADING: &str = "# For as long as a capture runs. After a crash: shadowtap doctor --fix";

/// The number that tells which capture added a line.
pub(super) type LeaseId = u16;

/// One name that a hosts file maps to an address.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct HostsEntry {
    pub(super) address: IpAddr,
    /// The host name, in lower case.
    pub(super) name: String,
    /// `None` for an entry that shadowtap did not add.
    pub(super) lease: Option<LeaseId>,
}

#[derive(Clone, Copy)]
enum HostsEncoding {
    /// UTF-8, Shift JIS, or any other encoding in which ASCII is unchanged.
    AsciiCompatible,
    Utf16Le,
    Utf16Be,
}

impl HostsEncoding {
    fn encode(self, ascii: &str) -> Vec<u8> {
        match self {
            Self::AsciiCompatible => ascii.into(),
            Self::Utf16Le => ascii.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16Be => ascii.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }

    /// Decodes the ASCII in `bytes`. Other characters come out wrong, which is harmless: they mean nothing in this file.
    fn decode(self, bytes: &[u8]) -> String {
        let decode_unit = |unit: &[u8]| match (self, unit) {
            (Self::AsciiCompatible, &[byte]) | (Self::Utf16Le, &[byte, 0]) | (Self::Utf16Be, &[0, byte]) => {
                char::from(byte)
            }
            _ => char::REPLACEMENT_CHARACTER,
        };
        bytes.chunks(self.unit_bytes()).map(decode_unit).collect()
    }

    fn unit_bytes(self) -> usize {
        match self {
            Self::AsciiCompatible => 1,
            Self::Utf16Le | Self::Utf16Be => 2,
        }
    }
}

/// The content of a hosts file, split into lines.
pub(super) struct HostsText {
    byte_order_mark: &'static [u8],
    encoding: HostsEncoding,
    /// The bytes of each line, with its line ending.
    lines: Vec<Vec<u8>>,
}

impl HostsText {
    pub(super) fn parse(bytes: &[u8]) -> Self {
        let (byte_order_mark, encoding): (&[u8], _) = match bytes {
            [0xff, 0xfe, ..] => (b"\xff\xfe", HostsEncoding::Utf16Le),
            [0xfe, 0xff, ..] => (b"\xfe\xff", HostsEncoding::Utf16Be),
            [0xef, 0xbb, 0xbf, ..] => (b"\xef\xbb\xbf", HostsEncoding::AsciiCompatible),
            _ => (b"", HostsEncoding::AsciiCompatible),
        };
        let newline = encoding.encode("\n");
        let units: Vec<&[u8]> = bytes[byte_order_mark.len()..].chunks(encoding.unit_bytes()).collect();
        let lines = units.split_inclusive(|&unit| unit == newline).map(<[_]>::concat).collect();
        Self { byte_order_mark, encoding, lines }
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        [self.byte_order_mark, &self.lines.concat()].concat()
    }

    /// The file's bytes, followed by enough blank lines to make at least `min_length`.
    pub(super) fn to_padded_bytes(&self, min_length: usize) -> Vec<u8> {
        let mut bytes = self.to_bytes();
        let missing = min_length.saturating_sub(bytes.len());
        bytes.extend(self.encoding.encode("\n").into_iter().cycle().take(missing));
        bytes
    }

    pub(super) fn entries(&self) -> Vec<HostsEntry> {
        let text: String = self.decoded_lines().collect();
        let mut entries = Vec::new();
        for line in text.split(['\r', '\n']) {
            let before_comment = line.split('#').next().unwrap_or_default();
            let mut words = before_comment.split_ascii_whitespace();
            let Some(Ok(address)) = words.next().map(str::parse::<IpAddr>) else {
                continue;
            };
            for name in words {
                let name = name.trim_end_matches('.').to_ascii_lowercase();
                entries.push(HostsEntry { address: address.to_canonical(), name, lease: parse_lease(line) });
            }
        }
        entries
    }

    /// The id of each lease that has lines in the file, sorted.
    pub(super) fn leases(&self) -> Vec<LeaseId> {
        let mut leases: Vec<LeaseId> = self.decoded_lines().filter_map(|line| parse_lease(&line)).collect();
        leases.sort_unstable();
        leases.dedup();
        leases
    }

    /// Adds a line for each name and address at the top of the file. There they take precedence over other entries for
    /// those names, and do not depend on the file's ending with a newline.
    pub(super) fn add(&mut self, lease: LeaseId, addresses: &[IpAddr], names: &[String]) {
        let ending = self.line_ending();
        let encode_line = |line: &str| self.encoding.encode(&format!("{line} {LEASE_MARKER}{lease}{ending}"));

        let mut new_lines = vec![encode_line(LEASE_HEADING)];
        for name in names {
            for address in addresses {
                new_lines.push(encode_line(&format!("{address} {name}")));
            }
        }
        self.lines.splice(..0, new_lines);
    }

    /// Removes the lines of these leases.
    pub(super) fn remove(&mut self, leases: &[LeaseId]) {
        self.lines.retain(|line| parse_lease(&self.encoding.decode(line)).is_none_or(|lease| !leases.contains(&lease)));
    }

    /// Whether a lease's lines are all there, with no other program's entry for the same name above them.
    pub(super) fn is_in_effect(&self, lease: LeaseId, addresses: &[IpAddr], names: &[String]) -> bool {
        let entries = self.entries();
        for name in names {
            let for_name = entries.iter().filter(|entry| entry.name == *name);
            let above_others: Vec<&HostsEntry> = for_name.take_while(|entry| entry.lease.is_some()).collect();
            for &address in addresses {
                if !above_others.iter().any(|entry| entry.lease == Some(lease) && entry.address == address) {
                    return false;
                }
            }
        }
        true
    }

    /// The ending of the file's first line, or else this system's usual one.
    fn line_ending(&self) -> &'static str {
        let is_crlf = match self.decoded_lines().find(|line| line.ends_with('\n')) {
            Some(line) => line.ends_with("\r\n"),
            None => cfg!(windows),
        };
        if is_crlf { "\r\n" } else { "\n" }
    }

    fn decoded_lines(&self) -> impl Iterator<Item = String> {
        self.lines.iter().map(|line| self.encoding.decode(line))
    }
}

/// The id of the lease that a line belongs to. `None` for a line that shadowtap did not add.
fn parse_lease(line: &str) -> Option<LeaseId> {
    let (_, id) = line.trim_end().rsplit_once(LEASE_MARKER)?;
    id.parse().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn with_ours(original: &[u8], lease: LeaseId) -> Vec<u8> {
        let mut text = HostsText::parse(original);
        text.add(lease, &[[127, 0, 0, 1].into()], &["game.test".into()]);
        text.to_bytes()
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_other_byte_is_kept(
            start in prop::sample::select(vec![&b""[..], b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"]),
            rest in prop::collection::vec(prop_oneof![any::<u8>(), Just(b'\n'), Just(b'\r'), Just(0)], 0..200),
        ) {
            let original = [start, &rest].concat();
            let mut text = HostsText::parse(&with_ours(&with_ours(&original, 1), 2));
            prop_assert_eq!(text.leases(), [1, 2]);
            text.remove(&[1]);
            prop_assert_eq!(text.to_bytes(), with_ours(&original, 2));
            text.remove(&[2]);
            prop_assert_eq!(text.to_bytes(), original);
        }
    }

    #[test]
    fn entries_read_alike_in_each_encoding() {
        let text = "\u{feff}::ffff:192.0.2.7\tGame.Test. cdn.test # 上 shadowtap 5\r\n\r\n#192.0.2.8 game.test";
        let utf16 = |unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
        for bytes in [text.as_bytes().to_vec(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            let entry =
                |address: [u8; 4], name: &str, lease| HostsEntry { address: address.into(), name: name.into(), lease };
            let text = HostsText::parse(&with_ours(&bytes, 9));
            let theirs = |name| entry([192, 0, 2, 7], name, None);
            assert_eq!(
                text.entries(),
                [entry([127, 0, 0, 1], "game.test", Some(9)), theirs("game.test"), theirs("cdn.test")]
            );
            assert!(text.decoded_lines().take(2).all(|line| line.ends_with("9\r\n")));
        }
    }
}
