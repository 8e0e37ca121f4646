//! The demo's battle, small but consistent: each turn a player plays one follower and attacks with the others.

use serde_json::{Value, json};

use super::{
    builder::RecordingBuilder,
    players::{BATTLE_ID, PLAYERS},
};
use crate::games::shadowverse::{
    board_checksum,
    play_action_type::Action,
    replay::synthetic_socket_records::merge_objects,
    result_and_state_codes::{CEMETERY, DECK, FIELD, HAND},
};

pub(super) const DECK_SIZE: u64 = 40;

const SEED: u64 = 246_813_579;

/// The card index that stands for a leader as a target.
const LEADER_IDX: u64 = 0;

/// The turn in which each player evolves a follower, indexed by seat.
const EVOLUTION_TURNS: [u64; 2] = [5, 4];

// The results that BattleFinish reports.
const WON: u8 = 101;
const LOST: u8 = 102;

/// Returns the made-up id of the card with that index in a player's deck.
pub(super) fn card_id(seat: usize, idx: u64) -> u64 {
    900_111_000 + 100_000 * seat as u64 + 10 * idx.min(5 + idx % 9)
}

/// Adds the whole battle to the recording, and returns the winner's seat.
pub(super) fn play(builder: &mut RecordingBuilder) -> usize {
    let mut battle = DemoBattle { builder, boards: [Board::new(2), Board::new(3)], action_count: 0 };
    battle.begin();

    let mut seat = 0;
    battle.play_turn(seat);
    while !battle.has_won(seat) {
        seat = 1 - seat;
        battle.play_turn(seat);
    }
    for receiver in 0..2 {
        let result = if receiver == seat { WON } else { LOST };
        battle.builder.push(receiver, "BattleFinish", json!({"result": result}));
    }
    seat
}

/// One player's leader and cards.
struct Board {
    life: i64,
    turn: u64,
    evolutions_left: i64,
    cemetery_size: i64,
    /// How many cards the player has drawn, which is also the index of the latest.
    drawn: u64,
    hand: Vec<u64>,
    field: Vec<Follower>,
}

#[derive(Clone, Copy)]
struct Follower {
    idx: u64,
    attack: i64,
    life: i64,
}

impl Board {
    fn new(evolutions_left: i64) -> Self {
        Self { life: 20, turn: 0, evolutions_left, cemetery_size: 0, drawn: 3, hand: vec![1, 2, 3], field: Vec::new() }
    }

    /// Returns this board's three sums in a `battleCode`: of its counters, its hand and its field.
    fn checksums(&self, seat: usize) -> [i64; 3] {
        let counters = self.life
            + 2 * self.cemetery_size
            + 3 * (DECK_SIZE - self.drawn) as i64
            + 4 * self.evolutions_left
            + 5 * self.turn as i64;
        let hand = self.hand.iter().zip(1..).map(|(&idx, position)| position * idx as i64);
        let field = self.field.iter().zip(1..).map(|(card, position)| {
            card_id(seat, card.idx) as i64 + position * (card.idx as i64 + 2 * card.attack + 3 * card.life)
        });
        [counters, hand.sum(), field.sum()]
    }
}

struct DemoBattle<'a> {
    builder: &'a mut RecordingBuilder,
    /// Indexed by seat.
    boards: [Board; 2],
    action_count: u64,
}

