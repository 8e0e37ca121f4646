//! Imports other tools' capture files, through the same decoders as live traffic.
//!
//! `detect` chooses each file's reader by its content. The reader is a `Feed` of what happened on the file's
//! connections, in order of time, and `merge` passes the items of all feeds to one decoder.

mod detect;
mod fixtures;
mod game_row_format_traits;
mod har;
mod input_file;
mod merge_feeds_by_time;
mod message_to_feed;
mod mitmproxy;
mod ndjson;
mod pcap;
mod peek_reader;
mod progress_observer;
mod record_per_line_feed;
mod saz;
mod sort_by_time;
mod traffic_event_feed;

use std::{path::PathBuf, rc::Rc};

use anyhow::{Context, Result, ensure};

use self::{detect::FeedOpener, pcap::KeyLog};
pub use self::{
    game_row_format_traits::{RowFormat, RowReader},
    progress_observer::ImportObserver,
};
use crate::{decode::Games, model::RecordSink};

/// The limit on open files that is asked for, since merging keeps every file open.
const OPEN_FILE_LIMIT: u64 = 1 << 16;

/// Reads capture files and folders into `sink` as one session, merged by time. `key_logs` are files of TLS secrets for
/// packet captures. After an error, the sink may hold a part of the session.
pub fn import(
    paths: &[PathBuf],
    key_logs: &[PathBuf],
    games: &Games,
    observer: Rc<dyn ImportObserver>,
    sink: &mut dyn RecordSink,
) -> Result<()> {
    let _ = rlimit::increase_nofile_limit(OPEN_FILE_LIMIT);
    let mut opener = FeedOpener::new(games, KeyLog::load(key_logs, &*observer)?, observer.clone());
    for path in paths {
        opener.open_named_path(path).with_context(|| format!("cannot import {}", path.display()))?;
    }

    let traffic_items = merge_feeds_by_time::decode_feeds(opener.into_feeds(), games, &*observer, sink)?;
    ensure!(!observer.is_stopped(), "interrupted; nothing was imported");
    let names: Vec<String> = paths.iter().map(|path| path.display().to_string()).collect();
    ensure!(traffic_items > 0, "there is no traffic to read in {}", names.join(", "));
    Ok(())
}
