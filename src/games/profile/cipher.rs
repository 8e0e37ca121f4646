//! A profile's `[aes]` table: the mode, and where the key and the IV come from.

use blake2::{Blake2b512, Digest};
use serde::Deserialize;
use toml::{Spanned, Value};

use super::toml_reader::ProfileError;
use crate::{
    decode::layers::{CipherKeys, KeySource, aes::BLOCK_BYTES, from_base64},
    games::keys::{self, Keys},
};

const KEY_SIZES: [usize; 3] = [16, 24, 32];

/// The value that stands in a stored profile for a key or an IV that the user must give with `--key`.
const GIVEN: &str = "given";

/// The `[aes]` table as written. Values of any type are accepted, so that no error from the parser repeats a key.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AesSettings {
    mode: Option<Spanned<Value>>,
    key: Option<Spanned<Value>>,
    key_size: Option<Spanned<usize>>,
    iv: Option<Spanned<Value>>,
}

/// One direction's AES settings, checked and merged with the user's `--key` arguments.
pub(super) struct AesConfig {
    key: KeySetting,
    /// The length in bytes of a key that is sent with the ciphertext.
    key_len: usize,
    /// `None` in ECB mode.
    iv: Option<KeySetting>,
    /// The `--key` arguments that an error asks for, if the key or the IV is missing.
    key_argument: String,
    iv_argument: String,
}

/// The value of the `key` or `iv` setting.
enum KeySetting {
    Fixed(Vec<u8>),
    Prepended,
    Appended,
    /// An IV that is the key's first block.
    StartOfKey,
    /// The user has not given it.
    Missing,
}

#[derive(PartialEq)]
enum Mode {
    Cbc,
    Ecb,
}

/// An AES setting that is wrong.
pub(super) enum AesConfigError {
    InFile(ProfileError),
    /// The text says what is wrong with a `--key` argument.
    InArgument(String),
}

impl Mode {
    fn parse(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "cbc" => Ok(Self::Cbc),
            "ecb" => Ok(Self::Ecb),
            _ => Err("must be cbc or ecb".into()),
        }
    }
}

impl KeySetting {
    fn parse_key(text: &str) -> Result<Self, String> {
        match Self::parse_keyword(text) {
            Some(Self::StartOfKey) | None => {}
            Some(setting) => return Ok(setting),
        }
        let key = parse_bytes(text)?;
        if !KEY_SIZES.contains(&key.len()) {
            return Err(format!("must have 16, 24 or 32 bytes, and has {}", key.len()));
        }
        Ok(Self::Fixed(key))
    }

    fn parse_iv(text: &str) -> Result<Self, String> {
        if let Some(setting) = Self::parse_keyword(text) {
            return Ok(setting);
        }
        let iv = parse_bytes(text)?;
        if iv.len() != BLOCK_BYTES {
            return Err(format!("must have {BLOCK_BYTES} bytes, and has {}", iv.len()));
        }
        Ok(Self::Fixed(iv))
    }

    /// Parses a value that says where a key or an IV is. Returns `None` for any other, which may be a secret.
    fn parse_keyword(text: &str) -> Option<Self> {
        match text.to_ascii_lowercase().as_str() {
            "prepended" => Some(Self::Prepended),
            "appended" => Some(Self::Appended),
            "key" => Some(Self::StartOfKey),
            GIVEN => Some(Self::Missing),
            _ => None,
        }
    }

    /// `argument` is the `--key` argument to ask for if the value is missing.
    fn to_source<'a>(&'a self, argument: &'a str) -> KeySource<'a> {
        match self {
            Self::Fixed(bytes) => KeySource::Secret(bytes),
            Self::Prepended => KeySource::Prepended,
            Self::Appended => KeySource::Appended,
            Self::StartOfKey => KeySource::StartOfKey,
            Self::Missing => KeySource::Missing(argument),
        }
    }
}

