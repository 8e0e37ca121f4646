//! Reads the frames of one direction of an HTTP/2 connection, however its bytes are split.

use bytes::{Buf, Bytes};

use super::{
    error_code::ErrorCode,
    frame::{Frame, HEADER_BYTES, MAX_WINDOW, flag, kind},
    header_block::{self, BlockDecoder, HeaderBlock},
};
use crate::{
    model::{StreamId, limits},
    wire::{origin::Origin, parse_error::ParseError, partial_buffer::PartialBuffer},
};

/// The bytes of a `HEADERS` frame that give its stream's priority.
const PRIORITY_BYTES: usize = 5;

/// The most that header blocks may run ahead of [`limits::MAX_HEADER_EXPANSION`].
const MAX_EXPANSION_ALLOWANCE: usize = limits::MAX_MESSAGE_BYTES;

const TOO_SHORT: &str = "a frame is too short for its type";

/// Turns the bytes of one direction into frames. The payload of a `DATA` frame is never copied.
pub(super) struct FrameReader {
    /// What the client has still to send of its preface.
    preface: &'static [u8],
    partial: PartialBuffer,
    /// The `DATA` frame whose payload is arriving.
    data: Option<DataFrame>,
    /// The header block that awaits a `CONTINUATION` frame.
    open_block: Option<Box<OpenBlock>>,
    blocks: BlockDecoder,
    /// How many bytes header blocks may still decode to. Each frame adds to it, so that a few bytes of references into
    /// the header table cannot fill the memory.
    expansion_allowance: usize,
}

/// The nine bytes that start a frame.
#[derive(Clone, Copy)]
struct FrameHeader {
    length: usize,
    kind: u8,
    flags: u8,
    stream: StreamId,
}

struct DataFrame {
    header: FrameHeader,
    /// How much of the payload and its padding is still to come.
    remaining: usize,
    padding: usize,
    /// What the next piece takes of the flow-control windows.
    window_bytes: u32,
}

struct OpenBlock {
    /// The header of the `HEADERS` or `PUSH_PROMISE` frame.
    header: FrameHeader,
    promised: StreamId,
    fragments: Vec<u8>,
}

impl FrameHeader {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let &[high, middle, low, kind, flags, ref stream @ ..] = bytes.first_chunk::<HEADER_BYTES>()?;
        let length = u32::from_be_bytes([0, high, middle, low]) as usize;
        Some(Self { length, kind, flags, stream: u32::from_be_bytes(*stream) & MAX_WINDOW })
    }

    fn has(self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// How much of the frame is read before it is parsed: all of it, but for a `DATA` frame or one past the limit.
    fn bytes_to_buffer(self) -> usize {
        match self.kind {
            kind::DATA => HEADER_BYTES + usize::from(self.has(flag::PADDED)).min(self.length),
            _ if self.length > limits::MAX_HEAD_BYTES => HEADER_BYTES,
            _ => HEADER_BYTES + self.length,
        }
    }
}

impl FrameReader {
    /// Creates a reader that expects the bytes of `preface` before the first frame.
    pub(super) fn new(preface: &'static [u8]) -> Self {
        Self {
            preface,
            partial: PartialBuffer::default(),
            data: None,
            open_block: None,
            blocks: BlockDecoder::default(),
            expansion_allowance: MAX_EXPANSION_ALLOWANCE,
        }
    }

    /// Returns whether no frame and no header block has been read in part.
    pub(super) fn is_between_frames(&self) -> bool {
        self.partial.is_empty() && self.data.is_none() && self.open_block.is_none()
    }

    /// Returns the bytes of a frame or a header block that has not been read to its end.
    pub(super) fn take_unparsed(&mut self) -> Bytes {
        let fragments = self.open_block.take().map(|block| block.fragments).unwrap_or_default();
        [&fragments[..], &self.partial.take()].concat().into()
    }

    /// Returns the next frame, or `None` once `input` is used up.
    pub(super) fn step(&mut self, input: &mut Bytes, origin: &Origin) -> Result<Option<Frame>, ParseError> {
        if !self.preface.is_empty() && !input.is_empty() {
            let piece = input.split_to(self.preface.len().min(input.len()));
            let Some(rest) = self.preface.strip_prefix(&piece[..]) else {
                return Err(ParseError::new(piece, "the client's preface is broken"));
            };
            self.preface = rest;
            return Ok(Some(Frame::Other(piece)));
        }

        while self.data.is_none() {
            let find_end = |bytes: &[u8], _| {
                let length = FrameHeader::parse(bytes)?.bytes_to_buffer();
                if bytes.len() >= length { Some(length) } else { None }
            };
            let Some(wire) = self.partial.read_until(input, find_end) else { return Ok(None) };
            match self.parse(&wire, origin) {
                Ok(None) => {}
                Ok(frame) => return Ok(frame),
                Err(reason) => return Err(ParseError::new([self.take_unparsed(), wire].concat().into(), reason)),
            }
        }
        Ok(self.next_data_piece(input))
    }

    fn next_data_piece(&mut self, input: &mut Bytes) -> Option<Frame> {
        let data = self.data.as_mut()?;
        if input.is_empty() && data.remaining > 0 {
            return None;
        }
        let mut piece = input.split_to(data.remaining.min(input.len()));
        let payload_bytes = data.remaining.saturating_sub(data.padding);
        data.remaining -= piece.len();
        piece.truncate(payload_bytes);

        let is_last = data.remaining == 0;
        let frame = Frame::Data {
            stream: data.header.stream,
            piece,
            window_bytes: std::mem::take(&mut data.window_bytes),
            ends_stream: is_last && data.header.has(flag::END_STREAM),
        };
        if is_last {
            self.data = None;
        }
        Some(frame)
    }

