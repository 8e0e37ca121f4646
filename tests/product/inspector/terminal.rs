use std::{env, fs, path::Path, process::Command};

use serde_json::json;
use shadowtap::{
    games,
    store::Store,
    tui::{self, Inspector, InspectorOptions},
};

use super::steering::{echo_server, post};
use crate::support::{Tap, eventually, signal};

/// A shell in tmux that runs one command line, and then says how it left the terminal.
struct Tmux<'a>(&'a Tap, &'static str);

impl<'a> Tmux<'a> {
    fn start(tap: &'a Tap, socket: &'static str, arguments: &str) -> Self {
        Self::running(
            tap,
            socket,
            &format!("'{}' --store store --certs certs {arguments}", env!("CARGO_BIN_EXE_shadowtap")),
        )
    }

    /// The shell outlives a hang-up, and does not pass it on.
    fn running(tap: &'a Tap, socket: &'static str, command: &str) -> Self {
        let tmux = Self(tap, socket);
        let line = format!(
            r#"trap : HUP; before=$(stty -g); sh -c 'echo $$ >{socket}.pid; exec "$0" "$@"' {command}
            status=$?; echo $status >{socket}.status
            echo left $status && [ "$before" = "$(stty -g)" ] && echo restored && read end"#
        );
        tmux.run(&["-f", "/dev/null", "new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", &line]);
        tmux
    }

