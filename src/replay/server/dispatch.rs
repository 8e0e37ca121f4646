//! Reads the requests on one connection to the replay server, and hands each to the code that answers its kind.

use std::{io, sync::Arc};

use anyhow::Result;
use bytes::Bytes;

use super::{calls, polling, state::ServerState, tcp, upgrade};
use crate::{
    decode::socketio,
    model::{Dir, HttpHead, limits},
    net::{ClientHello, MaybeTlsStream, PeekableSocket},
    replay::connection::{HttpConnection, ReceivedBody},
};

/// Answers a client's requests until the connection ends, or has been upgraded and its WebSocket has ended.
pub(super) async fn serve_connection(state: Arc<ServerState>, mut client: PeekableSocket) -> Result<()> {
    if let Some(socket) = tcp::find_socket(&state, &mut client).await? {
        return tcp::play(&state, socket, client).await;
    }
    let stream = accept_tls_if_offered(&state, client).await?;
    let mut connection = HttpConnection::new(stream, Dir::Up);

    while let Some((head, body)) = read_request(&state, &mut connection).await? {
        let conn = state.decoder.lock().open();
        let decoded = state.decoder.lock().decode_http(conn, head.clone(), body);

        let reply = if head.is_websocket_upgrade() {
            match upgrade::accept(&state, &decoded.record) {
                Ok((reply, channel)) => {
                    if reply.send(&head, &mut connection).await.is_ok() {
                        upgrade::relay(&state, conn, connection, channel).await;
                    }
                    state.decoder.lock().close(conn);
                    return Ok(());
                }
                Err(why) => state.error_reply(404, &head, &why),
            }
        } else if socketio::request::is_polling(&head) {
            let answered = polling::answer(&state, decoded.record, decoded.packets).await;
            answered.unwrap_or_else(|why| state.error_reply(400, &head, &why))
        } else {
            let answered = calls::answer(&state, conn, decoded.record, &head).await;
            answered.unwrap_or_else(|why| state.error_reply(500, &head, &format!("{why:#}")))
        };
        state.decoder.lock().close(conn);

        let keeps_alive = reply.keeps_alive(&head);
        reply.send(&head, &mut connection).await?;
        if !keeps_alive {
            break;
        }
    }
    connection.close().await;
    Ok(())
}

async fn accept_tls_if_offered(state: &ServerState, mut client: PeekableSocket) -> Result<MaybeTlsStream> {
    if let Some(leaves) = &state.options.leaves
        && client.peek_until(|start| ClientHello::starts_stream(start)).await?
    {
        let hello = ClientHello::peek(&mut client).await?;
        return hello.accept(client, &state.address.ip().to_string(), leaves).await;
    }
    Ok(MaybeTlsStream::Plain(client))
}

/// Returns the next request and its body, or `None` if the client has finished or sent one that had to be refused.
async fn read_request(state: &ServerState, connection: &mut HttpConnection) -> Result<Option<(HttpHead, Bytes)>> {
    let head = match connection.read_head().await {
        Ok(Some(head)) => head,
        Ok(None) => return Ok(None),
        Err(why) if why.is::<io::Error>() => return Err(why),
        Err(why) => {
            refuse(state, connection, &HttpHead::default(), 400, &format!("{why:#}")).await?;
            return Ok(None);
        }
    };
    if head.header_list_items("expect").any(|expectation| expectation.eq_ignore_ascii_case("100-continue")) {
        connection.send(&HttpHead::response::<&str, &str>(100, "Continue", []), &[]).await?;
    }

    match connection.read_body().await {
        Ok(ReceivedBody::Whole(body)) => return Ok(Some((head, body))),
        Ok(ReceivedBody::TooLarge(_)) => {
            let why = format!("its body is larger than {} MiB", limits::MAX_MESSAGE_BYTES >> 20);
            refuse(state, connection, &head, 413, &why).await?;
        }
        Err(why) => refuse(state, connection, &head, 400, &format!("{why:#}")).await?,
    }
    Ok(None)
}

/// Sends an error response after which the connection cannot be used again.
async fn refuse(
    state: &ServerState,
    connection: &mut HttpConnection,
    request: &HttpHead,
    status: u16,
    why: &str,
) -> Result<()> {
    let mut reply = state.error_reply(status, request, why);
    reply.head.set_header("Connection", "close");
    reply.send(request, connection).await
}
