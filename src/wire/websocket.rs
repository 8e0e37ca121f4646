//! Parses WebSocket frames into messages, and encodes a message as a frame.

use std::io::Cursor;

use bytes::Bytes;
use tokio_tungstenite::tungstenite::protocol::frame::{
    FrameHeader,
    coding::{Control, Data, OpCode},
};

use super::{event::WebSocketMessage, inflate::Inflater, parse_error::ParseError, partial_buffer::PartialBuffer};
use crate::model::{Opcode, limits};

const MAX_HEADER_BYTES: usize = 14;
const MAX_CONTROL_PAYLOAD_BYTES: u64 = 125;

/// Encodes a whole message as one WebSocket frame. A frame that a client sends needs a `mask`.
pub fn encode_frame(opcode: Opcode, payload: &[u8], mask: Option<[u8; 4]>) -> Vec<u8> {
    let opcode = match opcode {
        Opcode::Text => OpCode::Data(Data::Text),
        Opcode::Binary => OpCode::Data(Data::Binary),
        Opcode::Close => OpCode::Control(Control::Close),
        Opcode::Ping => OpCode::Control(Control::Ping),
        Opcode::Pong => OpCode::Control(Control::Pong),
    };
    let header = FrameHeader { opcode, mask, ..FrameHeader::default() };

    let mut frame = Vec::with_capacity(payload.len() + MAX_HEADER_BYTES);
    header.format(payload.len() as u64, &mut frame).expect("writing to memory cannot fail");
    append_masked(&mut frame, payload, &mut mask.unwrap_or_default());
    frame
}

/// Appends `bytes` XORed with `mask`, which both masks and unmasks. Rotates `mask` to line up with the next byte.
fn append_masked(out: &mut Vec<u8>, bytes: &[u8], mask: &mut [u8; 4]) {
    let start = out.len();
    out.extend_from_slice(bytes);

    let (words, rest) = out[start..].as_chunks_mut::<4>();
    for word in words {
        *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(*mask)).to_ne_bytes();
    }
    for (byte, mask_byte) in rest.iter_mut().zip(*mask) {
        *byte ^= mask_byte;
    }
    mask.rotate_left(bytes.len() % 4);
}

/// Parses the frames that one side of a WebSocket sends.
#[derive(Default)]
pub(super) struct WebSocketParser {
    header: PartialBuffer,
    frame: Option<CurrentFrame>,
    /// The data message in progress. Control frames may come between its fragments.
    message: Option<PartialMessage>,
    /// The payload so far of the control frame in progress.
    control_payload: Vec<u8>,
    inflater: Inflater,
}

/// The frame whose header has been parsed, and whose payload is arriving.
struct CurrentFrame {
    /// `None` for a data frame.
    control_opcode: Option<Opcode>,
    is_final: bool,
    mask: Option<[u8; 4]>,
    remaining_bytes: u64,
}

/// A text or binary message whose last frame has not ended yet.
struct PartialMessage {
    opcode: Opcode,
    is_deflated: bool,
    payload: Vec<u8>,
    /// The message is past the size limit, so it is returned in pieces.
    is_oversized: bool,
}

impl WebSocketParser {
    /// Returns the next message, or `None` once `input` is used up.
    pub(super) fn step(&mut self, input: &mut Bytes) -> Result<Option<WebSocketMessage>, ParseError> {
        loop {
            let Some(frame) = &mut self.frame else {
                let Some(header) = self.header.read_until(input, |bytes, _| find_header_end(bytes)) else {
                    return Ok(None);
                };
                self.begin_frame(&header).map_err(|reason| ParseError::new(header, reason))?;
                continue;
            };

            let piece = input.split_to(frame.remaining_bytes.min(input.len() as u64) as usize);
            frame.remaining_bytes -= piece.len() as u64;
            let control_opcode = frame.control_opcode;
            let frame_ends = frame.remaining_bytes == 0;
            let message_ends = frame_ends && frame.is_final;

            let buffer = match &mut self.message {
                Some(message) if control_opcode.is_none() => &mut message.payload,
                _ => &mut self.control_payload,
            };
            let payload = if frame.mask.is_none() && message_ends && buffer.is_empty() {
                // An unmasked message that arrived in one piece needs no copy.
                Some(piece)
            } else {
                append_masked(buffer, &piece, frame.mask.as_mut().unwrap_or(&mut [0; 4]));
                if message_ends || buffer.len() > limits::MAX_MESSAGE_BYTES {
                    Some(std::mem::take(buffer).into())
                } else {
                    None
                }
            };
            if frame_ends {
                self.frame = None;
            }

            match (payload, control_opcode) {
                (Some(payload), Some(opcode)) => return Ok(Some(WebSocketMessage::new(opcode, payload))),
                (Some(payload), None) => return Ok(self.data_message(payload, message_ends)),
                (None, _) if frame_ends => {}
                (None, _) => return Ok(None),
            }
        }
    }

