//! Encrypts an export's scrubbed TCP frames, in order, so that those of each connection make one cipher stream again.

use bytes::Bytes;

use crate::{
    decode::{Games, RecentMap, StreamCipher},
    model::{ConnectionId, Record, Transport},
    scrub::{Omission, ScrubReport},
};

/// The cipher of each exported connection, which has seen only the scrubbed frames.
pub(super) struct StreamEncrypter<'a> {
    games: &'a Games,
    ciphers: RecentMap<ConnectionId, Option<Box<dyn StreamCipher>>>,
}

impl<'a> StreamEncrypter<'a> {
    pub(super) fn new(games: &'a Games) -> Self {
        Self { games, ciphers: RecentMap::default() }
    }

    /// Gives wire bytes to a scrubbed record that has only its plain frame. If they cannot be made, as when the frame
    /// that starts the cipher is not exported, the record keeps only its body.
    pub(super) fn encrypt(&mut self, record: &mut Record, report: &mut ScrubReport) {
        let Some(plain) = record.plain_frame.take().filter(|_| record.transport == Transport::Tcp) else { return };
        let cipher = self.ciphers.entry(record.conn);
        if cipher.is_none() {
            *cipher = self.games.of(record).and_then(|game| game.codec().stream_cipher());
        }

        if let Some(Ok(wire)) = cipher.as_mut().map(|cipher| cipher.encrypt(record.dir, &plain)) {
            record.set_raw(wire);
        } else {
            report.count_omission(Omission::Wire);
            record.raw = Bytes::new();
            record.transport = Transport::Decoded;
        }
    }
}
