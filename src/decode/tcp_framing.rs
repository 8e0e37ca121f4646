//! Splits a TCP stream into a game's frames, so that each frame is one record, wherever the socket's reads ended.

use std::sync::Arc;

use bytes::Bytes;
use memchr::memmem;

use super::{
    error::DecodeError,
    tcp_frame_header::{FrameSizes, HeaderError, HeaderLayout, MAX_HEADER_BYTES},
};
use crate::model::{Authority, Dir, HostPattern, Layer};

/// How a game's messages are cut from a TCP stream, and which connections are the game's.
pub struct FrameFormat {
    /// Indexed by [`Dir`].
    pub boundaries: [FrameBoundary; 2],
    /// The game's servers. With none listed, any server may be the game's. So may a bare address or `localhost`.
    pub hosts: Vec<HostPattern>,
    /// Returns whether a connection that starts with these bytes is the game's, or `None` if they are too few to tell.
    pub matches_start: fn(Dir, &[u8]) -> Option<bool>,
    /// Whether the game has a [`StreamCipher`](super::StreamCipher), so that a frame depends on those before it.
    pub has_stream_cipher: bool,
}

/// What tells where a frame ends.
#[derive(Clone, Debug)]
pub enum FrameBoundary {
    /// The frame starts with a header that has a length field.
    Header(HeaderLayout),
    /// The frame ends with these bytes, which are not empty.
    Delimiter(Vec<u8>),
}

impl FrameFormat {
    /// Returns whether a connection to `host` that starts so is the game's, or `None` until there are enough bytes.
    pub fn claims(&self, host: &str, dir: Dir, start: &[u8]) -> Option<bool> {
        let server = Authority::new(host, None);
        let is_listed = self.hosts.is_empty() || self.hosts.iter().any(|listed| listed.matches(host));
        if is_listed || server.ip().is_some() || server.is_loopback() {
            (self.matches_start)(dir, start)
        } else {
            Some(false)
        }
    }
}

impl FrameBoundary {
    /// Splits a whole frame into its header, which is empty beside a delimiter, and its payload.
    pub fn split<'a>(&self, frame: &'a [u8]) -> Result<(&'a [u8], &'a [u8]), DecodeError> {
        match self {
            Self::Header(layout) => Ok(layout.split(frame)?),
            Self::Delimiter(delimiter) => match frame.strip_suffix(&delimiter[..]) {
                Some(payload) => Ok((&[], payload)),
                None => Err(DecodeError::new(Layer::Frame, "it ends before its delimiter")),
            },
        }
    }

    /// The inverse of [`Self::split`], which makes the header's length anew.
    pub fn join(&self, header: &[u8], payload: &[u8]) -> Result<Vec<u8>, DecodeError> {
        match self {
            Self::Header(layout) => Ok(layout.frame_from_header(header, payload)?),
            Self::Delimiter(delimiter) => {
                let frame = [payload, delimiter].concat();
                if !self.is_one_frame(&frame) {
                    return Err(DecodeError::new(Layer::Frame, "the payload holds the delimiter, which would end it"));
                }
                Ok(frame)
            }
        }
    }

    /// Returns the length of the payload in a frame of that length, or `None` if it depends on the header's values.
    pub fn payload_len(&self, frame_len: usize) -> Option<usize> {
        match self {
            Self::Header(layout) => frame_len.checked_sub(layout.fixed_len()?),
            Self::Delimiter(delimiter) => frame_len.checked_sub(delimiter.len()),
        }
    }

    /// Whether `bytes` are one whole frame, and no more.
    pub fn is_one_frame(&self, bytes: &[u8]) -> bool {
        match self {
            Self::Header(layout) => layout.split(bytes).is_ok(),
            Self::Delimiter(delimiter) => {
                memmem::find(bytes, delimiter).is_some_and(|start| start + delimiter.len() == bytes.len())
            }
        }
    }
}

impl From<HeaderError> for DecodeError {
    fn from(error: HeaderError) -> Self {
        Self::new(Layer::Frame, error)
    }
}

/// The next bytes of a TCP stream, and how they relate to its frames.
#[derive(Debug, PartialEq)]
pub enum FrameChunk {
    /// A whole frame, or all of a read on a connection that has no frames.
    Whole(Bytes),
    /// Part of a frame, of which more follows.
    Part(Bytes),
    /// The end of a frame whose start came as [`Self::Part`].
    Last(Bytes),
}

