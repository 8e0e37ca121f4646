//! Reads Fiddler's session archives (SAZ).
//!
//! A SAZ file is a zip. For each of Fiddler's sessions it has `raw/N_c.txt` (the request as it was on the wire),
//! `N_s.txt` (the response), `N_m.xml` (times and flags) and `N_w.txt` (WebSocket frames).

use std::{collections::BTreeMap, io::Read};

use anyhow::Result;
use bytes::Bytes;

use super::{
    input_file::InputFile,
    message_to_feed::{self, MAX_ENTRY_BYTES},
    peek_reader::PeekReader,
    sort_by_time::{SortedFeed, StoredItems, TimeSorter},
    traffic_event_feed::FeedItem,
};
use crate::{
    files,
    model::{ConnectionId, Dir, HttpHead, Time, limits::MAX_HEAD_BYTES},
    wire::{self, Conversation, Event, Origin},
};

/// The bit of a session's `BitFlags` that says that it came through TLS.
const HTTPS_FLAG: u32 = 1;

/// The headers that give the length of a WebSocket frame in `N_w.txt`, and so its direction.
const FRAME_LENGTH_HEADERS: [(Dir, &str); 2] = [(Dir::Up, "Request-Length"), (Dir::Down, "Response-Length")];

/// Which of a Fiddler session's files a member of the archive is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SazPart {
    Request,
    Metadata,
    Response,
    WebSocketFrames,
}

/// Parses a member's name into its session's number and its part. Returns `None` for any other member.
fn parse_member_name(member: &InputFile) -> Option<(ConnectionId, SazPart)> {
    let (_, file_name) = member.name.rsplit_once("/raw/")?;
    let (number, suffix) = file_name.split_once('_')?;
    let part = match suffix {
        "c.txt" => SazPart::Request,
        "m.xml" => SazPart::Metadata,
        "s.txt" => SazPart::Response,
        "w.txt" => SazPart::WebSocketFrames,
        _ => return None,
    };
    Some((number.parse().ok()?, part))
}

/// Whether the members of a zip archive are those of a SAZ file.
pub(super) fn is_saz(members: &[InputFile]) -> bool {
    members.iter().any(|member| matches!(parse_member_name(member), Some((_, SazPart::Request))))
}

/// Reads a whole SAZ file. Each of Fiddler's sessions becomes a connection.
pub(super) fn read(archive: &InputFile, members: &[InputFile]) -> Result<SortedFeed> {
    let mut parts = BTreeMap::new();
    for member in members {
        if let Some(key) = parse_member_name(member) {
            parts.insert(key, member);
        }
    }

    let mut sorter = TimeSorter::new();
    // A session that has no time gets that of the session before it.
    let mut request_time = Time::default();
    for (&(conn, part), &member) in &parts {
        let sibling = |part| parts.get(&(conn, part)).copied();
        if part == SazPart::Response && sibling(SazPart::Request).is_none() {
            member.report_left_out("offset 0", "its request is missing");
        }
        if part != SazPart::Request {
            continue;
        }

        let metadata = SazMetadata::read(sibling(SazPart::Metadata))?;
        let mut connection = SazConnection {
            conn,
            conversation: Conversation::new(Origin { secure: metadata.is_https(), ..Origin::default() }),
            sorter: &mut sorter,
            stored: Vec::new(),
            is_tunnel: false,
        };
        request_time = metadata.first_time(["ClientBeginRequest", "GotRequestHeaders"]).unwrap_or(request_time);
        connection.read_http_message(member, Dir::Up, request_time)?;
        if let Some(response) = sibling(SazPart::Response) {
            let time = metadata.first_time(["ServerBeginResponse", "ClientBeginResponse"]).unwrap_or(request_time);
            connection.read_http_message(response, Dir::Down, time)?;
        }
        if let Some(frames) = sibling(SazPart::WebSocketFrames) {
            connection.read_websocket_frames(frames, request_time)?;
        }
        connection.close()?;
    }
    sorter.finish(archive)
}

/// The content of a session's `N_m.xml`, which is empty if the file is missing.
struct SazMetadata {
    xml: String,
}

impl SazMetadata {
    fn read(member: Option<&InputFile>) -> Result<Self> {
        let mut xml = Vec::new();
        if let Some(member) = member {
            files::text_reader(member.reader_for_sorting()?).take(MAX_HEAD_BYTES as u64).read_to_end(&mut xml)?;
        }
        Ok(Self { xml: String::from_utf8_lossy(&xml).into_owned() })
    }

    fn is_https(&self) -> bool {
        let Some(Ok(flags)) = self.attribute("BitFlags").map(str::parse::<u32>) else { return false };
        flags & HTTPS_FLAG != 0
    }

    /// Returns the value of the first of these attributes that holds a time.
    fn first_time(&self, names: [&str; 2]) -> Option<Time> {
        names.into_iter().find_map(|name| self.attribute(name)?.parse().ok())
    }

    fn attribute(&self, name: &str) -> Option<&str> {
        let (_, after_quote) = self.xml.split_once(&format!(" {name}=\""))?;
        after_quote.split('"').next()
    }
}

