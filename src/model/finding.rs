//! A finding: one thing that is wrong with a server, as `check`, `diff`, `verify` and the inspector report it.

use std::{fmt, sync::Arc};

use serde_json::{Value, json};

use super::{Dir, Json, Record, RecordId};

/// Names the check that made a finding, such as `missing-key`. It is no enum, because each game names its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RuleId(pub &'static str);

impl RuleId {
    pub const MISSING_KEY: Self = Self("missing-key");
    pub const TYPE_CHANGED: Self = Self("type-changed");
    pub const KEY_CASE: Self = Self("key-case");
    pub const VALUE_CHANGED: Self = Self("value-changed");
    pub const EXTRA_KEY: Self = Self("extra-key");
    pub const MISSING_MESSAGE: Self = Self("missing-message");
    pub const RESULT_CODE: Self = Self("result-code");
    pub const WRONG_SIGNATURE: Self = Self("wrong-signature");
}

impl fmt::Display for RuleId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(self.0)
    }
}

/// Points a reader to a record. It names the session or file too, since ids are unique only within one store.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RecordCitation {
    pub source: Option<Arc<str>>,
    pub id: RecordId,
}

impl From<&Record> for RecordCitation {
    fn from(record: &Record) -> Self {
        Self { source: record.session.clone(), id: record.id }
    }
}

/// One fault that a check found, with its evidence.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub rule: RuleId,
    /// The name of the message that has the fault.
    pub name: String,
    pub dir: Option<Dir>,
    /// A JSON pointer into the body, with `*` for each element.
    pub path: Option<String>,
    /// The records to look at first. A fault that repeats lists only its first occurrences.
    pub records: Vec<RecordCitation>,
    /// The fault, in one sentence that stands alone. It may hold captured text that is not yet safe for a terminal.
    pub message: String,
    /// Whether `message` quotes free text from the traffic, which may hold secrets.
    pub quotes_traffic: bool,
    /// How often the fault occurred.
    pub count: u64,
    pub details: Vec<FindingDetail>,
    /// For a fault in which two messages disagree, each time that they did.
    pub contradictions: Vec<Contradiction>,
    /// The records that may have caused the fault, the likeliest first.
    pub suspects: Vec<RecordCitation>,
    /// The faults that only follow from this one. They are no findings of their own.
    pub effects: Vec<Finding>,
    /// The likely cause, or what to do next.
    pub help: Option<&'static str>,
}

/// One line of evidence for a finding: an example, an action that led up to the fault, a consequence.
#[derive(Clone, Debug, PartialEq)]
pub struct FindingDetail {
    pub label: &'static str,
    pub text: String,
    pub records: Vec<RecordCitation>,
}

/// Two messages that must agree on a field and do not, such as an action and the push that relays it.
#[derive(Clone, Debug, PartialEq)]
pub struct Contradiction {
    /// A JSON pointer into the body of `found`. It is empty if the whole message is missing, repeated or out of order.
    pub field: String,
    /// What a player sent, or what the server itself said before.
    pub expected: CitedValue,
    /// What the server pushed.
    pub found: CitedValue,
}

/// One side of a [`Contradiction`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CitedValue {
    /// The message, or `None` if there is none, as for a push that never came.
    pub record: Option<RecordCitation>,
    /// The field's value, or `None` if the message lacks it. It never holds captured text or the id of a person, so
    /// it needs no scrubbing.
    pub value: Option<Json>,
}

impl Contradiction {
    fn to_value(&self) -> Value {
        json!({"field": self.field, "expected": self.expected.to_value(), "found": self.found.to_value()})
    }
}

impl CitedValue {
    fn to_value(&self) -> Value {
        json!({
            "record": self.record.as_ref().map(|citation| citation.id),
            "source": self.record.as_ref().and_then(|citation| citation.source.as_deref()),
            "value": self.value.as_ref().map(Json::value),
        })
    }
}

