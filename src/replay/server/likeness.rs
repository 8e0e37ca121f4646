//! What of a client's message is compared with the recorded ones, and how two differ.

use serde_json::{Map, Value, json};

use crate::{
    model::{Body, Record, Shape, text},
    replay::Script,
};

/// Its query and its body, without their volatile fields and with keys in one order.
pub(super) fn essence(script: &Script, message: &Record, ignore: &[String]) -> Value {
    let dialect = script.dialect(message);
    // In scrubbed fixtures a game's credentials are stand-ins, which no live client sends.
    let secrets = script.games.of(message).map(|game| game.secrets()).unwrap_or_default();
    let is_kept = |field: &str| {
        let mut ignored = ignore.iter().chain(&secrets.tokens).chain(&secrets.digests);
        !dialect.is_volatile(message, field) && !ignored.any(|name| name.eq_ignore_ascii_case(field))
    };
    let mut query = Map::new();
    for (name, value) in form_urlencoded::parse(message.url().split_once('?').unwrap_or_default().1.as_bytes()) {
        let earlier = query.get(&*name).and_then(Value::as_str).map(|earlier| format!("{earlier},"));
        query.insert(name.to_string(), (earlier.unwrap_or_default() + &value).into());
    }
    let body = if message.body == Body::Bytes { message.body_json().value() } else { message.node().value() };
    let mut parts = [query.into(), body];
    parts.iter_mut().for_each(|part| keep(part, &is_kept));
    // Each upload has a boundary of its own.
    let boundary = message.header("content-type").and_then(|kind| Some(kind.split_once("boundary=")?.1));
    if let (Some(boundary), Shape::String) = (boundary, message.node().shape()) {
        parts[1] = parts[1].as_str().unwrap_or_default().replace(boundary.trim_matches('"'), "").into();
    }
    let mut essence = json!({"query": parts[0], "body": parts[1]});
    essence.sort_all_objects();
    essence
}

fn keep(value: &mut Value, is_kept: &impl Fn(&str) -> bool) {
    match value {
        Value::Object(entries) => {
            entries.retain(|field, _| is_kept(field));
            entries.values_mut().for_each(|entry| keep(entry, is_kept));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| keep(item, is_kept)),
        _ => {}
    }
}

/// Each place where two essences differ, in words.
pub(super) fn differences(live: &Value, recorded: &Value) -> Vec<String> {
    let mut found = Vec::new();
    compare(Some(live), Some(recorded), "", &mut found);
    found
}

fn compare(live: Option<&Value>, recorded: Option<&Value>, path: &str, found: &mut Vec<String>) {
    match (live, recorded) {
        _ if live == recorded => {}
        (Some(Value::Object(live)), Some(Value::Object(recorded))) => {
            for key in live.keys().chain(recorded.keys().filter(|key| !live.contains_key(*key))) {
                compare(live.get(key), recorded.get(key), &format!("{path}.{key}"), found);
            }
        }
        (Some(Value::Array(live)), Some(Value::Array(recorded))) if live.len() == recorded.len() => {
            for (position, (live, recorded)) in live.iter().zip(recorded).enumerate() {
                compare(Some(live), Some(recorded), &format!("{path}[{position}]"), found);
            }
        }
        _ => {
            let show =
                |value: Option<&Value>| value.map_or("absent".into(), |value| text::clip(&value.to_string(), 40));
            found.push(format!("{} is {}, recorded {}", path.trim_start_matches('.'), show(live), show(recorded)));
        }
    }
}

/// Names the nearest record, and the first few differences.
pub(super) fn explain(nearest: &Record, differences: &[String]) -> String {
    const SHOWN: usize = 5;
    let more = differences.len().checked_sub(SHOWN).filter(|&more| more > 0).map(|more| format!("; and {more} more"));
    let shown = differences[..differences.len().min(SHOWN)].join("; ");
    format!("the nearest is record {} ({}), but {shown}{}", nearest.id, nearest.name, more.unwrap_or_default())
}
