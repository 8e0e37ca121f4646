//! Decides which of a session's records belong to a profile, and decodes them.

use bytes::Bytes;

use super::{
    expression_input_values::MessageView,
    loaded_profile::{Profile, ProfileSource},
    message_codec::{DecodedMessage, EmptyPayload, MessageCodec},
    per_client_values::{Clients, EarlierValues},
    record_labelling,
    script_states::ScriptStates,
    tcp::pairing::Pairing,
};
use crate::{
    decode::{
        self, DecodeContext, DecodeError, Payload, PlainFrame, RecentMap, SessionDecoder,
        layers::{LayerTrace, charset, plain, script::MessageState},
    },
    model::{Authority, Body, ConnectionId, HttpHead, Json, Kind, Note, Record, Transport},
};

/// The state that decoding with one profile needs across the records of one session.
pub(super) struct ProfileReader {
    profile: Profile,
    /// The connections that opened a WebSocket at one of the profile's paths.
    websockets: RecentMap<ConnectionId, Claim>,
    clients: Clients,
    script_states: ScriptStates,
    pairing: Pairing,
}

/// On what condition a message belongs to the profile, judging by its host and path.
#[derive(Clone, Copy, PartialEq)]
enum Claim {
    /// The message is the profile's. If it does not decode, the user should see why.
    Certain,
    /// The server may stand in for the game's. The message is the profile's if it decodes.
    IfItDecodes,
    /// The message is the profile's if it decodes and has one of the fields that `signs` lists.
    IfItHasSigns,
}

impl ProfileReader {
    pub(super) fn new(profile: Profile) -> Self {
        Self {
            profile,
            websockets: RecentMap::default(),
            clients: Clients::default(),
            script_states: ScriptStates::default(),
            pairing: Pairing::default(),
        }
    }

    /// Returns the profile's claim to a request, or `None` if the request cannot be the profile's.
    fn claim(&self, request: &HttpHead, host: &str) -> Option<Claim> {
        let file = self.profile.file();
        let source = self.profile.source();
        if source == ProfileSource::Stored || file.tcp.is_some() || !self.profile.matches_path(request) {
            return None;
        }
        if source == ProfileSource::Chosen || file.hosts.iter().any(|listed| listed.0.matches(host)) {
            return Some(Claim::Certain);
        }
        if !file.signs.is_empty() {
            return Some(Claim::IfItHasSigns);
        }
        if file.hosts.is_empty() {
            return Some(Claim::Certain);
        }
        let server = Authority::new(host, None);
        if server.ip().is_some() || server.is_loopback() { Some(Claim::IfItDecodes) } else { None }
    }

    /// Decodes and labels a record. Returns `false`, and leaves the record alone, if it does not meet the claim.
    fn decode_record(&mut self, record: &mut Record, payload: &Bytes, claim: Claim, trace: &mut LayerTrace) -> bool {
        let file = self.profile.file();
        let outer_layer_count = trace.layers.len();
        let empty = if claim == Claim::Certain { EmptyPayload::HasNoBody } else { EmptyPayload::MustDecode };
        let script_state = file.script.is_some().then(|| self.script_states.before(record));
        let (result, earlier) = self.decode_with_best_values(record, payload, empty, script_state.as_ref(), trace);
        let signature_notes = trace.take_notes();

        let has_sign = |decoded: &DecodedMessage| decoded.body.as_ref().is_some_and(|body| file.has_sign(body.node()));
        match result {
            Ok(decoded) if claim != Claim::IfItHasSigns || has_sign(&decoded) => set_body(record, decoded),
            Err(error) if claim == Claim::Certain => self.set_undecoded(record, payload, &error),
            _ => {
                trace.truncate(outer_layer_count);
                return false;
            }
        }
        // A store's copy has no keys, so it knows less about a signature than the profile did.
        if self.profile.source() != ProfileSource::Stored {
            self.set_signature_notes(record, signature_notes);
        }
        record.protocol = self.profile.protocol().clone();
        record_labelling::describe(file, record);

        if let Some(earlier) = earlier {
            // The layers tell whether the body has a query's payload in it.
            record.layers.clone_from(&trace.layers);
            self.clients.learn(self.profile.envelopes(), record, earlier);
        }
        if let Some(state) = script_state {
            self.script_states.learn(record, state);
        }
        true
    }

    /// Decodes, labels and pairs a frame of one of the profile's TCP connections.
    fn decode_frame(&mut self, record: &mut Record, frame: Result<&PlainFrame, &DecodeError>, trace: &mut LayerTrace) {
        record.protocol = self.profile.protocol().clone();
        record.name = "message".into();
        record.pair = None;
        record.took = None;
        let frame = match frame {
            Ok(frame) => frame,
            Err(error) => {
                record.body = Body::Bytes;
                record.undecoded = error.note();
                return;
            }
        };

        if self.profile.envelopes().tcp.as_ref().is_some_and(|tcp| tcp.format.has_stream_cipher) {
            record.plain_frame = Some(frame.bytes.clone());
        }
        if let Some(cipher) = frame.cipher {
            trace.push(cipher, &frame.bytes);
        }
        self.decode_record(record, &frame.bytes, Claim::Certain, trace);
        if let Some(settings) = &self.profile.file().tcp {
            self.pairing.observe(settings.get_ref(), record);
        }
    }

