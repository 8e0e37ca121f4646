//! Checks that the upstream servers answer. Only those that a flag, a setting or the hosts file names are contacted.

use std::{fs, net::SocketAddr, path::PathBuf};

use super::{capture_plan::CapturePlan, check::DoctorCheck};
use crate::{
    model::Authority,
    net::{PortOwner, ResolveOverride},
    proxy::{self, ProbeError, ProxySettings, Scheme, Target},
    setup::{CommandLine, listen_addresses, port_conflicts},
};

const SUBJECT: &str = "upstream";

const HTTP_PORT: u16 = 80;
const HTTPS_PORT: u16 = 443;

/// How many certificate files in the current folder are tried on an untrusted upstream. Each costs a handshake.
const MAX_CERTIFICATES_TRIED: usize = 8;

pub(super) fn check(plan: &CapturePlan) -> Vec<DoctorCheck> {
    let mut settings = plan.settings.clone();
    settings.resolve.extend(overrides_from_hosts_file(plan));
    let targets = named_upstreams(&settings, default_port(plan));
    if targets.is_empty() {
        return vec![DoctorCheck::note(SUBJECT, explain_no_upstream(plan))];
    }

    let checker = UpstreamChecker { plan, settings };
    targets.iter().map(|target| checker.check(target)).collect()
}

fn explain_no_upstream(plan: &CapturePlan) -> String {
    if plan.is_redirecting
        && let Some(name) = plan.redirect.names().first()
    {
        return format!(
            "nothing says where {name} is yet. The capture takes its address from an entry that a launcher, such as OpenVerse's, adds to the hosts file, and asks DNS until then. Or give --resolve {name}=ITS_ADDRESS"
        );
    }
    "no --route, --map or --resolve names one, so none was contacted".into()
}

/// The port that the game is assumed to connect to, where `--resolve` names none.
fn default_port(plan: &CapturePlan) -> u16 {
    match plan.redirect.ports.first() {
        Some(&port) if plan.is_redirecting => port,
        _ => HTTPS_PORT,
    }
}

/// The upstreams that `--redirect` would take from the hosts file. There are none if a route takes the game's port.
fn overrides_from_hosts_file(plan: &CapturePlan) -> Vec<ResolveOverride> {
    let is_routed = plan.settings.routes.iter().any(|route| route.listen.port() == default_port(plan));
    if !plan.is_redirecting || is_routed {
        return Vec::new();
    }
    plan.redirect.upstream_overrides_except(&plan.settings.resolve).unwrap_or_default()
}

/// The targets of the routes and the maps, and then each name with an override that none of them leads to.
fn named_upstreams(settings: &ProxySettings, default_port: u16) -> Vec<Target> {
    let mut targets: Vec<Target> = settings.routes.iter().map(|route| route.target.clone()).collect();
    targets.extend(settings.maps.iter().map(|map| map.target.clone()));
    let given = targets.len();
    for ResolveOverride { name, address } in &settings.resolve {
        let is_mapped = settings.maps.iter().any(|map| map.host.matches(&name.host));
        if is_mapped || targets[..given].iter().any(|target| target.host == name.host) {
            continue;
        }
        let port = name.port.unwrap_or(default_port);
        let scheme = if port == HTTPS_PORT && address.port != Some(HTTP_PORT) { Scheme::Https } else { Scheme::Tcp };
        targets.push(Target { scheme, host: name.host.clone(), port });
    }
    targets.dedup();
    targets
}

struct UpstreamChecker<'a> {
    plan: &'a CapturePlan,
    /// The plan's settings, with the overrides from the hosts file added.
    settings: ProxySettings,
}

