//! `--serve-dns`, asked with hand-built queries.

use std::{
    net::{SocketAddr, UdpSocket},
    time::Duration,
};

use super::{Rig, peers::End};
use crate::support::{Tap, eventually};

const A: u8 = 1;
const AAAA: u8 = 28;
const HTTPS: u8 = 65;
const NO_SUCH_NAME: u8 = 3;

fn start(flags: &[&str]) -> (Rig, SocketAddr) {
    let rig = Rig::new(&[&["--serve-dns", "127.0.0.1:0", "--map", "*.gone.test=http://{origin}"], flags].concat());
    let address = eventually("the DNS server", || {
        rig.proxy.stderr().split_once("answering DNS on ")?.1.split_once('\n')?.0.parse().ok()
    });
    (rig, address)
}

fn query(name: &str, record_type: u8) -> Vec<u8> {
    let mut query = vec![0x12, 0x34, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0];
    for label in name.split('.') {
        query.push(label.len() as u8);
        query.extend(label.bytes());
    }
    query.extend([0, 0, record_type, 0, 1]);
    query
}

/// Returns the response code, and the IPv4 address of the one answer if there is one.
fn read_response(query: &[u8], response: &[u8]) -> (u8, Option<[u8; 4]>) {
    assert_eq!((&response[..2], &response[12..query.len()]), (&query[..2], &query[12..]), "the id and the question");
    let address = if response[7] == 1 { response.last_chunk().copied() } else { None };
    (response[3] & 0xf, address)
}

#[test]
fn intercepted_hosts_lead_here_and_other_names_are_passed_on() {
    let (rig, address) = start(&["--listen", "127.0.0.1:0"]);
    let device = UdpSocket::bind("127.0.0.1:0").unwrap();
    device.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    // Neither of these is a query, so neither is answered.
    device.send_to(b"noise", address).unwrap();
    device.send_to(&[&[9, 9, 0x81][..], &query("a.gone.test", A)[3..]].concat(), address).unwrap();

    for (name, record_type, expected) in [
        ("API.Gone.test", A, (0, Some([127, 0, 0, 1]))),
        ("api.gone.test", AAAA, (0, None)),
        ("api.gone.test", HTTPS, (0, None)),
        ("other.test", A, (0, Some([127, 0, 0, 1]))),
        ("other.test", AAAA, (0, None)),
        ("unknown.test", A, (NO_SUCH_NAME, None)),
    ] {
        let query = query(name, record_type);
        device.send_to(&query, address).unwrap();
        let mut response = [0; 512];
        let length = device.recv(&mut response).unwrap();
        assert_eq!(read_response(&query, &response[..length]), expected, "{name} {record_type}");
    }
    assert!(rig.dns.was_asked("other.test") && !rig.dns.was_asked("api.gone.test"));
}

#[test]
fn queries_are_answered_over_tcp_too() {
    let (_rig, address) = start(&["--listen", "127.0.0.1:0"]);
    let mut device = End::dial(address);
    for name in ["api.gone.test", "other.test"] {
        let query = query(name, A);
        device.send([&[0, query.len() as u8], &query[..]].concat());
        let length = device.read(2)[1];
        assert_eq!(read_response(&query, &device.read(length.into())), (0, Some([127, 0, 0, 1])));
    }
}

#[test]
fn without_a_listener_the_capture_listens_where_dns_leads() {
    let (rig, _) = start(&["--redirect-port", "0"]);
    let request = "GET / HTTP/1.1\r\nHost: api.gone.test\r\n\r\n";
    let mut device = rig.dial();
    device.send(request);
    rig.origin.accept().expect(request);
}

#[test]
fn it_refuses_to_pass_names_on_to_itself() {
    let flags = ["--listen", "127.0.0.2:0", "--serve-dns", "127.0.0.1:5399", "--dns", "127.0.0.1:5399"];
    let tap = Tap::new();
    assert!(tap.error(&[&["capture"], &flags[..]].concat()).contains("pass other names on to itself"));
    let report = String::from_utf8(tap.exits(1, &[&["doctor"], &flags[..]].concat()).stdout).unwrap();
    assert!(report.contains("to itself") && report.contains("the capture does not listen there"), "{report}");
}
