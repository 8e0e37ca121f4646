//! Checks the hosts file: lines left by a crashed capture, other programs' entries, and whether it can be changed.

use anyhow::Result;

use super::{capture_plan::CapturePlan, check::DoctorCheck};
use crate::{
    net::ResolveOverride,
    setup::{external_command::ADMINISTRATORS_SHELL, hosts_text::HostsEntry},
};

const SUBJECT: &str = "hosts";

pub(super) fn check(plan: &CapturePlan) -> Vec<DoctorCheck> {
    let hosts = &plan.redirect.hosts;
    let mut checks = match check_entries(plan) {
        Ok(checks) => checks,
        Err(error) => return vec![DoctorCheck::failed(SUBJECT, error, hosts.cleanup_command())],
    };

    if plan.is_redirecting
        && let Err(error) = hosts.check_writable()
    {
        if hosts.needs_administrator() {
            let message = format!("{error}. Start the capture in the shell that this opens");
            checks.push(DoctorCheck::failed(SUBJECT, message, ADMINISTRATORS_SHELL));
        } else {
            checks.push(DoctorCheck::failed(SUBJECT, error, plan.capture_flags.command_without("hosts-file")));
        }
    }

    if checks.is_empty() {
        checks.push(DoctorCheck::ok(SUBJECT, format!("{} has no entry for the game", hosts.path().display())));
    }
    checks
}

fn check_entries(plan: &CapturePlan) -> Result<Vec<DoctorCheck>> {
    let hosts = &plan.redirect.hosts;
    let mut checks = Vec::new();

    let has_leftovers = hosts.has_leftovers()?;
    let leftovers = format!("lines that a crashed capture left in {}", hosts.path().display());
    if has_leftovers && plan.should_fix {
        hosts.remove_leftovers()?;
        checks.push(DoctorCheck::fixed(SUBJECT, format!("removed the {leftovers}")));
    } else if has_leftovers {
        let message = format!("the game is still redirected by {leftovers}");
        checks.push(DoctorCheck::failed(SUBJECT, message, hosts.cleanup_command()));
    }

    let entries = hosts.entries()?;
    if !has_leftovers && entries.iter().any(|entry| entry.lease.is_some()) {
        checks.push(DoctorCheck::ok(SUBJECT, "a running capture redirects the game"));
    }
    for upstream in plan.redirect.upstream_overrides()? {
        checks.push(describe_other_entry(plan, &entries, &upstream));
    }
    Ok(checks)
}

/// Says where another program's entries send one of the game's hosts, and what that means for this capture.
fn describe_other_entry(plan: &CapturePlan, entries: &[HostsEntry], upstream: &ResolveOverride) -> DoctorCheck {
    let name = &upstream.name.host;
    let for_name = entries.iter().filter(|entry| entry.lease.is_none() && entry.name == *name);
    let addresses: Vec<String> = for_name.map(|entry| entry.address.to_string()).collect();
    let found = format!("another entry, such as OpenVerse's, sends {name} to {}", addresses.join(" and "));

    if plan.is_redirecting {
        DoctorCheck::ok(SUBJECT, format!("{found}; without --resolve, the upstream is {}", upstream.address))
    } else if plan.may_want_redirect() {
        let message = format!("{found}; unless shadowtap listens there, it sees nothing");
        DoctorCheck::note(SUBJECT, message).with_cure(plan.capture_flags.command_with_switch("redirect"))
    } else {
        DoctorCheck::note(SUBJECT, found)
    }
}
