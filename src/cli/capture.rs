//! `shadowtap capture`: runs the proxy, records its traffic as a session, and shows it.

use std::{
    net::{Ipv4Addr, SocketAddr},
    num::NonZeroUsize,
    path::PathBuf,
};

use anyhow::{Result, anyhow, bail};
use clap::{Args, ValueHint};

use super::{
    breakpoint_console, ca, decoder_args::DecoderArgs, exit_status::ExitStatus, global_args::GlobalArgs,
    hosts_redirect_args::RedirectArgs, live_view::LiveViewArgs, output, signals::StopFlag,
};
use crate::{
    ca::LeafCertificates,
    model::{HostPattern, limits},
    net::{self, ClientCertificateFile, ResolveOverride},
    proxy::{Breakpoint, HostMap, Proxy, ProxySettings, Route, Rule},
    setup,
    tui::CaptureSetup,
};

const DEFAULT_PORT: u16 = 8080;
const DNS_PORT: u16 = 53;

/// Run the proxy, record what passes, and show it
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap capture
  shadowtap capture --route 127.0.0.1:5140=http://127.0.0.1:5148 --name svsim
  shadowtap capture --serve-dns 192.168.1.20 --map api.example.com=http://127.0.0.1:5000
  shadowtap capture --rule 'name:load/index dir:down => del(.data.user_info.rank)' --break 'name:TurnEnd dir:up'
  shadowtap capture --listen 127.0.0.1:443 --resolve utoongaize.shadowverse.jp=192.0.2.7 --upstream-ca openverse.cer")]
pub(super) struct CaptureCommand {
    /// Take proxy requests, CONNECT, SOCKS5 and hosts-file traffic here [default: 127.0.0.1:8080, unless there is a route]
    #[arg(long, value_name = "ADDR", value_parser = net::parse_address)]
    listen: Vec<SocketAddr>,
    /// Send all that arrives at ADDR to an http://, https:// or tcp:// URL
    #[arg(long, value_name = "ADDR=URL")]
    route: Vec<Route>,
    /// Intercept this host however its traffic arrives, and send it to URL; *.example.com works
    #[arg(long, value_name = "HOST[:PORT]=URL")]
    map: Vec<HostMap>,
    /// Answer DNS here: the intercepted hosts lead to this capture, and other names are passed on
    ///
    /// Without --listen or --route, the capture listens on 443 and 80 at the same address.
    #[arg(long, value_name = "ADDR", value_parser = parse_dns_address)]
    serve_dns: Option<SocketAddr>,
    /// Reach servers through this http:// or socks5:// proxy, which may have USER:PASSWORD@ before its host
    // This is parsed later, because clap would quote a malformed value with its password.
    #[arg(long, value_name = "URL", env = "SHADOWTAP_UPSTREAM_PROXY", hide_env_values = true)]
    upstream_proxy: Option<String>,
    /// Present the certificate and key in this PEM file if that server asks for one
    #[arg(long, value_name = "HOST=FILE")]
    client_cert: Vec<ClientCertificateFile>,
    /// Where to connect for that name; it keeps its SNI and certificate check
    #[arg(long, value_name = "HOST[:PORT]=ADDR[:PORT]")]
    resolve: Vec<ResolveOverride>,
    /// The DNS server to ask for upstreams' names, in place of the system's
    #[arg(long, value_name = "ADDR", value_parser = parse_dns_address)]
    dns: Option<SocketAddr>,
    /// Also trust this certificate upstream: PEM or DER, a CA or a server's own
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    upstream_ca: Vec<PathBuf>,
    /// Also decrypt and record this host; *.example.com works
    #[arg(long, value_name = "HOST")]
    intercept: Vec<HostPattern>,
    #[command(flatten)]
    relay: RelayArgs,
    #[command(flatten)]
    pub(super) redirection: RedirectArgs,
    #[command(flatten)]
    pub(super) decoders: DecoderArgs,
    #[command(flatten)]
    live_view: LiveViewArgs,
}

// The flags that matter only once connections are being relayed, which `doctor` therefore does not check.
#[derive(Args)]
pub(super) struct RelayArgs {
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
}

