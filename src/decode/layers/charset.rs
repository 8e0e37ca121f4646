//! Converts text to and from UTF-8, where it declares another encoding: by a byte order mark, in its media type, or in
//! its XML declaration.

use std::borrow::Cow;

use bytes::Bytes;
use encoding_rs::{Encoding, ISO_2022_JP, UTF_8, UTF_16BE, UTF_16LE};
use foldhash::HashMap;

use super::{LayerTrace, binary_detection::has_binary_controls};
use crate::{
    decode::DecodeError,
    model::{Layer, MediaType},
};

/// The longest code for one character, in any encoding that is compatible with ASCII.
const MAX_CODE_BYTES: usize = 4;

/// Each encoding's labels that PHP, Java, .NET and Python write but the web's standard lacks, without `-` and `_`.
const OTHER_LABELS: [(&str, &[&str]); 8] = [
    ("shift_jis", &["cp932", "windows932", "shiftjis", "sjiswin", "cp943", "cp943c", "xmscp932"]),
    ("euc-jp", &["eucjp", "eucjpwin", "eucjpms", "cp51932", "ujis"]),
    ("iso-2022-jp", &["iso2022jp", "jis", "cp50220", "cp50221"]),
    ("gbk", &["cp936", "ms936", "windows936", "euccn"]),
    ("euc-kr", &["cp949", "ms949", "xwindows949", "uhc", "euckr"]),
    ("big5", &["cp950", "ms950", "windows950", "xwindows950", "big5"]),
    ("windows-874", &["cp874", "ms874", "tis620"]),
    ("windows-1252", &["latin1", "iso88591", "88591"]),
];

/// Returns the payload as UTF-8 if it is text in another declared encoding, and otherwise unchanged.
pub fn decode(payload: Bytes, content_type: &str, trace: &mut LayerTrace) -> Bytes {
    match transcode(&payload, content_type, trace) {
        Some(text) => text.into(),
        None => payload,
    }
}

/// Converts a payload to UTF-8, and pushes the charset layer. Returns `None` if it is not text in another encoding.
pub(super) fn transcode(payload: &[u8], content_type: &str, trace: &mut LayerTrace) -> Option<String> {
    let (text, _) = detect_and_decode(payload, content_type)?;
    trace.push(Layer::Charset, text.as_bytes());
    Some(text)
}

/// Returns a payload's text and its encoding, or `None` if it is not text in a declared encoding other than UTF-8.
pub(super) fn detect_and_decode(payload: &[u8], content_type: &str) -> Option<(String, &'static Encoding)> {
    let named = from_media_type(content_type);
    // The media type outranks the XML declaration, unless the payload proves it wrong.
    let in_xml = from_xml_declaration(payload).filter(|_| named != Some(UTF_8) || str::from_utf8(payload).is_err());
    let declared = [detect_utf16(payload, content_type), named, in_xml];
    declared.into_iter().flatten().find_map(|encoding| Some((decode_as(payload, encoding)?, encoding)))
}

/// Decodes `bytes` in that encoding. Returns `None` if they are not text in it, or are better read as UTF-8.
pub(super) fn decode_as(bytes: &[u8], encoding: &'static Encoding) -> Option<String> {
    if encoding == UTF_8 || is_mislabelled_utf8(bytes, encoding) {
        return None;
    }
    let text = encoding.decode_without_bom_handling_and_without_replacement(bytes)?;
    if has_binary_controls(text.as_bytes()) { None } else { Some(text.into_owned()) }
}

/// Whether bytes that are labelled with `encoding` are really UTF-8. Servers send UTF-8 under their framework's default
/// label, so valid UTF-8 is taken as such, unless it is likely to be valid by chance.
fn is_mislabelled_utf8(bytes: &[u8], encoding: &'static Encoding) -> bool {
    let Ok(text) = str::from_utf8(bytes) else { return false };
    if is_utf16(encoding) {
        !text.contains('\0')
    } else if encoding == ISO_2022_JP {
        !text.contains('\x1b')
    } else {
        // One character of GBK or EUC-JP is often a two-byte sequence of UTF-8. Real CJK text has three-byte ones.
        encoding.is_single_byte() || text.is_ascii() || text.chars().any(|character| character.len_utf8() > 2)
    }
}

/// Encodes `text` in the encoding of the payload `original` that it replaces, or else in the one declared for it.
pub(crate) fn encode(text: String, original: &[u8], content_type: &str) -> Result<Vec<u8>, DecodeError> {
    let named = from_media_type(content_type);
    let encoding = match detect_and_decode(original, content_type) {
        Some((old, _)) if old == text => return Ok(original.to_vec()),
        Some((_, encoding)) if is_utf16(encoding) || Some(encoding) == named => Some(encoding),
        Some(_) => from_xml_declaration(text.as_bytes()),
        None if shows_utf8(original, named) => None,
        None => named.or_else(|| from_xml_declaration(text.as_bytes())),
    };
    match encoding {
        Some(encoding) => encode_as(&text, encoding, original),
        None => Ok(text.into_bytes()),
    }
}

