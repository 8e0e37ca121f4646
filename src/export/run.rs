//! Runs an export from start to end: both passes over the sessions, and then the move of the output into place.

use std::{
    cell::Cell,
    io,
    sync::{Arc, mpsc},
    thread,
};

use anyhow::{Context, Result, ensure};

use super::{
    fixtures_writer::FixturesWriter,
    format_writer_trait::FormatWriter,
    game_format_writer::GameFormatOutput,
    har::HarWriter,
    mirror::{Mirror, MirrorSummary},
    ndjson::NdjsonWriter,
    options::{ExportFormat, ExportOptions},
    scrub_and_write_pass::{WritePass, record_batches, write_batches},
    selection::Selection,
    staging_folder::StagedOutput,
    summary::ExportSummary,
};
use crate::{
    decode::Games,
    model::{Record, RecordId},
    scrub::{ScrubReport, Scrubber, SecretCollector},
    store::{Reader, SelectAll, Session, Store},
};

/// The limit on open files that an export asks for, since it keeps all its sessions open.
const WANTED_OPEN_FILES: u64 = 1 << 16;

/// How many records are read between two reports of progress.
const RECORDS_PER_PROGRESS_REPORT: u64 = 64;

/// Exports the records of one session that have these ids, such as the marked ones.
pub fn records(
    store: &Store,
    session: &Session,
    ids: &[RecordId],
    games: &Games,
    options: &ExportOptions,
) -> Result<ExportSummary> {
    let ids: foldhash::HashSet<RecordId> = ids.iter().copied().collect();
    sessions(store, std::slice::from_ref(session), &|record| ids.contains(&record.id), games, options, &|_, _| true)
}

/// Exports the records for which `select` returns `true`. Secrets are collected from all the other records too.
///
/// `on_progress` is called with the number of steps done and their total. It returns `false` to cancel the export.
pub fn sessions(
    store: &Store,
    sessions: &[Session],
    select: &dyn Fn(&Record) -> bool,
    games: &Games,
    options: &ExportOptions,
    on_progress: &dyn Fn(u64, u64) -> bool,
) -> Result<ExportSummary> {
    let cannot_write = || format!("cannot write {}", options.out.display());
    let output = StagedOutput::new(options).with_context(cannot_write)?;
    let readers = open_readers(store, sessions)?;
    let progress = Progress::new(&readers, on_progress);

    let mut collector = (!options.keep_secrets).then(|| SecretCollector::new(games));
    let mut selections = select_and_collect(&readers, select, options.format, collector.as_mut(), &progress);
    progress.ensure_not_cancelled()?;

    let scrubber = collector.map(SecretCollector::finish);
    let mut report = ScrubReport::default();
    for selection in &mut selections {
        selection.finish(scrubber.as_ref(), &mut report);
    }

    let pass =
        SecondPass { readers: &readers, selections: &selections, scrubber: scrubber.as_ref(), progress: &progress };
    let (written, mirror) = match new_writer(options, games, &output).with_context(cannot_write)? {
        Some(writer) => (pass.write_records(writer, options.format, &mut report).with_context(cannot_write)?, None),
        None => {
            let mirror = pass.write_downloads(&output, &mut report).with_context(cannot_write)?;
            (mirror.files, Some(mirror))
        }
    };
    progress.ensure_not_cancelled()?;

    if let Some(damage) = readers.iter().find_map(|reader| reader.ensure_whole().err()) {
        ensure!(!options.would_replace()?, "{damage}. A partial export replaces nothing; give --out another path");
    }
    let kept_files = if written > 0 { output.publish().with_context(cannot_write)? } else { Vec::new() };
    Ok(ExportSummary {
        chosen: selections.iter().map(Selection::count).sum(),
        written,
        damage: readers.iter().flat_map(|reader| reader.take_damage_warnings()).collect(),
        kept_files,
        out: options.out.clone(),
        format: options.format,
        is_scrubbed: scrubber.is_some(),
        spared_names: scrubber.as_ref().map_or(0, Scrubber::count_spared_names),
        report,
        mirror,
    })
}

/// What the second pass works from.
struct SecondPass<'a> {
    readers: &'a [Arc<Reader>],
    selections: &'a [Selection],
    scrubber: Option<&'a Scrubber>,
    progress: &'a Progress<'a>,
}

