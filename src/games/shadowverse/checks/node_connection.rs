//! One client's connection to the battle node.

use super::{
    acks::Acks,
    battle_message::Message,
    battle_pairing::Seat,
    heartbeat::{HEARTBEAT_STOPPED, Pulse},
    push_sequence::Pushes,
};
use crate::{
    games::shadowverse::codes,
    model::{Dir, Finding, Findings, JsonRef, Kind, Record, RecordId, RuleId, Time},
};

#[derive(Default)]
pub(super) struct Socket {
    pub(super) seat: Seat,
    pub(super) last_id: RecordId,
    /// Of its last record. Answers become overdue by this clock, since a socket can die with no record of it.
    now: Time,
    is_closed: bool,
    pushes: Pushes,
    acks: Acks,
    heartbeats: Pulse,
    pings: Pulse,
    opponent_was_online: bool,
}

impl Socket {
    /// Says whether the message is news: a whole event, and no repeat of an earlier one.
    pub(super) fn read(&mut self, message: &Message, findings: &mut Findings) -> bool {
        let record = message.record;
        self.advance(record, findings);
        report_failure(record, findings);
        if record.dir == Dir::Down {
            self.acks.heard_server();
        }
        match (record.kind, record.dir) {
            _ if record.heartbeat => self.heartbeat(record, findings),
            (Kind::Ack, Dir::Down) => self.acks.ack(record, findings),
            (Kind::Event, Dir::Down) if record.is_body_unknown() => self.pushes.lose_count(),
            (Kind::Event, Dir::Down) => return self.pushes.read(message, findings),
            (Kind::Event, Dir::Up) => return self.acks.sent(message, findings),
            _ => {}
        }
        false
    }

    pub(super) fn control(&mut self, record: &Record, findings: &mut Findings) {
        self.advance(record, findings);
        match (record.name.as_str(), record.dir) {
            ("close" | "disconnect", dir) if !self.is_closed => {
                self.is_closed = true;
                self.acks.closed_by(dir);
            }
            // WebSocket's own pings are no packets, and are the server's business.
            ("ping", Dir::Up) if record.packet().is_some() => {
                self.pings.sent(record);
                self.acks.pinged();
            }
            ("pong", Dir::Down) if record.packet().is_some() => {
                self.pings.answered();
                self.acks.ponged();
            }
            _ => {}
        }
    }

    pub(super) fn tick(&mut self, now: Time, findings: &mut Findings) {
        self.pushes.tick(now, findings);
        if !self.is_closed {
            self.acks.tick(now, findings);
            self.heartbeats.tick(now, findings);
            self.pings.tick(now, findings);
        }
    }

    /// Gives the number of acks that were not due yet.
    pub(super) fn end(mut self, findings: &mut Findings) -> u64 {
        self.pushes.end(findings);
        self.heartbeats.end(findings);
        self.pings.end(findings);
        self.acks.end(self.now, findings)
    }

    pub(super) fn forget(&mut self) {
        *self = Self { seat: std::mem::take(&mut self.seat), last_id: self.last_id, ..Self::default() };
    }

    fn advance(&mut self, record: &Record, findings: &mut Findings) {
        (self.now, self.last_id) = (record.time, record.id);
        self.tick(record.time, findings);
        let is_gungnir = record.heartbeat && record.kind == Kind::Event;
        if self.seat.is_playing && record.dir == Dir::Up && !is_gungnir {
            self.heartbeats.expect_more(record, findings);
        }
    }

    fn heartbeat(&mut self, record: &Record, findings: &mut Findings) {
        if record.dir == Dir::Up {
            return self.heartbeats.sent(record);
        }
        self.heartbeats.answered();
        match record.node().get("ocs").and_then(JsonRef::as_str).as_deref() {
            Some("ONLINE") => self.opponent_was_online = true,
            Some("OFFLINE") if self.seat.is_playing && std::mem::take(&mut self.opponent_was_online) => {
                let message = "the server says that the opponent went OFFLINE during the battle";
                let finding = Finding::for_record(HEARTBEAT_STOPPED, record, message)
                    .with_help("the opponent quit or lost its connection, or the server lost track of its heartbeats");
                findings.add((&record.session, record.conn, message), finding);
            }
            _ => {}
        }
    }
}

fn report_failure(record: &Record, findings: &mut Findings) {
    // An ack's second argument may say how the request went.
    let of_ack = || codes::node_failure(record.node().items().nth(1)?.get("resultCode")?.as_integer()?);
    let failure = if record.kind == Kind::Ack { of_ack() } else { record.failure.clone() };
    if let Some(failure) = failure.filter(|_| record.dir == Dir::Down) {
        let message = format!("{} failed: {failure}", record.name);
        let path = if record.kind == Kind::Ack { "/*/resultCode" } else { "/resultCode" };
        let finding = Finding::for_record(RuleId::RESULT_CODE, record, &message);
        findings.add(&message, Finding { path: Some(path.into()), ..finding });
    }
}
