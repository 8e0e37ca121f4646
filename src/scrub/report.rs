//! What scrubbing replaced and left out.

use std::collections::BTreeMap;

use super::rules::Class;
use crate::model::text;

/// Why something is not in an export.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Omission {
    Undecoded,
    Bytes,
    Broken,
    Malformed,
    TooDeep,
    Tunnelled,
    Unlisted,
    NoProfile,
    Wire,
    TooLarge,
    NoPlace,
}

impl Omission {
    /// As it stands in place of a value.
    pub fn note(self) -> String {
        crate::model::Undecoded::LeftOut(self.reason().into()).to_string()
    }

    pub fn reason(self) -> &'static str {
        self.words().1
    }

    /// What is counted, and why it is missing.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Undecoded => ("payload", "not decoded, so it may hold anything"),
            Self::Bytes => ("binary value", "bytes that cannot be checked for secrets"),
            Self::Broken => ("text", "JSON that is cut short or broken, so it may hold anything"),
            Self::Malformed => ("text", "XML or a multipart body that cannot be parsed, so it may hold anything"),
            Self::TooDeep => ("text", "nested too deeply to be checked for secrets"),
            Self::Tunnelled => ("record", "of hosts whose traffic was never read"),
            Self::Unlisted => ("payload", "a kind of message whose secret fields are not known"),
            Self::NoProfile => ("payload", "decoded by a profile that was not given with --profile"),
            Self::Wire => ("wire form", "could not be encoded again; the decoded body is there"),
            Self::TooLarge => ("payload", "over 16 MiB, which only fixtures and har hold"),
            Self::NoPlace => ("record", "this format has no place for it"),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    replaced: BTreeMap<Class, u64>,
    left_out: BTreeMap<Omission, u64>,
}

impl Report {
    pub(super) fn replace(&mut self, class: Class) {
        let class = if class == Class::Cookie { Class::Token } else { class };
        *self.replaced.entry(class).or_default() += 1;
    }

    pub fn leave_out(&mut self, why: Omission) {
        *self.left_out.entry(why).or_default() += 1;
    }

    pub fn add(&mut self, other: Self) {
        other.replaced.into_iter().for_each(|(class, count)| *self.replaced.entry(class).or_default() += count);
        other.left_out.into_iter().for_each(|(why, count)| *self.left_out.entry(why).or_default() += count);
    }

    /// Such as "3 tokens, 1 name", counting each place where a stand-in went.
    pub fn replaced(&self) -> String {
        let count = |(class, &count): (&Class, &u64)| {
            let noun = match class {
                Class::Address => "host",
                Class::Token => "token",
                Class::Id => "id",
                Class::Name => "name",
                _ => "personal detail",
            };
            text::count(count, noun)
        };
        let counts: Vec<String> = self.replaced.iter().map(count).collect();
        if counts.is_empty() { "nothing".into() } else { counts.join(", ") }
    }

    /// A line for each reason.
    pub fn left_out(&self) -> impl Iterator<Item = String> {
        self.left_out.iter().map(|(why, &count)| format!("{} ({})", text::count(count, why.words().0), why.words().1))
    }
}
