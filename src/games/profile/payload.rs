//! Decodes and encodes one direction's payloads: the payload's own layers, and then the layers inside its fields.

use bytes::Bytes;

use super::file::{DirectionSettings, NestedField};
use crate::{
    decode::{
        DecodeError,
        layers::{Chain, LayerTrace, MessageContext, edit_alignment, plain},
    },
    model::{BodyPath, Glob, Json, JsonEditor, JsonRef, JsonType, Layer, limits},
};

/// A profile's settings for one direction, with the context of one message.
#[derive(Clone, Copy)]
pub(super) struct PayloadCodec<'a> {
    pub(super) settings: &'a DirectionSettings,
    pub(super) context: MessageContext<'a>,
}

/// A payload whose own layers decoded.
pub(super) struct DecodedPayload {
    pub(super) body: Json,
    /// The error of the first nested field that did not decode. Such a field stays in the body as it was sent.
    pub(super) field_error: Option<DecodeError>,
    /// The first flaw that did not stop decoding.
    pub(super) warning: Option<String>,
}

/// One of a nested field's values in the original message.
#[derive(Clone, Copy)]
struct OriginalField<'a> {
    sent: JsonRef<'a>,
    decoded: JsonRef<'a>,
}

impl DecodedPayload {
    fn new(body: Json) -> Self {
        Self { body, field_error: None, warning: None }
    }
}

