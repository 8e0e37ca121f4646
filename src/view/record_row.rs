//! A record summarised as one row of a list, and a cache of such rows.

use std::borrow::Cow;

use super::shorten::clip_start;
use crate::{
    decode::{Games, RecentMap},
    model::{ConnectionId, Dir, Kind, Record, RecordId, text},
    present,
    store::Reader,
};

/// The most columns of a name, player or summary that a row keeps. No screen shows more in one line.
const MAX_TEXT_COLUMNS: usize = 400;

const MAX_COMMENT_COLUMNS: usize = 40;

/// How many of the newest rows the cache is sure to keep.
const CACHED_ROWS: usize = 2048;

/// What a list shows of one record.
pub struct RecordRow {
    pub is_marked: bool,
    /// The local time of day, to the millisecond.
    pub time: String,
    pub dir: Dir,
    pub player: Option<String>,
    pub conn: ConnectionId,
    pub name: String,
    /// Whether the record is an ack, a heartbeat or a control frame, which a reader usually skips.
    pub is_routine: bool,
    pub outcome: Outcome,
    pub comment: String,
    /// The body in one line, as its game describes it.
    pub summary: String,
    /// The size of the payload, with its unit.
    pub size: String,
    /// The time from a request to its answer, with its unit.
    pub took: Option<String>,
    /// Whether the record expects an answer that has not come.
    pub is_awaiting_answer: bool,
}

/// What came of a record.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// The record is no answer, and nothing is wrong with it.
    None,
    /// The record is a successful response.
    Ok,
    /// The record is a Socket.IO ack.
    Ack,
    /// The record is a response with this HTTP status, which is neither 200 nor a failure.
    Status(u16),
    /// The rest of the body has not come.
    Unfinished,
    /// A rule or the user changed the message before it was delivered.
    Edited,
    Undecoded,
    /// The message reports a failure, for this reason.
    Failed(String),
    /// The record is no message but an error, such as a connection that failed.
    Error,
}

/// How much attention an [`Outcome`] deserves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Severity {
    Normal,
    /// Nothing failed, but the record is not simply what was sent, whole and decoded.
    Notice,
    Failure,
}

impl Outcome {
    pub fn of_record(record: &Record) -> Self {
        if record.kind == Kind::Error {
            Self::Error
        } else if let Some(failure) = &record.failure {
            Self::Failed(failure.clone())
        } else if record.undecoded.is_some() {
            Self::Undecoded
        } else if record.delivered.is_some() {
            Self::Edited
        } else if record.is_unfinished() {
            Self::Unfinished
        } else if let Some(status) = record.status()
            && status != 200
        {
            Self::Status(status)
        } else if record.kind == Kind::Ack {
            Self::Ack
        } else if record.is_answer() {
            Self::Ok
        } else {
            Self::None
        }
    }

    /// Returns the outcome in a word or two. The text is empty where the record's name says all there is.
    pub fn label(&self) -> Cow<'_, str> {
        match self {
            Self::None | Self::Error => "".into(),
            Self::Ok => "ok".into(),
            Self::Ack => "ack".into(),
            Self::Status(status) => status.to_string().into(),
            Self::Unfinished => "unfinished".into(),
            Self::Edited => "edited".into(),
            Self::Undecoded => "undecoded".into(),
            Self::Failed(reason) => reason.into(),
        }
    }

    pub fn severity(&self) -> Severity {
        match self {
            Self::None | Self::Ok | Self::Ack | Self::Status(_) => Severity::Normal,
            Self::Unfinished | Self::Edited | Self::Undecoded => Severity::Notice,
            Self::Failed(_) | Self::Error => Severity::Failure,
        }
    }
}

impl RecordRow {
    pub fn new(record: &Record, games: &Games) -> Self {
        Self {
            is_marked: record.marked,
            time: record.time.format_local("%H:%M:%S%.3f"),
            dir: record.dir,
            player: record.player.as_ref().map(|player| clip_start(player, MAX_TEXT_COLUMNS)),
            conn: record.conn,
            name: clip_start(&record.name, MAX_TEXT_COLUMNS),
            is_routine: record.heartbeat || matches!(record.kind, Kind::Ack | Kind::Control),
            outcome: Outcome::of_record(record),
            comment: text::clip(record.comment.as_deref().unwrap_or_default(), MAX_COMMENT_COLUMNS),
            summary: text::clip(&present::summary(games, record), MAX_TEXT_COLUMNS),
            size: text::format_size(record.size),
            took: record.took.map(text::format_duration),
            is_awaiting_answer: record.expects_answer() && record.pair.is_none(),
        }
    }
}

/// The rows that were shown lately, so that scrolling does not read and summarise their records again.
#[derive(Default)]
pub struct RowCache {
    rows: RecentMap<RecordId, RecordRow, CACHED_ROWS>,
}

impl RowCache {
    /// Builds the rows of those of the sorted `ids` that are not cached.
    pub fn load(&mut self, ids: &[RecordId], reader: &Reader, games: &Games) {
        let missing: Vec<RecordId> = ids.iter().copied().filter(|id| self.rows.get(id).is_none()).collect();
        for record in reader.records_with_ids(&missing) {
            self.rows.insert(record.id, RecordRow::new(&record, games));
        }
    }

    /// Returns a record's row, or `None` if it was not loaded or could not be read.
    pub fn get(&self, id: RecordId) -> Option<&RecordRow> {
        self.rows.get(&id)
    }

    /// Drops the rows of records that have changed, so that they are built again.
    pub fn invalidate(&mut self, changed: &[RecordId]) {
        for id in changed {
            self.rows.remove(id);
        }
    }
}
