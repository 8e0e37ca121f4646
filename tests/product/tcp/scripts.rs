//! Profiles with a Lua script, on TCP and on HTTP.

use super::*;

const SWAP_CIPHER: &str = include_str!("../../data/profiles/swap-cipher.toml");
const THRIFT: &str = include_str!("../../../examples/profiles/thrift-binary.toml");
const PACKED_REPLY: &str = include_str!("../../../examples/profiles/packed-reply.toml");

// Made with OpenFusion's encryption functions, and the profile's made-up key.
const LOGIN: &str = "140000004d6164654c55006c0c1f01170d1918461e410d0b";
const LOGIN_OK: &str = "0e0000006f616465561d95eee66064652e74";
const CHAT: &str = "1c00000056ba804266138ba49796a02b7dfb86e581d8ef26775693a09dc8a67d";
const LONGER_CHAT: &str =
    "2e00000096ba804266138ba497fba0ef7d5686a681d82b2677567da09dc8e5932e2597ad997ea037d15ac7b894dfe1316b57";

#[test]
fn a_cipher_of_swaps_under_a_key_from_the_login_is_edited() {
    let tap = Tap::new();
    let server = Server::start(|mut stream, heard| {
        read_bytes(&mut stream, LOGIN.len() / 2)?;
        Server::greet_and_listen(stream, &hex::decode(LOGIN_OK).unwrap(), heard)
    });
    let rule = ["--rule", r#"name:Chat => .payload += " Speak up, please!""#];
    let proxy = server.capture(&tap, &[rule, profile(&tap, SWAP_CIPHER)].concat());
    let mut client = connect(proxy.address);
    client.write_all(&hex::decode(LOGIN).unwrap()).unwrap();
    assert_eq!(hex::encode(read_bytes(&mut client, LOGIN_OK.len() / 2).unwrap()), LOGIN_OK);
    client.write_all(&hex::decode(CHAT).unwrap()).unwrap();
    drop(client);
    assert_eq!(server.heard(1), [LONGER_CHAT]);
    proxy.stop();

    let records = tap.search("");
    assert_eq!((column(&records, "name"), &records[1]["pair"]), (json!(["Login", "LoginOk", "Chat"]), &json!(1)));
    assert!(!fs::read_to_string(tap.path("store/profiles/swap-cipher.toml")).unwrap().contains("made-up!"));

    // An export empties the bytes that the next key comes from, so no later frame may be encrypted under another.
    let export = tap.exits(0, &["export", "--format", "fixtures", "--out", "fixtures", "--profile", "game.toml"]);
    assert!(String::from_utf8([export.stdout, export.stderr].concat()).unwrap().contains("2 wire forms"));
}

/// Sends requests on one connection through a capture, and returns the bodies that the server got.
fn post(tap: &Tap, arguments: &[&str], bodies: &[&[u8]]) -> Vec<Vec<u8>> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let route = format!("127.0.0.1:0=http://{}", listener.local_addr().unwrap());
    let proxy = tap.start(&[&["capture", "--quiet", "--route", &route], arguments].concat());
    let mut client = connect(proxy.address);
    let mut server = listener.accept().unwrap().0;

    let mut received = Vec::new();
    for body in bodies {
        let head = format!("POST / HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {}\r\n\r\n", body.len());
        client.write_all(&[head.as_bytes(), body].concat()).unwrap();
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head.push(read_bytes(&mut server, 1).unwrap()[0].into());
        }
        let length = head.trim_end().rsplit(' ').next().unwrap().parse().unwrap();
        received.push(read_bytes(&mut server, length).unwrap());

        let response = b"HTTP/1.1 204 No Content\r\n\r\n";
        server.write_all(response).unwrap();
        read_bytes(&mut client, response.len()).unwrap();
    }
    proxy.stop();
    received
}

