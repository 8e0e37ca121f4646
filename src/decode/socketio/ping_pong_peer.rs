//! One end of a live Engine.IO session: who pings, and how each control packet is answered.
//!
//! The caller owns the connection and the timers. It passes in each decoded packet, and does what is returned.

use std::time::Duration;

use super::{
    control_packets::ControlPacket,
    handshake::{DEFAULT_PING_INTERVAL, Handshake},
    packet::PacketType,
};
use crate::model::{EngineIoVersion, Record};

/// The data of the ping and pong with which a client tests a WebSocket before it upgrades to it.
const PROBE: &str = "probe";

#[derive(Clone, Copy, PartialEq)]
enum PeerRole {
    Client,
    Server,
}

/// The client's or the server's state in one session.
pub struct Peer {
    role: PeerRole,
    /// `None` on a plain WebSocket, where a peer sends no packet unasked.
    version: Option<EngineIoVersion>,
    ping_interval: Duration,
    has_handshake: bool,
}

/// What the owner of a [`Peer`] must do about a record that arrived.
#[derive(Debug, PartialEq)]
pub enum Reaction {
    /// Pass the record to the application.
    Deliver,
    /// Send this packet back.
    Reply(ControlPacket),
    /// The server has opened the session. Start the ping timer again, since the interval may have changed.
    Opened,
    /// The client has closed the session.
    Closed,
    Ignore,
}

/// What a server must do about a packet on a WebSocket that is about to take over from polling.
#[derive(Debug, PartialEq)]
pub enum UpgradeStep {
    /// The client is testing the WebSocket. Send this packet back over it.
    Probe(ControlPacket),
    /// The client has switched. Send everything over the WebSocket from now on.
    Complete,
}

impl Peer {
    /// Returns a client that has just connected. `version` is `None` for a plain WebSocket.
    pub fn client(version: Option<EngineIoVersion>) -> Self {
        Self { role: PeerRole::Client, version, ping_interval: DEFAULT_PING_INTERVAL, has_handshake: false }
    }

    /// Returns a server that opens its session with `handshake`. `version` is `None` for a plain WebSocket.
    pub fn server(version: Option<EngineIoVersion>, handshake: &Handshake) -> Self {
        let ping_interval = handshake.ping_interval().unwrap_or(DEFAULT_PING_INTERVAL);
        Self { role: PeerRole::Server, version, ping_interval, has_handshake: true }
    }

    /// Whether this is an Engine.IO client that may not send yet, because the open packet has not come.
    pub fn awaits_handshake(&self) -> bool {
        self.version.is_some() && !self.has_handshake
    }

    /// Whether this is a server that admits its client to the main namespace without being asked.
    pub fn connects_unasked(&self) -> bool {
        self.role == PeerRole::Server && self.version == Some(EngineIoVersion::V3)
    }

    /// Whether this side sends the pings: the client does in version 3, and the server in version 4.
    pub fn sends_pings(&self) -> bool {
        matches!(
            (self.role, self.version),
            (PeerRole::Client, Some(EngineIoVersion::V3)) | (PeerRole::Server, Some(EngineIoVersion::V4))
        )
    }

    pub fn ping_interval(&self) -> Duration {
        self.ping_interval
    }

    /// Takes the next record from the other side.
    pub fn receive(&mut self, record: &Record) -> Reaction {
        let Some(packet_type) = PacketType::of_control(record) else { return Reaction::Deliver };
        match (self.role, packet_type) {
            (PeerRole::Client, PacketType::Open) => {
                if let Some(interval) = Handshake::of(record).and_then(|handshake| handshake.ping_interval()) {
                    self.ping_interval = interval;
                }
                self.has_handshake = true;
                Reaction::Opened
            }
            (PeerRole::Client, PacketType::Ping) => Reaction::Reply(ControlPacket::Pong(String::new())),
            (PeerRole::Server, PacketType::Ping) => {
                let data = record.raw.get(1..).unwrap_or_default();
                Reaction::Reply(ControlPacket::Pong(String::from_utf8_lossy(data).into_owned()))
            }
            (PeerRole::Server, PacketType::Close) => Reaction::Closed,
            (PeerRole::Server, PacketType::Upgrade) | (_, PacketType::Pong | PacketType::Noop) => Reaction::Ignore,
            _ => Reaction::Deliver,
        }
    }
}

impl UpgradeStep {
    /// Returns the step that a client's packet calls for. Everything before the upgrade packet counts as a probe.
    pub fn after(record: &Record) -> Self {
        if PacketType::of_control(record) == Some(PacketType::Upgrade) {
            Self::Complete
        } else {
            Self::Probe(ControlPacket::Pong(PROBE.into()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Body, Json, Kind, PacketFraming, Transport};

    fn control(name: &str, text: &'static str) -> Record {
        Record {
            kind: Kind::Control,
            name: name.into(),
            transport: Transport::SocketIo(PacketFraming::default()),
            body: Json::parse(&text[1..]).map_or(Body::None, Body::Json),
            raw: text.into(),
            ..Record::default()
        }
    }

    #[test]
    fn a_version_3_client_pings_at_the_interval_of_the_open_packet() {
        let mut client = Peer::client(Some(EngineIoVersion::V3));
        assert!(client.awaits_handshake() && client.sends_pings());
        assert_eq!(client.receive(&control("open", r#"0{"sid":"s","pingInterval":300}"#)), Reaction::Opened);
        assert!(!client.awaits_handshake());
        assert_eq!(client.ping_interval(), Duration::from_millis(300));
        assert_eq!(client.receive(&control("pong", "3")), Reaction::Ignore);
        assert_eq!(client.receive(&control("connect", "40")), Reaction::Deliver);
    }

    #[test]
    fn a_version_4_server_opens_pings_and_upgrades() {
        let recorded = Handshake::of(&control("open", r#"0{"pingInterval":1,"sid":"old","upgrades":[]}"#));
        let handshake = Handshake::new("new", &["websocket"], recorded.as_ref());
        let mut server = Peer::server(Some(EngineIoVersion::V4), &handshake);
        let open = ControlPacket::Open(handshake).to_message();
        assert_eq!(open.payload, r#"0{"sid":"new","upgrades":["websocket"],"pingInterval":1}"#);
        assert!(server.sends_pings() && !server.connects_unasked());
        assert_eq!(server.ping_interval(), Duration::from_millis(10));

        let probe = control("ping", "2probe");
        let UpgradeStep::Probe(pong) = UpgradeStep::after(&probe) else { panic!("a probe is no upgrade") };
        assert_eq!(pong.to_message().payload, "3probe");
        assert_eq!(server.receive(&probe), Reaction::Reply(pong));
        assert_eq!(UpgradeStep::after(&control("upgrade", "5")), UpgradeStep::Complete);
        assert_eq!(server.receive(&control("close", "1")), Reaction::Closed);
    }
}
