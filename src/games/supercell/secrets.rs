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
/// Bytes of no known layout may hold names and chat, and become zeros. Every payload keeps its length, so that the
/// scrubbed frames still make one RC4 stream.
fn rebuild_payload(original: &Record, scrubbed: &Json) -> Option<Json> {
    let id = message::id(original)?;
    let old_payload = message::payload(original)?;
    let version = original.node().get("version")?.as_integer()?.try_into().ok()?;

    let mut values = scrubbed.node().get("fields").map_or(Value::Null, JsonRef::value);
    let mut payload = Vec::new();
    if let Some(old_fields) = Fields::parse(id, &old_payload) {
        for (name, value) in values.as_object_mut()? {
            match_length(value, old_fields.get(name)?);
        }
        payload = old_fields.encode(&values).ok()?;
    }
    payload.resize(payload.len().max(old_payload.len()), 0);

    let header = FrameHeader { id, length: payload.len(), version };
    let mut body = message::to_body(header, Some(&payload), &mut LayerTrace::default());
    // The zeros would otherwise show as fields that the message never had.
    if let Some(fields) = body.node().get("fields") {
        body = body.replace(fields, &Json::from_serialize(&values));
    }
    Some(body)
}

/// Gives a placeholder the length of the value that it replaces. Text is cut or padded, and changed bytes become zeros.
fn match_length(new: &mut Value, old: &Value) {
    if let (Value::String(new), Value::String(old)) = (&mut *new, old) {
        new.truncate(new.floor_char_boundary(old.len()));
        new.extend(std::iter::repeat_n(' ', old.len() - new.len()));
    } else if new != old
        && let Some(bytes) = Json::untag_binary(old)
    {
        *new = Json::binary(&vec![0; bytes.len()]).value();
    }
}
