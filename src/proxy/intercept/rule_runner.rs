//! Carries out one rule's action, away from the threads that relay and record.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{sync::Semaphore, task};

use super::grpc_edits;
use crate::{
    decode::Games,
    model::{Dir, Json, Record, Transport, text},
    proxy::{
        intercepted_record::{self, Disposition, InterceptedRecord, ProxyAnswer},
        respond_from_file,
        rule_parser::{Rule, RuleAction},
    },
    query::jq::{self, FilterOutput, FilterPurpose, WorkerError, WorkerProcess},
};

/// How many messages one rule works on at once. Each rule has its own share, so a slow one cannot starve the others.
const MAX_CONCURRENT_MESSAGES: usize = 4;

/// One rule, with the worker processes that run its jq filter.
pub(in crate::proxy) struct RuleRunner {
    pub(super) rule: Rule,
    slots: Arc<Semaphore>,
    idle_workers: Mutex<Vec<WorkerProcess>>,
}

/// The result of applying a rule's action to a message.
enum RuleEffect {
    Unchanged,
    Edited(Box<Record>),
    /// The message is answered with these bytes, which go back to its sender.
    Answered(Bytes),
    Dropped,
    Delayed(Duration),
}

/// Creates a runner for each rule. Each jq filter gets a worker process now, so that the first message need not wait
/// for one.
pub(in crate::proxy) fn start_rules(rules: &[Rule]) -> Result<Vec<Arc<RuleRunner>>> {
    let mut runners = Vec::new();
    for rule in rules {
        let mut workers = Vec::new();
        if let RuleAction::Rewrite(filter) = &rule.action {
            workers
                .push(WorkerProcess::start(filter, FilterPurpose::Rule).with_context(|| format!("{rule} cannot run"))?);
        }
        let slots = Arc::new(Semaphore::new(MAX_CONCURRENT_MESSAGES));
        runners.push(Arc::new(RuleRunner { rule: rule.clone(), slots, idle_workers: workers.into() }));
    }
    Ok(runners)
}

impl RuleRunner {
    /// Applies the rule's action and notes it on the record. If the action fails, only the note is added.
    pub(super) async fn apply(self: &Arc<Self>, intercepted: &mut InterceptedRecord, games: &Games) {
        let rule = &self.rule;
        let note = match self.run_action(intercepted.outgoing(), games).await {
            Ok(RuleEffect::Unchanged) => return,
            Ok(RuleEffect::Edited(edited)) => {
                intercepted.apply_edit(*edited);
                format!("edited by {rule}")
            }
            Ok(RuleEffect::Answered(wire)) => {
                intercepted.withhold(Disposition::Answer(ProxyAnswer {
                    wire,
                    note: format!("made by {rule}, and not by the other side"),
                }));
                format!("not passed on, but answered by {rule}")
            }
            Ok(RuleEffect::Dropped) => {
                intercepted.withhold(Disposition::Drop);
                format!("dropped by {rule}")
            }
            Ok(RuleEffect::Delayed(time)) => {
                intercepted.delay = intercepted.delay.saturating_add(time);
                format!("delayed {} by {rule}", text::format_duration(time))
            }
            Err(error) => format!("{rule} failed, and changed nothing: {error:#}"),
        };
        intercepted.record.notes.push(note.into());
    }

    /// Runs the rule's action, on a blocking thread if it can take long.
    async fn run_action(self: &Arc<Self>, record: &Record, games: &Games) -> Result<RuleEffect> {
        if matches!(self.rule.action, RuleAction::Drop | RuleAction::Delay(_)) {
            return self.run_action_blocking(record, games);
        }

        let slot = self.slots.clone().acquire_owned().await?;
        let runner = self.clone();
        let record = record.clone();
        let games = games.clone();
        let action = task::spawn_blocking(move || {
            let effect = runner.run_action_blocking(&record, &games);
            drop(slot);
            effect
        });
        action.await.map_err(|_| anyhow!("the action crashed, which is a bug in shadowtap"))?
    }

    /// Runs the rule's action. It blocks while it reads a file, waits for a filter or encodes a body.
    fn run_action_blocking(&self, record: &Record, games: &Games) -> Result<RuleEffect> {
        let body = match &self.rule.action {
            RuleAction::Drop => return Ok(RuleEffect::Dropped),
            RuleAction::Delay(time) => return Ok(RuleEffect::Delayed(*time)),
            RuleAction::Answer(file) if record.expects_answer() => {
                return respond_from_file::encode_answer(games, record, file).map(RuleEffect::Answered);
            }
            RuleAction::Answer(file) if record.transport == Transport::Grpc && record.dir == Dir::Up => {
                return grpc_edits::encode_answer(games, record, file).map(RuleEffect::Answered);
            }
            RuleAction::Answer(file) => respond_from_file::read_body(file)?.body,
            RuleAction::Rewrite(_) if record.undecoded.is_some() => bail!("the body did not decode"),
            RuleAction::Rewrite(filter) => self.run_filter(filter, &record.body_json())?,
        };
        Ok(match intercepted_record::with_body(games, record, &body)? {
            Some(edited) => RuleEffect::Edited(edited.into()),
            None => RuleEffect::Unchanged,
        })
    }

    fn run_filter(&self, filter: &jq::JqFilter, body: &Json) -> Result<Json> {
        let idle = self.idle_workers.lock().pop();
        let outcome = match idle.map(|worker| self.filter_in_worker(worker, body)) {
            // An idle worker may have died long before this message came.
            None | Some(Err(WorkerError::Killed)) => {
                self.filter_in_worker(WorkerProcess::start(filter, FilterPurpose::Rule)?, body)
            }
            Some(outcome) => outcome,
        };
        outcome?.map_err(anyhow::Error::msg)
    }

    /// Runs the filter on `body` in `worker`, which is kept for the next message unless it fails. The inner error is
    /// the filter's own.
    fn filter_in_worker(&self, mut worker: WorkerProcess, body: &Json) -> Result<Result<Json, String>, WorkerError> {
        worker.send([body])?;
        let mut new_body = body.clone();
        let outcome = loop {
            match worker.receive()? {
                FilterOutput::Value(value) => new_body = value,
                FilterOutput::End => break Ok(new_body),
                FilterOutput::Error(error) => break Err(error),
            }
        };
        self.idle_workers.lock().push(worker);
        Ok(outcome)
    }
}
