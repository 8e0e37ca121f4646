//! What is known of one card in a battle.

use crate::model::RecordId;

/// One card. What no message has said is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Card {
    pub(crate) index: i64,
    /// The card's id as each side's client knows it. The two differ if the server revealed the wrong card.
    pub(crate) ids: [Option<i64>; 2],
    /// The message that last gave the owner's client the id.
    pub(super) identified_by: RecordId,
    pub(crate) zone: Option<i64>,
    /// Orders the cards of a zone: one that came later has a higher number.
    pub(super) arrival: i64,
    pub(crate) cost: Option<i64>,
    /// Whether an effect has changed the card's cost.
    pub(crate) is_cost_altered: bool,
    /// How often the card was spellboosted. Every card in the hand is, even one on which that has no effect.
    pub(crate) spellboost: i64,
    pub(crate) is_evolved: bool,
    /// How often the card has fought or been targeted since it came to its zone.
    pub(crate) engagements: u32,
}

impl Card {
    /// Returns the card's id as the client of `side` knows it, or else as the other client does.
    pub(crate) fn id_for(&self, side: usize) -> Option<i64> {
        self.ids[side].or(self.ids[1 - side])
    }
}
