//! The kinds of damage that a reader can find in a stored session, and their messages.

use std::{fmt, ops::RangeInclusive, path::PathBuf, sync::Arc};

use crate::{
    log::{self, LoggableVariant},
    model::{RecordId, text},
};

/// A part of a session that is unreadable, gone, or was never stored.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("session {session:?} is damaged: {kind}")]
pub struct Damage {
    pub session: Arc<str>,
    pub kind: DamageKind,
}

/// What is wrong with a session.
#[derive(Clone, Debug, PartialEq)]
pub enum DamageKind {
    /// A file ends in the middle of a write, as after a crash.
    Torn { bytes: u64 },
    /// Some bytes of a file are in no valid frame.
    Unreadable { bytes: u64 },
    /// The files are shorter than they were when the session ended.
    Truncated { bytes: u64 },
    /// A file could not be opened.
    File { path: PathBuf, cause: String },
    /// No record of a block can be read.
    Block { ids: RangeInclusive<RecordId>, cause: String },
    /// A block's wire bytes cannot be read, but its decoded records can.
    Payloads { ids: RangeInclusive<RecordId> },
    /// The file that holds one record's payload lacks some of it.
    BodyFile { id: RecordId },
    /// The newest version of a record cannot be read, so an older one was returned.
    Revision { id: RecordId },
    /// Some marks or comments cannot be read. The records are whole.
    Marks,
    /// An earlier edition's segment is still there, because it may hold records that the current one lacks.
    KeptSegment { path: PathBuf },
    /// The capture ended without storing all of its traffic, and no record marks the gap. The file `marker` notes that.
    Unrecorded { marker: PathBuf },
    /// The record with this id marks traffic that the capture could not store.
    Gap { id: RecordId },
    /// The session was deleted before the reader had all of it.
    Deleted,
}

impl LoggableVariant for DamageKind {}

impl DamageKind {
    /// Whether the session can be written anew without losing records that might yet be recovered.
    pub(super) fn allows_rewrite(&self) -> bool {
        matches!(
            self,
            Self::Torn { .. }
                | Self::BodyFile { .. }
                | Self::Marks
                | Self::KeptSegment { .. }
                | Self::Unrecorded { .. }
                | Self::Gap { .. }
        )
    }
}

impl fmt::Display for DamageKind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Torn { bytes } => write!(out, "a write of {} was torn, and was skipped", text::format_size(*bytes)),
            Self::Unreadable { bytes } => {
                write!(out, "{} were unreadable, and were skipped", text::format_size(*bytes))
            }
            Self::Truncated { bytes } => {
                write!(out, "{} are missing from the end of its files", text::format_size(*bytes))
            }
            Self::File { path, cause } => write!(out, "cannot read {}: {cause}", path.display()),
            Self::Block { ids, cause } => {
                write!(out, "the block of records {} to {} is lost ({cause})", ids.start(), ids.end())
            }
            Self::Payloads { ids } => write!(
                out,
                "the wire bytes of records {} to {} are lost; their decoded bodies are whole",
                ids.start(),
                ids.end()
            ),
            Self::BodyFile { id } => write!(out, "some or all of the payload of record {id} is lost"),
            Self::Revision { id } => write!(out, "the newest version of record {id} is lost"),
            Self::Marks => out.write_str("some of its marks or comments are unreadable"),
            Self::KeptSegment { path } => write!(
                out,
                "it may lack records of an earlier edition, whose files were kept; to accept that, delete {}",
                path.display()
            ),
            Self::Unrecorded { marker } => {
                write!(out, "some of its last traffic could not be stored; to accept that, delete {}", marker.display())
            }
            Self::Gap { id } => write!(
                out,
                "some traffic before record {id} could not be stored; to accept that, export `not name:unrecorded`"
            ),
            Self::Deleted => out.write_str("it was deleted while it was being read"),
        }
    }
}

/// All the damage that one reader has found, each piece once.
#[derive(Default)]
pub(super) struct DamageLog {
    found: Vec<Damage>,
    /// How many of `found` have been returned as warnings.
    warned_count: usize,
}

impl DamageLog {
    pub(super) fn add(&mut self, damage: Damage) {
        if !self.found.contains(&damage) {
            log::warning!("a session is damaged", kind = damage.kind.variant_name());
            self.found.push(damage);
        }
    }

    pub(super) fn all(&self) -> &[Damage] {
        &self.found
    }

    /// Returns a warning for each piece of damage that was added since the last call.
    pub(super) fn take_warnings(&mut self) -> Vec<String> {
        let warnings = self.found[self.warned_count..].iter().map(Damage::to_string).collect();
        self.warned_count = self.found.len();
        warnings
    }
}
