//! Recognises the requests that open a socket, and runs a WebSocket for the replay server or a replayed client.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use tokio::{sync::mpsc::UnboundedReceiver, time};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        self,
        protocol::{CloseFrame, Role, WebSocketConfig},
    },
};

use super::http1_connection::HttpConnection;
use crate::{
    decode::socketio,
    model::{Opcode, Record, limits},
    wire::WebSocketMessage,
};

/// How long the peer has to answer a Close frame.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// Whether an HTTP record only opens or carries a socket: an upgrade, or Engine.IO's polling.
pub(super) fn is_socket_transport(record: &Record) -> bool {
    let Some(head) = &record.http else { return false };
    head.is_websocket_upgrade() || socketio::request::is_polling(head) || head.url.starts_with("ws")
}

/// Sends `outgoing` over an upgraded connection, and passes each text or binary message that arrives to `on_message`.
/// Returns when either side has finished.
pub(super) async fn run(
    connection: HttpConnection,
    role: Role,
    mut outgoing: UnboundedReceiver<WebSocketMessage>,
    mut on_message: impl FnMut(WebSocketMessage),
) {
    let config = WebSocketConfig::default().max_message_size(Some(limits::MAX_MESSAGE_BYTES));
    let (stream, unread) = connection.into_upgraded();
    let socket = WebSocketStream::from_partially_read(stream, unread.into(), role, Some(config)).await;
    let (mut writer, mut reader) = socket.split();

    let write = async {
        while let Some(message) = outgoing.recv().await {
            if writer.send(to_tungstenite(message)).await.is_err() {
                break;
            }
        }
        let _ = writer.close().await;
        time::sleep(CLOSE_TIMEOUT).await;
    };
    // Reading is also what answers the peer's pings.
    let read = async {
        while let Some(Ok(message)) = reader.next().await {
            match message {
                tungstenite::Message::Text(text) => on_message(WebSocketMessage::new(Opcode::Text, text)),
                tungstenite::Message::Binary(bytes) => on_message(WebSocketMessage::new(Opcode::Binary, bytes)),
                _ => {}
            }
        }
    };
    tokio::select! {
        () = write => {}
        () = read => {}
    }
}

fn to_tungstenite(message: WebSocketMessage) -> tungstenite::Message {
    use tungstenite::Message;

    let payload = message.payload;
    match message.opcode {
        // A record that has only its body does not say whether it was text, so it may not be UTF-8.
        Opcode::Text => payload.clone().try_into().map_or(Message::Binary(payload), Message::Text),
        Opcode::Binary => Message::Binary(payload),
        Opcode::Ping => Message::Ping(payload),
        Opcode::Pong => Message::Pong(payload),
        Opcode::Close => Message::Close(payload.split_first_chunk().map(|(code, reason)| CloseFrame {
            code: u16::from_be_bytes(*code).into(),
            reason: String::from_utf8_lossy(reason).into_owned().into(),
        })),
    }
}
