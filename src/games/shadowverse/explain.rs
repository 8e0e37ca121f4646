//! What the values in a body mean, a call in one line, and the card master.

use serde_json::Value;

use super::{
    API,
    action::Action,
    battle_code,
    codes::{self, CEMETERY, DECK, FIELD, HAND, NOWHERE},
};
use crate::{
    decode::{
        DecodeError,
        layers::{compression, from_base64},
    },
    model::{Dir, Json, JsonRef, JsonType, Layer, Record, text},
};

/// In the order in which a board lists them.
pub(super) const ZONES: [(i64, &str); 11] = [
    (FIELD, "field"),
    (HAND, "hand"),
    (CEMETERY, "cemetery"),
    (40, "banished"),
    (60, "fusion"),
    (70, "riding"),
    (80, "reserved"),
    (90, "united"),
    (999, "black hole"),
    (NOWHERE, "nowhere"),
    (DECK, "deck"),
];

pub(super) const KEY_ACTIONS: [(i64, &str); 8] = [
    (1, "choice"),
    (2, "accelerate"),
    (3, "crystallize"),
    (4, "fusion"),
    (5, "choice before a skill"),
    (6, "burial rite"),
    (7, "choice on evolving"),
    (8, "brave"),
];

const CATEGORIES: [(i64, &str); 5] = [(1, "battle"), (2, "matching"), (3, "room"), (11, "watch"), (99, "general")];

const DECK_FORMATS: [(i64, &str); 11] = [
    (0, "all formats"),
    (1, "Rotation"),
    (2, "Unlimited"),
    (3, "Pre-rotation"),
    (4, "Crossover"),
    (5, "My Rotation"),
    (10, "Two Pick"),
    (20, "Sealed"),
    (31, "Hall of Fame"),
    (33, "Windfall"),
    (39, "Avatar"),
];

pub(super) const CLASSES: [(i64, &str); 8] = [
    (1, "Forestcraft"),
    (2, "Swordcraft"),
    (3, "Runecraft"),
    (4, "Dragoncraft"),
    (5, "Shadowcraft"),
    (6, "Bloodcraft"),
    (7, "Havencraft"),
    (8, "Portalcraft"),
];

/// In every call, so they say nothing about this one.
const COMMON_REQUEST_FIELDS: [&str; 3] = ["viewer_id", "steam_id", "steam_session_ticket"];

pub(super) fn code_name(table: &[(i64, &'static str)], code: i64) -> Option<&'static str> {
    table.iter().find(|(known, _)| *known == code).map(|(_, name)| *name)
}

/// BattleFinish's `result`, for its recipient.
pub(super) fn battle_result(code: i64) -> Option<String> {
    let by = match code {
        0 => return Some("unfinished".into()),
        1 => return Some("no contest".into()),
        2 => return Some("invalid".into()),
        210 => return Some("turn limit".into()),
        999 => return Some("error".into()),
        101 | 102 => "life",
        103 | 104 => "deck out",
        105 | 106 => "retirement",
        107 | 108 => "a special win",
        201 | 202 => "disconnection",
        203 | 204 => "time-out at the first card",
        205 | 206 => "time-out at the turn's end",
        207 | 208 => "time-out at the turn's start",
        _ => return None,
    };
    Some(format!("{} by {by}", if code % 2 == 1 { "wins" } else { "loses" }))
}

pub(super) fn explain_value(record: &Record, path: &[&str], value: JsonRef) -> Option<String> {
    if is_card_master(path, value) {
        return Some("base64 of gzip; Enter unpacks it".into());
    }
    let code = Some(value).filter(|value| value.text().len() < 24)?.as_integer()?;
    let meaning = match (path, record.name.as_str()) {
        ([.., "result_code"], _) => codes::api_result(code),
        ([.., "deck_format"], _) => code_name(&DECK_FORMATS, code),
        ([.., "class_id" | "classId" | "sub_class_id" | "enemy_class_id"], _) => code_name(&CLASSES, code),
        ([.., "matching_state"], _) => codes::matching_state(code),
        _ if record.protocol == API => None,
        (["resultCode"], _) => codes::node_result(code),
        (["cat"], _) => code_name(&CATEGORIES, code),
        ([_, .., "from" | "to"], _) => code_name(&ZONES, code),
        (["type"], "PlayActions" | "Echo") => return Action::from_code(code).map(Action::name),
        (["keyAction", "type"], _) => code_name(&KEY_ACTIONS, code),
        (["turnState"], "BattleStart") => code_name(&[(0, "goes first"), (1, "goes second")], code),
        (["result"], "BattleFinish") => return battle_result(code),
        (["battleCode", key], _) => return battle_code::meaning(key),
        _ => None,
    };
    meaning.map(Into::into)
}

/// An API message without its envelope.
pub(super) fn summarize_call(record: &Record) -> Option<String> {
    let body = Some(record.node()).filter(|body| body.json_type() == JsonType::Object)?;
    if record.dir == Dir::Up {
        return Some(summarize_fields(record, body, |key| COMMON_REQUEST_FIELDS.contains(&key)));
    }
    Some(match body.get("data")? {
        data if data.json_type() == JsonType::Object => summarize_fields(record, data, |_| false),
        data if data.text() == "[]" => String::new(),
        data => abbreviate(data),
    })
}

/// The first members of an object as `key=value`, with known codes in words.
pub(super) fn summarize_fields(record: &Record, object: JsonRef, is_routine: fn(&str) -> bool) -> String {
    let members = object.entries().filter(|(key, _)| !is_routine(key)).take(16);
    let member = |(key, found): (std::borrow::Cow<str>, JsonRef)| {
        let meaning = explain_value(record, &[&key], found).filter(|_| found.text().len() < 24);
        format!("{key}={}", meaning.unwrap_or_else(|| abbreviate(found)))
    };
    members.map(member).collect::<Vec<_>>().join(" ")
}

fn abbreviate(value: JsonRef) -> String {
    match value.json_type() {
        _ if value.text().len() <= 24 => value.text().into(),
        JsonType::Array => format!("[{}]", text::pluralize(value.items().count() as u64, "item")),
        JsonType::Object => "{…}".into(),
        _ => text::clip(value.text(), 40),
    }
}

fn is_card_master(path: &[&str], value: JsonRef) -> bool {
    path.last() == Some(&"card_master") && value.json_type() == JsonType::String
}

/// Its tables are CSV texts, each of which becomes an array of lines.
pub(super) fn unpack_card_master(path: &[&str], value: JsonRef) -> Option<Result<Json, DecodeError>> {
    let packed = is_card_master(path, value).then(|| value.as_str())??;
    let plain = from_base64(packed.as_bytes()).and_then(|gzip| compression::decompress(Layer::Gzip, &gzip));
    let master = plain.and_then(|plain| Json::parse(plain).map_err(|error| DecodeError::new(Layer::Json, error)));
    let table = |value: JsonRef| value.as_str().map_or_else(|| value.value(), |csv| csv.lines().collect());
    Some(master.map(|master| match master.node().json_type() {
        JsonType::Object => {
            Json::from_serialize(&master.node().entries().map(|(name, csv)| (name, table(csv))).collect::<Value>())
        }
        _ => master,
    }))
}
