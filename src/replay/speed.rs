//! The `--speed` of a replay.

use std::{str::FromStr, time::Duration};

/// How many times faster than recorded a replay runs. The default has no pauses at all.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Speed(Option<f64>);

impl Speed {
    pub const RECORDED: Self = Self(Some(1.0));

    /// Returns how long a recorded pause lasts at this speed.
    pub(super) fn scale(self, recorded: Duration) -> Duration {
        self.0.map_or(Duration::ZERO, |speed| recorded.div_f64(speed))
    }
}

impl FromStr for Speed {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse() {
            Ok(0.0) => Ok(Self(None)),
            Ok(speed) if (0.001..=1e6).contains(&speed) => Ok(Self(Some(speed))),
            _ => Err("it is a number from 0.001 up: 1 for the recorded pace, 2 for twice that, 0 for no pauses".into()),
        }
    }
}
