//! What the formats share, and those that are only lines.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufWriter, Write},
};

use super::{
    ExportFormat, ExportOptions,
    fixtures::FixturesWriter,
    har::HarWriter,
    large_payload::LargePayload,
    staging::{FolderWriter, StagedOutput},
};
use crate::{
    decode::Games,
    export::{FileChunk, GameFormatWriter},
    model::{Kind, Record, RecordId},
};

pub(super) struct ExportRecord {
    pub(super) record: Record,
    /// Where the record names no battle, the first that its connection does.
    pub(super) first_battle: Option<String>,
    /// Its payload, where that is not in the record.
    pub(super) large: Option<Box<LargePayload>>,
}

impl From<Record> for ExportRecord {
    fn from(record: Record) -> Self {
        Self { record, first_battle: None, large: None }
    }
}

pub(super) trait FormatWriter: Send {
    /// Says whether the format has a place for it.
    fn write(&mut self, outgoing: ExportRecord) -> io::Result<bool>;

    fn finish(self: Box<Self>) -> io::Result<()>;
}

pub(super) fn new(options: &ExportOptions, games: &Games, draft: &StagedOutput) -> io::Result<Box<dyn FormatWriter>> {
    let is_scrubbed = !options.keep_secrets;
    Ok(match options.format {
        ExportFormat::Fixtures => Box::new(FixturesWriter::new(draft.folder(), games.clone(), is_scrubbed)?),
        ExportFormat::Ndjson => Box::new(NdjsonWriter(draft.file()?)),
        ExportFormat::Har => Box::new(HarWriter::new(draft)?),
        ExportFormat::Game(format) => {
            let out = if format.owns.is_some() { Target::Folder(draft.folder()) } else { Target::File(draft.file()?) };
            Box::new(GameFormatOutput { scribe: (format.new_writer)(is_scrubbed), out })
        }
    })
}

struct NdjsonWriter(BufWriter<File>);

impl FormatWriter for NdjsonWriter {
    fn write(&mut self, outgoing: ExportRecord) -> io::Result<bool> {
        outgoing.record.write_json(&mut self.0)?;
        self.0.write_all(b"\n").map(|()| true)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.0.flush()
    }
}

struct GameFormatOutput {
    scribe: Box<dyn GameFormatWriter>,
    out: Target,
}

enum Target {
    File(BufWriter<File>),
    Folder(FolderWriter),
}

impl Target {
    fn append(&mut self, pieces: Vec<FileChunk>) -> io::Result<()> {
        pieces.iter().try_for_each(|FileChunk { file, text }| match self {
            Self::File(out) => out.write_all(text.as_bytes()),
            Self::Folder(folder) => folder.append(file, text),
        })
    }
}

impl FormatWriter for GameFormatOutput {
    fn write(&mut self, outgoing: ExportRecord) -> io::Result<bool> {
        let mut pieces = Vec::new();
        let has_place = self.scribe.write(&outgoing.record, &mut pieces);
        self.out.append(pieces).map(|()| has_place)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        let mut pieces = Vec::new();
        self.scribe.finish(&mut pieces);
        self.out.append(pieces)?;
        match &mut self.out {
            Target::File(out) => out.flush(),
            Target::Folder(folder) => folder.flush(),
        }
    }
}

/// A request and its response, of which one may be missing.
pub(super) struct Exchange {
    pub(super) request: Option<ExportRecord>,
    pub(super) response: Option<ExportRecord>,
}

/// Holds each request until its response comes.
#[derive(Default)]
pub(super) struct PendingRequests(BTreeMap<RecordId, ExportRecord>);

impl PendingRequests {
    pub(super) fn is_http_message(record: &Record) -> bool {
        matches!(record.kind, Kind::Request | Kind::Response) && record.http.is_some()
    }

    /// Gives the exchange that this half completes.
    pub(super) fn add(&mut self, half: ExportRecord) -> Option<Exchange> {
        match (half.record.kind, half.record.pair) {
            (Kind::Response, pair) => {
                Some(Exchange { request: pair.and_then(|id| self.0.remove(&id)), response: Some(half) })
            }
            (_, None) => Some(Exchange { request: Some(half), response: None }),
            _ => self.0.insert(half.record.id, half).and(None),
        }
    }

    /// The requests whose responses the store has lost.
    pub(super) fn take_unanswered(&mut self) -> impl Iterator<Item = Exchange> + use<> {
        std::mem::take(&mut self.0).into_values().map(|request| Exchange { request: Some(request), response: None })
    }
}
