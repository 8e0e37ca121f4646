//! Searches for the fewest things that a client can have left out, for its board to have the sums that it sent.

use std::ops::Range;

use foldhash::HashSet;

use super::{checksum_fit_score::BoardFit, mismatched_turn_evidence::DisputedTurn};
use crate::games::shadowverse::{
    board::{ActionSource, Board, BoardEvent, BoardMessage, CardKey, Change, Tracking, other_side},
    play_action_type::ActionKind,
};

/// How many of the best explanations of each size are extended by one more omission.
const BEAM_WIDTH: usize = 16;

/// How many omissions are added at most, and how many are considered at all.
const MAX_ROUNDS: usize = 6;
const MAX_OMISSIONS: usize = 128;

/// How many events a search may replay in all, which bounds its time.
const MAX_REPLAYED_EVENTS: usize = 2_000_000;

// What counts against an explanation. A sum that it misses outweighs several omissions.
const MISSED_SUM_PENALTY: u32 = 60;
const OMISSION_PENALTY: u32 = 10;
/// For an omission that the client's own `Echo` shows.
const SHOWN_OMISSION_PENALTY: u32 = 5;
/// For an omission of something that the client's own `Echo` has.
const DENIED_OMISSION_PENALTY: u32 = 30;
/// For each further play that is refused after one was, since a client that lacks the PP for one lacks them for more.
const FURTHER_PLAY_PENALTY: u32 = 3;

/// An action, or a part of one, that the other client may not have applied.
#[derive(Clone)]
pub(super) struct Omission {
    /// The action's position in [`DisputedTurn::actions`].
    pub(super) action: usize,
    /// The positions of the events that are left out.
    pub(super) events: Range<usize>,
    penalty: u32,
}

/// Some omissions, and how well they account for the sums.
#[derive(Clone)]
pub(super) struct Explanation {
    /// Positions in [`Search::omissions`], rising, and so in the order of the actions.
    omissions: Vec<usize>,
    omission_penalty: u32,
    pub(super) fit: BoardFit,
}

pub(super) struct Search<'a> {
    turn: &'a DisputedTurn,
    omissions: Vec<Omission>,
}

impl Explanation {
    /// Returns how much counts against the explanation. The lowest is the likeliest.
    pub(super) fn penalty(&self) -> u32 {
        MISSED_SUM_PENALTY * self.fit.missed_count() + self.fit.distance(false) + self.omission_penalty
    }
}

impl Omission {
    pub(super) fn is_whole(&self, turn: &DisputedTurn) -> bool {
        self.events.len() == turn.actions[self.action].events.len()
    }
}

impl<'a> Search<'a> {
    pub(super) fn new(turn: &'a DisputedTurn) -> Self {
        let mut omissions: Vec<Omission> = (0..turn.actions.len()).flat_map(|at| omissions_of(turn, at)).collect();
        if omissions.len() > MAX_OMISSIONS {
            omissions.retain(|omission| omission.is_whole(turn));
        }
        Self { turn, omissions }
    }

    /// Returns the explanations that were tried, the likeliest first. One of them has no omission.
    pub(super) fn run(&self) -> Vec<Explanation> {
        let mut tried = vec![self.evaluate(Vec::new(), 0)];
        let mut beam = tried.clone();
        for refused in self.refused_plays() {
            tried.push(refused.clone());
            beam.push(refused);
        }

        let mut seen: HashSet<Vec<usize>> = tried.iter().map(|known| known.omissions.clone()).collect();
        let events: usize = self.turn.actions.iter().map(|action| action.events.len()).sum();
        let max_tries = MAX_REPLAYED_EVENTS / events.max(1);
        for _ in 0..MAX_ROUNDS {
            // An explanation is extended only if that could still come near the best.
            let limit = tried.iter().map(Explanation::penalty).min().unwrap_or_default() + OMISSION_PENALTY;
            let mut extended = Vec::new();
            for base in &beam {
                for (position, omission) in self.omissions.iter().enumerate() {
                    let penalty = base.omission_penalty + omission.penalty;
                    if penalty >= limit || self.omitted(base).any(|known| overlap(known, omission)) {
                        continue;
                    }
                    let mut omissions = base.omissions.clone();
                    omissions.insert(omissions.partition_point(|&known| known < position), position);
                    if seen.len() < max_tries && seen.insert(omissions.clone()) {
                        extended.push(self.evaluate(omissions, penalty));
                    }
                }
            }
            extended.sort_by_key(|explanation| explanation.penalty() + explanation.fit.distance(true));
            beam = extended.iter().take(BEAM_WIDTH).cloned().collect();
            tried.append(&mut extended);
        }
        tried.sort_by(|left, right| (left.penalty(), &left.omissions).cmp(&(right.penalty(), &right.omissions)));
        tried
    }

    pub(super) fn omitted(&self, explanation: &Explanation) -> impl Iterator<Item = &Omission> {
        explanation.omissions.iter().map(|&position| &self.omissions[position])
    }

    /// Returns each side's client's board after the first `action_count` actions, if `explanation` is right.
    pub(super) fn boards_after(&self, explanation: &Explanation, action_count: usize) -> [Board; 2] {
        self.replay(&explanation.omissions, action_count)
    }

