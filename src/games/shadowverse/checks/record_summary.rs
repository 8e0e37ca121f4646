//! What a check keeps of a record, so that it can report a finding about the record later.

use crate::model::{Dir, Finding, Record, RecordCitation, RuleId, Time};

/// A record's citation, name, direction and time, without its body.
#[derive(Clone)]
pub(super) struct RecordSummary {
    pub(super) citation: RecordCitation,
    pub(super) name: String,
    pub(super) dir: Dir,
    pub(super) time: Time,
}

impl From<&Record> for RecordSummary {
    fn from(record: &Record) -> Self {
        Self { citation: record.into(), name: record.name.clone(), dir: record.dir, time: record.time }
    }
}

impl RecordSummary {
    /// Makes a finding that cites the summarised record.
    pub(super) fn finding(&self, rule: RuleId, message: String) -> Finding {
        Finding { dir: Some(self.dir), records: vec![self.citation.clone()], ..Finding::new(rule, &self.name, message) }
    }
}
