//! The checks of what a Shadowverse server must get right. `docs/check.md` describes each rule.
//!
//! This file hands each record to the checks of its recording, its connection and its battle.

mod acks;
mod allowed_field_differences;
mod api_calls;
mod battle_message_fields;
mod battle_pairing;
mod client_board_history;
mod client_turn_state;
mod connection_battle_identity;
mod desync;
mod heartbeat;
mod node_connection;
mod opponent_evidence;
mod push_sequence;
mod record_summary;
mod relay;
mod skipped_checks;
#[cfg(test)]
mod tests;
mod uploaded_error_logs;

use foldhash::HashMap;

use self::{
    api_calls::ApiCallCheck,
    battle_message_fields::{BattleMessage, Novelty},
    battle_pairing::BattlePairing,
    desync::DESYNC,
    node_connection::NodeConnection,
    relay::{Causes, RelayAudit},
    skipped_checks::{Coverage, MAX_NODE_CONNECTIONS},
    uploaded_error_logs::CLIENT_ERROR,
};
use super::{API, NODE};
use crate::{
    analyse::{CheckRun, DiffTolerance, GameChecks},
    decode::RecentMap,
    model::{ConnectionId, Dir, Findings, Kind, Protocol, Record, SkippedCheck, Time, text},
};

/// Shadowverse's rules for `check`, and its tolerances for `diff` and `verify`.
pub(super) struct ShadowverseChecks;

impl GameChecks for ShadowverseChecks {
    fn start_checks(&self) -> Box<dyn CheckRun> {
        Box::<AllChecks>::default()
    }

    fn tolerance(&self, protocol: &Protocol, path: &[&str]) -> DiffTolerance {
        if *protocol == NODE { allowed_field_differences::battle_field_tolerance(path) } else { DiffTolerance::None }
    }
}

/// The state of every check over one or more recordings. A battle may have a player in each of two recordings.
#[derive(Default)]
struct AllChecks {
    recordings: Vec<RecordingChecks>,
    battles: BattlePairing,
    relay: RelayAudit,
}

/// The checks that look at one recording on its own.
#[derive(Default)]
struct RecordingChecks {
    coverage: Coverage,
    api_calls: ApiCallCheck,
    connections: HashMap<ConnectionId, NodeConnection>,
    /// The connections that were finished early to make room, in case one of them goes on.
    evicted: RecentMap<ConnectionId, ()>,
}

impl CheckRun for AllChecks {
    fn check_record(&mut self, record: &Record, findings: &mut Findings) {
        let recording_index = self.recording_index(record);
        let recording = &mut self.recordings[recording_index];
        if record.marks_gap() {
            // What seems lost across a gap in the recording may be in the gap.
            for connection in recording.connections.values_mut() {
                connection.forget_pending();
                self.relay.note_hole(&connection.seat, Dir::Up);
                self.relay.note_hole(&connection.seat, Dir::Down);
            }
            recording.api_calls.forget_pending();
        } else if record.protocol == API || record.kind == Kind::Error {
            recording.coverage.count(record);
            let is_log = record.kind == Kind::Request && uploaded_error_logs::uploads_log(record);
            let causes =
                if is_log { self.relay.client_error_causes(recording_index, record) } else { Causes::default() };
            causes.explain(CLIENT_ERROR, findings, |findings| recording.api_calls.read(record, findings));
        } else if record.protocol == NODE {
            recording.coverage.count(record);
            if skipped_checks::is_polled(record) {
                return;
            }
            let message = BattleMessage::parse(record);
            let connection = recording.connection(record.conn, findings);
            let novelty = connection.read(&message, findings);
            if record.kind == Kind::Event && record.is_intercepted() {
                connection.note_interception(record);
            }
            self.relay.note_activity(&connection.seat, record, connection.is_closed);
            if record.kind == Kind::Event && record.is_body_unknown() {
                self.relay.note_hole(&connection.seat, record.dir);
            } else if novelty == Novelty::NewEvent {
                let gaps = connection.pushes.take_gap_state();
                self.relay.read(recording_index, &mut connection.seat, &message, gaps, findings);
                let mut causes = self.relay.desync_causes(&connection.seat, findings);
                causes.fault = causes.fault.or(connection.pushes.fault);
                causes.explain(DESYNC, findings, |findings| {
                    self.battles.read(recording_index, &mut connection.battle, &message, findings);
                });
            }
        } else if record.kind == Kind::Control
            && let Some(connection) = recording.connections.get_mut(&record.conn)
        {
            connection.read_control(record, findings);
            self.relay.note_activity(&connection.seat, record, connection.is_closed);
        }
    }

