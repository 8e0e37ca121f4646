//! `verify` in a two-player match: seats, missing pushes, the rules of `check`, and a wrong base.

use std::{
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Barrier},
    thread,
};

use serde_json::{Value, json};

use super::{NOTHING, serve, served, verify};
use crate::support::Tap;

const VIEWER_IDS: [u64; 2] = [700_001, 700_002];

/// Two players' loader files of one match, in which each plays three cards.
struct Match {
    first: usize,
    /// The cards of the first player whose plays are not relayed.
    lost: &'static [u64],
    /// How many cards further on in the deck the card is that a push reveals.
    card_offset: u64,
}

const HEALTHY: Match = Match { first: 0, lost: &[], card_offset: 0 };

#[derive(Default)]
struct Rows {
    files: [Vec<String>; 2],
    play_seqs: [u64; 2],
    milliseconds: u64,
}

impl Rows {
    fn add(&mut self, player: usize, direction: &str, uri: Value, body: Value) {
        self.milliseconds += 1;
        let time = format!("2026-06-07T12:00:00.{:03}0000Z", self.milliseconds);
        self.files[player].push(json!({"ts": time, "direction": direction, "uri": uri, "body": body}).to_string());
    }

    fn send(&mut self, player: usize, uri: &str, body: Value) {
        self.add(player, "send", uri.into(), body);
    }

    fn push(&mut self, player: usize, uri: &str, mut body: Value) {
        self.play_seqs[player] += 1;
        body["uri"] = uri.into();
        body["bid"] = "5501".into();
        body["playSeq"] = self.play_seqs[player].into();
        self.add(player, "receive", Value::Null, body);
    }

    fn relay(&mut self, player: usize, uri: &str) {
        self.send(player, uri, json!({}));
        self.push(1 - player, uri, json!({}));
    }
}

impl Match {
    fn write(&self, tap: &Tap, folder: &str) {
        let card = |player: usize, idx: u64| 900_100_000 + 1000 * player as u64 + 10 * idx;
        let mut rows = Rows::default();
        for player in 0..2 {
            rows.push(player, "InitNetwork", json!({}));
        }
        // The two players' counts of emits differ from here on.
        rows.send(0, "DeckSelect", json!({}));
        for player in 0..2 {
            let deck: Value = (1..=9).map(|idx| json!({"idx": idx, "cardId": card(player, idx)})).collect();
            let info = |player: usize| json!({"oppoId": VIEWER_IDS[1 - player], "seed": 5});
            rows.push(
                player,
                "Matched",
                json!({"selfInfo": info(player), "oppoInfo": info(1 - player), "selfDeck": deck}),
            );
        }
        for player in 0..2 {
            rows.push(player, "BattleStart", json!({"turnState": u8::from(player != self.first)}));
            let hand: Value = (1..=3).map(|idx| json!({"pos": idx - 1, "idx": idx})).collect();
            rows.push(player, "Deal", json!({"self": hand, "oppo": hand}));
        }
        for player in [self.first, 1 - self.first] {
            rows.relay(player, "TurnStart");
            for idx in 1..=3 {
                rows.send(player, "PlayActions", json!({"type": 30, "playIdx": idx}));
                if player != self.first || !self.lost.contains(&idx) {
                    let known = json!([{"idx": idx, "cardId": card(player, idx + self.card_offset)}]);
                    rows.push(1 - player, "PlayActions", json!({"type": 30, "playIdx": idx, "knownList": known}));
                }
            }
            rows.relay(player, "TurnEnd");
        }
        rows.send(self.first, "Retire", json!({}));
        rows.push(self.first, "BattleFinish", json!({"result": 106}));
        rows.push(1 - self.first, "BattleFinish", json!({"result": 105}));
        rows.send(0, "Leave", json!({}));

        fs::create_dir(tap.path(folder)).unwrap();
        for (player, file) in rows.files.iter().enumerate() {
            fs::write(tap.path(folder).join(format!("player{player}.ndjson")), file.join("\n")).unwrap();
        }
    }
}

const RECORDED: [&str; 2] = ["recorded/player0.ndjson", "recorded/player1.ndjson"];
const LIVE: [&str; 2] = ["live/player0.ndjson", "live/player1.ndjson"];

fn with_matches(live: Match) -> Tap {
    let tap = Tap::new();
    HEALTHY.write(&tap, "recorded");
    live.write(&tap, "live");
    tap
}

fn with_flags<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    [&RECORDED, flags].concat()
}

