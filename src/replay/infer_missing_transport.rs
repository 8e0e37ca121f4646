//! Puts a record that another tool decoded back on the transport that it must have had, so that it can be encoded.

use bytes::Bytes;

use super::incomplete_payloads;
use crate::{
    decode::{
        Games,
        layers::{amf, protobuf},
        socketio::PacketType,
    },
    model::{Body, HttpHead, JsonType, Kind, Layer, Opcode, PacketFraming, Protocol, Record, Transport},
};

/// Gives a [`Transport::Decoded`] record the transport that fits its kind, and drops the other tool's row.
/// TCP bytes of no game, errors, and control records other than a socket's close stay as they are.
pub(super) fn restore_transport(record: &mut Record, games: &Games) {
    // A fragment is stored with no transport. It is never sent, but it needs a step so that the gap is reported.
    if incomplete_payloads::is_fragment(record) {
        record.transport = Transport::WebSocket(Opcode::Binary);
    }
    if let Some(head) = &mut record.http {
        restate_websocket_connect(head);
    }
    if record.transport != Transport::Decoded {
        return;
    }
    // The id of the event's record serves as the ack id of both.
    let packet = |ack_id| Transport::SocketIo(PacketFraming { ack_id, ..PacketFraming::default() });
    record.transport = match record.kind {
        Kind::Request | Kind::Response => Transport::Http,
        Kind::Event => packet(record.pair.map(|_| record.id)),
        Kind::Ack => packet(record.pair),
        Kind::Message if record.protocol == Protocol::TCP => return,
        Kind::Message if games.framing_of(record).is_some() => Transport::Tcp,
        Kind::Message if record.protocol == Protocol::GRPC => Transport::Grpc,
        Kind::Message if record.name == "binary" => Transport::WebSocket(Opcode::Binary),
        Kind::Message => Transport::WebSocket(Opcode::Text),
        Kind::Control if PacketType::of_control(record) == Some(PacketType::Close) => {
            Transport::WebSocket(Opcode::Close)
        }
        Kind::Control | Kind::Error => return,
    };

    if record.protocol == Protocol::HTTP
        && record.layers.is_empty()
        && let Some(layer) = layer_of_content_type(record)
    {
        record.layers.push(layer);
    }
    if record.body != Body::Bytes {
        record.set_raw(Bytes::new());
    }
}

/// Turns the opening of a WebSocket on an HTTP/2 stream into the upgrade of HTTP/1.1, which is how it is replayed.
fn restate_websocket_connect(head: &mut HttpHead) {
    if head.is_websocket_connect() {
        *head = HttpHead::request("GET", &head.url, head.raw_headers());
        head.set_header("Upgrade", "websocket");
    } else if head.method == "CONNECT" && head.switches_protocols() {
        let response = HttpHead::response(101, "Switching Protocols", head.raw_headers());
        *head = HttpHead { method: "GET".into(), url: head.url.clone(), ..response };
    }
}

/// Returns the format, other than JSON, in which a decoded object or array was sent.
fn layer_of_content_type(record: &Record) -> Option<Layer> {
    if !matches!(record.node().json_type(), JsonType::Object | JsonType::Array) {
        return None;
    }
    let content_type = record.header("content-type")?.to_ascii_lowercase();
    if content_type.contains("x-www-form-urlencoded") {
        Some(Layer::Form)
    } else if content_type.contains("msgpack") {
        Some(Layer::Msgpack)
    } else if protobuf::is_media_type(&content_type) {
        Some(Layer::Protobuf)
    } else if amf::is_media_type(&content_type) {
        Some(Layer::Amf)
    } else {
        None
    }
}
