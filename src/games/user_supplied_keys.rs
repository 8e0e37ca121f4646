//! The keys that the user gives with `--key`, or in a key file.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::{Context, Result, bail};

use crate::{files, model::text};

/// The user's `--key NAME=VALUE` pairs. It has no `Debug`, and no error shows a value.
#[derive(Clone, Default)]
pub struct Keys {
    values: BTreeMap<String, String>,
    /// The names that games have looked up, which are the only valid ones.
    asked_for: RefCell<BTreeSet<String>>,
}

impl Keys {
    /// Parses `NAME=VALUE` pairs.
    pub fn parse(pairs: &[String]) -> Result<Self> {
        Self::read(&[], pairs)
    }

    /// Reads files that have one pair on each line, and then `pairs`, which override them.
    pub fn read(files: &[PathBuf], pairs: &[String]) -> Result<Self> {
        let mut keys = Self::default();
        for path in files {
            for (line, number) in files::read_text(path)?.lines().map(str::trim).zip(1..) {
                if !line.is_empty() && !line.starts_with('#') {
                    keys.add(line)
                        .with_context(|| format!("{}, line {number}: a key is NAME=VALUE", path.display()))?;
                }
            }
        }
        for pair in pairs {
            keys.add(pair).context("a --key is NAME=VALUE, such as shadowverse.udid=…")?;
        }
        Ok(keys)
    }

    /// Adds one pair. Returns `None` if it has no `=`.
    fn add(&mut self, pair: &str) -> Option<()> {
        let (name, value) = pair.split_once('=')?;
        let value = value.trim();
        let unquoted = ['"', '\''].iter().find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote));
        self.values.insert(name.trim().to_ascii_lowercase(), unquoted.unwrap_or(value).to_owned());
        Some(())
    }

    /// Returns the value that the user gave for `name`, and notes that `name` is a valid key.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.asked_for.borrow_mut().insert(name.to_owned());
        self.values.get(name).map(String::as_str)
    }

    /// Fails if the user gave a key that no game looked up. A mistyped name would otherwise look like a wrong key.
    pub(super) fn refuse_unused(&self) -> Result<()> {
        let known = self.asked_for.borrow();
        let Some(name) = self.values.keys().find(|name| !known.contains(*name)) else { return Ok(()) };
        match text::closest_match(name, known.iter().map(String::as_str)) {
            Some(nearest) => bail!("no decoder takes a key called {name:?}; did you mean {nearest}?"),
            None => bail!(
                "a --key has a name that no decoder takes; they take {}",
                Vec::from_iter(known.clone()).join(", ")
            ),
        }
    }
}

/// Parses hex as tools print it: with or without `0x`, spaces, colons or dashes.
pub(super) fn parse_hex(text: &str) -> Option<Vec<u8>> {
    hex::decode(text.strip_prefix("0x").unwrap_or(text).replace([' ', ':', '-'], "")).ok()
}
