//! Ranks the actions that may have caused a desync, and looks for the usual reason why a client misses one.

use super::{
    mismatched_turn_evidence::{DisputedTurn, Divergence},
    missed_change_search::{Explanation, Omission, Search, affects_sums, is_play},
    wording::ActionWording,
};
use crate::{
    games::shadowverse::{
        board::{ActionSource, BoardEvent, Change},
        board_checksum::Part,
        result_and_state_codes::{FIELD, HAND},
    },
    model::RecordId,
};

/// Another explanation is listed if no more than this counts against it beyond what counts against the best.
const MAX_EXTRA_PENALTY: u32 = 9;

/// The most suspects that are listed beyond those of the best explanation.
const MAX_OTHER_SUSPECTS: usize = 4;

/// A sentence about one action.
pub(super) struct Statement {
    pub(super) record: RecordId,
    pub(super) text: String,
}

/// What the sums of a disputed turn say about its actions.
pub(super) struct Diagnosis {
    /// What the best explanation says was left out, in the order of the actions, since the first may cause the rest.
    pub(super) omissions: Vec<Statement>,
    /// What other explanations that fit nearly as well say, about other actions.
    pub(super) alternatives: Vec<Statement>,
    /// The plays whose push lacks a cost that may have changed, if that can account for the first omission.
    pub(super) unpriced_plays: Vec<Statement>,
    /// If the omissions leave sums unexplained, the other actions that change those sums.
    pub(super) related_actions: Vec<Statement>,
    /// The sums that the best explanation does not account for, each with its side.
    pub(super) missed_sums: Vec<(usize, Part)>,
    pub(super) divergence: Divergence,
}

struct Diagnoser<'a> {
    turn: &'a DisputedTurn,
    search: Search<'a>,
    players: [&'static str; 2],
}

impl Diagnosis {
    /// Explains a turn. `players` is what to call each side, and `turn_ends` how many were explained before this one.
    pub(super) fn of(turn: &DisputedTurn, players: [&'static str; 2], turn_ends: u32) -> Self {
        let diagnoser = Diagnoser { turn, search: Search::new(turn), players };
        let explanations = diagnoser.search.run();
        let best = &explanations[0];
        let sums = [0, 1].into_iter().flat_map(|side| Part::ALL.map(|part| (side, part)));
        let missed_sums: Vec<_> = sums.filter(|&(side, part)| best.fit.sums[side][part as usize].is_missed).collect();

        let omissions = diagnoser.describe_omissions(best);
        let mut listed: Vec<RecordId> = omissions.iter().map(|statement| statement.record).collect();
        let mut keep_new = |statements: Vec<Statement>| {
            let mut new = Vec::new();
            for statement in statements {
                if new.len() < MAX_OTHER_SUSPECTS && !listed.contains(&statement.record) {
                    listed.push(statement.record);
                    new.push(statement);
                }
            }
            new
        };
        let rivals = explanations[1..].iter().take_while(|rival| rival.penalty() <= best.penalty() + MAX_EXTRA_PENALTY);
        // An explanation that only adds to the best one is no rival.
        let rivals = rivals.filter(|rival| diagnoser.lacks_an_action_of(rival, best)).take(2 * MAX_OTHER_SUSPECTS);

        Self {
            alternatives: keep_new(rivals.flat_map(|rival| diagnoser.describe_omissions(rival)).collect()),
            related_actions: keep_new(diagnoser.related_actions(best, &missed_sums)),
            unpriced_plays: diagnoser.unpriced_plays(best),
            omissions,
            missed_sums,
            divergence: Divergence {
                boards: diagnoser.search.boards_after(best, turn.actions.len()),
                remainders: best.fit.remainders,
                turn_ends: turn_ends + 1,
            },
        }
    }

    /// Returns the records of all the suspects, the likeliest first.
    pub(super) fn suspects(&self) -> Vec<RecordId> {
        let mut records = Vec::new();
        let lists = [&self.omissions, &self.alternatives, &self.unpriced_plays, &self.related_actions];
        for statement in lists.into_iter().flatten() {
            if !records.contains(&statement.record) {
                records.push(statement.record);
            }
        }
        records
    }
}

impl Diagnoser<'_> {
    /// Words something about the action at `position`. Returns `None` if `words` does.
    fn state(
        &self,
        explanation: &Explanation,
        position: usize,
        words: impl FnOnce(&ActionWording) -> Option<String>,
    ) -> Option<Statement> {
        let action = &self.turn.actions[position];
        let board = &self.search.boards_after(explanation, position)[action.acting_side()];
        let text = words(&ActionWording { turn: self.turn, action, board, players: self.players })?;
        Some(Statement { record: action.record, text })
    }

