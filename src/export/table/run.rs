//! Runs an extraction from start to end: collects the secrets, gathers and sorts the rows, and writes the table.

use std::{
    cell::RefCell,
    fs::{self, File},
    io::{self, BufRead, BufReader, BufWriter, Seek, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::{
    csv_output::{Columns, CsvWriter},
    external_row_sort::{MAX_BUFFERED_BYTES, RowSorter},
    merge_row_versions::{Conflict, merge_versions},
    rows_from_record::{RecordRows, RowVersion, read_rows},
    skip_duplicate_lists::RepeatedLists,
};
use crate::{
    decode::Games,
    export::{
        options::ExportFormat,
        run::{Progress, open_readers, select_and_collect, selected_records},
        scrub_and_write_pass::record_batches,
    },
    files::{Access, PendingFile},
    model::{BodyPath, Json, JsonRef, Record, Transport},
    scrub::{ScrubReport, Scrubber, SecretCollector},
    store::{Reader, Session, Store},
};

/// How many conflicts a summary holds.
const MAX_CONFLICTS_IN_SUMMARY: usize = 20;

#[derive(Clone, Copy)]
pub enum TableFormat {
    Json,
    Csv { delimiter: u8 },
}

/// What the user chooses for an extraction.
pub struct TableOptions {
    /// Where the list is in a body.
    pub path: BodyPath,
    /// Where the parts of a row's key are in the row.
    pub key_paths: Vec<BodyPath>,
    pub format: TableFormat,
    pub out: PathBuf,
    /// The file for all conflicts, a line of JSON each.
    pub conflicts_out: Option<PathBuf>,
    pub keep_secrets: bool,
}

/// What an extraction read, wrote and left out.
#[derive(Default)]
pub struct TableSummary {
    /// How many rows the table has. If it is zero, no file was written.
    pub rows: u64,
    pub matching_records: u64,
    pub records_with_path: u64,
    /// How many matching records have a body that is not decoded, is cut short, or cannot be scrubbed.
    pub unreadable_records: u64,
    /// How many records' rows differ from what was captured.
    pub records_changed_by_scrubbing: u64,
    pub rows_without_key: u64,
    /// How many rows had the key of another, different row of the same record.
    pub rows_sharing_key: u64,
    pub rows_in_conflict: u64,
    pub conflict_count: u64,
    pub first_conflicts: Vec<Conflict>,
    /// How many cells of a CSV file Excel would change by reading them as numbers.
    pub fragile_cells: u64,
}

/// Writes one table of the rows in the records for which `select` returns `true`. It replaces any file at the output's
/// path. If a session is damaged, it fails and writes nothing.
///
/// `on_progress` is called with the number of steps done and their total. It returns `false` to cancel.
pub fn extract_table(
    store: &Store,
    sessions: &[Session],
    select: &dyn Fn(&Record) -> bool,
    games: &Games,
    options: &TableOptions,
    on_progress: &dyn Fn(u64, u64) -> bool,
) -> Result<TableSummary> {
    let cannot_write = || format!("cannot write {}", options.out.display());
    // The system's temporary folder may be in memory.
    let out = std::path::absolute(&options.out).with_context(cannot_write)?;
    let scratch_folder = out.ancestors().find(|folder| folder.is_dir()).with_context(cannot_write)?;
    let readers = open_readers(store, sessions)?;
    let progress = Progress::new(&readers, on_progress);

    let mut collector = (!options.keep_secrets).then(|| SecretCollector::new(games));
    let repeats = RefCell::new(RepeatedLists::new(&options.path));
    let select = |record: &Record| {
        let is_selected = select(record);
        if is_selected {
            repeats.borrow_mut().observe(record);
        }
        is_selected
    };
    // Like NDJSON, a table takes exactly the records that match.
    let mut selections = select_and_collect(&readers, &select, ExportFormat::Ndjson, collector.as_mut(), &progress);
    for selection in &mut selections {
        selection.finish(None, &mut ScrubReport::default());
    }
    ensure_whole(&readers)?;
    let scrubber = collector.map(SecretCollector::finish);

    let repeats = repeats.into_inner();
    let mut summary = TableSummary::default();
    let mut sorter = RowSorter::new(scratch_folder, MAX_BUFFERED_BYTES);
    let records = selected_records(&readers, &selections, &progress).map(|(_, record)| record);
    for batch in record_batches(records) {
        let read = |record| scrub_and_read(record, &repeats, scrubber.as_ref(), options);
        for rows in batch.into_par_iter().map(read).collect::<Vec<_>>() {
            for version in summary.count_record(rows) {
                sorter.add(version).with_context(cannot_write)?;
            }
        }
    }
    progress.ensure_not_cancelled()?;
    ensure_whole(&readers)?;

    let versions = sorter.finish().with_context(cannot_write)?.take_while(|_| progress.report());
    let merged = MergedTable::new(versions, scratch_folder, options, &mut summary).with_context(cannot_write)?;
    progress.ensure_not_cancelled()?;
    if summary.rows > 0 {
        merged.publish(options, &mut summary)?;
    }
    Ok(summary)
}

fn ensure_whole(readers: &[Arc<Reader>]) -> Result<()> {
    for reader in readers {
        let name = reader.session().name();
        reader
            .ensure_whole()
            .with_context(|| format!("the session {name} cannot be read whole, so nothing was written"))?;
    }
    Ok(())
}

/// Returns a record's rows, or `None` if its body is unknown or may not be shown.
fn scrub_and_read(
    mut record: Record,
    repeats: &RepeatedLists,
    scrubber: Option<&Scrubber>,
    options: &TableOptions,
) -> Option<RecordRows> {
    if repeats.is_repeated(&record) {
        return Some(RecordRows { has_path: true, ..RecordRows::default() });
    }
    let has_path = options.path.find_first(record.node()).is_some();
    let mut is_changed_by_scrubbing = false;
    if has_path && let Some(scrubber) = scrubber {
        let captured = text_at(&options.path, &record);
        // With no transport, the scrubber has no wire bytes to encode again.
        record.transport = Transport::Decoded;
        scrubber.scrub_record(&mut record, &mut ScrubReport::default());
        is_changed_by_scrubbing = text_at(&options.path, &record) != captured;
    }
    if record.undecoded.is_some() || !record.has_whole_payload() {
        return None;
    }
    if !has_path {
        return Some(RecordRows::default());
    }
    Some(RecordRows { is_changed_by_scrubbing, ..read_rows(&record, &options.path, &options.key_paths) })
}

/// The JSON of everything that a record's body has at `path`.
fn text_at(path: &BodyPath, record: &Record) -> String {
    path.find_all(record.node()).into_iter().map(JsonRef::text).collect()
}

impl TableSummary {
    /// Counts what a matching record had, and returns its rows.
    fn count_record(&mut self, rows: Option<RecordRows>) -> Vec<RowVersion> {
        self.matching_records += 1;
        let Some(rows) = rows else {
            self.unreadable_records += 1;
            return Vec::new();
        };
        self.records_with_path += u64::from(rows.has_path);
        self.records_changed_by_scrubbing += u64::from(rows.is_changed_by_scrubbing);
        self.rows_without_key += rows.without_key;
        self.rows_sharing_key += rows.sharing_key;
        rows.versions
    }

    fn count_row(&mut self, conflicts: Vec<Conflict>) {
        self.rows += 1;
        self.rows_in_conflict += u64::from(!conflicts.is_empty());
        self.conflict_count += conflicts.len() as u64;
        let room = MAX_CONFLICTS_IN_SUMMARY - self.first_conflicts.len();
        self.first_conflicts.extend(conflicts.into_iter().take(room));
    }
}

/// The final rows and their conflicts, in scratch files with a line of JSON for each. CSV needs all its columns first.
struct MergedTable {
    rows: File,
    conflicts: File,
    columns: Columns,
}

impl MergedTable {
    fn new(
        versions: impl Iterator<Item = io::Result<RowVersion>>,
        scratch_folder: &Path,
        options: &TableOptions,
        summary: &mut TableSummary,
    ) -> io::Result<Self> {
        let mut row_lines = BufWriter::new(tempfile::tempfile_in(scratch_folder)?);
        let mut conflict_lines = BufWriter::new(tempfile::tempfile_in(scratch_folder)?);
        let mut columns = Columns::default();
        merge_versions(versions, |row, conflicts| {
            writeln!(row_lines, "{row}")?;
            if matches!(options.format, TableFormat::Csv { .. }) {
                columns.add_row(row.node())?;
            }
            if options.conflicts_out.is_some() {
                for conflict in &conflicts {
                    writeln!(conflict_lines, "{}", conflict.to_json())?;
                }
            }
            summary.count_row(conflicts);
            Ok(())
        })?;

        let mut table = Self { rows: row_lines.into_inner()?, conflicts: conflict_lines.into_inner()?, columns };
        table.rows.rewind()?;
        table.conflicts.rewind()?;
        Ok(table)
    }

    /// Writes the table and any file of conflicts, and replaces neither until both are written.
    fn publish(mut self, options: &TableOptions, summary: &mut TableSummary) -> Result<()> {
        let access = if options.keep_secrets { Access::OwnerOnly } else { Access::Inherited };
        let rows = BufReader::new(self.rows).lines();
        let table = write_pending(&options.out, access, |file| match options.format {
            TableFormat::Json => write_json_array(rows, BufWriter::new(file)),
            TableFormat::Csv { delimiter } => {
                let mut writer = CsvWriter::new(file, self.columns, delimiter)?;
                for row in rows {
                    writer.write_row(Json::from_compact_unchecked(row?).node())?;
                }
                summary.fragile_cells = writer.finish()?;
                Ok(())
            }
        })?;
        if let Some(path) = &options.conflicts_out {
            let conflicts = write_pending(path, access, |file| io::copy(&mut self.conflicts, file).map(drop))?;
            conflicts.commit().with_context(|| format!("cannot write {}", path.display()))?;
        }
        table.commit().with_context(|| format!("cannot write {}", options.out.display()))
    }
}

fn write_pending(path: &Path, access: Access, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<PendingFile> {
    let cannot_write = || format!("cannot write {}", path.display());
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).with_context(cannot_write)?;
    }
    PendingFile::write_with(path, access, write).with_context(cannot_write)
}

/// Writes an array with a row on each line, which changes little under version control.
fn write_json_array(rows: impl Iterator<Item = io::Result<String>>, mut out: impl Write) -> io::Result<()> {
    let mut separator = "[\n";
    for row in rows {
        write!(out, "{separator}{}", row?)?;
        separator = ",\n";
    }
    out.write_all(b"\n]\n")?;
    out.flush()
}
