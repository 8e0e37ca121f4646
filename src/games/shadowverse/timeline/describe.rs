//! One message: what it says happened, a line a thing, and what that does to the table.

use super::{
    Message, Source,
    card_tracker::{Key, Table, card_name},
    explain::{self, KEY_ACTIONS, ZONES, code_name},
};
use crate::{
    games::shadowverse::{
        action::{Action, ActionKind},
        battle_code,
        codes::{DECK, HAND, NOWHERE},
        node,
    },
    model::{JsonRef, JsonType},
    present::battle::CardNames,
};

/// What a client is told in place of a card that it may not see.
const HIDDEN: [i64; 2] = [100_011_010, 100_111_010];

pub(super) struct Telling<'a> {
    message: Message<'a>,
    body: JsonRef<'a>,
    table: &'a mut Table,
    names: &'a CardNames,
    /// No better message tells of the same action.
    moves: bool,
    lines: Vec<String>,
}

fn integer(node: JsonRef, key: &str) -> Option<i64> {
    node.get(key)?.as_integer()
}

fn items<'a>(node: JsonRef<'a>, key: &str) -> impl Iterator<Item = JsonRef<'a>> + use<'a> {
    node.get(key).unwrap_or(JsonRef::NULL).items()
}

/// The side that an object's `isSelf` means, where `own` is the side that says so.
fn owner(object: JsonRef, own: usize) -> usize {
    if object.get("isSelf").is_some_and(|flag| flag.as_integer() == Some(1) || flag.text() == "true") {
        own
    } else {
        1 - own
    }
}

/// It is in most messages, and so says nothing about this one.
fn is_routine(key: &str) -> bool {
    node::ENVELOPE_FIELDS.contains(&key) || matches!(key, "playSeq" | "resultCode")
}

fn zone(code: i64) -> String {
    code_name(&ZONES, code).map_or_else(|| format!("zone {code}"), Into::into)
}

impl<'a> Telling<'a> {
    pub(super) fn of(message: Message<'a>, table: &'a mut Table, names: &'a CardNames, moves: bool) -> Vec<String> {
        let mut telling = Self { message, body: message.record.node(), table, names, moves, lines: Vec::new() };
        telling.learn_cards();
        let headline = telling.headline();
        telling
            .lines
            .push(headline.unwrap_or_else(|| explain::summarize_fields(message.record, telling.body, is_routine)));
        telling.follow_orders();
        telling.lines.retain(|line| !line.is_empty());
        telling.lines
    }

    fn learn_cards(&mut self) {
        let (side, body) = (self.message.side, self.body);
        let card = |side, card| Some(((side, integer(card, "idx")?), integer(card, "cardId")?));
        for (key, id) in items(body, "selfDeck").filter_map(|found| card(side, found)) {
            self.table.identify(key, id);
            self.table.place(key, DECK);
        }
        for (key, id) in items(body, "cards").filter_map(|found| card(owner(found, side), found)) {
            if key.0 == side || !HIDDEN.contains(&id) {
                self.table.reveal(key, id);
            }
        }
        // The server adds this list, so its `isSelf` is the recipient's.
        for known in items(body, "knownList") {
            let Some((key, id)) = card(owner(known, side), known) else { continue };
            if !HIDDEN.contains(&id) || Some(key) == self.played() {
                self.table.reveal(key, id);
            }
            integer(known, "to").filter(|_| self.moves).into_iter().for_each(|to| self.table.place(key, to));
        }
        for unseen in items(body, "uList") {
            for key in self.keys(unseen, "idxList") {
                integer(unseen, "cardId").filter(|&id| id > 0).into_iter().for_each(|id| self.table.reveal(key, id));
                let is_all_there_is = self.moves && body.get("orderList").is_none();
                integer(unseen, "to").filter(|_| is_all_there_is).into_iter().for_each(|to| self.table.place(key, to));
            }
        }
        // What accelerates or crystallizes is named by what it was.
        if let Some((key, id)) =
            self.played().zip(items(body, "keyAction").find_map(|action| integer(action, "cardId")))
        {
            self.table.reveal(key, id);
        }
    }

    fn played(&self) -> Option<Key> {
        Some((self.message.actor(), integer(self.body, "playIdx")?))
    }

