//! Decides which live player takes each step of a two-player match, since the server chooses who goes first.
//!
//! If the server seats the players the other way round than the recording has them, each plays the other's recorded
//! moves, on its own socket and under its own account, until the match is over.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::step_selection::PlannedStep;
use crate::{
    decode::socketio::AckKey,
    model::{Kind, Record},
    replay::{MatchPart, Script, recorded_steps::ClientAction},
};

const NO_OPPONENT: &str = "the server gave the player the other turn, and the recording lacks the opponent's moves";
const SAME_TURN: &str = "the server gave both players the same turn";

/// The matches of a plan, and how the live server has seated each so far.
pub(super) struct Seating {
    matches: Vec<Match>,
    /// By position in the plan, how each step belongs to a match.
    roles: HashMap<usize, Role>,
    /// For each player who cannot play a match, the step that seated it there, and the reason.
    stopped_seats: HashMap<usize, (usize, &'static str)>,
}

/// One recorded match.
struct Match {
    /// Both players, or the only one that was recorded.
    sides: Vec<Side>,
    order: TurnOrder,
}

/// One recorded player of a match.
struct Side {
    seat: usize,
    /// What the recorded server told this player of who goes first.
    turn: i64,
    /// The position of the push that said so.
    seating_step: usize,
    /// The position of the player's last step of the match on a socket.
    last_socket_step: usize,
}

/// How the live server's order of turns compares with the recorded one.
#[derive(Clone, Copy, PartialEq)]
enum TurnOrder {
    Unknown,
    AsRecorded,
    Exchanged,
    /// The recorded moves cannot be played, for this reason.
    Unplayable(&'static str),
}

/// How a step belongs to the match with this number.
#[derive(Clone, Copy)]
enum Role {
    /// The push that tells the player who goes first.
    Seating(usize),
    /// A step that belongs to whoever has this side's turn.
    Move(usize),
    /// The closing of the player's own socket after the match.
    Leaving(usize),
}

impl Seating {
    pub(super) fn new(script: &Script, plan: &[PlannedStep]) -> Self {
        let mut seating =
            Self { matches: find_matches(script, plan), roles: HashMap::default(), stopped_seats: HashMap::default() };
        for (number, found) in seating.matches.iter().enumerate() {
            seating.roles.extend(found.sides.iter().map(|side| (side.seating_step, Role::Seating(number))));
        }

        let mut steps_by_seat = vec![Vec::new(); script.players.len()];
        for (position, planned) in plan.iter().enumerate() {
            steps_by_seat[planned.step.seat].push(position);
        }
        for number in 0..seating.matches.len() {
            seating.assign_moves(script, plan, number, &steps_by_seat);
        }
        seating
    }

    /// Returns the seat of the live player who takes a step of the recorded `seat`.
    pub(super) fn live_seat(&self, seat: usize, position: usize) -> usize {
        match self.roles.get(&position) {
            Some(&Role::Move(number)) => self.exchanged_with(number, seat).map_or(seat, |other| other.seat),
            _ => seat,
        }
    }

    /// Returns why the live server's seating keeps a step from being played, if it does. A player who cannot play a
    /// match never comes to its end, and so to nothing after it.
    pub(super) fn reason_to_skip(&self, seat: usize, position: usize) -> Option<&'static str> {
        let &(seating_step, why) = self.stopped_seats.get(&seat)?;
        (position > seating_step).then_some(why)
    }

    /// Whether a step must wait because the opponent's steps still use the socket that it needs. `remaining_steps`
    /// gives the steps that a seat has left.
    pub(super) fn awaits_opponent<'a>(
        &self,
        seat: usize,
        position: usize,
        remaining_steps: impl Fn(usize) -> &'a VecDeque<usize>,
    ) -> bool {
        let is_pending = |side: &Side, step| remaining_steps(side.seat).front().is_some_and(|&next| next <= step);
        match self.roles.get(&position) {
            Some(&Role::Move(number)) => {
                self.exchanged_with(number, seat).is_some_and(|other| is_pending(other, other.seating_step))
            }
            Some(&Role::Leaving(number)) => {
                self.exchanged_with(number, seat).is_some_and(|other| is_pending(other, other.last_socket_step))
            }
            _ => false,
        }
    }

    /// Takes note of what the live server sent for a step: `None` if nothing came.
    pub(super) fn on_push(&mut self, script: &Script, position: usize, live: Option<&Record>) {
        let Some(&Role::Seating(number)) = self.roles.get(&position) else { return };
        let current = &mut self.matches[number];
        let Some(side) = current.sides.iter().find(|side| side.seating_step == position) else { return };

        let told = match live.map(|live| script.adapter(live).match_part(live)) {
            Some(MatchPart::Seating(turn)) if turn == side.turn => TurnOrder::AsRecorded,
            Some(MatchPart::Seating(_)) if current.sides.len() == 1 => TurnOrder::Unplayable(NO_OPPONENT),
            Some(MatchPart::Seating(_)) => TurnOrder::Exchanged,
            // The player goes on without knowing, so the order can no longer change.
            _ if current.order == TurnOrder::Unknown => TurnOrder::AsRecorded,
            _ => current.order,
        };
        let agrees = current.order == TurnOrder::Unknown || current.order == told;
        current.order = if agrees { told } else { TurnOrder::Unplayable(SAME_TURN) };
        if let TurnOrder::Unplayable(why) = current.order {
            self.stopped_seats.extend(current.sides.iter().map(|side| (side.seat, (side.seating_step, why))));
        }
    }

