//! Reads several SOURCE arguments together, and labels each record with the source that it came from.

use std::{fs, iter, path::Path, sync::Arc};

use anyhow::{Result, ensure};
use indexmap::IndexSet;
use indicatif::ProgressBar;

use super::{global_args::GlobalArgs, output, source_argument::Source};
use crate::{decode::Games, model::Record, store::Reader};

/// The progress bar moves once in this many records.
const RECORDS_PER_PROGRESS_UPDATE: u64 = 4096;

pub(super) struct SourceSet {
    sources: Vec<LabelledSource>,
    progress: ProgressBar,
}

struct LabelledSource {
    /// The argument as the user typed it. A file's name alone would not do: two players' files often have the same.
    label: Arc<str>,
    reader: Reader,
    source: Source,
}

/// Fails if writing `out` would replace one of the sources called `names`, which `--force` is never meant to do.
pub(super) fn ensure_not_a_source<'a>(out: &Path, names: impl IntoIterator<Item = &'a String>) -> Result<()> {
    let Ok(real_out) = fs::canonicalize(out) else { return Ok(()) };
    for name in names {
        let is_out = real_out.is_file() && fs::canonicalize(name).is_ok_and(|source| source == real_out);
        ensure!(!is_out, "--out {} would replace the source {name}; choose another path", out.display());
    }
    Ok(())
}

impl SourceSet {
    /// Opens each source. One that is named twice is opened once.
    pub(super) fn open(global: &GlobalArgs, games: &Games, names: &[String]) -> Result<Self> {
        let mut sources = Vec::new();
        for name in names.iter().collect::<IndexSet<_>>() {
            let source = Source::open(global, games, name)?;
            sources.push(LabelledSource { label: name.as_str().into(), reader: source.reader()?, source });
        }
        let total = sources.iter().map(|source| source.reader.totals().records).sum();
        Ok(Self { sources, progress: output::record_progress("reading", total) })
    }

    /// An iterator over each source's records.
    pub(super) fn per_source(&self) -> impl Iterator<Item = impl Iterator<Item = Record>> {
        self.sources.iter().map(|source| {
            source.reader.records().zip(1_u64..).map(|(mut record, number)| {
                if number.is_multiple_of(RECORDS_PER_PROGRESS_UPDATE) {
                    self.progress.inc(RECORDS_PER_PROGRESS_UPDATE);
                }
                record.session = Some(source.label.clone());
                record
            })
        })
    }

    /// The records of all sources, interleaved by time. Each source keeps its own order.
    pub(super) fn merged_by_time(&self) -> impl Iterator<Item = Record> {
        let mut streams: Vec<_> = self.per_source().map(Iterator::peekable).collect();
        iter::from_fn(move || {
            let next_times =
                streams.iter_mut().enumerate().filter_map(|(index, stream)| Some((stream.peek()?.time, index)));
            let (_, earliest) = next_times.min()?;
            streams[earliest].next()
        })
    }

    /// Ends the progress bar, and fails if any of the sources could not be read whole.
    pub(super) fn finish(&self) -> Result<()> {
        self.progress.finish_and_clear();
        for labelled in &self.sources {
            labelled.source.ensure_whole(&labelled.reader)?;
        }
        Ok(())
    }
}
