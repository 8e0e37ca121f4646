//! The result of an export, and its wording for the user.

use std::{fmt, path::PathBuf};

use super::{mirror::MirrorSummary, options::ExportFormat};
use crate::{model::text::pluralize, scrub::ScrubReport};

/// DuckDB infers its columns from this many lines, and refuses a key that first appears later.
const DUCKDB_SAMPLE_LINES: u64 = 20_480;

/// What an export wrote, replaced and left out. `Display` prints it as a few lines for the user.
pub struct ExportSummary {
    /// How many records were selected.
    pub chosen: u64,
    /// How many of the selected records the format has a place for. If it is zero, no file was written.
    pub written: u64,
    /// A warning for each part of the store that could not be read.
    pub damage: Vec<String>,
    /// Files in the output folder that look like a part of this export, and are not.
    pub(super) kept_files: Vec<String>,
    pub(super) out: PathBuf,
    pub(super) format: ExportFormat,
    pub(super) is_scrubbed: bool,
    /// How many people's names stayed somewhere, because the same word was a key or a code there.
    pub(super) spared_names: u64,
    pub(super) report: ScrubReport,
    /// What became of the downloads, for the `files` format.
    pub(super) mirror: Option<MirrorSummary>,
}

impl fmt::Display for ExportSummary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let omissions: Vec<String> = self.report.describe_omissions().collect();
        if self.chosen == 0 {
            return match omissions.first() {
                Some(omission) => write!(out, "nothing was written; left out: {omission}"),
                None => write!(out, "no record matches, so nothing was written"),
            };
        }
        if let Some(mirror) = &self.mirror {
            mirror.write_lines(out, &self.out)?;
            if self.written == 0 {
                return Ok(());
            }
            writeln!(out)?;
        } else if self.written == 0 {
            let records = pluralize(self.chosen, "record");
            return write!(out, "nothing was written: this format has no place for the {records}");
        } else {
            writeln!(out, "exported {} to {}", pluralize(self.written, "record"), self.out.display())?;
        }

        if !self.kept_files.is_empty() {
            writeln!(out, "not from this export, and left as they were: {}", self.kept_files.join(", "))?;
        }
        if matches!(self.format, ExportFormat::Ndjson) && self.written > DUCKDB_SAMPLE_LINES {
            writeln!(out, "for a file this long, DuckDB needs read_ndjson(FILE, sample_size = -1)")?;
        }

        if self.is_scrubbed {
            writeln!(out, "replaced: {}", self.report.describe_replacements())?;
        } else if self.mirror.is_some() {
            writeln!(out, "replaced: nothing; the files may hold real tickets and ids, so look before you share them")?;
        } else {
            writeln!(out, "replaced: nothing; it holds real tickets and ids, so do not share it")?;
        }
        if self.spared_names > 0 {
            let names = pluralize(self.spared_names, "name");
            writeln!(out, "not replaced: {names}, where the same word looks like a key or a code")?;
        }

        if omissions.is_empty() && self.mirror.is_some() {
            return write!(out, "only successful responses to GET become files");
        }
        if omissions.is_empty() {
            return write!(out, "left out: nothing");
        }
        write!(out, "left out: {}", omissions.join("\nleft out: "))
    }
}
