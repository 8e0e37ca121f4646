//! Several SOURCEs read together, each record labelled with the SOURCE that it came from.

use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexSet;
use indicatif::ProgressBar;

use super::{GlobalArgs, output, source::Source};
use crate::{decode::Games, model::Record, store::Reader};

/// The progress bar moves once in this many records.
const STRIDE: usize = 4096;

pub(super) struct SourceSet {
    all: Vec<LabelledSource>,
    progress: ProgressBar,
}

struct LabelledSource {
    /// As the user typed it: two players' files often have one name.
    label: Arc<str>,
    reader: Reader,
    source: Source,
}

impl SourceSet {
    /// One that is named twice is read once.
    pub(super) fn open(places: &GlobalArgs, games: &Games, names: &[String]) -> Result<Self> {
        let open = |name: &String| {
            let source = Source::open(places, games, name)?;
            Ok(LabelledSource { label: name.as_str().into(), reader: source.reader()?, source })
        };
        let all: Vec<LabelledSource> =
            names.iter().collect::<IndexSet<_>>().into_iter().map(open).collect::<Result<_>>()?;
        let total = all.iter().map(|recording| recording.reader.totals().records).sum();
        Ok(Self { all, progress: output::progress("reading", total) })
    }

    /// The records of each in turn.
    pub(super) fn per_source(&self) -> impl Iterator<Item = impl Iterator<Item = Record>> {
        self.all.iter().map(|recording| {
            recording.reader.records().zip(1..).map(|(mut record, number): (Record, usize)| {
                if number.is_multiple_of(STRIDE) {
                    self.progress.inc(STRIDE as u64);
                }
                record.session = Some(recording.label.clone());
                record
            })
        })
    }

    /// The records of all, interleaved by time. Each recording keeps its own order.
    pub(super) fn merged_by_time(&self) -> impl Iterator<Item = Record> {
        let mut streams: Vec<_> = self.per_source().map(Iterator::peekable).collect();
        std::iter::from_fn(move || {
            let times = streams.iter_mut().enumerate().filter_map(|(which, stream)| Some((stream.peek()?.time, which)));
            let (_, earliest) = times.min()?;
            streams[earliest].next()
        })
    }

    /// Ends the progress bar, and fails if any of the sources could not be read whole.
    pub(super) fn finish(&self) -> Result<()> {
        self.progress.finish_and_clear();
        for recording in &self.all {
            recording.source.ensure_whole(&recording.reader)?;
        }
        Ok(())
    }
}
