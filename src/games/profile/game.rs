//! Makes a profile a [`Game`], and implements its codec and its presenter.

use std::sync::Arc;

use bytes::Bytes;

use super::{
    compiled_message_layout::Envelope,
    expression_input_values::MessageView,
    loaded_profile::{Profile, ProfileSource},
    message_codec::{self, DecodedMessage, EmptyPayload, MessageCodec},
    record_labelling, script_states, scrubbing,
    session_decoder::ProfileReader,
    tcp::stream_cipher::ProfileCipher,
    values_from_earlier_messages::StoredValues,
};
use crate::{
    decode::{
        self, Codec, DecodeError, FrameFormat, Game, Selection, SessionDecoder, StreamCipher,
        layers::{
            Chain, LayerTrace, compression,
            script::{MessageState, ScriptState},
        },
    },
    model::{Body, Dir, HttpHead, Json, JsonRef, Kind, Layer, Record},
    present::Presenter,
    replay::ReplayAdapter,
    scrub::{Secrets, TrafficSecrets},
};

impl From<Profile> for Game {
    fn from(profile: Profile) -> Self {
        let file = profile.file();
        let mut secrets = Secrets { hosts: file.host_patterns(), ..file.secrets.clone() };
        secrets.hooks.is_named_by_body = !file.direction(Dir::Up).name.is_empty();
        scrubbing::add_patterns(profile.envelopes(), &mut secrets);

        let selection = profile.selection();
        let captured_hosts = if selection == Selection::Dormant { Vec::new() } else { file.host_patterns() };

        let profile = Arc::new(profile);
        let game = Game::new(profile.name(), vec![profile.protocol().clone()], profile.clone())
            .with_hosts(captured_hosts)
            .with_selection(selection)
            .with_extension::<dyn Presenter>(profile.clone())
            .with_extension::<dyn ReplayAdapter>(profile.clone())
            .with_extension(Arc::new(secrets));
        if profile.envelopes().reads_traffic() { game.with_extension::<dyn TrafficSecrets>(profile) } else { game }
    }
}

/// The result of decoding a payload that came without its connection, in one envelope.
struct Attempt<'a> {
    record: Record,
    envelope: &'a Envelope,
    result: Result<Json, DecodeError>,
    layers: Vec<Layer>,
    has_signature_note: bool,
}

impl Attempt<'_> {
    /// A key by which the better of two attempts is the greater: it decoded, with a right signature, or else it got
    /// through more layers.
    fn progress(&self) -> (bool, bool, usize) {
        (self.result.is_ok(), self.result.is_ok() && !self.has_signature_note, self.layers.len())
    }

    fn message_name(&self) -> &'static str {
        if self.record.dir == Dir::Up { "request" } else { "response" }
    }
}

impl Profile {
    fn selection(&self) -> Selection {
        match self.source() {
            ProfileSource::BuiltIn => Selection::Default,
            ProfileSource::Chosen | ProfileSource::UserFile => Selection::Chosen,
            ProfileSource::Stored => Selection::Dormant,
        }
    }

    /// Decodes a record from its wire bytes, with these values for those of earlier messages.
    fn decode_stored(
        &self,
        record: &Record,
        values: &StoredValues,
        trace: &mut LayerTrace,
    ) -> Result<DecodedMessage, DecodeError> {
        let script_state = script_states::stored_state(values, record.dir).ok();
        self.decode_in_state(record, values, script_state.as_ref(), trace)
    }

    /// Returns the script's state before a record and after it, or `None` if the record does not keep the first.
    fn script_states_around(&self, record: &Record) -> Option<(ScriptState, ScriptState)> {
        let values = StoredValues::of(record);
        let state = script_states::stored_state(&values, record.dir).ok()?;
        // The state counts even if a later layer fails, as it does for the session's decoder.
        let _ = self.decode_in_state(record, &values, Some(&state), &mut LayerTrace::default());
        Some(state.into_before_and_after())
    }

    fn decode_in_state(
        &self,
        record: &Record,
        values: &StoredValues,
        script_state: Option<&MessageState>,
        trace: &mut LayerTrace,
    ) -> Result<DecodedMessage, DecodeError> {
        let payload = match &record.http {
            Some(http) => compression::decode_content(http, &record.raw, trace)?,
            None => record.plain_frame.as_ref().unwrap_or(&record.raw).clone(),
        };
        if record.plain_frame.is_some()
            && let Some(&cipher) = record.layers.first().filter(|&&layer| layer != Layer::Frame)
        {
            trace.push(cipher, &payload);
        }
        let view = MessageView { script_state, ..MessageView::new(self.envelopes(), record, values, values) };
        MessageCodec { envelope: self.envelopes().of(record), record, view }.decode(
            &payload,
            EmptyPayload::HasNoBody,
            trace,
        )
    }

