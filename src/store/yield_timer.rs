//! Keeps the work of storing out of the traffic's latency.

use std::{
    thread,
    time::{Duration, Instant},
};

const STINT: Duration = Duration::from_micros(15);

/// Past this, the work is late, and gives way no more.
const PATIENCE: Duration = Duration::from_millis(3);

/// Lets a relay that waits for this core go first. A low priority would do that too, but would let a busy game
/// keep records off the disk.
#[derive(Default)]
pub struct YieldTimer(Option<Courtesy>);

struct Courtesy {
    began: Instant,
    resumed: Instant,
}

impl YieldTimer {
    /// Gives way for the next few milliseconds.
    pub fn start(&mut self) {
        let now = Instant::now();
        self.0 = Some(Courtesy { began: now, resumed: now });
    }

    pub(super) fn are_on(&self) -> bool {
        self.0.is_some()
    }

    /// To be called between short pieces of work.
    pub fn yield_if_due(&mut self) {
        if let Some(Courtesy { resumed, .. }) = &mut self.0
            && resumed.elapsed() >= STINT
        {
            thread::yield_now();
            *resumed = Instant::now();
            self.0.take_if(|courtesy| courtesy.resumed - courtesy.began >= PATIENCE);
        }
    }
}
