//! Follows the streams of an HTTP/2 connection and their flow-control windows, and turns their frames into events.

use std::collections::VecDeque;

use bytes::Bytes;
use foldhash::HashMap;

use super::{
    error_code::ErrorCode,
    frame::{DEFAULT_WINDOW, Frame, SETTING_BYTES, setting},
    header_block::HeaderBlock,
};
use crate::{
    model::{Dir, HttpHead, StreamId, limits},
    wire::{
        event::{BodyEnd, Event, Http2Event},
        grpc::MessageCursor,
        parse_error::ParseError,
        websocket::WebSocketParser,
    },
};

/// The open streams of one connection. Its arrays are indexed by [`Dir`].
pub struct StreamTable {
    streams: HashMap<StreamId, Stream>,
    /// The highest id of a stream that the client has opened.
    last_client_stream: StreamId,
    /// Whether no more frames will be seen in that direction.
    has_finished: [bool; 2],
    connection_window: [i64; 2],
    /// The window with which a stream starts, as of the last settings that its sender acknowledged.
    initial_window: [i64; 2],
    /// The initial window, if any, of each `SETTINGS` frame that the sender in that direction has yet to acknowledge.
    unacknowledged: [VecDeque<Option<u32>>; 2],
    has_sent_settings: [bool; 2],
}

#[derive(Default)]
struct Stream {
    sides: [Side; 2],
    /// What the stream carries after a `CONNECT`.
    tunnel: Option<Tunnel>,
}

#[derive(Clone, Copy)]
enum Tunnel {
    WebSocket,
    Raw,
}

/// One direction of a stream.
#[derive(Default)]
struct Side {
    phase: Phase,
    /// How far the window is above the initial one.
    credit: i64,
    /// The position in a body of gRPC messages, so that editing can begin in the middle of a call.
    grpc: Option<MessageCursor>,
}

/// What one direction of a stream expects next.
#[derive(Default)]
enum Phase {
    #[default]
    Head,
    Body,
    WebSocket(Box<WebSocketParser>),
    Raw,
    Ended,
}

/// The state of an open stream, for a proxy that takes over the connection. Its arrays are indexed by [`Dir`].
pub struct StreamSummary {
    pub id: StreamId,
    /// Whether the stream is that of a `CONNECT`.
    pub is_tunnel: bool,
    pub has_begun: [bool; 2],
    pub has_ended: [bool; 2],
    /// How far each window is above the initial one.
    pub credit: [i64; 2],
    pub grpc: [Option<MessageCursor>; 2],
}

impl Default for StreamTable {
    fn default() -> Self {
        Self {
            streams: HashMap::default(),
            last_client_stream: 0,
            has_finished: [false; 2],
            connection_window: [DEFAULT_WINDOW; 2],
            initial_window: [DEFAULT_WINDOW; 2],
            unacknowledged: Default::default(),
            has_sent_settings: [false; 2],
        }
    }
}

impl StreamTable {
    /// Opens stream 1 for the HTTP/1 request that asked to upgrade.
    pub(super) fn open_upgraded(&mut self) {
        self.last_client_stream = 1;
        self.streams.entry(1).or_default().sides[Dir::Up].phase = Phase::Ended;
    }

    pub fn last_client_stream(&self) -> StreamId {
        self.last_client_stream
    }

    /// How many more bytes of `DATA` may be sent in that direction, on all streams together.
    pub fn connection_window(&self, dir: Dir) -> i64 {
        self.connection_window[dir]
    }

    pub fn initial_window(&self, dir: Dir) -> i64 {
        self.initial_window[dir]
    }

    /// Whether the sender in that direction has opened with its `SETTINGS`. No other frame may come before them.
    pub fn has_sent_settings(&self, dir: Dir) -> bool {
        self.has_sent_settings[dir]
    }

    /// Whether any request has no response yet.
    pub fn owes_response(&self) -> bool {
        self.streams.values().any(|stream| matches!(stream.sides[Dir::Down].phase, Phase::Head))
    }

    pub fn summaries(&self) -> impl Iterator<Item = StreamSummary> {
        self.streams.iter().map(|(&id, Stream { sides, tunnel })| StreamSummary {
            id,
            is_tunnel: tunnel.is_some(),
            has_begun: sides.each_ref().map(|side| !matches!(side.phase, Phase::Head)),
            has_ended: sides.each_ref().map(|side| matches!(side.phase, Phase::Ended)),
            credit: sides.each_ref().map(|side| side.credit),
            grpc: sides.each_ref().map(|side| side.grpc),
        })
    }

