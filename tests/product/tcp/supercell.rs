//! Supercell's RC4 era, where each connection has its own nonce and each direction one keystream.

use super::*;

const LOGIN: u16 = 10101;
const KEEP_ALIVE: u16 = 10108;
const CHAT: u16 = 14715;
const SET_ENCRYPTION: u16 = 20000;
const LOGIN_OK: u16 = 20104;
const KEEP_ALIVE_SERVER: u16 = 20108;
const CHAT_LINE: u16 = 24715;

const TOKEN: &str = "k3jd8w0qmz71hxv5ap2c9r6tyb4nfg8e1ul0s7oi";

/// A client, or the server's side of one.
struct Peer {
    stream: TcpStream,
    sending: Rc4,
    receiving: Rc4,
}

fn keystream(nonce: &[u8]) -> Rc4 {
    let key = [b"fhsd6f86f67rt8fw78fw789we78r9789wer6re", nonce].concat();
    rc4(&key, key.len())
}

fn string(text: &[u8]) -> Vec<u8> {
    [&(text.len() as u32).to_be_bytes(), text].concat()
}

/// Returns the string that starts at `offset` of a payload.
fn string_at(payload: &[u8], offset: usize) -> &[u8] {
    let (length, rest) = payload[offset..].split_first_chunk().unwrap();
    &rest[..u32::from_be_bytes(*length) as usize]
}

impl Peer {
    fn new(stream: TcpStream) -> Self {
        Self { stream, sending: keystream(b"nonce"), receiving: keystream(b"nonce") }
    }

    /// Logs in with a new seed. Returns the client, and the token that the server's answer had.
    fn log_in(address: SocketAddr) -> (Self, String) {
        let mut client = Self::new(connect(address));
        let seed = rand::random_range(1..i32::MAX);
        let rest = [vec![0; 12 + 16], string(b"Tablet"), vec![0; 16 + 1 + 12 + 1 + 4]].concat();
        client.send(LOGIN, &[&[0; 8][..], &string(TOKEN.as_bytes()), &rest, &seed.to_be_bytes()].concat());
        let set_encryption = client.expect(SET_ENCRYPTION);
        client.restart(string_at(&set_encryption, 0), seed);
        let token = String::from_utf8(string_at(&client.expect(LOGIN_OK), 16).into()).unwrap();
        (client, token)
    }

    fn restart(&mut self, random: &[u8], mut state: i32) {
        let mut nonce = Vec::new();
        for byte in random {
            state ^= state << 13;
            state ^= state >> 17;
            state ^= state << 5;
            nonce.push(byte ^ state.unsigned_abs() as u8);
        }
        (self.sending, self.receiving) = (keystream(&nonce), keystream(&nonce));
    }

    /// Sends a frame in several writes.
    fn send(&mut self, id: u16, payload: &[u8]) {
        let mut frame = [&id.to_be_bytes(), &(payload.len() as u32).to_be_bytes()[1..], &[0, 0], payload].concat();
        self.sending.apply_keystream(&mut frame[7..]);
        for piece in frame.chunks(5) {
            let _ = self.stream.write_all(piece);
        }
    }

    fn receive(&mut self) -> io::Result<(u16, Vec<u8>)> {
        let header = read_bytes(&mut self.stream, 7)?;
        let mut payload =
            read_bytes(&mut self.stream, u32::from_be_bytes([0, header[2], header[3], header[4]]) as usize)?;
        self.receiving.apply_keystream(&mut payload);
        Ok((u16::from_be_bytes([header[0], header[1]]), payload))
    }

    #[track_caller]
    fn expect(&mut self, id: u16) -> Vec<u8> {
        let (found, payload) = self.receive().unwrap();
        assert_eq!(found, id);
        payload
    }

    fn chat(&mut self, line: &str) -> String {
        self.send(CHAT, line.as_bytes());
        String::from_utf8(self.expect(CHAT_LINE)).unwrap()
    }
}

/// Answers a login with its token, and each line of chat with that line.
fn converse(stream: TcpStream, heard: &Heard) -> io::Result<()> {
    let mut peer = Peer::new(stream);
    let (_, login) = peer.receive()?;
    heard.add(string_at(&login, 8));
    let random: [u8; 12] = rand::random();
    peer.send(SET_ENCRYPTION, &string(&random));
    peer.restart(&random, i32::from_be_bytes(*login.last_chunk().unwrap()));
    peer.send(LOGIN_OK, &[&[0; 16][..], &string(string_at(&login, 8))].concat());
    loop {
        let (id, payload) = peer.receive()?;
        if id == KEEP_ALIVE {
            peer.send(KEEP_ALIVE_SERVER, &[]);
        } else {
            heard.add(&payload);
            peer.send(CHAT_LINE, &payload);
        }
    }
}

