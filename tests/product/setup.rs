//! Each test has a hosts file, a trust store and a DNS server of its own; the machine's are never changed.

mod launcher;
#[cfg(unix)]
mod signals;
#[cfg(target_os = "linux")]
mod sudo;

use std::{
    fs,
    io::{Read, Write},
    net::{SocketAddr, TcpListener, TcpStream, UdpSocket},
    process::Stdio,
    thread,
};

use serde_json::Value;

use crate::support::{Running, Tap, eventually};

/// With a byte order mark, Shift JIS, CRLF and no final newline.
const HOSTS: &[u8] = b"\xef\xbb\xbf# \x83\x7a\x83\x58\x83\x67\r\n\r\n127.0.0.1\tlocalhost\r\n192.0.2.9 printer.test";

/// A capture's flags with a DNS server that never answers, so that no name leaves this machine.
struct Offline {
    tap: Tap,
    dns: UdpSocket,
}

impl Offline {
    fn new(hosts: &[u8]) -> Self {
        let (tap, dns) = (Tap::new(), UdpSocket::bind("127.0.0.1:0").unwrap());
        fs::write(tap.path("hosts"), hosts).unwrap();
        dns.set_nonblocking(true).unwrap();
        Self { tap, dns }
    }

    fn flags(&self, words: &str) -> String {
        format!("{words} --dns {}", self.dns.local_addr().unwrap())
    }

    fn capture(&self, words: &str) -> Running {
        self.tap.start(&split(&self.flags(&format!("capture --quiet {words}"))))
    }

    fn redirect(&self) -> Running {
        self.capture("--listen 127.0.0.1:0 --redirect --redirect-port 0")
    }

    fn doctor(&self, words: &str) -> Vec<Value> {
        self.tap.json(&split(&self.flags(&format!("doctor {words}"))))
    }

    /// The message and cure of each failure of that check.
    fn failures(&self, check: &str, words: &str) -> Vec<String> {
        let checks = self.doctor(words).into_iter().filter(|line| line["check"] == check && line["state"] == "failed");
        checks
            .map(|line| format!("{} => {}", line["message"].as_str().unwrap(), line["cure"].as_str().unwrap()))
            .collect()
    }

    #[track_caller]
    fn fails(&self, check: &str, words: &str, parts: &[&str]) {
        let failures = self.failures(check, words);
        assert!(failures.len() == 1 && parts.iter().all(|part| failures[0].contains(part)), "{failures:?}");
    }

    fn hosts(&self) -> Vec<u8> {
        fs::read(self.tap.path("hosts")).unwrap()
    }

    fn entries(&self, start: &str) -> usize {
        String::from_utf8_lossy(&self.hosts()).lines().filter(|line| line.starts_with(start)).count()
    }
}

fn split(words: &str) -> Vec<&str> {
    words.split(' ').collect()
}

const ANYWHERE: &str = "--listen 127.0.0.1:0";

