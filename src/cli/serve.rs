//! `shadowtap serve`: answers live clients with a recording's responses, and records what they do.

use std::{
    net::SocketAddr,
    sync::{Arc, mpsc},
};

use anyhow::Result;
use clap::Args;

use super::{
    ca, decoder_args::DecoderArgs, exit_status::ExitStatus, global_args::GlobalArgs, live_view::LiveViewArgs, output,
    replay_source::ReplaySourceArgs, signals::StopFlag,
};
use crate::{
    ca::LeafCertificates,
    net,
    proxy::{Proxy, ProxySettings, Route, Scheme, Target},
    replay::{
        Speed,
        server::{Server, ServerOptions},
    },
    tui::CaptureSetup,
};

/// How many of the server's warnings are kept, to be printed once the inspector has closed.
const MAX_KEPT_WARNINGS: usize = 1000;

/// Play a recording's server, to any client; it never connects out
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap serve evening --listen 127.0.0.1:5148
  shadowtap serve fixtures --listen 127.0.0.1:443 --speed 1
  shadowtap serve site.har --ignore request_id --headless")]
pub(super) struct ServeCommand {
    #[command(flatten)]
    recording: ReplaySourceArgs,
    /// Take HTTP, TLS, sockets and a game's TCP here
    #[arg(long, value_name = "ADDR", value_parser = net::parse_address, default_value = "127.0.0.1:8080")]
    listen: Vec<SocketAddr>,
    /// Keep the recorded pauses: 1 is the recorded pace, 2 twice as fast [default: no pauses]
    #[arg(long, value_name = "FACTOR")]
    speed: Option<Speed>,
    /// Leave this field or parameter out too when requests are compared
    #[arg(long, value_name = "FIELD")]
    ignore: Vec<String>,
    /// Answer a request whose body was not recorded as the nearest one was, instead of refusing it
    #[arg(long)]
    nearest: bool,
    #[command(flatten)]
    decoders: DecoderArgs,
    #[command(flatten)]
    live_view: LiveViewArgs,
}

impl ServeCommand {
    pub(super) fn run(self, global: &GlobalArgs) -> Result<ExitStatus> {
        let store = global.open_store()?;
        let games = self.decoders.load_games()?;
        let (script, _source) = self.recording.read_script(global, &games)?;
        let hosts = [ca::own_addresses(self.listen.iter().copied()), games.hosts()].concat();
        let leaves = LeafCertificates::new(ca::open_or_create(global, &hosts)?)?;

        let (keep, kept_warnings) = mpsc::sync_channel(MAX_KEPT_WARNINGS);
        let (show, inspector_warnings) = mpsc::sync_channel(MAX_KEPT_WARNINGS);
        let opens_inspector = self.live_view.opens_inspector();
        let report_warning = move |warning: String| {
            if opens_inspector {
                let _ = keep.try_send(warning.clone());
                let _ = show.try_send(warning);
            } else {
                output::warn(warning);
            }
        };
        let options = ServerOptions {
            speed: self.speed.unwrap_or_default(),
            ignore: self.ignore,
            answers_with_nearest: self.nearest,
            waits_for_all_players: false,
            leaves: None,
            log: Box::new(report_warning),
        };
        let scheme = if script.has_http() { Scheme::Http } else { Scheme::Tcp };
        let upstreams_speak_http2 = script.has_http2();
        let server = Server::start(Arc::new(script), options)?;

        // A proxy in front of the server terminates TLS and records the session. The server is its only upstream.
        let address = server.address();
        let target = Target { scheme, host: address.ip().to_string(), port: address.port() };
        let routes = self.listen.iter().map(|&listen| Route { listen, target: target.clone() }).collect();
        let settings = ProxySettings { routes, upstreams_speak_http2, ..ProxySettings::default() };
        let stop = StopFlag::on_signals()?;
        let proxy = Proxy::start(settings, games.clone(), leaves, || self.live_view.create_session(&store, "serve-"))?;
        server.set_public_address(proxy.status().listeners[0]);

        let setup = CaptureSetup::Serve(self.recording.label());
        let result = self.live_view.run(proxy, &store, &games, &stop, setup, Some(inspector_warnings));
        for warning in kept_warnings.try_iter() {
            output::warn(warning);
        }
        result
    }
}
