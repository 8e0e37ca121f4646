//! The seven clear bytes before each payload: id, length and version, big-endian.

use crate::{decode::FrameFormat, model::Dir};

pub(super) const HEADER_BYTES: usize = 7;

/// The most that a length of three bytes can say.
pub(super) const MAX_PAYLOAD_BYTES: usize = 0xff_ffff;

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
    pub(super) length: usize,
    pub(super) version: u16,
}

impl FrameHeader {
    /// The header, and what follows it.
    pub(super) fn split(frame: &[u8]) -> Option<(Self, &[u8])> {
        let (&[id_high, id_low, high, middle, low, version @ ..], rest) = frame.split_first_chunk::<HEADER_BYTES>()?;
        let length = u32::from_be_bytes([0, high, middle, low]) as usize;
        Some((Self { id: u16::from_be_bytes([id_high, id_low]), length, version: u16::from_be_bytes(version) }, rest))
    }

    /// A frame of this id and version. The payload is no longer than [`LONGEST`].
    pub(super) fn encode_frame(self, payload: &[u8]) -> Vec<u8> {
        let length = (payload.len() as u32).to_be_bytes();
        [&self.id.to_be_bytes(), &length[1..], &self.version.to_be_bytes(), payload].concat()
    }
}

/// Told by content: a client opens with a `ClientHello` or a `Login`, of less than 64 KiB.
pub(super) const BY_GREETING: FrameFormat =
    FrameFormat { header_len: HEADER_BYTES, matches_start: greets, payload_len: length };

/// For `--profile supercell`: any id in the games' range will do.
pub(super) const BY_ANY_ID: FrameFormat =
    FrameFormat { header_len: HEADER_BYTES, matches_start: has_id_in_range, payload_len: length };

fn length(header: &[u8]) -> usize {
    FrameHeader::split(header).map_or(0, |(header, _)| header.length)
}

fn greets(dir: Dir, start: &[u8]) -> bool {
    let starts_as = |[high, low]: [u8; 2]| start.iter().zip([high, low, 0]).all(|(&found, wanted)| found == wanted);
    dir == Dir::Up && [CLIENT_HELLO, LOGIN].map(u16::to_be_bytes).into_iter().any(starts_as)
}

fn has_id_in_range(_: Dir, start: &[u8]) -> bool {
    start.first_chunk().is_none_or(|&id| (10_000..30_000).contains(&u16::from_be_bytes(id)))
}
