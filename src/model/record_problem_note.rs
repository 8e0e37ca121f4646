//! What went wrong with a record, as types that code can ask about and sentences that people read.
//!
//! The store keeps the types. Stores of format 1, fixtures and NDJSON keep only the sentences, so each type can be
//! read back from its sentence, and the fixed words below must not change.

use std::fmt;

use super::limits;

/// Something that went wrong with a message, or was done to it, on its way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Note {
    /// The rest of the body had not arrived when the record was last written.
    Unfinished,
    /// The message ended early, for this reason. The record holds its start.
    CutShort(String),
    /// The message had a payload that was not saved, or that has been lost since, for this reason.
    PayloadMissing(String),
    /// The record comes from a fixture that has its decoded body, but its wire bytes need a `--key` that was not given.
    Locked,
    /// The record stands for traffic that the store could not take. The text says how much.
    Unrecorded(String),
    /// A signature does not match the message, or is missing. The text says which one.
    WrongSignature(String),
    /// A signature could not be checked, for this reason.
    UncheckedSignature(String),
    /// Any other note. No code depends on what it says.
    Remark(String),
}

/// Why a record's payload is not decoded, or only in part.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Undecoded {
    /// A layer rejected the payload, for this reason.
    Failed(String),
    /// Only a `--key` can decrypt the payload. The text says which key.
    NeedsKey(String),
    /// The payload is larger than [`limits::MAX_MESSAGE_BYTES`].
    TooLarge,
    /// Memory was short when the payload arrived. `redecode` will decode it.
    Deferred,
    /// An export dropped the payload, for this reason.
    LeftOut(String),
}

const UNFINISHED: &str = "unfinished: the rest of the body had not arrived";
const CUT_SHORT: &str = "cut short: ";
const PAYLOAD_MISSING: &str = "payload missing: ";
const LOCKED: &str = "its wire bytes do not decode without the --key that it was exported with";
const UNRECORDED: &str = " while the store could not be written";
const WRONG_SIGNATURE: &str = "wrong signature: ";
const UNCHECKED_SIGNATURE: &str = "unchecked signature: ";
const NOT_DECODED: &str = "not decoded: ";
const TOO_LARGE: &str = "larger than the limit of ";
const DEFERRED: &str = "too many large bodies were arriving at once; `shadowtap redecode` reads it";
const LEFT_OUT: &str = "left out: ";

impl Note {
    /// The note that prints as `sentence`, today or in version 0.1.0.
    pub fn from_sentence(sentence: String) -> Self {
        if sentence == UNFINISHED {
            return Self::Unfinished;
        }
        if sentence == LOCKED {
            return Self::Locked;
        }
        if let Some(amount) = sentence.strip_suffix(UNRECORDED) {
            return Self::Unrecorded(amount.into());
        }
        if let Some(why) = sentence.strip_prefix(PAYLOAD_MISSING) {
            return Self::PayloadMissing(why.into());
        }
        if let Some(which) = sentence.strip_prefix(WRONG_SIGNATURE) {
            return Self::WrongSignature(which.into());
        }
        if let Some(why) = sentence.strip_prefix(UNCHECKED_SIGNATURE) {
            return Self::UncheckedSignature(why.into());
        }
        // Version 0.1.0 had no fixed words for a missing payload, and said it in these three ways.
        if let Some(why) = sentence.strip_prefix(CUT_SHORT) {
            if why.ends_with(" was saved without it") {
                return Self::PayloadMissing(why.into());
            }
            return Self::CutShort(why.into());
        }
        if sentence == "the stored payload is damaged" || sentence.ends_with(" bytes could not be stored") {
            return Self::PayloadMissing(sentence);
        }
        Self::Remark(sentence)
    }

    /// Whether this note means that the record lacks some or all of its payload.
    pub fn is_loss(&self) -> bool {
        matches!(self, Self::Unfinished | Self::CutShort(_) | Self::PayloadMissing(_))
    }

