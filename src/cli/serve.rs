use std::{
    net::SocketAddr,
    sync::{Arc, mpsc},
};

use anyhow::Result;
use clap::Args;

use super::{
    DecoderArgs, ExitStatus, GlobalArgs, ca, live_view::LiveViewArgs, output, replay_source::ReplaySourceArgs,
    signals::StopFlag,
};
use crate::{
    ca::LeafCertificates,
    model::HostPattern,
    net,
    proxy::{Proxy, ProxySettings, Route, Scheme, Target},
    replay::{
        Speed,
        server::{Server, ServerOptions},
    },
    tui::CaptureSetup,
};

/// How many misses are kept to be told again once the inspector has left the screen.
const MISSES: usize = 1000;

/// Play a recording's server, to any client; it never connects out
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap serve evening --listen 127.0.0.1:5148
  shadowtap serve fixtures --listen 127.0.0.1:443 --speed 1
  shadowtap serve site.har --ignore request_id --headless")]
pub(super) struct ServeCommand {
    #[command(flatten)]
    recording: ReplaySourceArgs,
    /// Take HTTP, TLS and sockets here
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
    watch: LiveViewArgs,
}

impl ServeCommand {
    pub(super) fn run(self, places: &GlobalArgs) -> Result<ExitStatus> {
        let (store, games) = (places.open_store()?, self.decoders.load_games()?);
        let (script, _source) = self.recording.script(places, &games)?;
        let addresses = self.listen.iter().map(SocketAddr::ip).filter(|ip| !ip.is_unspecified());
        let hosts: Vec<HostPattern> =
            addresses.map(|ip| HostPattern::Exact(ip.to_string())).chain(games.hosts()).collect();
        let leaves = LeafCertificates::new(ca::open(places, &hosts)?)?;

        let [(keep, kept), (show, shown)] = [MISSES; 2].map(mpsc::sync_channel);
        let has_screen = self.watch.opens_inspector();
        let options = ServerOptions {
            speed: self.speed.unwrap_or_default(),
            ignore: self.ignore,
            answers_with_nearest: self.nearest,
            waits_for_all_players: false,
            leaves: None,
            log: Box::new(move |line| match has_screen {
                true => [&keep, &show].iter().for_each(|misses| drop(misses.try_send(line.clone()))),
                false => output::warn(line),
            }),
        };
        // The proxy in front of it ends TLS and records the session. Its one upstream is this server.
        let server = Server::start(Arc::new(script), options)?;
        let target =
            Target { scheme: Scheme::Http, host: server.address().ip().to_string(), port: server.address().port() };
        let routes = self.listen.iter().map(|&listen| Route { listen, target: target.clone() }).collect();
        let (settings, stop) = (ProxySettings { routes, ..ProxySettings::default() }, StopFlag::on_signals()?);
        let proxy = Proxy::start(settings, games.clone(), leaves, || self.watch.create_session(&store, "serve-"))?;
        server.set_public_address(proxy.status().listeners[0]);
        let answer =
            self.watch.run(proxy, &store, &games, &stop, CaptureSetup::Serve(self.recording.label()), Some(shown));
        kept.try_iter().for_each(output::warn);
        answer
    }
}
