//! TLS in packet captures, as rustls speaks it.

use std::{
    fs,
    io::{Read, Write},
    process::Command,
    sync::{Arc, Mutex},
};

use rustls::{
    ClientConfig, ClientConnection, Connection, RootCertStore, ServerConfig, ServerConnection, SupportedCipherSuite,
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::PrivateKeyDer,
};
use serde_json::{Value, json};
use shadowtap::model::Dir;

use super::{
    import,
    packets::{self, ETHERNET, Sent},
};
use crate::support::Tap;

#[derive(Debug, Default)]
struct Log(Mutex<String>);

impl rustls::KeyLog for Log {
    fn log(&self, label: &str, random: &[u8], secret: &[u8]) {
        *self.0.lock().unwrap() += &format!("{label} {} {}\n", hex::encode(random), hex::encode(secret));
    }
}

fn suites() -> impl Iterator<Item = SupportedCipherSuite> {
    aws_lc_rs::ALL_CIPHER_SUITES.iter().copied().filter(|suite| !format!("{suite:?}").contains("_RSA_"))
}

fn body(conn: usize, round: usize) -> String {
    format!("answer {round} on {conn}. ").repeat(1 + round * 1500)
}

/// For each suite, a connection and then one that resumes it. Each has two exchanges; in TLS 1.3 the keys change
/// between them, and a resuming client asks before the handshake ends.
pub fn traffic() -> (Vec<Sent>, String) {
    let (mut sent, log) = (Vec::new(), Arc::new(Log::default()));
    for (number, suite) in suites().enumerate() {
        let (client, server) = configs(suite, &log);
        for conn in [2 * number, 2 * number + 1] {
            let client = ClientConnection::new(client.clone(), "game.test".try_into().unwrap()).unwrap();
            converse(conn, client, ServerConnection::new(server.clone()).unwrap(), &mut sent);
        }
    }
    let log = log.0.lock().unwrap().clone();
    assert_eq!(log.matches("CLIENT_EARLY_TRAFFIC_SECRET").count(), 3);
    (sent, log)
}

/// One connection on which each side sends its `turns`, and its key log.
pub fn encrypt(turns: &[(Dir, Vec<u8>)]) -> (Vec<Sent>, String) {
    let (mut sent, log) = (Vec::new(), Arc::new(Log::default()));
    let (client, server) = configs(suites().next().unwrap(), &log);
    let client = ClientConnection::new(client, "game.test".try_into().unwrap()).unwrap();
    let mut ends = [Connection::from(client), ServerConnection::new(server).unwrap().into()];
    for (speaker, plain) in turns {
        transmit(0, &mut ends, *speaker, plain, &mut sent);
    }
    let log = log.0.lock().unwrap().clone();
    (sent, log)
}

fn configs(suite: SupportedCipherSuite, log: &Arc<Log>) -> (Arc<ClientConfig>, Arc<ServerConfig>) {
    let own = rcgen::generate_simple_self_signed(["game.test".into()]).unwrap();
    let provider = Arc::new(CryptoProvider { cipher_suites: vec![suite], ..aws_lc_rs::default_provider() });
    let mut roots = RootCertStore::empty();
    roots.add(own.cert.der().clone()).unwrap();
    let client = ClientConfig::builder_with_provider(provider.clone()).with_protocol_versions(&[suite.version()]);
    let mut client = client.unwrap().with_root_certificates(roots).with_no_client_auth();
    let server = ServerConfig::builder_with_provider(provider).with_protocol_versions(&[suite.version()]);
    let key = PrivateKeyDer::try_from(own.signing_key.serialize_der()).unwrap();
    let mut server = server.unwrap().with_no_client_auth().with_single_cert(vec![own.cert.der().clone()], key).unwrap();
    (client.key_log, client.enable_early_data, server.max_early_data_size) = (log.clone(), true, 1000);
    (Arc::new(client), Arc::new(server))
}

/// Has `speaker` send `plain`, and carries TLS records both ways until neither end has more.
fn transmit(conn: usize, ends: &mut [Connection; 2], speaker: Dir, plain: &[u8], sent: &mut Vec<Sent>) {
    ends[speaker].writer().write_all(plain).unwrap();
    while let Some(dir) = Dir::BOTH.into_iter().find(|&dir| ends[dir].wants_write()) {
        let mut bytes = Vec::new();
        ends[dir].write_tls(&mut bytes).unwrap();
        let (mut rest, hearer) = (&bytes[..], &mut ends[dir.opposite()]);
        while !rest.is_empty() {
            hearer.read_tls(&mut rest).unwrap();
            hearer.process_new_packets().unwrap();
            let _ = hearer.reader().read_to_end(&mut Vec::new());
        }
        sent.push((conn, dir, bytes));
    }
}

fn converse(conn: usize, mut client: ClientConnection, server: ServerConnection, sent: &mut Vec<Sent>) {
    let request = |round| format!("GET /{conn}/{round} HTTP/1.1\r\nHost: game.test\r\n\r\n");
    let asked_early = client.early_data().map(|mut early| early.write_all(request(0).as_bytes()).unwrap()).is_some();
    let mut ends = [Connection::from(client), server.into()];
    let mut say =
        |ends: &mut [Connection; 2], speaker, text: &str| transmit(conn, ends, speaker, text.as_bytes(), sent);
    for round in 0..2 {
        say(&mut ends, Dir::Up, &if asked_early && round == 0 { String::new() } else { request(round) });
        let body = body(conn, round);
        say(&mut ends, Dir::Down, &format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len()));
        if ends[Dir::Up].protocol_version() == Some(rustls::ProtocolVersion::TLSv1_3) {
            ends[Dir::Up].refresh_traffic_keys().unwrap();
        }
    }
}

