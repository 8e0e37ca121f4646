//! Made-up, seeded traffic in the shape of Shadowverse's.

use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};
use serde_json::{Value, json};
use shadowtap::{
    decode::layers::{msgpack, to_base64},
    games::shadowverse::{
        API_HOST, battle_node, envelope,
        identity::{self, Udid},
    },
    model::{ConnectionId, Dir, Opcode},
    wire,
};

use crate::{
    formats::{Exchange, Plaintext},
    other_games,
};

const DECK_CARDS: usize = 40;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Flavour {
    /// Logins, calls of all sizes, and battles
    Usual,
    /// Battles alone, each from its deal, so that the relay audit follows every action
    Battles,
    /// Calls alone
    Calls,
    /// Calls that are mostly Japanese text
    Japanese,
    /// Heartbeats
    Tiny,
    /// Responses of megabytes
    Huge,
    Supercell,
    GalaxyLife,
    Triton,
    Http2,
    Grpc,
    Protobuf,
    Amf,
    /// For `profiles/xml-game.toml`
    Xml,
    /// For `profiles/frames.toml`
    Frames,
    /// For `profiles/keyed.toml`
    Keyed,
    /// For `profiles/scripted.toml`
    Scripted,
}

/// The bytes of one record, or of one direction of a gRPC call.
pub struct Piece {
    pub conn: ConnectionId,
    pub dir: Dir,
    pub bytes: Vec<u8>,
}

/// At least that many records, in whole visits of a player.
pub fn generate(flavour: Flavour, seed: u64, records: usize) -> impl Iterator<Item = Piece> {
    let mut game = Game::new(seed);
    let mut made = 0;
    let visits = std::iter::from_fn(move || {
        let pieces = (made < records).then(|| game.visit(flavour, records - made))?;
        made += pieces.len();
        Some(pieces)
    });
    visits.flatten()
}

pub struct Game {
    rng: SmallRng,
    cards: Vec<u32>,
    words: Vec<String>,
    players: Vec<Player>,
    calls: u64,
    conn: ConnectionId,
}

#[derive(Clone)]
pub struct Player {
    udid: Udid,
    viewer_id: u32,
    steam_id: u64,
    ticket: String,
}

impl Game {
    pub fn new(seed: u64) -> Self {
        let mut rng = SmallRng::seed_from_u64(seed);
        let mut card = || {
            let [set, class, rarity, kind, number] = [33, 9, 4, 4, 9].map(|kinds| rng.random_range(0..kinds));
            100_011_010 + set * 1_000_000 + class * 100_000 + rarity * 10_000 + kind * 1000 + number * 10
        };
        let cards = (0..4000).map(|_| card()).collect();
        let kana: Vec<char> =
            "あいうえおかきくけこさしすせそたちつてとなにのはまみむもやゆよらりるれろ進化竜騎士魔術姫剣炎森影"
                .chars()
                .collect();
        let word = |rng: &mut SmallRng| (0..rng.random_range(2..6)).filter_map(|_| kana.choose(rng)).collect();
        let words = (0..3000).map(|_| word(&mut rng)).collect();
        let player = |rng: &mut SmallRng| {
            let digits = format!("{:032x}", rng.random::<u128>());
            let udid = [&digits[..8], &digits[8..12], &digits[12..16], &digits[16..20], &digits[20..]].join("-");
            Player {
                udid: Udid::new(&udid).expect("it has 32 digits"),
                viewer_id: rng.random_range(100_000_000..1_000_000_000),
                steam_id: 76_561_198_000_000_000 + rng.random_range(0..400_000_000),
                ticket: (0..7).map(|_| format!("{:032X}", rng.random::<u128>())).collect(),
            }
        };
        let players = (0..32).map(|_| player(&mut rng)).collect();
        Self { rng, cards, words, players, calls: 0, conn: 0 }
    }

    pub fn player(&self, number: usize) -> Player {
        self.players[number % self.players.len()].clone()
    }

