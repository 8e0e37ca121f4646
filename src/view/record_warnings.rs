//! What a reader should know about a record before reading its body.

use super::session_stats::SessionStats;
use crate::model::{Body, Finding, Kind, Record, RuleId};

/// One thing to show above a record's body.
pub enum Remark<'a> {
    /// The message reports a failure, for this reason.
    Failure(&'a str),
    /// A check found a fault, and cites the record.
    Finding(&'a Finding),
    /// The proxy or the decoder left this note, such as why the body is cut short.
    Note(String),
    /// The user's own comment on the record.
    Comment(&'a str),
}

/// Returns the remarks on `record`, the most important first.
pub fn remarks<'a>(record: &'a Record, stats: &'a SessionStats) -> Vec<Remark<'a>> {
    let mut remarks = Vec::new();
    // A `result-code` finding already states the failure.
    if let Some(reason) = &record.failure
        && record.kind != Kind::Error
        && !stats.findings_about(record.id).any(|finding| finding.rule == RuleId::RESULT_CODE)
    {
        remarks.push(Remark::Failure(reason));
    }
    remarks.extend(stats.findings_about(record.id).map(Remark::Finding));

    // The notes of a record without a body are shown in place of the body.
    if record.body != Body::None {
        remarks.extend(record.all_notes().map(Remark::Note));
    }
    if let Some(comment) = &record.comment {
        remarks.push(Remark::Comment(comment));
    }
    remarks
}
