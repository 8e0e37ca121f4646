//! What scrubbing hides of Supercell's messages. A body's `payload` repeats its `fields`, so it is rebuilt from their
//! placeholders.

use serde_json::Value;

use super::{fields::Fields, frame::FrameHeader, message};
use crate::{
    decode::layers::LayerTrace,
    model::{Json, JsonRef, Record},
    scrub::{SecretHooks, Secrets},
};

pub(super) fn secrets() -> Secrets {
    let list = Secrets::list;
    Secrets {
        tokens: list("udid open_udid mac_address advertising_id imei android_id attribution_id vendor_id"),
        ids: list("account_id home_id facebook_id game_center_id google_id"),
        details: list("device_model os_version country string_3 village.*_msg"),
        addresses: list("redirect"),
        keep: list("seed server_random tick checksum content_hash"),
        hooks: SecretHooks { settle: Some(rebuild_payload), ..SecretHooks::default() },
        ..Secrets::default()
    }
}

/// Returns the scrubbed body with a `payload` that is encoded from its `fields`.
///
/// Bytes of no known layout may hold names and chat, and become as many zeros.
fn rebuild_payload(original: &Record, scrubbed: &Json) -> Option<Json> {
    let id = message::id(original)?;
    let old_payload = message::payload(original)?;
    let version = original.node().get("version")?.as_integer()?.try_into().ok()?;

    let mut values = scrubbed.node().get("fields").map_or(Value::Null, JsonRef::value);
    let mut payload = Vec::new();
    let mut unknown_bytes = old_payload.len();
    if let Some(old_fields) = Fields::parse(id, &old_payload) {
        for (name, value) in values.as_object_mut()? {
            zero_if_changed_bytes(value, old_fields.get(name)?);
        }
        payload = old_fields.encode(&values).ok()?;
        unknown_bytes = old_fields.trailing.len();
    }
    payload.resize(payload.len() + unknown_bytes, 0);

    let header = FrameHeader { id, length: payload.len(), version };
    let mut body = message::to_body(header, Some(&payload), &mut LayerTrace::default());
    // The zeros would otherwise show as fields that the message never had.
    if let Some(fields) = body.node().get("fields") {
        body = body.replace(fields, &Json::from_serialize(&values));
    }
    Some(body)
}

/// Replaces the placeholder of a field of bytes with as many zeros as the field had bytes.
fn zero_if_changed_bytes(new: &mut Value, old: &Value) {
    if new != old
        && let Some(bytes) = Json::untag_binary(old)
    {
        *new = Json::binary(&vec![0; bytes.len()]).value();
    }
}
