//! Remembers on which servers and connections each game's traffic was seen, so that its lists of secrets also cover the
//! records there that it did not decode. A private server on loopback is the usual case.

use std::hash::BuildHasher;

use foldhash::{HashMap, HashSet, quality::FixedState};

use crate::model::Record;

const SWITCHING_PROTOCOLS: u16 = 101;

/// Which game each peer belongs to. A peer is an HTTP server or a socket's connection, and is known by its hash.
#[derive(Default)]
pub(super) struct Coverage {
    /// For each peer, the index of its game among the loaded ones.
    games: HashMap<u64, usize>,
    /// The peers whose records were read under no game's lists.
    uncovered: HashSet<u64>,
    /// Whether one of `uncovered` has since turned out to be a game's.
    pub(super) has_late_coverage: bool,
}

impl Coverage {
    /// Returns the index of the game whose traffic was seen with the record's peer.
    pub(super) fn game_of(&self, record: &Record) -> Option<usize> {
        if self.games.is_empty() {
            return None;
        }
        self.games.get(&peer_hash(record)).copied()
    }

    /// Assigns the record's peer to a game. If the record opens a WebSocket, its connection is assigned too.
    pub(super) fn add(&mut self, record: &Record, game: usize) {
        self.insert(peer_hash(record), game);
        if record.status() == Some(SWITCHING_PROTOCOLS) {
            self.insert(connection_hash(record), game);
        }
    }

    /// Notes that a record is about to be read under no game's lists.
    pub(super) fn add_uncovered(&mut self, record: &Record) {
        self.uncovered.insert(peer_hash(record));
    }

    fn insert(&mut self, peer: u64, game: usize) {
        self.games.entry(peer).or_insert(game);
        self.has_late_coverage |= self.uncovered.remove(&peer);
    }
}

/// Identifies an HTTP server by host and port, since two games' servers may share a machine. A socket's messages have no
/// port, so they are identified by their connection.
fn peer_hash(record: &Record) -> u64 {
    match record.url().split('/').nth(2) {
        Some(authority) => FixedState::default().hash_one(authority),
        None => connection_hash(record),
    }
}

fn connection_hash(record: &Record) -> u64 {
    FixedState::default().hash_one((&record.session, &record.host, record.conn))
}
