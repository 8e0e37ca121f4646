//! The constants of a profile's `[keys]` and `[tables]`, and the `--key` arguments that override them.

use std::path::Path;

use foldhash::HashMap;
use toml::{Spanned, Value};

use crate::{
    decode::layers::from_base64,
    files,
    games::{
        profile::toml_reader::ProfileError,
        user_supplied_keys::{self, Keys},
    },
};

/// The word that stands in a profile for a key that the user must give with `--key`.
pub(in crate::games::profile) const GIVEN: &str = "given";

/// The size of the largest constant, which has room for an RSA key as PEM.
pub(super) const MAX_CONSTANT_BYTES: usize = 8 << 10;

/// The entry of a table that applies to any other index.
const ANY_INDEX: &[u8] = b"*";

#[derive(Clone)]
pub(super) enum Constant {
    Bytes(Vec<u8>),
    /// The user has not given it. The text is the `--key` argument that would.
    Missing(String),
}

/// One of a profile's `[tables]`.
pub(super) struct Table {
    pub(super) name: String,
    pub(super) entries: HashMap<Vec<u8>, Constant>,
}

impl Table {
    pub(super) fn get(&self, index: &[u8]) -> Option<&Constant> {
        self.entries.get(index).or_else(|| self.entries.get(ANY_INDEX))
    }
}

impl Constant {
    /// Reads a constant from `--key ARGUMENT`, or else from the file. The file's value is checked either way.
    pub(super) fn read(written: &Spanned<Value>, argument: &str, keys: &Keys) -> Result<Self, ProfileError> {
        let text = written.get_ref().as_str().ok_or_else(|| ProfileError::at(written, "a key must be in quotes"))?;
        let mut in_file = None;
        if text != GIVEN {
            in_file = Some(parse_bytes(text).map_err(|why| ProfileError::at(written, format!("a key {why}")))?);
        }
        Ok(match read_argument(argument, keys)?.or(in_file) {
            Some(bytes) => Self::Bytes(bytes),
            None => Self::Missing(format!("{}=…", argument.to_ascii_lowercase())),
        })
    }
}

/// Returns the bytes of `--key ARGUMENT`, if the user gave it. Only here may a value name a file: a profile cannot.
pub(super) fn read_argument(argument: &str, keys: &Keys) -> Result<Option<Vec<u8>>, ProfileError> {
    let Some(text) = keys.get(&argument.to_ascii_lowercase()) else { return Ok(None) };
    let bytes = match text.strip_prefix("file:") {
        Some(path) => match files::read_text(Path::new(path)) {
            Ok(content) => parse_bytes(content.trim()),
            Err(error) => Err(format!("has a file that cannot be used: {error:#}")),
        },
        None => parse_bytes(text),
    };
    bytes.map(Some).map_err(|why| ProfileError::in_argument(format!("{argument} {why}")))
}

/// Parses the spelling of a constant. The error completes a sentence whose subject is that constant.
pub(in crate::games::profile) fn parse_bytes(text: &str) -> Result<Vec<u8>, String> {
    let bytes = match text.split_once(':') {
        _ if text.trim_start().starts_with("-----BEGIN ") => Some(text.into()),
        Some(("text", text)) => Some(text.into()),
        Some(("base64", text)) => from_base64(text.as_bytes()).ok(),
        Some(("hex", text)) => user_supplied_keys::parse_hex(text),
        _ => user_supplied_keys::parse_hex(text),
    };
    let bytes = bytes.ok_or("must be hex, text:…, base64:… or PEM")?;
    if bytes.len() > MAX_CONSTANT_BYTES {
        return Err(format!("may have at most {MAX_CONSTANT_BYTES} bytes"));
    }
    Ok(bytes)
}