fn server(address: &str) -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind(address).unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// Bound, so that it stays ours, but not listening.
fn closed_port(address: &str) -> (socket2::Socket, SocketAddr) {
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.bind(&address.parse::<SocketAddr>().unwrap().into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

#[test]
fn the_next_capture_or_the_doctor_cleans_up_after_a_crash() {
    let setup = Offline::new(HOSTS);
    let capture = setup.redirect();
    assert_eq!(setup.entries("127.0.0.1 utoongaize.shadowverse.jp #"), 1);
    assert_eq!(setup.entries("::1 shadowverse.akamaized.net #"), 1);
    assert!(setup.hosts().ends_with(&HOSTS[3..]) && setup.hosts().starts_with(&HOSTS[..3]));
    drop(capture);
    setup.fails("hosts", ANYWHERE, &["crashed capture", "=> shadowtap doctor --fix --hosts-file"]);
    assert!(setup.failures("hosts", "--fix --listen 127.0.0.1:0").is_empty());
    assert_eq!(setup.hosts(), HOSTS);

    drop(setup.redirect());
    assert!(setup.capture(ANYWHERE).stderr().contains("removed the lines"));
    assert_eq!(setup.hosts(), HOSTS);
}

#[test]
fn only_the_game_that_is_meant_is_redirected() {
    let setup = Offline::new(HOSTS);
    let profile =
        "name = \"mine\"\nhosts = [\"mine.test\"]\nrequest.layers = [\"json\"]\nresponse.layers = [\"json\"]\n";
    fs::write(setup.tap.path("mine.toml"), profile).unwrap();
    let capture = setup.capture("--listen 127.0.0.1:0 --redirect --redirect-port 0 --profile mine.toml --name mine");
    assert_eq!((setup.entries("::1 mine.test"), setup.entries("::1 ")), (1, 1));
    drop(capture);
    let _capture = setup.redirect();
    assert_eq!((setup.entries("::1 utoongaize"), setup.entries("::1 ")), (1, 3));
}

#[cfg(unix)]
#[test]
fn each_of_two_captures_takes_out_its_own_lines() {
    let setup = Offline::new(HOSTS);
    let (first, second) = (setup.redirect(), setup.redirect());
    setup.doctor("--fix --listen 127.0.0.1:0");
    assert_eq!(setup.entries("::1 utoongaize"), 2);
    first.stop();
    assert_eq!(setup.entries("::1 utoongaize"), 1);
    // Another program's edit meanwhile is kept too.
    fs::write(setup.tap.path("hosts"), [&setup.hosts(), &b"\r\n192.0.2.1 new.test"[..]].concat()).unwrap();
    second.stop();
    assert_eq!(setup.hosts(), [HOSTS, b"\r\n192.0.2.1 new.test"].concat());
}

#[test]
fn a_start_that_fails_leaves_the_hosts_file_as_it_was() {
    let setup = Offline::new(HOSTS);
    let (_holder, address) = server("127.0.0.1:0");
    let taken = format!("{ANYWHERE} --redirect --redirect-port {}", address.port());
    assert!(setup.tap.error(&split(&format!("capture {taken}"))).contains(&format!("cannot listen on {address}")));
    let late = "capture --listen 127.0.0.1:0 --redirect --redirect-port 0 --upstream-ca missing.cer";
    assert!(setup.tap.error(&split(late)).contains("missing.cer"));
    assert_eq!(setup.hosts(), HOSTS);
    setup.fails("port", &taken, &[&address.to_string()]);
    #[cfg(unix)]
    {
        setup.fails("port", &taken, &[&format!("=> kill {}", std::process::id())]);
        let said = setup.tap.error(&["capture", "--listen", &address.to_string()]);
        assert!(said.contains(&format!("(process {}) holds it", std::process::id())), "{said}");
    }
}

/// macOS has no 127.0.0.2 until it is given one.
#[cfg(not(target_os = "macos"))]
#[test]
fn another_programs_entry_says_where_the_server_is() {
    let setup = Offline::new(b"127.0.0.1 game.test # openverse\n::1 game.test # openverse\n");
    let (listener, address) = server("127.0.0.2:0");
    thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        assert!(stream.read(&mut [0; 1024]).unwrap() > 0);
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello").unwrap();
    });
    let capture = setup.capture("--listen 127.0.0.1:0 --redirect --redirect-port 0 --intercept game.test");
    let (mut client, mut answer) = (TcpStream::connect(capture.address).unwrap(), String::new());
    client.write_all(format!("GET /a HTTP/1.1\r\nHost: game.test:{}\r\n\r\n", address.port()).as_bytes()).unwrap();
    client.read_to_string(&mut answer).unwrap();
    assert!(answer.ends_with("hello"), "{answer}");
    eventually("the response", || setup.tap.search("host:game.test kind:response").pop());

    let checks = setup.doctor("--listen 127.0.0.1:0 --intercept game.test");
    assert!(checks.iter().any(|line| line["message"].as_str().unwrap().contains("game.test to 127.0.0.1 and ::1")));

    let (_listener, address) = server("127.0.0.2:0");
    let checks =
        setup.doctor(&format!("{ANYWHERE} --intercept game.test --redirect --redirect-port {}", address.port()));
    assert!(checks.iter().any(|line| line["message"] == format!("game.test:{} answers", address.port())), "{checks:?}");
    let (_closed, silent) = closed_port("127.0.0.2:0");
    let ports = format!("--redirect-port {} --redirect-port {}", silent.port(), address.port());
    let checks = setup.doctor(&format!("{ANYWHERE} --intercept game.test --redirect {ports}"));
    let said = format!("game.test:{} answers, but game.test:{} does not", address.port(), silent.port());
    assert!(checks.iter().any(|line| line["message"] == said && line["state"] == "note"), "{checks:?}");
    assert!(setup.dns.recv(&mut [0; 512]).is_err(), "a name was looked up");
}

