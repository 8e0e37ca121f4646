//! Describes one battle message in words, a line for each thing that happens, and applies it to the tracked cards.

use super::{
    card_tracker::{CardKey, CardTracker, card_name},
    message::{ActionSource, SidedMessage, other_side},
};
use crate::{
    games::shadowverse::{
        action::{Action, ActionKind},
        battle_node, board_checksum,
        codes::{DECK, HAND, NOWHERE},
        explain::{self, KEY_ACTIONS, ZONES, code_name},
        turn_counter::is_turn_end,
    },
    model::{JsonRef, JsonType, Kind, Record},
    present::battle::CardNames,
};

/// The card ids that a client is given in place of a card that it may not see.
const PLACEHOLDER_CARD_IDS: [i64; 2] = [100_011_010, 100_111_010];

/// The index by which each side names its leader.
const LEADER_INDEX: i64 = 0;

/// The position of the card's index in a `Touch` gesture, just after its `pubSeq`. What the other gestures have
/// there is unpublished.
const TOUCHED_CARD_POSITION: usize = 4;

/// Whether a message moves the tracked cards.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CardMoves {
    Apply,
    /// A more complete message reports the same action, and moves the cards itself.
    Skip,
}

/// Describes one message on its own, in one line. Returns `None` for a record that is no decoded event.
pub(in crate::games::shadowverse) fn summarize_message(record: &Record) -> Option<String> {
    if record.kind != Kind::Event || record.body.json().is_none() {
        return None;
    }
    let message = SidedMessage { record, side: 0 };
    let lines = describe_message(message, &mut CardTracker::default(), &CardNames::default(), CardMoves::Apply);
    Some(lines.join("; "))
}

/// Returns the lines that describe `message`, and updates `cards` with what it reveals and moves.
pub(super) fn describe_message(
    message: SidedMessage,
    cards: &mut CardTracker,
    names: &CardNames,
    moves: CardMoves,
) -> Vec<String> {
    let body = message.record.node();
    let mut describer = MessageDescriber { message, body, cards, names, moves };
    describer.track_revealed_cards();

    let headline = describer.headline();
    let mut lines = vec![headline.unwrap_or_else(|| explain::summarize_fields(message.record, body, is_routine_field))];
    describer.describe_orders(&mut lines);
    lines.retain(|line| !line.is_empty());
    lines
}

struct MessageDescriber<'a> {
    message: SidedMessage<'a>,
    body: JsonRef<'a>,
    cards: &'a mut CardTracker,
    names: &'a CardNames,
    moves: CardMoves,
}

impl<'a> MessageDescriber<'a> {
    /// Tracks the cards whose ids or zones the message gives outside its orders.
    fn track_revealed_cards(&mut self) {
        let side = self.message.side;
        for card in array_field(self.body, "selfDeck") {
            if let Some((key, id)) = identified_card(card, side) {
                self.cards.set_id(key, id);
                self.cards.move_to(key, DECK);
            }
        }
        for card in array_field(self.body, "cards") {
            if let Some((key, id)) = identified_card(card, owner_side(card, side))
                && (key.side == side || !PLACEHOLDER_CARD_IDS.contains(&id))
            {
                self.cards.set_id_if_unknown(key, id);
            }
        }
        self.track_known_list();
        self.track_unseen_list();

        // A card that accelerates or crystallizes is named by what it was before.
        if let Some(key) = self.played_card()
            && let Some(id) = array_field(self.body, "keyAction").find_map(|action| integer_field(action, "cardId"))
        {
            self.cards.set_id_if_unknown(key, id);
        }
    }

    /// Tracks the cards of `knownList`. The server adds that list, so its `isSelf` means the recipient.
    fn track_known_list(&mut self) {
        for card in array_field(self.body, "knownList") {
            let Some((key, id)) = identified_card(card, owner_side(card, self.message.side)) else { continue };
            if !PLACEHOLDER_CARD_IDS.contains(&id) || Some(key) == self.played_card() {
                self.cards.set_id_if_unknown(key, id);
            }
            if self.moves == CardMoves::Apply
                && let Some(zone) = integer_field(card, "to")
            {
                self.cards.move_to(key, zone);
            }
        }
    }

    /// Tracks the cards of `uList`, which moved unseen. The list moves them only in a message that has no orders.
    fn track_unseen_list(&mut self) {
        for entry in array_field(self.body, "uList") {
            for key in self.cards_named_by(entry, "idxList") {
                if let Some(id) = integer_field(entry, "cardId")
                    && id > 0
                {
                    self.cards.set_id_if_unknown(key, id);
                }
                if self.moves == CardMoves::Apply
                    && self.body.get("orderList").is_none()
                    && let Some(zone) = integer_field(entry, "to")
                {
                    self.cards.move_to(key, zone);
                }
            }
        }
    }

