//! Sources that cannot be read whole, bodies that are not all there, and output that nobody reads.

use std::{fs, path::Path, process::Stdio};

use serde_json::{Value, json};

use super::{
    NOTHING,
    plain::{entry, har},
    raw::{ask, origin, record, request, response, send},
    serve, served, verify,
};
use crate::support::Tap;

/// Two calls as `site.har`, as the session `site`, and as `fixtures` and `site.ndjson`.
fn exported() -> Tap {
    let tap = Tap::new();
    har(&tap, "site.har", &[entry("GET", "/a", "", json!({"a": 1})), entry("GET", "/b", "", json!({"b": 1}))]);
    tap.run(&["import", "site.har"]);
    tap.run(&["export", "--format", "fixtures", "--out", "fixtures"]);
    tap.run(&["export", "--format", "ndjson", "--out", "site.ndjson"]);
    tap
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

#[track_caller]
fn assert_refused(tap: &Tap, source: &str, culprit: &str) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = listener.local_addr().unwrap().to_string();
    let target = format!("http://{taken}/");
    let commands: [&[&str]; 6] = [
        &["check", source],
        &["diff", source, source, "--write-baseline", "written"],
        &["verify", source, "--target", &target, "--timeout", "10ms"],
        &["schema", source, "--format", "markdown", "--out", "written"],
        &["battle", source],
        &["serve", source, "--listen", &taken],
    ];
    for command in commands {
        let said = tap.error(command);
        let error = said.split_once("error: ").unwrap().1;
        assert!(error.contains(culprit) && !said.contains("no findings"), "{command:?}: {said}");
    }
    assert!(!tap.path("written").exists());
}

#[test]
fn a_broken_or_missing_fixture_is_no_verdict() {
    let tap = exported();
    let file = tap.path("fixtures/exchanges/0002-b.json");
    let whole = fs::read_to_string(&file).unwrap();
    for broken in
        [whole.replacen('\n', "\n<<<<<<< HEAD\n", 1), whole.replace("\"base64\": \"", "\"base64\": \"?"), "{}".into()]
    {
        fs::write(&file, broken).unwrap();
        assert_refused(&tap, "fixtures", "0002-b.json");
    }
    fs::remove_file(&file).unwrap();
    assert_refused(&tap, "fixtures", "0002-b.json");

    fs::remove_file(tap.path("fixtures/manifest.json")).unwrap();
    fs::copy(tap.path("site.har"), tap.path("fixtures/site.har")).unwrap();
    assert_refused(&tap, "fixtures", "manifest.json");
}

#[test]
fn a_bad_line_or_a_cut_file_is_no_verdict_until_it_is_imported() {
    let tap = exported();
    for file in ["site.ndjson", "site.har"] {
        edit(&tap.path(file), |bytes| bytes.truncate(bytes.len() - 20));
        assert_refused(&tap, file, file);
    }
    tap.run(&["import", "site.ndjson", "--name", "rest"]);
    tap.run(&["check", "rest"]);
}

#[test]
fn a_damaged_session_is_no_verdict() {
    let tap = exported();
    let mut paths = vec![tap.path("store")];
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "blocks") {
            edit(&path, |bytes| bytes.iter_mut().skip(100).for_each(|byte| *byte ^= 1));
        }
    }
    assert_refused(&tap, "site", "site");
}

#[test]
fn a_broken_baseline_is_no_verdict() {
    let tap = exported();
    fs::write(tap.path("known.ndjson"), "<<<<<<< HEAD\n").unwrap();
    assert!(tap.error(&["diff", "site", "fixtures", "--baseline", "known.ndjson"]).contains("known.ndjson"));
}

#[test]
fn a_file_that_is_no_capture_does_not_spoil_its_folder() {
    let tap = exported();
    fs::create_dir(tap.path("folder")).unwrap();
    fs::rename(tap.path("site.har"), tap.path("folder/site.har")).unwrap();
    fs::write(tap.path("folder/README.txt"), "Recorded at home.").unwrap();
    tap.run(&["diff", "folder", "site"]);
}

#[test]
fn a_closed_pipe_changes_no_exit_status() {
    let tap = exported();
    har(&tap, "other.har", &[entry("GET", "/a", "", json!({}))]);
    let server = serve(&tap, &["other.har"]);
    let target = format!("http://{}/", server.address);
    let cases: [(i32, &[&str]); 7] = [
        (1, &["diff", "site", "other.har"]),
        (1, &["verify", "site", "--target", &target]),
        (0, &["verify", "other.har", "--target", &target]),
        (1, &["search", "name:nothing", "--count"]),
        (0, &["search"]),
        (0, &["search", "--follow"]),
        (0, &["sessions"]),
    ];
    for (status, command) in cases {
        let (reader, closed) = std::io::pipe().unwrap();
        drop(reader);
        let ended = tap.command(command).stdout(closed).stderr(Stdio::null()).status().unwrap();
        assert_eq!(ended.code(), Some(status), "{command:?}");
    }
}