fn trusted(tap: &Tap) -> Vec<Vec<u8>> {
    let files = fs::read_dir(tap.path("trusted")).into_iter().flatten();
    files.map(|file| fs::read(file.unwrap().path()).unwrap()).collect()
}

#[test]
fn trust_asks_first_and_knows_every_replaced_ca() {
    let tap = Tap::new();
    let current = || fs::read(tap.path("certs/ca.pem")).unwrap();
    let said = tap.error(&["ca", "trust"]);
    assert!(said.contains("This adds \"shadowtap local CA") && said.contains("nothing was changed"), "{said}");
    assert!(trusted(&tap).is_empty());

    let mut asking = tap.command(&["ca", "trust"]).stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    asking.stdin.take().unwrap().write_all(b"y\r\n").unwrap();
    assert!(asking.wait().unwrap().success());
    assert_eq!(trusted(&tap), [current()]);

    tap.run(&["ca", "new"]);
    assert!(tap.run(&["ca", "new"]).contains("not yet"));
    tap.run(&["ca", "trust", "--yes"]);
    assert_eq!(trusted(&tap), [current()]);

    tap.run(&["ca", "new"]);
    fs::remove_file(tap.path("certs/ca.key")).unwrap();
    assert!(tap.error(&["ca", "untrust"]).contains("nothing was changed"));
    tap.run(&["ca", "untrust", "--yes"]);
    assert!(trusted(&tap).is_empty());
}

/// It only reads the system's trust store.
#[test]
fn what_the_environment_trusts_is_not_the_systems_trust_store() {
    let tap = Tap::new();
    tap.run(&["ca"]);
    for (variable, path) in [("SSL_CERT_FILE", "certs/ca.pem"), ("SSL_CERT_DIR", "certs")] {
        let run = |words: &str| {
            let mut command = tap.command(&split(words));
            let output = command.env_remove("SHADOWTAP_TRUST_STORE").env(variable, tap.path(path)).output().unwrap();
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
        };
        assert!(run("ca").contains("not yet"), "{variable}");
        assert!(run("doctor --listen 127.0.0.1:0").contains("lacks the CA"), "{variable}");
        assert!(!run("ca untrust").contains("still has"), "{variable}");
    }
}

#[test]
fn a_ca_that_cannot_be_replaced_whole_stays_as_it_was() {
    let tap = Tap::new();
    tap.run(&["ca", "trust", "--yes"]);
    let files = || ["certs/ca.pem", "certs/ca.key"].map(|name| fs::read(tap.path(name)).unwrap());
    let before = files();
    for obstacle in ["certs/ca.key.new", "certs/ca.old.pem"] {
        fs::create_dir(tap.path(obstacle)).unwrap();
        tap.error(&["ca", "new"]);
        assert_eq!(files(), before);
        fs::remove_dir(tap.path(obstacle)).unwrap();
    }

    tap.run(&["ca", "new"]);
    let damaged = [&b"\xff\n"[..], &fs::read(tap.path("certs/ca.old.pem")).unwrap()].concat();
    fs::write(tap.path("certs/ca.old.pem"), damaged).unwrap();
    tap.run(&["ca", "new"]);
    tap.run(&["ca", "untrust", "--yes"]);
    assert!(trusted(&tap).is_empty());
}