    fn note_interception(&mut self, record: &Record) {
        let recording_index = self.recording_index(record);
        let recording = &mut self.recordings[recording_index];
        if record.protocol == API {
            recording.api_calls.note_interception(record);
        } else if record.kind == Kind::Event
            && let Some(connection) = recording.connections.get_mut(&record.conn)
        {
            connection.note_interception(record);
            self.relay.note_interception(&connection.seat, record);
        }
    }

    fn tick(&mut self, now: Time, findings: &mut Findings) {
        for recording in &mut self.recordings {
            for connection in recording.connections.values_mut() {
                connection.tick(now, findings);
            }
            recording.api_calls.tick(now, findings);
        }
        self.relay.tick(now, findings);
    }

    fn finish(&mut self, findings: &mut Findings) {
        for recording in &mut self.recordings {
            recording.finish_oldest_connections(usize::MAX, findings);
            recording.api_calls.finish(findings);
        }
        self.relay.finish(findings);
        self.battles.finish(findings);
    }

    fn skipped_checks(&self) -> Vec<SkippedCheck> {
        let coverages: Vec<&Coverage> = self.recordings.iter().map(|recording| &recording.coverage).collect();
        let mut skipped = self.battles.skipped_checks();
        skipped.extend(self.relay.skipped_checks());
        skipped.extend(skipped_checks::skipped_checks(&coverages));
        skipped
    }

    fn coverage(&self) -> Vec<String> {
        let counts =
            [(self.relay.followed_messages(), "relayed message"), (self.battles.compared_turn_ends, "turn end")];
        let compared: Vec<String> = counts
            .into_iter()
            .filter(|&(count, _)| count > 0)
            .map(|(count, noun)| text::pluralize(count, noun))
            .collect();
        if compared.is_empty() { Vec::new() } else { vec![format!("with {} compared", compared.join(" and "))] }
    }
}

impl AllChecks {
    /// Returns the position of the recording that `record` comes from, and adds the recording if it is new.
    fn recording_index(&mut self, record: &Record) -> usize {
        if let Some(index) = self.recordings.iter().position(|recording| recording.coverage.source == record.session) {
            return index;
        }
        let coverage = Coverage::new(record.session.clone());
        self.recordings.push(RecordingChecks { coverage, ..RecordingChecks::default() });
        self.recordings.len() - 1
    }
}

impl RecordingChecks {
    /// Returns the checks of a connection. At the limit, the half that has been idle longest is finished first.
    fn connection(&mut self, id: ConnectionId, findings: &mut Findings) -> &mut NodeConnection {
        if self.connections.len() >= MAX_NODE_CONNECTIONS {
            self.finish_oldest_connections(MAX_NODE_CONNECTIONS / 2, findings);
        }
        self.connections.entry(id).or_insert_with(|| {
            self.coverage.has_exceeded_connection_limit |= self.evicted.remove(&id).is_some();
            NodeConnection::default()
        })
    }

    fn finish_oldest_connections(&mut self, count: usize, findings: &mut Findings) {
        let mut by_age: Vec<_> = self.connections.iter().map(|(&id, connection)| (connection.last_id, id)).collect();
        by_age.sort_unstable();
        for (_, id) in by_age.into_iter().take(count) {
            if let Some(connection) = self.connections.remove(&id) {
                self.coverage.acks_not_due += connection.finish(findings);
                self.evicted.insert(id, ());
            }
        }
    }
}
