//! `shadowtap check`: looks for protocol faults in recordings, and prints the findings.

use anyhow::Result;
use clap::Args;

use super::{
    decoder_args::DecoderArgs, exit_status::ExitStatus, global_args::GlobalArgs, multiple_sources::SourceSet,
    print_findings,
};
use crate::{
    analyse::Checker,
    decode::Games,
    log,
    model::{Finding, Record, text},
    scrub::SecretCollector,
};

/// How many records are searched for secrets in parallel.
const SECRET_BATCH_RECORDS: usize = 256;

/// Find protocol faults: wrong relays, desyncs, lost pushes and acks, failed calls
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
    pub(super) fn run(self, global: &GlobalArgs) -> Result<ExitStatus> {
        let games = self.decoders.load_games()?;
        let sources = SourceSet::open(global, &games, &self.sources)?;
        let mut checker = Checker::new(&games);
        let mut records = 0;
        for record in sources.merged_by_time() {
            checker.push(&record);
            records += 1;
        }
        checker.finish();
        let read_whole = sources.finish();

        let mut found = checker.findings().to_vec();
        log::info!("checked", records = records, findings = found.len());
        // A cause comes before its effects, but may become certain only after them.
        found.sort_by_key(|finding| finding.records.first().map(|cited| (cited.source.clone(), cited.id)));
        if !self.keep_secrets {
            scrub_quotes(&mut found, &sources, &games);
        }

        // The findings in the readable part of a damaged source are still of use, but they get no summary.
        print_findings::print_for_sources(&found, self.json, &self.sources)?;
        read_whole?;

        let mut coverage = vec![text::pluralize(records, "record")];
        coverage.extend(checker.coverage());
        print_findings::print_summary(&found, &format!("in {}", coverage.join(", ")), &checker.skipped_checks());
        Ok(ExitStatus::success_if(found.is_empty()))
    }
}

/// Scrubs the findings that quote traffic. Any record may reveal that a quoted word is a secret, so this reads the
/// sources a second time.
fn scrub_quotes(findings: &mut [Finding], sources: &SourceSet, games: &Games) {
    if !findings.iter().flat_map(Finding::with_effects).any(|finding| finding.quotes_traffic) {
        return;
    }

    let mut collector = SecretCollector::new(games);
    let mut records = sources.per_source().flatten().peekable();
    while records.peek().is_some() {
        let batch: Vec<Record> = records.by_ref().take(SECRET_BATCH_RECORDS).collect();
        collector.collect_all(&batch);
    }

    let scrubber = collector.finish();
    for finding in findings {
        finding.scrub_quotes(&|quoting| {
            quoting.name = scrubber.scrub_name(&quoting.name);
            quoting.message = scrubber.scrub_text(&quoting.message);
        });
    }
}
