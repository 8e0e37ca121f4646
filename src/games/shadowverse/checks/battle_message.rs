//! The few fields of a battle message that the checks read, found in one pass.

use crate::{
    games::shadowverse::{action::Action, node},
    model::{Dir, Finding, JsonRef, Kind, Record, RecordCitation, RuleId, Time},
};

pub(super) struct Message<'a> {
    pub(super) record: &'a Record,
    /// Only of what the client sent: a push may carry the other player's.
    pub(super) pub_seq: Option<i64>,
    pub(super) play_seq: Option<i64>,
    pub(super) code: Option<JsonRef<'a>>,
    pub(super) kind: Option<Action>,
    pub(super) card_index: Option<i64>,
    pub(super) known_cards: Option<JsonRef<'a>>,
}

impl<'a> Message<'a> {
    pub(super) fn of(record: &'a Record) -> Self {
        let mut message =
            Self { record, pub_seq: None, play_seq: None, code: None, kind: None, card_index: None, known_cards: None };
        if record.kind != Kind::Event || record.heartbeat {
            return message;
        }
        let counted = |number: JsonRef| number.as_integer().filter(|&number| number > 0);
        for (key, value) in record.node().entries() {
            match (&*key, record.dir) {
                ("pubSeq", Dir::Up) => message.pub_seq = counted(value),
                ("playSeq", Dir::Down) => message.play_seq = counted(value),
                ("battleCode", _) => message.code = Some(value),
                ("type", _) => message.kind = value.as_integer().and_then(Action::from_code),
                ("playIdx", _) => message.card_index = value.as_integer(),
                ("knownList", _) => message.known_cards = Some(value),
                _ => {}
            }
        }
        message.pub_seq = message.pub_seq.or_else(|| counted(node::gesture_seq(record.node())?));
        message
    }

    pub(super) fn name(&self) -> &'a str {
        &self.record.name
    }
}

/// Enough of a record to make a finding of it later.
#[derive(Clone)]
pub(super) struct Memo {
    pub(super) cited: RecordCitation,
    pub(super) name: String,
    pub(super) dir: Dir,
    pub(super) time: Time,
}

impl From<&Record> for Memo {
    fn from(record: &Record) -> Self {
        Self { cited: record.into(), name: record.name.clone(), dir: record.dir, time: record.time }
    }
}

impl Memo {
    pub(super) fn finding(&self, rule: RuleId, message: String) -> Finding {
        Finding { dir: Some(self.dir), records: vec![self.cited.clone()], ..Finding::new(rule, &self.name, message) }
    }
}