    fn visit(&mut self, flavour: Flavour, room: usize) -> Vec<Piece> {
        self.conn += 3;
        let (conn, first) = (self.conn, self.rng.random_range(0..32));
        let (player, opponent) = (self.player(first), self.player(first + 1));
        let exchanges = room.div_ceil(2).min(if flavour == Flavour::Usual { 60 } else { 500 });
        let mut pieces = Vec::new();
        let mut add = |conn, exchange: [Vec<u8>; 2]| {
            pieces.extend(Dir::BOTH.into_iter().zip(exchange).map(|(dir, bytes)| Piece { conn, dir, bytes }))
        };
        match flavour {
            Flavour::Supercell => {
                other_games::supercell(&mut self.rng, exchanges).for_each(|exchange| add(conn, exchange))
            }
            Flavour::GalaxyLife => (0..exchanges).for_each(|_| add(conn, other_games::galaxy_life(&mut self.rng))),
            Flavour::Triton => (0..exchanges).for_each(|_| add(conn, other_games::triton(&mut self.rng))),
            Flavour::Battles => {}
            Flavour::Http2 => (0..exchanges).for_each(|number| add(conn, self.exchange().http2(number))),
            Flavour::Grpc => (0..exchanges).for_each(|number| add(conn, self.exchange().grpc(number))),
            Flavour::Protobuf => (0..exchanges).for_each(|_| add(conn, self.exchange().protobuf())),
            Flavour::Amf => (0..exchanges).for_each(|_| add(conn, self.exchange().amf())),
            Flavour::Xml => (0..exchanges).for_each(|_| add(conn, self.exchange().xml())),
            Flavour::Frames => (0..exchanges).for_each(|_| add(conn, self.exchange().frames())),
            Flavour::Keyed | Flavour::Scripted => {
                let plaintext = if flavour == Flavour::Keyed { Plaintext::Json } else { Plaintext::Packed };
                (0..exchanges).for_each(|number| add(conn, self.exchange().signed(plaintext, first as u64, number)))
            }
            Flavour::Tiny => {
                add(conn, upgrade(&player, 1));
                for beat in 0..exchanges {
                    let down = json!({"uri": "Gungnir", "scs": "ONLINE", "ocs": "ONLINE"});
                    add(
                        conn,
                        [
                            event(Dir::Up, "alive", None, &json!({"currentSeq": beat})),
                            event(Dir::Down, "alive", None, &down),
                        ],
                    );
                }
            }
            _ => (0..exchanges).for_each(|number| add(conn, self.call(&player, flavour, number == 0))),
        }
        if matches!(flavour, Flavour::Usual | Flavour::Battles) {
            self.battle([(conn + 1, player), (conn + 2, opponent)], flavour == Flavour::Battles, &mut pieces);
        }
        pieces
    }

    pub fn exchange(&mut self) -> Exchange {
        Exchange::new(&mut self.rng)
    }

    /// A request and its response. A few in a million have what the search benchmark looks for.
    pub fn call(&mut self, player: &Player, flavour: Flavour, is_first: bool) -> [Vec<u8>; 2] {
        self.calls += 1;
        let (name, mut request, data) = match self.calls % 20_000 {
            _ if is_first => ("check/special_title", json!({}), json!([])),
            7001 => ("mail/read", json!({"mail_id": 1}), json!({"title": "A moonlit-pact sleeve is yours"})),
            7002 => ("campaign/serial_redeem", json!({}), json!({"reward_list": []})),
            7003 => ("open_room/close_room", json!({}), json!({"room_id": 86_420})),
            _ => self.content(flavour),
        };
        let (iv, viewer_id) = (player.udid.iv(), player.viewer_id.to_string());
        request["viewer_id"] = to_base64(&envelope::encrypt(viewer_id.as_bytes(), iv)).into();
        request["steam_id"] = player.steam_id.into();
        request["steam_session_ticket"] = player.ticket.clone().into();
        let (path, packed) = (
            format!("/shadowverse/{name}"),
            msgpack::encode_value(&request, msgpack::Style { wide: true, ..Default::default() }),
        );
        let udid =
            if is_first { format!("UDID: {}\r\n", identity::obfuscate(player.udid.as_str())) } else { String::new() };
        let head = format!(
            "POST {path} HTTP/1.1\r\nHost: {API_HOST}\r\nUser-Agent: UnityPlayer/2020.3.18f1\r\n{udid}SID: {}\r\nPARAM: {}\r\n\
             DEVICE: 3\r\nAPP_VER: 4.6.70\r\nRES_VER: 4670\r\nDEVICE_NAME: Desktop\r\nLOCALE: Jpn\r\nWSS: 0\r\n",
            player.udid.first_sid(&viewer_id),
            player.udid.param(&path, &packed, &viewer_id),
        );
        let response = json!({"data_headers": {"sid": "", "servertime": 1_780_000_000 + self.calls, "result_code": 1}, "data": data});
        let sealed = to_base64(&envelope::encrypt(&msgpack::encode_value(&response, Default::default()), iv));
        [http(&head, &envelope::encrypt(&packed, iv)), http(OK, sealed.as_bytes())]
    }

