//! `check`, `diff` and `schema` on files as the community's tools write them, and on the demo's traffic.

use std::fs;

use serde_json::{Value, json};

use crate::support::Tap;

const TURNS: usize = 8;

/// One line of a client's battle file.
#[derive(Clone)]
struct Row {
    second: usize,
    is_sent: bool,
    body: Value,
}

/// Both clients' rows of a healthy battle. The first client goes first.
fn battle(seed: usize, start: usize, relays_codes: bool) -> [Vec<Row>; 2] {
    let (mut clients, mut play_seqs, mut second) = ([Vec::new(), Vec::new()], [0, 0], start);
    let mut row = |client: usize, is_sent: bool, mut body: Value| {
        second += 1;
        if !is_sent {
            play_seqs[client] += 1;
            body["playSeq"] = play_seqs[client].into();
            body.as_object_mut().unwrap().retain(|key, _| relays_codes || key != "battleCode");
        }
        clients[client].push(Row { second, is_sent, body });
    };
    for opening in [json!({"uri": "Matched", "bid": "70001", "selfInfo": {"seed": seed}}), json!({"uri": "Deal"})] {
        (0..2).for_each(|client| row(client, false, opening.clone()));
    }
    for turn in 0..TURNS {
        let (active, waiting) = (turn % 2, 1 - turn % 2);
        let code = |side: usize| -> Value {
            (0..6)
                .map(|key| (format!("key{}", key + 1), (seed * 1000 + turn * 10 + (key + 3 * side) % 6).to_string()))
                .collect()
        };
        let play = json!({"uri": "PlayActions", "type": 30, "playIdx": turn, "knownList": [{"idx": turn, "cardId": 900 + turn}]});
        let end = json!({"uri": "TurnEnd", "battleCode": code(active)});
        for body in [json!({"uri": "TurnStart"}), play, json!({"uri": "TurnEndActions"}), end] {
            row(active, true, body.clone());
            row(waiting, false, body);
        }
        for is_sent in [true, false] {
            row(waiting, is_sent, json!({"uri": "Judge", "battleCode": code(waiting)}));
        }
    }
    clients
}

fn write(tap: &Tap, file: &str, rows: &[Row]) {
    let line = |Row { second, is_sent, body }: &Row| {
        let ts = format!("2026-06-07T{:02}:{:02}:{:02}Z", second / 3600, second / 60 % 60, second % 60);
        let (direction, uri) = if *is_sent { ("send", &body["uri"]) } else { ("receive", &Value::Null) };
        json!({"ts": ts, "direction": direction, "uri": uri, "body": body}).to_string() + "\n"
    };
    fs::write(tap.path(file), rows.iter().map(line).collect::<String>()).unwrap();
}

fn check_both(tap: &Tap, clients: &[Vec<Row>; 2]) -> Vec<Value> {
    write(tap, "a.ndjson", &clients[0]);
    write(tap, "b.ndjson", &clients[1]);
    tap.json(&["check", "a.ndjson", "b.ndjson"])
}

fn desyncs(findings: Vec<Value>) -> Vec<String> {
    let with_effects =
        findings.iter().flat_map(|finding| finding["effects"].as_array().unwrap().iter().chain([finding]));
    let desyncs = with_effects.filter(|finding| finding["rule"] == "desync");
    desyncs.map(|finding| finding["message"].as_str().unwrap().to_owned()).collect()
}

/// Changes what a client thinks of its opponent's hand, from its `first` verdict on.
fn bend(rows: &mut [Row], first: usize) {
    for is_sent in [true, false] {
        let judges = rows.iter_mut().filter(|row| row.is_sent == is_sent && row.body["uri"] == "Judge");
        judges.skip(first).filter_map(|row| row.body.get_mut("battleCode")).for_each(|code| code["key5"] = "7".into());
    }
}

const BENT: &str = "the clients diverge in P1's turn 3, over P1's hand (1041 vs 7)";

#[test]
fn a_desync_is_told_once_with_what_led_to_it() {
    let (tap, mut clients) = (Tap::new(), battle(1, 0, false));
    assert_eq!(check_both(&tap, &clients), [Value::Null; 0]);
    bend(&mut clients[1], 2);
    let [finding] = &check_both(&tap, &clients)[..] else { panic!() };
    assert_eq!((&finding["message"], &finding["count"]), (&json!(BENT), &json!(2)));
    assert_eq!(finding["sources"], json!(["a.ndjson", "b.ndjson"]));
    let output = tap.exits(1, &["check", "a.ndjson", "b.ndjson"]);
    let [text, summary] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(text.starts_with("error[desync]: ") && text.contains("still diverged after P1's turn 4"));
    assert!(text.contains("no action that a client left out gives these sums"), "{text}");
    assert!(summary.contains("cannot hold acks") && summary.contains("8 turn ends"), "{summary}");
    assert!(String::from_utf8(tap.exits(0, &["check", "b.ndjson"]).stderr).unwrap().contains("not checked: desync"));
}

