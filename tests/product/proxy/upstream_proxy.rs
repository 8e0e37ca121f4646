//! `--upstream-proxy`. The test's one server plays the other proxy, and then the server behind it.

use super::{OK, Rig, cross, exchange, peers::End};
use crate::support::Tap;

const LOGIN: &str = "ada:otter9Qx";
const LOGIN_IN_BASE64: &str = "YWRhOm90dGVyOVF4";

fn start(scheme: &str, flags: &[&str]) -> Rig {
    let url = format!("{scheme}://{LOGIN}@{{origin}}");
    Rig::listening(&[&["--intercept", "game.test", "--upstream-proxy", &url], flags].concat())
}

fn ask_for_tunnel(rig: &Rig, target: &str) -> End {
    let mut client = rig.dial();
    client.send(format!("CONNECT {target} HTTP/1.1\r\n\r\n"));
    client
}

#[track_caller]
fn assert_login_is_nowhere(rig: &Rig) {
    let shown = rig.tap.run(&["search", "--json"]) + &rig.proxy.stderr();
    assert!(!shown.contains("otter9Qx") && !shown.contains(LOGIN_IN_BASE64), "{shown}");
}

#[test]
fn an_http_proxy_gets_the_name_and_the_login() {
    let rig = start("http", &[]);
    let mut client = ask_for_tunnel(&rig, "game.test:443");
    let mut proxy = rig.origin.accept();
    proxy.expect(format!(
        "CONNECT game.test:443 HTTP/1.1\r\nHost: game.test:443\r\nProxy-Authorization: Basic {LOGIN_IN_BASE64}\r\n\r\n"
    ));
    proxy.send("HTTP/1.0 200 OK\r\n\r\n");
    assert!(client.head().starts_with("HTTP/1.1 200"));

    std::thread::scope(|scope| {
        let server = scope.spawn(|| rig.origin.shake_hands(proxy).unwrap());
        exchange(&mut client.secure(rig.trusting_the_ca(), "game.test"), &mut server.join().unwrap());
    });
    rig.record("kind:response");
    assert!(!rig.dns.was_asked("game.test"));
    assert_login_is_nowhere(&rig);
}

#[test]
fn a_socks_proxy_carries_a_host_that_is_not_intercepted_too() {
    let rig = start("socks5", &[]);
    let mut client = ask_for_tunnel(&rig, "other.test:80");
    let mut proxy = rig.origin.accept();
    proxy.expect([5, 2, 0, 2]);
    proxy.send([5, 2]);
    proxy.expect(b"\x01\x03ada\x08otter9Qx");
    proxy.send([1, 0]);
    proxy.expect(b"\x05\x01\x00\x03\x0aother.test\x00\x50");
    // The server's first bytes share a write with the proxy's reply.
    proxy.send([&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0], OK].concat());
    assert!(client.head().starts_with("HTTP/1.1 200"));
    client.expect(OK);
    cross(&mut client, &mut proxy, "more");
    assert!(!rig.dns.was_asked("other.test"));
}

#[test]
fn a_refused_login_is_explained_without_being_shown() {
    for status in [401, 407] {
        let rig = start("http", &[]);
        let mut client = ask_for_tunnel(&rig, "game.test:443");
        let mut proxy = rig.origin.accept();
        proxy.head();
        proxy.send(format!("HTTP/1.1 {status} Wrong: {LOGIN}\r\n\r\n"));
        assert!(client.head().starts_with("HTTP/1.1 502"));
        rig.noted("kind:error", "asks for a login");
        assert_login_is_nowhere(&rig);
    }
}

#[test]
fn a_server_on_loopback_is_reached_directly() {
    let rig = Rig::listening(&["--upstream-proxy", "http://127.0.0.1:1", "--map", "game.test=http://{origin}"]);
    exchange(&mut rig.connect("game.test:80"), &mut rig.origin.accept());
}

#[test]
fn no_error_or_report_shows_the_login() {
    let tap = Tap::new();
    let malformed = format!("ftp://{LOGIN}@127.0.0.1:1");
    std::fs::write(tap.path("other.toml"), format!("upstream-proxy = '{malformed}'")).unwrap();
    for flags in [["--upstream-proxy", &malformed], ["--config", "other.toml"]] {
        let error = tap.error(&[&["capture"], &flags[..]].concat());
        assert!(error.contains("it must be a URL such as") && !error.contains("otter9Qx"), "{error}");
    }

    let down = format!("http://{LOGIN}@127.0.0.1:1");
    let report = String::from_utf8(tap.exits(1, &["doctor", "--upstream-proxy", &down]).stdout).unwrap();
    assert!(report.contains("http://127.0.0.1:1 is down") && !report.contains("otter9Qx"), "{report}");
}
