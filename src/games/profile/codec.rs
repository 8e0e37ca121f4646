//! One direction's payloads, both ways: its layers, and those inside its fields.

use bytes::Bytes;

use super::{
    chain::{Chain, Context},
    cipher::Aes,
    file::{DirectionSettings, NestedField},
    path::{FieldPath, Wildcard},
};
use crate::{
    decode::{
        DecodeError,
        layers::{LayerTrace, pairing, plain},
    },
    model::{Json, JsonEditor, JsonRef, JsonType, Layer, limits},
};

#[derive(Clone, Copy)]
pub(super) struct PayloadCodec<'a> {
    pub(super) side: &'a DirectionSettings,
    pub(super) aes: &'a Aes,
    pub(super) content_type: &'a str,
}

/// A payload whose own layers opened.
pub(super) struct DecodedPayload {
    pub(super) body: Json,
    /// Of the first field that did not open, and stays as it was.
    pub(super) fault: Option<DecodeError>,
    pub(super) remarks: Vec<String>,
}

impl<'a> PayloadCodec<'a> {
    fn chains(self) -> impl Iterator<Item = &'a Chain> {
        [&self.side.layers].into_iter().chain(&self.side.or)
    }

    /// On failure, the trail shows how far the most promising layers got.
    pub(super) fn decode(self, payload: &Bytes, trail: &mut LayerTrace) -> Result<DecodedPayload, DecodeError> {
        let mut furthest: Option<(usize, &Chain)> = None;
        for chain in self.chains() {
            let mut remarks = Vec::new();
            match trail.attempt(|trail| {
                chain.open(payload, self.context(), trail, &mut remarks).map_err(|_| trail.layers.len())
            }) {
                Ok(body) => return Ok(self.open_fields(DecodedPayload { body, fault: None, remarks }, trail)),
                Err(reached) if furthest.is_none_or(|(best, _)| reached > best) => furthest = Some((reached, chain)),
                Err(_) => {}
            }
        }
        let chain = furthest.map_or(&self.side.layers, |(_, chain)| chain);
        chain.open(payload, self.context(), trail, &mut Vec::new()).map(|body| DecodedPayload {
            body,
            fault: None,
            remarks: Vec::new(),
        })
    }

    /// Of several entries for one path, the first whose `when` holds is the one.
    fn applies(self, position: usize, body: JsonRef) -> bool {
        let holds = |field: &NestedField| {
            let is_met = |(path, wanted): (&FieldPath, &Wildcard)| {
                path.first(body).and_then(JsonRef::scalar_text).is_some_and(|value| wanted.matches(&value))
            };
            field.when.iter().all(is_met)
        };
        let (earlier, field) = (&self.side.fields[..position], &self.side.fields[position]);
        holds(field) && !earlier.iter().any(|other| other.path == field.path && holds(other))
    }

    /// As [`Self::open`], and fails too if a field does not open.
    pub(super) fn decode_strictly(self, payload: &Bytes, trail: &mut LayerTrace) -> Result<Json, DecodeError> {
        self.decode(payload, trail).and_then(|opened| opened.fault.map_or(Ok(opened.body), Err))
    }

    fn open_fields(self, mut opened: DecodedPayload, trail: &mut LayerTrace) -> DecodedPayload {
        for position in 0..self.side.fields.len() {
            self.open_fields_at(position, &mut opened, trail);
        }
        opened
    }

    /// Unwraps the values of that entry of `fields`, if it applies.
    fn open_fields_at(self, position: usize, opened: &mut DecodedPayload, trail: &mut LayerTrace) {
        if !self.applies(position, opened.body.node()) {
            return;
        }
        let field = &self.side.fields[position];
        let body = opened.body.clone();
        let mut grown = 0;
        let unwrapped = replace(&body, field, |node| {
            // A field in each item of a list is listed once among the layers.
            let trail = if grown == 0 { &mut *trail } else { &mut LayerTrace::default() };
            let Some(value) = self.open_field(field, node, trail, opened) else { return Ok(None) };
            grown += value.as_str().len();
            if grown > limits::MAX_INFLATED_BYTES {
                let why = format!("it grows past the limit of {} MiB", limits::MAX_INFLATED_BYTES >> 20);
                return Err(DecodeError::new(Layer::Field, why));
            }
            Ok(Some(value))
        });
        match unwrapped {
            Ok(body) => opened.body = body,
            Err(fault) => opened.fault = opened.fault.take().or(Some(fault)),
        }
    }

    fn open_field(
        self,
        field: &NestedField,
        node: JsonRef,
        trail: &mut LayerTrace,
        opened: &mut DecodedPayload,
    ) -> Option<Json> {
        let bytes = field_bytes(node)?;
        let context = self.field_context(node.json_type());
        let open = |trail: &mut LayerTrace| -> Result<Json, Option<DecodeError>> {
            trail.push(Layer::Field, &bytes);
            let value = field.layers.open(&bytes, context, trail, &mut opened.remarks).map_err(Some)?;
            Some(value).filter(|value| is_unwrapped(field, value.node())).ok_or(None)
        };
        let fault = match trail.attempt(open) {
            Ok(value) => return Some(value),
            Err(fault) => fault.filter(|_| !field.optional && opened.fault.is_none())?,
        };
        opened.fault = Some(DecodeError { why: format!("in {}: {}", field.path, fault.why), ..fault });
        None
    }

    /// The payload of `body`, in the place of `original`. `passed` is the layers that the message first went through,
    /// if it ever was on a wire.
    pub(super) fn encode(self, body: &Json, passed: &[Layer], original: &Bytes) -> Result<Vec<u8>, DecodeError> {
        let mut own: Vec<Layer> = passed.iter().copied().take_while(|&layer| layer != Layer::Field).collect();
        own.retain(|layer| !matches!(layer, Layer::IntegerKeys | Layer::Charset));
        let chains = self.chains().filter(|chain| own.ends_with(&chain.layers().collect::<Vec<_>>()));
        let matched = chains.max_by_key(|chain| chain.layers().count());
        let chain = matched.unwrap_or(&self.side.layers);
        // A field that its sender left bare stays so.
        if self.side.fields.is_empty() || (matched.is_some() && !passed.contains(&Layer::Field)) {
            return chain.seal(body, self.context(), passed, original);
        }

        // The original body before each field was unwrapped, and then after them all.
        let outermost = chain.open(original, self.context(), &mut LayerTrace::default(), &mut Vec::new());
        let mut opened = DecodedPayload {
            body: outermost.unwrap_or_else(|_| JsonRef::NULL.into()),
            fault: None,
            remarks: Vec::new(),
        };
        let mut stages = vec![opened.body.clone()];
        for position in 0..self.side.fields.len() {
            self.open_fields_at(position, &mut opened, &mut LayerTrace::default());
            stages.push(opened.body.clone());
        }

        let mut wrapped = body.clone();
        for (position, field) in self.side.fields.iter().enumerate().rev() {
            if self.applies(position, body.node()) {
                // Where an edit has changed which entry applies, the original tells nothing of this one.
                let applied = self.applies(position, stages[position].node());
                let sent = if applied { field.path.find(stages[position].node()) } else { Vec::new() };
                let shown = if applied { field.path.find(stages[position + 1].node()) } else { Vec::new() };
                wrapped = self.seal_fields(&wrapped, field, passed, &sent, &shown)?;
            }
        }
        chain.seal(&wrapped, self.context(), passed, original)
    }

    /// Wraps each value of one field. `sent` and `shown` are its original values, before and after unwrapping.
    fn seal_fields(
        self,
        body: &Json,
        field: &NestedField,
        passed: &[Layer],
        sent: &[JsonRef],
        shown: &[JsonRef],
    ) -> Result<Json, DecodeError> {
        let mut pairs = pairing::pair_items(shown, &field.path.find(body.node())).into_iter();
        replace(body, field, |node| {
            let original = pairs.next().flatten().and_then(|position| Some((*sent.get(position)?, shown[position])));
            let was_bare = original.is_some_and(|(sent, shown)| sent == shown && is_unwrapped(field, shown));
            // A text that did not open is wrapped once it is edited. A bare array or object stays bare.
            let stays_bare = was_bare && (node.is_container() || original.is_some_and(|(sent, _)| sent == node));
            if stays_bare || !is_unwrapped(field, node) {
                return Ok(None);
            }
            let sent = original.map(|(sent, _)| sent);
            let old_bytes = sent.and_then(field_bytes);
            let is_string = match sent {
                Some(sent) if old_bytes.is_some() => sent.json_type() == JsonType::String,
                _ => field.layers.is_text(),
            };
            let context = self.field_context(if is_string { JsonType::String } else { JsonType::Object });
            let bytes = field.layers.seal(&node.into(), context, passed, &old_bytes.unwrap_or_default())?;
            Ok(Some(match str::from_utf8(&bytes) {
                Ok(text) if is_string => Json::from_serialize(text),
                _ => Json::binary(&bytes),
            }))
        })
    }

    fn context(self) -> Context<'a> {
        Context { aes: self.aes, content_type: self.content_type }
    }

    /// For a field's value of that shape. A string has left its charset behind, and bytes have not.
    fn field_context(self, shape: JsonType) -> Context<'a> {
        Context { aes: self.aes, content_type: if shape == JsonType::String { plain::UTF8_TEXT } else { "" } }
    }
}

