//! Other tools' captures, through the same decoders as live traffic.
//!
//! Each file becomes a `Feed` of steps in order of time; `formats` chooses its reader by content, and
//! `merge` plays all of them into one decoder.

mod detect;
mod exchange;
mod feed;
mod fixtures;
mod flows;
mod har;
mod input;
mod line_feed;
mod merge;
mod ndjson;
mod pcap;
mod peek_reader;
mod row_format;
mod saz;
mod sorter;

use std::{path::PathBuf, rc::Rc};

use anyhow::{Context, Result, ensure};

pub use self::row_format::{RowFormat, RowReader};
use self::{detect::Opener, pcap::KeyLog};
use crate::{decode::Games, model::RecordSink};

/// Whoever waits for an import.
pub trait ImportObserver {
    /// That many more bytes are to be read.
    fn add_total_bytes(&self, bytes: u64);

    fn advance(&self, bytes: u64);

    /// Something was left out, such as a file that is no capture, and the import goes on.
    fn warn(&self, message: &str);

    /// A part of a capture is broken or missing, so the session will lack traffic that was recorded. The import goes on.
    fn report_damage(&self, message: &str) {
        self.warn(message);
    }

    fn is_stopped(&self) -> bool;
}

/// Reads files and folders as one session, merged by time. After an error, the sink may hold a part of it.
pub fn import(
    paths: &[PathBuf],
    key_logs: &[PathBuf],
    games: &Games,
    watcher: Rc<dyn ImportObserver>,
    sink: &mut dyn RecordSink,
) -> Result<()> {
    // Merging keeps every file open.
    let _ = rlimit::increase_nofile_limit(1 << 16);
    let mut opener = Opener { games, keys: KeyLog::load(key_logs, &*watcher)?.into(), feeds: Vec::new() };
    for path in paths {
        opener.open(path, &watcher).with_context(|| format!("cannot import {}", path.display()))?;
    }
    let records = merge::play(opener.feeds, games, &*watcher, sink)?;
    ensure!(!watcher.is_stopped(), "interrupted; nothing was imported");
    let names: Vec<String> = paths.iter().map(|path| path.display().to_string()).collect();
    ensure!(records > 0, "there is no traffic to read in {}", names.join(", "));
    Ok(())
}
