//! Supercell and users' profiles, between a client and a server that share no code with the decoders.

use std::{
    fs,
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    time::Duration,
};

use blake2::{Blake2b, Digest, digest::consts::U24};
use crypto_box::{PublicKey, SalsaBox, SecretKey, aead::Aead};
use crypto_secretbox::{KeyInit as _, XSalsa20Poly1305};
use rc4::{KeyInit as _, Rc4, StreamCipher};
use serde_json::{Value, json};

use crate::support::{Running, Tap};

const TOKEN: &str = "k3jd8w0qmz71hxv5ap2c9r6tyb4nfg8e1ul0s7oi";
const ACCOUNT: i64 = 73_014_448_211;

/// The two ends of one connection through a route.
struct Ends {
    client: TcpStream,
    server: TcpStream,
    proxy: Running,
}

impl Ends {
    fn new(tap: &Tap, scheme: &str, arguments: &[&str]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let route = format!("127.0.0.1:0={scheme}://{}", listener.local_addr().unwrap());
        let proxy = tap.start(&[&["capture", "--quiet", "--route", &route], arguments].concat());
        let (client, server) = (TcpStream::connect(proxy.address).unwrap(), listener.accept().unwrap().0);
        for end in [&client, &server] {
            end.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
            end.set_nodelay(true).unwrap();
        }
        Self { client, server, proxy }
    }

    /// Sends in small writes, and gives as many bytes from the other end.
    fn send(&mut self, is_up: bool, bytes: &[u8]) -> Vec<u8> {
        let (from, to) =
            if is_up { (&mut self.client, &mut self.server) } else { (&mut self.server, &mut self.client) };
        bytes.chunks(5).for_each(|piece| from.write_all(piece).unwrap());
        let mut arrived = vec![0; bytes.len()];
        to.read_exact(&mut arrived).unwrap();
        arrived
    }

    /// Gives the payload as it arrived.
    fn frame(&mut self, id: u16, payload: &[u8]) -> Vec<u8> {
        let sent = [&id.to_be_bytes(), &(payload.len() as u32).to_be_bytes()[1..], &[0, 0], payload].concat();
        let mut arrived = self.send(id < 20000, &sent);
        assert_eq!(arrived[..7], sent[..7]);
        arrived.split_off(7)
    }

    fn exchange(&mut self, path: &str, request: &str, response: &str) {
        let body = |body: &str| format!("Content-Length: {}\r\n\r\n{body}", body.len());
        self.send(true, format!("POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{}", body(request)).as_bytes());
        self.send(false, format!("HTTP/1.1 200 OK\r\n{}", body(response)).as_bytes());
    }

    fn stop(mut self) -> String {
        self.client.shutdown(Shutdown::Write).unwrap();
        assert_eq!(self.server.read(&mut [0]).unwrap(), 0);
        drop(self.server);
        assert_eq!(self.client.read(&mut [0]).unwrap(), 0);
        self.proxy.stop()
    }
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat()
}

/// With a seed of 1.
fn login() -> Vec<u8> {
    let (empty, version) = (|count: usize| vec![0; 4 * count], [7_u32, 0, 65].map(u32::to_be_bytes).concat());
    let device = [empty(4), string("Tab"), empty(4), vec![1], empty(3), vec![0], empty(1)].concat();
    [&ACCOUNT.to_be_bytes()[..], &string(TOKEN), &version, &device, &[0, 0, 0, 1]].concat()
}

fn login_ok() -> Vec<u8> {
    [&ACCOUNT.to_be_bytes()[..], &ACCOUNT.to_be_bytes(), &string(TOKEN)].concat()
}

fn rc4(nonce: &[u8]) -> impl FnMut(&[u8]) -> Vec<u8> + use<> {
    let mut key = [b"fhsd6f86f67rt8fw78fw789we78r9789wer6re", nonce].concat();
    let mut stream = Rc4::new_from_slice(&key).unwrap();
    stream.apply_keystream(&mut key);
    move |plain| {
        let mut bytes = plain.to_vec();
        stream.apply_keystream(&mut bytes);
        bytes
    }
}

fn payload(record: &Value) -> Vec<u8> {
    base64_simd::STANDARD.decode_to_vec(record["body"]["payload"]["$bin"].as_str().unwrap()).unwrap()
}

fn names(records: &[Value]) -> Vec<&str> {
    records.iter().map(|record| record["name"].as_str().unwrap()).collect()
}

