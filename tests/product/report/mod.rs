//! `report`: what the file holds and leaves out. `page.rs` tests what a browser makes of it.

#[cfg(unix)]
mod browser;
#[cfg(unix)]
mod page;

use std::fs;

use serde_json::{Value, json};
use shadowtap::{
    games::shadowverse::demo::recording,
    model::{Kind, Protocol, Record},
};

use crate::support::Tap;

/// Some of the demo's secrets: a name, an account, a ticket, a UDID, a deck's name, and the battle's id.
const SECRETS: [&str; 6] =
    ["Made-up Player A", "700100201", "DE3000A114000000C0FFEE", "de3000a1-5c1e", "架空の森デッキ", "135791357913"];

/// Returns the demo's records as `export --format ndjson --keep-secrets` writes them.
fn demo_rows() -> Vec<Value> {
    let with_battle = |record: Record| {
        let battle = (record.kind == Kind::Event).then(|| "135791357913".into());
        row_of(&Record { battle, ..record })
    };
    recording().into_iter().map(with_battle).collect()
}

fn row_of(record: &Record) -> Value {
    let mut line = Vec::new();
    record.write_json(&mut line).unwrap();
    serde_json::from_slice(&line).unwrap()
}

/// Returns the demo's rows, in which the server reveals the second card that is played as another.
fn wrong_card_rows() -> Vec<Value> {
    let mut rows = demo_rows();
    let push = rows.iter_mut().filter(|row| row["body"].get("knownList").is_some()).nth(1).unwrap();
    push["body"]["knownList"][0]["cardId"] = 900_211_050.into();
    rows
}

fn write_rows(tap: &Tap, name: &str, rows: &[Value]) {
    fs::create_dir_all(tap.path(name).parent().unwrap()).unwrap();
    fs::write(tap.path(name), rows.iter().map(|row| format!("{row}\n")).collect::<String>()).unwrap();
}

/// Writes a HAR file with a call of no known game for each of the `answers`.
fn write_har(tap: &Tap, name: &str, answers: &[(&str, String)]) {
    let entry = |(path, text): &(&str, String)| {
        json!({
            "startedDateTime": "2026-06-07T12:00:00Z",
            "request": {"method": "GET", "url": format!("https://game.test/{path}"), "headers": []},
            "response": {"status": 200, "headers": [], "content": {"mimeType": "application/json", "text": text}},
        })
    };
    let entries: Value = answers.iter().map(entry).collect();
    fs::write(tap.path(name), json!({"log": {"entries": entries}}).to_string()).unwrap();
}

/// Runs `report` with these arguments, and returns the page.
fn report(tap: &Tap, arguments: &[&str]) -> String {
    tap.run(&[&["report", "--out", "report.html", "--force"], arguments].concat());
    fs::read_to_string(tap.path("report.html")).unwrap()
}

fn blocks(page: &str, kind: &str) -> Vec<Value> {
    let start = format!("<script type=\"application/json\" data-block=\"{kind}\">");
    let texts = page.lines().filter_map(|line| line.strip_prefix(&start)?.strip_suffix("</script>"));
    texts.map(|text| serde_json::from_str(text).unwrap()).collect()
}

fn rows(page: &str) -> Vec<Value> {
    blocks(page, "rows").iter().flat_map(|block| block.as_array().unwrap().clone()).collect()
}

#[test]
fn secrets_are_scrubbed_from_records_findings_titles_and_file_names() {
    let tap = Tap::new();
    let mut demo = demo_rows();
    let request = demo.iter_mut().rfind(|row| row["kind"] == "request").unwrap();
    request["name"] = "battle/add_client_log".into();
    request["http"]["url"] = "https://localhost/shadowverse/battle/add_client_log".into();
    request["body"]["log"] = "1/1:2:3:4:[bid 1 vid 2]Made-up Player A notHandCard&&1/1:2:3:5:ConductError".into();
    let source = "home/alice/700100201.ndjson";
    write_rows(&tap, source, &demo);

    let kept = report(&tap, &[source, "--keep-secrets"]);
    let scrubbed = report(&tap, &[source]);
    for secret in SECRETS {
        assert!(kept.contains(secret) && !scrubbed.contains(secret), "{secret}");
    }
    assert!(!scrubbed.contains("alice"));
    assert!(blocks(&scrubbed, "summary")[0]["findings"].to_string().contains("notHandCard"));
    assert_eq!([&kept, &scrubbed].map(|page| blocks(page, "summary")[0]["isScrubbed"].clone()), [false, true]);
}

