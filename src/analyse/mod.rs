//! Analyses recordings, with no I/O: runs games' checks (`check`), compares the shapes of two recordings' messages
//! (`diff`, `coverage`), and describes a protocol (`schema`).
//!
//! A message's shape is the keys and types that its bodies have had, without their values. All of this streams: memory
//! follows the number of distinct shapes, sockets and faults, not of records.

mod call_matching;
mod compare_recordings;
mod compared_values_path;
mod coverage;
mod game_check_runner;
mod game_checks_trait;
mod id_detection;
mod ignored_findings;
mod message_shape_diff;
mod observed_number_types;
mod quotable_records;
mod schema;
mod scrubbed_quotes;
mod secret_scan_sample;
mod shape_inference;
mod shapes_by_message;
#[cfg(test)]
mod tests;
mod value_diff;
mod value_diffs_by_path;
mod value_findings;
mod value_shape;

pub use compare_recordings::ShapeComparer;
pub use compared_values_path::{ExactPath, UnusedPaths};
pub use coverage::{Coverage, CoverageRow, CoverageState};
pub use game_check_runner::Checker;
pub use game_checks_trait::{CheckRun, DiffTolerance, GameChecks};
pub use id_detection::is_id;
pub use ignored_findings::{Baseline, IgnorePattern};
pub use schema::{CSharpNamespace, SCHEMA_FILE_SUFFIX, Schema};
pub use shapes_by_message::RecordingShapes;
