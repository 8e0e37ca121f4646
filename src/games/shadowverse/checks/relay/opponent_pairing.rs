//! Decides whether two seats are the two sides of one battle.
//!
//! No single fact is proof. A room keeps its id through rematches, some servers always give one seed, files that were
//! scrubbed apart have unrelated ids, and the fault to be found may be that the two players got different seeds.

use std::time::Duration;

use super::{super::opponent_evidence::equal_or_unknown, player_message_state::Seat};

/// The two clients of a battle get `Matched` within this time of each other, if their clocks are set.
const MAX_START_DIFFERENCE: Duration = Duration::from_secs(60);

/// Why two seats are taken for opponents, from the surest reason to the least sure.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Evidence {
    /// They were given the same seeds at the same time.
    SeedsAndTime,
    /// They were given the same seeds, by clocks or with ids that differ.
    Seeds,
    /// They are in the same room at the same time.
    Room,
    /// They follow each other in a file of pushes, which has no ids.
    SameFile,
}

/// Returns the best evidence that `seat` and the earlier or later `other` are opponents, or `None` if there is none.
pub(super) fn evidence(seat: &Seat, other: &Seat) -> Option<Evidence> {
    let is_same_file = seat.key.recording == other.key.recording;
    if (is_same_file && seat.conn == other.conn) || is_same_player(seat, other) {
        return None;
    }

    let start_difference = seat.began_at.since(other.began_at).max(other.began_at.since(seat.began_at));
    let is_same_time = start_difference < MAX_START_DIFFERENCE;
    let has_same_id = both_equal(seat.key.battle_id_hash, other.key.battle_id_hash);
    let may_share_id = equal_or_unknown(seat.key.battle_id_hash, other.key.battle_id_hash);
    let are_both_running = !seat.is_finished() && !other.is_finished();

    let own = &seat.opening;
    let theirs = &other.opening;
    let has_same_seeds = both_equal(own.seed, theirs.seed) || are_mirrored(own.shuffle_seeds, theirs.shuffle_seeds);
    if has_same_seeds && is_same_time && may_share_id && are_both_running {
        return Some(Evidence::SeedsAndTime);
    }
    if has_same_seeds && (has_same_id || !is_same_file || (is_same_time && are_both_running)) {
        return Some(Evidence::Seeds);
    }
    if !are_both_running {
        return None;
    }

    let has_no_other_seed = equal_or_unknown(own.seed, theirs.seed);
    let have_met = is_same_time && (is_same_file || are_mirrored(own.name_hashes, theirs.name_hashes));
    if has_same_id && (has_no_other_seed || have_met) {
        return Some(Evidence::Room);
    }
    let has_only_pushes = !seat.has_client_messages && !other.has_client_messages;
    let are_both_opening = own.is_dealt && theirs.is_dealt && !other.has_turns();
    if is_same_file && has_only_pushes && may_share_id && are_both_opening {
        return Some(Evidence::SameFile);
    }
    None
}

/// Returns whether the seats may be one player's: two recordings of its battle, or a battle and its rematch.
fn is_same_player(seat: &Seat, other: &Seat) -> bool {
    if seat.key.recording == other.key.recording {
        // Two copies of one installation claim one account, but then they are connected at the same time.
        let overlap = !seat.is_closed && !other.is_closed && !seat.is_finished() && !other.is_finished();
        let have_other_decks = both_differ(seat.opening.deck_hash(), other.opening.deck_hash());
        if both_equal(seat.key.account_hash, other.key.account_hash) {
            let are_told_apart = have_other_decks || both_differ(seat.opening.turn_state, other.opening.turn_state);
            return !overlap || !are_told_apart || (seat.has_turns() && other.has_turns());
        }
        if both_differ(seat.key.account_hash, other.key.account_hash) {
            return false;
        }
    }
    if both_differ(seat.goes_first(), other.goes_first())
        || both_differ(seat.opening.deck_hash(), other.opening.deck_hash())
    {
        return false;
    }
    // Seats that are recorded from their deals are told apart at a later message, once it is known who begins.
    let starts_midway = |seat: &Seat| seat.has_turns() && !seat.opening.is_dealt;
    let has_only_pushes = !seat.has_client_messages && !other.has_client_messages;
    let is_file_of_pushes = has_only_pushes && seat.key.recording == other.key.recording;
    !starts_midway(seat) && !starts_midway(other) && !is_file_of_pushes
}

fn both_equal<T: PartialEq>(left: Option<T>, right: Option<T>) -> bool {
    left.is_some() && left == right
}

fn both_differ<T: PartialEq>(left: Option<T>, right: Option<T>) -> bool {
    !equal_or_unknown(left, right)
}

/// Returns whether each seat's own value is what the other has for its opponent.
fn are_mirrored<T: PartialEq>(left: Option<[T; 2]>, right: Option<[T; 2]>) -> bool {
    both_equal(left, right.map(|[own, opponents]| [opponents, own]))
}
