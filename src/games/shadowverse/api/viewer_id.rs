//! A request's `viewer_id` (the player's account number), which the client encrypts a second time inside the body.

use crate::{
    decode::layers::{LayerTrace, aes::Iv, from_base64, to_base64},
    games::shadowverse::envelope::{self, KEY_BYTES},
    model::{Json, JsonRef, JsonType, Layer},
};

/// The length of an encrypted `viewer_id`: one block and a key, as base64.
pub(super) const ENCRYPTED_ID_LEN: usize = 64;

/// Returns a body's `viewer_id` if it is long enough to be an encrypted one.
pub(super) fn find_encrypted(body: &Json) -> Option<JsonRef<'_>> {
    let is_long = |id: &JsonRef| id.text().len() >= ENCRYPTED_ID_LEN;
    // The search is far quicker than a walk through a large response, which has none.
    body.node().descendants("viewer_id").find(is_long)?;
    body.node().get("viewer_id").filter(|id| id.json_type() == JsonType::String && is_long(id))
}

/// Returns the body with its `viewer_id` decrypted, or `None` if it has none that this IV decrypts to a number.
pub(crate) fn decrypt_viewer_id(body: &Json, iv: &Iv, trace: &mut LayerTrace) -> Option<Json> {
    let field = find_encrypted(body)?;
    let encrypted = from_base64(field.as_str()?.as_bytes()).ok()?;
    let id = String::from_utf8(envelope::decrypt(&encrypted, iv).ok()?).ok()?;
    id.parse::<i64>().ok()?;

    let key = &encrypted[encrypted.len() - KEY_BYTES..];
    trace.push_with_details(Layer::Field, id.as_bytes(), &[("field", b"viewer_id"), ("key", key), ("IV", iv)]);
    Some(body.replace(field, &Json::from_serialize(&id)))
}

/// Encrypts a viewer id as a request's body holds it.
pub(crate) fn encrypt_viewer_id(id: &str, iv: &Iv) -> String {
    to_base64(&envelope::encrypt(id.as_bytes(), iv))
}
