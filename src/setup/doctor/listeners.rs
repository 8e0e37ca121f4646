//! Checks that the capture could listen on each of its addresses.

use std::net::{Ipv4Addr, SocketAddr};

use super::{capture_plan::CapturePlan, check::DoctorCheck};
use crate::{
    net::PortOwner,
    setup::{external_command::ADMINISTRATORS_SHELL, listen_addresses, port_conflicts},
};

const SUBJECT: &str = "port";

pub(super) fn check(plan: &CapturePlan) -> Vec<DoctorCheck> {
    let mut checks: Vec<DoctorCheck> = Vec::new();
    for address in listen_addresses(&plan.settings) {
        let check = check_address(plan, address);
        // One cause, such as a server on all addresses, is reported once.
        let is_repeat = check.cure.is_some() && checks.iter().any(|earlier| earlier.cure == check.cure);
        if !is_repeat {
            checks.push(check);
        }
    }

    if plan.may_want_redirect() {
        for &port in &plan.redirect.ports {
            if let Some(owner) = PortOwner::conflicting_with((Ipv4Addr::LOCALHOST, port).into()) {
                checks
                    .push(DoctorCheck::note(SUBJECT, format!("{owner} holds {}, a port of --redirect", owner.address)));
            }
        }
    }
    checks
}

fn check_address(plan: &CapturePlan, address: SocketAddr) -> DoctorCheck {
    let Some(problem) = port_conflicts::find_problem(address) else {
        let mut message = format!("{address} is free");
        if let Some(owner) = PortOwner::conflicting_with(address) {
            message += &format!(", beside {owner} on {}", owner.address);
        }
        return DoctorCheck::ok(SUBJECT, message);
    };

    if problem.is_shadowtap {
        DoctorCheck::note(SUBJECT, format!("a running shadowtap listens on {address} already"))
    } else if problem.needs_root && plan.is_redirecting {
        DoctorCheck::failed(SUBJECT, problem.message, ADMINISTRATORS_SHELL)
    } else {
        DoctorCheck::failed(SUBJECT, problem.message, problem.cure)
    }
}
