use anyhow::{Result, ensure};
use clap::Args;

use super::{
    Answer, Decoders, Places,
    findings::{self, Tolerance},
    output,
    recordings::Recordings,
};
use crate::{analyse::Shapes, model::text};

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
        recordings.finish();
        ensure!(!shapes[0].is_empty(), "the reference {} has no decoded messages to compare with", self.reference);

        let (stale, all) = (comparison.baseline.stale(&found), found.len());
        found.retain(|finding| !comparison.silences(finding));
        let silenced = all - found.len();
        self.tolerance.accept(&mut found)?;
        findings::print(&found, self.json)?;

        if stale > 0 {
            output::say(format_args!("no longer found: {} of the baseline", text::count(stale as u64, "line")));
        }
        unchecked.extend(shapes.iter().flat_map(Shapes::unchecked));
        let known = if silenced > 0 { format!(", apart from {silenced} known") } else { String::new() };
        findings::summarise(&found, &format!("in {} against {}{known}", self.source, self.reference), &unchecked);
        Ok(found.is_empty().into())
    }
}
