//! Says for each message name how much of a reference a server covers, for `coverage` and the HTML report.

use std::{cmp::Reverse, collections::BTreeMap};

use serde_json::json;

use super::{
    compare_recordings::ShapeComparer,
    schema::table_cell,
    scrubbed_quotes::Quoter,
    shapes_by_message::{MessageShape, RecordingShapes},
    value_shape::ValueShape,
};
use crate::model::{Dir, Finding, Json, JsonType, Protocol, RuleId, SkippedCheck, fold_key, text};

/// The keys under which servers put an answer's content, beside its status and headers.
const PAYLOAD_KEYS: [&str; 5] = ["data", "result", "response", "payload", "body"];

/// The keys whose scalar values say only how a call went, as [`fold_key`] spells them.
const STATUS_KEYS: [&str; 10] =
    ["ok", "success", "status", "statuscode", "code", "result", "resultcode", "error", "errorcode", "message"];

/// How many of a row's findings its remark names.
const MAX_FINDINGS_IN_REMARK: usize = 2;

/// How a source's messages of one name compare with the reference's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CoverageState {
    /// `diff` finds nothing.
    Same,
    Differs,
    /// `diff` finds something, and the source's answers are stubs with no content.
    Empty,
    /// The source lacks the message, or a body that the comparison needs is missing.
    Unseen,
    /// Only the source has the message.
    Extra,
}

impl CoverageState {
    pub const ALL: [Self; 5] = [Self::Same, Self::Differs, Self::Empty, Self::Unseen, Self::Extra];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Same => "same",
            Self::Differs => "differs",
            Self::Empty => "empty",
            Self::Unseen => "unseen",
            Self::Extra => "extra",
        }
    }
}

/// The coverage of one message name.
#[derive(Debug)]
pub struct CoverageRow {
    pub name: String,
    pub protocol: Protocol,
    pub state: CoverageState,
    /// How many calls the reference has. A request with its response is one, and so is a message with its relayed copy.
    pub reference: u64,
    /// How many calls the source has.
    pub source: u64,
    /// What `diff` reports of this name.
    pub findings: Vec<Finding>,
}

impl CoverageRow {
    /// A few words on what differs, or on why the messages were not compared.
    pub fn remark(&self) -> String {
        match self.state {
            CoverageState::Unseen if self.source > 0 => "not compared: a body is missing or not decoded".into(),
            CoverageState::Differs => {
                let mut parts: Vec<String> = self.findings.iter().take(MAX_FINDINGS_IN_REMARK).map(label).collect();
                if self.findings.len() > parts.len() {
                    parts.push(format!("and {} more", self.findings.len() - parts.len()));
                }
                parts.join(", ")
            }
            _ => String::new(),
        }
    }

    /// The row as `--json` prints it.
    pub fn to_json(&self) -> Json {
        let describe = |finding: &Finding| json!({"rule": finding.rule.0, "dir": finding.dir, "path": finding.path});
        Json::from_serialize(&json!({
            "name": self.name,
            "protocol": self.protocol,
            "state": self.state.as_str(),
            "reference": self.reference,
            "source": self.source,
            "findings": self.findings.iter().map(describe).collect::<Vec<_>>(),
        }))
    }
}

/// Names a finding by its rule and its path, or else its direction.
fn label(finding: &Finding) -> String {
    let place = finding.path.as_deref().or(finding.dir.map(Dir::as_str)).unwrap_or_default();
    format!("{} {place}", finding.rule).trim_end().into()
}

/// A row for each message name in a reference or a source, with those that the reference uses most first.
pub struct Coverage {
    pub rows: Vec<CoverageRow>,
    /// What could not be compared.
    pub skipped: Vec<SkippedCheck>,
}

impl Coverage {
    /// How many rows are in a state.
    pub fn count(&self, state: CoverageState) -> usize {
        self.rows.iter().filter(|row| row.state == state).count()
    }