/// The content of a string or of tagged bytes, unless it is empty.
fn field_bytes(value: JsonRef) -> Option<Bytes> {
    let bytes = match value.as_str() {
        Some(text) => text.as_bytes().to_vec(),
        None => value.get("$bin").and_then(|_| Json::untag_binary(&value.value()))?,
    };
    (!bytes.is_empty()).then(|| bytes.into())
}

/// Whether a value is what the field's layers give. Others are left alone both ways, so that they come back the same.
fn is_unwrapped(field: &NestedField, value: JsonRef) -> bool {
    match value.json_type() {
        JsonType::String => field.layers.core == Layer::Text && value.text() != "\"\"",
        JsonType::Object => !value.text().starts_with("{\"$bin\":"),
        shape => shape == JsonType::Array,
    }
}

/// The body with each of the field's values swapped for what `new` gives, in one pass.
fn replace(
    body: &Json,
    field: &NestedField,
    mut new: impl FnMut(JsonRef) -> Result<Option<Json>, DecodeError>,
) -> Result<Json, DecodeError> {
    let mut editor = JsonEditor::new(body.node());
    for node in field.path.find(body.node()) {
        if let Some(value) = new(node)? {
            editor.replace(node, &value);
        }
    }
    let Some(edited) = editor.finish() else { return Ok(body.clone()) };
    // The two depths together may pass the limit.
    Json::parse(edited.as_bytes().clone()).map_err(|error| DecodeError::new(Layer::Field, error))
}
