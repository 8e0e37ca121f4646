//! Describes one battle message in words, a line for each thing that happens.

use super::board_view::card_name;
use crate::{
    games::shadowverse::{
        battle_node,
        board::{
            Board, BoardMessage, CardKey, Change, SidedMessage, array_field, cards_named_by, integer_field, owner_side,
            targets,
        },
        board_checksum,
        play_action_type::{Action, ActionKind},
        result_and_state_codes::{DECK, HAND, NOWHERE},
        turn_counter::is_turn_end,
        value_explanations::{self, KEY_ACTIONS, code_name, zone_name},
    },
    model::{JsonRef, JsonType, Kind, Record},
    present::battle::CardNames,
};

/// The position of the card's index in a `Touch` gesture, just after its `pubSeq`. What the other gestures have
/// there is unpublished.
const TOUCHED_CARD_POSITION: usize = 4;

/// Describes one message on its own, in one line. Returns `None` for a record that is no decoded event.
pub(in crate::games::shadowverse) fn summarize_message(record: &Record) -> Option<String> {
    if record.kind != Kind::Event || record.body.json().is_none() {
        return None;
    }
    let message = SidedMessage { record, side: 0 };
    let board = Board::default();
    Some(describe_message(message, &BoardMessage::parse(message), [&board, &board], &CardNames::default()).join("; "))
}

/// Returns the lines that describe `message`. `boards` are the board before the message and after it.
pub(super) fn describe_message(
    message: SidedMessage,
    parsed: &BoardMessage,
    boards: [&Board; 2],
    names: &CardNames,
) -> Vec<String> {
    let body = message.record.node();
    let describer = MessageDescriber { message, parsed, body, boards, names };
    let headline = describer.headline();
    let mut lines =
        vec![headline.unwrap_or_else(|| value_explanations::summarize_fields(message.record, body, is_routine_field))];
    describer.describe_orders(&mut lines);
    lines.retain(|line| !line.is_empty());
    lines
}

struct MessageDescriber<'a> {
    message: SidedMessage<'a>,
    parsed: &'a BoardMessage,
    body: JsonRef<'a>,
    boards: [&'a Board; 2],
    names: &'a CardNames,
}

impl<'a> MessageDescriber<'a> {
    /// Returns the card that the message's action is made with.
    fn played_card(&self) -> Option<CardKey> {
        Some(CardKey { side: self.message.acting_side(), index: integer_field(self.body, "playIdx")? })
    }

    fn cards_of(&self, order: JsonRef) -> Vec<CardKey> {
        cards_named_by(self.message, order, "idx")
    }

    /// Returns the id that the message gives a card, or else the one that its connection's client has for it. A client
    /// knows an opponent's card only as it was told, so the opponent's deck never stands in for that.
    fn card_id(&self, key: CardKey) -> Option<i64> {
        let client = self.message.side;
        let known_id = |board: &&Board| {
            let card = board.card(key)?;
            if key.side == client { card.id_for(client) } else { card.ids[client] }
        };
        let is_transformed = self.parsed.changes_to(key).any(|change| matches!(change, Change::Transform(_)));
        let boards = if is_transformed { &self.boards[..1] } else { &self.boards[..] };
        self.parsed.named_id(key).or_else(|| boards.iter().find_map(known_id))
    }

    /// Returns a card's label as the acting player sees it, such as "#8 (Squire)" or "enemy leader".
    fn label(&self, key: CardKey) -> String {
        let owner = if key.side == self.message.acting_side() { "" } else { "enemy " };
        if key.is_leader() {
            return format!("{owner}leader");
        }
        match self.card_id(key) {
            Some(id) => format!("{owner}#{} ({})", key.index, card_name(id, self.names)),
            None => format!("{owner}#{}", key.index),
        }
    }

    fn labels(&self, keys: &[CardKey]) -> String {
        keys.iter().map(|&key| self.label(key)).collect::<Vec<_>>().join(", ")
    }

    /// Returns the first line of the description, or `None` for a message that is unknown or lacks a needed field.
    fn headline(&self) -> Option<String> {
        let body = self.body;
        let headline = match self.message.name() {
            "Matched" => {
                let opponent = body.get("oppoInfo")?.get("userName")?.scalar_text()?;
                let seed = body.get("selfInfo")?.get("seed")?.scalar_text()?;
                format!("against {opponent}, seed {seed}")
            }
            "BattleStart" => {
                value_explanations::explain_value(self.message.record, &["turnState"], body.get("turnState")?)?
            }
            "Swap" if body.get("idxList").is_some() => self.describe_mulligan(),
            name if battle_node::DEAL_MESSAGES.contains(&name) => self.describe_deal(),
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
            "BattleFinish" => value_explanations::battle_result(integer_field(body, "result")?)?,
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

    /// Describes the cards that the recipient is dealt.
    fn describe_deal(&self) -> String {
        let dealt = self.parsed.events.iter().filter(|event| matches!(event.change, Change::Deal(_)));
        let hand: Vec<CardKey> = dealt.map(|event| event.card).filter(|card| card.side == self.message.side).collect();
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
        let targets = self.labels(&targets(self.message));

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

        let price = |change| if let Change::Price(cost) = change { Some(cost) } else { None };
        if self.is_play()
            && let Some(cost) = self.parsed.changes_to(played).find_map(price)
        {
            text += &format!(" for {cost} PP");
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
        moves.find(|order| self.cards_of(*order) == [played])
    }

    /// Adds the description of each order of the `orderList` to `lines`.
    fn describe_orders(&self, lines: &mut Vec<String>) {
        let mut move_in_headline = self.played_card_move();
        for (kind, order) in array_field(self.body, "orderList").flat_map(JsonRef::entries) {
            let Some(line) = self.describe_order(&kind, order) else { continue };
            if move_in_headline == Some(order) {
                move_in_headline = None;
            } else {
                lines.push(line);
            }
        }
    }

    /// Returns the description of one order, or `None` if it is not worth a line.
    fn describe_order(&self, kind: &str, order: JsonRef) -> Option<String> {
        let keys = self.cards_of(order);
        match kind {
            "move" => self.describe_move(order, &keys),
            "metamorphose" => {
                let new_name = card_name(integer_field(order.get("after")?, "cardId")?, self.names);
                Some(format!("{} becomes {new_name}", self.order_subject(order, &keys)))
            }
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

    fn describe_move(&self, order: JsonRef, keys: &[CardKey]) -> Option<String> {
        let from = integer_field(order, "from");
        let to = integer_field(order, "to")?;
        let subject = self.order_subject(order, keys);
        let are_own_cards = keys.iter().all(|key| key.side == self.message.acting_side());
        Some(match from {
            Some(DECK) if to == HAND && are_own_cards => format!("draws {subject}"),
            Some(NOWHERE) => format!("creates {subject} → {}", zone_name(to)),
            Some(from) => format!("{subject}: {} → {}", zone_name(from), zone_name(to)),
            None => format!("{subject}: ? → {}", zone_name(to)),
        })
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
        let leader = CardKey::leader(owner_side(order, self.message.author_side()));
        Some(format!("{}: {}", self.label(leader), changes.join(", ")))
    }
}

/// Returns whether a field is in most messages, and so says nothing about this one.
fn is_routine_field(key: &str) -> bool {
    battle_node::ENVELOPE_FIELDS.contains(&key) || matches!(key, "playSeq" | "resultCode")
}
