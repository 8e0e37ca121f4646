//! Tests of the scrubber as a whole, and the helpers that its other tests share.

mod formats;
mod game_host_scope;
mod player_names;
mod secrets_without_telling_keys;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::{
    decode::Games,
    games::{
        self,
        shadowverse::{self, API, NODE},
    },
    model::{Body, HttpHead, Json, Kind, Protocol, Record, Transport},
    testing::{any_json, seeded},
};

fn message(protocol: Protocol, name: &str, body: &Value) -> Record {
    Record {
        protocol,
        name: name.into(),
        transport: Transport::Decoded,
        body: Body::Json(Json::from_serialize(body)),
        ..Record::default()
    }
}

fn scrubber(records: &[Record]) -> Scrubber {
    let mut collector = SecretCollector::new(&games::builtin());
    for record in records {
        collector.collect(record);
    }
    collector.finish()
}

fn scrubbed(mut record: Record) -> Record {
    scrubber(std::slice::from_ref(&record)).scrub_record(&mut record, &mut ScrubReport::default());
    record
}

/// Scrubs a body as that of a Shadowverse battle message.
fn game(body: Value) -> Value {
    scrubbed(message(NODE, "Matched", &body)).node().value()
}

/// A request to `url` that no game decoded.
fn request(url: &str, headers: &[(&str, &str)], body: &Value) -> Record {
    let http = HttpHead::request("POST", url, headers.iter().copied());
    Record {
        kind: Kind::Request,
        host: crate::model::Authority::from_url(url).unwrap().host,
        http: Some(http.clone()),
        ..message(Protocol::HTTP, http.path(), body)
    }
}

/// Scrubs each record with the secrets of all of them.
fn scrub_all(games: &Games, mut records: Vec<Record>) -> (Vec<Record>, ScrubReport) {
    let mut collector = SecretCollector::new(games);
    collector.collect_all(&records);
    let scrubber = collector.finish();
    let mut report = ScrubReport::default();
    for record in &mut records {
        scrubber.scrub_record(record, &mut report);
    }
    (records, report)
}

/// Scrubs a body as that of a request to a host of no known game.
fn ordinary(body: Value) -> Value {
    scrubbed(request("http://site.test/a", &[], &body)).node().value()
}

#[test]
fn a_token_among_subprotocols_goes() {
    let http = HttpHead::request(
        "GET",
        "http://localhost/",
        [("Sec-WebSocket-Protocol", "graphql-transport-ws, k93jf82hd74hs6aa, access_token, Zqh229n4j45")],
    );
    let record = scrubbed(Record { http: Some(http), ..message(Protocol::HTTP, "/", &json!({"pin": "4711"})) });
    let offer = record.header("sec-websocket-protocol").unwrap();
    assert!(!offer.contains("Zqh229n4j45"), "{offer}");
    assert!(offer.starts_with("graphql-transport-ws, ") && !offer.contains("k93jf82"), "{offer}");
    assert_ne!(record.node().value()["pin"], "4711");
}

#[test]
fn a_distinctive_value_goes_wherever_it_is() {
    let body = |id: u64, name: &str, escaped: &str| {
        json!({
            "early": format!("{name} is vid{id}, see /u/{escaped}"), id.to_string(): [id, id.to_string()], name: 1,
            "nested": json!({"who": id}).to_string(), "base64": crate::decode::layers::to_base64(format!("id {id}").as_bytes()),
            "friend": {"viewer_id": id, "name": name},
        })
    };
    assert_eq!(
        game(body(123_456_789, "アリサ 7", "%E3%82%A2%E3%83%AA%E3%82%B5%207")),
        body(900_000_001, "Player1", "Player1")
    );
}