    /// Returns the opponent of `seat` in a match, if the two have exchanged their moves.
    fn exchanged_with(&self, number: usize, seat: usize) -> Option<&Side> {
        let current = &self.matches[number];
        current.sides.iter().find(|side| side.seat != seat && current.order == TurnOrder::Exchanged)
    }

    /// Gives a role to the steps of one match's players, up to the next match of each.
    fn assign_moves(&mut self, script: &Script, plan: &[PlannedStep], number: usize, steps_by_seat: &[Vec<usize>]) {
        let mut later_steps: Vec<Vec<usize>> = Vec::new();
        for side in &self.matches[number].sides {
            let steps = &steps_by_seat[side.seat];
            let later = steps[steps.partition_point(|&position| position <= side.seating_step)..].iter().copied();
            let is_seating = |position: &usize| matches!(self.roles.get(position), Some(Role::Seating(_)));
            later_steps.push(later.take_while(|position| !is_seating(position)).collect());
        }

        // A player who left in mid-match has closed the opponent's socket, so the two cannot change back.
        let is_end = |&position: &usize| part_of(script, &plan[position]) == MatchPart::End;
        let both_see_the_end = later_steps.iter().all(|steps| steps.iter().any(is_end));

        for (side, steps) in self.matches[number].sides.iter_mut().zip(later_steps) {
            let mut moves = MoveFinder::default();
            for position in steps {
                let planned = &plan[position];
                let action = &planned.step.action;
                if moves.is_move(planned, part_of(script, planned)) {
                    self.roles.insert(position, Role::Move(number));
                    if action.socket().is_some() {
                        side.last_socket_step = position;
                    }
                } else if matches!(action, ClientAction::Close(_)) {
                    self.roles.insert(position, Role::Leaving(number));
                }
                moves.is_over |= both_see_the_end && is_end(&position);
            }
        }
    }
}

/// Tells which of a player's steps, after the push that seats it, belong to the match.
#[derive(Default)]
struct MoveFinder {
    is_over: bool,
    has_left: bool,
    /// The emits of the match that await their ack.
    unacked: Vec<AckKey>,
    is_latest_heartbeat_a_move: bool,
}

impl MoveFinder {
    fn is_move(&mut self, planned: &PlannedStep, part: MatchPart) -> bool {
        let record = &planned.step.record;
        match planned.step.action {
            // An answer comes on the socket that the question went out on.
            ClientAction::Receive(_) if record.kind == Kind::Ack => {
                let key = AckKey::of(record);
                self.unacked.extract_if(.., |emit| Some(&*emit) == key.as_ref()).count() > 0
            }
            ClientAction::Receive(_) if record.heartbeat => self.is_latest_heartbeat_a_move,
            ClientAction::Call(_) | ClientAction::InCall(_) => !self.is_over || part != MatchPart::Other,
            ClientAction::Open(_) | ClientAction::Close(_) => {
                self.has_left |= self.is_over;
                !self.is_over
            }
            ClientAction::Receive(_) => self.is_message_a_move(part),
            ClientAction::Send(_) => {
                let is_move = self.is_message_a_move(part);
                if record.heartbeat {
                    self.is_latest_heartbeat_a_move = is_move;
                }
                if is_move && record.expects_answer() {
                    self.unacked.extend(AckKey::of(record));
                }
                is_move
            }
        }
    }

    fn is_message_a_move(&self, part: MatchPart) -> bool {
        !self.is_over || (!self.has_left && part != MatchPart::Other)
    }
}

fn part_of(script: &Script, planned: &PlannedStep) -> MatchPart {
    script.adapter(&planned.step.record).match_part(&planned.step.record)
}

/// Finds the pushes that seat a player, and pairs those that seat two players against each other.
fn find_matches(script: &Script, plan: &[PlannedStep]) -> Vec<Match> {
    let mut matches: Vec<Match> = Vec::new();
    // By seat, the player's latest match and its id, while that has no second player.
    let mut waiting: Vec<(usize, usize, Option<&String>)> = Vec::new();

    for (position, planned) in plan.iter().enumerate() {
        let (ClientAction::Receive(socket), MatchPart::Seating(turn)) =
            (&planned.step.action, part_of(script, planned))
        else {
            continue;
        };
        let seat = planned.step.seat;
        let battle = script.open_step(*socket).record.battle.as_ref();
        let side = Side { seat, turn, seating_step: position, last_socket_step: position };

        waiting.retain(|&(waiting_seat, ..)| waiting_seat != seat);
        let opponent = waiting.iter().rposition(|&(_, number, their_battle)| {
            let may_be_same_battle = battle.is_none() || their_battle.is_none() || battle == their_battle;
            may_be_same_battle && matches[number].sides[0].turn != turn
        });
        if let Some(opponent) = opponent {
            let (_, number, _) = waiting.remove(opponent);
            matches[number].sides.push(side);
        } else {
            waiting.push((seat, matches.len(), battle));
            matches.push(Match { sides: vec![side], order: TurnOrder::Unknown });
        }
    }
    matches
}
