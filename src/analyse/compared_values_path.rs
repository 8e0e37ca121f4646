//! A value of `--exact`: the part of a body whose values are compared, and not only its shape.

use std::{fmt, str::FromStr};

use anyhow::{Result, bail};

use super::id_detection::name_without_ids;
use crate::{
    model::{BodyPath, Dir, Record},
    query,
};

/// A path in what a server sends, in all messages or in those of one name.
#[derive(Clone, Debug)]
pub struct ExactPath {
    /// The argument as the user typed it.
    text: String,
    name: Option<String>,
    pub(super) path: BodyPath,
}

impl FromStr for ExactPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (name, path) = match text.find(":/").or_else(|| text.find(":.")) {
            Some(colon) => (Some(&text[..colon]), &text[colon + 1..]),
            None => (None, text),
        };
        if path.contains("..") {
            return Err("give the whole path, with * for any one step".into());
        }
        let name = name.filter(|name| *name != "*").map(String::from);
        Ok(Self { text: text.into(), name, path: query::parse_path_argument(path)? })
    }
}

impl fmt::Display for ExactPath {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.text)
    }
}

impl ExactPath {
    /// Whether a record comes from a server, has the right name, and has a value at this path.
    pub(super) fn is_in(&self, record: &Record) -> bool {
        let has_name = |name: &String| {
            name.eq_ignore_ascii_case(&record.name) || name.eq_ignore_ascii_case(&name_without_ids(&record.name))
        };
        record.dir == Dir::Down
            && self.name.as_ref().is_none_or(has_name)
            && record.has_whole_payload()
            && record.body.json().is_some_and(|body| self.path.find_first(body.node()).is_some())
    }
}

/// The `--exact` paths that no record of a reference has had so far. A mistyped path would compare nothing, and pass.
pub struct UnusedPaths<'a>(Vec<&'a ExactPath>);

impl<'a> UnusedPaths<'a> {
    pub fn new(paths: &'a [ExactPath]) -> Self {
        Self(paths.iter().collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Drops the paths that `record` has.
    pub fn observe(&mut self, record: &Record) {
        self.0.retain(|path| !path.is_in(record));
    }

    /// Fails if a path is still unused.
    pub fn ensure_none(&self) -> Result<()> {
        if let Some(path) = self.0.first() {
            bail!("--exact {path}: nothing that the reference's server sent has a value there");
        }
        Ok(())
    }
}