    /// Ignores a stream from now on.
    pub fn forget(&mut self, id: StreamId) {
        self.streams.remove(&id);
    }

    /// Takes in a frame, and gives `emit` the events that it makes, each with its stream or 0. Fails past a limit.
    ///
    /// Frames that were under way when their stream was reset are ignored, as their receiver ignores them.
    pub fn track(&mut self, dir: Dir, frame: Frame, emit: &mut impl FnMut(StreamId, Event)) -> Result<(), String> {
        match frame {
            Frame::Headers { stream, block, ends_stream } => {
                self.track_headers(dir, stream, block, ends_stream, emit)?
            }
            Frame::Data { stream: id, piece, window_bytes, ends_stream } => {
                self.connection_window[dir] -= i64::from(window_bytes);
                let Some(stream) = self.streams.get_mut(&id) else { return Ok(()) };
                stream.sides[dir].credit -= i64::from(window_bytes);
                stream.sides[dir].add_data(piece, &mut |event| emit(id, event));
                if ends_stream {
                    self.end_side(dir, id, BodyEnd::Whole, emit);
                }
            }
            Frame::Promise { promised, request, .. } => {
                self.open(promised)?.sides[Dir::Up].phase = Phase::Ended;
                emit(promised, Event::Http2(Http2Event::Promise(Box::new(request))));
            }
            Frame::Reset { stream: id, code } => {
                if let Some(mut stream) = self.streams.remove(&id) {
                    stream.sides[dir].flush_websocket(&mut |event| emit(id, event));
                    emit(id, Event::Http2(Http2Event::Closed(Some(code))));
                }
            }
            Frame::Settings(payload) => self.track_settings(dir, &payload)?,
            Frame::SettingsAck => {
                if let Some(Some(window)) = self.unacknowledged[dir].pop_front() {
                    self.initial_window[dir] = window.into();
                }
            }
            Frame::WindowUpdate { stream: 0, increment } => {
                let window = &mut self.connection_window[dir.opposite()];
                *window = window.saturating_add(increment.into());
            }
            Frame::WindowUpdate { stream, increment } => {
                if let Some(stream) = self.streams.get_mut(&stream) {
                    let credit = &mut stream.sides[dir.opposite()].credit;
                    *credit = credit.saturating_add(increment.into());
                }
            }
            Frame::GoAway { code: ErrorCode::NO_ERROR, .. } | Frame::StreamHint | Frame::Other(_) => {}
            Frame::GoAway { code, debug_data, .. } => emit(0, Event::Http2(Http2Event::GoAway(code, debug_data))),
        }
        Ok(())
    }

    /// Cuts short every message that is arriving in that direction, since no more of its frames will be seen.
    pub(super) fn finish(&mut self, dir: Dir, why: &str, emit: &mut impl FnMut(StreamId, Event)) {
        self.has_finished[dir] = true;
        let mut ids: Vec<StreamId> = self.streams.keys().copied().collect();
        ids.sort_unstable();
        for id in ids {
            self.end_side(dir, id, BodyEnd::Cut(why.into()), emit);
        }
    }

    fn open(&mut self, id: StreamId) -> Result<&mut Stream, String> {
        if self.streams.len() >= limits::MAX_UNANSWERED {
            return Err(format!("more than the limit of {} streams are open", limits::MAX_UNANSWERED));
        }
        let stream = self.streams.entry(id).or_default();
        for dir in Dir::BOTH {
            if self.has_finished[dir] {
                stream.sides[dir].phase = Phase::Ended;
            }
        }
        Ok(stream)
    }

