//! Reads what a battle message says about the board, as a list of events.

use super::{
    card_fields::{array_field, cards_named_by, integer_field, owner_side, targets},
    event::{Alteration, BoardEvent, CardKey, Change},
    message_with_side::{ActionSource, SidedMessage, other_side},
};
use crate::{
    games::shadowverse::{
        battle_node::DEAL_MESSAGES,
        play_action_type::{Action, ActionKind},
    },
    model::{Dir, JsonRef, RecordId},
};

/// The card ids that a client is given in place of a card that it may not see.
pub(crate) const PLACEHOLDER_CARD_IDS: [i64; 2] = [100_011_010, 100_111_010];

/// The most events that are read from one message. The largest real one, `Matched`, has under a hundred.
const MAX_EVENTS: usize = 512;

/// What one message says about the board.
#[derive(Clone)]
pub(crate) struct BoardMessage {
    pub(crate) record: RecordId,
    /// The side whose connection carried the message.
    pub(crate) side: usize,
    pub(crate) source: Option<ActionSource>,
    /// The move of a `PlayActions` or of its `Echo`, and the card that it is made with.
    pub(crate) action: Option<(Action, CardKey)>,
    /// Whether the message has an `orderList`, which says how the cards move.
    pub(crate) has_orders: bool,
    pub(crate) events: Vec<BoardEvent>,
}

impl BoardMessage {
    pub(crate) fn parse(message: SidedMessage) -> Self {
        let body = message.record.node();
        let orders = body.get("orderList");
        let mut reader = MessageReader { message, body, events: Vec::new() };
        let mut action = None;

        if message.action_source().is_some() {
            let played = integer_field(body, "playIdx").map(|index| CardKey { side: message.acting_side(), index });
            action = integer_field(body, "type").and_then(Action::from_code).zip(played);
            reader.read_known_cards(played);
            // An echo always follows a push, which has told of the action itself.
            if message.action_source() != Some(ActionSource::Echoed) {
                reader.read_action(action);
            }
            match orders {
                Some(orders) => reader.read_orders(orders),
                None => reader.read_moves_without_orders(),
            }
            reader.read_unseen_ids();
        } else if message.record.dir == Dir::Down {
            reader.read_opening();
        }

        Self {
            record: message.record.id,
            side: message.side,
            source: message.action_source(),
            action,
            has_orders: orders.is_some(),
            events: reader.events,
        }
    }

    /// Returns the side whose action the message reports.
    pub(crate) fn acting_side(&self) -> usize {
        ActionSource::acting_side(self.source, self.side)
    }

    /// Returns the same message with the two sides' numbers exchanged.
    pub(crate) fn with_sides_swapped(&self) -> Self {
        let swap = |card: CardKey| CardKey { side: other_side(card.side), ..card };
        Self {
            side: other_side(self.side),
            action: self.action.map(|(action, card)| (action, swap(card))),
            events: self.events.iter().map(|event| BoardEvent { card: swap(event.card), ..*event }).collect(),
            ..*self
        }
    }

    /// Returns the id by which the message itself names a card, before anything that the card becomes in it.
    pub(crate) fn named_id(&self, card: CardKey) -> Option<i64> {
        let mut changes = self.changes_to(card).filter(|change| !matches!(change, Change::Transform(_)));
        changes.find_map(Change::card_id)
    }

    pub(crate) fn changes_to(&self, card: CardKey) -> impl Iterator<Item = Change> {
        self.events.iter().filter(move |event| event.card == card).map(|event| event.change)
    }
}

struct MessageReader<'a> {
    message: SidedMessage<'a>,
    body: JsonRef<'a>,
    events: Vec<BoardEvent>,
}