#[test]
fn a_finding_and_the_battle_view_call_the_same_player_p1() {
    let (tap, mut clients) = (Tap::new(), battle(1, 0, true));
    bend(&mut clients[1], 2);
    clients[0][0].body["selfInfo"]["userName"] = "Opener".into();
    clients[1][0].body["oppoInfo"] = json!({"userName": "Opener"});
    // Whoever goes second appears first.
    clients[1][0].second = 0;
    check_both(&tap, &clients);
    for files in [&["a.ndjson", "b.ndjson"][..], &["b.ndjson"]] {
        assert_eq!(desyncs(tap.json(&[&["check"], files].concat())), [BENT]);
        let told = tap.run(&[&["battle"], files].concat());
        assert!(told.contains("Turn 5: P1 Opener, their turn 3"), "{told}");
    }
}

#[test]
fn no_lost_or_doubled_row_makes_or_moves_a_desync() {
    // A battle for each row and each mishap, all in one pair of files.
    for is_bent in [false, true] {
        let (tap, mut files, mut battles) = (Tap::new(), [Vec::new(), Vec::new()], 0);
        for (client, position, is_lost) in
            (0..2).flat_map(|client| (2..12).flat_map(move |at| [(client, at, true), (client, at, false)]))
        {
            battles += 1;
            let mut clients = battle(battles, battles * 200, false);
            bend(&mut clients[1], if is_bent { 2 } else { TURNS });
            let row = clients[client].remove(position);
            clients[client].splice(position..position, vec![row; if is_lost { 0 } else { 2 }]);
            files.iter_mut().zip(clients).for_each(|(file, rows)| file.extend(rows));
        }
        let found = desyncs(check_both(&tap, &files));
        assert_eq!(found.len(), if is_bent { battles } else { 0 });
        assert!(found.iter().all(|message| message.contains("P1's turn 3,")), "{found:?}");
    }
}

#[test]
fn files_pair_up_by_seed_whatever_their_ids_clocks_and_first_rows() {
    let tap = Tap::new();
    let edits: [fn(&mut Vec<Row>); 3] = [
        |rows| rows[0].body["bid"] = "5".into(),
        |rows| rows.iter_mut().for_each(|row| row.second += 7200),
        |rows| drop(rows.drain(..8)),
    ];
    for edit in edits {
        let [mut healthy, mut bent] = [battle(1, 0, false), battle(1, 0, false)];
        bend(&mut bent[1], 2);
        [&mut healthy[1], &mut bent[1]].into_iter().for_each(edit);
        assert_eq!(check_both(&tap, &healthy), [Value::Null; 0]);
        assert_eq!(desyncs(check_both(&tap, &bent)), [BENT]);
    }
}

#[test]
fn a_hole_in_one_file_is_no_desync() {
    let (tap, mut files) = (Tap::new(), [Vec::new(), Vec::new()]);
    for start in 2..14 {
        let mut clients = battle(start, start * 200, false);
        clients[0].drain(start..start + 20);
        files.iter_mut().zip(clients).for_each(|(file, rows)| file.extend(rows));
    }
    assert_eq!(desyncs(check_both(&tap, &files)), [""; 0]);
}

#[test]
fn different_battles_are_not_compared() {
    let (tap, [first, second], [_, rematch]) = (Tap::new(), battle(1, 0, false), battle(2, 0, false));
    assert_eq!(check_both(&tap, &[first.clone(), rematch]), [Value::Null; 0]);
    assert_eq!(check_both(&tap, &[first.clone(), first]), [Value::Null; 0]);
    assert_eq!(check_both(&tap, &[second.clone(), second]), [Value::Null; 0]);
}

