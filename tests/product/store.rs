//! The store under crashes, damage, other processes and a full disk.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::Stdio,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering},
    thread,
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use serde_json::json;
use shadowtap::{
    model::{Body, Json, Kind, Record, RecordSink},
    store::Store,
};

use crate::support::{Running, Tap, eventually};

/// Answers `GET /N/SIZE` with SIZE bytes. For `/stream` it sends one event, and never ends.
fn origin() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let answer = |mut stream: TcpStream| {
        for line in BufReader::new(stream.try_clone()?).lines() {
            let Some(path) = line?.strip_prefix("GET ").and_then(|rest| Some(rest.split(' ').next()?.to_owned()))
            else {
                continue;
            };
            match path.rsplit('/').next().and_then(|size| size.parse().ok()) {
                Some(size) => stream.write_all(
                    &[format!("HTTP/1.1 200 OK\r\nContent-Length: {size}\r\n\r\n").into_bytes(), noise(size)].concat(),
                )?,
                None => {
                    stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: first\n\n")?
                }
            }
        }
        std::io::Result::Ok(())
    };
    thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(thread::spawn(move || answer(stream)))));
    address
}

/// The same incompressible bytes for the same size.
pub fn noise(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    SmallRng::seed_from_u64(size as u64).fill(&mut bytes[..]);
    bytes
}

pub fn capture(tap: &Tap, name: &str) -> Running {
    tap.start(&["capture", "--quiet", "--name", name, "--route", &format!("127.0.0.1:0=http://{}", origin())])
}

/// Ends a capture that must exit with 2, and gives what it said.
#[cfg(unix)]
pub fn stop_failed(mut proxy: Running) -> String {
    crate::support::signal("TERM", proxy.process.id());
    assert_eq!(proxy.process.wait().unwrap().code(), Some(2), "{}", proxy.stderr());
    proxy.stderr()
}

pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn new(proxy: &Running) -> Self {
        Self(BufReader::new(TcpStream::connect(proxy.address).unwrap()))
    }

    /// `None` once the proxy is gone.
    pub fn get(&mut self, number: usize, size: usize) -> Option<Vec<u8>> {
        self.0.get_mut().write_all(format!("GET /{number}/{size} HTTP/1.1\r\n\r\n").as_bytes()).ok()?;
        (&mut self.0).lines().map_while(Result::ok).find(String::is_empty)?;
        let mut body = vec![0; size];
        self.0.read_exact(&mut body).ok().map(|()| body)
    }
}

fn records(tap: &Tap, session: &str) -> Vec<Record> {
    let store = Store::open(&tap.path("store")).unwrap();
    store.reader(&store.session(session).unwrap()).unwrap().records_with_payloads().collect()
}

/// A finished session of ten blocks of ten records.
pub fn write_session(tap: &Tap, name: &str) {
    let mut writer = Store::open(&tap.path("store")).unwrap().create(name).unwrap();
    for number in 0..100 {
        let (id, body) = (writer.next_id(), json!({"number": number, "padding": hex::encode(noise(2000 + number))}));
        writer.add(Record {
            id,
            name: "row".into(),
            body: Body::Json(Json::from_serialize(&body)),
            ..Record::default()
        });
        if number % 10 == 9 {
            writer.seal_block();
        }
    }
    writer.finish().unwrap();
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

pub fn segment(tap: &Tap) -> PathBuf {
    files_under(&tap.path("store/sessions"))
        .into_iter()
        .find(|path| path.extension().is_some_and(|end| end == "blocks"))
        .unwrap()
}

#[test]
fn a_writer_killed_at_any_moment_keeps_all_that_a_reader_saw() {
    let (tap, mut rng) = (Tap::new(), SmallRng::seed_from_u64(1));
    let mut last_id = 0;
    for round in 0..25 {
        let name = format!("round-{round}");
        let (mut proxy, answered) = (capture(&tap, &name), AtomicUsize::new(0));
        let (mut client, size) = (Client::new(&proxy), [10, 3000, 90_000][round % 3]);
        // Wine may keep a killed process's sockets open.
        client.0.get_ref().set_read_timeout(Some(Duration::from_secs(2))).unwrap();
        let seen = thread::scope(|scope| {
            scope.spawn(|| {
                (0..20_000)
                    .map_while(|number| client.get(number, size))
                    .for_each(|_| _ = answered.fetch_add(1, Ordering::Relaxed))
            });
            thread::sleep(Duration::from_millis(rng.random_range(0..120)));
            let seen = records(&tap, &name).len();
            thread::sleep(Duration::from_micros(rng.random_range(0..30_000)));
            proxy.process.kill().unwrap();
            proxy.process.wait().unwrap();
            seen
        });
        let kept = records(&tap, &name);
        assert!((seen..=2 * answered.into_inner() + 2).contains(&kept.len()), "round {round}");
        for (position, record) in kept.iter().enumerate() {
            assert_eq!(record.name, format!("/{}/{size}", position / 2), "round {round} has a hole");
            assert!(std::mem::replace(&mut last_id, record.id) < record.id);
            assert!(record.kind == Kind::Request || record.is_unfinished() || record.raw == noise(size));
        }
    }
    assert_eq!(tap.json(&["sessions"]).len(), 25);
}

#[test]
fn two_captures_and_their_readers_share_a_store() {
    let (tap, done) = (Tap::new(), AtomicBool::new(false));
    let captures = [capture(&tap, "one"), capture(&tap, "two")];
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                (0..500)
                    .take_while(|_| !done.load(Ordering::Relaxed))
                    .for_each(|_| assert!(tap.exits(0, &["sessions"]).stderr.is_empty()))
            });
        }
        let mut clients = captures.each_ref().map(Client::new);
        (0..1500).for_each(|number| drop(clients[number % 2].get(number, 2000).unwrap()));
        eventually("every record", || (tap.run(&["search", "--count"]) == "3000\n").then_some(()));
        done.store(true, Ordering::Relaxed);
    });
    assert!(tap.error(&["sessions", "delete", "one", "--yes"]).contains("still being written"));
    drop(captures.map(Running::stop));
    let all = [records(&tap, "one"), records(&tap, "two")].concat();
    assert_eq!(all.iter().map(|record| record.id).collect::<std::collections::HashSet<_>>().len(), 3000);
    assert!(
        all.as_chunks().0.iter().all(|[asked, answer]| asked.pair == Some(answer.id) && answer.pair == Some(asked.id))
    );
}

