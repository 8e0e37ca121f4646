//! A jq filter that has been checked, and can be sent to a worker process.

use std::{str::FromStr, sync::Arc};

use super::program::Program;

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
        Program::compile(code)?;
        Ok(Self(code.into()))
    }
}
