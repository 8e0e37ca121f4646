//! `--redirect`, which points the game at the proxy through the hosts file. `capture` and `doctor` take it.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        mpsc::{self, Receiver},
    },
};

use anyhow::Result;
use clap::{Args, ValueHint};

use super::{decoder_args::DecoderArgs, output};
use crate::{
    decode::{Game, Games},
    log,
    model::HostPattern,
    net::{ResolveOverride, Resolver},
    proxy::ProxySettings,
    setup::{HostsEvent, HostsFile, HostsLease, HostsWatcher, Redirect},
};

#[derive(Args)]
pub(super) struct RedirectArgs {
    /// Point the game's hosts here through the hosts file until the capture ends, and listen on 443 and 80
    #[arg(long)]
    pub(super) redirect: bool,
    /// A port for --redirect or --serve-dns to listen on, in place of 443 and 80
    #[arg(long, value_name = "PORT", default_values_t = [443, 80], hide_default_value = true)]
    redirect_port: Vec<u16>,
    /// The hosts file [default: the system's]
    #[arg(long, env = "SHADOWTAP_HOSTS", value_name = "FILE", value_hint = ValueHint::FilePath)]
    hosts_file: Option<PathBuf>,
}

impl RedirectArgs {
    /// Returns the ports on which a redirected game connects.
    pub(super) fn ports(&self) -> &[u16] {
        &self.redirect_port
    }

    /// Describes the redirect of `hosts` that these flags would make. It changes nothing.
    pub(super) fn plan(&self, hosts: &[HostPattern]) -> Redirect {
        Redirect::new(HostsFile::new(self.hosts_file.clone()), hosts, self.redirect_port.clone())
    }

    /// Removes any lines that a crashed capture left in the hosts file. Then, with `--redirect`, adds this capture's
    /// lines and the listeners for them; without it, returns `None`.
    ///
    /// Signals must be caught by now, or Ctrl-C would leave the lines behind.
    pub(super) fn begin(
        &self,
        settings: &mut ProxySettings,
        decoders: &DecoderArgs,
        games: &Games,
    ) -> Result<Option<ActiveRedirect>> {
        let redirect = self.plan(&hosts_to_redirect(decoders, games, settings));
        remove_leftovers(&redirect.hosts);
        if !self.redirect {
            return Ok(None);
        }

        redirect.add_listeners(settings);
        let upstreams = redirect.upstream_overrides_except(&settings.resolve)?;
        let lease = redirect.begin(settings)?;
        log::info!("changed the hosts file", names = redirect.names().len(), other_entries = upstreams.len());
        output::info(format_args!("redirected {} in {}", redirect.names().join(", "), redirect.hosts.path().display()));
        for upstream in &upstreams {
            output::info(HostsEvent::Upstream(upstream.clone()));
        }

        let user_overrides = settings.resolve.clone();
        settings.resolve.extend(upstreams);
        Ok(Some(ActiveRedirect { redirect, lease: Arc::new(lease), user_overrides, watcher: None }))
    }
}

/// A redirect that is in the hosts file. Dropping it restores the file, however the capture ends.
pub(super) struct ActiveRedirect {
    redirect: Redirect,
    lease: Arc<HostsLease>,
    /// The overrides of `--resolve`, which take precedence over the hosts file's entries.
    user_overrides: Vec<ResolveOverride>,
    watcher: Option<HostsWatcher>,
}

impl ActiveRedirect {
    /// Follows other programs' changes to the hosts file from now on, and reports them on stderr.
    pub(super) fn watch_headless(&mut self, resolver: Arc<Resolver>) {
        self.start_watcher(resolver, |event| {
            if event.is_warning() {
                output::warn(event);
            } else {
                output::info(event);
            }
        });
    }

    /// Follows other programs' changes to the hosts file from now on, and returns warnings for the inspector to show.
    pub(super) fn watch_for_inspector(&mut self, resolver: Arc<Resolver>) -> Receiver<String> {
        let (sender, warnings) = mpsc::channel();
        self.start_watcher(resolver, move |event| {
            if event.is_warning() {
                let _ = sender.send(event.to_string());
            }
        });
        warnings
    }

    fn start_watcher(&mut self, resolver: Arc<Resolver>, report: impl Fn(HostsEvent) + Send + 'static) {
        let watcher = HostsWatcher::start(
            self.redirect.clone(),
            self.lease.clone(),
            self.user_overrides.clone(),
            resolver,
            report,
        );
        self.watcher = Some(watcher);
    }
}

impl Drop for ActiveRedirect {
    fn drop(&mut self) {
        // The watcher stops first, or it would put the lines back.
        drop(self.watcher.take());
        match self.lease.release() {
            Ok(()) => {
                log::info!("restored the hosts file");
                output::info("restored the hosts file");
            }
            Err(error) => {
                log::warning!("cannot restore the hosts file");
                output::warn(error);
            }
        }
    }
}

/// The hosts of `--intercept` and of the games that `--profile` names, or else of the first game that has any.
/// Other games are left alone.
pub(super) fn hosts_to_redirect(decoders: &DecoderArgs, games: &Games, settings: &ProxySettings) -> Vec<HostPattern> {
    let candidates = games.iter().skip_while(|game| !game.is_chosen() && game.hosts().is_empty());
    let game_count = decoders.profile.len().max(1);
    let mut hosts: Vec<HostPattern> = candidates.take(game_count).flat_map(Game::hosts).collect();
    hosts.extend_from_slice(&settings.intercept);
    hosts
}

fn remove_leftovers(hosts: &HostsFile) {
    if !hosts.has_leftovers().unwrap_or(false) {
        return;
    }
    let leftovers = format!("lines that a crashed capture left in {}", hosts.path().display());
    let result = hosts.remove_leftovers();
    log::warning!("a crashed capture left lines in the hosts file", removed = result.is_ok());
    match result {
        Ok(()) => output::info(format_args!("removed the {leftovers}")),
        Err(error) => output::warn(format_args!("there are {leftovers}, and {error}: {}", hosts.cleanup_command())),
    }
}
