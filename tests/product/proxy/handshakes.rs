//! A failed TLS handshake names its cause. The peers are OpenSSL's own client and server.

use std::{
    fs,
    process::{Child, Command},
};

use rustls::ClientConnection;

use super::*;

const CLIENT: &str = "kind:error name:\"client failed\"";

fn openssl(tap: &Tap, words: &str) -> Command {
    let mut command = Command::new("openssl");
    command.args(words.split(' ')).current_dir(tap.path("")).stdin(Stdio::null()).stderr(Stdio::null());
    command
}

/// `openssl s_server`, with a self-signed certificate in `server.pem`.
struct Server {
    process: Child,
    address: SocketAddr,
}

impl Server {
    fn start(tap: &Tap, key: &str, flags: &str) -> Self {
        let request = format!(
            "req -x509 -newkey {key} -nodes -keyout server.key -out server.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        );
        assert!(openssl(tap, &request).status().unwrap().success());
        let log = tap.path("server.log");
        let serve = format!("s_server -www -accept 127.0.0.1:0 -cert server.pem -key server.key {flags}");
        let process = openssl(tap, &serve).stdout(fs::File::create(&log).unwrap()).spawn().unwrap();
        let mut server = Self { process, address: ([0; 4], 0).into() };
        server.address = eventually("OpenSSL's port", || {
            fs::read_to_string(&log).ok()?.split_once("ACCEPT ")?.1.split_once('\n')?.0.trim().parse().ok()
        });
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// What a client gets through a route to such a server, and what `doctor` says of that route.
fn try_upstream(key: &str, flags: &str) -> (String, Value) {
    let tap = Tap::new();
    let server = Server::start(&tap, key, flags);
    let route = format!("127.0.0.1:0=https://{}", server.address);
    let flags = ["--route", &route, "--upstream-ca", "server.pem"];
    let checks = tap.json(&[&["doctor"], &flags[..]].concat());
    let check = checks.into_iter().find(|check| check["check"] == "upstream").unwrap();
    let rig = Rig::within(tap, &flags);
    let mut client = rig.dial();
    client.send(GET);
    (client.rest(), check)
}

#[test]
#[ignore = "needs openssl"]
fn an_upstreams_refusal_names_its_cause() {
    for (key, flags, cause) in [
        ("rsa:2048", "-tls1 -cipher ALL:@SECLEVEL=0", "TLS version is too old"),
        ("rsa:2048", "-tls1_1 -cipher ALL:@SECLEVEL=0", "TLS version is too old"),
        ("rsa:2048", "-tls1_2 -cipher AES128-SHA", "no cipher or curve in common"),
        ("rsa:2048", "-tls1_3 -ciphersuites TLS_AES_128_CCM_SHA256", "no cipher or curve in common"),
        ("rsa:2048", "-tls1_3 -groups X448", "no cipher or curve in common"),
        ("rsa:2048", "-tls1_2 -Verify 1", "requires a client certificate"),
        ("rsa:2048", "-tls1_3 -Verify 1", "requires a client certificate"),
        ("rsa:1024", "-tls1_2 -cipher ALL:@SECLEVEL=0", "2048 bits or more"),
    ] {
        let (answer, check) = try_upstream(key, flags);
        assert!(answer.starts_with("HTTP/1.1 502") && answer.contains(cause), "{flags}: {answer}");
        assert!(!answer.contains("plain HTTP"), "{flags}: {answer}");
        assert!(check["message"].as_str().unwrap().contains(cause), "{flags}: {check}");
        assert!(check["cure"].as_str().unwrap().contains("=tcp://"), "{flags}: {check}");
    }
}

#[test]
#[ignore = "needs openssl"]
fn an_upstream_that_only_asks_for_a_client_certificate_is_reached() {
    for flags in ["-tls1_2 -verify 1", "-tls1_3 -verify 1", "-tls1_3 -verify 1 -num_tickets 0"] {
        let (answer, check) = try_upstream("rsa:2048", flags);
        assert!(answer.starts_with("HTTP/1.0 200"), "{flags}: {answer}");
        assert_eq!(check["state"], "ok", "{flags}: {check}");
    }
}

#[test]
#[ignore = "needs openssl"]
fn a_clients_failure_names_its_cause() {
    for (flags, cause) in [
        ("-tls1 -cipher ALL:@SECLEVEL=0", "TLS version is too old*at most TLS 1.0"),
        ("-tls1_1 -cipher ALL:@SECLEVEL=0", "TLS version is too old*at most TLS 1.1"),
        ("-tls1_2 -cipher AES128-SHA", "no cipher in common*TLS_RSA_WITH_AES_128_CBC_SHA"),
        ("-tls1_3 -ciphersuites TLS_AES_128_CCM_SHA256", "no cipher in common*CCM"),
        ("-tls1_2 -groups X448", "no curve in common"),
        ("-tls1_3 -groups X448", "no curve in common"),
        ("-tls1_2 -sigalgs RSA+SHA1 -cipher ALL:@SECLEVEL=0", "no signature algorithm in common"),
        ("-tls1_2 -verify_return_error", "does not trust the CA"),
        ("-tls1_3 -verify_return_error", "does not trust the CA"),
        ("-noservername -verify_return_error", "does not trust the CA*dial a name, such as localhost"),
        ("-tls1_2 -verify_return_error -CAfile certs/ca.pem -attime 4000000000", "Check the client's clock"),
    ] {
        let rig = Rig::routed(&[]);
        let connect = format!("s_client -connect {} {flags}", rig.proxy.address);
        assert!(!openssl(&rig.tap, &connect).output().unwrap().status.success(), "{flags}");
        let notes = rig.record(CLIENT)["notes"].to_string();
        assert!(cause.split('*').all(|words| notes.contains(words)), "{flags}: {notes}");
    }
}

/// As RFC 5246, appendix E.2 lays it out, with two ciphers and a challenge of 16 bytes.
fn ssl2_hello(version: [u8; 2]) -> Vec<u8> {
    [&[0x80, 31, 1][..], &version, &[0, 6, 0, 0, 0, 16], &[0, 0, 0x2f, 1, 0, 0x80], &[7; 16]].concat()
}

#[test]
fn a_hello_in_the_format_of_sslv2_is_named_on_every_way_in() {
    let rig = Rig::listening(&["--route", "127.0.0.1:0=http://{origin}"]);
    for (mut client, version, name) in [
        (rig.dial(), [0, 2], "SSL 2.0"),
        (End::dial(rig.listener(1)), [3, 1], "TLS 1.0"),
        (rig.connect(&rig.origin.address.to_string()), [3, 3], "TLS 1.2"),
    ] {
        client.send(ssl2_hello(version));
        client.rest();
        rig.noted(CLIENT, &format!("in SSLv2's format, offering at most {name}"));
    }
}

#[test]
fn bytes_that_only_start_like_such_a_hello_are_relayed() {
    let rig = Rig::routed(&[]);
    let mut wrong_length = ssl2_hello([3, 1]);
    wrong_length[1] += 1;
    for bytes in [vec![0x80], wrong_length] {
        let (mut client, mut server) = rig.pair();
        cross(&mut client, &mut server, bytes);
    }
}

#[test]
fn a_client_with_no_sni_may_expect_the_routes_name_or_its_address() {
    let port = Origin::new();
    let route = |host: &str| format!("127.0.0.1:0=http://{host}:{}", port.address.port());
    let shake_hands = |rig: &Rig, name: &'static str| {
        let mut config = ClientConfig::clone(&rig.trusting_the_ca());
        config.enable_sni = false;
        rig.dial().shake_hands(ClientConnection::new(config.into(), name.try_into().unwrap()).unwrap()).is_ok()
    };
    let rig = Rig::new(&["--route", &route("game.test")]);
    assert!(shake_hands(&rig, "game.test"));
    assert!(shake_hands(&rig, "127.0.0.1"));

    // A CA that is older than the route does not cover its name.
    let tap = Tap::new();
    tap.run(&["ca"]);
    let rig = Rig::within(tap, &["--route", &route("other.test")]);
    assert!(!shake_hands(&rig, "other.test"));
    rig.noted(CLIENT, "sent no SNI*ca new --host other.test");
    assert!(shake_hands(&rig, "127.0.0.1"));
}
