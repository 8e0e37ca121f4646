//! The checks of `shadowtap doctor`: what would keep a capture from working, and the command that fixes it.

mod capture_plan;
mod certificate;
mod check;
mod hosts;
mod listeners;
mod storage;
mod upstream;

pub use capture_plan::CapturePlan;
pub use check::{CheckState, DoctorCheck};

/// Runs every check of a planned capture. Each group runs only when the iterator reaches it, so that the first results
/// can be shown while the last, which may take seconds, are still to come.
pub fn run_checks(plan: &CapturePlan) -> impl Iterator<Item = DoctorCheck> {
    let groups = [certificate::check, hosts::check, listeners::check, upstream::check, storage::check];
    groups.into_iter().flat_map(|group| group(plan))
}
