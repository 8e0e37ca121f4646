//! The `files` export format: downloads laid out by host and path, as a static server wants them.
//!
//! The second pass only lists the responses that hold a part of each URL. Each file is then streamed from the store,
//! and named once all are written, since a name depends on which other files there are.

mod file_names;
mod join_byte_ranges;
mod ranges_by_file_version;
mod response_file_range;
mod summary;
mod write_downloaded_files;

pub(super) use summary::MirrorSummary;
pub(super) use write_downloaded_files::Mirror;
