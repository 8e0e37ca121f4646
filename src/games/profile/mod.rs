//! A game that a TOML file describes. Decoding, encoding and scrubbing all follow from that one description.

mod chain;
mod cipher;
mod codec;
mod describe;
mod file;
mod library;
mod path;
mod reader;
#[cfg(test)]
mod tests;
mod toml_reader;

use std::{cmp::Reverse, path::Path, sync::Arc};

use anyhow::{Result, anyhow};
use bytes::Bytes;
pub use library::ProfileLibrary;

use self::{
    cipher::{Aes, Refusal},
    codec::PayloadCodec,
    file::ProfileFile,
    path::Wildcard,
    toml_reader::ProfileError,
};
use super::Keys;
use crate::{
    decode,
    decode::{
        DecodeError, Game, Selection, SessionDecoder,
        layers::{LayerTrace, compression},
    },
    files,
    model::{Dir, HostPattern, HttpHead, Json, JsonRef, Layer, Protocol, Record},
    present::Presenter,
    replay::{PlainAdapter, ReplayAdapter},
    scrub::Secrets,
};

#[derive(Clone)]
pub(super) struct Profile(Arc<Described>);

struct Described {
    text: String,
    file: ProfileFile,
    ciphers: [Aes; 2],
    role: ProfileSource,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ProfileSource {
    BuiltIn,
    /// A built-in one that `--profile` names: it holds at any host.
    Chosen,
    /// The user's file.
    UserFile,
    /// A store's copy of a user's file. It knows the records that it decoded, and claims no others.
    Stored,
}

impl Profile {
    pub(super) fn read(path: &Path, keys: &Keys, role: ProfileSource) -> Result<Self> {
        Self::parse(&files::read_text(path)?, path, keys, role)
    }

    pub(super) fn parse(text: &str, path: &Path, keys: &Keys, role: ProfileSource) -> Result<Self> {
        let placed = |ProfileError { at, what }| {
            anyhow!(
                "{}, line {}: {what}",
                path.display(),
                text[..text.floor_char_boundary(at.unwrap_or(0))].matches('\n').count() + 1
            )
        };
        let file = ProfileFile::parse(text).map_err(placed)?;
        let cipher = |dir| {
            let side = file.direction(dir);
            let chains =
                [&side.layers].into_iter().chain(&side.or).chain(side.fields.iter().map(|field| &field.layers));
            // A profile that encrypts nothing takes no key.
            let keys = if chains.flat_map(|chain| chain.layers()).any(|layer| layer == Layer::Aes) {
                keys
            } else {
                &Keys::default()
            };
            Aes::new(side.aes.as_ref().unwrap_or(&file.aes), file.name.0.as_str(), keys).map_err(
                |refusal| match refusal {
                    Refusal::File(mistake) => placed(mistake),
                    Refusal::Key(why) => anyhow!(why),
                },
            )
        };
        let ciphers = [cipher(Dir::Up)?, cipher(Dir::Down)?];
        Ok(Self(Arc::new(Described { text: text.into(), file, ciphers, role })))
    }

    pub(super) fn protocol(&self) -> &Protocol {
        &self.0.file.name.0
    }

    fn has_path(&self, call: &HttpHead) -> bool {
        let paths = &self.0.file.paths;
        paths.is_empty() || paths.iter().any(|path| path.get_ref().matches(call.path()))
    }

    fn codec(&self, dir: Dir) -> PayloadCodec<'_> {
        PayloadCodec { side: self.0.file.direction(dir), aes: &self.0.ciphers[dir], content_type: "" }
    }

    /// The codec of a record's direction, for the charset that the record declares.
    fn codec_for<'a>(&'a self, record: &'a Record) -> PayloadCodec<'a> {
        PayloadCodec { content_type: decode::content_type(record), ..self.codec(record.dir) }
    }
}

impl From<Profile> for Game {
    fn from(profile: Profile) -> Self {
        let hosts: Vec<HostPattern> = profile.0.file.hosts.iter().map(|host| host.0.clone()).collect();
        let secrets = Secrets { hosts: hosts.clone(), ..profile.0.file.secrets.clone() };
        let (selection, captured_hosts) = match profile.0.role {
            ProfileSource::BuiltIn => (Selection::Default, hosts),
            ProfileSource::Chosen | ProfileSource::UserFile => (Selection::Chosen, hosts),
            ProfileSource::Stored => (Selection::Dormant, Vec::new()),
        };
        let profile = Arc::new(profile);
        Game::new(profile.name(), vec![profile.protocol().clone()], profile.clone())
            .with_hosts(captured_hosts)
            .with_selection(selection)
            .with_extension::<dyn Presenter>(profile.clone())
            .with_extension::<dyn ReplayAdapter>(profile)
            .with_extension(Arc::new(secrets))
    }
}