#[test]
fn whoever_the_server_seats_first_plays_the_first_players_moves() {
    let tap = with_matches(Match { first: 1, ..HEALTHY });
    let server = serve(&tap, &LIVE);
    assert_eq!(verify(&tap, server.address, &RECORDED), NOTHING);
    server.stop();

    let senders = |name: &str| -> Vec<Value> {
        served(&tap, &format!("name:{name} dir:up")).iter().map(|emit| emit["body"]["viewerId"].clone()).collect()
    };
    assert_eq!(senders("TurnStart"), [VIEWER_IDS[1], VIEWER_IDS[0]]);
    assert_eq!(senders("Retire"), [VIEWER_IDS[1]]);
    assert_eq!(senders("Leave"), [VIEWER_IDS[0]]);
    for viewer_id in VIEWER_IDS {
        let emits = served(&tap, &format!("event:msg dir:up .viewerId={viewer_id}"));
        let numbers: Vec<u64> = emits.iter().map(|emit| emit["body"]["pubSeq"].as_u64().unwrap()).collect();
        assert!(numbers.len() > 8 && numbers.iter().copied().eq(1..=numbers.len() as u64), "{numbers:?}");
    }
}

#[test]
fn a_player_whose_file_stops_leaves_before_the_other_wins_by_that() {
    let tap = with_matches(HEALTHY);
    for (file, ending) in RECORDED.into_iter().zip([None, Some(r#""result":201"#)]) {
        let rows = fs::read_to_string(tap.path(file)).unwrap();
        let kept = rows
            .lines()
            .filter(|row| !row.contains("Retire") && !row.contains("Leave") && !row.contains(r#""result":106"#));
        let rows = kept.collect::<Vec<_>>().join("\n").replace(r#""result":105"#, ending.unwrap_or_default());
        // The pause lets the first player's close arrive before the result is pushed.
        let (earlier, last) = rows.rsplit_once('\n').unwrap();
        let last = if ending.is_some() { last.replace("12:00:00", "12:00:01") } else { last.into() };
        fs::write(tap.path(file), format!("{earlier}\n{last}")).unwrap();
    }
    let server = serve(&tap, &with_flags(&["--speed", "1"]));
    assert_eq!(verify(&tap, server.address, &RECORDED), NOTHING);
    server.stop();
    assert_eq!(served(&tap, "(name:close dir:up) or name:BattleFinish")[0]["name"], "close");
}

#[test]
fn a_match_in_which_both_go_first_is_one_finding() {
    let tap = with_matches(HEALTHY);
    let rows = fs::read_to_string(tap.path(LIVE[1])).unwrap();
    fs::write(tap.path(LIVE[1]), rows.replace(r#""turnState":1"#, r#""turnState":0"#)).unwrap();
    let server = serve(&tap, &LIVE);
    assert_eq!(verify(&tap, server.address, &RECORDED), ["players-disagree BattleStart /turnState"]);
    server.stop();
    assert!(served(&tap, "name:Leave").is_empty());
}

#[test]
fn one_players_moves_are_not_played_in_the_other_seat() {
    let tap = with_matches(Match { first: 1, ..HEALTHY });
    let server = serve(&tap, &LIVE);
    let steps = tap.run(&["verify", RECORDED[0], "--target", &format!("http://{}/", server.address)]);
    assert!(steps.contains("the recording lacks the opponent's moves"), "{steps}");
    server.stop();
    assert!(served(&tap, "name:PlayActions dir:up").is_empty());
}

/// Passes each connection on to `node`, but after the upgrade holds the node's bytes back until there are two.
fn park_first_socket(node: SocketAddr) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let both = Arc::new(Barrier::new(2));
    thread::spawn(move || {
        for client in listener.incoming().take(2) {
            let (mut client, both) = (client.unwrap(), both.clone());
            let server = TcpStream::connect(node).unwrap();
            let (mut from_client, mut to_server) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut from_client, &mut to_server));
            thread::spawn(move || {
                let mut server = BufReader::new(server);
                client.write_all(read_head(&mut server).as_bytes()).unwrap();
                both.wait();
                io::copy(&mut server, &mut client)
            });
        }
    });
    address
}

fn read_head(stream: &mut impl BufRead) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).unwrap() > 0 {}
    head
}

#[test]
fn a_node_may_say_nothing_until_both_players_are_there() {
    let tap = with_matches(HEALTHY);
    let server = serve(&tap, &LIVE);
    assert_eq!(verify(&tap, park_first_socket(server.address), &RECORDED), NOTHING);
}

#[test]
fn a_lost_push_is_one_finding_and_a_baseline_accepts_only_that_push() {
    let tap = with_matches(Match { lost: &[1], ..HEALTHY });
    let server = serve(&tap, &LIVE);
    let target = format!("http://{}/", server.address);
    let flags = with_flags(&["--timeout", "3s", "--junit", "report.xml", "--target", &target]);
    let output = String::from_utf8(tap.exits(1, &[&["verify"], &flags[..]].concat()).stdout).unwrap();
    let verdicts: Vec<&str> = output
        .lines()
        .filter(|line| line.contains("player 2") && line.contains("push PlayActions"))
        .filter_map(|line| line.split(' ').next())
        .collect();
    assert_eq!(verdicts, ["MISS", "ok", "ok"], "{output}");
    assert!(output.matches("error[").count() == 1 && output.contains("error[not-relayed]"), "{output}");
    let report = fs::read_to_string(tap.path("report.xml")).unwrap();
    assert!(report.contains(r#"failures="1""#) && report.contains(r#"<failure type="not-relayed""#), "{report}");

    assert_eq!(verify(&tap, server.address, &with_flags(&["--timeout", "3s", "--write-baseline", "known"])), NOTHING);
    let known = with_flags(&["--timeout", "3s", "--baseline", "known"]);
    assert_eq!(verify(&tap, server.address, &known), NOTHING);
    server.stop();

    Match { lost: &[1, 2], ..HEALTHY }.write(&tap, "worse");
    let worse =
        tap.start(&["serve", "--quiet", "--listen", "127.0.0.1:0", "worse/player0.ndjson", "worse/player1.ndjson"]);
    let found = verify(&tap, worse.address, &known);
    assert!(found.len() == 1 && found[0].starts_with("not-relayed PlayActions"), "{found:?}");
}

#[test]
fn the_rules_of_check_judge_the_live_run_and_cite_the_recording() {
    let tap = with_matches(Match { first: 1, card_offset: 1, ..HEALTHY });
    let server = serve(&tap, &LIVE);
    let target = format!("http://{}/", server.address);
    tap.run(&["import", RECORDED[0], RECORDED[1], "--name", "recorded"]);
    let findings = tap.json(&["verify", "recorded", "--target", &target]);
    assert_eq!(findings.iter().map(|finding| &finding["rule"]).collect::<Vec<_>>(), ["wrong-card"]);
    assert_eq!(findings[0]["count"], 6);
    let cited = findings[0]["contradictions"][0]["found"]["record"].to_string();
    assert_eq!(tap.json(&["show", &cited])[0]["body"]["knownList"][0]["idx"], 1);
}

#[test]
fn exports_seat_the_player_who_went_first_as_the_first() {
    let tap = with_matches(Match { first: 1, ..HEALTHY });
    tap.run(&["import", LIVE[0], LIVE[1]]);
    tap.run(&["export", "--format", "openverse-tsv", "--out", "pushes.tsv"]);
    let rows = fs::read_to_string(tap.path("pushes.tsv")).unwrap();
    let starts: Vec<&str> = rows.lines().filter(|row| row.contains("\tBattleStart\t")).collect();
    assert!(starts[0].starts_with("000000000002") && starts[0].contains(r#""turnState":1"#), "{starts:?}");
    assert!(starts[1].starts_with("8ec5668bd6ed") && starts[1].contains(r#""turnState":0"#), "{starts:?}");

    tap.run(&["export", "--format", "svsim", "--out", "loader"]);
    for (file, turn_state) in [("loader/battle-traffic.ndjson", 0), ("loader/player-2/battle-traffic.ndjson", 1)] {
        let rows = fs::read_to_string(tap.path(file)).unwrap();
        assert!(rows.contains("InitNetwork") && rows.contains(&format!(r#""turnState":{turn_state}"#)), "{rows}");
    }
}

/// Answers 404 outside `/shadowverse/`, and passes the other requests on to `api`.
fn only_under_base(api: SocketAddr) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for client in listener.incoming().take(20) {
            let mut client = BufReader::new(client.unwrap());
            let head = read_head(&mut client).replacen("\r\n", "\r\nConnection: close\r\n", 1);
            let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: ")).unwrap();
            let mut body = vec![0; length.parse().unwrap()];
            client.read_exact(&mut body).unwrap();
            if head.starts_with("POST /shadowverse/") {
                let mut server = TcpStream::connect(api).unwrap();
                server.write_all(&[head.as_bytes(), &body].concat()).unwrap();
                io::copy(&mut server, client.get_mut()).unwrap();
            } else {
                client.get_mut().write_all(b"HTTP/1.0 404 Not Found\r\nContent-Length: 0\r\n\r\n").unwrap();
            }
        }
    });
    address
}

#[test]
fn a_wrong_base_is_one_hint() {
    let tap = Tap::new();
    tap.run(&["demo", "--quiet", "--name", "demo"]);
    let server = serve(&tap, &["demo"]);
    let strict = only_under_base(server.address);
    let error = tap.error(&["verify", "demo", "--target", &format!("http://{strict}/")]);
    assert!(error.contains(&format!("Give --target http://{strict}/shadowverse/")), "{error}");
}

#[test]
fn an_empty_data_is_one_finding() {
    let tap = Tap::new();
    tap.run(&["demo", "--quiet", "--name", "demo"]);
    let server = serve(&tap, &["demo"]);
    let route = format!("127.0.0.1:0=http://{}", server.address);
    let faulty =
        tap.start(&["capture", "--quiet", "--route", &route, "--rule", "name:load/index dir:down => .data = {}"]);
    assert_eq!(verify(&tap, faulty.address, &["demo"]), ["empty-answer load/index /data"]);
    assert_eq!(verify(&tap, faulty.address, &["demo", "--ignore", "load/index"]), NOTHING);
}
