//! `--profile`, `--proto`, `--key` and `--key-file`: which games a command can decode, and with which keys.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, ValueHint};

use super::global_args::{self, GlobalArgs};
use crate::{
    decode::Games,
    games::{self, Keys, ProfileLibrary, ProtoFiles},
};

#[derive(Args)]
pub(super) struct DecoderArgs {
    /// A built-in decoder, for where content cannot tell; or a TOML file that describes another game
    #[arg(long, value_name = "NAME|FILE")]
    pub(super) profile: Vec<String>,
    /// A .proto file or a descriptor set, which names protobuf's fields
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    proto: Vec<PathBuf>,
    /// A key for a decoder, such as shadowverse.udid=UDID
    #[arg(long, value_name = "NAME=VALUE")]
    key: Vec<String>,
    /// A file of such keys, a NAME=VALUE a line, which keeps them out of the shell's history
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    key_file: Vec<PathBuf>,
    #[arg(from_global)]
    store: Option<PathBuf>,
}

impl DecoderArgs {
    /// The values for a command that has none of these flags.
    pub(super) fn without_flags(global: &GlobalArgs) -> Self {
        Self {
            profile: Vec::new(),
            proto: Vec::new(),
            key: Vec::new(),
            key_file: Vec::new(),
            store: global.store.clone(),
        }
    }

    /// Loads the built-in games, those of `--profile`, and those that the store's records were decoded with.
    pub(super) fn load_games(&self) -> Result<Games> {
        self.load_with(self.profile_library().as_ref(), &self.proto_files()?)
    }

    /// Loads the games for a command that stores what it decodes, and copies the user's profiles and schemas into
    /// the store, so that later commands need no `--profile` or `--proto`.
    pub(super) fn load_games_and_save_profiles(&self) -> Result<Games> {
        let library = self.profile_library();
        let proto_files = self.proto_files()?;
        let games = self.load_with(library.as_ref(), &proto_files)?;
        proto_files.save().context("cannot keep the --proto files in the store")?;
        if let Some(library) = &library {
            library.save().context("cannot keep the profile in the store")?;
        }
        Ok(games)
    }

    /// The profiles saved in the store. `None` if there is no folder for a store.
    fn profile_library(&self) -> Option<ProfileLibrary> {
        let store = global_args::store_folder(self.store.as_deref()).ok()?;
        Some(ProfileLibrary::for_store(&store))
    }

    fn proto_files(&self) -> Result<ProtoFiles> {
        let store = global_args::store_folder(self.store.as_deref()).ok();
        ProtoFiles::read(&self.proto, store.as_deref())
    }

    fn load_with(&self, library: Option<&ProfileLibrary>, proto_files: &ProtoFiles) -> Result<Games> {
        let keys = Keys::read(&self.key_file, &self.key)?;
        games::load_with_library(&self.profile, &keys, &proto_files.schema(), library)
    }
}
