//! Says in words what an action did, and which card a client has where it should not be because it missed that.

use super::{mismatched_turn_evidence::DisputedTurn, missed_change_search::affects_sums};
use crate::games::shadowverse::{
    board::{Alteration, Board, BoardEvent, BoardMessage, CardKey, Change, other_side},
    result_and_state_codes::{BANISHED, CEMETERY, DECK, FIELD, HAND},
    value_explanations::zone_name,
};

/// Words the facts about one action of a disputed turn.
pub(super) struct ActionWording<'a> {
    pub(super) turn: &'a DisputedTurn,
    pub(super) action: &'a BoardMessage,
    /// The acting client's board just before the action.
    pub(super) board: &'a Board,
    /// What the finding calls each side's player.
    pub(super) players: [&'static str; 2],
}

impl ActionWording<'_> {
    /// Describes the action, such as "P1 plays #8 (100311010)".
    pub(super) fn describe_action(&self) -> String {
        let actor = self.action.acting_side();
        let deed = match self.action.action {
            Some((action, card)) => action.describe(&self.card_label(card), ""),
            None if self.action.events.iter().any(|event| event.change == Change::StartTurn) => {
                "starts the turn".into()
            }
            None => "resolves effects".into(),
        };
        format!("{} {deed}", self.players[actor])
    }

    /// Says what the other client has wrong if it left out `events`, such as "P2 still has #36, which #59 destroyed".
    pub(super) fn describe_omission(&self, events: &[BoardEvent]) -> String {
        let played = self.action.action.map(|(_, card)| card);
        let effective = events.iter().filter(|event| affects_sums(event));
        let Some(principal) = effective.clone().min_by_key(|event| match event.change {
            Change::Move { .. } if Some(event.card) == played => 0,
            Change::Move { .. } => 1,
            Change::Engage => 3,
            _ => 2,
        }) else {
            return format!("{} did not apply #{}", self.watcher(), self.action.record);
        };

        let alike =
            effective.filter(|event| event.change == principal.change && event.card.side == principal.card.side);
        let mut labels: Vec<String> = alike.map(|event| self.card_label(event.card)).collect();
        labels.dedup();
        self.describe_effect(principal, &labels.join(" and "))
    }

    /// Returns a card's index and id, such as "#8 (100311010)".
    pub(super) fn card_label(&self, card: CardKey) -> String {
        match self.action.named_id(card).or_else(|| self.turn.card_id(self.board, card)) {
            Some(id) => format!("#{} ({id})", card.index),
            None => format!("#{}", card.index),
        }
    }

    fn watcher(&self) -> &'static str {
        self.players[other_side(self.action.acting_side())]
    }

    fn describe_effect(&self, event: &BoardEvent, labels: &str) -> String {
        let watcher = self.watcher();
        let record = self.action.record;
        let actor = self.action.acting_side();
        let is_actors = event.card.side == actor;
        let owner = if is_actors { format!("{}'s", self.players[actor]) } else { "its own".into() };
        let cards = if is_actors { format!("{owner} {labels}") } else { labels.into() };

        match event.change {
            Change::Move { from, to } => {
                let from = self.board.card(event.card).and_then(|card| card.zone).or(from);
                let (state, deed) = describe_move(&cards, from, to, self.action.changes_to(event.card));
                format!("{watcher} {state}, which #{record} {deed}")
            }
            Change::Transform(id) => format!("{watcher} still has {cards}, which #{record} turned into {id}"),
            Change::Evolve => format!("{watcher} has {cards} unevolved, which #{record} evolved"),
            Change::AlterLife(Alteration::Add(gain)) if gain < 0 => {
                format!("{watcher} has {owner} life {} too high, which is the damage that #{record} dealt", -gain)
            }
            Change::AlterLife(Alteration::Add(gain)) => {
                format!("{watcher} has {owner} life {gain} too low, which is what #{record} restored")
            }
            Change::AlterLife(_) => format!("{watcher} still has {owner} old life, which #{record} set anew"),
            Change::AddMaxPp(_) => format!("{watcher} still has {owner} old max PP, which #{record} changed"),
            _ => format!("{watcher} has another attack or life for {cards}, which #{record} damaged or changed"),
        }
    }
}

/// Returns where a client that missed a move has the `cards`, and what the move did to them.
fn describe_move(
    cards: &str,
    from: Option<i64>,
    to: i64,
    mut changes: impl Iterator<Item = Change>,
) -> (String, String) {
    let is_played = changes.any(|change| change == Change::Play);
    let deed = match (from, to) {
        (Some(HAND), _) if is_played => "played".into(),
        (Some(FIELD), CEMETERY) => "destroyed".into(),
        (Some(HAND), CEMETERY) => "discarded".into(),
        (Some(FIELD), HAND) => "returned to the hand".into(),
        (Some(DECK), HAND) => "drew".into(),
        (_, HAND) => "added to the hand".into(),
        (_, FIELD) => "summoned".into(),
        (_, BANISHED) => "banished".into(),
        _ => format!("moved to the {}", zone_name(to)),
    };
    let state = match from {
        Some(FIELD) if to != HAND => format!("still has {cards}"),
        Some(FIELD) => format!("still has {cards} on the field"),
        Some(zone @ (HAND | DECK | CEMETERY)) => format!("still has {cards} in the {}", zone_name(zone)),
        _ => format!("lacks {cards}"),
    };
    (state, deed)
}
