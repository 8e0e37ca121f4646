//! A hosts file's bytes. Lines come and go in the file's own encoding, and no other byte is ever decoded and
//! encoded again.

use std::net::IpAddr;

/// Ends each of our lines, before its owner's number. A mark a line survives other programs' edits; a block may not.
const MARK: &str = "# added by shadowtap, lease ";

/// Which capture added a line.
pub(super) type Owner = u16;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Entry {
    pub(super) address: IpAddr,
    /// In lower case.
    pub(super) name: String,
    pub(super) owner: Option<Owner>,
}

#[derive(Clone, Copy)]
enum Encoding {
    /// UTF-8, Shift JIS, or whatever else holds ASCII as it is.
    Bytes,
    Utf16Le,
    Utf16Be,
}

impl Encoding {
    fn write(self, ascii: &str) -> Vec<u8> {
        match self {
            Self::Bytes => ascii.into(),
            Self::Utf16Le => ascii.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16Be => ascii.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }

    /// Only ASCII has a meaning in this file.
    fn read(self, bytes: &[u8]) -> String {
        let character = |unit: &[u8]| match (self, unit) {
            (Self::Bytes, &[byte]) | (Self::Utf16Le, &[byte, 0]) | (Self::Utf16Be, &[0, byte]) => char::from(byte),
            _ => char::REPLACEMENT_CHARACTER,
        };
        bytes.chunks(self.write(" ").len()).map(character).collect()
    }
}

pub(super) struct Text {
    byte_order_mark: &'static [u8],
    encoding: Encoding,
    /// Each with its ending.
    lines: Vec<Vec<u8>>,
}

impl Text {
    pub(super) fn new(bytes: &[u8]) -> Self {
        let (byte_order_mark, encoding): (&[u8], _) = match bytes {
            [0xff, 0xfe, ..] => (b"\xff\xfe", Encoding::Utf16Le),
            [0xfe, 0xff, ..] => (b"\xfe\xff", Encoding::Utf16Be),
            [0xef, 0xbb, 0xbf, ..] => (b"\xef\xbb\xbf", Encoding::Bytes),
            _ => (b"", Encoding::Bytes),
        };
        let newline = encoding.write("\n");
        let units: Vec<&[u8]> = bytes[byte_order_mark.len()..].chunks(newline.len()).collect();
        let lines = units.split_inclusive(|&unit| unit == newline).map(<[_]>::concat).collect();
        Self { byte_order_mark, encoding, lines }
    }

    /// With blank lines after it, if it is shorter than `length`.
    pub(super) fn bytes(&self, length: usize) -> Vec<u8> {
        let mut bytes = [self.byte_order_mark, &self.lines.concat()].concat();
        let missing = length.saturating_sub(bytes.len());
        bytes.extend(self.encoding.write("\n").into_iter().cycle().take(missing));
        bytes
    }

    pub(super) fn entries(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        for line in self.read().collect::<String>().split(['\r', '\n']) {
            let mut words = line.split('#').next().unwrap_or_default().split_ascii_whitespace();
            if let Some(Ok(address)) = words.next().map(str::parse::<IpAddr>) {
                let (address, owner) = (address.to_canonical(), owner(line));
                let names = words.map(|name| name.trim_end_matches('.').to_ascii_lowercase());
                entries.extend(names.map(|name| Entry { address, name, owner }));
            }
        }
        entries
    }

    pub(super) fn owners(&self) -> Vec<Owner> {
        let mut owners: Vec<Owner> = self.read().filter_map(|line| owner(&line)).collect();
        owners.sort_unstable();
        owners.dedup();
        owners
    }

    /// At the top, where they go before any other entry for these names, and need no newline at the file's end.
    pub(super) fn add(&mut self, owner: Owner, addresses: &[IpAddr], names: &[String]) {
        let has_crlf =
            self.read().find(|line| line.ends_with('\n')).map_or(cfg!(windows), |line| line.ends_with("\r\n"));
        let ending = if has_crlf { "\r\n" } else { "\n" };
        // A comment comes first, because resolvers skip a line that starts with a byte order mark.
        let heading = "# For as long as a capture runs. After a crash: shadowtap doctor --fix".to_owned();
        let entries = names.iter().flat_map(|name| addresses.iter().map(move |address| format!("{address} {name}")));
        let lines = std::iter::once(heading).chain(entries);
        self.lines.splice(..0, lines.map(|line| self.encoding.write(&format!("{line} {MARK}{owner}{ending}"))));
    }

    pub(super) fn remove(&mut self, owners: &[Owner]) {
        self.lines.retain(|line| !owner(&self.encoding.read(line)).is_some_and(|owner| owners.contains(&owner)));
    }

    /// Whether that owner's lines are all there, with no other program's entry for the same name above them.
    pub(super) fn is_in_effect(&self, owner: Owner, addresses: &[IpAddr], names: &[String]) -> bool {
        let entries = self.entries();
        names.iter().all(|name| {
            let for_name = entries.iter().filter(|entry| entry.name == *name);
            let leading: Vec<&Entry> = for_name.take_while(|entry| entry.owner.is_some()).collect();
            addresses
                .iter()
                .all(|&address| leading.iter().any(|entry| entry.owner == Some(owner) && entry.address == address))
        })
    }

    fn read(&self) -> impl Iterator<Item = String> {
        self.lines.iter().map(|line| self.encoding.read(line))
    }
}

fn owner(line: &str) -> Option<Owner> {
    line.trim_end().rsplit_once(MARK)?.1.parse().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn with_ours(original: &[u8], owner: Owner) -> Vec<u8> {
        let mut text = Text::new(original);
        text.add(owner, &[[127, 0, 0, 1].into()], &["game.test".into()]);
        text.bytes(0)
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_other_byte_is_kept(
            start in prop::sample::select(vec![&b""[..], b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"]),
            rest in prop::collection::vec(prop_oneof![any::<u8>(), Just(b'\n'), Just(b'\r'), Just(0)], 0..200),
        ) {
            let original = [start, &rest].concat();
            let mut text = Text::new(&with_ours(&with_ours(&original, 1), 2));
            prop_assert_eq!(text.owners(), [1, 2]);
            text.remove(&[1]);
            prop_assert_eq!(text.bytes(0), with_ours(&original, 2));
            text.remove(&[2]);
            prop_assert_eq!(text.bytes(0), original);
        }
    }

    #[test]
    fn entries_read_alike_in_each_encoding() {
        let text = "\u{feff}::ffff:192.0.2.7\tGame.Test. cdn.test # 上 shadowtap 5\r\n\r\n#192.0.2.8 game.test";
        let utf16 = |unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
        for bytes in [text.as_bytes().to_vec(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            let entry =
                |address: [u8; 4], name: &str, owner| Entry { address: address.into(), name: name.into(), owner };
            let text = Text::new(&with_ours(&bytes, 9));
            let theirs = |name| entry([192, 0, 2, 7], name, None);
            assert_eq!(
                text.entries(),
                [entry([127, 0, 0, 1], "game.test", Some(9)), theirs("game.test"), theirs("cdn.test")]
            );
            assert!(text.read().take(2).all(|line| line.ends_with("9\r\n")));
        }
    }
}
