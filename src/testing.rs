//! What the unit tests share.

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::Value;

/// Quick, and the same cases on every run.
pub(crate) fn seeded() -> Config {
    Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub(crate) fn any_json() -> impl Strategy<Value = Value> {
    let text = || "[a-c0-2 \"\\\\{}\\[\\],:/\n\u{1}進🎴]{0,40}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        (-300..300).prop_map(Value::from),
        proptest::num::f64::NORMAL.prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 48, 18, move |inner| {
        prop_oneof![
            proptest::collection::vec(inner.clone(), 0..18).prop_map(Value::from),
            proptest::collection::vec((text(), inner), 0..18).prop_map(|entries| entries.into_iter().collect()),
        ]
    })
}

/// `bytes` in pieces of the given lengths, repeated as needed.
pub(crate) fn split(bytes: &[u8], lengths: &[usize]) -> Vec<bytes::Bytes> {
    let mut rest = bytes::Bytes::copy_from_slice(bytes);
    let pieces =
        lengths.iter().cycle().map_while(|&length| (!rest.is_empty()).then(|| rest.split_to(length.min(rest.len()))));
    pieces.collect()
}
