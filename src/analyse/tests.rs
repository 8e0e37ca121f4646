use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::{
    games::{self, shadowverse::NODE},
    model::{Body, Json, Protocol, Record},
    testing::{any_json, seeded},
};

fn records(protocol: &Protocol, bodies: &[Value]) -> Vec<Record> {
    let record = |(body, id)| Record {
        id,
        protocol: protocol.clone(),
        name: "m".into(),
        body: Body::Json(Json::from_serialize(body)),
        ..Record::default()
    };
    bodies.iter().zip(1..).map(record).collect()
}

fn shapes(bodies: &[Value]) -> RecordingShapes {
    RecordingShapes::from_records(records(&Protocol::WEBSOCKET, bodies))
}

fn differences(protocol: &Protocol, reference: &[Value], source: &[Value]) -> Vec<String> {
    let comparison = ShapeComparer { games: games::builtin(), ..ShapeComparer::default() };
    let [reference, source] =
        [reference, source].map(|bodies| RecordingShapes::from_records(records(protocol, bodies)));
    let (findings, _) = comparison.compare_recordings(&reference, &source);
    findings.iter().map(|found| format!("{} {} {}", found.rule, found.path.as_deref().unwrap(), found.count)).collect()
}

fn diff(reference: Value, source: Value) -> Vec<String> {
    differences(&Protocol::WEBSOCKET, reference.as_array().unwrap(), source.as_array().unwrap())
}

fn schema_of(records: impl IntoIterator<Item = Record>) -> Value {
    let schema = Schema::new([records], &games::builtin(), true);
    serde_json::from_str(&schema.json_files().next().unwrap().1).unwrap()
}

/// JSON Schema's meaning of the keywords that are written.
fn accepts(schema: &Value, value: &Value) -> bool {
    let is =
        |name: &str| schema["type"] == name || schema["type"].as_array().is_some_and(|all| all.contains(&name.into()));
    let inner = |schema: &Value, value| schema.is_null() || accepts(schema, value);
    match value {
        Value::Null => is("null"),
        Value::Bool(_) => is("boolean"),
        Value::String(_) => is("string"),
        Value::Number(number) => is("number") || is("integer") && !number.is_f64(),
        Value::Array(items) => is("array") && items.iter().all(|item| inner(&schema["items"], item)),
        Value::Object(entries) => {
            let of = |key| schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]);
            let mut required = schema["required"].as_array().into_iter().flatten();
            is("object")
                && required.all(|key| entries.contains_key(key.as_str().unwrap()))
                && entries.iter().all(|(key, value)| inner(of(key), value))
        }
    }
}

#[test]
fn a_key_is_required_only_if_the_reference_always_has_it() {
    let reference = json!([{"a": 1, "b": 1, "n": null}, {"a": 2, "c": 1, "n": null}]);
    assert_eq!(diff(reference.clone(), json!([{"a": 3, "n": [1], "extra": 1}])), [""; 0]);
    assert_eq!(diff(reference, json!([{"a": 1, "n": 1}, {"n": 1}, {}])), ["missing-key /a 2", "missing-key /n 1"]);
}

#[test]
fn each_change_of_type_or_case_is_named() {
    let found = diff(
        json!([{"a": 1, "b": {}, "c": "x", "d/~": 1.5, "Key": 1}]),
        json!([{"a": "1", "b": [], "c": null, "d/~": true, "key": 1}]),
    );
    let expected =
        ["type-changed /a 1", "type-changed /b 1", "type-changed /c 1", "type-changed /d~1~0 1", "key-case /Key 1"];
    assert_eq!(found, expected);
}

#[test]
fn maps_and_operations_are_collections() {
    let stars = |one: &str, uid: Value| json!([{"stars": {one: {"uid": uid}}}]);
    assert_eq!(diff(stars("1", json!(1)), stars("77", json!(77))), [""; 0]);
    assert_eq!(diff(stars("1", json!(1)), stars("77", json!("77"))), ["type-changed /stars/*/uid 1"]);
    assert_eq!(
        diff(json!([[{"move": {"to": 1}}]]), json!([[{"add": {}}, {"move": {}}]])),
        ["missing-key /*/move/to 1"]
    );
    assert_eq!(diff(json!([[{"card_id": 1}]]), json!([[{"id": 1}]])), ["missing-key /*/card_id 1"]);
}

#[test]
fn an_object_with_ever_new_keys_becomes_a_map() {
    let named = |number: usize| json!({format!("k{number}x"): {"n": number}});
    let many: Vec<Value> = (0..3 * value_shape::MAX_FIELDS).map(named).collect();
    assert!(shapes(&many).example_records().count() < 4);
    assert_eq!(schema_of(records(&Protocol::WEBSOCKET, &many))["additionalProperties"]["required"], json!(["n"]));
    assert_eq!(diff(many.into(), json!([{"other": {}}])), ["missing-key /*/n 1"]);
}

