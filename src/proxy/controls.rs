//! The handle through which another thread, such as the inspector's, steers a running proxy.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use anyhow::{Context, Result, ensure};
use parking_lot::{Mutex, RwLock};
use tokio::sync::mpsc::UnboundedSender;

use super::{Breakpoint, ProxySettings, ProxyState, Rule, Scheme, intercept, intercepted_record, resend};
use crate::{
    decode::Games,
    model::{Json, Kind, Protocol, Record, RecordId},
    query::{Query, QueryError},
};

/// No call waits for the network.
#[derive(Clone)]
pub struct Controls(pub(super) Arc<ProxyState>);

/// A message that waits at a breakpoint.
#[derive(Clone, Debug)]
pub struct PausedMessage {
    /// As it is stored.
    pub record: Record,
    /// As it would go on now, which differs if a rule has edited it.
    pub(super) outgoing: Record,
    /// To the task that waits with this message.
    pub(super) decisions: UnboundedSender<(RecordId, UserDecision)>,
}

impl PausedMessage {
    /// What to show in an editor.
    pub fn body(&self) -> Json {
        self.outgoing.body_json()
    }
}

/// What the user made of a held message.
pub(super) enum UserDecision {
    /// With its new form, if it has one.
    Resume(Option<Box<Record>>),
    Drop,
}

impl Controls {
    /// The queries at which messages are held.
    pub fn breakpoints(&self) -> Vec<String> {
        self.0.intercept_config.breakpoints.read().iter().map(ToString::to_string).collect()
    }

    /// Holds what matches from now on, on open connections too.
    pub fn add_breakpoint(&self, query: &str) -> Result<(), QueryError> {
        let breakpoint: Breakpoint = query.parse()?;
        check_can_match(&breakpoint.query, self.0.intercept_config.is_all_tcp, &self.0.games)
            .map_err(|why| QueryError { query: query.into(), offset: 0, message: why.to_string() })?;
        self.0.intercept_config.change_breakpoints(|breakpoints| breakpoints.push(breakpoint));
        Ok(())
    }

    /// What is held already stays held.
    pub fn clear_breakpoints(&self) {
        self.0.intercept_config.change_breakpoints(Vec::clear);
    }

    /// Oldest first.
    pub fn paused_messages(&self) -> Vec<PausedMessage> {
        self.0.intercept_config.held.lock().clone()
    }

    /// Lets a held message go on, with another body if one is given. If that cannot be encoded, it stays held.
    pub fn resume(&self, id: RecordId, body: Option<&Json>) -> Result<()> {
        self.decide(id, |held| {
            let edited =
                body.map(|body| intercepted_record::with_body(&self.0.games, &held.outgoing, body)).transpose()?;
            Ok(UserDecision::Resume(edited.flatten().map(Box::new)))
        })
    }

    /// HTTP cannot skip a message, so dropping a request or a response closes its connection.
    pub fn drop_paused(&self, id: RecordId) -> Result<()> {
        self.decide(id, |_| Ok(UserDecision::Drop))
    }

    /// Sends a request of this capture to its server again, with another body if one is given. It and its
    /// response, or an error, become new records.
    pub fn resend(&self, request: &Record, body: Option<&Json>) -> Result<()> {
        ensure!(request.kind == Kind::Request, "only a request can be sent again, and this is no request");
        let is_whole = request.raw.len() as u64 == request.size && !request.is_unfinished();
        ensure!(is_whole, "its body is too large to send again, or has not all arrived");
        let is_ours = request.session.as_deref().is_none_or(|session| session == self.0.session_name);
        let server = self.0.servers.lock().get(&request.conn).filter(|_| is_ours).cloned();
        let server = server.context("only a recent request of the running capture can be sent again")?;
        let edited =
            body.map(|body| intercepted_record::with_body(&self.0.games, request, body)).transpose()?.flatten();
        let note = format!("sent again from record {}{}", request.id, if edited.is_some() { ", edited" } else { "" });
        let wire = intercepted_record::encode_http(edited.as_ref().unwrap_or(request));
        self.0.runtime.spawn(resend::run(self.0.clone(), server, wire, note));
        Ok(())
    }

    fn decide(&self, id: RecordId, decide: impl FnOnce(&PausedMessage) -> Result<UserDecision>) -> Result<()> {
        let mut held = self.0.intercept_config.held.lock();
        let place = held.iter().position(|held| held.record.id == id);
        let place = place.with_context(|| format!("record {id} is not held"))?;
        let decision = decide(&held[place])?;
        // If the connection has just ended, the record will say that it was never delivered.
        let _ = held.remove(place).decisions.send((id, decision));
        Ok(())
    }
}

/// What the user has asked to be done to the traffic.
pub(super) struct InterceptConfig {
    pub(super) rules: Vec<Rule>,
    pub(super) breakpoints: RwLock<Vec<Breakpoint>>,
    pub(super) held: Mutex<Vec<PausedMessage>>,
    /// All that a relay reads while there is no rule and no breakpoint.
    are_any: AtomicBool,
    is_all_tcp: bool,
}

impl InterceptConfig {
    /// Refuses a rule or a breakpoint that would never do anything.
    pub(super) fn new(settings: &ProxySettings, games: &Games) -> Result<Self> {
        let (rules, breakpoints) = (settings.rules.clone(), settings.breakpoints.clone());
        let is_all_tcp =
            settings.listen.is_empty() && settings.routes.iter().all(|route| route.target.scheme == Scheme::Tcp);
        for rule in &rules {
            check_can_match(&rule.query, is_all_tcp, games).with_context(|| format!("{rule} would do nothing"))?;
            rule.file().into_iter().try_for_each(intercept::check_file)?;
        }
        for breakpoint in &breakpoints {
            check_can_match(&breakpoint.query, is_all_tcp, games)
                .with_context(|| format!("the breakpoint `{breakpoint}` would do nothing"))?;
        }
        let are_any = AtomicBool::new(!rules.is_empty() || !breakpoints.is_empty());
        Ok(Self { rules, breakpoints: breakpoints.into(), held: Mutex::default(), are_any, is_all_tcp })
    }

    pub(super) fn are_any(&self) -> bool {
        self.are_any.load(Ordering::Relaxed)
    }

    /// Whether any could apply to a message of which only this much is known yet.
    pub(super) fn could_apply(&self, outline: &Record) -> bool {
        self.rules.iter().any(|rule| rule.query.could_match(outline))
            || self.breakpoints.read().iter().any(|breakpoint| breakpoint.query.could_match(outline))
    }

    fn change_breakpoints(&self, change: impl FnOnce(&mut Vec<Breakpoint>)) {
        let mut breakpoints = self.breakpoints.write();
        change(&mut breakpoints);
        self.are_any.store(!self.rules.is_empty() || !breakpoints.is_empty(), Ordering::Relaxed);
    }
}

fn check_can_match(query: &Query, is_all_tcp: bool, games: &Games) -> Result<()> {
    const REACH: &str = "only HTTP, WebSocket and Socket.IO messages can be edited or held";
    ensure!(!is_all_tcp, "{REACH}, and this capture has only tcp:// routes");
    let is_on_tcp = |protocol: &Protocol| {
        *protocol == Protocol::TCP
            || games.iter().any(|game| game.codec().framing().is_some() && game.owns_protocol(protocol))
    };
    let kinds = [Kind::Request, Kind::Response, Kind::Event, Kind::Ack, Kind::Message];
    ensure!(
        kinds.into_iter().any(|kind| query.could_match_kind(kind, &is_on_tcp)),
        "{REACH}, and it matches none of those as they arrive"
    );
    Ok(())
}
