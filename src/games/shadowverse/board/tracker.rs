//! The board of one battle: applies messages to both sides, and keeps apart what each client knows of each card.

use super::{
    card::Card,
    event::{BoardEvent, CardKey, Change},
    message_to_events::BoardMessage,
    message_with_side::{ActionSource, other_side},
    side::{STARTING_EVOLUTION_POINTS, Side},
};
use crate::model::RecordId;

/// Both players' cards and counters, as far as the messages so far give them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Board {
    pub(crate) sides: [Side; 2],
    has_turn_started: bool,
}

/// How much of a message a [`Board`] applies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tracking {
    All,
    /// Another message reports the same action, so this one only adds to what its own client knows of the cards.
    KnowledgeOnly,
}

/// The id that a card's owner was last given for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct DealtCard {
    pub(crate) id: i64,
    /// The message that gave the id.
    pub(crate) record: RecordId,
}

impl Board {
    /// Applies all of a message.
    pub(crate) fn apply(&mut self, message: &BoardMessage) {
        self.track(message, Tracking::All);
    }

    /// Applies as much of a message as `tracking` says.
    pub(crate) fn track(&mut self, message: &BoardMessage, tracking: Tracking) {
        for &event in &message.events {
            self.apply_event(message, event, tracking);
        }
    }

    /// Applies one of the events of `message`.
    pub(crate) fn apply_event(&mut self, message: &BoardMessage, event: BoardEvent, tracking: Tracking) {
        let BoardEvent { card, change } = event;
        if tracking == Tracking::KnowledgeOnly && !change.is_knowledge() {
            return;
        }

        if card.is_leader() {
            if matches!(change, Change::GoFirst | Change::StartTurn) && !self.has_turn_started {
                self.set_first_side(card.side);
            }
            self.has_turn_started |= change == Change::StartTurn;
            self.sides[card.side].change_leader(change);
            return;
        }

        if change.card_id().is_some() || matches!(change, Change::CopyFrom(_)) {
            self.learn_id(message.side, message.record, event);
            // A push that stands in for its action shows what the acting client knew, but for the server's own list.
            let stands_for_action = message.source == Some(ActionSource::Relayed) && tracking == Tracking::All;
            if stands_for_action && !matches!(change, Change::Reveal(_)) {
                self.learn_id(other_side(message.side), message.record, event);
            }
        }
        if tracking == Tracking::All || matches!(change, Change::Price(_)) {
            self.sides[card.side].change_card(card.index, change);
        }
    }

    pub(crate) fn card(&self, key: CardKey) -> Option<&Card> {
        self.sides[key.side].card(key.index)
    }

    /// Returns the id that a card's owner was last given for it, whatever the opponent was told. Returns `None` for a
    /// card that was still in the deck when another went back into it.
    pub(crate) fn dealt_card(&self, key: CardKey) -> Option<DealtCard> {
        let card = self.card(key)?;
        Some(DealtCard { id: card.ids[key.side]?, record: card.identified_by })
    }

    fn set_first_side(&mut self, side: usize) {
        let [first, second] = STARTING_EVOLUTION_POINTS;
        self.sides[side].starting_evolution_points = Some(first);
        self.sides[other_side(side)].starting_evolution_points = Some(second);
    }

    /// Notes what the client of the side `client` learns from an event about a card's id.
    fn learn_id(&mut self, client: usize, record: RecordId, event: BoardEvent) {
        let is_owner = client == event.card.side;
        let side = &mut self.sides[event.card.side];
        let new_id = match event.change {
            Change::CopyFrom(index) => side.card(index).and_then(|original| original.ids[client]),
            change => change.card_id(),
        };
        let Some(card) = side.card_mut(event.card.index) else { return };

        let keeps_known_id = match event.change {
            Change::Mention(_) => true,
            Change::Reveal(_) => is_owner,
            _ => false,
        };
        if keeps_known_id && card.ids[client].is_some() {
            return;
        }
        card.ids[client] = new_id;
        if is_owner {
            card.identified_by = record;
        }
    }
}
