//! Writes stored records to files that other tools read. `docs/export.md` describes the formats.
//!
//! Sessions are read twice. The first pass collects their secrets and selects the records, and the second scrubs and
//! writes them. The output appears at its path only once it is whole.

mod fixture_wire_bytes;
pub mod fixtures;
mod fixtures_writer;
mod folder_writer;
mod format_writer_trait;
mod game_format_traits;
mod game_format_writer;
mod har;
mod large_payload;
mod mirror;
mod multi_section_file;
mod ndjson;
mod options;
mod request_response_pairing;
mod run;
mod scrub_and_write_pass;
mod select_whole_grpc_calls;
mod selection;
mod staging_folder;
mod summary;
mod table;
mod tcp_frame_reencryption;
mod tunnelled_host_filter;

pub use fixture_wire_bytes::WireForm;
pub use game_format_traits::{FileChunk, FileFormat, GameFormatWriter, GameFormats};
pub use options::{ExportFormat, ExportOptions};
pub use run::{records, sessions};
pub(crate) use scrub_and_write_pass::record_batches;
pub use summary::ExportSummary;
pub use table::{Conflict, TableFormat, TableOptions, TableSummary, extract_table};
pub(crate) use tunnelled_host_filter::TunnelFilter;
