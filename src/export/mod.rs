//! Records to files that others read. `docs/export.md` describes the formats.
//!
//! Sessions are read twice: to learn their secrets and choose the records, and then to scrub and write.

pub mod fixtures;
mod game_format;
mod har;
mod large_payload;
mod selection;
mod spool;
mod staging;
mod wire_form;
mod writers;

use std::{
    fmt, io,
    path::PathBuf,
    sync::{Arc, mpsc},
    thread,
};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
pub use wire_form::WireForm;

pub use self::game_format::{FileChunk, FileFormat, GameFormatWriter, GameFormats};
use self::{
    large_payload::LargePayload,
    selection::{Numbering, Selection},
    staging::StagedOutput,
    writers::{ExportRecord, FormatWriter},
};
use crate::{
    decode::Games,
    model::{Authority, Body, Opcode, Record, RecordId, Transport, batches, text},
    scrub,
    scrub::{Omission, ScrubReport, Scrubber, SecretCollector},
    store::{Reader, SelectAll, Session, Store},
};

/// How many bytes of records are scrubbed at once, side by side.
const BATCH_BYTES: usize = 1 << 20;

/// DuckDB takes its columns from this many lines, and refuses a key that comes only later.
const DUCKDB_SAMPLE_LINES: u64 = 20_480;

#[derive(Clone, Copy)]
pub enum ExportFormat {
    Fixtures,
    Ndjson,
    Har,
    Game(FileFormat),
}

impl ExportFormat {
    pub fn all(games: &Games) -> Vec<Self> {
        let theirs = games.extensions::<dyn GameFormats>().flat_map(GameFormats::formats).map(Self::Game);
        [Self::Fixtures, Self::Ndjson, Self::Har].into_iter().chain(theirs).collect()
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Fixtures => "fixtures",
            Self::Ndjson => "ndjson",
            Self::Har => "har",
            Self::Game(format) => format.name,
        }
    }

    pub fn description(&self) -> &'static str {
        match self {
            Self::Fixtures => "A folder of JSON files for tests, `serve` and `verify`",
            Self::Ndjson => "A record a line, as `search --json` prints them",
            Self::Har => "HAR 1.2, with WebSocket messages",
            Self::Game(format) => format.about,
        }
    }

    /// See [`FileFormat::owns`].
    fn owns(&self) -> Option<fn(&str) -> bool> {
        match self {
            Self::Fixtures => Some(fixtures::is_fixture_path),
            Self::Ndjson | Self::Har => None,
            Self::Game(format) => format.owns,
        }
    }
}

pub struct ExportOptions {
    pub format: ExportFormat,
    pub out: PathBuf,
    pub keep_secrets: bool,
    /// Replace what is there.
    pub force: bool,
}

/// How an export went. It prints as a few lines for the user.
pub struct ExportSummary {
    /// How many were chosen, and how many of those the format holds. With none, nothing was written.
    pub chosen: u64,
    pub written: u64,
    /// What the store could not read.
    pub damage: Vec<String>,
    /// Files in the folder that look like a part of this export, and are not.
    kept_files: Vec<String>,
    out: PathBuf,
    is_scrubbed: bool,
    is_ndjson: bool,
    /// See [`Scrubber::spared_names`].
    spared_names: u64,
    report: ScrubReport,
}

impl fmt::Display for ExportSummary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (self.chosen, self.written) {
            (0, _) => {
                return match self.report.describe_omissions().next() {
                    Some(left_out) => write!(out, "nothing was written; left out: {left_out}"),
                    None => write!(out, "no record matches, so nothing was written"),
                };
            }
            (chosen, 0) => {
                return write!(
                    out,
                    "nothing was written: this format has no place for the {}",
                    text::pluralize(chosen, "record")
                );
            }
            (_, written) => writeln!(out, "exported {} to {}", text::pluralize(written, "record"), self.out.display())?,
        }
        if !self.kept_files.is_empty() {
            writeln!(out, "not from this export, and left as they were: {}", self.kept_files.join(", "))?;
        }
        if self.is_ndjson && self.written > DUCKDB_SAMPLE_LINES {
            writeln!(out, "for a file this long, DuckDB needs read_ndjson(FILE, sample_size = -1)")?;
        }
        match self.is_scrubbed {
            true => writeln!(out, "replaced: {}", self.report.describe_replacements())?,
            false => writeln!(out, "replaced: nothing; it holds real tickets and ids, so do not share it")?,
        }
        if self.spared_names > 0 {
            let names = text::pluralize(self.spared_names, "name");
            writeln!(out, "not replaced: {names}, where the same word looks like a key or a code")?;
        }
        let left_out: Vec<String> = self.report.describe_omissions().collect();
        write!(out, "left out: {}", if left_out.is_empty() { "nothing".into() } else { left_out.join("\nleft out: ") })
    }
}

