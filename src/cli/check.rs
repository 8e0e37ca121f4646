use anyhow::Result;
use clap::Args;
use foldhash::HashMap;

use super::{Answer, Decoders, Places, findings, recordings::Recordings};
use crate::{
    analyse::Checker,
    decode::Games,
    model::{Finding, Record, text},
    scrub::Learner,
};

/// The scrubber learns from this many records of each name, and of so many names.
const SAMPLES: u8 = 8;
const NAMES: usize = 1024;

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
        let (mut checker, mut sampler, mut records) = (Checker::new(&games), Sampler::new(&games), 0);
        for record in recordings.by_time() {
            checker.push(&record);
            sampler.read(&record);
            records += 1;
        }
        checker.finish();
        recordings.finish();

        let mut found = checker.findings().to_vec();
        // A cause comes before its effects, but may become certain only after them.
        found.sort_by_key(|finding| finding.records.first().map(|cited| (cited.source.clone(), cited.id)));
        if !self.keep_secrets {
            sampler.scrub(&mut found, &recordings);
        }
        findings::print(&found, self.json)?;
        let checked: Vec<String> = [text::count(records, "record")].into_iter().chain(checker.checked()).collect();
        findings::summarise(&found, &format!("in {}", checked.join(", ")), &checker.unchecked());
        Ok(found.is_empty().into())
    }
}

/// Learns secrets from a few records of each kind, which hold the players' names and ids, at little cost.
struct Sampler {
    learner: Learner,
    taken: HashMap<String, u8>,
}

impl Sampler {
    fn new(games: &Games) -> Self {
        Self { learner: Learner::new(games), taken: HashMap::default() }
    }

    fn read(&mut self, record: &Record) {
        let has_room = self.taken.len() < NAMES;
        match self.taken.get_mut(&record.name) {
            Some(taken) if *taken < SAMPLES => *taken += 1,
            None if has_room => drop(self.taken.insert(record.name.clone(), 1)),
            _ => return,
        }
        self.learner.learn(record);
    }

    fn scrub(mut self, findings: &mut [Finding], recordings: &Recordings) {
        let quoting: Vec<&mut Finding> = findings.iter_mut().filter(|finding| finding.is_quoting).collect();
        let quoted = quoting.iter().filter_map(|finding| recordings.get(finding.records.first()?));
        quoted.for_each(|record| self.learner.learn(&record));
        let scrubber = self.learner.finish();
        for finding in quoting {
            (finding.name, finding.message) = (scrubber.name(&finding.name), scrubber.text(&finding.message));
        }
    }
}
