//! Reads HTTP Archive (HAR) files, as browsers, Charles, Fiddler and mitmproxy write them, and Charles's own JSON
//! sessions.

pub(super) mod charles;
mod entry;
mod fields;
mod recover_body_bytes;
mod streaming_json_reader;

use anyhow::Result;

use self::{
    entry::{HarEntry, StartTimeMeaning},
    streaming_json_reader::HarScanner,
};
use super::{
    input_file::InputFile,
    message_to_feed,
    peek_reader::PeekReader,
    sort_by_time::{SortedFeed, StoredItems, TimeSorter},
};
use crate::{
    files,
    model::{ConnectionId, Time},
};

/// Whether a file that begins with `start` is a HAR file.
pub(super) fn is_har(start: &str) -> bool {
    let Some(after_brace) = start.strip_prefix('{') else { return false };
    let has_key = |key: &&str| start.contains(&format!("\"{key}\""));
    if after_brace.trim_start().starts_with("\"log\"") {
        return ["entries", "creator", "pages"].iter().any(has_key);
    }
    ["log", "entries", "startedDateTime"].iter().all(has_key)
}

/// Reads a whole HAR file, which begins with `start`. A damaged entry is reported, and reading resumes after it.
pub(super) fn read(input: &InputFile, start: &str) -> Result<SortedFeed> {
    let before_entries = start.split("\"entries\"").next().unwrap_or_default();
    let is_from_mitmproxy = before_entries.contains("\"mitmproxy");
    let mut reader = HarReader::new(input, EntryFormat::Har)?;
    if is_from_mitmproxy {
        reader.start_time_meaning = StartTimeMeaning::RequestSent;
    }
    while reader.scanner.enter_array("entries") {
        reader.read_entries()?;
    }
    reader.sorter.finish(input)
}

/// Reads a whole Charles JSON session, in the same way as [`read`].
pub(super) fn read_charles_session(input: &InputFile) -> Result<SortedFeed> {
    let mut reader = HarReader::new(input, EntryFormat::Charles)?;
    while reader.scanner.consume_if(b'[') {
        reader.read_entries()?;
    }
    reader.sorter.finish(input)
}

/// Whose names the fields of a file's entries have.
#[derive(Clone, Copy, PartialEq)]
enum EntryFormat {
    Har,
    Charles,
}

/// Stores the items of each entry of one HAR file in a sorter.
struct HarReader<'a> {
    input: &'a InputFile,
    format: EntryFormat,
    scanner: HarScanner,
    sorter: TimeSorter,
    start_time_meaning: StartTimeMeaning,
    /// The number of the current entry. Each is a connection of its own, since those that share one may be multiplexed.
    entry_number: ConnectionId,
    /// The last time that was read, which anything without a time gets.
    latest_time: Time,
}

/// The outcome of a step on one entry. The outer error is the sorter's, and ends the import. The inner error is damage
/// in the entry.
type EntryOutcome = Result<Result<(), String>>;

impl<'a> HarReader<'a> {
    fn new(input: &'a InputFile, format: EntryFormat) -> Result<Self> {
        Ok(Self {
            input,
            format,
            scanner: HarScanner::new(PeekReader::new(files::text_reader(input.reader_for_sorting()?))),
            sorter: TimeSorter::new(),
            start_time_meaning: StartTimeMeaning::Queued,
            entry_number: 0,
            latest_time: Time::default(),
        })
    }

    /// Reads the rest of an `entries` array.
    fn read_entries(&mut self) -> Result<()> {
        loop {
            self.scanner.consume_if(b',');
            if self.scanner.consume_if(b']') {
                return Ok(());
            }
            self.entry_number += 1;
            let label = format!("entry {} at {}", self.entry_number, self.scanner.position());

            let mut entry = HarEntry::default();
            let mut websocket_messages = Vec::new();
            let scanned = self.scan_entry(&mut entry, &mut websocket_messages)?;
            if self.format == EntryFormat::Charles {
                if charles::is_websocket(&entry) {
                    self.input
                        .report_damage(format_args!("{label}: kept in part: its WebSocket messages are not read"));
                }
                entry = charles::to_har_entry(&entry);
            }
            let stored = self.store_entry(&entry, websocket_messages)?;
            match (&scanned, stored) {
                (Ok(()), Ok(())) => {}
                (Err(why), Ok(())) => self.input.report_damage(format_args!("{label}: kept in part: {why}")),
                (Err(why), Err(_)) => self.input.report_left_out(label, why),
                (Ok(()), Err(why)) => self.input.report_left_out(label, why),
            }
            if scanned.is_err() && !self.scanner.skip_to_next_entry() {
                return Ok(());
            }
        }
    }

