//! One player's half of the board: the cards in their zones, and the leader's counters.

use super::{card::Card, event::Change};
use crate::games::shadowverse::result_and_state_codes::{CEMETERY, DECK, FIELD, HAND};

const STARTING_LIFE: i64 = 20;
const USUAL_DECK_SIZE: i64 = 40;
const MAX_PP: i64 = 10;

/// The evolution points of the player who goes first, and of the other.
pub(super) const STARTING_EVOLUTION_POINTS: [i64; 2] = [2, 3];

/// The most cards of one player that are tracked. A long battle has about a hundred.
const MAX_CARDS: usize = 256;

/// Cards that move during the battle come after those of the opening hand, which are ordered by their positions.
const FIRST_ARRIVAL: i64 = 1 << 32;

/// How sure a counter is. No message states life or evolution points, but the totals of a `battleCode` include them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Certainty {
    /// It rests on the rules of the game, and no `battleCode` has borne it out yet.
    #[default]
    Assumed,
    /// The last `battleCode` agreed with it, and messages have stated each change since.
    Confirmed,
    /// It was worked out from a `battleCode`, so later ones cannot confirm it.
    Derived,
}

/// One player's cards and counters. The counters mean something only if [`Self::is_dealt`].
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Side {
    pub(crate) cards: Vec<Card>,
    /// Whether the opening hand was seen, so that the counters are followed from the battle's start.
    pub(crate) is_dealt: bool,
    pub(crate) life: i64,
    pub(crate) life_certainty: Certainty,
    pub(crate) max_pp: i64,
    /// The PP that known costs and effects have used in this player's latest turn.
    pub(crate) spent_pp: i64,
    /// The cards that were played in that turn at a cost which no message has given.
    pub(crate) unpaid_cards: Vec<i64>,
    /// The evolution points at the start, or `None` until it is known who goes first.
    pub(super) starting_evolution_points: Option<i64>,
    spent_evolution_points: i64,
    pub(crate) evolution_certainty: Certainty,
    /// The number of cards in the deck at the start, if a message gave it.
    pub(crate) stated_deck_size: Option<i64>,
    cards_out_of_deck: i64,
    /// The cemetery's count in the game, which effects can raise and spend without moving a card.
    pub(crate) cemetery: i64,
    moves: i64,
}

impl Default for Side {
    fn default() -> Self {
        Self {
            cards: Vec::new(),
            is_dealt: false,
            life: STARTING_LIFE,
            life_certainty: Certainty::Assumed,
            max_pp: 0,
            spent_pp: 0,
            unpaid_cards: Vec::new(),
            starting_evolution_points: None,
            spent_evolution_points: 0,
            evolution_certainty: Certainty::Assumed,
            stated_deck_size: None,
            cards_out_of_deck: 0,
            cemetery: 0,
            moves: 0,
        }
    }
}

impl Side {
    pub(crate) fn card(&self, index: i64) -> Option<&Card> {
        self.cards.iter().find(|card| card.index == index)
    }

    /// Returns the known cards of a zone, in the order in which they came to it.
    pub(crate) fn cards_in(&self, zone: i64) -> Vec<&Card> {
        let mut cards: Vec<&Card> = self.cards.iter().filter(|card| card.zone == Some(zone)).collect();
        cards.sort_by_key(|card| (card.arrival, card.index));
        cards
    }

    pub(crate) fn deck_size(&self) -> i64 {
        self.stated_deck_size.unwrap_or(USUAL_DECK_SIZE) - self.cards_out_of_deck
    }

    /// Returns the evolution points that are left, or `None` until it is known who goes first.
    pub(crate) fn evolution_points(&self) -> Option<i64> {
        Some(self.starting_evolution_points? - self.spent_evolution_points)
    }

    /// Returns the first of the side's three sums in a `battleCode`.
    pub(crate) fn totals_sum(&self) -> i64 {
        let evolution_points = self.starting_evolution_points.unwrap_or_default() - self.spent_evolution_points;
        self.life + 2 * self.cemetery + 3 * self.deck_size() + 4 * evolution_points + 5 * self.max_pp
    }

    /// Returns the second of the side's three sums in a `battleCode`.
    pub(crate) fn hand_sum(&self) -> i64 {
        self.cards_in(HAND).iter().zip(1..).map(|(card, position)| position * card.index).sum()
    }

    /// Holds the counters against the totals and hand sums that a client gave for this side, and corrects them.
    pub(crate) fn reconcile(&mut self, totals_sum: i64, hand_sum: i64, stated_cemetery: Option<i64>) {
        // With another hand, the sums are those of another board, as after a desync.
        if !self.is_dealt || self.starting_evolution_points.is_none() || hand_sum != self.hand_sum() {
            self.life_certainty.doubt();
            self.evolution_certainty.doubt();
            return;
        }

        self.cemetery = stated_cemetery.unwrap_or(self.cemetery);
        match i16::try_from(totals_sum.saturating_sub(self.totals_sum())) {
            Ok(0) => {
                self.life_certainty.confirm();
                self.evolution_certainty.confirm();
            }
            // Of the totals, life is what most often changes without an order.
            Ok(difference) => {
                self.life += i64::from(difference);
                self.life_certainty = Certainty::Derived;
                self.evolution_certainty.doubt();
            }
            Err(_) => self.life_certainty.doubt(),
        }
    }

