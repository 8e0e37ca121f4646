//! Decrypts, decodes and stores a retired game's traffic.
//!
//! Modules depend only on those listed before them; `docs/architecture.md` has the reasons.

#![warn(unreachable_pub)]

mod files;

pub mod model;

pub mod wire;

pub mod decode;

pub mod games;

pub mod store;

pub mod query;

pub mod import;

pub mod scrub;

pub mod ca;

pub mod net;

pub mod proxy;

pub mod cli;

#[cfg(test)]
mod testing;
