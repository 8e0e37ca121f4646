use anyhow::Result;
use clap::Args;

use super::{Answer, Decoders, Places, findings, recordings::Recordings};
use crate::{
    analyse::{Checker, Samples},
    decode::Games,
    model::{Finding, Record, text},
};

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
        let (mut checker, mut samples, mut records) = (Checker::new(&games), Samples::default(), 0);
        for record in recordings.by_time() {
            checker.push(&record);
            samples.offer(&record);
            records += 1;
        }
        checker.finish();
        recordings.finish();

        let mut found = checker.findings().to_vec();
        // A cause comes before its effects, but may become certain only after them.
        found.sort_by_key(|finding| finding.records.first().map(|cited| (cited.source.clone(), cited.id)));
        if !self.keep_secrets {
            scrub(&mut found, &samples, &recordings, &games);
        }
        findings::print(&found, self.json)?;
        let checked: Vec<String> = [text::count(records, "record")].into_iter().chain(checker.checked()).collect();
        findings::summarise(&found, &format!("in {}", checked.join(", ")), &checker.unchecked());
        Ok(found.is_empty().into())
    }
}

fn scrub(findings: &mut [Finding], samples: &Samples, recordings: &Recordings, games: &Games) {
    let quoting: Vec<&mut Finding> = findings.iter_mut().filter(|finding| finding.is_quoting).collect();
    if quoting.is_empty() {
        return;
    }
    let quoted: Vec<Record> = quoting.iter().filter_map(|finding| recordings.get(finding.records.first()?)).collect();
    let scrubber = samples.scrubber(games, &quoted);
    for finding in quoting {
        (finding.name, finding.message) = (scrubber.name(&finding.name), scrubber.text(&finding.message));
    }
}