fn play_rc4(ends: &mut Ends) {
    ends.frame(10101, &rc4(b"nonce")(&login()));
    ends.frame(20000, &rc4(b"nonce")(&[0, 0, 0, 8, 0, 0, 0, 0, 0, 0, 0, 0]));
    // What xorshift draws from a seed of 1.
    let nonce = hex::decode("210122e706c9f84c").unwrap();
    let (mut up, mut down) = (rc4(&nonce), rc4(&nonce));
    ends.frame(20104, &down(&login_ok()));
    ends.frame(10108, &[]);
    ends.frame(19999, &up(&string("meet me at dawn")));
    ends.frame(14102, &up(&[0, 0, 0, 9, 0, 0, 0, 8, 0, 0, 0, 0, 0xff]));
    ends.frame(20103, &down(&[0, 0, 0, 10]));
}

#[test]
fn an_rc4_session_is_told_by_its_login() {
    let tap = Tap::new();
    let mut ends = Ends::new(&tap, "tcp", &[]);
    play_rc4(&mut ends);
    let unfinished = b"\x37\x16\xff\xff\xff\0\0and no more";
    ends.send(true, unfinished);
    ends.stop();

    let records = tap.search("protocol:supercell");
    let expected = ["Login", "SetEncryption", "LoginOk", "KeepAlive", "19999", "EndClientTurn", "LoginFailed"];
    assert_eq!(names(&records)[..7], expected);
    assert_eq!([payload(&records[0]), payload(&records[4])], [login(), string("meet me at dawn")]);
    assert_eq!(records[2]["body"]["fields"], json!({"account_id": ACCOUNT, "home_id": ACCOUNT, "token": TOKEN}));
    assert_eq!(records[5]["body"]["trailing"], json!({"$bin": "/w=="}));
    assert_eq!(tap.search("is:failed")[0]["failure"], "10 maintenance");
    assert!(records[7]["notes"].to_string().contains("promises 16777215 bytes, and 11 came"));
    assert_eq!(tap.exits(0, &["show", "--raw", &records[7]["id"].to_string()]).stdout, unfinished);
    tap.run(&["redecode"]);
    assert_eq!(tap.search("protocol:supercell"), records);
}

#[test]
fn a_message_that_tells_of_a_failure_is_not_said_to_have_failed() {
    let tap = Tap::new();
    let mut ends = Ends::new(&tap, "tcp", &["--name", "s"]);
    play_rc4(&mut ends);
    ends.frame(24103, &[]);
    ends.stop();
    let findings = tap.json(&["check", "s"]);
    let messages: Vec<_> = findings.iter().map(|finding| &finding["message"]).collect();
    assert_eq!(messages, ["the server reports LoginFailed: 10 maintenance", "the server reports AttackHomeFailed"]);
}

#[test]
fn another_protocol_is_recorded_as_bytes_even_if_its_server_speaks_first() {
    let tap = Tap::new();
    let mut ends = Ends::new(&tap, "tcp", &[]);
    assert_eq!([ends.send(false, b"220\r\n"), ends.send(true, b"'u\0\0\0")], [b"220\r\n", b"'u\0\0\0"]);
    ends.stop();
    let records = tap.search("protocol:tcp");
    assert_eq!((records.len(), &records[0]["body"]), (2, &json!("220\r\n")));
}

/// Logs in with the public key that the client trusts, at a server that has `server`.
fn play_nacl(ends: &mut Ends, trusted: &PublicKey, server: &SecretKey) {
    let digest = |parts: &[&[u8]]| crypto_box::Nonce::from(<[u8; 24]>::from(Blake2b::<U24>::digest(parts.concat())));
    let (client, up, down, key) = (SecretKey::from([1; 32]), [0xff; 24], [3; 24], [4; 32]);
    let (mine, asked, answer) =
        (client.public_key(), [&[2; 24], &up, &login()[..]].concat(), [&down, &key[..], &login_ok()].concat());
    ends.frame(10100, &[0; 32]);
    ends.frame(20100, &[&[0, 0, 0, 24][..], &[2; 24]].concat());

    let clients_box = SalsaBox::new(trusted, &client);
    let sealed = clients_box.encrypt(&digest(&[mine.as_bytes(), trusted.as_bytes()]), &asked[..]).unwrap();
    let arrived = ends.frame(10101, &[mine.as_bytes(), &sealed[..]].concat());
    let (peer, sealed) = arrived.split_at(32);
    let (servers_box, own) = (SalsaBox::new(&PublicKey::from_slice(peer).unwrap(), server), server.public_key());
    assert_eq!(servers_box.decrypt(&digest(&[peer, own.as_bytes()]), sealed).unwrap(), asked);

    let arrived = ends.frame(20104, &servers_box.encrypt(&digest(&[&up, peer, own.as_bytes()]), &answer[..]).unwrap());
    assert_eq!(
        clients_box.decrypt(&digest(&[&up, mine.as_bytes(), trusted.as_bytes()]), &arrived[..]).unwrap(),
        answer
    );

    // The client's nonce overflows in every byte.
    for (id, first, plain) in [(10108, 1, &b""[..]), (14101, 3, b"home")] {
        let mut nonce = [0; 24];
        nonce[0] = first;
        let sealed = XSalsa20Poly1305::new(&key.into()).encrypt(&nonce.into(), plain).unwrap();
        assert_eq!(ends.frame(id, &sealed), sealed);
    }
}

