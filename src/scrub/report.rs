//! What scrubbing replaced and left out.

use std::collections::BTreeMap;

use super::rule_book::SecretClass;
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
pub struct ScrubReport {
    describe_replacements: BTreeMap<SecretClass, u64>,
    describe_omissions: BTreeMap<Omission, u64>,
}

impl ScrubReport {
    pub(super) fn count_replacement(&mut self, class: SecretClass) {
        let class = if class == SecretClass::Cookie { SecretClass::Token } else { class };
        *self.describe_replacements.entry(class).or_default() += 1;
    }

    pub fn count_omission(&mut self, why: Omission) {
        *self.describe_omissions.entry(why).or_default() += 1;
    }

    pub fn merge(&mut self, other: Self) {
        other
            .describe_replacements
            .into_iter()
            .for_each(|(class, count)| *self.describe_replacements.entry(class).or_default() += count);
        other
            .describe_omissions
            .into_iter()
            .for_each(|(why, count)| *self.describe_omissions.entry(why).or_default() += count);
    }

    /// Such as "3 tokens, 1 name", counting each place where a stand-in went.
    pub fn describe_replacements(&self) -> String {
        let count = |(class, &count): (&SecretClass, &u64)| {
            let noun = match class {
                SecretClass::Address => "host",
                SecretClass::Token => "token",
                SecretClass::Id => "id",
                SecretClass::Name => "name",
                _ => "personal detail",
            };
            text::pluralize(count, noun)
        };
        let counts: Vec<String> = self.describe_replacements.iter().map(count).collect();
        if counts.is_empty() { "nothing".into() } else { counts.join(", ") }
    }

    /// A line for each reason.
    pub fn describe_omissions(&self) -> impl Iterator<Item = String> {
        self.describe_omissions
            .iter()
            .map(|(why, &count)| format!("{} ({})", text::pluralize(count, why.words().0), why.words().1))
    }
}
