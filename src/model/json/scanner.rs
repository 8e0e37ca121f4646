//! The scanner that finds where values start and end in valid, compact JSON text.
//!
//! Search, schema inference and scrubbing spend most of their time here, so nothing in this file allocates.

use super::value_ref::{JsonRef, JsonType};

/// A position in a value's text, which moves from left to right and reads each byte once.
///
/// As an iterator it yields every [`JsonToken`] at any depth. A copy of it can look ahead.
#[derive(Clone, Copy)]
pub struct JsonScanner<'a> {
    text: &'a str,
    position: usize,
}

/// A piece of JSON text other than a comma or a colon.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JsonToken<'a> {
    /// An array or an object starts.
    Open(JsonType),
    /// An array or an object ends.
    Close,
    /// A key, or a value that is neither an array nor an object.
    Scalar(JsonRef<'a>),
}

/// How a number is written.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NumberForm {
    Integer,
    /// With a fraction or an exponent.
    Decimal,
}

impl<'a> JsonRef<'a> {
    /// A scanner at the start of this value.
    pub fn tokens(self) -> JsonScanner<'a> {
        JsonScanner::new(self.text(), 0)
    }
}

impl<'a> JsonScanner<'a> {
    pub(super) fn new(text: &'a str, position: usize) -> Self {
        Self { text, position }
    }

    /// How many bytes of the text are behind the scanner.
    pub(crate) fn position(&self) -> usize {
        self.position
    }

    #[inline(always)]
    pub(super) fn peek_byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.position).copied()
    }

    /// Steps over one bracket, comma or colon.
    #[inline(always)]
    pub(super) fn skip_punctuation(&mut self) {
        self.position += 1;
    }

    /// The type of the value that starts at the scanner's position.
    #[inline(always)]
    pub(crate) fn peek_type(&self) -> JsonType {
        JsonType::from_first_byte(self.peek_byte())
    }

    /// Whether the scalar that was just read is an object's key.
    pub(crate) fn is_after_key(&self) -> bool {
        self.peek_byte() == Some(b':')
    }

    /// Steps into an array or an object, and returns `true` if it has a member. An empty one is stepped over whole.
    #[inline(always)]
    pub(crate) fn enter_container(&mut self) -> bool {
        self.skip_punctuation();
        let is_empty = matches!(self.peek_byte(), Some(b']' | b'}'));
        self.position += usize::from(is_empty);
        !is_empty
    }

    /// Steps over what follows a member. Returns `true` for a comma, and `false` for the closing bracket.
    #[inline(always)]
    pub(crate) fn next_member(&mut self) -> bool {
        let is_comma = self.peek_byte() == Some(b',');
        self.skip_punctuation();
        is_comma
    }

    /// Steps over the value at the scanner's position, with all that it contains.
    #[inline(always)]
    pub(crate) fn skip_value(&mut self) {
        let bytes = self.text.as_bytes();
        self.position = match self.peek_byte() {
            Some(b'"') => string_end(bytes, self.position),
            Some(b'[' | b'{') => container_end(bytes, self.position),
            Some(b't' | b'n') => self.position + "true".len(),
            Some(b'f') => self.position + "false".len(),
            _ => number_end(bytes, self.position),
        };
    }

    /// Steps over the number at the scanner's position, and returns how it is written.
    #[inline(always)]
    pub(crate) fn skip_number(&mut self) -> NumberForm {
        let mut form = NumberForm::Integer;
        loop {
            // The first byte, which may be a minus sign, says nothing about the form.
            self.position += 1;
            match self.peek_byte() {
                Some(b'0'..=b'9') => {}
                Some(b'.' | b'e' | b'E' | b'+' | b'-') => form = NumberForm::Decimal,
                _ => return form,
            }
        }
    }

    /// Reads the value at the scanner's position, with all that it contains.
    #[inline(always)]
    pub(super) fn read_value(&mut self) -> JsonRef<'a> {
        let start = self.position;
        self.skip_value();
        JsonRef::new(self.text.get(start..self.position).unwrap_or_default())
    }

    /// Reads the key at the scanner's position, and steps over its colon.
    #[inline(always)]
    pub(crate) fn read_key(&mut self) -> JsonRef<'a> {
        let key = self.read_value();
        self.skip_punctuation();
        key
    }

    /// Steps over the next key and its colon if the key's text, with its quotes, is `quoted_key`. Returns whether it
    /// was. This is faster than [`Self::read_key`] for a caller that can guess the key.
    #[inline(always)]
    pub(crate) fn skip_key_if(&mut self, quoted_key: &str) -> bool {
        let rest = self.text.as_bytes().get(self.position..).unwrap_or_default();
        let is_next = rest.starts_with(quoted_key.as_bytes());
        if is_next {
            self.position += quoted_key.len();
            self.skip_punctuation();
        }
        is_next
    }

    /// The keys of the object whose [`JsonToken::Open`] was just read.
    pub fn keys(self) -> impl Iterator<Item = JsonRef<'a>> {
        self.entries().map(|(key, _)| key)
    }

    /// Each key of the object whose [`JsonToken::Open`] was just read, with its value.
    pub fn entries(mut self) -> impl Iterator<Item = (JsonRef<'a>, JsonRef<'a>)> {
        std::iter::from_fn(move || {
            let JsonToken::Scalar(key) = self.next()? else { return None };
            self.skip_punctuation();
            Some((key, self.read_value()))
        })
    }
}

