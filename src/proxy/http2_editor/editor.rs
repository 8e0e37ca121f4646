//! The connection-wide part of editing HTTP/2: frames in and out, stream ids and flow control.

use std::{collections::BTreeMap, task::Context};

use bytes::Bytes;
use foldhash::HashMap;

use super::{
    outgoing::Outgoing,
    stream::{EditedStream, Outbox, Outcome, record_on_stream},
};
use crate::{
    model::{Dir, StreamId, Time, limits},
    proxy::{connect_error::FailedParty, connection::Connection, hold_policy::HoldPolicy},
    wire::{
        Event, Http2Event,
        http2::{DEFAULT_WINDOW, ErrorCode, Frame, FrameWriter, HeaderBlock, Http2Parser, StreamTable},
    },
};

/// The windows that the proxy gives a sender, once it has used most of what it had.
const STREAM_WINDOW: i64 = 1 << 20;
const CONNECTION_WINDOW: i64 = 4 << 20;

/// A stream's sender gets no more window while this much of its data waits to be sent on.
const MAX_STREAM_QUEUE_BYTES: usize = 256 << 10;

/// The same for all of a sender's streams together, with what is held of their unfinished messages.
const MAX_CONNECTION_QUEUE_BYTES: usize = 4 * limits::MAX_MESSAGE_BYTES;

/// The connection is cut when this much waits. Windows cannot prevent that, since they count no heads.
const MAX_OVERRUN_BYTES: usize = 2 * MAX_CONNECTION_QUEUE_BYTES;

/// Relays both directions of an HTTP/2 connection frame by frame. Its arrays are indexed by [`Dir`].
pub(in crate::proxy) struct Http2Editor<'a> {
    connection: &'a Connection,
    host: String,
    /// By the id that the client knows.
    streams: BTreeMap<StreamId, EditedStream<'a>>,
    /// The client's id for each stream that the server knows. They differ for a request that others overtook.
    client_ids: HashMap<StreamId, StreamId>,
    /// The lowest id with which a stream can still be opened at the server.
    next_server_id: StreamId,
    frames: [FrameWriter; 2],
    /// How much the receiver lets the proxy send.
    receiver_window: [i64; 2],
    /// How much the proxy lets the sender send.
    sender_window: [i64; 2],
    /// The stream that sent data last. The others come first next time.
    last_to_send: [StreamId; 2],
    /// Whether something has happened that may let that direction send more.
    needs_advance: [bool; 2],
    /// Whether the frames can no longer be read, so that the connection must be cut.
    pub(in crate::proxy) is_broken: bool,
}

impl<'a> Http2Editor<'a> {
    /// Takes over a connection between two frames. `policies` have seen the requests of some of its open streams.
    pub(in crate::proxy) fn new(
        connection: &'a Connection,
        host: String,
        table: &StreamTable,
        mut policies: HashMap<StreamId, HoldPolicy<'a>>,
    ) -> Self {
        let windows = Dir::BOTH.map(|dir| table.connection_window(dir));
        let mut editor = Self {
            connection,
            host,
            streams: BTreeMap::new(),
            client_ids: HashMap::default(),
            next_server_id: (table.last_client_stream() + 1) | 1,
            frames: Default::default(),
            receiver_window: windows,
            sender_window: windows,
            last_to_send: [0; 2],
            needs_advance: [true; 2],
            is_broken: false,
        };
        for summary in table.summaries() {
            editor.add_stream(summary.id, EditedStream::resume(connection, &summary, policies.remove(&summary.id)));
        }
        editor
    }

    /// Reads the frames in `input`. What they become is sent by [`Self::advance`].
    pub(in crate::proxy) fn feed(&mut self, dir: Dir, input: Bytes, parser: &mut Http2Parser, outbox: &mut Outbox) {
        if self.is_broken {
            return;
        }
        self.needs_advance = [true; 2];
        if let Err(why) = self.read_frames(dir, input, parser, outbox) {
            self.is_broken = true;
            let party = if dir == Dir::Up { FailedParty::Client } else { FailedParty::Upstream };
            let message = format!("the connection was cut, because its HTTP/2 was being edited and {why}");
            self.connection.record_error(&self.host, &party.error(message));
        }
    }

