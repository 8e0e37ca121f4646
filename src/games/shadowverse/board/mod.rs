//! Tracks the cards and counters of a battle, for the battle view, the analysis of a desync and the relay audit.
//!
//! A message is first read into [`BoardEvent`]s, which a [`Board`] then applies. The board does not know the game's
//! cards or rules: it has only what the traffic says, and the few numbers with which every battle starts.

mod authoritative_message_choice;
mod card;
mod card_fields;
mod event;
mod message_to_events;
mod message_with_side;
mod side;
#[cfg(test)]
mod tests;
mod tracker;

pub(crate) use self::{
    authoritative_message_choice::BestSources,
    card::Card,
    card_fields::{array_field, cards_named_by, integer_field, owner_side, targets},
    event::{Alteration, BoardEvent, CardKey, Change},
    message_to_events::{BoardMessage, PLACEHOLDER_CARD_IDS},
    message_with_side::{ActionSource, SidedMessage, other_side},
    side::{Certainty, Side},
    tracker::{Board, DealtCard, Tracking},
};
