//! What a profile's expressions can see of one message, and how each input gets its value from that.

use std::borrow::Cow;

use bytes::Bytes;
use foldhash::HashMap;
use serde_json::value::RawValue;

use super::{
    compiled_message_layout::Envelopes,
    expression::{Input, InputId, Source},
    url_query,
    values_from_earlier_messages::{Spelling, StoredValue, StoredValues},
};
use crate::{
    decode::{
        DecodeError,
        layers::{MessageValues, from_base64, script::MessageState},
    },
    model::{BodyPath, Dir, HttpHead, Json, JsonRef, JsonType, Kind, Layer, Record},
};

/// One message at some stage of decoding, with the values that earlier messages gave it.
#[derive(Clone, Copy)]
pub(super) struct MessageView<'a> {
    pub(super) envelopes: &'a Envelopes,
    pub(super) dir: Dir,
    pub(super) head: Option<&'a HttpHead>,
    /// The head that inputs of the request are read from, if it is at hand. Otherwise `of_request` has them.
    pub(super) request_head: Option<&'a HttpHead>,
    pub(super) remembered: &'a StoredValues,
    pub(super) of_request: &'a StoredValues,
    /// The payloads of the HTTP body and of the query, as far as they are decoded.
    pub(super) bodies: [JsonRef<'a>; 2],
    /// While a nested field is decoded or encoded: the path of the object that holds it, and that object.
    pub(super) holder: Option<(&'a BodyPath, JsonRef<'a>)>,
    /// While a signature is computed: the exact bytes of the HTTP body's and of the query's payload.
    pub(super) sent: [Option<&'a SentPayload>; 2],
    pub(super) script_state: Option<&'a MessageState>,
}

/// A payload's exact bytes at each stage of decoding, which is what signatures cover.
pub(super) struct SentPayload {
    pub(super) payload: Bytes,
    /// The serialized value within the payload's byte layers.
    pub(super) plaintext: Bytes,
    /// The position of the chain that decoded the payload, and its value layer.
    pub(super) chain: usize,
    pub(super) format: Layer,
    /// The value before any nested field was decoded.
    pub(super) outer: Json,
    /// The serialized value within the byte layers of each nested field.
    pub(super) field_plaintexts: Vec<(BodyPath, Bytes)>,
}

impl<'a> MessageView<'a> {
    /// Returns the view of a record before its payload is parsed.
    pub(super) fn new(
        envelopes: &'a Envelopes,
        record: &'a Record,
        remembered: &'a StoredValues,
        of_request: &'a StoredValues,
    ) -> Self {
        let head = record.http.as_ref();
        Self {
            envelopes,
            dir: record.dir,
            head,
            request_head: head.filter(|_| record.kind == Kind::Request),
            remembered,
            of_request,
            bodies: [JsonRef::NULL; 2],
            holder: None,
            sent: [None; 2],
            script_state: None,
        }
    }

    /// Returns the view of a decoded record. `stored` is the values in its `key`.
    pub(super) fn of_decoded(envelopes: &'a Envelopes, record: &'a Record, stored: &'a StoredValues) -> Self {
        Self { bodies: url_query::split_parts(record, record.node()), ..Self::new(envelopes, record, stored, stored) }
    }

    /// Returns what a request supplies to its response.
    pub(super) fn values_for_response(&self) -> StoredValues {
        let capture = |&(id, _): &(InputId, _)| {
            let input = &self.envelopes.inputs[id];
            let bytes = self.read_input(input).ok()?.into_owned();
            Some(StoredValue { name: input.name.clone(), spelling: Spelling::of(&bytes), bytes })
        };
        self.envelopes.request_inputs.iter().filter_map(capture).collect()
    }

    /// Returns the values that a decoded record gives to its client's later messages. One whose inputs the record
    /// lacks is left out.
    pub(super) fn values_to_remember(&self, record: &Record) -> StoredValues {
        let mut values = Vec::new();
        for entry in &self.envelopes.of_named(record).remember {
            let Ok(bytes) = entry.value.evaluate(Some(self), Layer::Field) else { continue };
            let spelling = entry.value.as_input().map_or(Spelling::Hex, |id| self.spelling_of(id, &bytes));
            if !bytes.is_empty() {
                values.push(StoredValue { name: entry.name.clone(), bytes: bytes.into_owned(), spelling });
            }
        }
        values.into_iter().collect()
    }

    /// Returns how the value of an input is written as text.
    pub(super) fn spelling_of(&self, id: InputId, bytes: &[u8]) -> Spelling {
        let stored = self.remembered.get(&self.envelopes.inputs[id].name);
        stored.map_or_else(|| Spelling::of(bytes), |value| value.spelling)
    }

    /// Returns the value of the profile's `client`, if the message has it.
    pub(super) fn client_id(&self) -> Option<Vec<u8>> {
        let id = self.envelopes.client.as_ref()?.evaluate(Some(self), Layer::Field).ok()?;
        if id.is_empty() { None } else { Some(id.into_owned()) }
    }

    fn read_input(&self, input: &'a Input) -> Result<Cow<'a, [u8]>, String> {
        if let Source::Remembered { name, given } = &input.source {
            let value = self.remembered.get(name).map(|value| &value.bytes).or(given.as_ref());
            return value.map(Cow::from).ok_or_else(|| format!("no earlier message of this client gave its {name}"));
        }
        let found = if !input.is_of_request {
            self.read_source(&input.source, self.head)
        } else if let Some(stored) = self.of_request.get(&input.name).filter(|_| self.request_head.is_none()) {
            return Ok(Cow::from(&stored.bytes));
        } else {
            self.request_head.and_then(|head| self.read_source(&input.source, Some(head)))
        };
        input.decode(found.and_then(|bytes| input.cut(bytes)).ok_or_else(|| format!("{input} is missing"))?)
    }

    /// Returns what a source holds in this message.
    pub(super) fn read_source(&self, source: &Source, head: Option<&'a HttpHead>) -> Option<Cow<'a, [u8]>> {
        let sent = self.sent[0].or(self.sent[1]);
        match source {
            Source::Field(path) => self.read_sent_field(path).or_else(|| field_bytes(self.find_field(path)?)),
            Source::Header(name) => head?.raw_header_values(name).next().map(Cow::from),
            Source::Query(name) => url_query::parameter(head?, name),
            Source::Cookie(name) => cookie(head?, name).map(Cow::from),
            Source::Path => Some(url_query::path(head?).into()),
            Source::Target => Some(head?.raw_target().into()),
            Source::Method => Some(head?.method.as_bytes().into()),
            Source::Body => Some(self.sent[0].map_or(&[][..], |sent| &sent.payload).into()),
            Source::Plaintext(None) => Some(sent.map_or(&[][..], |sent| &sent.plaintext).into()),
            Source::Plaintext(Some(path)) => {
                let mut plaintexts = self.sent.into_iter().flatten().flat_map(|sent| &sent.field_plaintexts);
                plaintexts.find(|(field, _)| field == path).map(|(_, plaintext)| Cow::from(&plaintext[..]))
            }
            Source::Remembered { .. } => None,
        }
    }

    /// Finds a field's value. In a list of objects, the one beside the nested field at hand counts.
    pub(super) fn find_field(&self, path: &BodyPath) -> Option<JsonRef<'a>> {
        if let Some((parent, holder)) = self.holder
            && let Some([key]) = path.segments().strip_prefix(parent.segments())
            && holder.json_type() == JsonType::Object
        {
            return holder.get(key.text());
        }
        self.bodies.into_iter().find_map(|body| path.find_first(body))
    }

    /// For a signature, returns a field of the outermost value exactly as it was sent.
    fn read_sent_field(&self, path: &BodyPath) -> Option<Cow<'a, [u8]>> {
        for sent in self.sent.into_iter().flatten() {
            let Some(value) = path.find_first(sent.outer.node()) else { continue };
            // A body is kept without its white space, so an object's bytes are in the plaintext.
            if value.is_container()
                && sent.format == Layer::Json
                && let Some(exact) = exact_json(&sent.plaintext, path)
            {
                return Some(exact.as_bytes().into());
            }
            return field_bytes(value);
        }
        None
    }
}

impl MessageValues for MessageView<'_> {
    fn dir(&self) -> Dir {
        self.dir
    }

    fn named(&self, name: &str, layer: Layer) -> Result<Vec<u8>, DecodeError> {
        let unknown = || DecodeError::new(layer, format!("the profile has no key or value called {name:?}"));
        Ok(self.envelopes.named.get(name).ok_or_else(unknown)?.evaluate(Some(self), layer)?.into_owned())
    }

    fn input(&self, id: usize, layer: Layer) -> Result<Cow<'_, [u8]>, DecodeError> {
        self.read_input(&self.envelopes.inputs[id]).map_err(|why| DecodeError::new(layer, why))
    }
}

