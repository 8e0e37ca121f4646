//! The data of Engine.IO's open packet: the session's id, the upgrades on offer and the ping interval.

use std::time::Duration;

use serde_json::{Value, json};

use super::packet::PacketType;
use crate::{
    model::{Json, JsonRef, Record},
    wire::WebSocketMessage,
};

/// Engine.IO's default time between pings.
pub(super) const DEFAULT_PING_INTERVAL: Duration = Duration::from_secs(25);

const MIN_PING_INTERVAL_MS: i64 = 10;
const MAX_PING_INTERVAL_MS: i64 = 600_000;

/// The JSON with which a server opens an Engine.IO session.
#[derive(Clone, Debug, PartialEq)]
pub struct Handshake(Json);

impl Handshake {
    /// Returns the handshake of a new session. `upgrades` are the transports that the client may switch to. The other
    /// settings are those of `recorded`, or else the usual ones.
    pub fn new(sid: &str, upgrades: &[&str], recorded: Option<&Self>) -> Self {
        let settings = match recorded.map(|recorded| recorded.0.value()) {
            Some(settings) if settings.is_object() => settings,
            _ => json!({
                "pingInterval": DEFAULT_PING_INTERVAL.as_millis() as u64,
                "pingTimeout": 60_000,
                "maxPayload": 1_000_000,
            }),
        };
        let mut handshake = json!({"sid": sid, "upgrades": upgrades});
        if let Value::Object(settings) = settings {
            for (key, value) in settings {
                if handshake.get(&key).is_none() {
                    handshake[key] = value;
                }
            }
        }
        Self(Json::from_serialize(&handshake))
    }

    /// Returns the handshake in the record of an open packet, or `None` for any other record.
    pub fn of(record: &Record) -> Option<Self> {
        let is_open = record.packet().is_some() && PacketType::of_control(record) == Some(PacketType::Open);
        is_open.then(|| Self(record.node().into()))
    }

    /// Parses an open packet. Returns `None` for any other message.
    pub(super) fn parse(message: &WebSocketMessage) -> Option<Self> {
        if !message.payload.starts_with(b"0{") {
            return None;
        }
        Json::parse(message.payload.slice(1..)).ok().map(Self)
    }

    pub fn session_id(&self) -> Option<String> {
        Some(self.0.node().get("sid")?.as_str()?.into_owned())
    }

    /// Returns the time between pings, within sane limits, or `None` if the handshake names none.
    pub(super) fn ping_interval(&self) -> Option<Duration> {
        let millis = self.0.node().get("pingInterval").and_then(JsonRef::as_integer)?;
        Some(Duration::from_millis(millis.clamp(MIN_PING_INTERVAL_MS, MAX_PING_INTERVAL_MS) as u64))
    }

    pub(super) fn as_json(&self) -> &Json {
        &self.0
    }
}
