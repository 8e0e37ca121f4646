//! Notes which kinds of message a recording holds, and so which rules could not be checked on it.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{
    acks::{MISSING_ACK, RESEND, WRONG_ACK},
    api_calls::{BAD_ANSWER, EMPTY_ANSWER, LOST_SID, NO_ANSWER},
    desync::DESYNC,
    heartbeat::HEARTBEAT_STOPPED,
    push_sequence::{PLAY_SEQ_ABSENT, PLAY_SEQ_GAP, PLAY_SEQ_REPEATED},
    relay::RELAY_RULES,
    uploaded_error_logs::CLIENT_ERROR,
};
use crate::model::{Dir, Kind, Record, RuleId, SkippedCheck, text};

/// How many connections to the battle node are followed at once in one recording.
pub(super) const MAX_NODE_CONNECTIONS: usize = 4096;

const SEQUENCE_RULES: [RuleId; 3] = [PLAY_SEQ_GAP, PLAY_SEQ_REPEATED, PLAY_SEQ_ABSENT];
const CONNECTION_RULES: [RuleId; 4] = [MISSING_ACK, WRONG_ACK, RESEND, HEARTBEAT_STOPPED];
const API_RULES: [RuleId; 5] = [CLIENT_ERROR, NO_ANSWER, EMPTY_ANSWER, BAD_ANSWER, LOST_SID];

/// The kinds of message that one recording was seen to hold.
#[derive(Default)]
pub(super) struct Coverage {
    /// The recording's name.
    pub(super) source: Option<Arc<str>>,
    /// How many acks may still have been on their way when their connection's records ended.
    pub(super) acks_not_due: u64,
    /// Whether a connection went on after it was dropped, because too many were followed.
    pub(super) has_exceeded_connection_limit: bool,
    has_requests: bool,
    has_responses: bool,
    /// Whether there are events in each direction.
    has_events: [bool; 2],
    /// Whether any record has its Socket.IO packet, which shows if it asked for an ack.
    has_packets: bool,
    has_heartbeats: bool,
    polled_messages: u64,
}

impl Coverage {
    pub(super) fn new(source: Option<Arc<str>>) -> Self {
        Self { source, ..Self::default() }
    }

    /// Notes that the recording holds `record`.
    pub(super) fn count(&mut self, record: &Record) {
        if is_polled(record) {
            self.polled_messages += 1;
            return;
        }
        self.has_requests |= record.kind == Kind::Request;
        self.has_responses |= record.kind == Kind::Response;
        self.has_events[record.dir] |= record.kind == Kind::Event;
        self.has_packets |= record.packet().is_some();
        self.has_heartbeats |= record.heartbeat && record.dir == Dir::Up;
    }

    /// Returns the rules that could not be checked on this recording, grouped by reason.
    fn skipped_checks(&self) -> Vec<SkippedCheck> {
        let has_api_calls = self.has_requests || self.has_responses;
        if !has_api_calls && !self.has_events.contains(&true) && self.polled_messages == 0 {
            return vec![SkippedCheck::new("Shadowverse's rules", "there is no Shadowverse traffic")];
        }

        let mut skipped = Vec::new();
        let mut skip = |rules: &[RuleId], why: &str| skipped.push(SkippedCheck::of_rules(rules, why));
        let battle_rules = [&[DESYNC][..], &RELAY_RULES, &SEQUENCE_RULES, &CONNECTION_RULES].concat();

        if self.has_events.contains(&true) {
            if !self.has_events[Dir::Down] {
                skip(&SEQUENCE_RULES, "there are no pushes");
            }
            if !self.has_packets {
                skip(&[MISSING_ACK, WRONG_ACK, RESEND], "this kind of file cannot hold acks");
            }
            if !self.has_heartbeats {
                skip(&[HEARTBEAT_STOPPED], "there are no heartbeats");
            }
        } else {
            skip(&battle_rules, "there is no Shadowverse battle");
        }

        if !has_api_calls {
            skip(&API_RULES, "there are no Shadowverse API calls");
        } else if !self.has_requests {
            skip(&[CLIENT_ERROR, NO_ANSWER], "there are no API requests");
        } else if !self.has_responses {
            skip(&[EMPTY_ANSWER, BAD_ANSWER, LOST_SID], "there are no API responses");
        }

        if self.acks_not_due > 0 {
            let acks = text::pluralize(self.acks_not_due, "ack");
            skip(&[MISSING_ACK], &format!("{acks} may still have been on the way at the end"));
        }
        if self.has_exceeded_connection_limit {
            let why = format!(
                "at most {MAX_NODE_CONNECTIONS} battle connections are followed, and one that was dropped went on, so \
                 it was checked only in parts"
            );
            skip(&battle_rules, &why);
        }
        if self.polled_messages > 0 {
            let messages = text::pluralize(self.polled_messages, "battle message");
            skip(&battle_rules, &format!("{messages} went by polling, which the real client does not use"));
        }
        skipped
    }
}

/// Returns whether a message went by HTTP polling. The checks cannot follow those, because polling spreads one socket
/// over many connections.
pub(super) fn is_polled(record: &Record) -> bool {
    record.packet().is_some_and(|packet| packet.polled)
}

/// Returns what could not be checked on several recordings. Each reason is given once, and names its recordings
/// only if it does not hold for all of them.
pub(super) fn skipped_checks(recordings: &[&Coverage]) -> Vec<SkippedCheck> {
    let mut sources_by_reason: IndexMap<(String, String), Vec<&str>> = IndexMap::new();
    for recording in recordings {
        for SkippedCheck { what, why } in recording.skipped_checks() {
            sources_by_reason.entry((what, why)).or_default().push(recording.source.as_deref().unwrap_or_default());
        }
    }

    let mut skipped = Vec::new();
    for ((rules, mut why), sources) in sources_by_reason {
        if sources.len() != recordings.len() {
            why += &format!(" ({})", sources.join(", "));
        }
        skipped.push(SkippedCheck::new(rules, why));
    }
    skipped
}