impl MessageReader<'_> {
    fn add(&mut self, card: CardKey, change: Change) {
        if self.events.len() < MAX_EVENTS {
            self.events.push(BoardEvent { card, change });
        }
    }

    fn add_to_each(&mut self, cards: &[CardKey], change: Change) {
        for &card in cards {
            self.add(card, change);
        }
    }

    fn read_opening(&mut self) {
        let side = self.message.side;
        match self.message.name() {
            "Matched" => self.read_decks(),
            "BattleStart" => match integer_field(self.body, "turnState") {
                Some(0) => self.add(CardKey::leader(side), Change::GoFirst),
                Some(1) => self.add(CardKey::leader(other_side(side)), Change::GoFirst),
                _ => {}
            },
            name if DEAL_MESSAGES.contains(&name) => self.read_dealt_cards(),
            _ => {}
        }
    }

    fn read_decks(&mut self) {
        let side = self.message.side;
        let mut deck_size = 0;
        for entry in array_field(self.body, "selfDeck") {
            if let Some(card) = indexed_card(entry, side)
                && let Some(id) = integer_field(entry, "cardId")
            {
                self.add(card, Change::Identify(id));
                self.add(card, Change::StartInDeck);
                deck_size += 1;
            }
        }
        if deck_size > 0 {
            self.add(CardKey::leader(side), Change::SetDeckSize(deck_size));
        }
        if let Some(size) = self.body.get("oppoInfo").and_then(|info| integer_field(info, "oppoDeckCount")) {
            self.add(CardKey::leader(other_side(side)), Change::SetDeckSize(size));
        }
    }

    fn read_dealt_cards(&mut self) {
        let side = self.message.side;
        let own = array_field(self.body, "self").map(|entry| (side, entry));
        let opponents = array_field(self.body, "oppo").map(|entry| (other_side(side), entry));
        let mixed = array_field(self.body, "cards").map(|entry| (owner_side(entry, side), entry));

        for (owner, entry) in own.chain(opponents).chain(mixed) {
            let Some(card) = indexed_card(entry, owner) else { continue };
            if let Some(id) = integer_field(entry, "cardId")
                && (owner == side || !PLACEHOLDER_CARD_IDS.contains(&id))
            {
                self.add(card, Change::Mention(id));
            }
            if let Some(position) = integer_field(entry, "pos") {
                self.add(card, Change::Deal(position));
            }
        }
    }

    /// Returns the cards of `knownList`, with their entries. The server adds that list, so its `isSelf` means the
    /// recipient.
    fn known_cards(&self) -> Vec<(CardKey, KnownEntry)> {
        let entries = array_field(self.body, "knownList");
        let cards = entries.filter_map(|entry| {
            let card = indexed_card(entry, owner_side(entry, self.message.side))?;
            let [id, cost, zone] = ["cardId", "cost", "to"].map(|key| integer_field(entry, key));
            Some((card, KnownEntry { id, cost, zone }))
        });
        cards.collect()
    }

    fn read_known_cards(&mut self, played: Option<CardKey>) {
        for (card, entry) in self.known_cards() {
            if let Some(id) = entry.id
                && (Some(card) == played || !PLACEHOLDER_CARD_IDS.contains(&id))
            {
                self.add(card, Change::Reveal(id));
            }
            if let Some(cost) = entry.cost {
                self.add(card, Change::Price(cost));
            }
        }

        // A card that accelerates or crystallizes is named by what it was before.
        if let Some(card) = played
            && let Some(id) = array_field(self.body, "keyAction").find_map(|action| integer_field(action, "cardId"))
        {
            self.add(card, Change::Mention(id));
        }
    }

    fn read_action(&mut self, action: Option<(Action, CardKey)>) {
        let leader = CardKey::leader(self.message.acting_side());
        if self.message.name() == "TurnStart" {
            self.add(leader, Change::StartTurn);
        }

        let Some((action, card)) = action else { return };
        let targets = targets(self.message);
        match action.kind {
            ActionKind::Play => self.add(card, Change::Play),
            ActionKind::Evolve => {
                self.add(leader, Change::SpendEvolutionPoint);
                self.add(card, Change::Evolve);
            }
            // A leader does not strike back.
            ActionKind::Attack if targets.iter().all(|target| target.is_leader()) => {}
            ActionKind::Attack => self.add(card, Change::Engage),
            ActionKind::Fusion => {}
        }
        self.add_to_each(&targets, Change::Engage);
    }

    /// Reads where the cards of `knownList` and `uList` went, which is all that a push without orders says.
    fn read_moves_without_orders(&mut self) {
        for (card, entry) in self.known_cards() {
            if let Some(to) = entry.zone {
                self.add(card, Change::Move { from: None, to });
            }
        }
        for entry in array_field(self.body, "uList") {
            self.read_move(entry, &cards_named_by(self.message, entry, "idxList"));
        }
    }

    /// Reads the ids in `uList`, which lists the cards that moved out of the opponent's sight.
    fn read_unseen_ids(&mut self) {
        for entry in array_field(self.body, "uList") {
            if let Some(id) = integer_field(entry, "cardId").filter(|&id| id > 0) {
                self.add_to_each(&cards_named_by(self.message, entry, "idxList"), Change::Mention(id));
            }
        }
    }

    fn read_orders(&mut self, orders: JsonRef) {
        let mut unseen_moves = array_field(self.body, "uList");
        for (kind, order) in orders.items().flat_map(JsonRef::entries) {
            if kind == "trigger" {
                continue;
            }
            let cards = cards_named_by(self.message, order, "idx");
            match &*kind {
                // The order names a group in place of cards, and `uList` says which cards those were.
                "move" if cards.is_empty() => {
                    let zones = |entry| ["from", "to"].map(|key| integer_field(entry, key));
                    if let Some(entry) = unseen_moves.find(|&entry| zones(entry) == zones(order)) {
                        self.read_move(order, &cards_named_by(self.message, entry, "idxList"));
                    }
                }
                "move" => self.read_move(order, &cards),
                "add" => self.read_token(order, &cards),
                "metamorphose" => {
                    if let Some(id) = order.get("after").and_then(|after| integer_field(after, "cardId")) {
                        self.add_to_each(&cards, Change::Transform(id));
                    }
                }
                "evolution" => self.add_to_each(&cards, Change::Evolve),
                "alter" => self.read_alterations(order, &cards),
                "playerParam" => self.read_counters(order),
                _ => {}
            }
        }
    }

    fn read_move(&mut self, order: JsonRef, cards: &[CardKey]) {
        if let Some(to) = integer_field(order, "to") {
            self.add_to_each(cards, Change::Move { from: integer_field(order, "from"), to });
        }
    }

    fn read_token(&mut self, order: JsonRef, cards: &[CardKey]) {
        let Some(token) = order.get("card") else { return };
        if let Some(id) = integer_field(token, "cardId") {
            // The echoing client cannot see the card, and sends a placeholder.
            let is_hidden =
                self.message.action_source() == Some(ActionSource::Echoed) && PLACEHOLDER_CARD_IDS.contains(&id);
            if !is_hidden {
                self.add_to_each(cards, Change::Identify(id));
            }
        } else if let Some(index) = integer_field(token, "baseIdx") {
            self.add_to_each(cards, Change::CopyFrom(index));
        }
    }

    fn read_alterations(&mut self, order: JsonRef, cards: &[CardKey]) {
        if let Some(alteration) = parse_alteration(order, "spellboost") {
            self.add_to_each(cards, Change::AlterSpellboost(alteration));
        }
        if let Some(alteration) = parse_alteration(order, "cost") {
            self.add_to_each(cards, Change::AlterCost(alteration));
        }
    }

    fn read_counters(&mut self, order: JsonRef) {
        let leader = CardKey::leader(owner_side(order, self.message.author_side()));
        for (key, _) in order.entries().take(MAX_EVENTS) {
            let Some(amount) = integer_field(order, &key) else { continue };
            let change = match &*key {
                "set" => Change::AlterLife(Alteration::Set(amount)),
                _ if amount == 0 => continue,
                "damage" => Change::AlterLife(Alteration::Add(-amount)),
                "heal" => Change::AlterLife(Alteration::Add(amount)),
                "maxPP" => Change::AddMaxPp(amount),
                "addPP" => Change::AddPp(amount),
                "usePP" => Change::AddPp(-amount),
                _ => continue,
            };
            self.add(leader, change);
        }
    }
}

/// What an entry of `knownList` says of its card.
struct KnownEntry {
    id: Option<i64>,
    cost: Option<i64>,
    zone: Option<i64>,
}

fn indexed_card(entry: JsonRef, side: usize) -> Option<CardKey> {
    Some(CardKey { side, index: integer_field(entry, "idx")? })
}

/// Parses a field of an `alter` order: `a1` adds 1, and `s0` sets to 0. Returns `None` if the order lacks the field.
fn parse_alteration(order: JsonRef, field: &str) -> Option<Alteration> {
    let text = order.get(field)?.as_str()?;
    let is_undone = order.get("type").and_then(JsonRef::as_str).is_some_and(|kind| kind == "del");
    let amount = |prefix: char| text.strip_prefix(prefix)?.parse::<i32>().ok().map(i64::from);
    Some(match (amount('a'), amount('s')) {
        _ if is_undone => Alteration::Unknown,
        (Some(added), _) => Alteration::Add(added),
        (_, Some(value)) => Alteration::Set(value),
        _ => Alteration::Unknown,
    })
}
