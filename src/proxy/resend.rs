//! Sends a recorded request to its server again, on a new connection, and records the exchange.

use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use anyhow::ensure;
use bytes::Bytes;
use tokio::{io::AsyncWriteExt, time};

use super::{
    connect_error::{ConnectError, FailedParty},
    connection::Connection,
    mapped_path_prefix::PathPrefixer,
    recorder_queue::RecorderInput,
    resend_http2::Http2Request,
    state::ProxyState,
    upstream::ConnectedUpstream,
};
use crate::{
    log,
    model::{Dir, Record, Time},
    net::{self, MaybeTlsStream},
    wire::{
        self, Conversation, Event, Http2Event,
        grpc::{self, Flavor},
    },
};

/// How long the server gets to respond. A resent request has no client that could give up on it.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(120);

/// Sends `request` to `upstream`. Records the request with `note`, and then its response or an error.
pub(super) async fn run(state: Arc<ProxyState>, upstream: ConnectedUpstream, request: Record, note: String) {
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
    request: Record,
) -> Result<(), ConnectError> {
    let mut stream = connection.state.dialer.dial_again(upstream).await?;
    let mut exchange = ResentExchange {
        connection,
        conversation: Conversation::new(upstream.origin.clone()),
        path_prefixer: PathPrefixer::new(connection.state.dialer.path_prefix(&upstream.target)),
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
    path_prefixer: Option<Box<PathPrefixer>>,
}

impl ResentExchange<'_> {
    /// Writes the request, and reads until the response has ended.
    async fn run(&mut self, stream: &mut MaybeTlsStream, request: Record) -> anyhow::Result<()> {
        let mut head = request.http.unwrap_or_default();
        let mut body = request.raw;
        if let Some(flavor) = Flavor::of(&head) {
            body = grpc::encode_body(flavor, body.into(), &[]).into();
            head.replace_header("content-length", Some(&body.len().to_string()));
        }
        let mut http2 = head.is_http2().then(|| Http2Request::new(&head, body.clone()));
        let mut outgoing = if http2.is_some() { Bytes::new() } else { wire::encode_with_body(&head, &body) };
        let mut bytes = Bytes::new();
        loop {
            if let Some(http2) = &mut http2 {
                outgoing = http2.next_bytes(bytes).map_err(anyhow::Error::msg)?;
            }
            if !outgoing.is_empty() {
                self.record(Dir::Up, outgoing.clone());
                if let Some(prefixer) = &mut self.path_prefixer {
                    outgoing = prefixer.rewrite(outgoing);
                }
                stream.write_all(&std::mem::take(&mut outgoing)).await?;
                stream.flush().await?;
            }
            self.connection.state.queue.wait_for_room().await;
            bytes = net::read_some(stream).await?;
            if self.record(Dir::Down, bytes.clone()) {
                return Ok(());
            }
            ensure!(!bytes.is_empty(), "it closed the connection");
        }
    }

    /// Parses and records `bytes`, which are empty at the end of the stream. Returns whether a message ended in them.
    fn record(&mut self, dir: Dir, mut bytes: Bytes) -> bool {
        let events: Vec<Event> = if bytes.is_empty() {
            self.conversation.finish(dir)
        } else {
            std::iter::from_fn(|| self.conversation.step(dir, &mut bytes)).collect()
        };
        let has_message_ended =
            events.iter().any(|event| matches!(event, Event::End(_) | Event::Http2(Http2Event::Closed(_))));

        let conn = self.connection.number;
        let time = Time::now();
        let inputs = events.into_iter().map(|event| RecorderInput::Event { conn, dir, time, event });
        self.connection.state.queue.push(inputs);
        has_message_ended
    }
}
