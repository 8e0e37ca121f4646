//! No command loses data, or passes a part off as the whole.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use serde_json::json;
use shadowtap::{
    model::{Body, Json, Note, Record, RecordId, RecordSink, Time},
    store::{DamageKind, Follower, Merge, MergeEvent, MergeOrder, Reader, SelectAll, Snapshot, Store, Writer},
};

use crate::{
    store::{files_under, noise, segment, write_session},
    support::Tap,
};

fn store(tap: &Tap) -> Store {
    Store::open(&tap.path("store")).unwrap()
}

fn reader(tap: &Tap, name: &str) -> Reader {
    store(tap).reader(&store(tap).session(name).unwrap()).unwrap()
}

fn damage(tap: &Tap, name: &str) -> Vec<DamageKind> {
    let reader = reader(tap, name);
    reader.records_with_payloads().for_each(drop);
    reader.damage().into_iter().map(|damage| damage.kind).collect()
}

#[cfg(unix)]
fn contents(folder: &Path) -> std::collections::BTreeMap<std::path::PathBuf, Vec<u8>> {
    files_under(folder).into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn add_at(writer: &mut Writer, second: i64) -> RecordId {
    let id = writer.next_id();
    writer.add(Record {
        id,
        name: second.to_string(),
        time: Time::new(second * 1_000_000_000, 0),
        ..Record::default()
    });
    id
}

/// Adds a record whose block is sealed before its payload has come, in pieces of 1,000 bytes.
fn add_slow(writer: &mut Writer, size: usize) -> RecordId {
    let mut record = Record { id: writer.next_id(), body: Body::Bytes, ..Record::default() };
    writer.add(Record { spilled: true, notes: vec![Note::Unfinished], ..record.clone() });
    writer.seal_block();
    for piece in noise(size).chunks(1000) {
        writer.spill(record.id, Bytes::copy_from_slice(piece));
    }
    record.set_raw(noise(size).into());
    writer.revise(record.clone());
    record.id
}

/// Session `s`: record 1 has its payload in the file of late changes, and record 2 in a file of its own.
fn write_slow_session(tap: &Tap) {
    let mut writer = store(tap).create("s").unwrap();
    assert_eq!([add_slow(&mut writer, 5000), add_slow(&mut writer, 100_000)], [1, 2]);
    writer.finish().unwrap();
}

fn loader_file(tap: &Tap, name: &str, endpoint: &str) {
    let row = |direction, body| {
        let url = format!("https://utoongaize.shadowverse.jp/shadowverse/{endpoint}");
        json!({"ts": "2026-06-07T12:00:00Z", "direction": direction, "url": url, "encrypted": false, "body": body})
    };
    let answer = json!({"data_headers": {"result_code": 1}, "data": {"rank": 1}});
    fs::write(tap.path(name), format!("{}\n{}\n", row("request", json!({})), row("response", answer))).unwrap();
}

#[test]
fn redecoding_discards_no_byte_that_it_could_not_read() {
    let mut rng = SmallRng::seed_from_u64(7);
    for round in 0..60 {
        let tap = Tap::new();
        let mut writer = store(&tap).create("s").unwrap();
        add_slow(&mut writer, 50);
        add_at(&mut writer, 1);
        let session = writer.finish().unwrap();
        let path = segment(&tap).with_extension(["blocks", "late"][round % 2]);
        edit(&path, |bytes| {
            let at = rng.random_range(0..bytes.len());
            if round % 3 == 0 { bytes.truncate(at) } else { bytes[at] ^= 1 << rng.random_range(0..8) }
        });
        let damaged = fs::read(&path).unwrap();
        store(&tap).delete_index();
        assert!(!damage(&tap, "s").is_empty(), "round {round}");
        for _ in 0..2 {
            let _ = store(&tap).rewrite(&session, |_| Vec::new());
            assert_eq!(fs::read(&path).ok().as_ref(), Some(&damaged), "round {round}");
            assert!(!damage(&tap, "s").is_empty(), "round {round} now passes as whole");
        }
    }
}

#[test]
fn a_torn_session_is_decoded_again_and_keeps_its_old_files() {
    let tap = Tap::new();
    write_session(&tap, "s");
    let old = segment(&tap);
    edit(&old, |bytes| bytes.truncate(bytes.len() - 7));
    tap.run(&["redecode"]);
    assert_eq!(damage(&tap, "s"), [DamageKind::KeptSegment { path: old.clone() }]);
    fs::remove_file(old).unwrap();
    tap.run(&["sessions", "repair"]);
    assert_eq!(tap.run(&["search", "--count"]), "90\n");
}

#[test]
fn repair_mends_a_summary_that_only_the_index_has() {
    let tap = Tap::new();
    write_session(&tap, "s");
    let whole = fs::read(segment(&tap)).unwrap();
    edit(&segment(&tap), |bytes| bytes[9] ^= 1);
    tap.run(&["sessions", "repair"]);
    assert!(fs::read(segment(&tap)).unwrap() == whole);
}

#[test]
fn a_file_cut_between_two_frames_is_damage() {
    let tap = Tap::new();
    write_slow_session(&tap);
    edit(&segment(&tap).with_file_name("bodies/2"), |bytes| bytes.truncate(50 * 1012));
    assert_eq!(damage(&tap, "s"), [DamageKind::BodyFile { id: 2 }]);
    tap.error(&["show", "2", "--raw"]);
    tap.run(&["redecode"]);
    assert_eq!(damage(&tap, "s"), [DamageKind::BodyFile { id: 2 }], "redecoding does not make it pass as whole");

    fs::write(segment(&tap), "").unwrap();
    assert!(matches!(damage(&tap, "s")[..], [DamageKind::Truncated { .. }]));
}

#[test]
fn redecoding_ignores_a_leftover_body_file() {
    let tap = Tap::new();
    write_slow_session(&tap);
    fs::write(segment(&tap).with_file_name("bodies/1"), "").unwrap();
    tap.run(&["redecode"]);
    assert!(tap.exits(0, &["show", "1", "--raw"]).stdout == noise(5000));
}

#[test]
fn a_reader_outlives_redecode_and_says_what_delete_took() {
    let tap = Tap::new();
    write_slow_session(&tap);
    let [first, second] = [(); 2].map(|()| reader(&tap, "s"));
    tap.run(&["redecode"]);
    assert!(first.get(1).unwrap().raw == noise(5000) && first.get(2).unwrap().raw == noise(100_000));
    first.ensure_whole().unwrap();

    tap.run(&["sessions", "delete", "s", "--yes"]);
    assert!(second.get(1).unwrap().raw == noise(5000));
    assert!(!second.get(2).unwrap().has_whole_payload());
    assert_eq!(second.take_damage_warnings().len(), 1);
    assert_eq!(second.ensure_whole().unwrap_err().kind, DamageKind::BodyFile { id: 2 });
}

#[test]
fn a_follower_gets_the_end_of_a_session_that_was_decoded_again() {
    let tap = Tap::new();
    let mut writer = store(&tap).create("s").unwrap();
    add_at(&mut writer, 1);
    writer.flush();
    let mut follower = Follower::new(reader(&tap, "s"));
    let mut names = Vec::new();
    let mut poll = || {
        follower.poll(|record| {
            names.push(record.name.clone());
            Ok::<(), ()>(())
        })
    };
    poll().unwrap();
    add_at(&mut writer, 2);
    writer.finish().unwrap();
    tap.run(&["redecode"]);
    poll().unwrap();
    assert_eq!(names, ["1", "2"]);
}

#[test]
fn a_session_is_not_confused_with_a_later_one_in_its_folder() {
    let tap = Tap::new();
    write_session(&tap, "old");
    let old = store(&tap).session("old").unwrap();
    tap.run(&["sessions", "delete", "old", "--yes"]);
    write_session(&tap, "new");
    assert!(store(&tap).reader(&old).is_err() && store(&tap).delete(&[old]).is_err());
    assert_eq!(tap.run(&["search", "--count"]), "100\n");
}

#[test]
fn a_lost_label_hides_no_records_and_costs_no_edition() {
    let tap = Tap::new();
    write_session(&tap, "s");
    let interrupted = segment(&tap).with_file_name("0000000000000000.blocks");
    fs::write(&interrupted, noise(99)).unwrap();
    fs::remove_file(interrupted.with_file_name("session.json")).unwrap();
    tap.run(&["sessions", "prune", "--older-than", "1d", "--yes"]);
    tap.run(&["redecode"]);
    assert_eq!(tap.run(&["search", "--count"]), "100\n");
    assert!(interrupted.exists());
}

#[test]
fn a_session_that_cannot_be_opened_is_an_error_and_hides_no_other() {
    let tap = Tap::new();
    write_session(&tap, "broken");
    fs::remove_file(segment(&tap)).unwrap();
    write_session(&tap, "whole");
    assert_eq!(tap.exits(2, &["search", "--count"]).stdout, b"100\n");
    assert!(String::from_utf8(tap.exits(2, &["sessions"]).stdout).unwrap().contains("whole"));
    tap.run(&["show", "101"]);
    tap.exits(1, &["sessions", "repair"]);
    tap.run(&["sessions", "delete", "broken", "--yes"]);
    tap.run(&["sessions"]);
}

#[test]
fn an_import_is_unseen_until_it_is_whole_and_a_killed_one_is_cleared_away() {
    let tap = Tap::new();
    let mut killed = store(&tap).create_import(None, "s").unwrap();
    let mut running = store(&tap).create_import(None, "s").unwrap();
    for writer in [&mut killed, &mut running] {
        add_at(writer, 1);
        writer.seal_block();
    }
    assert!(tap.json(&["sessions"]).is_empty());
    drop(killed);
    write_session(&tap, "s");
    assert!(!tap.path("store/sessions/000001").exists());
    assert_eq!(running.finish().unwrap().name(), "s-2");
    assert_eq!(tap.run(&["search", "--count"]), "101\n");
}

#[cfg(unix)]
#[test]
fn a_capture_whose_store_is_removed_says_so_and_fails() {
    use crate::{
        store::{Client, capture, stop_failed},
        support::eventually,
    };
    let tap = Tap::new();
    let proxy = capture(&tap, "s");
    let mut client = Client::new(&proxy);
    client.get(0, 10).unwrap();
    eventually("the first exchange", || (tap.search("").len() == 2).then_some(()));
    eventually("the store to go", || fs::remove_dir_all(tap.path("store")).ok());
    write_session(&tap, "next");
    assert_eq!(client.get(1, 10).unwrap(), noise(10));
    eventually("a warning", || proxy.stderr().contains("NOT RECORDING").then_some(()));
    let said = stop_failed(proxy);
    assert!(said.contains("were removed") && !said.contains("stored 4"), "{said}");
    tap.run(&["sessions", "repair"]);
}

/// Linux takes writes to /dev/null, and refuses to sync it.
#[cfg(target_os = "linux")]
#[test]
fn a_failed_sync_is_a_loss_and_removes_no_copy() {
    let tap = Tap::new();
    let mut writer = store(&tap).create("s").unwrap();
    std::os::unix::fs::symlink("/dev/null", segment(&tap).with_extension("late")).unwrap();
    add_slow(&mut writer, 5000);
    let error = writer.finish().unwrap_err().to_string();
    assert!(error.contains("did not confirm"), "{error}");
    assert!(segment(&tap).with_file_name("bodies/1").exists());
    assert!(matches!(damage(&tap, "s")[..], [DamageKind::Unrecorded { .. }]));
}

#[test]
fn no_verdict_is_given_on_a_session_with_a_marked_gap() {
    let tap = Tap::new();
    loader_file(&tap, "a.ndjson", "load/index");
    tap.run(&["import", "a.ndjson"]);
    let mut writer = store(&tap).create("s").unwrap();
    for record in reader(&tap, "a").records_with_payloads() {
        let id = writer.next_id();
        let pair = record.is_answer().then_some(id - 1);
        writer.add(Record { id, pair, ..record });
    }
    let id = writer.next_id();
    writer.add(Record { id, ..Record::unrecorded(Time::now(), "2 records went unrecorded".into()) });
    writer.finish().unwrap();
    tap.run(&["redecode"]);
    assert_eq!(damage(&tap, "s"), [DamageKind::Gap { id }]);

    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let target = format!("http://{}/", server.local_addr().unwrap());
    tap.error(&["export", "--session", "s", "--format", "fixtures", "--out", "all"]);
    for source in ["s", "all"] {
        for command in [&["check", source][..], &["diff", source, source], &["verify", source, "--target", &target]] {
            let said = tap.error(command);
            assert!(said.contains("could not be stored"), "{command:?}: {said}");
        }
    }

    tap.error(&["export", "not name:unrecorded", "--session", "s", "--format", "fixtures", "--out", "rest"]);
    tap.run(&["diff", "rest", "rest"]);
}

#[test]
fn a_folder_that_is_no_store_keeps_its_index() {
    let tap = Tap::new();
    fs::create_dir_all(tap.path("store/index")).unwrap();
    fs::write(tap.path("store/index/mine.html"), "mine").unwrap();
    loader_file(&tap, "a.ndjson", "load/index");
    tap.run(&["sessions", "repair"]);
    assert!(tap.error(&["import", "a.ndjson"]).contains("no store"));
    assert_eq!(files_under(&tap.path("store")), [tap.path("store/index/mine.html")]);
}

#[test]
fn a_profile_that_is_given_from_the_stores_own_folder_is_not_rewritten() {
    let tap = Tap::new();
    let profile = "# Mine.\nname = \"mine\"\nhosts = [\"game.test\"]\n[request]\nlayers = [\"json\"]\n[response]\nlayers = [\"json\"]\n";
    fs::create_dir_all(tap.path("store/profiles")).unwrap();
    fs::write(tap.path("store/profiles/mine.toml"), profile).unwrap();
    loader_file(&tap, "a.ndjson", "load/index");
    tap.run(&["import", "a.ndjson", "--profile", "store/profiles/mine.toml"]);
    assert_eq!(fs::read_to_string(tap.path("store/profiles/mine.toml")).unwrap(), profile);
}

#[test]
fn pruning_states_its_date_and_takes_neither_months_for_minutes_nor_a_damaged_session() {
    let tap = Tap::new();
    write_session(&tap, "s");
    assert!(tap.error(&["sessions", "prune", "--older-than", "0M", "--yes"]).contains("months"));
    tap.error(&["search", "after:6M"]);
    let before = Time::now().format_local("%Y-%m-%d");
    let question = tap.error(&["sessions", "prune", "--older-than", "0s"]);
    let dates = [before, Time::now().format_local("%Y-%m-%d")];
    assert!(dates.iter().any(|date| question.contains(&format!("that ended before {date}"))), "{question}");
    tap.run(&["sessions", "prune", "--older-than", "99999999w", "--yes"]);
    edit(&segment(&tap), |bytes| bytes.truncate(100));
    tap.run(&["sessions", "prune", "--older-than", "0s", "--yes"]);
    assert_eq!(tap.json(&["sessions"]).len(), 1);
}

#[test]
fn force_deletes_only_what_it_replaces() {
    let tap = Tap::new();
    loader_file(&tap, "a.ndjson", "load/index");
    tap.run(&["import", "a.ndjson"]);
    let cases: [(&[&str], &str); 5] = [
        (&["export", "--format", "openverse-stubs"], "mypage_index.json"),
        (&["export", "--format", "svsim"], "battle-traffic.ndjson"),
        (&["export", "--format", "svsim"], "player-2/traffic.ndjson"),
        (&["export", "--format", "fixtures"], "exchanges/0100-mine.json"),
        (&["schema", "a", "--format", "json-schema"], "mine.schema.json"),
    ];
    for (command, name) in cases {
        let own = tap.path("out").join(name);
        fs::create_dir_all(own.parent().unwrap()).unwrap();
        fs::write(&own, "mine").unwrap();
        for _ in 0..2 {
            let said = tap.exits(0, &[command, &["--out", "out", "--force"]].concat()).stderr;
            assert!(String::from_utf8(said).unwrap().contains(name));
            assert_eq!(fs::read_to_string(&own).unwrap(), "mine");
        }
    }

    fs::create_dir_all(tap.path("other/load_index.json")).unwrap();
    fs::write(tap.path("other/load_index.json/mine"), "mine").unwrap();
    tap.error(&["export", "--format", "openverse-stubs", "--out", "other", "--force"]);
    assert!(tap.path("other/load_index.json/mine").exists());
}

#[test]
fn an_export_of_a_damaged_session_fails_and_replaces_nothing() {
    let tap = Tap::new();
    write_session(&tap, "s");
    let export = |status, out| tap.exits(status, &["export", "--format", "ndjson", "--force", "--out", out]);
    export(0, "whole.ndjson");
    edit(&segment(&tap), |bytes| bytes[100_000] ^= 1);
    export(2, "whole.ndjson");
    export(2, "rest.ndjson");
    let lines = |name| fs::read_to_string(tap.path(name)).unwrap().lines().count();
    assert_eq!([lines("whole.ndjson"), lines("rest.ndjson")], [100, 90]);
}

#[cfg(unix)]
#[test]
fn a_failed_write_leaves_the_old_file() {
    let tap = Tap::new();
    write_session(&tap, "s");
    let commands = [
        "schema s --format markdown --out out/page.md --force",
        "schema s --format json-schema --out out/schemas --force",
        "export --format ndjson --out out/all.ndjson --force",
        "export --format fixtures --out out/fixtures --force",
    ];
    for command in commands {
        tap.run(&command.split(' ').collect::<Vec<_>>());
        let before = contents(&tap.path("out"));
        let script = format!("trap '' XFSZ; ulimit -f 0; exec \"$0\" {command} --store store");
        let mut shell = std::process::Command::new("sh");
        let output = shell.args(["-c", &script, env!("CARGO_BIN_EXE_shadowtap")]).current_dir(tap.path("")).output();
        let said = String::from_utf8(output.unwrap().stderr).unwrap();
        assert!(said.contains("cannot write out/"), "{command}: {said}");
        assert!(contents(&tap.path("out")) == before, "{command}");
    }
}

#[test]
fn sessions_merge_by_time_however_they_overlap() {
    let tap = Tap::new();
    let mut rng = SmallRng::seed_from_u64(3);
    let mut expected = Vec::new();
    let mut live = Vec::new();
    for number in 0..40 {
        let mut writer = store(&tap).create(&format!("s{number}")).unwrap();
        let mut second = rng.random_range(0..300);
        for _ in 0..rng.random_range(0..20) {
            second += rng.random_range(0..9);
            expected.push((second, number, add_at(&mut writer, second)));
            if rng.random_bool(0.2) {
                writer.seal_block();
            }
        }
        if number % 2 == 0 {
            writer.flush();
            live.push(writer);
        } else {
            writer.finish().unwrap();
        }
    }
    expected.sort();
    let expected: Vec<RecordId> = expected.into_iter().map(|(_, _, id)| id).collect();
    let ids = |flags: &[&str]| -> Vec<RecordId> {
        tap.run(&[&["search", "--jq", ".id"], flags].concat()).lines().map(|line| line.parse().unwrap()).collect()
    };
    assert_eq!(ids(&[]), expected);
    assert_eq!(ids(&["--limit", "50"]), expected[..50]);
    assert_eq!(ids(&["--last", "150"]), expected[expected.len() - 150..]);
    assert_eq!(ids(&["--follow", "--limit", &expected.len().to_string()]), expected);
    assert_eq!(ids(&["--session", "s1", "--session", "s3", "--session", "s1"]), ids(&["session:s1 or session:s3"]));
}

#[test]
fn following_goes_on_from_the_merged_past() {
    let tap = Tap::new();
    let [mut one, mut two] = ["one", "two"].map(|name| store(&tap).create(name).unwrap());
    let add = |writer: &mut Writer, second| {
        add_at(writer, second);
        writer.flush();
    };
    add(&mut two, 1);
    add(&mut one, 2);
    let mut command = tap.command(&["search", "--follow", "--limit", "4", "--jq", ".name"]);
    let mut follow = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(follow.stdout.take().unwrap()).lines();
    let mut expect = |name: &str| assert_eq!(lines.next().unwrap().unwrap(), Json::from_serialize(name).as_str());
    expect("1");
    expect("2");
    add(&mut two, 3);
    expect("3");
    add(&mut store(&tap).create("three").unwrap(), 4);
    expect("4");
    assert!(follow.wait().unwrap().success());
}

#[test]
fn sessions_that_do_not_overlap_are_open_one_at_a_time() {
    let tap = Tap::new();
    for hour in [3, 1, 2] {
        let mut writer = store(&tap).create(&hour.to_string()).unwrap();
        for second in 0..3 {
            add_at(&mut writer, Duration::from_hours(hour).as_secs() as i64 + second);
        }
        writer.finish().unwrap();
    }
    let mut merge = Merge::<Snapshot>::new(&store(&tap), Arc::new(SelectAll), MergeOrder::OldestFirst);
    merge.add_sessions(store(&tap).sessions().unwrap());
    let mut sessions = String::new();
    while let Some(merged) = merge.next() {
        assert!(merge.readers().count() <= 1);
        if let MergeEvent::Record(record) = merged {
            sessions += &record.session.unwrap();
        }
    }
    assert_eq!(sessions, "111222333");
}
