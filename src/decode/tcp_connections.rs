//! Finds the game of each TCP connection, removes its stream cipher, and has the game decode the plain frames.

use std::sync::Arc;

use bytes::Bytes;

use super::{
    bounded_map::RecentMap,
    error::DecodeError,
    game_codec_trait::{DecodeContext, Payload, SessionDecoder},
    game_registry::Games,
    tcp_framing::{FrameFormat, FrameSplitter},
    tcp_stream_cipher::{ConnectionCiphers, PlainFrame},
};
use crate::model::{Body, ConnectionId, Dir, Json, JsonRef, Layer, Record, limits};

/// What is known of each of a session's TCP connections.
#[derive(Default)]
pub(super) struct TcpConnections {
    connections: RecentMap<ConnectionId, Claim>,
    /// Whether the proxy holds the frame that is being decoded.
    pub(super) is_frame_held: bool,
}

/// Whose a connection is.
#[derive(Default)]
enum Claim {
    #[default]
    Undecided,
    NoGame,
    Game(Box<GameConnection>),
}

struct GameConnection {
    /// The game's position in the list of games.
    game: usize,
    format: Arc<FrameFormat>,
    ciphers: Option<ConnectionCiphers>,
    /// Cuts the records that are not frames, because they were stored before the game's format was known.
    splitter: FrameSplitter,
    /// What such records have held of each direction's current frame.
    partial_frames: [Vec<u8>; 2],
}

impl TcpConnections {
    /// Decodes a TCP record with its connection's game. Returns `false` if the connection is no game's.
    pub(super) fn decode(
        &mut self,
        games: &Games,
        decoders: &mut [Box<dyn SessionDecoder>],
        record: &mut Record,
        context: &mut DecodeContext,
    ) -> bool {
        // A replay has decrypted its live frames already, and knows their game.
        let given_plain = record.plain_frame.take().filter(|_| record.raw.is_empty() && !record.spilled);
        let claim = self.connections.entry(record.conn);
        if matches!(claim, Claim::Undecided) {
            *claim = find_game(games, record, context, given_plain.is_some());
        }
        let Claim::Game(connection) = claim else { return false };
        let decoder = &mut *decoders[connection.game];

        if let Some(plain) = given_plain {
            decoder.decode(record, Payload::Frame(Ok(&PlainFrame::unencrypted(&plain))), context);
        } else if record.spilled && record.raw.is_empty() {
            if let Some(ciphers) = &connection.ciphers {
                ciphers.skip(record.dir, record.size as usize);
            }
            let why = record.undecoded.clone();
            let error = DecodeError::new(Layer::Frame, "it is too large");
            decoder.decode(record, Payload::Frame(Err(&error)), context);
            record.body = Body::None;
            record.undecoded = why;
        } else if !connection.is_frame(record) {
            connection.decode_read(decoder, record, context);
        } else if self.is_frame_held {
            connection.decode_frame(decoder, record, context, ConnectionCiphers::decrypt_held);
        } else {
            connection.decode_stored_frame(games, decoder, record, context);
        }
        true
    }

    /// Returns a connection's ciphers, if its game has a stream cipher.
    pub(super) fn ciphers(&self, conn: ConnectionId) -> Option<ConnectionCiphers> {
        let Claim::Game(connection) = self.connections.get(&conn)? else { return None };
        connection.ciphers.clone()
    }

    /// Leaves a connection's later records undecoded, because some of its bytes are missing or are another protocol's.
    pub(super) fn give_up(&mut self, conn: ConnectionId) {
        self.connections.insert(conn, Claim::NoGame);
    }

    pub(super) fn close(&mut self, conn: ConnectionId) {
        self.connections.remove(&conn);
    }
}

/// Finds the game of a connection whose first record this is. A store's copy of a profile takes only the connections
/// that the profile had before.
fn find_game(games: &Games, record: &Record, context: &DecodeContext, is_game_known: bool) -> Claim {
    for (position, game) in games.iter().enumerate() {
        let Some(format) = game.codec().framing() else { continue };
        let is_its_own = if is_game_known || game.is_dormant() {
            game.owns_protocol(&context.earlier_protocol)
        } else {
            format.claims(&record.host, record.dir, &record.raw) == Some(true)
        };
        if is_its_own {
            return Claim::Game(Box::new(GameConnection {
                game: position,
                ciphers: game.codec().stream_cipher().map(ConnectionCiphers::new),
                splitter: FrameSplitter::with_format(format.clone()),
                partial_frames: Default::default(),
                format,
            }));
        }
    }
    Claim::NoGame
}