/// Returns a string's content, the bytes that a value tags, or else its JSON text. `null` has no value.
fn field_bytes(value: JsonRef<'_>) -> Option<Cow<'_, [u8]>> {
    if let Some(base64) = tagged_base64(value) {
        return from_base64(base64.as_str()?.as_bytes()).ok().map(Cow::from);
    }
    match value.as_str() {
        Some(Cow::Borrowed(text)) => Some(text.as_bytes().into()),
        Some(Cow::Owned(text)) => Some(text.into_bytes().into()),
        None if value == JsonRef::NULL => None,
        None => Some(value.text().as_bytes().into()),
    }
}

/// Returns the string of base64 within a value that stands for bytes.
pub(super) fn tagged_base64(value: JsonRef<'_>) -> Option<JsonRef<'_>> {
    if value.text().starts_with("{\"$bin\":") { value.get("$bin") } else { None }
}

/// Returns the text of the value at `path` within JSON, with the white space that it has there.
fn exact_json<'a>(json: &'a [u8], path: &BodyPath) -> Option<&'a str> {
    let mut text = str::from_utf8(json).ok()?;
    for segment in path.segments() {
        let member: &RawValue = match serde_json::from_str::<Vec<&RawValue>>(text) {
            Ok(items) => items.get(segment.text().parse::<usize>().ok()?)?,
            Err(_) => serde_json::from_str::<HashMap<String, &RawValue>>(text).ok()?.remove(segment.text())?,
        };
        text = member.get();
    }
    Some(text)
}

/// Returns a cookie that a request sends, or that a response sets.
fn cookie<'a>(head: &'a HttpHead, name: &str) -> Option<&'a [u8]> {
    let lines = head.raw_header_values("cookie").chain(head.raw_header_values("set-cookie"));
    let mut pairs = lines.flat_map(|line| line.split(|&byte| byte == b';'));
    pairs.find_map(|pair| pair.trim_ascii().strip_prefix(name.as_bytes())?.strip_prefix(b"="))
}
