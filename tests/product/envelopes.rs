//! A game with an RSA login, a key for each player and signatures both ways, from its recording to its replay.

use std::{
    fs,
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    time::Duration,
};

use aws_lc_rs::{hmac, signature};
use serde_json::{Value, json};
use shadowtap::decode::layers::{aes, from_base64};

use crate::support::{Running, Tap};

const PROFILE: [&str; 4] = ["--profile", "vault.toml", "--key", "vault.server=file:test-server.pem"];
const HAR: &str = include_str!("../data/envelopes/two-players.har");

fn with_profile<'a>(arguments: &[&'a str]) -> Vec<&'a str> {
    [arguments, &PROFILE].concat()
}

/// Imports a recording as the session `s`.
fn imported(har: &str) -> Tap {
    let tap = Tap::new();
    fs::write(tap.path("vault.toml"), include_str!("../data/envelopes/vault.toml")).unwrap();
    fs::write(tap.path("test-server.pem"), include_str!("../data/envelopes/test-server.pem")).unwrap();
    fs::write(tap.path("game.har"), har).unwrap();
    tap.run(&with_profile(&["import", "game.har", "--name", "s"]));
    tap
}

fn entry(position: usize) -> Value {
    serde_json::from_str::<Value>(HAR).unwrap()["log"]["entries"][position].take()
}

fn bytes(base64: &Value) -> Vec<u8> {
    from_base64(base64.as_str().unwrap().as_bytes()).unwrap()
}

/// Returns the exchanges of a folder of fixtures, in order.
fn exchanges(tap: &Tap, folder: &str) -> Vec<Value> {
    let files = fs::read_dir(tap.path(folder).join("exchanges")).unwrap();
    let mut paths: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    paths.sort();
    paths.iter().map(|path| serde_json::from_slice(&fs::read(path).unwrap()).unwrap()).collect()
}

fn session_key(message: &Value) -> Vec<u8> {
    let key = message["wire"]["key"].as_str().unwrap();
    hex::decode(key.split('&').find_map(|pair| pair.strip_prefix("session_key:hex=")).unwrap()).unwrap()
}

fn decrypt(wire: &[u8], key: &[u8]) -> Vec<u8> {
    let (iv, ciphertext) = wire.split_first_chunk().unwrap();
    aes::decrypt(ciphertext, &key[..16], Some(iv)).unwrap()
}

fn serve(tap: &Tap, source: &str) -> Running {
    tap.start(&with_profile(&["serve", source, "--listen", "127.0.0.1:0", "--headless", "--quiet"]))
}

/// Sends a recorded request as it is, and returns the head and the body of the response.
fn call(address: SocketAddr, request: &Value) -> (String, Vec<u8>) {
    let body = bytes(&request["postData"]["text"]);
    let path = request["url"].as_str().unwrap().strip_prefix("http://vault.test").unwrap();
    let mut head = format!("POST {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n");
    for header in request["headers"].as_array().unwrap() {
        head += &format!("{}: {}\r\n", header["name"].as_str().unwrap(), header["value"].as_str().unwrap());
    }
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    stream.write_all(&[format!("{head}Content-Length: {}\r\n\r\n", body.len()).as_bytes(), &body].concat()).unwrap();
    let mut response = Vec::new();
    stream.read_to_end(&mut response).unwrap();
    let body = response.split_off(memchr::memmem::find(&response, b"\r\n\r\n").unwrap() + 4);
    (String::from_utf8(response).unwrap(), body)
}

#[test]
fn two_players_decode_and_only_a_wrong_signature_is_a_finding() {
    let tap = imported(HAR);
    let bodies: Vec<Value> = tap.search("name:/shop dir:up").iter().map(|record| record["body"].clone()).collect();
    assert_eq!(bodies, [0, 1, 2, 3].map(|number| json!({"buy": number})));
    tap.run(&["redecode"]);
    tap.run(&["check", "s"]);

    let signature = |position| entry(position)["response"]["headers"][0]["value"].as_str().unwrap().to_owned();
    let tap = imported(&HAR.replace(&signature(3), &signature(4)));
    let report = String::from_utf8(tap.exits(1, &["check", "s"]).stdout).unwrap();
    assert!(
        report.contains("wrong-signature") && report.contains("from the server: the one in the header X-Sign"),
        "{report}"
    );
}

