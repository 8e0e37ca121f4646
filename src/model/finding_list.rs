//! A list of findings that reports each fault once, however often it repeats and whatever follows from it.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, Hash},
};

use foldhash::{HashMap, quality::FixedState};

use super::{Finding, RecordCitation, RuleId, SkippedCheck, text};

/// The most findings of one rule that are kept. Further ones are only counted.
const MAX_FINDINGS_PER_RULE: usize = 1000;

/// The most records, and the most details, that a finding gathers from its repeats.
const MAX_EVIDENCE_PER_FINDING: usize = 200;

/// How many occurrences of a fault [`Findings::add_occurrence`] shows in full.
const MAX_DETAILED_OCCURRENCES: u64 = 3;

/// Names a finding of a [`Findings`], so that effects can be grouped under it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FindingId(usize);

/// The findings of one run of checks, with repeats merged and effects grouped under their causes.
#[derive(Default)]
pub struct Findings {
    list: Vec<Finding>,
    /// Each finding's position in `list`, by the hash of its rule and cause. An effect has the position of the finding
    /// that it is grouped under.
    positions: HashMap<u64, usize>,
    /// How many distinct findings each rule has had, kept or not.
    totals: BTreeMap<RuleId, usize>,
    /// The positions that [`Self::take_changed`] will return.
    changed: BTreeSet<usize>,
    /// The rule whose new findings are effects for now, and their cause.
    current_cause: Option<(RuleId, FindingId)>,
    /// The message that the proxy changed, and that new findings may follow from for now.
    current_edit: Option<RecordCitation>,
}

impl Findings {
    /// Adds a finding. One with the same rule and `cause` as an earlier one is merged into it: its count and evidence
    /// are added there. Returns the finding that now holds it, or `None` if its rule has too many.
    pub fn add(&mut self, cause: impl Hash, mut finding: Finding) -> Option<FindingId> {
        let key = cause_hash(finding.rule, cause);
        if let Some(&position) = self.positions.get(&key) {
            return self.add_effect(FindingId(position), finding);
        }

        let total = self.totals.entry(finding.rule).or_default();
        *total += 1;
        if *total > MAX_FINDINGS_PER_RULE {
            return None;
        }
        if let Some(edited) = &self.current_edit {
            finding.attribute_to_edit(edited.clone());
        }
        if let Some((rule, parent)) = self.current_cause
            && rule == finding.rule
        {
            self.positions.insert(key, parent.0);
            return self.add_effect(parent, finding);
        }

        let position = self.list.len();
        self.positions.insert(key, position);
        self.changed.insert(position);
        self.list.push(finding);
        Some(FindingId(position))
    }

    /// Like [`Self::add`], for a fault whose occurrences all have the same kind of details. Only the first few keep them.
    pub fn add_occurrence(&mut self, cause: impl Hash, mut finding: Finding) -> Option<FindingId> {
        if self.id_of(finding.rule, &cause).is_some_and(|id| self.get(id).count >= MAX_DETAILED_OCCURRENCES) {
            finding.details.clear();
        }
        self.add(cause, finding)
    }

    /// Groups `effect` under the finding `cause`, merged with what that already has of the same rule. Returns `cause`.
    pub fn add_effect(&mut self, cause: FindingId, effect: Finding) -> Option<FindingId> {
        let parent = &mut self.list[cause.0];
        if parent.rule == effect.rule {
            merge(parent, effect);
        } else if let Some(first) = parent.effects.iter_mut().find(|earlier| earlier.rule == effect.rule) {
            merge(first, effect);
        } else {
            parent.effects.push(effect);
        }
        self.changed.insert(cause.0);
        Some(cause)
    }

    /// Runs `check`. If there is a `cause`, each new finding of `rule` that it adds becomes an effect of that.
    pub fn with_cause_of(&mut self, rule: RuleId, cause: Option<FindingId>, check: impl FnOnce(&mut Self)) {
        self.current_cause = cause.map(|cause| (rule, cause));
        check(self);
        self.current_cause = None;
    }

    /// Runs `check`. If the proxy has `edited` a message, each new finding that it adds says that this may be its cause.
    pub fn after_edit(&mut self, edited: Option<RecordCitation>, check: impl FnOnce(&mut Self)) {
        self.current_edit = edited;
        check(self);
        self.current_edit = None;
    }

    /// The finding with this rule and cause, or the one that it is grouped under.
    pub fn id_of(&self, rule: RuleId, cause: impl Hash) -> Option<FindingId> {
        self.positions.get(&cause_hash(rule, cause)).copied().map(FindingId)
    }

    pub fn get(&self, id: FindingId) -> &Finding {
        &self.list[id.0]
    }

    /// Whether a finding with this rule and cause has been kept.
    pub fn contains(&self, rule: RuleId, cause: impl Hash) -> bool {
        self.id_of(rule, cause).is_some()
    }

    /// The findings, in the order in which they became certain. A finding keeps its position.
    pub fn list(&self) -> &[Finding] {
        &self.list
    }

    /// The positions of the findings that are new or have grown since the last call.
    pub fn take_changed(&mut self) -> Vec<usize> {
        std::mem::take(&mut self.changed).into_iter().collect()
    }

    /// A notice for each rule that had more findings than are kept.
    pub fn overflow(&self) -> impl Iterator<Item = SkippedCheck> {
        let overflowed = self.totals.iter().filter(|(_, total)| **total > MAX_FINDINGS_PER_RULE);
        overflowed.map(|(rule, total)| {
            let more = text::pluralize((total - MAX_FINDINGS_PER_RULE) as u64, "more occurrence");
            SkippedCheck::new(
                rule,
                format!("only the first {MAX_FINDINGS_PER_RULE} findings are listed, and not {more}"),
            )
        })
    }
}

fn merge(first: &mut Finding, repeat: Finding) {
    first.count += repeat.count;
    if first.records.len() < MAX_EVIDENCE_PER_FINDING {
        let new_records = repeat.records.into_iter().filter(|cited| !first.records.contains(cited)).collect();
        append_evidence(&mut first.records, new_records);
    }
    append_evidence(&mut first.details, repeat.details);
    append_evidence(&mut first.contradictions, repeat.contradictions);
}

fn append_evidence<T>(kept: &mut Vec<T>, more: Vec<T>) {
    let room = MAX_EVIDENCE_PER_FINDING.saturating_sub(kept.len());
    kept.extend(more.into_iter().take(room));
}

fn cause_hash(rule: RuleId, cause: impl Hash) -> u64 {
    FixedState::default().hash_one((rule, cause))
}
