//! Ordinary traffic, of the kinds that other proxies have broken, crosses byte for byte and at once.

use rustls::{ClientConnection, version};
use serde_json::json;
use x509_parser::{extensions::ParsedExtension, parse_x509_certificate, public_key::PublicKey};

use super::{
    peers::{DEFLATE, DEFLATED_TEXT, PING, TEXT},
    *,
};

/// Plays a script four times, and gives what the first run recorded: plain, with TLS on both sides, through CONNECT,
/// and beside a rule that looks at every head and matches none.
fn play(query: &str, count: usize, script: impl Fn(&mut End, &mut End)) -> Vec<Value> {
    let rig = Rig::listening(&["--route", "127.0.0.1:0=http://{origin}", "--route", "127.0.0.1:0=https://{origin}"]);
    script(&mut End::dial(rig.listener(1)), &mut rig.origin.accept());
    script(&mut End::dial(rig.listener(2)).secure(rig.trusting_the_ca(), "localhost"), &mut rig.origin.accept_tls());
    script(&mut rig.connect(&rig.origin.address.to_string()), &mut rig.origin.accept());
    let ruled = Rig::routed(&["--rule", "method:patch => drop"]);
    script(&mut ruled.dial(), &mut ruled.origin.accept());

    let records = [rig.records(query, 3 * count), ruled.records(query, count)].concat();
    let by_run =
        |conn| records[..3 * count].iter().filter(|record| record["conn"] == conn).cloned().collect::<Vec<_>>();
    for run in [by_run(2), by_run(3), records[3 * count..].to_vec()] {
        assert_eq!(column(&run, "/body"), column(&by_run(1), "/body"));
    }
    by_run(1)
}

#[test]
fn heads_keep_their_case_order_duplicates_and_bytes() {
    let records = play("", 2, |client, server| {
        cross(client, server, b"GET /a?x=%2f HTTP/1.0\r\nx-ODD:\xe9\r\nA: 1\r\nhost: Elsewhere.test\r\na:  2 \r\n\r\n");
        cross(server, client, b"HTTP/1.1 299 Tr\xe8s bien\nSet-Cookie: a\nX: y\nSet-Cookie: b\ncontent-length: 0\n\n");
    });
    assert_eq!(
        records[0]["http"]["headers"],
        json!([["x-ODD", "%E9"], ["A", "1"], ["host", "Elsewhere.test"], ["a", "2"]])
    );
    assert_eq!(records[1]["http"]["status"], 299);
}

#[test]
fn every_framing_keeps_requests_and_responses_paired() {
    let expect = "PUT /expect HTTP/1.1\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n";
    let records = play("kind:response", 8, |client, server| {
        cross(client, server, expect);
        cross(server, client, "HTTP/1.1 100 Go on\r\n\r\n");
        cross(client, server, "2\r\nhi\r\n0\r\n\r\n");
        cross(server, client, "HTTP/1.1 103 Early Hints\r\nLink: </b>\r\n\r\n");
        cross(server, client, [CHUNKED, b"2;x=y\r\nok\r\n0\r\nUndeclared: 1\r\n\r\n"].concat());
        let requests = ["HEAD /length", "HEAD /chunked", "GET /204", "GET /304", "GET /one", "GET /two", "GET /close"];
        cross(client, server, requests.map(|request| format!("{request} HTTP/1.1\r\n\r\n")).concat());
        cross(server, client, ["HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n".as_bytes(), CHUNKED].concat());
        cross(server, client, "HTTP/1.1 204 None\r\n\r\nHTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n");
        cross(server, client, [OK, OK, b"HTTP/1.0 200 OK\r\n\r\nto the end"].concat());
        server.stop_sending();
        assert_eq!(client.rest(), "");
    });
    assert_eq!(column(&records, "/name"), ["/expect", "/length", "/chunked", "/204", "/304", "/one", "/two", "/close"]);
    assert_eq!(json!(column(&records, "/body")), json!(["ok", null, null, null, null, "ok", "ok", "to the end"]));
    assert_eq!(records[0]["http"]["trailers"], json!([["Undeclared", "1"]]));
}

