use std::io::Write;

use anyhow::Result;
use clap::{Args, Subcommand};

use super::{
    Answer, Places,
    output::{self, Out},
};
use crate::{
    ca::{Ca, Provenance},
    games,
    model::HostPattern,
};

/// Show the local CA and how to trust it, or make a new one
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap ca
  shadowtap ca new --host game.example")]
pub(super) struct CaCommand {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Replace the CA with one that also covers more hosts; clients must then trust the new one
    #[command(after_help = "Examples:\n  shadowtap ca new --host game.example --host 192.168.1.20")]
    New {
        /// A host, with all names under it, or an address
        #[arg(long, value_name = "HOST")]
        host: Vec<HostPattern>,
    },
}

impl CaCommand {
    pub(super) fn run(self, places: &Places) -> Result<Answer> {
        let usual = games::builtin().hosts();
        let ca = match self.action {
            Some(Action::New { host }) => Ca::replace(&places.certs()?, &[usual, host].concat())?,
            None => Ca::open(&places.certs()?, &usual)?.0,
        };
        let (mut out, path) = (Out::new(), ca.path());
        out.lines(&format!(
            "Certificate  {}\nName         {}\nExpires      {}\nSigns for    loopback, {}\n\nTo trust it:\n  \
             Windows  certutil -user -addstore Root ca.pem\n  \
             macOS    security add-trusted-cert -p ssl ca.pem\n  \
             Linux    sudo cp ca.pem /usr/local/share/ca-certificates/shadowtap.crt; sudo update-ca-certificates\n  \
             Others   open http://ADDR/ of a running capture, and install the file that it gives",
            path.display(),
            ca.name(),
            ca.expires().date(),
            ca.hosts().join(", "),
        ))?;
        out.flush()?;
        Ok(Answer::Yes)
    }
}

/// The CA, made for these hosts on first use.
pub(super) fn open(places: &Places, hosts: &[HostPattern]) -> Result<Ca> {
    let (ca, provenance) = Ca::open(&places.certs()?, hosts)?;
    let cure = format!("{}; `shadowtap ca` says how to trust it", ca.path().display());
    match provenance {
        Provenance::Found => {}
        Provenance::Made => output::say(format_args!("made a local CA, {cure}")),
        Provenance::Renewed => output::warn(format_args!("the CA had expired, so there is a new one, {cure}")),
    }
    Ok(ca)
}
