//! Encodes an API body for its record's UDID, and updates the `PARAM` header that signs it.

use super::{
    body_layers,
    viewer_id::{self, ENCRYPTED_ID_LEN, decrypt_viewer_id, encrypt_viewer_id},
};
use crate::{
    decode::{
        self, DecodeError,
        layers::{
            LayerTrace, MessageContext,
            aes::{BLOCK_BYTES, Iv},
            from_base64, msgpack, plain,
        },
    },
    games::shadowverse::{
        envelope::{self, Envelope},
        identity::Udid,
    },
    model::{Dir, Json, JsonEditor, JsonRef, JsonType, Layer, Record},
};

/// This much JSON usually encodes to two blocks of msgpack, and all but always to one.
const KEPT_START_BYTES: usize = 40;

/// Returns the payload that holds `body` in place of the record's. A record with no layers is encoded as the game
/// encodes it.
pub(crate) fn encode(record: &mut Record, body: &Json) -> Result<Vec<u8>, DecodeError> {
    let is_new = record.layers.is_empty() && body.node().json_type() == JsonType::Object;
    let layers = if is_new { body_layers::default_layers(record) } else { &record.layers };
    let udid = record.key.as_deref().and_then(Udid::new);
    let iv = udid.as_ref().map(Udid::iv);
    let no_udid = || DecodeError::new(Layer::Aes, "there is no UDID to encrypt it for");

    let chain = body_layers::chain(layers, record.dir);
    let context = MessageContext { recorded_layers: layers, ..iv.map(envelope::context).unwrap_or_default() };
    let original = original_plaintext(record, iv).unwrap_or_default();

    let id_field = if record.dir == Dir::Up { body.node().get("viewer_id") } else { None };
    let viewer_id = id_field.and_then(JsonRef::scalar_text).unwrap_or_default();
    let plaintext = match id_field {
        Some(field) if layers.contains(&Layer::Field) && viewer_id.parse::<i64>().is_ok() => {
            let encrypted_id = encrypted_id_for(&viewer_id, iv.ok_or_else(no_udid)?, &original);
            chain.serialize(&body.replace(field, &encrypted_id), &original, &context)?
        }
        _ => chain.serialize(body, &original, &context)?,
    };

    if let Some(http) = &mut record.http
        && let Some(udid) = &udid
        && udid.is_complete()
        && http.header("PARAM").is_some()
    {
        http.replace_header("PARAM", Some(&udid.param(http.path(), &plaintext, &viewer_id)));
    }

    if layers.contains(&Layer::Aes) && iv.is_none() {
        return Err(no_udid());
    }
    chain.wrap(plaintext, &context)
}

/// Encrypts a viewer id. If the request's original plaintext holds that id under that IV, its ciphertext is kept.
fn encrypted_id_for(viewer_id: &str, iv: &Iv, original: &[u8]) -> Json {
    let as_sent = || {
        let sent = plain::decode_json_or_msgpack(original, &mut LayerTrace::default()).ok()?;
        let decrypted = decrypt_viewer_id(&sent, iv, &mut LayerTrace::default())?;
        if decrypted.node().get("viewer_id")?.scalar_text()? != viewer_id {
            return None;
        }
        viewer_id::find_encrypted(&sent).map(Json::from)
    };
    as_sent().unwrap_or_else(|| Json::from_serialize(&encrypt_viewer_id(viewer_id, iv)))
}

/// Returns the msgpack or JSON that a record's bytes hold, or `None` if it cannot be recovered. `iv` is the one that the
/// record is about to be encrypted for.
///
/// The result only guides how values are spelled, so a wrong guess at its first block can never change a value.
fn original_plaintext(record: &Record, iv: Option<&Iv>) -> Option<Vec<u8>> {
    let payload = decode::original_payload(record);
    let bytes = if record.layers.contains(&Layer::Base64) { from_base64(&payload).ok()? } else { payload.to_vec() };
    if !record.layers.contains(&Layer::Aes) {
        return Some(bytes);
    }
    let body = record.body.json()?;
    let mut envelope = Envelope::new(&bytes).ok()?;

    // A scrub or a replay may have given the record another UDID than the one that it was encrypted for. Only the first
    // block depends on the UDID, and the decoded body tells what that block was.
    let start = start_as_sent(record, body);
    let guess = |wide| {
        if record.layers.contains(&Layer::Msgpack) {
            msgpack::encode(start.node(), msgpack::Style { wide, ..msgpack::Style::from_layers(&record.layers) })
        } else {
            start.as_bytes().to_vec()
        }
    };
    let is_request = record.dir == Dir::Up;
    let usual_guess = guess(is_request);

    // The second block confirms a guess without parsing the whole message.
    if let Some(two_blocks) = usual_guess.get(..2 * BLOCK_BYTES)
        && let Ok(plaintext) = envelope.with_first_block(two_blocks.first_chunk()?)
        && plaintext.starts_with(two_blocks)
    {
        return Some(plaintext.to_vec());
    }
    if let Some(iv) = iv
        && let Ok(plaintext) = envelope.with_iv(iv)
        && is_plaintext_of(body, plaintext)
    {
        return Some(plaintext.to_vec());
    }
    for guess in [usual_guess, guess(!is_request)] {
        let plaintext = envelope.with_first_block(guess.first_chunk()?).ok()?;
        if is_plaintext_of(body, plaintext) {
            return Some(plaintext.to_vec());
        }
    }
    None
}

/// Returns a body whose encoding starts as the record's plaintext did. Later values are null, to keep it small.
fn start_as_sent(record: &Record, body: &Json) -> Json {
    let mut editor = JsonEditor::new(body.node());
    let mut earlier_bytes = 0;
    for (key, value) in body.node().entries() {
        if earlier_bytes > KEPT_START_BYTES {
            editor.replace(value, &JsonRef::NULL.into());
        } else if key == "viewer_id" && record.layers.contains(&Layer::Field) {
            // Any text of the right length will do for an encrypted `viewer_id`.
            editor.replace_with_string(value, &"A".repeat(ENCRYPTED_ID_LEN));
        }
        earlier_bytes += key.len() + value.text().len();
    }
    editor.finish().unwrap_or_else(|| body.clone())
}

/// Whether `plaintext` parses to `body`, or at least to an object with the same keys.
fn is_plaintext_of(body: &Json, plaintext: &[u8]) -> bool {
    let Ok(parsed) = plain::decode_json_or_msgpack(plaintext, &mut LayerTrace::default()) else { return false };
    let parsed_keys = parsed.node().entries().map(|(key, _)| key);
    let body_keys = body.node().entries().map(|(key, _)| key);
    parsed == *body || parsed_keys.eq(body_keys)
}