#[test]
fn pushes_alone_show_a_desync_in_each_battle_of_a_file() {
    let (tap, mut text) = (Tap::new(), String::new());
    for (seed, first_bent) in [(1, 2), (2, TURNS), (3, 0)] {
        let mut clients = battle(seed, 0, true);
        clients.iter_mut().rev().for_each(|rows| bend(rows, first_bent));
        let mut pushes: Vec<(usize, &Row)> =
            (0..2).flat_map(|to| clients[to].iter().map(move |row| (to, row))).collect();
        pushes.retain(|(_, row)| !row.is_sent && row.body["uri"] != "Matched");
        pushes.sort_by_key(|(_, row)| row.second);
        text.extend(
            pushes.iter().map(|(to, row)| format!("{to:012}\t{}\t{}\n", row.body["uri"].as_str().unwrap(), row.body)),
        );
    }
    fs::write(tap.path("battle_capture.tsv"), text).unwrap();
    let found = tap.json(&["check", "battle_capture.tsv"]);
    assert_eq!(found.iter().map(|finding| finding["count"].as_u64().unwrap()).collect::<Vec<_>>(), [4, 8]);
    assert_eq!(found[0]["message"], BENT);
}

/// A loader's API file, with each call's request and `data`.
fn write_calls(tap: &Tap, file: &str, calls: &[(&str, Value, Value)]) {
    let rows = calls.iter().flat_map(|(name, request, data)| {
        let response = json!({"data_headers": {"result_code": 1}, "data": data});
        [("request", request.clone()), ("response", response)].map(|(direction, body)| {
            let url = format!("http://localhost/{name}");
            json!({"ts": "2026-06-07T12:00:00Z", "direction": direction, "url": url, "body": body}).to_string() + "\n"
        })
    });
    fs::write(tap.path(file), rows.collect::<String>()).unwrap();
}

fn two_servers(tap: &Tap) {
    let index = |user: Value| ("load/index", json!({}), json!({"user_info": user}));
    let official = index(json!({"name": "Arisa4711", "viewer_id": 123456789, "rank": 3}));
    write_calls(tap, "official", &[official, ("gift/top", json!({}), json!([]))]);
    let mine = index(json!({"name": "Arisa4711", "viewer_id": "123456789", "note|`\u{1b}": "for Arisa4711"}));
    write_calls(tap, "mine", &[mine.clone(), mine]);
}

