//! Decodes the raw bytes of a Socket.IO packet into its record's name and body.

use bytes::Bytes;

use super::{
    binary_placeholders,
    packet::{PacketHeader, PacketType},
    split_websocket_messages::{attachment_contents, packet_content},
};
use crate::{
    decode::{DecodeContext, DecodeError, Payload, layers::plain},
    model::{Body, Json, JsonEditor, JsonMember, JsonType, Kind, Layer, Record, Undecoded},
};

/// Fills in the name and body of a packet's record, or else says in `undecoded` why it cannot.
///
/// An event first goes to `offer_to_games`, which returns true if a game has decoded it.
pub(in crate::decode) fn decode_packet(
    record: &mut Record,
    context: &mut DecodeContext,
    offer_to_games: impl FnOnce(&mut Record, Payload, &mut DecodeContext) -> bool,
) {
    let Some(is_msgpack) = record.packet().map(|framing| framing.packed) else { return };
    let Some(header) = PacketHeader::parse(&packet_content(record), is_msgpack, &mut context.trace) else {
        record.undecoded = Some(Undecoded::Failed("it is no Socket.IO packet".into()));
        return;
    };
    if !matches!(record.kind, Kind::Event | Kind::Ack) {
        decode_control(record, &header, context);
        return;
    }
    let data = match parse_array(header.data) {
        Ok(data) => data,
        Err(error) => {
            record.undecoded = error.note();
            return;
        }
    };

    let attachments = attachment_contents(record);
    let mut arguments = data.clone();
    if record.kind == Kind::Event
        && let Some(event) = data.node().items().next()
    {
        let name = event.scalar_text().unwrap_or(event.text().into());
        record.name = name.to_string();
        record.event = Some(name.to_string());
        if offer_to_games(record, Payload::Event { name: &name, attachments: &attachments }, context) {
            return;
        }
        let mut editor = JsonEditor::new(data.node());
        editor.remove(JsonMember { key: None, value: event });
        arguments = editor.finish().unwrap_or(arguments);
    }
    if !attachments.is_empty() {
        arguments = binary_placeholders::insert_attachments(&arguments, &attachments);
    }
    if !is_msgpack {
        context.trace.push(Layer::Json, arguments.as_bytes());
    }
    record.body = Body::Json(arguments);
}

/// Decodes any packet that is neither an event nor an ack.
fn decode_control(record: &mut Record, header: &PacketHeader, context: &mut DecodeContext) {
    let is_refusal = header.packet_type == PacketType::ConnectError;
    record.name = header.packet_type.name().into();
    record.heartbeat = header.packet_type.is_heartbeat();
    record.failure = is_refusal.then(|| "connection refused by the server".into());
    record.body = match plain::decode(&header.data, "", &mut context.trace).0 {
        Body::Bytes => Body::Json(Json::binary(&header.data)),
        body => body,
    };
}

/// Parses the data of an event or an ack.
fn parse_array(data: Bytes) -> Result<Json, DecodeError> {
    let data = Json::parse(data).map_err(|error| DecodeError::new(Layer::Json, error))?;
    if data.node().json_type() != JsonType::Array {
        return Err(DecodeError::new(Layer::Json, "the packet's data is not an array"));
    }
    Ok(data)
}
