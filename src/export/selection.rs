//! The first pass over a session: which records go out, and what must be known before they do.

use foldhash::{HashMap, HashSet};

use super::ExportFormat;
use crate::{
    model::{ConnectionId, Kind, Protocol, Record, RecordId, Transport},
    scrub::{Omission, ScrubReport},
};

#[derive(Default)]
pub(super) struct Selection {
    /// Sorted, once it is finished.
    ids: Vec<RecordId>,
    /// The latest exchange of each connection: in HAR, a socket's messages are within it.
    exchanges: HashMap<ConnectionId, [Option<RecordId>; 2]>,
    /// A socket opens before anything on it names its battle.
    pub(super) first_battles: HashMap<ConnectionId, String>,
    /// The hosts with which some message was exchanged and read.
    read_hosts: HashSet<String>,
    /// By host, the chosen records that say only that there was a connection, or an attempt at one.
    connections: HashMap<String, Vec<RecordId>>,
}

impl Selection {
    pub(super) fn note(&mut self, record: &Record, is_selected: bool, format: &ExportFormat) {
        if let Some(battle) = record.battle.as_ref().filter(|_| record.http.is_none()) {
            self.first_battles.entry(record.conn).or_insert_with(|| battle.clone());
        }
        if record.http.is_some() && matches!(format, ExportFormat::Har) {
            self.exchanges.insert(record.conn, [Some(record.id), record.pair]);
        }
        if !is_about_connection(record) {
            if !self.read_hosts.contains(&record.host) {
                self.read_hosts.insert(record.host.clone());
            }
        } else if is_selected {
            let ids = self.connections.entry(record.host.clone()).or_default();
            ids.push(record.id);
            ids.extend(record.pair.filter(|_| !matches!(format, ExportFormat::Ndjson)));
            return;
        }
        if !is_selected {
            return;
        }
        self.ids.push(record.id);
        // Half an exchange is no use to a test.
        if !matches!(format, ExportFormat::Ndjson) {
            self.ids.extend(record.pair);
        }
        if matches!(record.transport, Transport::SocketIo(_) | Transport::WebSocket(_)) {
            self.ids.extend(self.exchanges.remove(&record.conn).into_iter().flatten().flatten());
        }
    }

    /// Settles which records go out. A host whose traffic was never read goes out only if `may_name` allows it.
    pub(super) fn finish(&mut self, may_name: impl Fn(&str) -> bool, report: &mut ScrubReport) {
        for (host, mut ids) in std::mem::take(&mut self.connections) {
            if self.read_hosts.contains(&host) || may_name(&host) {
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

    /// How many records go out before that one, if it goes out.
    pub(super) fn position(&self, id: RecordId) -> Option<u64> {
        self.ids.binary_search(&id).ok().map(|position| position as u64)
    }
}

/// Whether the record is a tunnel, the `CONNECT` that asked for one, or a connection that failed.
fn is_about_connection(record: &Record) -> bool {
    match &record.http {
        Some(http) => http.method == "CONNECT",
        None => matches!(record.kind, Kind::Control | Kind::Error) && record.protocol == Protocol::TCP,
    }
}

/// Numbers records and connections from 1, so that an export does not depend on what else the store held.
#[derive(Default)]
pub(super) struct Numbering {
    earlier_records: u64,
    earlier_conns: u64,
    conns: HashMap<ConnectionId, ConnectionId>,
}

impl Numbering {
    pub(super) fn apply(&mut self, record: &mut Record, survey: &Selection) {
        let number = |id| Some(self.earlier_records + survey.position(id)? + 1);
        (record.id, record.pair) = (number(record.id).unwrap_or_default(), record.pair.and_then(number));
        let next = self.earlier_conns + self.conns.len() as u64 + 1;
        record.conn = *self.conns.entry(record.conn).or_insert(next);
        record.session = None;
    }

    pub(super) fn end_session(&mut self, survey: &Selection) {
        self.earlier_records += survey.count();
        self.earlier_conns += std::mem::take(&mut self.conns).len() as u64;
    }
}
