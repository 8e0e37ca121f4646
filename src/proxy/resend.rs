//! Sending a request again, on a connection of its own.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::{io::AsyncWriteExt, time};

use super::{
    ProxyState,
    connect_error::{ConnectError, FailedParty},
    connection::Connection,
    recorder_queue::RecorderInput,
    upstream::ConnectedUpstream,
};
use crate::{
    model::{Dir, Time},
    net,
    wire::{Conversation, Event},
};

/// No client is there to give up.
const PATIENCE: Duration = Duration::from_secs(120);

pub(super) async fn run(shared: Arc<ProxyState>, server: ConnectedUpstream, request: Bytes, note: String) {
    let connection = Connection::new(shared.clone(), server.address);
    let (conn, host) = (connection.number, &server.origin.authority.host);
    shared.servers.lock().insert(conn, server.clone());
    shared
        .queue
        .push([RecorderInput::Open { conn, host: host.clone() }, RecorderInput::Exempt { conn, dir: Dir::Up, note }]);
    if let Err(failure) = exchange(&connection, &server, request).await {
        connection.fail(host, &failure);
    }
    shared.queue.push([RecorderInput::Close { conn }]);
}

async fn exchange(connection: &Connection, server: &ConnectedUpstream, request: Bytes) -> Result<(), ConnectError> {
    let (Connection { state: shared, number: conn, .. }, mut conversation) =
        (connection, Conversation::new(server.origin.clone()));
    // Says whether a message has ended.
    let mut record = |dir, mut bytes: Bytes| {
        let events: Vec<Event> = match bytes.is_empty() {
            true => conversation.finish(dir),
            false => std::iter::from_fn(|| conversation.step(dir, &mut bytes)).collect(),
        };
        let (has_ended, time) = (events.iter().any(|event| matches!(event, Event::End(_))), Time::now());
        shared.queue.push(events.into_iter().map(|event| RecorderInput::Event { conn: *conn, dir, time, event }));
        has_ended
    };
    let mut stream = shared.upstreams.dial_again(server).await?;
    record(Dir::Up, request.clone());
    let talk = async {
        stream.write_all(&request).await?;
        stream.flush().await?;
        loop {
            shared.queue.wait_for_room().await;
            let bytes = net::read_some(&mut stream).await?;
            match (bytes.is_empty(), record(Dir::Down, bytes)) {
                (_, true) => return anyhow::Ok(()),
                (true, _) => anyhow::bail!("it closed the connection"),
                _ => {}
            }
        }
    };
    let answered = time::timeout(PATIENCE, talk).await.unwrap_or_else(|late| Err(late.into()));
    answered
        .map_err(|why| FailedParty::Upstream.failed(format!("the upstream did not answer what was sent again ({why})")))
}
