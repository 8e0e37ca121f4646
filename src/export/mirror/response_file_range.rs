//! Reads from an HTTP response which file it belongs to, and which part of that file it holds.

use memchr::memmem;

use super::file_names::UrlPath;
use crate::{
    model::{Authority, HttpHead, Kind, MediaType, Note, Record, RecordId, Time, Transport},
    store::Reader,
};

/// The most headers of one part of a `multipart/byteranges` body.
const MAX_PART_HEADERS: usize = 16;

/// A response, or one part of a response with several ranges, that says something about a file.
#[derive(Clone)]
pub(super) struct Piece {
    /// The position of the record's session among those that are exported.
    pub(super) session: usize,
    pub(super) record: RecordId,
    pub(super) time: Time,
    /// What a static server ignores in the URL: its port and its query.
    pub(super) variant: String,
    pub(super) validators: Validators,
    /// The `Content-Encoding`. Ranges count the encoded bytes.
    pub(super) encoding: String,
    pub(super) content: Content,
}

/// The headers that tell one version of a file from another.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Validators {
    pub(super) etag: Option<String>,
    pub(super) last_modified: Option<String>,
}

impl Validators {
    /// Whether both name the same version. The `ETag` decides where both have one.
    pub(super) fn agree(&self, other: &Self) -> bool {
        match (&self.etag, &other.etag) {
            (Some(one), Some(other)) => one.trim_start_matches("W/") == other.trim_start_matches("W/"),
            _ => self.last_modified.is_some() && self.last_modified == other.last_modified,
        }
    }

    pub(super) fn are_absent(&self) -> bool {
        self.etag.is_none() && self.last_modified.is_none()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    Whole,
    Range(ByteRange),
    /// A 304: the client's cached copy was still current.
    NotModified,
    /// The capture lacks the bytes, or does not say where in the file they belong.
    Unusable,
}

/// Some of a file's bytes.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct ByteRange {
    /// Where the bytes are in the file.
    pub(super) start: u64,
    pub(super) length: u64,
    /// Where the bytes are in the record's payload.
    pub(super) payload_offset: u64,
    /// The file's size, if the response gave it.
    pub(super) file_size: Option<u64>,
}

impl ByteRange {
    pub(super) fn end(&self) -> u64 {
        self.start + self.length
    }

    /// Parses a `Content-Range` such as `bytes 0-99/500` or `bytes 0-99/*`.
    fn parse(header: &str) -> Option<Self> {
        let (unit, rest) = header.trim().split_once([' ', '='])?;
        let (range, size) = rest.split_once('/')?;
        let (first, last) = range.split_once('-')?;
        let start: u64 = first.trim().parse().ok()?;
        let end = last.trim().parse::<u64>().ok()?.checked_add(1)?;
        let file_size = if size.trim() == "*" { None } else { Some(size.trim().parse().ok()?) };
        let is_valid = unit.eq_ignore_ascii_case("bytes") && start < end && file_size.is_none_or(|size| end <= size);
        is_valid.then(|| Self { start, length: end - start, payload_offset: 0, file_size })
    }
}

/// The head of a response that a static server could give, or `None` for any other record.
pub(super) fn download_head(record: &Record) -> Option<&HttpHead> {
    let http = record.http.as_ref()?;
    let is_download = record.kind == Kind::Response
        && http.method == "GET"
        && matches!(http.status, Some(200 | 203 | 206 | 304))
        && http.query_parameter("EIO").is_none();
    is_download.then_some(http)
}

