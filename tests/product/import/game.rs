//! One short game session, as each tool would have seen it.

use serde_json::{Value, json};
use shadowtap::{
    decode::layers::{compression, msgpack, to_base64},
    games::shadowverse::{
        battle_node, envelope,
        identity::{self, Udid},
    },
    model::{Dir, HttpHead, Layer, Opcode},
    wire,
};

const UDID: &str = "01234567-89ab-4cde-8f01-23456789abcd";

pub const API: usize = 0;
pub const SOCKET: usize = 1;

/// What one side said on one connection. Each comes a second after the last.
pub struct Said {
    pub conn: usize,
    pub dir: Dir,
    pub what: What,
}

pub enum What {
    /// With its body before any `Content-Encoding`.
    Http(HttpHead, Vec<u8>),
    Frame(Opcode, Vec<u8>),
}

impl Said {
    fn payload(&self) -> Vec<u8> {
        match &self.what {
            What::Http(head, body) => compression::encode_content(head, body.clone()).unwrap(),
            What::Frame(_, payload) => payload.clone(),
        }
    }

    pub fn wire(&self) -> Vec<u8> {
        match &self.what {
            What::Http(head, _) => [&head.head[..], &self.payload()].concat(),
            What::Frame(opcode, payload) => {
                wire::encode_frame(*opcode, payload, (self.dir == Dir::Up).then_some([9, 8, 7, 6]))
            }
        }
    }
}

