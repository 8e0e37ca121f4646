//! A loaded profile: its parsed file, its compiled envelopes, and where it came from.

use std::{fs, path::Path, sync::Arc};

use anyhow::{Result, anyhow, ensure};
use toml::Spanned;

use super::{
    compiled_message_layout::Envelopes,
    expression::{Compiler, Definitions},
    layer_list::{LayerBuilder, ProfileScript, UnknownType},
    toml_reader::ProfileError,
    toml_settings::ProfileFile,
};
use crate::{
    decode::layers::{protobuf::Schema, script::Script},
    files,
    games::user_supplied_keys::Keys,
    model::{HttpHead, Protocol, text},
};

const MAX_FILE_BYTES: u64 = 4 << 20;

/// A game that a TOML file describes. Clones share one copy.
#[derive(Clone)]
pub(in crate::games) struct Profile(Arc<ProfileData>);

struct ProfileData {
    text: String,
    file: ProfileFile,
    envelopes: Envelopes,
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
    pub(in crate::games) fn read(path: &Path, keys: &Keys, schema: &Schema, source: ProfileSource) -> Result<Self> {
        let size = fs::metadata(path).map_or(0, |metadata| metadata.len());
        let limit = text::format_size(MAX_FILE_BYTES);
        ensure!(size <= MAX_FILE_BYTES, "{} is larger than a profile's limit of {limit}", path.display());
        Self::parse(&files::read_text(path)?, path, keys, schema, source)
    }

    /// Parses a profile's text. `path` is only for error messages.
    pub(in crate::games) fn parse(
        text: &str,
        path: &Path,
        keys: &Keys,
        schema: &Schema,
        source: ProfileSource,
    ) -> Result<Self> {
        let with_line = |error: ProfileError| match error.line_in(text) {
            Some(line) => anyhow!("{}, line {line}: {error}", path.display()),
            None => anyhow!(error),
        };
        let file = ProfileFile::parse(text).map_err(with_line)?;

        let profile = file.name.0.as_str();
        let remembered = file.remembered().collect();
        let definitions = Definitions { keys: &file.keys, tables: &file.tables, values: &file.values, remembered };
        let compiler = Compiler::new(profile, &definitions, keys).map_err(with_line)?;
        // A store's copy must open whatever schemas the store has gained since.
        let unknown_type = if source == ProfileSource::Stored { UnknownType::ByNumber } else { UnknownType::Error };
        let script = file.script.as_ref().map(|written| load_script(written, text, path, source)).transpose()?;
        let layers = LayerBuilder { compiler, profile, keys, schema, unknown_type, script };
        let envelopes = Envelopes::new(&file, layers).map_err(with_line)?;
        Ok(Self(Arc::new(ProfileData { text: text.into(), file, envelopes, source })))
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

    pub(super) fn envelopes(&self) -> &Envelopes {
        &self.0.envelopes
    }

    pub(super) fn source(&self) -> ProfileSource {
        self.0.source
    }

    /// Whether the request's URL matches the profile's `paths`. With none listed, every URL does.
    pub(super) fn matches_path(&self, request: &HttpHead) -> bool {
        let paths = &self.0.file.paths;
        paths.is_empty() || paths.iter().any(|path| path.get_ref().matches(request.path()))
    }
}

/// Takes the `script` of the profile whose whole `text` this is, and checks it unless it is a store's copy.
fn load_script(written: &Spanned<String>, text: &str, path: &Path, source: ProfileSource) -> Result<ProfileScript> {
    let (before, quoted) = text.split_at(written.span().start);
    // TOML drops a line break right after the opening quotes.
    let starts_on_next_line = quoted.trim_start_matches(['\'', '"']).starts_with(['\r', '\n']);
    let first_line = before.matches('\n').count() + 1 + usize::from(starts_on_next_line);

    let script = Script::new(written.get_ref(), first_line);
    let layer_names = (source != ProfileSource::Stored)
        .then(|| script.layer_names())
        .transpose()
        .map_err(|error| anyhow!("{}, line {}: {}", path.display(), error.line.unwrap_or(first_line), error.message))?;
    Ok(ProfileScript { script, layer_names })
}
