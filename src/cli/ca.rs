//! `shadowtap ca`: shows the local certificate authority, trusts or untrusts it, or makes a new one.

use std::{io::Write, net::SocketAddr, path::PathBuf};

use anyhow::Result;
use clap::{Args, Subcommand, ValueHint};

use super::{
    exit_status::ExitStatus,
    global_args::GlobalArgs,
    output::{self, BufferedStdout},
};
use crate::{
    ca::{self, Ca, CaOutcome},
    games,
    model::HostPattern,
    setup::{TrustStep, TrustStore},
};

/// Show the local CA, trust it, or make a new one
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap ca
  shadowtap ca trust
  shadowtap ca new --host game.example")]
pub(super) struct CaCommand {
    #[command(subcommand)]
    action: Option<CaAction>,
    #[command(flatten)]
    trust: TrustStoreArgs,
}

#[derive(Args)]
pub(super) struct TrustStoreArgs {
    /// A folder of certificates to use in place of the system's trust store
    #[arg(long, global = true, env = "SHADOWTAP_TRUST_STORE", value_name = "DIR", value_hint = ValueHint::DirPath)]
    trust_store: Option<PathBuf>,
}

impl TrustStoreArgs {
    pub(super) fn store(&self) -> TrustStore {
        TrustStore::new(self.trust_store.clone())
    }
}

#[derive(Subcommand)]
enum CaAction {
    /// Make this machine trust the CA, in place of any that it replaced; it says how, and asks
    #[command(after_help = "Examples:\n  shadowtap ca trust\n  shadowtap ca trust --yes")]
    Trust(ConsentArgs),
    /// Take the CA, and any that it replaced, out of the trust store; it says how, and asks
    #[command(after_help = "Examples:\n  shadowtap ca untrust\n  shadowtap ca untrust --yes")]
    Untrust(ConsentArgs),
    /// Replace the CA with one that also covers more hosts; clients must then trust the new one
    #[command(after_help = "Examples:\n  shadowtap ca new --host game.example --host 192.168.1.20")]
    New {
        /// A host, with all names under it, or an address
        #[arg(long, value_name = "HOST")]
        host: Vec<HostPattern>,
    },
}

#[derive(Args)]
struct ConsentArgs {
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

impl CaCommand {
    pub(super) fn run(self, global: &GlobalArgs) -> Result<ExitStatus> {
        let game_hosts = games::builtin().hosts();
        let store = self.trust.store();
        let folder = global.certs_folder()?;
        match self.action {
            None => {
                let (ca, _) = Ca::open(&folder, &game_hosts)?;
                show(&ca, &store, global)
            }
            Some(CaAction::Trust(consent)) => {
                let (ca, _) = Ca::open(&folder, &game_hosts)?;
                trust(&ca, &store, global, &consent)
            }
            Some(CaAction::Untrust(consent)) => untrust(&store, global, &consent),
            Some(CaAction::New { host }) => {
                let ca = Ca::replace(&folder, &[game_hosts, host].concat())?;
                show(&ca, &store, global)
            }
        }
    }
}

fn show(ca: &Ca, store: &TrustStore, global: &GlobalArgs) -> Result<ExitStatus> {
    let trusted = if store.trusts(ca.certificate()) {
        format!("by {store}")
    } else {
        format!("not yet; run: {}", global.base_command().words("ca trust").option("--trust-store", store.folder()))
    };

    let mut out = BufferedStdout::new();
    out.write_lines(&format!(
        "Certificate  {}\nName         {}\nExpires      {}\nSigns for    {}\nTrusted      {trusted}\n\n\
         On a phone or another PC, open a running capture's --listen address in a browser, such as\n\
         http://192.168.1.20:8080/, and install the file that it gives.",
        ca.path().display(),
        ca.name(),
        ca.expires().date(),
        covered_hosts(ca),
    ))?;
    out.flush()?;
    Ok(ExitStatus::Success)
}

/// Lists the hosts that the CA may sign for.
fn covered_hosts(ca: &Ca) -> String {
    format!("loopback, {}", ca.hosts().join(", "))
}

fn trust(ca: &Ca, store: &TrustStore, global: &GlobalArgs, consent: &ConsentArgs) -> Result<ExitStatus> {
    let removals = store.steps_to_remove(&ca::replaced_certificates(&global.certs_folder()?)?)?;
    let was_trusted = store.trusts(ca.certificate());
    let mut steps = if was_trusted { Vec::new() } else { store.steps_to_add(ca.certificate(), &ca.path())? };
    if !was_trusted || !removals.is_empty() {
        store.check_account()?;
    }

    if !was_trusted {
        output::info(format_args!(
            "This adds {:?} to {store}.\nWhoever can read {} can then pose as: {}.",
            ca.name(),
            ca.key_path().display(),
            covered_hosts(ca)
        ));
    }
    if !removals.is_empty() {
        output::info(format_args!("This removes the CA that it replaced from {store}."));
    }
    steps.extend(removals);
    confirm_and_run(&steps, consent)?;

    if !store.trusts(ca.certificate()) {
        output::warn(format_args!("each step succeeded, yet {store} lacks the CA"));
        return Ok(ExitStatus::Negative);
    }
    output::info(format_args!("{:?} is trusted; `shadowtap ca untrust` undoes that", ca.name()));
    Ok(ExitStatus::Success)
}

fn untrust(store: &TrustStore, global: &GlobalArgs, consent: &ConsentArgs) -> Result<ExitStatus> {
    let folder = global.certs_folder()?;
    let certificates = ca::all_certificates(&folder)?;
    let steps = store.steps_to_remove(&certificates)?;
    if !steps.is_empty() {
        store.check_account()?;
        output::info(format_args!(
            "This removes the CA in {}, and any that it replaced, from {store}.",
            folder.display()
        ));
    }
    confirm_and_run(&steps, consent)?;

    if let Some(kept) = certificates.iter().find(|certificate| store.trusts(certificate)) {
        output::warn(format_args!("{store} still has {:?}, which was added in another way", kept.name));
        return Ok(ExitStatus::Negative);
    }
    output::info(format_args!("{store} has no CA from {}", folder.display()));
    Ok(ExitStatus::Success)
}

fn confirm_and_run(steps: &[TrustStep], consent: &ConsentArgs) -> Result<()> {
    for step in steps {
        output::info(format_args!("  {step}"));
    }
    if !consent.yes && !steps.is_empty() {
        output::confirm("Go ahead?")?;
    }
    for step in steps {
        step.run()?;
    }
    Ok(())
}

/// Opens the CA for a command that listens. On first use it is made for `hosts`, and the user is told to trust it.
pub(super) fn open_or_create(global: &GlobalArgs, hosts: &[HostPattern]) -> Result<Ca> {
    let (ca, outcome) = Ca::open(&global.certs_folder()?, hosts)?;
    let trust_command = global.base_command().words("ca trust");
    let advice = format!("{}; for a client that speaks TLS, run: {trust_command}", ca.path().display());
    match outcome {
        CaOutcome::Found => {}
        CaOutcome::Created => output::info(format_args!("made a local CA, {advice}")),
        CaOutcome::Renewed => output::warn(format_args!("the CA had expired, so there is a new one, {advice}")),
    }
    Ok(ca)
}

/// The IP addresses of these listeners, which a new CA must cover since a client may connect by address.
pub(super) fn own_addresses(listeners: impl Iterator<Item = SocketAddr>) -> Vec<HostPattern> {
    let ips = listeners.map(|listener| listener.ip()).filter(|ip| !ip.is_unspecified());
    ips.map(|ip| HostPattern::Exact(ip.to_string())).collect()
}
