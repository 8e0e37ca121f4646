//! Decodes HPACK header blocks (RFC 7541), and encodes fields without compression.
//!
//! The crates that decode whole blocks allocate for every field, and the best known one builds its Huffman table anew
//! for every string. So only the Huffman code comes from a crate.

use std::collections::VecDeque;

use httlib_huffman::DecoderSpeed;

use crate::model::limits;

const DEFAULT_TABLE_BYTES: usize = 4096;

/// What each entry counts towards the size of a table, besides its name and value.
const ENTRY_OVERHEAD_BYTES: usize = 32;

/// The first bits of each kind of instruction.
const INDEXED: u8 = 0x80;
const LITERAL_TO_INDEX: u8 = 0x40;
const TABLE_SIZE: u8 = 0x20;
const LITERAL: u8 = 0x00;

/// The bit before a string's length that marks it as Huffman-coded.
const HUFFMAN: u8 = 0x80;

const CUT_SHORT: &str = "a header block ends in the middle of a field";

/// The instruction that empties the receiver's table. Any table size that the receiver may have asked for allows it.
pub(super) const EMPTY_TABLE: u8 = TABLE_SIZE;

#[rustfmt::skip]
const STATIC_TABLE: [(&str, &str); 61] = [
    (":authority", ""), (":method", "GET"), (":method", "POST"), (":path", "/"), (":path", "/index.html"),
    (":scheme", "http"), (":scheme", "https"), (":status", "200"), (":status", "204"), (":status", "206"),
    (":status", "304"), (":status", "400"), (":status", "404"), (":status", "500"), ("accept-charset", ""),
    ("accept-encoding", "gzip, deflate"), ("accept-language", ""), ("accept-ranges", ""), ("accept", ""),
    ("access-control-allow-origin", ""), ("age", ""), ("allow", ""), ("authorization", ""), ("cache-control", ""),
    ("content-disposition", ""), ("content-encoding", ""), ("content-language", ""), ("content-length", ""),
    ("content-location", ""), ("content-range", ""), ("content-type", ""), ("cookie", ""), ("date", ""), ("etag", ""),
    ("expect", ""), ("expires", ""), ("from", ""), ("host", ""), ("if-match", ""), ("if-modified-since", ""),
    ("if-none-match", ""), ("if-range", ""), ("if-unmodified-since", ""), ("last-modified", ""), ("link", ""),
    ("location", ""), ("max-forwards", ""), ("proxy-authenticate", ""), ("proxy-authorization", ""), ("range", ""),
    ("referer", ""), ("refresh", ""), ("retry-after", ""), ("server", ""), ("set-cookie", ""),
    ("strict-transport-security", ""), ("transfer-encoding", ""), ("user-agent", ""), ("vary", ""), ("via", ""),
    ("www-authenticate", ""),
];

/// Decodes the header blocks of one direction, which it must be given in order.
pub(super) struct HpackDecoder {
    /// The dynamic table, newest entry first.
    entries: VecDeque<Entry>,
    table_bytes: usize,
    max_table_bytes: usize,
}

/// A field's name and then its value, in one allocation.
struct Entry {
    bytes: Box<[u8]>,
    name_length: usize,
}

impl Default for HpackDecoder {
    fn default() -> Self {
        Self { entries: VecDeque::new(), table_bytes: 0, max_table_bytes: DEFAULT_TABLE_BYTES }
    }
}

impl HpackDecoder {
    /// Calls `visit` with the name and value of each field in `block`. `scratch` is working memory.
    pub(super) fn decode(
        &mut self,
        mut block: &[u8],
        scratch: &mut Vec<u8>,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<(), String>,
    ) -> Result<(), String> {
        while let Some(&first) = block.first() {
            if first & INDEXED != 0 {
                let (name, value) = self.field(read_integer(&mut block, 7)?)?;
                visit(name, value)?;
            } else if first & LITERAL_TO_INDEX != 0 {
                let name_length = self.read_literal(&mut block, 6, scratch)?;
                visit(&scratch[..name_length], &scratch[name_length..])?;
                self.table_bytes += scratch.len() + ENTRY_OVERHEAD_BYTES;
                self.entries.push_front(Entry { bytes: scratch.as_slice().into(), name_length });
                self.evict();
            } else if first & TABLE_SIZE != 0 {
                self.resize(read_integer(&mut block, 5)?)?;
            } else {
                let name_length = self.read_literal(&mut block, 4, scratch)?;
                visit(&scratch[..name_length], &scratch[name_length..])?;
            }
        }
        Ok(())
    }

    /// Replaces `field` with a literal's name and then its value. Returns the length of the name.
    fn read_literal(&self, block: &mut &[u8], prefix_bits: u32, field: &mut Vec<u8>) -> Result<usize, String> {
        field.clear();
        match read_integer(block, prefix_bits)? {
            0 => read_string(block, field)?,
            index => field.extend_from_slice(self.field(index)?.0),
        }
        let name_length = field.len();
        read_string(block, field)?;
        Ok(name_length)
    }

    fn field(&self, index: usize) -> Result<(&[u8], &[u8]), &'static str> {
        const UNKNOWN: &str = "a header block refers to a field that is not in its table";

