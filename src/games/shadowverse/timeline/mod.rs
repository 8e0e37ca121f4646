//! Describes a Shadowverse battle in words: who plays, each message's turn, and what it does to the cards.
//!
//! A recording may hold both clients, one of them, or only what the server pushed. One action can therefore appear
//! up to three times: sent, relayed and echoed. Each is described, but only the most complete one moves the cards.

mod battle_builder;
mod card_tracker;
mod describe;
mod grouping;
mod message;

pub(super) use battle_builder::build_battles;
pub(super) use describe::summarize_message;
