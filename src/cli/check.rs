use anyhow::Result;
use clap::Args;

use super::{Answer, Decoders, Places, findings, recordings::Recordings};
use crate::{
    analyse::Checker,
    decode::Games,
    model::{Finding, Record, text},
    scrub::Learner,
};

/// How many records are learned from at once, side by side.
const BATCH: usize = 256;

/// Find protocol faults: desyncs, lost pushes and acks, failed calls
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap check evening
  shadowtap check player1/battle-traffic.ndjson player2/battle-traffic.ndjson
  shadowtap check battle_capture.tsv --json")]
pub(super) struct Check {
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
    decoders: Decoders,
}

impl Check {
    pub(super) fn run(self, places: &Places) -> Result<Answer> {
        let games = self.decoders.games()?;
        let recordings = Recordings::open(places, &games, &self.sources)?;
        let (mut checker, mut records) = (Checker::new(&games), 0);
        for record in recordings.by_time() {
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
        let checked: Vec<String> = [text::count(records, "record")].into_iter().chain(checker.checked()).collect();
        findings::summarise(&found, &format!("in {}", checked.join(", ")), &checker.unchecked());
        Ok(found.is_empty().into())
    }
}

/// Any record may tell that a quoted word is a name, so a finding that quotes costs a second reading.
fn scrub(findings: &mut [Finding], recordings: &Recordings, games: &Games) {
    let quoting: Vec<&mut Finding> = findings.iter_mut().filter(|finding| finding.is_quoting).collect();
    if quoting.is_empty() {
        return;
    }
    let (mut learner, mut records) = (Learner::new(games), recordings.each().flatten().peekable());
    while records.peek().is_some() {
        learner.learn_all(&records.by_ref().take(BATCH).collect::<Vec<Record>>());
    }
    let scrubber = learner.finish();
    for finding in quoting {
        (finding.name, finding.message) = (scrubber.name(&finding.name), scrubber.text(&finding.message));
    }
}
