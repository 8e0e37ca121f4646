//! `--redirect`, for `capture` and `doctor`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueHint};

use super::{Decoders, output};
use crate::{
    decode::{Game, Games},
    model::HostPattern,
    proxy::Settings,
    setup::{Hosts, Lease, Redirect},
};

#[derive(Args)]
pub(super) struct Redirection {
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
pub(super) struct Redirected(Lease);

impl Redirection {
    pub(super) fn plan(&self, hosts: &[HostPattern]) -> Redirect {
        Redirect::new(Hosts::new(self.hosts_file.clone()), hosts, self.redirect_port.clone())
    }

    /// Cleans up after any crashed capture, with `--redirect` or without. Signals must be caught by now.
    pub(super) fn begin(
        &self,
        settings: &mut Settings,
        decoders: &Decoders,
        games: &Games,
    ) -> Result<Option<Redirected>> {
        let redirect = self.plan(&hosts_in_play(decoders, games, settings));
        clean_up(&redirect.hosts);
        if !self.redirect {
            return Ok(None);
        }
        redirect.add_listeners(settings);
        let servers = redirect.servers_besides(&settings.resolve)?;
        let lease = redirect.begin(settings)?;
        output::say(format_args!("redirected {} in {}", redirect.names().join(", "), redirect.hosts.path().display()));
        for server in &servers {
            output::say(format_args!("{} had an entry there, so its upstream is {}", server.name, server.address));
        }
        settings.resolve.extend(servers);
        Ok(Some(Redirected(lease)))
    }
}

/// Those of `--intercept` and of the games that `--profile` names, or else the first: other games are left alone.
pub(super) fn hosts_in_play(decoders: &Decoders, games: &Games, settings: &Settings) -> Vec<HostPattern> {
    let named = games.iter().skip_while(|game| !game.is_chosen() && game.hosts().is_empty());
    let named = named.take(decoders.profile.len().max(1));
    named.flat_map(Game::hosts).chain(settings.intercept.iter().cloned()).collect()
}

fn clean_up(hosts: &Hosts) {
    if hosts.has_leftovers().unwrap_or(false) {
        let leftovers = format!("lines that a crashed capture left in {}", hosts.path().display());
        match hosts.remove_leftovers() {
            Ok(()) => output::say(format_args!("removed the {leftovers}")),
            Err(error) => output::warn(format_args!("there are {leftovers}, and {error}: {}", hosts.cure())),
        }
    }
}

impl Drop for Redirected {
    fn drop(&mut self) {
        match self.0.end() {
            Ok(()) => output::say("restored the hosts file"),
            Err(error) => output::warn(error),
        }
    }
}
