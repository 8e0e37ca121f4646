//! Other tools' captures.

mod charles;
mod exact_bytes;
mod game;
mod http2;
pub mod packets;
mod rows;
mod tls;

use std::{
    fs,
    io::{Cursor, Read, Write},
    net::{TcpListener, TcpStream},
};

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use serde_json::{Value, json};
use shadowtap::{
    decode::layers::compression,
    model::{Dir, Layer},
};

use self::packets::{ETHERNET, Segment};
use crate::support::Tap;

/// The records of a file whose name says nothing, and what was said about it.
#[track_caller]
fn import(file: impl AsRef<[u8]>) -> (Vec<Value>, String) {
    let tap = Tap::new();
    fs::write(tap.path("capture"), file).unwrap();
    let said = String::from_utf8(tap.exits(0, &["import", "capture"]).stderr).unwrap();
    (tap.search(""), said)
}

fn zip(members: impl IntoIterator<Item = (String, Vec<u8>)>) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in members {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(&content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// All but when and on which connection they were seen.
fn messages(mut records: Vec<Value>) -> Vec<Value> {
    for record in &mut records {
        record
            .as_object_mut()
            .unwrap()
            .retain(|key, _| !["time", "took_ms", "conn", "session"].contains(&key.as_str()));
    }
    records
}

fn names(records: &[Value], kind: &str) -> Vec<String> {
    let of_kind = records.iter().filter(|record| record["kind"] == kind);
    of_kind.map(|record| record["name"].as_str().unwrap().into()).collect()
}

fn segments(size: usize) -> Vec<Segment> {
    packets::segments(game::session().iter().map(|said| (said.conn, said.dir, said.wire())), size)
}

fn import_packets(segments: &[Segment]) -> (Vec<Value>, String) {
    import(packets::pcap(segments, ETHERNET).concat())
}

fn position(segments: &[Segment], text: &str) -> usize {
    segments.iter().position(|segment| memchr::memmem::find(&segment.payload, text.as_bytes()).is_some()).unwrap()
}

fn live(session: &[game::Said]) -> Vec<Value> {
    let (tap, server) = (Tap::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let route = format!("127.0.0.1:0=http://{}", server.local_addr().unwrap());
    let proxy = tap.start(&["capture", "--quiet", "--route", &route]);
    let mut clients = [(); 2].map(|()| None);
    let mut servers = [(); 2].map(|()| None);
    for said in session {
        let (bytes, client) =
            (said.wire(), clients[said.conn].get_or_insert_with(|| TcpStream::connect(proxy.address).unwrap()));
        if said.dir == Dir::Up {
            client.write_all(&bytes).unwrap();
        }
        let server = servers[said.conn].get_or_insert_with(|| server.accept().unwrap().0);
        if said.dir == Dir::Down {
            server.write_all(&bytes).unwrap();
        }
        [server, client][said.dir].read_exact(&mut vec![0; bytes.len()]).unwrap();
    }
    proxy.stop();
    tap.search("")
}

#[test]
fn one_session_gives_equal_messages_live_and_from_every_kind_of_file() {
    let session = game::session();
    let live = messages(live(&session));
    assert_eq!(names(&live, "event"), ["InitNetwork", "Matched", "Retire"]);
    assert_eq!(
        (&live[0]["body"]["viewer_id"], &live[1]["body"]["data"]),
        (&json!("123456789"), &json!({"title": "進化"}))
    );

    let (har, pcapng) = (game::har(&session).to_string().into_bytes(), packets::pcapng(&segments(1400), "").concat());
    let mut files = vec![
        ("zipped HAR", zip([("a.har".into(), har.clone())])),
        ("gzipped pcapng", compression::compress(Layer::Gzip, &pcapng).unwrap()),
        ("HAR", har),
        ("pcapng", pcapng),
        ("flows", game::flows(&session).concat()),
        ("SAZ", zip(game::saz(&session))),
    ];
    files.extend(packets::LINKS.map(|link| ("pcap", packets::pcap(&segments(7), link).concat())));
    for (kind, file) in files {
        let (records, said) = import(file);
        assert_eq!(messages(records), live, "{kind}");
        assert!(!said.contains("warning"), "{kind}: {said}");
    }
}

#[test]
fn reordering_and_retransmission_change_nothing() {
    // Only within a connection is there an order to restore.
    let by_connection = |mut records: Vec<Value>| {
        records.sort_by_key(|record| record["conn"].as_u64());
        records
            .iter()
            .map(|record| json!([record["kind"], record["name"], record["body"], record["notes"]]))
            .collect::<Vec<_>>()
    };
    let expected = by_connection(import_packets(&segments(1400)).0);
    for seed in 0..4 {
        let (mut rng, mut segments) = (SmallRng::seed_from_u64(seed), segments(90));
        for _ in 0..60 {
            let at = rng.random_range(0..segments.len() - 3);
            segments.swap(at, at + rng.random_range(1..4));
            segments.insert(rng.random_range(at..segments.len()), segments[at].clone());
        }
        assert_eq!(by_connection(import_packets(&segments).0), expected, "seed {seed}");
    }
}

#[test]
fn a_capture_that_starts_midway_joins_at_the_next_message() {
    let segments = segments(400);
    let (records, _) = import_packets(&segments[position(&segments, "Content-Encoding") + 1..]);
    assert_eq!(names(&records, "event"), ["InitNetwork", "Matched", "Retire"]);

    // Within a response, and on a socket whose first messages are a ping and its pong.
    let (records, _) = import_packets(&segments[position(&segments, "do_matching") + 4..]);
    assert_eq!(names(&records, "event"), ["Matched", "Retire"]);
    assert_eq!([names(&records, "ack"), names(&records, "response")], [["Retire"], ["battle/finish"]]);
}

#[test]
fn a_lost_packet_costs_its_own_message_and_shifts_no_pair() {
    let mut segments = segments(400);
    segments.remove(position(&segments, "Content-Encoding"));
    segments.remove(position(&segments, "synchronize") + 2);
    let (records, said) = import_packets(&segments);
    let mut answered = names(&records, "response");
    answered.sort();
    assert_eq!(answered, ["/socket.io/", "battle/finish", "open_room_battle/do_matching"]);
    assert_eq!([names(&records, "error"), names(&records, "ack")], [["gap", "gap"], ["InitNetwork", "Retire"]]);
    assert!(said.contains("the capture lacks 400 bytes"), "{said}");
}

#[test]
fn a_stream_that_is_not_http_is_kept_raw() {
    let (records, _) =
        import_packets(&packets::segments([(0, Dir::Down, vec![0, 255]), (0, Dir::Up, vec![254, 1])], 9));
    let seen: Value =
        records.iter().map(|record| json!([record["dir"], record["protocol"], record["body"]["$bin"]])).collect();
    assert_eq!(seen, json!([["down", "tcp", "AP8="], ["up", "tcp", "/gE="]]));
}

#[test]
fn a_damaged_entry_is_named_by_its_offset_and_the_rest_is_kept() {
    let (session, segments) = (game::session(), segments(1400));
    let call = position(&segments, "do_matching");
    let files = [
        (packets::pcap(&segments, ETHERNET), call + 1, 8),
        (packets::pcapng(&segments, ""), call + 2, 4),
        (game::flows(&session), 1, 0),
    ];
    for (mut entries, damaged, at) in files {
        entries[damaged][at] ^= 0x41;
        let (records, said) = import(entries.concat());
        assert!(said.contains(&format!("at offset {}: left out", entries[..damaged].concat().len())), "{said}");
        let mut asked = names(&records, "request");
        asked.sort();
        assert_eq!(asked, ["/socket.io/", "battle/finish", "check/special_title"]);
        assert_eq!(names(&records, "event").len(), 3);
    }
}

#[test]
fn a_har_survives_broken_json() {
    let har = game::har(&game::session());
    for text in [har.to_string(), serde_json::to_string_pretty(&har).unwrap()] {
        let url = text.find("do_matching").unwrap() + "do_matching".len();
        let brace = url + text[url..].find('}').unwrap();
        for broken in [[&text[..url], &text[url + 1..]].concat(), [&text[..brace], &text[brace + 1..]].concat()] {
            let (records, said) = import(broken);
            assert_eq!(names(&records, "response"), ["check/special_title", "/socket.io/", "battle/finish"]);
            assert!(said.contains("entry 3 at ") && said.matches("warning").count() == 1, "{said}");
        }
        let (records, said) = import(&text[..url]);
        assert_eq!(names(&records, "event").len(), 3);
        assert!(said.contains("the file ends too early"), "{said}");
    }
}

#[test]
fn a_har_is_read_leniently() {
    let (records, _) = import(
        r#"{"log":{"entries":[
            {"request":{"url":"http://h/bytes","method":"POST","postData":{"text":"\u0000\udcff進"}},"response":{"status":"204"}},
            {"request":{"url":"http://h/form","headers":[{"name":"Content-Type","value":"application/x-www-form-urlencoded"}],
                "postData":{"params":[{"name":"a","value":"b c"}]}},"response":{"status":200,"headers":null,"content":{"size":9}}},
            {"startedDateTime":"2020-01-01T00:00:00","request":{"url":"http://h/no"},"response":{"status":0,"_error":"refused"}},
        ]}}"#,
    );
    let seen: Value = records.iter().map(|record| json!([record["kind"], record["body"], record["notes"]])).collect();
    let expected = json!([
        ["request", {"$bin": "AP/pgLI="}, []],
        ["response", null, []],
        ["request", {"a": "b c"}, []],
        ["response", null, ["payload missing: the imported file was saved without it"]],
        ["request", null, []],
        ["error", null, ["refused"]],
    ]);
    assert_eq!((seen, &records[4]["time"]), (expected, &json!("2020-01-01T00:00:00Z")));
}

