//! Replaces secret and personal values with placeholders. `docs/scrubbing.md` has the rules, and calls the placeholders
//! stand-ins. This module does no I/O.
//!
//! Scrubbing takes two passes. A [`SecretCollector`] reads every record first, because a value may turn out to be secret
//! only after it has appeared elsewhere. It then becomes a [`Scrubber`], which threads can share.
//!
//! - `rules` decides which keys and headers hold secrets.
//! - `walk` visits every value of a record, through any nesting of formats. Both passes use it.
//! - `index` holds the collected secrets with their placeholders, and finds them in text.

mod base64;
mod collector;
mod found_secrets;
mod index;
mod polling;
mod reencode;
mod replacer;
mod report;
mod rules;
mod scrubber;
mod secret_class;
mod secrets;
#[cfg(test)]
mod tests;
mod walk;
mod words;

pub use collector::SecretCollector;
pub use found_secrets::FoundSecrets;
pub use polling::rebuild_polling_bodies;
pub use report::{Omission, ScrubReport};
pub use scrubber::Scrubber;
pub use secrets::{Derivation, Derived, SecretHooks, Secrets, TrafficSecrets, TrafficValue};
