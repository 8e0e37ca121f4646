//! What the formats share, and those that are only lines.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufWriter, Write},
};

use super::{
    Format, Options,
    draft::{Draft, Folder},
    fixtures::Fixtures,
    har::Har,
    large::Large,
};
use crate::{
    decode::Games,
    export::{Piece, Scribe},
    model::{Id, Kind, Record},
};

pub(super) struct Outgoing {
    pub(super) record: Record,
    /// Where the record names no battle, the first that its connection does.
    pub(super) first_battle: Option<String>,
    /// Its payload, where that is not in the record.
    pub(super) large: Option<Box<Large>>,
}

impl From<Record> for Outgoing {
    fn from(record: Record) -> Self {
        Self { record, first_battle: None, large: None }
    }
}

pub(super) trait Writer: Send {
    /// Says whether the format has a place for it.
    fn write(&mut self, outgoing: Outgoing) -> io::Result<bool>;

    fn finish(self: Box<Self>) -> io::Result<()>;
}

pub(super) fn new(options: &Options, games: &Games, draft: &Draft) -> io::Result<Box<dyn Writer>> {
    let is_scrubbed = !options.keep_secrets;
    Ok(match options.format {
        Format::Fixtures => Box::new(Fixtures::new(draft.folder(), games.clone(), is_scrubbed)?),
        Format::Ndjson => Box::new(Ndjson(draft.file()?)),
        Format::Har => Box::new(Har::new(draft)?),
        Format::Game(format) => {
            let out = if format.owns.is_some() { Target::Folder(draft.folder()) } else { Target::File(draft.file()?) };
            Box::new(Community { scribe: (format.scribe)(is_scrubbed), out })
        }
    })
}

struct Ndjson(BufWriter<File>);

impl Writer for Ndjson {
    fn write(&mut self, outgoing: Outgoing) -> io::Result<bool> {
        outgoing.record.write_json(&mut self.0)?;
        self.0.write_all(b"\n").map(|()| true)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.0.flush()
    }
}

struct Community {
    scribe: Box<dyn Scribe>,
    out: Target,
}

enum Target {
    File(BufWriter<File>),
    Folder(Folder),
}

impl Target {
    fn append(&mut self, pieces: Vec<Piece>) -> io::Result<()> {
        pieces.iter().try_for_each(|Piece { file, text }| match self {
            Self::File(out) => out.write_all(text.as_bytes()),
            Self::Folder(folder) => folder.append(file, text),
        })
    }
}

impl Writer for Community {
    fn write(&mut self, outgoing: Outgoing) -> io::Result<bool> {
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
    pub(super) request: Option<Outgoing>,
    pub(super) response: Option<Outgoing>,
}

/// Holds each request until its response comes.
#[derive(Default)]
pub(super) struct Exchanges(BTreeMap<Id, Outgoing>);

impl Exchanges {
    pub(super) fn is_half(record: &Record) -> bool {
        matches!(record.kind, Kind::Request | Kind::Response) && record.http.is_some()
    }

    /// Gives the exchange that this half completes.
    pub(super) fn add(&mut self, half: Outgoing) -> Option<Exchange> {
        match (half.record.kind, half.record.pair) {
            (Kind::Response, pair) => {
                Some(Exchange { request: pair.and_then(|id| self.0.remove(&id)), response: Some(half) })
            }
            (_, None) => Some(Exchange { request: Some(half), response: None }),
            _ => self.0.insert(half.record.id, half).and(None),
        }
    }

    /// The requests whose responses the store has lost.
    pub(super) fn rest(&mut self) -> impl Iterator<Item = Exchange> + use<> {
        std::mem::take(&mut self.0).into_values().map(|request| Exchange { request: Some(request), response: None })
    }
}