    /// Marks a record as not decoded, and shows its payload as that of no game. An error page says more as text than
    /// as a note, and a TCP frame's header may still give its name.
    fn set_undecoded(&self, record: &mut Record, payload: &Bytes, error: &DecodeError) {
        let text = charset::decode(payload.clone(), decode::content_type(record), &mut LayerTrace::default());
        record.body = plain::decode(&text, "", &mut LayerTrace::default()).0;
        record.undecoded = error.note();

        if let Some(tcp) = &self.profile.envelopes().tcp
            && let Ok(frame) = tcp.layouts[record.dir].split(payload)
        {
            let value = match plain::as_text(frame.payload, "") {
                Some(text) => Json::from_serialize(text),
                None => Json::binary(frame.payload),
            };
            record.body = frame.into_body(value).map_or(Body::Bytes, Body::Json);
        }
    }

    /// Replaces a record's notes about its signatures.
    fn set_signature_notes(&self, record: &mut Record, mut notes: Vec<Note>) {
        // The store has a request as its client sent it, and the response as the server signed it for the edited one.
        let may_answer_edit = record.kind == Kind::Response
            && record.delivered.is_some()
            && !self.profile.envelopes().request_inputs.is_empty()
            && !record.notes.iter().any(|note| matches!(note, Note::WrongSignature(_)));
        if may_answer_edit && notes.iter().any(|note| matches!(note, Note::WrongSignature(_))) {
            notes = vec![Note::UncheckedSignature("the response may be signed for an edited request".into())];
        }
        record.notes.retain(|note| !note.is_about_signature());
        record.notes.extend(notes);
    }

    /// Decodes a message with the values of the client that it most likely comes from. If it does not decode with
    /// those, or its signature is not right, then other clients' values are tried.
    fn decode_with_best_values(
        &self,
        record: &Record,
        payload: &Bytes,
        empty: EmptyPayload,
        script_state: Option<&MessageState>,
        trace: &mut LayerTrace,
    ) -> (Result<DecodedMessage, DecodeError>, Option<EarlierValues>) {
        let envelopes = self.profile.envelopes();
        let envelope = envelopes.of(record);
        let decode = |earlier: Option<&EarlierValues>, trace: &mut LayerTrace| {
            let (remembered, of_request) = EarlierValues::split(earlier);
            let view = MessageView { script_state, ..MessageView::new(envelopes, record, remembered, of_request) };
            let result = MessageCodec { envelope, record, view }.decode(payload, empty, trace);
            let fit = Fit::of(&result, trace);
            (result, fit)
        };
        if !envelopes.has_state {
            return (decode(None, trace).0, None);
        }

        let outer_layer_count = trace.layers.len();
        let likeliest = self.clients.likeliest_values(envelopes, record);
        let (result, mut best_fit) = decode(Some(&likeliest), trace);
        if best_fit == Fit::Whole {
            return (result, Some(likeliest));
        }

        let mut best = None;
        for other in self.clients.other_values(record, &likeliest, envelope.reads_remembered) {
            let (_, fit) = decode(Some(&other), &mut LayerTrace::default());
            if fit > best_fit {
                (best, best_fit) = (Some(other), fit);
            }
            if best_fit == Fit::Whole {
                break;
            }
        }
        let Some(best) = best else { return (result, Some(likeliest)) };
        trace.truncate(outer_layer_count);
        trace.take_notes();
        (decode(Some(&best), trace).0, Some(best))
    }
}

/// How well a message decodes with one client's values.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Fit {
    Undecoded,
    /// A signature is wrong, or cannot be checked.
    Unsigned,
    Whole,
}

impl Fit {
    fn of(result: &Result<DecodedMessage, DecodeError>, trace: &LayerTrace) -> Self {
        match result {
            Ok(DecodedMessage { field_error: None, .. }) if trace.notes().is_empty() => Self::Whole,
            Ok(DecodedMessage { field_error: None, .. }) => Self::Unsigned,
            _ => Self::Undecoded,
        }
    }
}

impl SessionDecoder for ProfileReader {
    fn decode(&mut self, record: &mut Record, payload: Payload, context: &mut DecodeContext) -> bool {
        let (payload, mut claim) = match (payload, &record.http) {
            (Payload::Http(payload), Some(http)) => match record.kind {
                Kind::Response if record.protocol == *self.profile.protocol() => (payload, Some(Claim::Certain)),
                Kind::Request if http.header("upgrade").is_some_and(|to| to.eq_ignore_ascii_case("websocket")) => {
                    if let Some(claim) = self.claim(http, &record.host) {
                        self.websockets.insert(record.conn, claim);
                        self.clients.open_websocket(self.profile.envelopes(), record);
                    }
                    return false;
                }
                Kind::Request => (payload, self.claim(http, &record.host)),
                _ => return false,
            },
            (Payload::Frame(frame), _) => {
                self.decode_frame(record, frame, &mut context.trace);
                return true;
            }
            (Payload::Message(payload), _) if matches!(record.transport, Transport::WebSocket(_)) => {
                (payload, self.websockets.get(&record.conn).copied())
            }
            _ => return false,
        };

        // A record that this profile decoded before stays its own, even without `--profile`. Only the user's own file
        // is asked afresh, since its author may have changed it.
        if context.earlier_protocol == *self.profile.protocol() && self.profile.source() != ProfileSource::UserFile {
            claim = Some(Claim::Certain);
        }
        let Some(claim) = claim else { return false };
        if !self.decode_record(record, payload, claim, &mut context.trace) {
            return false;
        }
        if record.http.is_none() {
            self.websockets.insert(record.conn, Claim::Certain);
        }
        true
    }
}

fn set_body(record: &mut Record, decoded: DecodedMessage) {
    record.body = decoded.body.map_or(Body::None, Body::Json);
    record.undecoded = decoded.field_error.and_then(|error| error.note());
    // A record keeps its notes when it is decoded again, so it may have this one already.
    if let Some(note) = decoded.warning.map(Note::Remark)
        && !record.notes.contains(&note)
    {
        record.notes.push(note);
    }
}
