//! Tells the scrubber about the values that a profile takes from the traffic.
//!
//! Each secret input gets a stand-in. What is computed from it, or what it is encoded in, gets the stand-in that
//! follows from that one, so that the scrubbed messages still decrypt with the keys that they give each other.

use std::{borrow::Cow, sync::Arc};

use super::{
    compiled_message_layout::{Envelopes, Remembered},
    expression::{Input, InputId, Secrecy, Source},
    expression_input_values::{self, MessageView},
    loaded_profile::Profile,
    signature::Location,
    url_query,
    values_from_earlier_messages::{Spelling, StoredValue, StoredValues},
};
use crate::{
    decode::{
        DecodeError,
        layers::{MessageValues, to_base64},
    },
    model::{BodyPath, Dir, Json, JsonEditor, JsonRef, JsonType, Kind, Layer, Record},
    scrub::{Derived, Secrets, TrafficSecrets, TrafficValue},
};

/// Adds the patterns for the headers and parameters that hold a key's input, a signature, or the client's id.
pub(super) fn add_patterns(envelopes: &Envelopes, secrets: &mut Secrets) {
    let own_inputs = envelopes.all().flat_map(|envelope| envelope.secret_inputs.iter().copied());
    for id in own_inputs.chain(secret_request_inputs(envelopes)) {
        add_pattern(&mut secrets.tokens, pattern_in_head(&envelopes.inputs[id]));
    }
    for &id in envelopes.client.iter().flat_map(|client| &client.inputs) {
        let input = &envelopes.inputs[id];
        let pattern =
            if let Source::Field(path) = &input.source { Some(path.to_string()) } else { pattern_in_head(input) };
        add_pattern(&mut secrets.ids, pattern);
    }
    for signature in envelopes.all().flat_map(|envelope| &envelope.signatures) {
        let pattern = match &signature.location {
            Location::Header(name) => Some(format!("header:{name}")),
            Location::Query(name) => Some(name.clone()),
            Location::Field(_) => None,
        };
        add_pattern(&mut secrets.digests, pattern);
    }
}

fn add_pattern(patterns: &mut Vec<String>, pattern: Option<String>) {
    if let Some(pattern) = pattern.filter(|pattern| !patterns.contains(pattern)) {
        patterns.push(pattern);
    }
}

fn pattern_in_head(input: &Input) -> Option<String> {
    match &input.source {
        _ if input.is_cut() => None,
        Source::Header(name) => Some(format!("header:{name}")),
        Source::Query(name) => Some(name.clone()),
        _ => None,
    }
}

fn secret_request_inputs(envelopes: &Envelopes) -> impl Iterator<Item = InputId> {
    envelopes.request_inputs.iter().filter(|(_, secrecy)| *secrecy == Secrecy::Secret).map(|(id, _)| *id)
}

/// Returns the inputs within a decoded record that go into a key or an IV, its own or a later message's.
fn secret_inputs<'a>(envelopes: &'a Envelopes, record: &Record) -> impl Iterator<Item = &'a Input> + use<'a> {
    let mut ids = envelopes.of(record).secret_inputs.clone();
    ids.extend(&envelopes.of_named(record).secret_inputs);
    if record.kind == Kind::Request {
        ids.extend(secret_request_inputs(envelopes));
    }
    ids.sort_unstable();
    ids.dedup();
    ids.into_iter().map(|id| &envelopes.inputs[id]).filter(|input| can_be_secret(input))
}

/// Whether an input is a value that can have a stand-in. A whole path is the protocol's, even if a key is made from it.
fn can_be_secret(input: &Input) -> bool {
    match input.source {
        Source::Field(_) | Source::Header(_) | Source::Query(_) | Source::Cookie(_) => true,
        Source::Path | Source::Target => input.is_cut(),
        Source::Method | Source::Body | Source::Plaintext(_) | Source::Remembered { .. } => false,
    }
}

/// Whether a field or a parameter of that name holds an input of a key, or a signature, in this message.
pub(super) fn is_key_or_signature(envelopes: &Envelopes, message: &Record, name: &str) -> bool {
    let ends_in_name = |path: &BodyPath| path.segments().last().is_some_and(|last| last.text() == name);
    let is_input = secret_inputs(envelopes, message).any(|input| match &input.source {
        Source::Field(path) => ends_in_name(path),
        Source::Query(parameter) => parameter == name,
        _ => false,
    });
    is_input
        || envelopes.of(message).signatures.iter().any(|signature| match &signature.location {
            Location::Field(path) => ends_in_name(path),
            Location::Query(parameter) => parameter == name,
            Location::Header(_) => false,
        })
}

