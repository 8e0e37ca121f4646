//! Shadowverse's API and battle messages, from a client whose cipher and msgpack are not the product's.

use aes::{
    Aes256,
    cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyIvInit, block_padding::Pkcs7},
};
use aws_lc_rs::digest;
use base64_simd::STANDARD as BASE64;
use md5::{Digest, Md5};
use serde_json::json;
use shadowtap::model::Kind;

use super::*;

const KEY: &[u8; 32] = b"0123456789abcdefghijklmnopqrstuv";

fn encrypt(plain: &[u8], key: &[u8], iv: &[u8]) -> Vec<u8> {
    cbc::Encryptor::<Aes256>::new_from_slices(key, &iv[..16]).unwrap().encrypt_padded_vec::<Pkcs7>(plain)
}

fn decrypt(cipher: &[u8], key: &[u8], iv: &[u8]) -> Vec<u8> {
    cbc::Decryptor::<Aes256>::new_from_slices(key, &iv[..16]).unwrap().decrypt_padded_vec::<Pkcs7>(cipher).unwrap()
}

fn pack(value: &Value) -> Vec<u8> {
    rmp_serde::to_vec(value).unwrap()
}

fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap());
    object
}

/// Of a battle event, as Engine.IO 3 sends it.
pub fn attachment(body: &Value) -> Vec<u8> {
    let sealed = str::from_utf8(KEY).unwrap().to_owned()
        + &BASE64.encode_to_string(encrypt(body.to_string().as_bytes(), KEY, KEY));
    [vec![4], pack(&sealed.into())].concat()
}

pub fn read_attachment(attachment: &[u8]) -> Value {
    let sealed: String = rmp_serde::from_slice(attachment.strip_prefix(&[4]).unwrap()).unwrap();
    let (key, cipher) = sealed.as_bytes().split_at(32);
    serde_json::from_slice(&decrypt(&BASE64.decode_to_vec(cipher).unwrap(), key, key)).unwrap()
}

pub struct Player {
    udid: String,
    viewer_id: u64,
    /// What the `SID` is made from.
    session: String,
}

impl Player {
    pub fn new(number: u64) -> Self {
        let (udid, viewer_id) =
            (format!("{number:x}1234567-89ab-4cd{number:x}-8f01-23456789abcd"), 100_000_000 + number);
        Self { session: format!("{viewer_id}{udid}"), udid, viewer_id }
    }

    pub fn headers(&self, with_udid: bool) -> String {
        let groups: String = self.udid.bytes().map(|byte| format!("00{}0", char::from(byte + 10))).collect();
        let udid = if with_udid { format!("UDID: 0024{groups}{:032}\r\n", 0) } else { String::new() };
        format!("{udid}SID: {}\r\nPARAM: 0\r\n", hex::encode(Md5::digest(format!("{}r!I@ws8e5i=", self.session))))
    }

    /// What a server would check that of a request against.
    pub fn param(&self, path: &str, request: &[u8]) -> String {
        let text = format!("{}{path}{}{}", self.udid, BASE64.encode_to_string(self.open(request)), self.viewer_id);
        hex::encode(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, text.as_bytes()))
    }

    fn seal(&self, plain: &[u8]) -> Vec<u8> {
        [&encrypt(plain, KEY, self.udid.replace('-', "").as_bytes())[..], KEY].concat()
    }

    fn open(&self, sealed: &[u8]) -> Vec<u8> {
        let (cipher, key) = sealed.split_at(sealed.len() - 32);
        decrypt(cipher, key, self.udid.replace('-', "").as_bytes())
    }

    pub fn plain_request(&self, fields: Value) -> Value {
        with(
            fields,
            json!({"viewer_id": self.viewer_id.to_string(), "steam_id": 76_561_198_000_000_001_u64, "steam_session_ticket": "t"}),
        )
    }

    fn inner_request(&self, fields: Value) -> Value {
        let nested = BASE64.encode_to_string(self.seal(self.viewer_id.to_string().as_bytes()));
        with(self.plain_request(fields), json!({"viewer_id": nested}))
    }

    pub fn request(&self, fields: Value) -> Vec<u8> {
        self.seal(&pack(&self.inner_request(fields)))
    }

    pub fn read_request(&self, request: &[u8]) -> Value {
        let body: Value = rmp_serde::from_slice(&self.open(request)).unwrap();
        let id = self.open(&BASE64.decode_to_vec(body["viewer_id"].as_str().unwrap()).unwrap());
        with(body, json!({"viewer_id": String::from_utf8(id).unwrap()}))
    }

    pub fn wrap(&self, plain: &[u8]) -> Vec<u8> {
        BASE64.encode_to_string(self.seal(plain)).into()
    }

    pub fn response(&self, headers: Value, data: Value) -> Vec<u8> {
        self.wrap(&pack(&json!({"data_headers": with(fine(), headers), "data": data})))
    }

    pub fn read_response(&self, response: &[u8]) -> Value {
        rmp_serde::from_slice(&self.open(&BASE64.decode_to_vec(response).unwrap())).unwrap()
    }
}

