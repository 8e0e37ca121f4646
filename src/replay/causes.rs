//! Joins the findings of `verify`'s steps with those that `check`'s rules made of the same run, so that one cause is
//! one finding.

use super::{
    ReplayAdapter,
    client::{StepKind, StepOutcome, StepResult},
};
use crate::{
    decode::Games,
    model::{Finding, RecordId, RuleId, SkippedCheck},
};

const NOT_RELAYED: &str = "not-relayed";

/// The rules of `check` that the steps apply too, and better: a step knows what the recorded server answered.
const RULES_OF_STEPS: [&str; 5] = ["result-code", "missing-ack", "wrong-ack", "no-answer", "empty-answer"];

/// The rules of `check` that say why a push of their finding's name did not come as recorded.
const CAUSES_OF_MISSING_PUSHES: [&str; 4] = [NOT_RELAYED, "relay-changed", "wrong-result", "heartbeat-stopped"];

/// The rules of `check` that say why a response has not the recorded shape.
const CAUSES_OF_BAD_RESPONSES: [&str; 2] = ["bad-answer", "lost-sid"];

/// The rule of `check` that a lost push breaks, when the next one comes.
const SEQUENCE_GAP: &str = "play-seq-gap";

/// One played step and its findings.
pub struct StepFindings {
    /// The findings that are neither suppressed nor explained by another.
    pub findings: Vec<Finding>,
    /// The rule of the finding that explains what went wrong in this step, if one does.
    pub cause: Option<RuleId>,
    kind: StepKind,
    player: Option<usize>,
    /// The recorded message, or for a call its recorded response.
    record: RecordId,
    /// For an ack, the recorded emit that it answers.
    acked: Option<RecordId>,
    is_missing: bool,
    is_heartbeat: bool,
}

impl StepFindings {
    pub fn new(outcome: &StepOutcome, findings: Vec<Finding>) -> Self {
        Self {
            findings,
            cause: None,
            kind: outcome.kind,
            player: outcome.player,
            record: outcome.expected.unwrap_or(outcome.recorded).id,
            acked: if outcome.kind == StepKind::Ack { outcome.recorded.pair } else { None },
            is_missing: matches!(outcome.result, StepResult::Missing(_)),
            is_heartbeat: outcome.recorded.heartbeat,
        }
    }

    /// Whether the step waited for a push that did not come.
    pub fn is_missing_push(&self) -> bool {
        self.kind == StepKind::Push && self.is_missing
    }

    fn is_cited_by(&self, finding: &Finding) -> bool {
        finding.records.iter().any(|cited| cited.id == self.record)
    }

    /// Whether a finding of `check`'s rules is the cause of one of this step's.
    fn is_explained_by(&self, own: &Finding, cause: &Finding) -> bool {
        if self.kind == StepKind::Call {
            return CAUSES_OF_BAD_RESPONSES.contains(&cause.rule.0) && self.is_cited_by(cause);
        }
        if self.kind != StepKind::Push || own.name != cause.name {
            return false;
        }
        if self.is_missing {
            return CAUSES_OF_MISSING_PUSHES.contains(&cause.rule.0);
        }
        top_field(own).is_some() && top_field(own) == top_field(cause)
    }
}

/// Returns those of `checked` that are findings of their own about the server. What they explain is taken out of
/// `steps`, and what a step explains becomes an effect of that step's finding.
pub fn join(games: &Games, checked: Vec<Finding>, steps: &mut [StepFindings]) -> Vec<Finding> {
    let mut causes = Vec::new();
    for finding in checked.into_iter().flat_map(without_step_rule) {
        let is_about_client =
            games.extensions::<dyn ReplayAdapter>().any(|adapter| adapter.client_rules().contains(&finding.rule));
        if is_about_client || is_answered_as_recorded(&finding, steps) {
            continue;
        }
        if let Some(lost) = lost_push_before_gap(&finding, steps) {
            if let Some(missing) = steps[lost].findings.first_mut() {
                missing.effects.push(finding);
            }
            continue;
        }
        causes.push(finding);
    }

    for step in steps.iter_mut() {
        for own in std::mem::take(&mut step.findings) {
            match causes.iter().find(|cause| cause.with_effects().any(|part| step.is_explained_by(&own, part))) {
                Some(cause) => step.cause = Some(cause.rule),
                None => step.findings.push(own),
            }
        }
    }

    let mut independent = Vec::new();
    for cause in causes {
        match first_missing_ack(&cause, steps) {
            Some(ack) => {
                if let Some(missing) = steps[ack].findings.first_mut() {
                    missing.effects.push(cause);
                }
            }
            None => independent.push(cause),
        }
    }
    independent
}

