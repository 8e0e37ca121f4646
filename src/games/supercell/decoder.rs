//! Decodes the frames of each Supercell connection in order, and tracks which account it belongs to.

use super::{
    cipher::ConnectionCipher,
    frame::{self, FrameHeader, HEADER_BYTES},
    message,
    nacl::SecretKey,
};
use crate::{
    decode::{DecodeContext, DecodeError, FrameFormat, Payload, RecentMap, SessionDecoder, layers::LayerTrace},
    model::{Body, ConnectionId, JsonRef, Layer, Protocol, Record, Transport},
};

pub const NAME: &str = "supercell";
pub const PROTOCOL: Protocol = Protocol::from_static(NAME);

/// The Supercell decoder of one session.
pub(super) struct FrameDecoder {
    format: FrameFormat,
    server_secret: Option<SecretKey>,
    connections: RecentMap<ConnectionId, ConnectionState>,
}

#[derive(Default)]
struct ConnectionState {
    cipher: ConnectionCipher,
    /// The account id of the latest `Login` or `LoginOk`.
    player: Option<String>,
}

impl SessionDecoder for FrameDecoder {
    fn decode(&mut self, record: &mut Record, _: Payload, context: &mut DecodeContext) -> bool {
        record.transport == Transport::Tcp && self.decode_frame(record, &mut context.trace)
    }
}

impl FrameDecoder {
    pub(super) fn new(format: FrameFormat, server_secret: Option<SecretKey>) -> Self {
        Self { format, server_secret, connections: RecentMap::default() }
    }

    /// Decodes a record whose wire bytes are one frame. Returns `false`, and changes nothing, if it is not Supercell's.
    pub(super) fn decode_frame(&mut self, record: &mut Record, trace: &mut LayerTrace) -> bool {
        let raw = record.raw.clone();
        let frame = FrameHeader::split(&raw);
        let is_known_connection = self.connections.get(&record.conn).is_some();
        let is_first_frame = || frame.is_some() && (self.format.matches_start)(record.dir, &raw[..HEADER_BYTES]);
        let is_longer_than_frame = frame.is_some_and(|(header, payload)| payload.len() > header.length);
        if !(is_known_connection || is_first_frame()) || is_longer_than_frame {
            return false;
        }

        let connection = self.connections.entry(record.conn);
        record.protocol = PROTOCOL;
        if let Some((header, payload)) = frame {
            trace.push(Layer::Frame, payload);
            let result = connection.decode_payload(record, header, payload, self.server_secret.as_ref(), trace);
            record.undecoded = result.err().and_then(|error| error.note());
        } else if record.spilled {
            // The frame was too large to hold in memory, which the record already notes.
            connection.cipher.skip(record.dir, (record.size as usize).saturating_sub(HEADER_BYTES));
        } else {
            record.name = "fragment".into();
            record.body = Body::Bytes;
            record.undecoded = DecodeError::new(Layer::Frame, "it ends inside its header").note();
        }
        record.player.clone_from(&connection.player);
        true
    }
}

impl ConnectionState {
    /// Sets the record's body and name. It sets as much as is known even when it returns an error.
    fn decode_payload(
        &mut self,
        record: &mut Record,
        header: FrameHeader,
        payload: &[u8],
        server_secret: Option<&SecretKey>,
        trace: &mut LayerTrace,
    ) -> Result<(), DecodeError> {
        let decrypted = self.cipher.decrypt(record.dir, header.id, payload, server_secret);
        let plaintext = decrypted.as_ref().ok();
        if let Some(plaintext) = plaintext
            && let Some(cipher) = plaintext.cipher
        {
            trace.push(cipher, &plaintext.bytes);
        }
        record.body = Body::Json(message::to_body(header, plaintext.map(|plaintext| &plaintext.bytes[..]), trace));
        message::describe(record);

        // RC4 cannot detect a wrong key, but a token that it garbled has an impossible length and does not parse.
        let is_login = matches!(header.id, frame::LOGIN | frame::LOGIN_OK);
        let is_garbled = is_login && message::field(record, "token").is_none();
        if is_login && !is_garbled {
            let account_id = message::field(record, "account_id").and_then(JsonRef::as_integer);
            self.player = account_id.filter(|&id| id != 0).map(|id| id.to_string());
        }

        if payload.len() < header.length {
            let why = format!("its header promises {} bytes, and {} came", header.length, payload.len());
            return Err(DecodeError::new(Layer::Frame, why));
        }
        if decrypted?.cipher == Some(Layer::Rc4) && is_garbled {
            let why = "it does not fit its layout, so its sender may use another key or nonce";
            return Err(DecodeError::new(Layer::Rc4, why));
        }
        Ok(())
    }
}