fn fine() -> Value {
    json!({"result_code": 1, "servertime": 1_780_000_000})
}

impl Recording {
    fn ask(&mut self, conn: ConnectionId, player: &Player, with_udid: bool) {
        self.request(
            conn,
            "POST /shadowverse/deck/info",
            &player.headers(with_udid),
            &player.request(json!({"deck_format": 1})),
        );
    }

    #[track_caller]
    fn assert_all_decoded(&self) {
        assert_eq!(self.records.iter().filter_map(|record| record.undecoded.as_ref()).count(), 0);
    }
}

#[test]
fn a_response_gives_away_a_udid_that_was_never_seen() {
    let data = json!({"deck_list": [1, 2]});
    let usual = json!({"data_headers": fine(), "data": data});
    let data_first = json!({"data": [], "data_headers": fine()});
    for (number, (body, plain)) in
        (0..).zip([(&usual, pack(&usual)), (&usual, usual.to_string().into()), (&data_first, pack(&data_first))])
    {
        let (mut recording, player) = (Recording::new(), Player::new(number));
        recording.ask(1, &player, false);
        assert!(recording.back(0).undecoded.as_ref().unwrap().reason().contains("UDID, which was never seen"));
        recording.response(1, 200, &player.wrap(&plain));
        assert_eq!(
            [recording.body(1), recording.body(0)],
            [player.plain_request(json!({"deck_format": 1})), body.clone()]
        );
        assert_eq!((recording.back(1).pair, recording.back(1).name.as_str()), (Some(2), "deck/info"));
    }
}

#[test]
fn the_first_matching_response_gives_away_any_udid() {
    let data = json!({"matching_state": 3004, "timeout_period": 60, "node_server_url": "node.test:3001"});
    let mut bodies = Vec::new();
    for first in [json!({"sid": ""}), json!({"sid": "0f".repeat(16)}), json!({"short_udid": 7, "sid": ""}), json!({})] {
        bodies.push(json!({"data_headers": with(first, fine()), "data": data}));
    }
    bodies.push(json!({"data_headers": with(fine(), json!({"sid": ""})), "data": data}));
    for first in ["matching_state", "timeout_period", "node_server_url"] {
        bodies.push(json!({"data": with(json!({first: 0}), data.clone()), "data_headers": fine()}));
    }
    // The opening of a response leaves these two digits to be guessed.
    for (body, digits) in bodies.iter().flat_map(|body| (0..=255).map(move |digits| (body, digits))) {
        let udid = format!("01234567-89ab-4c{digits:02x}-8f01-23456789abcd");
        let (mut recording, player) = (Recording::new(), Player { udid, ..Player::new(1) });
        recording.ask(1, &player, false);
        recording.response(1, 200, &player.wrap(&pack(body)));
        assert_eq!(&recording.body(0), body, "{}", player.udid);
        assert!(recording.records.iter().all(|record| record.player.as_deref() == Some("100000001")));
    }
}

