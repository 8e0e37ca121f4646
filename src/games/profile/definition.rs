//! A loaded profile: its parsed file, its keys, and where it came from.

use std::{path::Path, sync::Arc};

use anyhow::{Result, anyhow};

use super::{
    cipher::{AesConfig, AesConfigError},
    file::ProfileFile,
    payload::PayloadCodec,
    toml_reader::ProfileError,
};
use crate::{
    decode::{self, layers::MessageContext},
    files,
    games::keys::Keys,
    model::{Dir, HttpHead, Protocol, Record},
};

/// A game that a TOML file describes. Clones share one copy.
#[derive(Clone)]
pub(in crate::games) struct Profile(Arc<ProfileData>);

struct ProfileData {
    text: String,
    file: ProfileFile,
    /// The AES settings of each direction.
    ciphers: [AesConfig; 2],
    source: ProfileSource,
}

/// Where a profile came from, which decides what traffic it claims.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::games) enum ProfileSource {
    BuiltIn,
    /// A built-in profile that `--profile` names. It applies at any host.
    Chosen,
    /// The user's own file.
    UserFile,
    /// A store's copy of a user's file. It knows the records that it decoded, and claims no others.
    Stored,
}

impl Profile {
    /// Reads and parses a profile's file.
    pub(in crate::games) fn read(path: &Path, keys: &Keys, source: ProfileSource) -> Result<Self> {
        Self::parse(&files::read_text(path)?, path, keys, source)
    }

    /// Parses a profile's text. `path` is only for error messages.
    pub(in crate::games) fn parse(text: &str, path: &Path, keys: &Keys, source: ProfileSource) -> Result<Self> {
        let with_line = |error: ProfileError| anyhow!("{}, line {}: {error}", path.display(), error.line_in(text));
        let file = ProfileFile::parse(text).map_err(with_line)?;

        let cipher = |dir| {
            let settings = file.direction(dir);
            // A direction that encrypts nothing takes no `--key`.
            let keys = if settings.uses_aes() { keys } else { &Keys::default() };
            match AesConfig::new(settings.aes.as_ref().unwrap_or(&file.aes), file.name.0.as_str(), keys) {
                Ok(config) => Ok(config),
                Err(AesConfigError::InFile(error)) => Err(with_line(error)),
                Err(AesConfigError::InArgument(why)) => Err(anyhow!(why)),
            }
        };
        let ciphers = [cipher(Dir::Up)?, cipher(Dir::Down)?];
        Ok(Self(Arc::new(ProfileData { text: text.into(), file, ciphers, source })))
    }

    /// The `protocol` of this profile's records, which is its name.
    pub(in crate::games) fn protocol(&self) -> &Protocol {
        &self.0.file.name.0
    }

    /// The profile's name, as `--profile` and `--key` use it.
    pub(in crate::games) fn name(&self) -> &str {
        self.protocol().as_str()
    }

    /// The file's text, with any keys in it.
    pub(super) fn text(&self) -> &str {
        &self.0.text
    }

    pub(super) fn file(&self) -> &ProfileFile {
        &self.0.file
    }

    pub(super) fn source(&self) -> ProfileSource {
        self.0.source
    }

    /// Whether the request's URL matches the profile's `paths`. With none listed, every URL does.
    pub(super) fn matches_path(&self, request: &HttpHead) -> bool {
        let paths = &self.0.file.paths;
        paths.is_empty() || paths.iter().any(|path| path.get_ref().matches(request.path()))
    }

    /// Returns the codec for a payload of that direction which has no record.
    pub(super) fn codec(&self, dir: Dir) -> PayloadCodec<'_> {
        let context = MessageContext { keys: Some(self.0.ciphers[dir].keys()), ..MessageContext::default() };
        PayloadCodec { settings: self.0.file.direction(dir), context }
    }

    /// Returns the codec for a record's payload. This is where the record's context is gathered for the layers.
    pub(super) fn codec_for<'a>(&'a self, record: &'a Record) -> PayloadCodec<'a> {
        let mut codec = self.codec(record.dir);
        codec.context.content_type = decode::content_type(record);
        codec.context.recorded_layers = &record.layers;
        codec
    }
}
