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
    streams: RecentMap<ConnectionId, Stream>,
}

#[derive(Default)]
enum Stream {
    #[default]
    New,
    Running(Box<dyn StreamCipher>),
    /// A frame could not be encrypted. It may have held the key of those after it.
    Broken,
}

impl<'a> StreamEncrypter<'a> {
    pub(super) fn new(games: &'a Games) -> Self {
        Self { games, streams: RecentMap::default() }
    }

    /// Gives wire bytes to a scrubbed record that has only its plain frame. If they cannot be made, as when the frame
    /// that starts the cipher is not exported, the record and all later ones of its connection keep only their bodies.
    pub(super) fn encrypt(&mut self, record: &mut Record, report: &mut ScrubReport) {
        let Some(plain) = record.plain_frame.take().filter(|_| record.transport == Transport::Tcp) else { return };
        let stream = self.streams.entry(record.conn);
        if matches!(stream, Stream::New)
            && let Some(cipher) = self.games.of(record).and_then(|game| game.codec().stream_cipher())
        {
            *stream = Stream::Running(cipher);
        }

        if let Stream::Running(cipher) = stream
            && let Ok(wire) = cipher.encrypt(record.dir, &plain)
        {
            record.set_raw(wire);
        } else {
            *stream = Stream::Broken;
            report.count_omission(Omission::Wire);
            record.raw = Bytes::new();
            record.transport = Transport::Decoded;
        }
    }
}
