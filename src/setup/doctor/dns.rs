//! Checks that the DNS server of `--serve-dns` could start, and that the devices which it leads here find a listener.

use std::net::SocketAddr;

use super::{capture_plan::CapturePlan, check::DoctorCheck};
use crate::{
    net::{self, Resolver},
    proxy,
    setup::{CommandLine, listen_addresses},
};

const SUBJECT: &str = "dns";

/// The only port that a device's DNS setting can name.
const DNS_PORT: u16 = 53;

pub(super) fn check(plan: &CapturePlan) -> Vec<DoctorCheck> {
    let Some(address) = plan.settings.serve_dns else { return Vec::new() };
    let mut checks = vec![check_port(address)];

    if let Err(error) = proxy::check_dns_loop(address, &Resolver::new(Vec::new(), plan.settings.dns)) {
        let cure = plan.capture_flags.command_with_values("dns", ["YOUR_ROUTERS_ADDRESS"]);
        checks.push(DoctorCheck::failed(SUBJECT, error, cure));
    }

    let is_reached = |listener: SocketAddr| {
        let is_for_other_devices = address.ip().is_unspecified() && !listener.ip().is_loopback();
        listener.ip() == address.ip() || listener.ip().is_unspecified() || is_for_other_devices
    };
    if !listen_addresses(&plan.settings).any(is_reached) {
        let added = plan.redirect.ports.iter().map(|&port| SocketAddr::new(address.ip(), port));
        let listeners = plan.settings.listen.iter().copied().chain(added).map(|listener| listener.to_string());
        let message = format!("DNS leads the game to {}, but the capture does not listen there", address.ip());
        checks.push(DoctorCheck::failed(SUBJECT, message, plan.capture_flags.command_with_values("listen", listeners)));
    }
    checks
}

fn check_port(address: SocketAddr) -> DoctorCheck {
    if let Err(error) = net::bind_udp(address) {
        let cure = CommandLine::for_this_os("netstat -ano -p udp", "lsof -nP -iUDP", "ss -lunp");
        return DoctorCheck::failed(SUBJECT, error, cure);
    }
    if address.ip().is_loopback() || address.port() != DNS_PORT {
        let why = format!("another device can ask only on port {DNS_PORT} of an address that is not loopback");
        return DoctorCheck::note(SUBJECT, format!("UDP {address} is free, but {why}"));
    }
    DoctorCheck::ok(SUBJECT, format!("UDP {address} is free"))
}
