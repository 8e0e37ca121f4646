//! Messages over an upgraded connection, for either side.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use tokio::{sync::mpsc::UnboundedReceiver, time};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Message as Frame,
        protocol::{CloseFrame, Role, WebSocketConfig},
    },
};

use super::connection::HttpConnection;
use crate::{
    model::{Opcode, limits},
    wire::WebSocketMessage,
};

/// How long the peer has to answer a Close.
const FAREWELL: Duration = Duration::from_secs(1);

/// Sends `outgoing` and hands each text or binary message to `heard`, until either side has finished.
pub(super) async fn carry(
    connection: HttpConnection,
    role: Role,
    mut outgoing: UnboundedReceiver<WebSocketMessage>,
    mut heard: impl FnMut(WebSocketMessage),
) {
    let config = WebSocketConfig::default().max_message_size(Some(limits::MAX_MESSAGE_BYTES));
    let (stream, unread) = connection.into_upgraded();
    let socket = WebSocketStream::from_partially_read(stream, unread.into(), role, Some(config)).await;
    let (mut sink, mut stream) = socket.split();
    let write = async {
        while let Some(message) = outgoing.recv().await {
            if sink.send(frame(message)).await.is_err() {
                break;
            }
        }
        let _ = sink.close().await;
        time::sleep(FAREWELL).await;
    };
    // Reading is also what answers the peer's pings.
    let read = async {
        while let Some(Ok(frame)) = stream.next().await {
            match frame {
                Frame::Text(text) => heard(WebSocketMessage::new(Opcode::Text, text)),
                Frame::Binary(bytes) => heard(WebSocketMessage::new(Opcode::Binary, bytes)),
                _ => {}
            }
        }
    };
    tokio::select! { () = write => {}, () = read => {} }
}

fn frame(WebSocketMessage { opcode, payload, .. }: WebSocketMessage) -> Frame {
    match opcode {
        // A record that has only its body does not say which of the two it was.
        Opcode::Text => payload.clone().try_into().map_or(Frame::Binary(payload), Frame::Text),
        Opcode::Binary => Frame::Binary(payload),
        Opcode::Ping => Frame::Ping(payload),
        Opcode::Pong => Frame::Pong(payload),
        Opcode::Close => Frame::Close(payload.split_first_chunk().map(|(code, reason)| CloseFrame {
            code: u16::from_be_bytes(*code).into(),
            reason: String::from_utf8_lossy(reason).into_owned().into(),
        })),
    }
}

/// An Engine.IO packet that is only its type, such as `2` for a ping.
pub(super) fn text(packet: impl Into<String>) -> WebSocketMessage {
    WebSocketMessage::new(Opcode::Text, packet.into())
}
