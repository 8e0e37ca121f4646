//! The few fields of a battle message that the checks read, found in one pass over its body.

use crate::{
    games::shadowverse::battle_node,
    model::{Dir, JsonRef, Kind, Record},
};

/// A record of the battle node, with the fields that the checks need. Only an event has any of them.
pub(super) struct BattleMessage<'a> {
    pub(super) record: &'a Record,
    /// The client's sequence number. It is read only from what the client sent: a push may carry the other player's.
    pub(super) pub_seq: Option<i64>,
    /// The server's sequence number of a push.
    pub(super) play_seq: Option<i64>,
    pub(super) battle_code: Option<JsonRef<'a>>,
}

/// Whether a message on a connection tells the checks of its battle anything.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Novelty {
    /// The message is an event that the connection has not carried before.
    NewEvent,
    /// The message is a repeat, a heartbeat, an ack, or a push that could not be read.
    NothingNew,
}

impl<'a> BattleMessage<'a> {
    pub(super) fn parse(record: &'a Record) -> Self {
        let mut message = Self { record, pub_seq: None, play_seq: None, battle_code: None };
        if record.kind != Kind::Event || record.heartbeat {
            return message;
        }

        for (key, value) in record.node().entries() {
            match (&*key, record.dir) {
                ("pubSeq", Dir::Up) => message.pub_seq = sequence_number(value),
                ("playSeq", Dir::Down) => message.play_seq = sequence_number(value),
                ("battleCode", _) => message.battle_code = Some(value),
                _ => {}
            }
        }
        if message.pub_seq.is_none() {
            message.pub_seq = battle_node::gesture_seq(record.node()).and_then(sequence_number);
        }
        message
    }

    pub(super) fn name(&self) -> &'a str {
        &self.record.name
    }
}

/// Reads a sequence number. They start at 1, so anything lower means that the message has none.
fn sequence_number(value: JsonRef) -> Option<i64> {
    value.as_integer().filter(|&number| number > 0)
}
