//! Gathers the messages of each battle from a stream of records, holding only the battles that are under way.

use std::sync::Arc;

use foldhash::HashMap;

use crate::{
    decode::Games,
    model::{Record, RecordId},
    present,
};

/// Takes the same records twice: [`Self::survey`] finds where each battle ends, and [`Self::add`] gathers them.
pub struct BattleGrouping {
    games: Games,
    last_records: HashMap<BattleKey, RecordId>,
    unfinished: HashMap<BattleKey, Vec<Record>>,
}

/// What the messages of one battle have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
enum BattleKey {
    Id(String),
    /// The messages have no battle id, and come from this source.
    Source(Option<Arc<str>>),
}

impl BattleGrouping {
    pub fn new(games: &Games) -> Self {
        Self { games: games.clone(), last_records: HashMap::default(), unfinished: HashMap::default() }
    }

    /// Takes note of a record in the first pass.
    pub fn survey(&mut self, record: &Record) {
        if let Some(key) = self.key_of(record.battle.clone(), record) {
            self.last_records.insert(key, record.id);
        }
    }

    /// Takes a record in the second pass. If it is the last of its battle id, returns all the messages with that id.
    pub fn add(&mut self, record: Record) -> Option<Vec<Record>> {
        self.add_as(record.battle.clone(), record)
    }

    /// Does as [`Self::add`] for a record that has been scrubbed since the first pass, where it had `battle_id`.
    pub fn add_as(&mut self, battle_id: Option<String>, record: Record) -> Option<Vec<Record>> {
        let key = self.key_of(battle_id, &record)?;
        let is_last = self.last_records.get(&key) == Some(&record.id);
        self.unfinished.entry(key.clone()).or_default().push(record);
        if is_last { self.unfinished.remove(&key) } else { None }
    }

    fn key_of(&self, battle_id: Option<String>, record: &Record) -> Option<BattleKey> {
        if !present::is_battle_message(&self.games, record) {
            return None;
        }
        Some(battle_id.map_or_else(|| BattleKey::Source(record.session.clone()), BattleKey::Id))
    }
}
