//! Decodes and encodes a whole message: the payloads of its body and its query, and the signatures over them.

use std::{borrow::Cow, slice};

use bytes::Bytes;

use super::{
    compiled_message_layout::{Envelope, Envelopes},
    expression::Source,
    expression_input_values::MessageView,
    payload_codec::{DecodedPayload, OriginalPayload, PayloadCodec},
    script_states,
    signature::{self, Location, Signature},
    url_query,
    values_from_earlier_messages::StoredValues,
};
use crate::{
    decode::{
        self, DecodeError,
        layers::{LayerTrace, script::MessageState},
    },
    model::{Body, Json, JsonRef, Kind, Layer, Note, Record},
};

/// The lowest HTTP status of a response that may well come from outside the game's code, and so without a signature.
const FIRST_UNSIGNED_STATUS: u16 = 300;

/// One message's envelope, with its context.
#[derive(Clone, Copy)]
pub(super) struct MessageCodec<'a> {
    pub(super) envelope: &'a Envelope,
    pub(super) record: &'a Record,
    pub(super) view: MessageView<'a>,
}

/// A message whose payloads' own layers decoded. What was found about its signatures is in the trace.
pub(super) struct DecodedMessage {
    pub(super) body: Option<Json>,
    /// The error of the first nested field that did not decode. Such a field stays in the body as it was sent.
    pub(super) field_error: Option<DecodeError>,
    /// The first flaw that did not stop decoding.
    pub(super) warning: Option<String>,
}

/// What it means if a message has no payload at all.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum EmptyPayload {
    HasNoBody,
    /// The layers get no bytes, which most of them refuse.
    MustDecode,
}

/// The decoded payloads of the HTTP body and of the query.
type Parts = [Option<DecodedPayload>; 2];

impl<'a> MessageCodec<'a> {
    /// Decodes a message whose HTTP body, or whole payload, is `payload`, and checks its signatures.
    pub(super) fn decode(
        self,
        payload: &Bytes,
        empty: EmptyPayload,
        trace: &mut LayerTrace,
    ) -> Result<DecodedMessage, DecodeError> {
        let parts = self.decode_parts(payload, empty, trace)?;
        for signature in &self.envelope.signatures {
            self.check(signature, &parts, trace);
        }

        let mut message = DecodedMessage { body: None, field_error: None, warning: None };
        let [body, query] = parts.map(|part| {
            let part = part?;
            message.field_error = message.field_error.take().or(part.field_error);
            message.warning = message.warning.take().or(part.warning);
            Some(part.body)
        });
        Ok(DecodedMessage { body: url_query::join_parts(query, body), ..message })
    }

    fn decode_parts(self, payload: &Bytes, empty: EmptyPayload, trace: &mut LayerTrace) -> Result<Parts, DecodeError> {
        let query_payload = self.query_payload();
        let mut parts = [None, None];
        if !payload.is_empty() || (empty == EmptyPayload::MustDecode && query_payload.is_empty()) {
            parts[0] = Some(self.body_codec().decode(payload, trace)?);
        }
        if let Some(codec) = self.query_codec().filter(|_| !query_payload.is_empty()) {
            trace.push(Layer::Query, &query_payload);
            parts[1] = Some(codec.decode(&query_payload, trace)?);
        }
        Ok(parts)
    }

    fn query_payload(self) -> Bytes {
        match (&self.envelope.query, &self.record.http) {
            (Some(chain), Some(request)) => url_query::payload(request, chain).into_owned().into(),
            _ => Bytes::new(),
        }
    }