    /// Returns whether the next byte starts a new message.
    pub(super) fn is_between_messages(&self) -> bool {
        self.header.is_empty() && self.frame.is_none() && self.message.is_none()
    }

    /// Returns what has arrived of a message that will never be finished, or `None` if no message is in progress.
    pub(super) fn take_unfinished(&mut self) -> Option<WebSocketMessage> {
        let message = self.message.take()?;
        let flaw = Some("cut short: the message was never finished".into());
        Some(WebSocketMessage { opcode: message.opcode, payload: message.payload.into(), flaw })
    }

    fn begin_frame(&mut self, header: &[u8]) -> Result<(), String> {
        let parsed = FrameHeader::parse(&mut Cursor::new(header)).map_err(|error| error.to_string())?;
        let (header, length) = parsed.ok_or("a frame's header is incomplete")?;

        let mut control_opcode = None;
        match header.opcode {
            OpCode::Data(Data::Text) => self.begin_message(Opcode::Text, &header)?,
            OpCode::Data(Data::Binary) => self.begin_message(Opcode::Binary, &header)?,
            OpCode::Data(Data::Continue) if self.message.is_some() => {}
            OpCode::Control(_) if length > MAX_CONTROL_PAYLOAD_BYTES || !header.is_final => {
                return Err("a control frame is too long or fragmented".into());
            }
            OpCode::Control(Control::Close) => control_opcode = Some(Opcode::Close),
            OpCode::Control(Control::Ping) => control_opcode = Some(Opcode::Ping),
            OpCode::Control(Control::Pong) => control_opcode = Some(Opcode::Pong),
            other => return Err(format!("a frame of kind {other} is out of place")),
        }
        self.frame = Some(CurrentFrame {
            control_opcode,
            is_final: header.is_final,
            mask: header.mask,
            remaining_bytes: length,
        });
        Ok(())
    }

    fn begin_message(&mut self, opcode: Opcode, header: &FrameHeader) -> Result<(), &'static str> {
        if self.message.is_some() {
            return Err("a message began inside another");
        }
        self.message =
            Some(PartialMessage { opcode, is_deflated: header.rsv1, payload: Vec::new(), is_oversized: false });
        Ok(())
    }

    /// Turns the payload of the data message in progress, or one piece of an oversized one, into a message.
    fn data_message(&mut self, payload: Bytes, is_last_piece: bool) -> Option<WebSocketMessage> {
        let partial = self.message.as_mut()?;
        partial.is_oversized |= !is_last_piece || payload.len() > limits::MAX_MESSAGE_BYTES;

        let mut message = WebSocketMessage::new(partial.opcode, payload);
        if partial.is_oversized {
            if partial.is_deflated {
                self.inflater.skip_message();
            }
            message.flaw =
                Some(format!("part of a message larger than the limit of {} MiB", limits::MAX_MESSAGE_BYTES >> 20));
        } else if partial.is_deflated {
            match self.inflater.inflate(&message.payload) {
                Ok(plain) => message.payload = plain.into(),
                Err(reason) => message.flaw = Some(format!("permessage-deflate: {reason}")),
            }
        }

        if is_last_piece {
            self.message = None;
        }
        Some(message)
    }
}

/// Returns the length of the frame header that `bytes` starts with, or `None` until all of it has arrived.
fn find_header_end(bytes: &[u8]) -> Option<usize> {
    const FIXED_BYTES: usize = 2;
    const MASK_BIT: u8 = 0x80;
    const LENGTH_IS_U16: u8 = 126;
    const LENGTH_IS_U64: u8 = 127;

    let second_byte = *bytes.get(1)?;
    let extended_length_bytes = match second_byte & !MASK_BIT {
        LENGTH_IS_U16 => 2,
        LENGTH_IS_U64 => 8,
        _ => 0,
    };
    let mask_bytes = if second_byte & MASK_BIT == 0 { 0 } else { 4 };
    let length = FIXED_BYTES + extended_length_bytes + mask_bytes;
    if length <= bytes.len() { Some(length) } else { None }
}
