//! What a schema says about one field or extension of a message.

use prost_reflect::{ExtensionDescriptor, FieldDescriptor, Kind, MessageDescriptor};

use super::wire::{Field, WireType};

const ANY_TYPE: &str = "google.protobuf.Any";
const ANY_VALUE_NUMBER: u32 = 2;

/// A field as its message type declares it.
pub(super) struct FieldType {
    pub(super) number: u32,
    /// The field's key in JSON: its name, or an extension's full name in square brackets.
    pub(super) key: String,
    pub(super) kind: Kind,
    /// The wire type of one value.
    pub(super) wire_type: WireType,
    pub(super) repetition: Repetition,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repetition {
    Single,
    List,
    Packed,
    Map,
}

/// Converts a field's or an extension's descriptor. They have the same methods, but no trait in common.
macro_rules! field_type {
    ($descriptor:ident, $key:expr) => {
        FieldType {
            number: $descriptor.number(),
            key: $key.to_owned(),
            kind: $descriptor.kind(),
            wire_type: if $descriptor.is_group() { WireType::Group } else { wire_type_of(&$descriptor.kind()) },
            repetition: match ($descriptor.is_map(), $descriptor.is_list()) {
                (true, _) => Repetition::Map,
                (_, true) if $descriptor.is_packed() => Repetition::Packed,
                (_, true) => Repetition::List,
                (_, false) => Repetition::Single,
            },
        }
    };
}

impl From<FieldDescriptor> for FieldType {
    fn from(field: FieldDescriptor) -> Self {
        field_type!(field, field.name())
    }
}

impl From<ExtensionDescriptor> for FieldType {
    fn from(extension: ExtensionDescriptor) -> Self {
        field_type!(extension, extension.json_name())
    }
}

impl FieldType {
    pub(super) fn by_number(message: &MessageDescriptor, number: u32) -> Option<Self> {
        message.get_field(number).map(Self::from).or_else(|| message.get_extension(number).map(Self::from))
    }

    pub(super) fn by_key(message: &MessageDescriptor, key: &str) -> Option<Self> {
        let field = message.get_field_by_name(key).map(Self::from);
        field.or_else(|| message.get_extension_by_json_name(key).map(Self::from))
    }

    /// Whether this is the `value` of a `google.protobuf.Any`, whose type the field beside it names.
    pub(super) fn is_any_value(&self, message: &MessageDescriptor) -> bool {
        self.number == ANY_VALUE_NUMBER && self.kind == Kind::Bytes && message.full_name() == ANY_TYPE
    }

    /// Gives the `value` of an `Any` the type that `type_url` names, if the schema has it.
    pub(super) fn resolve_any(&mut self, any: &MessageDescriptor, type_url: &str) {
        let name = type_url.rsplit('/').next().unwrap_or_default();
        if let Some(message) = any.parent_pool().get_message_by_name(name) {
            self.kind = Kind::Message(message);
        }
    }

    /// Whether a field is sent as this type says. One that is not is an unknown field, as in every protobuf library.
    pub(super) fn fits(&self, field: &Field) -> bool {
        field.wire_type == self.wire_type || (self.is_packed_in(field) && field.unpack(self.wire_type).is_some())
    }

    /// Whether a field holds packed items of this type. A sender may pack a list whatever the schema says.
    pub(super) fn is_packed_in(&self, field: &Field) -> bool {
        self.repetition != Repetition::Single && self.wire_type.is_number() && field.wire_type == WireType::Delimited
    }
}

fn wire_type_of(kind: &Kind) -> WireType {
    match kind {
        Kind::Float | Kind::Fixed32 | Kind::Sfixed32 => WireType::Fixed32,
        Kind::Double | Kind::Fixed64 | Kind::Sfixed64 => WireType::Fixed64,
        Kind::String | Kind::Bytes | Kind::Message(_) => WireType::Delimited,
        _ => WireType::Varint,
    }
}
