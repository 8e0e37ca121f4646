//! Adds up how much longer than their allowance a script's calls take. The limit on one call alone would let a script
//! hold up the traffic for nearly that long on every message, and on every field of one.

use std::time::Duration;

use parking_lot::Mutex;

/// The time that any call may take, besides [`ALLOWANCE_PER_INPUT_BYTE`].
const ALLOWANCE: Duration = Duration::from_millis(10);

const ALLOWANCE_PER_INPUT_BYTE: Duration = Duration::from_micros(2);

/// The time by which calls have exceeded their allowance. Quick calls make up for slow ones before them.
#[derive(Default)]
pub(super) struct Overtime(Mutex<Duration>);

impl Overtime {
    pub(super) fn add_call(&self, took: Duration, input_bytes: usize) {
        let allowance = ALLOWANCE + ALLOWANCE_PER_INPUT_BYTE * input_bytes as u32;
        let mut overtime = self.0.lock();
        *overtime = (*overtime + took).saturating_sub(allowance);
    }

    pub(super) fn exceeds(&self, limit: Duration) -> bool {
        *self.0.lock() > limit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quick_calls_make_up_only_for_earlier_ones() {
        let overtime = Overtime::default();
        overtime.add_call(Duration::ZERO, 1 << 20);
        overtime.add_call(Duration::from_millis(35), 0);
        assert!(overtime.exceeds(Duration::from_millis(24)));
        overtime.add_call(Duration::ZERO, 5000);
        assert!(overtime.exceeds(Duration::from_millis(4)) && !overtime.exceeds(Duration::from_millis(5)));
    }
}
