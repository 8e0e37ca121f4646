//! Reads the well-known fields of a decoded API call, and labels its record with them.

use super::viewer_id::ENCRYPTED_ID_LEN;
use crate::{
    games::shadowverse::result_and_state_codes,
    model::{Body, Dir, JsonRef, Record},
};

/// The URL paths under which the API's endpoints are.
const BASE_PATHS: [&str; 2] = ["/shadowverse/", "/game_api/"];

/// Returns the name of a call: its URL path without the base.
pub(crate) fn endpoint(path: &str) -> &str {
    for base in BASE_PATHS {
        if let Some((_, rest)) = path.split_once(base) {
            return rest.trim_start_matches('/');
        }
    }
    path.trim_start_matches('/')
}

/// Returns the `matching_state` of a response to `do_matching`, and `None` for any other record.
pub(crate) fn matching_state(response: &Record) -> Option<i64> {
    if !response.name.ends_with("do_matching") {
        return None;
    }
    response.node().get("data")?.get("matching_state")?.as_integer()
}

/// Returns the viewer id that a response tells its client to use, if it names one.
pub(crate) fn assigned_viewer_id(response: JsonRef<'_>) -> Option<JsonRef<'_>> {
    let headers = response.get("data_headers")?;
    let mut candidates = response.descendants("rewrite_viewer_id").chain(headers.get("viewer_id"));
    candidates.find(|id| id.as_integer() > Some(0))
}

/// Returns a response's `data_headers.result_code`.
pub(crate) fn result_code(response: JsonRef) -> Option<i64> {
    response.get("data_headers")?.get("result_code")?.as_integer()
}

/// Fills in a record's name, battle, player and failure from its URL and body.
pub(crate) fn describe(record: &mut Record) {
    if let Some(http) = &record.http {
        record.name = endpoint(http.path()).into();
    }
    if let Some(battle) = battle_id(record.node()) {
        record.battle = Some(battle);
    }
    if record.dir == Dir::Up
        && let Some(player) = record.node().get("viewer_id").and_then(usable_id)
    {
        record.player = Some(player);
    }
    if record.failure.is_none() {
        record.failure = failure(record);
    }
}

fn battle_id(body: JsonRef) -> Option<String> {
    // The search is far quicker than a walk through a large body, and most have no battle id.
    body.descendants("battle_id").next()?;
    let data = body.get("data").unwrap_or(body);
    usable_id(data.get("battle_id")?)
}

/// Returns an id as text, or `None` if it is unset or still encrypted.
fn usable_id(id: JsonRef) -> Option<String> {
    let id = id.scalar_text()?;
    if matches!(&*id, "" | "0" | "null") || id.len() >= ENCRYPTED_ID_LEN {
        return None;
    }
    Some(id.into())
}

/// Returns why a response is a failure, or `None` if it is not one.
fn failure(record: &Record) -> Option<String> {
    if record.dir == Dir::Up || record.undecoded.is_some() {
        return None;
    }
    match result_code(record.node()) {
        Some(code) => result_and_state_codes::api_failure(code),
        None if record.body == Body::None => Some("empty answer".into()),
        None if record.node().text() == "{}" => Some("bare {}".into()),
        None => None,
    }
}
