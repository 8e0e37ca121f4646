//! Decides from a value's key, header name and neighbours whether it is secret.

pub(crate) mod client_ids;
mod coverage;
mod default_patterns;
mod key_patterns;
mod location;
pub(crate) mod pairs;
pub(crate) mod rpc;
mod rule_book;

pub(crate) use location::{ColumnClasses, KeyChain, KeyCounts, NamedValue, Siblings};
pub(crate) use rule_book::{GameRules, RuleBook};
