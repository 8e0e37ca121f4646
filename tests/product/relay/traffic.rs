//! Builds seeded battles as a healthy relay carries them, and turns them into the records of each kind of recording.

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};
use serde_json::{Value, json};
use shadowtap::{
    games::shadowverse::NODE,
    model::{Body, Dir, Json, Kind, Record, Time},
};

const TURNS: usize = 10;

/// How a server reshapes what it relays.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Style {
    /// It passes each message on with its orders and its battle code, and deals `cards`.
    PassesOn,
    /// It strips the orders and the battle code, and deals `self` and `oppo`.
    Strips,
}

/// One message on one client's socket.
#[derive(Clone, Debug)]
pub(super) struct Message {
    /// Client 0 goes first.
    pub(super) client: usize,
    /// How often the client has connected before.
    pub(super) socket: u64,
    pub(super) dir: Dir,
    pub(super) millis: i64,
    pub(super) body: Value,
}

impl Message {
    pub(super) fn is(&self, dir: Dir, name: &str) -> bool {
        self.dir == dir && self.body["uri"] == name
    }
}

#[derive(Default)]
struct Cards {
    /// The id of each index, from 0 for the leader.
    ids: Vec<i64>,
    deck: Vec<usize>,
    hand: Vec<usize>,
    field: Vec<usize>,
}

struct Battle {
    rng: StdRng,
    style: Style,
    cards: [Cards; 2],
    messages: Vec<Message>,
    plays: usize,
}

/// Returns a whole battle with no sequence numbers yet. The second player retires at its end.
pub(super) fn battle(seed: u64, style: Style) -> Vec<Message> {
    let rng = StdRng::seed_from_u64(seed);
    let mut battle = Battle { rng, style, cards: Default::default(), messages: Vec::new(), plays: seed as usize };
    battle.open();
    for turn in 0..TURNS {
        battle.play_turn(turn % 2);
    }
    battle.add(1, Dir::Up, json!({"uri": "Retire"}));
    battle.add(1, Dir::Down, json!({"uri": "BattleFinish", "result": 106}));
    battle.add(0, Dir::Down, json!({"uri": "BattleFinish", "result": 105}));
    battle.messages
}

impl Battle {
    fn add(&mut self, client: usize, dir: Dir, body: Value) {
        let pause = if dir == Dir::Up { self.rng.random_range(20..1500) } else { self.rng.random_range(1..20) };
        let millis = self.messages.last().map_or(0, |last| last.millis) + pause;
        self.messages.push(Message { client, socket: 0, dir, millis, body });
    }

    fn open(&mut self) {
        let seed: i32 = self.rng.random();
        let shuffle_seeds: [i32; 2] = self.rng.random();
        let info = |client: usize| {
            let name = ["Arisa4711", "Erika0815"][client];
            json!({"userName": name, "seed": seed, "classId": (client + 1).to_string()})
        };
        for client in 0..2 {
            let mut ids: Vec<i64> = (0..40).map(|card| 101_000_000 + 1000 * client as i64 + 10 * (card / 2)).collect();
            ids.shuffle(&mut self.rng);
            let deck: Value = ids.iter().zip(1..).map(|(id, index)| json!({"idx": index, "cardId": id})).collect();
            ids.insert(0, 0);
            self.cards[client] = Cards { ids, deck: (5..=40).collect(), hand: vec![1, 2, 4], field: Vec::new() };
            self.cards[client].deck.push(3);

            self.add(client, Dir::Down, json!({"uri": "InitNetwork"}));
            let [own, other] = [info(client), info(1 - client)];
            self.add(
                client,
                Dir::Down,
                json!({"uri": "Matched", "selfInfo": own, "oppoInfo": other, "selfDeck": deck}),
            );
        }
        for client in 0..2 {
            let [own, other] = [info(client), info(1 - client)];
            let start = json!({"uri": "BattleStart", "turnState": client, "selfInfo": own, "oppoInfo": other});
            self.add(client, Dir::Down, start);
            let mut deal = self.hands("Deal", client, &[1, 2, 3]);
            deal["idxChangeSeed"] = shuffle_seeds[client].into();
            deal["oppoIdxChangeSeed"] = shuffle_seeds[1 - client].into();
            self.add(client, Dir::Down, deal);
        }
        for client in 0..2 {
            self.add(client, Dir::Up, json!({"uri": "Swap", "idxList": [3]}));
        }
        for client in 0..2 {
            self.add(client, Dir::Down, self.hands("Ready", client, &[1, 2, 4]));
        }
    }