#[test]
fn a_call_gives_its_udid_away_whatever_data_comes_first() {
    for (number, data) in
        (0..16).zip([json!({"a": 1}), json!([7]), json!(null), json!({"user_info": {}})].iter().cycle())
    {
        let (mut recording, player) = (Recording::new(), Player::new(number));
        let body = json!({"data": data, "data_headers": with(fine(), json!({"viewer_id": player.viewer_id}))});
        recording.ask(1, &player, false);
        recording.response(1, 200, &player.wrap(&pack(&body)));
        assert_eq!([recording.body(1), recording.body(0)], [player.plain_request(json!({"deck_format": 1})), body]);
        recording.assert_all_decoded();
    }
}

#[test]
fn a_lone_response_is_read_but_for_the_letters_that_the_iv_hides() {
    for (others, shown) in [(0, "????????_list"), (3, "????????_list"), (40, "??????rd_list")] {
        let body = |first: &str| {
            let others: Value = (0..others).map(|number| (format!("key_{number}"), number)).collect();
            json!({"data": with(json!({first: [1, 2]}), others), "data_headers": fine()})
        };
        for player in (0..16).map(Player::new) {
            let (read, _) = games::builtin().read_loose(&player.wrap(&pack(&body("all_card_list")))).unwrap();
            assert_eq!(read.value(), body(shown));
        }
    }
    // Here it hides a value too.
    let short = json!({"data": {"n": 1000}, "data_headers": fine()});
    assert!(games::builtin().read_loose(&Player::new(1).wrap(&pack(&short))).is_err());
}