impl TrafficSecrets for Profile {
    fn find(&self, record: &Record, add_secret: &mut dyn FnMut(&str)) -> Vec<Derived> {
        let stored = StoredValues::of(record);
        let view = MessageView::of_decoded(self.envelopes(), record, &stored);
        let mut derived = Vec::new();
        for input in secret_inputs(self.envelopes(), record) {
            derived.extend(find_in_input(&view, input, add_secret));
        }
        // No pattern can name a part of a header or of a path, so such a client's id is found by its value.
        for &id in self.envelopes().client.iter().flat_map(|client| &client.inputs) {
            let input = &self.envelopes().inputs[id];
            if input.is_cut() {
                derived.extend(find_in_input(&view, input, add_secret));
            }
        }
        for entry in &self.envelopes().of_named(record).remember {
            derived.extend(derive_remembered(&view, entry));
        }
        derived
    }

    fn scrub_metadata(&self, record: &mut Record, scrub: &mut dyn FnMut(TrafficValue) -> Option<String>) {
        // Encoding puts the scrubbed payload in its place. Until then, and in a response's URL, there must be none.
        if record.url().contains('?') {
            let request = Record { dir: Dir::Up, kind: Kind::Request, ..record.clone() };
            let chain = self.envelopes().of(&request).query.as_ref();
            if let (Some(chain), Some(head), Some(sent)) = (chain, &mut record.http, &request.http) {
                url_query::set_payload(head, chain, &[], sent);
            }
        }

        let scrub_value = |value: &StoredValue| {
            let text = value.text();
            let Some(stand_in) = scrub(self.classify(value, &text)) else { return value.clone() };
            StoredValue { bytes: value.spelling.read(&stand_in), ..value.clone() }
        };
        record.key =
            StoredValues::of(record).iter().map(scrub_value).collect::<StoredValues>().to_key(StoredValues::EMPTY);
    }

    fn scrub_body(
        &self,
        record: &Record,
        original: JsonRef,
        scrubbed: JsonRef,
        stand_in: &mut dyn FnMut(&str) -> Option<String>,
    ) -> Option<Json> {
        let values_at =
            |path: &BodyPath, body| url_query::split_parts(record, body).map(|part| path.find_all(part)).concat();
        let mut edits = Vec::new();
        for input in secret_inputs(self.envelopes(), record).filter(|input| !input.is_cut()) {
            let Source::Field(path) = &input.source else { continue };
            for (old, new) in values_at(path, original).into_iter().zip(values_at(path, scrubbed)) {
                let [old, new] = [old, new].map(|value| expression_input_values::tagged_base64(value).unwrap_or(value));
                if matches!(old.json_type(), JsonType::String | JsonType::Number)
                    && let Some(text) = old.scalar_text().and_then(|text| stand_in(&text))
                {
                    edits.push((new, text));
                }
            }
        }
        // A signature is made again if the record can be encoded. The real one would confirm a guess at the real body.
        for signature in &self.envelopes().of(record).signatures {
            let Location::Field(path) = &signature.location else { continue };
            for value in values_at(path, scrubbed) {
                edits.extend(value.as_str().map(|text| (value, "0".repeat(text.len()))));
            }
        }

        edits.retain(|(value, _)| !value.is_container());
        edits.sort_by_key(|(value, _)| scrubbed.span_of(*value).start);
        edits.dedup_by_key(|(value, _)| scrubbed.span_of(*value).start);
        let mut editor = JsonEditor::new(scrubbed);
        for (value, text) in edits {
            match Json::parse(text.clone()) {
                Ok(number) if value.json_type() == JsonType::Number => editor.replace(value, &number),
                _ => editor.replace_with_string(value, &text),
            }
        }
        editor.finish()
    }
}

impl Profile {
    /// Says how to scrub one of the values in a record's `key`, whose text is `text`.
    fn classify<'a>(&'a self, value: &'a StoredValue, text: &'a str) -> TrafficValue<'a> {
        let envelopes = self.envelopes();
        let request_input = envelopes.request_inputs.iter().find(|(id, _)| envelopes.inputs[*id].name == value.name);
        let Some(&(id, secrecy)) = request_input else {
            let mut entries =
                envelopes.all().flat_map(|envelope| &envelope.remember).filter(|entry| entry.name == value.name);
            let is_public = entries.next().is_some_and(|entry| entry.secrecy == Secrecy::Public)
                && entries.all(|entry| entry.secrecy == Secrecy::Public);
            let is_readable = value.spelling == Spelling::Text;
            return if is_public && is_readable {
                TrafficValue::Field(&value.name, text)
            } else {
                TrafficValue::Secret(text)
            };
        };

        // The scrubber cannot see into hex, nor into a payload in the query.
        let input = &envelopes.inputs[id];
        let may_hold_payload = matches!(input.source, Source::Target | Source::Query(_))
            && envelopes.all_of(Dir::Up).any(|envelope| envelope.query.is_some());
        let is_opaque = value.spelling == Spelling::Hex || may_hold_payload;
        match &input.source {
            _ if is_opaque || (secrecy == Secrecy::Secret && can_be_secret(input)) => TrafficValue::Secret(text),
            Source::Header(name) => TrafficValue::Header(name, text),
            Source::Field(path) => TrafficValue::Field(path.segments().last().map_or("", |last| last.text()), text),
            Source::Query(name) => TrafficValue::Field(name, text),
            Source::Path | Source::Target | Source::Method => TrafficValue::Url(text),
            _ => TrafficValue::Secret(text),
        }
    }
}

