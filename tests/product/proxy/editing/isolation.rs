//! A filter that is slow, greedy or endless, and a recorder that crashes, harm nothing else.

use shadowtap::{
    ca::{Ca, LeafCertificates},
    decode::{Codec, DecodeError, Game, Games, SessionDecoder},
    games,
    model::{Authority, HttpHead, Json, Protocol, Record},
    proxy::{NodeFollower, Proxy, ProxySettings},
    store::Store,
};

use super::*;

const ENDLESS: &str = "until(false; .)";

#[test]
fn a_filter_past_any_limit_fails_alone_and_its_rule_works_again() {
    for (filter, why) in [
        (ENDLESS, "limit on time"),
        ("try last(range(1e12))", "limit on time"),
        (r#""6270" * 400000000"#, "1024 MiB of memory"),
        (".[400000000] = 1", "1024 MiB of memory"),
        ("def f: 1 + f; f", "64 MiB of stack"),
        (r#""6270" * 5000000"#, "added more than the limit of 16 MiB"),
        ("reduce range(200) as $_ (1; [.])", "nested deeper"),
    ] {
        let rig = ruled(&[&format!("dir:up => if . == [] then {filter} else [2] end")]);
        let (mut client, mut server) = rig.pair();
        cross(&mut client, &mut server, post("/bad", "", "[ ]"));
        client.send(post("/good", "", "[1]"));
        server.expect(post("/good", "", "[2]"));
        assert_eq!(rig.noted("name:/bad", why).get("delivered"), None, "{filter}");
    }
}

#[test]
fn while_a_filter_runs_other_messages_are_edited_and_recorded() {
    // The padding earns the filter half a minute.
    let padded = format!(r#"{{"pad":"{}"}}"#, "a".repeat(8 << 20));
    let rig = ruled(&[&format!("dir:up => if .pad then {ENDLESS} else .n = 2 end")]);
    let (mut stuck, _server) = rig.pair();
    stuck.send(post("/slow", "", &padded));
    eventually("the slow request", || {
        rig.tap.command(&["search", "--count"]).output().unwrap().status.success().then_some(())
    });

    let (mut client, mut server) = rig.pair();
    client.send(post("/quick", "", r#"{"n":1}"#));
    server.expect(post("/quick", "", r#"{"n":2}"#));
    rig.record("name:/quick is:edited");
    assert!(rig.tap.search("note:*failed*").is_empty());
}

#[test]
fn pings_pass_a_message_in_a_slow_filter_and_other_messages_wait() {
    let rig = ruled(&[&format!("name:slow => {ENDLESS}")]);
    let (mut client, mut server) = rig.socket("/socket.io/?EIO=3", "");
    for packet in [r#"42["slow"]"#, r#"42["behind"]"#, "2"] {
        client.send_frame(TEXT, packet);
    }
    for packet in ["2", r#"42["slow"]"#, r#"42["behind"]"#] {
        server.expect_frame(TEXT, packet);
    }
}

#[test]
fn no_rule_edits_a_part_of_a_body() {
    let rig = ruled(&["dir:down => {x: 1}"]);
    let (mut client, mut server) = rig.pair();
    cross(&mut client, &mut server, post("/range", "", ""));
    let partial = "HTTP/1.1 206 Partial Content\r\nContent-Range: bytes 0-1/9\r\nContent-Length: 2\r\n\r\n12";
    cross(&mut server, &mut client, partial);
    rig.noted("name:/range", "only a part of its body");

    cross(&mut client, &mut server, post("/large", "", ""));
    let body = vec![b'1'; (16 << 20) + 1];
    let large = [CHUNKED, format!("{:x}\r\n", body.len()).as_bytes(), &body, b"\r\n0\r\n\r\n"].concat();
    std::thread::scope(|scope| {
        scope.spawn(|| server.send(&large));
        client.expect(&large);
    });
    rig.noted("name:/large", "the limit on editing");

    cross(&mut client, &mut server, post("/cut", "", ""));
    let cut = "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n12";
    server.send(cut);
    drop(server);
    assert_eq!(client.rest(), cut);
    rig.noted("name:/cut", "cut short");
    assert!(rig.tap.search("is:edited").is_empty());
}

#[test]
fn search_ends_cleanly_when_its_filter_fails_or_passes_a_limit() {
    let tap = Tap::new();
    tap.run(&["demo", "--quiet"]);
    let ids = tap.run(&["search", "--jq", ".id"]);
    let expected: Vec<String> = tap.search("").iter().map(|record| record["id"].to_string()).collect();
    assert_eq!(ids.lines().collect::<Vec<_>>(), expected);

    let greedy = r#"if .id == 3 then "6270" * 400000000 else .id end"#;
    let output = tap.exits(2, &["search", "--jq", greedy]);
    assert_eq!(output.stdout, b"1\n2\n");
    assert!(String::from_utf8_lossy(&output.stderr).contains("stopped at record 3: the filter did not end"));
    assert!(tap.error(&["search", "--jq", "def f: 1 + f; f"]).contains("of stack"));
    assert!(tap.error(&["search", "--limit", "7", "--jq", ".id.x"]).contains("failed on 7 of 7 records"));

    let mut endless = tap.command(&["search", "--jq", "repeat(.id)"]).stdout(Stdio::piped()).spawn().unwrap();
    drop(endless.stdout.take());
    assert!(endless.wait().unwrap().success());
}

/// The processes that `parent` has started and that have not exited.
#[cfg(target_os = "linux")]
fn children(parent: u32) -> Vec<u32> {
    let processes =
        std::fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    processes.filter(|&process| living_process(process).is_some_and(|(of, _)| of == parent)).collect()
}

/// Its parent and its process group.
#[cfg(target_os = "linux")]
fn living_process(process: u32) -> Option<(u32, u32)> {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
    if fields[0] == "Z" { None } else { Some((fields[1].parse().ok()?, fields[2].parse().ok()?)) }
}

#[cfg(target_os = "linux")]
#[test]
fn workers_are_replaced_when_killed_and_die_with_the_proxy() {
    let mut rig = ruled(&["name:/a => .n = 2", &format!("name:/slow => {ENDLESS}")]);
    let proxy = rig.proxy.process.id();
    let workers = children(proxy);
    assert_eq!(workers.len(), 2);
    for worker in workers {
        // Ctrl-C goes to the proxy's group, which this is not.
        assert_eq!(living_process(worker), Some((proxy, worker)));
        crate::support::signal("KILL", worker);
    }
    let (mut client, mut server) = rig.pair();
    client.send(post("/a", "", "{}"));
    server.expect(post("/a", "", r#"{"n":2}"#));

    // The padding earns the filter more time than this test waits.
    client.send(post("/slow", "", format!("\"{}\"", "a".repeat(15 << 20))));
    let workers = eventually("a second worker", || Some(children(proxy)).filter(|workers| workers.len() == 2));
    std::thread::sleep(std::time::Duration::from_millis(300));
    rig.proxy.process.kill().unwrap();
    eventually("the workers' end", || workers.iter().all(|&worker| living_process(worker).is_none()).then_some(()));
}

/// A game with a bug that the decoder does not catch: it panics when the recorder looks for a node in a response.
struct Buggy(Games);

impl Codec for Buggy {
    fn session_decoder(&self) -> Box<dyn SessionDecoder> {
        self.0.iter().next().unwrap().codec().session_decoder()
    }

    fn encode(&self, _: &mut Record, _: &Json) -> Result<Vec<u8>, DecodeError> {
        unreachable!("no rule edits a body")
    }
}

impl NodeFollower for Buggy {
    fn resembles_api_call(&self, _: &HttpHead) -> bool {
        false
    }

    fn may_redirect(&self, _: &HttpHead, _: &[u8]) -> bool {
        false
    }

    fn may_name_server(&self, _: &[u8]) -> bool {
        false
    }

    fn redirect(&self, _: &Record, _: &mut dyn FnMut(&Authority) -> Option<Authority>) -> Option<serde_json::Value> {
        panic!("a planted bug")
    }
}

#[test]
fn when_the_recorder_crashes_the_user_is_told_and_the_traffic_goes_on() {
    let tap = Tap::new();
    let origin = Origin::new();
    let store = Store::open(&tap.path("store")).unwrap();
    let settings = ProxySettings {
        routes: vec![format!("127.0.0.1:0=http://{}", origin.address).parse().unwrap()],
        rules: vec!["name:/held => drop".parse().unwrap()],
        follow: true,
        ..ProxySettings::default()
    };
    let buggy = std::sync::Arc::new(Buggy(games::builtin()));
    let game = Game::new("buggy", vec![Protocol::HTTP], buggy.clone()).with_extension::<dyn NodeFollower>(buggy);
    let games = Games::new(vec![game]);
    let leaves = LeafCertificates::new(Ca::open(&tap.path("certs"), &[]).unwrap().0).unwrap();
    let proxy = Proxy::start(settings, games, leaves, || store.create("live")).unwrap();
    let mut client = End::dial(proxy.status().listeners[0]);
    let mut server = origin.accept();
    exchange(&mut client, &mut server);
    let cause = eventually("the crash", || proxy.status().loss.cause);
    assert!(cause.contains("the recorder crashed (a planted bug)"), "{cause}");

    // Far more than the recorder's queue holds.
    for _ in 0..200 {
        cross(&mut client, &mut server, post("/more", "", "a".repeat(30_000)));
    }
    cross(&mut client, &mut server, post("/held", "", ""));
    let error = proxy.stop().err().unwrap().to_string();
    assert!(error.contains("202 records"), "{error}");
    assert_eq!(json!(column(&tap.search(""), "/kind")), json!(["request"]));
}
