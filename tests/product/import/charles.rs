//! Charles's session files.

use std::{fs, io::Write};

use serde_json::{Value, json};

use crate::support::Tap;

fn entry(path: &str, second: u32, response: Value) -> Value {
    let at = |millis: u32| format!("2020-01-01T09:00:{second:02}.{millis:03}+09:00");
    json!({
        "status": "COMPLETE", "method": "POST", "protocolVersion": "HTTP/1.1", "scheme": "https", "host": "game.test",
        "port": null, "actualPort": 8443, "path": path, "query": null, "tunnel": false, "webSocket": false,
        "times": {"start": at(0), "requestBegin": at(10), "responseBegin": at(250), "end": at(300)},
        "request": {
            "header": {"headers": [{"name": "Content-Type", "value": "application/json"}]},
            "body": {"text": "{\"名前\":1}", "charset": "UTF-8"},
        },
        "response": response,
    })
}

fn response(header: [&str; 2], body: Value) -> Value {
    let headers = json!([{"name": header[0], "value": header[1]}]);
    json!({"status": 200, "sizes": {"body": 9}, "header": {"firstLine": "HTTP/1.1 200 OK", "headers": headers}, "body": body})
}

#[test]
fn a_json_session_gives_each_exchange_in_order_of_time() {
    let gzip = ["Content-Encoding", "gzip"];
    let mut failed = entry("/failed", 4, json!({"status": 0}));
    failed["errorMessage"] = "Connection refused".into();
    let session = json!([
        entry("/inflated", 2, response(gzip, json!({"text": "{\"a\":1}", "decoded": true}))),
        entry(
            "/binary",
            1,
            response(["Content-Type", "application/x-msgpack"], json!({"encoding": "base64", "encoded": "gaFiAg=="}))
        ),
        entry("/unsaved", 3, response(gzip, Value::Null)),
        failed,
    ]);
    let tap = Tap::new();
    fs::write(tap.path("a.chlsj"), format!("\u{feff}{session:#}").replace('\n', "\r\n")).unwrap();
    tap.run(&["import", "a.chlsj"]);

    let requests = tap.search("kind:request");
    assert_eq!(requests.len(), 4);
    assert_eq!(requests[0]["http"]["url"], "https://game.test:8443/binary");
    assert_eq!(requests[0]["time"], "2020-01-01T00:00:01.010Z");
    assert_eq!(requests[0]["body"], json!({"名前": 1}));
    let answers = tap.search("dir:down");
    assert_eq!(answers[0]["time"], "2020-01-01T00:00:01.250Z");
    assert_eq!([&answers[0]["body"], &answers[1]["body"]], [&json!({"b": 2}), &json!({"a": 1})]);
    assert_eq!(answers[2]["notes"], json!(["payload missing: the imported file was saved without it"]));
    assert_eq!(answers[3]["notes"], json!(["Connection refused"]));
}

#[test]
fn a_damaged_entry_and_a_websocket_are_reported_and_the_rest_is_kept() {
    let plain = || response(["Server", "a"], json!({"text": "ok"}));
    let mut socket = entry("/socket", 2, plain());
    socket["webSocket"] = true.into();
    let session = json!([entry("/broken", 1, plain()), socket, entry("/whole", 3, plain())]).to_string();
    let tap = Tap::new();
    fs::write(tap.path("a.chlsj"), session.replace("\"/broken\"", "\"/broken")).unwrap();

    let output = tap.command(&["import", "a.chlsj"]).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(said.contains("entry 1 at offset 1") && said.contains("its WebSocket messages are not read"), "{said}");
    assert_eq!(tap.search("name:/whole kind:response")[0]["body"], "ok");
}

#[test]
fn another_charles_format_is_refused_with_what_to_export() {
    let mut zipped = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    zipped.start_file("0-meta.json", zip::write::SimpleFileOptions::default()).unwrap();
    zipped.write_all(b"{}").unwrap();
    for content in [
        b"\xac\xed\0\x05sr\0\x1ecom.xk72.charles.model.Session".to_vec(),
        b"<?xml version=\"1.0\"?>\n<charles-session></charles-session>".to_vec(),
        b"HTTP-Trace-Version: 1.0\nGenerator: Charles/4.6\n".to_vec(),
        zipped.finish().unwrap().into_inner(),
    ] {
        let tap = Tap::new();
        fs::write(tap.path("session"), content).unwrap();
        let error = tap.error(&["import", "session"]);
        assert!(error.contains("File, Export Session") && error.contains(".chlsj"), "{error}");
    }
}
