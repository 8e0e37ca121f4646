//! What one connection's messages show of the battle that it is in, or is about to start.

use super::{
    client_board_history::ClientHistory,
    opponent_evidence::{BattleOpening, PlayerNumber},
    relay::seed_of,
};
use crate::{
    games::shadowverse::{battle_node::DEAL_MESSAGES, board::integer_field},
    model::{Dir, JsonRef, Record},
};

/// The link from a connection to its battle. A connection may carry several battles, one after another.
#[derive(Default)]
pub(super) struct ConnectionBattle {
    /// Whether a turn has started and the battle has not ended.
    pub(super) is_playing: bool,
    /// The player that this connection's turn messages belong to, from its first turn message on.
    pub(super) player: Option<PlayerNumber>,
    /// Whether the recording has anything that the client sent on this connection.
    pub(super) has_client_messages: bool,
    /// The opening messages that have come since the last turn message.
    pub(super) opening: BattleOpening,
    /// What those messages said about the cards.
    pub(super) opening_history: ClientHistory,
}

impl ConnectionBattle {
    pub(super) fn read(&mut self, record: &Record) {
        self.has_client_messages |= record.dir == Dir::Up;
        match (record.name.as_str(), record.dir) {
            ("Matched", Dir::Down) => {
                self.opening_history = ClientHistory::default();
                let seed = seed_of(record.node());
                self.opening = BattleOpening { matched_at: Some(record.time), seed, ..BattleOpening::default() };
            }
            ("Deal", Dir::Down) => {
                self.opening.shuffle_seeds = combined_shuffle_seeds(record.node());
                self.opening.is_dealt = true;
            }
            (name, Dir::Down) if DEAL_MESSAGES.contains(&name) => self.opening.is_dealt = true,
            ("TurnStart", _) => self.is_playing = true,
            ("BattleFinish" | "TurnEndFinal" | "Retire" | "End", _) => self.is_playing = false,
            _ => {}
        }
        if record.name == "Matched" || DEAL_MESSAGES.contains(&record.name.as_str()) {
            self.opening_history.add(record);
        }
    }
}

/// Combines the two shuffle seeds of a `Deal` into a number that is the same for both players.
fn combined_shuffle_seeds(deal: JsonRef) -> Option<i64> {
    Some(integer_field(deal, "idxChangeSeed")? ^ integer_field(deal, "oppoIdxChangeSeed")?)
}
