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
mod engineio_polling_bodies;
mod found_secrets;
mod game_secret_lists;
mod index;
mod reencode;
mod replacer;
mod report;
mod rules;
mod scrubber;
mod secret_class;
mod secret_collector;
#[cfg(test)]
mod tests;
mod text_predicates;
mod walk;

pub use engineio_polling_bodies::rebuild_polling_bodies;
pub use found_secrets::FoundSecrets;
pub use game_secret_lists::{Derivation, Derived, SecretHooks, Secrets, TrafficSecrets, TrafficValue};
pub use report::{Omission, ScrubReport};
pub use scrubber::Scrubber;
pub use secret_collector::SecretCollector;
