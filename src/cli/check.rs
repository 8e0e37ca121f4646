use anyhow::Result;
use clap::Args;

use super::{DecoderArgs, ExitStatus, GlobalArgs, findings, source_set::SourceSet};
use crate::{
    analyse::Checker,
    decode::Games,
    model::{Finding, Record, text},
    scrub::SecretCollector,
};

/// How many records are learned from at once, side by side.
const BATCH: usize = 256;

/// Find protocol faults: desyncs, lost pushes and acks, failed calls
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap check evening
  shadowtap check player1/battle-traffic.ndjson player2/battle-traffic.ndjson
  shadowtap check battle_capture.tsv --json")]
pub(super) struct CheckCommand {
    /// A session, a fixtures folder or a file; give both players' recordings to compare them
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<String>,
    /// Print each finding as a line of JSON
    #[arg(long)]
    json: bool,
    /// Quote captured text as it is, not scrubbed
    #[arg(long)]
    keep_secrets: bool,
    #[command(flatten)]
    decoders: DecoderArgs,
}

impl CheckCommand {
    pub(super) fn run(self, places: &GlobalArgs) -> Result<ExitStatus> {
        let games = self.decoders.load_games()?;
        let recordings = SourceSet::open(places, &games, &self.sources)?;
        let (mut checker, mut records) = (Checker::new(&games), 0);
        for record in recordings.merged_by_time() {
            checker.push(&record);
            records += 1;
        }
        checker.finish();
        let whole = recordings.finish();

        let mut found = checker.findings().to_vec();
        // A cause comes before its effects, but may become certain only after them.
        found.sort_by_key(|finding| finding.records.first().map(|cited| (cited.source.clone(), cited.id)));
        if !self.keep_secrets {
            scrub(&mut found, &recordings, &games);
        }
        // What the readable part shows is still of use, but it is no verdict.
        findings::print(&found, self.json)?;
        whole?;
        let checked: Vec<String> = [text::pluralize(records, "record")].into_iter().chain(checker.coverage()).collect();
        findings::summarise(&found, &format!("in {}", checked.join(", ")), &checker.skipped_checks());
        Ok(ExitStatus::success_if(found.is_empty()))
    }
}

/// Any record may tell that a quoted word is a name, so a finding that quotes costs a second reading.
fn scrub(findings: &mut [Finding], recordings: &SourceSet, games: &Games) {
    let quoting: Vec<&mut Finding> = findings.iter_mut().filter(|finding| finding.quotes_traffic).collect();
    if quoting.is_empty() {
        return;
    }
    let (mut learner, mut records) = (SecretCollector::new(games), recordings.per_source().flatten().peekable());
    while records.peek().is_some() {
        learner.collect_all(&records.by_ref().take(BATCH).collect::<Vec<Record>>());
    }
    let scrubber = learner.finish();
    for finding in quoting {
        (finding.name, finding.message) = (scrubber.scrub_name(&finding.name), scrubber.scrub_text(&finding.message));
    }
}
