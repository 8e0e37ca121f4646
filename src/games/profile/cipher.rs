//! AES as games use it: with a fixed key and IV, or with either sent along before or after the ciphertext.

use blake2::{Blake2b512, Digest};
use serde::Deserialize;
use toml::{Spanned, Value};

use super::toml_reader::ProfileError;
use crate::{
    decode::{
        DecodeError,
        layers::{
            LayerTrace,
            aes::{self, BLOCK_BYTES, Iv},
            from_base64,
        },
    },
    games::{Keys, keys},
    model::Layer,
};

const KEY_SIZES: [usize; 3] = [16, 24, 32];

/// Values of any type are taken, so that no error of the parser's repeats a key.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AesSettings {
    mode: Option<Spanned<Value>>,
    key: Option<Spanned<Value>>,
    key_size: Option<Spanned<usize>>,
    iv: Option<Spanned<Value>>,
}

pub(super) struct Aes {
    profile: String,
    key: Source,
    key_size: usize,
    /// `None` is ECB.
    iv: Option<Source>,
}

#[derive(Clone, PartialEq)]
enum Source {
    Fixed(Vec<u8>),
    Prepended,
    Appended,
    /// An IV that is the key's first block.
    Key,
    /// The user has yet to give it.
    Wanting,
}

/// A setting that is wrong in the file, or in a `--key`.
pub(super) enum Refusal {
    File(ProfileError),
    Key(String),
}

impl Source {
    fn parse(text: &str, sizes: &[usize]) -> Result<Self, String> {
        let bytes = match (text.to_ascii_lowercase().as_str(), text.split_once(':')) {
            ("prepended", _) => return Ok(Self::Prepended),
            ("appended", _) => return Ok(Self::Appended),
            ("key", _) if sizes == [BLOCK_BYTES] => return Ok(Self::Key),
            ("given", _) => return Ok(Self::Wanting),
            (_, Some(("text", text))) => Some(text.into()),
            (_, Some(("base64", text))) => from_base64(text.as_bytes()).ok(),
            (_, Some(("hex", text))) => keys::parse_hex(text),
            _ => keys::parse_hex(text),
        };
        let bytes: Vec<u8> = bytes.ok_or("must be hex, text:…, base64:…, prepended or appended")?;
        match sizes {
            _ if sizes.contains(&bytes.len()) => Ok(Self::Fixed(bytes)),
            [size] => Err(format!("must have {size} bytes, and has {}", bytes.len())),
            _ => Err(format!("must have 16, 24 or 32 bytes, and has {}", bytes.len())),
        }
    }

    /// Whether this value of a `key` or `iv` says where one is, and is not one itself.
    fn is_place(text: &str) -> bool {
        ["prepended", "appended", "key", "given"].iter().any(|place| place.eq_ignore_ascii_case(text))
    }
}

/// Takes the fixed key and IV out of an `aes` table.
pub(super) fn forget_keys(aes: &mut toml::Table) {
    for (_, value) in aes.iter_mut().filter(|(name, _)| matches!(name.as_str(), "key" | "iv")) {
        if !value.as_str().is_some_and(Source::is_place) {
            *value = "given".into();
        }
    }
}

impl Aes {
    /// `--key PROFILE.key`, `.iv` and `.mode` override the file.
    pub(super) fn new(settings: &AesSettings, profile: &str, keys: &Keys) -> Result<Self, Refusal> {
        let is_cbc = setting(profile, "mode", &settings.mode, keys, |text| match text.to_ascii_lowercase().as_str() {
            "cbc" => Ok(true),
            "ecb" => Ok(false),
            _ => Err("must be cbc or ecb".into()),
        })?;
        let key = setting(profile, "key", &settings.key, keys, |text| Source::parse(text, &KEY_SIZES))?;
        let iv = setting(profile, "iv", &settings.iv, keys, |text| Source::parse(text, &[BLOCK_BYTES]))?;
        let key_size = match (&settings.key_size, &settings.key, &key) {
            (Some(size), ..) if KEY_SIZES.contains(size.get_ref()) => *size.get_ref(),
            (Some(size), ..) => {
                return Err(Refusal::File(ProfileError::at(size, "key_size is in bytes: 16, 24 or 32")));
            }
            (None, Some(key), Some(Source::Prepended | Source::Appended)) => {
                return Err(Refusal::File(ProfileError::at(
                    key,
                    "a key that is sent along needs a key_size: 16, 24 or 32",
                )));
            }
            _ => BLOCK_BYTES,
        };
        let iv = is_cbc.unwrap_or(iv.is_some()).then(|| iv.unwrap_or(Source::Wanting));
        Ok(Self { profile: profile.into(), key: key.unwrap_or(Source::Wanting), key_size, iv })
    }

