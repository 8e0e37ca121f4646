//! One battle as one client sees it: whose turn it is, what was done, and the battle code at each turn's end.
//!
//! At the end of a turn, the client that played it sends its battle code in `TurnEnd`, and the other client sends its
//! own in `Judge`. If the two clients agree on the board, each code mirrors the other.

use std::collections::VecDeque;

use super::{battle_message_fields::BattleMessage, client_board_history::ClientHistory};
use crate::{
    games::shadowverse::{
        battle_node,
        board_checksum::BattleCode,
        turn_counter::{Actor, TurnCounter, TurnCounts, is_turn_end},
    },
    model::{Dir, RecordCitation},
};

/// The most codes that wait for the other client's.
const MAX_UNMATCHED_CODES: usize = 128;

/// A turn takes at least this many pushes, so a longer gap in `playSeq` may hide a whole turn.
const MIN_PUSHES_PER_TURN: i64 = 3;

/// How far a battle has come for one client.
#[derive(Clone, Copy, Default)]
pub(super) struct BattleProgress {
    /// How many gaps so far were long enough to hide a turn. Turn counts compare only if this number is equal.
    pub(super) long_gaps: u32,
    pub(super) turns: TurnCounts,
}

/// The battle code that one message gives for the end of a turn.
#[derive(Clone)]
pub(super) struct TurnEndCode {
    /// The message's name: `Judge`, or that of the message that ended the turn.
    pub(super) name: &'static str,
    pub(super) dir: Dir,
    pub(super) citation: RecordCitation,
    pub(super) code: BattleCode,
    pub(super) progress: BattleProgress,
}

impl TurnEndCode {
    pub(super) fn is_judge(&self) -> bool {
        self.name == "Judge"
    }

    /// Returns whose turn the code closes.
    pub(super) fn actor(&self) -> Actor {
        if self.is_judge() { Actor::Opponent } else { Actor::of_turn_message(self.dir) }
    }

    /// Returns how many turns the player whose turn this code closes had begun by then.
    pub(super) fn turn_number(&self) -> u32 {
        self.progress.turns[self.actor()]
    }

    /// Returns whether one code ends a turn and the other judges one, and the two agree on the board.
    pub(super) fn mirrors(&self, other: &Self) -> bool {
        self.is_judge() != other.is_judge() && self.code == other.code.mirrored()
    }
}

/// The state of one battle, from the messages of one client.
#[derive(Default)]
pub(super) struct ClientBattle {
    /// Whether the recording has what the client sent, and not only what the server pushed to it.
    pub(super) has_client_messages: bool,
    /// Whether the deal was seen, so that turns are counted from the first.
    pub(super) is_from_start: bool,
    /// Who took the battle's first turn. In a file of pushes, this is a guess until the opponent is found.
    pub(super) first_actor: Option<Actor>,
    pub(super) has_opponent: bool,
    /// This client's progress when the two clients were last known to be at the same turn end.
    pub(super) last_in_step: Option<BattleProgress>,
    /// This client's own codes that have not been compared with the other client's.
    pub(super) unmatched_codes: VecDeque<TurnEndCode>,
    /// The opponent's code for the current turn, if the server passed it on.
    pub(super) relayed_code: Option<TurnEndCode>,
    pub(super) history: ClientHistory,
    /// The two records of the last turn end at which the clients agreed.
    pub(super) last_agreement: Vec<RecordCitation>,
    pub(super) has_ended_a_turn: bool,
    pub(super) long_gaps: u32,
    turns: TurnCounter,
    /// Whether this client has judged the current turn.
    is_judged: bool,
    /// The code in the message that last ended a turn.
    last_end_code: Option<BattleCode>,
    last_play_seq: Option<i64>,
}

/// Returns `name` as a static string if it is that of a message within a turn, or else `None`.
pub(super) fn turn_message_name(name: &str) -> Option<&'static str> {
    battle_node::TURN_MESSAGES.into_iter().chain(["Judge"]).find(|known| *known == name)
}

impl ClientBattle {
    pub(super) fn new(is_from_start: bool, has_client_messages: bool, history: ClientHistory) -> Self {
        Self { is_from_start, has_client_messages, history, ..Self::default() }
    }

    /// Reads a message. Returns the client's own code for a turn end, if the message is the first to give it.
    pub(super) fn read(&mut self, message: &BattleMessage) -> Option<TurnEndCode> {
        let dir = message.record.dir;
        self.has_client_messages |= dir == Dir::Up;
        if let Some(play_seq) = message.play_seq {
            self.count_long_gaps(play_seq);
        }

        if message.name() == "Echo" {
            self.history.add(message.record);
        } else if message.name() == "BattleFinish" && self.unmatched_codes.is_empty() {
            self.history = ClientHistory::default();
        }

        let name = turn_message_name(message.name())?;
        let code = message.battle_code.and_then(BattleCode::parse);
        if name == "Judge" {
            return self.read_judge(message, code);
        }

        self.begin_turn_if_new(name, Actor::of_turn_message(dir), code);
        if is_turn_end(name) {
            self.read_turn_end(name, message, code)
        } else {
            self.history.add(message.record);
            None
        }
    }

