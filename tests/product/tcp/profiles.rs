//! Games that a profile's `[tcp]` describes.

use shadowtap::model::Dir;

use super::*;
use crate::import::packets;

/// The greeting gives the key. Both directions are RC4 from then on, and the length counts its own header.
const KEYED: &str = r#"
name = "keyed"

[tcp]
header = ["magic:bytes1", "length:u16be"]
adjust = -3
cipher = { layer = "rc4", key = "session_key", skip = 16 }
prefix = ["type:u8", "sequence:varint"]
pair = ["sequence"]
names = { 0 = "Hello", 1 = "Say", 2 = "Said" }

[request]
layers = ["json"]
name = ["type"]

[response]
layers = ["json"]
name = ["type"]
remember = { session_key = "field('payload.key')" }
"#;

/// One end of a connection of [`KEYED`].
struct Peer {
    stream: TcpStream,
    key: String,
    /// For sending, and for receiving.
    keystreams: Option<[Rc4; 2]>,
}

impl Peer {
    fn new(stream: TcpStream) -> Self {
        Self { stream, key: String::new(), keystreams: None }
    }

    fn join(address: SocketAddr) -> Self {
        let mut client = Self::new(connect(address));
        let (_, greeting) = client.receive().unwrap();
        client.use_key(greeting["key"].as_str().unwrap());
        client
    }

    fn use_key(&mut self, key: &str) {
        self.key = key.into();
        self.keystreams = Some([rc4(key.as_bytes(), 16), rc4(key.as_bytes(), 16)]);
    }

    fn frame(&mut self, kind: u8, sequence: u8, payload: &Value) -> Vec<u8> {
        let mut content = [&[kind, sequence], payload.to_string().as_bytes()].concat();
        if let Some([sending, _]) = &mut self.keystreams {
            sending.apply_keystream(&mut content);
        }
        [&[0xab][..], &(content.len() as u16 + 3).to_be_bytes(), &content].concat()
    }

    fn send(&mut self, kind: u8, sequence: u8, payload: &Value) -> io::Result<()> {
        let frame = self.frame(kind, sequence, payload);
        self.stream.write_all(&frame)
    }

    /// Returns the next frame's sequence number and payload.
    fn receive(&mut self) -> io::Result<(u8, Value)> {
        let header = read_bytes(&mut self.stream, 3)?;
        assert_eq!(header[0], 0xab);
        let mut content = read_bytes(&mut self.stream, usize::from(u16::from_be_bytes([header[1], header[2]])) - 3)?;
        if let Some([_, receiving]) = &mut self.keystreams {
            receiving.apply_keystream(&mut content);
        }
        Ok((content[1], serde_json::from_slice(&content[2..])?))
    }

    fn say(&mut self, sequence: u8, word: &str) -> Value {
        self.send(1, sequence, &json!({"word": word})).unwrap();
        self.receive().unwrap().1["echo"].clone()
    }
}

fn converse(stream: TcpStream, heard: &Heard) -> io::Result<()> {
    let mut peer = Peer::new(stream);
    let key = format!("{:032x}", rand::random::<u128>());
    peer.send(0, 0, &json!({"key": key}))?;
    peer.use_key(&key);
    loop {
        let (sequence, payload) = peer.receive()?;
        heard.add(payload["word"].as_str().unwrap().as_bytes());
        peer.send(2, sequence, &json!({"echo": payload["word"]}))?;
    }
}

