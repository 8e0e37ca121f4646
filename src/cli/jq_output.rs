//! Prints what `search --jq` makes of each record.
//!
//! Records go to the worker process in batches, and the next batch is read from the store while it filters.

use anyhow::{Context, Result, ensure};

use super::output::{self, BufferedStdout};
use crate::{
    model::{Json, Record, RecordId},
    query::jq::{FilterOutput, FilterPurpose, JqFilter, WorkerProcess},
};

const MAX_BATCH_BYTES: usize = 128 << 10;

/// How many of the filter's errors are printed.
const MAX_PRINTED_ERRORS: usize = 5;

/// Runs a jq filter on records in a worker process, and prints its outputs in order.
pub(super) struct JqOutput {
    worker: WorkerProcess,
    unsent: Vec<(RecordId, Json)>,
    unsent_bytes: usize,
    /// The records of the batch that the worker is filtering.
    sent: Vec<RecordId>,
    records: usize,
    failures: usize,
}

impl JqOutput {
    pub(super) fn start(filter: &JqFilter) -> Result<Self> {
        let worker = WorkerProcess::start(filter, FilterPurpose::Search)?;
        Ok(Self { worker, unsent: Vec::new(), unsent_bytes: 0, sent: Vec::new(), records: 0, failures: 0 })
    }

    pub(super) fn push(&mut self, record: &Record, out: &mut BufferedStdout) -> Result<()> {
        let json = record.to_json();
        self.records += 1;
        self.unsent_bytes += json.as_str().len();
        self.unsent.push((record.id, json));
        if self.unsent_bytes >= MAX_BATCH_BYTES {
            self.print_sent(out)?;
            self.send(out)?;
        }
        Ok(())
    }

    /// Prints the outputs for every record so far.
    pub(super) fn flush(&mut self, out: &mut BufferedStdout) -> Result<()> {
        self.print_sent(out)?;
        self.send(out)?;
        self.print_sent(out)
    }

    /// Fails if the filter failed on any record.
    pub(super) fn ensure_no_failures(&self) -> Result<()> {
        ensure!(self.failures == 0, "the jq filter failed on {} of {} records", self.failures, self.records);
        Ok(())
    }

    /// Sends the next batch to the worker, unless stdout is closed: the worker's earlier outputs then go unread, and
    /// it would block instead of reading the batch.
    fn send(&mut self, out: &BufferedStdout) -> Result<()> {
        if !self.unsent.is_empty() && !out.is_closed() {
            self.worker.send(self.unsent.iter().map(|(_, json)| json))?;
            self.sent.extend(self.unsent.drain(..).map(|(id, _)| id));
            self.unsent_bytes = 0;
        }
        Ok(())
    }

    /// Prints the worker's outputs for the batch that it has. A filter that exceeds its time or memory limit ends the
    /// search, because it would most likely do so on every record.
    fn print_sent(&mut self, out: &mut BufferedStdout) -> Result<()> {
        for id in self.sent.drain(..) {
            while !out.is_closed() {
                match self.worker.receive().with_context(|| format!("the search stopped at record {id}"))? {
                    FilterOutput::Value(json) => out.write_json(json.as_str())?,
                    FilterOutput::End => break,
                    FilterOutput::Error(why) => {
                        self.failures += 1;
                        if self.failures <= MAX_PRINTED_ERRORS {
                            output::warn(format_args!("record {id}: {why}"));
                        }
                        break;
                    }
                }
            }
        }
        Ok(())
    }
}