    fn body_codec(self) -> PayloadCodec<'a> {
        PayloadCodec {
            envelope: self.envelope,
            chains: &self.envelope.chains,
            view: self.view,
            content_type: decode::content_type(self.record),
            recorded_layers: self.recorded_layers().next().unwrap_or_default(),
        }
    }

    fn query_codec(self) -> Option<PayloadCodec<'a>> {
        let chains = slice::from_ref(self.envelope.query.as_ref()?);
        let recorded_layers = self.recorded_layers().nth(1).unwrap_or_default();
        Some(PayloadCodec { chains, content_type: "", recorded_layers, ..self.body_codec() })
    }

    /// Returns the layers that the record lists for its HTTP body, and then any for its query.
    fn recorded_layers(self) -> impl Iterator<Item = &'a [Layer]> {
        self.record.layers.split(|&layer| layer == Layer::Query)
    }

    /// Logs whether one signature is right.
    fn check(self, signature: &Signature, parts: &Parts, trace: &mut LayerTrace) {
        let view = self.view_of(parts);
        let location = &signature.location;
        let Some(found) = find_signature(&view, location) else {
            if !signature.is_optional && self.must_be_signed(location, parts) {
                trace.add_note(Note::WrongSignature(format!("there is none {location}")));
            }
            return;
        };
        let verdict =
            self.content(location, parts).and_then(|content| signature.value.verifies(Some(&view), &content, &found));
        signature::report(location, verdict, &signature.value, trace);
    }

    /// Whether a signature's absence is a fault. It is not in an error page, or in what the `or` layers decoded.
    fn must_be_signed(self, location: &Location, parts: &Parts) -> bool {
        let is_in_or_layers = parts[0].as_ref().and_then(|part| part.sent.as_ref()).is_some_and(|sent| sent.chain > 0);
        let has_place = match location {
            Location::Field(_) => parts.iter().any(Option::is_some),
            Location::Header(_) | Location::Query(_) => self.record.http.is_some(),
        };
        has_place && !is_in_or_layers && self.record.status().is_none_or(|status| status < FIRST_UNSIGNED_STATUS)
    }

    /// Returns what a signature sees of the message.
    fn view_of(self, parts: &'a Parts) -> MessageView<'a> {
        MessageView {
            bodies: parts.each_ref().map(|part| part.as_ref().map_or(JsonRef::NULL, |part| part.body.node())),
            sent: parts.each_ref().map(|part| part.as_ref()?.sent.as_ref()),
            ..self.view
        }
    }

    /// Returns the `content` of a signature in a field: the plaintext with that field's text left out.
    fn content(self, location: &Location, parts: &Parts) -> Result<Vec<u8>, DecodeError> {
        let Location::Field(path) = location else { return Ok(Vec::new()) };
        for (part, codec) in parts.iter().zip([Some(self.body_codec()), self.query_codec()]) {
            let (Some(DecodedPayload { sent: Some(sent), .. }), Some(codec)) = (part, codec) else { continue };
            if let Some(found) = path.find_first(sent.outer.node()) {
                let unsigned = sent.outer.replace(found, &Json::from_serialize(""));
                let unsigned =
                    codec.frame_layout().map_or(Ok(unsigned.clone()), |frame| frame.payload_of(&unsigned))?;
                return codec.chains[sent.chain].serialize(&unsigned, &sent.plaintext, &codec.context());
            }
        }
        Ok(Vec::new())
    }
}

fn find_signature<'a>(view: &MessageView<'a>, location: &Location) -> Option<Cow<'a, [u8]>> {
    match location {
        Location::Header(name) => view.head?.raw_header_values(name).next().map(Cow::from),
        Location::Query(name) => url_query::parameter(view.head?, name),
        Location::Field(path) => view.read_source(&Source::Field(path.clone()), None),
    }
}

