//! Reads and writes the binary header of a TCP frame: a list of fields, of which one may give the frame's length.

use std::str::FromStr;

use crate::model::{Json, JsonRef, text};

/// The name of the field that gives the payload's length.
const LENGTH: &str = "length";

/// The most bytes that a header may have.
pub(super) const MAX_HEADER_BYTES: usize = 256;

/// The most bytes of a varint, which are enough for 64 bits.
const MAX_VARINT_BYTES: usize = 10;

/// One field of a header, written `name:type`.
#[derive(Clone, Debug)]
pub struct HeaderField {
    name: String,
    field_type: FieldType,
}

#[derive(Clone, Copy, Debug)]
enum FieldType {
    /// An unsigned number of this many bytes, with the highest first.
    BigEndian(usize),
    /// An unsigned number of this many bytes, with the lowest first.
    LittleEndian(usize),
    /// An unsigned number in groups of seven bits, with the lowest first, as protobuf writes it.
    Varint,
    /// This many bytes, which a body shows as hex.
    Bytes(usize),
}

const NUMBER_TYPES: &[(&str, FieldType)] = &[
    ("u8", FieldType::BigEndian(1)),
    ("u16be", FieldType::BigEndian(2)),
    ("u16le", FieldType::LittleEndian(2)),
    ("u24be", FieldType::BigEndian(3)),
    ("u24le", FieldType::LittleEndian(3)),
    ("u32be", FieldType::BigEndian(4)),
    ("u32le", FieldType::LittleEndian(4)),
    ("u64be", FieldType::BigEndian(8)),
    ("u64le", FieldType::LittleEndian(8)),
    ("varint", FieldType::Varint),
];

impl FromStr for HeaderField {
    type Err = String;

    fn from_str(spec: &str) -> Result<Self, String> {
        let Some((name, type_name)) = spec.split_once(':').filter(|(name, _)| !name.trim().is_empty()) else {
            return Err("a field is its name, a colon and its type, such as \"length:u32le\"".into());
        };
        let type_name = type_name.trim().to_ascii_lowercase();
        let field_type = match type_name.strip_prefix("bytes").map(str::parse) {
            Some(Ok(count @ 1..=MAX_HEADER_BYTES)) => FieldType::Bytes(count),
            Some(_) => return Err(format!("bytes needs a count from 1 to {MAX_HEADER_BYTES}, as in bytes4")),
            None if matches!(type_name.as_str(), "u16" | "u24" | "u32" | "u64") => {
                return Err(format!("{type_name} needs a byte order: {type_name}be or {type_name}le"));
            }
            None => text::parse_choice("type", &type_name, NUMBER_TYPES)?,
        };
        Ok(Self { name: name.trim().into(), field_type })
    }
}

impl HeaderField {
    /// Splits the field's bytes from the start of `bytes`.
    fn split<'a>(&self, bytes: &'a [u8]) -> Result<(&'a [u8], &'a [u8]), HeaderError> {
        let width = match self.field_type {
            FieldType::BigEndian(width) | FieldType::LittleEndian(width) | FieldType::Bytes(width) => width,
            FieldType::Varint => match bytes.iter().take(MAX_VARINT_BYTES).position(|byte| byte & 0x80 == 0) {
                Some(last) => last + 1,
                None if bytes.len() < MAX_VARINT_BYTES => return Err(HeaderError::CutShort),
                None => return Err(HeaderError::EndlessVarint),
            },
        };
        bytes.split_at_checked(width).ok_or(HeaderError::CutShort)
    }

    /// Reads the number that the field's own bytes hold.
    fn read_number(&self, bytes: &[u8]) -> u64 {
        let append_byte = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
        match self.field_type {
            FieldType::BigEndian(_) | FieldType::Bytes(_) => bytes.iter().fold(0, append_byte),
            FieldType::LittleEndian(_) => bytes.iter().rev().fold(0, append_byte),
            FieldType::Varint => bytes.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)),
        }
    }

    /// Appends a number. Returns `None` if the field cannot hold it.
    fn write_number(&self, mut number: u64, out: &mut Vec<u8>) -> Option<()> {
        let needed_bytes = (u64::BITS - number.leading_zeros()).div_ceil(8) as usize;
        match self.field_type {
            FieldType::BigEndian(width) if needed_bytes <= width => out.extend(&number.to_be_bytes()[8 - width..]),
            FieldType::LittleEndian(width) if needed_bytes <= width => out.extend(&number.to_le_bytes()[..width]),
            FieldType::Varint => {
                while number >= 0x80 {
                    out.push(number as u8 | 0x80);
                    number >>= 7;
                }
                out.push(number as u8);
            }
            _ => return None,
        }
        Some(())
    }

    /// Appends the field's value in a body. Returns `None` if the field cannot hold it.
    fn write_value(&self, value: JsonRef, out: &mut Vec<u8>) -> Option<()> {
        let text = value.scalar_text()?;
        let FieldType::Bytes(count) = self.field_type else { return self.write_number(text.parse().ok()?, out) };
        out.extend(hex::decode(&*text).ok().filter(|bytes| bytes.len() == count)?);
        Some(())
    }

    fn max_bytes(&self) -> usize {
        match self.field_type {
            FieldType::BigEndian(width) | FieldType::LittleEndian(width) | FieldType::Bytes(width) => width,
            FieldType::Varint => MAX_VARINT_BYTES,
        }
    }
}

