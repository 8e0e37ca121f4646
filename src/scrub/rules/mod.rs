//! Decides from a value's key, header name and neighbours whether it is secret.

pub(crate) mod client_ids;
mod covered_hosts;
mod default_patterns;
mod key_chain;
mod key_patterns;
pub(crate) mod pairs;
mod positions;
pub(crate) mod rpc;
mod rule_book;

pub(crate) use key_chain::{ColumnClasses, KeyChain, KeyCounts, NamedValue, Siblings};
pub(crate) use rule_book::{GameRules, RuleBook};
