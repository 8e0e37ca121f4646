//! What the commands that describe a recording may overwrite.

use std::fs;

use serde_json::json;

use super::traffic::{answer, said, write_har};
use crate::support::Tap;

#[test]
fn an_output_never_replaces_a_source() {
    let tap = Tap::new();
    for name in ["a", "b"] {
        write_har(&tap, name, 1, &[answer("/shop", json!({"id": 1}))]);
    }
    let captured = fs::read(tap.path("a.har")).unwrap();
    for command in ["report a.har", "report b.har --reference a.har", "schema a.har --format csharp"] {
        let arguments: Vec<&str> = command.split(' ').chain(["--out", "./a.har", "--force"]).collect();
        assert!(said(&tap, 2, &arguments).contains("would replace the source a.har"), "{command}");
    }
    assert_eq!(fs::read(tap.path("a.har")).unwrap(), captured);
}
