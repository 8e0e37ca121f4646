//! Describes records for people: one-line summaries, what a value means, and battles turn by turn.

pub mod battle;
pub mod board;
pub mod marks;
mod presenter;

pub use presenter::{Presenter, battles, is_battle_message, reveal_header, summary};
