//! Guesses what a field holds when no schema says: text, a message or bytes, and an integer or a float.

use std::ops::Range;

use super::wire::{self, Field, WireType};
use crate::decode::layers::binary_detection::has_binary_controls;

/// The highest field number whose tag takes two bytes. Random bytes often have a higher one, and real messages rarely.
const MAX_USUAL_FIELD_NUMBER: u32 = 2047;

/// Random bytes rarely have a field of this much text.
const MIN_CONVINCING_TEXT_BYTES: usize = 4;

/// The tags of the delimited fields 1, 4, 5 and 7. They are characters too, but few texts start with them.
const PRINTABLE_TAGS: &[u8] = b"\n\"*:";

/// The magnitudes of the floats that games send. The bits of most integers give a float far outside them.
const USUAL_FLOATS: Range<f64> = 1e-6..1e13;

/// What the value of a delimited field seems to be.
pub(super) enum Content<'a> {
    Text(&'a str),
    Message(Vec<Field<'a>>),
    Bytes,
}

pub(super) fn content(value: &[u8]) -> Content<'_> {
    let text = as_text(value);
    // Many short words are valid messages. Taking a token for one would hide it from search and from the scrubber.
    if let Some(text) = text
        && !value.first().is_some_and(|first| PRINTABLE_TAGS.contains(first))
    {
        return Content::Text(text);
    }
    match (wire::parse(value), text) {
        (Ok(fields), None) if is_likely_message(&fields) => Content::Message(fields),
        (Ok(fields), Some(_)) if is_likely_printable_message(&fields) => Content::Message(fields),
        (_, Some(text)) => Content::Text(text),
        (_, None) => Content::Bytes,
    }
}

/// Whether the bits of a fixed-width field, which give this float, more likely mean it than an integer.
pub(super) fn is_likely_float(float: f64) -> bool {
    USUAL_FLOATS.contains(&float.abs())
}

fn as_text(value: &[u8]) -> Option<&str> {
    str::from_utf8(value).ok().filter(|_| !has_binary_controls(value))
}

/// Whether fields that were parsed from binary data look like a library's work, and not like chance.
fn is_likely_message(fields: &[Field]) -> bool {
    let is_in_order = fields.is_sorted_by_key(|field| field.number);
    let has_usual_numbers = fields.iter().all(|field| field.number <= MAX_USUAL_FIELD_NUMBER);
    let is_long_text = |field: &Field| {
        field.wire_type == WireType::Delimited
            && field.value.len() >= MIN_CONVINCING_TEXT_BYTES
            && as_text(field.value).is_some()
    };
    let has_lowest_numbers = fields.iter().all(|field| field.number < 16);
    fields.iter().all(Field::is_minimal)
        && ((is_in_order && has_usual_numbers) || has_lowest_numbers || fields.iter().any(is_long_text))
}

/// Whether fields that were parsed from valid text are a message: strings, with perhaps small numbers after them.
fn is_likely_printable_message(fields: &[Field]) -> bool {
    fields.is_sorted_by_key(|field| field.number)
        && fields.iter().all(|field| matches!(field.wire_type, WireType::Delimited | WireType::Varint))
}