impl DemoBattle<'_> {
    /// Adds everything from the match to the end of the mulligan.
    fn begin(&mut self) {
        let info = |seat: usize| {
            let opponent_id = PLAYERS[1 - seat].viewer_id;
            json!({"userName": PLAYERS[seat].name, "oppoId": opponent_id, "country_code": "JPN", "seed": SEED})
        };
        let class = |seat: usize| {
            let class_id = (1 + seat).to_string();
            json!({"rank": (3 + seat).to_string(), "classId": class_id, "charaId": class_id})
        };
        let hand = json!([{"pos": 0, "idx": 1}, {"pos": 1, "idx": 2}, {"pos": 2, "idx": 3}]);

        for seat in 0..2 {
            self.builder.emit(seat, "InitRoomBattle", json!({}));
        }
        for seat in 0..2 {
            let deck: Value = (1..=DECK_SIZE).map(|idx| json!({"idx": idx, "cardId": card_id(seat, idx)})).collect();
            let matched =
                json!({"bid": BATTLE_ID, "selfInfo": info(seat), "oppoInfo": info(1 - seat), "selfDeck": deck});
            self.builder.push(seat, "Matched", matched);
        }
        for seat in 0..2 {
            self.builder.emit(seat, "Loaded", json!({}));
        }
        for seat in 0..2 {
            let start = json!({"turnState": seat, "selfInfo": class(seat), "oppoInfo": class(1 - seat)});
            self.builder.push(seat, "BattleStart", start);
            self.builder.push(seat, "Deal", json!({"self": hand, "oppo": hand}));
        }
        for seat in 0..2 {
            self.builder.emit(seat, "Swap", json!({"idxList": []}));
            self.builder.push(seat, "Swap", json!({"self": hand}));
        }
        for seat in 0..2 {
            self.builder.push(seat, "Ready", json!({"self": hand, "oppo": hand, "idxChangeSeed": SEED / 7, "spin": 0}));
        }
    }

    fn has_won(&self, seat: usize) -> bool {
        self.boards[1 - seat].life <= 0
    }

    fn play_turn(&mut self, seat: usize) {
        // A follower cannot attack the leader in the turn in which it is played.
        let attackers = self.boards[seat].field.clone();
        self.start_turn(seat);
        self.play_follower(seat);
        if self.boards[seat].turn == EVOLUTION_TURNS[seat] {
            self.evolve_and_fight(seat);
        }
        for Follower { idx, attack, .. } in attackers {
            if !self.has_won(seat) {
                self.boards[1 - seat].life -= attack;
                self.attack(seat, idx, LEADER_IDX, json!([]));
            }
        }
        self.end_turn(seat);
    }

    fn start_turn(&mut self, seat: usize) {
        self.builder.pause(300);
        self.builder.heartbeat(0);
        self.builder.heartbeat(1);

        let board = &mut self.boards[seat];
        board.turn += 1;
        board.drawn += 1;
        board.hand.push(board.drawn);
        let orders = json!([{"playerParam": {"isSelf": 1, "maxPP": 1}}, move_order(board.drawn, 1, DECK, HAND)]);
        self.relay(seat, "TurnStart", json!({"orderList": orders, "actionSeq": self.action_count}), json!({"spin": 0}));
    }

    fn end_turn(&mut self, seat: usize) {
        let opponent = 1 - seat;
        self.builder.pause(400);
        let orders = json!([{"trigger": {"isSelf": 1, "turnEndRestore": self.boards[seat].hand}}]);
        self.relay(seat, "TurnEndActions", json!({"orderList": orders}), json!({}));

        let uri = if self.has_won(seat) { "TurnEndFinal" } else { "TurnEnd" };
        let turn_end = json!({
            "battleCode": self.battle_code(seat),
            "type": 0,
            "actionSeq": self.action_count,
            "cemetery": [self.boards[seat].cemetery_size, self.boards[opponent].cemetery_size],
        });
        self.builder.emit(seat, uri, turn_end);
        self.builder.push(opponent, uri, json!({"turnState": 0}));
        self.builder.emit(opponent, "Judge", json!({"battleCode": self.battle_code(opponent)}));
        self.builder.push(opponent, "Judge", json!({"spin": 0}));
    }

    /// Plays the oldest card in a player's hand. Card `n` comes in turn `n`, and has `n` as its cost, attack and life.
    fn play_follower(&mut self, seat: usize) {
        let board = &mut self.boards[seat];
        let idx = board.hand.remove(0);
        board.field.push(Follower { idx, attack: idx as i64, life: idx as i64 });

        let sent = json!({"orderList": [move_order(idx, 1, HAND, FIELD)]});
        let relayed = json!({"knownList": [{"idx": idx, "cardId": card_id(seat, idx), "to": FIELD, "cost": idx}]});
        self.card_action(seat, idx, Action::PLAY, sent, relayed);
    }

    /// Evolves a player's newest follower, which then destroys the opponent's newest.
    fn evolve_and_fight(&mut self, seat: usize) {
        let Some(Follower { idx, attack, life }) = self.boards[seat].field.pop() else { return };
        self.boards[seat].evolutions_left -= 1;
        let sent = json!({"orderList": [{"evolution": {"idx": [idx], "isSelf": 1}}]});
        self.card_action(seat, idx, Action::EVOLVE, sent, json!({}));

        let victim = self.boards[1 - seat].field.pop();
        let life = life + 2 - victim.map_or(0, |victim| victim.attack);
        self.boards[seat].field.push(Follower { idx, attack: attack + 2, life });
        if let Some(victim) = victim {
            self.boards[1 - seat].cemetery_size += 1;
            self.attack(seat, idx, victim.idx, json!([move_order(victim.idx, 0, FIELD, CEMETERY)]));
        }
    }

    fn attack(&mut self, seat: usize, idx: u64, target_idx: u64, orders: Value) {
        let targets = json!([{"targetIdx": target_idx, "isSelf": 0}]);
        let sent = json!({"targetList": targets, "orderList": orders});
        self.card_action(seat, idx, Action::ATTACK, sent, json!({"oppoTargetList": targets}));
    }

    /// Adds the drag of a card and the PlayActions that follows, with these further fields as sent and as relayed.
    fn card_action(&mut self, seat: usize, idx: u64, action: Action, sent: Value, relayed: Value) {
        let common = json!({"playIdx": idx, "type": action.code});
        self.builder.pause(450);
        self.builder.drag(seat, idx);
        self.relay(seat, "PlayActions", merge_objects(common.clone(), sent), merge_objects(common, relayed));
    }

    /// Adds a player's emit, the push that relays it to the opponent, and the opponent's Echo of it.
    fn relay(&mut self, seat: usize, uri: &str, sent: Value, relayed: Value) {
        let echo = echo_of(&sent);
        self.action_count += 1;
        self.builder.emit(seat, uri, sent);
        self.builder.push(1 - seat, uri, relayed);
        self.builder.emit(1 - seat, "Echo", echo);
    }

    /// Returns the `battleCode` that this player's client would work out.
    fn battle_code(&self, seat: usize) -> Value {
        let sums = [seat, 1 - seat].map(|seat| self.boards[seat].checksums(seat));
        board_checksum::KEYS.into_iter().zip(sums.as_flattened()).map(|(key, sum)| (key, sum.to_string())).collect()
    }
}

/// Returns the payload of the Echo that answers an emit: the same orders, as the opponent sees them.
fn echo_of(sent: &Value) -> Value {
    let mut echo = sent.clone();
    if let Some(orders) = echo["orderList"].as_array_mut() {
        for order in orders.iter_mut().filter_map(Value::as_object_mut) {
            for details in order.values_mut() {
                details["isSelf"] = u8::from(details["isSelf"] == 0).into();
            }
        }
    }
    if let Some(members) = echo.as_object_mut() {
        members.retain(|key, _| !matches!(key.as_str(), "targetList" | "actionSeq"));
    }
    echo
}

/// Returns the order that moves a card from one zone to another. `is_self` is 1 for the sender's own card.
fn move_order(idx: u64, is_self: u8, from: i64, to: i64) -> Value {
    json!({"move": {"idx": [idx], "isSelf": is_self, "from": from, "to": to}})
}
