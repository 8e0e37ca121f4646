//! Writes stored records to files that other tools read. `docs/export.md` describes the formats.
//!
//! Sessions are read twice. The first pass collects their secrets and selects the records, and the second scrubs and
//! writes them. The output appears at its path only once it is whole.

mod exchange;
pub mod fixtures;
mod fixtures_writer;
mod folder_writer;
mod game_format;
mod game_output;
mod grpc_selection;
mod har;
mod large_payload;
mod mirror;
mod ndjson;
mod options;
mod run;
mod selection;
mod spool;
mod staging;
mod stream_encryption;
mod summary;
mod table;
mod tunnel_filter;
mod wire_form;
mod write_pass;
mod writer;

pub use game_format::{FileChunk, FileFormat, GameFormatWriter, GameFormats};
pub use options::{ExportFormat, ExportOptions};
pub use run::{records, sessions};
pub use summary::ExportSummary;
pub use table::{Conflict, TableFormat, TableOptions, TableSummary, extract_table};
pub(crate) use tunnel_filter::TunnelFilter;
pub use wire_form::WireForm;
pub(crate) use write_pass::record_batches;
