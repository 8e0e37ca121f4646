//! Describes the tracked board for display: each side's counters and zones, and which of them are only inferred.

use std::sync::Arc;

use crate::{
    games::shadowverse::{
        board::{Board, Card, Certainty, Side},
        result_and_state_codes::{CEMETERY, DECK, FIELD, HAND, NOWHERE},
        value_explanations::ZONES,
    },
    present::{
        battle::CardNames,
        board::{BoardCard, Counter, SideBoard, Zone},
    },
};

/// The zones that are shown even when they are empty.
const MAIN_ZONES: [i64; 4] = [FIELD, HAND, CEMETERY, DECK];

/// Describes a board after each message, and reuses what has not changed since the message before.
pub(super) struct BoardViews<'a> {
    names: &'a CardNames,
    /// By side, whether the recording says how that player's actions move the cards.
    are_moves_known: [bool; 2],
    latest: [Option<(Side, Arc<SideBoard>)>; 2],
}

impl<'a> BoardViews<'a> {
    pub(super) fn new(names: &'a CardNames, are_moves_known: [bool; 2]) -> Self {
        Self { names, are_moves_known, latest: [None, None] }
    }

    pub(super) fn of(&mut self, board: &Board) -> [Arc<SideBoard>; 2] {
        [0, 1].map(|owner| {
            let side = &board.sides[owner];
            let earlier = match &self.latest[owner] {
                Some((latest, view)) if latest == side => return view.clone(),
                Some((_, view)) => view.zones.as_slice(),
                None => &[],
            };
            let share = |zone: Zone| earlier.iter().find(|known| ***known == zone).cloned().unwrap_or(Arc::new(zone));
            let zones = self.zones(side, owner).into_iter().map(share).collect();
            let view = Arc::new(SideBoard { counters: counters(side, self.are_moves_known[owner]), zones });
            self.latest[owner] = Some((side.clone(), view.clone()));
            view
        })
    }

    fn zones(&self, side: &Side, owner: usize) -> Vec<Zone> {
        let is_followed = side.is_dealt && self.are_moves_known[owner];
        let mut zones = Vec::new();
        for (code, name) in ZONES {
            let mut cards = side.cards_in(code);
            if code == NOWHERE || (cards.is_empty() && !MAIN_ZONES.contains(&code)) {
                continue;
            }

            let size = match code {
                DECK | CEMETERY if !side.is_dealt => unknown(name),
                DECK => counter(name, side.deck_size(), !is_followed || side.stated_deck_size.is_none()),
                CEMETERY => counter(name, side.cemetery, !is_followed),
                _ => counter(name, cards.len(), !is_followed),
            };
            if code == DECK {
                cards.sort_by_key(|card| card.index);
            }
            let cards = cards.into_iter().map(|card| self.describe_card(card, owner)).collect();
            zones.push(Zone { size, is_in_play: matches!(code, FIELD | HAND), cards });
        }
        zones
    }

    fn describe_card(&self, card: &Card, owner: usize) -> BoardCard {
        let mut notes = Vec::new();
        match (card.zone, card.cost) {
            (Some(HAND | FIELD), Some(cost)) => notes.push(format!("cost {cost}")),
            (Some(HAND), None) if card.is_cost_altered => notes.push("cost changed".into()),
            _ => {}
        }
        if card.zone == Some(HAND) && card.spellboost > 0 {
            notes.push(format!("boost {}", card.spellboost));
        }
        if card.is_evolved {
            notes.push("evolved".into());
        }
        BoardCard { index: card.index, name: card.id_for(owner).map(|id| card_name(id, self.names)), notes }
    }
}

/// Returns a side's life, PP and evolution points.
fn counters(side: &Side, are_moves_known: bool) -> Vec<Counter> {
    if !side.is_dealt {
        return ["life", "PP", "EP"].map(unknown).into();
    }
    // No message states the PP that are left. They follow from the costs, unless one of those is not known.
    let pp = if !are_moves_known {
        unknown("PP")
    } else if side.unpaid_cards.is_empty() {
        let left = (side.max_pp - side.spent_pp).clamp(0, side.max_pp);
        counter("PP", format!("{left}/{}", side.max_pp), left != side.max_pp)
    } else {
        counter("PP", format!("?/{}", side.max_pp), false)
    };
    let evolution_points = match side.evolution_points() {
        Some(points) => counter("EP", points, side.evolution_certainty != Certainty::Confirmed),
        None => unknown("EP"),
    };
    vec![counter("life", side.life, side.life_certainty != Certainty::Confirmed), pp, evolution_points]
}

fn counter(name: &'static str, value: impl ToString, is_inferred: bool) -> Counter {
    Counter { name, value: value.to_string(), is_inferred }
}

fn unknown(name: &'static str) -> Counter {
    counter(name, "?", false)
}

/// Returns a card's name, or its id as text if `names` lacks it. An animated card's id is the plain card's plus one.
pub(super) fn card_name(id: i64, names: &CardNames) -> String {
    let plain_id = id - id % 10;
    match names.get(&id).or_else(|| names.get(&plain_id)) {
        Some(name) => name.clone(),
        None => id.to_string(),
    }
}
