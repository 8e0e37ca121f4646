//! The `files` export format: downloads laid out by host and path, as a static server wants them.
//!
//! The second pass only lists the responses that hold a part of each URL. Each file is then streamed from the store,
//! and named once all are written, since a name depends on which other files there are.

mod assemble;
mod downloads;
mod file_names;
mod summary;
mod versions;
mod write;

pub(super) use summary::MirrorSummary;
pub(super) use write::Mirror;
