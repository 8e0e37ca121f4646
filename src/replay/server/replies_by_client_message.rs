//! Works out, for each recorded socket, which emit of the client releases which ack and pushes of the server.
//!
//! An emit is a message that the client sends on a socket. A push is one that the server sends, other than an ack.

use foldhash::HashMap;

use crate::{
    decode::socketio::AckKey,
    model::{Dir, Kind, Time},
    replay::{Script, recorded_steps::ClientAction},
};

/// The server's messages on one recorded socket, grouped by what releases them.
#[derive(Default)]
pub(super) struct SocketTriggers {
    /// What the server pushed before the client's first emit.
    pub(super) initial_pushes: Vec<Push>,
    pub(super) emits: Vec<Trigger>,
    /// The steps in which the server answered heartbeats.
    pub(super) heartbeat_steps: Vec<usize>,
}

/// A recorded emit, with its ack and with the pushes that came before the next emit.
pub(super) struct Trigger {
    pub(super) emit_step: usize,
    pub(super) ack_step: Option<usize>,
    pub(super) pushes: Vec<Push>,
}

/// A recorded push, and what it must wait for once it is released.
#[derive(Clone, Copy)]
pub(super) struct Push {
    pub(super) step: usize,
    /// The latest emit in the same battle, if another player sent it.
    pub(super) cause: Option<SocketStep>,
    /// The time of the socket's previous emit or push, or of its opening.
    pub(super) previous_time: Time,
}

/// A step of the script, and the recorded socket that it is on.
#[derive(Clone, Copy)]
pub(super) struct SocketStep {
    pub(super) socket: usize,
    pub(super) step: usize,
}

impl SocketTriggers {
    /// Returns the triggers of each of a script's sockets.
    pub(super) fn for_each_socket(script: &Script) -> Vec<Self> {
        let mut all: Vec<Self> = script.sockets.iter().map(|_| Self::default()).collect();
        let mut latest_times: Vec<Time> = (0..all.len()).map(|socket| script.open_step(socket).record.time).collect();
        let mut latest_emit_in_battle: HashMap<&String, SocketStep> = HashMap::default();
        // The position in `emits` of each trigger that awaits its ack.
        let mut unacked: HashMap<(usize, AckKey), usize> = HashMap::default();

        for (step, recorded) in script.steps.iter().enumerate() {
            let (ClientAction::Send(socket) | ClientAction::Receive(socket)) = recorded.action else { continue };
            let record = &recorded.record;
            let battle = script.open_step(socket).record.battle.as_ref();
            let triggers = &mut all[socket];
            match (record.dir, record.kind) {
                (Dir::Up, Kind::Ack) => {}
                (Dir::Up, _) if record.heartbeat || script.adapter(record).is_optional(record) => {}
                (Dir::Up, _) => {
                    if let Some(key) = AckKey::of(record) {
                        unacked.insert((socket, key), triggers.emits.len());
                    }
                    if let Some(battle) = battle {
                        latest_emit_in_battle.insert(battle, SocketStep { socket, step });
                    }
                    triggers.emits.push(Trigger { emit_step: step, ack_step: None, pushes: Vec::new() });
                    latest_times[socket] = record.time;
                }
                (Dir::Down, Kind::Ack) => {
                    if let Some(trigger) = AckKey::of(record).and_then(|key| unacked.remove(&(socket, key))) {
                        triggers.emits[trigger].ack_step = Some(step);
                    }
                }
                (Dir::Down, _) if record.heartbeat => triggers.heartbeat_steps.push(step),
                (Dir::Down, _) => {
                    let latest_emit = battle.and_then(|battle| latest_emit_in_battle.get(battle)).copied();
                    let cause = latest_emit.filter(|emit| emit.socket != socket);
                    let push = Push { step, cause, previous_time: latest_times[socket] };
                    latest_times[socket] = record.time;
                    match triggers.emits.last_mut() {
                        Some(trigger) => trigger.pushes.push(push),
                        None => triggers.initial_pushes.push(push),
                    }
                }
            }
        }
        all
    }
}