impl<'a> Iterator for JsonScanner<'a> {
    type Item = JsonToken<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<JsonToken<'a>> {
        self.position += usize::from(matches!(self.peek_byte()?, b',' | b':'));
        let bracket = match self.peek_byte()? {
            b'{' => JsonToken::Open(JsonType::Object),
            b'[' => JsonToken::Open(JsonType::Array),
            b'}' | b']' => JsonToken::Close,
            _ => return Some(JsonToken::Scalar(self.read_value())),
        };
        self.skip_punctuation();
        Some(bracket)
    }
}

/// The position just past the quote that closes the string which opens at `start`.
#[inline]
pub(super) fn string_end(bytes: &[u8], start: usize) -> usize {
    let mut position = start + 1;
    loop {
        position = find_any(bytes, position, [b'"', b'\\'], |rest| memchr::memchr2(b'"', b'\\', rest));
        match bytes.get(position) {
            Some(b'"') => return position + 1,
            Some(_backslash) => position += 2,
            None => return bytes.len(),
        }
    }
}

/// The position of the comma or bracket after the number that starts at `start`, or the end of the text.
#[inline]
fn number_end(bytes: &[u8], start: usize) -> usize {
    find_any(bytes, start, [b',', b']', b'}'], |rest| memchr::memchr3(b',', b']', b'}', rest))
}

/// The position just past the bracket that closes the array or object which opens at `start`.
fn container_end(bytes: &[u8], start: usize) -> usize {
    let mut position = start;
    let mut depth = 0;
    while let Some(&byte) = bytes.get(position) {
        position = if byte == b'"' { string_end(bytes, position) } else { position + 1 };
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' if depth == 1 => break,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
    }
    position
}

/// The position of the first of the `wanted` bytes from `position` on, or the end of the text.
///
/// Most values are short, and starting `vector_search` costs more than it saves, so the first bytes are tested eight at
/// a time in an ordinary register.
#[inline(always)]
fn find_any<const N: usize>(
    bytes: &[u8],
    mut position: usize,
    wanted: [u8; N],
    vector_search: impl Fn(&[u8]) -> Option<usize>,
) -> usize {
    const WORDS_BEFORE_VECTOR_SEARCH: usize = 4;

    for _ in 0..WORDS_BEFORE_VECTOR_SEARCH {
        let Some(word) = Word::at(bytes, position) else { break };
        let mut marks = 0;
        for byte in wanted {
            marks |= word.mark_equal(byte);
        }
        if marks != 0 {
            return position + Word::first_marked(marks);
        }
        position += Word::BYTES;
    }
    match bytes.get(position..).and_then(vector_search) {
        Some(offset) => position + offset,
        None => bytes.len(),
    }
}

/// Eight bytes of text that are tested at once.
///
/// A test returns marks: the top bit of each byte that passed. Only the first mark is exact, because a borrow may
/// also mark the bytes after it.
#[derive(Clone, Copy)]
pub(super) struct Word(u64);

impl Word {
    pub(super) const BYTES: usize = 8;
    const LOW_BITS: u64 = u64::from_le_bytes([0x01; 8]);
    const HIGH_BITS: u64 = u64::from_le_bytes([0x80; 8]);

    /// The word that starts at `position`, or `None` if fewer than eight bytes are left.
    #[inline(always)]
    pub(super) fn at(bytes: &[u8], position: usize) -> Option<Self> {
        Some(Self(u64::from_le_bytes(*bytes.get(position..)?.first_chunk()?)))
    }

    #[inline(always)]
    pub(super) fn mark_below(self, bound: u8) -> u64 {
        self.0.wrapping_sub(Self::LOW_BITS * u64::from(bound)) & !self.0 & Self::HIGH_BITS
    }

    #[inline(always)]
    pub(super) fn mark_equal(self, byte: u8) -> u64 {
        Self(self.0 ^ (Self::LOW_BITS * u64::from(byte))).mark_below(1)
    }

    /// The index of the first marked byte, or [`Self::BYTES`] if none is marked.
    #[inline(always)]
    pub(super) fn first_marked(marks: u64) -> usize {
        (marks.trailing_zeros() / u8::BITS) as usize
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        model::Json,
        testing::{any_json, seeded},
    };

    /// Adds the tokens of a tree that serde built, each as [`spell`] writes it.
    fn add_expected(value: &serde_json::Value, tokens: &mut Vec<String>) {
        if let Some(items) = value.as_array() {
            tokens.push(spell(JsonToken::Open(JsonType::Array)));
            for item in items {
                add_expected(item, tokens);
            }
            tokens.push(spell(JsonToken::Close));
        } else if let Some(entries) = value.as_object() {
            tokens.push(spell(JsonToken::Open(JsonType::Object)));
            for (key, value) in entries {
                tokens.push(Json::from_serialize(key).to_string());
                add_expected(value, tokens);
            }
            tokens.push(spell(JsonToken::Close));
        } else {
            tokens.push(value.to_string());
        }
    }

    fn spell(token: JsonToken) -> String {
        if let JsonToken::Scalar(scalar) = token { scalar.text().into() } else { format!("{token:?}") }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn tokens_are_what_a_walk_finds(value in any_json()) {
            let mut expected = Vec::new();
            add_expected(&value, &mut expected);
            let json = Json::from_serialize(&value);
            prop_assert_eq!(json.node().tokens().map(spell).collect::<Vec<_>>(), expected);
        }
    }
}