    fn run(&self, arguments: &[&str]) -> String {
        let mut tmux = Command::new("tmux");
        tmux.current_dir(self.0.path("")).args(["-u", "-S"]).arg(self.0.path(self.1)).args(arguments);
        tmux.env_remove("DISPLAY").env_remove("NO_COLOR").env("LC_ALL", "C.UTF-8");
        tmux.env("VISUAL", r#"printf '{"say":"edited"}' >"#);
        String::from_utf8(tmux.output().unwrap().stdout).unwrap()
    }

    #[track_caller]
    fn press(&self, keys: &[&str], until: &str) -> String {
        keys.iter().for_each(|key| drop(self.run(&["send-keys", key])));
        eventually(until, || Some(self.run(&["capture-pane", "-p"])).filter(|screen| screen.contains(until)))
    }

    fn signal(&self, name: &str) {
        let process = fs::read_to_string(self.0.path(&format!("{}.pid", self.1))).unwrap();
        signal(name, process.trim().parse().unwrap());
    }

    fn listener(&self) -> std::net::SocketAddr {
        let welcome = self.press(&[], "Point it here");
        welcome.split_once("game on ").unwrap().1.split_once(".\n").unwrap().0.parse().unwrap()
    }

    #[track_caller]
    fn has_left(&self) -> String {
        let screen = self.press(&[], "left 0\nrestored");
        assert_eq!(self.run(&["display", "-p", "#{alternate_on}#{mouse_any_flag}#{cursor_flag}"]), "001\n");
        screen
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.run(&["kill-server"]);
    }
}

#[test]
#[ignore = "needs tmux"]
fn a_capture_is_steered_in_one_terminal_and_followed_in_another() {
    let tap = Tap::new();
    let capture = Tmux::start(&tap, "one", &format!("capture --route 127.0.0.1:0=http://{}", echo_server()));
    let address = capture.listener();
    let follower = Tmux::start(&tap, "two", "inspect");
    follower.press(&[], "Waiting for the capture");

    capture.press(&["B", "dir:up", "Enter"], "break on dir:up");
    let client = post(address, "typed");
    capture.press(&[], "HELD");
    capture.press(&["q"], "The game is connected");
    capture.press(&["n", "e"], "a resumes the message");
    capture.press(&["a"], "as edited");
    assert!(client.join().unwrap().ends_with(r#"{"heard":"edited"}"#));

    follower.press(&[], r#"{"heard":"edited"}"#);
    follower.run(&["resize-window", "-x", "150", "-y", "40"]);
    follower.press(&[], "Seen");
    follower.press(&["q"], "left");
    follower.has_left();

    capture.signal("TERM");
    assert!(capture.has_left().contains("stored 2 records"));
}

#[test]
#[ignore = "needs tmux"]
fn closing_the_terminal_stores_everything_and_is_no_error() {
    for order in
        [&["close"][..], &["close", "HUP"], &["STOP", "HUP", "close", "CONT"], &["STOP", "close", "WINCH", "CONT"]]
    {
        let tap = Tap::new();
        let capture = Tmux::start(&tap, "one", &format!("capture --route 127.0.0.1:0=http://{}", echo_server()));
        post(capture.listener(), "last words").join().unwrap();
        order
            .iter()
            .for_each(|&step| if step == "close" { drop(capture.run(&["kill-server"])) } else { capture.signal(step) });
        let status = || fs::read_to_string(tap.path("one.status")).ok().filter(|status| !status.is_empty());
        assert_eq!(eventually("the exit", status), "0\n", "{order:?}");
        assert_eq!(tap.search(r#""last words""#).len(), 2, "{order:?}");
    }
}

/// In tmux it runs itself again, as a caller of the inspector that panics on the inspector's thread.
#[test]
#[ignore = "needs tmux"]
fn a_panic_gives_the_terminal_back() {
    if env::var_os("IS_THE_CALLER").is_some() {
        let store = Store::open(&env::current_dir().unwrap().join("store")).unwrap();
        let session = store.create("doomed").unwrap().finish().unwrap();
        let inspector = Inspector::new(&store, &session, &games::builtin(), InspectorOptions::default()).unwrap();
        let ended = tui::run(inspector, None, &|| Path::new("now").exists() && panic!("on purpose"));
        return assert!(ended.unwrap_err().to_string().contains("the inspector crashed"));
    }
    let (tap, own) = (Tap::new(), env::current_exe().unwrap());
    let command =
        format!("env IS_THE_CALLER=1 RUST_BACKTRACE=0 '{}' --ignored --nocapture a_panic_gives", own.display());
    let caller = Tmux::running(&tap, "one", &command);
    caller.press(&[], "This session is empty");
    fs::write(tap.path("now"), "").unwrap();
    assert!(caller.has_left().contains("\non purpose\n"));
}

/// An inspector on one request, for `/deck`.
fn inspecting(tap: &Tap) -> Tmux<'_> {
    let request = json!({"method": "GET", "url": "http://site.test/deck", "headers": []});
    let entries = json!([{"startedDateTime": "2026-06-07T12:00:00Z", "request": request}]);
    fs::write(tap.path("site.har"), json!({"log": {"entries": entries}}).to_string()).unwrap();
    let tmux = Tmux::start(tap, "one", "inspect site.har");
    tmux.press(&[], "/deck");
    tmux
}

#[test]
#[ignore = "needs tmux"]
fn a_cluster_leaves_no_stale_cell() {
    let tap = Tap::new();
    let tmux = inspecting(&tap);
    tmux.press(&["\\;", "XXXXXXXXXXXX"], "comment: XXXXXXXXXXXX");
    // In one frame, so that they land on the old text.
    tmux.run(&["send-keys", "C-u", "ｶﾞﾊﾟ❤\u{fe0f}end"]);
    let screen = tmux.press(&[], "end");
    assert!(screen.contains("comment: ｶﾞﾊﾟ❤") && !screen.contains('X'), "{screen}");
    assert!(!tmux.press(&["C-u", "Enter"], "until you quit").contains(['ﾞ', 'ﾟ']));
}

#[test]
#[ignore = "needs tmux"]
#[cfg(target_os = "linux")]
fn without_a_display_the_terminal_copies() {
    let tap = Tap::new();
    let tmux = inspecting(&tap);
    tmux.run(&["set", "-s", "set-clipboard", "on"]);
    tmux.press(&["Y"], "Asked the terminal to copy");
    assert_eq!(tmux.run(&["show-buffer"]), "name:/deck");
}
