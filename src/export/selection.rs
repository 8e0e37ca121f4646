//! Decides in an export's first pass which of a session's records are written, and numbers them in the second.

use foldhash::HashMap;

use super::{
    options::ExportFormat,
    select_whole_grpc_calls::CallSelection,
    tunnelled_host_filter::{TunnelFilter, is_about_connection},
};
use crate::{
    model::{ConnectionId, Record, RecordId, StreamId, Transport},
    scrub::{Omission, ScrubReport, Scrubber},
};

/// The records of one session that an export writes: those that the user selected, and those that they need.
pub(super) struct Selection {
    format: ExportFormat,
    /// The ids of the records to write. [`Self::finish`] sorts them.
    ids: Vec<RecordId>,
    /// The latest HTTP request and response of each connection. In HAR, a WebSocket's messages go within that exchange.
    latest_exchanges: HashMap<(ConnectionId, Option<StreamId>), Vec<RecordId>>,
    /// For HAR: the last message of each WebSocket that is not within HTTP/2.
    last_web_socket_messages: HashMap<ConnectionId, RecordId>,
    grpc_calls: CallSelection,
    /// The first battle that each connection names. A socket opens before any message on it names one.
    first_battles: HashMap<ConnectionId, String>,
    tunnels: TunnelFilter,
    /// By host, the selected records that show only that there was a connection, or an attempt at one.
    connection_records: HashMap<String, Vec<RecordId>>,
}

impl Selection {
    pub(super) fn new(format: ExportFormat) -> Self {
        Self {
            format,
            ids: Vec::new(),
            latest_exchanges: HashMap::default(),
            last_web_socket_messages: HashMap::default(),
            grpc_calls: CallSelection::default(),
            first_battles: HashMap::default(),
            tunnels: TunnelFilter::default(),
            connection_records: HashMap::default(),
        }
    }

    /// Takes note of the session's next record, whether it is selected or not.
    pub(super) fn observe(&mut self, record: &Record) {
        if record.http.is_none()
            && let Some(battle) = &record.battle
        {
            self.first_battles.entry(record.conn).or_insert_with(|| battle.clone());
        }
        if !matches!(self.format, ExportFormat::Ndjson) {
            self.grpc_calls.observe(record, &mut self.ids);
        }
        if let Some(http) = &record.http
            && matches!(self.format, ExportFormat::Har)
            && (record.stream.is_none() || http.method == "CONNECT")
        {
            let ids = self.latest_exchanges.entry((record.conn, record.stream)).or_default();
            ids.clear();
            ids.push(record.id);
            if let Some(pair) = record.pair {
                ids.push(pair);
            }
        }
        if matches!(self.format, ExportFormat::Har) && is_on_web_socket(record) && record.stream.is_none() {
            self.last_web_socket_messages.insert(record.conn, record.id);
        }
        self.tunnels.observe(record);
    }

    /// Adds the record that was just observed, with the records that it needs.
    pub(super) fn select(&mut self, record: &Record) {
        self.grpc_calls.select(record, &mut self.ids);
        let is_about_connection = is_about_connection(record);
        let ids = if is_about_connection {
            self.connection_records.entry(record.host.clone()).or_default()
        } else {
            &mut self.ids
        };
        ids.push(record.id);

        // Half an exchange is no use to a test.
        if !matches!(self.format, ExportFormat::Ndjson)
            && let Some(pair) = record.pair
        {
            ids.push(pair);
        }
        if !is_about_connection
            && is_on_web_socket(record)
            && let Some(upgrade) = self.latest_exchanges.remove(&(record.conn, record.stream))
        {
            ids.extend(upgrade);
        }
    }

    /// Completes the selection. The records that a [`TunnelFilter`] hides are counted in `report`.
    pub(super) fn finish(&mut self, scrubber: Option<&Scrubber>, report: &mut ScrubReport) {
        for (host, mut ids) in std::mem::take(&mut self.connection_records) {
            if !self.tunnels.hides_host(&host, scrubber) {
                self.ids.extend(ids);
                continue;
            }
            ids.sort_unstable();
            ids.dedup();
            for _ in ids {
                report.count_omission(Omission::Tunnelled);
            }
        }
        self.ids.sort_unstable();
        self.ids.dedup();
    }

    pub(super) fn count(&self) -> u64 {
        self.ids.len() as u64
    }

    /// Returns how many selected records come before the one with this id, or `None` if that one is not selected.
    pub(super) fn position(&self, id: RecordId) -> Option<u64> {
        self.ids.binary_search(&id).ok().map(|position| position as u64)
    }

    /// Whether the record is the last message of its WebSocket.
    pub(super) fn ends_web_socket(&self, record: &Record) -> bool {
        self.last_web_socket_messages.get(&record.conn) == Some(&record.id)
    }

    /// The first battle that a message on the connection names.
    pub(super) fn first_battle(&self, conn: ConnectionId) -> Option<&str> {
        self.first_battles.get(&conn).map(String::as_str)
    }
}

fn is_on_web_socket(record: &Record) -> bool {
    matches!(record.transport, Transport::SocketIo(_) | Transport::WebSocket(_))
}

/// Numbers records and connections from 1, so that an export does not depend on what else the store held.
#[derive(Default)]
pub(super) struct Numbering {
    /// How many records the earlier sessions of this export had.
    earlier_records: u64,
    earlier_connections: u64,
    /// The new id of each of the current session's connections.
    connections: HashMap<ConnectionId, ConnectionId>,
}

impl Numbering {
    /// Replaces a record's ids with the export's own, and removes its session's name.
    pub(super) fn renumber(&mut self, record: &mut Record, selection: &Selection) {
        let new_id = |id| Some(self.earlier_records + selection.position(id)? + 1);
        record.id = new_id(record.id).unwrap_or_default();
        record.pair = record.pair.and_then(new_id);

        let next_connection = self.earlier_connections + self.connections.len() as u64 + 1;
        record.conn = *self.connections.entry(record.conn).or_insert(next_connection);
        record.session = None;
    }

    pub(super) fn end_session(&mut self, selection: &Selection) {
        self.earlier_records += selection.count();
        self.earlier_connections += self.connections.len() as u64;
        self.connections.clear();
    }
}
