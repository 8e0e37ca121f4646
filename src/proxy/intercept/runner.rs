//! Carries out one rule's action, away from the threads that relay and record.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{sync::Semaphore, task};

use super::answer;
use crate::{
    decode::Games,
    model::{Json, Record, text},
    proxy::{
        Rule,
        intercepted_record::{self, Disposition, InterceptedRecord, ProxyAnswer},
        rule::RuleAction,
    },
    query::jq::{self, FilterOutput, FilterPurpose, WorkerError, WorkerProcess},
};

/// How many messages one rule works on at once. Each rule has its own share, so a slow one cannot starve the others.
const CONCURRENT_MESSAGES: usize = 4;

pub(in crate::proxy) struct RuleRunner {
    pub(super) rule: Rule,
    slots: Arc<Semaphore>,
    idle_workers: Mutex<Vec<WorkerProcess>>,
}

/// What an action made of a message.
enum Effect {
    Unchanged,
    Edited(Box<Record>),
    /// These bytes go back to the sender.
    Answered(Bytes),
    Dropped,
    Delayed(Duration),
}

/// Starts a worker process for each jq filter, so that the first message need not wait for one.
pub(in crate::proxy) fn start_rules(rules: &[Rule]) -> Result<Vec<Arc<RuleRunner>>> {
    let mut runners = Vec::new();
    for rule in rules {
        let mut workers = Vec::new();
        if let RuleAction::Rewrite(filter) = &rule.action {
            workers
                .push(WorkerProcess::start(filter, FilterPurpose::Rule).with_context(|| format!("{rule} cannot run"))?);
        }
        let slots = Arc::new(Semaphore::new(CONCURRENT_MESSAGES));
        runners.push(Arc::new(RuleRunner { rule: rule.clone(), slots, idle_workers: workers.into() }));
    }
    Ok(runners)
}

impl RuleRunner {
    /// Does the action and notes it on the record. If the action fails, only the note is added.
    pub(super) async fn apply(self: &Arc<Self>, draft: &mut InterceptedRecord, games: &Games) {
        let rule = &self.rule;
        let note = match self.effect(draft.outgoing(), games).await {
            Ok(Effect::Unchanged) => return,
            Ok(Effect::Edited(edited)) => {
                draft.apply_edit(*edited);
                format!("edited by {rule}")
            }
            Ok(Effect::Answered(wire)) => {
                draft.withhold(Disposition::Answer(ProxyAnswer {
                    wire,
                    note: format!("made by {rule}, and not by the other side"),
                }));
                format!("not passed on, but answered by {rule}")
            }
            Ok(Effect::Dropped) => {
                draft.withhold(Disposition::Drop);
                format!("dropped by {rule}")
            }
            Ok(Effect::Delayed(time)) => {
                draft.delay = draft.delay.saturating_add(time);
                format!("delayed {} by {rule}", text::format_duration(time))
            }
            Err(why) => format!("{rule} failed, and changed nothing: {why:#}"),
        };
        draft.record.notes.push(note.into());
    }

    async fn effect(self: &Arc<Self>, record: &Record, games: &Games) -> Result<Effect> {
        if matches!(self.rule.action, RuleAction::Drop | RuleAction::Delay(_)) {
            return self.act(record, games);
        }
        let slot = self.slots.clone().acquire_owned().await?;
        let runner = self.clone();
        let record = record.clone();
        let games = games.clone();
        let acting = task::spawn_blocking(move || {
            let effect = runner.act(&record, &games);
            drop(slot);
            effect
        });
        acting.await.map_err(|_| anyhow!("the action crashed, which is a bug in shadowtap"))?
    }

    /// Blocks while it reads a file, waits for a filter, or encodes a body.
    fn act(&self, record: &Record, games: &Games) -> Result<Effect> {
        let body = match &self.rule.action {
            RuleAction::Drop => return Ok(Effect::Dropped),
            RuleAction::Delay(time) => return Ok(Effect::Delayed(*time)),
            RuleAction::Answer(file) if record.expects_answer() => {
                return answer::answer(games, record, file).map(Effect::Answered);
            }
            RuleAction::Answer(file) => answer::read_body(file)?.0,
            RuleAction::Rewrite(_) if record.undecoded.is_some() => bail!("the body did not decode"),
            RuleAction::Rewrite(filter) => self.run_filter(filter, &record.body_json())?,
        };
        Ok(match intercepted_record::with_body(games, record, &body)? {
            Some(edited) => Effect::Edited(edited.into()),
            None => Effect::Unchanged,
        })
    }

    fn run_filter(&self, filter: &jq::JqFilter, body: &Json) -> Result<Json> {
        let idle = self.idle_workers.lock().pop();
        let outcome = match idle.map(|worker| self.ask(worker, body)) {
            // That worker may have died long before this message came.
            None | Some(Err(WorkerError::Killed)) => self.ask(WorkerProcess::start(filter, FilterPurpose::Rule)?, body),
            Some(outcome) => outcome,
        };
        outcome?.map_err(anyhow::Error::msg)
    }

    /// Keeps the worker for the next message, unless it fails. The inner error is the filter's own.
    fn ask(&self, mut worker: WorkerProcess, body: &Json) -> Result<Result<Json, String>, WorkerError> {
        worker.send([body])?;
        let mut new_body = body.clone();
        let outcome = loop {
            match worker.receive()? {
                FilterOutput::Value(value) => new_body = value,
                FilterOutput::End => break Ok(new_body),
                FilterOutput::Error(why) => break Err(why),
            }
        };
        self.idle_workers.lock().push(worker);
        Ok(outcome)
    }
}