    fn content(&mut self, flavour: Flavour) -> (&'static str, Value, Value) {
        let page = json!({"page": self.rng.random_range(1..9)});
        match (flavour, self.rng.random_range(0..10)) {
            (Flavour::Japanese, _) => ("story/info", page, self.list(4..20, |game| json!({"text": game.text(40)}))),
            (Flavour::Huge, _) => {
                ("card/list", page, self.list(100_000..150_000, |game| json!({"card_id": game.card(), "number": 3})))
            }
            (_, 0..3) => {
                let deck = |game: &mut Self| {
                    let (number, class) = (game.rng.random_range(1..100), game.rng.random_range(1..9));
                    json!({"deck_no": number, "class_id": class, "deck_name": game.text(2), "card_id_array": game.list(40..41, |game| game.card().into())})
                };
                ("deck/info", json!({"deck_format": 2}), json!({"user_deck_list": self.list(1..18, deck)}))
            }
            (_, 3..5) => {
                let rank = |game: &mut Self| {
                    let (id, points) =
                        (100_000_000 + game.rng.random_range(0..5000) * 7919, game.rng.random_range(0..60_000));
                    json!({"viewer_id": id, "name": game.text(1), "master_point": points.to_string(), "emblem_id": game.card(), "is_official": false})
                };
                ("ranking/master_list", page, json!({"ranking_list": self.list(10..80, rank)}))
            }
            (_, 5..7) => {
                let mission = |game: &mut Self| {
                    let (id, count) = (game.rng.random_range(1..900), game.rng.random_range(0..20));
                    json!({"mission_id": id, "total_count": count, "mission_name": game.text(5), "reward_type": 4, "end_time": "2026-06-30 14:59:59"})
                };
                ("mission/info", page, json!({"user_mission_list": self.list(3..30, mission)}))
            }
            (_, 7) => (
                "pack/open",
                page,
                json!({"pack_list": self.list(8..81, |game| json!({"card_id": game.card(), "number": 1}))}),
            ),
            (_, 8) => ("friend/invite", page, json!({"room_id": self.rng.random_range(10_000..80_000)})),
            _ => (
                "mypage/refresh",
                json!({}),
                json!({"unread_present_count": self.rng.random_range(0..30), "is_maintenance": false}),
            ),
        }
    }

