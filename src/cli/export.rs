//! `shadowtap export`: writes stored records as fixtures, HAR, downloaded files or another tool's format.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{
    Args, ValueHint,
    builder::{PossibleValue, PossibleValuesParser},
};

use super::{
    decoder_args::DecoderArgs, exit_status::ExitStatus, global_args::GlobalArgs, output, search::parse_query,
    session_lookup, signals::StopFlag,
};
use crate::{
    export::{self, ExportFormat, ExportOptions},
    games, log,
    store::{Selector, Session, Store},
};

/// Write a session, or the records that match a query, for tests and other tools
///
/// Tickets, ids and names get stand-ins, wire bytes are encrypted again to match, and what could not be decoded is
/// left out. The output appears whole or not at all.
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap export --format fixtures --out fixtures/room-match
  shadowtap export is:marked --session evening --format har --out bug.har
  shadowtap export --all --format ndjson --out archive.ndjson --keep-secrets
  shadowtap export host:cdn.example.com --all --format files --out mirror --keep-secrets")]
pub(super) struct ExportCommand {
    /// As for `search`; with none, every record goes out
    query: Vec<String>,
    /// Export this session [default: the newest]
    #[arg(long, value_name = "S")]
    session: Vec<String>,
    /// Export every session
    #[arg(long, conflicts_with = "session")]
    all: bool,
    /// What to write
    #[arg(long, value_name = "F", ignore_case = true, value_parser = format_names())]
    format: String,
    /// The file or folder to make
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    out: PathBuf,
    /// Scrub nothing
    #[arg(long)]
    keep_secrets: bool,
    /// Replace that file; in a folder, earlier fixtures and the files of the same names
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    decoders: DecoderArgs,
}

fn format_names() -> PossibleValuesParser {
    let formats = ExportFormat::all(&games::builtin());
    formats.iter().map(|format| PossibleValue::new(format.name()).help(format.description())).into()
}

/// Runs `work` with a progress callback, which draws a bar and returns `false` once the user has pressed Ctrl-C.
pub(super) fn with_progress<T>(label: &str, work: impl FnOnce(&dyn Fn(u64, u64) -> bool) -> Result<T>) -> Result<T> {
    let stop = StopFlag::on_signals()?;
    let bar = output::record_progress(label, 0);
    let result = work(&|done, steps| {
        // Each record is read twice.
        bar.set_length(steps / 2);
        bar.set_position(done / 2);
        !stop.is_set()
    });
    bar.finish_and_clear();
    result
}

impl ExportCommand {
    pub(super) fn run(self, global: &GlobalArgs) -> Result<ExitStatus> {
        let store = global.open_store()?;
        let games = self.decoders.load_games()?;
        let query = parse_query(&self.query)?;
        ensure!(self.out.as_os_str() != "-", "--out takes a path, because an export appears whole or not at all");
        let format = ExportFormat::all(&games)
            .into_iter()
            .find(|format| format.name().eq_ignore_ascii_case(&self.format))
            .with_context(|| format!("no game in play writes {}", self.format))?;
        let sessions = self.chosen_sessions(&store)?;
        let options = ExportOptions { format, out: self.out, keep_secrets: self.keep_secrets, force: self.force };

        let summary = with_progress("exporting", |progress| {
            export::sessions(&store, &sessions, &|record| query.matches(record), &games, &options, progress)
        })?;
        log::info!("exported", sessions = sessions.len(), records = summary.written, damaged = summary.damage.len());
        for damage in &summary.damage {
            output::warn(damage);
        }
        output::info(&summary);
        ensure!(summary.damage.is_empty(), "the export lacks what could not be read");
        Ok(ExitStatus::success_if(summary.written > 0))
    }

    fn chosen_sessions(&self, store: &Store) -> Result<Vec<Session>> {
        if self.session.is_empty() && !self.all {
            let newest = store.newest_session()?;
            output::info(format_args!("exporting session {}, the newest", newest.name()));
            return Ok(vec![newest]);
        }
        let mut sessions = session_lookup::named_or_all(store, &self.session)?;
        session_lookup::sort_and_dedup(&mut sessions);
        Ok(sessions)
    }
}
