//! Reads each connection's frames in order.

use super::{
    PROTOCOL,
    cipher::ConnectionCipher,
    frame::{self, FrameHeader, HEADER_BYTES},
    message,
    nacl::SecretKey,
};
use crate::{
    decode::{DecodeContext, DecodeError, FrameFormat, Payload, RecentMap, SessionDecoder, layers::LayerTrace},
    model::{Body, ConnectionId, JsonRef, Layer, Record, Transport},
};

pub(super) struct FrameReader {
    framing: FrameFormat,
    secret: Option<SecretKey>,
    connections: RecentMap<ConnectionId, ConnectionState>,
}

#[derive(Default)]
struct ConnectionState {
    link: ConnectionCipher,
    player: Option<String>,
}

impl SessionDecoder for FrameReader {
    fn decode(&mut self, record: &mut Record, _: Payload, reading: &mut DecodeContext) -> bool {
        record.transport == Transport::Tcp && self.frame(record, &mut reading.trail)
    }
}

impl FrameReader {
    pub(super) fn new(framing: FrameFormat, secret: Option<SecretKey>) -> Self {
        Self { framing, secret, connections: RecentMap::default() }
    }

    pub(super) fn frame(&mut self, record: &mut Record, trail: &mut LayerTrace) -> bool {
        let raw = record.raw.clone();
        let split = FrameHeader::split(&raw);
        let is_known = self.connections.get(&record.conn).is_some();
        let opens = || split.is_some() && (self.framing.matches_start)(record.dir, &raw[..HEADER_BYTES]);
        if !(is_known || opens()) || split.is_some_and(|(header, sent)| sent.len() > header.length) {
            return false;
        }
        let connection = self.connections.entry(record.conn);
        record.protocol = PROTOCOL;
        match split {
            Some((header, sent)) => {
                trail.push(Layer::Frame, sent);
                record.undecoded =
                    connection.read(record, header, sent, self.secret.as_ref(), trail).and_then(|fault| fault.note());
            }
            // It was too large to hold, and says so.
            None if record.spilled => {
                connection.link.skip(record.dir, (record.size as usize).saturating_sub(HEADER_BYTES))
            }
            None => {
                (record.name, record.body) = ("fragment".into(), Body::Bytes);
                record.undecoded = DecodeError::new(Layer::Frame, "it ends inside its header").note();
            }
        }
        record.player.clone_from(&connection.player);
        true
    }
}

impl ConnectionState {
    fn read(
        &mut self,
        record: &mut Record,
        header: FrameHeader,
        sent: &[u8],
        secret: Option<&SecretKey>,
        trail: &mut LayerTrace,
    ) -> Option<DecodeError> {
        let opened = self.link.decrypt(record.dir, header.id, sent, secret);
        if let Ok((payload, Some(cipher))) = &opened {
            trail.push(*cipher, payload);
        }
        record.body = Body::Json(message::body(header, opened.as_ref().ok().map(|(payload, _)| &payload[..]), trail));
        message::describe(record);
        let is_login = matches!(header.id, frame::LOGIN | frame::LOGIN_OK);
        // RC4 cannot tell a wrong key, but the length of a token that it garbled is absurd.
        let is_garbled = is_login && message::field(record, "token").is_none();
        if is_login && !is_garbled {
            let account = message::field(record, "account_id").and_then(JsonRef::as_integer);
            self.player = account.filter(|&id| id != 0).map(|id| id.to_string());
        }
        match opened {
            _ if sent.len() < header.length => {
                let why = format!("its header promises {} bytes, and {} came", header.length, sent.len());
                Some(DecodeError::new(Layer::Frame, why))
            }
            Ok((_, Some(Layer::Rc4))) if is_garbled => Some(DecodeError::new(
                Layer::Rc4,
                "it does not fit its layout, so its sender may use another key or nonce",
            )),
            opened => opened.err(),
        }
    }
}