    /// Returns the card that the message's action is made with.
    fn played_card(&self) -> Option<CardKey> {
        Some(CardKey { side: self.message.acting_side(), index: integer_field(self.body, "playIdx")? })
    }

    /// Returns the cards that a `field` of an order names, as one index or as an array of them.
    fn cards_named_by(&self, order: JsonRef, field: &str) -> Vec<CardKey> {
        let side = owner_side(order, self.message.author_side());
        let value = order.get(field).unwrap_or(JsonRef::NULL);
        value.items().chain([value]).filter_map(JsonRef::as_integer).map(|index| CardKey { side, index }).collect()
    }

    /// Returns a card's label as the acting player sees it, such as "#8" or "enemy leader".
    fn label(&self, key: CardKey) -> String {
        let owner = if key.side == self.message.acting_side() { "" } else { "enemy " };
        if key.index == LEADER_INDEX {
            format!("{owner}leader")
        } else {
            format!("{owner}{}", self.cards.label(key, self.names))
        }
    }

    fn labels(&self, keys: &[CardKey]) -> String {
        keys.iter().map(|&key| self.label(key)).collect::<Vec<_>>().join(", ")
    }

    /// Returns the first line of the description, or `None` for a message that is unknown or lacks a needed field.
    fn headline(&mut self) -> Option<String> {
        let body = self.body;
        let headline = match self.message.name() {
            "Matched" => {
                let opponent = body.get("oppoInfo")?.get("userName")?.scalar_text()?;
                let seed = body.get("selfInfo")?.get("seed")?.scalar_text()?;
                format!("against {opponent}, seed {seed}")
            }
            "BattleStart" => explain::explain_value(self.message.record, &["turnState"], body.get("turnState")?)?,
            "Swap" if body.get("idxList").is_some() => self.describe_mulligan(),
            name if battle_node::DEAL_MESSAGES.contains(&name) => self.track_and_describe_deal(),
            "TurnStart" => "starts the turn".into(),
            "TurnEndActions" => "resolves end-of-turn effects".into(),
            name if is_turn_end(name) => match self.describe_battle_code() {
                Some(code) => format!("ends the turn, {code}"),
                None => "ends the turn".into(),
            },
            "Judge" => match self.describe_battle_code() {
                Some(code) => format!("judges the turn, {code}"),
                None => "the turn is judged".into(),
            },
            "PlayActions" => self.describe_action()?,
            "Echo" => match self.describe_action() {
                Some(action) => format!("echoes: {action}"),
                None => "echoes".into(),
            },
            "Retire" => "concedes".into(),
            "BattleFinish" => explain::battle_result(integer_field(body, "result")?)?,
            "Touch" => match body.items().nth(TOUCHED_CARD_POSITION).and_then(JsonRef::as_integer) {
                Some(index) => format!("touches {}", self.label(CardKey { side: self.message.side, index })),
                None => "touches a card".into(),
            },
            "SelectSkill" => "selects a skill".into(),
            "SelectObject" => "selects something on the board".into(),
            "TurnEndReady" => "is about to end the turn".into(),
            "SlideObject" => "drags a card".into(),
            _ if body.json_type() == JsonType::Array => "makes an unknown gesture".into(),
            _ => return None,
        };
        Some(headline)
    }

    fn describe_mulligan(&self) -> String {
        let indices = array_field(self.body, "idxList").filter_map(JsonRef::as_integer);
        let keys: Vec<CardKey> = indices.map(|index| CardKey { side: self.message.side, index }).collect();
        if keys.is_empty() { "keeps the hand".into() } else { format!("swaps {}", self.labels(&keys)) }
    }

    /// Puts the dealt cards in both opening hands, and describes those of the recipient.
    fn track_and_describe_deal(&mut self) -> String {
        let side = self.message.side;
        let own = array_field(self.body, "self").map(|card| (side, card));
        let opponents = array_field(self.body, "oppo").map(|card| (other_side(side), card));
        let mixed = array_field(self.body, "cards").map(|card| (owner_side(card, side), card));

        let mut hand = Vec::new();
        for (owner, card) in own.chain(opponents).chain(mixed) {
            let Some(index) = integer_field(card, "idx") else { continue };
            let Some(position) = integer_field(card, "pos") else { continue };
            let key = CardKey { side: owner, index };
            self.cards.deal(key, position);
            if owner == side {
                hand.push(key);
            }
        }

        if hand.is_empty() {
            return String::new();
        }
        let verb = if self.body.get("self").is_some() { "holds" } else { "is dealt" };
        format!("{verb} {}", self.labels(&hand))
    }

