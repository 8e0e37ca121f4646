//! The inputs of expressions: the places in the traffic that their values come from.

use std::{borrow::Cow, fmt, sync::Arc};

use super::{
    functions::Function,
    rsa_key::{RsaKey, RsaPadding},
};
use crate::{
    decode::layers::{from_base64, to_base64},
    model::BodyPath,
};

/// An input's position among those of its profile.
pub(in crate::games::profile) type InputId = usize;

/// One value that the traffic supplies.
///
/// Its cuts and encodings are part of the input, and not of the expression around it, so that an export can put a
/// stand-in back in the same form.
#[derive(Clone)]
pub(in crate::games::profile) struct Input {
    /// The name under which a record stores the value, if it is from another message.
    pub name: String,
    pub source: Source,
    /// Whether the source is in the request that the message answers, or that opened its WebSocket.
    pub is_of_request: bool,
    /// The cuts that select a part of the source, each with its second argument.
    cuts: Vec<(Function, String)>,
    /// The encodings to remove from that part, outermost first.
    encodings: Vec<Encoding>,
}

#[derive(Clone)]
pub(in crate::games::profile) enum Source {
    Field(BodyPath),
    Header(String),
    Query(String),
    Cookie(String),
    Path,
    /// The URL's path and query.
    Target,
    Method,
    /// The payload as it was sent.
    Body,
    /// The serialized value within the byte layers of the payload, or of one field.
    Plaintext(Option<BodyPath>),
    /// A value that an earlier message of the client gave. If none did, `--key` may have.
    Remembered {
        name: String,
        given: Option<Vec<u8>>,
    },
}

#[derive(Clone)]
pub(super) enum Encoding {
    Base64,
    Hex,
    /// The number tells the profile's RSA keys apart.
    Rsa(Arc<RsaKey>, usize, RsaPadding),
}

impl Input {
    pub(super) fn new(source: Source, is_of_request: bool) -> Self {
        let prefix = if is_of_request { "request." } else { "" };
        let name = format!("{prefix}{}", source.to_string().replace(' ', "."));
        Self { name, source, is_of_request, cuts: Vec::new(), encodings: Vec::new() }
    }

    /// Returns the input that is the result of `function` on this one, if that can be an input. `argument` is the
    /// function's second argument.
    pub(super) fn through(&self, function: Function, argument: &str) -> Option<Self> {
        let is_in_url = matches!(self.source, Source::Path | Source::Target);
        let step = match function {
            Function::Unbase64 => return self.with_encoding(Encoding::Base64),
            Function::Unhex => return self.with_encoding(Encoding::Hex),
            Function::Before if !argument.is_empty() => format!("/before({argument})"),
            Function::After if !argument.is_empty() => format!("/after({argument})"),
            // A whole field or header can have a stand-in, which is as long as the value. A whole path cannot.
            Function::Slice(start, end) if is_in_url => format!("/{}..{}", start.unwrap_or(0), end.unwrap_or(0)),
            _ => return None,
        };
        if !self.is_text_of_message() || self.is_encoded() {
            return None;
        }
        let mut cut = self.clone();
        cut.name += &step;
        cut.cuts.push((function, argument.into()));
        Some(cut)
    }

    /// Returns this input with one more encoding removed, if that can be an input.
    pub(super) fn with_encoding(&self, encoding: Encoding) -> Option<Self> {
        if !self.is_text_of_message() {
            return None;
        }
        let mut decoded = self.clone();
        match &encoding {
            Encoding::Base64 => decoded.name += "/base64",
            Encoding::Hex => decoded.name += "/hex",
            Encoding::Rsa(_, number, padding) => decoded.name += &format!("/rsa{number}{padding:?}"),
        }
        decoded.encodings.push(encoding);
        Some(decoded)
    }

    /// Whether the source is a text in a message's head or body, where a stand-in can take its place.
    fn is_text_of_message(&self) -> bool {
        !matches!(self.source, Source::Method | Source::Body | Source::Plaintext(_) | Source::Remembered { .. })
    }

    /// Whether the input is only a part of its source.
    pub(in crate::games::profile) fn is_cut(&self) -> bool {
        !self.cuts.is_empty()
    }

    pub(in crate::games::profile) fn is_encoded(&self) -> bool {
        !self.encodings.is_empty()
    }

    /// Returns the part of a source's bytes that is this input, or `None` if they lack it.
    pub(in crate::games::profile) fn cut<'a>(&self, mut bytes: Cow<'a, [u8]>) -> Option<Cow<'a, [u8]>> {
        for (function, argument) in &self.cuts {
            bytes = function.apply(&[bytes, argument.as_bytes().into()]).ok()?.into();
        }
        Some(bytes)
    }

    /// Removes the input's encodings from the result of [`Self::cut`].
    pub(in crate::games::profile) fn decode<'a>(&self, mut bytes: Cow<'a, [u8]>) -> Result<Cow<'a, [u8]>, String> {
        for encoding in &self.encodings {
            let decoded = match encoding {
                Encoding::Base64 => from_base64(&bytes).map_err(|_| "it is not base64".into()),
                Encoding::Hex => hex::decode(&bytes).map_err(|_| "it is not hex".into()),
                Encoding::Rsa(key, _, padding) => key.decrypt(*padding, &bytes),
            };
            bytes = decoded.map_err(|why| format!("{self}: {why}"))?.into();
        }
        Ok(bytes)
    }

    /// The inverse of [`Self::decode`], for the stand-in of a secret.
    pub(in crate::games::profile) fn encode_stand_in(&self, mut bytes: Vec<u8>) -> Option<Vec<u8>> {
        for encoding in self.encodings.iter().rev() {
            bytes = match encoding {
                Encoding::Base64 => to_base64(&bytes).into_bytes(),
                Encoding::Hex => hex::encode(bytes).into_bytes(),
                Encoding::Rsa(key, _, padding) => key.encrypt_stand_in(*padding, &bytes)?,
            };
        }
        Some(bytes)
    }
}

impl fmt::Display for Input {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.source {
            Source::Remembered { name, .. } => write!(out, "{name}, remembered from an earlier message"),
            source if self.is_of_request => write!(out, "the request's {source}"),
            source => write!(out, "the {source}"),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Field(path) => write!(out, "field {path}"),
            Self::Header(name) => write!(out, "header {name}"),
            Self::Query(name) => write!(out, "parameter {name}"),
            Self::Cookie(name) => write!(out, "cookie {name}"),
            Self::Path => out.write_str("path"),
            Self::Target => out.write_str("target"),
            Self::Method => out.write_str("method"),
            Self::Body => out.write_str("body"),
            Self::Plaintext(None) => out.write_str("plaintext"),
            Self::Plaintext(Some(path)) => write!(out, "plaintext of {path}"),
            Self::Remembered { name, .. } => out.write_str(name),
        }
    }
}
