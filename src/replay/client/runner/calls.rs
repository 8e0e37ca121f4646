//! The runner's steps that are one HTTP request and its response.

use anyhow::{Result, bail};
use tokio::time::Instant;

use super::{Runner, with_recorded_url};
use crate::{
    model::{Json, Record, text},
    replay::client::{
        http_version::HttpVersion,
        step_outcome::StepResult,
        target::Target,
        wrong_base_path_detection::{self, WrongBase},
    },
};

/// A call whose response says to try again is repeated for this many time-outs.
const RETRY_TIMEOUTS: u32 = 4;

impl Runner<'_> {
    /// Has the live player in `live_seat` send a request of the recorded `seat`. Schedules a retry if the response says
    /// to try again, and `expected` does not.
    pub(super) async fn call(
        &mut self,
        seat: usize,
        live_seat: usize,
        recorded: &Record,
        expected: Option<&Record>,
    ) -> Result<StepResult> {
        let (script, options) = (self.script, self.options);
        let player = &mut self.players[seat];
        let is_retry = player.retry_at.take().is_some();
        if !is_retry {
            player.step_started = Instant::now();
        }
        let request = match self.prepare_request(live_seat, &options.target, recorded) {
            Ok(request) => request,
            Err(why) => return Ok(StepResult::Skipped(format!("{why:#}"))),
        };
        let (request, response) = self.exchange(live_seat, request, recorded).await?;
        self.checks.check(&request);
        self.checks.check(&response);
        let Some(expected) = expected else { return Ok(StepResult::Received(response.into())) };
        self.checks.pair(&request, recorded);
        self.checks.pair(&response, expected);

        for other_base in self.endpoints.count(script, &options.target, recorded, expected, &response) {
            self.try_other_base(live_seat, other_base, recorded, expected).await?;
        }

        let adapter = script.adapter(recorded);
        let player = &mut self.players[seat];
        if adapter.retry_after(expected).is_none() {
            if let Some(pause) = adapter.retry_after(&response) {
                let waited = player.step_started.elapsed();
                if waited >= options.timeout * RETRY_TIMEOUTS {
                    bail!("it still said to try again after {}", text::format_duration(waited));
                }
                player.retry_at = Some(Instant::now() + pause.min(options.timeout));
            } else {
                self.ids.learn(adapter, expected.node(), response.node());
            }
        }
        Ok(StepResult::Received(response.into()))
    }

    /// Returns a recorded request as a live player sends it to `target`, encoded.
    pub(super) fn prepare_request(&mut self, seat: usize, target: &Target, recorded: &Record) -> Result<Record> {
        let (mut request, body) = self.players[seat].adapt(self.script, target, &self.ids, recorded);
        self.script.encode(&mut request, &Json::from_serialize(&body))?;
        Ok(request)
    }

    pub(super) fn http_version(&self, recorded: &Record) -> HttpVersion {
        let is_secure = self.options.target.is_secure();
        recorded.http.as_ref().map_or(HttpVersion::Http1, |head| HttpVersion::for_request(head, is_secure))
    }

    /// Sends a prepared request, and returns it and its response as a capture would have decoded them.
    async fn exchange(&mut self, seat: usize, request: Record, recorded: &Record) -> Result<(Record, Record)> {
        let request_head = request.http.unwrap_or_default();
        let version = self.http_version(recorded);
        let exchange = self.players[seat].http_client.clone().call(request_head.clone(), request.raw.clone(), version);
        let (response_head, response_body) = self.with_timeout(exchange).await?;
        self.has_reached_server = true;

        let conn = self.decoder.open();
        let request = self.decoder.decode_http(conn, with_recorded_url(request_head, recorded), request.raw).record;
        let response = self.decoder.decode_http(conn, response_head, response_body).record;
        self.decoder.close(conn);
        self.players[seat].on_receive(&response);
        Ok((request, response))
    }

    /// Repeats a call under another base path, and fails if the server has its endpoint there.
    async fn try_other_base(
        &mut self,
        seat: usize,
        other: Target,
        recorded: &Record,
        expected: &Record,
    ) -> Result<(), WrongBase> {
        if let Ok(request) = self.prepare_request(seat, &other, recorded)
            && let Ok((_, response)) = self.exchange(seat, request, recorded).await
            && wrong_base_path_detection::has_endpoint(self.script, expected, &response)
        {
            let wrong = self.options.target.clone().into();
            return Err(WrongBase::Found { call: recorded.name.clone(), wrong, right: other.into() });
        }
        Ok(())
    }
}