#[test]
fn a_reader_does_without_an_index_that_another_process_holds() {
    let tap = Tap::new();
    write_session(&tap, "s");
    let held = fs::File::open(tap.path("store/index.lock")).unwrap();
    held.lock().unwrap();
    assert_eq!(tap.search(".number=42").len(), 1);
}

#[test]
fn damage_costs_one_block_and_is_reported() {
    type Damage = fn(&mut Vec<u8>);
    let damages: [(Damage, &str); 3] = [
        (|bytes| bytes[100_000] ^= 1, "the block of records 41 to 50 is lost"),
        (|bytes| bytes.truncate(bytes.len() - 7), "torn"),
        (|bytes| bytes[..300].fill(0), "is damaged"),
    ];
    for (damage, report) in damages {
        let tap = Tap::new();
        write_session(&tap, "s");
        let mut bytes = fs::read(segment(&tap)).unwrap();
        damage(&mut bytes);
        fs::write(segment(&tap), bytes).unwrap();
        for _before_and_after_repair in 0..2 {
            let output = tap.exits(0, &["search", "--count"]);
            assert_eq!(output.stdout, b"90\n");
            assert!(String::from_utf8_lossy(&output.stderr).contains(report), "{output:?}");
            tap.exits(1, &["sessions", "repair"]);
        }
    }
}

#[test]
fn all_but_the_segments_can_be_lost() {
    let tap = Tap::new();
    write_session(&tap, "s");
    let before = tap.search("").len();
    for path in files_under(&tap.path("store/index"))
        .into_iter()
        .chain([tap.path("store/ids"), segment(&tap).with_file_name("session.json")])
    {
        fs::write(&path, noise(fs::metadata(&path).unwrap().len() as usize)).unwrap();
    }
    assert_eq!((tap.search("").len(), tap.search(".number=42").len()), (before, 1));
    write_session(&tap, "next");
    assert_eq!(records(&tap, "next")[0].id, 101);
}

#[cfg(target_os = "linux")]
#[test]
fn on_a_full_disk_the_game_goes_on_and_recording_resumes() {
    let tap = Tap::new();
    let proxy = capture(&tap, "s");
    let limit_files = |bytes| {
        rlimit::prlimit(proxy.process.id() as _, rlimit::Resource::FSIZE, Some((bytes, rlimit::INFINITY)), None)
            .unwrap()
    };
    let mut client = Client::new(&proxy);
    client.get(0, 10).unwrap();
    eventually("the first exchange", || (tap.search("").len() == 2).then_some(()));

    limit_files(20_000);
    (1..=20).for_each(|number| assert_eq!(client.get(number, 30_000).unwrap(), noise(30_000)));
    eventually("a warning", || proxy.stderr().contains("NOT RECORDING").then_some(()));
    limit_files(rlimit::INFINITY);
    client.get(21, 10).unwrap();
    let gap = eventually("a record of the gap", || tap.search("kind:error").pop());
    assert!(gap["notes"][0].as_str().unwrap().contains("of payload went unrecorded"), "{gap}");

    assert!(stop_failed(proxy).contains("session s was not stored whole"));
    assert_eq!(tap.search("name:/0/10 or name:/21/10").len(), 4);
    let warnings = String::from_utf8(tap.exits(0, &["search"]).stderr).unwrap();
    assert!(warnings.contains(&format!("before record {}", gap["id"])), "{warnings}");
    assert!(warnings.lines().all(|line| line.contains("could not be stored")), "no file is damaged: {warnings}");
}