fn answers(records: &[Value]) -> Vec<Value> {
    let responses = records.iter().filter(|record| record["kind"] == "response");
    responses.map(|record| json!([record["http"]["url"], record["body"]])).collect()
}

fn expected() -> Vec<Value> {
    let answer = |conn, round| json!([format!("https://game.test/{conn}/{round}"), body(conn, round)]);
    (0..2 * suites().count()).flat_map(|conn| [answer(conn, 0), answer(conn, 1)]).collect()
}

#[test]
fn every_suite_opens_with_a_key_log_or_embedded_secrets() {
    let (tap, (sent, log)) = (Tap::new(), traffic());
    let segments = packets::segments(sent, 211);
    fs::write(tap.path("keys"), format!("\u{feff}# secrets\n\n{}", log.to_uppercase()).replace('\n', "\r\n")).unwrap();
    fs::write(tap.path("a.pcap"), packets::pcap(&segments, ETHERNET).concat()).unwrap();
    tap.run(&["import", "a.pcap", "--keylog", "keys"]);
    assert_eq!(answers(&tap.search("")), expected());
    assert_eq!(answers(&import(packets::pcapng(&segments, &log).concat()).0), expected());
}

#[test]
fn it_opens_behind_a_proxys_handshake() {
    let connect = ["CONNECT game.test:443 HTTP/1.1\r\n\r\n".as_bytes(), b"HTTP/1.1 200 OK\r\n\r\n"];
    let socks =
        [&b"\x05\x01\x00"[..], b"\x05\x00", b"\x05\x01\x00\x01\x7f\0\0\x01\x01\xbb", b"\x05\0\0\x01\0\0\0\0\0\0"];
    let (sent, log) = traffic();
    let opening = |conn, lines: &[&[u8]]| -> Vec<Sent> {
        lines.iter().zip(Dir::BOTH.into_iter().cycle()).map(|(line, dir)| (conn, dir, line.to_vec())).collect()
    };
    let segments = packets::segments([opening(0, &connect), opening(1, &socks), sent].concat(), 1400);
    assert_eq!(answers(&import(packets::pcapng(&segments, &log).concat()).0)[1..], expected());
}

#[test]
fn what_stays_closed_says_why() {
    let (mut sent, log) = traffic();
    sent.retain(|(conn, ..)| *conn == 0);
    let said = |sent: &[Sent], log: &str| {
        let (records, said) = import(packets::pcapng(&packets::segments(sent.to_vec(), 1400), log).concat());
        assert_eq!(
            records.iter().map(|record| json!([record["name"], record["host"]])).collect::<Vec<_>>(),
            [json!(["tunnel", "game.test"])]
        );
        said
    };
    assert!(said(&sent, "").contains("1 TLS connection stayed closed: it needs its secrets; give them with --keylog"));
    assert!(said(&sent, log.lines().last().unwrap()).contains("the key log has no secret for it"));
    let wrong: String = log.lines().map(|line| format!("{}{}\n", &line[..line.len() - 8], "0".repeat(8))).collect();
    assert!(said(&sent, &wrong).contains("the secret is wrong"));

    let hello = |version: u8, suite: [u8; 2]| {
        [&[22, 3, 3, 0, 42, 2, 0, 0, 38, 3, version][..], &[0; 33], &suite, &[0]].concat()
    };
    sent.truncate(2);
    sent[1].2 = hello(3, [0xc0, 0x13]);
    assert!(said(&sent, &log).contains("the cipher suite 0xc013"));
    sent[1].2 = hello(1, [0, 0x2f]);
    assert!(said(&sent, &log).contains("TLS 1.0 is unsupported"));
}

#[test]
#[ignore = "needs tshark"]
fn tshark_reads_the_same_from_reordered_and_repeated_packets() {
    let (tap, (sent, log)) = (Tap::new(), traffic());
    let mut segments = packets::segments(sent, 1400);
    for at in (0..segments.len() - 2).step_by(5) {
        if segments[at..at + 3].iter().all(|segment| segment.payload.len() == 1400) {
            segments.swap(at + 1, at + 2);
            segments.insert(at + 3, segments[at].clone());
        }
    }
    fs::write(tap.path("keys"), &log).unwrap();
    fs::write(tap.path("a.pcapng"), packets::pcapng(&segments, "").concat()).unwrap();
    let arguments = "-n -r a.pcapng -o tls.keylog_file:keys -o tcp.reassemble_out_of_order:TRUE -d tcp.port==80,tls \
                     -d tls.port==80,http -Y http.response -T fields -e http.file_data";
    let oracle = Command::new("tshark").args(arguments.split_whitespace()).current_dir(tap.path("")).output().unwrap();
    // Newer versions print the body in hex.
    let text = |line: &str| hex::decode(line).map_or(line.into(), |body| String::from_utf8(body).unwrap());
    let theirs: Vec<String> = String::from_utf8(oracle.stdout).unwrap().lines().map(text).collect();
    tap.run(&["import", "a.pcapng", "--keylog", "keys"]);
    let ours: Vec<String> =
        tap.search("kind:response").iter().map(|record| record["body"].as_str().unwrap().into()).collect();
    assert_eq!((ours.len(), theirs.len()), (expected().len(), expected().len()));
    assert!(ours == theirs);
}
