//! Something that is wrong with a server, as `check`, `diff`, `verify` and the inspector report it.

use std::{fmt, sync::Arc};

use serde_json::{Map, Value, json};

use super::{Dir, Json, Record, RecordId};

/// The kind of a finding. Open-ended, because each game names its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RuleId(pub &'static str);

impl RuleId {
    pub const MISSING_KEY: Self = Self("missing-key");
    pub const TYPE_CHANGED: Self = Self("type-changed");
    pub const KEY_CASE: Self = Self("key-case");
    pub const EXTRA_KEY: Self = Self("extra-key");
    pub const MISSING_MESSAGE: Self = Self("missing-message");
    pub const RESULT_CODE: Self = Self("result-code");
}

impl fmt::Display for RuleId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(self.0)
    }
}

/// A record, and where it is: ids are unique only within one store.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RecordCitation {
    pub source: Option<Arc<str>>,
    pub id: RecordId,
}

impl From<&Record> for RecordCitation {
    fn from(record: &Record) -> Self {
        Self { source: record.session.clone(), id: record.id }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub rule: RuleId,
    /// Of the message that it is about.
    pub name: String,
    pub dir: Option<Dir>,
    /// A JSON pointer into the body, with `*` for each element.
    pub path: Option<String>,
    /// Where to look first. A fault that repeats lists only its first occurrences.
    pub records: Vec<RecordCitation>,
    /// One sentence that stands alone. It may hold captured text, and is not yet printable.
    pub message: String,
    /// The message quotes free text from the traffic, which may hold secrets.
    pub quotes_traffic: bool,
    /// How often it happened.
    pub count: u64,
    pub details: Vec<FindingDetail>,
    /// The likely cause, or what to do next.
    pub help: Option<&'static str>,
}

/// One line of evidence: an example, an action that led up to the fault, a consequence.
#[derive(Clone, Debug, PartialEq)]
pub struct FindingDetail {
    pub label: &'static str,
    pub text: String,
    pub records: Vec<RecordCitation>,
}

impl Finding {
    pub fn new(rule: RuleId, name: impl Into<String>, message: impl Into<String>) -> Self {
        let (name, message) = (name.into(), message.into());
        Self {
            rule,
            name,
            dir: None,
            path: None,
            records: vec![],
            message,
            quotes_traffic: false,
            count: 1,
            details: vec![],
            help: None,
        }
    }

    /// With the record's name and direction, and citing it.
    pub fn for_record(rule: RuleId, record: &Record, message: impl Into<String>) -> Self {
        Self { dir: Some(record.dir), records: vec![record.into()], ..Self::new(rule, &record.name, message) }
    }

    pub fn with_help(self, help: &'static str) -> Self {
        Self { help: Some(help), ..self }
    }

    /// The line that `--json` prints.
    pub fn to_json(&self) -> Json {
        let detail = |detail: &FindingDetail| {
            let mut object = Map::new();
            object.insert("label".into(), detail.label.into());
            object.insert("text".into(), detail.text.as_str().into());
            object.extend(citations(&detail.records));
            object
        };
        let mut object = Map::new();
        let mut add = |key: &str, value: Value| object.insert(key.into(), value);
        add("rule", self.rule.0.into());
        add("name", self.name.as_str().into());
        add("dir", json!(self.dir));
        add("path", json!(self.path));
        for (key, value) in citations(&self.records) {
            add(&key, value);
        }
        add("message", self.message.as_str().into());
        add("count", self.count.into());
        add("details", self.details.iter().map(detail).collect());
        add("help", json!(self.help));
        Json::from_serialize(&object)
    }
}

fn citations(records: &[RecordCitation]) -> [(String, Value); 2] {
    [
        ("records".into(), records.iter().map(|cited| cited.id).collect()),
        ("sources".into(), records.iter().map(|cited| cited.source.as_deref()).collect()),
    ]
}

/// A check that a recording does not allow, and why.
#[derive(Clone, Debug, PartialEq)]
pub struct SkippedCheck {
    pub what: String,
    pub why: String,
}

impl SkippedCheck {
    pub fn new(what: impl ToString, why: impl Into<String>) -> Self {
        Self { what: what.to_string(), why: why.into() }
    }
}

impl fmt::Display for SkippedCheck {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}", self.what, self.why)
    }
}
