//! Writes recordings as one HTML page that opens offline. `docs/report.md` is its manual.
//!
//! The page is the files in `page`, and blocks of JSON that hold the view models. The recordings are read twice. The
//! first pass checks them and collects their secrets, and the second scrubs each record before anything describes it.

mod battles;
mod calls;
mod checks_and_secrets_pass;
mod findings;
mod html;
mod options;
mod run;
mod unique_record_ids;

pub use options::{ReportOptions, ReportSummary};
pub use run::{Recordings, write};