/// Why a header cannot be read or written.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum HeaderError {
    #[error("it ends inside its header")]
    CutShort,
    #[error("a varint in its header has more than {MAX_VARINT_BYTES} bytes")]
    EndlessVarint,
    #[error("its header gives the impossible length {0}")]
    ImpossibleLength(u64),
    #[error("its header promises {promised} bytes, and {found} came")]
    WrongLength { promised: usize, found: usize },
    #[error("the header's length field cannot hold a payload of {0} bytes")]
    UnfitLength(usize),
    #[error("the header's field {0} is missing from the body, or cannot hold its value")]
    UnfitValue(String),
}

/// The fields of a header, in their order. The default has none.
#[derive(Clone, Debug, Default)]
pub struct HeaderLayout {
    fields: Vec<HeaderField>,
    length_position: Option<usize>,
    /// What must be added to the length field to get the number of bytes after the header.
    adjustment: i64,
}

/// How long a frame's parts are, according to its header.
pub struct FrameSizes {
    pub header: usize,
    /// `None` if the header has no length field.
    pub payload: Option<usize>,
}

impl HeaderLayout {
    /// Builds a layout in which the field called `length`, plus `adjustment`, counts the bytes after the header.
    pub fn new(fields: Vec<HeaderField>, adjustment: i64) -> Result<Self, String> {
        if fields.iter().map(HeaderField::max_bytes).sum::<usize>() > MAX_HEADER_BYTES {
            return Err(format!("a header may have at most {MAX_HEADER_BYTES} bytes"));
        }
        for (position, field) in fields.iter().enumerate() {
            if fields[..position].iter().any(|earlier| earlier.name == field.name) {
                return Err(format!("two fields are called {}", field.name));
            }
            if field.name == LENGTH && matches!(field.field_type, FieldType::Bytes(_)) {
                return Err("the length must be a number, such as \"length:u32le\"".into());
            }
        }
        let length_position = fields.iter().position(|field| field.name == LENGTH);
        Ok(Self { fields, length_position, adjustment })
    }

    pub fn has_length(&self) -> bool {
        self.length_position.is_some()
    }

    /// The header's length, or `None` if it has a varint.
    pub(super) fn fixed_len(&self) -> Option<usize> {
        let has_varint = self.fields.iter().any(|field| matches!(field.field_type, FieldType::Varint));
        if has_varint { None } else { Some(self.fields.iter().map(HeaderField::max_bytes).sum()) }
    }

