//! Explains the values in a body, summarizes an API call in one line, and unpacks the card master (the card database).

use serde_json::Map;

use super::{
    board_checksum,
    play_action_type::Action,
    protocol_names_and_hosts::API,
    result_and_state_codes::{self, BANISHED, CEMETERY, DECK, FIELD, HAND, NOWHERE},
};
use crate::{
    decode::{
        DecodeError,
        layers::{compression, from_base64},
    },
    model::{Dir, Json, JsonRef, JsonType, Layer, Record, text},
};

/// Values longer than this are abbreviated in a summary, and are not taken for codes.
const MAX_SHORT_VALUE_BYTES: usize = 24;

/// How much of a long string a summary shows.
const MAX_ABBREVIATION_CHARS: usize = 40;

/// How many of an object's fields a summary shows.
const MAX_SUMMARY_FIELDS: usize = 16;

/// The zones that a card can be in, in the order in which a board lists them.
pub(super) const ZONES: [(i64, &str); 11] = [
    (FIELD, "field"),
    (HAND, "hand"),
    (CEMETERY, "cemetery"),
    (BANISHED, "banished"),
    (60, "fusion"),
    (70, "riding"),
    (80, "reserved"),
    (90, "united"),
    (999, "black hole"),
    (NOWHERE, "nowhere"),
    (DECK, "deck"),
];

/// The values of `keyAction.type`: the special ways to play a card.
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

/// The values of a battle message's `cat`.
const CATEGORIES: [(i64, &str); 5] = [(1, "battle"), (2, "matching"), (3, "room"), (11, "watch"), (99, "general")];

/// The values of `deck_format`.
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

/// The values of `class_id`.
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

/// The fields that every request has, and that a summary therefore leaves out.
const COMMON_REQUEST_FIELDS: [&str; 3] = ["viewer_id", "steam_id", "steam_session_ticket"];

/// Looks a code up in one of the tables above.
pub(super) fn code_name(table: &[(i64, &'static str)], code: i64) -> Option<&'static str> {
    table.iter().find(|(known, _)| *known == code).map(|(_, name)| *name)
}

/// Returns what the `result` of a `BattleFinish` message means for the player who receives it.
pub(super) fn battle_result(code: i64) -> Option<String> {
    let cause = match code {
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
    Some(format!("{} by {cause}", if code % 2 == 1 { "wins" } else { "loses" }))
}

/// Returns what a value means, or `None` if it is no known code. `path` is the keys from the body down to it.
pub(super) fn explain_value(record: &Record, path: &[&str], value: JsonRef) -> Option<String> {
    if is_card_master(path, value) {
        return Some("base64 of gzip; Enter unpacks it".into());
    }
    if value.text().len() >= MAX_SHORT_VALUE_BYTES {
        return None;
    }
    let code = value.as_integer()?;
    let meaning = match (path, record.name.as_str()) {
        ([.., "result_code"], _) => result_and_state_codes::api_result(code),
        ([.., "deck_format"], _) => code_name(&DECK_FORMATS, code),
        ([.., "class_id" | "classId" | "sub_class_id" | "enemy_class_id"], _) => code_name(&CLASSES, code),
        ([.., "matching_state"], _) => result_and_state_codes::matching_state(code),
        _ if record.protocol == API => None,
        (["resultCode"], _) => result_and_state_codes::node_result(code),
        (["cat"], _) => code_name(&CATEGORIES, code),
        ([_, .., "from" | "to"], _) => code_name(&ZONES, code),
        (["type"], "PlayActions" | "Echo") => return Action::from_code(code).map(Action::name),
        (["keyAction", "type"], _) => code_name(&KEY_ACTIONS, code),
        (["turnState"], "BattleStart") => code_name(&[(0, "goes first"), (1, "goes second")], code),
        (["result"], "BattleFinish") => return battle_result(code),
        (["battleCode", key], _) => return board_checksum::meaning(key),
        _ => None,
    };
    meaning.map(Into::into)
}

/// Summarizes an API request or response in one line, without the fields that all of them have.
pub(super) fn summarize_call(record: &Record) -> Option<String> {
    let body = record.node();
    if body.json_type() != JsonType::Object {
        return None;
    }
    if record.dir == Dir::Up {
        return Some(summarize_fields(record, body, |key| COMMON_REQUEST_FIELDS.contains(&key)));
    }
    Some(match body.get("data")? {
        data if data.json_type() == JsonType::Object => summarize_fields(record, data, |_| false),
        data if data.text() == "[]" => String::new(),
        data => abbreviate(data),
    })
}

/// Lists an object's first fields as `key=value`, with known codes in words. It leaves out the keys that `is_omitted`.
pub(super) fn summarize_fields(record: &Record, object: JsonRef, is_omitted: fn(&str) -> bool) -> String {
    let mut fields = Vec::new();
    for (key, value) in object.entries().filter(|(key, _)| !is_omitted(key)).take(MAX_SUMMARY_FIELDS) {
        let is_short = value.text().len() < MAX_SHORT_VALUE_BYTES;
        let meaning = if is_short { explain_value(record, &[&key], value) } else { None };
        fields.push(format!("{key}={}", meaning.unwrap_or_else(|| abbreviate(value))));
    }
    fields.join(" ")
}

/// Returns a short value as it is, and a placeholder or the start of a long one.
fn abbreviate(value: JsonRef) -> String {
    match value.json_type() {
        _ if value.text().len() <= MAX_SHORT_VALUE_BYTES => value.text().into(),
        JsonType::Array => format!("[{}]", text::pluralize(value.items().count() as u64, "item")),
        JsonType::Object => "{…}".into(),
        _ => text::clip(value.text(), MAX_ABBREVIATION_CHARS),
    }
}

fn is_card_master(path: &[&str], value: JsonRef) -> bool {
    path.last() == Some(&"card_master") && value.json_type() == JsonType::String
}

/// Decodes a `card_master` value, or returns `None` for any other value. Its tables are CSV texts, each of which
/// becomes an array of lines.
pub(super) fn unpack_card_master(path: &[&str], value: JsonRef) -> Option<Result<Json, DecodeError>> {
    if !is_card_master(path, value) {
        return None;
    }
    Some(decode_card_master(&value.as_str()?))
}

fn decode_card_master(base64: &str) -> Result<Json, DecodeError> {
    let text = compression::decompress(Layer::Gzip, &from_base64(base64.as_bytes())?)?;
    let master = Json::parse(text).map_err(|error| DecodeError::new(Layer::Json, error))?;
    if master.node().json_type() != JsonType::Object {
        return Ok(master);
    }

    let mut tables = Map::new();
    for (name, table) in master.node().entries() {
        let lines = match table.as_str() {
            Some(csv) => csv.lines().collect(),
            None => table.value(),
        };
        tables.insert(name.into(), lines);
    }
    Ok(Json::from_serialize(&tables))
}

/// Returns the name of the zone with this code, such as "hand".
pub(super) fn zone_name(code: i64) -> String {
    match code_name(&ZONES, code) {
        Some(name) => name.into(),
        None => format!("zone {code}"),
    }
}
