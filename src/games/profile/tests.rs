//! Tests of whole profiles: their errors, which traffic they claim, and decoding and encoding with them.

use std::path::Path;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Profile, ProfileSource};
use crate::{
    decode::{Game, Games, Interpreter, layers::protobuf::Schema},
    games::{self, Keys},
    model::{Dir, HttpHead, Json, Kind, Layer, Record, Transport},
    testing::{any_json, seeded},
};

pub(super) fn parse(text: &str) -> anyhow::Result<Profile> {
    Profile::parse(text, Path::new("p.toml"), &Keys::default(), &Schema::default(), ProfileSource::UserFile)
}

/// Builds a profile that has these layers in both directions, followed by the settings in `more`.
fn profile(layers: &str, more: &str) -> Profile {
    parse(&format!("name = 'p'\n[request]\nlayers = {layers}\n[response]\nlayers = {layers}\n{more}")).unwrap()
}

/// Decodes one request to `url`, and its response.
fn exchange(games: &Games, url: &str, request: &[u8], response: &[u8]) -> [Record; 2] {
    let http = HttpHead::request("POST", url, [("Accept", "*/*")]);
    let host = url.split('/').nth(2).unwrap().to_owned();
    let asked =
        Record { id: 1, kind: Kind::Request, transport: Transport::Http, host, http: Some(http), ..Record::default() };
    let answer = Record { id: 2, kind: Kind::Response, dir: Dir::Down, pair: Some(1), ..asked.clone() };
    let mut interpreter = Interpreter::new(games.clone());
    [(asked, request), (answer, response)].map(|(mut record, raw)| {
        record.set_raw(raw.to_vec().into());
        interpreter.interpret(&mut record);
        record
    })
}

#[test]
fn a_mistake_names_its_line_and_no_key() {
    let start = "name = 'p'\n[response]\nlayers = ['json']\n[request]\n";
    for (rest, expected) in [
        ("layers = [\n'base46',\n'json']", "line 6: there is no layer \"base46\"; did you mean base64?"),
        ("layers = ['json', 'gzip']", "line 5: layers go from the wire inwards"),
        ("layers = 'json'", "line 5: a list belongs here"),
        ("layers = ['json']\nsumary = []", "line 6: there is no setting \"sumary\"; did you mean summary?"),
        ("name = ['a']", "line 4: `layers` is missing"),
        ("layers = ['json']\nname = ['a..b']", "line 6: \"a..b\" is not a field"),
        ("layers = ['aes', 'json']\n[aes]\nkey = 'text:7777'", "line 7: key must have 16, 24 or 32 bytes, and has 4"),
        ("layers = ['aes', 'json']\n[aes]\nkey = 7777", "line 7: key must be in quotes"),
        ("layers = ['aes', 'json']\n[aes]\nkey = '7777", "line 7: "),
        ("layers = ['aes', 'json']\n[aes]\nkey = 'appended'", "line 7: a key that is sent along needs a key_size"),
        ("layers = ['aes', 'json']\n[aes]\nkey = 'x7777'", "line 7: a name here is not in [keys]"),
        (
            "layers = ['aes', 'json']\n[aes]\niv = \"field('iv')\"",
            "line 7: the payload's own layers cannot read a field",
        ),
        ("layers = [\n{ layer = 'des', key = \"md5('7777')\" }, 'json']", "line 6: key must have 8 bytes, and has 16"),
        ("layers = [\n{ layer = 'gzip', key = '7777' }, 'json']", "line 6: the layer gzip has no setting key"),
        ("layers = [\n{ layer = 'aes', pading = 'zero' }, 'json']", "line 6: there is no setting \"pading\""),
        ("layers = [\n'signatur', 'json']", "line 6: there is no layer \"signatur\"; did you mean signature?"),
        ("layers = ['json']\n[keys]\na = 'text:'\nb = 7777", "line 8: a key must be in quotes"),
        ("layers = ['json']\n[keys]\na = 'file:/7777'", "line 7: a key must be hex, text:…"),
        ("layers = ['json']\n[values]\nunused = 'md5(a'", "line 7: a ) belongs at character 6"),
        ("layers = ['json']\nsignatures = [{ value = 'body' }]", "line 6: a signature names one header"),
        ("layers = ['json']\nremember.k = \"xor(field('k'), '7777')\"", "line 6: a remembered value is stored"),
        ("layers = ['json']\n[[message]]\nnames = ['a']\nrequest.layers = ['form']", "line 8: a request has no name"),
        ("layers = ['json']\n[[failure]]\nis = [1]", "line 6: a [[failure]] names either"),
    ] {
        let error = parse(&format!("{start}{rest}")).err().unwrap().to_string();
        assert!(error.starts_with(&format!("p.toml, {expected}")) && !error.contains("7777"), "{error}");
    }
}