/// Encodes `body` for `record`, and makes its signatures again: in its head, and in `body` itself. `sent` is the record
/// as it was sent, before any change to its head or its `key`.
pub(super) fn encode(
    envelopes: &Envelopes,
    sent: &Record,
    record: &mut Record,
    body: &mut Json,
) -> Result<Vec<u8>, DecodeError> {
    let values = StoredValues::of(record);
    let encoder = Encoder {
        script_state: script_states::stored_state(&values, record.dir)?,
        envelopes,
        envelope: envelopes.of(sent),
        sent,
        sent_values: StoredValues::of(sent),
        values,
    };
    let mut payload = encoder.encode_payloads(record, body)?;
    for signature in &encoder.envelope.signatures {
        let Some(value) = encoder.sign(signature, record, &payload)? else { continue };
        match (&signature.location, &mut record.http) {
            (Location::Header(name), Some(head)) => head.set_header(name, signature::as_text(&value)?),
            (Location::Query(name), Some(head)) => url_query::replace_parameter(head, name, &value),
            (Location::Field(path), _) => {
                let parts = url_query::split_parts(sent, body.node());
                let Some(old) = parts.into_iter().find_map(|part| path.find_first(part)) else { continue };
                let new = if old.is_container() {
                    Json::binary(&value)
                } else {
                    Json::from_serialize(signature::as_text(&value)?)
                };
                *body = body.replace(old, &new);
                payload = encoder.encode_payloads(record, body)?;
            }
            (_, None) => {}
        }
    }
    Ok(payload.into())
}

/// What stays the same while one message is encoded.
struct Encoder<'a> {
    envelopes: &'a Envelopes,
    envelope: &'a Envelope,
    sent: &'a Record,
    sent_values: StoredValues,
    values: StoredValues,
    script_state: MessageState,
}

impl Encoder<'_> {
    fn codec<'a>(&'a self, record: &'a Record, values: &'a StoredValues) -> MessageCodec<'a> {
        let view = MessageView::new(self.envelopes, record, values, values);
        MessageCodec {
            envelope: self.envelope,
            record,
            view: MessageView { script_state: Some(&self.script_state), ..view },
        }
    }

    /// Returns the payload of the HTTP body, and puts any payload of the query into the record's URL.
    fn encode_payloads(&self, record: &mut Record, body: &Json) -> Result<Bytes, DecodeError> {
        if body.node() == JsonRef::NULL && self.sent.body.json().is_none() && self.envelopes.tcp.is_none() {
            return Ok(Bytes::new());
        }
        let codec = self.codec(record, &self.values);
        let sent = self.codec(self.sent, &self.sent_values);
        let original = OriginalPayload { bytes: &decode::original_payload(self.sent), view: sent.view };
        let Some(query_codec) = codec.query_codec().filter(|_| self.sent.layers.contains(&Layer::Query)) else {
            return Ok(codec.body_codec().encode(body, original)?.into());
        };

        let [body, query] = url_query::split_parts(self.sent, body.node());
        if query == JsonRef::NULL {
            return Err(DecodeError::new(Layer::Query, "the body must keep what the query holds"));
        }
        let payload =
            if body == JsonRef::NULL { Vec::new() } else { codec.body_codec().encode(&body.into(), original)? };
        let query = query_codec.encode(&query.into(), OriginalPayload { bytes: &sent.query_payload(), ..original })?;
        if let (Some(head), Some(sent_head), Some(chain)) = (&mut record.http, &self.sent.http, &self.envelope.query) {
            url_query::set_payload(head, chain, &query, sent_head);
        }
        Ok(payload.into())
    }

    /// Computes one signature for an encoded message. Returns `None` if its sender left that signature out.
    fn sign(&self, signature: &Signature, record: &Record, payload: &Bytes) -> Result<Option<Vec<u8>>, DecodeError> {
        // The signature is computed from the message as its receiver will read it, so both see the same bytes.
        let codec = self.codec(record, &self.values);
        let parts = codec.decode_parts(payload, EmptyPayload::HasNoBody, &mut LayerTrace::default())?;
        let view = codec.view_of(&parts);

        let is_made_up = self.sent.kind == Kind::Response && self.sent.body == Body::None && !payload.is_empty();
        if find_signature(&view, &signature.location).is_none() && !is_made_up {
            return Ok(None);
        }
        signature.value.sign(Some(&view), &codec.content(&signature.location, &parts)?).map(Some)
    }
}
