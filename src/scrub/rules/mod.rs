//! Decides from a value's key, header name and neighbours whether it is secret.

pub(crate) mod client_ids;
mod default_patterns;
mod game_by_host;
mod key_patterns;
pub(crate) mod name_value_pairs;
mod positions;
pub(crate) mod rpc_credentials;
mod rules_for_record;
mod value_location;

pub(crate) use rules_for_record::{GameRules, RuleBook};
pub(crate) use value_location::{ColumnClasses, KeyChain, KeyCounts, NamedValue, Siblings};
