//! Bodies in these formats through the program: stored, scrubbed, and encoded again.

use serde_json::{Value, json};
use shadowtap::decode::layers::{from_base64, to_base64};

use super::*;
use crate::support::Tap;

const PASSWORD: &str = "heron-under-oak";
const TOKEN: &str = "k3J9x2Lq8Zp4Wm7Tn1Rb";
const PROTOBUF: &str = "application/x-protobuf";

/// Imports one request for each path, media type and body.
fn import(tap: &Tap, requests: &[(&str, &str, Vec<u8>)], flags: &[&str]) {
    let to_entry = |(path, media_type, body): &(&str, &str, Vec<u8>)| {
        json!({
            "startedDateTime": "2026-06-07T12:00:00Z",
            "request": {
                "method": "POST",
                "url": format!("http://game.test{path}"),
                "headers": [{"name": "Content-Type", "value": media_type}],
                "postData": {"text": to_base64(body), "encoding": "base64"},
            },
            "response": {"status": 204, "headers": [], "content": {}},
        })
    };
    let entries: Vec<Value> = requests.iter().map(to_entry).collect();
    fs::write(tap.path("in.har"), json!({"log": {"version": "1.2", "entries": entries}}).to_string()).unwrap();
    tap.run(&[&["import", "in.har"], flags].concat());
}

fn stored_bodies(tap: &Tap) -> Vec<Value> {
    tap.search("dir:up").iter().map(|record| record["body"].clone()).collect()
}

/// Exports fixtures, and returns the body and the wire bytes of each request.
fn exported(tap: &Tap) -> Vec<(Value, Vec<u8>)> {
    tap.run(&["export", "--format", "fixtures", "--out", "fixtures", "--force"]);
    let mut files: Vec<_> =
        fs::read_dir(tap.path("fixtures/exchanges")).unwrap().map(|file| file.unwrap().path()).collect();
    files.sort();
    let mut requests = Vec::new();
    for file in files {
        let request = serde_json::from_slice::<Value>(&fs::read(file).unwrap()).unwrap()["request"].take();
        let wire = from_base64(request["wire"]["base64"].as_str().expect("wire bytes").as_bytes()).unwrap();
        for secret in [PASSWORD, TOKEN] {
            assert!(
                !request.to_string().contains(secret) && !String::from_utf8_lossy(&wire).contains(secret),
                "{request}"
            );
        }
        requests.push((request["body"].clone(), wire));
    }
    requests
}

fn encoded(names: &str, value: Value) -> Vec<u8> {
    encode(&chain(names), &value.to_string(), &[]).unwrap()
}

#[track_caller]
fn assert_wire_is_body(names: &str, (body, wire): &(Value, Vec<u8>)) {
    assert_eq!(decode(&chain(names), wire), Ok(body.to_string()));
}

#[test]
fn secrets_under_protobufs_numbers_are_scrubbed() {
    // As a float, the id's bits are a usual number.
    let id = 1_234_567_891;
    let known = json!({"password": PASSWORD, "user_id": id}).to_string().into_bytes();
    let play = json!({"1": "volcano", "2": {"1": PASSWORD}, "3": id, "4": {"$fixed32": id}, "5": TOKEN});
    let requests = [
        ("/settings", "application/json", known),
        ("/play", PROTOBUF, encoded("protobuf", play)),
        ("/login", PROTOBUF, encoded("protobuf", json!({"1": {"2": "only-here"}}))),
    ];
    let tap = Tap::new();
    import(&tap, &requests, &[]);

    let [(known, _), play, login] = &exported(&tap)[..] else { panic!("three requests") };
    assert_wire_is_body("protobuf", login);
    assert_ne!(login.0["1"]["2"], "only-here");
    let on_wire: Value = decode(&chain("protobuf"), &play.1).unwrap().parse().unwrap();
    assert_eq!(
        [&on_wire["1"], &on_wire["2"]["1"], &on_wire["3"]],
        [&"…".into(), &known["password"], &known["user_id"]]
    );
    assert_eq!(on_wire["4"], json!({"$fixed32": 0}));
}

