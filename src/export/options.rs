//! What the user chooses for an export: its format, its path, and whether to scrub and to overwrite.

use std::{fs, path::PathBuf};

use anyhow::{Result, bail};

use super::{
    fixtures,
    game_format_traits::{FileFormat, GameFormats},
};
use crate::decode::Games;

/// The start of the name of the hidden folder in which an export is written until it is whole.
pub(super) const STAGING_PREFIX: &str = ".shadowtap-draft-";

/// A value of `export --format`.
#[derive(Clone, Copy)]
pub enum ExportFormat {
    Fixtures,
    Ndjson,
    Har,
    /// Downloads, by host and path.
    Files,
    /// A format that a game adds.
    Game(FileFormat),
}

impl ExportFormat {
    /// Lists the built-in formats, and then those that `games` add.
    pub fn all(games: &Games) -> Vec<Self> {
        let game_formats = games.extensions::<dyn GameFormats>().flat_map(GameFormats::formats).map(Self::Game);
        [Self::Fixtures, Self::Ndjson, Self::Har, Self::Files].into_iter().chain(game_formats).collect()
    }

    /// The format's name, as `--format` takes it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Fixtures => "fixtures",
            Self::Ndjson => "ndjson",
            Self::Har => "har",
            Self::Files => "files",
            Self::Game(format) => format.name,
        }
    }

    /// One line about the format, for a list of formats.
    pub fn description(&self) -> &'static str {
        match self {
            Self::Fixtures => "A folder of JSON files for tests, `serve` and `verify`",
            Self::Ndjson => "A record a line, as `search --json` prints them",
            Self::Har => "HAR 1.2, with WebSocket messages",
            Self::Files => "A folder of the downloads, by host and path",
            Self::Game(format) => format.about,
        }
    }

    /// For a format that writes a folder, returns the test of whether it may write a file at a relative path. Returns
    /// `None` for a format that writes one file.
    pub(super) fn folder_path_test(&self) -> Option<fn(&str) -> bool> {
        match self {
            Self::Fixtures => Some(fixtures::is_fixture_path),
            Self::Ndjson | Self::Har => None,
            // Any file may be an earlier download, so none stands out.
            Self::Files => Some(|_| false),
            Self::Game(format) => format.owns,
        }
    }
}

pub struct ExportOptions {
    pub format: ExportFormat,
    /// The file or folder to write.
    pub out: PathBuf,
    /// Whether to write the records without scrubbing them.
    pub keep_secrets: bool,
    /// Whether to replace what is already at `out`.
    pub force: bool,
}

impl ExportOptions {
    /// Whether something is at `out` already, so that the export needs `force`. Fails if `out` is a file where the
    /// format writes a folder, or the reverse.
    pub fn would_replace(&self) -> Result<bool> {
        if fs::symlink_metadata(&self.out).is_err() {
            return Ok(false);
        }
        if self.format.folder_path_test().is_none() {
            if !self.out.is_file() {
                bail!("it is not a file, and {} writes one", self.format.name());
            }
            return Ok(true);
        }

        if !self.out.is_dir() {
            bail!("it is a file, and {} writes a folder", self.format.name());
        }
        let is_staging =
            |entry: fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(STAGING_PREFIX.as_bytes());
        Ok(!fs::read_dir(&self.out)?.flatten().all(is_staging))
    }
}
