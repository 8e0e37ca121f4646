//! `extract` merges a list from every session into one table.

use std::fs;

use serde_json::{Value, json};

use super::traffic::{answer, import, said};
use crate::support::Tap;

/// Runs `extract` on the answers to `/shop`. Returns what it said, and the file.
#[track_caller]
fn extract(tap: &Tap, path: &str, by: &str, out: &str, flags: &[&str]) -> (String, String) {
    let arguments = [&["extract", "name:/shop", "--path", path, "--by", by, "--out", out, "--force"], flags].concat();
    (said(tap, 0, &arguments), fs::read_to_string(tap.path(out)).unwrap())
}

/// The table that one answer gives.
#[track_caller]
fn table_of(body: Value, path: &str, by: &str) -> (String, Value) {
    let tap = Tap::new();
    import(&tap, "one", 1, &[answer("/shop", body)]);
    let (summary, table) = extract(&tap, path, by, "table.json", &[]);
    (summary, serde_json::from_str(&table).unwrap())
}

#[test]
fn the_newest_row_wins_whatever_was_imported_last() {
    let tap = Tap::new();
    let shop = |packs: Value| [answer("/shop", json!({"data": {"packs": packs}}))];
    import(&tap, "new", 9, &shop(json!([{"id": 10, "price": {"gold": 80}}, {"n": 1, "id": 9}])));
    import(
        &tap,
        "old",
        1,
        &shop(json!([{"id": "10", "price": {"gold": 100}, "sale": true}, {"id": 9, "n": 1}, {"id": 2}])),
    );

    let (summary, table) = extract(&tap, ".data.packs", "id", "packs.json", &["--conflicts", "conflicts.ndjson"]);
    assert_eq!(table, "[\n{\"id\":2},\n{\"n\":1,\"id\":9},\n{\"id\":10,\"price\":{\"gold\":80}}\n]\n");
    assert!(
        summary.contains("versions disagree in 1 row") && summary.contains("wrote 3 rows from 2 records"),
        "{summary}"
    );
    assert!(summary.contains("row 10: .price.gold is 80 (new #2), and was 100 (old #"), "{summary}");
    let conflicts = fs::read_to_string(tap.path("conflicts.ndjson")).unwrap();
    let conflicts: Vec<Value> = conflicts.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let fields: Vec<&Value> = conflicts.iter().map(|conflict| &conflict["field"]).collect();
    assert_eq!(fields, [".id", ".price.gold", ".sale"]);
    assert_eq!((conflicts[2]["kept"].get("value"), &conflicts[2]["older"]["value"]), (None, &json!(true)));

    let (_, only_old) = extract(&tap, "/data/packs", "id", "packs.json", &["--session", "old"]);
    assert!(only_old.contains("100"));
}

#[test]
fn a_list_that_comes_back_unchanged_is_the_newest() {
    let tap = Tap::new();
    import(&tap, "one", 1, &[1, 2, 1].map(|cost| answer("/shop", json!([{"id": 7, "cost": cost}]))));
    let (summary, table) = extract(&tap, ".", "id", "t.json", &[]);
    assert_eq!(table, "[\n{\"id\":7,\"cost\":1}\n]\n");
    assert!(summary.contains("is 1 (one #6), and was 2 (one #4)") && summary.contains("from 6 records"), "{summary}");
}

#[test]
fn keys_may_be_composite_nested_or_missing() {
    let row = |set: Value, number: Value| json!({"set": {"id": set}, "no": number});
    let rows = [
        row(json!("a"), json!(1)),
        row(json!(2), json!(u64::MAX)),
        row(json!(2), json!("007")),
        row(json!(2), json!(7)),
    ];
    let body = json!({"list": [rows[0], rows[1], [rows[2], rows[3]], {"no": 1}, 5]});
    let (summary, table) = table_of(body.clone(), "list", "set.id,no");
    assert_eq!(table, json!([rows[3], rows[1], rows[2], rows[0]]));
    assert!(summary.contains("left out 2 rows without set.id and no"), "{summary}");
    assert!(table_of(body, "list", "set.id").0.contains("2 rows had the set.id of another in the same message"));
}

#[test]
fn maps_single_objects_and_arrays_are_rows_too() {
    let body = json!({"map": {"20": {"n": 2}, "3": {"n": 1}}, "counts": {"5": 9}, "one": {"id": 1}, "tuples": [[2, "b"], [1, "a"]]});
    assert_eq!(table_of(body.clone(), "map", "id").1, json!([{"id": "3", "n": 1}, {"id": "20", "n": 2}]));
    assert_eq!(table_of(body.clone(), "map", "n").1, json!([{"n": 1}, {"n": 2}]));
    assert_eq!(table_of(body.clone(), "counts", "id").1, json!([{"id": "5", "value": 9}]));
    assert_eq!(table_of(body.clone(), "..one", "id").1, json!([{"id": 1}]));
    assert_eq!(table_of(body, "tuples", "0").1, json!([[1, "a"], [2, "b"]]));
}

