use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::{Value, json};
use shadowtap::{
    decode::layers::from_base64,
    games::shadowverse::{
        API, envelope,
        identity::{Udid, deobfuscate},
    },
    model::{Record, Transport},
};

use super::{NOTHING, serve, served, verify};
use crate::support::Tap;

const STRANGER: &str = "fedcba98-7654-4321-8fed-cba987654321";

fn with_demo() -> Tap {
    let tap = Tap::new();
    tap.run(&["demo", "--quiet", "--name", "demo"]);
    tap
}

fn header<'a>(record: &'a Value, name: &str) -> &'a str {
    let headers = record["http"]["headers"].as_array().unwrap();
    headers.iter().find(|header| header[0] == name).map_or("", |header| header[1].as_str().unwrap())
}

#[test]
fn the_demo_is_a_healthy_battle_over_tls() {
    let tap = with_demo();
    let findings = tap.json(&["check", "demo"]);
    assert_eq!(
        findings.iter().map(|found| [&found["rule"], &found["name"]]).collect::<Vec<_>>(),
        [["result-code", "gift/top"]]
    );
    assert_eq!(tap.search("is:undecoded or kind:error"), [] as [Value; 0]);
    for query in
        ["進化", "name:PlayActions .type=10", "name:PlayActions .type=20", "name:SlideObject kind:ack", "name:Gungnir"]
    {
        assert!(!tap.search(query).is_empty(), "{query}");
    }
    assert_eq!(tap.search("name:BattleFinish").len(), 2);
    for request in tap.search("kind:request") {
        assert!(request["http"]["url"].as_str().unwrap().starts_with("https://"));
        assert_eq!(header(&request, "X-Shadowtap-Demo"), "made-up traffic");
    }
    // No push is ahead of the emit that caused it.
    let turns: Vec<Value> =
        tap.search("name:TurnStart kind:event").iter().map(|record| record["dir"].clone()).collect();
    assert!(turns.len() >= 16 && turns.chunks(2).all(|pair| pair == ["up", "down"]), "{turns:?}");
    assert!(!tap.path("certs").exists());
}

