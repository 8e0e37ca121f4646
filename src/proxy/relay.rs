//! Copies bytes both ways, each direction at its own pace.

use std::{
    future::poll_fn,
    io,
    pin::pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use super::{stream_transform::Between, tap::Tap};
use crate::{
    model::Dir,
    net::{self, MaybeTlsStream, PeekableSocket},
};

/// Gives the client back if its next request is for another server.
pub(super) async fn run(
    mut client: MaybeTlsStream,
    mut server: MaybeTlsStream,
    tap: Tap<'_>,
) -> Option<PeekableSocket> {
    let connection = tap.connection;
    let mut relay = Mutex::new(Relay { between: tap.between(), tap, senders: [Sender::Open; 2] });
    loop {
        let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
            (tokio::io::split(client), tokio::io::split(server));
        let ended = tokio::try_join!(
            pump(&relay, Dir::Up, &mut from_client, &mut to_server),
            pump(&relay, Dir::Down, &mut from_server, &mut to_client)
        );
        (client, server) = (from_client.unsplit(to_client), from_server.unsplit(to_server));
        let relay = relay.get_mut();
        match ended {
            Ok(_) if relay.senders[Dir::Down] == Sender::Wanted => {
                relay.senders[Dir::Down] = Sender::Open;
                (client, server) = Box::pin(connection.redial(client)).await?;
                continue;
            }
            Ok(_) => {
                let MaybeTlsStream::Plain(mut client) = client else { return None };
                client.unread(&relay.tap.take_diverted()?);
                return Some(client);
            }
            Err(Stop::Broken(Dir::Up)) => server.reset(),
            Err(Stop::Broken(Dir::Down)) => client.reset(),
            Err(Stop::Cut) => {}
        }
        return None;
    }
}

/// Both pumps run in one task, so each can wake the other through its own waker.
struct Relay<'a> {
    tap: Tap<'a>,
    between: Option<Between<'a>>,
    senders: [Sender; 2],
}

#[derive(Clone, Copy, PartialEq)]
enum Sender {
    Open,
    Closed,
    Broken,
    /// A server that tired of waiting for a held request.
    Away,
    /// That request is ready to go, on a new connection.
    Wanted,
}

/// What ends both directions at once.
enum Stop {
    Broken(Dir),
    /// An HTTP message was dropped.
    Cut,
}

/// What a pump does once it has sent what is ready.
enum Then {
    GoOn,
    /// Tells the receiver that the stream has ended.
    Close,
    Leave,
    Stop(Stop),
}

async fn pump(
    relay: &Mutex<Relay<'_>>,
    dir: Dir,
    from: &mut (impl AsyncRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
) -> Result<(), Stop> {
    let (connection, mut ready) = (relay.lock().tap.connection, Vec::new());
    loop {
        connection.state.queue.wait_for_room().await;
        let then = poll_fn(|context| relay.lock().poll(dir, from, context, &mut ready)).await;
        let is_delivered = deliver(&mut ready, to).await.is_ok();
        match then {
            Then::GoOn if is_delivered => continue,
            // A receiver that is gone shows in the other direction's next read.
            Then::GoOn => relay.lock().tap.abandon(dir),
            Then::Close => drop(to.shutdown().await),
            Then::Leave => {}
            Then::Stop(Stop::Cut) => {
                let _ = to.shutdown().await;
                return Err(Stop::Cut);
            }
            Then::Stop(stop) => return Err(stop),
        }
        // Has the other pump look again.
        tokio::task::yield_now().await;
        return Ok(());
    }
}

async fn deliver(ready: &mut Vec<Bytes>, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
    for bytes in ready.drain(..) {
        to.write_all(&bytes).await?;
    }
    to.flush().await
}

impl Relay<'_> {
    /// Reads once, and puts in `ready` what can be sent on.
    fn poll(
        &mut self,
        dir: Dir,
        from: &mut (impl AsyncRead + Unpin),
        context: &mut Context,
        ready: &mut Vec<Bytes>,
    ) -> Poll<Then> {
        let may_read = self.may_read(dir);
        let read = if may_read { pin!(net::read_some(from)).poll(context) } else { Poll::Pending };
        let has_read = read.map(|read| self.take(dir, read)).is_ready();
        let has_spoken = self.tap.advance(dir, context);
        if has_spoken || (has_read && self.tap.send_queues[dir.opposite()].is_waiting()) {
            context.waker().wake_by_ref();
        }
        let lane = &mut self.tap.send_queues[dir];
        match (dir, self.senders[Dir::Down]) {
            (Dir::Up, Sender::Away) if !lane.ready.is_empty() => {
                self.senders[Dir::Down] = Sender::Wanted;
                return Poll::Ready(Then::Leave);
            }
            (Dir::Down, Sender::Wanted) => return Poll::Ready(Then::Leave),
            _ => std::mem::swap(&mut lane.ready, ready),
        }
        if let (Dir::Up, Some(between)) = (dir, &mut self.between) {
            between.pass_up(ready, self.senders[dir] != Sender::Open);
        }
        let has_work = has_read || !ready.is_empty() || (!may_read && self.may_read(dir));
        self.ending(dir).or(has_work.then_some(Then::GoOn)).map_or(Poll::Pending, Poll::Ready)
    }

    fn may_read(&self, dir: Dir) -> bool {
        self.senders[dir] == Sender::Open && self.tap.send_queues[dir].has_room() && !self.tap.is_done(dir)
    }

    fn take(&mut self, dir: Dir, read: io::Result<Bytes>) {
        if let (Dir::Down, Some(between)) = (dir, &mut self.between) {
            match &read {
                Ok(bytes) if !bytes.is_empty() => return self.tap.feed(dir, between.pass(dir, bytes.clone())),
                _ => self.tap.feed(dir, between.finish(dir)),
            }
        }
        match read {
            Ok(bytes) if !bytes.is_empty() => self.tap.feed(dir, bytes),
            _ if dir == Dir::Down && self.tap.keeps_server_waiting() => self.senders[dir] = Sender::Away,
            read => {
                self.senders[dir] = if read.is_ok() { Sender::Closed } else { Sender::Broken };
                self.tap.finish(dir, read.as_ref().err());
            }
        }
    }

    /// How that direction ends, if it does now.
    fn ending(&self, dir: Dir) -> Option<Then> {
        let lanes = &self.tap.send_queues;
        let has_client_ended = || self.senders[Dir::Up] == Sender::Closed && !lanes[Dir::Up].is_waiting();
        match self.senders[dir] {
            _ if lanes[dir].is_cut => Some(if dir == Dir::Down { Then::Stop(Stop::Cut) } else { Then::Leave }),
            Sender::Broken if dir == Dir::Up && lanes[dir].is_stalled() => Some(Then::Stop(Stop::Broken(dir))),
            _ if lanes[dir].is_waiting() => None,
            _ if self.tap.is_done(dir) => Some(Then::Leave),
            Sender::Closed => Some(Then::Close),
            Sender::Broken => Some(Then::Stop(Stop::Broken(dir))),
            Sender::Away if has_client_ended() => Some(Then::Close),
            _ => None,
        }
    }
}
