//! A game's lists cover all traffic with its servers, and no other.

use super::*;

fn with_profile(text: &str) -> Games {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("profile.toml");
    std::fs::write(&path, text).unwrap();
    games::load(&[path.to_str().unwrap().into()], &games::Keys::default()).unwrap()
}

const PROFILE: &str = r#"
    name = "skyfall"
    hosts = ["*.game.test"]
    [response]
    layers = ["json"]
    [secrets]
    names = ["hero"]
    ids = ["header:X-Hero"]
    details = ["chat/*:text"]
    drop = ["billing/*"]
    [request]
    layers = ["json"]
"#;

#[test]
fn a_profile_covers_plain_traffic_with_its_hosts_only() {
    let calls = |host: &str, hero: &str| {
        let body = json!({"hero": hero, "text": "hi"});
        ["chat/send", "billing/pay"]
            .map(|path| request(&format!("http://{host}/v1/{path}"), &[("X-Hero", "77")], &body))
    };
    let others = calls("other.test", "Paladin");
    let (after, _) = scrub_all(&with_profile(PROFILE), [calls("api.game.test", "Wexcombe"), others.clone()].concat());
    assert_eq!(after[0].node().value(), json!({"hero": "Player1", "text": "Text1"}));
    assert_ne!(after[0].header("X-Hero"), Some("77"));
    assert_eq!(after[1].body, Body::None);
    assert_eq!(after[2..], others);
}

#[test]
fn a_message_whose_name_is_in_its_undecoded_body_may_be_one_to_drop() {
    let games = with_profile(&format!("{PROFILE}name = [\"call\"]"));
    let (after, _) = scrub_all(&games, vec![request("http://api.game.test/", &[], &json!({"call": "billing/pay"}))]);
    assert_eq!(after[0].body, Body::None);
}

#[test]
fn no_games_lists_touch_another_games_data() {
    let body = json!({"bid": 2500, "campaign_stage": 12, "room_id": 4, "sender": "shop", "order_id": 9000});
    let record = request("http://other.test/a", &[("PARAM", "fast"), ("Keychain", "gold")], &body);
    assert_eq!(scrubbed(record.clone()), record);
}

#[test]
fn a_private_server_is_covered_by_its_port_and_its_sockets_by_their_connection() {
    let body = json!({"bid": 2500});
    let call = Record { protocol: API, ..request("http://127.0.0.1:5148/load/index", &[], &json!({})) };
    let on_socket = |protocol, conn| Record { conn, host: "127.0.0.1".into(), ..message(protocol, "a", &body) };
    let records = vec![
        request("http://127.0.0.1:5148/news", &[], &body),
        request("http://127.0.0.1:3001/socket.io/", &[("BattleId", "2500")], &body),
        on_socket(Protocol::SOCKETIO, 7),
        request("http://127.0.0.1:8000/auction", &[], &body),
        on_socket(Protocol::SOCKETIO, 8),
        on_socket(NODE, 7),
        call,
    ];
    let (after, _) = scrub_all(&games::builtin(), records);
    let is_scrubbed: Vec<bool> = after[..5].iter().map(|record| record.node().value() != body).collect();
    assert_eq!(is_scrubbed, [true, true, true, false, false]);
    assert_eq!(after[1].header("BattleId"), Some("1001"));
}

#[test]
fn a_server_that_is_known_late_asks_for_a_second_reading() {
    let mut collector = SecretCollector::new(&games::builtin());
    collector.collect(&request("http://localhost:5148/news", &[], &json!({"bid": 2500})));
    assert!(!collector.needs_second_pass());
    collector.collect(&Record { protocol: API, ..request("http://localhost:5148/a", &[], &json!({})) });
    assert!(collector.needs_second_pass());
}

#[test]
fn a_named_profile_empties_its_ciphertext_but_no_path_or_hash() {
    let game_data = json!({
        "url": "http://cdn.test/files/music/2d18ea5973365d0f865afd402334d679/pak/tune20240419114.pak",
        "sha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
    });
    // `{"note":"never learned from a key"}` under XOR with the letter k.
    let sealed = hex::encode(br#"{"note":"never learned from a key"}"#.map(|byte| byte ^ b'k'));
    let random = "ksAbwJeZPLOHMF3HdzO+ooFwSsOexYTuv/C725Ipys66iKk3gp5tMypglubQ5e8w";
    let games = with_profile(
        "name = 'p'\nrequest.layers = ['hex', { layer = 'xor', key = 'text:k' }, 'json']\nresponse.layers = ['text']",
    );
    let body = json!({"data": game_data, "sealed": sealed, "random": random});
    let (after, _) = scrub_all(&games, vec![request("http://site.test/a", &[], &body)]);
    assert_eq!(after[0].node().value(), json!({"data": game_data, "sealed": "", "random": ""}));
}

#[test]
fn a_pattern_names_a_position_in_any_list_of_values() {
    let games = with_profile(
        "name = 'p'\nrequest.layers = ['json']\nresponse.layers = ['json']\nsecrets.names = ['1.1', 'rows.0', '11']",
    );
    let body = |[a, b, c, d]: [&str; 4]| json!(["", ["7", a], {"rows": [[b, "x"], [c, "y"]], "other": ["k", "l"]}, 3, 4, 5, 6, 7, 8, 9, 10, d]);
    let sent = request("http://127.0.0.1/a", &[], &body(["Wexcombe", "Quillon", "Harrowby", "Tansley"]));
    let (after, _) = scrub_all(&games, vec![sent]);
    assert_eq!(after[0].node().value(), body(["Player1", "Player2", "Player3", "Player4"]));
}
