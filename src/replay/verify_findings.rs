//! Turns the outcome of each `verify` step into findings: a changed result, a changed shape, or a missing message.

use std::{borrow::Cow, cell::OnceCell};

use anyhow::Result;

use super::{
    Script,
    client::{StepKind, StepOutcome, StepResult},
    grpc_call, incomplete_payloads,
};
use crate::{
    analyse::{RecordingShapes, ShapeComparer, UnusedPaths},
    model::{Body, CitedValue, Contradiction, Dir, Finding, FindingDetail, Kind, Protocol, Record, RuleId},
    scrub::SecretCollector,
};

const MISSING_ACK: RuleId = RuleId("missing-ack");
const WRONG_ACK: RuleId = RuleId("wrong-ack");
const EMPTY_ANSWER: RuleId = RuleId("empty-answer");
const UNDECODED: RuleId = RuleId("undecoded");

const ACCOUNT_HELP: &str =
    "if the server does not know the recorded account, give --signup, or --set udid=… and the like";

const EMPTY_HELP: &str = "a server often answers so when it has no handler for the endpoint";

/// Compares what a live server sent with what the recorded one did.
pub struct OutcomeChecker<'a> {
    script: &'a Script,
    comparer: ShapeComparer,
    /// The shapes of all that the recorded server sent. A run that finds nothing never needs them.
    recorded_shapes: OnceCell<RecordingShapes>,
}

impl<'a> OutcomeChecker<'a> {
    /// Returns a checker whose findings hide the recording's secrets, unless `comparer` keeps them. `set_values` are
    /// the values of `--set`, which are always hidden.
    pub fn new(script: &'a Script, comparer: ShapeComparer, set_values: &[&str]) -> Result<Self> {
        let mut unused_paths = UnusedPaths::new(&comparer.exact);
        for record in script.records() {
            if unused_paths.is_empty() {
                break;
            }
            unused_paths.observe(&*script.load_body(record)?);
        }
        unused_paths.ensure_none()?;

        let mut secrets = SecretCollector::new(&script.games);
        if !comparer.keep_secrets {
            for record in script.records() {
                secrets.collect(&*script.load_body(record)?);
            }
        }
        for value in set_values {
            secrets.add_value(value);
        }
        let comparer = ShapeComparer { scrubber: Some(secrets.finish()), ..comparer };
        Ok(Self { script, comparer, recorded_shapes: OnceCell::new() })
    }

    /// Returns text from the traffic with its secrets replaced, fit for a report.
    pub fn scrub_text(&self, text: &str) -> String {
        match &self.comparer.scrubber {
            Some(scrubber) => scrubber.scrub_text(text),
            None => text.into(),
        }
    }

    pub fn comparer(&self) -> &ShapeComparer {
        &self.comparer
    }

    /// Whether an answer came whose body cannot be checked, because the recorded body is incomplete.
    pub fn lacks_expected_body(outcome: &StepOutcome) -> bool {
        matches!(outcome.result, StepResult::Received(_))
            && outcome.expected.and_then(incomplete_payloads::why_incomplete).is_some()
    }

    /// Returns all findings about one step, suppressed ones too. Each cites the recording, because what the live
    /// server sent is not stored.
    pub fn findings(&self, outcome: &StepOutcome) -> Vec<Finding> {
        let mut findings = match &outcome.result {
            StepResult::Done | StepResult::Skipped(_) => Vec::new(),
            StepResult::WrongAck(why) => vec![self.finding(WRONG_ACK, outcome, &format!("is wrong: {why}"))],
            StepResult::Missing(why) => vec![self.missing_finding(outcome, why)],
            StepResult::Received(live) => self.check_received(outcome, live),
        };

        let recorded = outcome.expected.unwrap_or(outcome.recorded);
        for finding in &mut findings {
            // A signup that the recording lacks has no id.
            finding.records = if recorded.id > 0 { vec![recorded.into()] } else { Vec::new() };
            for detail in &mut finding.details {
                if detail.label == FindingDetail::FOUND {
                    detail.records.clear();
                }
            }
        }
        findings
    }

    fn missing_finding(&self, outcome: &StepOutcome, why: &str) -> Finding {
        let rule = if outcome.kind == StepKind::Ack { MISSING_ACK } else { RuleId::MISSING_MESSAGE };
        let what = if matches!(outcome.kind, StepKind::Connect | StepKind::Emit) { "failed" } else { "is missing" };
        let mut finding = self.finding(rule, outcome, &format!("{what}: {why}"));
        if outcome.kind == StepKind::Push {
            let expected = CitedValue { record: Some(outcome.recorded.into()), value: None };
            finding.contradictions.push(Contradiction { field: String::new(), expected, found: CitedValue::default() });
        }
        finding
    }

    fn check_received(&self, outcome: &StepOutcome, live: &Record) -> Vec<Finding> {
        // The body of a refusal has another shape, which is not worth findings of its own.
        if let Some(finding) = self.check_result(outcome, live).or_else(|| self.check_decoded(outcome, live)) {
            return vec![finding];
        }
        let mut differences = self.check_shape(outcome, live);
        if let Some(expected) = outcome.expected {
            self.comparer.add_value_findings(expected, live, &mut differences);
        }
        match self.check_not_empty(outcome, live) {
            // A baseline or `--ignore` may accept an empty response key by key.
            Some(finding) if differences.iter().any(|found| !self.comparer.is_suppressed(found)) => vec![finding],
            _ => differences,
        }
    }

