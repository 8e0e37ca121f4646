//! Scrubbing hides what is the user's, and leaves the game as it was played.

use std::{collections::BTreeSet, fs};

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};
use shadowtap::{
    analyse::{Checker, RecordingShapes, ShapeComparer},
    games::{self, shadowverse},
    model::{Body, Json, Kind, Record, RecordSink, Transport},
    scrub::{ScrubReport, SecretCollector},
    store::Store,
};

use super::export;
use crate::support::Tap;

fn entry(method: &str, url: &str, sent: &Value, answer: &Value) -> Value {
    let headers = json!([{"name": "Content-Type", "value": "application/json"}]);
    json!({
        "startedDateTime": "2026-06-07T12:00:00Z",
        "request": {"method": method, "url": url, "headers": headers, "postData": {"text": sent.to_string()}},
        "response": {"status": 200, "headers": headers, "content": {"text": answer.to_string()}},
    })
}

fn write_har(tap: &Tap, name: &str, entries: &[Value]) {
    fs::write(tap.path(name), json!({"log": {"version": "1.2", "entries": entries}}).to_string()).unwrap();
}

fn exported(tap: &Tap, more: &[&str]) -> (String, String) {
    let said = export(tap, "ndjson", "out", &[more, &["--force"]].concat());
    (fs::read_to_string(tap.path("out")).unwrap(), said)
}

#[test]
fn text_sent_as_octet_stream_is_scrubbed_and_protobuf_is_left_out() {
    let upload = |text: &str| {
        let mut entry = entry("POST", "http://game.test/save", &Value::Null, &json!({}));
        entry["request"]["headers"][0]["value"] = "application/octet-stream".into();
        entry["request"]["postData"]["text"] = text.into();
        entry
    };
    let tap = Tap::new();
    write_har(&tap, "uploads.har", &[upload("stage=volcano&password=Lantern4otter9Qx"), upload("\n\tHeron7oak")]);
    tap.run(&["import", "uploads.har"]);

    let (text, _) = exported(&tap, &[]);
    assert!(text.contains("stage=volcano&password="), "{text}");
    assert!(!text.contains("Lantern4otter9Qx") && !text.contains("Heron7oak"), "{text}");
}

#[test]
fn hosts_that_were_never_read_stay_out() {
    let tap = Tap::new();
    let mut writer = Store::open(&tap.path("store")).unwrap().create("evening").unwrap();
    for (host, kind, name) in [
        ("clinic.test", Kind::Control, "tunnel"),
        ("bank.test", Kind::Error, "upstream"),
        ("game.test", Kind::Error, "upstream"),
        ("game.test", Kind::Message, "bytes"),
        (shadowverse::API_HOST, Kind::Error, "upstream"),
    ] {
        let id = writer.next_id();
        writer.add(Record { id, host: host.into(), kind, name: name.into(), ..Record::default() });
    }
    writer.finish().unwrap();
    let (text, said) = exported(&tap, &[]);
    assert!(text.lines().count() == 3 && !text.contains("clinic") && !text.contains("bank"), "{text}");
    assert!(said.contains("2 records (of hosts whose traffic was never read)"), "{said}");
    assert_eq!(exported(&tap, &["--keep-secrets"]).0.lines().count(), 5);
}

