//! A new body changes only what it names, in every encoding.

use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};
use serde_json::json;
use shadowtap::{
    decode::{
        Games,
        layers::{compression, from_base64, to_base64},
        socketio,
    },
    games::shadowverse::{battle_node, envelope, identity::Udid},
    model::Layer,
};

use super::{shadowverse::Player, *};

/// The body as jq gives it back: `1.0` is `1`, and a repeated key has its last value.
fn through_jq(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(through_jq).collect(),
        Value::Object(entries) => entries.into_iter().map(|(key, value)| (key, through_jq(value))).collect(),
        Value::Number(number) => match number.as_f64() {
            Some(float) if number.is_f64() && float.fract() == 0.0 && float.abs() < 1e15 => (float as i64).into(),
            _ => number.into(),
        },
        other => other,
    }
}

fn edited_with(games: &Games, record: &Record, edit: impl FnOnce(&mut Value)) -> Record {
    let mut body = through_jq(record.body_json().value());
    edit(&mut body);
    let mut record = record.clone();
    games.rewrite(&mut record, &body).unwrap();
    record
}

fn edited(record: &Record, edit: impl FnOnce(&mut Value)) -> Record {
    edited_with(&games::builtin(), record, edit)
}

fn games_with_profile(path: &std::path::Path) -> Games {
    games::load(&[path.display().to_string()], &games::Keys::default()).unwrap()
}

/// A marker and a length in one of the three widths that start at `marker`.
fn sized(marker: u8, width: usize, length: usize) -> Vec<u8> {
    [&[marker + width as u8], &(length as u32).to_be_bytes()[4 - (1 << width)..]].concat()
}

/// msgpack as no one encoder writes it: every type, in any width.
fn any_scalar() -> impl Strategy<Value = Vec<u8>> {
    let text = || prop_oneof!["[0-2a]{0,2}".prop_map(String::into_bytes), vec(any::<u8>(), 0..4)];
    prop_oneof![
        select(vec![0x00, 0x01, 0x02, 0xc0, 0xc2, 0xc3, 0xff]).prop_map(|byte| vec![byte]),
        (select(vec![0xcc_u8, 0xd0]), 0..4_usize, prop_oneof![0..3_u64, any::<u64>()]).prop_map(
            |(marker, width, number)| { [&[marker + width as u8], &number.to_be_bytes()[8 - (1 << width)..]].concat() }
        ),
        prop_oneof![select(vec![1.0, -0.0, 0.1, f32::INFINITY]), any::<u32>().prop_map(f32::from_bits)]
            .prop_map(|float| [&[0xca], &float.to_be_bytes()[..]].concat()),
        select(vec![2.0, 1e300, f64::from_bits(0xfff8_0000_0000_0007)]).prop_map(|float| [
            &[0xcb],
            &float.to_be_bytes()[..]
        ]
        .concat()),
        text().prop_map(|text| [vec![0xa0 + text.len() as u8], text].concat()),
        (select(vec![0xd9, 0xc4]), 0..3_usize, text()).prop_map(|(marker, width, text)| [
            sized(marker, width, text.len()),
            text
        ]
        .concat()),
        (select(vec![&b"\xd6\xff"[..], b"\xc7\x04\xff", b"\xc8\x00\x04\x05"]), any::<[u8; 4]>())
            .prop_map(|(head, data)| [head, &data].concat()),
    ]
}

fn container_head(is_map: bool, width: usize, length: usize) -> Vec<u8> {
    match width {
        0 => vec![if is_map { 0x80 } else { 0x90 } + length as u8],
        _ => sized(if is_map { 0xdd } else { 0xdb }, width, length),
    }
}

fn any_msgpack() -> impl Strategy<Value = Vec<u8>> {
    any_scalar().prop_recursive(3, 40, 6, |inner| {
        let entry = (any_scalar(), inner.clone()).prop_map(|(key, value)| [key, value].concat());
        prop_oneof![(Just(false), 0..3_usize, vec(inner, 0..6)), (Just(true), 0..3_usize, vec(entry, 0..6))].prop_map(
            |(is_map, width, members)| [container_head(is_map, width, members.len()), members.concat()].concat(),
        )
    })
}

/// `{"data": {…, "gold": GOLD, "list": [A, GOLD, B], …}}`, as a function of `GOLD`.
#[derive(Debug)]
struct Document {
    entries: Vec<Vec<u8>>,
    items: [Vec<u8>; 2],
    width: usize,
}

impl Document {
    fn any() -> impl Strategy<Value = Self> {
        let entry = (any_scalar(), any_msgpack()).prop_map(|(key, value)| [key, value].concat());
        (vec(entry, 0..8), [any_msgpack(), any_msgpack()], 0..3_usize).prop_map(|(entries, items, width)| Self {
            entries,
            items,
            width,
        })
    }

