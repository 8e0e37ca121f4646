//! The message types and gRPC methods that the user's `.proto` files describe.

use std::sync::{Arc, OnceLock};

use prost_reflect::{DescriptorPool, MessageDescriptor};

use crate::model::{Dir, MediaType, Record, text};

/// Any number of descriptor sets. A name is looked up in each in turn, so the first that has it wins.
#[derive(Clone, Default)]
pub struct Schema(Arc<[DescriptorSet]>);

/// An encoded `FileDescriptorSet`. It is parsed on first use, since most commands never need it.
struct DescriptorSet {
    encoded: Vec<u8>,
    pool: OnceLock<DescriptorPool>,
}

/// One message type of a [`Schema`].
#[derive(Clone)]
pub struct MessageType {
    descriptor: MessageDescriptor,
    schema: Schema,
}

impl Schema {
    /// Builds a schema from encoded `FileDescriptorSet`s, each with its imports. One that is broken describes nothing.
    pub fn new(descriptor_sets: Vec<Vec<u8>>) -> Self {
        Self(descriptor_sets.into_iter().map(|encoded| DescriptorSet { encoded, pool: OnceLock::new() }).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the message type with this full name, such as `town.Say`. The error suggests a name that exists.
    pub fn message(&self, name: &str) -> Result<MessageType, String> {
        if let Some(found) = self.find_message(name) {
            return Ok(found);
        }
        let known: Vec<MessageDescriptor> = self.pools().flat_map(DescriptorPool::all_messages).collect();
        let in_a_package = known.iter().find(|message| message.name() == name).map(MessageDescriptor::full_name);
        match in_a_package.or_else(|| text::closest_match(name, known.iter().map(MessageDescriptor::full_name))) {
            Some(closest) => Err(format!("no --proto file has a message called {name:?}; did you mean {closest}?")),
            None => Err(format!("no --proto file has a message called {name:?}")),
        }
    }

    /// Returns the type of a method's requests or responses. `path` ends in `package.Service/Method`.
    pub fn method_message(&self, path: &str, dir: Dir) -> Option<MessageType> {
        let mut segments = path.rsplit('/');
        let method_name = segments.next()?;
        let service_name = segments.next()?;
        let method = self.pools().find_map(|pool| {
            pool.get_service_by_name(service_name)?.methods().find(|method| method.name() == method_name)
        })?;
        let descriptor = if dir == Dir::Up { method.input() } else { method.output() };
        Some(MessageType { descriptor, schema: self.clone() })
    }

    /// Returns the type that an HTTP message names for its body: in `Content-Type`, in Spring's header, or by a
    /// method's path as Twirp and Connect do.
    pub fn http_message(&self, record: &Record) -> Option<MessageType> {
        if self.is_empty() {
            return None;
        }
        let http = record.http.as_ref()?;
        let media = MediaType::new(record.header("content-type").unwrap_or_default());
        let parameter = media.parameter("messageType").or_else(|| media.parameter("proto"));
        match parameter.as_deref().or(record.header("x-protobuf-message")) {
            Some(name) => self.find_message(name),
            None => self.method_message(http.path(), record.dir),
        }
    }

    fn find_message(&self, name: &str) -> Option<MessageType> {
        let descriptor = self.pools().find_map(|pool| pool.get_message_by_name(name))?;
        Some(MessageType { descriptor, schema: self.clone() })
    }

    fn pools(&self) -> impl Iterator<Item = &DescriptorPool> {
        self.0.iter().map(|set| set.pool.get_or_init(|| DescriptorPool::decode(&set.encoded[..]).unwrap_or_default()))
    }
}

impl MessageType {
    /// Whether the JSON keys `path`, from the outermost, lead through declared fields and the keys of maps alone.
    pub fn declares(&self, path: &[&str]) -> bool {
        let mut message = Some(self.descriptor.clone());
        let mut keys = path.iter();
        while let Some(key) = keys.next() {
            let Some(field) = message.and_then(|message| message.get_field_by_name(key)) else { return false };
            message = field.kind().as_message().cloned();
            if field.is_map() {
                keys.next();
                message = message.and_then(|entry| entry.map_entry_value_field().kind().as_message().cloned());
            }
        }
        true
    }

    pub(super) fn descriptor(&self) -> &MessageDescriptor {
        &self.descriptor
    }

    /// The types of the same name in the schema's other descriptor sets.
    pub(super) fn other_versions(&self) -> impl Iterator<Item = MessageDescriptor> {
        let versions = self.schema.pools().filter_map(|pool| pool.get_message_by_name(self.descriptor.full_name()));
        versions.filter(|version| *version != self.descriptor)
    }
}