impl FrameChunk {
    pub fn bytes(&self) -> &Bytes {
        let (Self::Whole(bytes) | Self::Part(bytes) | Self::Last(bytes)) = self;
        bytes
    }

    pub fn ends_frame(&self) -> bool {
        !matches!(self, Self::Part(_))
    }
}

/// Splits one connection's bytes into frames. It buffers only headers, so a frame's declared length costs no memory.
#[derive(Default)]
pub struct FrameSplitter {
    detection: Detection,
    /// The frame that is arriving in each direction.
    current: [CurrentFrame; 2],
}

/// Whether a connection's bytes are in some game's frames.
#[derive(Default)]
enum Detection {
    #[default]
    Undecided,
    Framed(Arc<FrameFormat>),
    Unframed,
}

#[derive(Default)]
struct CurrentFrame {
    /// The bytes that may still be needed to find the frame's end: the start of a header, or of a delimiter.
    kept: Vec<u8>,
    /// The frame's length, once its header has given it.
    length: Option<usize>,
    /// How many of the frame's bytes have been returned in chunks.
    consumed: usize,
}

impl FrameSplitter {
    /// Returns a splitter for a connection that is known to be in this format.
    pub fn with_format(format: Arc<FrameFormat>) -> Self {
        Self { detection: Detection::Framed(format), current: Default::default() }
    }

    /// Stops looking for frames, because the connection is known to use another protocol.
    pub fn disable(&mut self) {
        self.detection = Detection::Unframed;
    }

    /// Whether the connection is known to have no frames, or has had a header with an impossible length.
    pub fn is_disabled(&self) -> bool {
        matches!(self.detection, Detection::Unframed)
    }

    /// The connection's format, once that is known.
    pub fn format(&self) -> Option<&FrameFormat> {
        if let Detection::Framed(format) = &self.detection { Some(format) } else { None }
    }

    /// Chooses among `formats` by the first bytes of a connection to `host`, unless it has chosen already. It must see
    /// `input` before [`Self::next_chunk`] does.
    pub fn detect(&mut self, host: &str, dir: Dir, input: &[u8], formats: &[Arc<FrameFormat>]) {
        if !matches!(self.detection, Detection::Undecided) {
            return;
        }
        let start: Vec<u8> = self.current[dir].kept.iter().chain(input).take(MAX_HEADER_BYTES).copied().collect();
        for format in formats {
            match format.claims(host, dir, &start) {
                Some(false) => continue,
                Some(true) => self.detection = Detection::Framed(format.clone()),
                None => {}
            }
            return;
        }
        self.disable();
    }

    /// Takes bytes from `input`, up to the end of a frame.
    pub fn next_chunk(&mut self, dir: Dir, input: &mut Bytes) -> FrameChunk {
        let frame = &mut self.current[dir];
        let found = match &self.detection {
            Detection::Undecided => {
                frame.kept.extend_from_slice(input);
                Ok(None)
            }
            Detection::Unframed => Ok(Some(input.len())),
            Detection::Framed(format) => match &format.boundaries[dir] {
                FrameBoundary::Header(layout) => frame.find_end_by_length(input, layout),
                FrameBoundary::Delimiter(delimiter) => Ok(frame.find_end_by_delimiter(input, delimiter)),
            },
        };
        let end = found.unwrap_or_else(|_| {
            self.detection = Detection::Unframed;
            Some(input.len())
        });
        let Some(end) = end else {
            frame.consumed += input.len();
            return FrameChunk::Part(std::mem::take(input));
        };

        let is_whole = frame.consumed == 0;
        *frame = CurrentFrame::default();
        let bytes = input.split_to(end);
        if is_whole { FrameChunk::Whole(bytes) } else { FrameChunk::Last(bytes) }
    }
}

impl CurrentFrame {
    /// Returns where in `input` the frame ends, or `None` if it goes on past it.
    fn find_end_by_length(&mut self, input: &[u8], layout: &HeaderLayout) -> Result<Option<usize>, HeaderError> {
        if self.length.is_none() {
            let start = &input[..input.len().min(MAX_HEADER_BYTES)];
            let sizes = if self.kept.is_empty() {
                layout.sizes(start)
            } else {
                layout.sizes(&[&self.kept[..], start].concat())
            };
            match sizes {
                Ok(FrameSizes { header, payload }) => self.length = Some(header + payload.unwrap_or_default()),
                Err(HeaderError::CutShort) => self.kept.extend_from_slice(start),
                Err(error) => return Err(error),
            }
        }
        Ok(self.length.map(|length| length.saturating_sub(self.consumed)).filter(|&end| end <= input.len()))
    }

