//! Runs the checks of one client's connection to the battle node: its pushes, acks, heartbeats and result codes.

use super::{
    acks::AckCheck,
    battle_message_fields::{BattleMessage, Novelty},
    connection_battle_identity::ConnectionBattle,
    heartbeat::{HEARTBEAT_STOPPED, HeartbeatCheck},
    push_sequence::PushSequenceCheck,
    relay::ConnectionSeat,
};
use crate::{
    games::shadowverse::result_and_state_codes,
    model::{Dir, Finding, Findings, JsonRef, Kind, Record, RecordId, RuleId, Time},
};

/// The state of the checks on one connection to the battle node.
#[derive(Default)]
pub(super) struct NodeConnection {
    pub(super) battle: ConnectionBattle,
    pub(super) seat: ConnectionSeat,
    /// The id of the connection's latest record.
    pub(super) last_id: RecordId,
    /// The time of the connection's latest record. At the end, answers are overdue by this clock, because a
    /// connection can die with no record of that.
    last_time: Time,
    pub(super) is_closed: bool,
    pub(super) pushes: PushSequenceCheck,
    acks: AckCheck,
    /// The game's own heartbeat, Gungnir.
    heartbeats: HeartbeatCheck,
    /// Engine.IO's heartbeat.
    pings: HeartbeatCheck,
    was_opponent_online: bool,
}

impl NodeConnection {
    /// Reads an event or an ack, and returns whether the checks of the battle should read it too.
    pub(super) fn read(&mut self, message: &BattleMessage, findings: &mut Findings) -> Novelty {
        let record = message.record;
        self.advance_to(record, findings);
        if record.dir == Dir::Down {
            report_failure(record, findings);
            self.acks.on_server_message();
        }
        if record.heartbeat {
            self.read_heartbeat(record, findings);
            return Novelty::NothingNew;
        }

        match (record.kind, record.dir) {
            (Kind::Ack, Dir::Down) => self.acks.read_ack(record, findings),
            (Kind::Event, Dir::Down) if record.is_body_unknown() => self.pushes.reset(),
            (Kind::Event, Dir::Down) => return self.pushes.read(message, findings),
            (Kind::Event, Dir::Up) => return self.acks.read_sent(message, findings),
            _ => {}
        }
        Novelty::NothingNew
    }

    /// Stops timing the server's answer to an event that the proxy has edited, dropped or held back.
    pub(super) fn note_interception(&mut self, event: &Record) {
        match event.dir {
            Dir::Up if event.heartbeat => self.heartbeats = HeartbeatCheck::default(),
            Dir::Up => self.acks.note_interception(event),
            Dir::Down => {}
        }
    }

    /// Reads a control record of the connection, such as a ping or a close.
    pub(super) fn read_control(&mut self, record: &Record, findings: &mut Findings) {
        self.advance_to(record, findings);
        // WebSocket's own pings have no Engine.IO packet. They are the server's business, and are not checked.
        let is_engine_io = record.packet().is_some();
        match (record.name.as_str(), record.dir) {
            ("close" | "disconnect", dir) if !self.is_closed => {
                self.is_closed = true;
                self.acks.on_close(dir);
            }
            ("ping", Dir::Up) if is_engine_io => {
                self.pings.on_sent(record);
                self.acks.on_ping();
            }
            ("pong", Dir::Down) if is_engine_io => {
                self.pings.on_answer();
                self.acks.on_pong();
            }
            _ => {}
        }
    }

    /// Reports what is overdue at the time `now`.
    pub(super) fn tick(&mut self, now: Time, findings: &mut Findings) {
        self.pushes.tick(now, findings);
        if !self.is_closed {
            self.acks.tick(now, findings);
            self.heartbeats.tick(now, findings);
            self.pings.tick(now, findings);
        }
    }

    /// Reports what is missing at the end of the connection's records. Returns how many acks were not due yet.
    pub(super) fn finish(mut self, findings: &mut Findings) -> u64 {
        self.pushes.report_all_gaps(findings);
        self.heartbeats.finish(findings);
        self.pings.finish(findings);
        self.acks.finish(self.last_time, findings)
    }

    /// Drops all that the connection waits for, without reporting it. The connection stays in its battle.
    pub(super) fn forget_pending(&mut self) {
        let Self { battle, seat, last_id, .. } = std::mem::take(self);
        *self = Self { battle, seat, last_id, ..Self::default() };
    }

    /// Moves the connection's clock to the time of `record`, and reports what is overdue by then.
    fn advance_to(&mut self, record: &Record, findings: &mut Findings) {
        self.last_time = record.time;
        self.last_id = record.id;
        self.tick(record.time, findings);

        let is_gungnir = record.heartbeat && record.kind == Kind::Event;
        if self.battle.is_playing && record.dir == Dir::Up && !is_gungnir {
            self.heartbeats.check_client_still_sends(record, findings);
        }
    }

    /// Reads a Gungnir or its answer. The answer's `ocs` field says whether the opponent is connected.
    fn read_heartbeat(&mut self, record: &Record, findings: &mut Findings) {
        if record.dir == Dir::Up {
            self.heartbeats.on_sent(record);
            return;
        }

        self.heartbeats.on_answer();
        match record.node().get("ocs").and_then(JsonRef::as_str).as_deref() {
            Some("ONLINE") => self.was_opponent_online = true,
            Some("OFFLINE") if self.battle.is_playing && self.was_opponent_online => {
                self.was_opponent_online = false;
                let message = "the server says that the opponent went OFFLINE during the battle";
                let finding = Finding::for_record(HEARTBEAT_STOPPED, record, message)
                    .with_help("the opponent quit or lost its connection, or the server lost track of its heartbeats");
                findings.add((&record.session, record.conn, message), finding);
            }
            _ => {}
        }
    }
}

/// Reports a push or an ack of the server whose `resultCode` is a failure.
fn report_failure(record: &Record, findings: &mut Findings) {
    let is_ack = record.kind == Kind::Ack;
    let failure = if is_ack { ack_failure(record) } else { record.failure.clone() };
    let Some(failure) = failure else { return };

    let message = format!("{} failed: {failure}", record.name);
    let path = if is_ack { "/*/resultCode" } else { "/resultCode" };
    let finding = Finding::for_record(RuleId::RESULT_CODE, record, &message);
    findings.add(&message, Finding { path: Some(path.into()), ..finding });
}

/// Returns the failure that an ack's second argument reports, if it has one.
fn ack_failure(ack: &Record) -> Option<String> {
    let result = ack.node().items().nth(1)?;
    result_and_state_codes::node_failure(result.get("resultCode")?.as_integer()?)
}
