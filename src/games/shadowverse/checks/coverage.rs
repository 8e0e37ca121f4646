//! What a recording holds, and so which checks it allows.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{
    acks::{MISSING_ACK, RESEND, WRONG_ACK},
    api_calls::{BAD_ANSWER, EMPTY_ANSWER, LOST_SID, NO_ANSWER},
    client_log::CLIENT_ERROR,
    desync::DESYNC,
    heartbeat::HEARTBEAT_STOPPED,
    push_sequence::PLAY_SEQ_GAP,
};
use crate::model::{Dir, Kind, Record, RuleId, SkippedCheck, text};

#[derive(Default)]
pub(super) struct Coverage {
    pub(super) source: Option<Arc<str>>,
    pub(super) acks_not_due: u64,
    requests: bool,
    responses: bool,
    events: [bool; 2],
    /// Some event is known to have asked for an ack, or not to have.
    packets: bool,
    heartbeats: bool,
    polled: u64,
}

impl Coverage {
    pub(super) fn of(record: &Record) -> Self {
        Self { source: record.session.clone(), ..Self::default() }
    }

    /// Says whether the checks can follow it. Polling spreads one socket over many connections.
    pub(super) fn note(&mut self, record: &Record) -> bool {
        if record.packet().is_some_and(|packet| packet.polled) {
            self.polled += 1;
            return false;
        }
        self.requests |= record.kind == Kind::Request;
        self.responses |= record.kind == Kind::Response;
        self.events[record.dir] |= record.kind == Kind::Event;
        self.packets |= record.packet().is_some();
        self.heartbeats |= record.heartbeat && record.dir == Dir::Up;
        true
    }

    /// The rules that it does not allow, and why.
    fn lacks(&self) -> Vec<(String, String)> {
        let (has_battle, has_api) = (self.events.contains(&true), self.requests || self.responses);
        let mut all = Vec::new();
        let mut add = |applies: bool, rules: &[RuleId], why: &str| {
            let rules: Vec<&str> = rules.iter().map(|rule| rule.0).collect();
            all.extend(applies.then(|| (rules.join(", "), why.to_owned())));
        };
        let of_battle = [DESYNC, PLAY_SEQ_GAP, MISSING_ACK, WRONG_ACK, RESEND, HEARTBEAT_STOPPED];
        let of_answers = [NO_ANSWER, EMPTY_ANSWER, BAD_ANSWER, LOST_SID];
        add(!has_battle, &of_battle, "there is no Shadowverse battle");
        add(has_battle && !self.events[Dir::Down], &[PLAY_SEQ_GAP], "there are no pushes");
        add(has_battle && !self.packets, &[MISSING_ACK, WRONG_ACK, RESEND], "this kind of file cannot hold acks");
        add(has_battle && !self.heartbeats, &[HEARTBEAT_STOPPED], "there are no heartbeats");
        add(!has_api, &[&[CLIENT_ERROR][..], &of_answers].concat(), "there are no Shadowverse API calls");
        add(has_api && !self.requests, &[CLIENT_ERROR, NO_ANSWER], "there are no API requests");
        add(has_api && !self.responses, &of_answers[1..], "there are no API responses");
        let (not_due, polled) =
            (text::pluralize(self.acks_not_due, "ack"), text::pluralize(self.polled, "battle message"));
        add(self.acks_not_due > 0, &[MISSING_ACK], &format!("{not_due} may still have been on the way at the end"));
        add(self.polled > 0, &of_battle, &format!("{polled} went by polling, which the real client does not use"));
        all
    }
}

/// A reason is given once, and names the recordings only where it does not hold for all.
pub(super) fn unchecked(recordings: &[&Coverage]) -> Vec<SkippedCheck> {
    let mut sources = IndexMap::<_, Vec<&str>>::new();
    for recording in recordings {
        for lack in recording.lacks() {
            sources.entry(lack).or_default().push(recording.source.as_deref().unwrap_or_default());
        }
    }
    let unchecked = sources.into_iter().map(|((rules, why), sources)| match sources.len() == recordings.len() {
        true => SkippedCheck::new(rules, why),
        false => SkippedCheck::new(rules, format!("{why} ({})", sources.join(", "))),
    });
    unchecked.collect()
}
