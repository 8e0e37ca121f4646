//! Writes the compact JSON text of a decoder's result, within the limits on size and nesting.

use crate::model::{Json, JsonRef, JsonType, limits};

/// The most JSON that one payload may decode to. Field names and references can make it far larger than its bytes.
const MAX_JSON_BYTES: usize = 2 * limits::MAX_INFLATED_BYTES;

/// Builds one JSON value from the outside in, and puts in the commas. Errors say which limit was passed.
pub(super) struct JsonWriter {
    text: Vec<u8>,
    /// The bracket that closes each open array or object.
    closers: Vec<u8>,
    max_bytes: usize,
}

impl Default for JsonWriter {
    fn default() -> Self {
        Self::with_limit(MAX_JSON_BYTES)
    }
}

impl JsonWriter {
    /// Returns a writer with a lower limit on its text than the usual one.
    pub(super) fn with_limit(max_bytes: usize) -> Self {
        Self { text: Vec::new(), closers: Vec::new(), max_bytes: max_bytes.min(MAX_JSON_BYTES) }
    }

    /// Starts an array or an object.
    pub(super) fn open(&mut self, container: JsonType) -> Result<(), String> {
        if self.closers.len() == limits::MAX_NESTING_DEPTH {
            return Err("it is nested deeper than the limit".into());
        }
        let [opener, closer] = if container == JsonType::Array { *b"[]" } else { *b"{}" };
        self.closers.push(closer);
        self.value_with(|text| text.push(opener))
    }

    /// Ends the innermost array or object.
    pub(super) fn close(&mut self) {
        self.text.extend(self.closers.pop());
    }

    pub(super) fn key(&mut self, key: &str) {
        self.separate();
        Json::write_string(key, &mut self.text);
        self.text.push(b':');
    }

    /// Writes a value with `write`, which must append valid, compact JSON.
    pub(super) fn value_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Result<(), String> {
        self.separate();
        write(&mut self.text);
        if self.text.len() > self.max_bytes {
            return Err(format!("its JSON passes the limit of {} MiB", self.max_bytes >> 20));
        }
        Ok(())
    }

    /// Writes a number, a boolean, or `()` as null.
    pub(super) fn serialized(&mut self, scalar: impl serde::Serialize) -> Result<(), String> {
        self.value_with(|text| serde_json::to_writer(text, &scalar).expect("writing to memory cannot fail"))
    }

    pub(super) fn string(&mut self, content: &str) -> Result<(), String> {
        self.value_with(|text| Json::write_string(content, text))
    }

    /// Writes bytes as `{"$bin": base64}`.
    pub(super) fn binary(&mut self, bytes: &[u8]) -> Result<(), String> {
        self.tagged("$bin", |out| out.string(&base64_simd::STANDARD.encode_to_string(bytes)))
    }

    /// Writes bytes as a string if they are UTF-8, and otherwise as [`Self::binary`] does.
    pub(super) fn text_or_binary(&mut self, bytes: &[u8]) -> Result<(), String> {
        match str::from_utf8(bytes) {
            Ok(text) => self.string(text),
            Err(_) => self.binary(bytes),
        }
    }

    /// Writes an object whose only key is `tag`, with the value that `write` writes.
    pub(super) fn tagged(
        &mut self,
        tag: &str,
        write: impl FnOnce(&mut Self) -> Result<(), String>,
    ) -> Result<(), String> {
        self.open(JsonType::Object)?;
        self.key(tag);
        write(self)?;
        self.close();
        Ok(())
    }

    /// Returns the value, which must be complete.
    pub(super) fn finish(self) -> Json {
        Json::from_compact_unchecked(String::from_utf8(self.text).expect("only UTF-8 is written"))
    }

    fn separate(&mut self) {
        if !matches!(self.text.last(), None | Some(b'[' | b'{' | b':')) {
            self.text.push(b',');
        }
    }
}

/// Returns the bytes of a string or of `{"$bin": base64}`, or `None` for any other value.
pub(super) fn text_or_binary_bytes(value: JsonRef) -> Option<Vec<u8>> {
    match value.as_str() {
        Some(text) => Some(text.into_owned().into_bytes()),
        None if value.text().starts_with(r#"{"$bin":"#) => Json::untag_binary(&value.value()),
        None => None,
    }
}
