//! Analyses recordings, with no I/O: runs games' checks (`check`), compares the shapes of two recordings' messages
//! (`diff`, `coverage`), and describes a protocol (`schema`).
//!
//! A message's shape is the keys and types that its bodies have had, without their values. All of this streams: memory
//! follows the number of distinct shapes, sockets and faults, not of records.

mod call_matching;
mod checker;
mod compare;
mod coverage;
mod exact_path;
mod example;
mod game_checks;
mod id_detection;
mod infer;
mod message_diff;
mod number_range;
mod samples;
mod schema;
mod scrubbed_quotes;
mod shapes;
mod suppress;
#[cfg(test)]
mod tests;
mod value_changes;
mod value_diff;
mod value_findings;
mod value_shape;

pub use checker::Checker;
pub use compare::ShapeComparer;
pub use coverage::{Coverage, CoverageRow, CoverageState};
pub use exact_path::{ExactPath, UnusedPaths};
pub use game_checks::{CheckRun, DiffTolerance, GameChecks};
pub use id_detection::is_id;
pub use schema::{CSharpNamespace, SCHEMA_FILE_SUFFIX, Schema};
pub use shapes::RecordingShapes;
pub use suppress::{Baseline, IgnorePattern};
