//! A hosts file's bytes. Lines come and go in the file's own encoding, and no other byte is ever decoded and
//! encoded again.

use std::net::IpAddr;

/// Ends each of our lines, before its owner's number. A mark a line survives other programs' edits; a block may not.
const LEASE_MARKER: &str = "# added by shadowtap, lease ";

/// Which capture added a line.
pub(super) type LeaseId = u16;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct HostsEntry {
    pub(super) address: IpAddr,
    /// In lower case.
    pub(super) name: String,
    pub(super) lease: Option<LeaseId>,
}

#[derive(Clone, Copy)]
enum HostsEncoding {
    /// UTF-8, Shift JIS, or whatever else holds ASCII as it is.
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

    /// Only ASCII has a meaning in this file.
    fn decode(self, bytes: &[u8]) -> String {
        let character = |unit: &[u8]| match (self, unit) {
            (Self::AsciiCompatible, &[byte]) | (Self::Utf16Le, &[byte, 0]) | (Self::Utf16Be, &[0, byte]) => {
                char::from(byte)
            }
            _ => char::REPLACEMENT_CHARACTER,
        };
        bytes.chunks(self.encode(" ").len()).map(character).collect()
    }
}

pub(super) struct HostsText {
    byte_order_mark: &'static [u8],
    encoding: HostsEncoding,
    /// Each with its ending.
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
        let units: Vec<&[u8]> = bytes[byte_order_mark.len()..].chunks(newline.len()).collect();
        let lines = units.split_inclusive(|&unit| unit == newline).map(<[_]>::concat).collect();
        Self { byte_order_mark, encoding, lines }
    }

    /// With blank lines after it, if it is shorter than `length`.
    pub(super) fn to_padded_bytes(&self, length: usize) -> Vec<u8> {
        let mut bytes = [self.byte_order_mark, &self.lines.concat()].concat();
        let missing = length.saturating_sub(bytes.len());
        bytes.extend(self.encoding.encode("\n").into_iter().cycle().take(missing));
        bytes
    }

    pub(super) fn entries(&self) -> Vec<HostsEntry> {
        let mut entries = Vec::new();
        for line in self.decoded_lines().collect::<String>().split(['\r', '\n']) {
            let mut words = line.split('#').next().unwrap_or_default().split_ascii_whitespace();
            if let Some(Ok(address)) = words.next().map(str::parse::<IpAddr>) {
                let (address, owner) = (address.to_canonical(), owner(line));
                let names = words.map(|name| name.trim_end_matches('.').to_ascii_lowercase());
                entries.extend(names.map(|name| HostsEntry { address, name, lease: owner }));
            }
        }
        entries
    }

    pub(super) fn leases(&self) -> Vec<LeaseId> {
        let mut owners: Vec<LeaseId> = self.decoded_lines().filter_map(|line| owner(&line)).collect();
        owners.sort_unstable();
        owners.dedup();
        owners
    }

    /// At the top, where they go before any other entry for these names, and need no newline at the file's end.
    pub(super) fn add(&mut self, owner: LeaseId, addresses: &[IpAddr], names: &[String]) {
        let has_crlf =
            self.decoded_lines().find(|line| line.ends_with('\n')).map_or(cfg!(windows), |line| line.ends_with("\r\n"));
        let ending = if has_crlf { "\r\n" } else { "\n" };
        // A comment comes first, because resolvers skip a line that starts with a byte order mark.
        let heading = "# For as long as a capture runs. After a crash: shadowtap doctor --fix".to_owned();
        let entries = names.iter().flat_map(|name| addresses.iter().map(move |address| format!("{address} {name}")));
        let lines = std::iter::once(heading).chain(entries);
        self.lines
            .splice(..0, lines.map(|line| self.encoding.encode(&format!("{line} {LEASE_MARKER}{owner}{ending}"))));
    }

    pub(super) fn remove(&mut self, owners: &[LeaseId]) {
        self.lines.retain(|line| !owner(&self.encoding.decode(line)).is_some_and(|owner| owners.contains(&owner)));
    }

    /// Whether that owner's lines are all there, with no other program's entry for the same name above them.
    pub(super) fn is_in_effect(&self, owner: LeaseId, addresses: &[IpAddr], names: &[String]) -> bool {
        let entries = self.entries();
        names.iter().all(|name| {
            let for_name = entries.iter().filter(|entry| entry.name == *name);
            let leading: Vec<&HostsEntry> = for_name.take_while(|entry| entry.lease.is_some()).collect();
            addresses
                .iter()
                .all(|&address| leading.iter().any(|entry| entry.lease == Some(owner) && entry.address == address))
        })
    }

    fn decoded_lines(&self) -> impl Iterator<Item = String> {
        self.lines.iter().map(|line| self.encoding.decode(line))
    }
}

fn owner(line: &str) -> Option<LeaseId> {
    line.trim_end().rsplit_once(LEASE_MARKER)?.1.parse().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn with_ours(original: &[u8], owner: LeaseId) -> Vec<u8> {
        let mut text = HostsText::parse(original);
        text.add(owner, &[[127, 0, 0, 1].into()], &["game.test".into()]);
        text.to_padded_bytes(0)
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
            prop_assert_eq!(text.to_padded_bytes(0), with_ours(&original, 2));
            text.remove(&[2]);
            prop_assert_eq!(text.to_padded_bytes(0), original);
        }
    }

    #[test]
    fn entries_read_alike_in_each_encoding() {
        let text = "\u{feff}::ffff:192.0.2.7\tGame.Test. cdn.test # 上 shadowtap 5\r\n\r\n#192.0.2.8 game.test";
        let utf16 = |unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
        for bytes in [text.as_bytes().to_vec(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            let entry = |address: [u8; 4], name: &str, owner| HostsEntry {
                address: address.into(),
                name: name.into(),
                lease: owner,
            };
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
