//! What is wrong with a recording, how two differ, and what a protocol looks like. No I/O.
//!
//! All of it streams: memory follows the number of distinct shapes, sockets and faults, not of records.

mod checker;
mod compare;
mod example;
mod game_checks;
mod infer;
mod samples;
mod schema;
mod shapes;
mod suppress;
#[cfg(test)]
mod tests;
mod value_shape;

pub use checker::Checker;
pub use compare::ShapeComparer;
pub use schema::{SCHEMA_FILE_SUFFIX, Schema};
pub use shapes::RecordingShapes;
pub use suppress::{Baseline, IgnorePattern};

pub use self::game_checks::{CheckRun, DiffTolerance, GameChecks};