#[test]
fn game_data_stays_though_it_equals_a_secret() {
    let data = json!({
        "idx": 6, "cardId": 101_334_020, "seed": 101_334_020, "points": 12_000, "rank": 1, "uri": "Ready",
        "longer": "1013340209", "quest": {"name": "Dawn"}, "hash": "0cc175b9c0f1b6a12000c399e2697726", "guild_id": 0,
        "token": 5, "is_secret": "1",
    });
    let secrets = json!({"oppoId": 6, "vid": 101_334_020, "room_id": "12000", "name1": "rank", "name2": "Ready"});
    let after = game(json!({"secrets": secrets, "data": data}));
    assert_eq!(after["data"], data);
    assert_eq!(
        after["secrets"],
        json!({"oppoId": 1, "vid": 900_000_001, "room_id": "10001", "name1": "Player1", "name2": "Player2"})
    );
}

#[test]
fn no_stand_in_is_a_real_value_even_when_a_shape_runs_out() {
    assert_eq!(game(json!({"viewer_ids": [2, 1, 2, 900_000_001]})), json!({"viewer_ids": [3, 4, 3, 900_000_002]}));
    let all: Vec<u64> = (1..200).collect();
    let after: std::collections::BTreeSet<u64> =
        serde_json::from_value(game(json!({"vid": all}))["vid"].take()).unwrap();
    assert_eq!((after.len(), after.first()), (199, Some(&200)));
}

#[test]
fn stand_ins_keep_the_shape_and_nothing_else() {
    let body = |udid, ticket, node| {
        game(
            json!({"udid": udid, "steam_session_ticket": ticket, "node_server_url": node, "birth": "1987-06-05", "country_code": "KOR"}),
        )
    };
    let one = body("01234567-89ab-4cde-8f01-23456789abcd", "14000000AB", "203.0.113.9:3001/socket.io/");
    assert_eq!(one, body("fedcba98-7654-4321-bfed-cba987654321", "FFFF0123CD", "198.51.100.77:3001/socket.io/"));
    assert!(text_predicates::is_uuid(one["udid"].as_str().unwrap()));
    assert_eq!(
        [&one["node_server_url"], &one["birth"], &one["country_code"]],
        ["192.0.2.1:3001/socket.io/", "1900-02-01", "XXB"]
    );
}

#[test]
fn short_ids_in_a_log_go_by_their_labels() {
    let after = game(json!({"oppoId": 6, "log": "1/16:34:02:382:[bid 7 vid 6]CardID112821010Idx6 6"}));
    assert_eq!(after, json!({"oppoId": 1, "log": "1/16:34:02:382:[bid 2 vid 1]CardID112821010Idx6 6"}));
}

#[test]
fn ordinary_http_loses_its_credentials() {
    let headers = [
        ("Cookie", "theme=hush1; auth=\"hush2hush2\""),
        ("Authorization", "Basic aHVzaDM6aHVzaDRodXNoNA=="),
        ("X-Api-Key", "hush5"),
        ("X-Context", "eyJwdyI6Imh1c2gxMyJ9"),
        ("Location", "/back?code=hush14hush14hush14"),
        ("Referer", "http://a.test/?next=%2Fb%3Faccess_token%3Dhush6"),
        ("X-Forwarded-For", "203.0.113.9, 2001:470::7"),
    ];
    let text =
        "hush4hush4 <password>hush7</password> <input name=\"csrf\" type=\"hidden\" value=\"hush8\"> token: 'hush9'
        Content-Disposition: form-data; name=\"passwd\"\r\n\r\nhush ten\r\n eyJhushhushhush.hushhushhush.hush";
    let mut http = HttpHead::request("GET", "http://me:hush0@203.0.113.9/a?page=2&api_key=hush11", headers);
    http.trailers = "X-Token: hush12\r\n".into();
    let notes = vec!["net::ERR: no route to 198.51.100.3:443".into()];
    let after = scrubbed(Record { http: Some(http), notes, ..message(Protocol::HTTP, "/a", &text.into()) });
    let all = format!("{after:?}");
    for secret in ["hush", "aHVzaD", "Imh1c2gx", "203.0.113", "2001:470", "198.51"] {
        assert!(!all.contains(secret), "{secret} in {all}");
    }
    assert!(all.contains("/a?page=2&api_key=") && all.contains("Cookie: theme=") && all.contains("net::ERR"));
}

