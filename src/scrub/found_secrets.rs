//! The secrets that some records hold, as a list that any thread can build.

use indexmap::IndexSet;
use rayon::prelude::*;

use super::{
    game_secret_lists::{Derived, SecretHooks, TrafficSecrets},
    index::{SecretTable, SubstringFilter},
    rules::RuleBook,
    secret_class::SecretClass,
    walk::{Visitor, Walker},
};
use crate::{decode::Games, model::Record};

/// The most records that one thread reads at a time.
const MAX_RECORDS_PER_TASK: usize = 16;

/// The values that some records hold under secret keys, in the order in which they appear.
#[derive(Default)]
pub struct FoundSecrets {
    /// All the values, concatenated.
    text: String,
    /// Each value's class, and where it ends in `text`.
    ends: Vec<(SecretClass, usize)>,
    /// The secrets that a game computes from the records, each with the number of values that came before it.
    derived: Vec<(usize, Derived)>,
}

impl Visitor for FoundSecrets {
    const IS_COLLECTING: bool = true;

    fn visit_secret(&mut self, class: SecretClass, value: &str) -> Option<String> {
        self.push(class, value);
        None
    }
}

impl FoundSecrets {
    pub(super) fn in_records(rule_book: &RuleBook, records: &[Record]) -> Self {
        let mut found = Self::default();
        for record in records {
            let hooks = found.read_record(rule_book, record);
            if let Some(derive) = hooks.derive
                && !record.protocol.is_transport()
            {
                found.derived.extend(derive(record).into_iter().map(|derived| (found.ends.len(), derived)));
            }
        }
        found
    }

    /// Reads the records on every core, and returns what each task found, in the order of the records.
    pub(super) fn in_records_parallel(rule_book: &RuleBook, records: &[Record]) -> Vec<Self> {
        let records_per_task = records.len().div_ceil(MAX_RECORDS_PER_TASK).clamp(1, MAX_RECORDS_PER_TASK);
        records.par_chunks(records_per_task).map(|records| Self::in_records(rule_book, records)).collect()
    }

    /// Finds only those secrets of the records that may occur within `words`, so that memory does not grow with the
    /// number of records.
    pub fn occurring_in(words: &[&str], games: &Games, batches: impl Iterator<Item = Vec<Record>>) -> Self {
        let mut rule_book = RuleBook::new(games);
        let filter = SubstringFilter::new(words);
        let mut candidates = IndexSet::new();
        for batch in batches {
            rule_book.note_coverage(&batch);
            let find_candidates = |scratch: &mut Self, record: &Record| {
                scratch.text.clear();
                scratch.ends.clear();
                scratch.derived.clear();
                scratch.read_record(&rule_book, record);
                let secrets = scratch.values().filter(|(_, value)| filter.may_contain(value));
                secrets.map(|(class, value)| (class, value.to_owned())).collect::<Vec<_>>()
            };
            let in_batch: Vec<_> = batch.par_iter().map_init(Self::default, find_candidates).flatten_iter().collect();
            candidates.extend(in_batch);
        }

        let mut found = Self::default();
        for (class, value) in candidates {
            found.push(class, &value);
        }
        found
    }

    /// Adds the values and the derived secrets to `table`, in the order in which they were found.
    pub(super) fn add_to(&self, table: &mut SecretTable) {
        let mut derived = self.derived.iter().peekable();
        for (index, (class, value)) in self.values().enumerate() {
            while let Some((_, secret)) = derived.next_if(|(values_before, _)| *values_before == index) {
                table.add_derived(secret);
            }
            table.add(class, value);
        }
        for (_, secret) in derived {
            table.add_derived(secret);
        }
    }

    /// Adds a record's secrets, and returns the hooks of the game whose lists cover it.
    fn read_record<'b>(&mut self, rule_book: &'b RuleBook, record: &Record) -> &'b SecretHooks {
        let (rules, message_name) = rule_book.rules_for(record);
        let mut walker = Walker::new(rule_book, rules, message_name, record.dir, self);
        walker.walk_metadata(&mut record.clone());
        walker.walk_body(record, record.node());
        if let Some(traffic) = rule_book.games.extension_for::<dyn TrafficSecrets>(record) {
            let derived = traffic.find(record, &mut |value| self.push(SecretClass::Token, value));
            self.derived.extend(derived.into_iter().map(|derived| (self.ends.len(), derived)));
        }
        &rules.hooks
    }

    fn push(&mut self, class: SecretClass, value: &str) {
        self.text.push_str(value);
        self.ends.push((class, self.text.len()));
    }

    fn values(&self) -> impl Iterator<Item = (SecretClass, &str)> {
        let mut start = 0;
        self.ends.iter().map(move |&(class, end)| {
            let value = &self.text[start..end];
            start = end;
            (class, value)
        })
    }
}