impl PayloadCodec<'_> {
    /// Decodes a payload with the first chain that fits. After an error, `trace` shows the chain that got furthest.
    pub(super) fn decode(self, payload: &Bytes, trace: &mut LayerTrace) -> Result<DecodedPayload, DecodeError> {
        let mut furthest_chain = &self.settings.layers;
        let mut furthest_depth = 0;
        for chain in self.settings.chains() {
            let attempt =
                trace.attempt(|trace| chain.decode(payload, &self.context, trace).map_err(|_| trace.layers.len()));
            let warning = trace.take_warning();
            match attempt {
                Ok(body) => {
                    let mut decoded = DecodedPayload { body, field_error: None, warning };
                    for position in 0..self.settings.fields.len() {
                        self.decode_field(position, &mut decoded, trace);
                    }
                    return Ok(decoded);
                }
                Err(depth) if depth > furthest_depth => {
                    furthest_chain = chain;
                    furthest_depth = depth;
                }
                Err(_) => {}
            }
        }
        // This fails again, and leaves its layers in the trace.
        let failed = furthest_chain.decode(payload, &self.context, trace);
        trace.take_warning();
        failed.map(DecodedPayload::new)
    }

    /// Decodes a payload as [`Self::decode`] does, but also fails if a nested field does not decode.
    pub(super) fn decode_strictly(self, payload: &Bytes, trace: &mut LayerTrace) -> Result<Json, DecodeError> {
        let decoded = self.decode(payload, trace)?;
        match decoded.field_error {
            Some(error) => Err(error),
            None => Ok(decoded.body),
        }
    }

    /// Whether the entry of `fields` at `position` applies to this body. Of several entries for one path, only the
    /// first whose `when` holds does.
    fn field_applies(self, position: usize, body: JsonRef) -> bool {
        let is_met = |(path, wanted): (&BodyPath, &Glob)| {
            path.find_first(body).and_then(JsonRef::scalar_text).is_some_and(|value| wanted.matches(&value))
        };
        let holds = |field: &NestedField| field.when.iter().all(is_met);

        let field = &self.settings.fields[position];
        let earlier = &self.settings.fields[..position];
        holds(field) && !earlier.iter().any(|other| other.path == field.path && holds(other))
    }

    /// Decodes in place every value of the entry of `fields` at `position`, if that entry applies.
    fn decode_field(self, position: usize, decoded: &mut DecodedPayload, trace: &mut LayerTrace) {
        if !self.field_applies(position, decoded.body.node()) {
            return;
        }
        let field = &self.settings.fields[position];
        let body = decoded.body.clone();
        let mut decoded_bytes = 0;

        let new_body = replace_values(&body, field, |sent| {
            // A field that is in each item of a list is listed only once among the layers.
            let trace = if decoded_bytes == 0 { &mut *trace } else { &mut LayerTrace::default() };
            let Some(value) = self.decode_field_value(field, sent, decoded, trace) else { return Ok(None) };

            decoded_bytes += value.as_str().len();
            if decoded_bytes > limits::MAX_INFLATED_BYTES {
                let why = format!("it grows past the limit of {} MiB", limits::MAX_INFLATED_BYTES >> 20);
                return Err(DecodeError::new(Layer::Field, why));
            }
            Ok(Some(value))
        });
        match new_body {
            Ok(body) => decoded.body = body,
            Err(error) => {
                decoded.field_error.get_or_insert(error);
            }
        }
    }

    /// Decodes one value of a nested field. Returns `None` if it must stay as it was sent. Any error or warning goes to
    /// `decoded`.
    fn decode_field_value(
        self,
        field: &NestedField,
        sent: JsonRef,
        decoded: &mut DecodedPayload,
        trace: &mut LayerTrace,
    ) -> Option<Json> {
        let bytes = field_bytes(sent)?;
        let context = self.field_context(sent.json_type());
        let attempt = trace.attempt(|trace| {
            trace.push(Layer::Field, &bytes);
            match field.layers.decode(bytes, &context, trace) {
                Ok(value) if is_decoded_value(field, value.node()) => Ok(value),
                Ok(_) => Err(None),
                Err(error) => Err(Some(error)),
            }
        });
        if let Some(warning) = trace.take_warning() {
            decoded.warning.get_or_insert(warning);
        }

        match attempt {
            Ok(value) => Some(value),
            Err(Some(error)) if !field.optional && decoded.field_error.is_none() => {
                decoded.field_error = Some(DecodeError { why: format!("in {}: {}", field.path, error.why), ..error });
                None
            }
            Err(_) => None,
        }
    }

    /// Encodes `body` in place of the payload `original`, which may be empty.
    pub(super) fn encode(self, body: &Json, original: &Bytes) -> Result<Vec<u8>, DecodeError> {
        let recorded_chain = self.recorded_chain();
        let chain = recorded_chain.unwrap_or(&self.settings.layers);
        // If the sender encoded none of the nested fields, they stay unencoded.
        let had_plain_fields = recorded_chain.is_some() && !self.context.recorded_layers.contains(&Layer::Field);
        if self.settings.fields.is_empty() || had_plain_fields {
            return chain.encode(body, original, &self.context);
        }

        let stages = self.decoding_stages(chain, original);
        let mut encoded = body.clone();
        for (position, field) in self.settings.fields.iter().enumerate().rev() {
            if !self.field_applies(position, body.node()) {
                continue;
            }
            let mut sent = Vec::new();
            let mut decoded = Vec::new();
            // If an edit has changed which entry applies, the original tells nothing about this one.
            if self.field_applies(position, stages[position].node()) {
                sent = field.path.find_all(stages[position].node());
                decoded = field.path.find_all(stages[position + 1].node());
            }
            encoded = self.encode_field(&encoded, field, &sent, &decoded)?;
        }
        chain.encode(&encoded, original, &self.context)
    }

    /// Returns the chain that the record was decoded with, or `None` if it was not decoded with any of them.
    fn recorded_chain(&self) -> Option<&Chain> {
        let mut payload_layers = Vec::new();
        for &layer in self.context.recorded_layers {
            match layer {
                Layer::Field => break,
                Layer::IntegerKeys | Layer::Charset => {}
                _ => payload_layers.push(layer),
            }
        }
        let fitting = self.settings.chains().filter(|chain| payload_layers.ends_with(&Vec::from_iter(chain.layers())));
        fitting.max_by_key(|chain| chain.layers().count())
    }

    /// Returns the original body as it was before each entry of `fields` was decoded, and then after them all.
    fn decoding_stages(self, chain: &Chain, original: &Bytes) -> Vec<Json> {
        let body = chain.decode(original, &self.context, &mut LayerTrace::default());
        let mut decoded = DecodedPayload::new(body.unwrap_or_else(|_| JsonRef::NULL.into()));

        let mut stages = vec![decoded.body.clone()];
        for position in 0..self.settings.fields.len() {
            self.decode_field(position, &mut decoded, &mut LayerTrace::default());
            stages.push(decoded.body.clone());
        }
        stages
    }

    /// Returns `body` with every value of one nested field encoded. `sent` and `decoded` are that field's values in the
    /// original, before and after decoding.
    fn encode_field(
        self,
        body: &Json,
        field: &NestedField,
        sent: &[JsonRef],
        decoded: &[JsonRef],
    ) -> Result<Json, DecodeError> {
        let mut original_positions = edit_alignment::pair_items(decoded, &field.path.find_all(body.node())).into_iter();
        replace_values(body, field, |value| {
            let original = match original_positions.next().flatten() {
                Some(position) if position < sent.len() => {
                    Some(OriginalField { sent: sent[position], decoded: decoded[position] })
                }
                _ => None,
            };
            self.encode_field_value(field, value, original)
        })
    }

    /// Encodes one value of a nested field. Returns `None` if it must stay as it is.
    fn encode_field_value(
        self,
        field: &NestedField,
        value: JsonRef,
        original: Option<OriginalField>,
    ) -> Result<Option<Json>, DecodeError> {
        if !is_decoded_value(field, value) {
            return Ok(None);
        }
        // An array or object that was sent unencoded stays so. A text that did not decode is encoded once it is edited.
        if let Some(OriginalField { sent, decoded }) = original
            && sent == decoded
            && is_decoded_value(field, decoded)
            && (value.is_container() || value == sent)
        {
            return Ok(None);
        }

        let original_bytes = original.and_then(|original| field_bytes(original.sent));
        let is_string = match original {
            Some(original) if original_bytes.is_some() => original.sent.json_type() == JsonType::String,
            _ => field.layers.encodes_to_text(),
        };
        let context = self.field_context(if is_string { JsonType::String } else { JsonType::Object });
        let bytes = field.layers.encode(&value.into(), &original_bytes.unwrap_or_default(), &context)?;

        Ok(Some(match str::from_utf8(&bytes) {
            Ok(text) if is_string => Json::from_serialize(text),
            _ => Json::binary(&bytes),
        }))
    }

    /// Returns the context for a field's value of that type. A string is already UTF-8. Tagged bytes may still declare
    /// a charset of their own.
    fn field_context(&self, json_type: JsonType) -> MessageContext<'_> {
        let content_type = if json_type == JsonType::String { plain::UTF8_TEXT } else { "" };
        MessageContext { content_type, ..self.context }
    }
}

