use std::{io::Write, path::PathBuf};

use anyhow::Result;
use clap::{Args, Subcommand, ValueHint};

use super::{
    Answer, Places,
    output::{self, Out},
};
use crate::{
    ca::{self, Ca, Provenance},
    games,
    model::HostPattern,
    setup::{Step, TrustStore},
};

/// Show the local CA, trust it, or make a new one
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap ca
  shadowtap ca trust
  shadowtap ca new --host game.example")]
pub(super) struct CaCommand {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    trust: Trust,
}

#[derive(Args)]
pub(super) struct Trust {
    /// A folder of certificates to use in place of the system's trust store
    #[arg(long, global = true, env = "SHADOWTAP_TRUST_STORE", value_name = "DIR", value_hint = ValueHint::DirPath)]
    trust_store: Option<PathBuf>,
}

impl Trust {
    pub(super) fn store(&self) -> TrustStore {
        TrustStore::new(self.trust_store.clone())
    }
}

#[derive(Subcommand)]
enum Action {
    /// Make this machine trust the CA, in place of any that it replaced; it says how, and asks
    #[command(after_help = "Examples:\n  shadowtap ca trust\n  shadowtap ca trust --yes")]
    Trust(Consent),
    /// Take the CA, and any that it replaced, out of the trust store; it says how, and asks
    #[command(after_help = "Examples:\n  shadowtap ca untrust\n  shadowtap ca untrust --yes")]
    Untrust(Consent),
    /// Replace the CA with one that also covers more hosts; clients must then trust the new one
    #[command(after_help = "Examples:\n  shadowtap ca new --host game.example --host 192.168.1.20")]
    New {
        /// A host, with all names under it, or an address
        #[arg(long, value_name = "HOST")]
        host: Vec<HostPattern>,
    },
}

#[derive(Args)]
struct Consent {
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

impl CaCommand {
    pub(super) fn run(self, places: &Places) -> Result<Answer> {
        let (usual, store) = (games::builtin().hosts(), self.trust.store());
        match self.action {
            Some(Action::Trust(consent)) => trust(&Ca::open(&places.certs()?, &usual)?.0, &store, places, &consent),
            Some(Action::Untrust(consent)) => untrust(&store, places, &consent),
            Some(Action::New { host }) => {
                show(&Ca::replace(&places.certs()?, &[usual, host].concat())?, &store, places)
            }
            None => show(&Ca::open(&places.certs()?, &usual)?.0, &store, places),
        }
    }
}

fn show(ca: &Ca, store: &TrustStore, places: &Places) -> Result<Answer> {
    let trusted = match store.trusts(ca.certificate()) {
        true => format!("by {store}"),
        false => {
            format!("not yet; run: {}", places.program().words("ca trust").option("--trust-store", store.folder()))
        }
    };
    let mut out = Out::new();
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
    Ok(Answer::Yes)
}

fn reach(ca: &Ca) -> String {
    format!("loopback, {}", ca.hosts().join(", "))
}

fn trust(ca: &Ca, store: &TrustStore, places: &Places, consent: &Consent) -> Result<Answer> {
    let (removing, is_trusted) = (store.removing(&ca::replaced(&places.certs()?)?)?, store.trusts(ca.certificate()));
    let adding = if is_trusted { Vec::new() } else { store.adding(ca.certificate(), &ca.path())? };
    if !is_trusted || !removing.is_empty() {
        store.check_account()?;
    }
    if !is_trusted {
        output::say(format_args!(
            "This adds {:?} to {store}.\nWhoever can read {} can then pose as: {}.",
            ca.name(),
            ca.key_path().display(),
            reach(ca)
        ));
    }
    if !removing.is_empty() {
        output::say(format_args!("This removes the CA that it replaced from {store}."));
    }
    carry_out(&adding.into_iter().chain(removing).collect::<Vec<_>>(), consent)?;
    let is_trusted = store.trusts(ca.certificate());
    match is_trusted {
        true => output::say(format_args!("{:?} is trusted; `shadowtap ca untrust` undoes that", ca.name())),
        false => output::warn(format_args!("each step succeeded, yet {store} lacks the CA")),
    }
    Ok(is_trusted.into())
}

fn untrust(store: &TrustStore, places: &Places, consent: &Consent) -> Result<Answer> {
    let (folder, certificates) = (places.certs()?, ca::certificates(&places.certs()?)?);
    let steps = store.removing(&certificates)?;
    if !steps.is_empty() {
        store.check_account()?;
        output::say(format_args!(
            "This removes the CA in {}, and any that it replaced, from {store}.",
            folder.display()
        ));
    }
    carry_out(&steps, consent)?;
    let kept = certificates.iter().find(|certificate| store.trusts(certificate));
    match kept {
        None => output::say(format_args!("{store} has no CA from {}", folder.display())),
        Some(kept) => output::warn(format_args!("{store} still has {:?}, which was added in another way", kept.name)),
    }
    Ok(kept.is_none().into())
}

fn carry_out(steps: &[Step], consent: &Consent) -> Result<()> {
    steps.iter().for_each(|step| output::say(format_args!("  {step}")));
    output::confirm("Go ahead?", consent.yes || steps.is_empty())?;
    steps.iter().try_for_each(Step::take)
}

/// The CA, made for these hosts on first use.
pub(super) fn open(places: &Places, hosts: &[HostPattern]) -> Result<Ca> {
    let (ca, provenance) = Ca::open(&places.certs()?, hosts)?;
    let cure =
        format!("{}; for a client that speaks TLS, run: {}", ca.path().display(), places.program().words("ca trust"));
    match provenance {
        Provenance::Found => {}
        Provenance::Made => output::say(format_args!("made a local CA, {cure}")),
        Provenance::Renewed => output::warn(format_args!("the CA had expired, so there is a new one, {cure}")),
    }
    Ok(ca)
}
