use std::{io::Write, path::PathBuf};

use anyhow::Result;
use clap::{Args, Subcommand, ValueHint};

use super::{
    ExitStatus, GlobalArgs,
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
    pub(super) fn run(self, places: &GlobalArgs) -> Result<ExitStatus> {
        let (usual, store) = (games::builtin().hosts(), self.trust.store());
        match self.action {
            Some(CaAction::Trust(consent)) => {
                trust(&Ca::open(&places.certs_folder()?, &usual)?.0, &store, places, &consent)
            }
            Some(CaAction::Untrust(consent)) => untrust(&store, places, &consent),
            Some(CaAction::New { host }) => {
                show(&Ca::replace(&places.certs_folder()?, &[usual, host].concat())?, &store, places)
            }
            None => show(&Ca::open(&places.certs_folder()?, &usual)?.0, &store, places),
        }
    }
}

fn show(ca: &Ca, store: &TrustStore, places: &GlobalArgs) -> Result<ExitStatus> {
    let trusted = match store.trusts(ca.certificate()) {
        true => format!("by {store}"),
        false => {
            format!("not yet; run: {}", places.base_command().words("ca trust").option("--trust-store", store.folder()))
        }
    };
    let mut out = BufferedStdout::new();
    out.lines(&format!(
        "Certificate  {}\nName         {}\nExpires      {}\nSigns for    {}\nTrusted      {trusted}\n\n\
         On a phone or another PC, open a running capture's --listen address in a browser, such as\n\
         http://192.168.1.20:8080/, and install the file that it gives.",
        ca.path().display(),
        ca.name(),
        ca.expires().date(),
        reach(ca),
    ))?;
    out.flush()?;
    Ok(ExitStatus::Success)
}

fn reach(ca: &Ca) -> String {
    format!("loopback, {}", ca.hosts().join(", "))
}

fn trust(ca: &Ca, store: &TrustStore, places: &GlobalArgs, consent: &ConsentArgs) -> Result<ExitStatus> {
    let (removing, is_trusted) =
        (store.steps_to_remove(&ca::replaced_certificates(&places.certs_folder()?)?)?, store.trusts(ca.certificate()));
    let adding = if is_trusted { Vec::new() } else { store.steps_to_add(ca.certificate(), &ca.path())? };
    if !is_trusted || !removing.is_empty() {
        store.check_account()?;
    }
    if !is_trusted {
        output::info(format_args!(
            "This adds {:?} to {store}.\nWhoever can read {} can then pose as: {}.",
            ca.name(),
            ca.key_path().display(),
            reach(ca)
        ));
    }
    if !removing.is_empty() {
        output::info(format_args!("This removes the CA that it replaced from {store}."));
    }
    carry_out(&adding.into_iter().chain(removing).collect::<Vec<_>>(), consent)?;
    let is_trusted = store.trusts(ca.certificate());
    match is_trusted {
        true => output::info(format_args!("{:?} is trusted; `shadowtap ca untrust` undoes that", ca.name())),
        false => output::warn(format_args!("each step succeeded, yet {store} lacks the CA")),
    }
    Ok(ExitStatus::success_if(is_trusted))
}

fn untrust(store: &TrustStore, places: &GlobalArgs, consent: &ConsentArgs) -> Result<ExitStatus> {
    let (folder, certificates) = (places.certs_folder()?, ca::all_certificates(&places.certs_folder()?)?);
    let steps = store.steps_to_remove(&certificates)?;
    if !steps.is_empty() {
        store.check_account()?;
        output::info(format_args!(
            "This removes the CA in {}, and any that it replaced, from {store}.",
            folder.display()
        ));
    }
    carry_out(&steps, consent)?;
    let kept = certificates.iter().find(|certificate| store.trusts(certificate));
    match kept {
        None => output::info(format_args!("{store} has no CA from {}", folder.display())),
        Some(kept) => output::warn(format_args!("{store} still has {:?}, which was added in another way", kept.name)),
    }
    Ok(ExitStatus::success_if(kept.is_none()))
}

fn carry_out(steps: &[TrustStep], consent: &ConsentArgs) -> Result<()> {
    steps.iter().for_each(|step| output::info(format_args!("  {step}")));
    output::confirm("Go ahead?", consent.yes || steps.is_empty())?;
    steps.iter().try_for_each(TrustStep::run)
}

/// The CA, made for these hosts on first use.
pub(super) fn open(places: &GlobalArgs, hosts: &[HostPattern]) -> Result<Ca> {
    let (ca, provenance) = Ca::open(&places.certs_folder()?, hosts)?;
    let cure = format!(
        "{}; for a client that speaks TLS, run: {}",
        ca.path().display(),
        places.base_command().words("ca trust")
    );
    match provenance {
        CaOutcome::Found => {}
        CaOutcome::Created => output::info(format_args!("made a local CA, {cure}")),
        CaOutcome::Renewed => output::warn(format_args!("the CA had expired, so there is a new one, {cure}")),
    }
    Ok(ca)
}
