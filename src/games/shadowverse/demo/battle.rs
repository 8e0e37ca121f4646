//! A small but consistent battle: each turn a player plays one follower and attacks with the others.

use serde_json::{Value, json};

use super::builder::{BATTLE_ID, PLAYERS, RecordingBuilder, merge_objects};
use crate::games::shadowverse::{
    action::Action,
    battle_code,
    codes::{self, CEMETERY, FIELD, HAND},
};

pub(super) const DECK_SIZE: u64 = 40;

const SEED: u64 = 246_813_579;

/// The index of a leader as a target.
const LEADER: u64 = 0;

/// By seat, the turn in which that player evolves.
const EVOLVES_IN: [u64; 2] = [5, 4];

pub(super) fn card_id(seat: usize, idx: u64) -> u64 {
    900_111_000 + 100_000 * seat as u64 + 10 * idx.min(5 + idx % 9)
}

struct Side {
    life: i64,
    turn: u64,
    evolutions: i64,
    cemetery: i64,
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

struct Battle<'a> {
    table: &'a mut RecordingBuilder,
    sides: [Side; 2],
    actions: u64,
}

/// Gives the winner's seat.
pub(super) fn play(table: &mut RecordingBuilder) -> usize {
    let side = |evolutions| Side {
        life: 20,
        turn: 0,
        evolutions,
        cemetery: 0,
        drawn: 3,
        hand: vec![1, 2, 3],
        field: Vec::new(),
    };
    let (mut battle, mut seat) = (Battle { table, sides: [side(2), side(3)], actions: 0 }, 0);
    battle.begin();
    while battle.turn(seat) {
        seat = 1 - seat;
    }
    (0..2).for_each(|to| battle.table.push(to, "BattleFinish", json!({"result": if to == seat { 101 } else { 102 }})));
    seat
}

