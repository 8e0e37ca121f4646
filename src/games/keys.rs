use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use anyhow::{Context, Result, bail};

use crate::model::text;

/// The user's `--key NAME=VALUE` pairs. It has no `Debug`, and no error shows a value.
#[derive(Clone, Default)]
pub struct Keys {
    values: BTreeMap<String, String>,
    asked_for: RefCell<BTreeSet<String>>,
}

impl Keys {
    pub fn parse(pairs: &[String]) -> Result<Self> {
        let mut keys = Self::default();
        for pair in pairs {
            let (name, value) = pair.split_once('=').context("a --key is NAME=VALUE, such as shadowverse.udid=…")?;
            keys.values.insert(name.trim().to_ascii_lowercase(), value.trim().to_owned());
        }
        Ok(keys)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.asked_for.borrow_mut().insert(name.to_owned());
        self.values.get(name).map(String::as_str)
    }

    /// A mistyped name would otherwise look like a wrong key.
    pub(super) fn refuse_unused(&self) -> Result<()> {
        let known = self.asked_for.borrow();
        let Some(name) = self.values.keys().find(|name| !known.contains(*name)) else { return Ok(()) };
        match text::nearest(name, known.iter().map(String::as_str)) {
            Some(nearest) => bail!("no decoder takes a key called {name:?}; did you mean {nearest}?"),
            None => bail!(
                "a --key has a name that no decoder takes; they take {}",
                Vec::from_iter(known.clone()).join(", ")
            ),
        }
    }
}
