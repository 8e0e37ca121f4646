//! The signature layer: a signature that sits before or after the bytes that it signs, or at the end of their array.

use std::ops::Range;

use memchr::memmem;

use super::{expression::Expression, signature};
use crate::{
    decode::{
        DecodeError,
        layers::{Buffer, ByteLayer, LayerTrace, MessageContext},
    },
    model::{Json, Layer},
};

/// Decoding removes the signature and checks it. A wrong one is a note, and no error.
pub(super) struct SignatureLayer {
    pub(super) position: Position,
    pub(super) value: Expression,
}

pub(super) enum Position {
    Prefix(Boundary),
    Suffix(Boundary),
    /// The last item of a JSON array. Its content is all between the `[` and the comma before it.
    Array,
}

/// How a signature is told from its content.
pub(super) enum Boundary {
    Separator(String),
    /// The signature has this many bytes.
    Size(usize),
}

/// Where a signature and its content are within a payload.
struct Layout {
    signature: Range<usize>,
    content: Range<usize>,
}

impl Position {
    fn locate(&self, bytes: &[u8]) -> Option<Layout> {
        let end = bytes.len();
        Some(match self {
            Self::Prefix(Boundary::Separator(separator)) => {
                let at = memmem::find(bytes, separator.as_bytes())?;
                Layout { signature: 0..at, content: at + separator.len()..end }
            }
            Self::Suffix(Boundary::Separator(separator)) => {
                let at = memmem::rfind(bytes, separator.as_bytes())?;
                Layout { signature: at + separator.len()..end, content: 0..at }
            }
            Self::Prefix(Boundary::Size(size)) if *size > end => return None,
            Self::Prefix(Boundary::Size(size)) => Layout { signature: 0..*size, content: *size..end },
            Self::Suffix(Boundary::Size(size)) => {
                let at = end.checked_sub(*size)?;
                Layout { signature: at..end, content: 0..at }
            }
            Self::Array => {
                let open = end - bytes.trim_ascii_start().strip_prefix(b"[")?.len();
                let signature_end = bytes.trim_ascii_end().strip_suffix(b"]")?.trim_ascii_end().len();
                let signature_start = memchr::memrchr(b'"', bytes[..signature_end].strip_suffix(b"\"")?)?;
                let comma = bytes[..signature_start].trim_ascii_end().strip_suffix(b",")?.len();
                Layout { signature: signature_start..signature_end, content: open..comma }
            }
        })
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Prefix(_) => "in front",
            Self::Suffix(_) => "at the end",
            Self::Array => "at the end of the array",
        }
    }
}

impl ByteLayer for SignatureLayer {
    fn id(&self) -> Layer {
        Layer::Signature
    }

    fn decode<'a>(
        &self,
        signed: Buffer<'a>,
        context: &MessageContext,
        trace: &mut LayerTrace,
    ) -> Result<Buffer<'a>, DecodeError> {
        let absent = || error(format!("there is none {}", self.position.name()));
        let layout = self.position.locate(&signed).ok_or_else(absent)?;
        let content = &signed[layout.content];
        let found = &signed[layout.signature];

        let (inner, verdict) = if let Position::Array = self.position {
            let found: String = serde_json::from_slice(found).map_err(|_| absent())?;
            ([b"[", content, b"]"].concat(), self.value.verifies(context.values, content, found.as_bytes()))
        } else {
            (content.to_vec(), self.value.verifies(context.values, content, found))
        };
        trace.push(Layer::Signature, &inner);
        signature::report(&self.position.name(), verdict, &self.value, trace);
        Ok(inner.into())
    }

    fn encode(&self, inner: &[u8], original: &[u8], context: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        let (boundary, is_prefix) = match &self.position {
            Position::Prefix(boundary) => (boundary, true),
            Position::Suffix(boundary) => (boundary, false),
            Position::Array => return self.encode_array(inner, original, context),
        };
        let signature = self.value.sign(context.values, inner)?;
        let separator = match boundary {
            Boundary::Separator(separator) => separator.as_bytes(),
            Boundary::Size(size) if *size == signature.len() => &[],
            Boundary::Size(size) => {
                return Err(error(format!("its size is {size}, and its value has {}", signature.len())));
            }
        };
        Ok(if is_prefix { [&signature, separator, inner].concat() } else { [inner, separator, &signature].concat() })
    }

    fn can_reuse(&self, _: &[u8], _: &MessageContext) -> bool {
        false
    }
}

impl SignatureLayer {
    fn encode_array(&self, array: &[u8], original: &[u8], context: &MessageContext) -> Result<Vec<u8>, DecodeError> {
        let content = array.trim_ascii().strip_prefix(b"[").and_then(|rest| rest.strip_suffix(b"]"));
        let content = content.filter(|content| !content.trim_ascii().is_empty());
        let content = content.ok_or_else(|| error("the body must be an array with at least one item"))?;
        let signature = self.value.sign(context.values, content)?;
        let signature = Json::from_serialize(signature::as_text(&signature)?);

        let (start, comma, end): (&[u8], &[u8], &[u8]) = match self.position.locate(original) {
            Some(Layout { signature, content }) => {
                (&original[..content.start], &original[content.end..signature.start], &original[signature.end..])
            }
            None => (b"[", b",", b"]"),
        };
        Ok([start, content, comma, signature.as_bytes(), end].concat())
    }
}

fn error(why: impl ToString) -> DecodeError {
    DecodeError::new(Layer::Signature, why)
}