#[test]
fn a_recording_passes_against_itself_again_and_again() {
    let tap = with_demo();
    let server = serve(&tap, &["demo"]);
    assert_eq!(verify(&tap, server.address, &["demo"]), NOTHING);
    let target = format!("https://{}/shadowverse/", server.address);
    let steps = tap.run(&["verify", "demo", "--target", &target, "--strict", "--junit", "reports/demo.xml"]);
    assert!(steps.lines().all(|line| line.starts_with("ok ")) && steps.contains("player 2"), "{steps}");
    let report = fs::read_to_string(tap.path("reports/demo.xml")).unwrap();
    assert!(
        report.contains(&format!(r#"tests="{}" failures="0""#, steps.lines().count()))
            && report.contains("call load/index")
    );
    assert!(!server.stop().contains("miss"));
    assert_eq!(served(&tap, "name:BattleFinish").len(), 4);
}

#[test]
fn scrubbed_fixtures_replay_on_both_sides() {
    let tap = with_demo();
    tap.run(&["export", "--format", "fixtures", "--out", "fixtures"]);
    let server = serve(&tap, &["fixtures"]);
    assert_eq!(verify(&tap, server.address, &["fixtures"]), NOTHING);
    assert_eq!(verify(&tap, server.address, &["demo"]), NOTHING);
}

#[test]
fn a_client_that_never_said_its_udid_is_answered_too() {
    let tap = with_demo();
    let server = serve(&tap, &["demo"]);
    let (games, mut answer) = (shadowtap::games::builtin(), Vec::new());
    let mut request =
        Record { protocol: API, transport: Transport::Http, key: Some(STRANGER.into()), ..Record::default() };
    games
        .rewrite(
            &mut request,
            &json!({"deck_format": 2, "viewer_id": "5", "steam_id": 5, "steam_session_ticket": "00"}),
        )
        .unwrap();
    let mut connection = TcpStream::connect(server.address).unwrap();
    let head = format!("POST /deck/info HTTP/1.0\r\nHost: a\r\nContent-Length: {}\r\n\r\n", request.size);
    connection.write_all(&[head.as_bytes(), &request.raw].concat()).unwrap();
    connection.read_to_end(&mut answer).unwrap();
    let sealed = from_base64(answer.rsplit(|&byte| byte == b'\n').next().unwrap()).unwrap();
    let plain = envelope::decrypt(&sealed, Udid::new(STRANGER).unwrap().iv()).unwrap();
    assert!(plain.starts_with(b"\x82\xacdata_headers") && String::from_utf8_lossy(&plain).contains("user_deck_list"));
}

#[test]
fn another_install_is_answered_under_its_own_key() {
    let tap = with_demo();
    let server = serve(&tap, &["demo"]);
    let udid = format!("udid={STRANGER}");
    assert_eq!(
        verify(&tap, server.address, &["demo", "--set", &udid, "--set", "ticket=AB12", "--set", "steam_id=5"]),
        NOTHING
    );
    server.stop();
    let (signups, answers) = (served(&tap, "name:tool/signup dir:up"), served(&tap, "name:tool/signup dir:down"));
    assert_eq!(deobfuscate(header(&signups[0], "UDID")).unwrap(), STRANGER);
    assert_eq!(header(&signups[0], "SID"), Udid::new(STRANGER).unwrap().first_sid("0"));
    assert_eq!(
        [&signups[0]["body"]["steam_id"], &signups[0]["body"]["steam_session_ticket"]],
        [&json!(5), &json!("AB12")]
    );
    assert_ne!(deobfuscate(header(&signups[1], "UDID")).unwrap(), STRANGER);
    let headers = &answers[0]["body"]["data_headers"];
    assert_eq!(headers["udid"], STRANGER);
    assert!(
        (headers["servertime"].as_i64().unwrap() - shadowtap::model::Time::now().nanos() / 1_000_000_000).abs() < 600
    );
    assert_eq!(served(&tap, "name:InitNetwork kind:event dir:up")[0]["body"]["uuid"], STRANGER);
}

#[test]
fn each_fault_of_a_server_is_found_and_the_run_goes_on() {
    let tap = with_demo();
    let server = serve(&tap, &["demo"]);
    let route = format!("127.0.0.1:0=http://{}", server.address);
    let rules = [
        "name:check/game_start dir:down => del(.data.tos_state)",
        "name:deck/info dir:down => .data_headers.result_code = 102 | .data = []",
        "name:Matched => .selfInfo.seed |= tostring",
        "name:Deal => drop",
        "name:Loaded kind:ack => drop",
        "name:Swap kind:ack => [0]",
    ];
    let rules = rules.into_iter().flat_map(|rule| ["--rule", rule]);
    let faulty = tap.start(&["capture", "--quiet", "--route", &route].into_iter().chain(rules).collect::<Vec<_>>());
    let expected = [
        "missing-key check/game_start /data/tos_state",
        "result-code deck/info /data_headers/result_code",
        "type-changed Matched /selfInfo/seed",
        "missing-ack Loaded",
        "missing-message Deal",
        "wrong-ack Swap",
    ];
    let mut found = verify(&tap, faulty.address, &["demo", "--timeout", "8s", "--junit", "report.xml"]);
    found.sort_by_key(|finding| expected.iter().position(|known| known == finding));
    assert_eq!(found, expected);
    let report = fs::read_to_string(tap.path("report.xml")).unwrap();
    assert!(report.contains(r#"failures="12""#) && report.contains("push BattleFinish"), "{report}");
}

/// A loader's two files, with that many answers of "not yet" before the match.
fn loader_files(tap: &Tap, folder: &str, battle: &str, retries: usize) {
    let mut second = 0;
    let mut row = |direction: &str, place: (&str, Value), body: Value| {
        second += 1;
        json!({"ts": format!("2026-06-07T12:00:{second:02}.0000000Z"), "direction": direction, place.0: place.1, "body": body}).to_string()
    };
    let matching =
        |state, node| json!({"matching_state": state, "retry_period": 0, "battle_id": battle, "node_server_url": node});
    let calls = [("deck/info", json!({"user_deck_list": []}))].into_iter();
    let calls = calls.chain(vec![("battle/do_matching", matching(3002, "")); retries]);
    let mut traffic = Vec::new();
    for (name, data) in calls.chain([("battle/do_matching", matching(3004, "localhost:1/socket.io/"))]) {
        let url = || ("url", json!(format!("http://localhost:1/{name}")));
        let request = json!({"deck_no": 1, "viewer_id": "A".repeat(64), "steam_id": 1, "steam_session_ticket": "00"});
        traffic.push(row("request", url(), request));
        traffic.push(row(
            "response",
            url(),
            json!({"data_headers": {"servertime": 1, "result_code": 1}, "data": data}),
        ));
    }
    let mut fight = Vec::new();
    for uri in ["InitNetwork", "Matched", "BattleStart", "Swap", "TurnStart", "BattleFinish"] {
        if matches!(uri, "Swap" | "TurnStart") {
            fight.push(row("send", ("uri", json!(uri)), json!({"idxList": []})));
        }
        let mut push = json!({"uri": uri, "bid": battle, "resultCode": 1});
        if uri == "TurnStart" {
            push["playSeq"] = 1.into();
        }
        fight.push(row("receive", ("uri", Value::Null), push));
    }
    fs::create_dir(tap.path(folder)).unwrap();
    fs::write(tap.path(folder).join("traffic.ndjson"), traffic.join("\n")).unwrap();
    fs::write(tap.path(folder).join("battle-traffic.ndjson"), fight.join("\n")).unwrap();
}

#[test]
fn loader_files_get_what_they_lack_and_the_live_servers_ids() {
    let tap = Tap::new();
    loader_files(&tap, "recorded", "111", 1);
    loader_files(&tap, "live", "222", 3);
    let server = serve(&tap, &["live"]);
    assert_eq!(verify(&tap, server.address, &["recorded"]), NOTHING);
    server.stop();
    assert_eq!(served(&tap, "name:battle/do_matching dir:up").len(), 4);
    assert_eq!(header(&served(&tap, "name:/socket.io/ dir:up")[0], "BattleId"), "222");
    let emits = served(&tap, "event:msg kind:event");
    let seen = emits
        .iter()
        .map(|emit| format!("{} {} {}", emit["name"].as_str().unwrap(), emit["body"]["pubSeq"], emit["body"]["bid"]));
    let expected = ["InitNetwork", "InitBattle", "Loaded", "Swap", "TurnStart"].into_iter().zip(1..);
    assert_eq!(
        seen.collect::<Vec<_>>(),
        expected.map(|(uri, number)| format!("{uri} {number} \"222\"")).collect::<Vec<_>>()
    );
    assert_eq!(served(&tap, "name:Gungnir dir:down").len(), served(&tap, "name:Gungnir dir:up").len().max(1));
}

#[test]
fn a_call_that_was_not_recorded_is_refused_in_the_games_own_terms() {
    let tap = Tap::new();
    loader_files(&tap, "recorded", "111", 0);
    let server = serve(&tap, &["recorded"]);
    let found = verify(&tap, server.address, &["recorded/traffic.ndjson", "--signup", "--set", "deck_no=2"]);
    let refused =
        ["deck/info", "battle/do_matching"].map(|name| format!("result-code {name} /data_headers/result_code"));
    assert_eq!(found, refused);
    let log = server.stop();
    assert!(log.contains("(deck/info), but body.deck_no is 2, recorded 1"), "{log}");
    assert_eq!(served(&tap, "dir:down .data_headers.result_code=102").len(), 2);
    // A new install gets an account all the same, and goes on under its id.
    let given = &served(&tap, "name:tool/signup dir:down")[0]["body"]["data_headers"]["viewer_id"];
    assert_eq!(served(&tap, "name:deck/info dir:up")[0]["body"]["viewer_id"], given.to_string());
}

#[test]
fn pushes_alone_can_be_served_but_not_verified() {
    let tap = Tap::new();
    loader_files(&tap, "recorded", "111", 0);
    let battle = fs::read_to_string(tap.path("recorded/battle-traffic.ndjson")).unwrap();
    fs::write(
        tap.path("pushes.ndjson"),
        battle.lines().filter(|row| row.contains("receive")).collect::<Vec<_>>().join("\n"),
    )
    .unwrap();
    let server = serve(&tap, &["pushes.ndjson"]);
    assert_eq!(verify(&tap, server.address, &["recorded/battle-traffic.ndjson"]), NOTHING);
    let target = format!("http://{}/", server.address);
    assert!(tap.error(&["verify", "pushes.ndjson", "--target", &target]).contains("only the server's pushes"));
    assert!(
        tap.error(&["verify", "recorded", "--target", &target, "--set", "stem_id=1"])
            .contains("did you mean steam_id?")
    );
    // It is ours, and nothing listens on it.
    let closed = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    closed.bind(&std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let target = format!("http://{}/", closed.local_addr().unwrap().as_socket().unwrap());
    assert!(tap.error(&["verify", "recorded", "--target", &target]).contains("cannot connect to 127.0.0.1"));
}
