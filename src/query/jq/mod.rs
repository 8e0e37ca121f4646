//! jq filters, for rules and `search --jq`.
//!
//! jaq parses and evaluates them. Where jaq's results differ from jq's, ours follow jq: `value` has jq's indexing and
//! arithmetic, `desugar` its assignments, and `builtins` its functions.
//!
//! jaq cannot be interrupted and has no limit on memory, so a filter only ever runs in a `worker` process.

mod arithmetic;
mod builtins;
mod desugar;
mod literals;
mod paths;
mod process;
mod program;
mod protocol;
mod regexp;
mod value;
pub mod worker;

use std::{str::FromStr, sync::Arc};

pub use process::{WorkerError, WorkerProcess};
pub use protocol::{FilterOutput, FilterPurpose};

/// The text of a filter that is known to compile.
#[derive(Clone)]
pub struct JqFilter(Arc<str>);

impl FromStr for JqFilter {
    type Err = String;

    fn from_str(code: &str) -> Result<Self, String> {
        program::Program::compile(code)?;
        Ok(Self(code.into()))
    }
}

#[cfg(test)]
mod tests;