    /// Describes the message's `battleCode`: the checksums of the sender's side, and then those of the opponent's.
    fn describe_battle_code(&self) -> Option<String> {
        let code = self.body.get("battleCode")?;
        let sums = board_checksum::KEYS.map(|key| code.get(key).and_then(JsonRef::scalar_text).unwrap_or("?".into()));
        let (own, opponents) = sums.split_at(board_checksum::PARTS.len());
        Some(format!("code {} | {}", own.join("/"), opponents.join("/")))
    }

    /// Describes the play, attack or evolution of a `PlayActions` or an `Echo`. Returns `None` if it names none.
    fn describe_action(&self) -> Option<String> {
        let played = self.played_card()?;
        let action_code = integer_field(self.body, "type")?;
        let card = self.label(played);
        let targets = self.labels(&self.targets());

        let mut text = match Action::from_code(action_code) {
            Some(action) => action.describe(&card, &targets),
            None if targets.is_empty() => format!("uses {card} in action {action_code}"),
            None => format!("uses {card} in action {action_code} on {targets}"),
        };
        for key_action in array_field(self.body, "keyAction") {
            if let Some(name) = integer_field(key_action, "type").and_then(|code| code_name(&KEY_ACTIONS, code)) {
                text += &format!(" by {name}");
            }
        }

        let known_entry =
            || array_field(self.body, "knownList").find(|card| integer_field(*card, "idx") == Some(played.index));
        if self.is_play()
            && let Some(card_move) = self.played_card_move().or_else(known_entry)
            && let Some(to) = integer_field(card_move, "to")
        {
            let from = integer_field(card_move, "from").unwrap_or(HAND);
            text += &format!(": {} → {}", zone_name(from), zone_name(to));
        }
        Some(text)
    }

    fn targets(&self) -> Vec<CardKey> {
        let mut targets = Vec::new();
        for target in array_field(self.body, "targetList").chain(array_field(self.body, "oppoTargetList")) {
            if let Some(index) = integer_field(target, "targetIdx") {
                targets.push(CardKey { side: owner_side(target, self.message.author_side()), index });
            }
        }
        targets
    }

    /// Returns whether the message's action plays a card from the hand.
    fn is_play(&self) -> bool {
        let action = integer_field(self.body, "type").and_then(Action::from_code);
        action.is_some_and(|action| action.kind == ActionKind::Play)
    }

