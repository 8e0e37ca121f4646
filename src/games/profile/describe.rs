//! What a decoded body is called, whether it failed, and what its values mean.

use std::{borrow::Cow, collections::BTreeMap};

use super::{
    file::{FailureCondition, ProfileFile},
    path::{FieldPath, Wildcard},
};
use crate::model::{Dir, JsonRef, JsonType, Kind, Record, text};

/// Names and reasons are shown in lists and become file names, so a huge value is cut.
const MAX_LABEL_CHARS: usize = 120;

/// A response keeps its request's name.
pub(super) fn describe(file: &ProfileFile, record: &mut Record) {
    let body = record.node();
    let parts = file.direction(record.dir).name.iter().filter_map(|path| word(path.first(body)?));
    let name = parts.collect::<Vec<_>>().join("/");
    let failure = (record.dir == Dir::Down).then(|| file.failure.iter().find_map(|rule| failure(file, rule, body)));
    record.failure = failure.flatten().map(|why| text::clip(&why, MAX_LABEL_CHARS)).or(record.failure.take());
    if !name.is_empty() && (record.kind != Kind::Response || record.pair.is_none()) {
        record.name = text::clip(&name, MAX_LABEL_CHARS);
    } else if let Some(http) = record.http.as_ref().filter(|_| record.name.is_empty()) {
        record.name = http.path().into();
    }
    record.heartbeat = Wildcard::any(&file.heartbeats, &record.name);
}

/// A scalar that says something.
fn word(value: JsonRef<'_>) -> Option<Cow<'_, str>> {
    value.scalar_text().filter(|text| !text.is_empty() && value.json_type() != JsonType::Null)
}

fn failure(file: &ProfileFile, rule: &FailureCondition, body: JsonRef) -> Option<String> {
    let fails = |value: &JsonRef| {
        let text = value.scalar_text().unwrap_or_else(|| value.text().into());
        // With no values listed, it is enough that the field is set.
        let is_set = || !["null", "false", "0", "", "[]", "{}"].contains(&&*text);
        (!rule.text || value.json_type() == JsonType::String)
            && !Wildcard::any(&rule.is_not, &text)
            && if rule.is.is_empty() { !rule.is_not.is_empty() || is_set() } else { Wildcard::any(&rule.is, &text) }
    };
    let value = rule.field.find(body).into_iter().find(fails)?;
    let code = word(value).filter(|_| value.json_type() != JsonType::Bool);
    let meaning = || code_meaning(file, &rule.field.keys(), value).map(Cow::from);
    let reason = rule.reason.as_ref().and_then(|path| word(path.first(body)?)).or_else(meaning);
    Some(match (code, reason) {
        (Some(code), Some(reason)) => format!("{code} {reason}"),
        (Some(said), None) | (None, Some(said)) => said.into(),
        (None, None) => format!("{} is {}", rule.field, value.text()),
    })
}

pub(super) fn summary(file: &ProfileFile, record: &Record) -> Option<String> {
    let values = file.direction(record.dir).summary.iter().flat_map(|path| path.find(record.node()));
    let words = values.filter_map(|value| match value.json_type() {
        JsonType::Array => {
            let items = value.items().filter(|item| item.json_type() != JsonType::Object);
            let items = items.map(|item| word(item).unwrap_or_else(|| item.text().replace('"', "").into()));
            Some(items.collect::<Vec<_>>().join(" ").into())
        }
        _ => word(value),
    });
    Some(words.collect::<Vec<_>>().join(" ")).filter(|summary| !summary.trim().is_empty())
}

pub(super) fn explain(file: &ProfileFile, keys: &[&str], value: JsonRef) -> Option<String> {
    match (closest(&file.labels, keys), code_meaning(file, keys, value)) {
        (Some(label), Some(meaning)) => Some(format!("{label}: {meaning}")),
        (label, meaning) => label.map(String::as_str).or(meaning).map(Into::into),
    }
}

fn code_meaning<'a>(file: &'a ProfileFile, keys: &[&str], value: JsonRef) -> Option<&'a str> {
    closest(&file.codes, keys)?.get(&*value.scalar_text()?).map(String::as_str)
}

/// The entry that names the most of these keys.
fn closest<'a, T>(entries: &'a BTreeMap<FieldPath, T>, keys: &[&str]) -> Option<&'a T> {
    let fitting = entries.iter().filter_map(|(path, entry)| Some((path.fit(keys)?, entry)));
    fitting.max_by_key(|(fit, _)| *fit).map(|(_, entry)| entry)
}
