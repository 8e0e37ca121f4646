//! What is wrong with a recording, how two differ, and what a protocol looks like. No I/O.
//!
//! All of it streams: memory follows the number of distinct shapes, sockets and faults, not of records.

mod checker;
mod compare;
mod example;
mod known;
mod shapes;
mod slot;
mod walk;

pub use checker::Checker;
pub use compare::Comparison;
pub use known::{Baseline, Ignore};
pub use shapes::Shapes;
