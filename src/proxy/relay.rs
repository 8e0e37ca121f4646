//! Copies bytes between a client and a server, each direction at its own pace, and passes them through a [`Tap`].

use std::{
    future::poll_fn,
    io,
    pin::pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::{editing_backlog, mapped_path_prefix::PathPrefixer, stream_transform::ConnectionTransform, tap::Tap};
use crate::{
    model::Dir,
    net::{self, MaybeTlsStream, PeekableSocket},
};

/// Relays until the connection ends. Returns the client's socket if its next request is for another server.
pub(super) async fn run(
    mut client: MaybeTlsStream,
    mut server: MaybeTlsStream,
    tap: Tap<'_>,
) -> Option<PeekableSocket> {
    let connection = tap.connection;
    let path_prefixer = connection.path_prefixer();
    let mut relay =
        Mutex::new(Relay { transform: tap.start_transform(), path_prefixer, tap, senders: [SenderState::Open; 2] });
    loop {
        let (mut from_client, mut to_client) = tokio::io::split(client);
        let (mut from_server, mut to_server) = tokio::io::split(server);
        let outcome = tokio::try_join!(
            copy_direction(&relay, Dir::Up, &mut from_client, &mut to_server),
            copy_direction(&relay, Dir::Down, &mut from_server, &mut to_client)
        );
        client = from_client.unsplit(to_client);
        server = from_server.unsplit(to_server);

        let relay = relay.get_mut();
        match outcome {
            Ok(_) if relay.senders[Dir::Down] == SenderState::NeedsReconnect => {
                relay.senders[Dir::Down] = SenderState::Open;
                server = Box::pin(connection.redial(&mut client)).await?;
                continue;
            }
            Ok(_) => {
                let MaybeTlsStream::Plain(mut client) = client else { return None };
                client.unread(&relay.tap.take_diverted()?);
                return Some(client);
            }
            Err(RelayAbort::SenderBroke(Dir::Up)) => server.reset(),
            Err(RelayAbort::SenderBroke(Dir::Down)) => client.reset(),
            Err(RelayAbort::Cut) => {}
        }
        return None;
    }
}

/// The state that the two directions share. Both run in one task, so each can wake the other through its own waker.
struct Relay<'a> {
    tap: Tap<'a>,
    transform: Option<ConnectionTransform<'a>>,
    path_prefixer: Option<Box<PathPrefixer>>,
    /// Indexed by [`Dir`]: the client sends `Up`, and the server `Down`.
    senders: [SenderState; 2],
}

/// Whether the peer that sends in one direction can still be read.
#[derive(Clone, Copy, PartialEq)]
enum SenderState {
    Open,
    /// The peer ended its stream cleanly.
    Closed,
    /// Reading from the peer failed.
    Broken,
    /// The server closed a connection that seemed idle to it, while the proxy was holding a request.
    ClosedWhileHolding,
    /// The held request is ready to send, and needs a new connection to the server.
    NeedsReconnect,
}

/// A reason to end both directions at once.
enum RelayAbort {
    /// Reading in this direction failed, so the receiver's connection is reset too.
    SenderBroke(Dir),
    /// A message was dropped, and the protocol cannot go on without it.
    Cut,
}

/// What one direction does after it has written the bytes that are ready.
enum AfterWrite {
    Continue,
    /// Tell the receiver that the stream has ended, and stop copying.
    Shutdown,
    /// Stop copying, and leave the receiver's connection open.
    Return,
    Abort(RelayAbort),
}