    fn with_gold(&self, gold: u8) -> Vec<u8> {
        let (before, after) = self.entries.split_at(self.entries.len() / 2);
        [
            &b"\x81\xa4data"[..],
            &container_head(true, self.width, self.entries.len() + 2),
            &before.concat(),
            b"\xa4gold\xd1\x00",
            &[gold],
            b"\xa4list\x93",
            &self.items[0],
            &[gold],
            &self.items[1],
            &after.concat(),
        ]
        .concat()
    }
}

fn set_gold(body: &mut Value) {
    body["data"]["gold"] = 6.into();
    body["data"]["list"][1] = 6.into();
}

/// JSON with any white space, escapes, spellings of numbers and repeated keys.
fn any_json_text() -> impl Strategy<Value = String> {
    let space = || select(vec!["", "", " ", "\r\n\t"]);
    let key = || select(vec![r#""a""#, r#""\u0061""#, r#""b:,""#, r#""進\/""#]);
    let scalars = vec!["1.0", "-0", "1E3", "0.10", "18446744073709551616", "null", r#""\u9032\"]""#, "[ ]", "{\n}"];
    select(scalars).prop_map(String::from).prop_recursive(3, 30, 5, move |inner| {
        let padded = (space(), inner, space()).prop_map(|(before, text, after)| format!("{before}{text}{after}"));
        let entry = (space(), key(), space(), padded.clone())
            .prop_map(|(before, key, after, value)| format!("{before}{key}{after}:{value}"));
        prop_oneof![
            vec(padded, 1..5).prop_map(|items| format!("[{}]", items.join(","))),
            vec(entry, 1..5).prop_map(|entries| format!("{{{}}}", entries.join(","))),
        ]
    })
}

/// A socket of that Engine.IO version, once it is open.
fn socket(version: u8) -> Recording {
    let mut recording = Recording::new();
    recording.upgrade(1, &format!("EIO={version}"), "");
    recording.text(1, Dir::Down, r#"0{"sid":"s"}"#);
    recording.text(1, if version == 4 { Dir::Up } else { Dir::Down }, "40");
    recording
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn plain_msgpack_keeps_all_but_the_edit(document in Document::any()) {
        let record = posted("", &document.with_gold(5));
        prop_assert_eq!(edited(&record, |_| {}).raw, document.with_gold(5));
        prop_assert_eq!(edited(&record, set_gold).raw, document.with_gold(6));
    }

    #[test]
    fn the_msgpack_parser_keeps_all_but_the_edit(document in Document::any()) {
        let packet = |gold| {
            let start = b"\x84\xa4type\x02\xa4data\x92\xcc\x07";
            [start, &document.with_gold(gold)[..], b"\xa7options\x81\xa8compress\xc3\xa3nsp\xa1/"].concat()
        };
        let mut recording = socket(4);
        recording.binary(1, Dir::Down, &packet(5));
        prop_assert_eq!(edited(recording.back(0), |_| {}).raw, packet(5));
        prop_assert_eq!(edited(recording.back(0), |body| set_gold(&mut body[0])).raw, packet(6));
    }

    #[test]
    fn shadowverse_keeps_all_but_the_edit_even_for_another_udid(document in Document::any()) {
        let plaintext = |gold| [b"\x82\xacdata_headers\x81\xabresult_code\x01", &document.with_gold(gold)[1..]].concat();
        let player = Player::new(1);
        let mut recording = Recording::new();
        recording.request(1, "POST /load/index", &player.headers(true), &player.request(json!({})));
        recording.response(1, 200, &player.wrap(&plaintext(5)));
        let own = recording.back(0).key.clone().unwrap();
        for udid in [own.as_str(), "fedcba98-7654-4321-8f01-23456789abcd"] {
            let record = Record { key: Some(udid.into()), ..recording.back(0).clone() };
            let open = |record: Record| {
                envelope::decrypt(&from_base64(&record.raw).unwrap(), Udid::new(udid).unwrap().iv()).unwrap()
            };
            prop_assert_eq!(open(edited(&record, |_| {})), plaintext(5));
            prop_assert_eq!(open(edited(&record, set_gold)), plaintext(6));
        }
    }

    #[test]
    fn json_keeps_all_but_the_edit(before in any_json_text(), after in any_json_text()) {
        let text = |gold| format!(r#"{{ "x":{before}, "gold" : {gold} ,"x": {after}}}"#);
        let file = |gold| format!("\u{feff}{}\r\n", text(gold));
        let record = posted("", file(5).as_bytes());
        prop_assert_eq!(edited(&record, |_| {}).raw, file(5));
        prop_assert_eq!(edited(&record, |body| body["gold"] = 6.into()).raw, file(6));

        let packet = |gold| format!("42/chat,3[ 17, {}]", text(gold));
        let mut recording = socket(4);
        recording.text(1, Dir::Down, &packet(5));
        prop_assert_eq!(edited(recording.back(0), |body| body[0]["gold"] = 6.into()).raw, packet(6));
    }

    #[test]
    fn a_form_keeps_all_but_the_edit(fields in vec("([ab]|%61|%82%A0|)(=([a,+=]|%20|%7e|%FF|%){0,3})?", 0..8)) {
        let (before, after) = fields.split_at(fields.len() / 2);
        let form = |gold| format!("{}&gold={gold}&{}", before.join("&"), after.join("&"));
        for charset in ["", "; charset=Shift_JIS"] {
            let record = posted(&format!("Content-Type: application/x-www-form-urlencoded{charset}"), form(5).as_bytes());
            prop_assert_eq!(edited(&record, |_| {}).raw, form(5));
            prop_assert_eq!(edited(&record, |body| body["gold"] = 6.into()).raw, form(6));
        }
    }
}

#[test]
fn msgpack_types_follow_their_values_through_deleting_and_reordering() {
    let first = &b"\x82\x01\xca\x3f\x80\0\0\xa1n\xcd\0\x01"[..];
    let second = &b"\x82\xa11\x02\xa1n\xd0\x07"[..];
    let record = posted("", &[b"\x92", first, second].concat());
    assert_eq!(edited(&record, |body| body.as_array_mut().unwrap().reverse()).raw, [b"\x92", second, first].concat());
    let shortened = edited(&record, |body| *body = json!([{"1": 2, "n": 8}]));
    assert_eq!(shortened.raw, &b"\x91\x82\xa11\x02\xa1n\xd0\x08"[..]);
    let reordered = edited(&record, |body| body[0] = json!({"n": 1, "1": 1}));
    assert_eq!(reordered.raw, [b"\x92\x82\xa1n\xcd\0\x01\x01\xca\x3f\x80\0\0", second].concat());
}

#[test]
fn a_shadowverse_request_keeps_its_plaintext() {
    let player = Player::new(1);
    let sent = player.request(json!({"n": 1}));
    let record = posted(&player.headers(true), &sent);
    let iv = *Udid::new(record.key.as_deref().unwrap()).unwrap().iv();
    assert_eq!(envelope::decrypt(&edited(&record, |_| {}).raw, &iv), envelope::decrypt(&sent, &iv));
}

#[test]
fn a_battle_message_keeps_all_but_the_edit() {
    let text = |turn| format!(r#"{{"uri": "TurnStart", "rate": 1.0, "path": "a\/b", "turn": {turn}}}"#);
    let mut recording = socket(3);
    recording.text(1, Dir::Down, r#"451-["synchronize",{"num":0,"_placeholder":true}]"#);
    recording.binary(
        1,
        Dir::Down,
        &[vec![4], rmp_serde::to_vec(&battle_node::encrypt_text(&text(5))).unwrap()].concat(),
    );
    let messages = socketio::to_messages(&edited(recording.back(0), |body| body["turn"] = 6.into()));
    assert_eq!(messages[0], socketio::to_messages(recording.back(0))[0]);
    let sealed: String = rmp_serde::from_slice(&messages[1].payload[1..]).unwrap();
    assert_eq!(battle_node::decrypt_text(&sealed).unwrap(), text(6));
}

#[test]
fn a_profile_keeps_the_fields_that_an_edit_does_not_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("p.toml");
    let profile = "name = 'p'\nresponse.layers = ['json']\n[request]\nlayers = ['hex', 'json']\n\
        fields = [{ path = 'rows.v', layers = ['base64', 'zlib', 'msgpack'] }]";
    std::fs::write(&path, profile).unwrap();
    let games = games_with_profile(&path);
    // `[1]`, stored without compression, as our own zlib would not write it.
    let untouched = to_base64(b"\x78\x01\x01\x02\x00\xfd\xff\x91\x01\x01\x25\x00\x93");
    let payload = |gold: u8| {
        let packed = [&b"\x82\x07\xca\x3f\x80\0\0\xa4gold\xcc"[..], &[gold]].concat();
        let changed = to_base64(&compression::compress(Layer::Zlib, &packed).unwrap());
        hex::encode_upper(format!(
            r#"{{"rows": [{{"v": "{untouched}"}}, {{"v": {{"bare": 1.0}}}}, {{"v": "{changed}"}}]}}"#
        ))
    };
    let mut recording = Recording { decoder: Decoder::new(games.clone()), records: Vec::new() };
    recording.request(1, "POST /page", "", payload(5).as_bytes());
    assert_eq!(recording.body(0)["rows"][0]["v"], json!([1]));
    assert_eq!(edited_with(&games, recording.back(0), |body| body["rows"][2]["v"]["gold"] = 6.into()).raw, payload(6));

    let profile = "name = 'p'\nresponse.layers = ['json']\nrequest.layers = ['form']\n\
        request.fields = [{ path = 'data', layers = ['json'] }]";
    std::fs::write(&path, profile).unwrap();
    let games = games_with_profile(&path);
    let mut recording = Recording { decoder: Decoder::new(games.clone()), records: Vec::new() };
    let media = "Content-Type: application/x-www-form-urlencoded; charset=CP932";
    recording.request(1, "POST /page", media, b"n=%90i&data=%5B%22%90i%22%5D");
    assert_eq!(recording.body(0), json!({"n": "進", "data": ["進"]}));
    let record = edited_with(&games, recording.back(0), |body| body["data"][0] = "化".into());
    assert_eq!(record.raw, "n=%90i&data=%5B%22%89%BB%22%5D");
}

#[test]
fn control_packets_and_headers_come_back_as_they_were() {
    for packet in
        [r#"44"not allowed""#, "44Invalid namespace", "41/chat", r#"42/,["a"]"#, r#"42[{"$bin":"AA=="}]"#, "42[]"]
    {
        let mut recording = socket(3);
        recording.text(1, Dir::Down, packet);
        assert_eq!(edited(recording.back(0), |_| {}).raw, packet);
    }
}

#[test]
fn base64_attachments_are_joined_and_written_back_as_text() {
    // In version 4, the base64 of the last one starts with the `4` that version 3 puts before all.
    for (version, sent, new) in [(3, ["b4AP+A", "b44AE="], "b4AQ=="), (4, ["bAP+A", "b4AE="], "bAQ==")] {
        let header = r#"452-["tile",{"_placeholder":true,"num":1},1.50,{"_placeholder":true,"num":0}]"#;
        let mut recording = socket(version);
        for text in [header, sent[0], sent[1]] {
            recording.text(1, Dir::Down, text);
        }
        let record = recording.back(0);
        assert_eq!(record.node().text(), r#"[{"$bin":"4AE="},1.50,{"$bin":"AP+A"}]"#);
        assert_eq!(record.all_notes().count(), 0);
        let expected = [header, new, sent[1]].map(|text| WebSocketMessage::new(Opcode::Text, text));
        assert_eq!(socketio::to_messages(&edited(record, |body| body[2] = json!({"$bin": "AQ=="}))), expected);
    }
}

#[test]
fn the_msgpack_parser_is_read_from_base64_text_too() {
    let packet =
        |gold| format!("b{}", to_base64(&[&b"\x83\xa4type\x02\xa3nsp\xa1/\xa4data\x92\xa1g"[..], &[gold]].concat()));
    let mut recording = socket(4);
    recording.text(1, Dir::Down, &packet(5));
    let record = edited(recording.back(0), |body| body[0] = 6.into());
    assert_eq!(socketio::to_messages(&record), [WebSocketMessage::new(Opcode::Text, packet(6))]);
}

#[test]
fn deflate_without_a_header_stays_so() {
    let record = posted("Content-Encoding: deflate", &compression::compress(Layer::Deflate, b"[5]").unwrap());
    let record = edited(&record, |body| body[0] = 6.into());
    assert_eq!(compression::decompress(Layer::Deflate, &record.raw).unwrap(), b"[6]");
}

#[test]
fn a_replayed_shadowverse_response_keeps_its_msgpack_types() {
    let plaintext = b"\x82\xacdata_headers\x81\xabresult_code\x01\xa4data\x82\x07\xca\x3f\xc0\0\0\xa17\xcc\x01";
    let recorded = Player::new(1);
    let mut recording = Recording::new();
    recording.request(1, "POST /load/index", &recorded.headers(true), &recorded.request(json!({})));
    recording.response(1, 200, &recorded.wrap(plaintext));
    let live = Player::new(2);
    let request = posted(&live.headers(true), &live.request(json!({})));

    let games = games::builtin();
    let mut response = recording.back(0).clone();
    games.extension_for::<dyn shadowtap::replay::ReplayAdapter>(&response).unwrap().adapt_response(
        &request,
        &mut response,
        &Default::default(),
    );
    let sealed = from_base64(&edited(&response, |_| {}).raw).unwrap();
    let udid = Udid::new(request.key.as_deref().unwrap()).unwrap();
    assert_eq!(envelope::decrypt(&sealed, udid.iv()).unwrap(), plaintext);
}