fn parse_bytes(text: &str) -> Result<Vec<u8>, String> {
    let bytes = match text.split_once(':') {
        Some(("text", text)) => Some(text.into()),
        Some(("base64", text)) => from_base64(text.as_bytes()).ok(),
        Some(("hex", text)) => keys::parse_hex(text),
        _ => keys::parse_hex(text),
    };
    bytes.ok_or_else(|| "must be hex, text:…, base64:…, prepended or appended".into())
}

/// Replaces any fixed key and IV in an `aes` table with a keyword, so that the table can be stored.
pub(super) fn remove_keys(aes: &mut toml::Table) {
    for name in ["key", "iv"] {
        if let Some(value) = aes.get_mut(name)
            && value.as_str().and_then(KeySetting::parse_keyword).is_none()
        {
            *value = GIVEN.into();
        }
    }
}

impl AesConfig {
    /// Checks a profile's settings. `--key PROFILE.key`, `PROFILE.iv` and `PROFILE.mode` override them.
    pub(super) fn new(settings: &AesSettings, profile: &str, keys: &Keys) -> Result<Self, AesConfigError> {
        let mode = parse_setting(profile, "mode", &settings.mode, keys, Mode::parse)?;
        let key = parse_setting(profile, "key", &settings.key, keys, KeySetting::parse_key)?;
        let iv = parse_setting(profile, "iv", &settings.iv, keys, KeySetting::parse_iv)?;

        let key = key.unwrap_or(KeySetting::Missing);
        let key_len = key_len(settings, &key).map_err(AesConfigError::InFile)?;
        let iv = match mode {
            Some(Mode::Cbc) => iv.or(Some(KeySetting::Missing)),
            Some(Mode::Ecb) => None,
            None => iv,
        };
        Ok(Self {
            key,
            key_len,
            iv,
            key_argument: format!("{profile}.key=HEX"),
            iv_argument: format!("{profile}.iv=HEX"),
        })
    }

    /// Returns the key and IV for a message's context.
    pub(super) fn keys(&self) -> CipherKeys<'_> {
        CipherKeys {
            key: self.key.to_source(&self.key_argument),
            key_len: self.key_len,
            iv: self.iv.as_ref().map(|iv| iv.to_source(&self.iv_argument)),
            // In hex, since some games expect a key to be text.
            generate: |plaintext| hex::encode(Blake2b512::digest(plaintext)),
        }
    }
}

/// Returns the `key_size` setting, which a key that is sent with the ciphertext must have.
fn key_len(settings: &AesSettings, key: &KeySetting) -> Result<usize, ProfileError> {
    if let Some(size) = &settings.key_size {
        if !KEY_SIZES.contains(size.get_ref()) {
            return Err(ProfileError::at(size, "key_size is in bytes: 16, 24 or 32"));
        }
        return Ok(*size.get_ref());
    }
    if let Some(written_key) = &settings.key
        && matches!(key, KeySetting::Prepended | KeySetting::Appended)
    {
        return Err(ProfileError::at(written_key, "a key that is sent along needs a key_size: 16, 24 or 32"));
    }
    Ok(BLOCK_BYTES)
}

/// Parses one setting: from `--key PROFILE.NAME`, or else from the file. The file's value is checked either way.
/// Returns `None` if neither has it.
fn parse_setting<T>(
    profile: &str,
    name: &str,
    written: &Option<Spanned<Value>>,
    keys: &Keys,
    parse: fn(&str) -> Result<T, String>,
) -> Result<Option<T>, AesConfigError> {
    let mut setting = None;
    if let Some(value) = written {
        let in_file = |why: &str| AesConfigError::InFile(ProfileError::at(value, format!("{name} {why}")));
        let text = value.get_ref().as_str().ok_or_else(|| in_file("must be in quotes"))?;
        setting = Some(parse(text).map_err(|why| in_file(&why))?);
    }
    if let Some(text) = keys.get(&format!("{profile}.{name}")) {
        setting = Some(parse(text).map_err(|why| AesConfigError::InArgument(format!("{profile}.{name} {why}")))?);
    }
    Ok(setting)
}
