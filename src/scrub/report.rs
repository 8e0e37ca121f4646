//! Counts what scrubbing replaced and left out, and words it for the user.

use std::collections::BTreeMap;

use super::secret_class::SecretClass;
use crate::model::{Undecoded, text::pluralize};

/// Why something is not in an export.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Omission {
    /// A payload that no decoder could read.
    Undecoded,
    /// Binary data.
    Bytes,
    /// JSON that is cut short or invalid.
    Broken,
    /// XML or a multipart body that does not parse.
    Malformed,
    /// Text within too many encodings or containers.
    TooDeep,
    /// A record of a host whose traffic was only tunnelled.
    Tunnelled,
    /// A message that the game's `drop` list names.
    Unlisted,
    /// A payload of a profile that is not loaded.
    NoProfile,
    /// A string or a long number of protobuf, in a field that no schema names and no profile covers.
    Unnamed,
    /// Wire bytes that could not be encoded from the scrubbed body.
    Wire,
    /// A payload that is too large for the format.
    TooLarge,
    /// A kind of record that the format cannot hold.
    NoPlace,
}

impl Omission {
    /// The text that stands in place of an omitted value.
    pub fn note(self) -> String {
        Undecoded::LeftOut(self.reason().into()).to_string()
    }

    /// Why the thing is missing, in words for the user.
    pub fn reason(self) -> &'static str {
        let (_, reason) = self.noun_and_reason();
        reason
    }

    /// What is counted, and why it is missing.
    fn noun_and_reason(self) -> (&'static str, &'static str) {
        match self {
            Self::Undecoded => ("payload", "not decoded, so it may hold anything"),
            Self::Bytes => ("binary value", "bytes that cannot be checked for secrets"),
            Self::Broken => ("text", "JSON that is cut short or broken, so it may hold anything"),
            Self::Malformed => ("text", "XML or a multipart body that cannot be parsed, so it may hold anything"),
            Self::TooDeep => ("text", "nested too deeply to be checked for secrets"),
            Self::Tunnelled => ("record", "of hosts whose traffic was never read"),
            Self::Unlisted => ("payload", "a kind of message whose secret fields are not known"),
            Self::NoProfile => ("payload", "decoded by a profile that was not given with --profile"),
            Self::Unnamed => (
                "protobuf value",
                "in a field with no name, so it may be a player's name or id; to keep it, run redecode with --proto, \
                 or give a --profile or --keep-secrets",
            ),
            Self::Wire => ("wire form", "could not be encoded again; the decoded body is there"),
            Self::TooLarge => ("payload", "over 16 MiB, which only fixtures and har hold"),
            Self::NoPlace => ("record", "this format has no place for it"),
        }
    }
}

/// How many values of each class were replaced, and how many things were left out for each reason.
#[derive(Clone, Debug, Default)]
pub struct ScrubReport {
    replacements: BTreeMap<SecretClass, u64>,
    omissions: BTreeMap<Omission, u64>,
}

impl ScrubReport {
    pub(super) fn count_replacement(&mut self, class: SecretClass) {
        let class = if class == SecretClass::Cookie { SecretClass::Token } else { class };
        *self.replacements.entry(class).or_default() += 1;
    }

    pub fn count_omission(&mut self, omission: Omission) {
        *self.omissions.entry(omission).or_default() += 1;
    }

    /// Adds another report's counts to this one's.
    pub fn merge(&mut self, other: Self) {
        for (class, count) in other.replacements {
            *self.replacements.entry(class).or_default() += count;
        }
        for (omission, count) in other.omissions {
            *self.omissions.entry(omission).or_default() += count;
        }
    }

    /// Describes the replacements, as in "3 tokens, 1 name". Each place where a placeholder went counts.
    pub fn describe_replacements(&self) -> String {
        if self.replacements.is_empty() {
            return "nothing".into();
        }
        let counts: Vec<String> =
            self.replacements.iter().map(|(&class, &count)| pluralize(count, noun(class))).collect();
        counts.join(", ")
    }

    /// Describes what was left out, with one line for each reason.
    pub fn describe_omissions(&self) -> impl Iterator<Item = String> {
        self.omissions.iter().map(|(omission, &count)| {
            let (noun, reason) = omission.noun_and_reason();
            format!("{} ({reason})", pluralize(count, noun))
        })
    }
}

fn noun(class: SecretClass) -> &'static str {
    match class {
        SecretClass::Address => "host",
        SecretClass::Token => "token",
        SecretClass::Id => "id",
        SecretClass::Name => "name",
        _ => "personal detail",
    }
}