#[track_caller]
fn assert_nacl_is_read(tap: &Tap) {
    let payloads: Vec<Vec<u8>> = tap.search("protocol:supercell").iter().map(payload).collect();
    assert_eq!(payloads[2..], [login(), login_ok(), Vec::new(), b"home".to_vec()]);
}

#[test]
fn nacl_opens_later_with_a_key_from_a_file_and_stays_open() {
    let (tap, server) = (Tap::new(), SecretKey::from([7; 32]));
    let mut ends = Ends::new(&tap, "tcp", &[]);
    play_nacl(&mut ends, &server.public_key(), &server);
    ends.stop();
    assert_eq!(names(&tap.search("is:undecoded")), ["Login", "LoginOk", "KeepAlive", "GoHome"]);
    assert!(tap.search("name:GoHome")[0]["notes"].to_string().contains("supercell.server_secret"));

    fs::write(tap.path("keys"), format!("\u{feff}# ours\r\n\r\nSupercell.Server_Secret = {}\r\n", "07".repeat(32)))
        .unwrap();
    tap.run(&["redecode", "--key-file", "keys"]);
    assert_nacl_is_read(&tap);
    tap.run(&["redecode"]);
    tap.run(&["redecode", "--key", &format!("supercell.server_secret={}", "09".repeat(32))]);
    assert_nacl_is_read(&tap);

    let (other, kept) = (Tap::new(), tap.path("kept"));
    tap.run(&["export", "--format", "fixtures", "--out", "kept", "--keep-secrets"]);
    other.run(&["import", kept.to_str().unwrap()]);
    let wire = |tap: &Tap| tap.exits(0, &["show", &tap.search("name:GoHome")[0]["id"].to_string(), "--raw"]).stdout;
    assert_eq!((wire(&other), wire(&tap).len()), (wire(&tap), 7 + 16 + 4));

    tap.run(&["export", "--format", "fixtures", "--out", "fixtures"]);
    tap.run(&["import", "fixtures", "--name", "scrubbed"]);
    for name in ["name:Login", "name:LoginOk"] {
        let [real, scrubbed] = &tap.search(name)[..] else { panic!("{name} is not in both") };
        let token = real["body"]["fields"]["token"].as_str().unwrap();
        assert!(!scrubbed.to_string().contains(token) && !String::from_utf8_lossy(&payload(scrubbed)).contains(token));
        assert_eq!(tap.run(&["show", &scrubbed["id"].to_string(), "--raw"]), "");
    }

    fs::write(tap.path("keys"), "\n0707070707\n").unwrap();
    let error = tap.error(&["redecode", "--key-file", "keys"]);
    assert!(error.contains("keys, line 2") && !error.contains("0707"), "{error}");
}

#[test]
fn the_relay_joins_a_client_and_a_server_with_different_keys() {
    let (tap, ours, theirs) = (Tap::new(), SecretKey::from([7; 32]), SecretKey::from([8; 32]));
    let secret = format!("supercell.server_secret={}", hex::encode(ours.to_bytes()));
    let upstream = format!("supercell.upstream_public={}", hex::encode(theirs.public_key()));
    let mut ends = Ends::new(&tap, "tcp", &["--key", &secret, "--key", &upstream]);
    play_nacl(&mut ends, &ours.public_key(), &theirs);
    let said = ends.stop() + &tap.run(&["search", "--json"]);
    assert_nacl_is_read(&tap);
    assert_eq!(tap.search("name:relay").len(), 2);
    assert!(!said.contains("07070707"));
}

const PROFILE: &str = r#"
name = "Skyfall"
paths = ["/v2/*"]
aes = { key = "text:0123456789abcdef", iv = "text:fedcba9876543210" }
request = { layers = ["hex", "json"], name = ["cmd"], summary = ["item"] }
response = { layers = ["hex", "aes", "json"] }
failure = [{ field = "a", is = [1] }]
secrets = { ids = ["hero"] }
"#;

