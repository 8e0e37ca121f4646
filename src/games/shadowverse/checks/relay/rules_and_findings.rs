//! The rules of the relay audit, and the finding that shows a message beside the one that it contradicts.

use std::hash::Hash;

use crate::model::{
    CitedValue, Contradiction, Dir, Finding, FindingDetail, FindingId, Findings, Json, Record, RecordCitation, RuleId,
};

pub(super) const NOT_RELAYED: RuleId = RuleId("not-relayed");
pub(super) const RELAYED_TWICE: RuleId = RuleId("relayed-twice");
pub(super) const RELAY_CHANGED: RuleId = RuleId("relay-changed");
pub(super) const WRONG_CARD: RuleId = RuleId("wrong-card");
pub(super) const CARD_NOT_REVEALED: RuleId = RuleId("card-not-revealed");
pub(super) const PLAYERS_DISAGREE: RuleId = RuleId("players-disagree");
pub(super) const WRONG_RESULT: RuleId = RuleId("wrong-result");
pub(super) const SAME_SHUFFLE: RuleId = RuleId("same-shuffle");

/// One occurrence of a relay's fault.
pub(super) struct Fault<'a> {
    pub(super) rule: RuleId,
    /// The name of the message that has the fault.
    pub(super) name: &'a str,
    /// A JSON pointer into the faulty push, or "" if the fault is in the message as a whole.
    pub(super) field: &'a str,
    pub(super) message: String,
    pub(super) expected: Evidence,
    pub(super) found: Evidence,
    pub(super) help: &'static str,
}

/// What one of a fault's two messages says.
pub(super) struct Evidence {
    label: &'static str,
    text: String,
    cited: CitedValue,
}

impl Evidence {
    pub(super) fn new(label: &'static str, record: impl Into<RecordCitation>, text: String) -> Self {
        Self { label, text, cited: CitedValue { record: Some(record.into()), value: None } }
    }

    pub(super) fn sent(record: &Record, text: String) -> Self {
        Self::new("sent", record, text)
    }

    pub(super) fn pushed(record: &Record, text: String) -> Self {
        Self::new("pushed", record, text)
    }

    /// Stands for a message that should exist and does not.
    pub(super) fn absent(label: &'static str, text: String) -> Self {
        Self { label, text, cited: CitedValue::default() }
    }

    /// Adds the value of the fault's field, which must hold only numbers.
    pub(super) fn with_value(mut self, value: Option<impl serde::Serialize>) -> Self {
        self.cited.value = value.map(|value| Json::from_serialize(&value));
        self
    }

    fn detail(&self) -> FindingDetail {
        FindingDetail {
            label: self.label,
            text: self.text.clone(),
            records: self.cited.record.iter().cloned().collect(),
        }
    }
}

impl Fault<'_> {
    /// Reports the fault. Faults of one rule with the same `cause` become one finding, whichever battle they are in.
    pub(super) fn report(self, cause: impl Hash, findings: &mut Findings) -> Option<FindingId> {
        findings.add_occurrence(cause, self.into_finding())
    }

    pub(super) fn into_finding(self) -> Finding {
        let records = [&self.found, &self.expected].into_iter().filter_map(|side| side.cited.record.clone()).collect();
        let dir = if self.found.cited.record.is_some() { Dir::Down } else { Dir::Up };
        Finding {
            dir: Some(dir),
            path: if self.field.is_empty() { None } else { Some(without_positions(self.field)) },
            records,
            details: vec![self.expected.detail(), self.found.detail()],
            contradictions: vec![Contradiction {
                field: self.field.into(),
                expected: self.expected.cited,
                found: self.found.cited,
            }],
            ..Finding::new(self.rule, self.name, self.message).with_help(self.help)
        }
    }
}

/// Replaces each position in an array with `*`, so that a pointer stands for all occurrences of a fault.
fn without_positions(pointer: &str) -> String {
    let steps = pointer.split('/').map(|step| if step.parse::<usize>().is_ok() { "*" } else { step });
    steps.collect::<Vec<_>>().join("/")
}

/// What a finding calls the player who sent a message, and the one to whom it was pushed.
#[derive(Clone, Copy)]
pub(super) struct PlayerNames {
    pub(super) sender: &'static str,
    pub(super) recipient: &'static str,
}

/// Writes a value that may be missing, such as "8" or "nothing".
pub(super) fn show(value: Option<impl serde::Serialize>) -> String {
    match value {
        Some(value) => Json::from_serialize(&value).to_string().replace('"', ""),
        None => "nothing".into(),
    }
}
