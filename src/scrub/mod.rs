//! Stand-ins for what is secret or personal. `docs/scrubbing.md` has the rules. No I/O.
//!
//! A [`Learner`] reads every record first, because a value may show itself to be secret only after it has
//! turned up elsewhere. It then becomes a [`Scrubber`], which threads can share.

mod client_ids;
mod columns;
mod coverage;
mod default_patterns;
mod detect;
mod found;
mod head;
mod keys;
mod literals;
mod markup;
mod multipart;
mod needles;
mod nested;
mod normalize;
mod pairs;
mod placeholder;
mod polling;
mod replace;
mod report;
mod rpc;
mod rule_book;
mod search;
mod secrets;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod url;
mod walk;
mod wrapped;
mod xml;

pub use found::FoundSecrets;
pub use polling::rebuild_polling_bodies;
pub use report::{Omission, ScrubReport};

pub use self::secrets::{Derived, SecretHooks, Secrets};
use self::{
    replace::Replacer,
    rule_book::RuleBook,
    search::SecretIndex,
    table::{SecretTable, TextKind},
};
use crate::{decode::Games, model::Record};

pub struct SecretCollector {
    rule_book: RuleBook,
    table: SecretTable,
    /// Taken in while the next records are read, since only one thread can do that.
    pending: Vec<FoundSecrets>,
}

pub struct Scrubber {
    rule_book: RuleBook,
    secrets: SecretIndex,
    is_strict: bool,
}

impl SecretCollector {
    pub fn new(games: &Games) -> Self {
        Self { rule_book: RuleBook::new(games), table: SecretTable::default(), pending: Vec::new() }
    }

    /// Stand-ins are numbered in the order of these calls. The record needs no `raw`.
    pub fn collect(&mut self, record: &Record) {
        let records = std::slice::from_ref(record);
        self.rule_book.note_coverage(records);
        self.add_found(&FoundSecrets::in_records(&self.rule_book, records));
    }

    /// Learns a value that the user gave. It is secret under any key, and within any text.
    pub fn add_value(&mut self, value: &str) {
        self.table.add_given(value);
    }

    /// Whether a server turned out to be a game's only after some of its records had been learned. Learning those
    /// again finds what the game's lists say of them.
    pub fn needs_second_pass(&self) -> bool {
        self.rule_book.coverage.has_changed
    }

    /// As [`Self::learn`] for each in turn, on every core.
    pub fn collect_all(&mut self, records: &[Record]) {
        self.rule_book.note_coverage(records);
        let earlier = std::mem::take(&mut self.pending);
        let take = || earlier.into_iter().for_each(|lesson| self.table.add_found(&lesson));
        self.pending = rayon::join(take, || FoundSecrets::in_records_parallel(&self.rule_book, records)).1;
    }

    pub fn add_found(&mut self, lesson: &FoundSecrets) {
        self.pending.drain(..).for_each(|earlier| self.table.add_found(&earlier));
        self.table.add_found(lesson);
    }

    pub fn finish(mut self) -> Scrubber {
        self.add_found(&FoundSecrets::default());
        Scrubber {
            secrets: self.table.finish(|host| self.rule_book.is_game_host(host)),
            rule_book: self.rule_book,
            is_strict: false,
        }
    }
}

impl Scrubber {
    /// For one that has learned from only some of the records. In a body, it withholds any text or long number that
    /// no key accounts for, since a record that it never saw might have shown that to be a secret.
    pub fn into_strict(self) -> Self {
        Self { is_strict: true, ..self }
    }

    /// Any text, such as a finding's message or a path with ids among its keys.
    pub fn scrub_text(&self, text: &str) -> String {
        let mut report = ScrubReport::default();
        Replacer { scrubber: self, report: &mut report }
            .replace_known(text, TextKind::Value)
            .unwrap_or_else(|| text.into())
    }

    /// An object's key, which is left alone where it only resembles a secret.
    pub fn scrub_key(&self, key: &str) -> String {
        self.secrets.replace(key, TextKind::Key, drop).unwrap_or_else(|| key.into())
    }

    /// The same for the name of one of a game's messages.
    pub fn scrub_name(&self, name: &str) -> String {
        self.secrets.replace(name, TextKind::Vocabulary, drop).unwrap_or_else(|| name.into())
    }

    /// Whether the host is one that a game in play lists.
    pub fn is_game_host(&self, host: &str) -> bool {
        self.rule_book.is_game_host(host)
    }

    /// How many names have been left in place so far, where the same word was a key or a code.
    pub fn count_spared_names(&self) -> u64 {
        self.secrets.spared_names()
    }

    /// The stand-in of a record's `battle` or `player`, however short.
    pub fn scrub_id(&self, id: &str) -> String {
        self.secrets.get(id).map_or(id, |(_, stand_in)| stand_in).into()
    }
}
