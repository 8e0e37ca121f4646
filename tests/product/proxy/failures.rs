//! A connection that fails is a record that names the side at fault, and the cure.

use rustls::ClientConnection;

use super::*;

const CLIENT: &str = "kind:error name:\"client failed\"";
const UPSTREAM: &str = "kind:error name:\"upstream failed\"";

fn fails_to_shake_hands(client: End, config: Arc<ClientConfig>, name: &'static str) {
    assert!(client.shake_hands(ClientConnection::new(config, name.try_into().unwrap()).unwrap()).is_err());
}

/// A hello of that TLS version with one cipher suite, and like a real one with no curves unless that suite needs them.
fn hello(version: u8, suite: u16) -> Vec<u8> {
    let curves: &[u8] = if suite > 0xc000 { b"\x00\x0a\x00\x04\x00\x02\x00\x17\x00\x0b\x00\x02\x01\x00" } else { b"" };
    let extensions = &[&[0, 8 + curves.len() as u8], &b"\x00\x0d\x00\x04\x00\x02\x04\x01"[..], curves].concat();
    let body = [&[3, version][..], &[7; 32], &[0, 0, 2], &suite.to_be_bytes(), &[1, 0], extensions].concat();
    [&[0x16, 3, 1, 0, body.len() as u8 + 4, 1, 0, 0, body.len() as u8], &body[..]].concat()
}

#[test]
fn a_clients_tls_trouble_is_explained() {
    let rig = Rig::routed(&[]);
    let trusting_another = peers::client_config(rig.roots("origin.pem"), rustls::ALL_VERSIONS);
    fails_to_shake_hands(rig.dial(), trusting_another, "localhost");
    rig.noted(CLIENT, "the client does not trust the CA*ca.pem");

    fails_to_shake_hands(rig.dial(), rig.trusting_the_ca(), "other.test");
    rig.noted(CLIENT, "shadowtap ca new --host other.test");

    for (version, suite, words) in [
        (3, 0x002f, "no cipher in common*TLS_RSA_WITH_AES_128_CBC_SHA"),
        (3, 0xc013, "no cipher in common*TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA"),
        (1, 0xc013, "at most TLS 1.0, and must speak TLS 1.2 or 1.3"),
    ] {
        let mut client = rig.dial();
        client.send(hello(version, suite));
        client.rest();
        rig.noted(CLIENT, words);
    }
}

#[test]
fn a_client_that_names_no_server_is_told_how_to() {
    let rig = Rig::listening(&[]);
    fails_to_shake_hands(rig.dial(), rig.trusting_the_ca(), "127.0.0.1");
    rig.noted(CLIENT, "names no server*--route");
    for (opening, answer, words) in [
        (&b"\x27\x74\x00\x00"[..], "", "tcp://"),
        (b"\x05\x01\x02", "\x05\u{fffd}", "insists on logging in"),
        (b"GET ftp://game.test/ HTTP/1.1\r\n\r\n", "HTTP/1.1 400", "is not a URL"),
    ] {
        let mut client = rig.dial();
        client.send(opening);
        assert!(client.rest().starts_with(answer));
        rig.noted(CLIENT, words);
    }
}

#[test]
fn an_upstream_that_is_down_or_unknown_is_explained() {
    // Bound and not listening, so that no other program can have the port.
    let closed = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    closed.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let closed = closed.local_addr().unwrap().as_socket().map(|address| (address, closed)).unwrap();
    let rig = Rig::listening(&["--route", &format!("127.0.0.1:0=http://{}", closed.0)]);
    let mut client = End::dial(rig.listener(1)).secure(rig.trusting_the_ca(), "localhost");
    client.send(GET);
    let answer = client.rest();
    assert!(answer.starts_with("HTTP/1.1 502") && answer.contains("is down"), "{answer}");
    assert_eq!(rig.noted(UPSTREAM, &format!("{} is down", closed.0))["dir"], "down");

    let mut client = rig.dial();
    client.send("CONNECT unknown.test:443 HTTP/1.1\r\n\r\n");
    assert!(client.head().starts_with("HTTP/1.1 502"));
    rig.noted(UPSTREAM, "--resolve unknown.test=ADDR");
}

