//! Which of the formats with scrubbing rules of their own a record's body came in.

use crate::{
    decode::layers::protobuf::{MessageType, Schema},
    model::{Dir, Layer, Record},
    scrub::rules::rpc_credentials::is_login_method,
};

/// The layers of a body that decide where its secrets may be.
#[derive(Default)]
pub(super) struct BodyFormats {
    pub(super) is_protobuf: bool,
    /// Whether the body is protobuf that the client sent to a method which is about logging in.
    pub(super) is_protobuf_login: bool,
    /// The type of a protobuf body, if its head names one that a schema has.
    pub(super) message_type: Option<MessageType>,
    pub(super) is_amf: bool,
    pub(super) is_xml: bool,
}

impl BodyFormats {
    pub(super) fn of(record: &Record, schema: &Schema) -> Self {
        let is_protobuf = record.layers.contains(&Layer::Protobuf);
        let method = record.name.rsplit('/').next().unwrap_or_default();
        Self {
            is_protobuf,
            is_protobuf_login: is_protobuf && record.dir == Dir::Up && is_login_method(method),
            message_type: if is_protobuf { schema.http_message(record) } else { None },
            is_amf: record.layers.iter().any(|layer| matches!(layer, Layer::Amf | Layer::Amf0 | Layer::Amf3)),
            is_xml: record.layers.contains(&Layer::Xml),
        }
    }
}
