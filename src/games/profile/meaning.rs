//! What a decoded body is called, whether it failed, and what its values mean.

use std::{borrow::Cow, collections::BTreeMap};

use super::{
    file::{Failure, File},
    path::{FieldPath, Wildcard},
};
use crate::model::{Dir, Kind, Node, Record, Shape, text};

/// Names and reasons are shown in lists and become file names, so a huge value is cut.
const LONGEST: usize = 120;

/// A response keeps its request's name.
pub(super) fn describe(file: &File, record: &mut Record) {
    let body = record.node();
    let parts = file.side(record.dir).name.iter().filter_map(|path| word(path.first(body)?));
    let name = parts.collect::<Vec<_>>().join("/");
    let failure = (record.dir == Dir::Down).then(|| file.failure.iter().find_map(|rule| failure(file, rule, body)));
    record.failure = failure.flatten().map(|why| text::clip(&why, LONGEST)).or(record.failure.take());
    if !name.is_empty() && (record.kind != Kind::Response || record.pair.is_none()) {
        record.name = text::clip(&name, LONGEST);
    } else if let Some(http) = record.http.as_ref().filter(|_| record.name.is_empty()) {
        record.name = http.path().into();
    }
    record.heartbeat = Wildcard::any(&file.heartbeats, &record.name);
}

/// A scalar that says something.
fn word(value: Node<'_>) -> Option<Cow<'_, str>> {
    value.scalar().filter(|text| !text.is_empty() && value.shape() != Shape::Null)
}

fn failure(file: &File, rule: &Failure, body: Node) -> Option<String> {
    let fails = |value: &Node| {
        let text = value.scalar().unwrap_or_else(|| value.text().into());
        // With no values listed, it is enough that the field is set.
        let is_set = || !["null", "false", "0", "", "[]", "{}"].contains(&&*text);
        (!rule.text || value.shape() == Shape::String)
            && !Wildcard::any(&rule.is_not, &text)
            && if rule.is.is_empty() { !rule.is_not.is_empty() || is_set() } else { Wildcard::any(&rule.is, &text) }
    };
    let value = rule.field.find(body).into_iter().find(fails)?;
    let code = word(value).filter(|_| value.shape() != Shape::Bool);
    let meaning = || code_meaning(file, &rule.field.keys(), value).map(Cow::from);
    let reason = rule.reason.as_ref().and_then(|path| word(path.first(body)?)).or_else(meaning);
    Some(match (code, reason) {
        (Some(code), Some(reason)) => format!("{code} {reason}"),
        (Some(said), None) | (None, Some(said)) => said.into(),
        (None, None) => format!("{} is {}", rule.field, value.text()),
    })
}

pub(super) fn summary(file: &File, record: &Record) -> Option<String> {
    let values = file.side(record.dir).summary.iter().flat_map(|path| path.find(record.node()));
    let words = values.filter_map(|value| match value.shape() {
        Shape::Array => {
            let items = value.items().filter(|item| item.shape() != Shape::Object);
            let items = items.map(|item| word(item).unwrap_or_else(|| item.text().replace('"', "").into()));
            Some(items.collect::<Vec<_>>().join(" ").into())
        }
        _ => word(value),
    });
    Some(words.collect::<Vec<_>>().join(" ")).filter(|summary| !summary.trim().is_empty())
}

pub(super) fn explain(file: &File, keys: &[&str], value: Node) -> Option<String> {
    match (closest(&file.labels, keys), code_meaning(file, keys, value)) {
        (Some(label), Some(meaning)) => Some(format!("{label}: {meaning}")),
        (label, meaning) => label.map(String::as_str).or(meaning).map(Into::into),
    }
}

fn code_meaning<'a>(file: &'a File, keys: &[&str], value: Node) -> Option<&'a str> {
    closest(&file.codes, keys)?.get(&*value.scalar()?).map(String::as_str)
}

/// The entry that names the most of these keys.
fn closest<'a, T>(entries: &'a BTreeMap<FieldPath, T>, keys: &[&str]) -> Option<&'a T> {
    let fitting = entries.iter().filter_map(|(path, entry)| Some((path.fit(keys)?, entry)));
    fitting.max_by_key(|(fit, _)| *fit).map(|(_, entry)| entry)
}
