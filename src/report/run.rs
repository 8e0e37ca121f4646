//! Writes a report from start to end: the second pass over the recordings, and then the move of the file into place.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, BufWriter, Write},
};

use anyhow::{Context, Result};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::{
    battles::describe_battle,
    calls::Call,
    checks_and_secrets_pass::Survey,
    findings::{TextScrubber, describe_coverage, describe_finding},
    html::{BlockKind, PageWriter},
    options::{ReportOptions, ReportSummary, Scrubbing},
    unique_record_ids::RecordKeys,
};
use crate::{
    analyse::Coverage,
    decode::Games,
    export::record_batches,
    files::{Access, PendingFile},
    model::{Record, Transport, text},
    present::{self, marks::Marks},
    scrub::{Omission, ScrubReport, Scrubber},
    view,
};

/// What a report is made from.
pub trait Recordings {
    /// Returns all the records in the order of time, each with its source's name as its `session`.
    fn records(&self) -> impl Iterator<Item = Record>;

    /// Fails unless all the records could be read and the report is still wanted. It is called after the last pass.
    fn finish(&self) -> Result<()>;
}

/// The state of the second pass.
struct ReportWriter<'a, W> {
    page: PageWriter<W>,
    games: &'a Games,
    options: &'a ReportOptions,
    survey: Survey,
    marks: Marks,
    scrubbing: Scrubbing,
    records: u64,
    battle_titles: Vec<String>,
    /// By a finding's position, the battle and the moment of each of its marks, with the marked record.
    marked_moments: BTreeMap<usize, Vec<(usize, usize, u64)>>,
}

/// A record after scrubbing.
struct ScrubbedRecord {
    /// The record, with its id and its connection's made unique among all the sources.
    record: Record,
    /// The record's battle id as it was captured.
    battle_id: Option<String>,
    call: Call,
    report: ScrubReport,
}

/// Writes a report. The file appears whole or not at all.
pub fn write(
    recordings: &impl Recordings,
    coverage: Option<&Coverage>,
    games: &Games,
    options: &ReportOptions,
) -> Result<ReportSummary> {
    options.ensure_may_write()?;
    let survey = Survey::of(|| recordings.records(), games, options.keep_secrets);

    let cannot_write = || format!("cannot write {}", options.out.display());
    fs::create_dir_all(options.out.parent().context("it is no file's path").with_context(cannot_write)?)
        .with_context(cannot_write)?;
    let access = if options.keep_secrets { Access::OwnerOnly } else { Access::Inherited };
    let mut summary = None;
    let file = PendingFile::write_with(&options.out, access, |file| {
        let mut writer = ReportWriter::start(BufWriter::new(file), survey, games, options)?;
        for batch in record_batches(recordings.records()) {
            writer.write_batch(batch)?;
        }
        summary = Some(writer.finish(coverage)?);
        Ok(())
    });
    let file = file.with_context(cannot_write)?;

    recordings.finish()?;
    let summary = summary.filter(|summary| summary.records > 0);
    let summary = summary.context("there are no records to report, so nothing was written")?;
    options.ensure_may_write()?;
    file.commit().with_context(cannot_write)?;
    Ok(summary)
}

impl<'a, W: Write> ReportWriter<'a, W> {
    fn start(out: W, survey: Survey, games: &'a Games, options: &'a ReportOptions) -> io::Result<Self> {
        Ok(Self {
            page: PageWriter::start(out)?,
            games,
            options,
            marks: Marks::of(&survey.findings, |cited| survey.keys.key_of(cited)),
            scrubbing: Scrubbing { is_on: survey.scrubber.is_some(), ..Scrubbing::default() },
            survey,
            records: 0,
            battle_titles: Vec::new(),
            marked_moments: BTreeMap::new(),
        })
    }

