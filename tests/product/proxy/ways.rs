//! Every way in, and where each may lead.

use std::{net::SocketAddr, process::Command, thread};

use super::*;

/// The reply's code, after asking for that address: its type, and then its bytes.
fn socks(client: &mut End, address: &[u8], port: u16) -> u8 {
    client.send([5, 2, 2, 0]);
    client.expect([5, 0]);
    client.send([&[5, 1, 0], address, &port.to_be_bytes()].concat());
    client.read(10)[1]
}

fn get(target: &str, host: &str) -> String {
    format!("GET {target} HTTP/1.1\r\nHost: {host}\r\n\r\n")
}

#[test]
fn proxy_requests_change_server_on_one_connection() {
    let (rig, second) = (Rig::listening(&[]), Origin::new());
    let mut client = rig.dial();
    let (one, two) = (rig.origin.address, second.address);
    client.send(format!(
        "GET http://{one}/a?b HTTP/1.1\r\nx-ODD:1\r\nProxy-Connection: keep-alive\r\nHost: {one}\r\n\r\n"
    ));
    let mut server = rig.origin.accept();
    server.expect(format!("GET /a?b HTTP/1.1\r\nx-ODD:1\r\nHost: {one}\r\n\r\n"));
    cross(&mut server, &mut client, OK);

    // The request for the second server waits until the first has answered all of its own.
    client.send([post(&format!("http://{one}/c"), "", "hi"), post(&format!("http://{two}/d"), "", "ho")].concat());
    server.expect(post("/c", "", "hi"));
    cross(&mut server, &mut client, OK);
    let mut other = second.accept();
    other.expect(post("/d", "", "ho"));
    cross(&mut other, &mut client, OK);
    assert_eq!(server.rest(), "");

    client.send(get(&format!("https://{one}"), "h"));
    let mut server = rig.origin.accept_tls();
    server.expect(get("/", "h"));
    cross(&mut server, &mut client, OK);
    assert_eq!(column(&rig.records("kind:response", 4), "/name"), ["/a", "/c", "/d", "/"]);
    assert!(rig.tap.search("kind:error").is_empty());
}

#[test]
fn connect_and_socks_lead_to_names_from_dns() {
    let rig = Rig::listening(&["--intercept", "game.test"]);
    let port = rig.origin.address.port();
    let by_socks = |address: &[u8]| {
        let mut client = rig.dial();
        assert_eq!(socks(&mut client, address, port), 0);
        client
    };
    let ways: [&dyn Fn() -> End; 3] =
        [&|| rig.connect(&format!("Game.Test:{port}")), &|| by_socks(b"\x03\x09game.test"), &|| {
            by_socks(&[1, 127, 0, 0, 1])
        }];
    for way in ways {
        exchange(&mut way().secure(rig.trusting_the_ca(), "game.test"), &mut rig.origin.accept_tls());
        exchange(&mut way(), &mut rig.origin.accept());
    }
    assert_eq!(
        column(&rig.records("kind:response", 6), "/http/url"),
        ["https://localhost/a", "http://localhost/a"].repeat(3)
    );
    assert!(rig.dns.was_asked("game.test"));
}

#[test]
fn other_hosts_are_tunnelled_unread() {
    let rig = Rig::listening(&[]);
    let client = rig.connect(&format!("other.test:{}", rig.origin.address.port()));
    let trusting_the_origin = peers::client_config(rig.roots("origin.pem"), rustls::ALL_VERSIONS);
    let (mut client, mut server) = thread::scope(|scope| {
        let server = scope.spawn(|| rig.origin.accept_tls());
        (client.secure(trusting_the_origin, "other.test"), server.join().unwrap())
    });
    exchange(&mut client, &mut server);
    assert_eq!(rig.noted("", "--intercept other.test")["name"], "tunnel");
    assert_eq!(rig.tap.search("").len(), 1);
}

#[test]
fn a_hosts_file_is_routed_by_sni_and_host_over_both_families() {
    require_ipv6_loopback();
    let rig = Rig::listening(&["--listen", "[::1]:0", "--intercept", "game.test", "--resolve", "game.test={origin}"]);
    for listener in [rig.listener(0), rig.listener(1)] {
        exchange(&mut End::dial(listener).secure(rig.trusting_the_ca(), "game.test"), &mut rig.origin.accept_tls());
        let mut client = End::dial(listener);
        client.send(get("/plain", "game.test"));
        let mut server = rig.origin.accept();
        server.expect(get("/plain", "game.test"));
        cross(&mut server, &mut client, OK);
    }
    assert_eq!(column(&rig.records("kind:response", 4), "/name"), ["/a", "/plain"].repeat(2));
    assert!(!rig.dns.was_asked("game.test"));
}

#[test]
fn a_route_speaks_its_own_scheme_whatever_the_client_does() {
    let rig = Rig::routed(&["--route", "127.0.0.1:0=https://{origin}", "--route", "127.0.0.1:0=tcp://{origin}"]);
    let secure = |place| End::dial(rig.listener(place)).secure(rig.trusting_the_ca(), "localhost");
    exchange(&mut secure(0), &mut rig.origin.accept());
    exchange(&mut secure(1), &mut rig.origin.accept_tls());
    let mut plain = End::dial(rig.listener(1));
    plain.send(GET);
    rig.origin.accept_tls().expect(GET);
    exchange(&mut End::dial(rig.listener(2)), &mut rig.origin.accept());
    assert_eq!(rig.records("kind:request", 3).len(), 3);
    assert_eq!(column(&rig.records("protocol:tcp kind:message", 2), "/dir"), ["up", "down"]);
}