/// Returns the content of a string or of tagged bytes. Returns `None` if it is empty, or for any other value.
fn field_bytes(value: JsonRef) -> Option<Vec<u8>> {
    let bytes = match value.as_str() {
        Some(text) => text.into_owned().into_bytes(),
        None if value.get("$bin").is_some() => Json::untag_binary(&value.value())?,
        None => return None,
    };
    if bytes.is_empty() { None } else { Some(bytes) }
}

/// Whether a value is of a type that the field's layers decode to. Other values are neither decoded nor encoded, so
/// that they come back the same.
fn is_decoded_value(field: &NestedField, value: JsonRef) -> bool {
    match value.json_type() {
        JsonType::String => field.layers.format() == Layer::Text && value.text() != "\"\"",
        JsonType::Object => !value.text().starts_with("{\"$bin\":"),
        json_type => json_type == JsonType::Array,
    }
}

/// Returns the body with each of the field's values replaced by what `replace` returns for it, unless that is `None`.
fn replace_values(
    body: &Json,
    field: &NestedField,
    mut replace: impl FnMut(JsonRef) -> Result<Option<Json>, DecodeError>,
) -> Result<Json, DecodeError> {
    let mut editor = JsonEditor::new(body.node());
    for old in field.path.find_all(body.node()) {
        if let Some(new) = replace(old)? {
            editor.replace(old, &new);
        }
    }
    let Some(edited) = editor.finish() else { return Ok(body.clone()) };
    // The depths of the body and of a new value together may pass the limit, so the result is checked again.
    Json::parse(edited.as_bytes().clone()).map_err(|error| DecodeError::new(Layer::Field, error))
}