#[test]
fn csv_is_for_excel_and_runs_no_formula() {
    let tap = Tap::new();
    let rows = json!([
        {"id": 1, "text": "進化, \"二\"\n行", "price": {"gold": -5}, "price.gold": null, "tags": [1, "a"]},
        {"id": 2, "text": " =1+1", "@column": "-5", "stars": {"7": 1}},
        {"id": 12_345_678_901_234_567_u64, "text": "-2+3", "@column": "＝A1"},
    ]);
    import(&tap, "one", 1, &[answer("/shop", rows)]);
    let (summary, csv) = extract(&tap, ".", "id", "Table.CSV", &[]);
    let expected = [
        "\u{feff}id,text,price.gold,\"\"\"price.gold\"\"\",tags,'@column,stars",
        "1,\"進化, \"\"二\"\"\n行\",-5,,\"[1,\"\"a\"\"]\",,",
        "2,' =1+1,,,,-5,\"{\"\"7\"\":1}\"",
        "12345678901234567,'-2+3,,,,'＝A1,",
        "",
    ];
    assert_eq!(csv, expected.join("\r\n"));
    assert!(summary.contains("digits past the 15th from 1 cell"), "{summary}");
    assert!(extract(&tap, ".", "id", "t.csv", &["--delimiter", ";"]).1.contains("id;text;"));
}

#[test]
fn rows_and_conflicts_are_scrubbed_with_secrets_from_any_record() {
    let tap = Tap::new();
    let shop = |note: &str| answer("/shop", json!([{"id": 1, "note": note}]));
    let login = answer("/login", json!({"token": "sesame-open-sesame"}));
    import(&tap, "one", 1, &[shop("a sesame-open-sesame"), shop("b sesame-open-sesame")]);
    import(&tap, "two", 2, &[login]);
    let (summary, table) = extract(&tap, ".", "id", "t.json", &[]);
    assert!(summary.contains(".note is") && !(summary + &table).contains("sesame-open"));
    assert!(extract(&tap, ".", "id", "t.json", &["--keep-secrets"]).1.contains("sesame-open"));
}

#[test]
fn a_mistake_writes_nothing_and_says_why() {
    let tap = Tap::new();
    import(&tap, "one", 1, &[answer("/shop", json!({"list": [{"id": 1}]}))]);
    let run = |status, query, path, by, out| {
        said(&tap, status, &["extract", query, "--path", path, "--by", by, "--out", out])
    };
    assert!(run(1, "name:other", "list", "id", "t.json").contains("no record matches"));
    assert!(run(1, "name:/shop", "lsit", "id", "t.json").contains("there is no lsit"));
    assert!(run(1, "name:/shop", "list", "di", "t.json").contains("no row with di"));
    assert!(run(2, "name:/shop", "list", "id", "t.xlsx").contains(".json or .csv"));
    assert!(!tap.path("t.json").exists());

    fs::write(tap.path("t.json"), "mine").unwrap();
    assert!(run(2, "name:/shop", "list", "id", "t.json").contains("--force"));
    assert_eq!(fs::read_to_string(tap.path("t.json")).unwrap(), "mine");
}

#[test]
fn a_damaged_session_gives_no_table() {
    let tap = Tap::new();
    import(&tap, "one", 1, &[answer("/shop", json!([{"id": 1}]))]);
    let session = fs::read_dir(tap.path("store/sessions")).unwrap().next().unwrap().unwrap().path();
    let segment =
        fs::read_dir(session).unwrap().flatten().max_by_key(|file| file.metadata().unwrap().len()).unwrap().path();
    let mut bytes = fs::read(&segment).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 0xff;
    fs::write(segment, bytes).unwrap();
    assert!(tap.error(&["extract", "--path", ".", "--by", "id", "--out", "t.json"]).contains("cannot be read whole"));
    assert!(!tap.path("t.json").exists());
}

#[test]
fn a_table_that_scrubbing_changed_says_so() {
    const WARNING: &str = "scrubbing changed the rows of 1 record";
    for row in [json!({"id": 1, "user_id": 48_151_623}), json!({"id": 1, "mask": {"$bin": "/wA="}})] {
        let (summary, table) = table_of(json!({"list": [row]}), "list", "id");
        assert!(summary.contains(WARNING) && table[0] != row, "{summary}");
    }
    let (summary, _) = table_of(json!({"token": "4f9a0c77e1b2d3", "list": [{"id": 1}]}), "list", "id");
    assert!(!summary.contains("scrubbing"), "{summary}");
}