    /// Adds one battle. Unless it `is_dealt`, it has only turns, and pushes too bare for the relay audit to follow.
    fn battle(&mut self, sides: [(ConnectionId, Player); 2], is_dealt: bool, pieces: &mut Vec<Piece>) {
        let bid = self.rng.random_range(100_000_000_000..1_000_000_000_000);
        let mut add = |side: usize, dir, bytes| pieces.push(Piece { conn: sides[side].0, dir, bytes });
        for (side, (_, player)) in sides.iter().enumerate() {
            Dir::BOTH.into_iter().zip(upgrade(player, bid)).for_each(|(dir, bytes)| add(side, dir, bytes));
        }
        let (mut published, mut played) = ([0; 2], [0; 2]);
        let mut decks = [Vec::new(), Vec::new()];
        if is_dealt {
            let seed = self.rng.random_range(1..1_000_000_000);
            for (side, deck) in decks.iter_mut().enumerate() {
                deck.extend((0..DECK_CARDS).map(|_| self.card()));
                for mut push in opening(bid, seed, side, deck) {
                    played[side] += 1;
                    push["playSeq"] = played[side].into();
                    add(side, Dir::Down, event(Dir::Down, "synchronize", None, &push));
                }
            }
        }
        let mut plays = [0; 2];
        for turn in 0..self.rng.random_range(8..20) {
            let (own, other) = (turn % 2, 1 - turn % 2);
            let code: Vec<String> = [200, 900, 400_000_000]
                .repeat(2)
                .into_iter()
                .map(|most| self.rng.random_range(0..most).to_string())
                .collect();
            let code = |turn: usize| {
                Value::from_iter((0..6).map(|key| (format!("key{}", key + 1), code[(key + turn) % 6].clone())))
            };
            let mut messages = vec![(own, "TurnStart", self.action())];
            messages.extend(
                (0..self.rng.random_range(1..4))
                    .flat_map(|_| [(own, "PlayActions", self.action()), (other, "Echo", self.action())]),
            );
            messages.extend([
                (own, "TurnEnd", json!({"battleCode": code(0)})),
                (other, "Judge", json!({"battleCode": code(3)})),
            ]);
            for (side, uri, mut payload) in messages {
                if is_dealt {
                    plays[own] += usize::from(uri == "PlayActions");
                    follow_deck(uri, &mut payload, plays[own]);
                }
                published[side] += 1;
                add(side, Dir::Up, emit(&sides[side].1, bid, uri, published[side], &payload));
                add(side, Dir::Down, text(Dir::Down, &format!("43{0}[{0}]", published[side])));
                if matches!(uri, "TurnStart" | "PlayActions" | "TurnEnd") || (is_dealt && uri == "Judge") {
                    played[other] += 1;
                    let mut push = json!({"uri": uri, "playSeq": played[other], "resultCode": 1});
                    if uri == "PlayActions" && is_dealt {
                        let index = plays[own];
                        push["playIdx"] = index.into();
                        push["type"] = payload["type"].clone();
                        push["knownList"] = json!([{"idx": index, "cardId": decks[own][index - 1], "to": 20}]);
                    } else if uri == "PlayActions" {
                        push["knownList"] =
                            json!([{"idx": payload["playIdx"], "cardId": self.card(), "to": 20, "spellboost": 0}]);
                    }
                    add(other, Dir::Down, event(Dir::Down, "synchronize", None, &push));
                }
            }
        }
    }

    pub fn action(&mut self) -> Value {
        let order = |game: &mut Self| {
            let (index, own) = (game.rng.random_range(1..50), game.rng.random_range(0..2));
            match game.rng.random_range(0..3) {
                0 => json!({"move": {"idx": [index], "isSelf": own, "from": 10, "to": 20}}),
                1 => json!({"add": {"idx": [index], "isSelf": own, "card": {"cardId": game.card()}}}),
                _ => json!({"trigger": {"isSelf": own, "maxAtk": index % 9}}),
            }
        };
        json!({"playIdx": self.rng.random_range(1..41), "orderList": self.list(1..7, order), "type": 30})
    }

    fn list(&mut self, length: std::ops::Range<usize>, item: impl Fn(&mut Self) -> Value) -> Value {
        (0..self.rng.random_range(length)).map(|_| item(self)).collect()
    }

    fn card(&mut self) -> u32 {
        self.cards[self.rng.random_range(0..self.cards.len())]
    }

    fn text(&mut self, words: usize) -> String {
        (0..words).filter_map(|_| self.words.choose(&mut self.rng).map(String::as_str)).collect()
    }
}

