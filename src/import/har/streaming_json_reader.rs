//! Reads a HAR file's JSON values from a stream one at a time, and resumes after damage. serde can do neither.

use std::fmt;

use serde::de::IgnoredAny;

use crate::{
    import::{
        message_to_feed::{MAX_ENTRY_BYTES, too_large_message},
        peek_reader::PeekReader,
    },
    model::Json,
};

const ENDS_EARLY: &str = "the file ends too early";

/// Enough of the start of an object to hold its first key, with any indentation.
const FIRST_KEY_LOOKAHEAD_BYTES: usize = 256;

/// The most keys that are remembered as the start of an entry.
const MAX_FIRST_KEYS: usize = 16;

/// A streaming scanner of the JSON text of a HAR file. Each error is a sentence about the damage.
pub(super) struct HarScanner {
    reader: PeekReader,
    line: u64,
    /// The keys that entries have begun with. After damage, the next entry is recognised by one of them.
    first_keys: Vec<String>,
}

/// A position in a HAR file. It prints as a line number, or as an offset in a file of one long line.
#[derive(Clone, Copy)]
pub(super) struct TextPosition {
    line: u64,
    offset: u64,
}

impl fmt::Display for TextPosition {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.line == 1 { write!(out, "offset {}", self.offset) } else { write!(out, "line {}", self.line) }
    }
}

impl HarScanner {
    pub(super) fn new(reader: PeekReader) -> Self {
        Self { reader, line: 1, first_keys: vec!["startedDateTime".into(), "pageref".into()] }
    }

    /// Returns the position of the next token.
    pub(super) fn position(&mut self) -> TextPosition {
        self.peek_token();
        TextPosition { line: self.line, offset: self.reader.offset() }
    }

    /// Consumes `token` if it is next, and returns whether it was.
    pub(super) fn consume_if(&mut self, token: u8) -> bool {
        let is_next = self.peek_token() == Some(token);
        if is_next {
            self.reader.consume(1);
        }
        is_next
    }

    /// Moves to just inside the next array that has this key. Returns `false` if there is no other.
    pub(super) fn enter_array(&mut self, key: &str) -> bool {
        let quoted_key = format!("\"{key}\"");
        while self.skip_to(b'"') {
            if !self.reader.peek(quoted_key.len()).starts_with(quoted_key.as_bytes()) {
                self.reader.consume(1);
                continue;
            }
            self.reader.consume(quoted_key.len());
            if self.consume_if(b':') && self.consume_if(b'[') {
                return true;
            }
        }
        false
    }

    /// Moves to the next object that begins as an entry does. Returns `false` if there is no other.
    pub(super) fn skip_to_next_entry(&mut self) -> bool {
        while self.skip_to(b'{') {
            let after_brace = self.reader.peek(FIRST_KEY_LOOKAHEAD_BYTES)[1..].trim_ascii_start();
            let after_quote = after_brace.strip_prefix(b"\"").unwrap_or_default();
            let is_next_key =
                |key: &String| after_quote.strip_prefix(key.as_bytes()).is_some_and(|rest| rest.starts_with(b"\""));
            if self.first_keys.iter().any(is_next_key) {
                return true;
            }
            self.reader.consume(1);
        }
        false
    }

    /// Moves into the entry that is next, and returns its first key, or `None` if it is empty.
    pub(super) fn enter_entry(&mut self) -> Result<Option<String>, String> {
        if !self.consume_if(b'{') {
            return Err(self.syntax_error());
        }
        let key = self.next_key()?;
        if let Some(key) = &key
            && self.first_keys.len() < MAX_FIRST_KEYS
            && !self.first_keys.contains(key)
        {
            self.first_keys.push(key.clone());
        }
        Ok(key)
    }

    /// Reads the next key of an object and its colon. Returns `None` at the end of the object.
    pub(super) fn next_key(&mut self) -> Result<Option<String>, String> {
        self.consume_if(b',');
        if self.consume_if(b'}') {
            return Ok(None);
        }
        if self.peek_token() != Some(b'"') {
            return Err(self.syntax_error());
        }
        let mut key = Vec::new();
        self.copy_string(&mut key)?;
        if !self.consume_if(b':') {
            return Err(self.syntax_error());
        }
        Ok(Some(String::from_utf8_lossy(&key).trim_matches('"').into()))
    }