    /// The cards that an order names.
    fn keys(&self, order: JsonRef, key: &str) -> Vec<Key> {
        let (side, indices) = (owner(order, self.message.author()), order.get(key).unwrap_or(JsonRef::NULL));
        indices.items().chain([indices]).filter_map(JsonRef::as_integer).map(|index| (side, index)).collect()
    }

    fn label(&self, key: Key) -> String {
        let whose = if key.0 == self.message.actor() { "" } else { "enemy " };
        format!("{whose}{}", if key.1 == 0 { "leader".into() } else { self.table.label(key, self.names) })
    }

    fn labels(&self, keys: &[Key]) -> String {
        keys.iter().map(|&key| self.label(key)).collect::<Vec<_>>().join(", ")
    }

    fn headline(&mut self) -> Option<String> {
        let body = self.body;
        let info = |whose, key| body.get(whose)?.get(key)?.scalar_text();
        let words = match self.message.record.name.as_str() {
            "Matched" => format!("against {}, seed {}", info("oppoInfo", "userName")?, info("selfInfo", "seed")?),
            "BattleStart" => explain::explain_value(self.message.record, &["turnState"], body.get("turnState")?)?,
            "Swap" if body.get("idxList").is_some() => {
                let keys: Vec<Key> =
                    items(body, "idxList").filter_map(|index| Some((self.message.side, index.as_integer()?))).collect();
                if keys.is_empty() { "keeps the hand".into() } else { format!("swaps {}", self.labels(&keys)) }
            }
            name if node::DEAL_MESSAGES.contains(&name) => self.deal(),
            "TurnStart" => "starts the turn".into(),
            "TurnEndActions" => "resolves end-of-turn effects".into(),
            "TurnEnd" | "TurnEndFinal" => {
                format!("ends the turn{}", self.code().map(|code| format!(", {code}")).unwrap_or_default())
            }
            "Judge" => self.code().map_or("the turn is judged".into(), |code| format!("judges the turn, {code}")),
            "PlayActions" => self.action()?,
            "Echo" => self.action().map_or("echoes".into(), |action| format!("echoes: {action}")),
            "Retire" => "concedes".into(),
            "BattleFinish" => explain::battle_result(integer(body, "result")?)?,
            // The card's index follows the gesture's `pubSeq`. What the other gestures have there is unpublished.
            "Touch" => match body.items().nth(4).and_then(JsonRef::as_integer) {
                Some(index) => format!("touches {}", self.label((self.message.side, index))),
                None => "touches a card".into(),
            },
            "SelectSkill" => "selects a skill".into(),
            "SelectObject" => "selects something on the board".into(),
            "TurnEndReady" => "is about to end the turn".into(),
            "SlideObject" => "drags a card".into(),
            _ if body.json_type() == JsonType::Array => "makes an unknown gesture".into(),
            _ => return None,
        };
        Some(words)
    }

    fn deal(&mut self) -> String {
        let (side, body, mut own) = (self.message.side, self.body, Vec::new());
        let cards = (items(body, "self").map(|card| (side, card)))
            .chain(items(body, "oppo").map(|card| (1 - side, card)))
            .chain(items(body, "cards").map(|card| (owner(card, side), card)));
        for (owner, card) in cards {
            let Some((index, position)) = integer(card, "idx").zip(integer(card, "pos")) else { continue };
            self.table.deal((owner, index), position);
            own.extend((owner == side).then_some((owner, index)));
        }
        let verb = if body.get("self").is_some() { "holds" } else { "is dealt" };
        if own.is_empty() { String::new() } else { format!("{verb} {}", self.labels(&own)) }
    }

    /// The checksums of the sender's side, then the opponent's.
    fn code(&self) -> Option<String> {
        let code = self.body.get("battleCode")?;
        let sums = battle_code::KEYS.map(|key| code.get(key).and_then(JsonRef::scalar_text).unwrap_or("?".into()));
        let (own, opponents) = sums.split_at(battle_code::PARTS.len());
        Some(format!("code {} | {}", own.join("/"), opponents.join("/")))
    }