    /// Returns the bytes that can be sent in that direction now. If a message waits, `context` is woken later.
    pub(in crate::proxy) fn advance(
        &mut self,
        dir: Dir,
        context: &mut Context,
        table: &mut StreamTable,
        outbox: &mut Outbox,
    ) -> Bytes {
        self.needs_advance[dir] = false;
        if table.has_sent_settings(dir) {
            self.send_streams(dir, context, table, outbox);
            self.grant_windows(dir.opposite(), table);
        }
        self.frames[dir].take()
    }

    /// Returns whether that direction must be advanced. It is `true` only once for each cause.
    pub(in crate::proxy) fn take_needs_advance(&mut self, dir: Dir) -> bool {
        std::mem::take(&mut self.needs_advance[dir])
    }

    /// Returns whether anything is still to be sent to the client.
    pub(in crate::proxy) fn owes_client(&self) -> bool {
        self.streams.values().any(|stream| !stream.sides[Dir::Down].queue.is_empty())
    }

    /// Records and releases the unfinished messages of a direction that has ended.
    pub(in crate::proxy) fn finish(&mut self, dir: Dir, outbox: &mut Outbox) {
        for stream in self.streams.values_mut() {
            stream.release(dir, outbox);
        }
    }

    fn read_frames(
        &mut self,
        dir: Dir,
        mut input: Bytes,
        parser: &mut Http2Parser,
        outbox: &mut Outbox,
    ) -> Result<(), String> {
        while let Some(mut frame) = parser.read_frame(dir, &mut input)? {
            if let Frame::Data { window_bytes, .. } = frame {
                self.sender_window[dir] -= i64::from(window_bytes);
            }
            if dir == Dir::Up || self.use_client_id(&mut frame) {
                self.handle_frame(dir, frame, &mut parser.streams, outbox)?;
            }
        }

        if self.sender_window[dir] < -CONNECTION_WINDOW {
            return Err("a peer sent far more than its flow-control window allows".into());
        }
        let sides = || self.streams.values().map(|stream| &stream.sides[dir]);
        if sides().map(|side| side.queue.bytes()).sum::<usize>() > MAX_OVERRUN_BYTES {
            return Err(format!("more than the limit of {} MiB waited to be sent", MAX_OVERRUN_BYTES >> 20));
        }
        if sides().map(|side| side.held_bytes()).sum::<usize>() >= MAX_CONNECTION_QUEUE_BYTES {
            for stream in self.streams.values_mut() {
                stream.release_with_note(dir, "passed on as it came: too many large bodies were held".into(), outbox);
            }
        }
        Ok(())
    }

    /// Gives a frame from the server the stream id that the client knows. Returns `false` if its stream is over.
    fn use_client_id(&mut self, frame: &mut Frame) -> bool {
        let Some(stream) = frame.stream_mut() else { return true };
        if let Some(&client_id) = self.client_ids.get(stream) {
            *stream = client_id;
            return true;
        }
        if let Frame::Promise { promised, .. } = frame {
            self.frames[Dir::Up].reset(*promised, ErrorCode::CANCEL);
        }
        false
    }

    fn handle_frame(
        &mut self,
        dir: Dir,
        frame: Frame,
        table: &mut StreamTable,
        outbox: &mut Outbox,
    ) -> Result<(), String> {
        let mut tunnel_data = None;
        match &frame {
            Frame::Settings(payload) => self.frames[dir].settings_without_websockets(payload),
            Frame::SettingsAck => self.frames[dir].settings_ack(),
            Frame::Other(wire) => self.frames[dir].raw(wire),
            Frame::StreamHint => {}
            Frame::GoAway { last_stream, code, debug_data } => {
                self.frames[dir].go_away(*last_stream, *code, debug_data);
                if dir == Dir::Down {
                    self.refuse_unprocessed(*last_stream, table, outbox)?;
                }
            }
            &Frame::WindowUpdate { stream, increment } => self.widen_window(dir.opposite(), stream, increment),
            &Frame::Reset { stream, code } => self.reset(dir, stream, code, outbox),
            Frame::Promise { stream, promised, request } => {
                if dir == Dir::Up || !promised.is_multiple_of(2) {
                    return Err("a PUSH_PROMISE named a stream that is not the server's to open".into());
                }
                self.frames[dir].promise(*stream, *promised, request);
                let mut pushed = EditedStream::new(self.connection, *promised);
                pushed.server_id = Some(*promised);
                pushed.sides[Dir::Up].abandon();
                self.add_stream(*promised, pushed);
            }
            &Frame::Headers { stream: id, ref block, ends_stream } => {
                if dir == Dir::Up && id % 2 == 1 && id > table.last_client_stream() {
                    let mut stream = EditedStream::new(self.connection, id);
                    stream.is_tunnel = matches!(block, HeaderBlock::Head(request) if request.method == "CONNECT");
                    self.add_stream(id, stream);
                }
                tunnel_data = Some((id, Bytes::new(), ends_stream));
            }
            &Frame::Data { stream: id, ref piece, window_bytes, ends_stream } => {
                if let Some(stream) = self.streams.get_mut(&id) {
                    stream.sides[dir].sender_credit -= i64::from(window_bytes);
                }
                tunnel_data = Some((id, piece.clone(), ends_stream));
            }
        }

        let time = Time::now();
        table.track(dir, frame, &mut |id, event| match self.streams.get_mut(&id) {
            Some(stream) => stream.add_event(dir, time, event, outbox),
            None => record_on_stream(self.connection, id, dir, time, event, outbox),
        })?;
        if let Some((id, piece, ends_stream)) = tunnel_data {
            self.forward_if_tunnel(dir, id, piece, ends_stream);
        }
        Ok(())
    }