impl SecondPass<'_> {
    /// Gives the selected records to `writer`, and returns how many it wrote.
    fn write_records(
        &self,
        writer: Box<dyn FormatWriter>,
        format: ExportFormat,
        report: &mut ScrubReport,
    ) -> io::Result<u64> {
        let write_result = thread::scope(|scope| {
            let (sender, receiver) = mpsc::sync_channel(1);
            let writer_thread = scope.spawn(|| write_batches(writer, receiver));
            let mut pass = WritePass::new(self.scrubber, format, sender);
            for (reader, selection) in self.readers.iter().zip(self.selections) {
                if selection.count() > 0 {
                    let records = reader.records_with_payloads().take_while(|_| self.progress.advance());
                    pass.send_session(reader, records, selection, report);
                }
            }
            // Closing the channel ends the writer's thread.
            drop(pass);
            writer_thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        let (written, writer_report) = write_result?;
        report.merge(writer_report);
        Ok(written)
    }

    /// Writes the files that the selected responses hold.
    fn write_downloads(&self, output: &StagedOutput, report: &mut ScrubReport) -> io::Result<MirrorSummary> {
        let mut mirror = Mirror::new(self.readers);
        for (session, record) in selected_records(self.readers, self.selections, self.progress) {
            mirror.add(session, &record);
        }
        mirror.write(output, self.scrubber, report, &|| self.progress.report())
    }
}

/// Reads the selected records again, without their wire bytes. Each comes with the position of its session.
pub(super) fn selected_records(
    readers: &[Arc<Reader>],
    selections: &[Selection],
    progress: &Progress,
) -> impl Iterator<Item = (usize, Record)> {
    let sessions = selections.iter().enumerate().filter(|(_, selection)| selection.count() > 0);
    sessions.flat_map(move |(session, selection)| {
        let records = readers[session].records().take_while(move |_| progress.advance());
        records.filter(move |record| selection.position(record.id).is_some()).map(move |record| (session, record))
    })
}

/// Opens all sessions at once. A reader sees its session as it was when it was opened, so both passes see the same
/// records of a live one.
pub(super) fn open_readers(store: &Store, sessions: &[Session]) -> Result<Vec<Arc<Reader>>> {
    // If the limit cannot be raised, the present one may well be enough.
    let _ = rlimit::increase_nofile_limit(WANTED_OPEN_FILES);
    store.readers(sessions.to_vec(), Arc::new(SelectAll)).map(|reader| reader.map(Arc::new)).collect()
}

/// The first pass. Returns each session's selection, and gives every record to `collector`.
pub(super) fn select_and_collect(
    readers: &[Arc<Reader>],
    select: &dyn Fn(&Record) -> bool,
    format: ExportFormat,
    mut collector: Option<&mut SecretCollector>,
    progress: &Progress,
) -> Vec<Selection> {
    let mut selections = Vec::new();
    for reader in readers {
        let mut selection = Selection::new(format);
        for batch in record_batches(reader.records().take_while(|_| progress.advance())) {
            for record in &batch {
                selection.observe(record);
                if select(record) {
                    selection.select(record);
                }
            }
            if let Some(collector) = &mut collector {
                collector.collect_all(&batch);
            }
        }
        selections.push(selection);
    }

    if let Some(collector) = collector
        && collector.needs_second_pass()
    {
        let records = readers.iter().flat_map(|reader| reader.records());
        for batch in record_batches(records).take_while(|_| progress.report()) {
            collector.collect_all(&batch);
        }
    }
    selections
}

/// Returns `None` for the one format that is not written record by record.
fn new_writer(
    options: &ExportOptions,
    games: &Games,
    output: &StagedOutput,
) -> io::Result<Option<Box<dyn FormatWriter>>> {
    let is_scrubbed = !options.keep_secrets;
    Ok(Some(match options.format {
        ExportFormat::Files => return Ok(None),
        ExportFormat::Fixtures => Box::new(FixturesWriter::new(output.folder(), games.clone(), is_scrubbed)?),
        ExportFormat::Ndjson => Box::new(NdjsonWriter(output.file()?)),
        ExportFormat::Har => Box::new(HarWriter::new(output)?),
        ExportFormat::Game(format) => Box::new(GameFormatOutput::new(format, output, is_scrubbed)?),
    }))
}

/// Counts the records that both passes read, and reports the count to the caller.
pub(super) struct Progress<'a> {
    done: Cell<u64>,
    total: u64,
    on_progress: &'a dyn Fn(u64, u64) -> bool,
}

impl<'a> Progress<'a> {
    pub(super) fn new(readers: &[Arc<Reader>], on_progress: &'a dyn Fn(u64, u64) -> bool) -> Self {
        let records: u64 = readers.iter().map(|reader| reader.totals().records).sum();
        Self { done: Cell::new(0), total: 2 * records, on_progress }
    }

    /// Counts one record. Returns `false` if the caller has cancelled the export.
    fn advance(&self) -> bool {
        let is_report_due = self.done.get().is_multiple_of(RECORDS_PER_PROGRESS_REPORT);
        self.done.set(self.done.get() + 1);
        !is_report_due || self.report()
    }

    /// Returns `false` if the caller has cancelled the export.
    pub(super) fn report(&self) -> bool {
        (self.on_progress)(self.done.get(), self.total)
    }

    pub(super) fn ensure_not_cancelled(&self) -> Result<()> {
        ensure!(self.report(), "interrupted; nothing was written");
        Ok(())
    }
}
