//! `shadowtap coverage`: lists what a server has still to implement, by comparing its traffic with a reference.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use clap::Args;

use super::{
    comparison_args::JudgingArgs,
    decoder_args::DecoderArgs,
    exit_status::ExitStatus,
    global_args::GlobalArgs,
    multiple_sources::SourceSet,
    output::{self, BufferedStdout, TableColumn},
};
use crate::{
    analyse::{Coverage, RecordingShapes},
    model::text,
};

/// The most that a name, or a remark, takes of a line.
const MAX_CELL_WIDTH: usize = 100;

/// List what is left to write: each message as the same, differing, an empty stub, unseen or extra
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap coverage official evening
  shadowtap coverage official evening --exact /data/packs --baseline known.ndjson
  shadowtap coverage official evening --markdown > COVERAGE.md")]
pub(super) struct CoverageCommand {
    /// What is known to be right: a session, a fixtures folder or a file
    reference: String,
    /// The traffic of the server that is being written
    source: String,
    /// Print each row as a line of JSON
    #[arg(long)]
    json: bool,
    /// Print a Markdown table, for a README
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    #[command(flatten)]
    judging: JudgingArgs,
    #[command(flatten)]
    decoders: DecoderArgs,
}

impl CoverageCommand {
    pub(super) fn run(self, global: &GlobalArgs) -> Result<ExitStatus> {
        let games = self.decoders.load_games()?;
        let comparer = self.judging.comparer(&games)?;
        let sources = SourceSet::open(global, &games, &[self.reference.clone(), self.source.clone()])?;
        let shapes = comparer.read_recordings(|| sources.per_source());
        sources.finish()?;
        let mut shapes = shapes?;
        ensure!(!shapes[0].is_empty(), "the reference {} has no decoded messages to compare with", self.reference);
        if !comparer.keep_secrets {
            RecordingShapes::scan_for_secret_keys(&mut shapes, &games, sources.per_source().flatten());
        }

        let coverage = comparer.coverage(&shapes[0], &shapes[shapes.len() - 1]);
        self.print(&coverage)?;
        for check in &coverage.skipped {
            output::info(format_args!("not checked: {check}"));
        }
        if self.json {
            output::info(coverage.totals());
        }
        Ok(ExitStatus::Success)
    }

    fn print(&self, coverage: &Coverage) -> io::Result<()> {
        let mut out = BufferedStdout::new();
        if self.json {
            for row in &coverage.rows {
                out.write_json(row.to_json().as_str())?;
            }
        } else if self.markdown {
            out.write_lines(&coverage.markdown())?;
        } else {
            write_table(&mut out, coverage)?;
        }
        out.flush()
    }
}

fn write_table(out: &mut BufferedStdout, coverage: &Coverage) -> io::Result<()> {
    let columns = [
        TableColumn::Left("STATE"),
        TableColumn::Right("REFERENCE"),
        TableColumn::Right("SOURCE"),
        TableColumn::Left("NAME"),
        TableColumn::Left("REMARK"),
    ];
    let mut rows = Vec::new();
    for row in &coverage.rows {
        rows.push(vec![
            row.state.as_str().into(),
            row.reference.to_string(),
            row.source.to_string(),
            text::clip(&row.name, MAX_CELL_WIDTH),
            text::clip(&row.remark(), MAX_CELL_WIDTH),
        ]);
    }
    out.write_table(&columns, &rows)?;
    writeln!(out, "\n{}", coverage.totals())
}
