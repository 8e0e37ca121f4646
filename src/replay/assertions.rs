//! What is wrong with how a step went: a changed result, a changed shape, or silence.

use std::cell::OnceCell;

use anyhow::Result;

use super::{
    Script,
    client::{StepKind, StepOutcome, StepResult},
    completeness,
    script::ScriptStep,
};
use crate::{
    analyse::{RecordingShapes, ShapeComparer},
    model::{Body, Dir, Finding, Kind, Record, RuleId},
    scrub::SecretCollector,
};

const MISSING_ACK: RuleId = RuleId("missing-ack");
const WRONG_ACK: RuleId = RuleId("wrong-ack");
const UNDECODED: RuleId = RuleId("undecoded");

const ACCOUNT_HELP: &str =
    "if the server does not know the recorded account, give --signup, or --set udid=… and the like";

pub struct OutcomeChecker<'a> {
    script: &'a Script,
    comparison: ShapeComparer,
    /// Of all that the recorded server said. A run that finds nothing never needs it.
    reference: OnceCell<RecordingShapes>,
}

impl<'a> OutcomeChecker<'a> {
    /// `given` are the values of `--set`. They are hidden even where the recording's secrets are kept.
    pub fn new(script: &'a Script, comparison: ShapeComparer, given: &[&str]) -> Result<Self> {
        let mut learner = SecretCollector::new(&script.games);
        if !comparison.keep_secrets {
            for record in script.steps.iter().flat_map(ScriptStep::records) {
                learner.collect(&*script.load_body(record)?);
            }
        }
        for value in given {
            learner.add_value(value);
        }
        let comparison = ShapeComparer { scrubber: Some(learner.finish()), ..comparison };
        Ok(Self { script, reference: OnceCell::new(), comparison })
    }

    fn reference(&self) -> &RecordingShapes {
        let said = self.script.steps.iter().flat_map(ScriptStep::records).filter(|record| record.dir == Dir::Down);
        // One that cannot be read fails its own step.
        self.reference.get_or_init(|| {
            RecordingShapes::from_records(
                said.filter_map(|record| Some(self.script.load_body(record).ok()?.into_owned())),
            )
        })
    }

    /// Text from the traffic, fit for a report.
    pub fn scrub_text(&self, text: &str) -> String {
        self.comparison.scrubber.as_ref().map_or_else(|| text.into(), |scrubber| scrubber.scrub_text(text))
    }

    pub fn comparison(&self) -> &ShapeComparer {
        &self.comparison
    }

    /// Whether an answer came whose body cannot be judged, because the recording does not hold all of its own.
    pub fn lacks_expected_body(outcome: &StepOutcome) -> bool {
        matches!(outcome.result, StepResult::Received(_))
            && outcome.expected.and_then(completeness::why_incomplete).is_some()
    }

    /// Silenced or not. Each cites the recording, for what the live server said is not kept.
    pub fn findings(&self, outcome: &StepOutcome) -> Vec<Finding> {
        let mut findings = match &outcome.result {
            StepResult::Done | StepResult::Skipped(_) => Vec::new(),
            StepResult::WrongAck(why) => vec![self.finding(WRONG_ACK, outcome, format!("is wrong: {why}"))],
            StepResult::Missing(why) => {
                let rule = if outcome.kind == StepKind::Ack { MISSING_ACK } else { RuleId::MISSING_MESSAGE };
                let what =
                    if matches!(outcome.kind, StepKind::Connect | StepKind::Emit) { "failed" } else { "is missing" };
                vec![self.finding(rule, outcome, format!("{what}: {why}"))]
            }
            // The body of a refusal has another shape, which would be news to nobody.
            StepResult::Received(live) => {
                self.result(outcome, live).map_or_else(|| self.shapes(outcome, live), |one| vec![one])
            }
        };
        for finding in &mut findings {
            // A signup that the recording lacks has no id.
            let recorded = Some(outcome.expected.unwrap_or(outcome.recorded)).filter(|record| record.id > 0);
            finding.records = recorded.map(Into::into).into_iter().collect();
            finding.details.iter_mut().filter(|detail| detail.label == "found").for_each(|live| live.records.clear());
        }
        findings
    }

    fn result(&self, outcome: &StepOutcome, live: &Record) -> Option<Finding> {
        let adapter = self.script.adapter(outcome.recorded);
        let code = |record: &Record| adapter.result_code(record);
        let changed_code = outcome.expected.and_then(code).zip(code(live)).filter(|(recorded, live)| recorded != live);
        let is_changed = match outcome.expected {
            Some(expected) => expected.status() != live.status() || expected.failure != live.failure,
            None => live.failure.is_some(),
        };
        if is_changed || changed_code.is_some() {
            let has_other_status = outcome.expected.is_none_or(|expected| expected.status() != live.status());
            let result = |record: &Record| {
                let status = || record.status().filter(|_| has_other_status).map(|status| status.to_string());
                let known = record.failure.clone().or(code(record).map(|(_, code)| code.to_string())).or_else(status);
                known.unwrap_or("success".into())
            };
            let recorded = outcome.expected.map(|expected| format!(" where the recording has {}", result(expected)));
            let what = format!("has the result {}{}", result(live), recorded.unwrap_or_default());
            let finding = Finding {
                path: code(live).map(|(path, _)| path.into()),
                ..self.finding(RuleId::RESULT_CODE, outcome, what)
            };
            let may_be_unknown =
                outcome.kind == StepKind::Call && live.failure.is_some() && !adapter.account_fields().is_empty();
            return Some(if may_be_unknown { finding.with_help(ACCOUNT_HELP) } else { finding });
        }
        let was_decoded =
            outcome.expected.is_none_or(|expected| expected.undecoded.is_none() && expected.body != Body::None);
        let why =
            live.undecoded.as_ref().filter(|_| was_decoded && !live.spilled && !Self::lacks_expected_body(outcome))?;
        Some(self.finding(UNDECODED, outcome, format!("was {why}")))
    }

    fn shapes(&self, outcome: &StepOutcome, live: &Record) -> Vec<Finding> {
        // A game's ack has been checked against its emit, and servers differ in what they add to it.
        let is_judged = |expected: &&Record| expected.kind != Kind::Ack || self.script.games.of(expected).is_none();
        let Some(expected) = outcome.expected.filter(is_judged) else { return Vec::new() };
        // A live id in a path, or a wrong content type, must not make it another message.
        let live = Record { name: expected.name.clone(), protocol: expected.protocol.clone(), ..live.clone() };
        let differences = self.comparison.compare_records(expected, &live);
        // A plain socket's messages have no names, so each has only its own counterpart to go by.
        if differences.is_empty() || expected.kind == Kind::Message {
            return differences;
        }
        // As in `diff`, a key is required only if every recorded message of that name has it.
        let mut findings =
            self.comparison.compare_recordings(self.reference(), &RecordingShapes::from_records([live])).0;
        findings.retain(|finding| finding.rule != RuleId::MISSING_MESSAGE);
        findings
    }

    fn finding(&self, rule: RuleId, outcome: &StepOutcome, what: String) -> Finding {
        let role = match outcome.kind {
            StepKind::Call => "response",
            StepKind::Connect => "connection",
            StepKind::Emit => "message",
            StepKind::Push | StepKind::Ack => outcome.kind.as_str(),
        };
        let name = self.scrub_text(&outcome.recorded.name);
        let message = format!("the {name} {role} {}", self.scrub_text(&what));
        Finding {
            dir: Some(if outcome.kind == StepKind::Emit { Dir::Up } else { Dir::Down }),
            ..Finding::new(rule, name, message)
        }
    }
}
