//! Supercell's frames. Each starts with seven unencrypted bytes: message id, payload length and version, big-endian.

use std::{ops::Range, sync::Arc};

use crate::{
    decode::{FrameBoundary, FrameFormat, HeaderLayout},
    model::Dir,
};

pub(super) const HEADER_BYTES: usize = 7;

/// The largest length that the header's three bytes can hold.
pub(super) const MAX_PAYLOAD_BYTES: usize = 0xff_ffff;

/// The range of all message ids: clients use those from 10,000, and servers those from 20,000.
const MESSAGE_IDS: Range<u16> = 10_000..30_000;

pub(super) const CLIENT_HELLO: u16 = 10100;
pub(super) const LOGIN: u16 = 10101;
pub(super) const KEEP_ALIVE: u16 = 10108;
pub(super) const END_CLIENT_TURN: u16 = 14102;
pub(super) const SET_ENCRYPTION: u16 = 20000;
pub(super) const SERVER_HELLO: u16 = 20100;
pub(super) const LOGIN_FAILED: u16 = 20103;
pub(super) const LOGIN_OK: u16 = 20104;
pub(super) const KEEP_ALIVE_SERVER: u16 = 20108;
pub(super) const OWN_HOME_DATA: u16 = 24101;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct FrameHeader {
    pub(super) id: u16,
    /// The length of the payload as it is sent.
    pub(super) length: usize,
    pub(super) version: u16,
}

impl FrameHeader {
    /// Parses the header at the start of `frame`, and returns it with what follows. Returns `None` if it is cut short.
    pub(super) fn split(frame: &[u8]) -> Option<(Self, &[u8])> {
        let (&[id_high, id_low, high, middle, low, version @ ..], rest) = frame.split_first_chunk::<HEADER_BYTES>()?;
        let header = Self {
            id: u16::from_be_bytes([id_high, id_low]),
            length: u32::from_be_bytes([0, high, middle, low]) as usize,
            version: u16::from_be_bytes(version),
        };
        Some((header, rest))
    }

    /// Builds a frame with this header's id and version. `payload` must not be longer than [`MAX_PAYLOAD_BYTES`].
    pub(super) fn encode_frame(self, payload: &[u8]) -> Vec<u8> {
        let length = (payload.len() as u32).to_be_bytes();
        [&self.id.to_be_bytes(), &length[1..], &self.version.to_be_bytes(), payload].concat()
    }
}

/// Detects the protocol by a connection's first frame: a `ClientHello` or a `Login` of less than 64 KiB.
pub(super) fn by_greeting() -> Arc<FrameFormat> {
    format(starts_like_greeting)
}

/// Accepts a first frame with any message id. It is used with `--profile supercell`.
pub(super) fn by_any_id() -> Arc<FrameFormat> {
    format(starts_with_message_id)
}

fn format(matches_start: fn(Dir, &[u8]) -> Option<bool>) -> Arc<FrameFormat> {
    let fields = ["id:u16be", "length:u24be", "version:u16be"].map(|field| field.parse().expect("the field is valid"));
    let boundary = FrameBoundary::Header(HeaderLayout::new(fields.into(), 0).expect("the header is valid"));
    let boundaries = [boundary.clone(), boundary];
    Arc::new(FrameFormat { boundaries, hosts: Vec::new(), matches_start, has_stream_cipher: true })
}

/// Whether a connection's first bytes are the header of a `ClientHello` or a `Login`.
fn starts_like_greeting(dir: Dir, start: &[u8]) -> Option<bool> {
    let starts_with_id = |id: u16| {
        let [high, low] = id.to_be_bytes();
        // The length's first byte is zero below 64 KiB.
        start.iter().zip([high, low, 0]).all(|(&found, expected)| found == expected)
    };
    decide(dir == Dir::Up && (starts_with_id(CLIENT_HELLO) || starts_with_id(LOGIN)), start)
}

/// Whether a connection's first bytes are a header with a message id.
fn starts_with_message_id(_: Dir, start: &[u8]) -> Option<bool> {
    decide(start.first_chunk().is_none_or(|&id| MESSAGE_IDS.contains(&u16::from_be_bytes(id))), start)
}

/// Leaves a connection undecided while its first bytes fit and are less than a header.
fn decide(fits: bool, start: &[u8]) -> Option<bool> {
    if fits && start.len() < HEADER_BYTES { None } else { Some(fits) }
}