    /// Parses what [`FrameHeader::bytes_to_buffer`] counts. Returns `None` if more must follow to make a [`Frame`].
    fn parse(&mut self, wire: &Bytes, origin: &Origin) -> Result<Option<Frame>, String> {
        let header = FrameHeader::parse(wire).ok_or(TOO_SHORT)?;
        let stream = header.stream;
        let mut payload = &wire[HEADER_BYTES..];
        if wire.starts_with(b"HTTP/1.") {
            return Err("the server answered in HTTP/1, which the client does not speak here".into());
        }
        if header.kind != kind::DATA && header.length > limits::MAX_HEAD_BYTES {
            return Err(format!("a frame is longer than the limit of {} KiB", limits::MAX_HEAD_BYTES >> 10));
        }
        let continued_stream = self.open_block.as_ref().map(|block| block.header.stream);
        if continued_stream != (header.kind == kind::CONTINUATION).then_some(stream) {
            return Err("a header block and its CONTINUATION frames do not follow each other".into());
        }
        let earned = (HEADER_BYTES + header.length).saturating_mul(limits::MAX_HEADER_EXPANSION);
        self.expansion_allowance = self.expansion_allowance.saturating_add(earned).min(MAX_EXPANSION_ALLOWANCE);

        Ok(Some(match header.kind {
            kind::DATA => {
                let padding = payload.first().map_or(0, |&padding| usize::from(padding));
                let remaining = header.length - payload.len();
                if padding > remaining {
                    return Err(TOO_SHORT.into());
                }
                self.data = Some(DataFrame { header, remaining, padding, window_bytes: header.length as u32 });
                return Ok(None);
            }
            kind::HEADERS | kind::PUSH_PROMISE => return self.start_block(header, payload, origin),
            kind::CONTINUATION => return self.continue_block(header, payload, origin),
            kind::RST_STREAM => Frame::Reset { stream, code: ErrorCode(read_u32(&mut payload)?) },
            kind::SETTINGS if header.has(flag::ACK) => Frame::SettingsAck,
            kind::SETTINGS => Frame::Settings(wire.slice(HEADER_BYTES..)),
            kind::WINDOW_UPDATE => Frame::WindowUpdate { stream, increment: read_u32(&mut payload)? & MAX_WINDOW },
            kind::GOAWAY => Frame::GoAway {
                last_stream: read_u32(&mut payload)? & MAX_WINDOW,
                code: ErrorCode(read_u32(&mut payload)?),
                debug_data: Bytes::copy_from_slice(payload),
            },
            kind::PRIORITY | kind::PRIORITY_UPDATE => Frame::StreamHint,
            _ if stream != 0 => Frame::StreamHint,
            _ => Frame::Other(wire.clone()),
        }))
    }

    fn start_block(
        &mut self,
        header: FrameHeader,
        mut payload: &[u8],
        origin: &Origin,
    ) -> Result<Option<Frame>, String> {
        if header.has(flag::PADDED) {
            let padding = usize::from(*payload.split_off_first().ok_or(TOO_SHORT)?);
            payload = &payload[..payload.len().checked_sub(padding).ok_or(TOO_SHORT)?];
        }
        let mut promised = 0;
        if header.kind == kind::PUSH_PROMISE {
            promised = read_u32(&mut payload)? & MAX_WINDOW;
        } else if header.has(flag::PRIORITY) {
            payload = payload.get(PRIORITY_BYTES..).ok_or(TOO_SHORT)?;
        }

        if header.has(flag::END_HEADERS) {
            return self.decode_block(header, promised, payload, origin).map(Some);
        }
        self.open_block = Some(Box::new(OpenBlock { header, promised, fragments: payload.to_vec() }));
        Ok(None)
    }

    fn continue_block(
        &mut self,
        header: FrameHeader,
        payload: &[u8],
        origin: &Origin,
    ) -> Result<Option<Frame>, String> {
        let Some(mut block) = self.open_block.take() else { return Ok(None) };
        let earlier_bytes = block.fragments.len();
        block.fragments.extend_from_slice(payload);
        let outcome = if block.fragments.len() > limits::MAX_HEAD_BYTES {
            Err(header_block::too_long())
        } else if header.has(flag::END_HEADERS) {
            self.decode_block(block.header, block.promised, &block.fragments, origin).map(Some)
        } else {
            Ok(None)
        };
        match outcome {
            Ok(Some(_)) => return outcome,
            Ok(None) => {}
            // The caller keeps this frame's bytes itself.
            Err(_) => block.fragments.truncate(earlier_bytes),
        }
        self.open_block = Some(block);
        outcome
    }

    fn decode_block(
        &mut self,
        header: FrameHeader,
        promised: StreamId,
        block: &[u8],
        origin: &Origin,
    ) -> Result<Frame, String> {
        let (block, size) = self.blocks.decode(block, origin)?;
        self.expansion_allowance = self.expansion_allowance.checked_sub(size).ok_or_else(|| {
            format!("its headers expand to more than the limit of {} times its traffic", limits::MAX_HEADER_EXPANSION)
        })?;

        let stream = header.stream;
        match block {
            _ if stream == 0 => Err("a header block is on no stream".into()),
            block if header.kind == kind::HEADERS => {
                Ok(Frame::Headers { stream, block, ends_stream: header.has(flag::END_STREAM) })
            }
            HeaderBlock::Head(request) if request.status.is_none() && promised != 0 => {
                Ok(Frame::Promise { stream, promised, request })
            }
            _ => Err("a PUSH_PROMISE holds no request".into()),
        }
    }
}

fn read_u32(payload: &mut &[u8]) -> Result<u32, &'static str> {
    payload.try_get_u32().map_err(|_| TOO_SHORT)
}
