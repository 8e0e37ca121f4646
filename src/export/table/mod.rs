//! Merges a list from many records into one table, for `extract`. `docs/extract.md` describes it.
//!
//! Every version of every row goes through a sort on disk, so a table may be larger than memory.

mod csv_output;
mod external_row_sort;
mod merge_row_versions;
mod rows_from_record;
mod run;
mod skip_duplicate_lists;

pub use merge_row_versions::Conflict;
pub use run::{TableFormat, TableOptions, TableSummary, extract_table};