    /// Reads an entry's fields into `entry`. WebSocket messages go straight to the sorter, so that a long-lived socket
    /// takes no more memory than a short one.
    fn scan_entry(&mut self, entry: &mut HarEntry, websocket_messages: &mut Vec<StoredItems>) -> EntryOutcome {
        let mut next_key = self.scanner.enter_entry();
        loop {
            let key = match next_key {
                Ok(Some(key)) => key,
                Ok(None) => return Ok(Ok(())),
                Err(why) => return Ok(Err(why)),
            };
            let scanned = if key == "_webSocketMessages" && self.scanner.consume_if(b'[') {
                self.scan_websocket_messages(websocket_messages)?
            } else {
                self.scan_field(&key, entry)
            };
            if scanned.is_err() {
                return Ok(scanned);
            }
            next_key = self.scanner.next_key();
        }
    }

    /// Reads the value of the field `key`, and adds it to `entry` if it is one of those that are used.
    fn scan_field(&mut self, key: &str, entry: &mut HarEntry) -> Result<(), String> {
        let value = self.scanner.read_value()?;
        let used_fields = match self.format {
            EntryFormat::Har => entry::USED_FIELDS,
            EntryFormat::Charles => charles::USED_FIELDS,
        };
        if let Some(used) = used_fields.iter().find(|&&used| used == key) {
            entry.set_field(used, value);
        }
        Ok(())
    }

    /// Reads the rest of a `_webSocketMessages` array, and stores each message.
    fn scan_websocket_messages(&mut self, stored: &mut Vec<StoredItems>) -> EntryOutcome {
        while !self.scanner.consume_if(b']') {
            let position = self.scanner.position();
            let value = match self.scanner.read_value() {
                Ok(value) => value,
                Err(why) => return Ok(Err(why)),
            };
            match entry::parse_websocket_message(value.node()) {
                Ok(saved) => {
                    let time = saved.time.unwrap_or(self.latest_time);
                    self.latest_time = time;
                    let item = message_to_feed::websocket_message(self.entry_number, time, saved.dir, saved.message);
                    stored.push(self.sorter.store(&[item])?);
                }
                Err(why) => self.input.report_left_out(format_args!("the message at {position}"), why),
            }
            self.scanner.consume_if(b',');
        }
        Ok(Ok(()))
    }

    /// Stores an entry's request and response, and schedules them with its WebSocket messages.
    fn store_entry(&mut self, entry: &HarEntry, websocket_messages: Vec<StoredItems>) -> EntryOutcome {
        let conn = self.entry_number;
        let start_time = entry.start_time().unwrap_or(self.latest_time);
        self.latest_time = start_time;
        let request = match entry.request_items(conn, start_time) {
            Ok(items) => self.sorter.store(&items)?,
            Err(why) => return Ok(Err(why)),
        };

        let mut response_time = entry.response_time(start_time, self.start_time_meaning);
        // Browsers give a WebSocket's whole life as the time that its handshake took.
        if let Some(first_message) = websocket_messages.first() {
            let latest_nanos = first_message.due_nanos().max(start_time.nanos());
            if response_time.nanos() > latest_nanos {
                response_time = start_time.with_nanos(latest_nanos);
            }
        }
        let response = self.sorter.store(&entry.response_items(conn, response_time))?;

        let close = self.sorter.store(&[message_to_feed::untimed_close(conn)])?;
        self.sorter.schedule([request, response].into_iter().chain(websocket_messages).chain([close]));
        Ok(Ok(()))
    }
}