/// Parses the files of one Fiddler session, and stores its items in the sorter.
struct SazConnection<'a> {
    conn: ConnectionId,
    conversation: Conversation,
    sorter: &'a mut TimeSorter,
    stored: Vec<StoredItems>,
    /// Whether the request is a CONNECT.
    is_tunnel: bool,
}

impl SazConnection<'_> {
    fn read_http_message(&mut self, member: &InputFile, dir: Dir, time: Time) -> Result<()> {
        let mut reader = PeekReader::new(member.reader_for_sorting()?);
        let start_line_length = memchr::memchr(b'\n', reader.peek(MAX_HEAD_BYTES)).unwrap_or_default();
        self.parse_bytes(member, dir, time, start_line_as_http_1(reader.consume(start_line_length)))?;
        loop {
            let length = reader.peek(1).len();
            if length == 0 {
                break;
            }
            self.parse_bytes(member, dir, time, Bytes::copy_from_slice(reader.consume(length)))?;
        }
        let last_events = self.conversation.finish(dir);
        self.store_events(member, dir, time, last_events)
    }

    /// Reads `N_w.txt`, in which each frame follows a block of headers with its direction, length and time.
    fn read_websocket_frames(&mut self, member: &InputFile, mut time: Time) -> Result<()> {
        let mut reader = PeekReader::new(member.reader_for_sorting()?);
        self.conversation = Conversation::websocket(Origin::default());
        while !reader.peek(MAX_HEAD_BYTES).trim_ascii().is_empty() {
            let offset = reader.offset();
            let headers_length = wire::find_head_end(reader.peek(MAX_HEAD_BYTES), 0).unwrap_or_default();
            // An empty line stands in for the start line that these headers lack.
            let head = [b"\n", reader.consume(headers_length)].concat();
            let headers = HttpHead { head: head.into(), ..HttpHead::default() };

            match frame_direction_and_length(&headers) {
                Some((dir, length)) if length <= MAX_ENTRY_BYTES && reader.peek(length).len() >= length => {
                    if let Some(Ok(done)) = headers.header("DoneRead").map(str::parse) {
                        time = done;
                    }
                    self.parse_bytes(member, dir, time, Bytes::copy_from_slice(reader.consume(length)))?;
                }
                // The file begins with headers of its own.
                None if offset == 0 && headers_length > 0 => {}
                _ => {
                    member.report_left_out(format_args!("offset {offset}"), "a frame is damaged or cut short");
                    reader.skip_to_next_entry(is_at_frame_headers);
                }
            }
        }
        Ok(())
    }

    /// Ends the connection, and schedules all of its items.
    fn close(mut self) -> Result<()> {
        self.stored.push(self.sorter.store(&[message_to_feed::untimed_close(self.conn)])?);
        self.sorter.schedule(self.stored);
        Ok(())
    }

    fn parse_bytes(&mut self, member: &InputFile, dir: Dir, time: Time, mut bytes: Bytes) -> Result<()> {
        let mut events = Vec::new();
        while let Some(event) = self.conversation.step(dir, &mut bytes) {
            events.push(event);
        }
        self.store_events(member, dir, time, events)
    }

    fn store_events(&mut self, member: &InputFile, dir: Dir, time: Time, mut events: Vec<Event>) -> Result<()> {
        if matches!(events.first(), Some(Event::Head(http)) if http.method == "CONNECT") {
            self.is_tunnel = true;
        }
        if self.is_tunnel {
            // What follows the head of a CONNECT, or of its response, is Fiddler's own description of the tunnel.
            events.retain(|event| matches!(event, Event::Head(_) | Event::End(_)));
        }
        if let Some(Event::Lost(_, why)) = events.iter().find(|event| matches!(event, Event::Lost(..))) {
            member.report_damage(format_args!("kept as raw bytes: {why}"));
        }

        let items: Vec<_> = events.into_iter().map(|event| FeedItem::event(time, self.conn, dir, event)).collect();
        if !items.is_empty() {
            self.stored.push(self.sorter.store(&items)?);
        }
        Ok(())
    }
}

fn frame_direction_and_length(headers: &HttpHead) -> Option<(Dir, usize)> {
    FRAME_LENGTH_HEADERS.into_iter().find_map(|(dir, name)| Some((dir, headers.header(name)?.parse().ok()?)))
}

fn is_at_frame_headers(reader: &mut PeekReader) -> bool {
    FRAME_LENGTH_HEADERS.iter().any(|(_, name)| reader.peek(name.len()).starts_with(name.as_bytes()))
}

/// Replaces the version HTTP/2 in a start line with HTTP/1.1. Fiddler writes the rest of such a message as HTTP/1.
fn start_line_as_http_1(start_line: &[u8]) -> Bytes {
    let mut line = Vec::with_capacity(start_line.len() + 2);
    for word in start_line.split_inclusive(|byte| b" \r".contains(byte)) {
        if let version @ (b"HTTP/2" | b"HTTP/2.0") = word.trim_ascii_end() {
            line.extend_from_slice(b"HTTP/1.1");
            line.extend_from_slice(&word[version.len()..]);
        } else {
            line.extend_from_slice(word);
        }
    }
    line.into()
}
