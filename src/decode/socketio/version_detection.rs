//! Tells Engine.IO 3 from Engine.IO 4 by what the two sides send.
//!
//! The URL cannot prove version 4 (Shadowverse says 4 and speaks 3), but it can rule it out.

use super::packet::{BINARY_MESSAGE_PREFIX, PacketHeader, PacketType};
use crate::model::{Dir, EngineIoVersion, PacketFraming, Record};

/// What is known so far of a session's version.
#[derive(Clone, Copy)]
pub(super) struct VersionDetector {
    version: EngineIoVersion,
    may_be_v4: bool,
}

impl VersionDetector {
    /// Starts on a session that is seen from its first packet. `claimed` is the version in its URL, if it has one.
    pub(super) fn from_start(claimed: Option<EngineIoVersion>) -> Self {
        Self { version: EngineIoVersion::V3, may_be_v4: claimed != Some(EngineIoVersion::V3) }
    }

    /// Starts on a session whose first packets were missed, so that its URL is all there is to go by.
    pub(super) fn from_midway(claimed: EngineIoVersion) -> Self {
        Self { version: claimed, may_be_v4: claimed == EngineIoVersion::V4 }
    }

    pub(super) fn version(self) -> EngineIoVersion {
        self.version
    }

    /// Learns from one packet. `msgpack` is the packet's whole message, if that is a msgpack map.
    pub(super) fn observe(&mut self, dir: Dir, header: &PacketHeader, msgpack: Option<&[u8]>) {
        let is_v4 = match (header.packet_type, dir) {
            _ if msgpack.is_some_and(|message| !message.starts_with(&[BINARY_MESSAGE_PREFIX])) => true,
            (PacketType::Connect, Dir::Up) => is_v4_client_connect(header.namespace.as_deref(), msgpack.is_some()),
            // Only in version 4 does the server give the socket an id.
            (PacketType::Connect, Dir::Down) => header.data.starts_with(b"{"),
            (PacketType::Ping, Dir::Down) => true,
            // Apart from its upgrade probe, a client pings only in version 3.
            (PacketType::Ping, Dir::Up) if header.data.is_empty() => {
                *self = Self { version: EngineIoVersion::V3, may_be_v4: false };
                false
            }
            _ => false,
        };
        if is_v4 && self.may_be_v4 {
            self.version = EngineIoVersion::V4;
        }
    }
}

/// Whether a client's connect packet proves version 4: only then does it ask, in text, to join the main namespace.
fn is_v4_client_connect(namespace: Option<&str>, is_msgpack: bool) -> bool {
    namespace.is_none() && !is_msgpack
}

/// Adds what one recorded packet shows to the framing of its whole socket, which is `None` until the first packet.
///
/// One packet is not enough: the first ones come before the version and the parser are known, and exported records
/// name neither.
pub fn learn_framing(framing: &mut Option<PacketFraming>, record: &Record) {
    let Some(packet) = record.packet() else { return };
    let framing = framing.get_or_insert_default();
    framing.packed |= packet.packed;

    let is_client_connect = record.dir == Dir::Up && PacketType::of_control(record) == Some(PacketType::Connect);
    let proves_v4 = is_client_connect && is_v4_client_connect(packet.namespace.as_deref(), packet.packed);
    if packet.engine == EngineIoVersion::V4 || proves_v4 {
        framing.engine = EngineIoVersion::V4;
    }
}

/// Whether a record joins the main namespace in version 3, which happens unasked and which some servers omit.
pub fn is_implicit_connect(record: &Record, version: EngineIoVersion) -> bool {
    version == EngineIoVersion::V3
        && PacketType::of_control(record) == Some(PacketType::Connect)
        && record.packet().is_some_and(|packet| packet.namespace.is_none())
}
