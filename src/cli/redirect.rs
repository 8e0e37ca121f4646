//! `--redirect`, for `capture` and `doctor`.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        mpsc::{self, Receiver},
    },
};

use anyhow::Result;
use clap::{Args, ValueHint};

use super::{DecoderArgs, output};
use crate::{
    decode::{Game, Games},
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
    /// A port for --redirect to listen on, in place of 443 and 80
    #[arg(long, value_name = "PORT", default_values_t = [443, 80], hide_default_value = true)]
    redirect_port: Vec<u16>,
    /// The hosts file [default: the system's]
    #[arg(long, env = "SHADOWTAP_HOSTS", value_name = "FILE", value_hint = ValueHint::FilePath)]
    hosts_file: Option<PathBuf>,
}

/// Restores the hosts file when it is dropped, however the capture ends.
pub(super) struct ActiveRedirect {
    redirect: Redirect,
    lease: Arc<HostsLease>,
    /// The overrides of `--resolve`, which go before the hosts file's entries.
    given: Vec<ResolveOverride>,
    watcher: Option<HostsWatcher>,
}

impl RedirectArgs {
    pub(super) fn plan(&self, hosts: &[HostPattern]) -> Redirect {
        Redirect::new(HostsFile::new(self.hosts_file.clone()), hosts, self.redirect_port.clone())
    }

    /// Cleans up after any crashed capture, with `--redirect` or without. Signals must be caught by now.
    pub(super) fn begin(
        &self,
        settings: &mut ProxySettings,
        decoders: &DecoderArgs,
        games: &Games,
    ) -> Result<Option<ActiveRedirect>> {
        let redirect = self.plan(&hosts_in_play(decoders, games, settings));
        clean_up(&redirect.hosts);
        if !self.redirect {
            return Ok(None);
        }
        redirect.add_listeners(settings);
        let servers = redirect.upstream_overrides_except(&settings.resolve)?;
        let lease = redirect.begin(settings)?;
        output::info(format_args!("redirected {} in {}", redirect.names().join(", "), redirect.hosts.path().display()));
        for server in &servers {
            output::info(HostsEvent::Upstream(server.clone()));
        }
        let given = settings.resolve.clone();
        settings.resolve.extend(servers);
        Ok(Some(ActiveRedirect { redirect, lease: Arc::new(lease), given, watcher: None }))
    }
}

impl ActiveRedirect {
    /// Follows other programs' changes to the hosts file from now on, and reports them on stderr.
    pub(super) fn watch(&mut self, resolver: Arc<Resolver>) {
        self.start_watcher(
            resolver,
            |event| if event.is_warning() { output::warn(event) } else { output::info(event) },
        );
    }

    /// The same while the inspector has the screen. It returns the warnings for that to show.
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
        let watcher =
            HostsWatcher::start(self.redirect.clone(), self.lease.clone(), self.given.clone(), resolver, report);
        self.watcher = Some(watcher);
    }
}

/// Those of `--intercept` and of the games that `--profile` names, or else the first: other games are left alone.
pub(super) fn hosts_in_play(decoders: &DecoderArgs, games: &Games, settings: &ProxySettings) -> Vec<HostPattern> {
    let named = games.iter().skip_while(|game| !game.is_chosen() && game.hosts().is_empty());
    let named = named.take(decoders.profile.len().max(1));
    named.flat_map(Game::hosts).chain(settings.intercept.iter().cloned()).collect()
}

fn clean_up(hosts: &HostsFile) {
    if hosts.has_leftovers().unwrap_or(false) {
        let leftovers = format!("lines that a crashed capture left in {}", hosts.path().display());
        match hosts.remove_leftovers() {
            Ok(()) => output::info(format_args!("removed the {leftovers}")),
            Err(error) => output::warn(format_args!("there are {leftovers}, and {error}: {}", hosts.cleanup_command())),
        }
    }
}

impl Drop for ActiveRedirect {
    fn drop(&mut self) {
        // First, or the watcher would put the lines back.
        drop(self.watcher.take());
        match self.lease.release() {
            Ok(()) => output::info("restored the hosts file"),
            Err(error) => output::warn(error),
        }
    }
}
