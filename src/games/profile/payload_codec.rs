//! Decodes and encodes one payload: its own layers, and then the layers inside its fields.

use bytes::Bytes;

use super::{
    compiled_message_layout::{Envelope, NestedField},
    expression_input_values::{MessageView, SentPayload},
    tcp::frame_layout::{FrameLayout, FrameParts},
};
use crate::{
    decode::{
        DecodeError,
        layers::{Buffer, Chain, LayerTrace, MessageContext, edit_alignment, plain},
    },
    model::{BodyPath, Glob, Json, JsonEditor, JsonRef, JsonType, Layer, limits},
};

/// The settings for one payload, with the context of its message.
#[derive(Clone, Copy)]
pub(super) struct PayloadCodec<'a> {
    pub(super) envelope: &'a Envelope,
    /// The chains to try, in order.
    pub(super) chains: &'a [Chain],
    pub(super) view: MessageView<'a>,
    pub(super) content_type: &'a str,
    /// For encoding: the layers that the payload went through when it was decoded.
    pub(super) recorded_layers: &'a [Layer],
}

/// A payload whose own layers decoded.
pub(super) struct DecodedPayload {
    pub(super) body: Json,
    /// The error of the first nested field that did not decode. Such a field stays in the body as it was sent.
    pub(super) field_error: Option<DecodeError>,
    /// The first flaw that did not stop decoding.
    pub(super) warning: Option<String>,
    /// The exact bytes, which are kept only if the envelope has signatures.
    pub(super) sent: Option<SentPayload>,
}

/// The payload that an encoded one replaces, and the message as it was sent, whose keys may have been others.
#[derive(Clone, Copy)]
pub(super) struct OriginalPayload<'a> {
    pub(super) bytes: &'a Bytes,
    pub(super) view: MessageView<'a>,
}

/// One of a nested field's values, with the object or array that holds it.
#[derive(Clone, Copy)]
struct HeldValue<'a> {
    holder: JsonRef<'a>,
    value: JsonRef<'a>,
}

/// One of a nested field's values in the original message.
#[derive(Clone, Copy)]
struct OriginalField<'a> {
    sent: JsonRef<'a>,
    decoded: JsonRef<'a>,
    view: MessageView<'a>,
}

impl DecodedPayload {
    fn new(body: Json) -> Self {
        Self { body, field_error: None, warning: None, sent: None }
    }
}

impl<'a> PayloadCodec<'a> {
    /// Decodes a payload with the first chain that fits. After an error, `trace` shows the chain that got furthest.
    pub(super) fn decode(self, payload: &Bytes, trace: &mut LayerTrace) -> Result<DecodedPayload, DecodeError> {
        let mut furthest_chain = 0;
        let mut furthest_depth = 0;
        for chain in 0..self.chains.len() {
            let attempt =
                trace.attempt(|trace| self.decode_with(chain, payload, trace).map_err(|_| trace.layers.len()));
            match attempt {
                Ok(decoded) => return Ok(decoded),
                Err(depth) if depth > furthest_depth => {
                    furthest_chain = chain;
                    furthest_depth = depth;
                }
                Err(_) => {}
            }
        }
        // This fails again, and leaves its layers in the trace.
        self.decode_with(furthest_chain, payload, trace)
    }

    /// Decodes a payload with the chain at that position, and then its nested fields.
    fn decode_with(self, chain: usize, payload: &Bytes, trace: &mut LayerTrace) -> Result<DecodedPayload, DecodeError> {
        if let Some(state) = self.view.script_state {
            state.rewind();
        }
        let result = self.decode_outermost(&self.chains[chain], payload, trace);
        let warning = trace.take_warning();
        let (body, plaintext) = result?;

        let sent = plaintext.map(|plaintext| SentPayload {
            payload: payload.clone(),
            plaintext,
            chain,
            format: self.chains[chain].format(),
            outer: body.clone(),
            field_plaintexts: Vec::new(),
        });
        let mut decoded = DecodedPayload { body, field_error: None, warning, sent };
        for position in 0..self.envelope.fields.len() {
            self.decode_field(position, &mut decoded, trace);
        }
        Ok(decoded)
    }