#[test]
fn an_upstreams_tls_trouble_is_explained() {
    let stranger = Origin::new();
    let rig = Rig::listening(&["--intercept", "wrong.test", "--resolve", "wrong.test={origin}"]);
    for (origin, name, words) in
        [(&stranger, "localhost", "is untrusted*--upstream-ca"), (&rig.origin, "wrong.test", "is not for wrong.test")]
    {
        let mut client = rig.connect(&format!("{name}:{}", origin.address.port())).secure(rig.trusting_the_ca(), name);
        client.send(GET);
        assert!(origin.shake_hands(origin.accept()).is_err());
        assert!(client.rest().starts_with("HTTP/1.1 502"));
        rig.noted(UPSTREAM, words);
    }
    let _client = rig.connect(&rig.origin.address.to_string()).secure(rig.trusting_the_ca(), "localhost");
    let mut plain = rig.origin.accept();
    plain.send("HTTP/1.1 400 Bad Request\r\n\r\n");
    rig.noted(UPSTREAM, "If it speaks plain HTTP");
}

#[test]
fn an_upstream_may_be_vouched_for_by_a_ca_in_der_but_not_once_it_has_expired() {
    let (tap, mut params) = (Tap::new(), rcgen::CertificateParams::default());
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let ca = rcgen::CertifiedIssuer::self_signed(params, rcgen::KeyPair::generate().unwrap()).unwrap();
    let until = |year, mut params: rcgen::CertificateParams| {
        params.not_after = rcgen::date_time_ymd(year, 1, 1);
        params
    };
    let current = Origin::certified(|params, key| params.signed_by(key, &ca).unwrap());
    let expired = [
        Origin::certified(|params, key| until(2020, params).signed_by(key, &ca).unwrap()),
        Origin::certified(|params, key| until(2020, params).self_signed(key).unwrap()),
    ];
    std::fs::write(tap.path("ca.cer"), ca.der()).unwrap();
    std::fs::write(tap.path("own.pem"), &expired[1].certificate).unwrap();
    let rig = Rig::within(tap, &["--listen", "127.0.0.1:0", "--upstream-ca", "ca.cer", "--upstream-ca", "own.pem"]);
    let client_of =
        |origin: &Origin| rig.connect(&origin.address.to_string()).secure(rig.trusting_the_ca(), "localhost");
    exchange(&mut client_of(&current), &mut current.accept_tls());
    for origin in &expired {
        let _client = client_of(origin);
        assert!(origin.shake_hands(origin.accept()).is_err());
    }
    rig.records(&format!("{UPSTREAM} note:\"*has expired*\""), 2);
}

#[test]
fn a_name_that_leads_back_to_the_proxy_does_not_loop() {
    let rig = Rig::listening(&["--intercept", "game.test"]);
    let ours = format!("game.test:{}", rig.proxy.address.port());
    for request in [format!("GET / HTTP/1.1\r\nHost: {ours}\r\n\r\n"), format!("CONNECT {ours} HTTP/1.1\r\n\r\n")] {
        let mut client = rig.dial();
        client.send(request);
        assert!(client.rest().contains("would loop"));
    }
    let mut client = rig.dial().secure(rig.trusting_the_ca(), "game.test");
    client.send(GET);
    assert!(client.rest().contains("--resolve game.test=ADDR:PORT"));
    assert_eq!(column(&rig.records("kind:error", 3), "/conn"), [1, 2, 3]);
}

#[test]
#[cfg_attr(windows, ignore = "Wine cannot reset a connection")]
fn a_reset_is_passed_on_and_what_came_before_it_is_kept() {
    let rig = Rig::routed(&[]);
    let (mut client, mut server) = rig.pair();
    cross(&mut client, &mut server, GET);
    cross(&mut server, &mut client, "HTTP/1.0 200 OK\r\n\r\nhalf");
    socket2::SockRef::from(&server.tcp).set_linger(Some(std::time::Duration::ZERO)).unwrap();
    drop(server);
    assert!(std::io::Read::read(&mut client.tcp, &mut [0]).is_err());
    assert_eq!(rig.noted("kind:response", "cut short: the connection broke")["body"], "half");
}