#[test]
fn frames_are_named_and_paired_and_survive_edits_of_their_length_and_key() {
    let tap = Tap::new();
    let server = Server::start(converse);
    let rules = [
        ["--rule", r#"name:Hello => .payload.key = "another""#],
        ["--rule", r#"name:Say lantern => .payload.word = "bright lantern""#],
        ["--rule", "name:Say lost => drop"],
        profile(&tap, KEYED),
    ];
    let proxy = server.capture(&tap, &rules.concat());
    let mut client = Peer::join(proxy.address);
    client.send(1, 1, &json!({"word": "lost"})).unwrap();
    assert_eq!([client.say(2, "lantern"), client.say(3, "wick")], ["bright lantern", "wick"]);
    assert_eq!((client.key.as_str(), server.heard(2)), ("another", vec!["bright lantern".into(), "wick".into()]));
    proxy.stop();

    let records = tap.search("");
    assert_eq!(column(&records, "name"), json!(["Hello", "Say", "Say", "Said", "Say", "Said"]));
    assert_eq!(column(&records, "pair"), json!([null, null, 4, 3, 6, 5]));
    assert_eq!(records[5]["body"], json!({"magic": "ab", "type": 2, "sequence": 3, "payload": {"echo": "wick"}}));
    tap.run(&["redecode", "--profile", "game.toml"]);
    assert_eq!(tap.search(""), records);
}

#[test]
fn scrubbed_fixtures_hide_the_key_and_play_both_parts() {
    let tap = Tap::new();
    let chosen = profile(&tap, KEYED);
    let proxy = Server::start(converse).capture(&tap, &chosen);
    let mut client = Peer::join(proxy.address);
    assert_eq!([client.say(1, "lantern"), client.say(2, "wick")], ["lantern", "wick"]);
    proxy.stop();

    tap.run(&["export", "--format", "fixtures", "--out", "fixtures"]);
    let file = fs::read_dir(tap.path("fixtures/connections")).unwrap().next().unwrap().unwrap().path();
    let text = fs::read_to_string(&file).unwrap();
    let steps = serde_json::from_str::<Value>(&text).unwrap()["steps"].clone();
    let wire =
        |step: usize| base64_simd::STANDARD.decode_to_vec(steps[step]["wire"]["base64"].as_str().unwrap()).unwrap();
    assert!(!text.contains(&client.key));
    client.use_key(steps[0]["body"]["payload"]["key"].as_str().unwrap());
    let frames = [client.frame(1, 1, &json!({"word": "lantern"})), client.frame(1, 2, &json!({"word": "wick"}))];
    assert_eq!([wire(1), wire(3)], frames);

    // A body that is edited by hand wins over the wire bytes, and over those of all later frames.
    for word in ["lantern", "a longer lamp"] {
        fs::write(&file, text.replace("lantern", word)).unwrap();
        let fresh = Server::start(converse);
        tap.run(&[&["verify", "fixtures", "--target", &fresh.url()][..], &chosen].concat());
        assert_eq!(fresh.heard(2), [word, "wick"]);

        let served = tap.start(&[&["serve", "fixtures", "--quiet", "--listen", "127.0.0.1:0"][..], &chosen].concat());
        let mut client = Peer::join(served.address);
        assert_eq!([client.say(2, "wick"), client.say(1, word)], ["wick", word]);
    }
    assert!(tap.error(&["verify", "fixtures", "--target", "tcp://127.0.0.1:9"]).contains("give that --profile again"));
    tap.run(&["schema", "s", "--format", "markdown", "--out", "schema.md"]);
    assert!(fs::read_to_string(tap.path("schema.md")).unwrap().contains("echo"));
    tap.run(&["diff", "s", "s"]);
}

const LINES: &str = r#"
name = "lines"
tcp = { delimiter = "\r\n", down = { cipher = { layer = "xor", key = "0102" } } }
request = { layers = ["json"], name = ["do"] }
response = { layers = ["text"] }
"#;

#[test]
fn a_session_that_was_recorded_without_the_profile_is_decoded_later() {
    let tap = Tap::new();
    let server = Server::start(|stream, heard| Server::greet_and_listen(stream, b"ikn\r\nji\r\n", heard));
    let proxy = server.capture(&tap, &[]);
    let mut client = connect(proxy.address);
    read_bytes(&mut client, 9).unwrap();
    for (count, read) in [(2, "{\"do\":\"a\"}\r\n"), (3, "{\"do\":\"b\"}\r\n{\"do\""), (4, ":\"c\"}\r\n")] {
        client.write_all(read.as_bytes()).unwrap();
        eventually("the read", || (tap.search("").len() == count).then_some(()));
    }
    proxy.stop();

    let chosen = profile(&tap, LINES);
    for (folder, is_redecoded) in [("reads", false), ("redecoded", true)] {
        if is_redecoded {
            tap.run(&[&["redecode", "--session", "s"][..], &chosen].concat());
            let bodies = json!([["hio", "hh"], {"do": "a"}, [{"do": "b"}], [{"do": "c"}]]);
            assert_eq!(column(&tap.json(&["search", "--session", "s"]), "body"), bodies);
        }
        tap.run(&["export", "--session", "s", "--format", "fixtures", "--keep-secrets", "--out", folder]);
        tap.run(&[&["import", folder, "--name", folder][..], &chosen].concat());
        let bodies = json!(["hio", "hh", {"do": "a"}, {"do": "b"}, {"do": "c"}]);
        assert_eq!(column(&tap.json(&["search", "--session", folder]), "body"), bodies);
    }
}

#[test]
fn a_pcap_is_cut_into_frames_even_if_they_start_as_http_does() {
    let tap = Tap::new();
    let sent = [
        (0, Dir::Up, &b"NICK ada\r\nJOIN #harbour\r\n"[..]),
        (1, Dir::Down, b"ikn\r\n"),
        (0, Dir::Down, b"ikn\r\nji\r\n"),
        (1, Dir::Up, b"NICK bo\r\n"),
    ];
    let segments = packets::segments(sent.map(|(conn, dir, bytes)| (conn, dir, bytes.to_vec())), 3);
    fs::write(tap.path("in.pcap"), packets::pcap(&segments, packets::ETHERNET).concat()).unwrap();
    let text = LINES.replace(r#"["json"], name = ["do"]"#, r#"[{ layer = "split", separator = " " }], name = ["0"]"#);
    tap.run(&[&["import", "in.pcap"][..], &profile(&tap, &text)].concat());
    let bodies = json!([["NICK", "ada"], ["JOIN", "#harbour"], "hio", "hio", "hh", ["NICK", "bo"]]);
    assert_eq!(column(&tap.search("protocol:lines"), "body"), bodies);
}

#[test]
fn what_no_rule_can_change_goes_on_byte_for_byte() {
    let tap = Tap::new();
    let server = Server::start(|stream, heard| Server::greet_and_listen(stream, b"", heard));
    let rule = ["--rule", r#"dir:up => if .do == "ask" then .do = "\r\n" | @text else . end"#];
    let text = LINES.replace(r#"["json"], name = ["do"]"#, r#"["json"], or = ["text"]"#);
    let proxy = server.capture(&tap, &[rule, ["--rule", r#"plain => "a\r\nb""#], profile(&tap, &text)].concat());
    let sent = b"{ \"do\" : 1.0 }\r\n\r\n\xff\r\nplain\r\nunfinished\r";
    connect(proxy.address).write_all(sent).unwrap();
    assert_eq!(server.heard(1), [hex::encode(sent)]);
    proxy.stop();
    assert!(tap.search("plain")[0]["notes"].to_string().contains("the payload holds the delimiter"));
}

#[test]
fn a_recording_with_http_and_tcp_is_served_on_one_port_and_verified_in_two_runs() {
    let tap = Tap::new();
    let chosen = profile(&tap, KEYED);
    let web = Server::start(|mut stream, _| {
        while read_bytes(&mut stream, 1)? != b"!" {}
        stream.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 4\r\n\r\nnews")
    });
    let fetch_news = |address| {
        let mut client = connect(address);
        client.write_all(b"POST / HTTP/1.1\r\nHost: h\r\nConnection: close\r\nContent-Length: 1\r\n\r\n!").unwrap();
        assert!(io::read_to_string(client).unwrap().ends_with("news"));
    };
    let game = Server::start(converse);
    let web_url = format!("http://{}", web.address);
    let proxy = game.capture(&tap, &[["--route", &format!("127.0.0.1:0={web_url}")], chosen].concat());
    let web_route =
        eventually("the second route", || proxy.stderr().split("listening on ").nth(2)?.lines().next()?.parse().ok());
    fetch_news(web_route);
    assert_eq!(Peer::join(proxy.address).say(1, "lantern"), "lantern");
    proxy.stop();

    let served = tap.start(&[&["serve", "s", "--quiet", "--listen", "127.0.0.1:0"][..], &chosen].concat());
    fetch_news(served.address);
    let mut client = Peer::join(served.address);
    client.send(1, 1, &json!({"word": "lantern"})).unwrap();
    client.stream.shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!(client.receive().unwrap().1, json!({"echo": "lantern"}));

    for (target, skipped) in [(game.url(), "it is HTTP"), (web_url, "own TCP protocol")] {
        let steps = tap.run(&[&["verify", "s", "--target", &target][..], &chosen].concat());
        assert!(steps.contains(skipped) && steps.lines().any(|line| line.starts_with("ok")), "{steps}");
    }
    assert_eq!(game.heard(2), ["lantern"; 2]);
}

#[test]
fn the_keystream_goes_on_after_a_frame_that_is_too_large_to_edit() {
    let tap = Tap::new();
    let server = Server::start(|mut stream, heard| {
        let mut keystream = rc4(b"harbour", 0);
        loop {
            let length = u32::from_le_bytes(read_bytes(&mut stream, 4)?.try_into().unwrap());
            let mut payload = read_bytes(&mut stream, length as usize)?;
            keystream.apply_keystream(&mut payload);
            heard.add(&payload[payload.len().saturating_sub(8)..]);
        }
    });
    let text = r#"
        name = "large"
        tcp = { header = ["length:u32le"], cipher = { layer = "rc4", key = "text:harbour" } }
        request.layers = ["text"]
        response.layers = ["text"]"#;
    let proxy = server.capture(&tap, &[["--rule", r#"last => . + " one""#], profile(&tap, text)].concat());
    let mut client = connect(proxy.address);
    let mut keystream = rc4(b"harbour", 0);
    for (count, mut payload) in (1..).zip([b"first".to_vec(), vec![b'a'; 17 << 20], b"last".to_vec()]) {
        keystream.apply_keystream(&mut payload);
        client.write_all(&[&(payload.len() as u32).to_le_bytes(), &payload[..]].concat()).unwrap();
        server.heard(count);
    }
    assert_eq!(server.heard(3), ["first", "aaaaaaaa", "last one"]);
    proxy.stop();
    assert!(tap.search("is:undecoded")[0]["notes"].to_string().contains("the limit on editing is 16 MiB"));
}

#[test]
fn a_mistake_in_the_table_is_reported_with_its_line() {
    let tap = Tap::new();
    for (right, wrong, expected) in [
        ("length:u16be", "length:u16", "line 5: u16 needs a byte order"),
        ("length:u16be", "size:u16be", "line 5: a header needs a length"),
        ("adjust = -3", "delimiter = \"x\"", "line 4: frames need either a `header` or a `delimiter`"),
        ("\"rc4\"", "\"aes\"", "line 7: there is no stream cipher \"aes\""),
        ("key = \"session_key\"", "key = \"sesion_key\"", "line 7: a name here is not in [keys]"),
        ("type:u8", "magic:u8", "a frame's body would have magic twice"),
    ] {
        let error = tap.error(&[&["redecode"][..], &profile(&tap, &KEYED.replace(right, wrong))].concat());
        assert!(error.contains(expected), "{error}");
    }
}