#[test]
fn a_baseline_silences_what_is_known_and_no_more() {
    let tap = Tap::new();
    two_servers(&tap);
    let rules = |more: &[&str]| -> Vec<String> {
        let found = tap.json(&[&["diff", "official", "mine"], more].concat());
        found.iter().map(|finding| format!("{} {}", finding["rule"].as_str().unwrap(), finding["count"])).collect()
    };
    assert_eq!(rules(&[]), ["type-changed 2", "missing-key 2", "missing-message 1"]);
    tap.run(&["diff", "official", "mine", "--ignore", "/data/user_info/rank", "--write-baseline", "known"]);
    assert_eq!(rules(&["--baseline", "known", "--strict"]), ["missing-key 2", "extra-key 2"]);
    let saved = format!(
        "\u{feff}# accepted\r\n\r\n{}",
        fs::read_to_string(tap.path("known")).unwrap().replace('\n', "\r\n").replace("down", "Down")
    );
    fs::write(tap.path("known"), saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    tap.run(&["diff", "official", "mine", "--baseline", "known", "--ignore", "load/index:/data/*/rank"]);
    assert!(tap.error(&["diff", "official", "mine", "--baseline", "mine"]).contains("line 1"));
    assert!(tap.error(&["diff", "official", "mine", "--write-baseline", "mine"]).contains("only a baseline"));
}

#[test]
fn a_quoted_log_loses_a_name_that_comes_much_later() {
    let tap = Tap::new();
    let log = json!({"log": "1/1:[bid 1 vid 2]no card for Arisa4711&&1/2:[bid 1 vid 2]ConductError"});
    let mut calls = vec![("battle/add_client_log", log, json!([]))];
    calls.extend(vec![("load/index", json!({}), json!({"filler": " ".repeat(1 << 20)})); 17]);
    calls.push(("load/index", json!({}), json!({"user_info": {"name": "Arisa4711"}})));
    write_calls(&tap, "log", &calls);
    let printed = String::from_utf8(tap.exits(1, &["check", "log"]).stdout).unwrap();
    assert!(printed.contains("no card for Player1"), "{printed}");
}

#[test]
fn what_is_shown_is_scrubbed_unless_secrets_are_kept() {
    let tap = Tap::new();
    two_servers(&tap);
    let log = json!({"log": "1/1:[bid 1 vid 2]no card for Arisa4711 123456789&&1/2:[bid 1 vid 2]ConductError"});
    let user = json!({"user_info": {"name": "Arisa4711", "viewer_id": 123456789}});
    write_calls(&tap, "log", &[("load/index", json!({}), user), ("battle/add_client_log", log, json!([]))]);
    for keep in [&[][..], &["--keep-secrets"]] {
        let printed = |arguments: &[&str]| String::from_utf8(tap.exits(1, &[arguments, keep].concat()).stdout).unwrap();
        tap.run(&[&["schema", "mine", "--format", "markdown", "--out", "p.md", "--force"], keep].concat());
        let page = fs::read_to_string(tap.path("p.md")).unwrap();
        for text in [printed(&["diff", "official", "mine", "--strict"]), printed(&["check", "log"]), page] {
            assert_eq!([text.contains("Arisa4711"), text.contains("123456789")], [!keep.is_empty(); 2], "{text}");
            assert!(!text.contains('\u{1b}'));
        }
    }
}

#[test]
fn schemas_join_their_sources_and_replace_only_themselves() {
    let tap = Tap::new();
    two_servers(&tap);
    let arguments = ["schema", "mine", "official", "--format", "json-schema", "--out", "out"];
    tap.run(&arguments);
    let schema: Value =
        serde_json::from_slice(&fs::read(tap.path("out/load-index-down.schema.json")).unwrap()).unwrap();
    let user = &schema["properties"]["data"]["properties"]["user_info"];
    assert_eq!((&schema["title"], &user["required"]), (&json!("LoadIndexResponse"), &json!(["name", "viewer_id"])));
    assert_eq!(user["properties"]["viewer_id"]["type"], json!(["integer", "string"]));

    fs::write(tap.path("out/notes.txt"), "mine").unwrap();
    assert!(tap.error(&arguments).contains("--force"));
    tap.run(&["schema", "mine", "--format", "json-schema", "--out", "out", "--force"]);
    assert!(tap.path("out/notes.txt").exists() && tap.path("out/gift-top-down.schema.json").exists());

    tap.run(&["schema", "mine", "official", "--format", "markdown", "--out", "docs/p.md"]);
    let page = fs::read_to_string(tap.path("docs/p.md")).unwrap();
    assert!(page.contains("| `/data/user_info/rank` | integer | 33% (1 of 3) | `3` |"), "{page}");
    assert!(page.contains("`` /data/user_info/note\\|`\\u001b ``") && page.contains("S0-->>C: gift/top"), "{page}");
}

#[test]
fn the_demo_has_one_call_in_maintenance_and_no_other_fault() {
    let tap = Tap::new();
    tap.run(&["demo", "--headless", "--quiet", "--name", "s"]);
    let output = tap.exits(1, &["check", "s"]);
    let [text, summary] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(
        text.starts_with("error[result-code]: gift/top failed: 2011") && summary.starts_with("1 finding "),
        "{text}"
    );
    assert!(summary.contains("turn ends compared") && !summary.contains("not checked"), "{summary}");
    assert_eq!(tap.run(&["diff", "s", "s", "--strict"]), "");
}

#[test]
fn a_name_that_a_long_recording_teaches_late_is_no_key() {
    let tap = Tap::new();
    let write = |file: &str, bodies: &[Value]| {
        let row = |body| json!({"ts": "2026-07-01T00:00:00Z", "direction": "receive", "uri": "Matched", "body": body});
        fs::write(tap.path(file), bodies.iter().map(|body| format!("{}\n", row(body))).collect::<String>()).unwrap();
    };
    let body = |text: &str, name: &str| json!({"uri": "Matched", "text": text, "name1": name, "scores": {"Arisa": 1, "by_dark-knight7": 2, "rank": 3}});
    let mut bodies = vec![body("", "Luna")];
    bodies.extend(std::iter::repeat_n(body(&" ".repeat(1 << 20), "Luna"), 17));
    bodies.extend([body("", "Arisa"), body("", "Dark Knight7")]);
    write("long.ndjson", &bodies);
    write("short.ndjson", &[json!({"uri": "Matched", "text": "", "name1": "Luna", "scores": {"other": 1}})]);

    tap.run(&["schema", "long.ndjson", "--format", "markdown", "--out", "page.md"]);
    let findings = String::from_utf8(tap.exits(1, &["diff", "long.ndjson", "short.ndjson"]).stdout).unwrap();
    for shown in [fs::read_to_string(tap.path("page.md")).unwrap(), findings] {
        assert!(!shown.contains("Arisa") && !shown.contains("knight"), "{shown}");
        assert!(shown.contains("/scores/Player2") && shown.contains("/scores/rank"), "{shown}");
    }
}