    /// Decodes a payload that came without its connection. The head of `record` serves as its request's too.
    fn read_alone(&self, record: &Record, envelope: &Envelope, trace: &mut LayerTrace) -> Result<Json, DecodeError> {
        let view = MessageView::new(self.envelopes(), record, StoredValues::EMPTY, StoredValues::EMPTY);
        let view = MessageView { request_head: view.head, ..view };
        let decoded = MessageCodec { envelope, record, view }.decode(&record.raw, EmptyPayload::MustDecode, trace)?;
        match decoded.field_error {
            Some(error) => Err(error),
            None => Ok(decoded.body.unwrap_or_else(|| JsonRef::NULL.into())),
        }
    }

    /// Returns the best attempt to read a payload as a message of that direction. Without a URL to select one, each
    /// `[[message]]` is tried if there is a `head`.
    fn attempt(&self, payload: &Bytes, head: Option<&HttpHead>, dir: Dir) -> Attempt<'_> {
        let kind = if dir == Dir::Up { Kind::Request } else { Kind::Response };
        let name = head.map(|head| head.path().to_owned()).unwrap_or_default();
        let record = Record { dir, kind, name, http: head.cloned(), raw: payload.clone(), ..Record::default() };
        let attempt_in = |envelope| {
            let mut trace = LayerTrace::default();
            let result = self.read_alone(&record, envelope, &mut trace);
            let has_signature_note = !trace.notes().is_empty();
            Attempt { record: record.clone(), envelope, result, layers: trace.layers, has_signature_note }
        };

        let mut best = attempt_in(self.envelopes().of(&record));
        if head.is_some_and(|head| head.url.is_empty()) {
            for attempt in self.envelopes().all_of(dir).map(attempt_in) {
                if attempt.progress() > best.progress() {
                    best = attempt;
                }
            }
        }
        best
    }

    /// Tries the payload as a request and as a response. Unless `--profile` named this profile, it claims only a
    /// payload that has one of its signs and a nested field that it decodes.
    fn read_either_way(
        &self,
        payload: &[u8],
        head: Option<&HttpHead>,
        trace: &mut LayerTrace,
    ) -> Option<Result<Json, DecodeError>> {
        let payload = Bytes::copy_from_slice(payload);
        let mut best = self.attempt(&payload, head, Dir::Up);
        let mut other = self.attempt(&payload, head, Dir::Down);
        if other.progress() > best.progress() {
            std::mem::swap(&mut best, &mut other);
        }

        let has_sign = best.result.as_ref().is_ok_and(|body| self.file().has_sign(body.node()));
        let is_recognised = has_sign && best.layers.contains(&Layer::Field);
        if !is_recognised && self.selection() != Selection::Chosen {
            return None;
        }

        // The better attempt runs again, to fill the caller's trace. Its first error stands, since a script that ran too
        // long may have been stopped since.
        let again = self.read_alone(&best.record, best.envelope, trace);
        let mut result = best.result.clone().and(again);
        if let Err(error) = &mut result
            && let Err(other_error) = &other.result
            && other_error != error
        {
            error.why += &format!(" (as a {}; as a {}, {other_error})", best.message_name(), other.message_name());
            error.needs_key |= other_error.needs_key;
        }
        Some(result)
    }
}

impl Codec for Profile {
    fn session_decoder(&self) -> Box<dyn SessionDecoder> {
        Box::new(ProfileReader::new(self.clone()))
    }

    fn encode(&self, record: &mut Record, body: &Json) -> Result<Vec<u8>, DecodeError> {
        self.encode_replacing(None, record, &mut body.clone())
    }

    fn encode_replacing(
        &self,
        sent: Option<&Record>,
        record: &mut Record,
        body: &mut Json,
    ) -> Result<Vec<u8>, DecodeError> {
        match sent {
            Some(sent) => message_codec::encode(self.envelopes(), sent, record, body),
            None => message_codec::encode(self.envelopes(), &record.clone(), record, body),
        }
    }

