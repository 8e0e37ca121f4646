//! The layouts of Flex's externalizable classes. Such a class writes its own bytes, so no other can be read.

/// The fields that one byte of flags stands for, from its lowest bit up.
pub(super) type FlaggedFields = &'static [&'static str];

/// The bit of a byte of flags that says that another follows.
pub(super) const MORE_FLAGS: u8 = 0x80;

const ABSTRACT_MESSAGE: &[FlaggedFields] = &[
    &["body", "clientId", "destination", "headers", "messageId", "timestamp", "timeToLive"],
    &["clientIdBytes", "messageIdBytes"],
];
const ASYNC_MESSAGE: &[FlaggedFields] = &[&["correlationId", "correlationIdBytes"]];
const ACKNOWLEDGE_MESSAGE: &[FlaggedFields] = &[&[]];
const COMMAND_MESSAGE: &[FlaggedFields] = &[&["operation"]];

const UUID_BYTES: usize = 16;

#[derive(Clone, Copy)]
pub(super) enum Layout {
    /// One value, which JSON shows under this name.
    Wrapper(&'static str),
    /// A message in its short form. Each of its classes, from the base down, writes its flags and then its fields.
    Message(&'static [&'static [FlaggedFields]]),
}

pub(super) fn layout(class: &str) -> Option<Layout> {
    Some(match class {
        "flex.messaging.io.ArrayCollection" | "flex.messaging.io.ArrayList" => Layout::Wrapper("source"),
        "flex.messaging.io.ObjectProxy" => Layout::Wrapper("object"),
        "DSA" | "flex.messaging.messages.AsyncMessageExt" => Layout::Message(&[ABSTRACT_MESSAGE, ASYNC_MESSAGE]),
        "DSK" | "flex.messaging.messages.AcknowledgeMessageExt" => {
            Layout::Message(&[ABSTRACT_MESSAGE, ASYNC_MESSAGE, ACKNOWLEDGE_MESSAGE])
        }
        "DSC" | "flex.messaging.messages.CommandMessageExt" => {
            Layout::Message(&[ABSTRACT_MESSAGE, ASYNC_MESSAGE, COMMAND_MESSAGE])
        }
        _ => return None,
    })
}

/// Whether a short message's field holds a UUID as bytes. JSON shows it as text, like the same id in a long message.
pub(super) fn is_uuid_field(name: &str) -> bool {
    name.ends_with("IdBytes")
}

pub(super) fn format_uuid(bytes: &[u8]) -> Option<String> {
    if bytes.len() != UUID_BYTES {
        return None;
    }
    Some([0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode_upper(&bytes[group])).join("-"))
}

pub(super) fn parse_uuid(text: &str) -> Option<Vec<u8>> {
    hex::decode(text.replace('-', "")).ok().filter(|bytes| bytes.len() == UUID_BYTES)
}