/// In this process, to be quick.
#[test]
fn no_damage_crashes_a_reader() {
    struct Silent;
    impl shadowtap::import::ImportObserver for Silent {
        fn add_total_bytes(&self, _: u64) {}
        fn advance(&self, _: u64) {}
        fn warn(&self, _: &str) {}
        fn is_stopped(&self) -> bool {
            false
        }
    }
    let (tap, session, mut rng) = (Tap::new(), game::session(), SmallRng::seed_from_u64(1));
    let (mut sent, log) = tls::traffic();
    sent.retain(|(conn, _, bytes)| [1, 7].contains(conn) && bytes.len() < 2000);
    let files = [
        game::har(&session).to_string().into(),
        game::flows(&session).concat(),
        zip(game::saz(&session)),
        packets::pcap(&segments(200), ETHERNET).concat(),
        packets::pcapng(&packets::segments(sent, 200), &log).concat(),
    ];
    for whole in files {
        let mut kept = 0;
        for _ in 0..60 {
            let (mut file, mut records) = (whole.clone(), Vec::new());
            (0..rng.random_range(1..20)).for_each(|_| file[rng.random_range(0..whole.len())] = rng.random());
            fs::write(tap.path("hit"), file).unwrap();
            let _ = shadowtap::import::import(
                &[tap.path("hit")],
                &[],
                &shadowtap::games::builtin(),
                std::rc::Rc::new(Silent),
                &mut records,
            );
            kept += usize::from(!records.is_empty());
        }
        assert!(kept > 30, "only {kept} damaged files gave anything");
    }
}
