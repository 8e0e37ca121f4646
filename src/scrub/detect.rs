//! Tells what a body or a string is written in, and hands it to that format's parser.

use super::{
    Omission, multipart,
    table::TextKind,
    url,
    walk::{Visitor, Walker},
    wrapped, xml,
};
use crate::{
    decode::layers::plain,
    model::{Json, JsonRef, JsonType, Kind, Layer, MediaType, Record},
};

/// Anything shorter cannot hold a credential, and is more likely a separator.
const SHORTEST_BINARY: usize = 6;

/// What each byte says of the text that has it.
const SYNTAX: u8 = 1;
const CONTROL: u8 = 2;
const MARKS: [u8; 256] = {
    let mut marks = [0; 256];
    let mut byte = 0;
    while byte < 128 {
        marks[byte as usize] = match byte {
            b'=' | b':' | b'<' | b'>' | b'{' | b'[' | b'%' | b'@' | b'&' => SYNTAX,
            b'\t' | b'\r' | b'\n' => 0,
            ..b' ' => CONTROL,
            _ => 0,
        };
        byte += 1u8;
    }
    marks
};

/// Whether a body that is stored as text is binary. Version 0.1.0 took any valid UTF-8 for text.
pub(super) fn is_binary_body(record: &Record, text: &str) -> bool {
    let was_parsed = record.layers.iter().any(|layer| matches!(layer, Layer::Json | Layer::Msgpack));
    let content_type = record.header("content-type").filter(|_| record.protocol.is_transport() && !was_parsed);
    // A protobuf message of one long string has no control character but this line feed.
    let is_one_field = matches!(text.as_bytes(), [b'\n', length, rest @ ..] if usize::from(*length) == rest.len());
    !text.is_empty() && (is_one_field || plain::as_text(text.as_bytes(), content_type.unwrap_or_default()).is_none())
}

impl<V: Visitor> Walker<'_, V> {
    /// `body` is the record's own, or what was delivered in its place.
    pub(super) fn body(&mut self, record: &Record, body: JsonRef) -> Option<Json> {
        if body.json_type() != JsonType::String || !self.is_parsing {
            return self.json(body, None, None);
        }
        let text = body.as_str()?;
        let content_type = record.header("content-type").unwrap_or_default();
        let media = MediaType::new(content_type).essence().to_ascii_lowercase();
        let new = if media.starts_with("multipart/") {
            self.multipart(&text, content_type)
        } else if media == "application/x-www-form-urlencoded" && text.contains('=') && !text.contains(['{', '<']) {
            self.form(&text)
        } else if let Some(event) = record.event.as_deref().filter(|_| record.kind == Kind::Event) {
            // An event's name is the key of a lone argument.
            self.classified(self.class_of(event), &text)
        } else {
            self.string(&text)
        };
        new.map(|new| Json::from_serialize(&new))
    }

    /// A string whose key says nothing.
    pub(super) fn string(&mut self, text: &str) -> Option<String> {
        self.string_in(text, TextKind::Value)
    }

    /// `place` is what the text counts as, unless it turns out to have a structure.
    #[inline]
    pub(super) fn string_in(&mut self, text: &str, place: TextKind) -> Option<String> {
        let marks = text.bytes().fold(0, |marks, byte| marks | MARKS[usize::from(byte)]);
        if marks == 0 && text.len() < wrapped::MIN_BASE64_BYTES {
            return self.visitor.text(text, place);
        }
        if !self.is_parsing {
            return self.text(text, place);
        }
        if self.is_too_deep() {
            return self.unparsed(text, Omission::TooDeep);
        }
        if marks & CONTROL != 0 && text.len() >= SHORTEST_BINARY && plain::as_text(text.as_bytes(), "").is_none() {
            self.learn_from(text);
            return self.visitor.bytes(text);
        }
        if marks & SYNTAX != 0
            && let Some(parsed) = self.nested_json(text, None).or_else(|| self.document(text))
        {
            return parsed;
        }
        self.within_hex(text).or_else(|| self.wrapped(text)).or_else(|| self.text(text, place))
    }

    /// `None` where the text is in none of these formats.
    fn document(&mut self, text: &str) -> Option<Option<String>> {
        let start = text.trim_start_matches('\u{feff}').trim_start();
        if start.starts_with('<') {
            return match xml::parse(start) {
                Some(document) => Some(self.xml(text, &document)),
                None if xml::is_meant_as_xml(start) => Some(self.unparsed(text, Omission::Malformed)),
                None => None,
            };
        }
        if start.starts_with("&lt;") {
            return Some(self.deeper(|walk| walk.xml_text(None, text)));
        }
        if let Some(content_type) = multipart::content_type_of(text) {
            return Some(self.multipart(text, &content_type));
        }
        if url::is_url(text) {
            return Some(self.url(text, TextKind::Value));
        }
        (url::starts_with_escaped_document(text) || url::is_form(text)).then(|| self.form(text))
    }

    /// Puts a note in the place of a text that cannot be parsed.
    pub(super) fn unparsed(&mut self, text: &str, why: Omission) -> Option<String> {
        self.learn_from(text);
        self.visitor.leave_out(why).then(|| why.note())
    }

    /// What a text that is left out does show to be secret must still be replaced elsewhere.
    fn learn_from(&mut self, text: &str) {
        if V::IS_LEARNING {
            self.shallow(|walk| walk.text(text, TextKind::Value));
        }
    }

    /// Finds a known secret that has the format's own separators in it, and so was in none of the parts.
    pub(super) fn search_across_parts(&mut self, text: &str, scrubbed: Option<String>) -> Option<String> {
        let whole = self.visitor.whole(text);
        whole.or_else(|| self.visitor.text(scrubbed.as_deref().unwrap_or(text), TextKind::Kept)).or(scrubbed)
    }
}
