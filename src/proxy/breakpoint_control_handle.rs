//! The handle through which another thread, such as the inspector's, sets breakpoints, resumes paused messages and
//! sends requests again.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::{
    intercept_config::{PausedMessage, UserDecision},
    intercepted_record, resend,
    rule_parser::Breakpoint,
    state::ProxyState,
};
use crate::{
    model::{Dir, Json, Kind, Protocol, Record, RecordId, Transport},
    query::QueryError,
};

/// A handle for controlling a running proxy. None of its methods waits for the network.
#[derive(Clone)]
pub struct Controls {
    state: Arc<ProxyState>,
}

impl Controls {
    pub(super) fn new(state: Arc<ProxyState>) -> Self {
        Self { state }
    }

    /// Returns the query of each breakpoint, as the user wrote it.
    pub fn breakpoints(&self) -> Vec<String> {
        self.state.intercept_config.breakpoints.read().iter().map(ToString::to_string).collect()
    }

    /// Pauses the messages that match `query` from now on, on connections that are already open too.
    pub fn add_breakpoint(&self, query: &str) -> Result<(), QueryError> {
        let breakpoint: Breakpoint = query.parse()?;
        let config = &self.state.intercept_config;
        if let Err(error) = config.check_can_match(&breakpoint.query, &self.state.games) {
            return Err(QueryError { query: query.into(), offset: 0, message: error.to_string() });
        }
        config.change_breakpoints(|breakpoints| breakpoints.push(breakpoint));
        Ok(())
    }

    /// Removes every breakpoint. Messages that are paused already stay paused.
    pub fn clear_breakpoints(&self) {
        self.state.intercept_config.change_breakpoints(Vec::clear);
    }

    /// Returns the messages that wait at breakpoints, oldest first.
    pub fn paused_messages(&self) -> Vec<PausedMessage> {
        self.state.intercept_config.paused.lock().clone()
    }

    /// Sends a paused message on, with `body` in place of its own if one is given. If that body cannot be encoded, the
    /// message stays paused.
    pub fn resume(&self, id: RecordId, body: Option<&Json>) -> Result<()> {
        self.decide(id, |paused| {
            let edited = self.edit(&paused.outgoing, body)?;
            Ok(UserDecision::Resume(edited.map(Box::new)))
        })
    }

    /// Discards a paused message. HTTP cannot skip a message, so dropping one closes its connection.
    pub fn drop_paused(&self, id: RecordId) -> Result<()> {
        self.decide(id, |_| Ok(UserDecision::Drop))
    }

    /// Sends a request of this capture to its server again, with `body` in place of its own if one is given. The
    /// request and its response, or an error, become new records.
    pub fn resend(&self, request: &Record, body: Option<&Json>) -> Result<()> {
        let is_grpc_message = request.transport == Transport::Grpc && request.dir == Dir::Up;
        ensure!(
            request.kind == Kind::Request || is_grpc_message,
            "only a request can be sent again, and this is no request"
        );
        ensure!(
            is_grpc_message || request.protocol != Protocol::GRPC,
            "a gRPC request has no body of its own: send the client's message again, which makes a call of it"
        );
        let is_whole = request.raw.len() as u64 == request.size && !request.is_unfinished();
        ensure!(is_whole, "its body is too large to send again, or has not all arrived");

        let is_from_this_session = request.session.as_deref().is_none_or(|name| name == self.state.session_name);
        let upstream =
            if is_from_this_session { self.state.upstreams.lock().get(&request.conn).cloned() } else { None };
        let upstream = upstream.context("only a recent request of the running capture can be sent again")?;

        let edited = self.edit(request, body)?;
        let note = format!("sent again from record {}{}", request.id, if edited.is_some() { ", edited" } else { "" });
        let request = edited.unwrap_or_else(|| request.clone());
        self.state.runtime.spawn(resend::run(self.state.clone(), upstream, request, note));
        Ok(())
    }

    /// Returns a copy of `record` with `body`, or `None` if no body is given or it changes nothing.
    fn edit(&self, record: &Record, body: Option<&Json>) -> Result<Option<Record>> {
        let Some(body) = body else { return Ok(None) };
        intercepted_record::with_body(&self.state.games, record, body)
    }

    /// Ends the pause of message `id` with the result of `decide`. If `decide` fails, the message stays paused.
    fn decide(&self, id: RecordId, decide: impl FnOnce(&PausedMessage) -> Result<UserDecision>) -> Result<()> {
        let mut paused = self.state.intercept_config.paused.lock();
        let index = paused.iter().position(|message| message.record.id == id);
        let index = index.with_context(|| format!("record {id} is not held"))?;
        let decision = decide(&paused[index])?;
        // Sending fails if the connection has just ended. The record then says that it was never delivered.
        let _ = paused.remove(index).decisions.send((id, decision));
        Ok(())
    }
}
