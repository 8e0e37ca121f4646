//! `shadowtap diff`: compares the shapes of a recording's messages with those of a reference.

use anyhow::{Result, ensure};
use clap::Args;

use super::{
    comparison_args::{self, ComparisonArgs},
    decoder_args::DecoderArgs,
    exit_status::ExitStatus,
    global_args::GlobalArgs,
    multiple_sources::SourceSet,
    print_findings,
};
use crate::analyse::RecordingShapes;

/// Show where a recording's messages differ in shape from a reference's
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap diff official/traffic.ndjson evening
  shadowtap diff official evening --ignore /data/banner --ignore 'load/index:/data/user_info'
  shadowtap diff official evening --exact /data/packs
  shadowtap diff official evening --write-baseline known.ndjson
  shadowtap diff official evening --baseline known.ndjson --json")]
pub(super) struct DiffCommand {
    /// What is known to be right: a session, a fixtures folder or a file
    reference: String,
    /// What is to be judged
    source: String,
    /// Print each finding as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    comparison: ComparisonArgs,
    #[command(flatten)]
    decoders: DecoderArgs,
}

impl DiffCommand {
    pub(super) fn run(self, global: &GlobalArgs) -> Result<ExitStatus> {
        let games = self.decoders.load_games()?;
        let comparer = self.comparison.comparer(&games)?;
        let sources = SourceSet::open(global, &games, &[self.reference.clone(), self.source.clone()])?;
        let shapes = comparer.read_recordings(|| sources.per_source());
        sources.finish()?;
        let mut shapes = shapes?;

        // A recording that is compared with itself is read once, and so is both the first and the last.
        let compare = |shapes: &[RecordingShapes]| comparer.compare_recordings(&shapes[0], &shapes[shapes.len() - 1]);
        let (mut found, mut skipped) = compare(&shapes);
        // A finding may quote an object's key that is a secret. Learning which keys are costs a second reading.
        if !comparer.keep_secrets && !found.is_empty() {
            RecordingShapes::scan_for_secret_keys(&mut shapes, &games, sources.per_source().flatten());
            (found, skipped) = compare(&shapes);
        }
        ensure!(!shapes[0].is_empty(), "the reference {} has no decoded messages to compare with", self.reference);

        let suppressed: Vec<_> = found.extract_if(.., |finding| comparer.is_suppressed(finding)).collect();
        self.comparison.move_to_new_baseline(&mut found)?;
        print_findings::print(&found, self.json)?;

        skipped.extend(shapes.iter().flat_map(RecordingShapes::skipped_checks));
        comparison_args::report_stale_baseline(&suppressed, &comparer);
        let known = comparison_args::describe_suppressed(&suppressed);
        print_findings::print_summary(
            &found,
            &format!("in {} against {}{known}", self.source, self.reference),
            &skipped,
        );
        Ok(ExitStatus::success_if(found.is_empty()))
    }
}
