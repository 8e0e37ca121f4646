//! A report's first pass: runs the checks, collects the secrets, and finds where each battle ends.

use super::unique_record_ids::RecordKeys;
use crate::{
    analyse::Checker,
    decode::Games,
    export::{TunnelFilter, record_batches},
    model::{Finding, Record, SkippedCheck},
    scrub::{Scrubber, SecretCollector},
    view::BattleGrouping,
};

/// What must be known of all the records before the first is written.
pub(super) struct Survey {
    pub(super) keys: RecordKeys,
    /// The findings, in the order of the traffic. They are not scrubbed.
    pub(super) findings: Vec<Finding>,
    pub(super) skipped_checks: Vec<SkippedCheck>,
    /// What the checks looked at, such as "with 14 turn ends compared".
    pub(super) checked: Vec<String>,
    /// `None` if secrets are to be kept.
    pub(super) scrubber: Option<Scrubber>,
    pub(super) tunnels: TunnelFilter,
    /// The battles, by the keys of their records and by their ids as captured.
    pub(super) battles: BattleGrouping,
}

impl Survey {
    /// Surveys the records that `read` returns. It may read them twice.
    pub(super) fn of<R: Iterator<Item = Record>>(read: impl Fn() -> R, games: &Games, keep_secrets: bool) -> Self {
        let mut keys = RecordKeys::default();
        let mut checker = Checker::new(games);
        let mut collector = (!keep_secrets).then(|| SecretCollector::new(games));
        let mut tunnels = TunnelFilter::default();
        let mut battles = BattleGrouping::new(games);

        for batch in record_batches(read()) {
            if let Some(collector) = &mut collector {
                collector.collect_all(&batch);
            }
            for mut record in batch {
                let source = keys.rename_source(&mut record);
                checker.push(&record);
                tunnels.observe(&record);
                record.id = RecordKeys::key(source, record.id);
                battles.survey(&record);
            }
        }
        checker.finish();

        if let Some(collector) = &mut collector
            && collector.needs_second_pass()
        {
            for batch in record_batches(read()) {
                collector.collect_all(&batch);
            }
        }
        let mut findings = checker.findings().to_vec();
        findings.sort_by_key(|finding| finding.records.first().and_then(|cited| keys.key_of(cited)));
        Self {
            keys,
            findings,
            skipped_checks: checker.skipped_checks(),
            checked: checker.coverage(),
            scrubber: collector.map(SecretCollector::finish),
            tunnels,
            battles,
        }
    }
}
