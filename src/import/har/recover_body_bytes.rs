//! Recovers a body's wire bytes from what a HAR file saved of it, and notices when that is not all of it.

use bytes::Bytes;

use super::fields::{field, name_value_pairs, string_bytes, text_field};
use crate::{
    decode::layers::{LayerTrace, charset, compression, from_base64},
    model::{HttpHead, JsonRef, MediaType},
    wire::BodyEnd,
};

/// Firefox saves this much of a body, unless `devtools.netmonitor.responseBodyLimit` is changed.
const FIREFOX_MAX_BODY_BYTES: usize = 1 << 20;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Returns a body as it was on the wire, as nearly as can be told, and whether it is whole. `content` is the
/// `content` or `postData` of `message`.
pub(super) fn recover(message: JsonRef, content: JsonRef, head: &HttpHead) -> (Vec<u8>, BodyEnd) {
    let sizes = StatedSizes::read(message, content, head);
    let is_base64 = ["encoding", "_encoding"]
        .iter()
        .any(|key| text_field(content, key).is_some_and(|name| name.eq_ignore_ascii_case("base64")));
    let saved = string_bytes(field(content, "text")).unwrap_or_default();
    let (plain, mut end) = if saved.is_empty() {
        recover_without_text(message, content, head, &sizes)
    } else if is_base64 && let Ok(exact) = from_base64(&saved) {
        (exact, BodyEnd::Whole)
    } else {
        recover_from_text(saved, head, &sizes)
    };

    if let Some(why) = text_field(message, "_cutShort") {
        end = BodyEnd::Cut(why);
    } else if let Some(why) = text_field(message, "_payloadMissing") {
        end = BodyEnd::NotSaved(why);
    } else if plain.len() == FIREFOX_MAX_BODY_BYTES && sizes.largest() > FIREFOX_MAX_BODY_BYTES as i64 {
        end = BodyEnd::Cut("the HAR file has only its first MiB".into());
    }

    // A HAR body has lost its `Content-Encoding`, unless its writer did not know that one or found it broken.
    if plain.is_empty() || (is_base64 && is_still_compressed(&plain, head)) {
        return (plain, end);
    }
    match compression::encode_content(head, plain) {
        Ok(raw) => (raw, end),
        Err(error) => (Vec::new(), BodyEnd::NotSaved(error.to_string())),
    }
}

/// What the headers and the HAR's own fields say of a body's length. Writers disagree on what each one counts.
struct StatedSizes {
    content_length: Option<i64>,
    body_size: Option<i64>,
    content_size: Option<i64>,
    /// The content's `size` plus its `compression`.
    with_compression: Option<i64>,
}

impl StatedSizes {
    fn read(message: JsonRef, content: JsonRef, head: &HttpHead) -> Self {
        let content_size = field(content, "size").as_integer();
        Self {
            content_length: head.header("content-length").and_then(|length| length.parse().ok()),
            body_size: field(message, "bodySize").as_integer(),
            content_size,
            with_compression: content_size
                .and_then(|size| size.checked_add(field(content, "compression").as_integer()?)),
        }
    }

    fn all(&self) -> impl Iterator<Item = i64> {
        [self.content_length, self.body_size, self.content_size, self.with_compression].into_iter().flatten()
    }

    fn any_equals_length_of(&self, body: &[u8]) -> bool {
        self.all().any(|size| size == body.len() as i64)
    }

    fn largest(&self) -> i64 {
        self.all().max().unwrap_or_default()
    }
}

/// Recovers a body that has no `text`. It is empty, a form that was saved as `params`, or not saved.
fn recover_without_text(
    message: JsonRef,
    content: JsonRef,
    head: &HttpHead,
    sizes: &StatedSizes,
) -> (Vec<u8>, BodyEnd) {
    let encode = |bytes: &[u8]| form_urlencoded::byte_serialize(bytes).collect::<String>();
    let fields: Vec<String> = name_value_pairs(field(content, "params"))
        .map(|(name, value)| format!("{}={}", encode(&name), encode(&value)))
        .collect();
    if !fields.is_empty() {
        let is_multipart = MediaType::new(head.header("content-type").unwrap_or_default()).is("multipart/form-data");
        let end = if is_multipart { not_saved("has only the fields of its parts") } else { BodyEnd::Whole };
        return (fields.join("&").into_bytes(), end);
    }
    let stated = sizes.content_length.or(sizes.content_size).or(sizes.body_size);
    // HTTP Toolkit says why it dropped a request's body.
    let was_discarded = message.get("_requestBodyStatus").is_some();
    if was_discarded || stated.is_some_and(|size| size > 0) {
        return (Vec::new(), not_saved("was saved without it"));
    }
    (Vec::new(), BodyEnd::Whole)
}

/// Converts a body that was saved as Unicode text back to the bytes that it was sent in.
fn recover_from_text(saved: Vec<u8>, head: &HttpHead, sizes: &StatedSizes) -> (Vec<u8>, BodyEnd) {
    let Ok(text) = str::from_utf8(&saved) else { return (saved, BodyEnd::Whole) };
    let has_stated_length =
        head.header("content-encoding").is_none() && sizes.content_length == Some(saved.len() as i64);
    if text.is_ascii() || has_stated_length {
        return (saved, BodyEnd::Whole);
    }
    if let Some(encoded) = encode_in_declared_charset(text, head)
        && (sizes.any_equals_length_of(&encoded) || !sizes.any_equals_length_of(&saved))
    {
        return (encoded, BodyEnd::Whole);
    }
    if sizes.any_equals_length_of(&saved) {
        return (saved, BodyEnd::Whole);
    }
    // HAR has no way to save a binary request, so its writers save a character for each byte. The size tells.
    if let Some(latin_1) = text.chars().map(|character| u8::try_from(character).ok()).collect::<Option<Vec<u8>>>()
        && (sizes.any_equals_length_of(&latin_1) || latin_1.iter().any(|byte| matches!(byte, 0..=8 | 0x80..=0x9f)))
    {
        return (latin_1, BodyEnd::Whole);
    }
    if text.contains(char::REPLACEMENT_CHARACTER) && sizes.largest() > 0 {
        return (saved, not_saved("has U+FFFD in place of some of its bytes"));
    }
    (saved, BodyEnd::Whole)
}

/// Encodes `text` in the charset that its message declares. Returns `None` if that is UTF-8, or cannot hold the text.
fn encode_in_declared_charset(text: &str, head: &HttpHead) -> Option<Vec<u8>> {
    let encoded = charset::encode(text.into(), b"", head.header("content-type").unwrap_or_default()).ok()?;
    if encoded == text.as_bytes() { None } else { Some(encoded) }
}

/// Whether a saved body still has the `Content-Encoding` that `head` names.
fn is_still_compressed(body: &[u8], head: &HttpHead) -> bool {
    if head.header("content-encoding").is_none() {
        return false;
    }
    let decompress = || compression::decode_content(head, &Bytes::copy_from_slice(body), &mut LayerTrace::default());
    body.starts_with(&GZIP_MAGIC) || decompress().is_ok_and(|inner| !inner.is_empty())
}

fn not_saved(how: &str) -> BodyEnd {
    BodyEnd::NotSaved(format!("the imported file {how}"))
}
