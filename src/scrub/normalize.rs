//! Other readings of a text, in which a respelled secret shows plainly.

use std::{borrow::Cow, ops::Range};

/// Escapes within escapes are undone this deep, where text is searched.
pub(super) const MAX_ESCAPE_DEPTH: usize = 4;

/// HTML's names for U+00A0 to U+00FF.
const LATIN_1: &str = "nbsp iexcl cent pound curren yen brvbar sect uml copy ordf laquo not shy reg macr deg plusmn sup2
    sup3 acute micro para middot cedil sup1 ordm raquo frac14 frac12 frac34 iquest Agrave Aacute Acirc Atilde Auml Aring
    AElig Ccedil Egrave Eacute Ecirc Euml Igrave Iacute Icirc Iuml ETH Ntilde Ograve Oacute Ocirc Otilde Ouml times Oslash
    Ugrave Uacute Ucirc Uuml Yacute THORN szlig agrave aacute acirc atilde auml aring aelig ccedil egrave eacute ecirc euml
    igrave iacute icirc iuml eth ntilde ograve oacute ocirc otilde ouml divide oslash ugrave uacute ucirc uuml yacute thorn
    yuml";

/// A changed copy of a text, which knows where each part came from.
pub(super) struct NormalizedText {
    pub(super) text: String,
    edits: Vec<Edit>,
}

struct Edit {
    read: Range<u32>,
    source_end: u32,
}

impl NormalizedText {
    /// With one layer of a URL's, HTML's and JSON's escapes undone, if it has any.
    pub(super) fn unescaped(source: &str) -> Option<Self> {
        let step = |rest: &str| unescape(rest).map(|(length, found)| (length, Some(found)));
        Self::of(source, |byte| matches!(byte, b'%' | b'&' | b'\\' | b'+'), step)
    }

    /// With XML's and HTML's entities undone, if it has any.
    pub(super) fn without_entities(source: &str) -> Option<Self> {
        Self::of(source, |byte| byte == b'&', |rest| unescape(rest).map(|(length, found)| (length, Some(found))))
    }

    /// Without separators, and with letters beyond ASCII in lower case, if that changes anything.
    pub(super) fn bare(source: &str) -> Option<Self> {
        // Kana and kanji have no case, and are passed over by their first byte.
        let may_change = |byte| is_separator(byte) || matches!(byte, 0xc2..=0xd5 | 0xe1 | 0xe2 | 0xef);
        Self::of(source, may_change, |rest| {
            let found = rest.chars().next()?;
            if found.is_ascii() || found.is_whitespace() {
                return Some((found.len_utf8(), None));
            }
            let lower = if found == 'ς' { 'σ' } else { found.to_lowercase().next()? };
            (lower != found).then_some((found.len_utf8(), Some(lower)))
        })
    }

    /// `step` says how many bytes at the start of a text stand for which character.
    fn of(
        source: &str,
        may_change: impl Fn(u8) -> bool,
        step: impl Fn(&str) -> Option<(usize, Option<char>)>,
    ) -> Option<Self> {
        let (mut reading, mut copied) = (None, 0);
        for (at, _) in source.bytes().enumerate().filter(|&(_, byte)| may_change(byte)) {
            let Some((length, new)) = (at >= copied).then(|| step(&source[at..])).flatten() else { continue };
            let Self { text, edits } = reading.get_or_insert_with(|| Self {
                text: String::with_capacity(source.len()),
                edits: Vec::with_capacity(8),
            });
            text.push_str(&source[copied..at]);
            let start = text.len() as u32;
            text.extend(new);
            copied = at + length;
            edits.push(Edit { read: start..text.len() as u32, source_end: copied as u32 });
        }
        reading.as_mut()?.text.push_str(&source[copied..]);
        reading
    }

