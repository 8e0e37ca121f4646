//! The runner's steps in a gRPC call: its start, each of its messages, and its end.

use anyhow::Result;

use super::{Runner, with_recorded_url};
use crate::{
    model::{Dir, Kind, Record, RecordId, text},
    replay::{client::step_outcome::StepResult, grpc_call, incomplete_payloads},
};

impl Runner<'_> {
    /// Opens the live counterpart of a recorded gRPC call. Its messages and its end are steps of their own.
    pub(super) async fn start_grpc_call(&mut self, seat: usize, recorded: &Record) -> Result<()> {
        let version = self.http_version(recorded);
        let player = &mut self.players[seat];
        let head = player.adapt(self.script, &self.options.target, &self.ids, recorded).0.http.unwrap_or_default();
        let starting = player.http_client.clone().start_call(head.clone(), version);
        let call = self.with_timeout(starting).await?;
        self.has_reached_server = true;

        let sends_until = self.script.grpc_calls[&recorded.id].sends_until;
        self.grpc_calls.start(recorded.id, call, with_recorded_url(head, recorded), sends_until, &mut self.decoder);
        Ok(())
    }

    /// Whether the live counterpart of a gRPC call's record is due from the server, has not come, and still may.
    pub(super) fn awaits_in_grpc_call(&self, call: RecordId, recorded: &Record) -> bool {
        is_grpc_answer(recorded) && self.grpc_calls.awaits(call, recorded)
    }

    /// Sends a message of a gRPC call, or takes its next message or its response, which the scheduler has already
    /// waited for. Returns `None` where the recorded call had no end, and the live one is cancelled.
    pub(super) fn play_in_grpc_call(
        &mut self,
        seat: usize,
        call: RecordId,
        recorded: &Record,
    ) -> Result<Option<StepResult>> {
        if !self.grpc_calls.is_open(call) {
            return Ok(Some(StepResult::Skipped("its call is not open".into())));
        }
        if recorded.dir == Dir::Up {
            if incomplete_payloads::why_incomplete(recorded).is_some() {
                self.grpc_calls.close(call, &mut self.decoder);
                return Ok(Some(StepResult::Skipped("its payload is not all in the recording".into())));
            }
            let message = self.prepare_request(seat, &self.options.target, recorded)?;
            self.grpc_calls.send(call, message.raw);
            return Ok(Some(StepResult::Done));
        }

        let timed_out = format!("it did not come within {}", text::format_duration(self.scheduler.push_timeout()));
        if self.awaits_in_grpc_call(call, recorded) {
            self.scheduler.note_missing_push();
        }
        let result = if recorded.kind == Kind::Message {
            self.grpc_calls.take_message(call, self.script.grpc_calls[&call].status.as_deref(), timed_out)
        } else {
            match self.grpc_calls.close(call, &mut self.decoder) {
                _ if !is_grpc_answer(recorded) => return Ok(None),
                Some(Ok(response)) => StepResult::Received(response.into()),
                Some(Err(why)) => StepResult::Missing(why),
                None => StepResult::Missing(timed_out),
            }
        };
        if let StepResult::Received(live) = &result {
            self.ids.learn(self.script.adapter(recorded), recorded.node(), live.node());
            self.players[seat].on_receive(live);
        }
        Ok(Some(result))
    }
}

/// Whether a record of a gRPC call is something that the server sent, and not the end of a call that was broken off.
fn is_grpc_answer(record: &Record) -> bool {
    let was_broken_off =
        record.kind == Kind::Response && !record.has_whole_payload() && grpc_call::status(record).is_none();
    record.dir == Dir::Down && !was_broken_off
}
