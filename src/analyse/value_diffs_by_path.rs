//! Gathers the values that differ under `--exact`, once for each message and path.

use std::sync::Arc;

use foldhash::HashSet;
use indexmap::IndexMap;

use super::{
    id_detection::name_without_ids,
    quotable_records::Example,
    value_diff::{Difference, Differences},
    value_shape::ShapeStep,
};
use crate::model::{Record, RuleId, SkippedCheck};

/// The most paths whose changes are kept. Changes at further paths are only counted.
const MAX_CHANGES: usize = 1000;

/// The changed values of one source.
#[derive(Default)]
pub(super) struct ValueChanges {
    pub(super) by_name_and_path: IndexMap<(String, Vec<ShapeStep>), ValueChange>,
    past_limit: u64,
    /// The calls whose values could not be compared.
    pub(super) skipped: Vec<SkippedCheck>,
}

/// The first difference at one path of one message, with the two records that show it.
pub(super) struct ValueChange {
    pub(super) difference: Difference,
    pub(super) expected: Arc<Example>,
    pub(super) found: Arc<Example>,
}

impl ValueChanges {
    /// Adds the differences between a record of the reference and one of the source.
    pub(super) fn add(&mut self, differences: Differences, expected: &Arc<Example>, found: &Record) {
        let mut found_example = None;
        for (path, difference) in differences {
            let key = (name_without_ids(&expected.record.name).into_owned(), path);
            if let Some(change) = self.by_name_and_path.get_mut(&key) {
                change.difference.count += difference.count;
            } else if self.by_name_and_path.len() < MAX_CHANGES {
                let found = found_example.get_or_insert_with(|| Example::new(found, 0)).clone();
                self.by_name_and_path.insert(key, ValueChange { difference, expected: expected.clone(), found });
            } else {
                self.past_limit += difference.count;
            }
        }
    }

    /// The records that the findings quote.
    pub(super) fn quoted_records(&self) -> impl Iterator<Item = &Record> {
        let mut seen = HashSet::default();
        let examples = self.by_name_and_path.values().flat_map(|change| [&change.expected, &change.found]);
        examples.filter(move |example| seen.insert(Arc::as_ptr(example))).map(|example| &example.record)
    }

    pub(super) fn skipped_checks(&self) -> Vec<SkippedCheck> {
        let mut skipped = self.skipped.clone();
        if self.past_limit > 0 {
            let why = format!("only the first {MAX_CHANGES} paths are listed, and not {} more values", self.past_limit);
            skipped.push(SkippedCheck::new(RuleId::VALUE_CHANGED, why));
        }
        skipped
    }
}
