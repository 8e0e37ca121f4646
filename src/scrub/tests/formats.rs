//! Each format is parsed before its values are scrubbed.

use super::*;
use crate::decode::layers::{from_base64, msgpack, to_base64};

const SECRET: &str = "Lantern4otter9Qx";

fn percent(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

fn escape_xml(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;").replace('\r', "&#13;")
}

#[track_caller]
fn assert_hidden(body: &str) {
    let after = ordinary(body.replace('$', SECRET).into());
    let after = after.as_str().unwrap();
    assert!(!after.contains(SECRET) && !after.contains("left out") && after != body, "{body} became {after}");
}

#[test]
fn only_an_ampersand_ends_a_parameter() {
    for value in ["p($)", "v1,$", "a;$", "[$]", "'$", "{$}", "a=$", "%22$", "a+$", "%83%8B$"] {
        let url = format!("http://site.test/a?page=2&password={}&lang=en", value.replace('$', SECRET));
        let after = scrubbed(request(&url, &[("Referer", &url)], &json!({"next": url})));
        assert!(!format!("{after:?}").contains(SECRET), "{after:?}");
        assert!(after.url().starts_with("http://site.test/a?page=2&password=") && after.url().ends_with("&lang=en"));
    }
}

#[test]
fn secrets_are_found_in_every_part_of_a_url() {
    for url in [
        "http://site.test/users/$%40mail.example/deck",
        "http://site.test/session/$/deck",
        "http://site.test/a;jsessionid=$",
        "http://site.test/a#access_token=v1,$",
        "http://site.test/a#/back?user%5Bpin%5D=$",
        "http://site.test/a?auth[id]=$",
        "http://site.test/a?value=$&name=password",
        "http://site.test/a?%7B%22password%22:%22$%22%7D",
        "http://site.test/a?next=http%3A%2F%2Fb.test%2F%3Ftoken%3Da%2C$",
    ] {
        let after = scrubbed(request(&url.replace('$', SECRET), &[], &Value::Null));
        assert!(!format!("{after:?}").contains(SECRET), "{after:?}");
        assert_hidden(url);
    }
}

#[test]
fn a_changed_value_keeps_the_spelling_of_the_rest() {
    let url = |pin| format!("/a?q=%83%8B+x%20y&d=%7B%22n%22:%22%83%8B%22,%22pin%22:%22{pin}%22%7D&&flag");
    assert_eq!(ordinary(url("4711").into()), url("1001"));
}

#[test]
fn prose_gives_up_a_credential_with_punctuation() {
    for text in ["tried password=p($) twice", "GET /a?token=v1,$ HTTP/1.1", "got %7B%22pin%22%3A%22$%22%7D back"] {
        assert_hidden(text);
    }
    assert_eq!(ordinary("call f(pin=4711,page=2) [pin=4711]".into()), "call f(pin=1001,page=2) [pin=1001]");
}

#[test]
fn text_of_no_format_gives_up_a_whole_value() {
    for text in [
        "user=a\npassword=two words $",
        r#"password: "a\"$""#,
        r#"<a href="/x?a=1&amp;token=[$]">"#,
        r#"a:1:{s:8:"password";s:16:"$";}"#,
        "&lt;password&gt;$&lt;/password&gt;",
        r#"return {["password"]="$"}"#,
        "config['token'] = '$';",
        "login_pw=$",
    ] {
        assert_hidden(text);
    }
}

#[test]
fn json_in_hex_or_in_a_word_of_base64_is_parsed() {
    let json = |pin| format!(r#"{{"pin":"{pin}","page":1}}"#);
    let body = |pin| json!([hex::encode(json(pin)), format!("signed.{}", to_base64(json(pin).as_bytes()))]);
    assert_eq!(ordinary(body(4711)), body(1001));
}

#[test]
fn xml_is_read_by_its_structure() {
    for xml in [
        "<member><name>password</name><value><string>$</string></value></member>",
        "<?xml version='1.0'?><struct><member><value>$</value><name>token</name></member></struct>",
        "<methodCall><methodName>user.login</methodName><params><param><value><string>$</string></value></param></params></methodCall>",
        "<dict><key>page</key><integer>1</integer><key>secret</key><string>$</string></dict>",
        "<Entry><Value>$</Value><Key>Password</Key></Entry>",
        "<var t='s' n='pwd'>$</var>",
        "<credentials><item>$</item></credentials>",
        "<session id='$'/>",
        "<a><password>x<!-- y -->&amp;$</password></a>",
        "<a>&lt;pin&gt;$&lt;/pin&gt;</a>",
        "<a><![CDATA[{\"token\":\"$\"}]]></a>",
        "sent <member><name>password</name><value><string>$</string></value></member>",
    ] {
        assert_hidden(xml);
    }
    let harmless = "<?xml version='1.0'?><shop><item name='Ticket'><price>5000</price></item><x>a &amp; b</x></shop>";
    assert_eq!(ordinary(harmless.into()), harmless);
}

#[test]
fn a_games_patterns_hold_within_xml_rpc() {
    let member = |name: &str, value: &str| format!("<member><name>{name}</name><value>{value}</value></member>");
    let call = |name: &str| {
        let person = format!("<struct>{}{}</struct>", member("name", name), member("level", "<int>3</int>"));
        format!(
            "<struct>{}</struct>",
            member("friends", &format!("<array><data><value>{person}</value></data></array>"))
        )
    };
    assert_eq!(game(call("level").into()), call("Player1"));
}

#[test]
fn a_multipart_body_is_scrubbed_by_part() {
    let body = |password: &str, file: &str| {
        format!(
            "--B\r\ncontent-disposition: form-data; name=password\r\n\r\n{password}\r\n\
             --B\r\nContent-Disposition: form-data; name=\"save\"\r\nContent-Type: image/png\r\n\r\n{file}\r\n\
             --B\r\nContent-Disposition: form-data; name=page\r\n\r\nfront\r\n--B--\r\n"
        )
    };
    let headers = [("Content-Type", "multipart/form-data; boundary=B")];
    let after = scrubbed(request("http://site.test/", &headers, &body("4711", "hush").into()));
    assert_eq!(after.node().value(), body("1001", ""));
    assert_hidden(&body("one\r\n$", ""));
}

#[test]
fn pairs_are_known_in_any_order_and_case() {
    for pair in [
        json!({"Key": "token", "Value": SECRET}),
        json!({"VALUE": SECRET, "other": {"name": "page"}, "NAME": "Password"}),
        json!({"ParameterValue": SECRET, "ParameterName": "api_key"}),
        json!({"key": "auth", "stringValue": SECRET}),
        json!({"f[1][value]": SECRET, "f[1][name]": "pin"}),
        json!({"id": "password", "value": SECRET}),
        json!([["pin", SECRET]]),
        json!(["user", "bob", "password", SECRET]),
    ] {
        assert!(!ordinary(pair.clone()).to_string().contains(SECRET), "{pair}");
    }
    let harmless = json!([{"name": "Ticket", "sell_value": 5000}, ["email", "picture"], {"value": "x", "key": "page"}]);
    assert_eq!(ordinary(harmless.clone()), harmless);
}

#[test]
fn keys_are_scrubbed_as_values_are() {
    for key in ["$@mail.example", r#"{"password":"$"}"#, r#"$"}"#, "/a?token=$", "eyJhbGciOiJIUzI1NiJ9.$.abc"] {
        let after = ordinary(json!({key.replace('$', SECRET): 1})).to_string();
        assert!(!after.contains(SECRET), "{after}");
    }
    let after = ordinary(json!({"access_tokens": {SECRET: {"ttl": 0}}})).to_string();
    assert!(!after.contains(SECRET) && after.contains("ttl"), "{after}");
}

#[test]
fn an_events_name_is_the_key_of_its_argument() {
    let record =
        Record { kind: Kind::Event, event: Some("auth".into()), ..message(Protocol::SOCKETIO, "auth", &SECRET.into()) };
    assert_ne!(scrubbed(record).node().value(), SECRET);
}

#[test]
fn what_cannot_be_parsed_is_left_out_and_reported() {
    let too_deep = (0..20).fold(format!("pin={SECRET}"), |text, _| format!("a={}", percent(&text)));
    let protobuf = format!("\n\u{7}marlowe\u{12}\u{10}{SECRET}");
    let cases = [
        ("", protobuf.clone().into(), Omission::Bytes),
        ("application/x-protobuf", format!("\"\t{SECRET}").into(), Omission::Bytes),
        ("", format!("\n {SECRET}{SECRET}").into(), Omission::Bytes),
        ("", json!({"blob": protobuf}), Omission::Bytes),
        ("", json!({"blob": to_base64(protobuf.as_bytes())}), Omission::Bytes),
        (
            "",
            json!({"blob": to_base64(&msgpack::encode_value(&json!({"pin": 4711, "a": 1}), Default::default()))}),
            Omission::Bytes,
        ),
        ("multipart/form-data; boundary=B", format!("--B\r\nbroken\r\n\r\n{SECRET}").into(), Omission::Malformed),
        ("text/xml", format!("<?xml version='1.0'?><a><value>{SECRET}</value><na").into(), Omission::Malformed),
        ("", too_deep.into(), Omission::TooDeep),
    ];
    for (media, body, why) in cases {
        let record = request("http://site.test/", &[("Content-Type", media)], &body);
        let (after, report) = scrub_all(&games::builtin(), vec![record]);
        assert!(!after[0].node().text().contains(SECRET) && after[0].node().value() != body, "{body}");
        assert!(report.describe_omissions().any(|line| line.contains(why.reason())), "{body}");
    }
}

#[test]
fn a_msgpack_key_that_is_sent_as_bytes_counts_by_its_text() {
    let key = |text: &str| json!({"$bin": to_base64(text.as_bytes())}).to_string();
    let body = |pin| json!({key("pin"): pin, key("level"): 7, key("gold"): 8});
    assert_eq!(ordinary(body(4711)), body(1001));

    let after = ordinary(json!({"token": SECRET, "seen": {key(SECRET): 1}}));
    assert_eq!(after["seen"], json!({key(after["token"].as_str().unwrap()): 1}));
    assert_ne!(after["token"], SECRET);
}

#[test]
fn a_msgpack_timestamp_stays_and_other_extensions_do_not() {
    let body = |other| json!({"ends": {"$ext": [-1, "X14QAA=="]}, "other": {"$ext": [5, other]}});
    assert_eq!(ordinary(body("X14QAA==")), body(""));
}

#[test]
fn the_social_platforms_parameters_are_secret() {
    let names = "signed_request fb_sig fb_sig_session_key fb_sig_ss fb_sig_user fb_sig_friends fb_sig_country \
        oauth_signature oauth_token_secret oauth_verifier opensocial_viewer_id opensocial_owner_id xoauth_requestor_id st \
        auth_key viewer_id vk_user_id sign logged_user_id auth_sig session_secret_key \
        kongregate_user_id kongregate_username kongregate_game_auth_token steamid openid.sig openid.claimed_id";
    for name in names.split_whitespace() {
        assert_hidden(&format!("/a?page=1&{name}=$"));
        assert_ne!(ordinary(json!({name: SECRET}))[name], SECRET, "{name}");
    }
    let harmless =
        json!({"sign": "aries", "st": 120_000, "fb_sig_in_iframe": "1", "oauth_signature_method": "HMAC-SHA1"});
    assert_eq!(ordinary(harmless.clone()), harmless);

    let header = [("Authorization", r#"OAuth oauth_version="1.0",xoauth_requestor_id="48151623""#)];
    assert_eq!(
        scrubbed(request("http://site.test/", &header, &json!({"me": 48_151_623}))).node().value()["me"],
        90_000_001
    );
}

#[test]
fn only_a_cookie_that_may_be_a_credential_spreads() {
    let cookies =
        format!("ver=4.7.10; env=production; zone=eu-west-1-prod; gold=250001; x={SECRET}; PHPSESSID=abcdef1");
    let ordinary = json!({"asset": "/4.7.10/a", "env": "production", "zone": "eu-west-1-prod", "gold": 250_001});
    let body = json!({"ordinary": ordinary, "echo": [SECRET, 1, "abcdef1"]});
    let after = scrubbed(request("http://site.test/", &[("Cookie", &cookies)], &body));
    assert_eq!(after.node().value()["ordinary"], ordinary);
    let all = format!("{after:?}");
    assert!(!all.contains(SECRET) && !all.contains("abcdef1") && !all.contains("env=production"), "{all}");
}

#[test]
fn a_value_that_the_user_gave_goes_however_plain_it_is() {
    let mut collector = SecretCollector::new(&games::builtin());
    for value in ["otter", "4711", "p&ss word"] {
        collector.add_value(value);
    }
    let encoded = to_base64(b"got p&ss word");
    let after = collector.finish().scrub_text(&format!("otter, 4711, p%26ss+word, {encoded}"));
    assert!(["otter", "4711", "word", &encoded].iter().all(|value| !after.contains(value)), "{after}");
}

/// The ways to give a value a name, which also serve to put one text within another.
const CONTAINERS: usize = 11;

fn contain(way: usize, name: &str, value: &str) -> String {
    match way {
        0 => json!({"page": 1, name: value}).to_string(),
        1 => json!([{"Value": value, "Key": name}]).to_string(),
        2 => percent(&json!({name: value}).to_string()),
        3 => to_base64(json!({name: value}).to_string().as_bytes()),
        4 => format!("page=1&{name}={}", percent(value)),
        5 => format!("https://site.test/a?{name}={}&page=1", percent(value)),
        6 => format!("<a><{name}>{}</{name}></a>", escape_xml(value)),
        7 => format!("<a {name}=\"{}\"/>", escape_xml(value)),
        8 => format!("<member><value><string>{}</string></value><name>{name}</name></member>", escape_xml(value)),
        9 => format!("--b{0}\r\nContent-Disposition: form-data; name={name}\r\n\r\n{value}\r\n--b{0}--", value.len()),
        _ => format!("got {} back", json!({name: value})),
    }
}

/// The inverse of [`contain`], which shares no code with the scrubber's parsers.
fn extract(way: usize, name: &str, text: &str) -> Option<String> {
    let field = |json: &str, pointer: &str| {
        Some(serde_json::from_str::<Value>(json).ok()?.pointer(pointer)?.as_str()?.to_owned())
    };
    let pointer = format!("/{name}");
    let parameter = |form: &str| {
        form_urlencoded::parse(form.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into())
    };
    let between = |start: &str, end: &str| Some(text.split_once(start)?.1.rsplit_once(end)?.0);
    let unescape = |xml: &str| {
        let entities =
            [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&apos;", "'"), ("&#13;", "\r"), ("&amp;", "&")];
        entities.iter().fold(xml.to_owned(), |xml, (entity, plain)| xml.replace(entity, plain))
    };
    match way {
        0 => field(text, &pointer),
        1 => field(text, "/0/Value"),
        2 => field(&form_urlencoded::parse(text.as_bytes()).next()?.0, &pointer),
        3 => field(str::from_utf8(&from_base64(text.as_bytes()).ok()?).ok()?, &pointer),
        4 => parameter(text),
        5 => parameter(text.split_once('?')?.1),
        6 => between(&format!("<{name}>"), &format!("</{name}>")).map(unescape),
        7 => between("=\"", "\"").map(unescape),
        8 => between("<string>", "</string>").map(unescape),
        9 => between("\r\n\r\n", "\r\n--").map(Into::into),
        _ => field(between("got ", " back")?, &pointer),
    }
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 1024, ..seeded() })]

    #[test]
    fn a_secret_planted_in_nested_encodings_is_replaced_and_they_still_parse(
        ways in proptest::collection::vec(0..CONTAINERS, 1..6),
        key in "password|Token|api_key|signed_request|SESSION_ID",
        start in "[a-z][-a-z(),;&=<>\"' %+/é]{0,6}",
    ) {
        let name_at = |depth| if depth == 0 { key.as_str() } else { "inner" };
        let mut text = format!("{start}{SECRET}");
        for (depth, &way) in ways.iter().enumerate() {
            text = contain(way, name_at(depth), &text);
        }
        let mut after = ordinary(json!({"sent": text}))["sent"].as_str().unwrap().to_owned();
        for (depth, &way) in ways.iter().enumerate().rev() {
            let inner = extract(way, name_at(depth), &after);
            prop_assert!(inner.is_some(), "{after} is no longer of way {way}");
            after = inner.unwrap();
        }
        prop_assert!(!after.is_empty() && !after.contains(SECRET), "{after}");
    }

    #[test]
    fn nested_encodings_without_a_secret_are_untouched(
        ways in proptest::collection::vec(0..CONTAINERS, 1..6),
        value in "[a-z][-a-z(),;&=<> +/é]{0,12}",
    ) {
        let text = ways.iter().fold(format!("x{value}"), |text, &way| contain(way, "inner", &text));
        prop_assert_eq!(ordinary(json!({"sent": text})), json!({"sent": text}));
    }

    #[test]
    fn any_mix_of_formats_is_safe_to_parse(
        text in "(<a|</a>|<value>|</value>|<name>pin</name>|<key>|/>|http://|--B\r\n|Content-A: b\r\n|\r\n|--B--|%7B|%3D|%83|pin|token|4711|[>=&?#/@;,( \"進]){0,20}",
    ) {
        let after = scrubbed(request("http://site.test/", &[("Referer", &text)], &json!({&text: text})));
        prop_assert!(Json::parse(after.to_json().to_string()).is_ok());
    }
}
