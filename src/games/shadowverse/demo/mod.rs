//! The recording that `shadowtap demo` plays: two made-up players log in, meet in a room and fight a battle.

mod battle;
mod builder;
mod players;
mod scenario;

pub use self::{builder::API_BASE_PATH, scenario::recording};