#[test]
fn the_stream_goes_on_after_a_longer_frame_a_dropped_one_and_another_seed() {
    let tap = Tap::new();
    let server = Server::start(converse);
    let rules = [
        r#"name:Login => .fields.token = "short" | .fields.seed = 5"#,
        r#"name:LoginOk => .fields.token += " and longer""#,
        "dir:up size:13 => drop",
        r#"dir:down size:10 => .payload["$bin"] = ("changed" | @base64)"#,
    ];
    let proxy = server.capture(&tap, &rules.map(|rule| ["--rule", rule]).concat());
    let (mut client, token) = Peer::log_in(proxy.address);
    assert_eq!(token, "short and longer");
    client.send(CHAT, b"secret");
    assert_eq!([client.chat("one"), client.chat("second line")], ["changed", "second line"]);
    assert_eq!(server.heard(3), ["short", "one", "second line"]);
    proxy.stop();

    let records = tap.search("");
    assert_eq!(records.last().unwrap()["body"]["payload"], json!({"$bin": "c2Vjb25kIGxpbmU="}));
    assert_eq!((tap.search("is:edited").len(), tap.search("is:undecoded").len()), (4, 0));
    tap.run(&["redecode"]);
    assert_eq!(tap.search(""), records);
}

#[test]
fn a_breakpoint_can_be_set_within_a_stream_and_heartbeats_overtake_it() {
    let tap = Tap::new();
    let server = Server::start(converse);
    let mut proxy = server.capture(&tap, &["--break", "conn:99"]);
    let mut commands = proxy.process.stdin.take().unwrap();
    let (mut client, _) = Peer::log_in(proxy.address);
    assert_eq!(client.chat("before"), "before");

    // The second command's error shows that the first has been read.
    writeln!(commands, "break dir:up\ndrop 0").unwrap();
    eventually("the breakpoint", || proxy.stderr().contains("is not held").then_some(()));
    client.send(CHAT, b"dropped");
    client.send(CHAT, b"edited");
    client.send(KEEP_ALIVE, &[]);
    client.expect(KEEP_ALIVE_SERVER);

    eventually("both lines to be held", || (tap.search("note:held*").len() == 2).then_some(()));
    writeln!(commands, "clear\ndrop\nresume {}", json!({"id": CHAT, "version": 0, "payload": {"$bin": "aGk="}}))
        .unwrap();
    assert_eq!(client.expect(CHAT_LINE), b"hi");
    assert_eq!(client.chat("after"), "after");
    assert_eq!(server.heard(4), [TOKEN, "before", "hi", "after"]);
}

#[test]
fn a_recording_is_replayed_under_the_live_peers_nonce() {
    let tap = Tap::new();
    let proxy = Server::start(converse).capture(&tap, &[]);
    for line in ["first", "second"] {
        assert_eq!(Peer::log_in(proxy.address).0.chat(line), line);
    }
    proxy.stop();
    tap.run(&["export", "--format", "fixtures", "--out", "fixtures"]);
    tap.run(&["export", "--format", "ndjson", "--out", "s.ndjson", "--keep-secrets"]);

    for (source, line) in [("s", "first"), ("s.ndjson", "first"), ("fixtures", "\0\0\0\0\0")] {
        let fresh = Server::start(converse);
        let steps = tap.run(&["verify", source, "--target", &fresh.url()]);
        assert!(steps.contains("push LoginOk"), "{steps}");
        let heard = fresh.heard(4);
        assert_eq!((heard[0] == TOKEN, heard[1].as_str()), (source != "fixtures", line));

        let served = tap.start(&["serve", source, "--quiet", "--listen", "127.0.0.1:0"]);
        let (mut client, token) = Peer::log_in(served.address);
        assert_eq!((token, client.chat("first")), (heard[0].clone(), line.into()));
        client.send(KEEP_ALIVE, &[]);
        client.expect(KEEP_ALIVE_SERVER);
        assert!(!served.stop().contains("miss"));
    }

    assert!(tap.error(&["verify", "s", "--target", "http://127.0.0.1:9/"]).contains("--target tcp://"));
    let silent = Server::start(|_, _| Ok(()));
    let findings = tap.json(&["verify", "s", "--target", &silent.url()]);
    assert!(findings[0]["message"].as_str().unwrap().contains("the server had closed the socket"), "{findings:?}");
}