/// Whether a payload that was not read in its named encoding proves that its sender writes UTF-8.
fn shows_utf8(payload: &[u8], named: Option<&'static Encoding>) -> bool {
    let tells_apart = !payload.is_ascii() || (!payload.is_empty() && named.is_some_and(is_utf16));
    tells_apart && str::from_utf8(payload).is_ok()
}

/// Encodes `text` in that encoding. A character that `original` has keeps the code that it has there.
pub(super) fn encode_as(text: &str, encoding: &'static Encoding, original: &[u8]) -> Result<Vec<u8>, DecodeError> {
    if is_utf16(encoding) {
        let to_bytes = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        return Ok(text.encode_utf16().flat_map(to_bytes).collect());
    }
    let codes = unusual_codes(original, encoding);
    let mut bytes = Vec::with_capacity(text.len());
    let mut start = 0;
    for (position, character) in text.char_indices() {
        if let Some(code) = codes.get(&character) {
            bytes.extend_from_slice(&encode_exactly(&text[start..position], encoding)?);
            bytes.extend_from_slice(code);
            start = position + character.len_utf8();
        }
    }
    bytes.extend_from_slice(&encode_exactly(&text[start..], encoding)?);
    Ok(bytes)
}

/// Encodes `text`, or fails if it would not decode the same. The encoder itself replaces what it cannot hold, and some
/// characters with look-alikes.
fn encode_exactly<'a>(text: &'a str, encoding: &'static Encoding) -> Result<Cow<'a, [u8]>, DecodeError> {
    let round_trips = |text: &str, bytes: &[u8]| encoding.decode_without_bom_handling(bytes).0 == text;
    let bytes = encoding.encode(text).0;
    if round_trips(text, &bytes) {
        return Ok(bytes);
    }
    let mut characters = text.split_inclusive(|_| true);
    let refused = characters.find(|character| !round_trips(character, &encoding.encode(character).0));
    Err(DecodeError::new(Layer::Charset, format!("{} cannot hold {:?}", encoding.name(), refused.unwrap_or(text))))
}

/// Returns the codes in `original` of characters that the encoder would write differently, or not at all. CP932 has two
/// codes for some kanji, and a range for a game's own symbols.
fn unusual_codes<'a>(original: &'a [u8], encoding: &'static Encoding) -> HashMap<char, &'a [u8]> {
    let mut codes = HashMap::default();
    let Some(text) = decode_as(original, encoding).filter(|_| encoding.is_ascii_compatible()) else { return codes };
    if encoding.encode(&text).0 == original {
        return codes;
    }
    let mut rest = original;
    while !rest.is_empty() {
        let decoded = |length: usize| {
            let code = rest.get(..length)?;
            Some((code, encoding.decode_without_bom_handling_and_without_replacement(code)?))
        };
        let Some((code, text)) = (1..=MAX_CODE_BYTES).find_map(decoded) else { break };
        if let Ok(character) = text.parse()
            && encoding.encode(&text).0 != code
        {
            codes.insert(character, code);
        }
        rest = &rest[code.len()..];
    }
    codes
}

fn is_utf16(encoding: &'static Encoding) -> bool {
    encoding == UTF_16LE || encoding == UTF_16BE
}

/// Returns UTF-16 in the byte order that the payload's start shows, or `None` if it shows none.
fn detect_utf16(payload: &[u8], content_type: &str) -> Option<&'static Encoding> {
    match Encoding::for_bom(payload) {
        // Two bytes are too little to overrule a media type.
        Some((encoding, _)) if is_utf16(encoding) && is_text_media(content_type) => Some(encoding),
        _ if payload.starts_with(&[0]) && from_media_type(content_type).is_some_and(is_utf16) => Some(UTF_16BE),
        _ => None,
    }
}

fn is_text_media(content_type: &str) -> bool {
    let media = MediaType::new(content_type).essence().to_ascii_lowercase();
    ["text/", "json", "xml", "javascript", "urlencoded"].iter().any(|kind| media.contains(kind))
}

/// Returns the encoding that a media type's `charset` names. Some servers give images one too, so only text counts.
pub(super) fn from_media_type(content_type: &str) -> Option<&'static Encoding> {
    let label = MediaType::new(content_type).parameter("charset")?;
    from_label(label.trim_matches('\'')).filter(|_| is_text_media(content_type))
}

/// Returns the encoding that the payload's XML declaration names, if it has one.
fn from_xml_declaration(payload: &[u8]) -> Option<&'static Encoding> {
    let rest = payload.trim_ascii_start().strip_prefix(b"<?xml")?;
    let declaration = str::from_utf8(&rest[..memchr::memchr(b'>', rest)?]).ok()?;
    let label = declaration.split_once("encoding")?.1.split(['"', '\'']).nth(1)?;
    // .NET declares UTF-16 in text that it then sends as UTF-8. In real UTF-16 this declaration would not be found.
    from_label(label).filter(|&encoding| !is_utf16(encoding))
}

fn from_label(label: &str) -> Option<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes()).or_else(|| {
        let folded = label.replace(['-', '_'], "").to_ascii_lowercase();
        let (standard, _) = OTHER_LABELS.iter().find(|(_, labels)| labels.contains(&folded.as_str()))?;
        Encoding::for_label(standard.as_bytes())
    })
}