/// Reads from one peer and writes to the other until that direction ends.
async fn copy_direction(
    relay: &Mutex<Relay<'_>>,
    dir: Dir,
    from: &mut (impl AsyncRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
) -> Result<(), RelayAbort> {
    let connection = relay.lock().tap.connection;
    let mut ready = Vec::new();
    loop {
        connection.state.queue.wait_for_room().await;
        let next = poll_fn(|context| relay.lock().poll(dir, from, context, &mut ready)).await;
        let is_written = write_chunks(&mut ready, to).await.is_ok();
        match next {
            AfterWrite::Continue if is_written => continue,
            // The client must still be read, since the editor needs its window updates for what the server has sent.
            AfterWrite::Continue if dir == Dir::Up && relay.lock().tap.is_editing_http2() => continue,
            // The receiver is gone. The other direction finds that out at its next read.
            AfterWrite::Continue => relay.lock().tap.abandon(dir),
            AfterWrite::Shutdown => {
                let _ = to.shutdown().await;
            }
            AfterWrite::Return => {}
            AfterWrite::Abort(RelayAbort::Cut) => {
                let _ = to.shutdown().await;
                return Err(RelayAbort::Cut);
            }
            AfterWrite::Abort(abort) => return Err(abort),
        }
        // Yielding wakes this task, so the other direction is polled again and sees that this one has ended.
        tokio::task::yield_now().await;
        return Ok(());
    }
}

async fn write_chunks(chunks: &mut Vec<Bytes>, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
    for bytes in chunks.drain(..) {
        to.write_all(&bytes).await?;
    }
    to.flush().await
}

impl Relay<'_> {
    /// Reads at most once, and moves what can be sent on into the empty `ready`. Is pending if nothing happened.
    fn poll(
        &mut self,
        dir: Dir,
        from: &mut (impl AsyncRead + Unpin),
        context: &mut Context,
        ready: &mut Vec<Bytes>,
    ) -> Poll<AfterWrite> {
        let could_read = self.may_read(dir, context);
        let may_hold = self.tap.connection.state.intercept_config.is_active();
        let mut from = from.take(if may_hold { editing_backlog::MAX_READ_BYTES } else { u64::MAX });
        let mut has_read = false;
        if could_read && let Poll::Ready(read) = pin!(net::read_some(&mut from)).poll(context) {
            self.handle_read(dir, read);
            has_read = true;
        }

        let has_work_for_opposite = self.tap.advance(dir, context);
        if has_work_for_opposite || (has_read && self.tap.send_queues[dir.opposite()].is_waiting()) {
            context.waker().wake_by_ref();
        }

        let queue = &mut self.tap.send_queues[dir];
        match (dir, self.senders[Dir::Down]) {
            (Dir::Up, SenderState::ClosedWhileHolding) if !queue.ready.is_empty() => {
                self.senders[Dir::Down] = SenderState::NeedsReconnect;
                return Poll::Ready(AfterWrite::Return);
            }
            (Dir::Down, SenderState::NeedsReconnect) => return Poll::Ready(AfterWrite::Return),
            _ => std::mem::swap(&mut queue.ready, ready),
        }
        if dir == Dir::Up {
            self.transform_for_server(ready);
        }

        if let Some(ending) = self.ending(dir) {
            return Poll::Ready(ending);
        }
        let can_read_again = !could_read && self.may_read(dir, context);
        if has_read || !ready.is_empty() || can_read_again { Poll::Ready(AfterWrite::Continue) } else { Poll::Pending }
    }

    fn may_read(&self, dir: Dir, context: &Context) -> bool {
        self.senders[dir] == SenderState::Open
            && self.tap.send_queues[dir].has_room()
            && !self.tap.is_done(dir)
            && self.tap.connection.backlog.has_room(dir, context)
    }

    /// Gives the tap the result of one read: bytes, the end of the stream, or an error.
    fn handle_read(&mut self, dir: Dir, read: io::Result<Bytes>) {
        let transform = if dir == Dir::Down { self.transform.as_mut() } else { None };
        let error = match read {
            Ok(mut bytes) if !bytes.is_empty() => {
                if let Some(transform) = transform {
                    bytes = transform.transform(dir, bytes);
                }
                if dir == Dir::Down
                    && let Some(prefixer) = &mut self.path_prefixer
                {
                    prefixer.observe_response(bytes.clone());
                }
                self.tap.feed(dir, bytes);
                return;
            }
            Ok(_) => None,
            Err(error) => Some(error),
        };

        if let Some(transform) = transform {
            self.tap.feed(dir, transform.finish(dir));
        }
        if dir == Dir::Down && self.tap.keeps_server_waiting() {
            self.senders[dir] = SenderState::ClosedWhileHolding;
            return;
        }
        self.senders[dir] = if error.is_some() { SenderState::Broken } else { SenderState::Closed };
        self.tap.finish(dir, error.as_ref());
    }

    /// Applies a map's path and the game's stream transform, if there are any, to bytes that are about to be sent to the
    /// server.
    fn transform_for_server(&mut self, ready: &mut Vec<Bytes>) {
        if let Some(prefixer) = &mut self.path_prefixer {
            for bytes in ready.iter_mut() {
                *bytes = prefixer.rewrite(std::mem::take(bytes));
            }
        }
        let Some(transform) = &mut self.transform else { return };
        for bytes in ready.iter_mut() {
            *bytes = transform.transform(Dir::Up, std::mem::take(bytes));
        }
        if self.senders[Dir::Up] != SenderState::Open {
            let rest = transform.finish(Dir::Up);
            if !rest.is_empty() {
                ready.push(rest);
            }
        }
    }

    /// Returns how that direction ends, or `None` if it goes on.
    fn ending(&self, dir: Dir) -> Option<AfterWrite> {
        let queue = &self.tap.send_queues[dir];
        let sender = self.senders[dir];
        if queue.is_cut {
            return Some(if dir == Dir::Down { AfterWrite::Abort(RelayAbort::Cut) } else { AfterWrite::Return });
        }
        // A client that is gone need not wait for a breakpoint or a delay.
        if dir == Dir::Up && sender == SenderState::Broken && queue.is_stalled() {
            return Some(AfterWrite::Abort(RelayAbort::SenderBroke(dir)));
        }
        if queue.is_waiting() || self.tap.is_editor_waiting(dir) {
            return None;
        }
        if self.tap.is_done(dir) {
            return Some(AfterWrite::Return);
        }

        match sender {
            SenderState::Closed => Some(AfterWrite::Shutdown),
            // A reset would discard what the editor has just sent, long after the server did. HTTP/2's own frames tell
            // the client which responses are whole.
            SenderState::Broken if dir == Dir::Down && self.tap.is_editing_http2() => Some(AfterWrite::Shutdown),
            SenderState::Broken => Some(AfterWrite::Abort(RelayAbort::SenderBroke(dir))),
            SenderState::ClosedWhileHolding if self.has_client_finished() => Some(AfterWrite::Shutdown),
            SenderState::Open | SenderState::ClosedWhileHolding | SenderState::NeedsReconnect => None,
        }
    }

    /// Returns whether the client has closed, and nothing of what it sent is still held.
    fn has_client_finished(&self) -> bool {
        self.senders[Dir::Up] == SenderState::Closed && !self.tap.send_queues[Dir::Up].is_waiting()
    }
}