    fn add_stream(&mut self, id: StreamId, stream: EditedStream<'a>) {
        if stream.is_tunnel {
            let note = format!("no rule or breakpoint applies to the WebSocket or tunnel on HTTP/2 stream {id}");
            self.connection.record_note(&self.host, "relay", note);
        }
        if let Some(server_id) = stream.server_id {
            self.client_ids.insert(server_id, id);
        }
        self.streams.insert(id, stream);
    }

    fn forward_if_tunnel(&mut self, dir: Dir, id: StreamId, piece: Bytes, ends_stream: bool) {
        let Some(stream) = self.streams.get_mut(&id) else { return };
        let side = &mut stream.sides[dir];
        if stream.is_tunnel && !side.is_received {
            side.queue.push(Outgoing::Data(piece));
            if ends_stream {
                side.is_received = true;
                side.queue.push(Outgoing::End(Bytes::new()));
            }
        }
    }

    /// Notes that the receiver in that direction has made room on a stream, or with 0 on the connection.
    fn widen_window(&mut self, dir: Dir, id: StreamId, increment: u32) {
        let window = match self.streams.get_mut(&id) {
            Some(stream) => &mut stream.sides[dir].receiver_credit,
            None if id == 0 => &mut self.receiver_window[dir],
            None => return,
        };
        *window = window.saturating_add(increment.into());
    }

    /// Passes on a reset. The client's takes effect at once. The server's follows what the server sent before it, since
    /// that may be a whole response.
    fn reset(&mut self, dir: Dir, id: StreamId, code: ErrorCode, outbox: &mut Outbox) {
        let Some(stream) = self.streams.get_mut(&id) else { return };
        for dir in Dir::BOTH {
            stream.release(dir, outbox);
        }
        stream.sides[Dir::Up].abandon();
        if dir == Dir::Up {
            self.leave_server(id, Some(code));
            self.streams.remove(&id);
        } else {
            stream.sides[Dir::Down].is_received = true;
            stream.sides[Dir::Down].queue.push(Outgoing::Reset(code));
            self.leave_server(id, None);
        }
    }

    /// Forgets the server's side of a stream, and resets it if there is a `code`.
    fn leave_server(&mut self, id: StreamId, code: Option<ErrorCode>) {
        let Some(server_id) = self.streams.get_mut(&id).and_then(|stream| stream.server_id.take()) else { return };
        self.client_ids.remove(&server_id);
        if let Some(code) = code {
            self.frames[Dir::Up].reset(server_id, code);
        }
    }

    /// Refuses the requests that a server's `GOAWAY` leaves out although their ids, as the client knows them, are in it.
    fn refuse_unprocessed(
        &mut self,
        last: StreamId,
        table: &mut StreamTable,
        outbox: &mut Outbox,
    ) -> Result<(), String> {
        let mut refused = Vec::new();
        for (&id, stream) in self.streams.range(..=last) {
            if id % 2 == 1 && !stream.sides[Dir::Down].is_received && stream.server_id.is_none_or(|sent| sent > last) {
                refused.push(id);
            }
        }
        for stream in refused {
            self.handle_frame(Dir::Down, Frame::Reset { stream, code: ErrorCode::REFUSED_STREAM }, table, outbox)?;
        }
        Ok(())
    }