#[test]
fn a_stores_copy_of_a_profile_covers_what_was_recorded_before_it() {
    let tap = Tap::new();
    write_har(&tap, "a.har", &[entry("POST", "https://game.test/me", &json!({}), &json!({"hero": "Wexcombe"}))]);
    let sides = "[request]\nlayers = ['json']\n[response]\nlayers = ['json']";
    let profile = format!("name = 'skyfall'\nhosts = ['game.test']\n{sides}\n[secrets]\nnames = ['hero']");
    fs::write(tap.path("p.toml"), profile).unwrap();
    tap.run(&["import", "a.har", "--name", "before"]);
    tap.run(&["import", "a.har", "--name", "after", "--profile", "p.toml"]);
    assert!(exported(&tap, &["--session", "before"]).0.contains(r#"{"hero":"Player1"}"#));
}

#[test]
fn a_private_server_is_covered_in_sessions_before_the_game_called_it() {
    let tap = Tap::new();
    let news = json!({"now_name": "Wexcombe", "text": "Wexcombe wins"});
    write_har(&tap, "a.har", &[entry("POST", "http://127.0.0.1:5148/news", &json!({}), &news)]);
    let mut call = entry("POST", "http://127.0.0.1:5148/load/index", &json!({}), &json!({}));
    call["request"]["headers"] = json!([{"name": "SID", "value": "1"}, {"name": "PARAM", "value": "1"}]);
    write_har(&tap, "b.har", &[call]);
    tap.run(&["import", "a.har"]);
    tap.run(&["import", "b.har"]);
    assert!(exported(&tap, &["--all"]).0.contains("Player1 wins"));
}

#[test]
fn what_verify_was_given_is_in_nothing_that_it_prints_or_writes() {
    let tap = Tap::new();
    let login =
        |badge: &str, answer: Value| [entry("POST", "http://game.test/login", &json!({"badge": badge}), &answer)];
    write_har(&tap, "recorded.har", &login("recorded", json!({"error": 0, "seen": {"a": 1}})));
    write_har(&tap, "live.har", &login("otter", json!({"error": "no otter here", "seen": {"a": 1, "otter": 1}})));
    let server = tap.start(&["serve", "live.har", "--listen", "127.0.0.1:0"]);
    let target = format!("http://{}/", server.address);
    for more in [&["--junit", "report"][..], &["--json", "--keep-secrets"], &["--write-baseline", "baseline"]] {
        let arguments = ["verify", "recorded.har", "--target", &target, "--strict", "--set", "badge=otter"];
        let output = tap.command(&[&arguments, more].concat()).output().unwrap();
        let files = ["report", "baseline"].map(|name| fs::read(tap.path(name)).unwrap_or_default());
        let all = String::from_utf8([output.stdout, output.stderr, files.concat()].concat()).unwrap();
        assert!(all.contains("/error") && !all.contains("otter"), "{all}");
    }
}

/// Every key and string of the demo's battle, and the names of its messages.
fn protocol_words() -> Vec<String> {
    let mut words = BTreeSet::new();
    for record in shadowverse::demo::recording() {
        let strings = record.node().text().split('"').skip(1).step_by(2);
        words.extend(strings.chain([record.name.as_str()]).map(str::to_owned));
    }
    words.into_iter().filter(|word| word.is_ascii() && !word.contains(|found: char| found.is_ascii_digit())).collect()
}

fn player_name() -> impl Strategy<Value = String> {
    let respell = |(word, way): (String, u8)| match way {
        0 => word.to_uppercase(),
        1 => word.to_lowercase(),
        2 => word.replace('_', " "),
        _ => word,
    };
    (proptest::sample::select(protocol_words()), 0..6_u8).prop_map(respell)
}

fn findings(records: &[Record]) -> Vec<String> {
    let mut checker = Checker::new(&games::builtin());
    for record in records {
        checker.push(record);
    }
    checker.finish();
    checker.findings().iter().map(|finding| finding.message.clone()).collect()
}

proptest! {
    #![proptest_config(Config { cases: 12, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_scrubbed_battle_passes_check_and_diff_whatever_strangers_are_called(
        strangers in proptest::collection::vec((player_name(), prop_oneof![1..50_u64, 900_111_000..900_111_090_u64]), 1..120),
    ) {
        let games = games::builtin();
        let ranking: Value = strangers.iter().map(|(name, id)| json!({"name": name, "viewer_id": id})).collect();
        let ranking = Record {
            protocol: shadowverse::API,
            name: "ranking/top".into(),
            transport: Transport::Decoded,
            body: Body::Json(Json::from_serialize(&json!({"ranking": ranking}))),
            ..Record::default()
        };
        let original = shadowverse::demo::recording();
        let mut learner = SecretCollector::new(&games);
        learner.collect(&ranking);
        learner.collect_all(&original);
        let scrubber = learner.finish();
        let mut scrubbed = original.clone();
        for record in &mut scrubbed {
            scrubber.scrub_record(record, &mut ScrubReport::default());
        }

        prop_assert!(scrubbed.iter().all(|record| !record.node().text().contains("Made-up Player")));
        prop_assert_eq!(findings(&scrubbed), [""; 0]);
        let comparison = ShapeComparer { games, strict: true, keep_secrets: true, ..ShapeComparer::default() };
        let (differences, _) = comparison.compare_recordings(&RecordingShapes::from_records(original.clone()), &RecordingShapes::from_records(scrubbed.clone()));
        prop_assert_eq!(differences.iter().map(|finding| &finding.message).collect::<Vec<_>>(), [""; 0]);
        for (before, after) in original.iter().zip(&scrubbed) {
            prop_assert_eq!(&before.name, &after.name);
            prop_assert_eq!(before.node().get("orderList"), after.node().get("orderList"));
        }
    }
}
