//! An entry of `signatures`: a signature in a header, a query parameter or a field.

use std::fmt;

use serde::Deserialize;
use toml::Spanned;

use super::{
    expression::{Compiler, Expression, Place, Secrecy},
    toml_reader::ProfileError,
};
use crate::{
    decode::{DecodeError, layers::LayerTrace},
    model::{BodyPath, Dir, Layer, Note},
};

/// An entry of `signatures` as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SignatureSettings {
    header: Option<String>,
    query: Option<String>,
    field: Option<BodyPath>,
    value: Spanned<String>,
    #[serde(default)]
    optional: bool,
}

pub(super) struct Signature {
    pub(super) location: Location,
    pub(super) value: Expression,
    /// Whether a message may come without it.
    pub(super) is_optional: bool,
}

pub(super) enum Location {
    Header(String),
    Query(String),
    Field(BodyPath),
}

impl Signature {
    pub(super) fn new(
        written: &Spanned<SignatureSettings>,
        dir: Dir,
        compiler: &mut Compiler,
    ) -> Result<Self, ProfileError> {
        let settings = written.get_ref();
        let is_token =
            |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b':');
        let location = match (&settings.header, &settings.query, &settings.field) {
            (Some(name), None, None) if is_token(name) => Location::Header(name.clone()),
            (None, Some(name), None) if is_token(name) && dir == Dir::Up => Location::Query(name.clone()),
            (None, None, Some(path)) => Location::Field(path.clone()),
            _ => return Err(ProfileError::at(written, "a signature names one header, field or (in a request) query")),
        };
        let place = Place { has_content: matches!(location, Location::Field(_)), dir, ..Place::ANYWHERE };
        let value = compiler.compile(&settings.value, place, Secrecy::Public)?;
        Ok(Self { location, value, is_optional: settings.optional })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Header(name) => write!(out, "in the header {name}"),
            Self::Query(name) => write!(out, "in the parameter {name}"),
            Self::Field(path) => write!(out, "in the field {path}"),
        }
    }
}

/// Logs whether the signature at `location` is right. `verdict` is an error if that cannot be told.
pub(super) fn report(
    location: &dyn fmt::Display,
    verdict: Result<bool, DecodeError>,
    value: &Expression,
    trace: &mut LayerTrace,
) {
    match verdict {
        Ok(true) => trace.add_remark(format_args!("right signature {location}, from {}", value.origin)),
        Ok(false) => trace.add_note(Note::WrongSignature(format!("the one {location} does not match the message"))),
        Err(error) => trace.add_note(Note::UncheckedSignature(format!("the one {location}: {}", error.why))),
    }
}

/// Returns a signature for a place that holds only text.
pub(super) fn as_text(signature: &[u8]) -> Result<&str, DecodeError> {
    let text = str::from_utf8(signature).ok().filter(|text| !text.contains(char::is_control));
    text.ok_or_else(|| DecodeError::new(Layer::Signature, "its value is not text; put hex(…) or base64(…) around it"))
}
