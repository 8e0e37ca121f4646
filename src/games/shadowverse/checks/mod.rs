//! What a Shadowverse server must get right. `docs/check.md` describes each rule.

mod acks;
mod battles;
mod calls;
mod client_log;

mod coverage;
mod desync;
mod leeway;
mod message;
mod player;
mod pulse;
mod pushes;
mod socket;
#[cfg(test)]
mod tests;
mod view;

use foldhash::HashMap;

use self::{battles::Battles, calls::Calls, coverage::Coverage, message::Message, socket::Socket};
use super::{API, NODE};
use crate::{
    analyse::{Checks, Leeway, Referee},
    model::{Conn, Findings, Kind, Protocol, Record, Time, Unchecked, text},
};

/// How many sockets of one recording are followed at once.
const SOCKETS: usize = 4096;

pub(super) struct Rules;

impl Referee for Rules {
    fn checks(&self) -> Box<dyn Checks> {
        Box::<All>::default()
    }

    fn leeway(&self, protocol: &Protocol, path: &[&str]) -> Leeway {
        if *protocol == NODE { leeway::of_battle(path) } else { Leeway::None }
    }
}

#[derive(Default)]
struct All {
    recordings: Vec<Recording>,
    battles: Battles,
}

#[derive(Default)]
struct Recording {
    coverage: Coverage,
    calls: Calls,
    sockets: HashMap<Conn, Socket>,
}

impl Checks for All {
    fn read(&mut self, record: &Record, findings: &mut Findings) {
        let known = self.recordings.iter().position(|recording| recording.coverage.source == record.session);
        let number = known.unwrap_or_else(|| {
            self.recordings.push(Recording { coverage: Coverage::of(record), ..Recording::default() });
            self.recordings.len() - 1
        });
        let recording = &mut self.recordings[number];
        if record.kind == Kind::Error && record.name == Record::UNRECORDED {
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

    fn unchecked(&self) -> Vec<Unchecked> {
        let coverages: Vec<&Coverage> = self.recordings.iter().map(|recording| &recording.coverage).collect();
        [self.battles.unchecked(), coverage::unchecked(&coverages)].concat()
    }

    fn checked(&self) -> Vec<String> {
        let compared = self.battles.compared;
        (compared > 0).then(|| format!("with {} compared", text::count(compared, "turn end"))).into_iter().collect()
    }
}

impl Recording {
    fn socket(&mut self, conn: Conn, findings: &mut Findings) -> &mut Socket {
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
