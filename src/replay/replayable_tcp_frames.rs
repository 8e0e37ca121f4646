//! Picks the records of a recording that are a game's TCP frames, and checks that they can be sent again.

use anyhow::{Result, anyhow};
use foldhash::HashMap;

use super::recorded_steps::{ClientAction, Script, ScriptStep};
use crate::{
    decode::StreamCipher,
    model::{Kind, Protocol, Record, Transport},
};

/// How many of each connection's first frames are tried before a replay. A cipher has started by then.
const TRIED_FRAMES: usize = 16;

/// Whether a record is a frame of a game's TCP protocol, and not the bytes of one read.
pub(super) fn is_frame(record: &Record) -> bool {
    record.transport == Transport::Tcp && record.protocol != Protocol::TCP
}

/// Makes up the record that stands for the opening of a TCP connection, from its first frame.
pub(super) fn opening(first: &Record) -> Record {
    Record {
        id: first.id,
        time: first.time,
        conn: first.conn,
        host: first.host.clone(),
        kind: Kind::Control,
        transport: Transport::Tcp,
        protocol: first.protocol.clone(),
        name: "tcp".into(),
        ..Record::default()
    }
}

impl Script {
    /// Whether a step is on a game's TCP connection.
    pub(super) fn is_tcp_step(&self, step: &ScriptStep) -> bool {
        step.record.transport == Transport::Tcp
    }

    /// Whether the recording has anything but a game's TCP connections.
    pub fn has_http(&self) -> bool {
        self.steps.iter().any(|step| !self.is_tcp_step(step))
    }
}

/// Fails if a connection's stream cipher cannot be started again, for want of a key or of the frame that seeds it.
pub(super) fn check_ciphers(script: &Script) -> Result<()> {
    let mut connections: HashMap<usize, (Option<Box<dyn StreamCipher>>, usize)> = HashMap::default();
    for step in script.steps.iter().filter(|step| script.is_tcp_step(step)) {
        let (ClientAction::Send(socket) | ClientAction::Receive(socket)) = step.action else { continue };
        let new_cipher = || script.games.of(&step.record).and_then(|game| game.codec().stream_cipher());
        let (cipher, tried) = connections.entry(socket).or_insert_with(|| (new_cipher(), 0));
        *tried += 1;
        // A frame that was never decoded is reported in its turn.
        if *tried > TRIED_FRAMES || step.record.undecoded.is_some() {
            *cipher = None;
        }
        if let Some(cipher) = cipher {
            let record = script.load_body(&step.record)?;
            let encrypted = script.games.plain_frame(&record).and_then(|plain| cipher.encrypt(record.dir, &plain));
            encrypted
                .map_err(|error| anyhow!("record {} ({}) cannot be sent again: {error}", record.id, record.name))?;
        }
    }
    Ok(())
}
