//! The relay audit on seeded battles: each planted bug is one finding, and no healthy variation gives any.

mod proxy_edits;
mod traffic;

use std::fs;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use shadowtap::{
    analyse::Checker,
    games::{self, shadowverse::API},
    model::{Body, Dir, Finding, Json, Kind, Record, Time},
};

use self::traffic::{Layout, Message, Style, battle, numbered, records};
use crate::support::Tap;

const STYLES: [Style; 2] = [Style::PassesOn, Style::Strips];
const BOTH_SIDES: [Layout; 4] = [Layout::Capture, Layout::TwoFiles(0), Layout::TwoFiles(-7), Layout::TwoFiles(7200)];
const ONE_SIDE: [Layout; 3] = [Layout::OneSide(0), Layout::OneSide(1), Layout::Pushes];

/// Feeds records to a checker in the order of their times, and leaves it running.
fn feed(mut records: Vec<Record>) -> Checker {
    records.sort_by_key(|record| record.time);
    let mut checker = Checker::new(&games::builtin());
    for (record, id) in records.into_iter().zip(1..) {
        checker.push(&Record { id, ..record });
    }
    checker
}

fn check(messages: &[Message], layout: Layout) -> Checker {
    let mut checker = feed(records(messages, layout, 1));
    checker.finish();
    checker
}

fn rules(findings: &[Finding]) -> Vec<&'static str> {
    findings.iter().map(|finding| finding.rule.0).collect()
}

fn has_skipped(checker: &Checker, rule: &str) -> bool {
    checker.skipped_checks().iter().any(|skipped| skipped.what.contains(rule))
}

/// Returns the position of the first push of this name that has `key`.
fn push_with(messages: &[Message], name: &str, key: &str) -> usize {
    messages.iter().position(|message| message.is(Dir::Down, name) && message.body.get(key).is_some()).unwrap()
}

fn first_push<'a>(messages: &'a mut [Message], name: &str, key: &str) -> &'a mut Value {
    &mut messages[push_with(messages, name, key)].body
}

fn edit_pushes(messages: &mut [Message], name: &str, edit: impl Fn(&mut Value)) {
    for push in messages.iter_mut().filter(|message| message.is(Dir::Down, name)) {
        edit(&mut push.body);
    }
}

fn remove(body: &mut Value, key: &str) -> Option<Value> {
    body.as_object_mut().unwrap().remove(key)
}

fn add_to(value: &mut Value, amount: i64) {
    *value = (value.as_i64().unwrap() + amount).into();
}

fn repeat(messages: &mut Vec<Message>, position: usize) {
    messages.insert(position, messages[position].clone());
}

/// Lets the push at `position` come just behind the next push to its client.
fn delay_push(messages: &mut Vec<Message>, position: usize) {
    let push = messages.remove(position);
    let is_next = |message: &Message| message.dir == Dir::Down && message.client == push.client;
    let next = position + messages[position..].iter().position(is_next).unwrap();
    messages.insert(next + 1, Message { millis: messages[next].millis, ..push });
}

type Bug = fn(&mut Vec<Message>);

