//! JSON against serde's reading of it, msgpack there and back, SOCKS5, and pasted payloads.
#![no_main]

use serde_json::Value;
use shadowtap::{
    decode::layers::{LayerTrace, msgpack},
    model::{Json, JsonError},
    wire::socks,
};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let theirs = serde_json::from_slice::<Value>(input.strip_prefix(b"\xef\xbb\xbf").unwrap_or(input)).ok();
    match Json::parse(input.to_vec()) {
        Err(JsonError::TooDeep) => {}
        ours => assert_eq!(ours.ok().map(|json| Json::parse(json.pretty()).unwrap().value()), theirs),
    }
    if let Ok(json) = msgpack::decode(input, &mut LayerTrace::default()) {
        assert_eq!(Json::parse(json.as_bytes().clone()).unwrap(), json);
        msgpack::decode(&msgpack::encode_value(&json.value(), Default::default()), &mut LayerTrace::default()).unwrap();
    }
    let _ = (socks::parse_greeting(input), socks::parse_request(input), shadowtap_fuzz::GAMES.read_loose(input));
});