    /// Writes the calls of some records, and each battle that ends among them.
    fn write_batch(&mut self, mut batch: Vec<Record>) -> io::Result<()> {
        let Survey { keys, scrubber, tunnels, .. } = &mut self.survey;
        for _ in batch.extract_if(.., |record| tunnels.hides(record, scrubber.as_ref())) {
            self.scrubbing.report.count_omission(Omission::Tunnelled);
        }
        let games = self.games;
        let scrubber = scrubber.as_ref();
        let sources: Vec<usize> = batch.iter_mut().map(|record| keys.rename_source(record)).collect();
        let scrub = |(source, record)| ScrubbedRecord::new(source, record, scrubber, games);
        let scrubbed: Vec<ScrubbedRecord> = sources.into_par_iter().zip(batch).map(scrub).collect();

        let mut rows = Vec::new();
        let mut details = Vec::new();
        for ScrubbedRecord { record, battle_id, call, report } in scrubbed {
            self.records += 1;
            self.scrubbing.report.merge(report);
            self.scrubbing.oversized_bodies += u64::from(call.is_oversized);
            rows.push(call.row);
            details.push(call.detail);
            if let Some(records) = self.survey.battles.add_as(battle_id, record) {
                self.write_battles(&records)?;
            }
        }
        self.page.write_block(BlockKind::Rows, &rows.into())?;
        self.page.write_block(BlockKind::Details, &details.into())
    }

    fn write_battles(&mut self, records: &[Record]) -> io::Result<()> {
        let scrubber = TextScrubber(self.survey.scrubber.as_ref());
        for battle in present::battles(self.games, records, &self.options.card_names) {
            let moments = view::moments(&battle, &self.marks);
            for (position, moment) in moments.iter().enumerate() {
                for key in moment.steps.iter().map(|&step| battle.steps[step].record) {
                    for mark in self.marks.on(key) {
                        let place = (self.battle_titles.len(), position, key);
                        self.marked_moments.entry(mark.finding).or_default().push(place);
                    }
                }
            }
            self.page.write_block(BlockKind::Battle, &describe_battle(&battle, &moments, &self.marks, scrubber))?;
            self.battle_titles.push(text::printable(&battle.title()).into_owned());
        }
        Ok(())
    }

    fn finish(mut self, coverage: Option<&Coverage>) -> io::Result<ReportSummary> {
        let Survey { keys, findings, skipped_checks, checked, scrubber, .. } = &self.survey;
        self.scrubbing.spared_names = scrubber.as_ref().map_or(0, Scrubber::count_spared_names);
        let text_scrubber = TextScrubber(scrubber.as_ref());

        let mut described = Vec::new();
        for (position, finding) in findings.iter().enumerate() {
            let mut value = describe_finding(finding, keys, text_scrubber);
            // A finding leads to its likeliest suspect, or else to its first mark.
            let places = self.marked_moments.remove(&position).unwrap_or_default();
            let suspect = finding.suspects.first().and_then(|suspect| keys.key_of(suspect));
            let place = places.iter().find(|&&(_, _, key)| Some(key) == suspect).or(places.first());
            value["place"] = json!(place.map(|&(battle, moment, _)| json!({"battle": battle, "moment": moment})));
            described.push(value);
        }

        let skipped = skipped_checks.iter().map(|check| text_scrubber.scrub(&check.to_string()));
        let summary = json!({
            "version": env!("CARGO_PKG_VERSION"),
            "sources": keys.source_names().map(|name| text_scrubber.scrub(name)).collect::<Value>(),
            "isScrubbed": self.scrubbing.is_on,
            "scrubbing": self.scrubbing.describe(),
            "findings": described,
            "checked": checked,
            "skipped": skipped.collect::<Value>(),
            "battles": self.battle_titles,
            "coverage": coverage.map(|coverage| describe_coverage(coverage, text_scrubber)),
        });
        self.page.write_block(BlockKind::Summary, &summary)?;
        self.page.finish()?;

        Ok(ReportSummary {
            records: self.records,
            findings: findings.len() as u64,
            battles: self.battle_titles.len() as u64,
            out: self.options.out.clone(),
            scrubbing: self.scrubbing,
        })
    }
}

impl ScrubbedRecord {
    fn new(source: usize, mut record: Record, scrubber: Option<&Scrubber>, games: &Games) -> Self {
        let battle_id = record.battle.clone();
        let mut report = ScrubReport::default();
        if let Some(scrubber) = scrubber {
            // With no transport, the scrubber has no wire bytes to encode again.
            let transport = std::mem::replace(&mut record.transport, Transport::Decoded);
            let kept = (record.size, record.session.take());
            scrubber.scrub_record(&mut record, &mut report);
            (record.size, record.session) = kept;
            record.transport = transport;
        }

        let call = Call::of(&record, source, games);
        record.id = RecordKeys::key(source, record.id);
        record.conn = RecordKeys::key(source, record.conn);
        Self { record, battle_id, call, report }
    }
}
