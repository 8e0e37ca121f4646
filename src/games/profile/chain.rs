//! A list of layers, from wire bytes to a value and back.

use bytes::Bytes;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::cipher::Aes;
use crate::{
    decode::{
        Fault,
        layers::{Trail, compression, form, from_base64, msgpack, plain, to_base64},
    },
    model::{Json, Layer, Node, Shape, text},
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
        super::file::parsed(from)
    }
}

impl std::str::FromStr for Step {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        text::choose("layer", name, &NAMES)
    }
}

impl Step {
    fn layer(self) -> Layer {
        if let Self::Plain(layer) = self { layer } else { Layer::Zlib }
    }

    fn gives_value(self) -> bool {
        matches!(self.layer(), Layer::Json | Layer::Msgpack | Layer::Form | Layer::List | Layer::Text)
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
        !self.layers().next().is_some_and(|outer| outer.is_opaque() || outer == Layer::Msgpack)
    }

    /// `remarks` gets what is wrong, but does not stand in the way.
    pub(super) fn open(
        &self,
        bytes: &Bytes,
        aes: &Aes,
        trail: &mut Trail,
        remarks: &mut Vec<String>,
    ) -> Result<Json, Fault> {
        let mut bytes = bytes.clone();
        for step in &self.wrappings {
            let layer = step.layer();
            bytes = Bytes::from(match step {
                Step::SizedZlib => inflate_sized(&bytes, remarks)?,
                Step::Plain(Layer::Aes) => {
                    bytes = aes.open(&bytes, trail)?.into();
                    continue;
                }
                Step::Plain(Layer::Base64) => from_base64(&bytes)?,
                Step::Plain(Layer::Hex) => {
                    hex::decode(bytes.trim_ascii()).map_err(|_| Fault::new(layer, "the text is not hex"))?
                }
                Step::Plain(_) => compression::inflate(layer, &bytes)?,
            });
            trail.passed(layer, &bytes);
        }
        let text = || str::from_utf8(&bytes).map_err(|_| Fault::new(self.core, "the bytes are not text"));
        let json = match self.core {
            Layer::Json => return plain::json(bytes, trail),
            Layer::Msgpack => return msgpack::read(&bytes, trail),
            Layer::Form if is_form(text()?) => Json::of(&form::read(&bytes)),
            Layer::Form => return Err(Fault::new(Layer::Form, "the text is not a form")),
            Layer::List => Json::of(&split(text()?)),
            _ => Json::of(text()?),
        };
        trail.passed(self.core, json.as_bytes());
        Ok(json)
    }

    /// `passed` is the layers that the message first went through, which tell how its msgpack was written.
    pub(super) fn seal(&self, value: &Json, aes: &Aes, passed: &[Layer]) -> Result<Vec<u8>, Fault> {
        let core = match self.core {
            Layer::Msgpack => msgpack::write_text(value.node(), msgpack::Style::of(passed)),
            Layer::List => join(value.node(), ",").into_bytes(),
            core => plain::write_text(value, &[core])?,
        };
        self.wrappings.iter().rev().try_fold(core, |bytes, step| match step {
            Step::SizedZlib => {
                Ok([&(bytes.len() as u32).to_be_bytes(), &compression::deflate(Layer::Zlib, &bytes)?[..]].concat())
            }
            Step::Plain(Layer::Aes) => aes.seal(&bytes),
            Step::Plain(Layer::Base64) => Ok(to_base64(&bytes).into_bytes()),
            Step::Plain(Layer::Hex) => Ok(hex::encode(bytes).into_bytes()),
            Step::Plain(layer) => compression::deflate(*layer, &bytes),
        })
    }
}

fn inflate_sized(bytes: &[u8], remarks: &mut Vec<String>) -> Result<Vec<u8>, Fault> {
    let (size, packed) =
        bytes.split_first_chunk().ok_or_else(|| Fault::new(Layer::Zlib, "it has no size before it"))?;
    let (size, plain) = (u32::from_be_bytes(*size), compression::inflate(Layer::Zlib, packed)?);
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

fn join(value: Node, separator: &str) -> String {
    match value.shape() {
        Shape::Array => value.items().map(|part| join(part, "_")).collect::<Vec<_>>().join(separator),
        _ => value.scalar().unwrap_or(value.text().into()).into(),
    }
}
