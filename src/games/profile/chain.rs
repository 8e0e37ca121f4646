//! A list of layers, from wire bytes to a value and back.

use bytes::Bytes;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::cipher::Aes;
use crate::{
    decode::{
        DecodeError,
        layers::{LayerTrace, charset, compression, form, from_base64, msgpack, plain, to_base64},
    },
    model::{Json, JsonRef, JsonType, Layer, text},
};

/// As a profile spells them.
const NAMES: [(&str, Step); 14] = [
    ("base64", Step::Plain(Layer::Base64)),
    ("hex", Step::Plain(Layer::Hex)),
    ("gzip", Step::Plain(Layer::Gzip)),
    ("zlib", Step::Plain(Layer::Zlib)),
    ("sized-zlib", Step::SizedZlib),
    ("deflate", Step::Plain(Layer::Deflate)),
    ("brotli", Step::Plain(Layer::Brotli)),
    ("zstd", Step::Plain(Layer::Zstd)),
    ("aes", Step::Plain(Layer::Aes)),
    ("json", Step::Plain(Layer::Json)),
    ("msgpack", Step::Plain(Layer::Msgpack)),
    ("form", Step::Plain(Layer::Form)),
    ("list", Step::Plain(Layer::List)),
    ("text", Step::Plain(Layer::Text)),
];

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Plain(Layer),
    /// The inflated size in four big-endian bytes, then zlib.
    SizedZlib,
}

impl<'de> Deserialize<'de> for Step {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        super::file::deserialize_from_str(from)
    }
}

impl std::str::FromStr for Step {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        text::parse_choice("layer", name, &NAMES)
    }
}

impl Step {
    fn layer(self) -> Layer {
        if let Self::Plain(layer) = self { layer } else { Layer::Zlib }
    }

    fn gives_value(self) -> bool {
        matches!(self.layer(), Layer::Json | Layer::Msgpack | Layer::Form | Layer::List | Layer::Text)
    }

    fn unwrap(
        self,
        bytes: &[u8],
        aes: &Aes,
        trail: &mut LayerTrace,
        remarks: &mut Vec<String>,
    ) -> Result<Bytes, DecodeError> {
        let inner = match self {
            Self::SizedZlib => inflate_sized(bytes, remarks)?,
            Self::Plain(Layer::Aes) => return Ok(aes.open(bytes, trail)?.into()),
            Self::Plain(Layer::Base64) => from_base64(bytes)?,
            Self::Plain(Layer::Hex) => {
                hex::decode(bytes.trim_ascii()).map_err(|_| DecodeError::new(Layer::Hex, "the text is not hex"))?
            }
            Self::Plain(layer) => compression::decompress(layer, bytes)?,
        };
        trail.push(self.layer(), &inner);
        Ok(inner.into())
    }

    /// The inverse of [`Self::unwrap`], in the letter case and padding of `original`.
    fn wrap(self, bytes: &[u8], aes: &Aes, original: &[u8]) -> Result<Vec<u8>, DecodeError> {
        match self {
            Self::SizedZlib => {
                Ok([&(bytes.len() as u32).to_be_bytes(), &compression::compress(Layer::Zlib, bytes)?[..]].concat())
            }
            Self::Plain(Layer::Aes) => aes.seal(bytes),
            Self::Plain(Layer::Base64) => {
                let letters = original.iter().filter(|byte| !byte.is_ascii_whitespace()).count();
                let is_unpadded = letters % 4 != 0 && from_base64(original).is_ok();
                let text = to_base64(bytes);
                Ok(if is_unpadded { text.trim_end_matches('=').into() } else { text.into() })
            }
            Self::Plain(Layer::Hex) if original.iter().any(u8::is_ascii_uppercase) => {
                Ok(hex::encode_upper(bytes).into_bytes())
            }
            Self::Plain(Layer::Hex) => Ok(hex::encode(bytes).into_bytes()),
            Self::Plain(layer) => compression::compress(layer, bytes),
        }
    }

