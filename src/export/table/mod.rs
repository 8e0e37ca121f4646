//! Merges a list from many records into one table, for `extract`. `docs/extract.md` describes it.
//!
//! Every version of every row goes through a sort on disk, so a table may be larger than memory.

mod csv_output;
mod merge;
mod repeats;
mod rows;
mod run;
mod sorter;

pub use merge::Conflict;
pub use run::{TableFormat, TableOptions, TableSummary, extract_table};
