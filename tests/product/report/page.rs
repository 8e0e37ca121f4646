//! The report in a real browser: its keys and clicks, hostile captured text, a phone's width and a long session.

use std::fs;

use serde_json::json;

use super::{browser::Browser, demo_rows, report, write_har, write_rows, wrong_card_rows};
use crate::support::Tap;

fn open(tap: &Tap, width: u32) -> Browser {
    let mut browser = Browser::start();
    browser.open(&tap.path("report.html"), width, "light");
    browser
}

fn type_filter(browser: &mut Browser, words: &str) {
    browser.click("#call-filter");
    for letter in words.chars() {
        browser.press(&letter.to_string());
    }
}

#[test]
#[ignore = "needs chromium"]
fn a_finding_leads_to_its_moment_and_the_battle_steps() {
    let tap = Tap::new();
    write_rows(&tap, "match.ndjson", &wrong_card_rows());
    report(&tap, &["match.ndjson"]);
    let mut browser = open(&tap, 1280);
    assert_eq!(browser.text("nav a"), "Findings\nBattle\nCalls");

    browser.click("#moment-slider");
    assert_eq!(browser.text(".mark"), "");
    browser.click(".finding .primary");
    assert!(browser.text("#turn-title").starts_with("Turn 2: P2"));
    assert!(browser.text(".mark").starts_with("✗ wrong-card"));
    assert_eq!(browser.text(".message > header strong"), "P2 sent\nPushed to P1\nP1 sent");
    assert_eq!(browser.text(".message.at-fault .fault"), "cardId: 900211050");
    assert_eq!(browser.text(".side-1 .field .card.involved .name"), "900211010");

    browser.press("ArrowLeft");
    assert_eq!([browser.text(".side-1 .field .card"), browser.text(".mark")], ["", ""]);
    browser.press("]");
    assert!(browser.text("#turn-title").starts_with("Turn 3: P1"));
    browser.press("n");
    assert!(browser.text(".mark").starts_with("✗ wrong-card"));

    browser.click(".message.at-fault .record");
    assert!(browser.text(".call.selected").contains("plays #1 (900211050)"));
    browser.click("#call-detail .tree summary");
    assert_eq!(browser.evaluate("all('#call-detail .tree details')[0].open"), false);

    // The letters of a filter are no keys of the battle.
    let moment = browser.text("#moment-count");
    type_filter(&mut browser, "gift/top session_ticket");
    assert_eq!(browser.text(".call .name"), "↑ gift/top");
    assert_eq!(browser.text("#moment-count"), moment);
}

#[test]
#[ignore = "needs chromium"]
fn hostile_text_stays_text_and_fits_a_phone() {
    let markup = "</script><!--<script><img src=x onerror=alert(1)><b id=planted>\u{2028}&amp;";
    let tap = Tap::new();
    let mut rows = wrong_card_rows();
    for row in rows.iter_mut().filter(|row| row["kind"] == "event") {
        if row["name"] == "Matched" {
            row["body"]["selfInfo"]["userName"] = markup.into();
            row["body"]["oppoInfo"]["userName"] = markup.repeat(9).into();
        } else if row["name"] == "PlayActions" {
            row["body"][markup] = json!({"__proto__": markup});
        }
    }
    let source = "<img src=x onerror=alert(1)>.ndjson";
    write_rows(&tap, source, &rows);
    let body = format!("{{\"9\":1,\"2\":{},\"big\":76561198000000001}}", json!(markup));
    write_har(&tap, "calls.har", &[("<img/src=x>motd", body)]);
    fs::write(tap.path("cards.json"), json!({"900211010": markup}).to_string()).unwrap();
    report(&tap, &[source, "calls.har", "--keep-secrets", "--cards", "cards.json", "--reference", "calls.har"]);

    let mut browser = open(&tap, 360);
    assert!(browser.text("h1").starts_with(source));
    for selector in [".player .name", ".card .name", ".message .key", ".lines"] {
        assert!(browser.text(selector).contains("<img src=x onerror=alert(1)>"), "{selector}");
    }
    type_filter(&mut browser, "76561198000000001");
    browser.click(".call");
    let leaves = format!("9: 1\n2: {}\nbig: 76561198000000001", json!(markup));
    assert_eq!(browser.text("#call-detail .leaf"), leaves);
    assert_eq!(browser.evaluate("all('img, #planted').length"), 0);
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);

    let colours = "[getComputedStyle(document.body).color, getComputedStyle(document.body).backgroundColor]";
    let light = browser.evaluate(colours);
    browser.open(&tap.path("report.html"), 360, "dark");
    let dark = browser.evaluate(colours);
    assert!(light[0] != dark[0] && light[1] != dark[1]);
}

#[test]
#[ignore = "needs chromium"]
fn a_long_session_draws_only_what_is_in_view() {
    let tap = Tap::new();
    let answers: Vec<(&str, String)> = (0..2000).map(|page| ("list", json!({"page": page}).to_string())).collect();
    write_har(&tap, "calls.har", &answers);
    write_rows(&tap, "match.ndjson", &demo_rows());
    report(&tap, &["calls.har", "match.ndjson"]);

    let mut browser = open(&tap, 1280);
    assert!(browser.evaluate("all('.call').length").as_u64().unwrap() < 60);
    type_filter(&mut browser, "\"page\":1999");
    browser.click(".call");
    assert_eq!(browser.text("#call-detail .leaf"), "page: 1999");
}