    fn action(&self) -> Option<String> {
        let (body, played, kind) = (self.body, self.played()?, integer(self.body, "type")?);
        let targets = items(body, "targetList").chain(items(body, "oppoTargetList"));
        let targets: Vec<Key> = targets
            .filter_map(|target| Some((owner(target, self.message.author()), integer(target, "targetIdx")?)))
            .collect();
        let (card, aim) = (self.label(played), self.labels(&targets));
        let mut words = match Action::from_code(kind) {
            Some(action) => action.describe(&card, &aim),
            None if aim.is_empty() => format!("uses {card} in action {kind}"),
            None => format!("uses {card} in action {kind} on {aim}"),
        };
        for way in items(body, "keyAction").filter_map(|action| code_name(&KEY_ACTIONS, integer(action, "type")?)) {
            words += &format!(" by {way}");
        }
        let known = items(body, "knownList").find(|known| integer(*known, "idx") == Some(played.1));
        let way = self.play().or(known).filter(|_| self.is_play());
        if let Some((from, to)) = way.and_then(|way| Some((integer(way, "from").unwrap_or(HAND), integer(way, "to")?)))
        {
            words += &format!(": {} → {}", zone(from), zone(to));
        }
        Some(words)
    }

    fn is_play(&self) -> bool {
        integer(self.body, "type").and_then(Action::from_code).is_some_and(|action| action.kind == ActionKind::Play)
    }

    /// The order that takes the played card, and no other, out of the hand.
    fn play(&self) -> Option<JsonRef<'a>> {
        let played = self.played().filter(|_| self.is_play())?;
        let mut moves = items(self.body, "orderList").filter_map(|order| order.get("move"));
        moves.find(|order| self.keys(*order, "idx") == [played])
    }

    fn follow_orders(&mut self) {
        let mut play = self.play();
        for (kind, order) in items(self.body, "orderList").flat_map(JsonRef::entries) {
            let words = self.order(&kind, order);
            // The headline has told that one.
            self.lines.extend(words.filter(|_| play.take_if(|play| *play == order).is_none()));
        }
    }

    fn order(&mut self, kind: &str, order: JsonRef) -> Option<String> {
        let keys = self.keys(order, "idx");
        let id = |key| integer(order.get(key)?, "cardId");
        let cards = match keys.is_empty() {
            true => order
                .get("idx")
                .and_then(JsonRef::scalar_text)
                .map(|group| format!("group {group}"))
                .unwrap_or_default(),
            false => self.labels(&keys),
        };
        let moved = keys.iter().filter(|_| self.moves);
        Some(match kind {
            "move" => {
                let (from, to) = (integer(order, "from"), integer(order, "to")?);
                moved.for_each(|&key| self.table.place(key, to));
                match (from, to) {
                    (Some(DECK), HAND) if keys.iter().all(|key| key.0 == self.message.actor()) => {
                        format!("draws {cards}")
                    }
                    (Some(NOWHERE), _) => format!("creates {cards} → {}", zone(to)),
                    _ => format!("{cards}: {} → {}", from.map_or("?".into(), zone), zone(to)),
                }
            }
            "add" => {
                let is_guess = |id: &i64| self.message.source() == Some(Source::Echoed) && HIDDEN.contains(id);
                let id = id("card").filter(|id| !is_guess(id))?;
                keys.iter().for_each(|&key| self.table.reveal(key, id));
                return None;
            }
            "metamorphose" => {
                let id = id("after")?;
                moved.for_each(|&key| self.table.identify(key, id));
                // Where a better message came first, the table has its new id already.
                let cards = cards.replace(&format!(" ({})", card_name(id, self.names)), "");
                format!("{cards} becomes {}", card_name(id, self.names))
            }
            "evolution" if keys.first().copied() != self.played() => format!("evolves {cards}"),
            "playerParam" => {
                let changes = order.entries().filter(|(key, value)| key != "isSelf" && value.text() != "0");
                let changes: Vec<String> = changes
                    .map(|(key, value)| match (&*key, value.text()) {
                        ("maxPP", gain) if !gain.starts_with('-') => format!("max PP +{gain}"),
                        ("addPP", gain) if !gain.starts_with('-') => format!("PP +{gain}"),
                        ("damage", damage) => format!("takes {damage} damage"),
                        (key, value) => format!("{key} {value}"),
                    })
                    .collect();
                let leader = self.label((owner(order, self.message.author()), 0));
                (!changes.is_empty()).then(|| format!("{leader}: {}", changes.join(", ")))?
            }
            "exTurn" => "takes an extra turn".into(),
            "specialWin" => "wins by a card's effect".into(),
            "deckOut" => "a deck runs out".into(),
            // The rest is bookkeeping, such as counters for the effects of cards.
            _ => return None,
        })
    }
}