    /// The totals in one sentence: the names in each state, and the share of the reference's calls that are covered.
    pub fn totals(&self) -> String {
        let names = self.rows.len() - self.count(CoverageState::Extra);
        let calls: u64 = self.rows.iter().map(|row| row.reference).sum();
        let same_rows = self.rows.iter().filter(|row| row.state == CoverageState::Same);
        let same_calls: u64 = same_rows.map(|row| row.reference).sum();
        let others: Vec<String> =
            CoverageState::ALL[1..].iter().map(|&state| format!("{} {}", state.as_str(), self.count(state))).collect();
        format!(
            "same: {} of {}, with {}% of the reference's calls; {}",
            self.count(CoverageState::Same),
            text::pluralize(names as u64, "name"),
            same_calls * 100 / calls.max(1),
            others.join(", ")
        )
    }

    /// The totals and the table as Markdown, with no heading, to go into another page.
    pub fn markdown(&self) -> String {
        let mut page = format!("**Coverage** ({})\n\n", self.totals());
        page += "| Message | State | Reference | Source | Remark |\n|---|---|--:|--:|---|\n";
        for row in &self.rows {
            let remark = row.remark();
            let remark = if remark.is_empty() { remark } else { table_cell(&remark) };
            let (name, state) = (table_cell(&row.name), row.state.as_str());
            page += &format!("| {name} | {state} | {} | {} | {remark} |\n", row.reference, row.source);
        }
        page
    }
}

/// What one recording has under one name.
#[derive(Default)]
struct NamedMessages<'a> {
    protocol: Protocol,
    /// How many messages went in each direction, not counting acks.
    counts: BTreeMap<Dir, u64>,
    shapes: Vec<&'a MessageShape>,
}

impl NamedMessages<'_> {
    fn calls(&self) -> u64 {
        // A recording may have an ack without its event.
        let acks = self.shapes.iter().filter(|shape| shape.is_ack).map(|shape| shape.body.count());
        self.counts.values().copied().max().or(acks.max()).unwrap_or_default()
    }

    /// The shape of the response or the push.
    fn answer(&self) -> Option<&ValueShape> {
        self.shapes.iter().find(|shape| shape.dir == Dir::Down && !shape.is_ack).map(|shape| &shape.body)
    }

    /// Whether the body of some message in this direction is known.
    fn has_body(&self, dir: Dir) -> bool {
        self.shapes.iter().any(|shape| shape.dir == dir && !shape.is_ack)
    }
}

impl ShapeComparer {
    /// Compares `source` with `reference` as `diff` does, and sums up the result for each name.
    pub fn coverage(&self, reference: &RecordingShapes, source: &RecordingShapes) -> Coverage {
        let (findings, mut skipped) = self.compare_recordings(reference, source);
        skipped.extend(reference.skipped_checks());
        skipped.extend(source.skipped_checks());
        let mut findings_by_name: BTreeMap<String, Vec<Finding>> = BTreeMap::new();
        for finding in findings.into_iter().filter(|finding| !self.is_suppressed(finding)) {
            findings_by_name.entry(finding.name.clone()).or_default().push(finding);
        }

        let quoter = self.quoter(reference, source);
        let mut found_by_name = group_by_name(source, &quoter);
        let mut rows = Vec::new();
        for (name, expected) in group_by_name(reference, &quoter) {
            let found = found_by_name.remove(&name).unwrap_or_default();
            let findings = findings_by_name.remove(&name).unwrap_or_default();
            let state = judge(&expected, &found, &findings);
            let (reference, source) = (expected.calls(), found.calls());
            rows.push(CoverageRow { name, protocol: expected.protocol, state, reference, source, findings });
        }
        for (name, found) in found_by_name {
            let (state, source) = (CoverageState::Extra, found.calls());
            rows.push(CoverageRow { name, protocol: found.protocol, state, reference: 0, source, findings: vec![] });
        }

        rows.retain(|row| !self.ignored.iter().any(|pattern| pattern.matches_whole_message(&row.name)));
        rows.sort_by_key(|row| Reverse((row.reference, row.source)));
        Coverage { rows, skipped }
    }
}