/// Returns a finding itself, or, if the steps apply its rule too, only its effects that the steps cannot find.
fn without_step_rule(finding: Finding) -> Vec<Finding> {
    if !RULES_OF_STEPS.contains(&finding.rule.0) {
        return vec![finding];
    }
    finding.effects.into_iter().filter(|effect| !RULES_OF_STEPS.contains(&effect.rule.0)).collect()
}

/// For messages that were not relayed, returns the step of the first one's ack if none of them got an ack either.
fn first_missing_ack(finding: &Finding, steps: &[StepFindings]) -> Option<usize> {
    if finding.rule.0 != NOT_RELAYED {
        return None;
    }
    let missing_ack = |emit: RecordId| steps.iter().position(|step| step.is_missing && step.acked == Some(emit));
    let acks: Option<Vec<usize>> = finding.records.iter().map(|cited| missing_ack(cited.id)).collect();
    acks?.first().copied()
}

/// Whether `check` could not follow all of a battle's relay. A notice that also names the steps' rules says only that
/// there was no battle.
pub fn is_about_relay(skipped: &SkippedCheck) -> bool {
    let rules: Vec<&str> = skipped.what.split(", ").collect();
    rules.contains(&NOT_RELAYED) && !rules.iter().any(|rule| RULES_OF_STEPS.contains(rule))
}

/// Whether a finding is about bad responses, all of which are no worse than the recorded ones.
fn is_answered_as_recorded(finding: &Finding, steps: &[StepFindings]) -> bool {
    let mut calls = steps.iter().filter(|step| step.kind == StepKind::Call && step.is_cited_by(finding));
    CAUSES_OF_BAD_RESPONSES.contains(&finding.rule.0) && calls.all(|step| step.findings.is_empty())
}

/// For a gap in a player's pushes, returns the step just before it if that step's push did not come.
fn lost_push_before_gap(finding: &Finding, steps: &[StepFindings]) -> Option<usize> {
    if finding.rule.0 != SEQUENCE_GAP {
        return None;
    }
    let is_push = |step: &StepFindings| step.kind == StepKind::Push && !step.is_heartbeat;
    let held = steps.iter().position(|step| is_push(step) && step.is_cited_by(finding))?;
    let before = steps[..held].iter().rposition(|step| is_push(step) && step.player == steps[held].player)?;
    steps[before].is_missing.then_some(before)
}

/// Returns the first key of a finding's path.
fn top_field(finding: &Finding) -> Option<&str> {
    finding.path.as_deref()?.split('/').nth(1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::RecordCitation;

    fn citing(rule: &'static str, ids: &[RecordId]) -> Finding {
        let records = ids.iter().map(|&id| RecordCitation { source: None, id }).collect();
        Finding { records, ..Finding::new(RuleId(rule), "PlayActions", "") }
    }

    /// Returns the steps of an emit, record 1, whose ack and push are both missing.
    fn steps_of_ignored_emit() -> [StepFindings; 2] {
        let missing = |kind, rule, record, acked| StepFindings {
            findings: vec![citing(rule, &[record])],
            cause: None,
            kind,
            player: Some(0),
            record,
            acked,
            is_missing: true,
            is_heartbeat: false,
        };
        [missing(StepKind::Ack, "missing-ack", 2, Some(1)), missing(StepKind::Push, "missing-message", 3, None)]
    }

    #[test]
    fn a_message_with_no_ack_and_no_push_is_one_finding() {
        let games = crate::games::builtin();
        let lost = citing(NOT_RELAYED, &[1]);
        let grouped = Finding { effects: vec![lost.clone()], ..citing("missing-ack", &[1]) };
        for checked in [lost.clone(), grouped] {
            let mut steps = steps_of_ignored_emit();
            assert_eq!(join(&games, vec![checked], &mut steps), []);
            assert_eq!(steps[0].findings[0].effects, std::slice::from_ref(&lost));
            assert_eq!(steps[1].findings, []);
        }

        let also_acked = vec![citing(NOT_RELAYED, &[1, 7])];
        assert_eq!(join(&games, also_acked.clone(), &mut steps_of_ignored_emit()), also_acked);
    }
}
