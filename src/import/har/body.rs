//! Recovers a body's wire bytes from what a HAR file saved of it, and notices when that is not all of it.

use bytes::Bytes;

use super::fields::{bytes, field, pairs, text};
use crate::{
    decode::layers::{LayerTrace, charset, compression, from_base64},
    model::{HttpHead, JsonRef, MediaType},
    wire::BodyEnd,
};

/// Firefox saves this much of a body, unless `devtools.netmonitor.responseBodyLimit` is changed.
const FIREFOX_BODY_LIMIT: usize = 1 << 20;

/// The body as it was on the wire, as near as can be told. `content` is the message's `content` or `postData`.
pub(super) fn read(message: JsonRef, content: JsonRef, head: &HttpHead) -> (Vec<u8>, BodyEnd) {
    let sizes = StatedSizes::of(message, content, head);
    let is_base64 = ["encoding", "_encoding"]
        .iter()
        .any(|key| text(content, key).is_some_and(|name| name.eq_ignore_ascii_case("base64")));
    let saved = bytes(field(content, "text")).unwrap_or_default();
    let (plain, mut ending) = if saved.is_empty() {
        without_text(message, content, head, &sizes)
    } else if is_base64 && let Ok(exact) = from_base64(&saved) {
        (exact, BodyEnd::Whole)
    } else {
        from_text(saved, head, &sizes)
    };

    if let Some(why) = text(message, "_cutShort") {
        ending = BodyEnd::Cut(why);
    } else if let Some(why) = text(message, "_payloadMissing") {
        ending = BodyEnd::NotSaved(why);
    } else if plain.len() == FIREFOX_BODY_LIMIT && sizes.largest() > FIREFOX_BODY_LIMIT as i64 {
        ending = BodyEnd::Cut("the HAR file has only its first MiB".into());
    }

    // A HAR body has lost its `Content-Encoding`, unless its writer did not know that one or found it broken.
    if plain.is_empty() || (is_base64 && is_still_compressed(&plain, head)) {
        return (plain, ending);
    }
    match compression::encode_content(head, plain) {
        Ok(raw) => (raw, ending),
        Err(fault) => (Vec::new(), BodyEnd::NotSaved(fault.to_string())),
    }
}

/// What the headers and the HAR's own fields say of a body's length. Writers disagree on what each one counts.
struct StatedSizes {
    content_length: Option<i64>,
    body_size: Option<i64>,
    content_size: Option<i64>,
    with_compression: Option<i64>,
}

impl StatedSizes {
    fn of(message: JsonRef, content: JsonRef, head: &HttpHead) -> Self {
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

    fn fit(&self, body: &[u8]) -> bool {
        self.all().any(|size| size == body.len() as i64)
    }

    fn largest(&self) -> i64 {
        self.all().max().unwrap_or_default()
    }
}

/// A body with no `text`: empty, a form that was saved as `params`, or not saved.
fn without_text(message: JsonRef, content: JsonRef, head: &HttpHead, sizes: &StatedSizes) -> (Vec<u8>, BodyEnd) {
    let encode = |bytes: &[u8]| form_urlencoded::byte_serialize(bytes).collect::<String>();
    let fields: Vec<String> =
        pairs(field(content, "params")).map(|(name, value)| format!("{}={}", encode(&name), encode(&value))).collect();
    if !fields.is_empty() {
        let is_multipart = MediaType::new(head.header("content-type").unwrap_or_default()).is("multipart/form-data");
        let ending = if is_multipart { not_saved("has only the fields of its parts") } else { BodyEnd::Whole };
        return (fields.join("&").into_bytes(), ending);
    }
    let stated = sizes.content_length.or(sizes.content_size).or(sizes.body_size);
    // HTTP Toolkit says why it dropped a request's body.
    let was_discarded = message.get("_requestBodyStatus").is_some();
    if was_discarded || stated.is_some_and(|size| size > 0) {
        return (Vec::new(), not_saved("was saved without it"));
    }
    (Vec::new(), BodyEnd::Whole)
}

/// A body that was saved as Unicode text, back in the bytes that it was sent in.
fn from_text(saved: Vec<u8>, head: &HttpHead, sizes: &StatedSizes) -> (Vec<u8>, BodyEnd) {
    let Ok(text) = str::from_utf8(&saved) else { return (saved, BodyEnd::Whole) };
    if text.is_ascii() || head.header("content-encoding").is_none() && sizes.content_length == Some(saved.len() as i64)
    {
        return (saved, BodyEnd::Whole);
    }
    if let Some(encoded) = in_declared_encoding(text, head)
        && (sizes.fit(&encoded) || !sizes.fit(&saved))
    {
        return (encoded, BodyEnd::Whole);
    }
    if sizes.fit(&saved) {
        return (saved, BodyEnd::Whole);
    }
    // HAR has no way to save a binary request, so its writers save a character for each byte. The size tells.
    if let Some(latin_1) = text.chars().map(|character| u8::try_from(character).ok()).collect::<Option<Vec<u8>>>()
        && (sizes.fit(&latin_1) || latin_1.iter().any(|byte| matches!(byte, 0..=8 | 0x80..=0x9f)))
    {
        return (latin_1, BodyEnd::Whole);
    }
    if text.contains(char::REPLACEMENT_CHARACTER) && sizes.largest() > 0 {
        return (saved, not_saved("has U+FFFD in place of some of its bytes"));
    }
    (saved, BodyEnd::Whole)
}

/// `text` in the encoding that its message declares, unless that is UTF-8 or cannot hold it.
fn in_declared_encoding(text: &str, head: &HttpHead) -> Option<Vec<u8>> {
    let encoded = charset::encode(text.into(), b"", head.header("content-type").unwrap_or_default()).ok()?;
    (encoded != text.as_bytes()).then_some(encoded)
}

fn is_still_compressed(body: &[u8], head: &HttpHead) -> bool {
    if head.header("content-encoding").is_none() {
        return false;
    }
    let inflate = || compression::decode_content(head, &Bytes::copy_from_slice(body), &mut LayerTrace::default());
    body.starts_with(&[0x1f, 0x8b]) || inflate().is_ok_and(|inner| !inner.is_empty())
}

fn not_saved(how: &str) -> BodyEnd {
    BodyEnd::NotSaved(format!("the HAR file {how}"))
}
