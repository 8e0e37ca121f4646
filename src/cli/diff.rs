use anyhow::{Result, ensure};
use clap::Args;

use super::{
    Answer, Decoders, Places,
    findings::{self, Tolerance},
    recordings::Recordings,
};
use crate::analyse::Shapes;

/// Show where a recording's messages differ in shape from a reference's
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap diff official/traffic.ndjson evening
  shadowtap diff official evening --ignore /data/banner --ignore 'load/index:/data/user_info'
  shadowtap diff official evening --write-baseline known.ndjson
  shadowtap diff official evening --baseline known.ndjson --json")]
pub(super) struct Diff {
    /// What is known to be right: a session, a fixtures folder or a file
    reference: String,
    /// What is to be judged
    source: String,
    /// Print each finding as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    tolerance: Tolerance,
    #[command(flatten)]
    decoders: Decoders,
}

impl Diff {
    pub(super) fn run(self, places: &Places) -> Result<Answer> {
        let games = self.decoders.games()?;
        let comparison = self.tolerance.comparison(&games)?;
        let recordings = Recordings::open(places, &games, &[self.reference.clone(), self.source.clone()])?;
        let mut shapes: Vec<Shapes> = recordings.each().map(Shapes::of).collect();
        let compare = |shapes: &[Shapes]| comparison.shapes(&shapes[0], &shapes[shapes.len() - 1]);
        let (mut found, mut unchecked) = compare(&shapes);
        // With nothing to say, there is no key to show.
        if !(comparison.keep_secrets || found.is_empty()) {
            Shapes::vet_keys(&mut shapes, &games, recordings.each().flatten());
            (found, unchecked) = compare(&shapes);
        }
        recordings.finish()?;
        ensure!(!shapes[0].is_empty(), "the reference {} has no decoded messages to compare with", self.reference);

        let known: Vec<_> = found.extract_if(.., |finding| comparison.silences(finding)).collect();
        self.tolerance.accept(&mut found)?;
        findings::print(&found, self.json)?;

        unchecked.extend(shapes.iter().flat_map(Shapes::unchecked));
        let known = findings::account_for(&known, &comparison);
        findings::summarise(&found, &format!("in {} against {}{known}", self.source, self.reference), &unchecked);
        Ok(found.is_empty().into())
    }
}