    /// Returns the `move` order that takes the played card, and no other card, out of the hand.
    fn played_card_move(&self) -> Option<JsonRef<'a>> {
        let played = self.played_card()?;
        if !self.is_play() {
            return None;
        }
        let mut moves = array_field(self.body, "orderList").filter_map(|order| order.get("move"));
        moves.find(|order| self.cards_named_by(*order, "idx") == [played])
    }

    /// Applies each order of the `orderList` to the cards, and adds its description to `lines`.
    fn describe_orders(&mut self, lines: &mut Vec<String>) {
        let mut move_in_headline = self.played_card_move();
        for (kind, order) in array_field(self.body, "orderList").flat_map(JsonRef::entries) {
            let Some(line) = self.apply_order(&kind, order) else { continue };
            if move_in_headline == Some(order) {
                move_in_headline = None;
            } else {
                lines.push(line);
            }
        }
    }

    /// Applies one order to the cards. Returns its description, or `None` if it is not worth a line.
    fn apply_order(&mut self, kind: &str, order: JsonRef) -> Option<String> {
        let keys = self.cards_named_by(order, "idx");
        match kind {
            "move" => self.apply_move(order, &keys),
            "add" => {
                self.apply_add(order, &keys);
                None
            }
            "metamorphose" => self.apply_metamorphose(order, &keys),
            "evolution" if keys.first().copied() != self.played_card() => {
                Some(format!("evolves {}", self.order_subject(order, &keys)))
            }
            "playerParam" => self.describe_leader_changes(order),
            "exTurn" => Some("takes an extra turn".into()),
            "specialWin" => Some("wins by a card's effect".into()),
            "deckOut" => Some("a deck runs out".into()),
            // The other orders are bookkeeping, such as counters for the effects of cards.
            _ => None,
        }
    }

    /// Returns the labels of the cards that an order is about. Its `idx` may name a group in place of cards.
    fn order_subject(&self, order: JsonRef, keys: &[CardKey]) -> String {
        if !keys.is_empty() {
            return self.labels(keys);
        }
        let group = order.get("idx").and_then(JsonRef::scalar_text);
        group.map(|group| format!("group {group}")).unwrap_or_default()
    }

    fn apply_move(&mut self, order: JsonRef, keys: &[CardKey]) -> Option<String> {
        let from = integer_field(order, "from");
        let to = integer_field(order, "to")?;
        if self.moves == CardMoves::Apply {
            for &key in keys {
                self.cards.move_to(key, to);
            }
        }

        let subject = self.order_subject(order, keys);
        let are_own_cards = keys.iter().all(|key| key.side == self.message.acting_side());
        Some(match from {
            Some(DECK) if to == HAND && are_own_cards => format!("draws {subject}"),
            Some(NOWHERE) => format!("creates {subject} → {}", zone_name(to)),
            Some(from) => format!("{subject}: {} → {}", zone_name(from), zone_name(to)),
            None => format!("{subject}: ? → {}", zone_name(to)),
        })
    }

    fn apply_add(&mut self, order: JsonRef, keys: &[CardKey]) {
        let Some(id) = order.get("card").and_then(|card| integer_field(card, "cardId")) else { return };
        // The echoing client cannot see the card, and sends a placeholder.
        if self.message.action_source() == Some(ActionSource::Echoed) && PLACEHOLDER_CARD_IDS.contains(&id) {
            return;
        }
        for &key in keys {
            self.cards.set_id_if_unknown(key, id);
        }
    }

    fn apply_metamorphose(&mut self, order: JsonRef, keys: &[CardKey]) -> Option<String> {
        let id = integer_field(order.get("after")?, "cardId")?;
        let new_name = card_name(id, self.names);
        // If a more complete message came first, the labels have the new name already.
        let subject = self.order_subject(order, keys).replace(&format!(" ({new_name})"), "");
        if self.moves == CardMoves::Apply {
            for &key in keys {
                self.cards.set_id(key, id);
            }
        }
        Some(format!("{subject} becomes {new_name}"))
    }

    /// Describes a `playerParam` order. Returns `None` if all its changes are zero.
    fn describe_leader_changes(&self, order: JsonRef) -> Option<String> {
        let mut changes = Vec::new();
        for (key, value) in order.entries() {
            changes.push(match (&*key, value.text()) {
                ("isSelf", _) | (_, "0") => continue,
                ("maxPP", gain) if !gain.starts_with('-') => format!("max PP +{gain}"),
                ("addPP", gain) if !gain.starts_with('-') => format!("PP +{gain}"),
                ("damage", damage) => format!("takes {damage} damage"),
                (key, value) => format!("{key} {value}"),
            });
        }
        if changes.is_empty() {
            return None;
        }
        let leader = CardKey { side: owner_side(order, self.message.author_side()), index: LEADER_INDEX };
        Some(format!("{}: {}", self.label(leader), changes.join(", ")))
    }
}

fn integer_field(object: JsonRef, key: &str) -> Option<i64> {
    object.get(key)?.as_integer()
}

/// Returns the items of the array under `key`, which are none if there is no such array.
fn array_field<'a>(object: JsonRef<'a>, key: &str) -> impl Iterator<Item = JsonRef<'a>> + use<'a> {
    object.get(key).unwrap_or(JsonRef::NULL).items()
}

/// Returns the key and the card id of a card of `side`, if its object has both an `idx` and a `cardId`.
fn identified_card(card: JsonRef, side: usize) -> Option<(CardKey, i64)> {
    let key = CardKey { side, index: integer_field(card, "idx")? };
    Some((key, integer_field(card, "cardId")?))
}

/// Returns `self_side` if an object's `isSelf` is set, and otherwise the other side.
fn owner_side(object: JsonRef, self_side: usize) -> usize {
    let is_self = object.get("isSelf").is_some_and(|flag| flag.as_integer() == Some(1) || flag.text() == "true");
    if is_self { self_side } else { other_side(self_side) }
}

/// Returns whether a field is in most messages, and so says nothing about this one.
fn is_routine_field(key: &str) -> bool {
    battle_node::ENVELOPE_FIELDS.contains(&key) || matches!(key, "playSeq" | "resultCode")
}

fn zone_name(code: i64) -> String {
    match code_name(&ZONES, code) {
        Some(name) => name.into(),
        None => format!("zone {code}"),
    }
}
