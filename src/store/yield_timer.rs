//! Makes the thread that stores records yield its core often, so that storing adds no latency to the traffic.

use std::{
    thread,
    time::{Duration, Instant},
};

/// How long the thread works between two yields.
const YIELD_INTERVAL: Duration = Duration::from_micros(15);

/// How long the thread keeps yielding. After that its work is late, and it runs on without yielding.
const MAX_YIELDING_TIME: Duration = Duration::from_millis(3);

/// Yields at short intervals, so that a relay that waits for this core runs first.
///
/// A low thread priority would do that too, but would let a busy game keep records off the disk.
#[derive(Default)]
pub struct YieldTimer {
    /// `None` while the timer is stopped.
    period: Option<YieldPeriod>,
}

struct YieldPeriod {
    started: Instant,
    last_resumed: Instant,
}

impl YieldTimer {
    /// Starts yielding, for the next few milliseconds.
    pub fn start(&mut self) {
        let now = Instant::now();
        self.period = Some(YieldPeriod { started: now, last_resumed: now });
    }

    pub(super) fn is_running(&self) -> bool {
        self.period.is_some()
    }

    /// Yields the core if the timer is running and the interval has passed. Call this between short pieces of work.
    pub fn yield_if_due(&mut self) {
        let Some(period) = &mut self.period else { return };
        if period.last_resumed.elapsed() < YIELD_INTERVAL {
            return;
        }
        thread::yield_now();
        period.last_resumed = Instant::now();
        if period.last_resumed - period.started >= MAX_YIELDING_TIME {
            self.period = None;
        }
    }
}
