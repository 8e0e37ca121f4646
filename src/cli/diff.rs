use anyhow::{Result, ensure};
use clap::Args;

use super::{
    DecoderArgs, ExitStatus, GlobalArgs,
    findings::{self, ComparisonArgs},
    source_set::SourceSet,
};
use crate::analyse::RecordingShapes;

/// Show where a recording's messages differ in shape from a reference's
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap diff official/traffic.ndjson evening
  shadowtap diff official evening --ignore /data/banner --ignore 'load/index:/data/user_info'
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
    tolerance: ComparisonArgs,
    #[command(flatten)]
    decoders: DecoderArgs,
}

impl DiffCommand {
    pub(super) fn run(self, places: &GlobalArgs) -> Result<ExitStatus> {
        let games = self.decoders.load_games()?;
        let comparison = self.tolerance.comparison(&games)?;
        let recordings = SourceSet::open(places, &games, &[self.reference.clone(), self.source.clone()])?;
        let mut shapes: Vec<RecordingShapes> = recordings.per_source().map(RecordingShapes::from_records).collect();
        let compare = |shapes: &[RecordingShapes]| comparison.compare_recordings(&shapes[0], &shapes[shapes.len() - 1]);
        let (mut found, mut unchecked) = compare(&shapes);
        // With nothing to say, there is no key to show.
        if !(comparison.keep_secrets || found.is_empty()) {
            RecordingShapes::scan_for_secret_keys(&mut shapes, &games, recordings.per_source().flatten());
            (found, unchecked) = compare(&shapes);
        }
        recordings.finish()?;
        ensure!(!shapes[0].is_empty(), "the reference {} has no decoded messages to compare with", self.reference);

        let known: Vec<_> = found.extract_if(.., |finding| comparison.is_suppressed(finding)).collect();
        self.tolerance.accept(&mut found)?;
        findings::print(&found, self.json)?;

        unchecked.extend(shapes.iter().flat_map(RecordingShapes::skipped_checks));
        let known = findings::account_for(&known, &comparison);
        findings::summarise(&found, &format!("in {} against {}{known}", self.source, self.reference), &unchecked);
        Ok(ExitStatus::success_if(found.is_empty()))
    }
}
