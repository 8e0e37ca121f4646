//! An export's second pass: scrubs the selected records on every core, and writes them on a thread of its own.

use std::{
    io,
    sync::{Arc, mpsc},
};

use rayon::prelude::*;

use super::{
    format_writer_trait::{ExportRecord, FormatWriter, WriteOutcome},
    large_payload::LargePayload,
    options::ExportFormat,
    selection::{Numbering, Selection},
    tcp_frame_reencryption::StreamEncrypter,
};
use crate::{
    model::{Body, Opcode, Record, Transport, batches},
    scrub::{self, Omission, ScrubReport, Scrubber},
    store::Reader,
};

/// How many bytes of records are processed in parallel at a time.
const BATCH_BYTES: usize = 1 << 20;

/// Roughly how much memory a record takes besides its wire bytes and its body.
const RECORD_OVERHEAD_BYTES: usize = 1024;

/// Prepares records and sends them to [`write_batches`].
pub(super) struct WritePass<'a> {
    /// `None` with `--keep-secrets`.
    scrubber: Option<&'a Scrubber>,
    format: ExportFormat,
    numbering: Numbering,
    sender: mpsc::SyncSender<Vec<ExportRecord>>,
}

impl<'a> WritePass<'a> {
    pub(super) fn new(
        scrubber: Option<&'a Scrubber>,
        format: ExportFormat,
        sender: mpsc::SyncSender<Vec<ExportRecord>>,
    ) -> Self {
        Self { scrubber, format, numbering: Numbering::default(), sender }
    }

    /// Prepares and sends those of one session's `records` that are in `selection`.
    pub(super) fn send_session(
        &mut self,
        reader: &Arc<Reader>,
        records: impl Iterator<Item = Record>,
        selection: &Selection,
        report: &mut ScrubReport,
    ) {
        let selected = records.filter(|record| selection.position(record.id).is_some());
        let mut encrypter = self.scrubber.map(|scrubber| StreamEncrypter::new(scrubber.games()));
        let prepared = record_batches(selected).flat_map(|mut batch| {
            report.merge(prepare_batch(&mut batch, self.scrubber, self.format));
            if let Some(encrypter) = &mut encrypter {
                for record in &mut batch {
                    encrypter.encrypt(record, report);
                }
            }
            batch
        });
        let prepared: Box<dyn Iterator<Item = Record>> = if self.scrubber.is_some() {
            Box::new(scrub::rebuild_polling_bodies(prepared))
        } else {
            Box::new(prepared)
        };

        let numbered = prepared.map(|mut record| {
            let first_battle = first_battle(&record, selection, self.scrubber);
            let ends_web_socket = selection.ends_web_socket(&record);
            let large_payload = record.spilled.then(|| Box::new(LargePayload::new(reader.clone(), record.clone())));
            if !matches!(self.format, ExportFormat::Ndjson) {
                self.numbering.renumber(&mut record, selection);
            }
            ExportRecord { record, first_battle, large_payload, ends_web_socket }
        });
        for batch in batches(numbered, BATCH_BYTES, |exported| memory_size(&exported.record)) {
            // The writer closes the channel only when it has failed, and then it reports the error itself.
            if self.sender.send(batch).is_err() {
                break;
            }
        }
        self.numbering.end_session(selection);
    }
}

/// Groups records into batches of about [`BATCH_BYTES`].
pub(crate) fn record_batches(records: impl Iterator<Item = Record>) -> impl Iterator<Item = Vec<Record>> {
    batches(records, BATCH_BYTES, memory_size)
}

fn memory_size(record: &Record) -> usize {
    RECORD_OVERHEAD_BYTES + record.raw.len() + record.node().text().len()
}

/// For a record that names no battle, returns the first one that its connection names, as the export shows it.
fn first_battle(record: &Record, selection: &Selection, scrubber: Option<&Scrubber>) -> Option<String> {
    if record.battle.is_some() {
        return None;
    }
    let battle = selection.first_battle(record.conn)?;
    Some(match scrubber {
        Some(scrubber) => scrubber.scrub_id(battle),
        None => battle.into(),
    })
}

fn prepare_batch(batch: &mut [Record], scrubber: Option<&Scrubber>, format: ExportFormat) -> ScrubReport {
    let reports = batch.par_iter_mut().fold(ScrubReport::default, |mut report, record| {
        if let Some(scrubber) = scrubber {
            scrubber.scrub_record(record, &mut report);
        } else if record.spilled {
            prepare_large_record(record, format, &mut report);
        }
        report
    });
    reports.reduce(ScrubReport::default, |mut all, report| {
        all.merge(report);
        all
    })
}

/// Prepares an unscrubbed record whose payload is too large for memory. Only fixtures and HAR can stream it.
fn prepare_large_record(record: &mut Record, format: ExportFormat, report: &mut ScrubReport) {
    if !matches!(format, ExportFormat::Fixtures | ExportFormat::Har) {
        report.count_omission(Omission::TooLarge);
        record.mark_left_out(Omission::TooLarge.reason());
        record.transport = Transport::Decoded;
        record.spilled = false;
    } else if record.transport == Transport::WebSocket(Opcode::Text) {
        // The payload is streamed as base64, which neither format allows for a text message.
        record.transport = Transport::WebSocket(Opcode::Binary);
        record.notes.push("it was sent as text".into());
    }
    record.body = Body::None;
}

/// Writes records until the channel closes. Returns how many it wrote, and a report of those that it left out.
pub(super) fn write_batches(
    mut writer: Box<dyn FormatWriter>,
    batches: mpsc::Receiver<Vec<ExportRecord>>,
) -> io::Result<(u64, ScrubReport)> {
    let mut written = 0;
    let mut report = ScrubReport::default();
    for record in batches.into_iter().flatten() {
        match writer.write(record)? {
            WriteOutcome::Written => written += 1,
            WriteOutcome::NoPlace => report.count_omission(Omission::NoPlace),
        }
    }
    writer.finish()?;
    Ok((written, report))
}