/// Exports those records of one session, such as the marked ones.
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

/// Exports the records that `select` chooses. Secrets are learned from all others too.
///
/// `progress` hears how many steps are done of how many, and says whether to go on.
pub fn sessions(
    store: &Store,
    sessions: &[Session],
    select: &dyn Fn(&Record) -> bool,
    games: &Games,
    options: &ExportOptions,
    progress: &dyn Fn(u64, u64) -> bool,
) -> Result<ExportSummary> {
    let unwritable = || format!("cannot write {}", options.out.display());
    let draft = StagedOutput::new(options).with_context(unwritable)?;
    // A reader sees its session as it was when it was opened, so both passes see the same of a live one.
    let _ = rlimit::increase_nofile_limit(1 << 16);
    let readers: Vec<Arc<Reader>> = store
        .readers(sessions.to_vec(), Arc::new(SelectAll))
        .map(|reader| reader.map(Arc::new))
        .collect::<Result<_>>()?;
    let (steps, done) =
        (2 * readers.iter().map(|reader| reader.totals().records).sum::<u64>(), std::cell::Cell::new(0));
    let step = || done.replace(done.get() + 1) % 64 != 0 || progress(done.get(), steps);
    let not_stopped = || {
        ensure!(progress(done.get(), steps), "interrupted; nothing was written");
        Ok(())
    };

    let (mut learner, mut surveys) = ((!options.keep_secrets).then(|| SecretCollector::new(games)), Vec::new());
    for reader in &readers {
        let mut survey = Selection::default();
        for batch in batches(reader.records().take_while(|_| step()), BATCH_BYTES, weight) {
            batch.iter().for_each(|record| survey.note(record, select(record), &options.format));
            learner.iter_mut().for_each(|learner| learner.collect_all(&batch));
        }
        surveys.push(survey);
    }
    if let Some(learner) = learner.as_mut().filter(|learner| learner.needs_second_pass()) {
        let records = readers.iter().flat_map(|reader| reader.records());
        for batch in batches(records, BATCH_BYTES, weight).take_while(|_| progress(done.get(), steps)) {
            learner.collect_all(&batch);
        }
    }
    not_stopped()?;

    let (scrubber, mut report) = (learner.map(SecretCollector::finish), ScrubReport::default());
    // Any other host that was only tunnelled is the user's browsing.
    let may_name = |host: &str| {
        let is_local = host.is_empty() || Authority::new(host, None).is_loopback();
        is_local || scrubber.as_ref().is_none_or(|scrubber| scrubber.is_game_host(host))
    };
    for survey in &mut surveys {
        survey.finish(may_name, &mut report);
    }
    let writer = writers::new(options, games, &draft).with_context(unwritable)?;
    let written = thread::scope(|scope| {
        let (sender, batches) = mpsc::sync_channel(1);
        let writing = scope.spawn(|| write(writer, batches));
        let mut pass =
            WritePass { scrubber: scrubber.as_ref(), format: options.format, numbering: Numbering::default(), sender };
        for (reader, survey) in readers.iter().zip(&surveys).filter(|(_, survey)| survey.count() > 0) {
            pass.session(reader, reader.records_with_payloads().take_while(|_| step()), survey, &mut report);
        }
        drop(pass);
        writing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    let (written, unwritten) = written.with_context(unwritable)?;
    report.merge(unwritten);
    not_stopped()?;
    if let Some(damage) = readers.iter().find_map(|reader| reader.ensure_whole().err()) {
        ensure!(!options.would_replace()?, "{damage}. A partial export replaces nothing; give --out another path");
    }
    let kept_files = if written > 0 { draft.publish().with_context(unwritable)? } else { Vec::new() };
    let (chosen, damage) = (
        surveys.iter().map(Selection::count).sum(),
        readers.iter().flat_map(|reader| reader.take_damage_warnings()).collect(),
    );
    let (is_scrubbed, is_ndjson) = (scrubber.is_some(), matches!(options.format, ExportFormat::Ndjson));
    let spared_names = scrubber.as_ref().map_or(0, Scrubber::count_spared_names);
    let out = options.out.clone();
    Ok(ExportSummary { chosen, written, damage, kept_files, out, is_scrubbed, is_ndjson, spared_names, report })
}

/// The second pass, up to the thread that writes.
struct WritePass<'a> {
    scrubber: Option<&'a Scrubber>,
    format: ExportFormat,
    numbering: Numbering,
    sender: mpsc::SyncSender<Vec<ExportRecord>>,
}

impl WritePass<'_> {
    fn session(
        &mut self,
        reader: &Arc<Reader>,
        records: impl Iterator<Item = Record>,
        survey: &Selection,
        report: &mut ScrubReport,
    ) {
        let (scrubber, format) = (self.scrubber, self.format);
        let chosen = batches(records.filter(|record| survey.position(record.id).is_some()), BATCH_BYTES, weight);
        let prepared = chosen.flat_map(|mut batch| {
            let reports = batch.par_iter_mut().fold(ScrubReport::default, |mut report, record| {
                prepare(record, scrubber, format, &mut report);
                report
            });
            reports.collect::<Vec<_>>().into_iter().for_each(|part| report.merge(part));
            batch
        });
        let prepared: Box<dyn Iterator<Item = Record>> =
            if scrubber.is_some() { Box::new(scrub::rebuild_polling_bodies(prepared)) } else { Box::new(prepared) };
        let outgoing = prepared.map(|mut record| {
            let first_battle = survey.first_battles.get(&record.conn).filter(|_| record.battle.is_none());
            let first_battle =
                first_battle.map(|id| scrubber.map_or_else(|| id.clone(), |scrubber| scrubber.scrub_id(id)));
            let large =
                record.spilled.then(|| Box::new(LargePayload { reader: reader.clone(), record: record.clone() }));
            if !matches!(self.format, ExportFormat::Ndjson) {
                self.numbering.apply(&mut record, survey);
            }
            ExportRecord { record, first_battle, large }
        });
        // The writer hangs up only when it has failed, and then says why itself.
        let _ = batches(outgoing, BATCH_BYTES, |outgoing| weight(&outgoing.record))
            .try_for_each(|batch| self.sender.send(batch));
        self.numbering.end_session(survey);
    }
}

