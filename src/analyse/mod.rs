//! What is wrong with a recording, how two differ, and what a protocol looks like. No I/O.
//!
//! All of it streams: memory follows the number of distinct shapes, sockets and faults, not of records.

mod checker;
mod compare;
mod example;
mod game_checks;
mod known;
mod samples;
mod schema;
mod shapes;
mod slot;
#[cfg(test)]
mod tests;
mod walk;

pub use checker::Checker;
pub use compare::Comparison;
pub use known::{Baseline, Ignore};
pub use schema::{SUFFIX, Schema};
pub use shapes::Shapes;

pub use self::game_checks::{Checks, Leeway, Referee};