#[test]
fn the_doctors_cures_lead_to_a_clean_bill() {
    let setup = Offline::new(HOSTS);
    let tap = &setup.tap;
    setup.fails("ca", ANYWHERE, &["no CA", " ca trust"]);
    tap.run(&["ca"]);
    setup.fails("trust", ANYWHERE, &[" ca trust"]);
    assert!(String::from_utf8(tap.exits(1, &["doctor", "--listen", "127.0.0.1:0"]).stdout).unwrap().contains("FAIL"));
    setup.fails("ca", "--listen 127.0.0.1:0 --intercept game.test", &[" ca new --host game.test"]);
    tap.run(&["ca", "new", "--host", "game.test"]);
    tap.run(&["ca", "trust", "--yes"]);
    tap.run(&["doctor", "--listen", "127.0.0.1:0", "--intercept", "game.test"]);
    assert!(!tap.path("store").exists());

    let (key, mut params) = (rcgen::KeyPair::generate().unwrap(), rcgen::CertificateParams::default());
    params.not_after = rcgen::date_time_ymd(2020, 2, 3);
    fs::write(tap.path("certs/ca.pem"), params.self_signed(&key).unwrap().pem()).unwrap();
    setup.fails("ca", ANYWHERE, &["not the key of ca.pem", " ca new"]);
    fs::write(tap.path("certs/ca.key"), key.serialize_pem()).unwrap();
    assert!(setup.failures("ca", ANYWHERE)[0].contains("expired on 2020-02-03"));

    fs::write(tap.path("store"), "a file").unwrap();
    setup.fails("store", "--listen 127.0.0.1:0 --store store", &["capture --listen", "--store shadowtap-captures"]);
}

#[test]
fn the_doctor_finds_damage_without_reading_a_large_store() {
    let setup = Offline::new(HOSTS);
    setup.tap.run(&["demo", "--quiet", "--name", "evening"]);
    let folder = setup.tap.path("store/sessions/000001");
    let mut files = fs::read_dir(&folder).unwrap().map(|file| file.unwrap().path());
    let blocks = files.find(|file| file.extension().is_some_and(|ending| ending == "blocks")).unwrap();
    let mut bytes = fs::read(&blocks).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(&blocks, &bytes).unwrap();
    setup.fails("store", ANYWHERE, &["is damaged", "sessions delete evening"]);

    // As if it had recorded a download.
    fs::create_dir_all(folder.join("bodies")).unwrap();
    fs::File::create(folder.join("bodies/1")).unwrap().set_len(40 << 20).unwrap();
    let last = setup.doctor(ANYWHERE).pop().unwrap();
    assert!(last["state"] == "note" && last["cure"].as_str().unwrap().ends_with("sessions repair"), "{last}");
    fs::write(&blocks, &bytes[..middle]).unwrap();
    setup.fails("store", ANYWHERE, &["is damaged"]);
}

#[test]
fn a_search_of_an_empty_store_says_which_store() {
    let said = Tap::new().exits(1, &["search", "word"]).stderr;
    assert!(String::from_utf8(said).unwrap().starts_with("no sessions in "));
}

