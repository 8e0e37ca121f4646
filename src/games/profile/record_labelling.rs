//! Applies a profile's `name`, `summary`, `[[failure]]`, `[labels]` and `[codes]` settings to a decoded record.

use std::{borrow::Cow, collections::BTreeMap};

use super::toml_settings::{FailureCondition, ProfileFile};
use crate::model::{BodyPath, Dir, Glob, Json, JsonRef, JsonType, Kind, Record, text};

/// Names and reasons for failure are shown in lists and become file names, so longer ones are cut.
const MAX_LABEL_CHARS: usize = 120;

/// The values that do not count as "set", for a `[[failure]]` that lists no values.
const UNSET_VALUES: [&str; 6] = ["null", "false", "0", "", "[]", "{}"];

/// Fills in a record's name, failure and heartbeat flag from its body. A response keeps its request's name.
pub(super) fn describe(file: &ProfileFile, record: &mut Record) {
    let body = record.node();
    let name_parts: Vec<Cow<str>> =
        file.direction(record.dir).name.iter().filter_map(|path| meaningful_text(path.find_first(body)?)).collect();
    let mut name = name_parts.join("/");
    if let Some(shown) = file.tcp.as_ref().and_then(|tcp| tcp.get_ref().names.get(&name)) {
        name.clone_from(shown);
    }

    if record.dir == Dir::Down
        && let Some(reason) =
            file.failure.iter().find_map(|condition| failure_reason(file, condition.get_ref(), record))
    {
        record.failure = Some(text::clip(&reason, MAX_LABEL_CHARS));
    }

    let has_requests_name = record.kind == Kind::Response && record.pair.is_some();
    if !name.is_empty() && !has_requests_name {
        record.name = text::clip(&name, MAX_LABEL_CHARS);
    } else if record.name.is_empty()
        && let Some(http) = &record.http
    {
        record.name = http.path().into();
    }
    record.heartbeat = Glob::any_matches(&file.heartbeats, &record.name);
}

/// Returns the text of a scalar, unless it is `null` or empty.
fn meaningful_text(value: JsonRef<'_>) -> Option<Cow<'_, str>> {
    value.scalar_text().filter(|text| !text.is_empty() && value.json_type() != JsonType::Null)
}

/// Returns why a response failed, in words, or `None` if it does not meet the condition.
fn failure_reason(file: &ProfileFile, condition: &FailureCondition, record: &Record) -> Option<String> {
    let body = record.node();
    let header_value;
    let (keys, values) = match (&condition.field, &condition.header) {
        (Some(field), _) => (field.keys(), field.find_all(body)),
        (None, name) => {
            let name = name.as_deref()?;
            header_value = Json::from_serialize(record.header(name)?);
            (vec![name], vec![header_value.node()])
        }
    };
    let value = values.into_iter().find(|&value| means_failure(condition, value))?;
    let code = if value.json_type() == JsonType::Bool { None } else { meaningful_text(value) };
    let reason_in_body = condition.reason.as_ref().and_then(|path| meaningful_text(path.find_first(body)?));
    let reason = reason_in_body.or_else(|| code_meaning(file, &keys, value).map(Cow::from));

    Some(match (code, reason) {
        (Some(code), Some(reason)) => format!("{code} {reason}"),
        (Some(text), None) | (None, Some(text)) => text.into(),
        (None, None) => format!("{} is {}", keys.join("."), value.text()),
    })
}

/// Whether this value of the condition's field means that the call failed.
fn means_failure(condition: &FailureCondition, value: JsonRef) -> bool {
    if condition.text && value.json_type() != JsonType::String {
        return false;
    }
    let text = value.scalar_text().unwrap_or_else(|| value.text().into());
    if Glob::any_matches(&condition.is_not, &text) {
        return false;
    }
    if !condition.is.is_empty() {
        return Glob::any_matches(&condition.is, &text);
    }
    // With no values listed, it is enough that the field is set.
    !condition.is_not.is_empty() || !UNSET_VALUES.contains(&&*text)
}

/// Returns a record's line in a list: the values of the `summary` fields. Returns `None` if it has none.
pub(super) fn summary(file: &ProfileFile, record: &Record) -> Option<String> {
    let mut words: Vec<Cow<str>> = Vec::new();
    for path in &file.direction(record.dir).summary {
        for value in path.find_all(record.node()) {
            if value.json_type() == JsonType::Array {
                words.push(summarize_array(value).into());
            } else if let Some(text) = meaningful_text(value) {
                words.push(text);
            }
        }
    }
    let summary = words.join(" ");
    if summary.trim().is_empty() { None } else { Some(summary) }
}

/// Joins an array's items with spaces, and leaves out those that are objects.
fn summarize_array(array: JsonRef) -> String {
    let mut words = Vec::new();
    for item in array.items() {
        if item.json_type() != JsonType::Object {
            words.push(meaningful_text(item).unwrap_or_else(|| item.text().replace('"', "").into()));
        }
    }
    words.join(" ")
}

/// Returns what `[labels]` and `[codes]` say about a value. `keys` is the path from the body down to it.
pub(super) fn explain(file: &ProfileFile, keys: &[&str], value: JsonRef) -> Option<String> {
    match (closest_entry(&file.labels, keys), code_meaning(file, keys, value)) {
        (Some(label), Some(meaning)) => Some(format!("{label}: {meaning}")),
        (Some(label), None) => Some(label.clone()),
        (None, meaning) => meaning.map(String::from),
    }
}

fn code_meaning<'a>(file: &'a ProfileFile, keys: &[&str], value: JsonRef) -> Option<&'a str> {
    let meanings = closest_entry(&file.codes, keys)?;
    meanings.get(&value.scalar_text()?).map(String::as_str)
}

/// Of the entries whose path matches the end of `keys`, returns the one that names the most keys.
fn closest_entry<'a, T>(entries: &'a BTreeMap<BodyPath, T>, keys: &[&str]) -> Option<&'a T> {
    let matching = entries.iter().filter(|(path, _)| path.matches_end(keys.iter().rev().copied()));
    let (_, entry) = matching.max_by_key(|(path, _)| path.specificity())?;
    Some(entry)
}