impl UpstreamChecker<'_> {
    fn check(&self, target: &Target) -> DoctorCheck {
        match self.probe(&self.settings, target) {
            Ok(()) if target.scheme == Scheme::Https => {
                DoctorCheck::ok(SUBJECT, format!("{target} answers, and its certificate is trusted"))
            }
            Ok(()) => DoctorCheck::ok(SUBJECT, format!("{target} answers")),
            Err(ProbeError::Connection(why)) => match self.find_on_another_port(target) {
                Some(other) => DoctorCheck::note(SUBJECT, format!("{other} answers, but {target} does not")),
                None => report_unreachable(&self.address_of(target), why),
            },
            Err(ProbeError::Certificate(why)) => self.report_untrusted(target, &why),
            Err(ProbeError::NotTls(why)) => {
                DoctorCheck::failed(SUBJECT, why, self.suggest_scheme(target, Scheme::Http))
            }
            Err(ProbeError::Handshake(why)) => {
                DoctorCheck::failed(SUBJECT, why, self.suggest_scheme(target, Scheme::Tcp))
            }
        }
    }

    fn probe(&self, settings: &ProxySettings, target: &Target) -> Result<(), ProbeError> {
        let mut tls_names = Vec::new();
        // A route to an address gets the name for TLS from its client, which is the game.
        if target.authority().ip().is_some() && !settings.maps.iter().any(|map| map.target == *target) {
            tls_names.extend_from_slice(self.plan.redirect.names());
        }
        tls_names.push(target.host.clone());

        let listeners: Vec<SocketAddr> = listen_addresses(settings).collect();
        // A map's own server is contacted directly, even if its name is mapped too.
        proxy::probe(&ProxySettings { maps: Vec::new(), ..settings.clone() }, &listeners, target, &tls_names)
    }

    fn is_route_target(&self, target: &Target) -> bool {
        self.settings.routes.iter().any(|route| route.target == *target)
    }

    /// Tries the other ports of `--redirect` for a server that was named without one, since some games use only
    /// plain HTTP. Returns the target that answers.
    fn find_on_another_port(&self, target: &Target) -> Option<Target> {
        let was_named_without_port = self.settings.resolve.iter().any(|ResolveOverride { name, address }| {
            name.host == target.host && name.port.is_none() && address.port.is_none()
        });
        if !was_named_without_port || self.is_route_target(target) {
            return None;
        }

        for &port in &self.plan.redirect.ports {
            let other = Target { scheme: Scheme::Tcp, port, ..target.clone() };
            if port != target.port && self.probe(&self.settings, &other).is_ok() {
                return Some(other);
            }
        }
        None
    }

    /// Suggests `--upstream-ca`. The user has often saved the server's certificate in the current folder already, so
    /// the files there are tried.
    fn report_untrusted(&self, target: &Target, why: &str) -> DoctorCheck {
        let also_trusting = |file: PathBuf| [self.settings.upstream_ca.clone(), vec![file]].concat();
        let failed = |advice: &str, files: Vec<PathBuf>| {
            let cure = self.plan.capture_flags.command_with_values("upstream-ca", files);
            DoctorCheck::failed(SUBJECT, format!("{why}. {advice}"), cure)
        };

        for file in certificate_files_here().into_iter().take(MAX_CERTIFICATES_TRIED) {
            let settings = ProxySettings { upstream_ca: also_trusting(file.clone()), ..self.settings.clone() };
            if self.probe(&settings, target).is_ok() {
                return failed(&format!("{}, in this folder, is that file", file.display()), settings.upstream_ca);
            }
        }
        failed("Get it from whoever runs the server, and save it as server.cer", also_trusting("server.cer".into()))
    }

    /// The same capture with another scheme for `target`. Only a route has a scheme, so for any other target this is a
    /// `curl` command that shows what the server speaks.
    fn suggest_scheme(&self, target: &Target, scheme: Scheme) -> CommandLine {
        if !self.is_route_target(target) {
            let curl = CommandLine::for_this_os("curl.exe -v", "curl -v", "curl -v");
            let url_scheme = if scheme == Scheme::Http { "http" } else { "https" };
            return curl.arg(format!("{url_scheme}://{}/", self.address_of(target)));
        }

        let mut routes = Vec::new();
        for route in &self.settings.routes {
            let route_scheme = if route.target == *target { scheme } else { route.target.scheme };
            let url_scheme = match route_scheme {
                Scheme::Https => "https",
                Scheme::Http => "http",
                Scheme::Tcp => "tcp",
            };
            routes.push(format!("{}={url_scheme}://{}", route.listen, route.target));
        }
        self.plan.capture_flags.command_with_values("route", routes)
    }

    /// Where the proxy would connect for `target`, after any override.
    fn address_of(&self, target: &Target) -> Authority {
        let address = match self.settings.resolve.iter().find(|entry| entry.name.host == target.host) {
            Some(entry) => entry.address.clone(),
            None => target.authority(),
        };
        Authority { port: address.port.or(Some(target.port)), ..address }
    }
}

/// Reports a server that does not answer. shadowtap cannot start it, so the suggested command shows whether its machine
/// is up or, for this machine, what does listen.
fn report_unreachable(address: &Authority, mut message: String) -> DoctorCheck {
    if !address.is_loopback() {
        let ping = CommandLine::for_this_os("ping", "ping -c 4", "ping -c 4").arg(&address.host);
        return DoctorCheck::failed(SUBJECT, message, ping);
    }

    // The server may have that port on another of this machine's addresses.
    if let Some(port) = address.port
        && let Some(owner) = PortOwner::all_on_port(port).pop()
    {
        message += &format!(". {owner} listens on {}", owner.address);
    }
    DoctorCheck::failed(SUBJECT, message, port_conflicts::list_listeners_command())
}

/// The files in the current folder that are named like certificates, sorted.
fn certificate_files_here() -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(".") else {
        return Vec::new();
    };
    let mut files = Vec::new();
    for entry in entries.flatten() {
        let name = PathBuf::from(entry.file_name());
        let extension = name.extension().unwrap_or_default();
        if ["cer", "crt", "der", "pem"].iter().any(|known| extension.eq_ignore_ascii_case(known)) && name.is_file() {
            files.push(name);
        }
    }
    files.sort();
    files
}
