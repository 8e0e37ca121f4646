//! Tracks the cards and counters of a battle, for the battle view, the analysis of a desync and the relay audit.
//!
//! A message is first read into [`BoardEvent`]s, which a [`Board`] then applies. The board does not know the game's
//! cards or rules: it has only what the traffic says, and the few numbers with which every battle starts.

mod card;
mod event;
mod fields;
mod message;
mod read_message;
mod side;
mod sources;
#[cfg(test)]
mod tests;
mod tracker;

pub(crate) use self::{
    card::Card,
    event::{Alteration, BoardEvent, CardKey, Change},
    fields::{array_field, cards_named_by, integer_field, owner_side, targets},
    message::{ActionSource, SidedMessage, other_side},
    read_message::{BoardMessage, PLACEHOLDER_CARD_IDS},
    side::{Certainty, Side},
    sources::BestSources,
    tracker::{Board, DealtCard, Tracking},
};
