//! Stand-ins for what is secret or personal. `docs/scrubbing.md` has the rules. No I/O.
//!
//! A [`Learner`] reads every record first, because a value may show itself to be secret only after it has
//! turned up elsewhere. It then becomes a [`Scrubber`], which threads can share.

mod head;
mod known;
mod lesson;
mod markup;
mod needles;
mod nested;
mod polling;
mod replace;
mod report;
mod rules;
mod search;
mod spelling;
mod stand_in;
#[cfg(test)]
mod tests;
mod text;
mod walk;
mod wrapped;

pub use lesson::Lesson;
pub use polling::refill_polls;
pub use report::{Omission, Report};

use self::{
    known::{Learned, Place},
    replace::Replace,
    rules::{Class, Path, Rulebook},
    search::Known,
    walk::Walk,
};
use crate::{
    decode::Games,
    model::{Json, Kind, Node, Protocol, Record},
};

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

impl Rulebook {
    fn walk<'a, V>(&'a self, protocol: &Protocol, message: &'a str, visit: &'a mut V) -> Walk<'a, V> {
        Walk { book: self, rules: self.of(protocol), message, visit, nesting: 0 }
    }
}

/// The name by which patterns know it. An ack has its event's name, but not its layout.
fn message_name(record: &Record) -> &str {
    if record.kind == Kind::Ack { "" } else { &record.name }
}

impl Learner {
    pub fn new(games: &Games) -> Self {
        Self { book: Rulebook::new(games), learned: Learned::default(), waiting: Vec::new() }
    }

    /// Stand-ins are numbered in the order of these calls. The record needs no `raw`.
    pub fn learn(&mut self, record: &Record) {
        self.take(&Lesson::of(&self.book, std::slice::from_ref(record)));
    }

    /// As [`Self::learn`] for each in turn, on every core.
    pub fn learn_all(&mut self, records: &[Record]) {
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

    /// A value from the body of the message of that name. `path` is the keys down to it; array positions, as
    /// numbers or `*`, may be among them. Null where that message's body is left out whole.
    pub fn value(&self, protocol: &Protocol, message: &str, path: &[&str], value: Node) -> Json {
        if self.book.of(protocol).drops(message) {
            return Node::NULL.into();
        }
        let is_position = |key: &str| key == "*" || stand_in::is_number(key);
        let keys = path.iter().enumerate().filter(|&(depth, key)| depth == 0 || !is_position(key));
        let keys: Vec<&str> = keys.map(|(_, key)| *key).collect();
        let visit = &mut Replace { scrubber: self, report: &mut Report::default() };
        // Without the object around it, a name is told only by having been learned as one.
        let is_name =
            value.as_str().and_then(|text| self.known.get(&text)).is_some_and(|(class, _)| class == Class::Name);
        descend(&mut self.book.walk(protocol, message, visit), &keys, None, is_name.then_some(Class::Name), value)
            .unwrap_or_else(|| value.into())
    }

    /// Any text, such as a finding's message or a path with ids among its keys.
    pub fn text(&self, text: &str) -> String {
        self.known.replace(text, Place::Value, drop).unwrap_or_else(|| text.into())
    }

    /// An object's key, which is left alone where it only resembles a secret.
    pub fn key(&self, key: &str) -> String {
        self.known.replace(key, Place::Key, drop).unwrap_or_else(|| key.into())
    }

    /// The same for the name of one of a game's messages.
    pub fn name(&self, name: &str) -> String {
        self.known.replace(name, Place::Vocabulary, drop).unwrap_or_else(|| name.into())
    }

    /// The stand-in of a record's `battle` or `player`, however short.
    pub fn id(&self, id: &str) -> String {
        self.known.get(id).map_or(id, |(_, stand_in)| stand_in).into()
    }
}

fn descend(
    walk: &mut Walk<Replace>,
    keys: &[&str],
    above: Option<&Path>,
    class: Option<Class>,
    value: Node,
) -> Option<Json> {
    let Some((key, rest)) = keys.split_first() else { return walk.json(value, above, class) };
    let path = Path { key, above, object: None };
    descend(walk, rest, Some(&path), walk.class(&path, class), value)
}