/// A call is made while the socket is open, so a file that lists by exchange is not in order of time.
pub fn session() -> Vec<Said> {
    let upgrade = [("Host", "game.test"), ("Upgrade", "websocket"), ("Connection", "Upgrade"), ("BattleId", "77123")];
    let request = HttpHead::request("GET", "http://game.test/socket.io/?EIO=4&transport=websocket", upgrade);
    let response = HttpHead::response(101, "Switching Protocols", upgrade[1..3].iter().copied());
    let mut said = call("check/special_title", json!({"title": "進化"}));
    said.push(Said { conn: SOCKET, dir: Dir::Up, what: What::Http(request, Vec::new()) });
    said.push(Said { conn: SOCKET, dir: Dir::Down, what: What::Http(response, Vec::new()) });
    said.push(text(Dir::Down, r#"0{"sid":"s1","upgrades":[]}"#));
    said.extend(event(Dir::Up, "1", json!({"uri": "InitNetwork", "viewerId": 123_456_789, "pubSeq": 1})));
    said.push(text(Dir::Down, "431[1]"));
    said.extend(call("open_room_battle/do_matching", json!({"cards": Vec::from_iter(0..900)})));
    said.extend([text(Dir::Up, "2"), text(Dir::Down, "3")]);
    said.extend(event(Dir::Down, "", json!({"uri": "Matched", "playSeq": 1, "userName": "🎴".repeat(200)})));
    said.extend(event(Dir::Up, "2", json!({"uri": "Retire", "viewerId": 123_456_789, "pubSeq": 2})));
    said.push(text(Dir::Down, "432[2]"));
    said.extend(call("battle/finish", json!([])));
    said
}

fn call(endpoint: &str, data: Value) -> Vec<Said> {
    let udid = Udid::new(UDID).unwrap();
    let seal = |body: Value| envelope::encrypt(&msgpack::encode_value(&body, msgpack::Style::default()), udid.iv());
    let asked =
        seal(json!({"viewer_id": to_base64(&envelope::encrypt(b"123456789", udid.iv())), "steam_id": 1_u64 << 56}));
    let answer = to_base64(&seal(json!({"data_headers": {"result_code": 1, "servertime": 5}, "data": data})));
    let (disguised, sid, length) = (identity::obfuscate(UDID), udid.first_sid("0"), asked.len().to_string());
    let headers =
        [("Host", "game.test"), ("UDID", &disguised), ("SID", &sid), ("PARAM", "0"), ("Content-Length", &length)];
    let request = HttpHead::request("POST", &format!("http://game.test/shadowverse/{endpoint}"), headers);
    let length = compression::compress(Layer::Gzip, answer.as_bytes()).unwrap().len().to_string();
    let response = HttpHead::response(200, "OK", [("Content-Encoding", "gzip"), ("Content-Length", &length)]);
    vec![
        Said { conn: API, dir: Dir::Up, what: What::Http(request, asked) },
        Said { conn: API, dir: Dir::Down, what: What::Http(response, answer.into()) },
    ]
}

fn text(dir: Dir, text: &str) -> Said {
    Said { conn: SOCKET, dir, what: What::Frame(Opcode::Text, text.into()) }
}

fn event(dir: Dir, ack_id: &str, body: Value) -> [Said; 2] {
    let name = if dir == Dir::Up { "msg" } else { "synchronize" };
    let packed = msgpack::encode_value(&battle_node::encrypt_text(&body.to_string()).into(), msgpack::Style::default());
    [
        text(dir, &format!(r#"451-{ack_id}["{name}",{{"_placeholder":true,"num":0}}]"#)),
        Said { conn: SOCKET, dir, what: What::Frame(Opcode::Binary, [&[4], &packed[..]].concat()) },
    ]
}

/// A request, its response and any frames that follow, each with its time in seconds.
pub fn exchanges(session: &[Said]) -> Vec<Vec<(i64, &Said)>> {
    let mut exchanges: Vec<Vec<(i64, &Said)>> = Vec::new();
    for (second, said) in (1_780_000_000..).zip(session) {
        match (&said.what, said.dir) {
            (What::Http(..), Dir::Up) => exchanges.push(vec![(second, said)]),
            _ => exchanges.iter_mut().rfind(|exchange| exchange[0].1.conn == said.conn).unwrap().push((second, said)),
        }
    }
    exchanges
}

fn http(said: &Said) -> (&HttpHead, &[u8]) {
    let What::Http(head, body) = &said.what else { panic!("an exchange starts with HTTP") };
    (head, body)
}

fn timestamp(second: i64) -> String {
    jiff::Timestamp::from_second(second).unwrap().to_string()
}

/// As a browser writes it: bodies inflated, a character for each byte of a request, and a socket's whole life as its time.
pub fn har(session: &[Said]) -> Value {
    let headers =
        |head: &HttpHead| head.headers().map(|(name, value)| json!({"name": name, "value": value})).collect::<Value>();
    let message = |&(time, said): &(i64, &Said)| {
        let (opcode, data) = match &said.what {
            What::Frame(Opcode::Text, text) => (1, String::from_utf8(text.clone()).unwrap()),
            _ => (2, to_base64(&said.payload())),
        };
        json!({"type": if said.dir == Dir::Up { "send" } else { "receive" }, "time": time, "opcode": opcode, "data": data})
    };
    let entry = |exchange: &Vec<(i64, &Said)>| {
        let ((request, asked), (response, answer)) = (http(exchange[0].1), http(exchange[1].1));
        let text: String = asked.iter().copied().map(char::from).collect();
        let url = if exchange.len() > 2 { request.url.replace("http:", "ws:") } else { request.url.clone() };
        json!({
            "_webSocketMessages": exchange[2..].iter().map(message).collect::<Value>(),
            "request": {"method": request.method, "url": url, "headers": headers(request), "postData": {"text": text}},
            "response": {"status": response.status, "headers": headers(response), "content": {"text": str::from_utf8(answer).unwrap()}},
            "startedDateTime": timestamp(exchange[0].0),
            "time": (exchange[exchange.len() - 1].0 - exchange[0].0) * 1000,
        })
    };
    json!({"log": {"version": "1.2", "entries": exchanges(session).iter().map(entry).collect::<Value>()}})
}

/// Each flow apart, in the order in which they ended.
pub fn flows(session: &[Said]) -> Vec<Vec<u8>> {
    let typed = |data: &[u8], kind: &str| [format!("{}:", data.len()).as_bytes(), data, kind.as_bytes()].concat();
    let (bytes, number) = (|data: &[u8]| typed(data, ","), |number: i64| typed(number.to_string().as_bytes(), "#"));
    let list = |items: Vec<Vec<u8>>| typed(&items.concat(), "]");
    let dictionary = |entries: Vec<(&str, Vec<u8>)>| {
        typed(
            &entries
                .into_iter()
                .flat_map(|(key, value)| [typed(key.as_bytes(), ";"), value].concat())
                .collect::<Vec<u8>>(),
            "}",
        )
    };
    let whole = |(time, said): (i64, &Said)| {
        let head = http(said).0;
        dictionary(vec![
            ("method", bytes(head.method.as_bytes())),
            ("scheme", bytes(b"http")),
            ("path", bytes(head.target().as_bytes())),
            ("status_code", number(head.status.unwrap_or_default().into())),
            ("headers", list(head.raw_headers().map(|(name, value)| list(vec![bytes(name), bytes(value)])).collect())),
            ("content", bytes(&said.payload())),
            ("timestamp_start", number(time)),
        ])
    };
    let message = |&(time, said): &(i64, &Said)| {
        let opcode = if matches!(said.what, What::Frame(Opcode::Text, _)) { 1 } else { 2 };
        list(vec![
            number(opcode),
            typed((said.dir == Dir::Up).to_string().as_bytes(), "!"),
            bytes(&said.payload()),
            number(time),
        ])
    };
    let mut exchanges = exchanges(session);
    exchanges.sort_by_key(|exchange| exchange[exchange.len() - 1].0);
    let flow = |exchange: Vec<(i64, &Said)>| {
        dictionary(vec![
            ("websocket", dictionary(vec![("messages", list(exchange[2..].iter().map(message).collect()))])),
            ("response", whole(exchange[1])),
            ("request", whole(exchange[0])),
            ("type", typed(b"http", ";")),
            ("version", number(21)),
        ])
    };
    exchanges.into_iter().map(flow).collect()
}

/// The members of a Fiddler archive.
pub fn saz(session: &[Said]) -> Vec<(String, Vec<u8>)> {
    let frame = |&(time, said): &(i64, &Said)| {
        let (side, frame) = (if said.dir == Dir::Up { "Request" } else { "Response" }, said.wire());
        let head = format!("{side}-Length: {}\r\nID: 1\r\nDoneRead: {}\r\n\r\n", frame.len(), timestamp(time));
        [head.as_bytes(), &frame, b"\r\n"].concat()
    };
    let members = |(number, exchange): (usize, Vec<(i64, &Said)>)| {
        let [asked, answered] = [0, 1].map(|part| timestamp(exchange[part].0));
        let facts = format!(
            r#"<Session><SessionTimers ClientBeginRequest="{asked}" ServerBeginResponse="{answered}" /></Session>"#
        );
        let frames = b"\r\n".iter().copied().chain(exchange[2..].iter().flat_map(frame)).collect();
        [("c.txt", exchange[0].1.wire()), ("s.txt", exchange[1].1.wire()), ("m.xml", facts.into()), ("w.txt", frames)]
            .map(|(part, content)| (format!("raw/{number:02}_{part}"), content))
    };
    exchanges(session).into_iter().enumerate().flat_map(members).collect()
}
