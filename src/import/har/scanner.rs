//! Takes JSON values from a stream one at a time, and finds its feet again after damage. serde does neither.

use serde::de::IgnoredAny;

use crate::{
    import::{
        exchange::{LARGEST, too_large},
        peek_reader::Window,
    },
    model::Json,
};

const ENDED: &str = "the file ends too early";

/// Enough for any indentation around a key.
const LOOK: usize = 256;

pub(super) struct Scanner {
    window: Window,
    line: u64,
    /// The keys with which entries have begun, by which the next is recognised.
    first_keys: Vec<String>,
}

#[derive(Clone, Copy)]
pub(super) struct Position {
    line: u64,
    offset: u64,
}

impl std::fmt::Display for Position {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        if self.line == 1 { write!(out, "offset {}", self.offset) } else { write!(out, "line {}", self.line) }
    }
}

impl Scanner {
    pub(super) fn new(window: Window) -> Self {
        Self { window, line: 1, first_keys: vec!["startedDateTime".into(), "pageref".into()] }
    }

    /// Of the next token.
    pub(super) fn place(&mut self) -> Position {
        self.peek();
        Position { line: self.line, offset: self.window.offset() }
    }

    pub(super) fn eat(&mut self, token: u8) -> bool {
        let is_next = self.peek() == Some(token);
        self.window.take(is_next.into());
        is_next
    }

    /// Goes to just inside the next array of that key.
    pub(super) fn find_array(&mut self, key: &str) -> bool {
        let quoted = format!("\"{key}\"");
        while self.skip_to(b'"') {
            let is_key = self.window.peek(quoted.len()).starts_with(quoted.as_bytes());
            self.window.take(if is_key { quoted.len() } else { 1 });
            if is_key && self.eat(b':') && self.eat(b'[') {
                return true;
            }
        }
        false
    }

    /// Goes to the next object that begins as an entry does.
    pub(super) fn resume(&mut self) -> bool {
        while self.skip_to(b'{') {
            let key = self.window.peek(LOOK)[1..].trim_ascii_start().strip_prefix(b"\"").unwrap_or_default();
            let begins =
                |first: &String| key.strip_prefix(first.as_bytes()).is_some_and(|rest| rest.starts_with(b"\""));
            if self.first_keys.iter().any(begins) {
                return true;
            }
            self.window.take(1);
        }
        false
    }

    /// Enters an entry.
    pub(super) fn first_key(&mut self) -> Result<Option<String>, String> {
        if !self.eat(b'{') {
            return Err(self.unexpected());
        }
        let key = self.next_key()?;
        let is_new = |key: &&String| self.first_keys.len() < 16 && !self.first_keys.contains(key);
        self.first_keys.extend(key.as_ref().filter(is_new).cloned());
        Ok(key)
    }

    /// `None` at the end of the object.
    pub(super) fn next_key(&mut self) -> Result<Option<String>, String> {
        self.eat(b',');
        if self.eat(b'}') {
            return Ok(None);
        } else if self.peek() != Some(b'"') {
            return Err(self.unexpected());
        }
        let mut key = Vec::new();
        self.string(&mut key)?;
        if self.eat(b':') {
            Ok(Some(String::from_utf8_lossy(&key).trim_matches('"').into()))
        } else {
            Err(self.unexpected())
        }
    }

    /// Its strings may hold half a surrogate pair, which is how Python writes a byte that is not text.
    pub(super) fn value(&mut self) -> Result<Json, String> {
        let (start, mut text, mut depth) = (self.place(), Vec::new(), 0_usize);
        loop {
            match self.peek().ok_or(ENDED)? {
                b',' | b'}' | b']' if depth == 0 => break,
                b'"' => self.string(&mut text)?,
                byte => {
                    depth = depth + usize::from(b"{[".contains(&byte)) - usize::from(b"}]".contains(&byte));
                    text.push(self.window.take(1)[0]);
                }
            }
            if text.len() > LARGEST {
                return Err(too_large());
            } else if depth == 0 && matches!(text.last(), Some(b'"' | b'}' | b']')) {
                break;
            }
        }
        let text = String::from_utf8(text).unwrap_or_else(|error| escape_stray_bytes(error.as_bytes()));
        serde_json::from_str::<IgnoredAny>(&text).map_err(|_| format!("the value at {start} is not JSON"))?;
        Ok(Json::from_compact_unchecked(text))
    }

    fn string(&mut self, out: &mut Vec<u8>) -> Result<(), String> {
        out.push(self.window.take(1)[0]);
        while out.len() <= LARGEST {
            let ahead = self.window.peek(2);
            let plain = ahead.iter().position(|&byte| byte == b'"' || byte == b'\\' || byte < b' ');
            match (plain.unwrap_or(ahead.len()), ahead) {
                (0, [] | [b'\\']) => return Err(ENDED.into()),
                (0, [b'\\', ..]) => out.extend_from_slice(self.window.take(2)),
                (0, [b'"', ..]) => {
                    out.push(self.window.take(1)[0]);
                    // After a lost quote this shows at once, before other entries are taken for text.
                    let is_ended = self.peek().is_none_or(|byte| b",:}]".contains(&byte));
                    return if is_ended { Ok(()) } else { Err(self.unexpected()) };
                }
                (0, &[control, ..]) => {
                    out.extend_from_slice(format!("\\u{control:04x}").as_bytes());
                    self.pass(1);
                }
                (plain, _) => out.extend_from_slice(self.window.take(plain)),
            }
        }
        Err(too_large())
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        loop {
            let ahead = self.window.peek(1);
            match ahead.len() - ahead.trim_ascii_start().len() {
                0 => return ahead.first().copied(),
                blank => self.pass(blank),
            }
        }
    }

    fn skip_to(&mut self, byte: u8) -> bool {
        loop {
            let ahead = self.window.peek(1);
            let (found, length) = (memchr::memchr(byte, ahead), ahead.len());
            self.pass(found.unwrap_or(length));
            if found.is_some() || length == 0 {
                return found.is_some();
            }
        }
    }

    fn pass(&mut self, length: usize) {
        self.line += self.window.take(length).iter().filter(|&&byte| byte == b'\n').count() as u64;
    }

    fn unexpected(&mut self) -> String {
        if self.peek().is_none() { ENDED.into() } else { format!("its JSON is broken at {}", self.place()) }
    }
}

/// JSON text in which each byte that is not UTF-8 has become `\udc80` to `\udcff`, as Python writes such bytes.
/// `Entry` turns those back into the bytes.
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
