//! What is known of each card of both sides.

use foldhash::HashMap;

use super::explain::ZONES;
use crate::{
    games::shadowverse::codes::{DECK, HAND},
    present::battle::{CardNames, TrackedCard},
};

/// A side and an index. Each side numbers its own cards.
pub(super) type Key = (usize, i64);

#[derive(Default)]
pub(super) struct Table {
    cards: HashMap<Key, Known>,
    /// The card at each place of the opening hands.
    dealt: HashMap<(usize, i64), i64>,
    changed: Vec<Key>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Known {
    id: Option<i64>,
    zone: Option<i64>,
}

impl Table {
    fn change(&mut self, key: Key, change: impl FnOnce(&mut Known)) {
        let known = self.cards.entry(key).or_default();
        let before = *known;
        change(known);
        self.changed.extend((*known != before).then_some(key));
    }

    pub(super) fn identify(&mut self, key: Key, id: i64) {
        self.change(key, |known| known.id = Some(id));
    }

    /// Leaves an id that is known already, which may be what the card has become since.
    pub(super) fn reveal(&mut self, key: Key, id: i64) {
        self.change(key, |known| known.id = known.id.or(Some(id)));
    }

    pub(super) fn place(&mut self, key: Key, zone: i64) {
        self.change(key, |known| known.zone = Some(zone));
    }

    /// The card that was at that place of the opening hand goes back to the deck.
    pub(super) fn deal(&mut self, (side, index): Key, position: i64) {
        let swapped = self.dealt.insert((side, position), index);
        let is_dealt = |index| self.dealt.iter().any(|(place, dealt)| place.0 == side && *dealt == index);
        if let Some(swapped) = swapped.filter(|&swapped| !is_dealt(swapped)) {
            self.place((side, swapped), DECK);
        }
        self.place((side, index), HAND);
    }

    /// "#8", with its name or id where that is known.
    pub(super) fn label(&self, key: Key, names: &CardNames) -> String {
        match self.cards.get(&key).and_then(|known| known.id) {
            Some(id) => format!("#{} ({})", key.1, card_name(id, names)),
            None => format!("#{}", key.1),
        }
    }

    pub(super) fn take_changes(&mut self, names: &CardNames) -> Vec<TrackedCard> {
        let card = |(side, index): Key, table: &Self| {
            let zone = table.cards[&(side, index)].zone?;
            let zone = ZONES.iter().enumerate().find(|(_, known)| known.0 == zone).map(|(rank, zone)| (rank, zone.1));
            Some(TrackedCard {
                side,
                index,
                label: table.label((side, index), names),
                zone: zone.unwrap_or((ZONES.len(), "elsewhere")),
            })
        };
        std::mem::take(&mut self.changed).into_iter().filter_map(|key| card(key, self)).collect()
    }
}

/// An animated card's id is its plain one's plus one.
pub(super) fn card_name(id: i64, names: &CardNames) -> String {
    names.get(&id).or_else(|| names.get(&(id - id % 10))).cloned().unwrap_or_else(|| id.to_string())
}
