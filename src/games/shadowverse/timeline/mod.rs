//! Describes a Shadowverse battle in words: who plays, each message's turn, and what it does to the cards.

mod battle_builder;
mod board_view;
mod describe;
mod grouping;
mod link_pushes_to_actions;

pub(super) use battle_builder::build_battles;
pub(super) use describe::summarize_message;
