//! Makes a profile a [`Game`], by implementing the codec and the traits of the presenter and of replay.

use std::sync::Arc;

use bytes::Bytes;

use super::{
    definition::{Profile, ProfileSource},
    describe,
    session_decoder::ProfileReader,
};
use crate::{
    decode::{
        self, Codec, DecodeError, Game, Selection, SessionDecoder,
        layers::{LayerTrace, compression},
    },
    model::{Dir, Glob, HttpHead, Json, JsonRef, Layer, Record},
    present::Presenter,
    replay::{PlainAdapter, ReplayAdapter},
    scrub::Secrets,
};

impl From<Profile> for Game {
    fn from(profile: Profile) -> Self {
        let file = profile.file();
        let mut secrets = Secrets { hosts: file.host_patterns(), ..file.secrets.clone() };
        secrets.hooks.is_named_by_body = !file.request.name.is_empty();

        let selection = profile.selection();
        let captured_hosts = if selection == Selection::Dormant { Vec::new() } else { file.host_patterns() };

        let profile = Arc::new(profile);
        Game::new(profile.name(), vec![profile.protocol().clone()], profile.clone())
            .with_hosts(captured_hosts)
            .with_selection(selection)
            .with_extension::<dyn Presenter>(profile.clone())
            .with_extension::<dyn ReplayAdapter>(profile)
            .with_extension(Arc::new(secrets))
    }
}

/// The result of decoding a payload that has no context as a message of one direction.
struct Attempt {
    dir: Dir,
    result: Result<Json, DecodeError>,
    layers: Vec<Layer>,
}

impl Attempt {
    /// A key by which the better of two attempts is the greater: it decoded, or else it got through more layers.
    fn progress(&self) -> (bool, usize) {
        (self.result.is_ok(), self.layers.len())
    }

    fn message_name(&self) -> &'static str {
        if self.dir == Dir::Up { "request" } else { "response" }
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

    fn attempt(&self, payload: &Bytes, dir: Dir) -> Attempt {
        let mut trace = LayerTrace::default();
        let result = self.codec(dir).decode_strictly(payload, &mut trace);
        Attempt { dir, result, layers: trace.layers }
    }
}

impl Codec for Profile {
    fn session_decoder(&self) -> Box<dyn SessionDecoder> {
        Box::new(ProfileReader::new(self.clone()))
    }

    fn encode(&self, record: &mut Record, body: &Json) -> Result<Vec<u8>, DecodeError> {
        if body.node() == JsonRef::NULL && record.body.json().is_none() {
            return Ok(Vec::new());
        }
        self.codec_for(record).encode(body, &decode::original_payload(record))
    }

    fn describe(&self, record: &mut Record) {
        describe::describe(self.file(), record);
    }

    fn may_name_by_body(&self, request: &HttpHead) -> bool {
        self.source() != ProfileSource::Stored && !self.file().request.name.is_empty() && self.matches_path(request)
    }

    /// A request that came in its `or` layers gets a response in the response's `or` layers.
    fn response_layers(&self, request: &Record) -> Vec<Layer> {
        let file = self.file();
        let mut request_layers = request.layers.clone();
        request_layers.retain(|&layer| layer != Layer::Charset);

        let chain = match (&file.request.or, &file.response.or) {
            (Some(request_or), Some(response_or))
                if request_layers.starts_with(&Vec::from_iter(request_or.layers())) =>
            {
                response_or
            }
            _ => &file.response.layers,
        };
        chain.layers().chain([Layer::Field]).collect()
    }

    /// Tries the payload as a request and as a response. Unless `--profile` named this profile, it claims only a
    /// payload that has one of its signs and a nested field that it decodes.
    fn read_loose(&self, payload: &[u8], trace: &mut LayerTrace) -> Option<Result<Json, DecodeError>> {
        let payload = Bytes::copy_from_slice(payload);
        let mut best = self.attempt(&payload, Dir::Up);
        let mut other = self.attempt(&payload, Dir::Down);
        if other.progress() > best.progress() {
            std::mem::swap(&mut best, &mut other);
        }

        let has_sign = best.result.as_ref().is_ok_and(|body| self.file().has_sign(body.node()));
        let is_recognised = has_sign && best.layers.contains(&Layer::Field);
        if !is_recognised && self.selection() != Selection::Chosen {
            return None;
        }

        // The better attempt runs again, to fill the caller's trace.
        let mut result = self.codec(best.dir).decode_strictly(&payload, trace);
        if let Err(error) = &mut result
            && let Err(other_error) = &other.result
            && other_error != error
        {
            error.why += &format!(" (as a {}; as a {}, {other_error})", best.message_name(), other.message_name());
            error.needs_key |= other_error.needs_key;
        }
        Some(result)
    }

    fn trace_layers(&self, record: &Record, trace: &mut LayerTrace) -> bool {
        let payload = match &record.http {
            Some(http) => compression::decode_content(http, &record.raw, trace).unwrap_or_default(),
            None => record.raw.clone(),
        };
        // Without the key that the record was decoded with, the trace skips from the ciphertext to the stored body.
        if !payload.is_empty()
            && self.codec_for(record).decode_strictly(&payload, trace).is_err()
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
        describe::summary(self.file(), record)
    }

    fn explain(&self, _: &Record, path: &[&str], value: JsonRef) -> Option<String> {
        describe::explain(self.file(), path, value)
    }
}

impl ReplayAdapter for Profile {
    /// A profile's secrets are volatile too: scrubbed fixtures hold stand-ins, which no live client sends.
    fn is_volatile(&self, message: &Record, field: &str) -> bool {
        let file = self.file();
        PlainAdapter.is_volatile(message, field)
            || Glob::any_matches(&file.volatile, field)
            || file.secrets.lists_key(field)
    }
}
