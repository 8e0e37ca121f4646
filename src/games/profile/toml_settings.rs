//! The settings of a profile's TOML file, as its author writes them. `docs/profiles.md` describes each one.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::{Spanned, Value};

use super::{
    cipher::CipherSettings,
    layer_list::LayerList,
    signature::SignatureSettings,
    tcp::settings::TcpSettings,
    toml_reader::{self, ProfileError, deserialize_from_str},
    value_lookup_table::ValueTable,
};
use crate::{
    model::{BodyPath, Dir, Glob, HostPattern, JsonRef, Protocol},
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
    /// The expression that tells clients apart.
    pub(super) client: Option<Spanned<String>>,
    #[serde(default)]
    pub(super) keys: BTreeMap<String, Spanned<Value>>,
    #[serde(default)]
    pub(super) tables: BTreeMap<String, BTreeMap<String, Spanned<Value>>>,
    #[serde(default)]
    pub(super) values: BTreeMap<String, Spanned<String>>,
    #[serde(default)]
    pub(super) aes: CipherSettings,
    /// The source of the Lua script that `script` layers call.
    pub(super) script: Option<Spanned<String>>,
    /// The frames of a game that uses raw TCP, and no HTTP.
    pub(super) tcp: Option<Spanned<TcpSettings>>,
    pub(super) request: Spanned<DirectionSettings>,
    pub(super) response: Spanned<DirectionSettings>,
    #[serde(default)]
    pub(super) message: Vec<Spanned<MessageSettings>>,
    #[serde(default)]
    pub(super) failure: Vec<Spanned<FailureCondition>>,
    #[serde(default)]
    pub(super) secrets: Secrets,
    #[serde(default)]
    pub(super) labels: BTreeMap<BodyPath, String>,
    #[serde(default)]
    pub(super) codes: BTreeMap<BodyPath, ValueTable<String>>,
}

/// The `[request]` or `[response]` table, or the settings with which a `[[message]]` overrides it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DirectionSettings {
    pub(super) layers: Option<LayerList>,
    /// The layers to try on a payload that `layers` does not decode.
    pub(super) or: Option<LayerList>,
    /// The layers of a request's query, where that is a payload.
    pub(super) query: Option<LayerList>,
    /// Settings that replace the profile's `[aes]` for this direction.
    pub(super) aes: Option<CipherSettings>,
    pub(super) fields: Option<Spanned<Vec<FieldSettings>>>,
    pub(super) signatures: Option<Spanned<Vec<Spanned<SignatureSettings>>>>,
    /// The values to keep for the client's later messages, by name.
    pub(super) remember: Option<BTreeMap<String, Spanned<String>>>,
    #[serde(default)]
    pub(super) name: Vec<BodyPath>,
    #[serde(default)]
    pub(super) summary: Vec<BodyPath>,
}

/// A `[[message]]` table: the settings of the messages that differ from the rest.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MessageSettings {
    #[serde(default)]
    pub(super) paths: Vec<Spanned<Glob>>,
    #[serde(default)]
    pub(super) names: Vec<Glob>,
    pub(super) request: Option<Spanned<DirectionSettings>>,
    pub(super) response: Option<Spanned<DirectionSettings>>,
}

/// An entry of `fields`: a field of the body whose value is itself encoded.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FieldSettings {
    pub(super) path: BodyPath,
    pub(super) layers: LayerList,
    /// The values that the body must have for this entry to apply.
    #[serde(default)]
    pub(super) when: BTreeMap<BodyPath, Glob>,
    /// If set, a value that does not decode is no error.
    #[serde(default)]
    pub(super) optional: bool,
}

/// A `[[failure]]` table: one way in which a response says that the call failed.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FailureCondition {
    /// The field to test. A condition has either this or `header`.
    pub(super) field: Option<BodyPath>,
    pub(super) header: Option<String>,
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

impl ProfileFile {
    pub(super) fn parse(text: &str) -> Result<Self, ProfileError> {
        let file: Self = toml_reader::from_toml(text)?;
        for path in file.paths.iter().chain(file.message.iter().flat_map(|message| &message.get_ref().paths)) {
            let literals = path.get_ref().literals();
            let starts_with_star = literals.len() > 1 && literals[0].is_empty();
            if !starts_with_star && !literals[0].starts_with('/') {
                return Err(ProfileError::at(path, "a path starts with /, such as /api/*"));
            }
        }
        for condition in &file.failure {
            if condition.get_ref().field.is_some() == condition.get_ref().header.is_some() {
                return Err(ProfileError::at(condition, "a [[failure]] names either a `field` or a `header`"));
            }
        }
        Ok(file)
    }

    /// The settings for requests (`Dir::Up`) or for responses.
    pub(super) fn direction(&self, dir: Dir) -> &DirectionSettings {
        if dir == Dir::Up { self.request.get_ref() } else { self.response.get_ref() }
    }

    /// Every entry of a `remember` table.
    pub(super) fn remembered(&self) -> impl Iterator<Item = (&String, &Spanned<String>)> {
        let special = self.message.iter().map(Spanned::get_ref).flat_map(|own| own.request.iter().chain(&own.response));
        let directions = [&self.request, &self.response].into_iter().chain(special);
        directions.flat_map(|settings| settings.get_ref().remember.iter().flatten())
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
    /// Whether any setting is present that applies before a message has its name.
    pub(super) fn changes_decoding(&self) -> bool {
        let has_layers = self.layers.is_some() || self.or.is_some() || self.query.is_some() || self.aes.is_some();
        has_layers || self.fields.is_some() || self.signatures.is_some()
    }
}

impl MessageSettings {
    /// The settings that this table overrides for requests (`Dir::Up`) or for responses.
    pub(super) fn direction(&self, dir: Dir) -> Option<&Spanned<DirectionSettings>> {
        if dir == Dir::Up { self.request.as_ref() } else { self.response.as_ref() }
    }
}
