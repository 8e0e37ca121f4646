use std::fs;

use serde_json::{Value, json};

use crate::support::Tap;

/// The first player's view of a short battle, as the loader writes it: a direction, a URI and a body.
fn rows() -> Vec<(&'static str, &'static str, Value)> {
    let moves = |side, index, from, to| json!({"move": {"idx": [index], "isSelf": side, "from": from, "to": to}});
    let hand = |indices: [i64; 2]| json!([{"pos": 0, "idx": indices[0]}, {"pos": 1, "idx": indices[1]}]);
    let deck: Value = (1..=4).map(|index| json!({"idx": index, "cardId": 900_000_000 + index * 10})).collect();
    let (own, other) = (json!({"userName": "Alpha", "seed": 5}), json!({"userName": "Beta\x1b"}));
    let known = json!([{"idx": 2, "cardId": 900_000_051, "to": 20}]);
    let token = json!({"add": {"idx": [41], "isSelf": 0, "card": {"cardId": 900_000_060}}});
    let target = json!([{"targetIdx": 1, "isSelf": 0}]);
    vec![
        (
            "receive",
            "Matched",
            json!({"bid": "77", "playSeq": 1, "selfInfo": own, "oppoInfo": other, "selfDeck": deck}),
        ),
        ("receive", "Deal", json!({"playSeq": 2, "self": hand([1, 2]), "oppo": hand([1, 2])})),
        ("send", "Swap", json!({"idxList": [2]})),
        ("receive", "Swap", json!({"playSeq": 3, "self": hand([1, 3])})),
        ("send", "TurnStart", json!({"orderList": [moves(1, 4, 0, 10)]})),
        ("send", "PlayActions", json!({"playIdx": 1, "type": 30, "orderList": [moves(1, 1, 10, 20)]})),
        ("send", "TurnEnd", json!({})),
        ("receive", "TurnStart", json!({"pubSeq": 8, "playSeq": 4})),
        ("receive", "TurnStart", json!({"pubSeq": 8, "playSeq": 5})),
        ("receive", "PlayActions", json!({"playSeq": 6, "playIdx": 2, "type": 30, "knownList": known})),
        (
            "send",
            "Echo",
            json!({"playIdx": 2, "type": 30, "orderList": [moves(0, 2, 10, 20), token, moves(0, 41, 50, 20)]}),
        ),
        ("receive", "PlayActions", json!({"playSeq": 7, "playIdx": 2, "type": 10, "oppoTargetList": target})),
        ("send", "Echo", json!({"playIdx": 2, "type": 10, "orderList": [moves(1, 1, 20, 30)]})),
        ("receive", "BattleFinish", json!({"result": 102})),
    ]
}

fn write(tap: &Tap, rows: Vec<(&str, &str, Value)>) {
    let line = |(direction, uri, mut body): (&str, &str, Value)| {
        body["uri"] = uri.into();
        json!({"ts": "2026-06-07T12:00:00Z", "direction": direction, "uri": uri, "body": body}).to_string() + "\n"
    };
    fs::write(tap.path("battle.ndjson"), rows.into_iter().map(line).collect::<String>()).unwrap();
}

#[test]
fn one_players_recording_is_told_with_names() {
    let tap = Tap::new();
    write(&tap, rows());
    fs::write(tap.path("cards.csv"), "\u{feff}id,name\r\n900000010,Squire\r\n900000050,竜騎士\r\n").unwrap();
    insta::assert_snapshot!("one_player", tap.run(&["battle", "battle.ndjson", "--cards", "cards.csv"]));
}

#[test]
fn the_board_at_a_message_has_counters_costs_and_spellboost() {
    let tap = Tap::new();
    let mut rows = rows();
    let code = json!({"key1": "36", "key2": "11", "key3": "0", "key4": "143", "key5": "5", "key6": "0"});
    let orders = json!([
        {"playerParam": {"isSelf": 1, "maxPP": 1}},
        {"move": {"idx": [4], "isSelf": 1, "from": 0, "to": 10}},
        {"alter": {"idx": [3, 4], "isSelf": 1, "type": "add", "spellboost": "a2"}},
        {"alter": {"idx": [4], "isSelf": 1, "type": "add", "cost": "s0"}},
    ]);
    rows[4].2 = json!({"orderList": orders});
    rows[6].2 = json!({"battleCode": code, "cemetery": [0, 0]});
    write(&tap, rows);

    let at = |id| tap.run(&["battle", "battle.ndjson", "--at", id]);
    let start = at("5");
    assert!(start.contains("P1 life ~20  PP 1/1  EP ~2"), "{start}");
    assert!(start.contains("#1 (900000010), #3 (900000030, boost 2), #4 (900000040, cost 0, boost 2)"), "{start}");
    // The code bears out P1's counters. It leaves P2 three short of a usual start, which only life can account for.
    let end = at("7");
    assert!(end.contains("P1 life 20  PP ?/1  EP 2") && end.contains("P2 life ~17  PP 0/0  EP ~3"), "{end}");
    assert!(tap.error(&["battle", "battle.ndjson", "--at", "99"]).contains("no message of a battle"));
}

#[test]
fn a_rematch_under_the_same_id_starts_afresh() {
    let tap = Tap::new();
    write(&tap, [rows(), rows()].concat());
    let told = tap.run(&["battle", "battle.ndjson"]);
    assert_eq!(
        [told.matches("Battle 77").count(), told.matches("Turn 2:").count(), told.matches("Turn 3:").count()],
        [2, 2, 0]
    );
}

#[test]
fn no_battle_is_a_no_and_bad_names_are_an_error() {
    let tap = Tap::new();
    write(&tap, vec![("receive", "InitNetwork", json!({}))]);
    assert!(tap.exits(1, &["battle", "battle.ndjson"]).stdout.is_empty());
    fs::write(tap.path("cards.csv"), "1,One\ntwo\n").unwrap();
    let error = tap.error(&["battle", "battle.ndjson", "--cards", "cards.csv"]);
    assert!(error.contains("cards.csv") && error.contains("line 2"), "{error}");
    assert!(tap.error(&["inspect", "battle.ndjson"]).contains("needs a terminal"));
}

#[test]
fn a_card_table_is_found_beside_the_settings_and_must_be_utf8() {
    let tap = Tap::new();
    let deal =
        json!({"uri": "Deal", "playSeq": 1, "cards": [{"idx": 1, "cardId": 7, "isSelf": 1, "pos": 0, "to": 10}]});
    let row = json!({"ts": "2026-06-07T12:00:00Z", "direction": "receive", "uri": null, "body": deal});
    fs::write(tap.path("battle.ndjson"), row.to_string()).unwrap();
    fs::create_dir(tap.path("settings")).unwrap();
    fs::write(tap.path("settings/shadowtap.toml"), "cards = 'names.csv'").unwrap();
    let command = ["--config", "settings/shadowtap.toml", "battle", "battle.ndjson"];

    fs::write(tap.path("settings/names.csv"), "id,card_id,cost,name_jp\n1,7,2,勇者\n").unwrap();
    assert!(tap.run(&command).contains("勇者"));
    fs::write(tap.path("settings/names.csv"), b"7,\x97\x45\x8e\xd2\n").unwrap();
    assert!(tap.error(&command).contains("names.csv is not UTF-8"));
}