/// Returns the pushes that begin a battle for one side, without their `playSeq`.
fn opening(bid: u64, seed: u32, side: usize, deck: &[u32]) -> [Value; 4] {
    let deck = Value::from_iter(deck.iter().zip(1..).map(|(id, index)| json!({"idx": index, "cardId": id})));
    let hand = Value::from_iter((0..3).map(|position| json!({"pos": position, "idx": position + 1})));
    let [own, other] = [side, 1 - side].map(|side| json!({"seed": seed, "classId": side + 1, "charaId": side + 1}));
    [
        json!({"uri": "Matched", "bid": bid.to_string(), "selfInfo": own, "oppoInfo": other, "selfDeck": deck}),
        json!({"uri": "BattleStart", "turnState": side, "selfInfo": own, "oppoInfo": other, "resultCode": 1}),
        json!({"uri": "Deal", "self": hand, "oppo": hand, "resultCode": 1}),
        json!({"uri": "Ready", "self": hand, "oppo": hand, "idxChangeSeed": seed + side as u32, "resultCode": 1}),
    ]
}

/// Makes a random action agree with the deal: a turn starts with a draw, and a play is of the card at `index`.
fn follow_deck(uri: &str, payload: &mut Value, index: usize) {
    let to_orders = |index: usize, from: u8, to: u8| json!([{"move": {"idx": [index], "isSelf": u8::from(uri != "Echo"), "from": from, "to": to}}]);
    *payload = match uri {
        "TurnStart" => json!({"orderList": to_orders(index + 4, 0, 10)}),
        "PlayActions" | "Echo" => json!({"playIdx": index, "type": 30, "orderList": to_orders(index, 10, 20)}),
        _ => return,
    };
}

pub const OK: &str = "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n";

pub fn http(head: &str, body: &[u8]) -> Vec<u8> {
    [format!("{head}Content-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

/// The request and the 101.
pub fn handshake(target: &str, headers: &str) -> [Vec<u8>; 2] {
    let upgrade = "Upgrade: websocket\r\nConnection: Upgrade\r\n";
    let key = "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n";
    [
        format!("GET {target} HTTP/1.1\r\nHost: localhost\r\n{upgrade}{key}{headers}\r\n").into(),
        format!(
            "HTTP/1.1 101 Switching Protocols\r\n{upgrade}Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n"
        )
        .into(),
    ]
}

pub fn upgrade(player: &Player, bid: u64) -> [Vec<u8>; 2] {
    let headers =
        format!("BattleId: {bid}\r\nviewerId: {}\r\n", battle_node::encrypt_text(&player.viewer_id.to_string()));
    handshake("/socket.io/?EIO=4&transport=websocket", &headers)
}

pub fn emit(player: &Player, bid: u64, uri: &str, sequence: u64, payload: &Value) -> Vec<u8> {
    let envelope = json!({"uri": uri, "viewerId": player.viewer_id, "uuid": player.udid.as_str(), "bid": bid.to_string(), "try": 1, "cat": 1, "pubSeq": sequence});
    let body = [&envelope, payload].into_iter().filter_map(Value::as_object).flat_map(Clone::clone).collect();
    event(Dir::Up, "msg", Some(sequence), &body)
}

fn event(dir: Dir, name: &str, ack: Option<u64>, body: &Value) -> Vec<u8> {
    let header = format!(
        r#"451-{}["{name}",{{"_placeholder":true,"num":0}}]"#,
        ack.map(|id| id.to_string()).unwrap_or_default()
    );
    let attachment =
        [vec![4], msgpack::encode_value(&battle_node::encrypt_text(&body.to_string()).into(), Default::default())]
            .concat();
    [text(dir, &header), wire::encode_frame(Opcode::Binary, &attachment, mask(dir))].concat()
}

pub fn text(dir: Dir, text: &str) -> Vec<u8> {
    wire::encode_frame(Opcode::Text, text.as_bytes(), mask(dir))
}

fn mask(dir: Dir) -> Option<[u8; 4]> {
    (dir == Dir::Up).then_some([0x37, 0xfa, 0x21, 0x3d])
}