    pub(super) fn open(&self, mut bytes: &[u8], trail: &mut LayerTrace) -> Result<Vec<u8>, DecodeError> {
        // Where both are on one side, the key comes first.
        let mut sent = [None, None];
        let parts = [(Some(&self.key), self.key_size), (self.iv.as_ref(), BLOCK_BYTES)];
        for (part, side) in
            [(0, Source::Prepended), (1, Source::Prepended), (1, Source::Appended), (0, Source::Appended)]
        {
            let (source, size) = parts[part];
            if source == Some(&side) {
                let taken = match side {
                    Source::Prepended => bytes.split_off(..size),
                    _ => bytes.len().checked_sub(size).and_then(|start| bytes.split_off(start..)),
                };
                sent[part] =
                    Some(taken.ok_or_else(|| DecodeError::new(Layer::Aes, "it is too short to hold its key and IV"))?);
            }
        }
        let (key, iv) = self.resolve(sent.map(Option::unwrap_or_default))?;
        let plain = aes::decrypt(bytes, key, iv.as_ref())?;
        // Only what the traffic itself gives away is shown.
        let details: Vec<_> =
            ["key", "IV"].into_iter().zip(sent).filter_map(|(name, sent)| Some((name, sent?))).collect();
        trail.push_with_details(Layer::Aes, &plain, &details);
        Ok(plain)
    }

    /// Whether the key travels with each ciphertext.
    pub(super) fn sends_key(&self) -> bool {
        matches!(self.key, Source::Prepended | Source::Appended)
    }

    pub(super) fn seal(&self, plain: &[u8]) -> Result<Vec<u8>, DecodeError> {
        // Made from the message, so that an export is the same each time; and in hex, as some games expect text.
        let made = hex::encode(Blake2b512::digest(plain));
        let sent = [&made.as_bytes()[..self.key_size], &made.as_bytes()[32..][..BLOCK_BYTES]];
        let (key, iv) = self.resolve(sent)?;
        let on = |side: Source| {
            let parts = [Some(&self.key), self.iv.as_ref()].into_iter().zip(sent);
            parts
                .filter(|(source, _)| *source == Some(&side))
                .flat_map(|(_, bytes)| bytes)
                .copied()
                .collect::<Vec<u8>>()
        };
        Ok([on(Source::Prepended), aes::encrypt(plain, key, iv.as_ref())?, on(Source::Appended)].concat())
    }

    /// The key and IV, given those that travel with the message.
    fn resolve<'a>(&'a self, [sent_key, sent_iv]: [&'a [u8]; 2]) -> Result<(&'a [u8], Option<Iv>), DecodeError> {
        let wanting = |what| DecodeError::missing_key(Layer::Aes, &format!("{}.{what}=HEX", self.profile));
        let key = match &self.key {
            Source::Fixed(key) => key,
            Source::Wanting => return Err(wanting("key")),
            _ => sent_key,
        };
        let iv = match &self.iv {
            None => return Ok((key, None)),
            Some(Source::Fixed(iv)) => iv,
            Some(Source::Key) => key,
            Some(Source::Wanting) => return Err(wanting("iv")),
            Some(_) => sent_iv,
        };
        Ok((key, iv.first_chunk().copied()))
    }
}

fn setting<T>(
    profile: &str,
    name: &str,
    written: &Option<Spanned<Value>>,
    keys: &Keys,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>, Refusal> {
    let read = |value: &Spanned<Value>| {
        let parsed = value.get_ref().as_str().ok_or_else(|| "must be in quotes".into()).and_then(&parse);
        parsed.map_err(|why| Refusal::File(ProfileError::at(value, format!("{name} {why}"))))
    };
    let written = written.as_ref().map(read).transpose()?;
    match keys.get(&format!("{profile}.{name}")) {
        Some(given) => parse(given).map(Some).map_err(|why| Refusal::Key(format!("{profile}.{name} {why}"))),
        None => Ok(written),
    }
}
