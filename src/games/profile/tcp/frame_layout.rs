//! Takes a plain frame apart into its header's fields and its payload, and puts it together again.
//!
//! If the header or the prefix has any field besides its length, the body is an object of those fields and `payload`.
//! Otherwise the body is the payload's own value.

use toml::Spanned;

use super::settings::{FieldList, TcpSettings};
use crate::{
    decode::{DecodeError, FrameBoundary, HeaderLayout},
    games::profile::toml_reader::ProfileError,
    model::{Json, JsonRef, Layer},
};

/// The key of a body that holds the payload's value, beside the header's fields.
const PAYLOAD: &str = "payload";

const MAX_DELIMITER_BYTES: usize = 64;

/// What surrounds the payloads of one direction.
pub(in crate::games::profile) struct FrameLayout {
    pub boundary: FrameBoundary,
    prefix: HeaderLayout,
    /// Whether a body has fields beside the payload.
    has_fields: bool,
}

/// The parts of a plain frame.
#[derive(Default)]
pub(in crate::games::profile) struct FrameParts<'a> {
    fields: Vec<(&'a str, Json)>,
    pub payload: &'a [u8],
}

impl FrameLayout {
    /// Builds one direction's layout from its `own` table, and from `shared` where that says nothing.
    pub(super) fn new(own: &Spanned<TcpSettings>, shared: &TcpSettings) -> Result<Self, ProfileError> {
        let settings = own.get_ref();
        let cutting = if settings.header.is_some() || settings.delimiter.is_some() { settings } else { shared };
        let adjust = settings.adjust.as_ref().or(cutting.adjust.as_ref());
        let boundary = match (&cutting.header, &cutting.delimiter, adjust) {
            (Some(fields), None, _) => {
                let header = header_layout(fields, adjust.map_or(0, |adjust| *adjust.get_ref()))?;
                if !header.has_length() {
                    return Err(ProfileError::at(fields, "a header needs a length, such as \"length:u32le\""));
                }
                FrameBoundary::Header(header)
            }
            (None, Some(delimiter), None) => FrameBoundary::Delimiter(parse_delimiter(delimiter)?),
            (None, Some(_), Some(adjust)) => {
                return Err(ProfileError::at(adjust, "only a header's length is adjusted"));
            }
            _ => return Err(ProfileError::at(own, "frames need either a `header` or a `delimiter`")),
        };

        let written_prefix = settings.prefix.as_ref().or(shared.prefix.as_ref());
        let prefix = written_prefix.map(|fields| header_layout(fields, 0)).transpose()?.unwrap_or_default();
        let mut names = vec![PAYLOAD];
        for name in header_of(&boundary).into_iter().chain([&prefix]).flat_map(HeaderLayout::shown_names) {
            if names.contains(&name) {
                return Err(ProfileError::at(own, format!("a frame's body would have {name} twice")));
            }
            names.push(name);
        }
        Ok(Self { has_fields: names.len() > 1, boundary, prefix })
    }

    pub(crate) fn split<'a>(&'a self, frame: &'a [u8]) -> Result<FrameParts<'a>, DecodeError> {
        let (header, content) = self.boundary.split(frame)?;
        let (prefix, payload) = self.prefix.split(content)?;
        let mut fields = Vec::new();
        if let Some(layout) = header_of(&self.boundary) {
            fields = layout.read_values(header)?;
        }
        fields.extend(self.prefix.read_values(prefix)?);
        Ok(FrameParts { fields, payload })
    }

    /// Returns the payload's value within a body.
    pub(crate) fn payload_of(&self, body: &Json) -> Result<Json, DecodeError> {
        if !self.has_fields {
            return Ok(body.clone());
        }
        let payload = body.node().get(PAYLOAD).map(Json::from);
        payload.ok_or_else(|| DecodeError::new(Layer::Frame, "the body must keep its payload"))
    }

    /// Builds a plain frame from an encoded payload and the fields of `body`.
    pub(crate) fn join(&self, body: JsonRef, payload: &[u8]) -> Result<Vec<u8>, DecodeError> {
        let content = self.prefix.frame_from_values(body, payload)?;
        match header_of(&self.boundary) {
            Some(header) => Ok(header.frame_from_values(body, &content)?),
            None => self.boundary.join(&[], &content),
        }
    }
}

impl FrameParts<'_> {
    /// Returns the body of the frame, given its payload's value.
    pub(crate) fn into_body(mut self, payload: Json) -> Result<Json, DecodeError> {
        if self.fields.is_empty() {
            return Ok(payload);
        }
        self.fields.push((PAYLOAD, payload));
        // One level more may pass the limit on nesting.
        Json::parse(Json::object(self.fields).as_bytes().clone()).map_err(|error| DecodeError::new(Layer::Frame, error))
    }
}

fn header_of(boundary: &FrameBoundary) -> Option<&HeaderLayout> {
    if let FrameBoundary::Header(header) = boundary { Some(header) } else { None }
}

fn header_layout(written: &FieldList, adjustment: i64) -> Result<HeaderLayout, ProfileError> {
    let fields = written.get_ref().iter().map(|field| field.0.clone()).collect();
    HeaderLayout::new(fields, adjustment).map_err(|why| ProfileError::at(written, why))
}

/// Reads a delimiter, which is text unless it starts with `hex:`.
fn parse_delimiter(written: &Spanned<String>) -> Result<Vec<u8>, ProfileError> {
    let text = written.get_ref();
    let bytes = text.strip_prefix("hex:").map_or(Ok(text.clone().into()), hex::decode);
    bytes.ok().filter(|bytes| (1..=MAX_DELIMITER_BYTES).contains(&bytes.len())).ok_or_else(|| {
        ProfileError::at(
            written,
            format!("a delimiter is 1 to {MAX_DELIMITER_BYTES} bytes, such as \"\\n\" or \"hex:00\""),
        )
    })
}
