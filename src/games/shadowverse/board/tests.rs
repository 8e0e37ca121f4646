//! Tests the board with the messages of one client, which is side 0.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::{
    games::shadowverse::result_and_state_codes::{CEMETERY, DECK, FIELD, HAND},
    model::{Body, Dir, Json, Record},
};

fn apply(board: &mut Board, dir: Dir, name: &str, body: Value) {
    let record = Record { dir, name: name.into(), body: Body::Json(Json::from_serialize(&body)), ..Record::default() };
    board.apply(&BoardMessage::parse(SidedMessage { record: &record, side: 0 }));
}

fn send(board: &mut Board, orders: Value) {
    apply(board, Dir::Up, "PlayActions", json!({"orderList": orders}));
}

fn move_order(index: i64, from: i64, to: i64) -> Value {
    json!({"move": {"idx": [index], "isSelf": 1, "from": from, "to": to}})
}

/// Returns the board of a client that goes first and holds 1, 4 and 3. Its card `n` has the id `1000 + n`.
fn dealt_board() -> Board {
    let mut board = Board::default();
    let deck: Value = (1..=40).map(|index| json!({"idx": index, "cardId": 1000 + index})).collect();
    let hand = |indices: [i64; 3]| -> Value { (0..3).map(|pos| json!({"pos": pos, "idx": indices[pos]})).collect() };
    apply(&mut board, Dir::Down, "Matched", json!({"selfDeck": deck}));
    apply(&mut board, Dir::Down, "Deal", json!({"self": hand([1, 2, 3]), "oppo": hand([1, 2, 3])}));
    apply(&mut board, Dir::Down, "Swap", json!({"self": hand([1, 4, 3])}));
    let orders = json!([{"playerParam": {"isSelf": 1, "maxPP": 1}}, move_order(8, DECK, HAND)]);
    apply(&mut board, Dir::Up, "TurnStart", json!({"orderList": orders}));
    board
}

fn own_id(board: &Board, index: i64) -> Option<i64> {
    board.dealt_card(CardKey { side: 0, index }).map(|card| card.id)
}

#[test]
fn the_sums_are_those_of_a_first_turn() {
    let board = dealt_board();
    assert_eq!([board.sides[0].totals_sum(), board.sides[0].hand_sum()], [141, 1 + 8 + 9 + 32]);
    assert_eq!([board.sides[1].totals_sum(), board.sides[1].hand_sum()], [143, 14]);
}

#[test]
fn a_card_has_the_id_that_it_was_last_given() {
    let mut board = dealt_board();
    send(
        &mut board,
        json!([
            {"add": {"idx": [41], "isSelf": 1, "card": {"cardId": 900}}},
            {"add": {"idx": [42], "isSelf": 1, "card": {"baseIdx": 3}}},
            {"metamorphose": {"idx": [1], "isSelf": 1, "after": {"cardId": 800}}},
        ]),
    );
    apply(&mut board, Dir::Down, "PlayActions", json!({"knownList": [{"idx": 4, "cardId": 7, "isSelf": 1}]}));
    assert_eq!([41, 42, 1, 4].map(|index| own_id(&board, index)), [900, 1003, 800, 1004].map(Some));
}

#[test]
fn a_card_that_goes_back_makes_the_deck_unknown() {
    let mut board = dealt_board();
    assert_eq!(own_id(&board, 2), Some(1002), "a mulligan shuffles nothing");
    send(&mut board, json!([move_order(1, HAND, DECK), move_order(9, DECK, HAND)]));
    assert_eq!([1, 9, 8].map(|index| own_id(&board, index)), [None, None, Some(1008)]);
}

#[test]
fn a_group_moves_the_cards_that_the_unseen_list_names() {
    let mut board = dealt_board();
    let orders = json!([{"move": {"idx": "g1", "isSelf": 1, "from": DECK, "to": HAND}}]);
    let unseen = json!([{"idxList": [34], "isSelf": 1, "from": DECK, "to": HAND}]);
    apply(&mut board, Dir::Up, "PlayActions", json!({"orderList": orders, "uList": unseen}));
    assert_eq!(board.sides[0].cards_in(HAND).last().map(|card| card.index), Some(34));
}

#[test]
fn life_is_confirmed_by_the_totals_or_derived_from_them() {
    let mut board = dealt_board();
    let opponent = &mut board.sides[1];
    opponent.reconcile(143, 14, Some(0));
    assert_eq!((opponent.life, opponent.life_certainty), (20, Certainty::Confirmed));
    opponent.reconcile(100, 15, Some(0));
    assert_eq!((opponent.life, opponent.life_certainty), (20, Certainty::Assumed), "that is another board's sum");
    for _ in 0..2 {
        opponent.reconcile(142, 14, Some(1));
        assert_eq!((opponent.life, opponent.life_certainty), (17, Certainty::Derived));
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn no_card_is_lost_however_the_cards_move(moves in prop::collection::vec((1..=40_i64, 0..4_usize), 0..60)) {
        let zones = [DECK, HAND, FIELD, CEMETERY];
        let mut board = dealt_board();
        send(&mut board, moves.iter().map(|&(index, to)| move_order(index, i64::MAX, zones[to])).collect());
        let side = &board.sides[0];
        let counts = zones.map(|zone| side.cards_in(zone).len() as i64);
        prop_assert_eq!(counts.iter().sum::<i64>(), 40);
        prop_assert_eq!([side.deck_size(), side.cemetery], [counts[0], counts[3]]);
    }
}
