use std::process::Command;

use super::steering::{echo_server, post};
use crate::support::{Tap, eventually};

/// A shell in tmux that runs one command line, and then says how it left the terminal.
struct Tmux<'a>(&'a Tap, &'static str);

impl<'a> Tmux<'a> {
    fn start(tap: &'a Tap, socket: &'static str, arguments: &str) -> Self {
        let (tmux, program) = (Self(tap, socket), env!("CARGO_BIN_EXE_shadowtap"));
        let line = format!(
            r#"before=$(stty -g); sh -c 'echo $$ >{socket}.pid; exec "$0" "$@"' '{program}' --store store --certs certs {arguments}
            echo left $?; [ "$before" = "$(stty -g)" ] && echo restored; sleep 60"#
        );
        tmux.run(&["-f", "/dev/null", "new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", &line]);
        tmux
    }

    fn run(&self, arguments: &[&str]) -> String {
        let mut tmux = Command::new("tmux");
        tmux.current_dir(self.0.path("")).args(["-u", "-S"]).arg(self.0.path(self.1)).args(arguments);
        tmux.env("VISUAL", r#"printf '{"say":"edited"}' >"#);
        String::from_utf8(tmux.output().unwrap().stdout).unwrap()
    }

    #[track_caller]
    fn press(&self, keys: &[&str], until: &str) -> String {
        keys.iter().for_each(|key| drop(self.run(&["send-keys", key])));
        eventually(until, || Some(self.run(&["capture-pane", "-p"])).filter(|screen| screen.contains(until)))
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
    let welcome = capture.press(&[], "Connect it");
    let address = welcome.split_once("game on ").unwrap().1.split_once(". ").unwrap().0.parse().unwrap();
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

    let process = std::fs::read_to_string(tap.path("one.pid")).unwrap();
    Command::new("kill").arg(process.trim()).status().unwrap();
    assert!(capture.has_left().contains("stored 2 records"));
}
