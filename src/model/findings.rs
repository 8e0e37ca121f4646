//! A list of findings in which each fault is said once.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, Hash},
};

use foldhash::{HashMap, quality::FixedState};

use super::{Finding, Rule, Unchecked, text};

/// How many findings of one rule are kept.
const OF_A_RULE: usize = 1000;

/// How many records and details a finding gathers from its repeats.
const EVIDENCE: usize = 200;

#[derive(Default)]
pub struct Findings {
    list: Vec<Finding>,
    positions: HashMap<u64, usize>,
    /// How many were found of each rule, kept or not.
    totals: BTreeMap<Rule, usize>,
    changed: BTreeSet<usize>,
}

impl Findings {
    /// Findings of one rule and `cause` are one fault: a later one adds its count, records and details to the first.
    pub fn add(&mut self, cause: impl Hash, finding: Finding) {
        let key = key(finding.rule, cause);
        if let Some(&position) = self.positions.get(&key) {
            let first = &mut self.list[position];
            first.count += finding.count;
            first.records.extend(finding.records.into_iter().take(EVIDENCE.saturating_sub(first.records.len())));
            first.details.extend(finding.details.into_iter().take(EVIDENCE.saturating_sub(first.details.len())));
            self.changed.insert(position);
            return;
        }
        let total = self.totals.entry(finding.rule).or_default();
        *total += 1;
        if *total <= OF_A_RULE {
            self.positions.insert(key, self.list.len());
            self.changed.insert(self.list.len());
            self.list.push(finding);
        }
    }

    pub fn has(&self, rule: Rule, cause: impl Hash) -> bool {
        self.positions.contains_key(&key(rule, cause))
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
    pub fn overflow(&self) -> impl Iterator<Item = Unchecked> {
        self.totals.iter().filter(|(_, total)| **total > OF_A_RULE).map(|(rule, total)| {
            let more = text::count((total - OF_A_RULE) as u64, "more occurrence");
            Unchecked::new(rule, format!("only the first {OF_A_RULE} findings are listed, and not {more}"))
        })
    }
}

fn key(rule: Rule, cause: impl Hash) -> u64 {
    FixedState::default().hash_one((rule, cause))
}
