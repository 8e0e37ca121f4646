//! What an export hides. `payload` holds all that `fields` do, so it is made again from their stand-ins.

use serde_json::Value;

use super::{fields::Fields, frame::FrameHeader, message};
use crate::{
    decode::layers::LayerTrace,
    model::{Json, Record},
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
        hooks: SecretHooks { settle: Some(settle), ..SecretHooks::default() },
        ..Secrets::default()
    }
}

/// Bytes of no known layout may hold names and chat, and become zeros. Every payload keeps its length, so that
/// the scrubbed frames still make one RC4 stream.
fn settle(original: &Record, scrubbed: &Json) -> Option<Json> {
    let (id, old) = (message::id(original)?, message::payload(original)?);
    let version = original.node().get("version")?.as_integer()?.try_into().ok()?;
    let mut values = scrubbed.node().get("fields").map_or(Value::Null, |fields| fields.value());
    let mut payload = match Fields::read(id, &old) {
        None => Vec::new(),
        Some(fields) => {
            for (name, value) in values.as_object_mut()? {
                fit(value, fields.get(name)?);
            }
            fields.write(&values).ok()?
        }
    };
    payload.resize(payload.len().max(old.len()), 0);
    let mut body =
        message::body(FrameHeader { id, length: payload.len(), version }, Some(&payload), &mut LayerTrace::default());
    // Zeros would read as fields that the message never had.
    if let Some(fields) = body.node().get("fields") {
        body = body.replace(fields, &Json::from_serialize(&values));
    }
    Some(body)
}

/// Gives a stand-in the length of what it stands for.
fn fit(new: &mut Value, old: &Value) {
    match (new, old) {
        (Value::String(new), Value::String(old)) => {
            new.truncate(new.floor_char_boundary(old.len()));
            new.extend(std::iter::repeat_n(' ', old.len() - new.len()));
        }
        (new, _) => {
            if let Some(bytes) = Json::untag_binary(old).filter(|_| new != old) {
                *new = Json::binary(&vec![0; bytes.len()]).value();
            }
        }
    }
}