fn parse_dns_address(text: &str) -> Result<SocketAddr, String> {
    match text.parse() {
        Ok(ip) => Ok(SocketAddr::new(ip, DNS_PORT)),
        Err(_) => net::parse_address(text),
    }
}

impl CaptureCommand {
    pub(super) fn proxy_settings(&self) -> Result<ProxySettings> {
        let upstream_proxy = self.upstream_proxy.as_deref().filter(|url| !url.is_empty()).map(str::parse).transpose();
        if let Some(map) = HostMap::find_contradiction(&self.map) {
            bail!("--map has two URLs for {}; keep one, or give each a port, as HOST:PORT=URL", map.host);
        }
        let mapped_hosts = self.map.iter().map(|map| &map.host);
        let mut settings = ProxySettings {
            listen: self.listen.clone(),
            routes: self.route.clone(),
            maps: self.map.clone(),
            serve_dns: self.serve_dns,
            upstream_proxy: upstream_proxy.map_err(|why| anyhow!("--upstream-proxy: {why}"))?,
            client_certificates: self.client_cert.clone(),
            resolve: self.resolve.clone(),
            dns: self.dns,
            upstream_ca: self.upstream_ca.clone(),
            intercept: self.intercept.iter().chain(mapped_hosts).cloned().collect(),
            follow: !self.relay.no_follow,
            upstreams_speak_http2: false,
            rules: self.relay.rule.clone(),
            breakpoints: self.relay.breakpoints.clone(),
            max_connections: Some(self.relay.max_connections.get()),
        };
        if settings.listen.is_empty() && settings.routes.is_empty() {
            settings.listen = match self.serve_dns {
                Some(dns) => self.redirection.ports().iter().map(|&port| (dns.ip(), port).into()).collect(),
                None => vec![(Ipv4Addr::LOCALHOST, DEFAULT_PORT).into()],
            };
        }
        Ok(settings)
    }

    pub(super) fn run(self, global: &GlobalArgs) -> Result<ExitStatus> {
        let store = global.open_store()?;
        let games = self.decoders.load_games_and_save_profiles()?;
        let mut settings = self.proxy_settings()?;
        let ca = ca::open_or_create(global, &[games.hosts(), hosts_to_cover(&settings)].concat())?;
        for host in &settings.intercept {
            ca.check_covers(host.base())?;
        }

        let stop = StopFlag::on_signals()?;
        let mut active_redirect = self.redirection.begin(&mut settings, &self.decoders, &games)?;
        let setup = self.describe_setup(&settings);
        let leaves = LeafCertificates::new(ca)?;
        let proxy = Proxy::start(settings, games.clone(), leaves, || self.live_view.create_session(&store, ""))?;

        if let Some(address) = proxy.dns_address() {
            output::info(format_args!("answering DNS on {address}"));
        }

        let opens_inspector = self.live_view.opens_inspector();
        if !opens_inspector && !proxy.controls().breakpoints().is_empty() {
            breakpoint_console::start(proxy.controls(), store.clone());
        }
        let mut warnings = None;
        if let Some(redirect) = &mut active_redirect {
            if opens_inspector {
                warnings = Some(redirect.watch_for_inspector(proxy.resolver()));
            } else {
                redirect.watch_headless(proxy.resolver());
            }
        }
        self.live_view.run(proxy, &store, &games, &stop, setup, warnings)
    }

    /// How the game is meant to reach the proxy, which the inspector explains until traffic arrives.
    fn describe_setup(&self, settings: &ProxySettings) -> CaptureSetup {
        if self.redirection.redirect {
            return CaptureSetup::Redirect;
        }
        match settings.routes.first() {
            Some(route) => CaptureSetup::Route(settings.listen.len(), route.target.clone()),
            None => CaptureSetup::Unspecified,
        }
    }
}

/// The names and addresses that a client may ask these listeners for, and so what a new CA must cover.
fn hosts_to_cover(settings: &ProxySettings) -> Vec<HostPattern> {
    let mut hosts = ca::own_addresses(setup::listen_addresses(settings));
    for route in &settings.routes {
        hosts.push(HostPattern::Exact(route.target.host.clone()));
    }
    hosts.extend_from_slice(&settings.intercept);
    hosts
}
