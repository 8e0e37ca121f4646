//! A profile as its author writes it. `docs/profiles.md` describes each setting.

use std::{collections::BTreeMap, fmt, marker::PhantomData, str::FromStr};

use serde::{Deserialize, Deserializer, de};
use toml::Spanned;

use super::{
    chain::Chain,
    cipher::AesSettings,
    path::{FieldPath, Wildcard},
};
use crate::{
    decode::Secrets,
    model::{Dir, HostPattern, Protocol, text},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    pub(super) name: Name,
    #[serde(default)]
    pub(super) hosts: Vec<Host>,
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
    pub(super) request: Side,
    pub(super) response: Side,
    #[serde(default)]
    pub(super) failure: Vec<Failure>,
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
pub(super) struct Side {
    pub(super) layers: Chain,
    /// For a payload that `layers` does not open.
    pub(super) or: Option<Chain>,
    /// In place of the profile's.
    pub(super) aes: Option<AesSettings>,
    #[serde(default)]
    pub(super) fields: Vec<Field>,
    #[serde(default)]
    pub(super) name: Vec<FieldPath>,
    #[serde(default)]
    pub(super) summary: Vec<FieldPath>,
}

/// A field that holds a further encoding.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Field {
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
pub(super) struct Failure {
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
pub(super) struct Name(pub(super) Protocol);

impl TryFrom<String> for Name {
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
pub(super) struct Host(#[serde(deserialize_with = "parsed")] pub(super) HostPattern);

/// Reads a text within the parser, so that a mistake in a list gets its own line and not the list's.
pub(super) fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(from: D) -> Result<T, D::Error> {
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

/// What is wrong, and at which byte of the file.
pub(super) struct Mistake {
    pub(super) at: usize,
    pub(super) what: String,
}

impl Mistake {
    pub(super) fn at<T>(place: &Spanned<T>, what: impl Into<String>) -> Self {
        Self { at: place.span().start, what: what.into() }
    }
}

impl File {
    pub(super) fn parse(text: &str) -> Result<Self, Mistake> {
        // The parser's full message would quote the line, which may hold a key.
        let file: Self = toml::from_str(text).map_err(|error: toml::de::Error| Mistake {
            at: error.span().map_or(0, |span| span.start),
            what: with_hint(error.message()),
        })?;
        match file.paths.iter().find(|path| !path.get_ref().as_str().starts_with(['/', '*'])) {
            Some(path) => Err(Mistake::at(path, "a path starts with /, such as /api/*")),
            None => Ok(file),
        }
    }

    pub(super) fn side(&self, dir: Dir) -> &Side {
        if dir == Dir::Up { &self.request } else { &self.response }
    }
}

/// Puts serde's words into a profile's.
fn with_hint(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some(wrong) if message.starts_with("unknown field") => {
            let known: Vec<&str> = quoted.collect();
            match text::nearest(wrong, known.iter().copied()) {
                Some(nearest) => format!("there is no setting {wrong:?}; did you mean {nearest}?"),
                None => format!("there is no such setting here; there are {}", known.join(", ")),
            }
        }
        Some(missing) if message.starts_with("missing field") => format!("`{missing}` is missing"),
        _ if message.ends_with("expected a sequence") => "a list belongs here, such as [\"a\", \"b\"]".into(),
        _ if message.starts_with("invalid type") => {
            let wanted = message.rsplit("expected ").next().unwrap_or_default();
            format!(
                "{} belongs here",
                if wanted.starts_with("struct") || wanted == "a map" { "a table" } else { wanted }
            )
        }
        _ => message.into(),
    }
}
