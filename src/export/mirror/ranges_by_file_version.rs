//! Sorts the pieces of one file into versions, so that bytes of different versions are never joined.

use std::{cmp::Reverse, fmt};

use foldhash::HashMap;
use indexmap::IndexMap;

use super::response_file_range::{ByteRange, Content, Piece, Validators};
use crate::model::{Time, text};

/// One version of a file: a whole response, or ranges that belong together.
pub(super) struct Version<'a> {
    /// The newest piece first.
    pub(super) pieces: Vec<&'a Piece>,
    /// When the server last sent this version, or said that it was current.
    time: Time,
}

/// Why a version of a file cannot be written.
#[derive(Clone)]
pub(super) enum Defect {
    /// Only these many bytes were captured.
    Partial {
        captured: u64,
        file_size: Option<u64>,
    },
    OnlyNotModified,
    NoBytes,
    /// Two ranges differ where they overlap.
    RangesDisagree,
    /// The `Content-Encoding` could not be removed, or the store could not be read, for this reason.
    Unreadable(String),
}

impl fmt::Display for Defect {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Partial { captured, file_size: Some(size) } => write!(out, "only {captured} of {size} bytes"),
            Self::Partial { captured, file_size: None } => {
                write!(out, "only {}, of an unknown size", text::pluralize(*captured, "byte"))
            }
            Self::OnlyNotModified => out.write_str("only a 304; clear the client's cache, and capture it again"),
            Self::NoBytes => out.write_str("the capture does not have its bytes as they were sent"),
            Self::RangesDisagree => out.write_str("its ranges are of different versions"),
            Self::Unreadable(why) => out.write_str(why),
        }
    }
}

impl<'a> Version<'a> {
    pub(super) fn newest(&self) -> &'a Piece {
        self.pieces[0]
    }

    /// Returns the ranges that make up the file, by their start, or what is lacking. A whole response has no ranges.
    pub(super) fn ranges(&self) -> Result<Vec<(ByteRange, &'a Piece)>, Defect> {
        match self.newest().content {
            Content::Whole => return Ok(Vec::new()),
            Content::NotModified => return Err(Defect::OnlyNotModified),
            Content::Unusable => return Err(Defect::NoBytes),
            Content::Range(_) => {}
        }
        let mut ranges: Vec<_> = self.pieces.iter().filter_map(|piece| Some((range_of(piece)?, *piece))).collect();
        ranges.sort_by_key(|(range, _)| range.start);

        let mut captured = 0;
        let mut reached = 0;
        for (range, _) in &ranges {
            captured += range.end().saturating_sub(reached.max(range.start));
            reached = reached.max(range.end());
        }
        let file_size = ranges.iter().find_map(|(range, _)| range.file_size);
        if file_size == Some(captured) && reached == captured {
            Ok(ranges)
        } else {
            Err(Defect::Partial { captured, file_size })
        }
    }
}

fn range_of(piece: &Piece) -> Option<ByteRange> {
    if let Content::Range(range) = piece.content { Some(range) } else { None }
}

/// What ranges must share to be joined, besides the file's size.
#[derive(PartialEq, Eq, Hash)]
struct JoinKey<'a> {
    /// The `ETag`, or else `Last-Modified`.
    validator: Option<&'a str>,
    encoding: &'a str,
    /// `None` where an `ETag` names the version. A signed URL has another query for each request.
    variant: Option<&'a str>,
    /// `None` where any header names the version.
    session: Option<usize>,
}

impl<'a> JoinKey<'a> {
    fn of(piece: &'a Piece) -> Self {
        let Validators { etag, last_modified } = &piece.validators;
        Self {
            validator: etag.as_deref().or(last_modified.as_deref()),
            encoding: &piece.encoding,
            variant: etag.is_none().then_some(&piece.variant),
            session: piece.validators.are_absent().then_some(piece.session),
        }
    }
}

/// Groups the pieces of one file into its versions, newest first.
pub(super) fn versions_of(pieces: &[Piece]) -> Vec<Version<'_>> {
    let mut pieces: Vec<&Piece> = pieces.iter().collect();
    pieces.sort_by_key(|piece| Reverse((piece.time, piece.record)));

    // A range that does not give the file's size goes with the newest that does.
    let mut newest_sizes = HashMap::default();
    let mut last_confirmed: HashMap<JoinKey, Time> = HashMap::default();
    for &piece in &pieces {
        if let Some(size) = range_of(piece).and_then(|range| range.file_size) {
            newest_sizes.entry(JoinKey::of(piece)).or_insert(size);
        } else if piece.content == Content::NotModified && !piece.validators.are_absent() {
            last_confirmed.entry(JoinKey { encoding: "", ..JoinKey::of(piece) }).or_insert(piece.time);
        }
    }

    let mut groups = Vec::new();
    let mut ranges: IndexMap<_, Vec<&Piece>> = IndexMap::new();
    for piece in pieces {
        if let Some(range) = range_of(piece) {
            let key = JoinKey::of(piece);
            let size = range.file_size.or(newest_sizes.get(&key).copied());
            ranges.entry((key, size)).or_default().push(piece);
        } else {
            groups.push(vec![piece]);
        }
    }

    let mut versions = Vec::new();
    for pieces in groups.into_iter().chain(ranges.into_values()) {
        let confirmed = last_confirmed.get(&JoinKey { encoding: "", ..JoinKey::of(pieces[0]) });
        versions.push(Version { time: pieces[0].time.max(confirmed.copied().unwrap_or(pieces[0].time)), pieces });
    }
    versions.sort_by_key(|version| Reverse((version.time, version.newest().time, version.newest().record)));
    versions
}
