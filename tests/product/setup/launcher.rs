//! Other programs change the hosts file while a capture runs.

use super::*;

const ORIGINAL: &[u8] = b"127.0.0.1 localhost\n";
const FLAGS: &str = "--listen 127.0.0.1:0 --redirect --redirect-port 0 --intercept game.test";
const OUR_ENTRY: &str = "127.0.0.1 game.test # added by shadowtap";

/// What OpenVerse's launcher does before it starts the game.
fn launch(setup: &Offline, address: &str) {
    fs::copy(setup.tap.path("hosts"), setup.tap.path("hosts.launcher.bak")).unwrap();
    let entries = format!("{address} game.test\n:: game.test\n");
    fs::write(setup.tap.path("hosts"), [setup.hosts(), entries.into()].concat()).unwrap();
}

/// What it does when the game closes.
fn restore_backup(setup: &Offline) {
    fs::write(setup.tap.path("hosts"), fs::read(setup.tap.path("hosts.launcher.bak")).unwrap()).unwrap();
}

#[track_caller]
fn wait_until_said(capture: &Running, words: &str, times: usize) {
    eventually(words, || (capture.stderr().matches(words).count() >= times).then_some(()));
}

#[track_caller]
fn assert_reaches(capture: &Running, server: &TcpListener) {
    let mut client = TcpStream::connect(capture.address).unwrap();
    let port = server.local_addr().unwrap().port();
    client.write_all(format!("GET / HTTP/1.1\r\nHost: game.test:{port}\r\n\r\n").as_bytes()).unwrap();
    server.set_nonblocking(true).unwrap();
    eventually("the game's connection", || server.accept().ok());
}

/// macOS has no 127.0.0.2 until it is given one.
#[cfg(not(target_os = "macos"))]
#[test]
fn a_launcher_that_starts_after_the_capture_says_where_the_server_is() {
    for (entry, upstream) in [("127.0.0.1", "127.0.0.2"), ("127.0.0.3", "127.0.0.3")] {
        let setup = Offline::new(ORIGINAL);
        let (listener, _) = server(&format!("{upstream}:0"));
        let capture = setup.capture(FLAGS);
        launch(&setup, entry);
        wait_until_said(&capture, &format!("its upstream is {upstream}"), 1);
        assert_reaches(&capture, &listener);

        fs::write(setup.tap.path("hosts"), ORIGINAL).unwrap();
        wait_until_said(&capture, "put back", 1);
        assert_reaches(&capture, &listener);
        assert!(setup.dns.recv(&mut [0; 512]).is_err(), "a name was looked up");
    }
}

#[test]
fn resolve_goes_before_a_launchers_entry() {
    let setup = Offline::new(ORIGINAL);
    let (listener, _) = server("127.0.0.1:0");
    let capture = setup.capture(&format!("{FLAGS} --resolve game.test=127.0.0.1"));
    fs::write(setup.tap.path("hosts"), "127.0.0.3 game.test\n").unwrap();
    wait_until_said(&capture, "put back", 1);
    assert_reaches(&capture, &listener);
}

#[cfg(unix)]
#[test]
fn a_backup_does_not_bring_back_the_lines_of_a_capture_that_has_ended() {
    let setup = Offline::new(ORIGINAL);
    let capture = setup.capture(FLAGS);
    launch(&setup, "127.0.0.3");
    capture.stop();
    restore_backup(&setup);
    assert_eq!(setup.hosts(), ORIGINAL);
}

#[test]
fn lines_that_are_overwritten_or_overridden_are_put_back() {
    let setup = Offline::new(ORIGINAL);
    launch(&setup, "127.0.0.3");
    let capture = setup.capture(FLAGS);
    restore_backup(&setup);
    wait_until_said(&capture, "warning: another program overwrote", 1);
    assert_eq!(setup.entries(OUR_ENTRY), 1);

    let above = b"127.0.0.4 game.test\n";
    fs::write(setup.tap.path("hosts"), [&above[..], &setup.hosts()].concat()).unwrap();
    wait_until_said(&capture, "warning: another program overwrote", 2);
    assert_eq!(setup.entries(OUR_ENTRY), 1);
    assert!(setup.hosts().ends_with(&[above, ORIGINAL].concat()));
}

#[test]
fn a_program_that_guards_the_file_is_reported_and_not_fought() {
    let setup = Offline::new(ORIGINAL);
    let capture = setup.capture(FLAGS);
    eventually("the capture to give up", || {
        if setup.entries(OUR_ENTRY) > 0 {
            fs::write(setup.tap.path("hosts"), ORIGINAL).unwrap();
        }
        capture.stderr().contains("keeps overwriting").then_some(())
    });
    assert_eq!(setup.hosts(), ORIGINAL);
}