    pub fn is_about_signature(&self) -> bool {
        matches!(self, Self::WrongSignature(_) | Self::UncheckedSignature(_))
    }

    /// The part of the note that is free text, and so may quote the traffic.
    pub fn text_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::CutShort(text) | Self::PayloadMissing(text) | Self::Unrecorded(text) | Self::Remark(text) => {
                Some(text)
            }
            Self::WrongSignature(text) | Self::UncheckedSignature(text) => Some(text),
            Self::Unfinished | Self::Locked => None,
        }
    }
}

impl Undecoded {
    /// The words that the text of every [`Self::NeedsKey`] has.
    pub(crate) const NEEDS_KEY: &str = "it needs --key";

    /// The reason that prints as `sentence`, or `None` if the sentence is some other note.
    pub fn from_sentence(sentence: &str) -> Option<Self> {
        if let Some(why) = sentence.strip_prefix(LEFT_OUT) {
            return Some(Self::LeftOut(why.into()));
        }
        let why = sentence.strip_prefix(NOT_DECODED)?;
        Some(if why == DEFERRED {
            Self::Deferred
        } else if why == Self::TooLarge.reason() {
            Self::TooLarge
        } else if why.contains(Self::NEEDS_KEY) {
            Self::NeedsKey(why.into())
        } else {
            Self::Failed(why.into())
        })
    }

    /// The sentence without its opening "not decoded" or "left out".
    pub fn reason(&self) -> String {
        match self {
            Self::Failed(why) | Self::NeedsKey(why) | Self::LeftOut(why) => why.clone(),
            Self::TooLarge => format!("{TOO_LARGE}{} MiB", limits::MAX_MESSAGE_BYTES >> 20),
            Self::Deferred => DEFERRED.into(),
        }
    }

    /// The part of the reason that is free text, and so may quote the traffic.
    pub fn text_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Failed(text) | Self::NeedsKey(text) | Self::LeftOut(text) => Some(text),
            Self::TooLarge | Self::Deferred => None,
        }
    }
}

impl fmt::Display for Note {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unfinished => out.write_str(UNFINISHED),
            Self::CutShort(why) => write!(out, "{CUT_SHORT}{why}"),
            Self::PayloadMissing(why) => write!(out, "{PAYLOAD_MISSING}{why}"),
            Self::Locked => out.write_str(LOCKED),
            Self::Unrecorded(amount) => write!(out, "{amount}{UNRECORDED}"),
            Self::WrongSignature(which) => write!(out, "{WRONG_SIGNATURE}{which}"),
            Self::UncheckedSignature(why) => write!(out, "{UNCHECKED_SIGNATURE}{why}"),
            Self::Remark(text) => out.write_str(text),
        }
    }
}

impl fmt::Display for Undecoded {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let opening = if matches!(self, Self::LeftOut(_)) { LEFT_OUT } else { NOT_DECODED };
        write!(out, "{opening}{}", self.reason())
    }
}

impl From<String> for Note {
    fn from(text: String) -> Self {
        Self::Remark(text)
    }
}

impl From<&str> for Note {
    fn from(text: &str) -> Self {
        Self::Remark(text.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_state_survives_its_own_sentence() {
        let why = || "why".to_owned();
        for note in [
            Note::Unfinished,
            Note::CutShort(why()),
            Note::PayloadMissing(why()),
            Note::Locked,
            Note::Unrecorded(why()),
            "hi".into(),
        ] {
            assert_eq!(Note::from_sentence(note.to_string()), note);
        }
        let needs_key = Undecoded::NeedsKey("AES: it needs --key a.key=HEX".into());
        for reason in
            [Undecoded::Failed(why()), needs_key, Undecoded::TooLarge, Undecoded::Deferred, Undecoded::LeftOut(why())]
        {
            assert_eq!(Undecoded::from_sentence(&reason.to_string()), Some(reason));
        }
    }
}