#[test]
fn fixtures_have_stand_ins_for_the_keys_and_still_decrypt() {
    let tap = imported(HAR);
    tap.run(&with_profile(&["export", "--format", "fixtures", "--out", "real", "--keep-secrets"]));
    tap.run(&with_profile(&["export", "--format", "fixtures", "--out", "scrubbed"]));
    tap.run(&["export", "--format", "fixtures", "--out", "keyless"]);
    let real = exchanges(&tap, "real");
    let scrubbed = exchanges(&tap, "scrubbed");

    let secrets = [
        json!(hex::encode(session_key(&real[2]["request"]))),
        real[0]["request"]["body"]["mask"].clone(),
        real[0]["response"]["body"]["half"].clone(),
        entry(2)["request"]["headers"][1]["value"].clone(),
        entry(2)["response"]["headers"][0]["value"].clone(),
    ];
    let exported = json!([scrubbed, exchanges(&tap, "keyless")]).to_string();
    let stored_profile = fs::read_to_string(tap.path("store/profiles/vault.toml")).unwrap();
    assert!(
        secrets.iter().all(|secret| !exported.contains(secret.as_str().unwrap()))
            && !stored_profile.contains("sea-salt")
    );

    let request = &scrubbed[3]["request"];
    let key = session_key(request);
    let plaintext = decrypt(&bytes(&request["wire"]["base64"]), &key);
    assert_eq!(plaintext, br#"{"buy": 1}"#);
    let hmac_key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &key);
    let code = hmac::sign(&hmac_key, &[&plaintext[..], b"coarse-sea-salt"].concat());
    assert!(request["http"]["headers"].as_array().unwrap().contains(&json!(["X-Code", hex::encode(code)])));
    tap.run(&with_profile(&["check", "./scrubbed"]));
}

/// The two sides have different keys in their recordings, so each must take up the other's.
#[test]
fn verify_and_serve_take_up_each_others_keys() {
    let tap = imported(HAR);
    tap.run(&with_profile(&["export", "--format", "fixtures", "--out", "scrubbed"]));
    for (client, server) in [("./scrubbed", "s"), ("s", "./scrubbed")] {
        let server = serve(&tap, server);
        tap.run(&with_profile(&["verify", client, "--target", &format!("http://{}", server.address)]));
    }
}

#[test]
fn verify_sends_every_call_of_an_export_that_has_no_wire_bytes() {
    // With no bytes to try the keys on, only the calls of a single player can be tied to their login.
    let mut har: Value = serde_json::from_str(HAR).unwrap();
    har["log"]["entries"] = json!([entry(0), entry(2)]);
    let tap = imported(&har.to_string());
    tap.run(&with_profile(&["export", "--format", "ndjson", "--out", "bodies.ndjson", "--keep-secrets"]));
    let server = serve(&tap, "s");
    let target = format!("http://{}", server.address);
    let output = tap.exits(0, &with_profile(&["verify", "bodies.ndjson", "--target", &target]));
    let output = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.contains("no findings in 2 steps") && !output.contains("not checked"), "{output}");
}

#[test]
fn the_response_to_an_edited_request_is_signed_for_the_request_that_was_sent() {
    let tap = imported(HAR);
    tap.run(&with_profile(&["export", "--format", "fixtures", "--out", "real", "--keep-secrets"]));
    let key = session_key(&exchanges(&tap, "real")[2]["request"]);
    let server = serve(&tap, "s");
    let route = format!("127.0.0.1:0=http://{}", server.address);
    let proxy =
        tap.start(&with_profile(&["capture", "--quiet", "--route", &route, "--rule", "dir:up .buy=0 => .buy = 2"]));

    call(proxy.address, &entry(0)["request"]);
    let request = &entry(2)["request"];
    let (head, body) = call(proxy.address, request);
    let plaintext = decrypt(&body, &key);
    assert_eq!(plaintext, br#"{"gold": 98}"#);

    let signed = [&plaintext, request["headers"][1]["value"].as_str().unwrap().as_bytes()].concat();
    let found = head.lines().find_map(|line| line.strip_prefix("X-Sign: ")).unwrap();
    let public_key = include_bytes!("../data/envelopes/test-server-public.der");
    signature::UnparsedPublicKey::new(&signature::RSA_PKCS1_1024_8192_SHA1_FOR_LEGACY_USE_ONLY, public_key)
        .verify(&signed, &bytes(&json!(found)))
        .unwrap();
}

#[test]
fn decode_says_where_each_key_came_from_and_shows_none_of_the_users() {
    let tap = Tap::new();
    let profile = "name = 'p'\nkeys.secret = 'text:0123456789abcdef'\nresponse.layers = ['json']\n\
                   request.layers = ['base64', { layer = 'aes', key = 'secret', iv = \"header('X-Iv')\" }, 'json']";
    fs::write(tap.path("p.toml"), profile).unwrap();
    fs::write(tap.path("body"), "9WuQFl3NReqYAy2PjrgGPw==").unwrap();
    let arguments = ["decode", "body", "--profile", "p.toml", "-H", "X-Iv: AAAAAAAAAAAAAAAA"];

    let steps = String::from_utf8(tap.exits(0, &arguments).stderr).unwrap();
    assert!(steps.contains("key from secret") && steps.contains("IV from the header X-Iv"), "{steps}");
    assert!(!steps.contains("0123456789abcdef"));
    assert!(tap.error(&arguments[..4]).contains("the header X-Iv is missing"));
}

#[cfg(unix)]
#[test]
fn a_link_among_a_stores_profiles_is_not_followed() {
    let tap = imported(HAR);
    fs::write(tap.path("private"), "not a profile").unwrap();
    std::os::unix::fs::symlink(tap.path("private"), tap.path("store/profiles/linked.toml")).unwrap();
    assert_eq!(tap.search("name:/login").len(), 4);
}
