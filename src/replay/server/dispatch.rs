//! Reads the requests on one connection to the replay server, and hands each to the code that answers its kind.

use std::{io, sync::Arc};

use anyhow::Result;
use bytes::Bytes;

use super::{http2_connection, request_handler, state::ServerState, tcp, upgrade};
use crate::{
    model::{Dir, HttpHead},
    net::{ClientHello, MaybeTlsStream, PeekableSocket},
    replay::{
        h2_crate_conversion,
        http1_connection::{HttpConnection, ReceivedBody},
    },
    wire::http2::is_preface,
};

/// Answers a client's requests until the connection ends, or has been upgraded and its WebSocket has ended.
pub(super) async fn serve_connection(state: Arc<ServerState>, mut client: PeekableSocket) -> Result<()> {
    if let Some(socket) = tcp::find_socket(&state, &mut client).await? {
        return tcp::play(&state, socket, client).await;
    }
    if client.peek_until(|start| is_preface(start)).await? {
        return http2_connection::serve(state, client).await;
    }
    let stream = accept_tls_if_offered(&state, client).await?;
    let mut connection = HttpConnection::new(stream, Dir::Up);

    while let Some((head, body)) = read_request(&state, &mut connection).await? {
        // Some clients ask for the upgrade with every request, and do as well without it.
        if h2_crate_conversion::asks_for_upgrade(&head) && state.has_http2 {
            return http2_connection::upgrade(state, connection, head, body).await;
        }
        let reply = if head.is_websocket_upgrade() {
            let conn = state.decoder.lock().open();
            let request = state.decoder.lock().decode_http(conn, head.clone(), body).record;
            match upgrade::accept(&state, &request) {
                Ok((reply, channel)) => {
                    if reply.send(&head, &mut connection).await.is_ok() {
                        upgrade::relay(&state, conn, connection, channel).await;
                    }
                    state.decoder.lock().close(conn);
                    return Ok(());
                }
                Err(why) => {
                    state.decoder.lock().close(conn);
                    state.error_reply(404, &head, &why)
                }
            }
        } else {
            request_handler::answer(&state, &head, body).await
        };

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
            refuse(state, connection, &head, 413, &request_handler::describe_too_large()).await?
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