    fn track_headers(
        &mut self,
        dir: Dir,
        id: StreamId,
        block: HeaderBlock,
        ends_stream: bool,
        emit: &mut impl FnMut(StreamId, Event),
    ) -> Result<(), String> {
        // A response opens its stream if the client's frames can no longer be read.
        if id % 2 == 1 && id > self.last_client_stream && (dir == Dir::Up || self.has_finished[Dir::Up]) {
            self.last_client_stream = id;
            self.open(id)?;
        }
        let Some(stream) = self.streams.get_mut(&id) else { return Ok(()) };

        let mut ending = BodyEnd::Whole;
        match (block, &stream.sides[dir].phase) {
            (HeaderBlock::Head(head), Phase::Head) if head.status.is_some() == (dir == Dir::Down) => {
                stream.begin(dir, head, &mut |event| emit(id, event));
            }
            (_, Phase::Head) => return Err("a stream starts without its :method or :status".into()),
            (HeaderBlock::Trailers(lines), _) if !lines.is_empty() => ending = BodyEnd::Trailers(lines),
            _ => {}
        }
        if ends_stream {
            self.end_side(dir, id, ending, emit);
        }
        Ok(())
    }

    fn track_settings(&mut self, dir: Dir, payload: &[u8]) -> Result<(), String> {
        let unacknowledged = &mut self.unacknowledged[dir.opposite()];
        if unacknowledged.len() >= limits::MAX_UNANSWERED {
            return Err(format!("more than the limit of {} SETTINGS are unacknowledged", limits::MAX_UNANSWERED));
        }
        let mut values =
            payload.chunks(SETTING_BYTES).filter_map(|entry| entry.strip_prefix(&setting::INITIAL_WINDOW_SIZE));
        unacknowledged.push_back(values.next_back().and_then(|value| value.try_into().ok()).map(u32::from_be_bytes));
        self.has_sent_settings[dir] = true;
        Ok(())
    }

    /// Ends one direction of a stream, and closes the stream if the other has ended too.
    fn end_side(&mut self, dir: Dir, id: StreamId, ending: BodyEnd, emit: &mut impl FnMut(StreamId, Event)) {
        let Some(stream) = self.streams.get_mut(&id) else { return };
        stream.sides[dir].flush_websocket(&mut |event| emit(id, event));
        if matches!(std::mem::replace(&mut stream.sides[dir].phase, Phase::Ended), Phase::Body) {
            emit(id, Event::End(ending));
        }
        if matches!(stream.sides[dir.opposite()].phase, Phase::Ended) {
            self.streams.remove(&id);
            emit(id, Event::Http2(Http2Event::Closed(None)));
        }
    }
}

impl Stream {
    fn begin(&mut self, dir: Dir, head: HttpHead, emit: &mut impl FnMut(Event)) {
        match head.status {
            Some(100..200) => return emit(Event::Interim(head)),
            None if head.is_websocket_connect() => self.tunnel = Some(Tunnel::WebSocket),
            None if head.method == "CONNECT" => self.tunnel = Some(Tunnel::Raw),
            _ => {}
        }
        let side = &mut self.sides[dir];
        side.phase = match self.tunnel.filter(|_| matches!(head.status, None | Some(200..300))) {
            Some(Tunnel::WebSocket) => Phase::WebSocket(Box::default()),
            Some(Tunnel::Raw) => Phase::Raw,
            None => Phase::Body,
        };
        side.grpc = MessageCursor::for_body(&head);
        emit(Event::Head(head));
        if !matches!(side.phase, Phase::Body) {
            emit(Event::End(BodyEnd::Whole));
        }
    }
}

impl Side {
    fn add_data(&mut self, mut piece: Bytes, emit: &mut impl FnMut(Event)) {
        if piece.is_empty() {
            return;
        }
        match &mut self.phase {
            Phase::Body => {
                if let Some(cursor) = &mut self.grpc {
                    cursor.skip(&piece);
                }
                emit(Event::Body(piece));
            }
            Phase::WebSocket(parser) => loop {
                match parser.step(&mut piece) {
                    Ok(Some(message)) => emit(Event::Message(message)),
                    Ok(None) => break,
                    Err(ParseError { consumed, reason }) => {
                        self.flush_websocket(emit);
                        self.phase = Phase::Raw;
                        emit(Event::Lost([consumed, piece].concat().into(), format!("WebSocket: {reason}")));
                        break;
                    }
                }
            },
            Phase::Head | Phase::Raw | Phase::Ended => emit(Event::Raw(piece)),
        }
    }

    /// Emits what has arrived of a WebSocket message that will never be finished.
    fn flush_websocket(&mut self, emit: &mut impl FnMut(Event)) {
        if let Phase::WebSocket(parser) = &mut self.phase
            && let Some(message) = parser.take_unfinished()
        {
            emit(Event::Message(message));
        }
    }
}
