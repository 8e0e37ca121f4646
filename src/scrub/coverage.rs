//! Which game's lists cover a record that no game decoded.

use std::hash::BuildHasher;

use foldhash::{HashMap, HashSet, quality::FixedState};

use crate::model::Record;

/// The servers and connections on which each game's traffic was seen, such as a private server on loopback.
#[derive(Default)]
pub(super) struct Coverage {
    /// The game's position among those in play, by the hash of a server or a connection.
    games: HashMap<u64, usize>,
    /// The hashes of those whose records were learned under no game's lists.
    uncovered: HashSet<u64>,
    /// One of `uncovered` has since turned out to be a game's.
    pub(super) has_changed: bool,
}

impl Coverage {
    pub(super) fn game_of(&self, record: &Record) -> Option<usize> {
        if self.games.is_empty() {
            return None;
        }
        self.games.get(&peer(record)).copied()
    }

    /// Gives the game all other traffic with the record's server, or on its socket.
    pub(super) fn add(&mut self, record: &Record, game: usize) {
        self.insert(peer(record), game);
        if record.status() == Some(101) {
            self.insert(connection(record), game);
        }
    }

    pub(super) fn add_uncovered(&mut self, record: &Record) {
        self.uncovered.insert(peer(record));
    }

    fn insert(&mut self, peer: u64, game: usize) {
        self.games.entry(peer).or_insert(game);
        self.has_changed |= self.uncovered.remove(&peer);
    }
}

/// HTTP is told by host and port, since two games' servers may share a machine. A socket's messages have no port.
fn peer(record: &Record) -> u64 {
    match record.url().split('/').nth(2) {
        Some(authority) => FixedState::default().hash_one(authority),
        None => connection(record),
    }
}

fn connection(record: &Record) -> u64 {
    FixedState::default().hash_one((&record.session, &record.host, record.conn))
}
