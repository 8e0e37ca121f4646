//! The servers behind the proxy. Only those that a flag, a setting or the hosts file names are contacted.

use std::{fs, net::SocketAddr, path::PathBuf};

use super::{CheckState, Doctor, DoctorCheck};
use crate::{
    model::Authority,
    net::{PortOwner, ResolveOverride},
    proxy::{self, ProbeError, ProxySettings, Scheme, Target},
    setup::{CommandLine, ports, redirect},
};

/// Each costs a handshake.
const MOST_CERTIFICATES_TRIED: usize = 8;

impl Doctor {
    pub(super) fn upstreams(&self) -> Vec<DoctorCheck> {
        let mut settings = self.settings.clone();
        settings.resolve.extend(self.servers_in_hosts_file());
        let mut targets = named_upstreams(&settings, self.usual_port());
        targets.dedup();
        if targets.is_empty() {
            let message = match self.redirect.names().first().filter(|_| self.redirects) {
                Some(name) => format!(
                    "nothing says where {name} is yet. The capture takes its address from an entry that a launcher, such as OpenVerse's, adds to the hosts file, and asks DNS until then. Or give --resolve {name}=ITS_ADDRESS"
                ),
                None => "neither --route nor --resolve names one, so none was contacted".into(),
            };
            return vec![DoctorCheck::new("upstream", CheckState::Note, message)];
        }
        targets.iter().map(|target| self.upstream(&settings, target)).collect()
    }

    /// The port that the game is taken to dial, where `--resolve` names none.
    fn usual_port(&self) -> u16 {
        self.redirect.ports.first().copied().filter(|_| self.redirects).unwrap_or(443)
    }

    /// Where `--redirect` would send the game, unless a route has its port.
    fn servers_in_hosts_file(&self) -> Vec<ResolveOverride> {
        let is_routed = self.settings.routes.iter().any(|route| route.listen.port() == self.usual_port());
        match self.redirects && !is_routed {
            true => self.redirect.upstream_overrides_except(&self.settings.resolve).unwrap_or_default(),
            false => Vec::new(),
        }
    }

    /// Some games speak only plain HTTP, so a server that was named without a port may be on the other one.
    fn on_another_port(&self, settings: &ProxySettings, target: &Target) -> Option<Target> {
        let is_portless = |rule: &&ResolveOverride| rule.name.port.or(rule.address.port).is_none();
        settings.resolve.iter().filter(is_portless).find(|rule| rule.name.host == target.host)?;
        let is_guess = settings.routes.iter().all(|route| route.target != *target);
        let ports = self.redirect.ports.iter().filter(|&&port| is_guess && port != target.port);
        let mut others = ports.map(|&port| Target { scheme: Scheme::Tcp, port, ..target.clone() });
        others.find(|other| self.probe(settings, other).is_ok())
    }

    fn upstream(&self, settings: &ProxySettings, target: &Target) -> DoctorCheck {
        match self.probe(settings, target) {
            Ok(()) if target.scheme == Scheme::Https => DoctorCheck::new(
                "upstream",
                CheckState::Ok,
                format!("{target} answers, and its certificate is trusted"),
            ),
            Ok(()) => DoctorCheck::new("upstream", CheckState::Ok, format!("{target} answers")),
            Err(ProbeError::Connection(why)) => match self.on_another_port(settings, target) {
                Some(other) => {
                    DoctorCheck::new("upstream", CheckState::Note, format!("{other} answers, but {target} does not"))
                }
                None => unanswered(&place(settings, target), why),
            },
            Err(ProbeError::Certificate(why)) => self.untrusted_upstream(settings, target, &why),
            Err(ProbeError::NotTls(why)) => {
                DoctorCheck::failed("upstream", why, self.with_scheme(settings, target, Scheme::Http))
            }
            Err(ProbeError::Handshake(why)) => {
                DoctorCheck::failed("upstream", why, self.with_scheme(settings, target, Scheme::Tcp))
            }
        }
    }

    fn probe(&self, settings: &ProxySettings, target: &Target) -> Result<(), ProbeError> {
        // A route to an address gets the name for TLS from its client.
        let clients_names = self.redirect.names().iter().filter(|_| target.authority().ip().is_some());
        let names: Vec<String> = clients_names.chain([&target.host]).cloned().collect();
        let listeners: Vec<SocketAddr> = redirect::listen_addresses(settings).collect();
        proxy::probe(settings, &listeners, target, &names)
    }