impl Finding {
    pub fn new(rule: RuleId, name: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            rule,
            name: name.into(),
            dir: None,
            path: None,
            records: vec![],
            message: message.into(),
            quotes_traffic: false,
            count: 1,
            details: vec![],
            contradictions: vec![],
            suspects: vec![],
            effects: vec![],
            help: None,
        }
    }

    /// A finding that cites `record`, and has its name and direction.
    pub fn for_record(rule: RuleId, record: &Record, message: impl Into<String>) -> Self {
        Self { dir: Some(record.dir), records: vec![record.into()], ..Self::new(rule, &record.name, message) }
    }

    pub fn with_help(self, help: &'static str) -> Self {
        Self { help: Some(help), ..self }
    }

    /// Says that the fault may be the user's doing, because a rule or a breakpoint changed the message `edited`.
    pub(super) fn attribute_to_edit(&mut self, edited: RecordCitation) {
        self.message.insert_str(0, "after an edit by the proxy, ");
        let text = "a rule or a breakpoint changed or dropped this message".into();
        self.details.insert(0, FindingDetail { label: "edited", text, records: vec![edited] });
        self.help = Some("the server may not be at fault: try again without that rule or breakpoint");
    }

    /// The finding as `--json` prints it.
    pub fn to_json(&self) -> Json {
        Json::from_serialize(&self.to_value())
    }

    /// The finding itself, and then each of its effects.
    pub fn with_effects(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.effects)
    }

    /// Calls `scrub` on the finding and on each of its effects, if its message quotes traffic.
    pub fn scrub_quotes(&mut self, scrub: &impl Fn(&mut Self)) {
        if self.quotes_traffic {
            scrub(self);
        }
        for effect in &mut self.effects {
            effect.scrub_quotes(scrub);
        }
    }

    fn to_value(&self) -> Value {
        let details: Vec<Value> = self.details.iter().map(FindingDetail::to_value).collect();
        let contradictions: Vec<Value> = self.contradictions.iter().map(Contradiction::to_value).collect();
        let effects: Vec<Value> = self.effects.iter().map(Self::to_value).collect();
        json!({
            "rule": self.rule.0,
            "name": self.name,
            "dir": self.dir,
            "path": self.path,
            "records": cited_ids(&self.records),
            "sources": cited_sources(&self.records),
            "message": self.message,
            "count": self.count,
            "details": details,
            "contradictions": contradictions,
            "suspects": cited_ids(&self.suspects),
            "suspect_sources": cited_sources(&self.suspects),
            "effects": effects,
            "help": self.help,
        })
    }
}

impl FindingDetail {
    /// The label of the evidence that comes from the source under test, as opposed to the reference.
    pub const FOUND: &str = "found";

    fn to_value(&self) -> Value {
        json!({
            "label": self.label,
            "text": self.text,
            "records": cited_ids(&self.records),
            "sources": cited_sources(&self.records),
        })
    }
}

fn cited_ids(citations: &[RecordCitation]) -> Vec<RecordId> {
    citations.iter().map(|citation| citation.id).collect()
}

fn cited_sources(citations: &[RecordCitation]) -> Vec<Option<&str>> {
    citations.iter().map(|citation| citation.source.as_deref()).collect()
}

/// A check that could not be made on a recording, and the reason.
#[derive(Clone, Debug, PartialEq)]
pub struct SkippedCheck {
    pub what: String,
    pub why: String,
}

impl SkippedCheck {
    pub fn new(what: impl ToString, why: impl Into<String>) -> Self {
        Self { what: what.to_string(), why: why.into() }
    }

    /// Says that none of `rules` could be checked, for one reason.
    pub fn of_rules(rules: &[RuleId], why: impl Into<String>) -> Self {
        let names: Vec<&str> = rules.iter().map(|rule| rule.0).collect();
        Self::new(names.join(", "), why)
    }
}

impl fmt::Display for SkippedCheck {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}", self.what, self.why)
    }
}
