//! `--exact` compares the values of matching calls, in `diff` and in `verify`.

use serde_json::{Value, json};

use super::traffic::{answer, call, import, said};
use crate::support::Tap;

fn messages(findings: &[Value]) -> Vec<&str> {
    findings.iter().map(|finding| finding["message"].as_str().unwrap()).collect()
}

/// The findings of `diff --exact` between two answers.
fn differences(expected: Value, found: Value, path: &str) -> Vec<Value> {
    let tap = Tap::new();
    import(&tap, "official", 1, &[answer("/shop", expected)]);
    import(&tap, "mine", 2, &[answer("/shop", found)]);
    tap.json(&["diff", "official", "mine", "--exact", path])
}

#[test]
fn rows_pair_by_their_ids() {
    let packs = |rows: [(u8, u32); 3], now: u8| json!({"packs": rows.map(|(id, cost)| json!({"set_id": 1, "packId": id, "cost": cost})), "now": now});
    let official = packs([(1, 100), (2, 200), (3, 300)], 1);
    assert!(differences(official.clone(), packs([(3, 300), (1, 100), (2, 200)], 2), "/packs").is_empty());

    for path in ["/packs/*/cost", ".packs.cost", "packs/cost", "/shop:/packs/1"] {
        let found = differences(official.clone(), packs([(3, 300), (1, 100), (2, 20)], 2), path);
        assert_eq!(messages(&found), ["/packs/*/cost in the /shop response has another value (at packId 2)"], "{path}");
        assert_eq!([&found[0]["details"][0]["text"], &found[0]["details"][1]["text"]], ["200", "20"]);
    }
    let found = differences(official, packs([(3, 300), (1, 100), (4, 200)], 2), "packs");
    assert_eq!(messages(&found), ["/packs/* in the /shop response is missing (at packId 2)"]);
    assert_eq!(found[0]["count"], 2);
}

#[test]
fn maps_composite_ids_and_numbers_compare_by_what_they_mean() {
    let rows = |order: [usize; 3]| {
        let rows = [(1, 1, 5), (1, 2, 6), (2, 1, 7)];
        order.map(|at| json!({"stage_id": rows[at].0, "slot_no": rows[at].1, "gold": rows[at].2}))
    };
    let official =
        json!({"rows": rows([0, 1, 2]), "map": {"7": 1, "8": 2}, "rate": 1.0, "big": u64::MAX, "list": [1, 2]});
    let mine =
        json!({"rows": rows([2, 1, 0]), "map": {"8": 3, "7": 1}, "rate": 1, "big": u64::MAX - 1, "list": [1, 2, 3]});
    let expected = [
        "/map/* in the /shop response has another value (at key \"8\")",
        "/big in the /shop response has another value",
        "/list/* in the /shop response is not in the reference (at item 2)",
    ];
    assert_eq!(messages(&differences(official, mine, "/")), expected);
}

#[test]
fn a_changed_type_is_reported_once_and_hides_no_changed_value() {
    let rules = |found: Value| -> Vec<Value> {
        differences(json!({"cost": 100, "n": 1}), found, "cost").iter().map(|finding| finding["rule"].clone()).collect()
    };
    assert_eq!(rules(json!({"cost": "100", "n": 1})), ["type-changed"]);
    assert_eq!(rules(json!({"cost": "10", "n": 1})), ["type-changed", "value-changed"]);
    assert_eq!(rules(json!({"n": 1})), ["missing-key"]);
}

#[test]
fn calls_match_by_what_they_ask_for() {
    let tap = Tap::new();
    let card =
        |id: u8, salt: &str, cost: u8| call("/card", json!({"card_id": id, "salt": salt}), json!({"cost": cost}));
    import(&tap, "official", 1, &[card(1, "a", 10), card(2, "b", 20), card(2, "c", 25)]);
    import(&tap, "right", 2, &[card(2, "x", 20), card(1, "y", 10), card(2, "z", 25), card(3, "w", 30)]);
    import(&tap, "wrong", 2, &[card(2, "x", 10)]);

    let summary = said(&tap, 0, &["diff", "official", "right", "--exact", "cost"]);
    assert!(summary.contains("the values of 1 call: the reference has none for the same request"), "{summary}");
    let found = tap.json(&["diff", "official", "wrong", "--exact", "cost"]);
    assert_eq!(found[0]["details"][0]["text"], "25");
    assert_eq!(tap.json(&["coverage", "official", "wrong", "--exact", "cost"])[0]["state"], "differs");
    assert!(tap.error(&["diff", "official", "right", "--exact", "/cots"]).contains("--exact /cots: nothing"));
}

#[test]
fn quoted_values_are_scrubbed() {
    let user = |token: &str| json!({"user": {"token": token, "note": format!("use {token}")}});
    let found = differences(user("official-secret-1"), user("private-secret-22"), "user");
    assert_eq!(found.len(), 2);
    assert!(!json!(found).to_string().contains("-secret-"), "{found:?}");
}

#[test]
fn verify_compares_values_with_a_live_server() {
    let tap = Tap::new();
    let shop = |cost: u8| [answer("/shop", json!({"packs": [{"id": 1, "cost": cost}]}))];
    import(&tap, "official", 1, &shop(100));
    import(&tap, "mine", 2, &shop(10));
    let server = tap.start(&["serve", "mine", "--listen", "127.0.0.1:0"]);
    let target = format!("http://{}/", server.address);

    tap.run(&["verify", "official", "--target", &target]);
    tap.run(&["verify", "mine", "--target", &target, "--exact", "/packs"]);
    let found = tap.json(&["verify", "official", "--target", &target, "--exact", "/packs"]);
    assert_eq!(messages(&found), ["/packs/*/cost in the /shop response has another value (at id 1)"]);
    assert!(tap.error(&["verify", "official", "--target", &target, "--exact", "/pack"]).contains("--exact /pack"));
}
