//! The result of one of `doctor`'s checks.

use std::fmt::Display;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckState {
    Ok,
    /// Something was wrong, and `--fix` has corrected it.
    Fixed,
    /// Whether this is a problem depends on what the user means to do.
    Note,
    Failed,
}

/// One line of `doctor`'s report.
#[derive(Debug, Serialize)]
pub struct DoctorCheck {
    /// What was checked, such as "ca" or "port".
    #[serde(rename = "check")]
    pub subject: &'static str,
    pub state: CheckState,
    pub message: String,
    /// A command that fixes the problem, or shows more about it.
    pub cure: Option<String>,
}

impl DoctorCheck {
    fn new(subject: &'static str, state: CheckState, message: impl Display) -> Self {
        Self { subject, state, message: format!("{message:#}"), cure: None }
    }

    pub(super) fn ok(subject: &'static str, message: impl Display) -> Self {
        Self::new(subject, CheckState::Ok, message)
    }

    pub(super) fn fixed(subject: &'static str, message: impl Display) -> Self {
        Self::new(subject, CheckState::Fixed, message)
    }

    pub(super) fn note(subject: &'static str, message: impl Display) -> Self {
        Self::new(subject, CheckState::Note, message)
    }

    pub(super) fn failed(subject: &'static str, message: impl Display, cure: impl ToString) -> Self {
        Self::new(subject, CheckState::Failed, message).with_cure(cure)
    }

    pub(super) fn with_cure(self, cure: impl ToString) -> Self {
        Self { cure: Some(cure.to_string()), ..self }
    }
}
