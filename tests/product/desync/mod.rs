//! Plants desyncs in simulated battles, and counts how often `check` names the action that was not applied.

mod simulation;

use std::fs;

use serde_json::{Value, json};

use self::simulation::{Battle, Miss};
use crate::support::Tap;

const MISSES: [Miss; 8] = [
    Miss::Destroy,
    Miss::Draw,
    Miss::LeaderDamage,
    Miss::FollowerDamage,
    Miss::Evolve,
    Miss::Summon,
    Miss::Bounce,
    Miss::Play,
];

const BATTLES_PER_MISS: usize = 40;

/// What a server's user has of a battle.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    /// Both clients' loader files, from a server that strips the orders and the codes.
    BothClients,
    /// Only the pushes, which keep the orders and the codes.
    Pushes,
    /// The loader file of the client that missed something, from a server that keeps the orders and the codes.
    WaitingClient,
}

/// The files of some battles, and where in them each planted action is.
struct Files {
    shape: Shape,
    lines: [Vec<String>; 2],
    play_seqs: [u64; 2],
    /// The client whose rows are kept, for [`Shape::WaitingClient`].
    waiting_client: usize,
    planted: Vec<(&'static str, usize)>,
}

impl Files {
    fn new(shape: Shape) -> Self {
        Self { shape, lines: Default::default(), play_seqs: [0; 2], waiting_client: 0, planted: Vec::new() }
    }

    fn names(&self) -> &'static [&'static str] {
        match self.shape {
            Shape::BothClients => &["a.ndjson", "b.ndjson"],
            Shape::Pushes => &["pushes.tsv"],
            Shape::WaitingClient => &["a.ndjson"],
        }
    }

    /// Adds a row if the shape has it. Returns its file and its number there.
    fn add(&mut self, client: usize, is_sent: bool, mut body: Value) -> Option<(&'static str, usize)> {
        if !is_sent {
            self.play_seqs[client] += 1;
            body["playSeq"] = self.play_seqs[client].into();
        }
        let millis = 10 * (self.lines[0].len() + self.lines[1].len());
        let ts = format!("2026-06-07T00:{:02}:{:02}.{:03}Z", millis / 60_000, millis / 1000 % 60, millis % 1000);
        let (direction, uri) = if is_sent { ("send", &body["uri"]) } else { ("receive", &Value::Null) };
        let loader_row = json!({"ts": ts, "direction": direction, "uri": uri, "body": body}).to_string();

        let (file, line) = match self.shape {
            Shape::BothClients => (client, loader_row),
            Shape::WaitingClient if client == self.waiting_client => (0, loader_row),
            Shape::Pushes if !is_sent => (0, format!("00000000000{client}\t{}\t{body}", body["uri"].as_str()?)),
            _ => return None,
        };
        self.lines[file].push(line);
        Some((self.names()[file], self.lines[file].len()))
    }

    fn add_battle(&mut self, battle: &Battle) {
        let number = self.planted.len() + 1;
        self.play_seqs = [0; 2];
        self.waiting_client = battle.messages.last().unwrap().client;
        let hand = json!([{"pos": 0, "idx": 1}, {"pos": 1, "idx": 2}, {"pos": 2, "idx": 3}]);
        for client in 0..2 {
            let deck: Value =
                battle.decks[client].iter().zip(1..).map(|(id, idx)| json!({"idx": idx, "cardId": id})).collect();
            let bid = (70_000 + number).to_string();
            self.add(
                client,
                false,
                json!({"uri": "Matched", "bid": bid, "selfInfo": {"seed": number}, "selfDeck": deck}),
            );
            self.add(client, false, json!({"uri": "Deal", "self": hand, "oppo": hand}));
        }

        for sent in &battle.messages {
            let own_row = self.add(sent.client, true, sent.body.clone());
            let mut push = sent.body.as_object().unwrap().clone();
            if let Some(targets) = push.remove("targetList") {
                push.insert("oppoTargetList".into(), targets);
            }
            if let Some((index, id)) = sent.played {
                push.insert("knownList".into(), json!([{"idx": index, "cardId": id, "isSelf": 0}]));
            }
            if self.shape == Shape::BothClients {
                push.retain(|key, _| !matches!(key.as_str(), "orderList" | "battleCode"));
            }
            let pushed_row = match sent.body["uri"].as_str() {
                Some("Echo") => None,
                Some("Judge") => self.add(sent.client, false, push.into()),
                _ => self.add(1 - sent.client, false, push.into()),
            };
            if sent.is_planted {
                self.planted.push(own_row.or(pushed_row).unwrap());
            }
        }
    }