#[test]
fn earlier_calls_decode_once_the_udid_turns_up() {
    let reveals: [fn(&mut Recording, &Player); 3] = [
        |recording, player| recording.ask(2, player, true),
        |recording, player| {
            let base = pack(&player.inner_request(json!({})));
            recording.request(2, "POST /load/index", "", &player.seal(&[b"\xdf\0\0\0\x03", &base[1..]].concat()));
        },
        |recording, player| {
            recording.upgrade(2, "EIO=4", "");
            recording.text(2, Dir::Up, r#"451-["msg",{"_placeholder":true,"num":0}]"#);
            recording.binary(2, Dir::Up, &attachment(&json!({"uri": "InitNetwork", "uuid": player.udid})));
        },
    ];
    for reveal in reveals {
        let (mut recording, player) = (Recording::new(), Player::new(1));
        let body = json!({"data": {"what_comes_first": "is not known"}, "data_headers": fine()});
        recording.ask(1, &player, false);
        recording.response(1, 200, &player.wrap(&pack(&body)));
        assert!(recording.records.iter().all(|record| record.undecoded.is_some()));
        reveal(&mut recording, &player);
        recording.assert_all_decoded();
        assert_eq!(recording.records[1].body_json().value(), body);
        assert!(recording.records[..2].iter().all(|record| record.player.as_deref() == Some("100000001")));
    }
}

#[test]
fn players_are_told_apart_while_their_sids_rotate() {
    let (mut recording, mut players) = (Recording::new(), [1, 2, 3].map(Player::new));
    for round in 0..3 {
        players.iter().for_each(|player| recording.ask(player.viewer_id, player, round == 0));
        for player in players.iter_mut().rev() {
            player.session = format!("{round} of {}", player.viewer_id);
            recording.response(player.viewer_id, 200, &player.response(json!({"sid": player.session}), json!([])));
        }
    }
    // Nothing in this body says whose it is, so only its SID can.
    recording.request(
        9,
        "POST /shadowverse/odd",
        &players[0].headers(false),
        &players[0].seal(&pack(&json!({"n": 1}))),
    );
    assert_eq!(recording.body(0), json!({"n": 1}));
    recording.assert_all_decoded();
    for record in &recording.records[..18] {
        assert_eq!(record.player, Some(record.conn.to_string()));
    }
}

#[test]
fn json_and_unencrypted_bodies_go_both_ways() {
    let (player, answer) = (Player::new(1), json!({"data_headers": fine(), "data": {"進": null}}));
    let request = player.inner_request(json!({"n": 1}));
    for (up, down) in [
        (player.seal(request.to_string().as_bytes()), player.wrap(answer.to_string().as_bytes())),
        (pack(&request), BASE64.encode_to_string(pack(&answer)).into()),
        (request.to_string().into(), answer.to_string().into()),
    ] {
        let mut recording = Recording::new();
        recording.request(1, "POST /deck_code", &player.headers(true), &up);
        recording.response(1, 200, &down);
        let bodies = [player.plain_request(json!({"n": 1})), answer.clone()];
        assert_eq!([recording.body(1), recording.body(0)], bodies);

        let (mut again, mut records) = (Recording::new(), recording.records.clone());
        for (record, body) in records.iter_mut().zip(&bodies) {
            games::builtin().rewrite(record, body).unwrap();
            again.http(1, record.dir, record.http.clone().unwrap(), &record.raw);
            assert_eq!((&again.body(0), &again.back(0).layers), (body, &record.layers));
        }
    }
}

#[test]
fn what_is_no_answer_is_kept_and_explained() {
    let player = Player::new(1);
    let mut cut = player.response(json!({}), json!([]));
    cut.truncate(cut.len() - 8);
    let php = b"<b>Fatal error</b>: on line 3";
    for (body, shown, failure, note) in [
        (&php[..], json!(str::from_utf8(php).unwrap()), None, Some("not decoded: base64")),
        (b"{}", json!({}), Some("bare {}"), None),
        (b"", Value::Null, Some("empty answer"), None),
        (&cut, Value::Null, None, Some("not decoded: AES")),
        (&player.wrap(b"\x82\xacdata_headers\xc1"), Value::Null, None, Some("not decoded: msgpack")),
    ] {
        let mut recording = Recording::new();
        recording.ask(1, &player, true);
        recording.response(1, 200, body);
        let record = recording.back(0);
        assert_eq!((&record.raw[..], recording.body(0), record.failure.as_deref()), (body, shown, failure));
        assert_eq!(
            record
                .undecoded
                .as_ref()
                .map(|why| why.to_string())
                .as_deref()
                .map(|found| &found[..note.unwrap_or(found).len()]),
            note
        );
        let doubts_udid =
            record.undecoded.as_ref().is_some_and(|note| note.reason().ends_with("encrypted for another UDID"));
        assert_eq!(doubts_udid, note == Some("not decoded: msgpack"));
    }
}

#[test]
fn battle_messages_are_named_and_their_acks_paired() {
    let mut recording = Recording::new();
    recording.upgrade(1, "EIO=4", "BattleId: 77\r\n");
    recording.text(1, Dir::Down, r#"0{"sid":"s","maxPayload":1000000}"#);
    let hand = [vec![4], pack(&r#"[2,5,"udid",3]"#.into())].concat();
    for (dir, start, payload) in [
        (Dir::Up, r#"451-4["msg""#, attachment(&json!({"uri": "TurnEnd", "viewerId": 5}))),
        (Dir::Down, r#"451-["synchronize""#, attachment(&json!({"uri": "Judge", "resultCode": 30001}))),
        (Dir::Up, r#"451-["alive""#, attachment(&json!({"currentSeq": 1}))),
        (Dir::Up, r#"451-["hand""#, hand),
        (Dir::Up, r#"451-["msg""#, b"\x04\xa3odd".into()),
    ] {
        recording.text(1, dir, &format!(r#"{start},{{"_placeholder":true,"num":0}}]"#));
        recording.binary(1, dir, &payload);
    }
    recording.text(1, Dir::Down, "434[1]");
    let battle = &recording.records[3..];
    assert_eq!(
        battle.iter().map(|record| &record.name).collect::<Vec<_>>(),
        ["TurnEnd", "Judge", "Gungnir", "SelectSkill", "msg", "TurnEnd"]
    );
    assert!(battle.iter().all(|record| record.battle.as_deref() == Some("77")));
    assert!(battle[1].failure.is_some() && battle[2].heartbeat && battle[4].undecoded.is_some());
    assert_eq!((battle[5].kind, battle[0].pair), (Kind::Ack, Some(battle[5].id)));
}