    /// Returns a push that gives both players the cards with these indices.
    fn hands(&self, name: &str, client: usize, indices: &[usize]) -> Value {
        let hand = |is_self: u8| -> Vec<Value> {
            let card = |(position, &index): (usize, &usize)| {
                let id = if is_self == 1 { self.cards[client].ids[index] } else { 100_011_010 };
                json!({"pos": position, "idx": index, "isSelf": is_self, "cardId": id})
            };
            indices.iter().enumerate().map(card).collect()
        };
        match self.style {
            Style::PassesOn => json!({"uri": name, "cards": ([hand(1), hand(0)].concat())}),
            Style::Strips => json!({"uri": name, "self": hand(1), "oppo": hand(0)}),
        }
    }

    fn play_turn(&mut self, client: usize) {
        let draws = [self.draw(client), self.draw(client)];
        self.relay(client, json!({"uri": "TurnStart", "orderList": draws}), None);
        for _ in 0..self.rng.random_range(1..=2) {
            self.play_card(client);
        }

        // A follower may attack twice, with two messages that are the same.
        let attacker = self.cards[client].field[0];
        let attack = json!({"uri": "PlayActions", "type": 10, "playIdx": attacker, "targetList": [{"targetIdx": 0, "isSelf": 0}]});
        for _ in 0..self.rng.random_range(1..=2) {
            self.relay(client, attack.clone(), Some((attacker, self.cards[client].ids[attacker])));
        }

        let sums: [u32; 6] = self.rng.random();
        let code = |first: usize| -> Value {
            (0..6).map(|key| (format!("key{}", key + 1), sums[(key + first) % 6].to_string())).collect()
        };
        self.relay(client, json!({"uri": "TurnEndActions"}), None);
        self.relay(client, json!({"uri": "TurnEnd", "battleCode": code(0)}), None);
        let judge = json!({"uri": "Judge", "battleCode": code(3)});
        self.add(1 - client, Dir::Up, judge.clone());
        self.add(1 - client, Dir::Down, self.reshape(judge));
    }

    fn draw(&mut self, client: usize) -> Value {
        let cards = &mut self.cards[client];
        let index = cards.deck.remove(self.rng.random_range(0..cards.deck.len()));
        cards.hand.push(index);
        move_order(index, 0, 10)
    }

    /// Plays the newest card in the hand, with each kind of effect in turn.
    fn play_card(&mut self, client: usize) {
        let index = self.cards[client].hand.pop().unwrap();
        let id = self.cards[client].ids[index];
        self.cards[client].field.push(index);
        let mut sent = json!({"uri": "PlayActions", "type": 30, "playIdx": index});
        let mut orders = vec![move_order(index, 10, 20)];
        let new_id = 900_000_000 + 10 * self.rng.random_range(0..1000);

        self.plays += 1;
        match self.plays % 5 {
            // A chosen token comes to the hand.
            0 => {
                let token = self.cards[client].ids.len();
                self.cards[client].ids.push(new_id);
                self.cards[client].hand.push(token);
                sent["keyAction"] = json!([{"type": 1, "cardId": id, "selectCard": {"cardId": [new_id], "open": 0}}]);
                orders.push(json!({"add": {"idx": [token], "isSelf": 1, "card": {"cardId": new_id}}}));
                orders.push(move_order(token, 50, 10));
            }
            // The opponent's attacker becomes another card.
            1 if !self.cards[1 - client].field.is_empty() => {
                let victim = self.cards[1 - client].field[0];
                self.cards[1 - client].ids[victim] = new_id;
                sent["type"] = 31.into();
                sent["targetList"] = json!([{"targetIdx": victim, "isSelf": 0, "selectSkillIndex": [1]}]);
                orders.push(json!({"metamorphose": {"idx": [victim], "isSelf": 0, "after": {"cardId": new_id}}}));
            }
            // A card is fetched from the deck.
            2 => {
                orders.push(self.draw(client));
                let fetched = self.cards[client].hand.last();
                sent["uList"] = json!([{"idxList": [fetched], "isSelf": 1, "from": 0, "to": 10}]);
            }
            // A card goes back into the deck, whose indices are then dealt afresh.
            3 if self.cards[client].hand.len() > 1 && self.messages.len() > 60 => {
                let cards = &mut self.cards[client];
                let returned = cards.hand.remove(0);
                cards.deck.push(returned);
                let mut ids: Vec<i64> = cards.deck.iter().map(|&index| cards.ids[index]).collect();
                ids.shuffle(&mut self.rng);
                for (&index, id) in cards.deck.iter().zip(ids) {
                    cards.ids[index] = id;
                }
                orders.push(move_order(returned, 10, 0));
            }
            _ => {}
        }
        sent["orderList"] = orders.into();
        self.relay(client, sent, Some((index, id)));
    }

