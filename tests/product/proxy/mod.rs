//! The proxy between real sockets. Each test plays both the client and the server.

mod breakpoints;
mod certificates;
mod dns_server;
mod editing;
mod failures;
mod fidelity;
mod follow;
mod handshakes;
mod http2;
mod limits;
mod log;
mod maps;
mod peers;
mod upstream_proxy;
mod ways;

use std::{io::Write, net::SocketAddr, process::Stdio, sync::Arc};

use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use serde_json::Value;

use self::peers::{Dns, End, Origin};
use crate::support::{Running, Tap, eventually};

const GET: &[u8] = b"GET /a HTTP/1.1\r\nHost: localhost\r\n\r\n";
const OK: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
const CHUNKED: &[u8] = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

/// A capture, a server behind it, and the only DNS server that it asks.
struct Rig {
    proxy: Running,
    tap: Tap,
    origin: Origin,
    dns: Dns,
}

impl Rig {
    /// In the flags, `{origin}` is the server's address. Its certificate is `origin.pem`.
    fn new(flags: &[&str]) -> Self {
        Self::within(Tap::new(), flags)
    }

    fn within(tap: Tap, flags: &[&str]) -> Self {
        let (origin, dns) = (Origin::new(), Dns::new());
        std::fs::write(tap.path("origin.pem"), &origin.certificate).unwrap();
        let mut command = tap.command(&["capture", "--quiet", "--dns", &dns.address.to_string()]);
        command.args(flags.iter().map(|flag| flag.replace("{origin}", &origin.address.to_string())));
        command.stdin(Stdio::piped());
        Self { proxy: Running::start(command, &tap), tap, origin, dns }
    }

    fn listening(flags: &[&str]) -> Self {
        Self::new(&[&["--listen", "127.0.0.1:0", "--upstream-ca", "origin.pem"], flags].concat())
    }

    fn routed(flags: &[&str]) -> Self {
        Self::routed_within(Tap::new(), flags)
    }

    fn routed_within(tap: Tap, flags: &[&str]) -> Self {
        Self::within(tap, &[&["--route", "127.0.0.1:0=http://{origin}", "--upstream-ca", "origin.pem"], flags].concat())
    }

    fn listener(&self, place: usize) -> SocketAddr {
        eventually("a listener", || {
            self.proxy.stderr().split("listening on ").nth(place + 1)?.split_once('\n')?.0.parse().ok()
        })
    }

    /// To the first listener, by way of loopback.
    fn dial(&self) -> End {
        End::dial(([127, 0, 0, 1], self.proxy.address.port()).into())
    }

    /// The two ends of a new connection through a route.
    fn pair(&self) -> (End, End) {
        (self.dial(), self.origin.accept())
    }

    /// The same, after an upgrade to WebSocket with these lines in both heads.
    fn socket(&self, path: &str, lines: &str) -> (End, End) {
        let (mut client, mut server) = self.pair();
        peers::upgrade(&mut client, &mut server, path, lines);
        (client, server)
    }

    fn connect(&self, target: &str) -> End {
        let mut client = self.dial();
        client.send(format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n"));
        assert!(client.head().starts_with("HTTP/1.1 200"));
        client
    }

    fn trusting_the_ca(&self) -> Arc<ClientConfig> {
        peers::client_config(self.roots("certs/ca.pem"), rustls::ALL_VERSIONS)
    }

    fn roots(&self, file: &str) -> RootCertStore {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(self.tap.path(file)).unwrap()).unwrap();
        roots
    }

    /// Waits for that many.
    #[track_caller]
    fn records(&self, query: &str, count: usize) -> Vec<Value> {
        let is_finished = |record: &Value| !record["notes"].to_string().contains("unfinished:");
        let enough = |found: &Vec<Value>| found.len() >= count && found.iter().all(is_finished);
        let found = eventually(query, || Some(self.tap.search(query)).filter(enough));
        assert_eq!(found.len(), count, "{query}: {found:#?}");
        found
    }

    #[track_caller]
    fn record(&self, query: &str) -> Value {
        self.records(query, 1).remove(0)
    }

    /// Waits for the one record that matches and has a note with these words.
    #[track_caller]
    fn noted(&self, query: &str, words: &str) -> Value {
        self.record(&format!("{query} note:\"*{words}*\""))
    }

    fn command(&mut self, line: &str) {
        writeln!(self.proxy.process.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    #[track_caller]
    fn says(&self, words: &str) {
        eventually(words, || self.proxy.stderr().contains(words).then_some(()));
    }
}

/// These bytes, and no others before them, arrive at the other end.
#[track_caller]
fn cross(from: &mut End, to: &mut End, bytes: impl AsRef<[u8]>) {
    from.send(&bytes);
    to.expect(bytes);
}

#[track_caller]
fn exchange(client: &mut End, server: &mut End) {
    cross(client, server, GET);
    cross(server, client, OK);
}

/// Fails the test on a machine without `::1`, as containers often are, with a message that names that cause.
#[track_caller]
fn require_ipv6_loopback() {
    if let Err(error) = std::net::TcpListener::bind("[::1]:0") {
        panic!("this test needs the IPv6 loopback address ::1, which cannot be bound here: {error}");
    }
}

fn post(path: &str, lines: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let length = body.as_ref().len();
    [
        format!("POST {path} HTTP/1.1\r\nHost: localhost\r\n{lines}Content-Length: {length}\r\n\r\n").as_bytes(),
        body.as_ref(),
    ]
    .concat()
}

fn response(lines: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    [format!("HTTP/1.1 200 OK\r\n{lines}Content-Length: {}\r\n\r\n", body.as_ref().len()).as_bytes(), body.as_ref()]
        .concat()
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

fn column<'a>(records: &'a [Value], pointer: &str) -> Vec<&'a Value> {
    records.iter().map(|record| record.pointer(pointer).unwrap_or(&Value::Null)).collect()
}
