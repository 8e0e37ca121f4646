//! The checks of `shadowtap doctor`: what would keep a capture from working, and the command that fixes it.

mod capture_plan;
mod certificate;
mod check;
mod client_certificates;
mod dns;
mod hosts;
mod listeners;
mod storage;
mod upstream;
mod upstream_proxy;

pub use capture_plan::CapturePlan;
pub use check::{CheckState, DoctorCheck};

/// Runs every check of a planned capture. Each group runs only when the iterator reaches it, so that the first results
/// can be shown while the last, which may take seconds, are still to come.
pub fn run_checks(plan: &CapturePlan) -> impl Iterator<Item = DoctorCheck> {
    let groups = [
        certificate::check,
        hosts::check,
        listeners::check,
        dns::check,
        upstream_proxy::check,
        client_certificates::check,
        upstream::check,
        storage::check,
    ];
    groups.into_iter().flat_map(|group| group(plan))
}
