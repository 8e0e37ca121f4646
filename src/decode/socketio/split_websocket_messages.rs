//! Splits a record's raw bytes back into the WebSocket messages that carried them.

use bytes::Bytes;

use super::binary_placeholders;
use crate::{
    model::{Opcode, Record, Transport},
    wire::WebSocketMessage,
};

/// Returns the WebSocket messages that make up a record: a packet and its attachments, or one plain message.
/// A record that did not cross a socket has none.
pub fn to_messages(record: &Record) -> Vec<WebSocketMessage> {
    let framing = match &record.transport {
        Transport::SocketIo(framing) => framing,
        Transport::WebSocket(opcode) => return vec![WebSocketMessage::new(*opcode, record.raw.clone())],
        _ => return Vec::new(),
    };
    let binary_opcode = if framing.base64 { Opcode::Text } else { Opcode::Binary };
    let packet_opcode = if framing.packed { binary_opcode } else { Opcode::Text };

    // Only the attachments' lengths are stored, so the messages are cut off from the end.
    let mut raw = record.raw.clone();
    let mut messages = Vec::with_capacity(framing.attachments.len() + 1);
    for &length in framing.attachments.iter().rev() {
        let start = raw.len().saturating_sub(length as usize);
        messages.push(WebSocketMessage::new(binary_opcode, raw.split_off(start)));
    }
    messages.push(WebSocketMessage::new(packet_opcode, raw));
    messages.reverse();
    messages
}

/// Returns the content of each of a packet's attachments.
pub(in crate::decode) fn attachment_contents(record: &Record) -> Vec<Bytes> {
    let Some(framing) = record.packet() else { return Vec::new() };
    let attachments = to_messages(record).into_iter().skip(1);
    attachments.map(|message| binary_placeholders::unwrap_message(message.payload, framing)).collect()
}

/// Returns a packet without its attachments: its text or, under the msgpack parser, its map.
pub(super) fn packet_content(record: &Record) -> Bytes {
    let Some(first) = to_messages(record).into_iter().next() else { return Bytes::new() };
    match record.packet() {
        Some(framing) if framing.packed => binary_placeholders::unwrap_message(first.payload, framing),
        _ => first.payload,
    }
}
