//! Builds the HAR files that the toolkit's tests read.

use std::fs;

use serde_json::{Value, json};
use shadowtap::decode::layers::to_base64;

use crate::support::Tap;

/// A GET of `url`, and its response.
pub(super) fn download(url: &str, status: u16, headers: &[(&str, &str)], body: &[u8]) -> Value {
    let headers: Value = headers.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    json!({
        "request": {"method": "GET", "url": url, "headers": []},
        "response": {"status": status, "headers": headers, "content": {"text": to_base64(body), "encoding": "base64"}},
    })
}

/// A POST to `path` of a game with no profile, with JSON both ways.
pub(super) fn call(path: &str, request: Value, response: Value) -> Value {
    let headers = [("Content-Type", "application/json")];
    let mut entry = download(&format!("http://game.test{path}"), 200, &headers, response.to_string().as_bytes());
    entry["request"]["method"] = "POST".into();
    entry["request"]["postData"] = json!({"mimeType": "application/json", "text": request.to_string()});
    entry
}

/// A call whose request says nothing.
pub(super) fn answer(path: &str, response: Value) -> Value {
    call(path, json!({}), response)
}

/// Writes `NAME.har`, with the entries a second apart on a day of June.
pub(super) fn write_har(tap: &Tap, name: &str, day: u8, entries: &[Value]) {
    let mut entries = entries.to_vec();
    for (second, entry) in entries.iter_mut().enumerate() {
        entry["startedDateTime"] = format!("2026-06-{day:02}T12:{:02}:{:02}Z", second / 60, second % 60).into();
    }
    let har = json!({"log": {"version": "1.2", "entries": entries}});
    fs::write(tap.path(&format!("{name}.har")), har.to_string()).unwrap();
}

/// Stores the entries as a session.
pub(super) fn import(tap: &Tap, name: &str, day: u8, entries: &[Value]) {
    write_har(tap, name, day, entries);
    tap.run(&["import", &format!("{name}.har"), "--name", name]);
}

/// What a command that must end with `status` says on stderr.
#[track_caller]
pub(super) fn said(tap: &Tap, status: i32, arguments: &[&str]) -> String {
    String::from_utf8(tap.exits(status, arguments).stderr).unwrap()
}