fn prepare(record: &mut Record, scrubber: Option<&Scrubber>, format: ExportFormat, report: &mut ScrubReport) {
    match scrubber {
        Some(scrubber) => scrubber.scrub_record(record, report),
        None if record.spilled && matches!(format, ExportFormat::Fixtures | ExportFormat::Har) => {
            record.body = Body::None;
            // It streams out as base64, which neither format has for a text message.
            if record.transport == Transport::WebSocket(Opcode::Text) {
                record.transport = Transport::WebSocket(Opcode::Binary);
                record.notes.push("it was sent as text".into());
            }
        }
        None if record.spilled => {
            report.count_omission(Omission::TooLarge);
            record.mark_left_out(Omission::TooLarge.reason());
            (record.transport, record.body, record.spilled) = (Transport::Decoded, Body::None, false);
        }
        None => {}
    }
}

fn weight(record: &Record) -> usize {
    1024 + record.raw.len() + record.node().text().len()
}

/// Gives how many records it wrote, and what it left out.
fn write(
    mut writer: Box<dyn FormatWriter>,
    batches: mpsc::Receiver<Vec<ExportRecord>>,
) -> io::Result<(u64, ScrubReport)> {
    let (mut written, mut report) = (0, ScrubReport::default());
    for outgoing in batches.into_iter().flatten() {
        if writer.write(outgoing)? { written += 1 } else { report.count_omission(Omission::NoPlace) }
    }
    writer.finish()?;
    Ok((written, report))
}
