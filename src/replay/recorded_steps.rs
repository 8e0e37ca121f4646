//! A recording as steps: calls, and what passed over each socket, without the packets that only run its transport.

use std::{borrow::Cow, sync::Arc};

use anyhow::{Result, anyhow};
use foldhash::HashMap;
use indexmap::IndexSet;

use super::{
    game_adapter_trait::{PlainAdapter, ReplayAdapter},
    grpc_call::GrpcCall,
    lazy_bodies,
};
use crate::{
    decode::{
        Games,
        socketio::{self, Handshake},
    },
    model::{
        Body, EngineIoVersion, HttpHead, Json, Opcode, PacketFraming, Protocol, Record, RecordId, Time, Transport,
    },
    store::Reader,
    wire::WebSocketMessage,
};

/// A recording, prepared for `serve` and `verify`. It has at least one step.
///
/// A record with `is_outline` has only an outline of its body, until `load_body` fetches the rest.
pub struct Script {
    pub(super) games: Games,
    pub(super) steps: Vec<ScriptStep>,
    pub(super) sockets: Vec<RecordedSocket>,
    /// By the id of its request, what each gRPC call has besides that request and its response.
    pub(super) grpc_calls: HashMap<RecordId, GrpcCall>,
    /// The players' accounts, indexed by seat. `None` stands for the traffic that is nobody's.
    pub(super) players: IndexSet<Option<String>>,
    /// Whether anything that a client sent was recorded.
    pub(super) has_client: bool,
    /// The protocol of any TCP traffic that is in no game's frames, and so in no step.
    pub(super) tcp_protocol: Option<Protocol>,
    /// The stored session that has the bodies which are not in memory.
    pub(super) store: Option<Arc<Reader>>,
}

/// One thing that a recorded client did, with the record of it.
pub(super) struct ScriptStep {
    pub(super) seat: usize,
    pub(super) action: ClientAction,
    pub(super) record: Record,
}

/// What the client does in a step. Each number is a position in the script's `sockets`.
pub(super) enum ClientAction {
    /// An HTTP request, with its response if that was recorded.
    Call(Option<Box<Record>>),
    /// A message or the response of the gRPC call whose request has this id. That call's `Call` step only starts it.
    InCall(RecordId),
    Open(usize),
    Send(usize),
    Receive(usize),
    Close(usize),
}

/// One WebSocket, Engine.IO session or TCP connection of the recording.
#[derive(Default)]
pub(super) struct RecordedSocket {
    /// The position of the socket's `Open` step. Its record is the upgrade request, under the protocol that the
    /// socket spoke.
    pub(super) open_step: usize,
    /// Whether the socket has any `Send` or `Receive` step.
    pub(super) has_messages: bool,
    /// How the socket's packets were framed, if it spoke Socket.IO.
    pub(super) framing: Option<PacketFraming>,
    /// The head of the server's 101 response.
    pub(super) upgrade_response: Option<HttpHead>,
    /// The data of Engine.IO's open packet.
    pub(super) handshake: Option<Handshake>,
}

impl Script {
    /// Returns the protocol of any raw TCP traffic in the recording, which cannot be replayed.
    pub fn unreplayable_protocol(&self) -> Option<&Protocol> {
        self.tcp_protocol.as_ref()
    }

    /// Returns the first record that was decoded with the state of a profile's script.
    pub fn first_with_script_state(&self) -> Option<RecordId> {
        let has_state =
            |record: &&Record| self.games.of(record).is_some_and(|game| game.codec().has_script_state(record));
        self.records().find(has_state).map(|record| record.id)
    }

    /// Whether any request or response of the recording crossed as HTTP/2.
    pub fn has_http2(&self) -> bool {
        self.records().any(|record| record.http.as_ref().is_some_and(HttpHead::is_http2))
    }

    /// Returns the adapter of a record's game, or the one for ordinary traffic if it is no game's.
    pub(super) fn adapter(&self, record: &Record) -> &dyn ReplayAdapter {
        self.games.extension_for::<dyn ReplayAdapter>(record).unwrap_or(&PlainAdapter)
    }