    /// Returns whether this client took the first turn, or `None` if that is not known.
    pub(super) fn goes_first(&self) -> Option<bool> {
        if !self.has_client_messages && !self.has_opponent {
            return None;
        }
        Some(self.first_actor? == Actor::Client)
    }

    /// Returns whether both clients go first or both go second, which makes them two recordings of one player.
    pub(super) fn is_same_side_as(&self, other: &Self) -> bool {
        self.goes_first().is_some() && self.goes_first() == other.goes_first()
    }

    /// Keeps one of this client's codes until the other client's code for that turn end comes.
    pub(super) fn keep_unmatched(&mut self, code: TurnEndCode) {
        if self.unmatched_codes.len() == MAX_UNMATCHED_CODES {
            self.unmatched_codes.pop_front();
        }
        self.unmatched_codes.push_back(code);
    }

    /// Returns the position, among the `other` client's unmatched codes, of the one for the same turn end as this
    /// client's `code`. A code that mirrors it is taken for that one, whatever the turn counts say.
    pub(super) fn find_counterpart(&self, code: &TurnEndCode, other: &Self) -> Option<usize> {
        if let Some(position) = other.unmatched_codes.iter().position(|theirs| code.mirrors(theirs)) {
            return Some(position);
        }
        if self.is_same_side_as(other) {
            return None;
        }
        let turns = self.turns_since_in_step(code)?;
        other
            .unmatched_codes
            .iter()
            .position(|theirs| theirs.is_judge() != code.is_judge() && other.turns_since_in_step(theirs) == Some(turns))
    }

    /// Returns how many turns the player of `code` has taken since the clients were last in step, or `None` if they
    /// never were, or if a gap since may hide a turn.
    fn turns_since_in_step(&self, code: &TurnEndCode) -> Option<i64> {
        let in_step = self.last_in_step?;
        if in_step.long_gaps != code.progress.long_gaps {
            return None;
        }
        Some(i64::from(code.turn_number()) - i64::from(in_step.turns[code.actor()]))
    }

    fn count_long_gaps(&mut self, play_seq: i64) {
        if let Some(previous) = self.last_play_seq.replace(play_seq)
            && play_seq - previous > MIN_PUSHES_PER_TURN
        {
            self.long_gaps += 1;
            self.relayed_code = None;
        }
    }

    /// Begins a turn at `TurnStart`, or at a message that shows that its `TurnStart` was lost. The count of turns
    /// must survive any one message being lost or coming twice.
    fn begin_turn_if_new(&mut self, name: &str, actor: Actor, code: Option<BattleCode>) {
        let previous = self.turns.active();
        let is_start_lost = match previous {
            None => true,
            Some(active) if active != actor => self.turns.has_turn_ended(),
            // An extra turn of the same player shows only by ending with another code, after the last was judged.
            Some(_) => name == "TurnEnd" && self.is_judged && code != self.last_end_code,
        };
        let may_begin_turn = name == "TurnStart" || is_start_lost;
        if !may_begin_turn || !self.turns.begin_turn(actor) {
            return;
        }

        if previous.is_none() && self.is_from_start {
            self.first_actor = Some(actor);
        }
        self.is_judged = false;
        self.relayed_code = None;
    }

    fn read_judge(&mut self, message: &BattleMessage, code: Option<BattleCode>) -> Option<TurnEndCode> {
        // A pushed Judge is the client's own, sent back. It counts only if the recording lacks what the client sent.
        let is_copy = message.record.dir == Dir::Down && self.has_client_messages;
        if is_copy || self.is_judged || self.turns.active() == Some(Actor::Client) {
            return None;
        }
        self.is_judged = true;
        self.turns.end_turn();
        Some(self.turn_end_code("Judge", message, code?))
    }

    fn read_turn_end(
        &mut self,
        name: &'static str,
        message: &BattleMessage,
        code: Option<BattleCode>,
    ) -> Option<TurnEndCode> {
        let actor = Actor::of_turn_message(message.record.dir);
        if self.turns.active() != Some(actor) || self.turns.has_turn_ended() {
            return None;
        }
        self.turns.end_turn();
        self.last_end_code = code;
        self.has_ended_a_turn = true;

        let code = code.map(|code| self.turn_end_code(name, message, code));
        match actor {
            Actor::Client => code,
            Actor::Opponent => {
                self.relayed_code = code;
                None
            }
        }
    }

    fn turn_end_code(&self, name: &'static str, message: &BattleMessage, code: BattleCode) -> TurnEndCode {
        let progress = BattleProgress { long_gaps: self.long_gaps, turns: self.turns.counts() };
        TurnEndCode { name, dir: message.record.dir, citation: message.record.into(), code, progress }
    }
}