/// Bugs that are planted before the server numbers its pushes, and the rule that must name each.
const BUGS: &[(&str, Bug)] = &[
    ("not-relayed", |all| all.retain(|message| message.dir == Dir::Up || message.body["type"] != 10)),
    ("not-relayed", |all| all.retain(|message| !message.is(Dir::Down, "TurnEndActions"))),
    ("not-relayed", |all| all.retain(|message| !message.is(Dir::Down, "PlayActions"))),
    ("not-relayed", |all| drop(all.remove(push_with(all, "PlayActions", "uList")))),
    ("not-relayed", |all| drop(all.remove(push_with(all, "TurnStart", "uri")))),
    ("not-relayed", |all| drop(all.remove(push_with(all, "TurnEnd", "uri")))),
    ("not-relayed", |all| {
        for judge in all.iter_mut().filter(|message| message.is(Dir::Down, "Judge")) {
            judge.client = 1 - judge.client;
        }
    }),
    ("relayed-twice", |all| {
        let position = push_with(all, "PlayActions", "uList");
        repeat(all, position);
    }),
    ("relayed-twice", |all| {
        let is_doubled =
            |message: &Message| message.dir == Dir::Down && message.body["uri"].as_str().unwrap().starts_with("Turn");
        *all = all.iter().flat_map(|message| vec![message.clone(); 1 + usize::from(is_doubled(message))]).collect();
    }),
    ("relay-changed", |all| edit_pushes(all, "PlayActions", |body| add_to(&mut body["playIdx"], 1))),
    ("relay-changed", |all| edit_pushes(all, "PlayActions", |body| body["playIdx"] = 0.into())),
    ("relay-changed", |all| {
        for push in all.iter_mut().filter(|message| message.is(Dir::Down, "PlayActions")) {
            push.client = 1 - push.client;
        }
    }),
    ("relay-changed", |all| first_push(all, "PlayActions", "oppoTargetList")["type"] = 20.into()),
    ("relay-changed", |all| first_push(all, "PlayActions", "oppoTargetList")["oppoTargetList"][0]["isSelf"] = 1.into()),
    ("relay-changed", |all| {
        edit_pushes(all, "PlayActions", |body| body["targetList"] = remove(body, "oppoTargetList").into());
    }),
    ("relay-changed", |all| edit_pushes(all, "PlayActions", |body| drop(remove(body, "keyAction")))),
    ("relay-changed", |all| edit_pushes(all, "PlayActions", |body| drop(remove(body, "uList")))),
    ("relay-changed", |all| {
        first_push(all, "PlayActions", "keyAction")["keyAction"][0]["selectCard"] = json!({"cardId": [1], "open": 0});
    }),
    ("relay-changed", |all| first_push(all, "PlayActions", "keyAction")["keyAction"][0]["selectCard"] = json!([1])),
    ("relay-changed", |all| {
        let position = push_with(all, "PlayActions", "uri");
        delay_push(all, position);
    }),
    ("relay-changed", |all| {
        let position = push_with(all, "TurnEndActions", "uri");
        delay_push(all, position);
    }),
    ("relay-changed", |all| {
        let position = push_with(all, "PlayActions", "uri");
        repeat(all, position);
        all[position].client = 1 - all[position].client;
    }),
    ("relay-changed", |all| {
        let position = push_with(all, "PlayActions", "uri");
        repeat(all, position);
        all[position].body = json!({"uri": "Echo"});
    }),
    ("relay-changed", |all| {
        let is_turn_push = |message: &Message| {
            ["TurnStart", "PlayActions", "TurnEndActions", "TurnEnd"].iter().any(|name| message.is(Dir::Down, name))
        };
        let to_both = |message: &Message| {
            let copy = is_turn_push(message).then(|| Message { client: 1 - message.client, ..message.clone() });
            copy.into_iter().chain([message.clone()])
        };
        *all = all.iter().flat_map(to_both).collect();
    }),
    ("wrong-card", |all| add_to(&mut first_push(all, "PlayActions", "knownList")["knownList"][0]["cardId"], 10)),
    ("wrong-card", |all| {
        // The server knows no tokens and no transformations, and names its placeholder or the card that was dealt.
        edit_pushes(all, "PlayActions", |body| {
            let id = &mut body["knownList"][0]["cardId"];
            *id = if id.as_i64() > Some(899_999_999) { 101_000_000.into() } else { id.clone() };
        });
    }),
    ("card-not-revealed", |all| edit_pushes(all, "PlayActions", |body| drop(remove(body, "knownList")))),
    ("card-not-revealed", |all| add_to(&mut first_push(all, "PlayActions", "knownList")["knownList"][0]["idx"], 1)),
    ("card-not-revealed", |all| first_push(all, "PlayActions", "knownList")["knownList"][0]["isSelf"] = 1.into()),
    ("players-disagree", |all| edit_pushes(all, "BattleStart", |body| body["turnState"] = 0.into())),
    ("players-disagree", |all| add_to(&mut first_push(all, "Deal", "uri")["oppoIdxChangeSeed"], 1)),
    ("players-disagree", |all| first_push(all, "BattleStart", "uri")["oppoInfo"]["classId"] = 7.into()),
    ("players-disagree", |all| {
        let ready = first_push(all, "Ready", "uri");
        let pointer = if ready.get("oppo").is_some() { "/oppo/2/idx" } else { "/cards/5/idx" };
        *ready.pointer_mut(pointer).unwrap() = 3.into();
    }),
    ("players-disagree", |all| {
        let position = push_with(all, "Matched", "uri");
        repeat(all, position);
        add_to(&mut all[position].body["selfInfo"]["seed"], 1);
    }),
    ("wrong-result", |all| edit_pushes(all, "BattleFinish", |body| body["result"] = 105.into())),
    ("wrong-result", |all| edit_pushes(all, "BattleFinish", |body| body["result"] = 106.into())),
    ("wrong-result", |all| edit_pushes(all, "BattleFinish", |body| drop(remove(body, "result")))),
    ("wrong-result", |all| {
        all.retain(|message| !message.is(Dir::Up, "Retire"));
        edit_pushes(all, "BattleFinish", |body| body["result"] = 101.into());
    }),
    ("wrong-result", |all| {
        let result = all.pop().unwrap();
        all.push(Message { dir: Dir::Up, millis: result.millis + 9000, body: json!({"uri": "ChatStamp"}), ..result });
    }),
];

