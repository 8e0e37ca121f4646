use std::{sync::Arc, time::Duration};

use proptest::prelude::*;

use super::*;
use crate::{
    model::{Body, Dir, HttpHead, Json, Kind, Record, RecordSink},
    store::{Selector, Store},
    testing::seeded,
};

fn sample() -> Record {
    let body = r#"{"data":{"id":76561198000000001,"n":"5","x":1.50,"list":[{"cardId":7},{"cardId":[8,9]}],"e":[],"t":"Évolue 進化 a\\b"}}"#;
    let http = HttpHead {
        method: "POST".into(),
        url: "https://game.test/api/deck/info".into(),
        ..HttpHead::response(404, "", [("X-Mode", "Two Pick")])
    };
    Record {
        id: 12,
        time: "2026-06-15T12:00:00Z".parse().unwrap(),
        dir: Dir::Down,
        kind: Kind::Response,
        name: "deck/info".into(),
        host: "game.test".into(),
        http: Some(http),
        size: 20_000,
        took: Some(Duration::from_millis(600)),
        body: Body::Json(Json::parse(body).unwrap()),
        failure: Some("404 not found".into()),
        ..Record::default()
    }
}

#[test]
fn each_kind_of_term_says_yes_and_no() {
    let cases = [
        ("CARDID", "cardids"),
        ("éVOLUE 進化", "退化"),
        (r#""évolue 進化" a\b"#, r#""進化 évolue""#),
        (r"/card.d..\d/ /api/deck/info", "/^info/"),
        ("name:DECK/* uri:*info", "name:deck"),
        ("kind:response dir:down method:post host:*.test", "event:*"),
        (r#"header:x-mode header:"x-mode: two*" header:X-Mode=*pick"#, "header:mode"),
        ("status:>=400 status:4xx size:>10k took:>500ms id:12", "status:!=404 or size:<19k or took:<=0.5s"),
        ("conn:0 conn:<1", "conn:>0"),
        ("after:2026-06-14 before:2026-06-15T12:00:01Z before:10m", "after:10m or before:2026-06-15T12:00:00Z"),
        (".data.id=76561198000000001 .data.id>76561198000000000", ".data.id=76561198000000000"),
        (r#".data.n=5 .data.n="5" .data.n>=5.0 .data.x=1.5 .data.e=[]"#, ".data.n=50 or .data.t>1 or .data.x=1"),
        ("..cardId=9 .data.list.cardId=7 .data.list[1].cardId .data.n != 6", ".cardId or .data.list[0].cardId=9"),
        ("is:failed not is:marked", "is:undecoded or is:heartbeat or is:edited"),
        ("(nope or deck) not(nope)", "nope or deck nope"),
        ("~u deck/i.fo & ~d game & ~m POST & ~c 404 & ~b '進化' & ~h mode:.two & !~bq .", "~c 200 | ~b deck"),
    ];
    for (yes, no) in cases {
        assert!(yes.parse::<Query>().unwrap().matches(&sample()), "{yes}");
        assert!(!no.parse::<Query>().unwrap().matches(&sample()), "{no}");
    }
}

#[test]
fn a_number_equals_its_plain_and_scientific_spellings() {
    let groups: [&[&str]; 4] = [
        &["1000", "1000.0", "1e3", "1E3", "1.0E+3", "\"1e3\""],
        &["-0.025", "-2.5e-2", "-2.50E-02"],
        &["1230", "1.23e3", "1.230000e+03"],
        &["0", "0.0", "0e9"],
    ];
    let all =
        || groups.iter().enumerate().flat_map(|(group, spellings)| spellings.iter().map(move |text| (group, text)));
    for ((asked_group, asked), (sent_group, sent)) in all().flat_map(|asked| all().map(move |sent| (asked, sent))) {
        let body = format!(r#"{{"a":{sent}}}"#);
        let record = Record { body: Body::Json(Json::parse(body.clone()).unwrap()), ..Record::default() };
        let [equal, unequal] = ["=", "!="].map(|operator| format!(".a{operator}{asked}").parse::<Query>().unwrap());
        let found = (equal.may_match_text(body.as_bytes()) && equal.matches(&record), !unequal.matches(&record));
        assert_eq!(found, (asked_group == sent_group, asked_group == sent_group), "{asked} {sent}");
    }
}

#[test]
fn a_mistake_is_pointed_at() {
    let error = "進化 nmae:Turn".parse::<Query>().unwrap_err().to_string();
    assert!(error.starts_with("query, column 4: there is no field \"nmae\"; did you mean name?"), "{error}");
    assert!(error.ends_with("\n  進化 nmae:Turn\n       ^"), "{error}");
    let cases = [
        ("a (b", 2, "never closed"),
        ("a) b", 1, "closes nothing"),
        ("is:faild", 3, "failed?"),
        ("a or", 4, "missing"),
        ("/(/", 0, "unclosed"),
        (".a>b", 3, "not a number"),
        ("a -name:Deal b", 2, "not name:Deal"),
        ("name:Deal|Ready", 9, "name:Deal or name:Ready"),
    ];
    for (query, offset, message) in cases {
        let error = query.parse::<Query>().unwrap_err();
        assert!(error.offset == offset && error.message.contains(message), "{error}");
    }
}

#[test]
fn deep_nesting_is_refused_before_it_overflows_the_stack() {
    for (open, close) in [("(", ")"), ("not ", ""), ("!", "")] {
        let nested = |depth: usize| format!("{}a{}", open.repeat(depth), close.repeat(depth)).parse::<Query>();
        assert!(nested(63).is_ok(), "{open}");
        assert_eq!(nested(20_000).unwrap_err().message, "a query can be nested 64 deep at most");
    }
    assert!(format!("/{}a{}/", "(".repeat(20_000), ")".repeat(20_000)).parse::<Query>().is_err());
    for step in [".data", "..data", "[0]"] {
        let long_path: Query = format!(".data{}", step.repeat(20_000)).parse().unwrap();
        assert!(!long_path.matches(&sample()), "{step}");
    }
}

#[test]
fn the_matching_part_is_highlighted() {
    let body = sample().body_json();
    for (query, part) in [("not data 進化", "進化"), ("..cardId=9", r#""cardId":[8,9]"#)] {
        assert_eq!(&body.as_str()[query.parse::<Query>().unwrap().highlight(body.as_str()).unwrap()], part);
    }
}

const WORDS: [&str; 17] = [
    "spellboost",
    "SpellBoost2",
    "進化する",
    "ÉVOLUTION",
    "évolution",
    "a\"quoted\\",
    "101334020",
    "10133402",
    "1500",
    "1500.0",
    "1.5e3",
    "150E+1",
    "1.0133402e8",
    "0.010133402e10",
    "-15e2",
    "\u{212a}elvins",
    "x",
];

/// Many small blocks, with records revised, answered and marked after their blocks were sealed.
fn varied_store(folder: &std::path::Path) -> Store {
    let store = Store::open(folder).unwrap();
    let mut writer = store.create("varied").unwrap();
    let word = |seed: u64| WORDS[(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % WORDS.len()];
    let record = |id: u64, seed: u64| {
        let number = Json::parse(word(seed + 2)).map_or("null".into(), |number| number.to_string());
        let card = if id.is_multiple_of(2) { number } else { format!("[{number}]") };
        let body = format!(
            r#"{{{}:{},"cardId":{card}}}"#,
            Json::from_serialize(word(seed)),
            Json::from_serialize(word(seed + 1))
        );
        let failure = seed.is_multiple_of(17).then(String::new);
        let time = crate::model::Time::new(1_780_000_000_000_000_000 + id as i64 * 3_600_000_000_000, 6);
        Record {
            id,
            time,
            conn: id / 40,
            name: word(seed + 3).into(),
            body: Body::Json(Json::parse(body).unwrap()),
            failure,
            ..Record::default()
        }
    };
    for _ in 0..300 {
        let id = writer.next_id();
        let (kind, pair) =
            if id > 9 && id.is_multiple_of(7) { (Kind::Response, Some(id - 9)) } else { (Kind::Request, None) };
        writer.add(Record { kind, pair, took: pair.map(|_| Duration::from_secs(1)), ..record(id, id * 5) });
        if id.is_multiple_of(2) {
            writer.seal_block();
        }
        if id.is_multiple_of(50) {
            writer.revise(record(id - 20, id * 31));
            writer.session().mark(id - 3, true).unwrap();
        }
    }
    writer.finish().unwrap();
    store
}

fn any_query() -> impl Strategy<Value = String> {
    let word = || proptest::sample::select(&WORDS[..]);
    let term = prop_oneof![
        (word(), 0..3_usize)
            .prop_map(|(word, skip)| quote(&word.chars().skip(skip).collect::<String>().to_uppercase())),
        word().prop_map(|word| format!("name:{}", quote(&word.to_lowercase()))),
        word().prop_map(|word| format!("name:{}", quote(&format!("{}*", word.chars().take(7).collect::<String>())))),
        (word(), word()).prop_map(|(key, value)| format!(".{}={}", quote(key), quote(value))),
        word().prop_map(|value| format!("..cardId={}", quote(value))),
        word().prop_map(|key| format!("..{}", quote(key))),
        proptest::sample::select(
            &[
                "is:failed",
                "is:marked",
                "took:>0s",
                "conn:3",
                "id:>250",
                "kind:response",
                "after:2026-06-05",
                "before:2026-06-01",
                r"/^x$/",
                r"/\Ax\z/",
                "kelvins",
                ".cardId>1500"
            ][..]
        )
        .prop_map(String::from),
    ];
    term.prop_recursive(2, 6, 2, |inner| {
        prop_oneof![
            (inner.clone(), inner.clone()).prop_map(|(one, other)| format!("({one} {other})")),
            (inner.clone(), inner.clone()).prop_map(|(one, other)| format!("({one} or {other})")),
            inner.prop_map(|one| format!("not {one}")),
        ]
    })
}

#[test]
fn indexed_search_equals_a_plain_scan() {
    let folder = tempfile::tempdir().unwrap();
    let store = varied_store(folder.path());
    let session = store.newest_session().unwrap();
    let all: Vec<Record> = store.reader(&session).unwrap().records().collect();
    assert_eq!(all.len(), 300);
    proptest!(seeded(), |(text in any_query())| {
        let query: Query = text.parse().unwrap();
        let expected: Vec<u64> = all.iter().filter(|record| query.matches(record)).map(|record| record.id).collect();
        let reader = store.filtered_reader(&session, Arc::new(query)).unwrap();
        prop_assert_eq!(reader.records().map(|record| record.id).collect::<Vec<_>>(), expected);
    });
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_text_parses_or_points_inside_itself(text in r#"([a.:/()"'~!|&=<*\\\[\] 進]|not |or |name:|~b ){0,12}"#) {
        match text.parse::<Query>() {
            Ok(query) => drop(query.matches(&sample())),
            Err(error) => prop_assert!(text.is_char_boundary(error.offset) && error.to_string().ends_with('^')),
        }
    }
}
