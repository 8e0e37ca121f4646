//! Decodes the plain frames of each Supercell connection, and tracks which account it belongs to.

use super::{
    frame::{self, FrameHeader, HEADER_BYTES},
    message,
};
use crate::{
    decode::{DecodeContext, DecodeError, Payload, PlainFrame, RecentMap, SessionDecoder, layers::LayerTrace},
    model::{Body, ConnectionId, JsonRef, Layer, Protocol, Record},
};

pub const NAME: &str = "supercell";
pub const PROTOCOL: Protocol = Protocol::from_static(NAME);

/// The Supercell decoder of one session.
#[derive(Default)]
pub(super) struct FrameDecoder {
    /// The account id of each connection's latest `Login` or `LoginOk`.
    players: RecentMap<ConnectionId, Option<String>>,
}

impl SessionDecoder for FrameDecoder {
    fn decode(&mut self, record: &mut Record, payload: Payload, context: &mut DecodeContext) -> bool {
        let Payload::Frame(plain) = payload else { return false };
        record.protocol = PROTOCOL;
        record.undecoded = self.decode_frame(record, plain, &mut context.trace).err().and_then(|error| error.note());
        record.player.clone_from(self.players.entry(record.conn));
        true
    }
}

impl FrameDecoder {
    /// Sets the record's body and name. It sets as much as is known even when it returns an error.
    pub(super) fn decode_frame(
        &mut self,
        record: &mut Record,
        plain: Result<&PlainFrame, &DecodeError>,
        trace: &mut LayerTrace,
    ) -> Result<(), DecodeError> {
        // A replay's live frame has no wire bytes.
        let wire = match plain {
            Ok(plain) if record.raw.is_empty() => plain.bytes.clone(),
            _ => record.raw.clone(),
        };
        let Some((header, sent)) = FrameHeader::split(&wire) else {
            record.name = "fragment".into();
            record.body = Body::Bytes;
            return Err(plain.err().cloned().unwrap_or_else(|| DecodeError::new(Layer::Frame, "it has no header")));
        };

        trace.push(Layer::Frame, sent);
        let payload = plain.ok().and_then(|plain| plain.bytes.get(HEADER_BYTES..));
        if let Ok(PlainFrame { cipher: Some(cipher), .. }) = plain {
            trace.push(*cipher, payload.unwrap_or_default());
        }
        record.body = Body::Json(message::to_body(header, payload, trace));
        message::describe(record);

        // RC4 cannot detect a wrong key, but a token that it garbled has an impossible length and does not parse.
        let is_login = matches!(header.id, frame::LOGIN | frame::LOGIN_OK);
        let is_garbled = is_login && message::field(record, "token").is_none();
        if is_login && !is_garbled {
            let account_id = message::field(record, "account_id").and_then(JsonRef::as_integer);
            *self.players.entry(record.conn) = account_id.filter(|&id| id != 0).map(|id| id.to_string());
        }

        if sent.len() < header.length {
            let why = format!("its header promises {} bytes, and {} came", header.length, sent.len());
            return Err(DecodeError::new(Layer::Frame, why));
        }
        if plain.map_err(DecodeError::clone)?.cipher != Some(Layer::Nacl) && is_garbled {
            let why = "it does not fit its layout, so its sender may use another key or nonce";
            return Err(DecodeError::new(Layer::Rc4, why));
        }
        Ok(())
    }
}