    pub(super) fn open_step(&self, socket: usize) -> &ScriptStep {
        &self.steps[self.sockets[socket].open_step]
    }

    /// Returns the records of all steps, responses included.
    pub(super) fn records(&self) -> impl Iterator<Item = &Record> {
        self.steps.iter().flat_map(ScriptStep::records)
    }

    pub(super) fn start_time(&self) -> Time {
        self.steps[0].record.time
    }

    /// Returns the number, from 1, by which reports name the player in a seat. Returns `None` if the seat is nobody's,
    /// or the recording has only one player.
    pub(super) fn player_number(&self, seat: usize) -> Option<usize> {
        if self.players[seat].is_none() || self.players.iter().flatten().count() == 1 {
            return None;
        }
        Some(self.players[..=seat].iter().flatten().count())
    }

    /// Returns a record of the script with all of its body. A payload too large to decode stays `spilled`.
    pub(super) fn load_body<'a>(&self, record: &'a Record) -> Result<Cow<'a, Record>> {
        if !record.is_outline && !record.spilled {
            return Ok(Cow::Borrowed(record));
        }
        lazy_bodies::load_body(self.store.as_deref(), &self.games, record).map(Cow::Owned)
    }

    /// Gives a record from [`Self::load_body`] the wire bytes of `body`. Recorded bytes that still mean that are kept.
    pub(super) fn encode(&self, record: &mut Record, body: &Json) -> Result<()> {
        if record.spilled && record.raw.is_empty() {
            record.raw = lazy_bodies::read_spilled(self.store.as_deref(), record)?;
        } else if needs_encoding(record, body) {
            self.games.rewrite(record, body).map_err(|error| anyhow!("it cannot be encoded again: {error}"))?;
        }
        Ok(())
    }

    /// Returns the WebSocket messages that carry `body` as `record` did, in the Engine.IO version of that socket.
    /// For a TCP connection that is one message, which holds the plain frame.
    pub(super) fn encode_messages(
        &self,
        socket: usize,
        record: &mut Record,
        body: &Json,
    ) -> Result<Vec<WebSocketMessage>> {
        if record.transport == Transport::Tcp {
            if record.undecoded.is_none() {
                self.encode(record, body)?;
            }
            return Ok(vec![WebSocketMessage::new(Opcode::Binary, self.games.plain_frame(record)?)]);
        }
        if let Transport::SocketIo(framing) = &mut record.transport
            && let Some(version) = self.sockets[socket].version()
        {
            framing.engine = version;
        }
        self.encode(record, body)?;
        Ok(socketio::to_messages(record))
    }
}

/// Whether a record's raw bytes must be made anew in order to carry `body`.
fn needs_encoding(record: &Record, body: &Json) -> bool {
    if record.undecoded.is_some() && !record.raw.is_empty() {
        return false;
    }
    if record.packet().is_some() {
        return true;
    }
    let Body::Json(recorded) = &record.body else { return false };
    record.raw.is_empty() || record.key.is_some() || (recorded != body && recorded.value() != body.value())
}

impl ScriptStep {
    /// Returns the recorded response, if the step is a call that has one.
    pub(super) fn response(&self) -> Option<&Record> {
        if let ClientAction::Call(response) = &self.action { response.as_deref() } else { None }
    }

    /// Returns the step's record, and then its response if it has one.
    pub(super) fn records(&self) -> impl Iterator<Item = &Record> {
        std::iter::once(&self.record).chain(self.response())
    }
}

impl ClientAction {
    /// Returns the socket that the action is on, or `None` for a call.
    pub(super) fn socket(&self) -> Option<usize> {
        match *self {
            Self::Call(_) | Self::InCall(_) => None,
            Self::Open(socket) | Self::Send(socket) | Self::Receive(socket) | Self::Close(socket) => Some(socket),
        }
    }
}

impl RecordedSocket {
    /// Returns the socket's Engine.IO version, or `None` for a plain WebSocket.
    pub(super) fn version(&self) -> Option<EngineIoVersion> {
        self.framing.as_ref().map(|framing| framing.engine)
    }
}