    /// Reads the next value. Its strings may hold half a surrogate pair, which is how Python writes a byte that is not
    /// text.
    pub(super) fn read_value(&mut self) -> Result<Json, String> {
        let start = self.position();
        let mut text = Vec::new();
        let mut depth = 0_usize;
        loop {
            match self.peek_token().ok_or(ENDS_EARLY)? {
                b',' | b'}' | b']' if depth == 0 => break,
                b'"' => self.copy_string(&mut text)?,
                byte => {
                    match byte {
                        b'{' | b'[' => depth += 1,
                        b'}' | b']' => depth -= 1,
                        _ => {}
                    }
                    text.push(byte);
                    self.reader.consume(1);
                }
            }
            if text.len() > MAX_ENTRY_BYTES {
                return Err(too_large_message());
            }
            if depth == 0 && matches!(text.last(), Some(b'"' | b'}' | b']')) {
                break;
            }
        }

        let text = String::from_utf8(text).unwrap_or_else(|error| escape_stray_bytes(error.as_bytes()));
        serde_json::from_str::<IgnoredAny>(&text).map_err(|_| format!("the value at {start} is not JSON"))?;
        Ok(Json::from_compact_unchecked(text))
    }

    /// Appends the string that is next to `out`, with its quotes. Control characters in it get escaped.
    fn copy_string(&mut self, out: &mut Vec<u8>) -> Result<(), String> {
        out.extend_from_slice(self.reader.consume(1));
        while out.len() <= MAX_ENTRY_BYTES {
            let ahead = self.reader.peek(2);
            let first_special = ahead.iter().position(|&byte| byte == b'"' || byte == b'\\' || byte < b' ');
            let plain_length = first_special.unwrap_or(ahead.len());
            if plain_length > 0 {
                out.extend_from_slice(self.reader.consume(plain_length));
                continue;
            }

            match *ahead {
                [] | [b'\\'] => return Err(ENDS_EARLY.into()),
                [b'\\', ..] => out.extend_from_slice(self.reader.consume(2)),
                [b'"', ..] => {
                    out.extend_from_slice(self.reader.consume(1));
                    // This check reveals a lost quote at once, before other entries are taken for text.
                    let is_properly_followed = self.peek_token().is_none_or(|byte| b",:}]".contains(&byte));
                    return if is_properly_followed { Ok(()) } else { Err(self.syntax_error()) };
                }
                [control, ..] => {
                    out.extend_from_slice(format!("\\u{control:04x}").as_bytes());
                    self.skip_counting_lines(1);
                }
            }
        }
        Err(too_large_message())
    }

    /// Skips white space, and returns the next byte without consuming it.
    fn peek_token(&mut self) -> Option<u8> {
        loop {
            let ahead = self.reader.peek(1);
            let space_length = ahead.len() - ahead.trim_ascii_start().len();
            if space_length == 0 {
                return ahead.first().copied();
            }
            self.skip_counting_lines(space_length);
        }
    }

    /// Moves to the next occurrence of `byte`. Returns `false` if there is no other.
    fn skip_to(&mut self, byte: u8) -> bool {
        loop {
            let ahead = self.reader.peek(1);
            if ahead.is_empty() {
                return false;
            }
            if let Some(position) = memchr::memchr(byte, ahead) {
                self.skip_counting_lines(position);
                return true;
            }
            let length = ahead.len();
            self.skip_counting_lines(length);
        }
    }

    fn skip_counting_lines(&mut self, length: usize) {
        self.line += self.reader.consume(length).iter().filter(|&&byte| byte == b'\n').count() as u64;
    }

    /// Returns the error for a next token that does not belong there.
    fn syntax_error(&mut self) -> String {
        if self.peek_token().is_none() {
            return ENDS_EARLY.into();
        }
        format!("its JSON is broken at {}", self.position())
    }
}

/// Replaces each byte of JSON text that is not UTF-8 with `\udc80` to `\udcff`, as Python writes such bytes.
/// `fields::string_bytes` turns those back into the bytes.
fn escape_stray_bytes(json: &[u8]) -> String {
    let mut text = String::with_capacity(json.len());
    for chunk in json.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            text.push_str(&format!("\\udc{byte:02x}"));
        }
    }
    text
}