#[test]
fn the_doctor_tries_the_upstream_that_is_named() {
    // Another capture, with a CA of its own, stands in for a TLS server.
    let (setup, other) = (Offline::new(HOSTS), Offline::new(b""));
    let (_backend, plain) = server("127.0.0.1:0");
    let upstream = other.capture(&format!("--route 127.0.0.1:0=http://{plain} --intercept game.test"));
    fs::copy(other.tap.path("certs/ca.pem"), setup.tap.path("server.pem")).unwrap();
    let named = format!("{ANYWHERE} --resolve game.test={}", upstream.address);
    fs::write(setup.tap.path("another.crt"), "no certificate").unwrap();
    // The cure is the capture that was asked about, without its keys.
    let more = format!("{named} --name evening --quiet --key shadowverse.udid=01234567-89ab-4cde-8f01-23456789abcd");
    let cure = format!("=> shadowtap capture {} --name evening --quiet --upstream-ca server.pem", setup.flags(&named));
    setup.fails("upstream", &more, &["untrusted", &cure]);
    assert_eq!(setup.failures("upstream", &format!("{named} --upstream-ca server.pem")), [""; 0]);

    fs::remove_file(setup.tap.path("server.pem")).unwrap();
    setup.fails("upstream", &named, &["whoever runs the server", "--upstream-ca server.cer"]);
    assert!(setup.tap.error(&["doctor", "--upstream-ca", "server.pem"]).contains("server.pem"));

    let (listener, no_tls) = server("127.0.0.1:0");
    thread::spawn(move || {
        listener.incoming().flatten().for_each(|mut client| drop(client.write(b"HTTP/1.1 400 \r\n\r\n")))
    });
    let cure = format!("--route 127.0.0.1:0=http://{no_tls}");
    setup.fails("upstream", &format!("--route 127.0.0.1:0=https://{no_tls}"), &["=> shadowtap capture", &cure]);

    let (_closed, silent) = closed_port("127.0.0.1:0");
    let route = format!("route = [\"127.0.0.1:0=http://{silent}\"]");
    fs::write(setup.tap.path("shadowtap.toml"), route).unwrap();
    setup.fails("upstream", ANYWHERE, &["down or unreachable"]);
    assert!(setup.dns.recv(&mut [0; 512]).is_err(), "a name was looked up");
}

#[test]
fn the_key_and_the_store_are_private_whatever_their_folder() {
    let setup = Offline::new(HOSTS);
    let (folder, places) = (setup.tap.path("山田 太郎"), ["--store", "山田 太郎", "--certs", "山田 太郎"]);
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("notes.txt"), "the user's own").unwrap();
    let run = |words: &str| setup.tap.json(&[&split(words), &places[..]].concat());
    setup.tap.start(&[&split("capture --quiet --listen 127.0.0.1:0 --name 対戦"), &places[..]].concat()).stop();
    assert_eq!(run("sessions")[0]["name"], "対戦");
    let failures =
        |words: &str| -> Vec<Value> { run(words).into_iter().filter(|line| line["state"] == "failed").collect() };
    let [trust] = &failures("doctor --listen 127.0.0.1:0")[..] else {
        panic!("{:?}", run("doctor --listen 127.0.0.1:0"))
    };
    let quote = if cfg!(windows) { '"' } else { '\'' };
    assert!(trust["cure"].as_str().unwrap().contains(&format!("--certs {quote}山田 太郎{quote} ca trust")));
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        fs::set_permissions(folder.join("ca.key"), fs::Permissions::from_mode(0o644)).unwrap();
        fs::set_permissions(folder.join("sessions"), fs::Permissions::from_mode(0o755)).unwrap();
        assert_eq!(failures("doctor --listen 127.0.0.1:0").len(), 3);
        assert_eq!(failures("doctor --listen 127.0.0.1:0 --fix").len(), 1);
        assert_eq!(fs::metadata(folder.join("ca.key")).unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn every_command_has_examples_and_is_completed() {
    let tap = Tap::new();
    let scripts = ["powershell", "bash", "zsh", "fish"].map(|shell| tap.run(&["completions", shell]));
    let (mut commands, mut seen) = (vec![String::new()], 0);
    while let Some(command) = commands.pop() {
        let help = tap.run(&format!("{command} --help").split_whitespace().collect::<Vec<_>>());
        let examples = help.split_once("\nExamples:\n").map_or("", |(_, examples)| examples);
        assert!(examples.contains(&format!("shadowtap{command}")), "`shadowtap{command} --help` has no example");
        let listed = help.lines().skip_while(|&line| line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let names = listed.filter_map(|line| line[2..].split(' ').next()).filter(|&name| !["", "help"].contains(&name));
        for name in names {
            assert!(scripts.iter().all(|script| script.contains(name)), "{name} is not completed");
            commands.push(format!("{command} {name}"));
        }
        seen += 1;
    }
    assert!(seen > 12, "only {seen} commands were found");
}
