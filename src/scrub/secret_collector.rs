//! The first pass of scrubbing, which collects the secrets of all records and assigns their placeholders.

use super::{found_secrets::FoundSecrets, index::SecretTable, rules::RuleBook, scrubber::Scrubber};
use crate::{decode::Games, model::Record};

/// Collects the values that records hold under secret keys. [`Self::finish`] turns it into a [`Scrubber`].
pub struct SecretCollector {
    rule_book: RuleBook,
    table: SecretTable,
    /// Secrets that are not in `table` yet. Only one thread can add them, so it does that while the next batch is read.
    pending: Vec<FoundSecrets>,
}

impl SecretCollector {
    pub fn new(games: &Games) -> Self {
        Self { rule_book: RuleBook::new(games), table: SecretTable::default(), pending: Vec::new() }
    }

    /// Collects one record's secrets. Placeholders are numbered in the order of these calls. The record needs no `raw`.
    pub fn collect(&mut self, record: &Record) {
        let records = std::slice::from_ref(record);
        self.rule_book.note_coverage(records);
        self.add_found(&FoundSecrets::in_records(&self.rule_book, records));
    }

    /// Collects the secrets of many records on every core, with the same result as [`Self::collect`] for each in turn.
    pub fn collect_all(&mut self, records: &[Record]) {
        self.rule_book.note_coverage(records);
        let earlier = std::mem::take(&mut self.pending);
        let add_earlier = || {
            for found in earlier {
                found.add_to(&mut self.table);
            }
        };
        let ((), found) = rayon::join(add_earlier, || FoundSecrets::in_records_parallel(&self.rule_book, records));
        self.pending = found;
    }

    /// Adds a value that the user gave. It is secret under any key, and within any text.
    pub fn add_value(&mut self, value: &str) {
        self.table.add_given(value);
    }

    /// Adds secrets that were found earlier, in records that are no longer at hand.
    pub fn add_found(&mut self, found: &FoundSecrets) {
        self.add_pending();
        found.add_to(&mut self.table);
    }

    /// Whether a server turned out to be a game's only after some of its records had been read. The caller must then
    /// give those records again, so that the game's lists apply to them.
    pub fn needs_second_pass(&self) -> bool {
        self.rule_book.has_late_coverage()
    }

    /// Assigns a placeholder to every secret, and returns the scrubber that puts them in.
    pub fn finish(mut self) -> Scrubber {
        self.add_pending();
        let secrets = self.table.into_index(|host| self.rule_book.is_game_host(host));
        Scrubber::new(self.rule_book, secrets)
    }

    fn add_pending(&mut self) {
        for found in self.pending.drain(..) {
            found.add_to(&mut self.table);
        }
    }
}
