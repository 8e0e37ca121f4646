//! The settings of a profile's TOML file, as its author writes them. `docs/profiles.md` describes each one.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de::Error};
use toml::Spanned;

use super::{
    cipher::AesSettings,
    toml_reader::{self, ProfileError, deserialize_from_str},
};
use crate::{
    decode::layers::{AnyLayer, Chain},
    model::{BodyPath, Dir, Glob, HostPattern, JsonRef, Layer, Protocol},
    scrub::Secrets,
};

const MAX_NAME_BYTES: usize = 64;

/// The top-level table of a profile.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ProfileFile {
    pub(super) name: ProfileName,
    #[serde(default)]
    pub(super) hosts: Vec<HostSetting>,
    #[serde(default)]
    pub(super) paths: Vec<Spanned<Glob>>,
    /// Fields of which every request has at least one. They identify the game at any host.
    #[serde(default)]
    pub(super) signs: Vec<BodyPath>,
    #[serde(default)]
    pub(super) heartbeats: Vec<Glob>,
    /// Keys whose values differ from run to run, so that `serve` does not match requests by them.
    #[serde(default)]
    pub(super) volatile: Vec<Glob>,
    #[serde(default)]
    pub(super) aes: AesSettings,
    pub(super) request: DirectionSettings,
    pub(super) response: DirectionSettings,
    #[serde(default)]
    pub(super) failure: Vec<FailureCondition>,
    #[serde(default)]
    pub(super) secrets: Secrets,
    #[serde(default)]
    pub(super) labels: BTreeMap<BodyPath, String>,
    #[serde(default)]
    pub(super) codes: BTreeMap<BodyPath, BTreeMap<String, String>>,
}

/// The `[request]` or `[response]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DirectionSettings {
    pub(super) layers: Chain,
    /// The layers to try on a payload that `layers` does not decode.
    pub(super) or: Option<Chain>,
    /// Settings that replace the profile's `[aes]` for this direction.
    pub(super) aes: Option<AesSettings>,
    #[serde(default)]
    pub(super) fields: Vec<NestedField>,
    #[serde(default)]
    pub(super) name: Vec<BodyPath>,
    #[serde(default)]
    pub(super) summary: Vec<BodyPath>,
}

/// An entry of `fields`: a field of the body whose value is itself encoded.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NestedField {
    pub(super) path: BodyPath,
    pub(super) layers: Chain,
    /// The values that the body must have for this entry to apply.
    #[serde(default)]
    pub(super) when: BTreeMap<BodyPath, Glob>,
    /// If set, a value that does not decode is no error.
    #[serde(default)]
    pub(super) optional: bool,
}

/// A `[[failure]]` table: one way in which a response's body says that the call failed.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FailureCondition {
    pub(super) field: BodyPath,
    #[serde(default)]
    pub(super) is: Vec<Glob>,
    #[serde(default)]
    pub(super) is_not: Vec<Glob>,
    /// If set, only a string can mean failure.
    #[serde(default)]
    pub(super) text: bool,
    pub(super) reason: Option<BodyPath>,
}

/// A profile's `name`. It is also used in `--key` arguments and as a file name, so it has only plain characters.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct ProfileName(pub(super) Protocol);

impl TryFrom<String> for ProfileName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        if !is_plain || !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            return Err("a name is made of letters, digits, - and _, such as my-game".into());
        }
        let protocol = Protocol::named(&name.to_ascii_lowercase());
        if protocol.is_transport() {
            return Err(format!("{name} names a transport; give the profile its game's name"));
        }
        Ok(Self(protocol))
    }
}

/// An item of `hosts`.
#[derive(Deserialize)]
pub(super) struct HostSetting(#[serde(deserialize_with = "deserialize_from_str")] pub(super) HostPattern);

impl<'de> Deserialize<'de> for AnyLayer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_from_str(deserializer)
    }
}

impl<'de> Deserialize<'de> for Chain {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<AnyLayer>::deserialize(deserializer)?.try_into().map_err(D::Error::custom)
    }
}

impl ProfileFile {
    pub(super) fn parse(text: &str) -> Result<Self, ProfileError> {
        let file: Self = toml_reader::from_toml(text)?;
        for path in &file.paths {
            let literals = path.get_ref().literals();
            let starts_with_star = literals.len() > 1 && literals[0].is_empty();
            if !starts_with_star && !literals[0].starts_with('/') {
                return Err(ProfileError::at(path, "a path starts with /, such as /api/*"));
            }
        }
        Ok(file)
    }

    /// The settings for requests (`Dir::Up`) or for responses.
    pub(super) fn direction(&self, dir: Dir) -> &DirectionSettings {
        if dir == Dir::Up { &self.request } else { &self.response }
    }

    pub(super) fn host_patterns(&self) -> Vec<HostPattern> {
        self.hosts.iter().map(|host| host.0.clone()).collect()
    }

    /// Whether a decoded body has one of the fields that `signs` lists.
    pub(super) fn has_sign(&self, body: JsonRef) -> bool {
        self.signs.iter().any(|sign| sign.find_first(body).is_some())
    }
}

impl DirectionSettings {
    /// The chains to try on a payload, in order: `layers`, and then any `or`.
    pub(super) fn chains(&self) -> impl Iterator<Item = &Chain> {
        std::iter::once(&self.layers).chain(&self.or)
    }

    /// Whether the payload or any nested field has an `aes` layer.
    pub(super) fn uses_aes(&self) -> bool {
        let field_chains = self.fields.iter().map(|field| &field.layers);
        self.chains().chain(field_chains).flat_map(Chain::layers).any(|layer| layer == Layer::Aes)
    }
}
