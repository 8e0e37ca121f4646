//! Plain data that every other module shares. No I/O.

mod batch;
mod finding;
mod finding_list;
mod glob;
mod host;
mod http;
mod json;
mod layer;
mod media_type;
mod note;
mod path;
mod record;
mod record_json;
mod sink;
mod splice;
pub mod text;
mod time;

pub use batch::batches;
pub use finding::{Finding, FindingDetail, RecordCitation, RuleId, SkippedCheck};
pub use finding_list::Findings;
pub use glob::Glob;
pub use host::{Authority, HostPattern};
pub use http::HttpHead;
pub use json::{Json, JsonEditor, JsonError, JsonMember, JsonRef, JsonScanner, JsonToken, JsonType};
pub(crate) use json::{NumberForm, SpacedValue};
pub use layer::Layer;
pub use media_type::MediaType;
pub use note::{Note, Undecoded};
pub use path::{BodyPath, PathSegment, fold_key};
pub use record::{
    Body, ConnectionId, Dir, EngineIoVersion, Kind, Opcode, PacketFraming, Protocol, Record, RecordId, Transport,
};
pub(crate) use record_json::RecordJson;
pub use sink::RecordSink;
pub(crate) use splice::Splice;
pub use time::Time;

/// Limits on what is decoded. Past one, traffic is still relayed and stored raw, with a note.
pub mod limits {
    /// An HTTP head, a chunk-size line or a block of trailers.
    pub const MAX_HEAD_BYTES: usize = 256 << 10;
    /// One body or message as it is on the wire.
    pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
    /// What one compressed payload may inflate to.
    pub const MAX_INFLATED_BYTES: usize = 32 << 20;
    /// Nested arrays and objects. Below serde_json's 128, so that every body can become a `Value`.
    pub const MAX_NESTING_DEPTH: usize = 120;
    /// Binary attachments of one Socket.IO packet.
    pub const MAX_ATTACHMENTS: usize = 1024;
    /// Requests, or events that asked for an ack, awaiting their answer on one connection.
    pub const MAX_UNANSWERED: usize = 16_384;
    /// Clients' connections at once. Past it, a new one is closed, and those that are open go on.
    pub const MAX_CONNECTIONS: usize = 30_000;
}