    /// Runs `check`, and returns the desync of each battle in order.
    fn check(&self) -> Vec<Value> {
        let tap = Tap::new();
        for (name, lines) in self.names().iter().zip(&self.lines) {
            fs::write(tap.path(name), lines.join("\n") + "\n").unwrap();
        }
        let findings = tap.json(&[&["check"], self.names()].concat());
        assert!(findings.iter().all(|finding| finding["rule"] == "desync"), "{findings:#?}");
        assert_eq!(findings.len(), self.planted.len());
        findings
    }
}

fn battles(miss: Miss) -> impl Iterator<Item = Battle> {
    (0..).filter_map(move |seed| simulation::play(seed, miss))
}

/// Returns how many of the planted actions are the first suspect of a finding, and how many are a suspect at all.
fn count_hits(shape: Shape, miss: Miss) -> [usize; 2] {
    let mut files = Files::new(shape);
    for battle in battles(miss).take(BATTLES_PER_MISS) {
        files.add_battle(&battle);
    }
    let findings = files.check();
    let rank = |&(file, row): &(&str, usize)| {
        let in_file = findings.iter().filter(|finding| finding["suspect_sources"][0] == file);
        in_file.filter_map(|finding| finding["suspects"].as_array()?.iter().position(|id| *id == row)).next()
    };
    let ranks: Vec<usize> = files.planted.iter().filter_map(rank).collect();
    [ranks.iter().filter(|&&rank| rank == 0).count(), ranks.len()]
}

#[test]
fn the_planted_action_is_the_first_suspect() {
    let mut failures = Vec::new();
    for shape in [Shape::BothClients, Shape::Pushes, Shape::WaitingClient] {
        for miss in MISSES {
            let [first, listed] = count_hits(shape, miss);
            println!("{shape:?}, {miss:?}: first in {first}, listed in {listed}, of {BATTLES_PER_MISS}");
            // Without echoes, two actions that deal the same damage cannot be told apart.
            if 10 * first < 8 * BATTLES_PER_MISS || listed < BATTLES_PER_MISS {
                failures.push((shape, miss, first, listed));
            }
        }
    }
    assert_eq!(failures, []);
}

#[test]
fn the_finding_says_which_card_is_where() {
    let phrases = [
        (Miss::Destroy, ["still has", "destroyed"]),
        (Miss::Draw, ["in the deck", "drew"]),
        (Miss::LeaderDamage, ["too high", "dealt"]),
        (Miss::FollowerDamage, ["another attack or life", "damaged"]),
        (Miss::Evolve, ["unevolved", "evolved"]),
        (Miss::Summon, ["lacks", "summoned"]),
        (Miss::Bounce, ["on the field", "returned to the hand"]),
        (Miss::Play, ["in the hand", "played"]),
    ];
    for (miss, [state, deed]) in phrases {
        let mut files = Files::new(Shape::BothClients);
        files.add_battle(&battles(miss).next().unwrap());
        let message = files.check()[0]["message"].to_string();
        assert!(message.contains(state) && message.contains(&format!("#{} {deed}", files.planted[0].1)), "{message}");
    }
}

/// Returns the finding for a refused play of a card that was spellboosted, and pushed with the fields of `known`.
fn refused_boosted_play(known: Value) -> Value {
    let mut battle = battles(Miss::Play).next().unwrap();
    let position = battle.messages.iter().position(|sent| sent.is_planted).unwrap();
    let (index, _) = battle.messages[position].played.unwrap();
    let turn_start = battle.messages[..position].iter_mut().rfind(|sent| sent.body["uri"] == "TurnStart").unwrap();
    let boost = json!({"alter": {"idx": [index], "isSelf": 1, "type": "add", "spellboost": "a3"}});
    turn_start.body["orderList"].as_array_mut().unwrap().push(boost);

    let mut files = Files::new(Shape::Pushes);
    files.add_battle(&battle);
    let line = &mut files.lines[0][files.planted[0].1 - 1];
    let (columns, body) = line.rsplit_once('\t').unwrap();
    let mut body: Value = serde_json::from_str(body).unwrap();
    body["knownList"][0].as_object_mut().unwrap().extend(known.as_object().unwrap().clone());
    *line = format!("{columns}\t{body}");
    files.check().remove(0)
}

#[test]
fn a_boosted_card_without_a_cost_is_named_as_the_cause() {
    let cause =
        |finding: &Value| finding["details"].as_array().unwrap().iter().find(|line| line["label"] == "cause").cloned();
    let unpriced = refused_boosted_play(json!({}));
    assert!(
        cause(&unpriced).unwrap()["text"].as_str().unwrap().ends_with("spellboosted 3×, and its push has no `cost`")
    );
    assert!(unpriced["help"].as_str().unwrap().contains("printed cost"));
    assert_eq!(cause(&refused_boosted_play(json!({"cost": 1}))), None);
}
