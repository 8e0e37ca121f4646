//! What a game knows about right and wrong traffic, for `check`, `diff` and `verify`.

use crate::model::{Findings, JsonType, Protocol, Record, SkippedCheck, Time};

/// The checks that a game adds, which it registers as an extension.
pub trait GameChecks: Send + Sync {
    /// Starts a run of the game's checks, which has seen no record yet.
    fn start_checks(&self) -> Box<dyn CheckRun>;

    /// How far a healthy message may differ from the reference at `path`, in which `*` is any item of an array.
    fn tolerance(&self, protocol: &Protocol, path: &[&str]) -> DiffTolerance;
}

/// A game's checks over one or more recordings, told apart by [`Record::session`].
pub trait CheckRun: Send {
    /// Checks the next record. It is given every record, whatever its protocol, and each recording's in order.
    fn check_record(&mut self, record: &Record, findings: &mut Findings);

    /// Takes in what the proxy has done to a record since it was checked. Only a live capture revises records.
    fn note_interception(&mut self, record: &Record);

    /// Reports the answers that are overdue at `now`. It is called only during a live capture, while nothing arrives.
    fn tick(&mut self, now: Time, findings: &mut Findings);

    /// Reports what is still missing, now that the recordings have ended.
    fn finish(&mut self, findings: &mut Findings);

    /// The checks that these recordings did not allow.
    fn skipped_checks(&self) -> Vec<SkippedCheck>;

    /// What the checks looked at, such as "14 turn boundaries".
    fn coverage(&self) -> Vec<String>;
}

/// How a field may differ from the reference without becoming a finding.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum DiffTolerance {
    /// The field must be present, with a type that the reference has.
    #[default]
    None,
    /// The field depends on what was played, so it counts as missing only if it never comes at all.
    Situational,
    /// The field never counts as missing, but is compared where it comes.
    Optional,
    /// The field may have either of these types where the reference has the other.
    Either(JsonType, JsonType),
    /// The field is not compared at all.
    Ignored,
}
