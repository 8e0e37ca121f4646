//! What is wrong with how a step went: a changed result, a changed shape, or silence.

use std::cell::OnceCell;

use anyhow::Result;

use super::{
    Script,
    client::{Ending, Outcome, Verb},
    payload,
    script::Step,
};
use crate::{
    analyse::{Comparison, Shapes},
    model::{Body, Dir, Finding, Kind, Record, Rule},
    scrub::Learner,
};

const MISSING_ACK: Rule = Rule("missing-ack");
const WRONG_ACK: Rule = Rule("wrong-ack");
const UNDECODED: Rule = Rule("undecoded");

const ACCOUNT_HELP: &str =
    "if the server does not know the recorded account, give --signup, or --set udid=… and the like";

pub struct Judge<'a> {
    script: &'a Script,
    comparison: Comparison,
    /// Of all that the recorded server said. A run that finds nothing never needs it.
    reference: OnceCell<Shapes>,
}

impl<'a> Judge<'a> {
    /// `given` are the values of `--set`. They are hidden even where the recording's secrets are kept.
    pub fn new(script: &'a Script, comparison: Comparison, given: &[&str]) -> Result<Self> {
        let mut learner = Learner::new(&script.games);
        if !comparison.keep_secrets {
            for record in script.steps.iter().flat_map(Step::records) {
                learner.learn(&*script.whole(record)?);
            }
        }
        for value in given {
            learner.learn_value(value);
        }
        let comparison = Comparison { scrubber: Some(learner.finish()), ..comparison };
        Ok(Self { script, reference: OnceCell::new(), comparison })
    }

    fn reference(&self) -> &Shapes {
        let said = self.script.steps.iter().flat_map(Step::records).filter(|record| record.dir == Dir::Down);
        // One that cannot be read fails its own step.
        self.reference
            .get_or_init(|| Shapes::of(said.filter_map(|record| Some(self.script.whole(record).ok()?.into_owned()))))
    }

    /// Text from the traffic, fit for a report.
    pub fn quote(&self, text: &str) -> String {
        self.comparison.scrubber.as_ref().map_or_else(|| text.into(), |scrubber| scrubber.text(text))
    }

    pub fn comparison(&self) -> &Comparison {
        &self.comparison
    }

    /// Whether an answer came whose body cannot be judged, because the recording does not hold all of its own.
    pub fn lacks_expected_body(outcome: &Outcome) -> bool {
        matches!(outcome.ending, Ending::Heard(_)) && outcome.expected.and_then(payload::why_incomplete).is_some()
    }

    /// Silenced or not. Each cites the recording, for what the live server said is not kept.
    pub fn findings(&self, outcome: &Outcome) -> Vec<Finding> {
        let mut findings = match &outcome.ending {
            Ending::Done | Ending::Skipped(_) => Vec::new(),
            Ending::WrongAck(why) => vec![self.finding(WRONG_ACK, outcome, format!("is wrong: {why}"))],
            Ending::Missing(why) => {
                let rule = if outcome.verb == Verb::Ack { MISSING_ACK } else { Rule::MISSING_MESSAGE };
                let what = if matches!(outcome.verb, Verb::Connect | Verb::Emit) { "failed" } else { "is missing" };
                vec![self.finding(rule, outcome, format!("{what}: {why}"))]
            }
            // The body of a refusal has another shape, which would be news to nobody.
            Ending::Heard(live) => {
                self.result(outcome, live).map_or_else(|| self.shapes(outcome, live), |one| vec![one])
            }
        };
        for finding in &mut findings {
            // A signup that the recording lacks has no id.
            let recorded = Some(outcome.expected.unwrap_or(outcome.step)).filter(|record| record.id > 0);
            finding.records = recorded.map(Into::into).into_iter().collect();
            finding.details.iter_mut().filter(|detail| detail.label == "found").for_each(|live| live.records.clear());
        }
        findings
    }

    fn result(&self, outcome: &Outcome, live: &Record) -> Option<Finding> {
        let dialect = self.script.dialect(outcome.step);
        let code = |record: &Record| dialect.result_code(record);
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
                ..self.finding(Rule::RESULT_CODE, outcome, what)
            };
            let may_be_unknown =
                outcome.verb == Verb::Call && live.failure.is_some() && !dialect.account_fields().is_empty();
            return Some(if may_be_unknown { finding.with_help(ACCOUNT_HELP) } else { finding });
        }
        let was_decoded =
            outcome.expected.is_none_or(|expected| expected.undecoded.is_none() && expected.body != Body::None);
        let why =
            live.undecoded.as_ref().filter(|_| was_decoded && !live.spilled && !Self::lacks_expected_body(outcome))?;
        Some(self.finding(UNDECODED, outcome, format!("was {why}")))
    }

    fn shapes(&self, outcome: &Outcome, live: &Record) -> Vec<Finding> {
        // A game's ack has been checked against its emit, and servers differ in what they add to it.
        let is_judged = |expected: &&Record| expected.kind != Kind::Ack || self.script.games.of(expected).is_none();
        let Some(expected) = outcome.expected.filter(is_judged) else { return Vec::new() };
        // A live id in a path, or a wrong content type, must not make it another message.
        let live = Record { name: expected.name.clone(), protocol: expected.protocol.clone(), ..live.clone() };
        let differences = self.comparison.records(expected, &live);
        // A plain socket's messages have no names, so each has only its own counterpart to go by.
        if differences.is_empty() || expected.kind == Kind::Message {
            return differences;
        }
        // As in `diff`, a key is required only if every recorded message of that name has it.
        let mut findings = self.comparison.shapes(self.reference(), &Shapes::of([live])).0;
        findings.retain(|finding| finding.rule != Rule::MISSING_MESSAGE);
        findings
    }

    fn finding(&self, rule: Rule, outcome: &Outcome, what: String) -> Finding {
        let role = match outcome.verb {
            Verb::Call => "response",
            Verb::Connect => "connection",
            Verb::Emit => "message",
            Verb::Push | Verb::Ack => outcome.verb.as_str(),
        };
        let name = self.quote(&outcome.step.name);
        let message = format!("the {name} {role} {}", self.quote(&what));
        Finding {
            dir: Some(if outcome.verb == Verb::Emit { Dir::Up } else { Dir::Down }),
            ..Finding::new(rule, name, message)
        }
    }
}
