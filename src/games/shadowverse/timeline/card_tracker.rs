//! Tracks what is known of each card of both players: its card id, and the zone that it is in.

use foldhash::HashMap;

use crate::{
    games::shadowverse::{
        codes::{DECK, HAND},
        explain::ZONES,
    },
    present::battle::{CardNames, TrackedCard, Zone},
};

/// Names one card of a battle. Each side numbers its own cards, and index 0 is its leader.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct CardKey {
    pub(super) side: usize,
    pub(super) index: i64,
}

/// The known state of all the cards of one battle.
#[derive(Default)]
pub(super) struct CardTracker {
    cards: HashMap<CardKey, KnownCard>,
    /// The card in each slot of the opening hands, by side and position.
    opening_hands: HashMap<(usize, i64), CardKey>,
    /// The cards that have changed since [`Self::take_changes`] was last called.
    changed: Vec<CardKey>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct KnownCard {
    id: Option<i64>,
    zone: Option<i64>,
}

impl CardTracker {
    pub(super) fn set_id(&mut self, key: CardKey, id: i64) {
        self.update(key, |card| card.id = Some(id));
    }

    /// Sets a card's id unless one is known already, which may be that of what the card has become since.
    pub(super) fn set_id_if_unknown(&mut self, key: CardKey, id: i64) {
        self.update(key, |card| card.id = card.id.or(Some(id)));
    }

    pub(super) fn move_to(&mut self, key: CardKey, zone: i64) {
        self.update(key, |card| card.zone = Some(zone));
    }

    /// Puts a card at `position` of its side's opening hand. The card that was there goes back to the deck.
    pub(super) fn deal(&mut self, key: CardKey, position: i64) {
        if let Some(replaced) = self.opening_hands.insert((key.side, position), key)
            && !self.opening_hands.values().any(|&dealt| dealt == replaced)
        {
            self.move_to(replaced, DECK);
        }
        self.move_to(key, HAND);
    }

    /// Returns a card's index, such as "#8", followed by its name or id if that is known.
    pub(super) fn label(&self, key: CardKey, names: &CardNames) -> String {
        match self.cards.get(&key).and_then(|card| card.id) {
            Some(id) => format!("#{} ({})", key.index, card_name(id, names)),
            None => format!("#{}", key.index),
        }
    }

    /// Returns the state of each card that has changed since the last call, and whose zone is known.
    pub(super) fn take_changes(&mut self, names: &CardNames) -> Vec<TrackedCard> {
        let mut changes = Vec::new();
        for key in std::mem::take(&mut self.changed) {
            if let Some(code) = self.cards[&key].zone {
                let label = self.label(key, names);
                changes.push(TrackedCard { side: key.side, index: key.index, label, zone: zone_of_code(code) });
            }
        }
        changes
    }

    fn update(&mut self, key: CardKey, change: impl FnOnce(&mut KnownCard)) {
        let card = self.cards.entry(key).or_default();
        let before = *card;
        change(card);
        if *card != before {
            self.changed.push(key);
        }
    }
}

/// Returns a card's name, or its id as text if `names` lacks it. An animated card's id is the plain card's plus one.
pub(super) fn card_name(id: i64, names: &CardNames) -> String {
    let plain_id = id - id % 10;
    match names.get(&id).or_else(|| names.get(&plain_id)) {
        Some(name) => name.clone(),
        None => id.to_string(),
    }
}

fn zone_of_code(code: i64) -> Zone {
    match ZONES.iter().position(|&(known, _)| known == code) {
        Some(order) => Zone { order, name: ZONES[order].1 },
        None => Zone { order: ZONES.len(), name: "elsewhere" },
    }
}