#[test]
fn thrift_is_edited_as_a_thrift_library_would_write_it() {
    // From thriftpy2.
    let call = |name: &str| {
        let rest = "0f0002080000000200000004fffffffb0d00030b0a0000000100000004676f6c6400000100000000000200040104000a3ff8\
                    00000000000000";
        hex::decode(format!("80010001000000056c6f67696e000000070b0001{name}{rest}")).unwrap()
    };
    let tap = Tap::new();
    let rule = ["--rule", r#"name:login dir:up => .fields["1:string"] += " Lovelace""#];
    let received = post(&tap, &[rule, profile(&tap, THRIFT)].concat(), &[&call("00000003416461")]);
    assert_eq!(received, [call("0000000c416461204c6f76656c616365")]);
    let map = json!({"by": "string", "items": [["gold", 1_u64 << 40]], "of": "i64"});
    assert_eq!(tap.search("dir:up")[0]["body"]["fields"]["3:map"], map);
}

/// Each request is shifted by the number of requests before it on its connection.
const COUNTING: &str = r#"name = "counting"
script = '''
local function shift(bytes, count)
  return (bytes:gsub(".", function(byte) return string.char(byte:byte() + count) end))
end
return { shift = {
  decode = function(bytes, message)
    while bytes == "endless" do end
    message.state.count = (message.state.count or -1) + 1
    return shift(bytes, -message.state.count)
  end,
  encode = function(bytes, message) return shift(bytes, (message.state.count or -1) + 1) end,
} }
'''
request = { layers = ["script", "json"] }
response = { layers = ["json"] }
"#;

#[test]
fn a_script_on_http_keeps_state_and_its_failure_is_a_note() {
    let tap = Tap::new();
    let rule = ["--rule", "dir:up => . + 100"];
    let received = post(&tap, &[rule, profile(&tap, COUNTING)].concat(), &[b"1", b"2", b"endless", b"3"]);
    assert_eq!(received, [&b"101"[..], b"212", b"endless", b"323"]);

    let requests = tap.search("dir:up");
    assert_eq!(column(&requests, "body"), json!([1, 1, "endless", 1]));
    assert!(requests[2]["notes"].to_string().contains("script: shift.decode: line 8: it ran for longer than"));
    tap.run(&["redecode", "--profile", "game.toml"]);
    assert_eq!(tap.search("dir:up"), requests);
}

/// Each message is shifted by the number of bytes before it on its connection, in both directions together.
const RUNNING: &str = r#"name = "running"
script = '''
local function shift(bytes, count)
  return (bytes:gsub(".", function(byte) return string.char(byte:byte() + count) end))
end
return { shift = {
  decode = function(bytes, message)
    local count = message.connection.count or 0
    message.connection.count = count + #bytes
    return shift(bytes, -count)
  end,
  encode = function(bytes, message) return shift(bytes, message.connection.count or 0) end,
} }
'''
request = { layers = ["script", "json"] }
response = { layers = ["script", "json"] }
"#;

#[test]
fn an_edit_that_would_split_a_scripts_state_is_refused_and_a_replay_warns() {
    let tap = Tap::new();
    let rule = ["--rule", "dir:up => . + 5"];
    let received = post(&tap, &[rule, profile(&tap, RUNNING)].concat(), &[b"1", b"8", b"4"]);
    assert_eq!(received, [b"6", b"8", b"9"]);
    let notes = tap.search("dir:up")[1]["notes"].to_string();
    assert!(notes.contains("changed nothing: the new body would change the state"), "{notes}");

    let session = tap.json(&["sessions"])[0]["name"].as_str().unwrap().to_owned();
    let serve = tap.start(&["serve", &session, "--listen", "127.0.0.1:0", "--profile", "game.toml"]);
    assert!(serve.stop().contains("depends on the state of the profile's script"));
}

#[test]
fn a_made_up_answer_is_encoded_in_the_state_that_its_request_left() {
    let tap = Tap::new();
    fs::write(tap.path("answer.json"), "[5]").unwrap();
    let server = Server::start(|stream, heard| Server::greet_and_listen(stream, b"", heard));
    let route = format!("127.0.0.1:0={}", server.url().replace("tcp:", "http:"));
    let capture = ["capture", "--quiet", "--route", &route, "--rule", "dir:up => answer answer.json"];
    let proxy = tap.start(&[&capture[..], &profile(&tap, RUNNING)].concat());
    let mut client = connect(proxy.address);
    client.write_all(b"POST / HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 2\r\n\r\n12").unwrap();
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.extend(read_bytes(&mut client, 1).unwrap());
    }
    assert_eq!(read_bytes(&mut client, 3).unwrap(), b"]7_");
    proxy.stop();
    assert!(tap.search("dir:up")[0]["notes"].to_string().contains("misses a change of the script's state"));
}

#[test]
fn decode_names_the_line_of_an_endless_loop() {
    let tap = Tap::new();
    fs::write(tap.path("body"), "endless").unwrap();
    let error = tap.error(&[&["decode", "body"][..], &profile(&tap, COUNTING)].concat());
    assert!(error.contains("line 8: it ran for longer than"), "{error}");
}

#[test]
fn a_packed_struct_is_decoded_and_a_mistake_has_its_line() {
    let tap = Tap::new();
    fs::write(tap.path("reply"), "IhAAAAD9////AADAP2hpAA==").unwrap();
    let decode = |text: &str| [&["decode", "reply"][..], &profile(&tap, text)].concat();
    let body = json!({"command": 34, "factor": 1.5, "score": -3, "word": "hi"});
    assert_eq!(tap.json(&decode(&PACKED_REPLY.replace('\n', "\r\n")))[0]["body"], body);

    let line = PACKED_REPLY.lines().position(|line| line == "local reply = {}").unwrap() + 1;
    for (right, wrong, expected) in [
        ("local reply = {}", "local reply = {,}", format!("game.toml, line {line}: ")),
        ("local reply = {}", "local reply = io.open('a')", format!("line {line}: attempt to index a nil value")),
        ("name = \"reply\"", "name = \"replay\"", "did you mean reply?".into()),
    ] {
        let error = tap.error(&decode(&PACKED_REPLY.replace(right, wrong)));
        assert!(error.contains(&expected), "{error}");
    }
}
