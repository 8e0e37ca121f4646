//! Describes the findings and the coverage table for the page, with their text scrubbed.

use serde_json::{Value, json};

use super::unique_record_ids::RecordKeys;
use crate::{
    analyse::{Coverage, CoverageState},
    model::{Finding, RecordCitation, text},
    scrub::Scrubber,
};

/// Makes text fit for the page that was worked out from records which were not scrubbed.
#[derive(Clone, Copy)]
pub(super) struct TextScrubber<'a>(pub(super) Option<&'a Scrubber>);

impl TextScrubber<'_> {
    pub(super) fn scrub(self, text: &str) -> String {
        let scrubbed = self.0.map_or(text.into(), |scrubber| scrubber.scrub_text(text));
        text::printable(&scrubbed).into_owned()
    }
}

/// Describes a finding and its effects.
pub(super) fn describe_finding(finding: &Finding, keys: &RecordKeys, scrubber: TextScrubber) -> Value {
    let keys_of = |cited: &[RecordCitation]| cited.iter().filter_map(|cited| keys.key_of(cited)).collect::<Vec<_>>();
    let details = finding.details.iter().map(|detail| {
        json!({"label": detail.label, "text": scrubber.scrub(&detail.text), "records": keys_of(&detail.records)})
    });
    json!({
        "rule": finding.rule.0,
        "message": scrubber.scrub(&finding.message),
        "count": finding.count,
        "records": keys_of(&finding.records),
        "suspects": keys_of(&finding.suspects),
        "details": details.collect::<Value>(),
        "effects": finding.effects.iter().map(|effect| describe_finding(effect, keys, scrubber)).collect::<Value>(),
        "help": finding.help,
    })
}

pub(super) fn describe_coverage(coverage: &Coverage, scrubber: TextScrubber) -> Value {
    let rows = coverage.rows.iter().map(|row| {
        json!({
            "name": scrubber.scrub(&row.name),
            "state": row.state.as_str(),
            "reference": row.reference,
            "source": row.source,
            "remark": scrubber.scrub(&row.remark()),
        })
    });
    json!({
        "totals": coverage.totals(),
        "states": CoverageState::ALL.map(|state| (state.as_str(), coverage.count(state))),
        "rows": rows.collect::<Value>(),
        "skipped": coverage.skipped.iter().map(|check| scrubber.scrub(&check.to_string())).collect::<Value>(),
    })
}