    /// Returns, for each play, the explanation that it and all its player's later plays were refused.
    fn refused_plays(&self) -> Vec<Explanation> {
        let is_whole_play = |&position: &usize| {
            let omission = &self.omissions[position];
            let action = &self.turn.actions[omission.action];
            omission.is_whole(self.turn) && is_play(action) && action.acting_side() != self.turn.judging_side
        };
        let plays: Vec<usize> = (0..self.omissions.len()).filter(is_whole_play).collect();
        let further_penalty = |&position: &usize| match self.omissions[position].penalty {
            DENIED_OMISSION_PENALTY => DENIED_OMISSION_PENALTY,
            _ => FURTHER_PLAY_PENALTY,
        };
        let explanations = (0..plays.len()).map(|first| {
            let further: u32 = plays[first + 1..].iter().map(further_penalty).sum();
            self.evaluate(plays[first..].to_vec(), self.omissions[plays[first]].penalty + further)
        });
        explanations.collect()
    }

    fn evaluate(&self, omissions: Vec<usize>, omission_penalty: u32) -> Explanation {
        let fit = BoardFit::measure(self.turn, &self.replay(&omissions, self.turn.actions.len()));
        Explanation { omissions, omission_penalty, fit }
    }

    /// A client applies all of its own actions. Of the opponent's, it leaves out the `omissions`, and whatever needs a
    /// card that it has somewhere else.
    fn replay(&self, omissions: &[usize], action_count: usize) -> [Board; 2] {
        let mut boards = self.turn.start.clone();
        for (position, action) in self.turn.actions.iter().enumerate().take(action_count) {
            let actor = action.acting_side();
            let omitted = omissions.iter().map(|&at| &self.omissions[at]).filter(|known| known.action == position);
            let omitted: Vec<&BoardEvent> = omitted.flat_map(|known| &action.events[known.events.clone()]).collect();

            let targets = action.events.iter().filter(|event| event.change == Change::Engage).map(|event| event.card);
            let mut needed_cards = targets.chain(action.action.map(|(_, card)| card));
            let is_refused = needed_cards.any(|card| is_misplaced(&boards, card));
            for event in &action.events {
                let is_impossible = matches!(event.change, Change::Move { .. }) && is_misplaced(&boards, event.card);
                if !is_refused && !is_impossible && !omitted.contains(&event) {
                    boards[other_side(actor)].apply_event(action, *event, Tracking::All);
                }
                boards[actor].apply_event(action, *event, Tracking::All);
            }
        }
        boards
    }
}

/// Returns whether the two boards have a card in different zones.
fn is_misplaced(boards: &[Board; 2], key: CardKey) -> bool {
    let [first, second] = [0, 1].map(|client| boards[client].card(key).and_then(|card| card.zone));
    first != second
}

fn overlap(left: &Omission, right: &Omission) -> bool {
    left.action == right.action && left.events.start < right.events.end && right.events.start < left.events.end
}

pub(super) fn is_play(action: &BoardMessage) -> bool {
    action.action.is_some_and(|(action, _)| action.kind == ActionKind::Play)
}

/// Returns whether leaving out an event can change a sum.
pub(super) fn affects_sums(event: &BoardEvent) -> bool {
    match event.change {
        Change::Engage => !event.card.is_leader(),
        Change::Move { .. } | Change::Transform(_) | Change::Evolve | Change::AlterLife(_) | Change::AddMaxPp(_) => {
            true
        }
        _ => false,
    }
}

/// Returns what can be left out of the action at `position`: all of it, one of its orders, or one card of an order.
fn omissions_of(turn: &DisputedTurn, position: usize) -> Vec<Omission> {
    let action = &turn.actions[position];
    let mut ranges = Vec::new();
    let mut start = 0;
    for order in action.events.chunk_by(|left, right| left.change == right.change) {
        let end = start + order.len();
        if order.iter().any(affects_sums) {
            ranges.push(start..end);
            if order.len() > 1 {
                ranges.extend((start..end).map(|event| event..event + 1));
            }
        }
        start = end;
    }
    if !ranges.is_empty() {
        ranges.insert(0, 0..action.events.len());
        ranges.dedup();
    }

    let omissions = ranges.into_iter().map(|events| {
        let penalty = omission_penalty(turn, action, &action.events[events.clone()]);
        Omission { action: position, events, penalty }
    });
    omissions.collect()
}

/// Weighs the omission of `events` by what the judging client echoed, if the recording has its echoes.
fn omission_penalty(turn: &DisputedTurn, action: &BoardMessage, events: &[BoardEvent]) -> u32 {
    let has_echoes = turn.judge_messages.iter().any(|message| message.source == Some(ActionSource::Echoed));
    if !has_echoes || action.acting_side() == turn.judging_side {
        return OMISSION_PENALTY;
    }
    let echoes: Vec<&BoardMessage> = turn.counterparts(action, ActionSource::Echoed).collect();
    let ordered: Vec<&BoardEvent> =
        events.iter().filter(|event| affects_sums(event) && event.change != Change::Engage).collect();

    // A card may do the same thing twice in a turn, and then needs an echo for each time.
    let is_echoed = |event: &&BoardEvent| {
        let alike = turn.actions.iter().filter(|other| other.action == action.action && other.events.contains(event));
        echoes.iter().filter(|echo| echo.events.contains(event)).count() >= alike.count()
    };
    if ordered.iter().any(is_echoed) {
        DENIED_OMISSION_PENALTY
    } else if echoes.is_empty() || !ordered.is_empty() {
        SHOWN_OMISSION_PENALTY
    } else {
        OMISSION_PENALTY
    }
}
