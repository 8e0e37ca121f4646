//! The exit statuses of the process.

/// The status of a command that could not do its job.
pub(super) const FAILED: u8 = 2;

/// The status of a command that a signal cut short, as shells report Ctrl-C.
pub(super) const INTERRUPTED: u8 = 130;

/// How a command that did its job ends.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ExitStatus {
    Success,
    /// Nothing matched, or there are findings.
    Negative,
}

impl ExitStatus {
    pub(super) fn success_if(condition: bool) -> Self {
        if condition { Self::Success } else { Self::Negative }
    }

    pub(super) fn code(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::Negative => 1,
        }
    }
}
