//! `shadowtap extract`: merges a list from every matching record into one table, as JSON or CSV.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueHint};

use super::{
    decoder_args::DecoderArgs, exit_status::ExitStatus, export::with_progress, global_args::GlobalArgs, output,
    search::parse_query, session_lookup,
};
use crate::{
    export::{self, TableFormat, TableOptions, TableSummary},
    model::{BodyPath, text::pluralize},
    query::parse_path_argument,
    store::Selector,
};

/// Merge a list from every capture into one table, with the newest version of each row
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap extract name:shop/info --path .data.packs --by id --out packs.json
  shadowtap extract name:story/info --path .data.chapters --by section_id,chapter_id --out chapters.csv
  shadowtap extract dir:down --path ..rewards --by item.id --out rewards.json --conflicts changed.ndjson")]
pub(super) struct ExtractCommand {
    /// As for `search`; with none, every record is read
    query: Vec<String>,
    /// Where the list is in a body, such as .data.packs
    #[arg(long, value_name = "PATH", value_parser = parse_path_argument)]
    path: BodyPath,
    /// The field that identifies a row, or several with commas between them
    #[arg(long, value_name = "KEY", required = true, value_delimiter = ',', value_parser = parse_path_argument)]
    by: Vec<BodyPath>,
    /// The .json or .csv file to make
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    out: PathBuf,
    /// Read only this session [default: all]
    #[arg(long, value_name = "S")]
    session: Vec<String>,
    /// Write every disagreement between versions of a row to this file, a line of JSON each
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    conflicts: Option<PathBuf>,
    /// What separates the cells of a CSV file; Excel wants ; where the decimal mark is a comma
    #[arg(long, value_name = "CHAR", default_value = ",", value_parser = parse_delimiter)]
    delimiter: u8,
    /// Scrub nothing
    #[arg(long)]
    keep_secrets: bool,
    /// Replace the files if they exist
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    decoders: DecoderArgs,
}

fn parse_delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        [delimiter @ (b',' | b';')] => Ok(*delimiter),
        _ => Err("it must be , or ;"),
    }
}

impl ExtractCommand {
    pub(super) fn run(self, global: &GlobalArgs) -> Result<ExitStatus> {
        let options = self.table_options()?;
        let query = parse_query(&self.query)?;
        let games = self.decoders.load_games()?;
        let store = global.open_store()?;
        let mut sessions = session_lookup::named_or_all(&store, &self.session)?;
        session_lookup::sort_and_dedup(&mut sessions);

        let summary = with_progress("extracting", |progress| {
            export::extract_table(&store, &sessions, &|record| query.matches(record), &games, &options, progress)
        })?;
        self.report(&summary);
        Ok(ExitStatus::success_if(summary.rows > 0))
    }

    fn table_options(&self) -> Result<TableOptions> {
        let extension = self.out.extension().unwrap_or_default().to_ascii_lowercase();
        let format = match extension.to_str() {
            Some("json") => TableFormat::Json,
            Some("csv") => TableFormat::Csv { delimiter: self.delimiter },
            _ => bail!("--out must end in .json or .csv, which chooses the format"),
        };
        ensure!(self.conflicts.as_ref() != Some(&self.out), "--conflicts needs another file than --out");
        for path in self.conflicts.iter().chain([&self.out]) {
            self.ensure_may_write(path).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(TableOptions {
            path: self.path.clone(),
            key_paths: self.by.clone(),
            format,
            out: self.out.clone(),
            conflicts_out: self.conflicts.clone(),
            keep_secrets: self.keep_secrets,
        })
    }

    fn ensure_may_write(&self, path: &Path) -> Result<()> {
        if path.exists() {
            ensure!(path.is_file(), "it is not a file");
            ensure!(self.force, "it exists already; choose another path, or replace it with --force");
        }
        Ok(())
    }

    fn report(&self, summary: &TableSummary) {
        let key = self.by.iter().map(ToString::to_string).collect::<Vec<String>>().join(" and ");
        if summary.unreadable_records > 0 {
            let records = pluralize(summary.unreadable_records, "record");
            output::warn(format_args!(
                "left out {records} whose body is not decoded, cut short, or cannot be scrubbed"
            ));
        }
        if summary.records_changed_by_scrubbing > 0 {
            let records = pluralize(summary.records_changed_by_scrubbing, "record");
            output::warn(format_args!(
                "scrubbing changed the rows of {records}: secrets became stand-ins, or binary values were emptied. \
                 --keep-secrets gives the captured values"
            ));
        }
        if summary.rows_without_key > 0 {
            output::warn(format_args!("left out {} without {key}", pluralize(summary.rows_without_key, "row")));
        }
        if summary.rows_sharing_key > 0 {
            let rows = pluralize(summary.rows_sharing_key, "row");
            output::warn(format_args!("{rows} had the {key} of another in the same message; give --by more fields"));
        }
        if summary.fragile_cells > 0 {
            let cells = pluralize(summary.fragile_cells, "cell");
            output::warn(format_args!(
                "Excel drops leading zeros and digits past the 15th from {cells}, unless you import them as text"
            ));
        }

        let records = pluralize(summary.records_with_path, "record");
        if summary.matching_records == 0 {
            output::info("no record matches, so nothing was written");
        } else if summary.records_with_path == 0 {
            let records = pluralize(summary.matching_records, "record");
            output::info(format_args!("nothing was written: there is no {} in the {records} that matched", self.path));
        } else if summary.rows == 0 {
            output::info(format_args!(
                "nothing was written: there is no row with {key} in the {records} with that path"
            ));
        } else {
            self.report_conflicts(summary);
            output::info(format_args!(
                "wrote {} from {records} to {}",
                pluralize(summary.rows, "row"),
                self.out.display()
            ));
        }
    }

    fn report_conflicts(&self, summary: &TableSummary) {
        if summary.rows_in_conflict == 0 {
            return;
        }
        output::info(format_args!(
            "versions disagree in {}; the newest wins:",
            pluralize(summary.rows_in_conflict, "row")
        ));
        for conflict in &summary.first_conflicts {
            output::info(format_args!("  {conflict}"));
        }
        let unlisted = summary.conflict_count - summary.first_conflicts.len() as u64;
        if unlisted > 0 {
            match &self.conflicts {
                Some(path) => output::info(format_args!("  and {unlisted} more, in {}", path.display())),
                None => output::info(format_args!("  and {unlisted} more, which --conflicts FILE lists")),
            }
        }
    }
}