    /// Adds a message and its push, which reveals the card with the `known` index and id.
    fn relay(&mut self, client: usize, sent: Value, known: Option<(usize, i64)>) {
        let mut push = self.reshape(sent.clone());
        if let Some((index, id)) = known {
            push["knownList"] = json!([{"idx": index, "cardId": id}]);
        }
        self.add(client, Dir::Up, sent);
        self.add(1 - client, Dir::Down, push);
    }

    fn reshape(&self, mut body: Value) -> Value {
        let members = body.as_object_mut().unwrap();
        if let Some(targets) = members.remove("targetList") {
            members.insert("oppoTargetList".into(), targets);
        }
        if self.style == Style::Strips {
            members.retain(|key, _| key != "orderList" && key != "battleCode");
        }
        if let Some(choice) = body.pointer_mut("/keyAction/0") {
            let selection = choice.as_object_mut().unwrap().remove("selectCard").unwrap();
            if self.style == Style::PassesOn {
                choice["selectCard"] = selection["cardId"].clone();
            }
        }
        body
    }
}

fn move_order(index: usize, from: u8, to: u8) -> Value {
    json!({"move": {"idx": [index], "isSelf": 1, "from": from, "to": to}})
}

/// Gives each message its `pubSeq` or `playSeq`, as a healthy client and server do.
pub(super) fn numbered(mut messages: Vec<Message>) -> Vec<Message> {
    let mut counters = [[0; 2]; 2];
    for message in messages.iter_mut().filter(|message| !message.is(Dir::Down, "InitNetwork")) {
        let counter = &mut counters[message.client][message.dir];
        *counter += 1;
        message.body[if message.dir == Dir::Up { "pubSeq" } else { "playSeq" }] = (*counter).into();
    }
    messages
}

/// A kind of recording.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Layout {
    /// One capture of both clients, with their accounts.
    Capture,
    /// A file for each client, with no accounts and no `pubSeq`. The second client's clock is this many seconds ahead.
    TwoFiles(i64),
    /// A capture of only this client.
    OneSide(usize),
    /// One file of both clients' pushes, with no ids.
    Pushes,
}

/// Returns the records of `messages`, which are those of the room `room`, with no ids yet.
pub(super) fn records(messages: &[Message], layout: Layout, room: u64) -> Vec<Record> {
    let mut records = Vec::new();
    for message in messages {
        let mut body = message.body.clone();
        let mut millis = message.millis;
        let mut record = Record {
            kind: Kind::Event,
            protocol: NODE,
            dir: message.dir,
            name: body["uri"].as_str().unwrap().into(),
            conn: room * 100 + message.socket * 2 + message.client as u64,
            session: Some("capture".into()),
            battle: Some(room.to_string()),
            player: Some(format!("{room}{}", message.client)),
            ..Record::default()
        };
        match layout {
            Layout::Capture => {}
            Layout::OneSide(client) if client == message.client => {}
            Layout::Pushes if message.dir == Dir::Down => record.battle = None,
            Layout::TwoFiles(skew) => {
                body.as_object_mut().unwrap().remove("pubSeq");
                millis += skew * 1000 * message.client as i64;
                let session = Some(format!("{room}/{}", message.client).into());
                record = Record { session, conn: 1, player: None, ..record };
            }
            Layout::OneSide(_) | Layout::Pushes => continue,
        }
        let time = Time::new((1_800_000_000_000 + millis) * 1_000_000, 3);
        records.push(Record { time, body: Body::Json(Json::from_serialize(&body)), ..record });
    }
    records
}