#[test]
fn ciphertext_within_a_field_is_left_out() {
    let sealed = shadowverse::battle_node::encrypt_text(r#"{"uuid":"never learned"}"#);
    assert_eq!(game(json!({"relayed": sealed, "raw": {"$bin": "AAEC"}})), json!({"relayed": "", "raw": {"$bin": ""}}));
}

#[test]
fn secrets_are_found_within_every_wrapping() {
    use crate::decode::layers::{compression::compress, from_base64, to_base64};
    let udid = "01234567-89ab-4cde-8f01-23456789abcd";
    let packed = |text: &str| compress(crate::model::Layer::Zlib, text.as_bytes()).unwrap();
    let sized = |text| to_base64(&[&[0, 0, 0, 9], &packed(text)[..]].concat());
    let harmless =
        json!([sized(r#"{"level":3}"#), to_base64(b"nothing to hide"), "icon@2x.png", "card_master_node_10015"]);
    let after = game(json!({
        "udid": udid, "harmless": harmless, "sized": sized(r#"{"token":"hush"}"#),
        "wrapped": [
            to_base64(b"{\n \"token\": \"hush1\"}"), to_base64(b"password=hush2&page=1"),
            to_base64(format!("??>>{udid}").as_bytes()).replace('+', "-"), format!("進 {}", to_base64(udid.as_bytes())),
        ],
    }));
    assert_eq!([&after["harmless"], &after["sized"]], [&harmless, &json!("")]);
    for wrapped in after["wrapped"].as_array().unwrap() {
        let base64 = wrapped.as_str().unwrap().trim_start_matches('進').replace('-', "+").replace('_', "/");
        let inner = String::from_utf8(from_base64(base64.as_bytes()).unwrap()).unwrap();
        assert!(inner.len() > 12 && !inner.contains("hush") && !inner.contains(udid), "{inner}");
    }
}

#[test]
fn a_token_goes_whole_though_it_has_parts() {
    for token in [crate::decode::layers::to_base64(b"vid=123456789 signed hush"), "v=hushQx81LmZp0w9Kd7Tt".into()] {
        let after = game(json!({"token": token, "echo": token}));
        assert!(after["echo"] == after["token"] && after["echo"] != token, "{after}");
    }
}

#[test]
fn credentials_are_known_in_their_less_usual_spellings() {
    let body = json!({
        "newPassword2": "hush1", "password_hash": "hush2", "user_pwd": "hush3", "sessionTicket": "hush4",
        "fields": [{"name": "password", "value": "hush5"}, {"name": "page", "value": "front"}],
        "texts": [
            "sent Bearer hush6", "https://me:hush7@a.test/", "write to hush8@a.test", "Cookie: a=hush9; b=hush10",
            "<token><![CDATA[hush11]]></token>", "<input name='password' value='hush12'>",
        ],
    });
    let joined = "a=hush13; Expires=Wed, 09 Jun 2021 10:18:14 GMT, b=hush14; Path=/";
    let http = Some(HttpHead::response(200, "OK", [("Set-Cookie", joined)]));
    let all = format!("{:?}", scrubbed(Record { http, ..message(Protocol::HTTP, "/a", &body) }));
    assert!(!all.contains("hush") && all.contains("front") && all.contains("2021 10:18:14 GMT, b="), "{all}");
}

#[test]
fn a_name_spreads_from_a_call_that_is_left_out_and_in_any_script() {
    let renamed = |name: &str| message(API, "account/update_name", &json!({"name": name}));
    let scrubber = scrubber(&[renamed("山田"), renamed("Arisa77")]);
    assert_eq!(scrubber.scrub_text("山田さん, ARISA77, arisa77"), "Player1さん, Player2, Player2");
}

#[test]
fn a_chat_line_keeps_its_type_and_its_deck() {
    let body = |text| {
        let deck = json!({"class_id": 3, "deck_format": 1, "card_id_array": [100_211_010]});
        json!({"chat_message": [{"message_id": 7, "message_type": 2, "body": text, "deck": deck}]})
    };
    assert_eq!(game(body("hello")), body("Text1"));
}

const UDID: &str = "01234567-89ab-4cde-8f01-23456789abcd";

/// A scrubber that knows a few secrets of each kind.
fn knowing() -> Scrubber {
    let secrets = json!({
        "udid": UDID, "vid": 123_456_789, "password": "p&ss <7>/é", "name1": "Arisa", "name2": "Dark Knight",
        "now_name": "Élise", "user_name": "山田😀", "node_server_url": "203.0.113.9:80", "chat": "battle finish", "room_id": 12_345,
    });
    scrubber(&[message(NODE, "Matched", &secrets)])
}

#[test]
fn a_secret_goes_however_it_is_spelled() {
    let scrubber = knowing();
    let (udid, password) = (scrubber.scrub_id(UDID), scrubber.scrub_id("p&ss <7>/é"));
    let cases = [
        (UDID.replace('-', ""), udid.replace('-', "")),
        (UDID.replace('-', "_").to_uppercase(), udid.replace('-', "_")),
        (UDID.replace('-', "%252D"), udid.clone()),
        (hex::encode_upper(UDID), hex::encode_upper(&udid)),
        ("123,456,789 or 123 456 789".into(), "900,000,001 or 900 000 001".into()),
        ("123\u{202f}456\u{202f}789".into(), "900000001".into()),
        ("id%20123456789".into(), "id%20900000001".into()),
        ("LIKE '%123456789%'".into(), "LIKE '%900000001%'".into()),
        ("0x75bcd15 075BCD15".into(), "0x35a4e901 35A4E901".into()),
        (format!("id{}00ff", hex::encode("123456789")), format!("id{}00ff", hex::encode("900000001"))),
        ("31 32 33 34 35 36 37 38 39".into(), hex::encode("900000001")),
        (hex::encode("Arisa"), hex::encode("Player1")),
        ("p&amp;ss &lt;7&gt;&#x2F;&eacute;".into(), password.clone()),
        ("p&amp;amp;ss &#60;7&#62;/&#233;".into(), password.clone()),
        (r"p\u0026ss \u003c7\u003E\/\u00e9".into(), password.clone()),
        ("p%2526ss%2B%253c7%253e%252f%25c3%25a9".into(), password.clone()),
        (r"\\u5c71\\u7530\\ud83d\\ude00 \xe5\xb1\xb1田&#128512;".into(), "Player4 Player4".into()),
        (
            "ARISA, arisa, aRiSa, &#65;risa, ÉLISE, élise".into(),
            "Player1, Player1, Player1, Player1, Player3, Player3".into(),
        ),
        ("dark-knight DarkKnight Dark+Knight".into(), "Player2 Player2 Player2".into()),
        ("203-0-113-9.isp.test".into(), "192.0.2.1.isp.test".into()),
    ];
    for (spelled, expected) in cases {
        assert_eq!(scrubber.scrub_text(&format!("進 ({spelled})")), format!("進 ({expected})"), "{spelled}");
    }
    assert_eq!(["ARISA", "darkknight", "arisa"].map(|key| scrubber.scrub_key(key)), ["Player1", "darkknight", "arisa"]);
}

#[test]
fn what_only_resembles_a_respelled_secret_stays() {
    let scrubber = knowing();
    for text in
        ["12,34,56,789", "1234567890", "12,345 points", "20301139", "Parisa, arisan", "a risa", "100% &c; \\u12 %e3"]
    {
        assert_eq!(scrubber.scrub_text(text), text);
    }
    assert_eq!(scrubber.scrub_name("battle/finish"), "battle/finish");
    let body = |name| json!({"user_name": name, "uri": "UserName", "cardId": "123,456,789"});
    assert_eq!(game(body("User Name")), body("Player1"));
    let official = Record { host: shadowverse::API_HOST.into(), ..message(API, "", &json!({"name1": "Shadowverse"})) };
    assert_eq!(scrubbed(official).host, shadowverse::API_HOST);
}

#[test]
fn a_protocol_keeps_its_words_whatever_its_players_are_called() {
    let names = ["Cemetery", "BATTLE POINT", "ResultCode", "rank", "Ping", "Socket", "Transport", "Dark Knight"];
    let scrubber = scrubber(&names.map(|name| message(NODE, "Matched", &json!({"name1": name}))));
    for key in
        ["cemetery", "battlePoint", "battle_point", "BATTLE_POINT", "BattlePoint", "result_code", "resultCode", "Rank"]
    {
        assert_eq!(scrubber.scrub_key(key), key);
    }
    for key in ["Cemetery", "CEMETERY", "ResultCode", "dark-knight", "dark knight"] {
        assert!(scrubber.scrub_key(key).starts_with("Player"), "{key}");
    }
    let after = |mut record: Record| {
        scrubber.scrub_record(&mut record, &mut ScrubReport::default());
        record
    };
    let ping = Record { kind: Kind::Control, ..message(Protocol::SOCKETIO, "ping", &Value::Null) };
    assert_eq!(after(ping).name, "ping");
    let url = |who| format!("http://localhost/socket.io/?EIO=4&transport=websocket&rank=1&who={who}");
    let http = Some(HttpHead::request("GET", &url("cemetery"), [("Sec-WebSocket-Accept", "4ping+84rm4s7Q3VgFY=")]));
    let upgrade = after(Record { http, ..message(Protocol::HTTP, "/socket.io/", &Value::Null) });
    assert_eq!([upgrade.url(), &upgrade.name], [&url("Player1"), "/socket.io/"]);
    assert_eq!(upgrade.header("sec-websocket-accept"), Some("4ping+84rm4s7Q3VgFY="));
}

#[test]
fn the_bytes_of_a_token_in_base64_are_left_out() {
    let bytes = crate::decode::layers::to_base64(&hex::decode(UDID.replace('-', "")).unwrap());
    assert_eq!(game(json!({"udid": UDID, "device": bytes}))["device"], "");
}

#[test]
fn markup_labels_a_value_in_any_order() {
    let pages = [
        r#"<token attr="x>y" session='hush'>hush</token>"#,
        "<wsse:Password\n Type=\"text\">\n  hush\n</wsse:Password>",
        r#"<input value="hush" type="hidden" name="csrf_token">"#,
        r#"<meta content='hush' name='csrf-token'/><INPUT VALUE=hush TYPE=password>"#,
        r#"write("<input value=\"hush\" name=\"user[password]\">")"#,
        r#"<string name="api_key">hush</string><token value="hush"/>"#,
        "<key>password</key>\n<string>hush</string>",
        r#"<div data-state="{&quot;token&quot;:&quot;hush&quot;}">"#,
    ];
    for page in pages {
        let page = page
            .split("hush")
            .enumerate()
            .map(|(number, part)| if number == 0 { part.into() } else { format!("hush{number}{part}") });
        let page: String = page.collect();
        let after = game(page.as_str().into()).to_string();
        assert!(!after.contains("hush") && after.len() == Value::from(page).to_string().len(), "{after}");
    }
    let harmless = json!(
        r#"<h2 id="password">Password</h2><label><input name="pin"> Your pin</label><input value="Go" name="ok"><token/>Hi"#
    );
    assert_eq!(game(harmless.clone()), harmless);
}

#[test]
fn json_within_text_is_scrubbed_if_whole_and_left_out_if_cut() {
    let note = Omission::Broken.note();
    let whole = r#"{"friend":{"name":"Arisa","rank":3},"viewer_ids":[123456789,7],"udid":"01234567-89ab"}"#;
    for length in whole.find("Arisa").unwrap()..whole.len() {
        let cut = &whole[..length];
        assert_eq!(game(cut.into()), note, "{cut}");
        assert_eq!(game(format!("got {cut}").into()), format!("got {note}"), "{cut}");
        for text in
            [format!("[{cut}"), format!("got {cut}...\nnext"), format!("got {cut}\r\nnext"), format!("{cut} [more]")]
        {
            let after = game(text.into()).to_string();
            assert!(after.contains(&note) && !after.contains("Ar") && !after.contains("123"), "{after}");
        }
    }
    let lines = |name: &str| {
        json!(format!("{{\"a\": 1}}\n{{\"friend\":{{\"name\":\"{name}\"}}}}\nf({{\"b\": g(1)}}, \"[\") [1]"))
    };
    assert_eq!(game(lines("Arisa")), lines("Player1"));
    assert_eq!(game(json!({"cut": r#"{"token":"hush4711","a"#, "echo": "hush4711"})).to_string().find("hush"), None);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_holds_no_secret_is_untouched(value in any_json()) {
        // With a control character, a string is binary data.
        let value: Value = serde_json::from_str(&value.to_string().replace("\\u0001", "")).unwrap();
        prop_assume!(!["\"{", "\"["].iter().any(|start| value.to_string().contains(start)));
        prop_assert_eq!(game(json!({"udid": "01234567-89ab-4cde-8f01-23456789abcd", "data": value}))["data"].take(), value);
    }

    #[test]
    fn any_secret_leaves_valid_json(value in any_json(), key in "udid|vid|name1|birth|node_server_url|log|seed") {
        let record = scrubbed(message(NODE, "Matched", &json!({key: value, "again": value})));
        prop_assert!(Json::parse(record.node().text().to_owned()).is_ok());
    }

    #[test]
    fn any_mix_of_escapes_hides_nothing(ways in proptest::collection::vec(0..6_u8, 10), twice: bool) {
        let spell = |(found, way): (char, u8)| match way {
            0 => format!("&#{};", found as u32),
            1 => format!("&#x{:X};", found as u32),
            2 => format!("\\u{:04x}", found as u32),
            3 => found.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect(),
            _ => found.to_string(),
        };
        let once: String = "p&ss <7>/é".chars().zip(ways).map(spell).collect();
        let spelled = if twice { form_urlencoded::byte_serialize(once.as_bytes()).collect() } else { once };
        let scrubber = knowing();
        prop_assert_eq!(scrubber.scrub_text(&format!("({spelled})")), format!("({})", scrubber.scrub_id("p&ss <7>/é")));
    }

    #[test]
    fn any_spelling_is_safe_to_search(text in r#"(Arisa|123|456|789|41|É|İ|ß|[-, %&#;\\ux+{}"':<>=\n]|%c3|&#x|\\ud83d|token|<a |進){0,24}"#) {
        let mut record = message(NODE, "Matched", &json!({&text: text}));
        knowing().scrub_record(&mut record, &mut ScrubReport::default());
        prop_assert!(Json::parse(record.node().text().to_owned()).is_ok());
    }

    #[test]
    fn any_text_is_safe_to_scan(text in "(name|token|vid|ip|code|log|[=:> \"'%&?\\\\<\\]/@]|\r\n|進|1|%5D|eyJ){0,24}") {
        let http = HttpHead::request("GET", &format!("http://{text}"), ["Cookie", "Authorization", "Forwarded", "Host"].map(|name| (name, &text)));
        let record = message(NODE, &text, &json!({"log": text, "other": text}));
        let after = scrubbed(Record { http: Some(http), comment: Some(text), ..record });
        prop_assert!(Json::parse(after.to_json().to_string()).is_ok());
    }
}