    fn prepare_answer(&self, request: &Record, answer: &mut Record) {
        let mut values = self.values_for_answer(request, StoredValues::EMPTY);
        if self.file().script.is_some() {
            let after = self.script_states_around(request).map(|(_, after)| after);
            values = values.with(&StoredValues::from_iter([script_states::to_stored(after.as_ref(), Dir::Down)]));
        }
        answer.key = values.to_key(StoredValues::EMPTY);
    }

    fn splits_script_state(&self, sent: &Record, delivered: Option<&Record>) -> bool {
        if self.file().script.is_none() {
            return false;
        }
        let Some((before, of_sender)) = self.script_states_around(sent) else { return true };
        let of_receiver = delivered.and_then(|edited| self.script_states_around(edited));
        !of_sender.is_same_as(of_receiver.map_or(before, |(_, after)| after))
    }

    fn has_script_state(&self, record: &Record) -> bool {
        self.file().script.is_some() && script_states::has_stored_state(record)
    }

    fn answer_depends_on(&self, request: &HttpHead) -> bool {
        self.source() != ProfileSource::Stored
            && !self.envelopes().request_inputs.is_empty()
            && self.matches_path(request)
    }

    fn answer_original_request(&self, edited: &Record, response: &Record) -> Option<Record> {
        let for_client = StoredValues::of(response);
        let for_server = self.values_for_answer(edited, &for_client);
        if for_server == for_client {
            return None;
        }
        let mut trace = LayerTrace::default();
        let decoded = self.decode_stored(response, &for_server, &mut trace).ok()?;
        if decoded.field_error.is_some() || !trace.notes().is_empty() {
            return None;
        }

        let body = decoded.body.map_or(Body::None, Body::Json);
        let mut answer = Record { body, layers: trace.layers, undecoded: None, ..response.clone() };
        let sent = Record { key: for_server.to_key(StoredValues::EMPTY), ..answer.clone() };
        decode::encode_again(self, &sent, &mut answer).ok()?;
        Some(answer)
    }

    fn describe(&self, record: &mut Record) {
        record_labelling::describe(self.file(), record);
    }

    fn framing(&self) -> Option<Arc<FrameFormat>> {
        Some(self.envelopes().tcp.as_ref()?.format.clone())
    }

    fn stream_cipher(&self) -> Option<Box<dyn StreamCipher>> {
        Some(Box::new(ProfileCipher::new(self)?))
    }

    fn may_name_by_body(&self, request: &HttpHead) -> bool {
        self.source() != ProfileSource::Stored
            && !self.file().direction(Dir::Up).name.is_empty()
            && self.matches_path(request)
    }

    /// A request that came in its `or` layers gets a response in the response's `or` layers.
    fn response_layers(&self, request: &Record) -> Vec<Layer> {
        let mut request_layers = request.layers.clone();
        request_layers.retain(|layer| !layer.is_implicit());
        let fits = |chain: &Chain| request_layers.starts_with(&Vec::from_iter(chain.layers()));
        let came_in_or = self.envelopes().of(request).chains.get(1).is_some_and(fits);

        let response = Record { dir: Dir::Down, kind: Kind::Response, ..request.clone() };
        let chains = &self.envelopes().of(&response).chains;
        let chain = chains.get(1).filter(|_| came_in_or).unwrap_or(&chains[0]);
        chain.layers().chain([Layer::Field]).collect()
    }

    fn read_loose(&self, payload: &[u8], trace: &mut LayerTrace) -> Option<Result<Json, DecodeError>> {
        self.read_either_way(payload, None, trace)
    }

    fn read_with_head(
        &self,
        payload: &[u8],
        head: &HttpHead,
        trace: &mut LayerTrace,
    ) -> Option<Result<Json, DecodeError>> {
        self.read_either_way(payload, Some(head), trace)
    }

    fn trace_layers(&self, record: &Record, trace: &mut LayerTrace) -> bool {
        let decoded = self.decode_stored(record, &StoredValues::of(record), trace);
        // Without the key that the record was decoded with, the trace skips from the ciphertext to the stored body.
        if !decoded.is_ok_and(|decoded| decoded.field_error.is_none())
            && record.undecoded.is_none()
            && let Some(body) = record.body.json()
            && let Some(&innermost) = record.layers.last()
        {
            trace.push(innermost, body.as_bytes());
        }
        true
    }
}

impl Presenter for Profile {
    fn summary(&self, record: &Record) -> Option<String> {
        record_labelling::summary(self.file(), record)
    }

    fn explain(&self, _: &Record, path: &[&str], value: JsonRef) -> Option<String> {
        record_labelling::explain(self.file(), path, value)
    }
}