        let position = index.checked_sub(1).ok_or(UNKNOWN)?;
        if let Some((name, value)) = STATIC_TABLE.get(position) {
            return Ok((name.as_bytes(), value.as_bytes()));
        }
        let entry = self.entries.get(position - STATIC_TABLE.len()).ok_or(UNKNOWN)?;
        Ok(entry.bytes.split_at(entry.name_length))
    }

    fn resize(&mut self, max_table_bytes: usize) -> Result<(), String> {
        if max_table_bytes > limits::MAX_HEADER_TABLE_BYTES {
            return Err(format!(
                "its header table is larger than the limit of {} KiB",
                limits::MAX_HEADER_TABLE_BYTES >> 10
            ));
        }
        self.max_table_bytes = max_table_bytes;
        self.evict();
        Ok(())
    }

    fn evict(&mut self) {
        while self.table_bytes > self.max_table_bytes
            && let Some(oldest) = self.entries.pop_back()
        {
            self.table_bytes -= oldest.bytes.len() + ENTRY_OVERHEAD_BYTES;
        }
    }
}

/// Reads an integer that starts in the low `prefix_bits` of the next byte.
fn read_integer(block: &mut &[u8], prefix_bits: u32) -> Result<usize, &'static str> {
    let prefix_max = (1 << prefix_bits) - 1;
    let mut value = usize::from(*block.split_off_first().ok_or(CUT_SHORT)?) & prefix_max;
    if value < prefix_max {
        return Ok(value);
    }
    for shift in [0, 7, 14, 21] {
        let byte = *block.split_off_first().ok_or(CUT_SHORT)?;
        value += usize::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Ok(value);
        }
    }
    Err("a number in a header block is too large")
}

/// Appends the next string of `block` to `out`.
fn read_string(block: &mut &[u8], out: &mut Vec<u8>) -> Result<(), &'static str> {
    let is_huffman = block.first().is_some_and(|first| first & HUFFMAN != 0);
    let length = read_integer(block, 7)?;
    let bytes = block.split_off(..length).ok_or(CUT_SHORT)?;
    if is_huffman {
        return httlib_huffman::decode(bytes, out, DecoderSpeed::FiveBits)
            .map_err(|_| "a header's Huffman code is broken");
    }
    out.extend_from_slice(bytes);
    Ok(())
}

/// Appends a field that neither uses nor changes the receiver's table, so that blocks can be sent in any order.
pub(super) fn encode_field(block: &mut Vec<u8>, name: &[u8], value: &[u8]) {
    block.push(LITERAL);
    write_length(block, name.len());
    block.extend(name.iter().map(u8::to_ascii_lowercase));
    write_length(block, value.len());
    block.extend_from_slice(value);
}

/// Appends the length of a string that is not Huffman-coded.
fn write_length(block: &mut Vec<u8>, length: usize) {
    const PREFIX_MAX: usize = 0x7f;

    block.push(length.min(PREFIX_MAX) as u8);
    let Some(mut rest) = length.checked_sub(PREFIX_MAX) else { return };
    while rest >= 0x80 {
        block.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    block.push(rest as u8);
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;
    use crate::testing::seeded;

    type Fields = Vec<(Vec<u8>, Vec<u8>)>;

    fn decode(decoder: &mut HpackDecoder, block: &[u8]) -> Result<Fields, String> {
        let mut fields = Vec::new();
        decoder.decode(block, &mut Vec::new(), |name, value| {
            fields.push((name.to_vec(), value.to_vec()));
            Ok(())
        })?;
        Ok(fields)
    }

    #[test]
    fn the_static_table_is_that_of_another_decoder() {
        let block: Vec<u8> = (1..=61).map(|index| INDEXED | index).collect();
        let mut expected = loona_hpack::Decoder::new().decode(&block).unwrap();
        // That decoder misspells the name of entry 15 in some versions.
        expected[14].0 = b"accept-charset".to_vec();
        assert_eq!(decode(&mut HpackDecoder::default(), &block).unwrap(), expected);
    }

    #[test]
    fn a_table_past_the_limit_is_refused() {
        let error = decode(&mut HpackDecoder::default(), b"\x3f\xff\xff\x7f").unwrap_err();
        assert_eq!(error, "its header table is larger than the limit of 1024 KiB");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn reads_what_another_encoder_writes(blocks in vec(vec(("[a-c]{1,2}", "[xy]{0,2}|z{900}"), 0..12), 1..8)) {
            let mut encoder = loona_hpack::Encoder::new();
            let mut decoder = HpackDecoder::default();
            for fields in blocks {
                let fields: Fields = fields.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
                let block = encoder.encode(fields.iter().map(|(name, value)| (&name[..], &value[..])));
                prop_assert_eq!(decode(&mut decoder, &block).unwrap(), fields);
            }
        }

        #[test]
        fn another_decoder_reads_what_is_written(value in vec(any::<u8>(), 0..400)) {
            let mut block = vec![EMPTY_TABLE];
            encode_field(&mut block, b"Name", &value);
            prop_assert_eq!(loona_hpack::Decoder::new().decode(&block).unwrap(), [(b"name".to_vec(), value)]);
        }

        #[test]
        fn every_huffman_string_is_read(values in vec(prop_oneof![vec(any::<u8>(), 0..9), vec(b' '..=b'z', 0..40)], 50)) {
            for value in values {
                let mut coded = Vec::new();
                httlib_huffman::encode(&value, &mut coded).unwrap();
                let block = [&[LITERAL | 1, HUFFMAN | coded.len() as u8], &coded[..]].concat();
                prop_assert_eq!(decode(&mut HpackDecoder::default(), &block).unwrap(), [(b":authority".to_vec(), value)]);
            }
        }

        #[test]
        fn any_bytes_leave_the_table_within_its_size(block in vec(any::<u8>(), 0..200)) {
            let mut decoder = HpackDecoder::default();
            let _ = decode(&mut decoder, &block);
            prop_assert!(decoder.table_bytes <= decoder.max_table_bytes);
        }
    }
}
