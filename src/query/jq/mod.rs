//! jq filters, for rules and `search --jq`.
//!
//! jaq parses and evaluates them. Where jaq's results differ from jq's, ours follow jq: `paths` has jq's indexing,
//! `arithmetic` its operators, `desugar` its assignments, and `builtins` its functions.
//!
//! jaq cannot be interrupted and has no limit on memory, so a filter only ever runs in a `worker` process.

mod arithmetic;
mod builtins;
mod compile_and_run;
mod desugar;
mod filter_text_scanner;
mod jaq_traits;
mod literals;
mod nesting_limit;
mod number;
mod paths;
mod regexp;
mod validated_filter;
mod value;
pub mod worker;
mod worker_handle;
mod worker_protocol;

pub use validated_filter::JqFilter;
pub use worker_handle::{WorkerError, WorkerProcess};
pub use worker_protocol::{FilterOutput, FilterPurpose};

#[cfg(test)]
mod tests;