    /// Where that part of the reading is spelled.
    pub(super) fn source(&self, part: Range<usize>) -> Range<usize> {
        let after = |edits: usize, at: usize| {
            self.edits[..edits].last().map_or(at, |edit| edit.source_end as usize + at - edit.read.end as usize)
        };
        let start = after(self.edits.partition_point(|edit| edit.read.end as usize <= part.start), part.start);
        start..after(self.edits.partition_point(|edit| (edit.read.start as usize) < part.end), part.end)
    }
}

pub(super) fn is_separator(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n' | b'+' | b',' | b'-' | b'.' | b'/' | b':' | b'_')
}

pub(super) fn bare(text: &str) -> Cow<'_, str> {
    NormalizedText::bare(text).map_or(text.into(), |reading| reading.text.into())
}

/// The length of the escape that starts the text, and what it stands for.
fn unescape(text: &str) -> Option<(usize, char)> {
    match text.as_bytes() {
        [b'+', ..] => Some((1, ' ')),
        [b'%' | b'\\', b'u', ..] => {
            let found = char::decode_utf16(units(text, &text[..2], 4)).next()?.ok()?;
            Some((6 * found.len_utf16(), found))
        }
        [b'%', ..] => escaped_bytes(text, "%"),
        [b'\\', b'x', ..] => escaped_bytes(text, "\\x"),
        [b'\\', b'n' | b'r' | b't', ..] => Some((2, ' ')),
        [b'\\', byte, ..] if byte.is_ascii_punctuation() => Some((2, char::from(*byte))),
        [b'&', rest @ ..] => {
            let length = rest.iter().take(10).position(|&byte| byte == b';')?;
            Some((length + 2, entity(&text[1..=length])?))
        }
        _ => None,
    }
}

/// The numbers of a row of escapes such as `%41%42`.
fn units(mut text: &str, prefix: &str, digits: usize) -> impl Iterator<Item = u16> {
    std::iter::from_fn(move || {
        let (number, rest) = text.strip_prefix(prefix)?.split_at_checked(digits)?;
        text = rest;
        u16::from_str_radix(number, 16).ok().filter(|_| !number.starts_with('+'))
    })
}

fn escaped_bytes(text: &str, prefix: &str) -> Option<(usize, char)> {
    let mut bytes = [0xff; 4];
    bytes.iter_mut().zip(units(text, prefix, 2)).for_each(|(byte, unit)| *byte = unit as u8);
    let found = bytes.utf8_chunks().next()?.valid().chars().next()?;
    Some(((prefix.len() + 2) * found.len_utf8(), found))
}

fn entity(name: &str) -> Option<char> {
    match (name, name.strip_prefix('#')) {
        ("amp", _) => Some('&'),
        ("lt", _) => Some('<'),
        ("gt", _) => Some('>'),
        ("quot", _) => Some('"'),
        ("apos", _) => Some('\''),
        (_, Some(number)) => {
            let (digits, radix) = number.strip_prefix(['x', 'X']).map_or((number, 10), |digits| (digits, 16));
            char::from_u32(u32::from_str_radix(digits, radix).ok()?)
        }
        (_, None) => {
            LATIN_1.split_ascii_whitespace().zip('\u{a0}'..).find(|(known, _)| *known == name).map(|row| row.1)
        }
    }
}

/// The rows of at least that many such bytes.
pub(super) fn runs(text: &str, shortest: usize, belongs: impl Fn(&u8) -> bool) -> impl Iterator<Item = Range<usize>> {
    let (bytes, mut from) = (text.as_bytes(), 0);
    std::iter::from_fn(move || {
        loop {
            // From the far end, so that ordinary text is crossed in strides.
            match bytes.get(from..from + shortest)?.iter().rposition(|byte| !belongs(byte)) {
                Some(other) => from += other + 1,
                None => {
                    let start = from;
                    from += bytes[start..].iter().take_while(|byte| belongs(byte)).count();
                    return Some(start..from);
                }
            }
        }
    })
}