#[test]
fn protobuf_that_nothing_names_is_withheld() {
    let (name, id) = ("Wayfarer", 7_654_321);
    let body = json!({
        "1": [name, "see you"], "2": {"1": id, "2": 99_999, "3": -id}, "3": {"$fixed32": 1_234_567_891},
        "4": {"$fixed64": id}, "5": {"$group": {"1": name}}, "6": "",
    });
    let tap = Tap::new();
    import(&tap, &[("/play", PROTOBUF, encoded("protobuf", body))], &[]);

    let on_wire: Value = decode(&chain("protobuf"), &exported(&tap)[0].1).unwrap().parse().unwrap();
    let withheld = json!({
        "1": ["…", "…"], "2": {"1": 0, "2": 99_999, "3": 0}, "3": {"$fixed32": 0},
        "4": {"$fixed64": 0}, "5": {"$group": {"1": "…"}}, "6": "",
    });
    assert_eq!(on_wire, withheld);

    let write = |command: &[&str]| {
        let said = tap.exits(0, &[command, &["--out", "out", "--force"]].concat());
        let written = fs::read_to_string(tap.path("out")).unwrap();
        (written.contains(name), written.contains("7654321"), String::from_utf8([said.stdout, said.stderr].concat()))
    };
    let (has_name, has_id, said) = write(&["export", "--format", "ndjson"]);
    let said = said.unwrap();
    assert!(!has_name && !has_id && said.contains("7 protobuf values") && said.contains("--proto"), "{said}");
    assert!(matches!(write(&["schema", "in", "--format", "markdown"]), (false, false, _)));
    assert!(matches!(write(&["report", "in"]), (false, false, _)));
    assert!(matches!(write(&["export", "--format", "ndjson", "--keep-secrets"]), (true, true, _)));

    let profile =
        "name = 'town'\nhosts = ['game.test']\n[request]\nlayers = ['protobuf']\n[response]\nlayers = ['json']";
    fs::write(tap.path("town.toml"), profile).unwrap();
    assert!(matches!(write(&["export", "--format", "ndjson", "--profile", "town.toml"]), (true, true, _)));
}

#[test]
fn only_the_unknown_fields_of_a_declared_message_are_withheld() {
    let tap = Tap::new();
    let schema = "syntax = 'proto3'; message Bag { string stage = 1; map<int32, string> slots = 2; Bag inner = 3; }";
    fs::write(tap.path("bag.proto"), schema).unwrap();
    let body = json!({"1": "volcano", "2": {"1": 7, "2": "axe"}, "3": {"9": "Wayfarer"}, "8": 7_654_321});
    let requests = [("/bag", "application/x-protobuf; messageType=Bag", encoded("protobuf", body))];
    import(&tap, &requests, &["--proto", "bag.proto"]);

    let (body, wire) = exported(&tap).remove(0);
    assert_eq!(body, json!({"stage": "volcano", "slots": {"7": "axe"}, "inner": {"9": "…"}, "8": 0}));
    assert_eq!(wire, encoded("protobuf", json!({"1": "volcano", "2": {"1": 7, "2": "axe"}, "3": {"9": "…"}, "8": 0})));
}

