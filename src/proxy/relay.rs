//! Copies bytes both ways, each direction at its own pace.

use std::io;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    sync::Notify,
};

use super::tap::{Passage, Tap};
use crate::{
    model::Dir,
    net::{self, Socket, Stream},
};

/// Gives the client back if its next request is for another server.
pub(super) async fn run(client: Stream, server: Stream, tap: Tap<'_>) -> Option<Socket> {
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (tokio::io::split(client), tokio::io::split(server));
    let relay = Relay { tap: Mutex::new(tap), diverted: Notify::new() };
    let ended = tokio::try_join!(
        relay.pump(Dir::Up, &mut from_client, &mut to_server),
        relay.pump(Dir::Down, &mut from_server, &mut to_client)
    );
    let (client, server, mut tap) =
        (from_client.unsplit(to_client), from_server.unsplit(to_server), relay.tap.into_inner());
    match (ended, client) {
        (Ok(_), Stream::Plain(mut client)) => {
            client.unread(&tap.take_diverted()?);
            return Some(client);
        }
        (Ok(_), _) => {}
        (Err(Dir::Up), _) => server.reset(),
        (Err(Dir::Down), client) => client.reset(),
    }
    None
}

struct Relay<'a> {
    tap: Mutex<Tap<'a>>,
    diverted: Notify,
}

impl Relay<'_> {
    /// Fails with its direction if the sender broke the connection, which ends the other direction too.
    async fn pump(
        &self,
        dir: Dir,
        from: &mut (impl AsyncRead + Unpin),
        to: &mut (impl AsyncWrite + Unpin),
    ) -> Result<(), Dir> {
        let (queue, may_divert) = {
            let tap = self.tap.lock();
            (tap.queue(), dir == Dir::Down && tap.may_divert())
        };
        let mut passages = Vec::new();
        while !self.tap.lock().is_done(dir) {
            queue.room().await;
            let read = tokio::select! {
                biased;
                read = net::read_some(from) => read,
                () = self.diverted.notified(), if may_divert => continue,
            };
            let goes_on = matches!(&read, Ok(bytes) if !bytes.is_empty());
            match &read {
                Ok(bytes) if goes_on => self.tap.lock().feed(dir, bytes.clone(), &mut passages),
                _ => self.tap.lock().finish(dir, read.as_ref().err(), &mut passages),
            }
            // A receiver that is gone shows in the other direction's next read.
            if deliver(&mut passages, to).await.is_err() {
                break;
            } else if !goes_on {
                read.map_err(|_| dir)?;
                if !self.tap.lock().is_done(dir) {
                    let _ = to.shutdown().await;
                }
                break;
            }
        }
        self.diverted.notify_one();
        Ok(())
    }
}

async fn deliver(passages: &mut Vec<Passage>, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
    for passage in passages.drain(..) {
        let bytes: Bytes = match passage {
            Passage::Bytes(bytes) => bytes,
            Passage::Held { original, edited } => {
                to.flush().await?;
                edited.await.ok().flatten().unwrap_or(original)
            }
        };
        to.write_all(&bytes).await?;
    }
    to.flush().await
}
