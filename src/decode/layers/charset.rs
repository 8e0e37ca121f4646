//! Text that is not UTF-8, where `Content-Type` names its charset.

use bytes::Bytes;
use encoding_rs::Encoding;

use super::Trail;
use crate::model::Layer;

/// As UTF-8. Servers mislabel UTF-8, so a payload that is valid as such stays as it is.
pub fn decode(payload: Bytes, content_type: &str, trail: &mut Trail) -> Bytes {
    let encoding = named(content_type).filter(|_| str::from_utf8(&payload).is_err());
    match encoding.and_then(|encoding| encoding.decode_without_bom_handling_and_without_replacement(&payload)) {
        Some(text) if !text.contains('\0') => {
            trail.passed(Layer::Charset, text.as_bytes());
            text.into_owned().into()
        }
        _ => payload,
    }
}

/// The inverse of [`decode`], for a payload that had these layers.
pub fn encode(payload: Vec<u8>, content_type: &str, layers: &[Layer]) -> Vec<u8> {
    match named(content_type).filter(|_| layers.contains(&Layer::Charset)).zip(str::from_utf8(&payload).ok()) {
        Some((encoding, text)) => encoding.encode(text).0.into_owned(),
        None => payload,
    }
}

/// Only of text, as some servers give images a charset too, and only one that can be written again.
fn named(content_type: &str) -> Option<&'static Encoding> {
    let content_type = content_type.to_ascii_lowercase();
    let (media, parameters) = content_type.split_once(';')?;
    let is_text = ["text/", "json", "xml", "javascript"].iter().any(|kind| media.contains(kind));
    let label = parameters.split(';').find_map(|parameter| parameter.trim().strip_prefix("charset="))?;
    Encoding::for_label(label.trim_matches('"').as_bytes()).filter(|found| is_text && found.output_encoding() == *found)
}
