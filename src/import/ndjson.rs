//! Reads shadowtap's own `ndjson` export, which has one record a line and no wire bytes.

use bytes::Bytes;
use indexmap::IndexSet;

use super::RowReader;
use crate::{
    decode::{Games, socketio},
    export::WireForm,
    model::{ConnectionId, Kind, Opcode, PacketFraming, Protocol, Record, RecordJson, Transport},
};

/// How much of the start of a line is searched for the keys that every record has.
const DETECTION_BYTES: usize = 400;

/// A line of an `ndjson` export, or a message of a fixture.
pub(super) type ExportedRecord = RecordJson<'static, WireForm>;

/// Converts an exported record to a [`Record`] without wire bytes, and returns its Socket.IO framing too.
pub(super) fn to_record(exported: ExportedRecord) -> Result<(Record, PacketFraming), String> {
    let (mut record, framing) = exported.into_record()?;
    record.heartbeat = record.kind == Kind::Control && socketio::is_heartbeat(&record.name);
    Ok((record, framing))
}

/// Parses the lines of one `ndjson` file.
pub(super) struct NdjsonReader {
    games: Games,
    /// Every connection so far, with its session's name, since each session numbers its own connections.
    connections: IndexSet<(Option<String>, ConnectionId)>,
}

impl NdjsonReader {
    /// Returns a reader if `start` is the start of an `ndjson` export. Any line counts, since the first may be damaged.
    pub(super) fn detect(start: &str, games: &Games) -> Option<Self> {
        if !start.lines().any(looks_like_record) {
            return None;
        }
        Some(Self { games: games.clone(), connections: IndexSet::new() })
    }

    /// Gives a WebSocket or Socket.IO message wire bytes again, for which its body is enough.
    /// Any other record is returned unchanged.
    fn encode_again(&self, record: Record, framing: PacketFraming) -> Record {
        // A record with no host came from another tool's row.
        if record.undecoded.is_some() || record.host.is_empty() {
            return record;
        }
        let is_websocket_text =
            record.kind == Kind::Message && record.protocol == Protocol::WEBSOCKET && record.name == "text";
        let transport = if is_websocket_text {
            Transport::WebSocket(Opcode::Text)
        } else if record.event.is_some() || record.protocol == Protocol::SOCKETIO {
            Transport::SocketIo(framing)
        } else {
            return record;
        };

        let mut encoded = Record { transport, ..record.clone() };
        match self.games.rewrite(&mut encoded, &record.body_json()) {
            Ok(()) => Record { size: record.size, ..encoded },
            Err(_) => record,
        }
    }
}

fn looks_like_record(line: &str) -> bool {
    let start = &line[..line.floor_char_boundary(DETECTION_BYTES)];
    let opens_with_id =
        start.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with("\"id\""));
    if opens_with_id && start.contains("\"dir\"") && start.contains("\"protocol\"") {
        return true;
    }
    serde_json::from_str::<ExportedRecord>(line).is_ok()
}

impl RowReader for NdjsonReader {
    fn read(&mut self, line: Bytes) -> Result<Record, String> {
        let describe = |error| format!("it is not a record: {error}").replace(" at line 1 column", " at column");
        let mut exported: ExportedRecord = serde_json::from_slice(&line).map_err(describe)?;
        let session = exported.session.take().map(String::from);
        let (mut record, framing) = to_record(exported)?;

        let (connection, _) = self.connections.insert_full((session, record.conn));
        record.conn = connection as ConnectionId;
        Ok(self.encode_again(record, framing))
    }
}