/// `{"a":1}`, from `openssl enc -aes-128-cbc`.
const SEALED: &str = "9d5688b6f68336e76bd62aaf309ecfbb";

fn capture_with_profile() -> Tap {
    let tap = Tap::new();
    fs::write(tap.path("sky.toml"), PROFILE).unwrap();
    let mut ends = Ends::new(&tap, "http", &["--profile", "sky.toml", "--name", "s"]);
    ends.exchange("/v2/call", &hex::encode(r#"{"cmd":"buy","item":"lantern","hero":"h-5550123"}"#), SEALED);
    ends.stop();
    tap
}

#[test]
fn a_store_knows_a_users_profile_but_not_its_key() {
    let tap = capture_with_profile();
    let records = tap.search("protocol:skyfall");
    assert_eq!((names(&records), &records[1]["body"]), (vec!["buy"; 2], &json!({"a": 1})));
    assert_eq!(tap.search("is:failed kind:response").len(), 1);
    fs::remove_file(tap.path("sky.toml")).unwrap();
    assert!(tap.run(&["search", "kind:request"]).trim_end().ends_with("lantern"));
    assert!(!fs::read_to_string(tap.path("store/profiles/skyfall.toml")).unwrap().contains("0123456789abcdef"));

    tap.run(&["redecode"]);
    assert_eq!(tap.search(""), records);
    fs::remove_dir_all(tap.path("store/profiles")).unwrap();
    assert!(String::from_utf8(tap.exits(0, &["redecode"]).stderr).unwrap().contains("2 left as decoded before"));
    assert_eq!(tap.search(""), records);
}

#[test]
fn decode_shows_each_layer_of_a_profile_as_far_as_it_gets() {
    let tap = Tap::new();
    fs::write(tap.path("sky.toml"), PROFILE).unwrap();
    fs::write(tap.path("pasted"), format!("{SEALED}\r\n")).unwrap();
    let arguments = ["decode", "pasted", "--profile", "sky.toml"];
    assert_eq!(tap.json(&arguments), [json!({"layers": ["hex", "AES", "JSON"], "body": {"a": 1}})]);
    assert!(!String::from_utf8(tap.exits(0, &arguments).stderr).unwrap().contains("0123456789abcdef"));

    let error = tap.error(&[&arguments[..], &["--key", "skyfall.iv=text:0edcba9876543210"]].concat());
    assert!(
        error.starts_with("hex") && error.contains("\nAES") && error.contains("(as a response; as a request, JSON"),
        "{error}"
    );
    fs::write(tap.path("sky.toml"), PROFILE.replace("\"aes\",", "\"ase\",")).unwrap();
    assert!(tap.error(&arguments).contains("sky.toml, line 6: there is no layer \"ase\"; did you mean aes?"));
}

#[test]
fn scrubbed_supercell_frames_are_still_one_rc4_stream() {
    let tap = Tap::new();
    let mut ends = Ends::new(&tap, "tcp", &[]);
    play_rc4(&mut ends);
    ends.stop();
    tap.run(&["export", "--format", "fixtures", "--out", "fixtures"]);
    tap.run(&["import", "fixtures", "--name", "again"]);
    // From the wire bytes alone.
    tap.run(&["redecode", "--session", "again"]);
    let records = tap.json(&["search", "--session", "again"]);
    let (asked, answered) = (&records[0]["body"]["fields"], &records[2]["body"]["fields"]);
    assert_eq!((&asked["token"], &asked["account_id"]), (&answered["token"], &answered["home_id"]));
    assert_eq!((asked["token"].as_str().unwrap().len(), &records[5]["body"]["fields"]["tick"]), (40, &json!(9)));
    let payloads: Vec<u8> = records.iter().flat_map(payload).collect();
    for secret in [TOKEN.as_bytes(), &ACCOUNT.to_be_bytes(), b"dawn", b"Tab"] {
        assert!(memchr::memmem::find(&payloads, secret).is_none(), "{}", secret.escape_ascii());
    }
}

#[test]
fn a_profiles_secrets_are_scrubbed_without_naming_it_again() {
    let tap = capture_with_profile();
    tap.run(&["export", "--format", "ndjson", "--out", "out.ndjson"]);
    let exported = fs::read_to_string(tap.path("out.ndjson")).unwrap();
    assert!(exported.contains("lantern") && !exported.contains("5550123"), "{exported}");
}

#[test]
fn a_profile_is_served_and_verified_from_scrubbed_fixtures() {
    let tap = capture_with_profile();
    tap.run(&["export", "--format", "fixtures", "--out", "fixtures", "--profile", "sky.toml"]);
    let server = tap.start(&["serve", "fixtures", "--listen", "127.0.0.1:0", "--profile", "sky.toml"]);
    let request = hex::encode(r#"{"cmd":"buy","item":"lantern","hero":"h-1"}"#);
    let mut client = TcpStream::connect(server.address).unwrap();
    let head = "POST /v2/call HTTP/1.1\r\nHost: h\r\nConnection: close\r\nContent-Length";
    write!(client, "{head}: {}\r\n\r\n{request}", request.len()).unwrap();
    assert!(std::io::read_to_string(client).unwrap().ends_with(SEALED));
    tap.run(&["verify", "s", "--profile", "sky.toml", "--target", &format!("http://{}/", server.address)]);
}

#[test]
fn a_profile_over_websocket_replays_from_bodies_alone_and_only_with_the_profile() {
    let (tap, elsewhere) = (Tap::new(), Tap::new());
    fs::write(tap.path("sky.toml"), PROFILE.replace(r#"["hex", "aes""#, r#"["aes""#)).unwrap();
    let mut ends = Ends::new(&tap, "http", &["--profile", "sky.toml", "--name", "s"]);
    let (upgrade, asked) = ("Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n", hex::encode(r#"{"cmd":"buy"}"#));
    ends.send(true, format!("GET /v2/live HTTP/1.1\r\nHost: 127.0.0.1\r\n{upgrade}").as_bytes());
    ends.send(false, format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}").as_bytes());
    ends.send(true, &[&[0x81, 0x80 | asked.len() as u8, 0, 0, 0, 0], asked.as_bytes()].concat());
    ends.send(false, &[&[0x82, 16], &hex::decode(SEALED).unwrap()[..]].concat());
    ends.stop();
    tap.run(&["export", "--format", "ndjson", "--out", "s.ndjson"]);

    let server = tap.start(&["serve", "s.ndjson", "--listen", "127.0.0.1:0", "--profile", "sky.toml"]);
    let (target, file) = (format!("http://{}/", server.address), tap.path("s.ndjson"));
    for source in ["s", "s.ndjson"] {
        let steps = tap.run(&["verify", source, "--target", &target, "--profile", "sky.toml"]);
        assert!(steps.contains("emit buy") && steps.contains("push"), "{steps}");
    }
    for (tap, source) in [(&tap, "s"), (&elsewhere, file.to_str().unwrap())] {
        assert!(tap.error(&["verify", source, "--target", &target]).contains("give that --profile again"));
    }
}

#[test]
fn a_rule_finds_a_profiles_response_by_its_requests_name_and_verify_tells_the_result() {
    let tap = capture_with_profile();
    let mut ends =
        Ends::new(&tap, "http", &["--profile", "sky.toml", "--name", "ruled", "--rule", "name:buy dir:down => .a = 2"]);
    ends.exchange("/v2/call", &hex::encode(r#"{"cmd":"buy","item":"lantern"}"#), SEALED);
    ends.stop();
    assert_eq!(tap.search("is:edited")[0]["delivered"], json!({"a": 2}));

    let fine = tap.run(&["search", "--session", "s", "--json"]).replace(r#"{"a":1}"#, r#"{"a":2}"#);
    fs::write(tap.path("fine.ndjson"), fine.replace(r#""failure":"1","#, "")).unwrap();
    let server = tap.start(&["serve", "s", "--listen", "127.0.0.1:0", "--profile", "sky.toml"]);
    let target = format!("http://{}/", server.address);
    let findings = tap.json(&["verify", "fine.ndjson", "--target", &target, "--profile", "sky.toml"]);
    assert_eq!(findings[0]["message"], "the buy response has the result 1 where the recording has success");
}

#[test]
fn a_profile_is_verified_at_a_target_that_it_does_not_list() {
    let tap = capture_with_profile();
    let moved = tap.run(&["search", "--json"]).replace("/v2/call", "/staging/v2/call");
    fs::write(tap.path("moved.ndjson"), moved).unwrap();
    fs::write(tap.path("moved.toml"), PROFILE.replace("/v2/*", "/staging/*")).unwrap();
    let server = tap.start(&["serve", "moved.ndjson", "--listen", "127.0.0.1:0", "--profile", "moved.toml"]);
    tap.run(&["verify", "s", "--profile", "sky.toml", "--target", &format!("http://{}/staging/", server.address)]);
}
