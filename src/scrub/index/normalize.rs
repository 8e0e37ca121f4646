//! Undoes a text's escapes or removes its separators, so that a secret which is spelled another way can be found in it.

use std::{borrow::Cow, ops::Range};

/// How many layers of escapes within escapes a search undoes.
pub(super) const MAX_ESCAPE_DEPTH: usize = 4;

/// The most bytes that an entity has after its `&`, with its semicolon.
const MAX_ENTITY_BYTES: usize = 10;

/// HTML's names for the characters from U+00A0 to U+00FF, in order.
const LATIN_1_ENTITIES: &str = "nbsp iexcl cent pound curren yen brvbar sect uml copy ordf laquo not shy reg macr deg plusmn sup2
    sup3 acute micro para middot cedil sup1 ordm raquo frac14 frac12 frac34 iquest Agrave Aacute Acirc Atilde Auml Aring
    AElig Ccedil Egrave Eacute Ecirc Euml Igrave Iacute Icirc Iuml ETH Ntilde Ograve Oacute Ocirc Otilde Ouml times Oslash
    Ugrave Uacute Ucirc Uuml Yacute THORN szlig agrave aacute acirc atilde auml aring aelig ccedil egrave eacute ecirc euml
    igrave iacute icirc iuml eth ntilde ograve oacute ocirc otilde ouml divide oslash ugrave uacute ucirc uuml yacute thorn
    yuml";

/// A changed copy of a source text, which can map its positions back to the source.
pub(crate) struct NormalizedText {
    pub(crate) text: String,
    edits: Vec<AppliedEdit>,
}

/// One place where a [`NormalizedText`] differs from its source.
struct AppliedEdit {
    /// Where the replacement is in the normalized text.
    span: Range<u32>,
    /// Where the replaced part ends in the source.
    source_end: u32,
}

/// What to put in place of the first bytes of a text.
struct Substitution {
    source_length: usize,
    /// `None` removes the bytes.
    character: Option<char>,
}

impl Substitution {
    fn new(source_length: usize, character: char) -> Self {
        Self { source_length, character: Some(character) }
    }
}

impl NormalizedText {
    /// Undoes one layer of URL, HTML and JSON escapes. Returns `None` if the text has none.
    pub(super) fn unescaped(source: &str) -> Option<Self> {
        Self::build(source, |byte| matches!(byte, b'%' | b'&' | b'\\' | b'+'), parse_escape)
    }

    /// Undoes XML and HTML entities. Returns `None` if the text has none.
    pub(crate) fn without_entities(source: &str) -> Option<Self> {
        Self::build(source, |byte| byte == b'&', parse_escape)
    }

    /// Removes separators, and lower-cases the letters outside ASCII. Returns `None` if that changes nothing.
    pub(super) fn without_separators(source: &str) -> Option<Self> {
        // Kana and kanji have no case, and are passed over by their first byte.
        let may_change = |byte| is_separator(byte) || matches!(byte, 0xc2..=0xd5 | 0xe1 | 0xe2 | 0xef);
        Self::build(source, may_change, |rest| {
            let first = rest.chars().next()?;
            if first.is_ascii() || first.is_whitespace() {
                return Some(Substitution { source_length: first.len_utf8(), character: None });
            }
            let lower = if first == 'ς' { 'σ' } else { first.to_lowercase().next()? };
            (lower != first).then(|| Substitution::new(first.len_utf8(), lower))
        })
    }

    /// Applies `substitute` at each byte for which `may_change` is true. It allocates only once something changes.
    fn build(
        source: &str,
        may_change: impl Fn(u8) -> bool,
        substitute: impl Fn(&str) -> Option<Substitution>,
    ) -> Option<Self> {
        let mut normalized = None;
        let mut copied_to = 0;
        for (position, byte) in source.bytes().enumerate() {
            if !may_change(byte) || position < copied_to {
                continue;
            }
            let Some(substitution) = substitute(&source[position..]) else { continue };

            let Self { text, edits } = normalized.get_or_insert_with(|| Self {
                text: String::with_capacity(source.len()),
                edits: Vec::with_capacity(8),
            });
            text.push_str(&source[copied_to..position]);
            let start = text.len() as u32;
            if let Some(character) = substitution.character {
                text.push(character);
            }
            copied_to = position + substitution.source_length;
            edits.push(AppliedEdit { span: start..text.len() as u32, source_end: copied_to as u32 });
        }

        let mut normalized = normalized?;
        normalized.text.push_str(&source[copied_to..]);
        Some(normalized)
    }