/// Returns the file that a response belongs to and the pieces that it holds, or `None` if it is no download.
pub(super) fn read_pieces(record: &Record, session: usize, reader: &Reader) -> Option<(UrlPath, Vec<Piece>)> {
    let http = download_head(record)?;
    let port =
        Authority::from_url(&http.url).and_then(|authority| authority.port).filter(|port| ![80, 443].contains(port));
    let header = |name| http.header(name).map(String::from);
    let piece = Piece {
        session,
        record: record.id,
        time: record.time,
        variant: format!("{}?{}", port.unwrap_or_default(), query_of(http)),
        validators: Validators { etag: header("etag"), last_modified: header("last-modified") },
        encoding: header("content-encoding").unwrap_or_default().to_ascii_lowercase(),
        content: Content::Unusable,
    };

    let media_type = MediaType::new(http.header("content-type").unwrap_or_default());
    let mut contents = Vec::new();
    if http.status == Some(206) && media_type.is("multipart/byteranges") {
        if let (Some(boundary), Some(whole)) = (media_type.parameter("boundary"), reader.get(record.id)) {
            contents.extend(parse_byte_ranges(&whole.raw, &boundary).into_iter().map(Content::Range));
        }
    } else {
        contents.extend(read_content(record, http));
    }
    let mut pieces: Vec<Piece> = contents.into_iter().map(|content| Piece { content, ..piece.clone() }).collect();
    if pieces.is_empty() {
        pieces.push(piece);
    }
    Some((UrlPath::of(record, http), pieces))
}

pub(super) fn query_of(http: &HttpHead) -> &str {
    http.target().split_once('?').map_or("", |(_, query)| query)
}

/// What a response with at most one range holds, or `None` if that is of no use.
fn read_content(record: &Record, http: &HttpHead) -> Option<Content> {
    if http.status == Some(304) {
        return Some(Content::NotModified);
    }
    if record.transport != Transport::Http || record.notes.iter().any(|note| matches!(note, Note::PayloadMissing(_))) {
        return None;
    }

    if http.status == Some(206) {
        let range = ByteRange::parse(http.header("content-range")?)?;
        let has_right_size = record.size == range.length || (record.size < range.length && !record.has_whole_payload());
        if !has_right_size {
            return None;
        }
        if range.file_size == Some(record.size) {
            return Some(Content::Whole);
        }
        return Some(Content::Range(ByteRange { length: record.size, ..range }));
    }
    if record.has_whole_payload() {
        return Some(Content::Whole);
    }
    // A client may resume a broken download with a range.
    let file_size = http.header("content-length").and_then(|length| length.trim().parse().ok());
    Some(Content::Range(ByteRange { start: 0, length: record.size, payload_offset: 0, file_size }))
}

/// Finds the ranges in a `multipart/byteranges` body, up to the first part that is malformed or cut short.
fn parse_byte_ranges(body: &[u8], boundary: &str) -> Vec<ByteRange> {
    let delimiter = format!("--{boundary}\r\n");
    let mut ranges = Vec::new();
    let mut position = 0;
    while let Some(found) = memmem::find(&body[position..], delimiter.as_bytes()) {
        position += found + delimiter.len();
        let mut headers = [httparse::EMPTY_HEADER; MAX_PART_HEADERS];
        let Ok(httparse::Status::Complete((head_length, headers))) =
            httparse::parse_headers(&body[position..], &mut headers)
        else {
            break;
        };
        position += head_length;
        let header = headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-range"));
        let range = header.and_then(|header| ByteRange::parse(str::from_utf8(header.value).ok()?));
        let Some(range) = range.filter(|range| range.length <= (body.len() - position) as u64) else { break };
        ranges.push(ByteRange { payload_offset: position as u64, ..range });
        position += range.length as usize;
    }
    ranges
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, ..seeded() })]

        #[test]
        fn any_multipart_body_gives_ranges_within_it(
            body in r"(--b\r\n(Content-Range: bytes (0|3|18446744073709551615)-(0|4|18446744073709551615)/(5|\*)\r\n)?\r\n|x{0,5}){0,8}",
        ) {
            for range in parse_byte_ranges(body.as_bytes(), "b") {
                prop_assert!(range.payload_offset + range.length <= body.len() as u64);
                prop_assert!(range.file_size.is_none_or(|size| range.end() <= size));
            }
        }
    }
}