#[test]
fn a_body_past_the_limit_streams_in_and_out_and_survives_redecoding() {
    let (tap, size) = (Tap::new(), 20 << 20);
    let proxy = capture(&tap, "s");
    let body = Client::new(&proxy).get(0, size).unwrap();
    eventually("the whole body", || tap.search("note:*limit*").pop());
    proxy.stop();
    tap.run(&["redecode"]);
    let response = &tap.search("kind:response is:undecoded")[0];
    assert_eq!(
        (&response["size"], &response["notes"]),
        (&json!(size), &json!(["not decoded: larger than the limit of 16 MiB"]))
    );
    assert!(tap.exits(0, &["show", &response["id"].to_string(), "--raw"]).stdout == body);
}

#[test]
fn a_response_that_never_ends_is_seen_and_followed_while_it_runs() {
    let tap = Tap::new();
    let proxy = capture(&tap, "s");
    let follow = tap
        .command(&["search", "data first", "--follow", "--limit", "1", "--jq", ".body"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut client = Client::new(&proxy);
    client.0.get_mut().write_all(b"GET /stream HTTP/1.1\r\n\r\n").unwrap();
    assert_eq!(follow.wait_with_output().unwrap().stdout, b"\"data: first\\n\\n\"\n");
    assert_eq!(tap.run(&["show", "2", "--raw"]), "data: first\n\n");
    assert_eq!(tap.search("note:unfinished*").len(), 1);
}

#[test]
fn redecoding_keeps_ids_marks_and_comments() {
    let tap = Tap::new();
    let proxy = capture(&tap, "s");
    Client::new(&proxy).get(0, 10).unwrap();
    proxy.stop();
    let session = Store::open(&tap.path("store")).unwrap().session("s").unwrap();
    session.mark(2, true).and(session.comment(2, "進化?")).unwrap();
    let before = tap.search("");
    // As an interrupted run leaves it.
    let abandoned = segment(&tap).with_file_name("00000000000000ff.blocks");
    fs::write(&abandoned, noise(99)).unwrap();
    tap.run(&["redecode"]);
    assert_eq!((tap.search(""), abandoned.exists()), (before, false));
    assert_eq!(tap.run(&["search", "is:marked", "--jq", "[.id, .comment]"]), "[2,\"進化?\"]\n");
}

#[test]
fn deleting_asks_first_and_gives_the_disk_back() {
    let tap = Tap::new();
    ["old", "kept"].into_iter().for_each(|name| write_session(&tap, name));
    let size = || files_under(&tap.path("store")).iter().map(|path| fs::metadata(path).unwrap().len()).sum::<u64>();
    let before = size();
    assert!(tap.error(&["sessions", "rename", "old", "KEPT"]).contains("already"));
    tap.run(&["sessions", "rename", "old", "古い"]);
    assert!(tap.error(&["sessions", "delete", "古い"]).contains("Delete 1 session"));
    tap.run(&["sessions", "prune", "--older-than", "1d", "--yes"]);
    tap.run(&["sessions", "delete", "古い", "--yes"]);
    assert!(size() < before - 200_000);
    assert_eq!(tap.run(&["search", ".number=42", "--count-by", "session"]), "COUNT  VALUE\n    1  kept\n");
    tap.run(&["sessions", "prune", "--older-than", "0s", "--yes"]);
    assert!(tap.json(&["sessions"]).is_empty());
}

#[test]
fn a_newer_format_is_refused() {
    let tap = Tap::new();
    assert!(tap.search("").is_empty());
    write_session(&tap, "s");
    fs::write(tap.path("store/format"), "shadowtap store, format 3\n").unwrap();
    assert!(tap.error(&["sessions"]).contains("has format 3, and this shadowtap reads up to 2"));
}

/// `store-v1` is the start of a demo, with a mark, a comment, a late answer, a tail and a spilled body.
#[test]
fn a_store_of_format_1_opens_whole() {
    let (tap, data) = (Tap::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data"));
    for file in files_under(&data.join("store-v1")) {
        let copy = tap.path("store").join(file.strip_prefix(data.join("store-v1")).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).and_then(|()| fs::copy(file, copy)).unwrap();
    }
    let expected = fs::read_to_string(data.join("store-v1.ndjson")).unwrap();
    let expected: Vec<serde_json::Value> = expected.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(tap.search(""), expected);
    let spilled = &tap.search("name:/large kind:response")[0]["id"];
    assert_eq!(tap.run(&["show", &spilled.to_string(), "--raw"]), "large ".repeat(200));
    let format = || fs::read_to_string(tap.path("store/format")).unwrap();
    assert_eq!(format().trim(), "shadowtap store, format 1");
    // This reads every payload too.
    tap.run(&["redecode", "--session", "demo"]);
    assert_eq!(format().trim(), "shadowtap store, format 2");
    assert!(tap.search("session:demo is:undecoded").is_empty());
    assert_eq!(
        tap.search("session:demo ..result_code").len(),
        expected.iter().filter(|record| record["body"]["data_headers"].is_object()).count()
    );
}