/// Reports the secret that one input has in a message. Returns any other form of it that the traffic or a record's
/// `key` has.
fn find_in_input(view: &MessageView, input: &Input, add_secret: &mut dyn FnMut(&str)) -> Option<Derived> {
    let sent = input.cut(view.read_source(&input.source, view.head)?)?;
    let is_tagged = match &input.source {
        Source::Field(path) => {
            view.find_field(path).and_then(expression_input_values::tagged_base64).is_some() && !input.is_cut()
        }
        _ => false,
    };
    let write_sent =
        move |bytes: &[u8]| if is_tagged { to_base64(bytes) } else { String::from_utf8_lossy(bytes).into() };
    let sent_text = write_sent(&sent);
    add_secret(&sent_text);

    let value = input.decode(sent).ok()?;
    let spelling = Spelling::of(&value);
    let text = spelling.write(&value).into_owned();
    if input.is_encoded() || is_tagged {
        add_secret(&text);
        let input = input.clone();
        let make = move |stand_ins: &[&str]| {
            write_sent(&input.encode_stand_in(spelling.read(stand_ins[0])).unwrap_or_default())
        };
        return Some(Derived { value: sent_text, from: vec![text], make: Arc::new(make) });
    }
    if spelling == Spelling::Hex {
        return Some(Derived {
            value: text,
            from: vec![sent_text],
            make: Arc::new(|stand_ins| hex::encode(stand_ins[0])),
        });
    }
    // A text with an `@` would pass for an e-mail address, whose stand-in has another length.
    if text.contains('@') {
        let length = text.len();
        let as_hex = hex::encode(&text);
        add_secret(&as_hex);
        let make = move |stand_ins: &[&str]| stand_ins[0].chars().take(length).collect();
        return Some(Derived { value: text, from: vec![as_hex], make: Arc::new(make) });
    }
    None
}

/// Returns how the stand-in of a remembered value follows from those of its inputs, if that value is computed.
fn derive_remembered(view: &MessageView, entry: &Remembered) -> Option<Derived> {
    if entry.value.as_input().is_some() {
        return None;
    }
    let value = hex::encode(entry.value.evaluate(Some(view), Layer::Field).ok()?);
    let mut from = Vec::new();
    let mut spellings = Vec::new();
    for &id in &entry.value.inputs {
        let bytes = view.input(id, Layer::Field).ok()?;
        let spelling = view.spelling_of(id, &bytes);
        from.push(spelling.write(&bytes).into_owned());
        spellings.push((id, spelling));
    }

    let (expression, dir, real_value) = (entry.value.clone(), view.dir, value.clone());
    let make = move |stand_ins: &[&str]| {
        let inputs = spellings.iter().zip(stand_ins).map(|(&(id, spelling), text)| (id, spelling.read(text))).collect();
        // If stand-ins cannot be computed with, the real value is returned, which makes the scrubber choose one itself.
        expression
            .evaluate(Some(&StandIns { dir, inputs }), Layer::Field)
            .map_or_else(|_| real_value.clone(), hex::encode)
    };
    Some(Derived { value, from, make: Arc::new(make) })
}

/// The stand-ins for the inputs of one expression.
struct StandIns {
    dir: Dir,
    inputs: Vec<(InputId, Vec<u8>)>,
}

impl MessageValues for StandIns {
    fn dir(&self) -> Dir {
        self.dir
    }

    fn named(&self, _: &str, layer: Layer) -> Result<Vec<u8>, DecodeError> {
        Err(DecodeError::new(layer, "a stand-in has no name"))
    }

    fn input(&self, id: InputId, layer: Layer) -> Result<Cow<'_, [u8]>, DecodeError> {
        let found = self.inputs.iter().find(|(input, _)| *input == id);
        found.map(|(_, bytes)| bytes.into()).ok_or_else(|| DecodeError::new(layer, "an input has no stand-in"))
    }
}
