//! `demo`, `serve` and `verify`.

mod bytes;
mod headers;
mod http2;
mod incomplete;
mod matches;
mod plain;
mod raw;
mod shadowverse;

use std::net::SocketAddr;

use serde_json::Value;

use crate::support::{Running, Tap};

/// It records the session `served`.
fn serve(tap: &Tap, arguments: &[&str]) -> Running {
    tap.start(&[&["serve", "--quiet", "--listen", "127.0.0.1:0", "--name", "served"], arguments].concat())
}

/// Each finding as "rule name path".
#[track_caller]
fn verify(tap: &Tap, server: SocketAddr, arguments: &[&str]) -> Vec<String> {
    let findings = tap.json(&[&["verify", "--target", &format!("http://{server}/")], arguments].concat());
    let line =
        |finding: &Value| ["rule", "name", "path"].map(|key| finding[key].as_str().unwrap_or_default()).join(" ");
    findings.iter().map(|finding| line(finding).trim_end().into()).collect()
}

const NOTHING: [&str; 0] = [];

/// Of the session `served`, once its server has stopped.
fn served(tap: &Tap, query: &str) -> Vec<Value> {
    tap.json(&["search", query, "--session", "served"])
}