/// Bugs in the numbering itself.
const SEQUENCE_BUGS: &[(&str, Bug)] = &[
    ("play-seq-absent", |all| drop(remove(first_push(all, "PlayActions", "uri"), "playSeq"))),
    ("play-seq-repeated", |all| add_to(&mut first_push(all, "PlayActions", "uri")["playSeq"], -1)),
    ("play-seq-repeated", |all| {
        // The count stops rising at the first turn.
        let start = push_with(all, "TurnStart", "uri");
        let number = all[start].body["playSeq"].clone();
        for push in all[start..].iter_mut().filter(|message| message.dir == Dir::Down) {
            push.body["playSeq"] = number.clone();
        }
    }),
    ("play-seq-gap", |all| drop(all.remove(push_with(all, "PlayActions", "uList")))),
    ("play-seq-gap", |all| drop(all.remove(push_with(all, "TurnEnd", "uri")))),
    ("play-seq-gap", |all| {
        for push in all.iter_mut().skip(10).filter(|message| message.dir == Dir::Down) {
            let number = push.body["playSeq"].as_i64().unwrap();
            push.body["playSeq"] = (2 * number).into();
        }
    }),
];

#[test]
fn each_planted_bug_is_one_finding_that_names_its_cause() {
    let mut wrong = Vec::new();
    for (seed, (style, layout)) in
        (0..).zip(STYLES.into_iter().flat_map(|style| BOTH_SIDES.map(|layout| (style, layout))))
    {
        for (number, (rule, plant)) in BUGS.iter().chain(SEQUENCE_BUGS).enumerate() {
            let mut messages = battle(seed, style);
            if number < BUGS.len() {
                plant(&mut messages);
                messages = numbered(messages);
            } else {
                messages = numbered(messages);
                plant(&mut messages);
            }
            let checker = check(&messages, layout);
            if rules(checker.findings()) != [*rule] {
                let found: Vec<&str> = checker.findings().iter().map(|finding| &*finding.message).collect();
                wrong.push(format!("bug {number} ({rule}), {style:?}, {layout:?}: {found:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn players_who_get_other_seeds_or_one_identity_are_still_paired() {
    let other_seed: Bug = |all| add_to(&mut first_push(all, "Matched", "uri")["selfInfo"]["seed"], 1);
    let one_identity: Bug = |all| {
        let first = first_push(all, "Matched", "uri").clone();
        edit_pushes(all, "Matched", |body| {
            body.clone_from(&first);
            body["oppoInfo"] = first["selfInfo"].clone();
        });
    };
    for plant in [other_seed, one_identity] {
        for layout in [Layout::Capture, Layout::TwoFiles(3)] {
            let mut messages = battle(1, Style::Strips);
            plant(&mut messages);
            messages.truncate(push_with(&messages, "PlayActions", "uri"));
            assert_eq!(rules(check(&numbered(messages), layout).findings()), ["players-disagree"], "{layout:?}");
        }
    }
}

/// Returns `second` as a rematch after `first`, on new sockets.
fn with_rematch(first: Vec<Message>, second: Vec<Message>) -> Vec<Message> {
    let start = first.last().unwrap().millis + 5000;
    let later = second.into_iter().map(|message| Message { socket: 9, millis: start + message.millis, ..message });
    first.into_iter().chain(later).collect()
}

#[test]
fn a_rematch_must_be_shuffled_afresh() {
    let first = numbered(battle(1, Style::PassesOn));
    let mut second = first.clone();
    assert_eq!(check(&with_rematch(first.clone(), second.clone()), Layout::Capture).findings(), [], "a replay");

    edit_pushes(&mut second, "Deal", |body| {
        add_to(&mut body["idxChangeSeed"], 1);
        add_to(&mut body["oppoIdxChangeSeed"], 1);
    });
    for layout in [Layout::Capture, Layout::TwoFiles(0), Layout::OneSide(0)] {
        assert_eq!(rules(check(&with_rematch(first.clone(), second.clone()), layout).findings()), ["same-shuffle"]);
    }
}

/// Changes a numbered battle in one of the ways in which healthy recordings differ.
fn vary(messages: &mut Vec<Message>, kind: u64, rng: &mut StdRng) {
    let in_turns = 14..messages.len() - 8;
    let start = rng.random_range(in_turns);
    let next = |dir: Dir| start + messages[start..].iter().position(|message| message.dir == dir).unwrap();
    let [sent, push] = [next(Dir::Up), next(Dir::Down)];
    match kind {
        0 => repeat(messages, sent),
        1 => repeat(messages, push),
        // The network lets a push overtake another.
        2 if !messages[push].is(Dir::Down, "TurnEnd") && !messages[push].is(Dir::Down, "Judge") => {
            delay_push(messages, push);
        }
        // The sender reconnects, and sends its last message again.
        3 => {
            repeat(messages, sent);
            reconnect(messages, sent + 1);
        }
        // The recipient reconnects, and gets what it missed through the API, or gets its last push again.
        4 => {
            let client = messages[push].client;
            let missed = rng.random_range(1..4);
            for _ in 0..missed {
                let is_missed = |message: &Message| message.client == client && message.dir == Dir::Down;
                if let Some(offset) = messages[push..messages.len() - 3].iter().position(is_missed) {
                    messages.remove(push + offset);
                }
            }
            let offset = messages[push..].iter().position(|message| message.client == client).unwrap();
            reconnect(messages, push + offset);
        }
        5 => {
            repeat(messages, push);
            reconnect(messages, push + 1);
        }
        6 => messages.truncate(start),
        7 => drop(messages.drain(..start)),
        // One client's recording ends early, or begins late.
        8 | 9 => {
            let client = rng.random_range(0..2);
            let cut_at = messages[start].millis;
            messages.retain(|message| message.client != client || (message.millis < cut_at) == (kind == 8));
        }
        _ => {}
    }
}

/// Moves the client of the message at `position` to a new socket, from that message on.
fn reconnect(messages: &mut Vec<Message>, position: usize) {
    let greeting = Message { dir: Dir::Down, body: json!({"uri": "InitNetwork"}), ..messages[position].clone() };
    let client = greeting.client;
    messages.insert(position, greeting);
    for message in messages[position..].iter_mut().filter(|message| message.client == client) {
        message.socket += 1;
    }
}

#[test]
fn no_healthy_variation_gives_a_finding() {
    let mut wrong = Vec::new();
    // The last seeds end one client's pushes before its first turn.
    for seed in (0..66).chain([322, 448, 498, 910, 938, 976, 1114]) {
        let mut rng = StdRng::seed_from_u64(seed);
        let style = STYLES[seed as usize % 2];
        let mut messages = numbered(battle(seed, style));
        let kind = seed % 11;
        vary(&mut messages, kind, &mut rng);
        if seed % 3 == 0 {
            messages = with_rematch(messages, numbered(battle(seed + 1000, style)));
        }

        for layout in BOTH_SIDES.into_iter().chain(ONE_SIDE) {
            let mut all = records(&messages, layout, 1);
            if seed % 4 == 0 {
                all.extend(records(&numbered(battle(seed + 2000, style)), layout, 2));
            }
            let mut checker = feed(all);
            checker.finish();
            for finding in checker.findings() {
                wrong.push(format!("seed {seed}, variation {kind}, {layout:?}: {}", finding.message));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn every_message_of_a_whole_recording_is_followed() {
    for layout in BOTH_SIDES {
        let messages = with_rematch(numbered(battle(1, Style::Strips)), numbered(battle(2, Style::Strips)));
        let is_relayed = |message: &&Message| {
            ["TurnStart", "PlayActions", "TurnEndActions", "TurnEnd"].iter().any(|name| message.is(Dir::Up, name))
        };
        let expected = format!("with {} relayed messages and", messages.iter().filter(is_relayed).count());
        let checker = check(&messages, layout);
        assert!(checker.coverage()[0].starts_with(&expected), "{layout:?}: {:?}", checker.coverage());
        assert!(!has_skipped(&checker, "not-relayed"));
    }
}

#[test]
fn the_audit_goes_on_after_a_reconnect() {
    let mut messages = numbered(battle(1, Style::Strips));
    let position = push_with(&messages, "PlayActions", "uri");
    reconnect(&mut messages, position);
    let last_attack = messages.iter().rposition(|message| message.body.get("oppoTargetList").is_some()).unwrap();
    messages[last_attack].body["oppoTargetList"][0]["targetIdx"] = 9.into();
    for layout in BOTH_SIDES {
        assert_eq!(rules(check(&messages, layout).findings()), ["relay-changed"], "{layout:?}");
    }
}

#[test]
fn one_side_shows_some_faults_and_says_what_it_cannot() {
    let mut messages = battle(1, Style::Strips);
    edit_pushes(&mut messages, "PlayActions", |body| drop(remove(body, "knownList")));
    edit_pushes(&mut messages, "BattleFinish", |body| body["result"] = 105.into());
    let checker = check(&numbered(messages), Layout::OneSide(1));
    assert_eq!(rules(checker.findings()), ["card-not-revealed", "wrong-result"]);
    assert!(has_skipped(&checker, "not-relayed"));

    let mut messages = battle(1, Style::PassesOn);
    add_to(&mut first_push(&mut messages, "PlayActions", "knownList")["knownList"][0]["cardId"], 10);
    let checker = check(&numbered(messages), Layout::Pushes);
    assert_eq!(rules(checker.findings()), ["wrong-card"]);
    assert!(has_skipped(&checker, "not-relayed"));
}

#[test]
fn pushes_alone_show_a_doubled_play_unless_its_card_came_back() {
    let mut messages = battle(1, Style::PassesOn);
    let position = push_with(&messages, "PlayActions", "knownList");
    repeat(&mut messages, position);
    let recipient = Layout::OneSide(messages[position].client);
    for layout in [Layout::Pushes, recipient] {
        assert_eq!(rules(check(&numbered(messages.clone()), layout).findings()), ["relayed-twice"], "{layout:?}");
    }

    let first = &mut messages[position].body;
    let to_hand = json!({"move": {"idx": [first["playIdx"]], "isSelf": 1, "from": 20, "to": 10}});
    first["orderList"].as_array_mut().unwrap().push(to_hand);
    assert_eq!(check(&numbered(messages), Layout::Pushes).findings(), []);
}

#[test]
fn a_running_capture_waits_for_a_push_before_it_blames_the_server() {
    for name in ["PlayActions", "Judge"] {
        let mut messages = numbered(battle(1, Style::Strips));
        messages.truncate(push_with(&messages, name, "uri"));
        let all = records(&messages, Layout::Capture, 1);
        let sent_at = all.last().unwrap().time;
        let after = |seconds: i64| Time::new(sent_at.nanos() + seconds * 1_000_000_000, 3);

        let mut checker = feed(all);
        checker.tick(after(9));
        assert_eq!(checker.findings(), []);
        checker.tick(after(11));
        checker.tick(after(12));
        assert_eq!(rules(checker.findings()), ["not-relayed"]);
        assert_eq!((&*checker.findings()[0].name, checker.findings()[0].count), (name, 1));
    }
}

#[test]
fn a_lost_number_and_a_clients_complaint_are_grouped_with_their_causes() {
    let effects = |checker: &Checker| rules(&checker.findings()[0].effects);
    let mut messages = numbered(battle(1, Style::Strips));
    messages.remove(push_with(&messages, "PlayActions", "uList"));
    assert_eq!(effects(&check(&messages, Layout::Capture)), ["not-relayed"]);

    let mut messages = numbered(battle(1, Style::Strips));
    remove(first_push(&mut messages, "PlayActions", "uri"), "knownList");
    let mut all = records(&messages, Layout::Capture, 1);
    let log = json!({"log": "1/1:[bid 1 vid 2]notHandCard&&1/2:[bid 1 vid 2]ConductError"});
    let body = Body::Json(Json::from_serialize(&log));
    let name = "battle/add_client_log".into();
    all.push(Record { protocol: API, kind: Kind::Request, dir: Dir::Up, name, body, ..all.last().unwrap().clone() });
    let checker = feed(all);
    assert_eq!((rules(checker.findings()), effects(&checker)), (vec!["card-not-revealed"], vec!["client-error"]));
}

#[test]
fn a_finding_has_both_values_and_its_effects() {
    let mut messages = battle(1, Style::Strips);
    let position = push_with(&messages, "PlayActions", "uri");
    let index = messages[position].body["playIdx"].as_i64().unwrap();
    messages[position].body["playIdx"] = 99.into();
    for judge in messages.iter_mut().filter(|message| message.is(Dir::Up, "Judge")) {
        judge.body["battleCode"]["key5"] = "7".into();
    }

    let tap = Tap::new();
    let files = ["logs/ann/battle-traffic.ndjson", "logs/bob/battle-traffic.ndjson"];
    for (client, file) in files.iter().enumerate() {
        let rows = numbered(messages.clone()).into_iter().filter(|message| message.client == client).map(|message| {
            let time = format!(
                "2026-06-07T12:{:02}:{:06.3}Z",
                message.millis / 60_000,
                (message.millis % 60_000) as f64 / 1000.0
            );
            let direction = if message.dir == Dir::Up { "send" } else { "receive" };
            format!(
                "{}\n",
                json!({"ts": time, "direction": direction, "uri": message.body["uri"], "body": message.body})
            )
        });
        fs::create_dir_all(tap.path(file).parent().unwrap()).unwrap();
        fs::write(tap.path(file), rows.collect::<String>()).unwrap();
    }

    let [finding] = &tap.json(&["check", files[0], files[1]])[..] else { panic!("not one finding") };
    let expected = json!({"record": 8, "source": files[0], "value": index});
    let found = json!({"record": 8, "source": files[1], "value": 99});
    assert_eq!(finding["contradictions"], json!([{"field": "/playIdx", "expected": expected, "found": found}]));
    assert_eq!(finding["effects"][0]["rule"], "desync");

    let text = String::from_utf8(tap.exits(1, &["check", files[0], files[1]]).stdout).unwrap();
    assert!(text.contains(&format!("P1 sent PlayActions with playIdx {index}, but P2 got playIdx 99")), "{text}");
    assert!(text.contains("--> bob #8 ann #8") && text.contains("effect  desync: "), "{text}");
    assert!(!text.contains("Arisa") && !text.contains("logs"), "{text}");
}
