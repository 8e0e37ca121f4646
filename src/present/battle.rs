//! A battle as its game tells it, for the battle view and `shadowtap battle`.

use std::{collections::BTreeMap, ops::Range};

use crate::model::{Dir, RecordId};

/// By card id.
pub type CardNames = foldhash::HashMap<i64, String>;

/// What the two sides are called for short.
pub const SIDE_LABELS: [&str; 2] = ["P1", "P2"];

#[derive(Clone, Debug, Default)]
pub struct Battle {
    pub id: Option<String>,
    pub players: [String; 2],
    /// What the game calls a message's two sequence numbers.
    pub counters: [&'static str; 2],
    /// In the order of their turns.
    pub steps: Vec<BattleStep>,
    pub turns: Vec<Turn>,
}

#[derive(Clone, Debug)]
pub struct Turn {
    pub title: String,
    /// Never empty.
    pub steps: Range<usize>,
}

/// One message.
#[derive(Clone, Debug)]
pub struct BattleStep {
    pub record: RecordId,
    /// Whose connection it was on.
    pub side: usize,
    pub dir: Dir,
    pub name: String,
    pub counters: [Option<i64>; 2],
    /// A line for each thing that happens.
    pub description: Vec<String>,
    /// It relays, echoes or is the gesture for what another message tells.
    pub is_repeat: bool,
    /// The cards that it moves or reveals.
    pub cards: Vec<TrackedCard>,
}

#[derive(Clone, Debug)]
pub struct TrackedCard {
    pub side: usize,
    pub index: i64,
    /// With its id or name, once that is known.
    pub label: String,
    /// Its place among the zones, and its name.
    pub zone: (usize, &'static str),
}

impl Battle {
    pub fn title(&self) -> String {
        let id = self.id.as_ref().map(|id| format!(" {id}")).unwrap_or_default();
        format!("Battle{id}: {} {} against {} {}", SIDE_LABELS[0], self.players[0], SIDE_LABELS[1], self.players[1])
    }

    /// Each zone with one side's known cards in it, just after that moment.
    pub fn cards_at(&self, moment: usize, side: usize) -> Vec<(&'static str, Vec<&str>)> {
        let changes = self.steps[..=moment].iter().flat_map(|moment| &moment.cards).filter(|card| card.side == side);
        let mut latest = BTreeMap::new();
        latest.extend(changes.map(|card| (card.index, card)));
        let mut zones: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        latest.into_values().for_each(|card| zones.entry(card.zone).or_default().push(&card.label));
        zones.into_iter().map(|((_, name), cards)| (name, cards)).collect()
    }
}

impl BattleStep {
    pub fn sender_label(&self) -> String {
        format!("{} {}", SIDE_LABELS[self.side], self.dir.arrow())
    }

    /// In two columns of that width, each with a space after it.
    pub fn counter_columns(&self, width: usize) -> String {
        self.counters
            .map(|count| format!("{:>width$} ", count.map(|count| count.to_string()).unwrap_or_default()))
            .concat()
    }
}
