//! Stand-ins for what is secret or personal. `docs/scrubbing.md` has the rules. No I/O.
//!
//! A [`Learner`] reads every record first, because a value may show itself to be secret only after it has
//! turned up elsewhere. It then becomes a [`Scrubber`], which threads can share.

mod common;
mod coverage;
mod detect;
mod head;
mod keys;
mod known;
mod lesson;
mod markup;
mod multipart;
mod needles;
mod nested;
mod polling;
mod replace;
mod report;
mod rules;
mod search;
mod secrets;
mod spelling;
mod stand_in;
#[cfg(test)]
mod tests;
mod text;
mod url;
mod walk;
mod wrapped;
mod xml;

pub use lesson::Lesson;
pub use polling::refill_polls;
pub use report::{Omission, Report};

pub use self::secrets::{Derived, SecretHooks, Secrets};
use self::{
    known::{Learned, Place},
    replace::Replace,
    rules::Rulebook,
    search::Known,
};
use crate::{decode::Games, model::Record};

pub struct Learner {
    book: Rulebook,
    learned: Learned,
    /// Taken in while the next records are read, since only one thread can do that.
    waiting: Vec<Lesson>,
}

pub struct Scrubber {
    book: Rulebook,
    known: Known,
    is_wary: bool,
}

impl Learner {
    pub fn new(games: &Games) -> Self {
        Self { book: Rulebook::new(games), learned: Learned::default(), waiting: Vec::new() }
    }

    /// Stand-ins are numbered in the order of these calls. The record needs no `raw`.
    pub fn learn(&mut self, record: &Record) {
        let records = std::slice::from_ref(record);
        self.book.cover(records);
        self.take(&Lesson::of(&self.book, records));
    }

    /// Learns a value that the user gave. It is secret under any key, and within any text.
    pub fn learn_value(&mut self, value: &str) {
        self.learned.add_given(value);
    }

    /// Whether a server turned out to be a game's only after some of its records had been learned. Learning those
    /// again finds what the game's lists say of them.
    pub fn needs_second_reading(&self) -> bool {
        self.book.coverage.has_changed
    }

    /// As [`Self::learn`] for each in turn, on every core.
    pub fn learn_all(&mut self, records: &[Record]) {
        self.book.cover(records);
        let earlier = std::mem::take(&mut self.waiting);
        let take = || earlier.into_iter().for_each(|lesson| self.learned.take(&lesson));
        self.waiting = rayon::join(take, || Lesson::all(&self.book, records)).1;
    }

    pub fn take(&mut self, lesson: &Lesson) {
        self.waiting.drain(..).for_each(|earlier| self.learned.take(&earlier));
        self.learned.take(lesson);
    }

    pub fn finish(mut self) -> Scrubber {
        self.take(&Lesson::default());
        Scrubber { known: self.learned.finish(|host| self.book.is_official(host)), book: self.book, is_wary: false }
    }
}

impl Scrubber {
    /// For one that has learned from only some of the records. In a body, it withholds any text or long number that
    /// no key accounts for, since a record that it never saw might have shown that to be a secret.
    pub fn wary(self) -> Self {
        Self { is_wary: true, ..self }
    }

    /// Any text, such as a finding's message or a path with ids among its keys.
    pub fn text(&self, text: &str) -> String {
        let mut report = Report::default();
        Replace { scrubber: self, report: &mut report }.search(text, Place::Value).unwrap_or_else(|| text.into())
    }

    /// An object's key, which is left alone where it only resembles a secret.
    pub fn key(&self, key: &str) -> String {
        self.known.replace(key, Place::Key, drop).unwrap_or_else(|| key.into())
    }

    /// The same for the name of one of a game's messages.
    pub fn name(&self, name: &str) -> String {
        self.known.replace(name, Place::Vocabulary, drop).unwrap_or_else(|| name.into())
    }

    /// Whether the host is one that a game in play lists.
    pub fn is_games_host(&self, host: &str) -> bool {
        self.book.is_official(host)
    }

    /// How many names have been left in place so far, where the same word was a key or a code.
    pub fn spared_names(&self) -> u64 {
        self.known.spared_names()
    }

    /// The stand-in of a record's `battle` or `player`, however short.
    pub fn id(&self, id: &str) -> String {
        self.known.get(id).map_or(id, |(_, stand_in)| stand_in).into()
    }
}
