//! Detects the format of a body or a string, and hands it to the walk for that format.

use super::{
    body_formats::BodyFormats,
    multipart, url,
    visitor::Visitor,
    walker::{FormatAttempt, Walker},
    xml_tree,
};
use crate::{
    decode::layers::plain,
    model::{Json, JsonRef, JsonType, Kind, MediaType, Record},
    scrub::{
        base64::MIN_BASE64_BYTES,
        game_secret_lists::TrafficSecrets,
        report::Omission,
        secret_class::{SecretClass, TextKind},
    },
};

/// A shorter string with control characters cannot hold a credential, and is more likely a separator.
const MIN_BINARY_BYTES: usize = 6;

/// The flag of a byte that is punctuation in one of the formats.
const SYNTAX_FLAG: u8 = 1;

/// The flag of a control character other than white space.
const CONTROL_FLAG: u8 = 2;

/// The flags of each byte, so that one pass over a string tells whether it is worth parsing.
const BYTE_FLAGS: [u8; 256] = {
    let mut flags = [0; 256];
    let mut byte: u8 = 0;
    while byte.is_ascii() {
        flags[byte as usize] = match byte {
            b'=' | b':' | b'<' | b'>' | b'{' | b'[' | b'%' | b'@' | b'&' => SYNTAX_FLAG,
            b'\t' | b'\r' | b'\n' => 0,
            ..b' ' => CONTROL_FLAG,
            _ => 0,
        };
        byte += 1;
    }
    flags
};

impl<V: Visitor> Walker<'_, V> {
    /// Walks a record's own body, or the body that was delivered in its place.
    pub(crate) fn walk_body(&mut self, record: &Record, body: JsonRef) -> Option<Json> {
        self.formats = BodyFormats::of(record, self.rule_book.games.schema());
        let scrubbed = self.walk_body_by_format(record, body);
        let Some(traffic) = self.rule_book.games.extension_for::<dyn TrafficSecrets>(record) else { return scrubbed };
        let so_far = scrubbed.as_ref().map_or(body, Json::node);
        traffic
            .scrub_body(record, body, so_far, &mut |text| self.walk_classified(SecretClass::Token, text))
            .or(scrubbed)
    }

    fn walk_body_by_format(&mut self, record: &Record, body: JsonRef) -> Option<Json> {
        if body.json_type() != JsonType::String || !self.is_parsing {
            return self.walk_json(body, None, None);
        }

        let text = body.as_str()?;
        let content_type = record.header("content-type").unwrap_or_default();
        let media_type = MediaType::new(content_type).essence().to_ascii_lowercase();
        let scrubbed = if media_type.starts_with("multipart/") {
            self.walk_multipart(&text, content_type)
        } else if media_type == "application/x-www-form-urlencoded" && text.contains('=') && !text.contains(['{', '<'])
        {
            self.walk_form(&text)
        } else if record.kind == Kind::Event
            && let Some(event) = &record.event
        {
            // An event's name is the key of its only argument.
            self.walk_value(self.secret_class_of(event), &text)
        } else {
            self.walk_string(&text, TextKind::Value)
        };
        scrubbed.map(|text| Json::from_serialize(&text))
    }

    /// Walks a string whose key does not show it to be secret. It is searched as `kind`, unless it has a format.
    #[inline]
    pub(super) fn walk_string(&mut self, text: &str, kind: TextKind) -> Option<String> {
        let flags = text.bytes().fold(0, |flags, byte| flags | BYTE_FLAGS[usize::from(byte)]);
        if flags == 0 && text.len() < MIN_BASE64_BYTES {
            return self.visitor.visit_text(text, kind);
        }
        if !self.is_parsing {
            return self.walk_text(text, kind);
        }
        if self.is_too_deep() {
            return self.omit_text(text, Omission::TooDeep);
        }

        if flags & CONTROL_FLAG != 0 && text.len() >= MIN_BINARY_BYTES && plain::as_text(text.as_bytes(), "").is_none()
        {
            self.collect_before_omitting(text);
            return self.visitor.visit_bytes(text);
        }
        if flags & SYNTAX_FLAG != 0
            && let FormatAttempt::Walked(scrubbed) = self.try_structured_formats(text)
        {
            return scrubbed;
        }
        self.walk_hex(text).or_else(|| self.walk_base64(text)).or_else(|| self.walk_text(text, kind))
    }

    /// Walks a text if it is JSON, XML, a multipart body, a URL or a form.
    fn try_structured_formats(&mut self, text: &str) -> FormatAttempt {
        if let walked @ FormatAttempt::Walked(_) = self.try_nested_json(text, None) {
            return walked;
        }

        let trimmed = text.trim_start_matches('\u{feff}').trim_start();
        let scrubbed = if trimmed.starts_with('<') {
            match xml_tree::parse(trimmed) {
                Some(document) => self.walk_xml(text, &document),
                None if xml_tree::is_meant_as_xml(trimmed) => self.omit_text(text, Omission::Malformed),
                None => return FormatAttempt::OtherFormat,
            }
        } else if trimmed.starts_with("&lt;") {
            self.within_encoding(|walker| walker.walk_xml_text(None, text))
        } else if let Some(content_type) = multipart::infer_content_type(text) {
            self.walk_multipart(text, &content_type)
        } else if url::is_url(text) {
            self.walk_url(text, TextKind::Value)
        } else if url::starts_with_encoded_document(text) || url::is_form(text) {
            self.walk_form(text)
        } else {
            return FormatAttempt::OtherFormat;
        };
        FormatAttempt::Walked(scrubbed)
    }

    /// Returns the note that replaces a text which cannot be parsed, if the visitor leaves such texts out.
    pub(super) fn omit_text(&mut self, text: &str, omission: Omission) -> Option<String> {
        self.collect_before_omitting(text);
        self.visitor.omit(omission).then(|| omission.note())
    }

    /// Collects the secrets that can be seen in a text that will be left out, since they must be replaced elsewhere.
    fn collect_before_omitting(&mut self, text: &str) {
        if V::IS_COLLECTING {
            self.without_parsing(|walker| walker.walk_text(text, TextKind::Value));
        }
    }

    /// Finishes a document whose parts have been walked, and gave `scrubbed`. A known secret that contains the format's
    /// own separators was in none of the parts, and is replaced here.
    pub(super) fn search_across_parts(&mut self, text: &str, scrubbed: Option<String>) -> Option<String> {
        if let Some(placeholder) = self.visitor.visit_whole_text(text) {
            return Some(placeholder);
        }
        self.visitor.visit_text(scrubbed.as_deref().unwrap_or(text), TextKind::Kept).or(scrubbed)
    }
}
