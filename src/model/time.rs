//! Timestamps that print with the precision that they were recorded with.

use std::{fmt, str::FromStr, time::Duration};

use jiff::{Timestamp, tz::TimeZone};
use serde::{Deserialize, Serialize};

const NANOSECOND_DECIMALS: u8 = 9;
const MICROSECOND_DECIMALS: u8 = 6;

/// A moment in UTC that remembers how many decimals its source gave.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Time {
    nanos: i64,
    decimals: u8,
}

impl Time {
    /// The time `nanos` nanoseconds after the start of 1970, cut to `decimals` places of a second.
    pub fn new(nanos: i64, decimals: u8) -> Self {
        let decimals = decimals.min(NANOSECOND_DECIMALS);
        let excess = nanos.rem_euclid(10_i64.pow(u32::from(NANOSECOND_DECIMALS - decimals)));
        Self { nanos: nanos.saturating_sub(excess), decimals }
    }

    /// The current time, to the microsecond.
    pub fn now() -> Self {
        Self::new(Timestamp::now().as_nanosecond() as i64, MICROSECOND_DECIMALS)
    }

    /// Nanoseconds since the start of 1970.
    pub fn nanos(self) -> i64 {
        self.nanos
    }

    /// How many decimal places of a second the source of this time gave.
    pub fn decimals(self) -> u8 {
        self.decimals
    }

    /// Another time, given in nanoseconds since 1970, with the precision of this one.
    pub fn with_nanos(self, nanos: i64) -> Self {
        Self::new(nanos, self.decimals)
    }

    /// How long after `earlier` this time is. It is zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.nanos.saturating_sub(earlier.nanos).max(0) as u64)
    }

    /// This time less `duration`, or the earliest time that can be held if that is earlier still.
    pub fn earlier_by(self, duration: Duration) -> Self {
        self.with_nanos(self.nanos.saturating_sub(duration.as_nanos().try_into().unwrap_or(i64::MAX)))
    }

    /// Formats the time in the user's time zone, by a `strftime` format.
    pub fn format_local(self, format: &str) -> String {
        self.timestamp().to_zoned(TimeZone::system()).strftime(format).to_string()
    }

    fn timestamp(self) -> Timestamp {
        Timestamp::from_nanosecond(self.nanos.into()).expect("i64 nanoseconds span less than jiff's range")
    }
}

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:.*}", usize::from(self.decimals), self.timestamp())
    }
}

impl FromStr for Time {
    type Err = String;

    /// Parses an RFC 3339 time.
    fn from_str(text: &str) -> Result<Self, String> {
        let timestamp: Timestamp = text.parse().map_err(|error| format!("{text:?} is not a time: {error}"))?;
        let nanos = i64::try_from(timestamp.as_nanosecond()).map_err(|_| format!("{text:?} is out of range"))?;
        let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
        let decimals = fraction.bytes().take_while(u8::is_ascii_digit).take(NANOSECOND_DECIMALS.into()).count();
        Ok(Self::new(nanos, decimals as u8))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prints_as_precisely_as_it_was_read() {
        for text in ["2026-06-07T12:05:10.0824440Z", "2026-06-07T12:05:10Z", "1969-12-31T23:59:59.500Z"] {
            assert_eq!(text.parse::<Time>().unwrap().to_string(), text);
        }
        assert_eq!("2026-06-07T14:05:10.1+02:00".parse::<Time>().unwrap().to_string(), "2026-06-07T12:05:10.1Z");
    }
}
