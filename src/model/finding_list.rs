//! A list of findings in which each fault is said once.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, Hash},
};

use foldhash::{HashMap, quality::FixedState};

use super::{Finding, RuleId, SkippedCheck, text};

/// How many findings of one rule are kept.
const MAX_FINDINGS_PER_RULE: usize = 1000;

/// How many records and details a finding gathers from its repeats.
const MAX_EVIDENCE_PER_FINDING: usize = 200;

#[derive(Default)]
pub struct Findings {
    list: Vec<Finding>,
    positions: HashMap<u64, usize>,
    /// How many were found of each rule, kept or not.
    totals: BTreeMap<RuleId, usize>,
    changed: BTreeSet<usize>,
}

impl Findings {
    /// Findings of one rule and `cause` are one fault: a later one adds its count, records and details to the first.
    pub fn add(&mut self, cause: impl Hash, finding: Finding) {
        let key = cause_hash(finding.rule, cause);
        if let Some(&position) = self.positions.get(&key) {
            let first = &mut self.list[position];
            first.count += finding.count;
            first
                .records
                .extend(finding.records.into_iter().take(MAX_EVIDENCE_PER_FINDING.saturating_sub(first.records.len())));
            first
                .details
                .extend(finding.details.into_iter().take(MAX_EVIDENCE_PER_FINDING.saturating_sub(first.details.len())));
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

    pub fn contains(&self, rule: RuleId, cause: impl Hash) -> bool {
        self.positions.contains_key(&cause_hash(rule, cause))
    }

    /// In the order in which they became certain. A finding keeps its position.
    pub fn list(&self) -> &[Finding] {
        &self.list
    }

    /// The positions of those that are new or have grown since the last call.
    pub fn take_changed(&mut self) -> Vec<usize> {
        std::mem::take(&mut self.changed).into_iter().collect()
    }

    /// The rules that found more than is kept.
    pub fn overflow(&self) -> impl Iterator<Item = SkippedCheck> {
        self.totals.iter().filter(|(_, total)| **total > MAX_FINDINGS_PER_RULE).map(|(rule, total)| {
            let more = text::pluralize((total - MAX_FINDINGS_PER_RULE) as u64, "more occurrence");
            SkippedCheck::new(
                rule,
                format!("only the first {MAX_FINDINGS_PER_RULE} findings are listed, and not {more}"),
            )
        })
    }
}

fn cause_hash(rule: RuleId, cause: impl Hash) -> u64 {
    FixedState::default().hash_one((rule, cause))
}
