//! Sends a recorded request to its server again, on a new connection, and records the exchange.

use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use anyhow::ensure;
use bytes::Bytes;
use tokio::{io::AsyncWriteExt, time};

use super::{
    connect_error::{ConnectError, FailedParty},
    connection::Connection,
    path_prefix::PathPrefixer,
    recorder_queue::RecorderInput,
    state::ProxyState,
    upstream::ConnectedUpstream,
};
use crate::{
    log,
    model::{Dir, Time},
    net::{self, MaybeTlsStream},
    wire::{Conversation, Event},
};

/// How long the server gets to respond. A resent request has no client that could give up on it.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(120);

/// Sends the bytes of `request` to `upstream`. Records the request with `note`, and then its response or an error.
pub(super) async fn run(state: Arc<ProxyState>, upstream: ConnectedUpstream, request: Bytes, note: String) {
    let connection = Connection::new(state.clone(), (Ipv4Addr::LOCALHOST, 0).into());
    let conn = connection.number;
    let host = &upstream.origin.authority.host;
    log::info!("sending a request again", conn = conn);
    state.upstreams.lock().insert(conn, upstream.clone());

    let open = RecorderInput::Open { conn, host: host.clone() };
    state.queue.push([open, RecorderInput::Exempt { conn, dir: Dir::Up, note }]);
    if let Err(error) = connect_and_send(&connection, &upstream, request).await {
        connection.record_error(host, &error);
    }
    state.queue.push([RecorderInput::Close { conn }]);
}

async fn connect_and_send(
    connection: &Connection,
    upstream: &ConnectedUpstream,
    request: Bytes,
) -> Result<(), ConnectError> {
    let mut stream = connection.state.dialer.dial_again(upstream).await?;
    let mut exchange = ResentExchange { connection, conversation: Conversation::new(upstream.origin.clone()) };
    exchange.record(Dir::Up, request.clone());
    let request = match PathPrefixer::new(connection.state.dialer.path_prefix(&upstream.target)) {
        Some(mut prefixer) => prefixer.rewrite(request),
        None => request,
    };
    let outcome = match time::timeout(RESPONSE_TIMEOUT, exchange.run(&mut stream, request)).await {
        Ok(outcome) => outcome,
        Err(elapsed) => Err(elapsed.into()),
    };
    outcome.map_err(|error| {
        FailedParty::Upstream.error(format!("the upstream did not answer what was sent again ({error})"))
    })
}

/// One resent request and its response, which are parsed and recorded as they pass.
struct ResentExchange<'a> {
    connection: &'a Connection,
    conversation: Conversation,
}

impl ResentExchange<'_> {
    /// Writes the request, and reads until the response has ended.
    async fn run(&mut self, stream: &mut MaybeTlsStream, request: Bytes) -> anyhow::Result<()> {
        stream.write_all(&request).await?;
        stream.flush().await?;
        loop {
            self.connection.state.queue.wait_for_room().await;
            let bytes = net::read_some(stream).await?;
            let is_closed = bytes.is_empty();
            if self.record(Dir::Down, bytes) {
                return Ok(());
            }
            ensure!(!is_closed, "it closed the connection");
        }
    }

    /// Parses and records `bytes`, which are empty at the end of the stream. Returns whether a message ended in them.
    fn record(&mut self, dir: Dir, mut bytes: Bytes) -> bool {
        let events: Vec<Event> = if bytes.is_empty() {
            self.conversation.finish(dir)
        } else {
            std::iter::from_fn(|| self.conversation.step(dir, &mut bytes)).collect()
        };
        let has_message_ended = events.iter().any(|event| matches!(event, Event::End(_)));

        let conn = self.connection.number;
        let time = Time::now();
        let inputs = events.into_iter().map(|event| RecorderInput::Event { conn, dir, time, event });
        self.connection.state.queue.push(inputs);
        has_message_ended
    }
}