    /// The user has often saved the server's certificate here already, and left out the flag.
    fn untrusted_upstream(&self, settings: &ProxySettings, target: &Target, why: &str) -> DoctorCheck {
        let adding = |file: &PathBuf| [&settings.upstream_ca[..], std::slice::from_ref(file)].concat();
        let fits = |file: &PathBuf| {
            self.probe(&ProxySettings { upstream_ca: adding(file), ..settings.clone() }, target).is_ok()
        };
        let (file, advice) = match certificates_here().into_iter().take(MOST_CERTIFICATES_TRIED).find(fits) {
            Some(file) => (file.clone(), format!("{}, in this folder, is that file", file.display())),
            None => ("server.cer".into(), "Get it from whoever runs the server, and save it as server.cer".into()),
        };
        DoctorCheck::failed(
            "upstream",
            format!("{why}. {advice}"),
            self.capture.command_with_values("upstream-ca", adding(&file)),
        )
    }

    /// The capture with another scheme for that server. Only a route can do that, so otherwise a way to see what it speaks.
    fn with_scheme(&self, settings: &ProxySettings, target: &Target, scheme: Scheme) -> CommandLine {
        if settings.routes.iter().all(|route| route.target != *target) {
            let curl = CommandLine::for_this_os("curl.exe -v", "curl -v", "curl -v");
            let scheme = if scheme == Scheme::Http { "http" } else { "https" };
            return curl.arg(format!("{scheme}://{}/", place(settings, target)));
        }
        let routes = settings.routes.iter().map(|route| {
            let scheme = if route.target == *target { scheme } else { route.target.scheme };
            let scheme = match scheme {
                Scheme::Https => "https",
                Scheme::Http => "http",
                Scheme::Tcp => "tcp",
            };
            format!("{}={scheme}://{}", route.listen, route.target)
        });
        self.capture.command_with_values("route", routes)
    }
}

/// No command of ours starts a server, so the cure shows what does listen, or whether that machine is there.
fn unanswered(place: &Authority, why: String) -> DoctorCheck {
    if !place.is_loopback() {
        return DoctorCheck::failed(
            "upstream",
            why,
            CommandLine::for_this_os("ping", "ping -c 4", "ping -c 4").arg(&place.host),
        );
    }
    let near_miss = place.port.and_then(|port| PortOwner::all_on_port(port).pop());
    let near_miss = near_miss.map(|holder| format!(". {holder} listens on {}", holder.address));
    DoctorCheck::failed("upstream", why + &near_miss.unwrap_or_default(), ports::list_listeners_command())
}

/// Where the proxy would connect for that target.
fn place(settings: &ProxySettings, target: &Target) -> Authority {
    let rule = settings.resolve.iter().find(|rule| rule.name.host == target.host);
    let address = rule.map_or_else(|| target.authority(), |rule| rule.address.clone());
    Authority { port: address.port.or(Some(target.port)), ..address }
}

fn certificates_here() -> Vec<PathBuf> {
    let names = fs::read_dir(".").into_iter().flatten().flatten().map(|entry| PathBuf::from(entry.file_name()));
    let is_certificate = |name: &PathBuf| {
        let ending = name.extension().unwrap_or_default();
        ["cer", "crt", "der", "pem"].iter().any(|usual| ending.eq_ignore_ascii_case(usual)) && name.is_file()
    };
    let mut files: Vec<PathBuf> = names.filter(is_certificate).collect();
    files.sort();
    files
}

fn named_upstreams(settings: &ProxySettings, usual_port: u16) -> Vec<Target> {
    let routed: Vec<Target> = settings.routes.iter().map(|route| route.target.clone()).collect();
    let unrouted = settings.resolve.iter().filter(|rule| routed.iter().all(|target| target.host != rule.name.host));
    let resolved = unrouted.map(|rule| {
        let port = rule.name.port.unwrap_or(usual_port);
        let scheme = if port == 443 && rule.address.port != Some(80) { Scheme::Https } else { Scheme::Tcp };
        Target { scheme, host: rule.name.host.clone(), port }
    });
    routed.iter().cloned().chain(resolved).collect()
}
