//! Made-up exchanges of the other games, each a request and its answer.

use rand::{RngExt, rngs::SmallRng};
use rc4::{KeyInit, Rc4, StreamCipher};
use serde_json::{Value, json};
use shadowtap::{
    decode::layers::{compression, form, to_base64},
    model::Layer,
};

use crate::traffic::{OK, http};

fn post(host: &str, path: &str, fields: &Value, answer: &Value) -> [Vec<u8>; 2] {
    let head = format!("POST {path} HTTP/1.1\r\nHost: {host}\r\nContent-Type: application/x-www-form-urlencoded\r\n");
    [http(&head, form::encode(fields).expect("it is an object").as_bytes()), http(OK, answer.to_string().as_bytes())]
}

fn zlib(value: &Value) -> (u32, Vec<u8>) {
    let text = value.to_string();
    (text.len() as u32, compression::compress(Layer::Zlib, text.as_bytes()).expect("zlib takes anything"))
}

fn buildings(rng: &mut SmallRng) -> Value {
    let building = |_| json!({"data": rng.random_range(1_000_000..1_000_030), "lvl": rng.random_range(0..12), "x": rng.random_range(0..44)});
    (0..40).map(building).collect()
}

pub fn galaxy_life(rng: &mut SmallRng) -> [Vec<u8>; 2] {
    let squeeze = |value| {
        let (length, packed) = zlib(&value);
        to_base64(&[&length.to_be_bytes()[..], &packed].concat())
    };
    let asked = squeeze(
        json!({"packetType": "cmdList", "packetData": {"cmdList": [{"cmdName": "obtainUniverse", "cmdData": {}}]}}),
    );
    let answer = squeeze(json!({"list": [{"cmdName": "obtainUniverse", "cmdData": buildings(rng)}]}));
    post(
        "ios.galaxylifegame.com",
        "/star/game",
        &json!({"uid": "7", "czlb": "1", "data": asked}),
        &json!({"czlb": 1, "data": answer}),
    )
}

pub fn triton(rng: &mut SmallRng) -> [Vec<u8>; 2] {
    let star = |id: u32| {
        (
            id.to_string(),
            json!({"uid": id, "x": format!("{:.4}", rng.random::<f64>()), "st": rng.random_range(0..300), "v": "1"}),
        )
    };
    let report = json!({"event": "order:full_universe", "report": {"stars": Value::from_iter((1..60).map(star))}});
    post(
        "triton.ironhelmet.com",
        "/grequest/order",
        &json!({"type": "order", "order": "full_universe_report"}),
        &report,
    )
}

/// The RC4 era, from a server that never switches keys.
pub fn supercell(rng: &mut SmallRng, exchanges: usize) -> impl Iterator<Item = [Vec<u8>; 2]> {
    const KEY: &[u8] = b"fhsd6f86f67rt8fw78fw789we78r9789wer6renonce";
    let mut streams = [(); 2].map(|()| Rc4::new_from_slice(KEY).expect("RC4 takes that length"));
    streams.iter_mut().for_each(|stream| stream.apply_keystream(&mut [0; KEY.len()]));
    let mut frame = move |id: u16, mut payload: Vec<u8>| {
        streams[usize::from(id >= 20_000)].apply_keystream(&mut payload);
        [&id.to_be_bytes()[..], &(payload.len() as u32).to_be_bytes()[1..], &[0, 0], &payload].concat()
    };
    (0..exchanges).map(move |number| {
        let (length, village) = zlib(&json!({"buildings": buildings(rng)}));
        let home = [&[0; 37][..], &(village.len() as u32 + 4).to_be_bytes(), &length.to_le_bytes(), &village].concat();
        let up = if number == 0 {
            frame(10_101, vec![0; 82])
        } else {
            frame(14_102, [number as u32, rng.random(), 0].map(u32::to_be_bytes).concat())
        };
        [up, frame(24_101, home)]
    })
}