fn unsaved(method: &str, target: &str) -> Value {
    let mut unsaved = entry(method, target, "", json!(null));
    unsaved["response"]["content"] = json!({"size": 15, "mimeType": "application/json"});
    unsaved
}

#[test]
fn a_response_that_was_not_saved_is_passed_over_or_missed() {
    let tap = Tap::new();
    let saved = entry("GET", "/map", "", json!(["isle"]));
    har(&tap, "site.har", &[unsaved("GET", "/map"), saved, unsaved("GET", "/only"), unsaved("HEAD", "/size")]);
    let server = serve(&tap, &["site.har"]);
    assert_eq!(ask(server.address, "GET /map", ""), r#"200 ["isle"]"#);
    assert!(ask(server.address, "GET /only", "").starts_with("404 "));
    assert_eq!(ask(server.address, "HEAD /size", ""), "200 ");
}

#[test]
fn a_response_that_was_cut_short_is_never_served_or_expected_as_whole() {
    let cut = |media: &str, body: &str| {
        let mut bytes = response(&format!("200 OK\nContent-Type: {media}"), format!("{body}..."));
        bytes.truncate(bytes.len() - 3);
        bytes
    };
    let tap = record(vec![
        (request("GET /list", ""), cut("application/json", "[1,")),
        (request("GET /events", ""), cut("text/event-stream", "data: 1\n\n")),
    ]);
    let server = serve(&tap, &["recorded"]);
    assert!(ask(server.address, "GET /list", "").starts_with("404 "));
    let events = String::from_utf8(send(server.address, &request("GET /events", ""))).unwrap();
    assert!(events.contains("Content-Length: 10\r\n") && events.ends_with("\r\n\r\ndata: 1\n\n"), "{events}");

    let (address, _) = origin(vec![response("200 OK\nContent-Type: application/json", "[1,2]")]);
    let said = tap.exits(0, &["verify", "recorded", "--target", &format!("http://{address}/")]).stderr;
    assert!(String::from_utf8(said).unwrap().contains("not checked: 1 answer"));
}

#[test]
fn verify_does_not_send_a_request_without_its_body() {
    let tap = Tap::new();
    let mut upload = entry("POST", "/save", "", json!({}));
    upload["request"]["headers"] = json!([{"name": "Content-Length", "value": "15"}]);
    har(&tap, "site.har", &[upload, entry("GET", "/next", "", json!({}))]);
    let (address, server) = origin(vec![response("200 OK", "{}")]);
    assert_eq!(verify(&tap, address, &["site.har"]), NOTHING);
    assert!(server.join().unwrap()[0].starts_with(b"GET /next "));
}

#[test]
fn diff_does_not_miss_a_message_whose_body_was_not_saved() {
    let tap = exported();
    har(&tap, "other.har", &[entry("GET", "/a", "", json!({"a": 2})), unsaved("GET", "/b")]);
    tap.run(&["diff", "site", "other.har"]);
}

#[test]
fn a_websocket_fragment_is_reported_and_neither_sent_nor_expected() {
    let upgrade = "Upgrade: websocket\r\nConnection: Upgrade\r\n";
    let opening = format!("GET /chat HTTP/1.1\r\nHost: site.test\r\n{upgrade}Sec-WebSocket-Version: 13\r\n\r\n");
    let accepted = format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}\r\n");
    let pushes = [accepted.as_bytes(), b"\x81\x02hi\x01\x04half"].concat();
    let tap = record(vec![(opening.into(), pushes), (request("GET /", ""), response("200 OK", ""))]);
    tap.run(&["export", "--format", "fixtures", "--out", "fixtures"]);

    let server = serve(&tap, &["recorded"]);
    for source in ["recorded", "fixtures"] {
        let said = tap.exits(0, &["verify", source, "--target", &format!("http://{}/", server.address)]).stderr;
        assert!(String::from_utf8(said).unwrap().contains("not checked: 1 step"), "{source}");
    }
    assert!(server.stop().contains("was not sent"));
    assert_eq!(served(&tap, "kind:message").len(), 2);
}
