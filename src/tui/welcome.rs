//! What stands in for the list until there is traffic: how to connect the game to what is running.

use std::net::SocketAddr;

use ratatui::style::Style;

use super::theme::{BOLD, DIM, PLAIN};
use crate::proxy::{Scheme, Target};

/// How traffic is meant to reach the session.
#[derive(Clone, Default)]
pub enum CaptureSetup {
    /// The user has not chosen a way yet.
    #[default]
    Unspecified,
    /// The listener at that position leads to that server.
    Route(usize, Target),
    Redirect,
    /// That recording is being served.
    Serve(String),
    Demo,
}

const HTTPS: &str = "For HTTPS, run `shadowtap ca trust` once.";
const DOCTOR: &str = "`shadowtap doctor` explains a set-up that does not work, and `shadowtap demo` needs no game.";

/// `listeners` are this process's.
pub(super) fn paragraphs(setup: &CaptureSetup, listeners: &[SocketAddr], is_live: bool) -> Vec<(String, Style)> {
    let position = if let CaptureSetup::Route(position, _) = setup { *position } else { 0 };
    let Some(address) = listeners.get(position) else {
        let words = if is_live { "Waiting for the capture's first record." } else { "This session is empty." };
        return vec![(words.into(), BOLD)];
    };
    let (waiting, url) = (format!("Waiting for the game on {address}."), url_of(address));
    let (title, ways, last) = match setup {
        CaptureSetup::Unspecified => (
            format!("{waiting} Connect it in one of these ways:"),
            vec![
                (
                    "By its server's URL",
                    format!("Start with --route {address}=http://SERVER:PORT, and set the game or its loader to {url}"),
                ),
                (
                    "By the hosts file",
                    "Start with --redirect, which sends the game's hosts here until you quit.".into(),
                ),
                ("As a proxy", format!("Set the client's HTTP or SOCKS5 proxy to {address}.")),
            ],
            format!("{HTTPS} {DOCTOR}"),
        ),
        CaptureSetup::Route(_, server) => {
            let here = if server.scheme == Scheme::Tcp { address.to_string() } else { url };
            let how = format!("Set the game or its loader to {here} and start it. All that arrives goes to {server}.");
            (waiting, vec![("Point it here", how)], format!("{HTTPS} {DOCTOR}"))
        }
        CaptureSetup::Redirect => {
            let how = "The hosts file sends it here until you quit. A game that is running already must be restarted.";
            (waiting, vec![("Start the game", how.into())], format!("{HTTPS} {DOCTOR}"))
        }
        CaptureSetup::Serve(source) => (
            format!("Serving {source} on {address}. Connect a client in one of these ways:"),
            vec![
                ("By its server's URL", format!("Set the game, its loader or your test to {url}")),
                ("By the hosts file", "Listen on port 443, and give the game's host this address there.".into()),
                ("With no game", format!("Run `shadowtap verify` on the same source with --target {url}")),
            ],
            HTTPS.into(),
        ),
        CaptureSetup::Demo => return vec![("The demo's players are connecting…".into(), BOLD)],
    };
    let gap = || (String::new(), PLAIN);
    let ways = ways.into_iter().flat_map(|(way, how)| [gap(), (way.into(), BOLD), (how, PLAIN)]);
    [(title, BOLD)].into_iter().chain(ways).chain([gap(), (last, DIM)]).collect()
}

/// A client cannot connect to `0.0.0.0`.
fn url_of(address: &SocketAddr) -> String {
    match address.ip().is_unspecified() {
        true => format!("http://THIS-MACHINE:{}/", address.port()),
        false => format!("http://{address}/"),
    }
}
