//! `shadowtap report`: writes the findings, battles and calls of recordings as one HTML page.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, ValueHint};

use super::{
    card_names::CardNameArgs,
    comparison_args::JudgingArgs,
    decoder_args::DecoderArgs,
    exit_status::ExitStatus,
    global_args::GlobalArgs,
    multiple_sources::{SourceSet, ensure_not_a_source},
    output,
    signals::StopFlag,
};
use crate::{
    analyse::{Coverage, RecordingShapes, ShapeComparer},
    log,
    model::Record,
    report::{self, Recordings, ReportOptions},
};

/// Write the findings, battles and calls as one page that opens offline
///
/// The page is scrubbed as an export is, so it can be sent to a server's maintainer. --exact, --ignore, --baseline and
/// --strict apply to the coverage table.
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap report evening --out my-match-broke.html
  shadowtap report player1.ndjson player2.ndjson --cards cards.csv --out match.html
  shadowtap report evening --reference official --out progress.html")]
pub(super) struct ReportCommand {
    /// A session, a fixtures folder or a file; give both players' recordings to compare them
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<String>,
    /// The page to write
    #[arg(long, value_name = "FILE.html", value_hint = ValueHint::FilePath)]
    out: PathBuf,
    /// Replace that file
    #[arg(long)]
    force: bool,
    /// Add the table of `coverage`, against this recording
    #[arg(long, value_name = "SOURCE")]
    reference: Option<String>,
    #[command(flatten)]
    cards: CardNameArgs,
    #[command(flatten)]
    judging: JudgingArgs,
    #[command(flatten)]
    decoders: DecoderArgs,
}

/// The sources of a report, which end early once the user interrupts it.
struct StoppableSources {
    sources: SourceSet,
    stop: StopFlag,
}

impl ReportCommand {
    pub(super) fn run(self, global: &GlobalArgs) -> Result<ExitStatus> {
        ensure!(self.out.as_os_str() != "-", "--out takes a path, because a report appears whole or not at all");
        ensure_not_a_source(&self.out, self.sources.iter().chain(&self.reference))?;
        let games = self.decoders.load_games()?;
        let comparer = self.judging.comparer(&games)?;
        let options = ReportOptions {
            out: self.out,
            keep_secrets: comparer.keep_secrets,
            force: self.force,
            card_names: self.cards.names().into(),
        };
        options.ensure_may_write()?;

        let sources = SourceSet::open(global, &games, &self.sources)?;
        let mut coverage = None;
        if let Some(name) = &self.reference {
            let reference = SourceSet::open(global, &games, std::slice::from_ref(name))?;
            coverage = Some(compare(&comparer, name, &reference, &sources)?);
        }

        let recordings = StoppableSources { sources, stop: StopFlag::on_signals()? };
        let summary = report::write(&recordings, coverage.as_ref(), &games, &options)?;
        log::info!("reported", records = summary.records, findings = summary.findings);
        output::info(&summary);
        Ok(ExitStatus::Success)
    }
}

/// Returns the coverage of the reference called `name` by all the sources together.
fn compare(comparer: &ShapeComparer, name: &str, reference: &SourceSet, sources: &SourceSet) -> Result<Coverage> {
    let recordings = || [reference, sources].into_iter().map(|set| set.per_source().flatten());
    let shapes = comparer.read_recordings(recordings);
    reference.finish()?;
    let mut shapes = shapes?;
    ensure!(!shapes[0].is_empty(), "the reference {name} has no decoded messages to compare with");
    if !comparer.keep_secrets {
        RecordingShapes::scan_for_secret_keys(&mut shapes, &comparer.games, recordings().flatten());
    }
    Ok(comparer.coverage(&shapes[0], &shapes[1]))
}

impl Recordings for StoppableSources {
    fn records(&self) -> impl Iterator<Item = Record> {
        self.sources.merged_by_time().take_while(|_| !self.stop.is_set())
    }

    fn finish(&self) -> Result<()> {
        self.sources.finish()?;
        ensure!(!self.stop.is_set(), "interrupted; nothing was written");
        Ok(())
    }
}