#[test]
fn a_stream_passes_at_once_even_to_a_client_that_has_half_closed() {
    let records = play("kind:response", 1, |client, server| {
        cross(client, server, GET);
        client.stop_sending();
        assert_eq!(server.rest(), "");
        for piece in [CHUNKED, b"9\r\nda", b"ta: 1\n\n\r\n", b"0\r\n\r\n"] {
            cross(server, client, piece);
        }
    });
    assert_eq!(records[0]["body"], "data: 1\n\n");
}

#[test]
fn an_idle_upstreams_close_is_passed_on_and_no_post_is_sent_twice() {
    let rig = Rig::routed(&[]);
    let (mut client, mut server) = rig.pair();
    exchange(&mut client, &mut server);
    drop(server);
    assert_eq!(client.rest(), "");

    let (mut client, mut server) = rig.pair();
    cross(&mut client, &mut server, post("/once", "", "x"));
    drop(server);
    assert_eq!(client.rest(), "");
    rig.noted("name:\"upstream failed\"", "without answering");
    assert!(rig.origin.caller().is_none());
}

#[test]
fn bytes_that_share_a_write_with_a_hand_over_are_kept() {
    let rig = Rig::listening(&[]);
    let mut client = rig.dial();
    let (early, upgrade) = (client.frame(TEXT, "early"), b"GET /ws HTTP/1.1\r\nUpgrade: websocket\r\n\r\n");
    client.send([format!("CONNECT {} HTTP/1.1\r\n\r\n", rig.origin.address).as_bytes(), upgrade, &early].concat());
    let mut server = rig.origin.accept();
    server.expect([&upgrade[..], &early].concat());
    client.head();
    let switch = [&b"HTTP/1.1 101 Go\r\n\r\n"[..], &server.frame(TEXT, "first")].concat();
    cross(&mut server, &mut client, switch);
    assert_eq!(column(&rig.records("kind:message", 2), "/body"), ["early", "first"]);
}