#[test]
fn what_depends_on_the_cards_is_forgiven_in_a_battle() {
    let moved = json!({"move": {"idx": [1], "from": 10, "to": 20}});
    let reference = [json!({"pubSeq": 1, "knownList": [], "orderList": [moved, {"trigger": {"avarice": 1}}]})];
    let other = json!({"orderList": [{"move": {"idx": "g1", "from": 0, "to": 10}}, {"trigger": {"maxAtk": 1}}]});
    assert_eq!(differences(&NODE, &reference, &[other, reference[0].clone()]), [""; 0]);
    let broken = [json!({"orderList": [{"move": {"idx": 1, "from": 0}}]})];
    let expected =
        ["missing-key /knownList 1", "type-changed /orderList/*/move/idx 1", "missing-key /orderList/*/move/to 1"];
    assert_eq!(differences(&NODE, &reference, &broken), expected);
}

#[test]
fn a_repeated_key_counts_once() {
    let twice = Record { body: Body::Json(Json::parse(r#"{"a":1,"a":"x"}"#).unwrap()), ..Record::default() };
    let once = Record { body: Body::Json(Json::parse(r#"{"b":1}"#).unwrap()), ..Record::default() };
    assert_eq!(schema_of([twice, once])["required"], json!([]));
}

#[test]
fn ignoring_takes_a_path_a_name_or_both() {
    let [reference, found] = &records(&Protocol::WEBSOCKET, &[json!({"a": [{"b": 1}]}), json!({"a": [{}]})])[..] else {
        panic!()
    };
    let silences = |pattern: &str| {
        let comparison = ShapeComparer { ignored: vec![pattern.parse().unwrap()], ..ShapeComparer::default() };
        comparison.is_suppressed(&comparison.compare_records(reference, found)[0])
    };
    assert_eq!(["/a/*/b", "/a", "a/0/b", "/*/*/b", "M", "m:/a"].map(silences), [true; 6]);
    assert_eq!(["/a/b", "/a/*/b/c", "/ab", "n:/a"].map(silences), [false; 4]);
}

#[test]
fn a_recording_too_long_to_learn_from_shows_no_free_text() {
    let body = |text: &str, name: &str, id: u64| json!({"text": text, "n": id, "seed": 1_234_567, "name1": name, "vid": id + 1});
    let page = |fillers| {
        let mut bodies = vec![body("Arisa wins", "Luna", 123_456_789)];
        bodies.extend(std::iter::repeat_n(body(&" ".repeat(1 << 20), "Luna", 0), fillers));
        bodies.push(body("", "Arisa", 123_456_788));
        Schema::new([records(&NODE, &bodies)], &games::builtin(), false).markdown()
    };
    assert!(page(0).contains("Player2 wins"));
    let long = page(17);
    assert!(!long.contains("Arisa") && !long.contains("123456789"), "{long}");
    assert!(["\"…\"", "Player1", "1234567"].iter().all(|shown| long.contains(shown)), "{long}");
}

#[test]
fn two_records_are_quoted_without_the_secrets_of_their_recording() {
    let bodies = [json!({"Arisa": "Arisa wins"}), json!({"Arisa": 1}), json!({"name1": "Arisa"})];
    let (all, games) = (records(&NODE, &bodies), games::builtin());
    let mut learner = crate::scrub::SecretCollector::new(&games);
    learner.collect_all(&all);
    let comparison = ShapeComparer { games, scrubber: Some(learner.finish()), ..ShapeComparer::default() };
    let finding = comparison.compare_records(&all[0], &all[1])[0].to_json().to_string();
    assert!(!finding.contains("Arisa") && finding.contains("Player1 wins"), "{finding}");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_schema_accepts_all_that_it_was_drawn_from(bodies in proptest::collection::vec(any_json(), 1..6)) {
        let schema = schema_of(records(&Protocol::WEBSOCKET, &bodies));
        prop_assert!(bodies.iter().all(|body| accepts(&schema, body)));
    }

    #[test]
    fn no_part_differs_from_the_whole(bodies in proptest::collection::vec(any_json(), 1..6)) {
        let comparison = ShapeComparer { strict: true, ..ShapeComparer::default() };
        prop_assert_eq!(comparison.compare_recordings(&shapes(&bodies), &shapes(&bodies[..1])).0, []);
    }

    #[test]
    fn how_the_records_are_shared_out_changes_nothing(bodies in proptest::collection::vec(any_json(), 1..6)) {
        let all = records(&Protocol::WEBSOCKET, &bodies);
        let apart = Schema::new(all.chunks(1).map(<[Record]>::to_vec), &games::builtin(), true);
        let together = Schema::new([all], &games::builtin(), true);
        prop_assert_eq!(apart.markdown(), together.markdown());
    }
}
