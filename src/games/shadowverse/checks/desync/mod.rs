//! The `desync` rule: compares the two clients' codes for a turn end, and traces a difference to the actions behind it.
//!
//! The actions since the clients last agreed are replayed on a board for each client, with some of them left out of the
//! board of the client that only watched. The omissions that give the sums which the clients sent are the suspects.

mod comparison;
mod disputed_turn;
mod search;
mod sum_fit;
mod suspects;
mod wording;

pub(super) use self::{
    comparison::{DESYNC, TurnEndComparison},
    disputed_turn::Divergence,
};