    /// The layout of the TCP frame that the payload is given in, if the game uses raw TCP.
    pub(super) fn frame_layout(self) -> Option<&'a FrameLayout> {
        Some(&self.view.envelopes.tcp.as_ref()?.layouts[self.view.dir])
    }

    /// Runs the payload's own chain, within any TCP frame. A frame's empty payload is `null` if the chain refuses it.
    fn decode_outermost(
        self,
        chain: &Chain,
        payload: &Bytes,
        trace: &mut LayerTrace,
    ) -> Result<(Json, Option<Bytes>), DecodeError> {
        let Some(layout) = self.frame_layout() else {
            return self.decode_chain(chain, payload.into(), &self.context(), trace);
        };
        let frame = layout.split(payload)?;
        trace.push(Layer::Frame, frame.payload);
        let (value, plaintext) = match self.decode_chain(chain, frame.payload.into(), &self.context(), trace) {
            Err(_) if frame.payload.is_empty() => (JsonRef::NULL.into(), None),
            result => result?,
        };
        Ok((frame.into_body(value)?, plaintext))
    }

    /// The inverse of [`Self::decode_outermost`].
    fn encode_outermost(self, chain: &Chain, body: &Json, original: OriginalPayload) -> Result<Vec<u8>, DecodeError> {
        let context = MessageContext { original_values: Some(&original.view), ..self.context() };
        let Some(layout) = self.frame_layout() else { return chain.encode(body, original.bytes, &context) };
        let FrameParts { payload: old_payload, .. } = layout.split(original.bytes).unwrap_or_default();
        let value = layout.payload_of(body)?;
        if value.node() == JsonRef::NULL && old_payload.is_empty() {
            return layout.join(body.node(), &[]);
        }
        layout.join(body.node(), &chain.encode(&value, old_payload, &context)?)
    }

    /// Runs one chain. If the envelope has signatures, the value comes with its serialized bytes.
    fn decode_chain(
        self,
        chain: &Chain,
        bytes: Buffer,
        context: &MessageContext,
        trace: &mut LayerTrace,
    ) -> Result<(Json, Option<Bytes>), DecodeError> {
        if self.envelope.signatures.is_empty() {
            return Ok((chain.decode(bytes, context, trace)?, None));
        }
        let plaintext = Bytes::from(chain.unwrap(bytes, context, trace)?);
        Ok((chain.parse(&plaintext, context, trace)?, Some(plaintext)))
    }

    /// Returns the context for the payload's own layers.
    pub(super) fn context(&self) -> MessageContext<'_> {
        MessageContext {
            content_type: self.content_type,
            recorded_layers: self.recorded_layers,
            values: Some(&self.view),
            script_state: self.view.script_state,
            ..MessageContext::default()
        }
    }

    /// Returns the codec for one value of a nested field within `body`. A string is already UTF-8. Tagged bytes may
    /// still declare a charset of their own.
    fn for_field(self, field: &'a NestedField, body: &'a Json, holder: JsonRef<'a>, json_type: JsonType) -> Self {
        let content_type = if json_type == JsonType::String { plain::UTF8_TEXT } else { "" };
        Self { content_type, view: view_of_field(self.view, field, body, holder), ..self }
    }

    /// Whether the entry of `fields` at `position` applies to this body. Of several entries for one path, only the
    /// first whose `when` holds does.
    fn field_applies(self, position: usize, body: JsonRef) -> bool {
        let is_met = |(path, wanted): (&BodyPath, &Glob)| {
            path.find_first(body).and_then(JsonRef::scalar_text).is_some_and(|value| wanted.matches(&value))
        };
        let holds = |field: &NestedField| field.when.iter().all(is_met);

        let field = &self.envelope.fields[position];
        let earlier = &self.envelope.fields[..position];
        holds(field) && !earlier.iter().any(|other| other.path == field.path && holds(other))
    }

    /// Decodes in place every value of the entry of `fields` at `position`, if that entry applies.
    fn decode_field(self, position: usize, decoded: &mut DecodedPayload, trace: &mut LayerTrace) {
        if !self.field_applies(position, decoded.body.node()) {
            return;
        }
        let field = &self.envelope.fields[position];
        let body = decoded.body.clone();
        let mut decoded_bytes = 0;

        let new_body = replace_values(&body, field, |HeldValue { holder, value: sent }| {
            // A field that is in each item of a list is listed only once among the layers.
            let trace = if decoded_bytes == 0 { &mut *trace } else { &mut LayerTrace::default() };
            let codec = self.for_field(field, &body, holder, sent.json_type());
            let Some(value) = codec.decode_field_value(field, sent, decoded, trace) else { return Ok(None) };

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
        let attempt = trace.attempt(|trace| {
            trace.push(Layer::Field, &bytes);
            match self.decode_chain(&field.layers, bytes.into(), &self.context(), trace) {
                Ok((value, plaintext)) if is_decoded_value(field, value.node()) => Ok((value, plaintext)),
                Ok(_) => Err(None),
                Err(error) => Err(Some(error)),
            }
        });
        if let Some(warning) = trace.take_warning() {
            decoded.warning.get_or_insert(warning);
        }

        match attempt {
            Ok((value, plaintext)) => {
                if let (Some(sent), Some(plaintext)) = (&mut decoded.sent, plaintext) {
                    sent.field_plaintexts.push((field.path.clone(), plaintext));
                }
                Some(value)
            }
            Err(Some(error)) if !field.is_optional && decoded.field_error.is_none() => {
                decoded.field_error = Some(DecodeError { why: format!("in {}: {}", field.path, error.why), ..error });
                None
            }
            Err(_) => None,
        }
    }

    /// Encodes `body` in place of the payload `original`, which may be empty.
    pub(super) fn encode(self, body: &Json, original: OriginalPayload) -> Result<Vec<u8>, DecodeError> {
        let recorded_chain = self.recorded_chain();
        let chain = recorded_chain.unwrap_or(&self.chains[0]);
        // If the sender encoded none of the nested fields, they stay unencoded.
        let had_plain_fields = recorded_chain.is_some() && !self.recorded_layers.contains(&Layer::Field);
        if self.envelope.fields.is_empty() || had_plain_fields {
            return self.encode_outermost(chain, body, original);
        }

        let stages = PayloadCodec { view: original.view, ..self }.decoding_stages(chain, original.bytes);
        let mut encoded = body.clone();
        for (position, field) in self.envelope.fields.iter().enumerate().rev() {
            if !self.field_applies(position, body.node()) {
                continue;
            }
            let mut originals = Vec::new();
            // If an edit has changed which entry applies, the original tells nothing about this one.
            if self.field_applies(position, stages[position].node()) {
                let decoded = field.path.find_all(stages[position + 1].node());
                for (sent, decoded) in find_values(field, &stages[position]).into_iter().zip(decoded) {
                    let view = view_of_field(original.view, field, &stages[position], sent.holder);
                    originals.push(OriginalField { sent: sent.value, decoded, view });
                }
            }
            encoded = self.encode_field(&encoded, field, &originals)?;
        }
        self.encode_outermost(chain, &encoded, original)
    }

    /// Returns the chain that the record was decoded with, or `None` if it was not decoded with any of them.
    fn recorded_chain(self) -> Option<&'a Chain> {
        let mut payload_layers = Vec::new();
        for &layer in self.recorded_layers {
            match layer {
                Layer::Field => break,
                _ if layer.is_implicit() => {}
                _ => payload_layers.push(layer),
            }
        }
        let fitting = self.chains.iter().filter(|chain| payload_layers.ends_with(&Vec::from_iter(chain.layers())));
        fitting.max_by_key(|chain| chain.layers().count())
    }

    /// Returns the original body as it was before each entry of `fields` was decoded, and then after them all.
    fn decoding_stages(self, chain: &Chain, original: &Bytes) -> Vec<Json> {
        let outermost = self.decode_outermost(chain, original, &mut LayerTrace::default());
        let mut decoded = DecodedPayload::new(outermost.map_or_else(|_| JsonRef::NULL.into(), |(body, _)| body));

        let mut stages = vec![decoded.body.clone()];
        for position in 0..self.envelope.fields.len() {
            self.decode_field(position, &mut decoded, &mut LayerTrace::default());
            stages.push(decoded.body.clone());
        }
        stages
    }

    /// Returns `body` with every value of one nested field encoded. `originals` is that field's values in the original.
    fn encode_field(self, body: &Json, field: &NestedField, originals: &[OriginalField]) -> Result<Json, DecodeError> {
        let decoded: Vec<JsonRef> = originals.iter().map(|original| original.decoded).collect();
        let mut original_positions =
            edit_alignment::pair_items(&decoded, &field.path.find_all(body.node())).into_iter();
        replace_values(body, field, |held| {
            let original = original_positions.next().flatten().and_then(|position| originals.get(position));
            self.encode_field_value(field, body, held, original)
        })
    }

    /// Encodes one value of a nested field. Returns `None` if it must stay as it is.
    fn encode_field_value(
        self,
        field: &NestedField,
        body: &Json,
        HeldValue { holder, value }: HeldValue,
        original: Option<&OriginalField>,
    ) -> Result<Option<Json>, DecodeError> {
        if !is_decoded_value(field, value) {
            return Ok(None);
        }
        // An array or object that was sent unencoded stays so. A text that did not decode is encoded once it is edited.
        if let Some(&OriginalField { sent, decoded, .. }) = original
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
        let codec = self.for_field(field, body, holder, if is_string { JsonType::String } else { JsonType::Object });
        let mut context = codec.context();
        if let Some(original) = original {
            context.original_values = Some(&original.view);
        }
        let bytes = field.layers.encode(&value.into(), &original_bytes.unwrap_or_default(), &context)?;

        Ok(Some(match str::from_utf8(&bytes) {
            Ok(text) if is_string => Json::from_serialize(text),
            _ => Json::binary(&bytes),
        }))
    }
}

