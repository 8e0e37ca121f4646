//! Checks that the proxy of `--upstream-proxy` accepts connections. The upstream check then tries its login.

use std::net::SocketAddr;

use super::{capture_plan::CapturePlan, check::DoctorCheck};
use crate::{proxy, setup::listen_addresses};

const SUBJECT: &str = "proxy";

pub(super) fn check(plan: &CapturePlan) -> Vec<DoctorCheck> {
    let Some(upstream_proxy) = &plan.settings.upstream_proxy else { return Vec::new() };
    let listeners: Vec<SocketAddr> = listen_addresses(&plan.settings).collect();
    vec![match proxy::probe_upstream_proxy(&plan.settings, &listeners) {
        Ok(()) => DoctorCheck::ok(SUBJECT, format!("the upstream proxy {upstream_proxy} answers")),
        Err(error) => DoctorCheck::failed(SUBJECT, error, plan.capture_flags.command_without("upstream-proxy")),
    }]
}
