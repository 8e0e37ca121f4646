//! The server is not blamed for what a rule or a breakpoint did, in a stored session or while the capture runs.

use serde_json::{Value, json};
use shadowtap::{
    analyse::Checker,
    games::{self, shadowverse::API},
    model::{Body, Dir, Json, Kind, Note, Record, Time},
};

use super::{
    feed, push_with, rules,
    traffic::{Layout, Message, Style, battle, numbered, records},
};

fn sent_with(messages: &[Message], name: &str) -> usize {
    messages.iter().position(|message| message.is(Dir::Up, name)).unwrap()
}

fn with_delivered(record: &Record, body: &Value) -> Record {
    Record { delivered: Some(Json::from_serialize(body)), ..record.clone() }
}

fn seconds_after(record: &Record, seconds: i64) -> Time {
    Time::new(record.time.nanos() + seconds * 1_000_000_000, 3)
}

#[test]
fn a_message_that_the_proxy_dropped_is_not_missed() {
    for name in ["TurnStart", "PlayActions", "TurnEnd", "Judge", "Retire"] {
        let mut messages = numbered(battle(1, Style::Strips));
        messages.truncate(sent_with(&messages, name) + 1);
        let mut all = records(&messages, Layout::Capture, 1);
        let later = seconds_after(all.last().unwrap(), 60);
        let mut unedited = feed(all.clone());
        unedited.tick(later);
        assert_eq!(unedited.findings().len(), 1, "{name}");

        let last = all.pop().unwrap();
        all.push(with_delivered(&last, &Value::Null));
        let mut checker = feed(all);
        checker.tick(later);
        checker.finish();
        assert_eq!(checker.findings(), [], "{name}");
    }
}

#[test]
fn a_message_that_is_edited_at_a_breakpoint_is_compared_as_the_server_got_it() {
    let mut messages = numbered(battle(1, Style::Strips));
    let push = push_with(&messages, "PlayActions", "oppoTargetList");
    let position = messages[..push].iter().rposition(|message| message.is(Dir::Up, "PlayActions")).unwrap();
    messages[push].body["oppoTargetList"][0]["targetIdx"] = 9.into();
    let mut edited = messages[position].body.clone();
    edited["targetList"][0]["targetIdx"] = 9.into();

    let mut checker = Checker::new(&games::builtin());
    for (record, id) in records(&messages, Layout::Capture, 1).into_iter().zip(0..) {
        let record = Record { id, ..record };
        checker.push(&record);
        if id == position as u64 {
            checker.revise(&Record { notes: vec![Note::Remark("held".into())], ..record.clone() });
            checker.tick(seconds_after(&record, 60));
            checker.revise(&with_delivered(&record, &edited));
        }
    }
    checker.finish();
    assert_eq!(checker.findings(), []);
}

#[test]
fn an_edited_message_that_the_server_then_loses_is_reported() {
    let mut messages = battle(1, Style::Strips);
    messages.remove(push_with(&messages, "PlayActions", "uri"));
    let messages = numbered(messages);
    let position = sent_with(&messages, "PlayActions");
    let mut all = records(&messages, Layout::Capture, 1);
    all[position] = with_delivered(&all[position], &messages[position].body);
    assert_eq!(rules(feed(all).findings()), ["not-relayed"]);
}

#[test]
fn a_desync_after_an_edit_cites_the_edit() {
    let mut messages = numbered(battle(1, Style::Strips));
    let position = push_with(&messages, "PlayActions", "uri");
    for judge in messages[position..].iter_mut().filter(|message| message.is(Dir::Up, "Judge")) {
        judge.body["battleCode"]["key5"] = "7".into();
    }
    let mut all = records(&messages, Layout::Capture, 1);
    all[position] = with_delivered(&all[position], &json!({"uri": "PlayActions"}));

    let checker = feed(all);
    let [finding] = checker.findings() else { panic!("not one finding") };
    assert!(finding.message.starts_with("after an edit by the proxy, the clients diverge"), "{}", finding.message);
    assert_eq!((finding.details[0].label, finding.details[0].records[0].id), ("edited", position as u64 + 1));
}

#[test]
fn a_call_that_the_proxy_dropped_answered_or_edited_is_not_held_against_the_server() {
    let request =
        Record { protocol: API, kind: Kind::Request, dir: Dir::Up, name: "deck/info".into(), ..Record::default() };
    let body = Body::Json(Json::from_serialize(&json!({"data": []})));
    let response = Record { kind: Kind::Response, dir: Dir::Down, pair: Some(1), body, ..request.clone() };
    let messages = |all: Vec<Record>| -> Vec<String> {
        let mut checker = feed(all);
        checker.finish();
        checker.findings().iter().map(|finding| finding.message.clone()).collect()
    };

    let withheld = with_delivered(&request, &Value::Null);
    assert_eq!(messages(vec![request.clone()]), ["deck/info was not answered"]);
    assert!(messages(vec![withheld.clone()]).is_empty());
    assert!(messages(vec![withheld, response.clone()]).is_empty());
    let after_edit = messages(vec![with_delivered(&request, &json!({})), response]);
    assert!(after_edit[0].starts_with("after an edit by the proxy, deck/info was answered"), "{after_edit:?}");
}