    fn describe_omissions(&self, explanation: &Explanation) -> Vec<Statement> {
        let describe = |omission: &Omission| {
            self.state(explanation, omission.action, |wording| {
                let events = &wording.action.events[omission.events.clone()];
                let mut text = wording.describe_omission(events);
                if omission.is_whole(self.turn) && events.iter().filter(|event| affects_sums(event)).count() > 1 {
                    text += "; it applied none of that action";
                }
                Some(text)
            })
        };
        self.search.omitted(explanation).filter_map(describe).collect()
    }

    fn lacks_an_action_of(&self, rival: &Explanation, best: &Explanation) -> bool {
        self.search.omitted(best).any(|wanted| self.search.omitted(rival).all(|own| own.action != wanted.action))
    }

    /// Returns the plays up to the first omission whose cost may have changed, and whose push gave no cost. The client
    /// then charges the printed cost, and refuses that play or a later one for lack of PP.
    fn unpriced_plays(&self, best: &Explanation) -> Vec<Statement> {
        let Some(first) = self.search.omitted(best).next() else { return Vec::new() };
        if !is_play(&self.turn.actions[first.action]) {
            return Vec::new();
        }
        // An earlier play accounts only for one that is refused whole.
        let earliest = if first.is_whole(self.turn) { 0 } else { first.action };
        let plays = (earliest..=first.action).rev().filter(|&position| is_play(&self.turn.actions[position]));
        plays.filter_map(|position| self.state(best, position, |wording| self.describe_missing_cost(wording))).collect()
    }

    fn describe_missing_cost(&self, wording: &ActionWording) -> Option<String> {
        let (_, key) = wording.action.action?;
        let push = self.turn.counterparts(wording.action, ActionSource::Relayed).last()?;
        if push.changes_to(key).any(|change| matches!(change, Change::Price(_))) {
            return None;
        }
        let card = wording.board.card(key)?;
        let reason = match card.spellboost {
            _ if card.is_cost_altered => "whose cost had changed".into(),
            0 => return None,
            count => format!("spellboosted {count}×"),
        };
        let record = wording.action.record;
        Some(format!("#{record} plays {}, {reason}, and its push has no `cost`", wording.card_label(key)))
    }

    /// Returns the actions that change any of the `missed_sums`, those that change the most of them first.
    fn related_actions(&self, best: &Explanation, missed_sums: &[(usize, Part)]) -> Vec<Statement> {
        let mut ranked = Vec::new();
        for (position, action) in self.turn.actions.iter().enumerate() {
            let is_changed = |sum: &&(usize, Part)| action.events.iter().any(|event| changes_sum(event, **sum));
            let count = missed_sums.iter().filter(is_changed).count();
            if count > 0 {
                ranked.push((std::cmp::Reverse(count), action.action.is_none(), position));
            }
        }
        ranked.sort_unstable();
        let describe = |(_, _, position)| self.state(best, position, |wording| Some(wording.describe_action()));
        ranked.into_iter().filter_map(describe).collect()
    }
}

/// Returns whether an event changes, or may change, one of a side's sums.
fn changes_sum(event: &BoardEvent, (side, part): (usize, Part)) -> bool {
    // A card that is played may do to any follower what no order tells.
    if part == Part::Field && event.change == Change::Play {
        return true;
    }
    let passes = |zone| matches!(event.change, Change::Move { from, to } if from == Some(zone) || to == zone);
    let is_changed = match part {
        Part::Hand => passes(HAND),
        Part::Field => passes(FIELD) || (!event.card.is_leader() && !passes(HAND) && affects_sums(event)),
        Part::Totals => event.card.is_leader() || matches!(event.change, Change::Move { .. }),
    };
    event.card.side == side && is_changed
}
