//! A list of findings that reports each fault once, however often it repeats.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, Hash},
};

use foldhash::{HashMap, quality::FixedState};

use super::{Finding, RuleId, SkippedCheck, text};

/// The most findings of one rule that are kept. Further ones are only counted.
const MAX_FINDINGS_PER_RULE: usize = 1000;

/// The most records, and the most details, that a finding gathers from its repeats.
const MAX_EVIDENCE_PER_FINDING: usize = 200;

/// The findings of one run of checks, with repeats merged.
#[derive(Default)]
pub struct Findings {
    list: Vec<Finding>,
    /// Each finding's position in `list`, by the hash of its rule and cause.
    positions: HashMap<u64, usize>,
    /// How many distinct findings each rule has had, kept or not.
    totals: BTreeMap<RuleId, usize>,
    /// The positions that [`Self::take_changed`] will return.
    changed: BTreeSet<usize>,
}

impl Findings {
    /// Adds a finding. One with the same rule and `cause` as an earlier one is merged into it: its count, records and
    /// details are added there.
    pub fn add(&mut self, cause: impl Hash, finding: Finding) {
        let key = cause_hash(finding.rule, cause);
        if let Some(&position) = self.positions.get(&key) {
            let first = &mut self.list[position];
            first.count += finding.count;
            append_evidence(&mut first.records, finding.records);
            append_evidence(&mut first.details, finding.details);
            append_evidence(&mut first.contradictions, finding.contradictions);
            self.changed.insert(position);
            return;
        }

        let total = self.totals.entry(finding.rule).or_default();
        *total += 1;
        if *total <= MAX_FINDINGS_PER_RULE {
            self.positions.insert(key, self.list.len());
            self.changed.insert(self.list.len());
            self.list.push(finding);
        }
    }

    /// Whether a finding with this rule and cause has been kept.
    pub fn contains(&self, rule: RuleId, cause: impl Hash) -> bool {
        self.positions.contains_key(&cause_hash(rule, cause))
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

fn append_evidence<T>(kept: &mut Vec<T>, more: Vec<T>) {
    let room = MAX_EVIDENCE_PER_FINDING.saturating_sub(kept.len());
    kept.extend(more.into_iter().take(room));
}

fn cause_hash(rule: RuleId, cause: impl Hash) -> u64 {
    FixedState::default().hash_one((rule, cause))
}