impl Profile {
    pub(super) fn name(&self) -> &str {
        self.protocol().as_str()
    }

    fn is_chosen(&self) -> bool {
        matches!(self.0.role, ProfileSource::Chosen | ProfileSource::UserFile)
    }
}

impl decode::Codec for Profile {
    fn session_decoder(&self) -> Box<dyn SessionDecoder> {
        Box::new(reader::ProfileReader::new(self.clone()))
    }

    fn encode(&self, record: &mut Record, body: &Json) -> Result<Vec<u8>, DecodeError> {
        if body.node() == JsonRef::NULL && record.body.json().is_none() {
            return Ok(Vec::new());
        }
        self.codec_for(record).encode(body, &record.layers, &decode::original_payload(record))
    }

    fn describe(&self, record: &mut Record) {
        describe::describe(&self.0.file, record);
    }

    fn may_name_by_body(&self, call: &HttpHead) -> bool {
        self.0.role != ProfileSource::Stored && !self.0.file.request.name.is_empty() && self.has_path(call)
    }

    fn response_layers(&self, request: &Record) -> Vec<Layer> {
        let (asked, answer) = (&self.0.file.request, &self.0.file.response);
        let passed: Vec<Layer> = request.layers.iter().copied().filter(|&layer| layer != Layer::Charset).collect();
        let took_other = asked.or.as_ref().is_some_and(|other| passed.starts_with(&Vec::from_iter(other.layers())));
        answer.or.as_ref().filter(|_| took_other).unwrap_or(&answer.layers).layers().chain([Layer::Field]).collect()
    }

    /// Unless it was asked for, only a payload with a field that it unwraps is told as this game's.
    fn read_loose(&self, payload: &[u8], trail: &mut LayerTrace) -> Option<Result<Json, DecodeError>> {
        let payload = Bytes::copy_from_slice(payload);
        let mut attempts = Dir::BOTH.map(|dir| {
            let mut trail = LayerTrace::default();
            (dir, self.codec(dir).decode_strictly(&payload, &mut trail), trail.layers)
        });
        attempts.sort_by_key(|(_, read, layers)| Reverse((read.is_ok(), layers.len())));
        let [(dir, read, layers), (_, other, _)] = attempts;
        let has_signs = |body: &Json| self.0.file.signs.iter().any(|sign| sign.first(body.node()).is_some());
        if !(self.is_chosen() || layers.contains(&Layer::Field) && read.as_ref().is_ok_and(has_signs)) {
            return None;
        }
        let sides = ["request", "response"];
        Some(self.codec(dir).decode_strictly(&payload, trail).map_err(|fault| match other {
            Err(other) if other != fault => {
                let why = format!("{} (as a {}; as a {}, {other})", fault.why, sides[dir], sides[dir.opposite()]);
                DecodeError { why, needs_key: fault.needs_key || other.needs_key, ..fault }
            }
            _ => fault,
        }))
    }

    fn trace_layers(&self, record: &Record, trail: &mut LayerTrace) -> bool {
        let payload = match &record.http {
            Some(http) => compression::decode_content(http, &record.raw, trail).unwrap_or_default(),
            None => record.raw.clone(),
        };
        // Without the key that it was decoded with, what is known is where the rest led.
        if !payload.is_empty()
            && self.codec_for(record).decode_strictly(&payload, trail).is_err()
            && let (Some(body), Some(&last), None) = (record.body.json(), record.layers.last(), &record.undecoded)
        {
            trail.push(last, body.as_bytes());
        }
        true
    }
}

impl Presenter for Profile {
    fn summary(&self, record: &Record) -> Option<String> {
        describe::summary(&self.0.file, record)
    }

    fn explain(&self, _: &Record, path: &[&str], value: JsonRef) -> Option<String> {
        describe::explain(&self.0.file, path, value)
    }
}

impl ReplayAdapter for Profile {
    /// Secrets too: scrubbed fixtures hold stand-ins, which no live client sends.
    fn is_volatile(&self, message: &Record, field: &str) -> bool {
        let (Secrets { tokens, ids, names, details, addresses, digests, .. }, file) =
            (&self.0.file.secrets, &self.0.file);
        let mut secrets = [tokens, ids, names, details, addresses, digests].into_iter().flatten();
        PlainAdapter.is_volatile(message, field)
            || Wildcard::any(&file.volatile, field)
            || secrets.any(|pattern| Wildcard::of_secret(pattern).matches(&path::fold(field)))
    }
}
