//! Where the connections of a packet capture put their feed items and their warnings.

use std::{collections::BTreeMap, fmt::Display};

use super::key_log::TlsSecrets;
use crate::{
    import::{input_file::InputFile, traffic_event_feed::FeedItem},
    model::text,
};

/// What a connection needs from its capture while one packet is processed.
pub(super) struct StreamOutput<'a> {
    pub(super) items: &'a mut Vec<FeedItem>,
    pub(super) secrets: &'a mut TlsSecrets,
    pub(super) warnings: &'a mut RepeatedWarnings,
    pub(super) input: &'a InputFile,
    /// The offset of the current packet in the file.
    pub(super) offset: u64,
}

impl StreamOutput<'_> {
    /// Gives a warning now.
    pub(super) fn warn(&self, message: impl Display) {
        self.input.warn(format_args!("before offset {}: {message}", self.offset));
    }

    /// Counts a problem that is reported once, at the end, as "3 {noun}s {outcome}".
    pub(super) fn count_warning(&mut self, noun: impl Into<String>, outcome: impl Into<String>) {
        let none_yet = Occurrences { count: 0, first_offset: self.offset };
        self.warnings.by_wording.entry((noun.into(), outcome.into())).or_insert(none_yet).count += 1;
    }
}

/// The problems that may occur many times in one capture, and that are each reported once.
#[derive(Default)]
pub(super) struct RepeatedWarnings {
    /// The key is the noun and the outcome of [`StreamOutput::count_warning`].
    by_wording: BTreeMap<(String, String), Occurrences>,
}

struct Occurrences {
    count: u64,
    first_offset: u64,
}

impl RepeatedWarnings {
    pub(super) fn is_empty(&self) -> bool {
        self.by_wording.is_empty()
    }

    pub(super) fn report(&self, input: &InputFile) {
        for ((noun, outcome), Occurrences { count, first_offset }) in &self.by_wording {
            input.warn(format_args!("from offset {first_offset}: {} {outcome}", text::pluralize(*count, noun)));
        }
    }
}
