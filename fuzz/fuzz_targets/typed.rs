//! What users type: queries, rules, flags' values and baselines.
#![no_main]

use shadowtap::{
    analyse::{Baseline, ExactPath, IgnorePattern},
    model::{Body, HostPattern, Json, Record, Time, text},
    net::ResolveOverride,
    proxy::{Route, Rule},
    query::{GroupKey, Query},
    store::Selector,
};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(typed) = str::from_utf8(input) else { return };
    let body = Json::parse(r#"{"a":[{"b":5},"進化"],"c":"1.50"}"#).unwrap();
    let record = Record { name: "name".into(), body: Body::Json(body.clone()), ..Record::default() };
    match typed.parse::<Query>() {
        // The quick look at a block's text must never hide a match.
        Ok(query) => {
            assert!(!query.matches(&record) || query.may_match_text(format!("x\nname\n\n{body}\n").as_bytes()));
            query.highlight(body.as_str()).map(|found| &body.as_str()[found]);
        }
        Err(error) => drop(error.to_string()),
    }
    let _ = (
        typed.parse::<GroupKey>().map(|key| key.values(&record)),
        typed.parse::<Rule>(),
        typed.parse::<IgnorePattern>(),
        typed.parse::<ExactPath>(),
    );
    let _ =
        (typed.parse::<Route>(), typed.parse::<ResolveOverride>(), typed.parse::<HostPattern>(), typed.parse::<Time>());
    let _ = (Baseline::parse(typed), text::parse_duration(typed), text::parse_size(typed), text::pad(typed, 9));
});
