//! One direction of a WebSocket: frames to messages.

use std::io::Cursor;

use bytes::Bytes;
use flate2::{Decompress, FlushDecompress, Status};
use tokio_tungstenite::tungstenite::protocol::frame::{
    FrameHeader,
    coding::{Control, Data, OpCode},
};

use super::{Gather, WebSocketMessage};
use crate::model::{Opcode, limits};

/// A whole message as one frame. A client's needs a `mask`.
pub fn encode_frame(opcode: Opcode, payload: &[u8], mask: Option<[u8; 4]>) -> Vec<u8> {
    let opcode = match opcode {
        Opcode::Text => OpCode::Data(Data::Text),
        Opcode::Binary => OpCode::Data(Data::Binary),
        Opcode::Close => OpCode::Control(Control::Close),
        Opcode::Ping => OpCode::Control(Control::Ping),
        Opcode::Pong => OpCode::Control(Control::Pong),
    };
    let mut frame = Vec::with_capacity(payload.len() + 14);
    let header = FrameHeader { opcode, mask, ..FrameHeader::default() };
    header.format(payload.len() as u64, &mut frame).expect("writing to memory cannot fail");
    append_masked(&mut frame, payload, &mut mask.unwrap_or_default());
    frame
}

/// Leaves `mask` turned for the byte that follows.
fn append_masked(out: &mut Vec<u8>, bytes: &[u8], mask: &mut [u8; 4]) {
    let start = out.len();
    out.extend_from_slice(bytes);
    let (words, rest) = out[start..].as_chunks_mut::<4>();
    for word in words {
        *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(*mask)).to_ne_bytes();
    }
    rest.iter_mut().zip(*mask).for_each(|(byte, mask)| *byte ^= mask);
    mask.rotate_left(bytes.len() % 4);
}

#[derive(Default)]
pub(super) struct Frames {
    header: Gather,
    frame: Option<Frame>,
    /// The data message in progress. Control frames may come between its fragments.
    partial: Option<Partial>,
    control: Vec<u8>,
    inflater: Inflater,
}

struct Frame {
    control: Option<Opcode>,
    is_final: bool,
    mask: Option<[u8; 4]>,
    left: u64,
}

struct Partial {
    opcode: Opcode,
    deflated: bool,
    payload: Vec<u8>,
    /// Earlier pieces went out already, for being past the limit.
    oversized: bool,
}

impl Frames {
    /// The next message, or `None` once `input` is used up. A fault gives back the header that it read.
    pub(super) fn step(&mut self, input: &mut Bytes) -> Result<Option<WebSocketMessage>, (Bytes, String)> {
        loop {
            let Some(frame) = &mut self.frame else {
                let Some(header) = self.header.until(input, |bytes, _| header_length(bytes)) else { return Ok(None) };
                self.begin(&header).map_err(|why| (header, why))?;
                continue;
            };
            let piece = input.split_to(frame.left.min(input.len() as u64) as usize);
            frame.left -= piece.len() as u64;
            let (control, frame_ends) = (frame.control, frame.left == 0);
            let message_ends = frame_ends && frame.is_final;
            let gathered = match &mut self.partial {
                Some(partial) if control.is_none() => &mut partial.payload,
                _ => &mut self.control,
            };
            let payload = match &mut frame.mask {
                None if message_ends && gathered.is_empty() => Some(piece),
                mask => {
                    append_masked(gathered, &piece, mask.as_mut().unwrap_or(&mut [0; 4]));
                    (message_ends || gathered.len() > limits::MAX_MESSAGE_BYTES)
                        .then(|| std::mem::take(gathered).into())
                }
            };
            if frame_ends {
                self.frame = None;
            }
            match (payload, control) {
                (Some(payload), Some(opcode)) => return Ok(Some(WebSocketMessage::new(opcode, payload))),
                (Some(payload), None) => return Ok(self.data(payload, message_ends)),
                (None, _) if frame_ends => {}
                (None, _) => return Ok(None),
            }
        }
    }

    pub(super) fn is_between(&self) -> bool {
        self.header.0.is_empty() && self.frame.is_none() && self.partial.is_none()
    }

