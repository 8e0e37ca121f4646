//! The rules and breakpoints of a running proxy, and the messages that are paused at those breakpoints.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use parking_lot::{Mutex, RwLock};
use tokio::sync::mpsc::UnboundedSender;

use super::{
    respond_from_file,
    rule_parser::{Breakpoint, Rule},
    settings::ProxySettings,
    target::Scheme,
};
use crate::{
    decode::Games,
    model::{Json, Kind, Protocol, Record, RecordId},
    query::Query,
    store::Selector,
};

/// A message that waits at a breakpoint for the user to resume or drop it.
#[derive(Clone, Debug)]
pub struct PausedMessage {
    /// The message as it is stored.
    pub record: Record,
    /// The message as it would be sent now, which differs from `record` if a rule has edited it.
    pub(super) outgoing: Record,
    /// The channel to the task that waits for the user's decision.
    pub(super) decisions: UnboundedSender<(RecordId, UserDecision)>,
}

impl PausedMessage {
    /// Returns the body that would be sent now, for the user to edit.
    pub fn body(&self) -> Json {
        self.outgoing.body_json()
    }
}

/// What the user decided to do with a paused message.
pub(super) enum UserDecision {
    /// Send the message on, replaced by this edited record if there is one.
    Resume(Option<Box<Record>>),
    Drop,
}

/// What the user has asked to be done to the traffic. The rules are fixed, and the breakpoints can change at any time.
pub(super) struct InterceptConfig {
    rules: Vec<Rule>,
    pub(super) breakpoints: RwLock<Vec<Breakpoint>>,
    /// The paused messages, ordered by record id.
    pub(super) paused: Mutex<Vec<PausedMessage>>,
    /// Whether there is any rule or breakpoint. While there is none, a relay reads only this and takes no lock.
    is_active: AtomicBool,
    has_only_tcp_routes: bool,
}

impl InterceptConfig {
    /// Takes the rules and breakpoints from `settings`. Fails if one could never match, or its file cannot be read.
    pub(super) fn new(settings: &ProxySettings, games: &Games) -> Result<Self> {
        let config = Self {
            rules: settings.rules.clone(),
            breakpoints: RwLock::new(settings.breakpoints.clone()),
            paused: Mutex::default(),
            is_active: AtomicBool::new(!settings.rules.is_empty() || !settings.breakpoints.is_empty()),
            has_only_tcp_routes: settings.listen.is_empty()
                && settings.routes.iter().all(|route| route.target.scheme == Scheme::Tcp),
        };

        for rule in &settings.rules {
            config.check_can_match(&rule.query, games).with_context(|| format!("{rule} would do nothing"))?;
            if let Some(file) = rule.file() {
                respond_from_file::read_body(file)?;
            }
        }
        for breakpoint in &settings.breakpoints {
            config
                .check_can_match(&breakpoint.query, games)
                .with_context(|| format!("the breakpoint `{breakpoint}` would do nothing"))?;
        }
        Ok(config)
    }

    /// Returns whether there is any rule or breakpoint.
    pub(super) fn is_active(&self) -> bool {
        self.is_active.load(Ordering::Relaxed)
    }

    /// Returns whether a rule or a breakpoint could match a message of which only `outline` is known so far.
    pub(super) fn could_apply(&self, outline: &Record) -> bool {
        self.rules.iter().any(|rule| rule.query.could_match(outline))
            || self.breakpoints.read().iter().any(|breakpoint| breakpoint.query.could_match(outline))
    }

    /// Returns whether any rule or breakpoint matches a whole record.
    pub(super) fn matches(&self, record: &Record) -> bool {
        self.rules.iter().any(|rule| rule.query.matches(record))
            || self.breakpoints.read().iter().any(|breakpoint| breakpoint.matches(record))
    }

    pub(super) fn change_breakpoints(&self, change: impl FnOnce(&mut Vec<Breakpoint>)) {
        let mut breakpoints = self.breakpoints.write();
        change(&mut breakpoints);
        self.is_active.store(!self.rules.is_empty() || !breakpoints.is_empty(), Ordering::Relaxed);
    }

    /// Fails if `query` can match no message of a kind that this proxy can hold.
    pub(super) fn check_can_match(&self, query: &Query, games: &Games) -> Result<()> {
        const HOLDABLE_KINDS: [Kind; 5] = [Kind::Request, Kind::Response, Kind::Event, Kind::Ack, Kind::Message];

        let is_unframed = |protocol: &Protocol| *protocol == Protocol::TCP;
        ensure!(
            HOLDABLE_KINDS.into_iter().any(|kind| query.could_match_kind(kind, &is_unframed)),
            "only HTTP, WebSocket and Socket.IO messages and a game's TCP frames can be edited or held, \
             and it matches none of those as they arrive"
        );
        let has_no_frames = |protocol: &Protocol| {
            !games.iter().any(|game| game.codec().framing().is_some() && game.owns_protocol(protocol))
        };
        ensure!(
            !self.has_only_tcp_routes || query.could_match_kind(Kind::Message, &has_no_frames),
            "this capture has only tcp:// routes, and it matches no frame of a game that uses TCP"
        );
        Ok(())
    }
}
