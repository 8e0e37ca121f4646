//! What a Shadowverse server must get right. `docs/check.md` describes each rule.

mod acks;
mod api_calls;
mod battle_pairing;
mod client_log;

mod battle_message;
mod client_battle;
mod coverage;
mod desync;
mod heartbeat;
mod node_connection;
mod player;
mod push_sequence;
#[cfg(test)]
mod tests;
mod tolerance;

use foldhash::HashMap;

use self::{
    api_calls::Calls, battle_message::Message, battle_pairing::Battles, coverage::Coverage, node_connection::Socket,
};
use super::{API, NODE};
use crate::{
    analyse::{CheckRun, DiffTolerance, GameChecks},
    model::{ConnectionId, Findings, Kind, Protocol, Record, SkippedCheck, Time, text},
};

/// How many sockets of one recording are followed at once.
const SOCKETS: usize = 4096;

pub(super) struct ShadowverseChecks;

impl GameChecks for ShadowverseChecks {
    fn start_checks(&self) -> Box<dyn CheckRun> {
        Box::<AllChecks>::default()
    }

    fn tolerance(&self, protocol: &Protocol, path: &[&str]) -> DiffTolerance {
        if *protocol == NODE { tolerance::of_battle(path) } else { DiffTolerance::None }
    }
}

#[derive(Default)]
struct AllChecks {
    recordings: Vec<Recording>,
    battles: Battles,
}

#[derive(Default)]
struct Recording {
    coverage: Coverage,
    calls: Calls,
    sockets: HashMap<ConnectionId, Socket>,
}

impl CheckRun for AllChecks {
    fn read(&mut self, record: &Record, findings: &mut Findings) {
        let known = self.recordings.iter().position(|recording| recording.coverage.source == record.session);
        let number = known.unwrap_or_else(|| {
            self.recordings.push(Recording { coverage: Coverage::of(record), ..Recording::default() });
            self.recordings.len() - 1
        });
        let recording = &mut self.recordings[number];
        if record.marks_gap() {
            // What seems lost across a hole in the recording may be in the hole.
            recording.sockets.values_mut().for_each(Socket::forget);
            recording.calls.forget();
        } else if record.protocol == API || record.kind == Kind::Error {
            recording.coverage.note(record);
            recording.calls.read(record, findings);
        } else if record.protocol == NODE && recording.coverage.note(record) {
            let (socket, message) = (recording.socket(record.conn, findings), Message::of(record));
            if socket.read(&message, findings) {
                self.battles.read(number, &mut socket.seat, &message, findings);
            }
        } else if record.kind == Kind::Control
            && let Some(socket) = recording.sockets.get_mut(&record.conn)
        {
            socket.control(record, findings);
        }
    }

    fn tick(&mut self, now: Time, findings: &mut Findings) {
        for recording in &mut self.recordings {
            recording.sockets.values_mut().for_each(|socket| socket.tick(now, findings));
            recording.calls.tick(now, findings);
        }
    }

    fn finish(&mut self, findings: &mut Findings) {
        for recording in &mut self.recordings {
            recording.end_oldest_sockets(usize::MAX, findings);
            recording.calls.finish(findings);
        }
        self.battles.finish(findings);
    }

    fn unchecked(&self) -> Vec<SkippedCheck> {
        let coverages: Vec<&Coverage> = self.recordings.iter().map(|recording| &recording.coverage).collect();
        [self.battles.unchecked(), coverage::unchecked(&coverages)].concat()
    }

    fn checked(&self) -> Vec<String> {
        let compared = self.battles.compared;
        (compared > 0).then(|| format!("with {} compared", text::pluralize(compared, "turn end"))).into_iter().collect()
    }
}

impl Recording {
    fn socket(&mut self, conn: ConnectionId, findings: &mut Findings) -> &mut Socket {
        if self.sockets.len() >= SOCKETS {
            self.end_oldest_sockets(SOCKETS / 2, findings);
        }
        self.sockets.entry(conn).or_default()
    }

    fn end_oldest_sockets(&mut self, count: usize, findings: &mut Findings) {
        let mut by_age: Vec<_> = self.sockets.iter().map(|(&conn, socket)| (socket.last_id, conn)).collect();
        by_age.sort_unstable();
        for socket in by_age.into_iter().take(count).filter_map(|(_, conn)| self.sockets.remove(&conn)) {
            self.coverage.acks_not_due += socket.end(findings);
        }
    }
}