#[test]
fn the_manuals_examples_are_profiles() {
    let manual = include_str!("../../../docs/profiles.md");
    let mut examples = manual.split("```toml").skip(1).map(|rest| rest.split("```").next().unwrap());
    assert_eq!(parse(examples.next().unwrap()).unwrap().name(), "skyfall");
    for example in examples {
        parse(&format!("name = 'p'\n{example}")).unwrap();
    }
}

#[test]
fn every_profile_of_the_cookbook_loads() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/profiles");
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let profiles: Vec<_> = paths.filter(|path| path.extension().is_some_and(|extension| extension == "toml")).collect();
    assert!(profiles.len() > 10);
    for path in profiles {
        games::load(&[path.display().to_string()], &Keys::default()).unwrap();
    }
}

#[test]
fn a_key_and_iv_are_taken_from_either_end() {
    // From `openssl enc -aes-128-cbc`.
    let key = &b"0123456789abcdef"[..];
    let iv = &b"fedcba9876543210"[..];
    let cipher = hex::decode("9d5688b6f68336e76bd62aaf309ecfbb").unwrap();
    for (key_is, iv_is, parts, shown) in [
        ("text:0123456789abcdef", "hex:66656463626139383736353433323130", vec![&cipher[..]], 0),
        ("30313233343536373839616263646566", "prepended", vec![iv, &cipher], 1),
        ("appended", "prepended", vec![iv, &cipher, key], 2),
        ("prepended", "prepended", vec![key, iv, &cipher], 2),
        ("appended", "appended", vec![&cipher, key, iv], 2),
    ] {
        let profile = profile("['aes', 'json']", &format!("[aes]\nkey = '{key_is}'\niv = '{iv_is}'\nkey_size = 16"));
        let games = Games::new(vec![Game::from(profile)]);
        let [mut request, _] = exchange(&games, "http://h/", &parts.concat(), b"");
        assert_eq!((request.node().text(), games.layer_steps(&request)[0].details.len()), (r#"{"a":1}"#, shown));
        games.rewrite(&mut request, &json!({"a": 2})).unwrap();
        assert_eq!(exchange(&games, "http://h/", &request.raw, b"")[0].node().text(), r#"{"a":2}"#);
    }
}

#[test]
fn fields_in_a_list_are_unwrapped_and_a_broken_one_is_named() {
    let games =
        Games::new(vec![Game::from(profile("['json']", "fields = [{ path = 'rows.v', layers = ['hex', 'json'] }]"))]);
    let sent = br#"{"rows":[{"v":"5b315d"},{"v":"zz"},{"v":"7b7d"},{"v":5}]}"#;
    let [_, mut answer] = exchange(&games, "http://h/", b"{}", sent);
    assert_eq!(answer.node().text(), r#"{"rows":[{"v":[1]},{"v":"zz"},{"v":{}},{"v":5}]}"#);
    assert_eq!(
        answer.undecoded.as_ref().map(ToString::to_string).as_deref(),
        Some("not decoded: hex: in rows.v: the text is not hex")
    );
    assert_eq!(answer.layers, [Layer::Json, Layer::Field, Layer::Hex, Layer::Json]);
    let body = answer.node().value();
    games.rewrite(&mut answer, &body).unwrap();
    assert_eq!(answer.raw, &sent[..]);
}

#[test]
fn a_profile_keeps_to_its_hosts_and_to_servers_that_stand_in_for_them() {
    let text = "name = 'p'\nhosts = ['game.test']\npaths = ['/api/*']\nrequest.layers = ['hex', 'json']\nresponse.layers = ['json']";
    let games = Games::new(vec![Game::from(parse(text).unwrap())]);
    let protocol = |url, request: &str| exchange(&games, url, request.as_bytes(), b"{}")[1].protocol.to_string();
    assert_eq!([protocol("http://game.test/api/a", "oops"), protocol("http://127.0.0.1/api/a", "7b7d")], ["p"; 2]);
    for (url, request) in
        [("http://game.test/b", "7b7d"), ("http://other.test/api/a", "7b7d"), ("http://127.0.0.1/api/a", "oops")]
    {
        assert_eq!(protocol(url, request), "http");
    }
}

#[test]
fn failures_are_told_with_their_codes() {
    let more = "[[failure]]\nfield = 'code'\nis_not = [0]\n[[failure]]\nfield = 'error'\nreason = 'error.why'\n[codes]\ncode = { 7 = 'asleep' }";
    let games = Games::new(vec![Game::from(profile("['json']", more))]);
    let failure = |body: Value| exchange(&games, "http://h/", b"{}", body.to_string().as_bytes())[1].failure.clone();
    assert_eq!([failure(json!({"code": "0", "error": null})), failure(json!({}))], [None, None]);
    assert_eq!(failure(json!({"code": 7})).unwrap(), "7 asleep");
    assert_eq!(failure(json!({"code": 0, "error": {"why": "no gold"}})).unwrap(), "no gold");
}

#[test]
fn triton_splits_orders_and_explains_its_keys() {
    let games = games::builtin();
    let form = b"type=order&order=add_fleet_path%2C12%2C40_41";
    let report = br#"{"event":"order:full_universe","report":{"stars":{"7":{"c":0.5}}}}"#;
    let [mut order, answer] = exchange(&games, "http://192.0.2.1/grequest/x", form, report);
    assert_eq!(order.node().value(), json!({"type": "order", "order": ["add_fleet_path", "12", ["40", "41"]]}));
    assert_eq!(
        (crate::present::summary(&games, &order).as_ref(), answer.name.as_str()),
        ("add_fleet_path 12 [40,41]", "order")
    );
    let explain = |path: &[&str], value: i32| {
        games.extension_for::<dyn crate::present::Presenter>(&answer).unwrap().explain(
            &answer,
            path,
            Json::from_serialize(&value).node(),
        )
    };
    assert!(explain(&["report", "stars", "7", "c"], 0).unwrap().contains("partly built ship"));
    assert_eq!(explain(&["report", "players", "3", "conceded"], 3).unwrap(), "knocked out");
    let body = order.node().value();
    games.rewrite(&mut order, &body).unwrap();
    assert_eq!(order.raw, &form[..]);
    assert_eq!(answer.failure, None);
    for (reply, failure) in [
        (r#"{"event":"order:error","report":"no cash"}"#, "order:error no cash"),
        (r#"{"event":"None","report":"must_be_logged_in"}"#, "must_be_logged_in"),
        (r#"["meta:error","login_wrong_password"]"#, "meta:error login_wrong_password"),
    ] {
        let [_, answer] = exchange(&games, "http://np.ironhelmet.com/arequest/login", b"type=login", reply.as_bytes());
        assert_eq!(answer.failure.as_deref(), Some(failure));
    }
    assert!(games.hosts().iter().all(|host| host.base() != "np.ironhelmet.com"), "a live site is intercepted");
}

#[test]
fn galaxy_life_answers_come_back_as_they_were_sent() {
    let games = games::builtin();
    for sent in [
        r#"{"czlb":"0","data":"{\"list\":[{\"cmdName\":\"logOut\"}]}"}"#,
        r#"{"data":{"list":[{"cmdName":"logOut"}]}}"#,
    ] {
        let [_, mut answer] = exchange(&games, "http://10.0.0.2/star/game", b"data=%7B%7D", sent.as_bytes());
        assert_eq!((crate::present::summary(&games, &answer).as_ref(), answer.undecoded.as_ref()), ("logOut", None));
        assert_eq!(answer.failure.as_deref(), Some("logOut the client is rejected"));
        let body = answer.node().value();
        games.rewrite(&mut answer, &body).unwrap();
        assert_eq!(answer.raw, sent);
    }
}

#[test]
fn galaxy_life_says_what_is_wrong_with_a_body() {
    // `{}`, after its size in the wrong byte order.
    let answer = br#"{"czlb":1,"data":"AgAAAHicq64FAAF1APk="}"#;
    let [asked, answer] =
        exchange(&games::builtin(), "http://ios.galaxylifegame.com/star/", b"AAAAAAAAAAAAAAAAAAAAAA==", answer);
    assert_eq!(asked.undecoded.unwrap().to_string(), "not decoded: AES: it needs --key galaxy-life.key=HEX");
    assert_eq!(answer.node().text(), r#"{"czlb":1,"data":{}}"#);
    assert!(answer.notes[0].to_string().contains("says 33554432, and it inflates to 2"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_layers_go_both_ways(
        wrappings in prop::collection::vec(prop::sample::select(vec!["base64", "hex", "gzip", "zlib", "sized-zlib", "aes"]), 0..4),
        core in prop::sample::select(vec!["json", "msgpack"]),
        value in any_json(),
        noise in prop::collection::vec(any::<u8>(), 0..70),
    ) {
        let layers = format!("{:?}", [&wrappings[..], &[core]].concat());
        let more = format!("fields = [{{ path = 'inner', layers = {layers} }}]\n[aes]\nkey = 'appended'\nkey_size = 32\niv = 'key'");
        let games = Games::new(vec![Game::from(profile(&layers, &more))]);
        let body = json!({"inner": [value]});
        let [_, mut answer] = exchange(&games, "http://h/", &noise, b"");
        games.rewrite(&mut answer, &body).unwrap();
        let [_, answer] = exchange(&games, "http://h/", b"", &answer.raw);
        prop_assert_eq!((answer.node().value(), answer.undecoded), (body, None));
    }
}