    /// The names of the fields that a body shows, which are all but the length.
    pub fn shown_names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|field| field.name.as_str()).filter(|&name| name != LENGTH)
    }

    /// Reads the sizes from the start of a frame, which need not be whole.
    pub fn sizes(&self, start: &[u8]) -> Result<FrameSizes, HeaderError> {
        let mut rest = start;
        let mut payload = None;
        for (position, field) in self.fields.iter().enumerate() {
            let bytes;
            (bytes, rest) = field.split(rest)?;
            if self.length_position == Some(position) {
                let stated = field.read_number(bytes);
                let adjusted = stated.checked_add_signed(self.adjustment).and_then(|size| u32::try_from(size).ok());
                payload = Some(adjusted.ok_or(HeaderError::ImpossibleLength(stated))? as usize);
            }
        }
        Ok(FrameSizes { header: start.len() - rest.len(), payload })
    }

    /// Splits a whole frame into its header and its payload.
    pub fn split<'a>(&self, frame: &'a [u8]) -> Result<(&'a [u8], &'a [u8]), HeaderError> {
        let sizes = self.sizes(frame)?;
        let (header, payload) = frame.split_at(sizes.header);
        match sizes.payload {
            Some(promised) if promised != payload.len() => {
                Err(HeaderError::WrongLength { promised, found: payload.len() })
            }
            _ => Ok((header, payload)),
        }
    }

    /// Returns the name and the value of each field of `header` that a body shows.
    pub fn read_values(&self, mut header: &[u8]) -> Result<Vec<(&str, Json)>, HeaderError> {
        let mut values = Vec::new();
        for (position, field) in self.fields.iter().enumerate() {
            let bytes;
            (bytes, header) = field.split(header)?;
            if matches!(field.field_type, FieldType::Bytes(_)) {
                values.push((field.name.as_str(), Json::from_serialize(&hex::encode(bytes))));
            } else if self.length_position != Some(position) {
                values.push((field.name.as_str(), Json::from_serialize(&field.read_number(bytes))));
            }
        }
        Ok(values)
    }

    /// Builds a frame whose header has the values of the object `body`, and the length of `payload`.
    pub fn frame_from_values(&self, body: JsonRef, payload: &[u8]) -> Result<Vec<u8>, HeaderError> {
        let mut frame = Vec::new();
        for (position, field) in self.fields.iter().enumerate() {
            if self.length_position == Some(position) {
                self.write_length(field, payload, &mut frame)?;
            } else if body.get(&field.name).and_then(|value| field.write_value(value, &mut frame)).is_none() {
                return Err(HeaderError::UnfitValue(field.name.clone()));
            }
        }
        frame.extend_from_slice(payload);
        Ok(frame)
    }

    /// Builds a frame whose header has the bytes of `header`, but for the length, which is that of `payload`.
    pub fn frame_from_header(&self, mut header: &[u8], payload: &[u8]) -> Result<Vec<u8>, HeaderError> {
        let mut frame = Vec::with_capacity(header.len() + payload.len());
        for (position, field) in self.fields.iter().enumerate() {
            let bytes;
            (bytes, header) = field.split(header)?;
            if self.length_position == Some(position) {
                self.write_length(field, payload, &mut frame)?;
            } else {
                frame.extend_from_slice(bytes);
            }
        }
        frame.extend_from_slice(payload);
        Ok(frame)
    }

    fn write_length(&self, field: &HeaderField, payload: &[u8], out: &mut Vec<u8>) -> Result<(), HeaderError> {
        let stated = u64::try_from(payload.len() as i128 - i128::from(self.adjustment)).ok();
        stated.and_then(|stated| field.write_number(stated, out)).ok_or(HeaderError::UnfitLength(payload.len()))
    }
}

#[cfg(test)]
impl HeaderLayout {
    /// Builds a layout from fields with spaces between them.
    pub(crate) fn parse(fields: &str, adjustment: i64) -> Self {
        Self::new(fields.split(' ').map(|field| field.parse().unwrap()).collect(), adjustment).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn each_type_has_its_known_bytes() {
        let layout = HeaderLayout::parse("magic:bytes2 a:u16be b:u24le length:u16le c:varint", -11);
        let frame = b"\xca\xfe\x01\x02\x03\x02\x01\x0d\x00\xac\x02hi";
        let (header, payload) = layout.split(frame).unwrap();
        let body = Json::object(layout.read_values(header).unwrap());
        assert_eq!((body.as_str(), payload), (r#"{"magic":"cafe","a":258,"b":66051,"c":300}"#, &b"hi"[..]));

        let longer = b"\xca\xfe\x01\x02\x03\x02\x01\x10\x00\xac\x02hello";
        assert_eq!(layout.frame_from_values(body.node(), b"hello").unwrap(), longer);
        assert_eq!(layout.frame_from_header(header, b"hello").unwrap(), longer);
    }

    #[test]
    fn what_does_not_fit_is_an_error() {
        let layout = HeaderLayout::parse("type:u8 length:u8", -2);
        assert_eq!(layout.split(b"\x01\x01"), Err(HeaderError::ImpossibleLength(1)));
        assert_eq!(layout.split(b"\x01\x05a"), Err(HeaderError::WrongLength { promised: 3, found: 1 }));
        assert_eq!(layout.frame_from_header(b"\x01\x02", &[0; 254]), Err(HeaderError::UnfitLength(254)));
        let body = Json::parse(r#"{"type":256}"#).unwrap();
        assert_eq!(layout.frame_from_values(body.node(), b""), Err(HeaderError::UnfitValue("type".into())));
        assert_eq!(HeaderLayout::parse("length:varint", 0).split(&[0xff; 10]), Err(HeaderError::EndlessVarint));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_number_comes_back_as_it_was_written(number in any::<u64>(), shift in 0..64, position in 0..NUMBER_TYPES.len()) {
            let field = HeaderField { name: "n".into(), field_type: NUMBER_TYPES[position].1 };
            let number = number >> shift;
            let mut bytes = Vec::new();
            if field.write_number(number, &mut bytes).is_some() {
                prop_assert_eq!(field.read_number(field.split(&bytes).unwrap().0), number);
            } else {
                prop_assert!(number >> (8 * field.max_bytes()) > 0);
            }
        }
    }
}
