//! Which emit releases which pushes on a recorded socket.

use foldhash::HashMap;

use crate::{
    model::{Dir, Kind, Time},
    replay::{Script, script::ClientAction},
};

/// Numbers are steps of the script.
#[derive(Default)]
pub(super) struct Cues {
    /// What the server said before the client said anything.
    pub(super) unasked: Vec<Push>,
    pub(super) emits: Vec<Cue>,
    /// The server's answers to heartbeats.
    pub(super) heartbeats: Vec<usize>,
}

pub(super) struct Cue {
    pub(super) emit: usize,
    pub(super) ack: Option<usize>,
    pub(super) pushes: Vec<Push>,
}

#[derive(Clone, Copy)]
pub(super) struct Push {
    pub(super) step: usize,
    /// The socket and emit of another player in the same battle, where that came last.
    pub(super) cause: Option<(usize, usize)>,
    /// Of whatever came last before it.
    pub(super) after: Time,
}

impl Cues {
    /// For each socket.
    pub(super) fn of(script: &Script) -> Vec<Self> {
        let mut all: Vec<Self> = script.sockets.iter().map(|_| Self::default()).collect();
        let mut latest: Vec<Time> = (0..all.len()).map(|socket| script.open_step(socket).record.time).collect();
        let (mut last_in_battle, mut unacked) = (HashMap::default(), HashMap::default());
        for (step, recorded) in script.steps.iter().enumerate() {
            let (ClientAction::Send(socket) | ClientAction::Receive(socket), record) =
                (&recorded.action, &recorded.record)
            else {
                continue;
            };
            let (socket, battle) = (*socket, script.open_step(*socket).record.battle.as_ref());
            let cues = &mut all[socket];
            let ack = record.packet().and_then(|packet| Some((socket, &packet.namespace, packet.ack_id?)));
            match (record.dir, record.kind) {
                (Dir::Up, Kind::Ack) => {}
                (Dir::Up, _) if record.heartbeat || script.dialect(record).is_optional(record) => {}
                (Dir::Up, _) => {
                    unacked.extend(ack.map(|ack| (ack, cues.emits.len())));
                    last_in_battle.extend(battle.map(|battle| (battle, (socket, step))));
                    cues.emits.push(Cue { emit: step, ack: None, pushes: Vec::new() });
                    latest[socket] = record.time;
                }
                (Dir::Down, Kind::Ack) => {
                    if let Some(cue) = ack.and_then(|ack| unacked.remove(&ack)) {
                        cues.emits[cue].ack = Some(step);
                    }
                }
                (Dir::Down, _) if record.heartbeat => cues.heartbeats.push(step),
                (Dir::Down, _) => {
                    let cause =
                        battle.and_then(|battle| last_in_battle.get(battle)).filter(|(from, _)| *from != socket);
                    let after = std::mem::replace(&mut latest[socket], record.time);
                    let pushes = cues.emits.last_mut().map_or(&mut cues.unasked, |cue| &mut cue.pushes);
                    pushes.push(Push { step, cause: cause.copied(), after });
                }
            }
        }
        all
    }
}