/// Returns what the layers of a nested field see of `body`, for the value that `holder` has.
fn view_of_field<'a>(
    view: MessageView<'a>,
    field: &'a NestedField,
    body: &'a Json,
    holder: JsonRef<'a>,
) -> MessageView<'a> {
    MessageView { bodies: [body.node(), JsonRef::NULL], holder: Some((&field.parent, holder)), ..view }
}

/// Returns every value of a nested field, in text order.
fn find_values<'a>(field: &NestedField, body: &'a Json) -> Vec<HeldValue<'a>> {
    let mut values = Vec::new();
    let mut add_values_in = |holder: JsonRef<'a>| {
        field.key.any_value(holder, &mut |value| {
            values.push(HeldValue { holder, value });
            false
        })
    };
    // A key looks through an array, whose items are then the holders. A position or a `*` does not.
    let key = field.key.segments()[0].exact_key().filter(|key| key.parse::<usize>().is_err());
    field.parent.any_value(body.node(), &mut |parent| {
        if key.is_some() && parent.json_type() == JsonType::Array {
            parent.items().any(&mut add_values_in)
        } else {
            add_values_in(parent)
        }
    });
    values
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
    mut replace: impl FnMut(HeldValue) -> Result<Option<Json>, DecodeError>,
) -> Result<Json, DecodeError> {
    let mut editor = JsonEditor::new(body.node());
    for old in find_values(field, body) {
        if let Some(new) = replace(old)? {
            editor.replace(old.value, &new);
        }
    }
    let Some(edited) = editor.finish() else { return Ok(body.clone()) };
    // The depths of the body and of a new value together may pass the limit, so the result is checked again.
    Json::parse(edited.as_bytes().clone()).map_err(|error| DecodeError::new(Layer::Field, error))
}