    /// Whether `wrapped` may be kept for content that has not changed. It may not if it holds something else too,
    /// such as a key, since the scrubber has not seen that.
    fn holds_only_content(self, wrapped: &[u8], aes: &Aes) -> bool {
        match self {
            Self::SizedZlib => compression::holds_only_content(Layer::Zlib, wrapped.get(4..).unwrap_or_default()),
            Self::Plain(Layer::Aes) => !aes.sends_key(),
            Self::Plain(Layer::Base64 | Layer::Hex) => true,
            Self::Plain(layer) => compression::holds_only_content(layer, wrapped),
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Vec<Step>")]
pub(super) struct Chain {
    /// Outermost first.
    wrappings: Vec<Step>,
    pub(super) core: Layer,
}

impl TryFrom<Vec<Step>> for Chain {
    type Error = &'static str;

    fn try_from(mut wrappings: Vec<Step>) -> Result<Self, Self::Error> {
        match wrappings.pop() {
            Some(core) if core.gives_value() && !wrappings.iter().any(|step| step.gives_value()) => {
                Ok(Self { wrappings, core: core.layer() })
            }
            _ => Err("layers go from the wire inwards, and the last alone is json, msgpack, form, list or text"),
        }
    }
}

impl Chain {
    pub(super) fn layers(&self) -> impl Iterator<Item = Layer> {
        self.wrappings.iter().map(|step| step.layer()).chain([self.core])
    }

    /// Whether what it makes is text.
    pub(super) fn is_text(&self) -> bool {
        !self.layers().next().is_some_and(|outer| outer.is_incompressible() || outer == Layer::Msgpack)
    }

    /// `remarks` gets what is wrong, but does not stand in the way.
    pub(super) fn open(
        &self,
        bytes: &Bytes,
        context: Context,
        trail: &mut LayerTrace,
        remarks: &mut Vec<String>,
    ) -> Result<Json, DecodeError> {
        let mut bytes = bytes.clone();
        for step in &self.wrappings {
            bytes = step.unwrap(&bytes, context.aes, trail, remarks)?;
        }
        if self.core == Layer::Msgpack {
            return msgpack::decode(&bytes, trail);
        }
        let content_type = self.core_content_type(context);
        let outer_layers = trail.layers.len();
        let decoded = charset::decode(bytes.clone(), content_type, trail);
        let text = || str::from_utf8(&decoded).map_err(|_| DecodeError::new(self.core, "the bytes are not text"));
        let json = match self.core {
            Layer::Json => return plain::decode_json(decoded, trail),
            Layer::Form if is_form(text()?) => {
                trail.truncate(outer_layers);
                return Ok(form::decode(&bytes, content_type, trail));
            }
            Layer::Form => return Err(DecodeError::new(Layer::Form, "the text is not a form")),
            Layer::List => Json::from_serialize(&split(text()?)),
            _ => Json::from_serialize(text()?),
        };
        trail.push(self.core, json.as_bytes());
        Ok(json)
    }

    /// The bytes of `value`, in the place of `original`. `passed` is the layers that the message first went through.
    pub(super) fn seal(
        &self,
        value: &Json,
        context: Context,
        passed: &[Layer],
        original: &Bytes,
    ) -> Result<Vec<u8>, DecodeError> {
        // The original outside each wrapping, and then inside them all. From one that does not open on, it is empty.
        let mut stages = vec![original.clone()];
        for (depth, step) in self.wrappings.iter().enumerate() {
            let inner = step.unwrap(&stages[depth], context.aes, &mut LayerTrace::default(), &mut Vec::new());
            stages.push(inner.unwrap_or_default());
        }
        let old_core = &stages[self.wrappings.len()];
        let content_type = self.core_content_type(context);
        let mut bytes = match self.core {
            Layer::Msgpack => msgpack::rewrite(old_core, value.node(), msgpack::Style::from_layers(passed)),
            Layer::List => {
                plain::rewrite(old_core, content_type, &Json::from_serialize(&join(value.node(), ",")), &[])?
            }
            core => plain::rewrite(old_core, content_type, value, &[core])?,
        };
        for (depth, step) in self.wrappings.iter().enumerate().rev() {
            let outer = &stages[depth];
            let is_unchanged = !bytes.is_empty() && bytes == stages[depth + 1];
            bytes = if is_unchanged && step.holds_only_content(outer, context.aes) {
                outer.to_vec()
            } else {
                step.wrap(&bytes, context.aes, outer)?
            };
        }
        Ok(bytes)
    }

    /// A media type describes the outermost layer alone.
    fn core_content_type<'a>(&self, context: Context<'a>) -> &'a str {
        if self.wrappings.is_empty() { context.content_type } else { "" }
    }
}

/// What a chain needs besides its bytes.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub(super) aes: &'a Aes,
    pub(super) content_type: &'a str,
}

fn inflate_sized(bytes: &[u8], remarks: &mut Vec<String>) -> Result<Vec<u8>, DecodeError> {
    let (size, packed) =
        bytes.split_first_chunk().ok_or_else(|| DecodeError::new(Layer::Zlib, "it has no size before it"))?;
    let (size, plain) = (u32::from_be_bytes(*size), compression::decompress(Layer::Zlib, packed)?);
    if size as usize != plain.len() && remarks.is_empty() {
        remarks.push(format!("the big-endian size before its zlib says {size}, and it inflates to {}", plain.len()));
    }
    Ok(plain)
}

/// Any text would read as a form, so this keeps out what is something else: JSON, markup, base64 and garbage.
fn is_form(text: &str) -> bool {
    let text = text.trim_ascii();
    let Some((name, rest)) = text.split_once('=') else { return false };
    let is_padding = name.len() > 20 && matches!(rest, "" | "=");
    !is_padding && !name.contains(char::is_control) && !name.starts_with(['{', '[', '<'])
}

/// At commas, and where a part is numbers joined by `_`, at those too.
fn split(text: &str) -> Value {
    let is_list = |part: &str| part.contains('_') && part.split('_').all(|item| item.parse::<i64>().is_ok());
    text.split(',').map(|part| if is_list(part) { part.split('_').collect() } else { Value::from(part) }).collect()
}

fn join(value: JsonRef, separator: &str) -> String {
    match value.json_type() {
        JsonType::Array => value.items().map(|part| join(part, "_")).collect::<Vec<_>>().join(separator),
        _ => value.scalar_text().unwrap_or(value.text().into()).into(),
    }
}