    /// Returns the span of the source that a span of the normalized text came from.
    pub(super) fn source_span(&self, span: Range<usize>) -> Range<usize> {
        let edits_before_start = self.edits.partition_point(|edit| edit.span.end as usize <= span.start);
        let edits_before_end = self.edits.partition_point(|edit| (edit.span.start as usize) < span.end);
        self.source_position(span.start, edits_before_start)..self.source_position(span.end, edits_before_end)
    }

    fn source_position(&self, position: usize, earlier_edits: usize) -> usize {
        match self.edits[..earlier_edits].last() {
            Some(edit) => edit.source_end as usize + position - edit.span.end as usize,
            None => position,
        }
    }
}

/// Whether a byte is white space or punctuation that people put between the parts of an id or a name.
pub(super) fn is_separator(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n' | b'+' | b',' | b'-' | b'.' | b'/' | b':' | b'_')
}

/// Returns the text of [`NormalizedText::without_separators`], for a caller that needs no positions.
pub(super) fn without_separators(text: &str) -> Cow<'_, str> {
    NormalizedText::without_separators(text).map_or(text.into(), |normalized| normalized.text.into())
}

/// Parses the escape at the start of a text. Returns `None` if there is no valid one.
fn parse_escape(text: &str) -> Option<Substitution> {
    match text.as_bytes() {
        [b'+', ..] => Some(Substitution::new(1, ' ')),
        [b'%' | b'\\', b'u', ..] => {
            let character = char::decode_utf16(parse_hex_escapes(text, &text[..2], 4)).next()?.ok()?;
            Some(Substitution::new("%u0000".len() * character.len_utf16(), character))
        }
        [b'%', ..] => parse_escaped_utf8(text, "%"),
        [b'\\', b'x', ..] => parse_escaped_utf8(text, "\\x"),
        [b'\\', b'n' | b'r' | b't', ..] => Some(Substitution::new(2, ' ')),
        [b'\\', byte, ..] if byte.is_ascii_punctuation() => Some(Substitution::new(2, char::from(*byte))),
        [b'&', rest @ ..] => {
            let name_length = rest.iter().take(MAX_ENTITY_BYTES).position(|&byte| byte == b';')?;
            Some(Substitution::new(name_length + "&;".len(), entity_character(&text[1..=name_length])?))
        }
        _ => None,
    }
}

/// Yields the numbers of consecutive escapes such as `%41%42`, each of which is `prefix` and so many hex digits.
fn parse_hex_escapes(mut text: &str, prefix: &str, digits: usize) -> impl Iterator<Item = u16> {
    std::iter::from_fn(move || {
        let (number, rest) = text.strip_prefix(prefix)?.split_at_checked(digits)?;
        text = rest;
        u16::from_str_radix(number, 16).ok().filter(|_| !number.starts_with('+'))
    })
}

/// Parses one character whose UTF-8 bytes are each written as `prefix` and two hex digits.
fn parse_escaped_utf8(text: &str, prefix: &str) -> Option<Substitution> {
    // 0xff is never valid in UTF-8, so the bytes that no escape fills in cannot complete a character.
    let mut bytes = [0xff; 4];
    for (byte, number) in bytes.iter_mut().zip(parse_hex_escapes(text, prefix, 2)) {
        *byte = number as u8;
    }
    let character = bytes.utf8_chunks().next()?.valid().chars().next()?;
    Some(Substitution::new((prefix.len() + 2) * character.len_utf8(), character))
}

/// Returns the character of an entity, given what stands between its `&` and its semicolon.
fn entity_character(name: &str) -> Option<char> {
    if let Some(number) = name.strip_prefix('#') {
        let (digits, radix) = number.strip_prefix(['x', 'X']).map_or((number, 10), |digits| (digits, 16));
        return char::from_u32(u32::from_str_radix(digits, radix).ok()?);
    }
    match name {
        "amp" => Some('&'),
        "lt" => Some('<'),
        "gt" => Some('>'),
        "quot" => Some('"'),
        "apos" => Some('\''),
        _ => {
            let mut entities = LATIN_1_ENTITIES.split_ascii_whitespace().zip('\u{a0}'..);
            entities.find(|(known, _)| *known == name).map(|(_, character)| character)
        }
    }
}
