//! Encodes an API body for its record's UDID, and updates the `PARAM` header that signs it.

use super::{
    body_layers,
    viewer_id::{self, ENCRYPTED_ID_LEN, decrypt_viewer_id, encrypt_viewer_id},
};
use crate::{
    decode::{
        self, DecodeError,
        layers::{LayerTrace, MessageContext, aes::Iv, from_base64, msgpack, plain},
    },
    games::shadowverse::{
        envelope::{self, Envelope},
        identity::Udid,
    },
    model::{Dir, Json, JsonRef, JsonType, Layer, Record},
};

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
    let original = original_plaintext(record, &context).unwrap_or_default();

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

/// Returns the msgpack or JSON that a record's bytes hold, or `None` if it cannot be recovered.
fn original_plaintext(record: &Record, context: &MessageContext) -> Option<Vec<u8>> {
    let payload = decode::original_payload(record);
    let chain = body_layers::chain(&record.layers, record.dir);
    let plaintext = chain.unwrap(&payload, context, &mut LayerTrace::default());
    if !record.layers.contains(&Layer::Aes) {
        return Some(plaintext.ok()?.into_vec());
    }

    let body = record.body.json()?;
    match plaintext {
        Ok(plaintext) if is_plaintext_of(body, &plaintext) => Some(plaintext.into_vec()),
        _ => decrypt_by_known_body(record, body, &payload),
    }
}

/// Decrypts a record to which a scrub or a replay has given another UDID than the one that it was encrypted for. Only
/// the first block depends on the UDID, and the record's decoded `body` tells what that block was.
fn decrypt_by_known_body(record: &Record, body: &Json, payload: &[u8]) -> Option<Vec<u8>> {
    let bytes = if record.layers.contains(&Layer::Base64) { from_base64(payload).ok()? } else { payload.to_vec() };
    let mut envelope = Envelope::new(&bytes).ok()?;

    // Any text of the right length will do for an encrypted `viewer_id`.
    let sent = match body.node().get("viewer_id") {
        Some(id) if record.layers.contains(&Layer::Field) => {
            body.replace(id, &Json::from_serialize(&"A".repeat(ENCRYPTED_ID_LEN)))
        }
        _ => body.clone(),
    };

    let is_request = record.dir == Dir::Up;
    for wide in [is_request, !is_request] {
        let guess = if record.layers.contains(&Layer::Msgpack) {
            msgpack::encode(sent.node(), msgpack::Style { wide, ..msgpack::Style::from_layers(&record.layers) })
        } else {
            sent.as_bytes().to_vec()
        };
        let plaintext = envelope.with_first_block(guess.first_chunk()?).ok()?;
        if is_plaintext_of(body, plaintext) {
            return Some(plaintext.to_vec());
        }
    }
    None
}

/// Whether `plaintext` parses to `body`, or at least to an object with the same keys.
fn is_plaintext_of(body: &Json, plaintext: &[u8]) -> bool {
    let Ok(parsed) = plain::decode_json_or_msgpack(plaintext, &mut LayerTrace::default()) else { return false };
    let parsed_keys = parsed.node().entries().map(|(key, _)| key);
    let body_keys = body.node().entries().map(|(key, _)| key);
    parsed == *body || parsed_keys.eq(body_keys)
}
