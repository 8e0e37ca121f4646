//! The layers that a profile can name, against bytes that other libraries wrote.

mod amf;
mod byte_layers;
mod exports;
mod protobuf;
mod text_formats;

use std::{fs, path::PathBuf};

use proptest::test_runner::{Config, RngSeed};
use shadowtap::{
    decode::layers::{AnyLayer, Chain, LayerTrace, MessageContext},
    model::Json,
};

fn seeded() -> Config {
    Config { cases: 512, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn data_path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests", "data", "layers", name].iter().collect()
}

fn data(name: &str) -> Vec<u8> {
    fs::read(data_path(name)).unwrap()
}

fn unhex(digits: &str) -> Vec<u8> {
    hex::decode(digits.replace(' ', "")).unwrap()
}

fn json(text: &str) -> Json {
    Json::parse(text.to_owned()).unwrap()
}

/// `names` has spaces between its layers.
fn chain(names: &str) -> Chain {
    let layers: Vec<AnyLayer> = names.split(' ').map(|name| name.parse().unwrap()).collect();
    layers.try_into().unwrap()
}

fn decode(chain: &Chain, payload: &[u8]) -> Result<String, String> {
    let decoded = chain.decode(payload, &MessageContext::default(), &mut LayerTrace::default());
    decoded.map(|value| value.to_string()).map_err(|error| error.to_string())
}

fn encode(chain: &Chain, value: &str, original: &[u8]) -> Result<Vec<u8>, String> {
    chain.encode(&json(value), original, &MessageContext::default()).map_err(|error| error.to_string())
}

/// Decodes `original`, replaces the first of each text in its JSON, and encodes the result.
#[track_caller]
fn edit(chain: &Chain, original: &[u8], replacements: &[(&str, &str)]) -> Result<Vec<u8>, String> {
    let mut value = decode(chain, original).unwrap();
    for (old, new) in replacements {
        assert!(value.contains(old), "{old} is not in {value}");
        value = value.replacen(old, new, 1);
    }
    encode(chain, &value, original)
}

/// Returns `sample` with a byte put at each of those positions, which wrap around.
fn mutated(mut sample: Vec<u8>, changes: &[(usize, u8)]) -> Vec<u8> {
    let length = sample.len();
    for &(position, byte) in changes {
        sample[position % length] = byte;
    }
    sample
}
