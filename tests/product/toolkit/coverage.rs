//! `coverage` gives each message name its state, as `diff` would judge it.

use std::fs;

use serde_json::{Value, json};

use super::traffic::{answer, download, import};
use crate::support::Tap;

fn rows(tap: &Tap, flags: &[&str]) -> Vec<String> {
    let describe = |row: &Value| format!("{} {} {} {}", row["name"], row["state"], row["reference"], row["source"]);
    tap.json(&[&["coverage", "official", "mine"], flags].concat())
        .iter()
        .map(|row| describe(row).replace('"', ""))
        .collect()
}

#[test]
fn each_name_has_its_state_and_the_most_used_comes_first() {
    let tap = Tap::new();
    let wrapped = |data: Value| json!({"head": {"time": 5}, "data": data});
    let rank = || wrapped(json!({"rank": 1}));
    let official = ["/differs", "/same/1", "/same/2", "/same/3", "/stub", "/stub", "/unseen", "/moved", "/broken"];
    let mut official: Vec<Value> = official.iter().map(|path| answer(path, rank())).collect();
    official.push(answer("/flat", json!({"ok": true, "gold": 5})));
    official.push(answer("/nothing", wrapped(json!([]))));
    import(&tap, "official", 1, &official);
    let mut broken = download("http://game.test/broken", 200, &[], b"");
    broken["response"]["content"] = json!({"size": 50});
    broken["request"] = answer("/broken", rank())["request"].clone();
    let mine = [
        answer("/same/9", rank()),
        answer("/differs", wrapped(json!({"rank": "1"}))),
        answer("/stub", wrapped(json!([]))),
        answer("/flat", json!({"ok": true})),
        answer("/nothing", wrapped(json!([]))),
        answer("/moved", json!({"head": {"time": 5}, "Data": {"rank": 1}})),
        answer("/extra", rank()),
        broken,
    ];
    import(&tap, "mine", 2, &mine);

    let expected = [
        "/same/{id} same 3 1",
        "/stub empty 2 1",
        "/broken unseen 1 1",
        "/differs differs 1 1",
        "/flat empty 1 1",
        "/moved differs 1 1",
        "/nothing same 1 1",
        "/unseen unseen 1 0",
        "/extra extra 0 1",
    ];
    assert_eq!(rows(&tap, &[]), expected);
    let table = tap.run(&["coverage", "official", "mine"]);
    assert!(table.contains("type-changed /data/rank") && table.contains("not compared"), "{table}");
    assert!(
        table.ends_with(
            "same: 2 of 8 names, with 36% of the reference's calls; differs 2, empty 2, unseen 2, extra 1\n"
        )
    );

    let ignoring = rows(&tap, &["--ignore", "/differs:/data/rank", "--ignore", "/unseen"]);
    assert!(ignoring.contains(&"/differs same 1 1".into()) && ignoring.len() == expected.len() - 1);
    tap.run(&["diff", "official", "mine", "--write-baseline", "known"]);
    let known = rows(&tap, &["--baseline", "known"]);
    assert!(known.contains(&"/differs same 1 1".into()) && known.contains(&"/unseen unseen 1 0".into()));
}

#[test]
fn markdown_is_scrubbed_and_keeps_text_as_text() {
    let tap = Tap::new();
    let calls =
        [answer("/login", json!({"token": "sesame-open-sesame"})), answer("/s/sesame-open-sesame/a|b", json!(1))];
    import(&tap, "official", 1, &calls);
    let page = tap.run(&["coverage", "official", "official", "--markdown"]);
    assert!(!page.contains("sesame-open") && page.contains("/a\\|b` | same | 1 | 1 |"), "{page}");
    assert!(tap.run(&["coverage", "official", "official", "--keep-secrets"]).contains("sesame-open"));
}

#[test]
fn a_damaged_source_is_an_error() {
    let tap = Tap::new();
    import(&tap, "official", 1, &[answer("/a", json!(1)), answer("/b", json!(2))]);
    let har = fs::read(tap.path("official.har")).unwrap();
    fs::write(tap.path("cut.har"), &har[..har.len() - 40]).unwrap();
    assert!(tap.error(&["coverage", "official", "cut.har"]).contains("cannot be read whole"));
}

#[test]
fn a_call_that_always_fails_is_not_covered_whatever_its_shape() {
    let tap = Tap::new();
    let text = |path: &str, status| {
        download(&format!("http://game.test{path}"), status, &[("Content-Type", "text/plain")], b"some text")
    };
    import(&tap, "official", 1, &[text("/always", 200), text("/both", 404), text("/once", 200)]);
    import(&tap, "mine", 2, &[text("/always", 404), text("/both", 404), text("/once", 500), text("/once", 200)]);
    assert_eq!(rows(&tap, &[]), ["/once same 1 2", "/always differs 1 1", "/both same 1 1"]);
    let findings = String::from_utf8(tap.exits(1, &["diff", "official", "mine"]).stdout).unwrap();
    assert!(findings.contains("error[result-code]: every /always response is a failure"), "{findings}");
}
