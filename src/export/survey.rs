//! The first pass over a session: which records go out, and what must be known before they do.

use foldhash::HashMap;

use super::Format;
use crate::model::{Carrier, Conn, Id, Record};

#[derive(Default)]
pub(super) struct Survey {
    /// Sorted, once it is finished.
    ids: Vec<Id>,
    /// The latest exchange of each connection: in HAR, a socket's messages are within it.
    exchanges: HashMap<Conn, [Option<Id>; 2]>,
    /// A socket opens before anything on it names its battle.
    pub(super) first_battles: HashMap<Conn, String>,
}

impl Survey {
    pub(super) fn note(&mut self, record: &Record, is_selected: bool, format: &Format) {
        if let Some(battle) = record.battle.as_ref().filter(|_| record.http.is_none()) {
            self.first_battles.entry(record.conn).or_insert_with(|| battle.clone());
        }
        if record.http.is_some() && matches!(format, Format::Har) {
            self.exchanges.insert(record.conn, [Some(record.id), record.pair]);
        }
        if !is_selected {
            return;
        }
        self.ids.push(record.id);
        // Half an exchange is no use to a test.
        if !matches!(format, Format::Ndjson) {
            self.ids.extend(record.pair);
        }
        if matches!(record.carrier, Carrier::SocketIo(_) | Carrier::WebSocket(_)) {
            self.ids.extend(self.exchanges.remove(&record.conn).into_iter().flatten().flatten());
        }
    }

    pub(super) fn finish(&mut self) {
        self.ids.sort_unstable();
        self.ids.dedup();
    }

    pub(super) fn count(&self) -> u64 {
        self.ids.len() as u64
    }

    /// How many records go out before that one, if it goes out.
    pub(super) fn position(&self, id: Id) -> Option<u64> {
        self.ids.binary_search(&id).ok().map(|position| position as u64)
    }
}

/// Numbers records and connections from 1, so that an export does not depend on what else the store held.
#[derive(Default)]
pub(super) struct Numbering {
    earlier_records: u64,
    earlier_conns: u64,
    conns: HashMap<Conn, Conn>,
}

impl Numbering {
    pub(super) fn apply(&mut self, record: &mut Record, survey: &Survey) {
        let number = |id| Some(self.earlier_records + survey.position(id)? + 1);
        (record.id, record.pair) = (number(record.id).unwrap_or_default(), record.pair.and_then(number));
        let next = self.earlier_conns + self.conns.len() as u64 + 1;
        record.conn = *self.conns.entry(record.conn).or_insert(next);
        record.session = None;
    }

    pub(super) fn end_session(&mut self, survey: &Survey) {
        self.earlier_records += survey.count();
        self.earlier_conns += std::mem::take(&mut self.conns).len() as u64;
    }
}