/// Groups a recording's messages by their scrubbed names, which are the names that findings have.
fn group_by_name<'a>(recording: &'a RecordingShapes, quoter: &Quoter) -> BTreeMap<String, NamedMessages<'a>> {
    let mut groups: BTreeMap<String, NamedMessages> = BTreeMap::new();
    for ((name, dir), unknown) in &recording.names_without_body {
        let group = groups.entry(quoter.name(&unknown.protocol, name)).or_default();
        group.protocol = unknown.protocol.clone();
        *group.counts.entry(*dir).or_default() += unknown.count;
    }
    for message in recording.messages() {
        let group = groups.entry(quoter.message_name(message)).or_default();
        group.protocol = message.protocol.clone();
        group.shapes.push(message);
        if !message.is_ack {
            *group.counts.entry(message.dir).or_default() += message.body.count();
        }
    }
    groups
}

fn judge(expected: &NamedMessages, found: &NamedMessages, findings: &[Finding]) -> CoverageState {
    if found.calls() == 0 {
        return CoverageState::Unseen;
    }
    if findings.is_empty() {
        // What counts is what the server sends, where it sends anything.
        let dir = if expected.counts.contains_key(&Dir::Down) { Dir::Down } else { Dir::Up };
        let was_compared = expected.has_body(dir) && found.has_body(dir);
        return if was_compared { CoverageState::Same } else { CoverageState::Unseen };
    }

    let answer_differs =
        findings.iter().any(|finding| finding.dir == Some(Dir::Down) && finding.rule != RuleId::MISSING_MESSAGE);
    match (expected.answer(), found.answer()) {
        (Some(expected), Some(found)) if answer_differs && is_stub(expected, found) => CoverageState::Empty,
        _ => CoverageState::Differs,
    }
}

/// Whether the reference's answers have content, and none of the source's has any.
fn is_stub(expected: &ValueShape, found: &ValueShape) -> bool {
    let payload = expected.fields.iter().find(|field| {
        let is_container = field.shape.has_type(JsonType::Object) || field.shape.has_type(JsonType::Array);
        is_container && PAYLOAD_KEYS.contains(&fold_key(&field.name).as_str())
    });
    let Some(payload) = payload else {
        return has_content(expected) && !has_content(found);
    };
    if !has_scalars(&payload.shape) {
        return false;
    }
    match found.field(&payload.quoted_key) {
        Some(found_payload) => !has_scalars(&found_payload.shape),
        // Content under a key that the reference lacks is no stub, but a mistake.
        None => {
            let mut own_fields = found.fields.iter().filter(|field| expected.field(&field.quoted_key).is_none());
            !has_unnamed_scalars(found) && own_fields.all(|field| !is_content(&field.name, &field.shape))
        }
    }
}

/// Whether a body holds more than a status.
fn has_content(body: &ValueShape) -> bool {
    has_unnamed_scalars(body) || body.fields.iter().any(|field| is_content(&field.name, &field.shape))
}

/// Whether a top-level field holds something other than a status.
fn is_content(key: &str, shape: &ValueShape) -> bool {
    let is_container = shape.has_type(JsonType::Object) || shape.has_type(JsonType::Array);
    has_scalars(shape) && (is_container || !STATUS_KEYS.contains(&fold_key(key).as_str()))
}

/// Whether there was ever a boolean, a number or a string at this path or under it.
fn has_scalars(shape: &ValueShape) -> bool {
    has_unnamed_scalars(shape) || shape.fields.iter().any(|field| has_scalars(&field.shape))
}

/// Whether there was ever a scalar at this path, or within its arrays and maps.
fn has_unnamed_scalars(shape: &ValueShape) -> bool {
    [JsonType::Bool, JsonType::Number, JsonType::String].into_iter().any(|json_type| shape.has_type(json_type))
        || shape.items.as_deref().is_some_and(has_scalars)
        || shape.map_values.as_deref().is_some_and(has_scalars)
}
