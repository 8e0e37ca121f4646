//! The community's files, and what `import` does with any file.

use std::fs;

use serde_json::{Value, json};

use super::{import, zip};
use crate::support::Tap;

fn row(second: u32, direction: &str, uri: Option<&str>, body: Value) -> String {
    format!(
        "{}\n",
        json!({"ts": format!("2026-06-07T12:00:{second:02}.1234567Z"), "direction": direction, "uri": uri, "body": body})
    )
}

fn battle(first: u32) -> String {
    row(first, "receive", None, json!({"uri": "Matched", "bid": "42", "userName": "進化"}))
        + &row(first + 2, "send", Some("Swap"), json!({"idxList": [first]}))
}

fn calls() -> String {
    let row = |second, direction, body| {
        let ts = format!("2026-06-07T11:00:0{second}.0000000Z");
        json!({"ts": ts, "direction": direction, "url": "http://localhost:5148/load/index", "encrypted": false, "body": body})
    };
    format!(
        "{}\n{}\n",
        row(0, "request", json!({"steam_id": 1})),
        row(2, "response", json!({"data_headers": {"result_code": 102}}))
    )
}

fn fields(records: &[Value], names: &[&str]) -> Value {
    records.iter().map(|record| names.iter().map(|name| record[name].clone()).collect::<Value>()).collect()
}

#[test]
fn players_files_merge_by_time_from_paths_a_folder_or_a_zip() {
    let tap = Tap::new();
    let files = [
        ("a/battle-traffic.ndjson", battle(0)),
        ("a/traffic.ndjson", calls()),
        ("b/battle-traffic.ndjson", battle(1)),
        ("b/notes.txt", "hello".into()),
    ];
    for (name, text) in &files {
        fs::create_dir_all(tap.path("all").join(name).parent().unwrap()).unwrap();
        fs::write(tap.path("all").join(name), text).unwrap();
    }
    fs::write(tap.path("packed"), zip(files.map(|(name, text)| (name.into(), text.into())))).unwrap();
    tap.run(&["import", "all"]);
    tap.run(&["import", "packed"]);
    tap.run(&["import", "all/b/battle-traffic.ndjson", "all/a", "--name", "listed"]);
    for session in ["all", "packed", "listed"] {
        let records = tap.json(&["search", "--session", session]);
        let expected = json!([
            [1, "up", "load/index", null],
            [1, "down", "load/index", null],
            [2, "down", "Matched", "42"],
            [3, "down", "Matched", "42"],
            [2, "up", "Swap", "42"],
            [3, "up", "Swap", "42"],
        ]);
        assert_eq!(fields(&records, &["conn", "dir", "name", "battle"]), expected);
        assert_eq!((&records[1]["pair"], &records[1]["took_ms"]), (&records[0]["id"], &json!(2000.0)));
        assert!(records[1]["failure"].as_str().unwrap().starts_with("102"));
        assert_eq!(records[2]["time"], "2026-06-07T12:00:00.1234567Z");
    }
}

#[test]
fn a_tsv_has_a_connection_for_each_recipient() {
    let rows = ["00000000000a", "00000000000b", "00000000000a"].map(|to| format!("{to}\tDeal\t{{\"playSeq\":3}}\n"));
    let expected = json!([[1, "00000000000a", "Deal"], [2, "00000000000b", "Deal"], [1, "00000000000a", "Deal"]]);
    let records = import(rows.concat()).0;
    assert_eq!(fields(&records, &["conn", "player", "name"]), expected);
    let from_a_spreadsheet = rows.concat().replace('"', "\"\"").replace('{', "\"{").replace('}', "}\"");
    assert_eq!(import(from_a_spreadsheet).0, records);
}

#[test]
fn text_reads_the_same_however_windows_saved_it() {
    for text in [battle(0), serde_json::to_string_pretty(&super::game::har(&super::game::session())).unwrap()] {
        let saved = format!("\u{feff}\n{text}\n").replace('\n', "\r\n");
        let wide = |bytes: fn(u16) -> [u8; 2]| saved.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
        let clean = import(text).0;
        for file in [saved.clone().into(), wide(u16::to_le_bytes), wide(u16::to_be_bytes)] {
            assert_eq!(import(file).0, clean);
        }
    }
}

#[test]
fn a_damaged_row_is_named_by_its_line_even_if_it_is_the_first() {
    let (records, said) = import(format!("ion\":\"send\"}}\n\n{}{{\"ts\":\"soon\"}}\n{}", battle(0), battle(5)));
    assert_eq!(records.len(), 4);
    assert!(
        said.contains("capture, line 1: left out")
            && said.contains("capture, line 5: left out: \"soon\" is not a time"),
        "{said}"
    );
}

#[test]
fn a_failed_import_leaves_nothing() {
    let tap = Tap::new();
    fs::write(tap.path("good"), battle(0)).unwrap();
    fs::write(tap.path("notes.txt"), "{\"log\": 5}").unwrap();
    fs::write(tap.path("empty"), "").unwrap();
    for (arguments, cause) in [
        (&["good", "notes.txt"][..], "cannot import notes.txt: it is no kind of capture"),
        (&["good", "gone.har"], "cannot import gone.har"),
        (&["empty"], "there is no traffic to read in empty"),
        (&["good", "--keylog", "notes.txt"], "notes.txt is no TLS key log"),
    ] {
        let said = tap.error(&[&["import"], arguments].concat());
        assert!(said.contains(cause), "{said}");
        assert_eq!(fs::read_dir(tap.path("store/sessions")).unwrap().count(), 0);
    }
}

#[cfg(unix)]
#[test]
fn an_interrupted_import_leaves_nothing() {
    use std::process::Stdio;
    let tap = Tap::new();
    fs::write(tap.path("long"), battle(0).repeat(5000)).unwrap();
    // Far more than it can read before the signal, which ends it long before the last.
    let import = tap.command(&["import"]).args(["long"; 200]).stderr(Stdio::piped()).spawn().unwrap();
    crate::support::eventually("a first block", || {
        let mut files = fs::read_dir(tap.path("store/sessions/000001")).ok()?.flatten();
        files.find(|file| file.metadata().is_ok_and(|file| file.len() > 0))
    });
    crate::support::signal("INT", import.id());
    let output = import.wait_with_output().unwrap();
    assert_eq!(
        (output.status.code(), &output.stderr[..]),
        (Some(2), &b"error: interrupted; nothing was imported\n"[..])
    );
    assert_eq!(fs::read_dir(tap.path("store/sessions")).unwrap().count(), 0);
}
