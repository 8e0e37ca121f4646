//! The `desync` rule: compares the two clients' codes for a turn end, and traces a difference to the actions behind it.
//!
//! The actions since the clients last agreed are replayed on a board for each client, with some of them left out of the
//! board of the client that only watched. The omissions that give the sums which the clients sent are the suspects.

mod checksum_fit_score;
mod compare_board_checksums;
mod mismatched_turn_evidence;
mod missed_change_search;
mod rank_suspect_actions;
mod wording;

pub(super) use self::{
    compare_board_checksums::{DESYNC, TurnEndComparison},
    mismatched_turn_evidence::Divergence,
};