impl Battle<'_> {
    fn begin(&mut self) {
        let info = |seat: usize| json!({"userName": PLAYERS[seat].name, "oppoId": PLAYERS[1 - seat].viewer_id, "country_code": "JPN", "seed": SEED});
        let class = |seat: usize| json!({"rank": (3 + seat).to_string(), "classId": (1 + seat).to_string(), "charaId": (1 + seat).to_string()});
        let hand = json!([{"pos": 0, "idx": 1}, {"pos": 1, "idx": 2}, {"pos": 2, "idx": 3}]);
        (0..2).for_each(|seat| self.table.emit(seat, "InitRoomBattle", json!({})));
        for seat in 0..2 {
            let deck: Value = (1..=DECK_SIZE).map(|idx| json!({"idx": idx, "cardId": card_id(seat, idx)})).collect();
            self.table.push(
                seat,
                "Matched",
                json!({"bid": BATTLE_ID, "selfInfo": info(seat), "oppoInfo": info(1 - seat), "selfDeck": deck}),
            );
        }
        (0..2).for_each(|seat| self.table.emit(seat, "Loaded", json!({})));
        for seat in 0..2 {
            self.table.push(
                seat,
                "BattleStart",
                json!({"turnState": seat, "selfInfo": class(seat), "oppoInfo": class(1 - seat)}),
            );
            self.table.push(seat, "Deal", json!({"self": hand, "oppo": hand}));
        }
        for seat in 0..2 {
            self.table.emit(seat, "Swap", json!({"idxList": []}));
            self.table.push(seat, "Swap", json!({"self": hand}));
        }
        (0..2).for_each(|seat| {
            self.table.push(seat, "Ready", json!({"self": hand, "oppo": hand, "idxChangeSeed": SEED / 7, "spin": 0}))
        });
    }

    /// Says whether the battle goes on.
    fn turn(&mut self, seat: usize) -> bool {
        self.table.pause(300);
        (0..2).for_each(|seat| self.table.heartbeat(seat));
        let side = &mut self.sides[seat];
        (side.turn, side.drawn) = (side.turn + 1, side.drawn + 1);
        side.hand.push(side.drawn);
        let (turn, ready) = (side.turn, side.field.clone());
        let orders = json!([{"playerParam": {"isSelf": 1, "maxPP": 1}}, moved(side.drawn, 1, codes::DECK, HAND)]);
        self.act(seat, "TurnStart", json!({"orderList": orders, "actionSeq": self.actions}), json!({"spin": 0}));

        self.summon(seat);
        if turn == EVOLVES_IN[seat] {
            self.evolve_and_fight(seat);
        }
        for Follower { idx, attack, .. } in ready {
            if self.sides[1 - seat].life > 0 {
                self.sides[1 - seat].life -= attack;
                self.attack(seat, idx, LEADER, json!([]));
            }
        }

        self.table.pause(400);
        let goes_on = self.sides[1 - seat].life > 0;
        let orders = json!([{"trigger": {"isSelf": 1, "turnEndRestore": self.sides[seat].hand}}]);
        self.act(seat, "TurnEndActions", json!({"orderList": orders}), json!({}));
        let (uri, cemetery) =
            (if goes_on { "TurnEnd" } else { "TurnEndFinal" }, [seat, 1 - seat].map(|of| self.sides[of].cemetery));
        self.table.emit(
            seat,
            uri,
            json!({"battleCode": self.code(seat), "type": 0, "actionSeq": self.actions, "cemetery": cemetery}),
        );
        self.table.push(1 - seat, uri, json!({"turnState": 0}));
        self.table.emit(1 - seat, "Judge", json!({"battleCode": self.code(1 - seat)}));
        self.table.push(1 - seat, "Judge", json!({"spin": 0}));
        goes_on
    }

    /// Card `n` costs `n`, and comes in turn `n`.
    fn summon(&mut self, seat: usize) {
        let side = &mut self.sides[seat];
        let idx = side.hand.remove(0);
        side.field.push(Follower { idx, attack: idx as i64, life: idx as i64 });
        let known = json!([{"idx": idx, "cardId": card_id(seat, idx), "to": FIELD, "cost": idx}]);
        self.action(
            seat,
            idx,
            Action::PLAY,
            json!({"orderList": [moved(idx, 1, HAND, FIELD)]}),
            json!({"knownList": known}),
        );
    }

    /// The newest follower evolves, and destroys the opponent's newest.
    fn evolve_and_fight(&mut self, seat: usize) {
        let Some(Follower { idx, attack, life }) = self.sides[seat].field.pop() else { return };
        self.sides[seat].evolutions -= 1;
        self.action(
            seat,
            idx,
            Action::EVOLVE,
            json!({"orderList": [{"evolution": {"idx": [idx], "isSelf": 1}}]}),
            json!({}),
        );
        let victim = self.sides[1 - seat].field.pop();
        let life = life + 2 - victim.map_or(0, |victim| victim.attack);
        self.sides[seat].field.push(Follower { idx, attack: attack + 2, life });
        if let Some(victim) = victim {
            self.sides[1 - seat].cemetery += 1;
            self.attack(seat, idx, victim.idx, json!([moved(victim.idx, 0, FIELD, CEMETERY)]));
        }
    }

    fn attack(&mut self, seat: usize, idx: u64, target: u64, orders: Value) {
        let targets = json!([{"targetIdx": target, "isSelf": 0}]);
        self.action(
            seat,
            idx,
            Action::ATTACK,
            json!({"targetList": targets, "orderList": orders}),
            json!({"oppoTargetList": targets}),
        );
    }

    fn action(&mut self, seat: usize, idx: u64, action: Action, sent: Value, relayed: Value) {
        let what = json!({"playIdx": idx, "type": action.code});
        self.table.pause(450);
        self.table.drag(seat, idx);
        self.act(seat, "PlayActions", merge_objects(what.clone(), sent), merge_objects(what, relayed));
    }

    /// The opponent is told, and echoes how the same looks from the other side.
    fn act(&mut self, seat: usize, uri: &str, sent: Value, relayed: Value) {
        let mut echo = sent.clone();
        for order in echo["orderList"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            order.values_mut().for_each(|order| order["isSelf"] = u8::from(order["isSelf"] == 0).into());
        }
        echo.as_object_mut()
            .into_iter()
            .for_each(|echo| echo.retain(|key, _| !matches!(key.as_str(), "targetList" | "actionSeq")));
        self.actions += 1;
        self.table.emit(seat, uri, sent);
        self.table.push(1 - seat, uri, relayed);
        self.table.emit(1 - seat, "Echo", echo);
    }

    /// `battleCode`, as that player's client works it out.
    fn code(&self, seat: usize) -> Value {
        let sums = |seat: usize| {
            let side = &self.sides[seat];
            let totals = side.life
                + 2 * side.cemetery
                + 3 * (DECK_SIZE - side.drawn) as i64
                + 4 * side.evolutions
                + 5 * side.turn as i64;
            let hand = side.hand.iter().zip(1..).map(|(&idx, position)| position * idx as i64).sum();
            let field = side.field.iter().zip(1..).map(|(card, position)| {
                card_id(seat, card.idx) as i64 + position * (card.idx as i64 + 2 * card.attack + 3 * card.life)
            });
            [totals, hand, field.sum()]
        };
        let keys = sums(seat).into_iter().chain(sums(1 - seat)).zip(battle_code::KEYS);
        keys.map(|(sum, key)| (key, sum.to_string())).collect()
    }
}

fn moved(idx: u64, is_self: u8, from: i64, to: i64) -> Value {
    json!({"move": {"idx": [idx], "isSelf": is_self, "from": from, "to": to}})
}