    /// Writes all that the streams can send in that direction. They take turns with their data, a frame at a time.
    fn send_streams(&mut self, dir: Dir, context: &mut Context, table: &mut StreamTable, outbox: &mut Outbox) {
        let has_items = |(&id, stream): (&StreamId, &EditedStream)| (!stream.sides[dir].queue.is_empty()).then_some(id);
        let mut ids: Vec<StreamId> = self.streams.iter().filter_map(has_items).collect();
        // Heads go first and in order, so that a request keeps its id unless it was held.
        for &id in &ids {
            self.send_next(dir, id, 0, context, table, outbox);
        }
        let first_in_turn = ids.partition_point(|&id| id <= self.last_to_send[dir]);
        ids.rotate_left(first_in_turn);
        while !ids.is_empty() {
            ids.retain(|&id| self.send_next(dir, id, self.receiver_window[dir], context, table, outbox));
        }
    }

    /// Writes a stream's next frame, with at most `max_data` bytes of data. Returns whether there was one to write.
    fn send_next(
        &mut self,
        dir: Dir,
        id: StreamId,
        max_data: i64,
        context: &mut Context,
        table: &mut StreamTable,
        outbox: &mut Outbox,
    ) -> bool {
        let Some(stream) = self.streams.get_mut(&id) else { return false };
        let queued_bytes = stream.sides[dir].queue.bytes();
        let outcome = stream.apply_verdicts(dir, context, outbox);
        let side = &mut stream.sides[dir];
        let window = table.initial_window(dir).saturating_add(side.receiver_credit);
        let next = side.queue.pop_sendable(window.min(max_data));
        // A shorter queue may let the sender have more window, which is granted in the opposite direction.
        self.needs_advance[dir.opposite()] |= side.queue.bytes() != queued_bytes || outcome == Outcome::EndedByProxy;

        if let Some((item, ends_stream)) = &next {
            side.is_sent |= ends_stream;
            if let Outgoing::Data(bytes) = item {
                side.receiver_credit -= bytes.len() as i64;
                self.receiver_window[dir] -= bytes.len() as i64;
                self.last_to_send[dir] = id;
            }
            let wire_id = match dir {
                Dir::Down => id,
                Dir::Up => *stream.server_id.get_or_insert_with(|| {
                    let server_id = id.max(self.next_server_id);
                    self.next_server_id = server_id + 2;
                    self.client_ids.insert(server_id, id);
                    server_id
                }),
            };
            item.write(wire_id, *ends_stream, &mut self.frames[dir]);
        }

        let is_done = stream.is_done();
        if outcome == Outcome::EndedByProxy {
            self.leave_server(id, Some(ErrorCode::CANCEL));
            table.forget(id);
            record_on_stream(self.connection, id, dir, Time::now(), Event::Http2(Http2Event::Closed(None)), outbox);
        }
        if is_done {
            self.leave_server(id, None);
            self.streams.remove(&id);
        }
        next.is_some()
    }

    /// Gives the sender in that direction more window, wherever it runs low and little of its data waits.
    fn grant_windows(&mut self, dir: Dir, table: &StreamTable) {
        let frames = &mut self.frames[dir.opposite()];
        let initial = table.initial_window(dir);
        let mut queued_bytes = 0;
        for (&id, stream) in &mut self.streams {
            let side = &mut stream.sides[dir];
            queued_bytes += side.queue.bytes() + side.held_bytes();
            let window = initial.saturating_add(side.sender_credit);
            if !side.is_received
                && side.queue.bytes() < MAX_STREAM_QUEUE_BYTES
                && window < initial.max(DEFAULT_WINDOW) / 2
                && let Some(wire_id) = if dir == Dir::Up { Some(id) } else { stream.server_id }
            {
                let increment = initial.max(STREAM_WINDOW) - window.max(0);
                side.sender_credit += increment;
                frames.window_update(wire_id, increment as u32);
            }
        }

        let window = &mut self.sender_window[dir];
        if queued_bytes < MAX_CONNECTION_QUEUE_BYTES && *window < CONNECTION_WINDOW / 2 {
            let increment = CONNECTION_WINDOW - (*window).max(0);
            *window += increment;
            frames.window_update(0, increment as u32);
        }
    }
}
