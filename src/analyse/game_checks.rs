//! What a game knows about right and wrong traffic, for `check`, `diff` and `verify`.

use crate::model::{Findings, JsonType, Protocol, Record, SkippedCheck, Time};

pub trait GameChecks: Send + Sync {
    fn start_checks(&self) -> Box<dyn CheckRun>;

    /// How far a healthy message may differ at that path, in which `*` is each element.
    fn tolerance(&self, protocol: &Protocol, path: &[&str]) -> DiffTolerance;
}

/// A game's checks over one or more recordings, told apart by [`Record::session`].
pub trait CheckRun: Send {
    /// Gets every record, whatever its protocol, each recording's in order.
    fn read(&mut self, record: &Record, findings: &mut Findings);

    /// Time has passed with no record. Only a live capture has a clock to ask.
    fn tick(&mut self, now: Time, findings: &mut Findings);

    /// Nothing more will come.
    fn finish(&mut self, findings: &mut Findings);

    fn unchecked(&self) -> Vec<SkippedCheck>;

    /// What was looked at, such as "14 turn boundaries".
    fn checked(&self) -> Vec<String>;
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum DiffTolerance {
    #[default]
    None,
    /// It depends on what was played, so it is missing only if it never comes at all.
    Situational,
    /// It is never missing, but is compared where it comes.
    Optional,
    /// These two types stand for each other.
    Either(JsonType, JsonType),
    /// It is not compared at all.
    Ignored,
}
