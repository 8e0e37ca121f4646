//! The text that shows in place of the list until there is traffic: how to connect the game to what is running.

use std::net::SocketAddr;

use super::theme::{BOLD, DIM, PLAIN, StyledText};
use crate::proxy::{Scheme, Target};

const HTTPS_ADVICE: &str = "For HTTPS, run `shadowtap ca trust` once.";
const DOCTOR_ADVICE: &str =
    "`shadowtap doctor` explains a set-up that does not work, and `shadowtap demo` needs no game.";

/// How traffic is meant to reach the session.
#[derive(Clone, Default)]
pub enum CaptureSetup {
    /// The user has not chosen a way yet.
    #[default]
    Unspecified,
    /// The listener at this position forwards everything to this upstream server.
    Route(usize, Target),
    /// The hosts file sends the game's hosts to the proxy.
    Redirect,
    /// The replay server is serving the recording of this name.
    Serve(String),
    /// The demo's own players make the traffic.
    Demo,
}

/// Returns the paragraphs for an empty session. `listeners` are the addresses that this process listens on.
pub(super) fn paragraphs(setup: &CaptureSetup, listeners: &[SocketAddr], is_live: bool) -> Vec<StyledText> {
    let position = if let CaptureSetup::Route(position, _) = setup { *position } else { 0 };
    let Some(address) = listeners.get(position) else {
        let text = if is_live { "Waiting for the capture's first record." } else { "This session is empty." };
        return vec![StyledText::new(text, BOLD)];
    };

    let url = client_url(address);
    let waiting = format!("Waiting for the game on {address}.");
    let capture_advice = format!("{HTTPS_ADVICE} {DOCTOR_ADVICE}");
    match setup {
        CaptureSetup::Unspecified => {
            let by_url =
                format!("Start with --route {address}=http://SERVER:PORT, and set the game or its loader to {url}");
            let by_hosts_file = "Start with --redirect, which sends the game's hosts here until you quit.";
            let as_proxy = format!("Set the client's HTTP or SOCKS5 proxy to {address}.");
            instructions(
                &format!("{waiting} Connect it in one of these ways:"),
                &[("By its server's URL", &by_url), ("By the hosts file", by_hosts_file), ("As a proxy", &as_proxy)],
                &capture_advice,
            )
        }
        CaptureSetup::Route(_, server) => {
            let here = if server.scheme == Scheme::Tcp { address.to_string() } else { url };
            let how = format!("Set the game or its loader to {here} and start it. All that arrives goes to {server}.");
            instructions(&waiting, &[("Point it here", &how)], &capture_advice)
        }
        CaptureSetup::Redirect => {
            let how = "The hosts file sends it here until you quit. A game that is running already must be restarted.";
            instructions(&waiting, &[("Start the game", how)], &capture_advice)
        }
        CaptureSetup::Serve(source) => {
            let by_url = format!("Set the game, its loader or your test to {url}");
            let by_hosts_file = "Listen on port 443, and give the game's host this address there.";
            let no_game = format!("Run `shadowtap verify` on the same source with --target {url}");
            instructions(
                &format!("Serving {source} on {address}. Connect a client in one of these ways:"),
                &[("By its server's URL", &by_url), ("By the hosts file", by_hosts_file), ("With no game", &no_game)],
                HTTPS_ADVICE,
            )
        }
        CaptureSetup::Demo => vec![StyledText::new("The demo's players are connecting…", BOLD)],
    }
}

/// Lays out a title, the ways to connect (each a heading and its text) and a footer, with blank lines between.
fn instructions(title: &str, ways: &[(&str, &str)], footer: &str) -> Vec<StyledText> {
    let blank = StyledText::new("", PLAIN);
    let mut paragraphs = vec![StyledText::new(title, BOLD)];
    for &(heading, text) in ways {
        paragraphs.extend([blank.clone(), StyledText::new(heading, BOLD), StyledText::new(text, PLAIN)]);
    }
    paragraphs.extend([blank, StyledText::new(footer, DIM)]);
    paragraphs
}

/// Returns the URL at which a client reaches a listener. `0.0.0.0` is unreachable, so it gets a placeholder.
fn client_url(address: &SocketAddr) -> String {
    if address.ip().is_unspecified() {
        format!("http://THIS-MACHINE:{}/", address.port())
    } else {
        format!("http://{address}/")
    }
}