#[test]
fn a_hello_may_come_in_pieces_and_a_server_may_speak_first() {
    let rig = Rig::listening(&[]);
    let mut client = rig.connect(&rig.origin.address.to_string());
    let (mut tls, mut hello) =
        (ClientConnection::new(rig.trusting_the_ca(), "localhost".try_into().unwrap()).unwrap(), Vec::new());
    tls.write_tls(&mut hello).unwrap();
    for piece in [&hello[..1], &hello[1..3], &hello[3..60], &hello[60..]] {
        client.send(piece);
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    exchange(&mut client.shake_hands(tls).unwrap(), &mut rig.origin.accept_tls());

    let records = play("", 2, |client, server| {
        cross(server, client, "220 ready\r\n");
        cross(client, server, "ehlo me\r\n");
    });
    assert_eq!(column(&records, "/body"), ["220 ready\r\n", "ehlo me\r\n"]);
}

#[test]
fn websocket_frames_keep_their_boundaries_and_their_compression() {
    let records = play("kind:message", 6, |client, server| {
        peers::upgrade(client, server, "/ws", DEFLATE);
        for (first, payload) in [(0x01, &"進化".as_bytes()[..2]), (PING, b"?"), (0x80, &"進化".as_bytes()[2..])] {
            let frame = server.frame(first, payload);
            cross(server, client, frame);
        }
        let frame = client.frame(TEXT, "plain");
        cross(client, server, frame);
        let (mut down, mut up) = (peers::deflater(), peers::deflater());
        for _ in 0..2 {
            let frames =
                (server.frame(DEFLATED_TEXT, down(b"down and down")), client.frame(DEFLATED_TEXT, up(b"up and up")));
            cross(server, client, frames.0);
            cross(client, server, frames.1);
        }
    });
    assert_eq!(
        column(&records, "/body"),
        ["進化", "plain", "down and down", "up and up", "down and down", "up and up"]
    );
}

#[test]
fn leaves_suit_addresses_and_old_clients() {
    require_ipv6_loopback();
    let rig = Rig::routed(&["--route", "[::1]:0=http://{origin}"]);
    let ca = CertificateDer::from_pem_file(rig.tap.path("certs/ca.pem")).unwrap();
    let key_id = |der: &[u8], is_ca: bool| {
        parse_x509_certificate(der).unwrap().1.extensions().iter().find_map(|extension| {
            match extension.parsed_extension() {
                ParsedExtension::SubjectKeyIdentifier(id) if is_ca => Some(id.0.to_vec()),
                ParsedExtension::AuthorityKeyIdentifier(id) if !is_ca => Some(id.key_identifier.as_ref()?.0.to_vec()),
                _ => None,
            }
        })
    };
    let mut serials = std::collections::BTreeSet::new();
    // An address is never sent as SNI.
    for (place, name) in [(0, "127.0.0.1"), (1, "::1"), (0, "localhost")] {
        for (version, is_rsa) in [(&version::TLS12, true), (&version::TLS13, false)] {
            let config = peers::client_config(rig.roots("certs/ca.pem"), &[version]);
            let mut client = End::dial(rig.listener(place)).secure(config, name);
            exchange(&mut client, &mut rig.origin.accept());
            let leaf = parse_x509_certificate(&client.leaf).unwrap().1;
            assert_eq!(matches!(leaf.public_key().parsed(), Ok(PublicKey::RSA(_))), is_rsa);
            assert_eq!(key_id(&client.leaf, false).unwrap(), key_id(&ca, true).unwrap());
            assert_eq!(client.alpn, b"http/1.1");
            assert!(serials.insert(leaf.raw_serial().to_vec()));
        }
    }
}

#[test]
fn an_ipv6_literal_can_be_asked_for() {
    let rig = Rig::listening(&["--resolve", "[::1]:9={origin}"]);
    exchange(&mut rig.connect("[::1]:9").secure(rig.trusting_the_ca(), "::1"), &mut rig.origin.accept_tls());
    rig.record("kind:response");
}

#[test]
fn an_expired_ca_is_replaced() {
    let (tap, key, mut expired) =
        (Tap::new(), rcgen::KeyPair::generate().unwrap(), rcgen::CertificateParams::default());
    (expired.is_ca, expired.not_after) =
        (rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained), rcgen::date_time_ymd(2020, 1, 1));
    std::fs::create_dir(tap.path("certs")).unwrap();
    std::fs::write(tap.path("certs/ca.pem"), expired.self_signed(&key).unwrap().pem()).unwrap();
    std::fs::write(tap.path("certs/ca.key"), key.serialize_pem()).unwrap();
    let rig = Rig::routed_within(tap, &[]);
    exchange(&mut rig.dial().secure(rig.trusting_the_ca(), "localhost"), &mut rig.origin.accept());
    rig.says("expired");
}

#[test]
fn a_stolen_key_cannot_sign_for_other_hosts() {
    let rig = Rig::listening(&["--intercept", "game.test"]);
    let read = |file| std::fs::read_to_string(rig.tap.path(file)).unwrap();
    let issuer = rcgen::Issuer::from_ca_cert_pem(
        &read("certs/ca.pem"),
        rcgen::KeyPair::from_pem(&read("certs/ca.key")).unwrap(),
    )
    .unwrap();
    let is_believed = |host: &str| {
        let leaf = rcgen::CertificateParams::new([host.into()])
            .unwrap()
            .signed_by(&rcgen::KeyPair::generate().unwrap(), &issuer)
            .unwrap();
        let algorithms = rustls::crypto::aws_lc_rs::default_provider().signature_verification_algorithms.all;
        let (leaf, now) = (leaf.der().try_into().unwrap(), rustls::pki_types::UnixTime::now());
        rustls::client::verify_server_cert_signed_by_trust_anchor(
            &leaf,
            &rig.roots("certs/ca.pem"),
            &[],
            now,
            algorithms,
        )
        .is_ok()
    };
    assert_eq!(
        ["game.test", "a.game.test", "127.0.0.1", "endgame.test", "192.0.2.1"].map(is_believed),
        [true, true, true, false, false]
    );
    let refusal = rig.tap.error(&["capture", "--listen", "127.0.0.1:0", "--intercept", "other.test"]);
    assert!(refusal.contains("shadowtap ca new --host other.test"), "{refusal}");
}