    /// Returns where in `input` the frame ends, or `None` if it goes on past it.
    fn find_end_by_delimiter(&mut self, input: &[u8], delimiter: &[u8]) -> Option<usize> {
        let overlap = delimiter.len() - 1;
        if !self.kept.is_empty() {
            let seam = [&self.kept[..], &input[..input.len().min(overlap)]].concat();
            if let Some(start) = memmem::find(&seam, delimiter) {
                return Some((start + delimiter.len()).saturating_sub(self.kept.len()));
            }
        }
        if let Some(start) = memmem::find(input, delimiter) {
            return Some(start + delimiter.len());
        }
        self.kept.extend_from_slice(&input[input.len().saturating_sub(overlap)..]);
        self.kept.drain(..self.kept.len().saturating_sub(overlap));
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{seeded, split};

    /// `F`, `!`, and a varint length that counts one byte too many.
    fn by_length() -> FrameFormat {
        let boundary = FrameBoundary::Header(HeaderLayout::parse("magic:bytes2 length:varint", -1));
        FrameFormat {
            boundaries: [boundary.clone(), boundary],
            hosts: Vec::new(),
            matches_start: |_, start| Some(start.first_chunk()? == b"F!"),
            has_stream_cipher: false,
        }
    }

    fn by_delimiter() -> FrameFormat {
        let boundaries = Dir::BOTH.map(|_| FrameBoundary::Delimiter(b"aab".into()));
        FrameFormat { boundaries, matches_start: |_, _| Some(true), ..by_length() }
    }

    fn messages(format: FrameFormat, reads: Vec<Bytes>) -> Vec<Vec<u8>> {
        let formats = [Arc::new(format)];
        let mut frames = FrameSplitter::default();
        let mut messages = vec![Vec::new()];
        for mut read in reads {
            frames.detect("game.test", Dir::Up, &read, &formats);
            while !read.is_empty() {
                let chunk = frames.next_chunk(Dir::Up, &mut read);
                messages.last_mut().unwrap().extend_from_slice(chunk.bytes());
                if chunk.ends_frame() {
                    messages.push(Vec::new());
                }
            }
        }
        messages
    }

    #[test]
    fn another_protocol_stays_a_message_a_read() {
        let reads = ["F", "ine", "F!\x01F!\x01"].map(Bytes::from).to_vec();
        assert_eq!(messages(by_length(), reads), [&b"Fine"[..], b"F!\x01F!\x01", b""]);

        let elsewhere = FrameFormat { hosts: vec!["other.test".parse().unwrap()], ..by_delimiter() };
        assert_eq!(messages(elsewhere, vec!["aabaab".into()]), [&b"aabaab"[..], b""]);
    }

    #[test]
    fn an_impossible_length_ends_the_framing_and_loses_no_byte() {
        let reads = ["F!\x02aF!\0rest", "F!\x01F!\x01"].map(Bytes::from).to_vec();
        assert_eq!(messages(by_length(), reads), [&b"F!\x02a"[..], b"F!\0rest", b"F!\x01F!\x01", b""]);
    }

    #[test]
    fn a_payload_may_not_end_its_own_frame_early() {
        let boundary = FrameBoundary::Delimiter(b"\n\n".into());
        assert_eq!(boundary.join(&[], b"a\nb").unwrap(), b"a\nb\n\n");
        assert!(boundary.join(&[], b"a\n\nb").is_err() && boundary.join(&[], b"a\n").is_err());
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_split_gives_the_same_frames(
            sizes in proptest::collection::vec(0..200_usize, 1..8),
            lengths in proptest::collection::vec(1..30_usize, 1..5),
        ) {
            let boundary = &by_length().boundaries[0];
            let mut frames: Vec<Vec<u8>> =
                sizes.iter().map(|&size| boundary.join(b"F!\0", &vec![7; size]).unwrap()).collect();
            frames.push(b"F!\x7funfinished".to_vec());
            prop_assert_eq!(messages(by_length(), split(&frames.concat(), &lengths)), frames);
        }

        #[test]
        fn any_split_finds_the_same_delimiters(text in "[ab]{1,60}", lengths in proptest::collection::vec(1..6_usize, 1..5)) {
            let mut found = messages(by_delimiter(), split(text.as_bytes(), &lengths));
            found.retain(|frame| !frame.is_empty());
            prop_assert_eq!(found, Vec::from_iter(text.split_inclusive("aab").map(str::as_bytes)));
        }
    }
}
