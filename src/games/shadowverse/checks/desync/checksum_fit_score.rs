//! Measures how well two clients' supposed boards account for the differences between the sums that they sent.
//!
//! Only differences are used, so a number that both boards have wrong, such as the size of a deck, does no harm.

use super::mismatched_turn_evidence::{DisputedTurn, Sums};
use crate::games::shadowverse::{
    board::{Board, CardKey},
    result_and_state_codes::FIELD,
};

/// No message gives a follower's attack or life. Over a full field they add less than this to its sum.
const MAX_STATS_SUM: i64 = 2000;

/// What the attack and life of an average follower add to the field's sum, for each step of its position.
const TYPICAL_STATS: i64 = 15;

/// What an evolution usually adds for each step of the position: 2 attack, which count twice, and 2 life, thrice.
const EVOLUTION_STATS: i64 = 10;

/// What one point of a follower's life counts for.
const LIFE_WEIGHT: i64 = 3;

/// The most that [`SumFit::distance`] can be.
const MAX_DISTANCE: u32 = 30;

/// How well one sum is accounted for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SumFit {
    pub(super) is_missed: bool,
    /// How far off a missed sum is, or how unusual the followers must be for a field's sum to fit. 0 is best.
    pub(super) distance: u32,
}

/// How well all six sums are accounted for.
#[derive(Clone, Copy)]
pub(super) struct BoardFit {
    /// By side, and then in the order of the sums in a code.
    pub(super) sums: [[SumFit; 3]; 2],
    pub(super) remainders: Sums,
}

/// What a card adds to the field's sum, as far as the messages tell.
#[derive(Clone, Copy, PartialEq)]
struct FieldCard {
    index: i64,
    id: Option<i64>,
    is_evolved: bool,
    engagements: u32,
}

impl BoardFit {
    pub(super) fn measure(turn: &DisputedTurn, boards: &[Board; 2]) -> Self {
        let mut remainders = turn.differences;
        let sums = [0, 1].map(|side| {
            let [first, second] = [&boards[0].sides[side], &boards[1].sides[side]];
            let fields = [0, 1].map(|client| field_cards(turn, &boards[client], side));
            let explained = [
                first.totals_sum() - second.totals_sum(),
                first.hand_sum() - second.hand_sum(),
                known_field_sum(&fields[0]) - known_field_sum(&fields[1]),
            ];
            let fits: [&dyn Fn(i64) -> SumFit; 3] = [&exact_fit, &exact_fit, &|left| field_fit(&fields, left)];

            [0, 1, 2].map(|part| {
                let remainder = turn.differences[side][part].saturating_sub(explained[part]);
                remainders[side][part] = remainder;
                fits[part](remainder).min(fits[part](remainder.saturating_sub(turn.earlier_remainders[side][part])))
            })
        });
        Self { sums, remainders }
    }

    pub(super) fn missed_count(&self) -> u32 {
        self.sums.as_flattened().iter().map(|sum| u32::from(sum.is_missed)).sum()
    }

    /// Returns the total distance of the sums for which `is_missed` is as given.
    pub(super) fn distance(&self, is_missed: bool) -> u32 {
        self.sums.as_flattened().iter().filter(|sum| sum.is_missed == is_missed).map(|sum| sum.distance).sum()
    }
}

impl SumFit {
    fn new(is_missed: bool, distance: u64) -> Self {
        Self { is_missed, distance: distance.min(MAX_DISTANCE.into()) as u32 }
    }
}

fn exact_fit(remainder: i64) -> SumFit {
    SumFit::new(remainder != 0, remainder.unsigned_abs())
}

fn field_cards(turn: &DisputedTurn, board: &Board, side: usize) -> Vec<FieldCard> {
    let cards = board.sides[side].cards_in(FIELD).into_iter().map(|card| FieldCard {
        index: card.index,
        id: turn.card_id(board, CardKey { side, index: card.index }),
        is_evolved: card.is_evolved,
        engagements: card.engagements,
    });
    cards.collect()
}

/// Returns the part of a field's sum that does not depend on attack and life.
fn known_field_sum(field: &[FieldCard]) -> i64 {
    field.iter().zip(1..).map(|(card, position)| card.id.unwrap_or_default() + position * card.index).sum()
}

/// Judges whether attack and life alone can account for what `remainder` is left of the difference in a field's sum.
fn field_fit([first, second]: &[Vec<FieldCard>; 2], remainder: i64) -> SumFit {
    let is_small = remainder.unsigned_abs() < MAX_STATS_SUM as u64;
    if first == second {
        return SumFit::new(remainder != 0, if is_small { 0 } else { u64::MAX });
    }

    let is_unknown_in = |field: &[FieldCard], other: &[FieldCard]| {
        field.iter().any(|card| card.id.is_none() && other.iter().all(|known| known.index != card.index))
    };
    if !is_small {
        // A card whose id nobody was told may account for any large remainder on its client's side.
        let has_unknown_card = if remainder > 0 { is_unknown_in(first, second) } else { is_unknown_in(second, first) };
        return SumFit::new(!has_unknown_card, u64::MAX);
    }

    let identities = |field: &[FieldCard]| field.iter().map(|card| (card.index, card.id)).collect::<Vec<_>>();
    if identities(first) != identities(second) {
        let positions = |field: &[FieldCard]| (1..=field.len() as i64).sum::<i64>();
        let expected = TYPICAL_STATS * (positions(first) - positions(second));
        return SumFit::new(false, remainder.abs_diff(expected) / TYPICAL_STATS as u64);
    }

    let mut differing = first.iter().zip(second).zip(1..).filter(|((left, right), _)| left != right);
    match (differing.next(), differing.next()) {
        (Some(((left, right), position)), None) => one_follower_fit(left, right, position, remainder),
        _ => SumFit::new(false, 4),
    }
}

/// Judges `remainder` for two fields that differ only in what was done to the follower at `position`.
fn one_follower_fit(first: &FieldCard, second: &FieldCard, position: i64, remainder: i64) -> SumFit {
    if remainder % position != 0 {
        return SumFit::new(true, 0);
    }
    let stats = remainder / position;
    if first.is_evolved != second.is_evolved {
        let gain = if first.is_evolved { stats } else { -stats };
        return SumFit::new(gain <= 0, gain.abs_diff(EVOLUTION_STATS).min(3));
    }

    // What a fight or a spell most often does to a follower is damage.
    let gain = if first.engagements > second.engagements { stats } else { -stats };
    let is_damage = gain < 0 && gain % LIFE_WEIGHT == 0;
    SumFit::new(false, if is_damage { 0 } else { 4 })
}
