//! One client's view of one battle: whose turn it is, what was done, and the codes at each turn's end.

use std::collections::VecDeque;

use super::battle_message::Message;
use crate::{
    games::shadowverse::{action::Action, battle_code::BattleCode, node},
    model::{Dir, JsonRef, RecordCitation, RecordId},
};

/// How many codes wait for the other client's.
const MARKS: usize = 128;

/// How many actions are kept since the last boundary at which the clients agreed.
const ACTIONS: usize = 256;

/// A turn takes at least this many pushes, so a longer gap may hide a whole one.
const PUSHES_A_TURN: i64 = 3;

/// A side is told by the way its messages go: `Up` is this client's, and `Down` its opponent's.
type Side = Dir;

/// How far the battle has come.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    /// Rises where turns may have gone unseen. Counts compare only within one stretch.
    pub(super) stretch: u32,
    /// Begun, by side.
    pub(super) turns: [u32; 2],
}

#[derive(Clone)]
pub(super) struct Mark {
    /// `Judge`, or what ended the turn.
    pub(super) name: &'static str,
    pub(super) dir: Dir,
    pub(super) cited: RecordCitation,
    pub(super) code: BattleCode,
    pub(super) progress: Progress,
}

impl Mark {
    pub(super) fn is_judge(&self) -> bool {
        self.name == "Judge"
    }

    /// Whose turn it closes.
    pub(super) fn side(&self) -> Side {
        if self.is_judge() { Dir::Down } else { self.dir }
    }
}

pub(super) struct Move {
    pub(super) name: &'static str,
    pub(super) id: RecordId,
    pub(super) side: Side,
    pub(super) kind: Option<Action>,
    pub(super) card_index: Option<i64>,
    pub(super) card_id: Option<i64>,
}

#[derive(Default)]
pub(super) struct View {
    /// The recording has what the client sent, and not only what it was sent.
    pub(super) has_sends: bool,
    /// It saw the deal, so it counts turns from the first.
    pub(super) is_from_start: bool,
    /// Whose turn was the battle's first. In a file of pushes it is a guess until the opponent is found.
    pub(super) opener: Option<Side>,
    pub(super) has_opponent: bool,
    /// Where it stood when the two clients were last known to be at the same boundary.
    pub(super) in_step_at: Option<Progress>,
    /// Its own codes that have not met the other client's.
    pub(super) marks: VecDeque<Mark>,
    /// The opponent's code for this turn, where the server passes it on.
    pub(super) relayed: Option<Mark>,
    pub(super) actions: VecDeque<Move>,
    /// The two records of the last boundary at which the clients agreed.
    pub(super) last_good: Vec<RecordCitation>,
    pub(super) has_ended_a_turn: bool,
    progress: Progress,
    active: Option<Side>,
    has_ended: bool,
    is_judged: bool,
    last_code: Option<BattleCode>,
    last_play_seq: Option<i64>,
}

/// The messages of a turn, by a name that needs no copy.
pub(super) fn turn_message(name: &str) -> Option<&'static str> {
    node::TURN_MESSAGES.into_iter().chain(["Judge"]).find(|known| *known == name)
}

impl View {
    pub(super) fn new(is_from_start: bool, has_sends: bool) -> Self {
        Self { is_from_start, has_sends, ..Self::default() }
    }

    /// Gives the client's own code, where the message has one that is news.
    pub(super) fn read(&mut self, message: &Message) -> Option<Mark> {
        let (record, dir) = (message.record, message.record.dir);
        self.has_sends |= dir == Dir::Up;
        self.count_pushes(message.play_seq);
        let (name, code) = (turn_message(message.name())?, message.code.and_then(BattleCode::parse));
        let mark = |view: &Self| Some(Mark { name, dir, cited: record.into(), code: code?, progress: view.progress });
        if name == "Judge" {
            // A pushed Judge is the client's own, sent back.
            let is_due = (dir == Dir::Up || !self.has_sends) && self.active != Some(Dir::Up) && !self.is_judged;
            (self.is_judged, self.has_ended) = (self.is_judged || is_due, self.has_ended || is_due);
            return mark(self).filter(|_| is_due);
        }
        self.follow_turn(name, dir, code);
        if !matches!(name, "TurnEnd" | "TurnEndFinal") {
            self.remember(name, message);
            return None;
        }
        if self.active != Some(dir) || std::mem::replace(&mut self.has_ended, true) {
            return None;
        }
        (self.last_code, self.has_ended_a_turn) = (code, true);
        if dir == Dir::Down {
            self.relayed = mark(self);
        }
        mark(self).filter(|_| dir == Dir::Up)
    }

    pub(super) fn goes_first(&self) -> Option<bool> {
        self.opener.filter(|_| self.has_sends || self.has_opponent).map(|side| side == Dir::Up)
    }

    /// Both go first or both second, so they are two recordings of one player.
    pub(super) fn has_side_of(&self, other: &Self) -> bool {
        self.goes_first().is_some() && self.goes_first() == other.goes_first()
    }

    pub(super) fn stretch(&self) -> u32 {
        self.progress.stretch
    }

    pub(super) fn keep(&mut self, mark: Mark) {
        if self.marks.len() == MARKS {
            self.marks.pop_front();
        }
        self.marks.push_back(mark);
    }

    /// How many turns of its side lie between the mark and where the clients were last in step.
    pub(super) fn turns_since_step(&self, mark: &Mark) -> Option<i64> {
        let base = self.in_step_at.filter(|base| base.stretch == mark.progress.stretch)?;
        Some(i64::from(mark.progress.turns[mark.side()]) - i64::from(base.turns[mark.side()]))
    }

    /// What was done up to that record no longer needs explaining.
    pub(super) fn settle(&mut self, until: RecordId) {
        self.actions.retain(|action| action.id > until);
    }

    fn count_pushes(&mut self, play_seq: Option<i64>) {
        let Some(seq) = play_seq else { return };
        if self.last_play_seq.replace(seq).is_some_and(|last| seq - last > PUSHES_A_TURN) {
            self.progress.stretch += 1;
            self.relayed = None;
        }
    }

    /// Any one message may be lost or come twice, and the count of turns must survive that.
    fn follow_turn(&mut self, name: &str, side: Side, code: Option<BattleCode>) {
        let begins = match self.active {
            None => true,
            Some(active) if active != side => self.has_ended || name == "TurnStart",
            Some(_) => {
                let is_another_end = name == "TurnEnd" && self.is_judged && code != self.last_code;
                self.has_ended && (name == "TurnStart" || is_another_end)
            }
        };
        if !begins {
            return;
        }
        if self.active.is_none() && self.is_from_start {
            self.opener = Some(side);
        }
        self.progress.turns[side] += 1;
        (self.active, self.has_ended, self.is_judged, self.relayed) = (Some(side), false, false, None);
    }

    fn remember(&mut self, name: &'static str, message: &Message) {
        let number = |card: JsonRef, key| card.get(key)?.as_integer();
        let mut known = message.known_cards.into_iter().flat_map(JsonRef::items);
        let card_id =
            known.find(|&card| number(card, "idx") == message.card_index).and_then(|card| number(card, "cardId"));
        if self.actions.len() == ACTIONS {
            self.actions.pop_front();
        }
        let (record, &Message { kind, card_index, .. }) = (message.record, message);
        self.actions.push_back(Move { name, id: record.id, side: record.dir, kind, card_index, card_id });
    }
}
