//! What one run of a jq filter may spend. `docs/editing.md` states the limits.

use std::{
    cell::Cell,
    panic,
    time::{Duration, Instant},
};

const STEPS: u64 = 1_000_000;
const STEPS_A_BYTE: u64 = 64;

/// Steps end a loop alike on any machine. The clock is for a loop whose steps are slow.
const TIME: Duration = Duration::from_secs(1);
const TIME_A_BYTE: Duration = Duration::from_micros(4);
const STEPS_BETWEEN_LOOKS: u64 = 16;

const RECURSION: usize = 16 << 20;

pub(super) struct Budget {
    steps: Cell<u64>,
    deadline: Instant,
    stack: usize,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Overrun {
    #[error("the filter did not end within its limit")]
    Work,
    #[error("the filter did not end within its limit on recursion")]
    Recursion,
}

impl Budget {
    pub(super) fn for_input(bytes: usize) -> Self {
        let deadline = Instant::now() + TIME + TIME_A_BYTE * bytes as u32;
        Self { steps: Cell::new(STEPS + STEPS_A_BYTE * bytes as u64), deadline, stack: stack_position() }
    }

    /// Takes a step, or unwinds with an [`Overrun`]: the filter's own `try` would catch an error.
    pub(super) fn spend(&self) {
        let left = self.steps.replace(self.steps.get().saturating_sub(1));
        if left == 0 || (left.is_multiple_of(STEPS_BETWEEN_LOOKS) && Instant::now() > self.deadline) {
            panic::resume_unwind(Box::new(Overrun::Work));
        } else if stack_position().abs_diff(self.stack) > RECURSION {
            panic::resume_unwind(Box::new(Overrun::Recursion));
        }
    }
}

fn stack_position() -> usize {
    let here = 0_u8;
    (&raw const here).addr()
}