    /// What there is of a message that will never be finished.
    pub(super) fn unfinished(&mut self) -> Option<WebSocketMessage> {
        let partial = self.partial.take()?;
        let flaw = Some("cut short: the message was never finished".into());
        Some(WebSocketMessage { opcode: partial.opcode, payload: partial.payload.into(), flaw })
    }

    fn begin(&mut self, header: &[u8]) -> Result<(), String> {
        let parsed = FrameHeader::parse(&mut Cursor::new(header)).map_err(|error| error.to_string())?;
        let (header, left) = parsed.ok_or("a frame's header is incomplete")?;
        let mut start = |opcode| match self.partial {
            Some(_) => Err("a message began inside another"),
            None => {
                self.partial = Some(Partial { opcode, deflated: header.rsv1, payload: Vec::new(), oversized: false });
                Ok(None)
            }
        };
        let control = match header.opcode {
            OpCode::Data(Data::Text) => start(Opcode::Text)?,
            OpCode::Data(Data::Binary) => start(Opcode::Binary)?,
            OpCode::Data(Data::Continue) if self.partial.is_some() => None,
            OpCode::Control(_) if left > 125 || !header.is_final => Err("a control frame is too long or fragmented")?,
            OpCode::Control(Control::Close) => Some(Opcode::Close),
            OpCode::Control(Control::Ping) => Some(Opcode::Ping),
            OpCode::Control(Control::Pong) => Some(Opcode::Pong),
            other => Err(format!("a frame of kind {other} is out of place"))?,
        };
        self.frame = Some(Frame { control, is_final: header.is_final, mask: header.mask, left });
        Ok(())
    }

    fn data(&mut self, payload: Bytes, ends: bool) -> Option<WebSocketMessage> {
        let partial = self.partial.as_mut()?;
        partial.oversized |= !ends || payload.len() > limits::MAX_MESSAGE_BYTES;
        let mut message = WebSocketMessage::new(partial.opcode, payload);
        if partial.oversized {
            self.inflater.broken |= partial.deflated;
            message.flaw =
                Some(format!("part of a message larger than the limit of {} MiB", limits::MAX_MESSAGE_BYTES >> 20));
        } else if partial.deflated {
            match self.inflater.inflate(&message.payload) {
                Ok(plain) => message.payload = plain.into(),
                Err(why) => message.flaw = Some(format!("permessage-deflate: {why}")),
            }
        }
        if ends {
            self.partial = None;
        }
        Some(message)
    }
}

fn header_length(bytes: &[u8]) -> Option<usize> {
    let second = *bytes.get(1)?;
    let extended = match second & 0x7f {
        126 => 2,
        127 => 8,
        _ => 0,
    };
    Some(2 + extended + if second & 0x80 == 0 { 0 } else { 4 }).filter(|&length| length <= bytes.len())
}

/// One state reads a sender with or without context takeover, so what was negotiated does not matter.
#[derive(Default)]
struct Inflater {
    state: Option<Box<Decompress>>,
    broken: bool,
}

impl Inflater {
    fn inflate(&mut self, deflated: &[u8]) -> Result<Vec<u8>, String> {
        let state = self.state.get_or_insert_with(|| Box::new(Decompress::new(false)));
        // With the history gone, only a message that refers to none of it inflates, and then rightly.
        if std::mem::replace(&mut self.broken, true) {
            state.reset(false);
        }
        let mut plain = Vec::new();
        'message: for mut input in [deflated, &[0, 0, 0xff, 0xff]] {
            while !input.is_empty() || plain.len() == plain.capacity() {
                if plain.len() > limits::MAX_INFLATED_BYTES {
                    return Err(format!("it inflates past the limit of {} MiB", limits::MAX_INFLATED_BYTES >> 20));
                } else if plain.len() == plain.capacity() {
                    plain.reserve_exact(
                        (plain.len() + deflated.len() * 3 + 64).min(limits::MAX_INFLATED_BYTES + 1 - plain.len()),
                    );
                }
                let before = state.total_in();
                let status = state
                    .decompress_vec(input, &mut plain, FlushDecompress::Sync)
                    .map_err(|error| error.to_string())?;
                input = &input[(state.total_in() - before) as usize..];
                if status == Status::StreamEnd {
                    state.reset(false);
                    break 'message;
                }
            }
        }
        self.broken = false;
        Ok(plain)
    }
}
