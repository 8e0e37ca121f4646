//! A profile as its author writes it. `docs/profiles.md` describes each setting.

use std::{collections::BTreeMap, fmt, marker::PhantomData, str::FromStr};

use serde::{Deserialize, Deserializer, de};
use toml::Spanned;

use super::{
    chain::Chain,
    cipher::AesSettings,
    path::{FieldPath, Wildcard},
    toml_reader::{self, ProfileError},
};
use crate::{
    model::{Dir, HostPattern, Protocol},
    scrub::Secrets,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ProfileFile {
    pub(super) name: ProfileName,
    #[serde(default)]
    pub(super) hosts: Vec<HostSetting>,
    #[serde(default)]
    pub(super) paths: Vec<Spanned<Wildcard>>,
    /// Fields of which a request has one, and which tell it at any host.
    #[serde(default)]
    pub(super) signs: Vec<FieldPath>,
    #[serde(default)]
    pub(super) heartbeats: Vec<Wildcard>,
    /// Keys whose values differ from run to run, so that `serve` does not match requests by them.
    #[serde(default)]
    pub(super) volatile: Vec<Wildcard>,
    #[serde(default)]
    pub(super) aes: AesSettings,
    pub(super) request: DirectionSettings,
    pub(super) response: DirectionSettings,
    #[serde(default)]
    pub(super) failure: Vec<FailureCondition>,
    #[serde(default)]
    pub(super) secrets: Secrets,
    #[serde(default)]
    pub(super) labels: BTreeMap<FieldPath, String>,
    #[serde(default)]
    pub(super) codes: BTreeMap<FieldPath, BTreeMap<String, String>>,
}

/// One direction.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DirectionSettings {
    pub(super) layers: Chain,
    /// For a payload that `layers` does not open.
    pub(super) or: Option<Chain>,
    /// In place of the profile's.
    pub(super) aes: Option<AesSettings>,
    #[serde(default)]
    pub(super) fields: Vec<NestedField>,
    #[serde(default)]
    pub(super) name: Vec<FieldPath>,
    #[serde(default)]
    pub(super) summary: Vec<FieldPath>,
}

/// A field that holds a further encoding.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NestedField {
    pub(super) path: FieldPath,
    pub(super) layers: Chain,
    #[serde(default)]
    pub(super) when: BTreeMap<FieldPath, Wildcard>,
    /// A value that does not open is no fault.
    #[serde(default)]
    pub(super) optional: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FailureCondition {
    pub(super) field: FieldPath,
    #[serde(default)]
    pub(super) is: Vec<Wildcard>,
    #[serde(default)]
    pub(super) is_not: Vec<Wildcard>,
    /// Only a string counts.
    #[serde(default)]
    pub(super) text: bool,
    pub(super) reason: Option<FieldPath>,
}

/// It names keys and a file too, so it is plain.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct ProfileName(pub(super) Protocol);

impl TryFrom<String> for ProfileName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let protocol = Protocol::named(&name.to_ascii_lowercase());
        if !(1..=64).contains(&name.len())
            || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        {
            Err("a name is made of letters, digits, - and _, such as my-game".into())
        } else if protocol.is_transport() {
            Err(format!("{name} names a transport; give the profile its game's name"))
        } else {
            Ok(Self(protocol))
        }
    }
}

#[derive(Deserialize)]
pub(super) struct HostSetting(#[serde(deserialize_with = "deserialize_from_str")] pub(super) HostPattern);

/// Reads a text within the parser, so that a mistake in a list gets its own line and not the list's.
pub(super) fn deserialize_from_str<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(
    from: D,
) -> Result<T, D::Error> {
    struct Text<T>(PhantomData<T>);

    impl<T: FromStr<Err = String>> de::Visitor<'_> for Text<T> {
        type Value = T;

        fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
            out.write_str("a text in quotes")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }
    }
    from.deserialize_str(Text(PhantomData))
}

impl ProfileFile {
    pub(super) fn parse(text: &str) -> Result<Self, ProfileError> {
        let file: Self = toml_reader::from_toml(text)?;
        match file.paths.iter().find(|path| !path.get_ref().as_str().starts_with(['/', '*'])) {
            Some(path) => Err(ProfileError::at(path, "a path starts with /, such as /api/*")),
            None => Ok(file),
        }
    }

    pub(super) fn direction(&self, dir: Dir) -> &DirectionSettings {
        if dir == Dir::Up { &self.request } else { &self.response }
    }
}