#[test]
fn the_proxys_own_address_hands_out_the_ca() {
    let rig = Rig::listening(&[]);
    let (pem, ours) = (std::fs::read(rig.tap.path("certs/ca.pem")).unwrap(), rig.proxy.address);
    let der = CertificateDer::from_pem_slice(&pem).unwrap().to_vec();
    for (target, host, expected) in [
        ("/".to_owned(), ours.to_string(), &pem),
        (format!("http://{ours}/"), ours.to_string(), &pem),
        ("/ca.cer".to_owned(), format!("localhost:{}", ours.port()), &der),
    ] {
        let mut client = rig.dial();
        client.send(get(&target, &host));
        assert!(client.head().contains("application/x-x509-ca-cert"));
        client.expect(expected);
    }
}

#[test]
fn a_listener_off_loopback_is_no_open_relay() {
    let rig = Rig::new(&["--listen", "0.0.0.0:0", "--intercept", "*.test", "--resolve", "named.test={origin}"]);
    let port = rig.origin.address.port();
    for host in ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "game.test", "mapped.test", "unlisted.invalid"] {
        let target = format!("{host}:{port}");
        for request in [
            format!("CONNECT {target} HTTP/1.1\r\n\r\n"),
            get(&format!("http://{target}/"), &target),
            get("/", &target),
        ] {
            let mut client = rig.dial();
            client.send(&request);
            assert!(client.head().starts_with("HTTP/1.1 403"), "{request}");
        }
    }
    assert_eq!(socks(&mut rig.dial(), &[1, 127, 0, 0, 1], port), 2);
    assert!(rig.origin.caller().is_none() && !rig.dns.was_asked("unlisted.invalid"));
    assert_eq!(column(&rig.records("kind:error", 19), "/name"), ["refused"; 19]);

    let (mut client, mut server) = (rig.dial(), None);
    client.send(get("http://named.test/", "named.test") + &get(&format!("http://127.0.0.1:{port}/"), "h"));
    server.insert(rig.origin.accept()).expect(get("/", "named.test"));
    cross(server.as_mut().unwrap(), &mut client, OK);
    assert!(client.head().starts_with("HTTP/1.1 403"));
}

#[test]
fn a_foreign_host_leads_nowhere_even_on_loopback() {
    let rig = Rig::listening(&[]);
    for host in ["127.0.0.1", "other.test"] {
        let mut client = rig.dial();
        client.send(get("/", &format!("{host}:{}", rig.origin.address.port())));
        assert!(client.head().starts_with("HTTP/1.1 403"));
    }
    let hello = rustls::ClientConnection::new(rig.trusting_the_ca(), "other.test".try_into().unwrap()).unwrap();
    assert!(rig.dial().shake_hands(hello).is_err());
    rig.records("name:refused note:\"*--intercept other.test*\"", 2);
    assert!(rig.origin.caller().is_none() && !rig.dns.was_asked("other.test"));
}

#[test]
fn the_settings_file_holds_the_same_as_the_flags() {
    let (tap, origin) = (Tap::new(), Origin::new());
    std::fs::write(
        tap.path("shadowtap.toml"),
        format!("route = ['127.0.0.1:0=http://{}']\nname = 'filed'\nno-follow = true", origin.address),
    )
    .unwrap();
    let rig = Rig::within(tap, &[]);
    let address: SocketAddr = rig.proxy.address;
    exchange(&mut End::dial(address), &mut origin.accept());
    assert_eq!(rig.record("kind:response")["session"], "filed");
}

#[test]
#[ignore = "needs curl"]
fn curl_loads_a_page_by_each_kind_of_proxy() {
    let rig = Rig::listening(&["--intercept", "game.test"]);
    let page = response("Content-Encoding: gzip\r\n", gzip("<p>進化</p>".as_bytes()));
    for (proxy, scheme) in [("http", "http"), ("http", "https"), ("socks5h", "https")] {
        let mut curl = Command::new("curl");
        curl.args(["--disable", "--silent", "--show-error", "--compressed", "--noproxy", "", "--cacert"])
            .arg(rig.tap.path("certs/ca.pem"));
        curl.args(["--proxy", &format!("{proxy}://{}", rig.proxy.address)]);
        let curl = curl
            .arg(format!("{scheme}://game.test:{}/", rig.origin.address.port()))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut server = if scheme == "https" { rig.origin.accept_tls() } else { rig.origin.accept() };
        assert!(server.head().starts_with("GET / HTTP/1.1\r\n"));
        server.send(&page);
        assert_eq!(String::from_utf8(curl.wait_with_output().unwrap().stdout).unwrap(), "<p>進化</p>");
    }
    assert_eq!(column(&rig.records("kind:response", 3), "/body"), ["<p>進化</p>"; 3]);
}
