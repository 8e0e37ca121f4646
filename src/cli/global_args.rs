//! The flags that every command takes: where the store, the CA, the settings and the log are.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, ValueHint};

use crate::{os_user, setup::CommandLine, store::Store};

#[derive(Args)]
#[command(next_help_heading = "Everywhere", next_display_order = 900)]
pub(super) struct GlobalArgs {
    /// The capture store [default: in the per-user data folder]
    #[arg(long, global = true, env = "SHADOWTAP_STORE", value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(super) store: Option<PathBuf>,
    /// The local CA; its certificate is DIR/ca.pem [default: in the per-user data folder]
    #[arg(long, global = true, env = "SHADOWTAP_CERTS", value_name = "DIR", value_hint = ValueHint::DirPath)]
    certs: Option<PathBuf>,
    /// Settings, named as the flags are [default: shadowtap.toml]
    #[arg(long, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    config: Option<PathBuf>,
    /// Append a log for bug reports to this file; it has no secrets or traffic
    #[arg(long, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(super) log: Option<PathBuf>,
}

impl GlobalArgs {
    pub(super) fn open_store(&self) -> Result<Store> {
        Store::open(&store_folder(self.store.as_deref())?)
    }

    pub(super) fn certs_folder(&self) -> Result<PathBuf> {
        folder_or_default(self.certs.as_deref(), "certs")
    }

    /// The folders of `--store` and `--certs`, if they were given.
    pub(super) fn named_folders(&self) -> Vec<&Path> {
        [self.store.as_deref(), self.certs.as_deref()].into_iter().flatten().collect()
    }

    /// `shadowtap` with the same `--store` and `--certs`, to begin a command that the user is told to run.
    pub(super) fn base_command(&self) -> CommandLine {
        CommandLine::new("shadowtap").option("--store", self.store.as_ref()).option("--certs", self.certs.as_ref())
    }
}

/// The absolute path of the store, for this value of `--store`.
pub(super) fn store_folder(given: Option<&Path>) -> Result<PathBuf> {
    folder_or_default(given, "captures")
}

fn folder_or_default(given: Option<&Path>, default_name: &str) -> Result<PathBuf> {
    if let Some(folder) = given {
        return Ok(std::path::absolute(folder)?);
    }
    let data_folder = os_user::data_folder().context("there is no per-user data folder; give --store and --certs")?;
    Ok(std::path::absolute(data_folder.join("shadowtap").join(default_name))?)
}