    /// Returns a finding if a response has no data where the recorded one has. It stands for all the missing keys.
    fn check_not_empty(&self, outcome: &StepOutcome, live: &Record) -> Option<Finding> {
        let adapter = self.script.adapter(outcome.recorded);
        let part = adapter.empty_part(live)?;
        if part.is_empty() {
            return Some(self.finding(EMPTY_ANSWER, outcome, "is a bare {}"));
        }
        if adapter.empty_part(outcome.expected?).is_some() {
            return None;
        }
        let finding = self.finding(EMPTY_ANSWER, outcome, &format!("has an empty {part} where the recording has data"));
        Some(Finding { path: Some(part.into()), ..finding.with_help(EMPTY_HELP) })
    }

    /// Returns a finding if the status, the result code or the failure differs from the recorded one.
    fn check_result(&self, outcome: &StepOutcome, live: &Record) -> Option<Finding> {
        let adapter = self.script.adapter(outcome.recorded);
        let live_code = adapter.result_code(live);
        let has_other_status = outcome.expected.is_none_or(|expected| expected.status() != live.status());
        let is_changed = match outcome.expected {
            // The text that comes with a status may differ.
            Some(expected) if expected.protocol == Protocol::GRPC => {
                has_other_status || grpc_call::status(expected) != grpc_call::status(live)
            }
            Some(expected) => {
                let recorded_code = adapter.result_code(expected);
                let has_other_code = recorded_code.is_some() && live_code.is_some() && recorded_code != live_code;
                has_other_status || has_other_code || expected.failure != live.failure
            }
            None => live.failure.is_some(),
        };
        if !is_changed {
            return None;
        }

        let describe = |record: &Record| {
            if let Some(failure) = &record.failure {
                failure.clone()
            } else if let Some((_, code)) = adapter.result_code(record) {
                code.to_string()
            } else if has_other_status && let Some(status) = record.status() {
                status.to_string()
            } else if record.protocol == Protocol::GRPC && grpc_call::status(record).is_none() {
                "no grpc-status".into()
            } else {
                "success".into()
            }
        };
        let mut what = format!("has the result {}", describe(live));
        if let Some(expected) = outcome.expected {
            what.push_str(&format!(" where the recording has {}", describe(expected)));
        }

        let mut finding = self.finding(RuleId::RESULT_CODE, outcome, &what);
        finding.path = live_code.map(|(path, _)| path.into());
        let may_be_unknown_account =
            outcome.kind == StepKind::Call && live.failure.is_some() && !adapter.account_fields().is_empty();
        Some(if may_be_unknown_account { finding.with_help(ACCOUNT_HELP) } else { finding })
    }

    /// Returns a finding if a live message does not decode where the recorded one did.
    fn check_decoded(&self, outcome: &StepOutcome, live: &Record) -> Option<Finding> {
        let why = live.undecoded.as_ref()?;
        let was_decoded =
            outcome.expected.is_none_or(|expected| expected.undecoded.is_none() && expected.body != Body::None);
        if !was_decoded || live.spilled || Self::lacks_expected_body(outcome) {
            return None;
        }
        Some(self.finding(UNDECODED, outcome, &format!("was {why}")))
    }

    /// Returns a finding for each key and type in which a live body differs from the recorded ones.
    fn check_shape(&self, outcome: &StepOutcome, live: &Record) -> Vec<Finding> {
        let Some(expected) = outcome.expected else { return Vec::new() };
        // A game's ack has been checked against its emit, and servers differ in what they add to it.
        if expected.kind == Kind::Ack && self.script.games.of(expected).is_some() {
            return Vec::new();
        }

        // A live id in a path, or a wrong content type, must not make it another message.
        let live = Record { name: expected.name.clone(), protocol: expected.protocol.clone(), ..live.clone() };
        let differences = self.comparer.compare_records(expected, &live);
        // A plain socket's messages have no names, so each has only its own counterpart to go by.
        if differences.is_empty() || (expected.kind == Kind::Message && expected.protocol != Protocol::GRPC) {
            return differences;
        }

        // As in `diff`, a key is required only if every recorded message of that name has it.
        let live_shapes = RecordingShapes::from_records([live]);
        let mut findings = self.comparer.compare_recordings(self.recorded_shapes(), &live_shapes).0;
        // One message says nothing of the others, and its result code has a check of its own.
        findings.retain(|finding| ![RuleId::MISSING_MESSAGE, RuleId::RESULT_CODE].contains(&finding.rule));
        findings
    }

    fn recorded_shapes(&self) -> &RecordingShapes {
        self.recorded_shapes.get_or_init(|| {
            let from_server = self.script.records().filter(|record| record.dir == Dir::Down);
            // A record that cannot be loaded fails its own step.
            let loaded = from_server.filter_map(|record| self.script.load_body(record).ok());
            RecordingShapes::from_records(loaded.map(Cow::into_owned))
        })
    }

    /// Returns a finding whose message names the step, and goes on with `what`.
    fn finding(&self, rule: RuleId, outcome: &StepOutcome, what: &str) -> Finding {
        let role = match outcome.kind {
            StepKind::Call => "response",
            StepKind::Connect => "connection",
            StepKind::Emit => "message",
            StepKind::Push | StepKind::Ack => outcome.kind.as_str(),
        };
        let name = self.scrub_text(&outcome.recorded.name);
        let message = format!("the {name} {role} {}", self.scrub_text(what));
        let dir = if outcome.kind == StepKind::Emit { Dir::Up } else { Dir::Down };
        Finding { dir: Some(dir), ..Finding::new(rule, name, message) }
    }
}