/// A method of [`ConnectionCiphers`] that decrypts a frame.
type Decrypt = fn(&ConnectionCiphers, Dir, &Bytes) -> Result<PlainFrame, DecodeError>;

impl GameConnection {
    /// Whether a record is one frame, or else all that came of the connection's last.
    fn is_frame(&self, record: &Record) -> bool {
        self.partial_frames[record.dir].is_empty()
            && !self.splitter.is_disabled()
            && (self.format.boundaries[record.dir].is_one_frame(&record.raw) || !record.has_whole_payload())
    }

    fn decode_frame(
        &self,
        decoder: &mut dyn SessionDecoder,
        record: &mut Record,
        context: &mut DecodeContext,
        decrypt: Decrypt,
    ) {
        let plain = match &self.ciphers {
            Some(ciphers) => decrypt(ciphers, record.dir, &record.raw),
            None => Ok(PlainFrame::unencrypted(&record.raw)),
        };
        decoder.decode(record, Payload::Frame(plain.as_ref()), context);
    }

    /// Decodes a frame that the proxy does not hold now. If it once edited the connection's frames, the receiver's
    /// cipher is given what was delivered then, which may have held another seed.
    fn decode_stored_frame(
        &self,
        games: &Games,
        decoder: &mut dyn SessionDecoder,
        record: &mut Record,
        context: &mut DecodeContext,
    ) {
        let edited_ciphers =
            self.ciphers.as_ref().filter(|ciphers| record.delivered.is_some() || ciphers.has_diverged());
        let Some(ciphers) = edited_ciphers else {
            self.decode_frame(decoder, record, context, ConnectionCiphers::decrypt_passing);
            return;
        };
        self.decode_frame(decoder, record, context, ConnectionCiphers::decrypt_held);
        ciphers.diverge();

        let mut delivered = Record { layers: context.trace.layers.clone(), ..record.clone() };
        match &record.delivered {
            Some(body) if body.node() == JsonRef::NULL => return,
            Some(body) => drop(games.rewrite(&mut delivered, body)),
            None => {}
        }
        let _ = ciphers.deliver(record.dir, &record.raw, games.plain_frame(&delivered).ok().as_ref());
    }

    /// Decodes a record that is several frames, or a part of one. Its body lists the frames that end in it.
    fn decode_read(&mut self, decoder: &mut dyn SessionDecoder, record: &mut Record, context: &mut DecodeContext) {
        let dir = record.dir;
        let mut bodies = Vec::new();
        let mut names = Vec::new();
        let mut input = record.raw.clone();
        while !input.is_empty() {
            let chunk = self.splitter.next_chunk(dir, &mut input);
            self.partial_frames[dir].extend_from_slice(chunk.bytes());
            if self.splitter.is_disabled() || self.partial_frames[dir].len() > limits::MAX_MESSAGE_BYTES {
                self.splitter.disable();
                self.partial_frames = Default::default();
            } else if chunk.ends_frame() {
                let mut frame = Record { raw: std::mem::take(&mut self.partial_frames[dir]).into(), ..record.clone() };
                self.decode_frame(decoder, &mut frame, context, ConnectionCiphers::decrypt_passing);
                bodies.push(Json::from(frame.node()));
                names.push(frame.name);
            }
        }

        let why = if self.splitter.is_disabled() {
            "a frame of this connection had an impossible length, so nothing tells where later ones start"
        } else {
            "it was recorded without this profile, and is several frames or a part of one"
        };
        decoder.decode(record, Payload::Frame(Err(&DecodeError::new(Layer::Frame, why))), context);
        context.trace.truncate(0);
        record.failure = None;
        record.heartbeat = false;
        record.name = names.into_iter().next().unwrap_or_else(|| "fragment".into());
        record.body = match Json::parse(Json::array(bodies).as_bytes().clone()) {
            Ok(list) if list.node().items().next().is_some() => Body::Json(list),
            _ => Body::Bytes,
        };
        record.undecoded = DecodeError::new(Layer::Frame, why).note();
    }
}
