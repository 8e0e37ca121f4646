use std::{
    net::{Ipv4Addr, SocketAddr},
    num::NonZeroUsize,
    path::PathBuf,
};

use anyhow::Result;
use clap::{Args, ValueHint};

use super::{
    DecoderArgs, ExitStatus, GlobalArgs, breakpoint_console, ca, live_view::LiveViewArgs, redirect::RedirectArgs,
    signals::StopFlag,
};
use crate::{
    ca::LeafCertificates,
    model::{HostPattern, limits},
    net::{self, ResolveOverride},
    proxy::{Breakpoint, Proxy, ProxySettings, Route, Rule},
    tui::CaptureSetup,
};

/// Run the proxy, record what passes, and show it
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap capture
  shadowtap capture --route 127.0.0.1:5140=http://127.0.0.1:5148 --name svsim
  shadowtap capture --rule 'name:load/index dir:down => del(.data.user_info.rank)' --break 'name:TurnEnd dir:up'
  shadowtap capture --listen 127.0.0.1:443 --resolve utoongaize.shadowverse.jp=192.0.2.7 --upstream-ca openverse.cer")]
pub(super) struct CaptureCommand {
    /// Take proxy requests, CONNECT, SOCKS5 and hosts-file traffic here [default: 127.0.0.1:8080, unless there is a route]
    #[arg(long, value_name = "ADDR", value_parser = net::parse_address)]
    listen: Vec<SocketAddr>,
    /// Send all that arrives at ADDR to an http://, https:// or tcp:// URL
    #[arg(long, value_name = "ADDR=URL")]
    route: Vec<Route>,
    /// Where to connect for that name; it keeps its SNI and certificate check
    #[arg(long, value_name = "HOST[:PORT]=ADDR[:PORT]")]
    resolve: Vec<ResolveOverride>,
    /// The DNS server to ask for upstreams' names, in place of the system's
    #[arg(long, value_name = "ADDR", value_parser = dns_address)]
    dns: Option<SocketAddr>,
    /// Also trust this certificate upstream: PEM or DER, a CA or a server's own
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    upstream_ca: Vec<PathBuf>,
    /// Also decrypt and record this host; *.example.com works
    #[arg(long, value_name = "HOST")]
    intercept: Vec<HostPattern>,
    /// Leave node_server_url alone, so that battles bypass the proxy
    #[arg(long)]
    no_follow: bool,
    /// Edit what matches on its way. ACTION is a jq filter on the body, drop, delay TIME or answer FILE
    #[arg(long, value_name = "QUERY => ACTION")]
    rule: Vec<Rule>,
    /// Hold what matches, to be edited, resumed or dropped: in the inspector, or headless by commands on stdin
    #[arg(long = "break", value_name = "QUERY")]
    breakpoints: Vec<Breakpoint>,
    /// Close new connections while this many are open
    #[arg(long, value_name = "N", default_value = limits::MAX_CONNECTIONS.to_string())]
    max_connections: NonZeroUsize,
    #[command(flatten)]
    pub(super) redirection: RedirectArgs,
    #[command(flatten)]
    pub(super) decoders: DecoderArgs,
    #[command(flatten)]
    watch: LiveViewArgs,
}

fn dns_address(text: &str) -> Result<SocketAddr, String> {
    text.parse().map(|ip| SocketAddr::new(ip, 53)).or_else(|_| net::parse_address(text))
}

impl CaptureCommand {
    pub(super) fn settings(&self) -> ProxySettings {
        let mut settings = ProxySettings {
            listen: self.listen.clone(),
            routes: self.route.clone(),
            resolve: self.resolve.clone(),
            dns: self.dns,
            upstream_ca: self.upstream_ca.clone(),
            intercept: self.intercept.clone(),
            follow: !self.no_follow,
            rules: self.rule.clone(),
            breakpoints: self.breakpoints.clone(),
            max_connections: Some(self.max_connections.get()),
        };
        if settings.listen.is_empty() && settings.routes.is_empty() {
            settings.listen.push((Ipv4Addr::LOCALHOST, 8080).into());
        }
        settings
    }

    pub(super) fn run(self, places: &GlobalArgs) -> Result<ExitStatus> {
        let (store, games, mut settings) =
            (places.open_store()?, self.decoders.load_games_and_save_profiles()?, self.settings());
        let ca = ca::open(places, &[games.hosts(), hosts_named(&settings)].concat())?;
        settings.intercept.iter().try_for_each(|host| ca.check_covers(host.base()))?;

        let stop = StopFlag::on_signals()?;
        let mut redirected = self.redirection.begin(&mut settings, &self.decoders, &games)?;
        let setup = match settings.routes.first() {
            _ if self.redirection.redirect => CaptureSetup::Redirect,
            Some(route) => CaptureSetup::Route(settings.listen.len(), route.target.clone()),
            None => CaptureSetup::Unspecified,
        };
        let proxy = Proxy::start(settings, games.clone(), LeafCertificates::new(ca)?, || {
            self.watch.create_session(&store, "")
        })?;
        if !self.watch.opens_inspector() && !proxy.controls().breakpoints().is_empty() {
            breakpoint_console::start(proxy.controls(), store.clone());
        }
        let mut warnings = None;
        match &mut redirected {
            Some(redirected) if self.watch.opens_inspector() => {
                warnings = Some(redirected.watch_for_inspector(proxy.resolver()));
            }
            Some(redirected) => redirected.watch(proxy.resolver()),
            None => {}
        }
        self.watch.run(proxy, &store, &games, &stop, setup, warnings)
    }
}

/// What a client may ask these listeners for, and so what a new CA must cover.
fn hosts_named(settings: &ProxySettings) -> Vec<HostPattern> {
    let listeners = settings.listen.iter().chain(settings.routes.iter().map(|route| &route.listen));
    let addresses = listeners.map(SocketAddr::ip).filter(|ip| !ip.is_unspecified()).map(|ip| ip.to_string());
    let routed = settings.routes.iter().map(|route| route.target.host.clone());
    addresses.chain(routed).map(HostPattern::Exact).chain(settings.intercept.iter().cloned()).collect()
}
