//! A jq filter that has been checked, and can be sent to a worker process.

use std::{panic, str::FromStr, sync::Arc, thread};

use super::{compile_and_run::Program, nesting_limit::COMPILE_STACK_BYTES};

/// The text of a jq filter that is known to compile.
#[derive(Clone)]
pub struct JqFilter(Arc<str>);

impl JqFilter {
    pub(super) fn code(&self) -> &str {
        &self.0
    }
}

impl FromStr for JqFilter {
    type Err = String;

    fn from_str(code: &str) -> Result<Self, String> {
        check_compiles(code)?;
        Ok(Self(code.into()))
    }
}

/// Compiles `code` on a thread with a large stack. The caller's own may be as small as 1 MiB.
fn check_compiles(code: &str) -> Result<(), String> {
    thread::scope(|scope| {
        let compiler = thread::Builder::new()
            .stack_size(COMPILE_STACK_BYTES)
            .spawn_scoped(scope, || Program::compile(code).map(drop))
            .map_err(|error| format!("cannot start a thread to compile the filter: {error}"))?;
        compiler.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}