#[test]
fn the_findings_are_those_of_check_and_lead_to_their_moments() {
    let tap = Tap::new();
    write_rows(&tap, "match.ndjson", &wrong_card_rows());
    let page = report(&tap, &["match.ndjson"]);
    let findings = blocks(&page, "summary")[0]["findings"].as_array().unwrap().clone();
    let brief = |findings: &[Value]| -> Vec<Value> {
        findings.iter().map(|finding| json!([finding["rule"], finding["message"], finding["records"]])).collect()
    };
    assert_eq!(brief(&findings), brief(&tap.json(&["check", "match.ndjson"])));

    let place = &findings.iter().find(|finding| finding["rule"] == "wrong-card").unwrap()["place"];
    let messages = &blocks(&page, "battle")[0]["moments"][place["moment"].as_u64().unwrap() as usize]["messages"];
    let headings: Vec<&Value> = messages.as_array().unwrap().iter().map(|message| &message["heading"]).collect();
    assert_eq!(headings, ["P2 sent", "Pushed to P1", "P1 sent"]);
    assert_eq!(messages[1]["marks"][0]["field"], "/knownList/0/cardId");
}

#[test]
fn two_players_files_of_one_name_make_one_battle() {
    let tap = Tap::new();
    let demo = wrong_card_rows();
    for (name, connections) in [("a/traffic.ndjson", [1, 3]), ("b/traffic.ndjson", [2, 4])] {
        let own = demo.iter().filter(|row| connections.iter().any(|conn| row["conn"] == *conn));
        write_rows(&tap, name, &own.cloned().collect::<Vec<_>>());
    }
    let page = report(&tap, &["a/traffic.ndjson", "b/traffic.ndjson"]);
    let summary = &blocks(&page, "summary")[0];
    assert_eq!(summary["sources"], json!(["traffic.ndjson", "traffic.ndjson (2)"]));
    assert_eq!(summary["battles"].as_array().unwrap().len(), 1);
    assert!(summary["findings"].as_array().unwrap().iter().any(|finding| finding["place"].is_object()));

    let keys: std::collections::BTreeSet<u64> = rows(&page).iter().map(|row| row["key"].as_u64().unwrap()).collect();
    assert_eq!(keys.len(), demo.len());
}

#[test]
fn browsing_and_huge_bodies_are_left_out_and_counted() {
    let tap = Tap::new();
    let tunnel = Record {
        id: 1,
        kind: Kind::Control,
        protocol: Protocol::TCP,
        host: "clinic.test".into(),
        name: "tunnel".into(),
        notes: vec!["to clinic.test".into()],
        ..Record::default()
    };
    write_rows(&tap, "tunnel.ndjson", &[row_of(&tunnel)]);
    write_har(&tap, "calls.har", &[("master", json!({"table": "a word, ".repeat(200_000)}).to_string())]);

    let page = report(&tap, &["tunnel.ndjson", "calls.har"]);
    assert!(!page.contains("clinic.test") && page.len() < 200_000);
    let notes = blocks(&page, "summary")[0]["scrubbing"].to_string();
    assert!(notes.contains("the body of 1 record") && notes.contains("never read"), "{notes}");
    assert!(report(&tap, &["tunnel.ndjson", "--keep-secrets"]).contains("clinic.test"));
}

#[test]
fn a_reference_adds_the_rows_of_coverage() {
    let tap = Tap::new();
    let answer = |path, body: Value| (path, body.to_string());
    write_har(&tap, "official.har", &[answer("a", json!({"x": 1})), answer("b", json!({"x": 1, "y": 2}))]);
    write_har(&tap, "mine.har", &[answer("b", json!({"x": 1})), answer("c", json!({"x": 1}))]);
    let brief = |rows: &[Value]| rows.iter().map(|row| json!([row["name"], row["state"]])).collect::<Vec<_>>();
    let expected = brief(&tap.json(&["coverage", "official.har", "mine.har"]));
    assert_eq!(expected.len(), 3);

    let page = report(&tap, &["mine.har", "--reference", "official.har"]);
    assert_eq!(brief(blocks(&page, "summary")[0]["coverage"]["rows"].as_array().unwrap()), expected);
    assert_eq!(rows(&page).len(), 4, "the reference's calls are not the report's");
}

#[test]
fn nothing_is_replaced_without_force_or_by_a_part_of_a_source() {
    let tap = Tap::new();
    write_rows(&tap, "match.ndjson", &demo_rows());
    fs::write(tap.path("mine.html"), "mine").unwrap();
    assert!(tap.error(&["report", "match.ndjson", "--out", "mine.html"]).contains("--force"));

    let whole = fs::read_to_string(tap.path("match.ndjson")).unwrap();
    fs::write(tap.path("cut.ndjson"), whole + "{\"id\": 9").unwrap();
    assert!(tap.error(&["report", "cut.ndjson", "--out", "mine.html", "--force"]).contains("cannot be read whole"));
    assert_eq!(fs::read_to_string(tap.path("mine.html")).unwrap(), "mine");
    let names = fs::read_dir(tap.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_string_lossy().ends_with(".draft")).count(), 0);
}