    /// Returns the card with this index, and adds it if it is new. Returns `None` if there are too many cards.
    pub(super) fn card_mut(&mut self, index: i64) -> Option<&mut Card> {
        let position = self.cards.iter().position(|card| card.index == index).unwrap_or(self.cards.len());
        if position == self.cards.len() && position < MAX_CARDS {
            self.cards.push(Card { index, ..Card::default() });
        }
        self.cards.get_mut(position)
    }

    pub(super) fn change_leader(&mut self, change: Change) {
        match change {
            Change::SetDeckSize(size) => self.stated_deck_size = Some(size),
            Change::StartTurn => {
                self.spent_pp = 0;
                self.unpaid_cards.clear();
            }
            Change::SpendEvolutionPoint => {
                self.spent_evolution_points += 1;
                self.evolution_certainty.doubt();
            }
            Change::Engage => self.life_certainty.doubt(),
            Change::AlterLife(alteration) => self.life = alteration.apply(Some(self.life)).unwrap_or(self.life),
            Change::AddMaxPp(amount) => self.max_pp = (self.max_pp + amount).clamp(0, MAX_PP),
            Change::AddPp(amount) => self.spent_pp -= amount,
            _ => {}
        }
    }

    /// Applies a change to all of a card but its id.
    pub(super) fn change_card(&mut self, index: i64, change: Change) {
        let Some(card) = self.card_mut(index) else { return };
        match change {
            Change::StartInDeck => card.zone = card.zone.or(Some(DECK)),
            Change::Deal(position) => self.deal(index, position),
            Change::Move { from, to } => self.move_card(index, from, to),
            Change::Price(cost) => {
                card.cost = Some(cost);
                self.pay(index, cost);
            }
            Change::Play => {
                let cost = card.cost;
                self.unpaid_cards.retain(|&unpaid| unpaid != index);
                self.unpaid_cards.push(index);
                if let Some(cost) = cost {
                    self.pay(index, cost);
                }
            }
            Change::Transform(_) => {
                card.cost = None;
                card.is_evolved = false;
            }
            Change::Evolve => card.is_evolved = true,
            Change::Engage => card.engagements += 1,
            Change::AlterSpellboost(alteration) => {
                card.spellboost = alteration.apply(Some(card.spellboost)).unwrap_or(card.spellboost);
            }
            Change::AlterCost(alteration) => {
                card.cost = alteration.apply(card.cost).map(|cost| cost.max(0));
                card.is_cost_altered = true;
            }
            _ => {}
        }
    }

    /// Charges `cost` for a card, if it was played and is not paid for yet.
    fn pay(&mut self, index: i64, cost: i64) {
        if let Some(position) = self.unpaid_cards.iter().position(|&unpaid| unpaid == index) {
            self.unpaid_cards.remove(position);
            self.spent_pp += cost;
        }
    }

    /// Puts a card at `position` of the opening hand. The card that was there goes back to the deck.
    fn deal(&mut self, index: i64, position: i64) {
        self.is_dealt = true;
        let replaced = self.cards.iter().find(|card| card.zone == Some(HAND) && card.arrival == position);
        if let Some(replaced) = replaced.map(|card| card.index) {
            self.set_zone(replaced, None, DECK, 0);
        }
        self.set_zone(index, Some(DECK), HAND, position);
    }

    fn move_card(&mut self, index: i64, from: Option<i64>, to: i64) {
        // A push and its echo may both tell of one move.
        if self.card(index).is_some_and(|card| card.zone == Some(to)) {
            return;
        }
        self.moves += 1;
        self.set_zone(index, from, to, FIRST_ARRIVAL + self.moves);

        // The clients now deal the deck's indices afresh, so nobody knows which card each stands for.
        if to == DECK {
            for card in self.cards.iter_mut().filter(|card| card.zone == Some(DECK)) {
                *card = Card { index: card.index, zone: card.zone, ..Card::default() };
            }
        }
    }

    /// Puts a card in the zone `to`. `from` counts only for a card whose zone was not known.
    fn set_zone(&mut self, index: i64, from: Option<i64>, to: i64, arrival: i64) {
        let Some(card) = self.card_mut(index) else { return };
        let from = card.zone.or(from);
        if from == Some(FIELD) {
            // A card that leaves the field loses all that was done to it.
            *card = Card { index, ids: card.ids, identified_by: card.identified_by, ..Card::default() };
        }
        card.zone = Some(to);
        card.arrival = arrival;

        self.cards_out_of_deck += i64::from(from == Some(DECK)) - i64::from(to == DECK);
        self.cemetery += i64::from(to == CEMETERY) - i64::from(from == Some(CEMETERY));
    }
}

impl Certainty {
    fn confirm(&mut self) {
        if *self == Self::Assumed {
            *self = Self::Confirmed;
        }
    }

    fn doubt(&mut self) {
        if *self == Self::Confirmed {
            *self = Self::Assumed;
        }
    }
}