#[test]
fn the_store_keeps_each_schema_that_named_its_records() {
    let tap = Tap::new();
    let shop = fs::read_to_string(data_path("shop.proto")).unwrap();
    fs::create_dir_all(tap.path("protos/game")).unwrap();
    fs::copy(data_path("common.proto"), tap.path("protos/common.proto")).unwrap();
    fs::write(tap.path("protos/game/shop.proto"), format!("\u{feff}{}", shop.replace('\n', "\r\n"))).unwrap();
    fs::write(tap.path("shadowtap.toml"), "proto = ['protos/game/shop.proto']").unwrap();
    let login = encoded("protobuf", json!({"1": "volcano", "2": PASSWORD}));
    let requests = [
        ("/twirp/shop.Shop/Enter", PROTOBUF, login.clone()),
        ("/enter", "application/x-protobuf; messageType=\"shop.Login\"", login),
    ];
    import(&tap, &requests, &[]);
    assert_eq!(stored_bodies(&tap), vec![json!({"stage": "volcano", "password": PASSWORD}); 2]);

    // A later run brings other names, and the export is given no file at all.
    fs::write(tap.path("protos/game/shop.proto"), shop.replace("stage", "level")).unwrap();
    let other_session = [("/shop.Shop/Enter", PROTOBUF, unhex("0a0161"))];
    import(&tap, &other_session, &["--name", "later"]);
    assert_eq!(stored_bodies(&tap).last(), Some(&json!({"level": "a"})));
    tap.run(&["sessions", "delete", "later", "--yes"]);
    fs::remove_file(tap.path("shadowtap.toml")).unwrap();
    for (body, wire) in exported(&tap) {
        assert_eq!(wire, encoded("protobuf", json!({"1": body["stage"], "2": body["password"]})));
    }

    // Whoever has the fixtures and no schema still gets their wire bytes, and is told.
    let stranger = Tap::new();
    let said = stranger.exits(0, &["import", tap.path("fixtures").to_str().unwrap()]).stderr;
    assert!(String::from_utf8(said).unwrap().contains("no --proto was given"));
    assert_eq!(stored_bodies(&stranger)[0]["1"], "volcano");
}

#[test]
fn a_mistake_in_a_proto_file_has_its_line() {
    let tap = Tap::new();
    for (source, expected) in [
        ("syntax = 'proto3';\nmessage A {\n  Missing b = 1;\n}", "a.proto:3:"),
        ("syntax = 'proto3';\nimport 'gone.proto';", "gone.proto"),
    ] {
        fs::write(tap.path("a.proto"), source).unwrap();
        let error = tap.error(&["decode", "--proto", "a.proto"]);
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn amf_and_compressed_msgpack_are_scrubbed_with_no_profile() {
    let call = |target: &str, value: Value| {
        encoded("amf", json!({"version": 3, "messages": [{"target": target, "response": "/1", "value": value}]}))
    };
    let compressed = unhex("d7 63 d200000002 209101");
    let compressed = encode(&chain("msgpack"), &json!({"stage": "volcano", "token": TOKEN}).to_string(), &compressed);
    let requests = [
        ("/gateway", "application/x-amf", call("Account.login", json!([PASSWORD, 7]))),
        (
            "/gateway",
            "application/x-amf",
            call("Town.say", json!(["volcano", {"$class": "DSC", "operation": 8, "body": "b3Ro"}])),
        ),
        ("/save", "application/x-msgpack", compressed.unwrap()),
    ];
    let tap = Tap::new();
    import(&tap, &requests, &[]);

    let [login, command, save] = &exported(&tap)[..] else { panic!("three requests") };
    assert_wire_is_body("amf", login);
    assert_wire_is_body("amf", command);
    assert_wire_is_body("msgpack", save);
    assert_eq!(login.0["messages"][0]["value"][1], 7);
    assert_eq!(command.0["messages"][0]["value"][0], "volcano");
    assert_ne!(command.0["messages"][0]["value"][1]["body"], "b3Ro");
    assert_eq!((&save.0["stage"], save.1[2]), (&"volcano".into(), 99));
}

#[test]
fn xml_is_text_with_no_profile_and_scrubbed_with_one() {
    let document = format!(
        "<save token='{TOKEN}'><!-- {TOKEN} --><var name='password'>{PASSWORD}</var><var name='secret' value='fig-tree'/>\
         <password kind='plain'>elm-tree</password><say>elm-tree volcano</say></save>"
    );
    let requests = [("/save", "text/xml", document.clone().into_bytes())];
    let plain = Tap::new();
    import(&plain, &requests, &[]);
    assert_eq!(stored_bodies(&plain), [document]);

    let tap = Tap::new();
    let profile = "name = 'town'\nhosts = ['game.test']\n[request]\nlayers = ['xml']\n[response]\nlayers = ['xml']";
    fs::write(tap.path("town.toml"), profile).unwrap();
    import(&tap, &requests, &["--profile", "town.toml"]);
    let request = exported(&tap).remove(0);
    assert_wire_is_body("xml", &request);
    let text = String::from_utf8(request.1).unwrap();
    assert!(text.contains(" volcano</say>") && !text.contains("-tree"), "{text}");
}
