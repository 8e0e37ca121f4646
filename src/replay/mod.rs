//! A recording played again: as its server (`serve`), as its clients (`verify`), or as both (`demo`).
//!
//! Both sides work from one [`Script`], decode what they hear with the decoders of a capture, and encode with
//! `Games::rewrite`. What is special to a game is behind its [`Dialect`](crate::decode::Dialect).

mod adapter;
mod assertions;
pub mod client;
mod completeness;
mod connection;
pub mod junit;
mod lazy_bodies;
mod live_decoder;
mod preflight;
mod script;
pub mod server;
mod websocket;

use std::{str::FromStr, time::Duration};

pub use assertions::OutcomeChecker;
pub use script::Script;

pub use self::adapter::{AccountSetup, ClientAccount, PlainAdapter, ReplayAdapter};

/// How many times faster than recorded. The default has no pauses at all.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Speed(Option<f64>);

impl Speed {
    pub const RECORDED: Self = Self(Some(1.0));

    fn scale(self, recorded: Duration) -> Duration {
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
