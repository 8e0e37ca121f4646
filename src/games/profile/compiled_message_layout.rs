//! A profile's envelopes: the layers, signatures and values of each kind of message, compiled once.

use std::{collections::BTreeMap, sync::Arc};

use toml::Spanned;

use super::{
    expression::{Expression, Input, InputId, Place, Secrecy, Source},
    layer_list::LayerBuilder,
    signature::Signature,
    tcp::compiled_settings::TcpProtocol,
    toml_reader::ProfileError,
    toml_settings::{DirectionSettings, FieldSettings, MessageSettings, ProfileFile},
};
use crate::{
    decode::layers::Chain,
    model::{BodyPath, Dir, Glob, HttpHead, Kind, Record},
};

const MAX_MESSAGES: usize = 2000;
const MAX_FIELDS: usize = 1000;
const MAX_SIGNATURES: usize = 8;
const MAX_REMEMBERED: usize = 32;

/// The most entries of `fields` in a profile, counted again for each `[[message]]` that inherits them.
const MAX_FIELDS_IN_PROFILE: usize = 50_000;

/// All of a profile's envelopes, with the inputs that their expressions share.
pub(super) struct Envelopes {
    /// The envelopes of `[request]` and `[response]`.
    usual: [Envelope; 2],
    special: Vec<SpecialEnvelopes>,
    pub(super) inputs: Vec<Input>,
    /// The inputs that a request supplies to its response, or to its WebSocket's messages.
    pub(super) request_inputs: Vec<(InputId, Secrecy)>,
    /// The expression that tells clients apart.
    pub(super) client: Option<Expression>,
    /// Each key, value and remembered value, for the layers that ask by name.
    pub(super) named: BTreeMap<String, Expression>,
    /// Whether any message gives values to a later one.
    pub(super) has_state: bool,
    /// The frames around the payloads, for a game that uses raw TCP.
    pub(super) tcp: Option<Arc<TcpProtocol>>,
}

/// The envelopes of one `[[message]]` table.
struct SpecialEnvelopes {
    paths: Vec<Glob>,
    names: Vec<Glob>,
    envelopes: [Envelope; 2],
}

/// How the messages of one kind and direction are wrapped.
pub(super) struct Envelope {
    /// The chains to try on a payload, in order: `layers`, and then any `or`.
    pub(super) chains: Vec<Chain>,
    /// The layers of a request's query, where that is a payload.
    pub(super) query: Option<Chain>,
    pub(super) fields: Vec<NestedField>,
    pub(super) signatures: Vec<Signature>,
    pub(super) remember: Vec<Remembered>,
    /// Whether the envelope reads a value that an earlier message of the client gave.
    pub(super) reads_remembered: bool,
    /// The inputs in the message itself that go into a key or an IV.
    pub(super) secret_inputs: Vec<InputId>,
}

/// A field of the body whose value is itself encoded.
pub(super) struct NestedField {
    pub(super) path: BodyPath,
    /// All of `path` but its last key.
    pub(super) parent: BodyPath,
    /// The last key of `path`.
    pub(super) key: BodyPath,
    pub(super) layers: Chain,
    /// The values that the body must have for this entry to apply.
    pub(super) when: BTreeMap<BodyPath, Glob>,
    /// Whether a value that does not decode is no error.
    pub(super) is_optional: bool,
}

/// An entry of `remember`.
pub(super) struct Remembered {
    pub(super) name: String,
    pub(super) value: Arc<Expression>,
    pub(super) secrecy: Secrecy,
}

struct EnvelopeBuilder<'a> {
    file: &'a ProfileFile,
    layers: LayerBuilder<'a>,
    request_inputs: BTreeMap<InputId, Secrecy>,
    field_count: usize,
}

impl Envelopes {
    pub(super) fn new<'a>(file: &'a ProfileFile, layers: LayerBuilder<'a>) -> Result<Self, ProfileError> {
        let mut builder = EnvelopeBuilder { file, layers, request_inputs: BTreeMap::new(), field_count: 0 };
        let named = builder.compile_names()?;
        let usual = [builder.build(Dir::Up, None)?, builder.build(Dir::Down, None)?];
        if let Some(message) = file.message.get(MAX_MESSAGES) {
            return Err(ProfileError::at(message, format!("a profile may have {MAX_MESSAGES} of [[message]]")));
        }
        let special = file.message.iter().map(|message| builder.build_special(message)).collect::<Result<_, _>>()?;

        let mut tcp = None;
        if let Some(written) = &file.tcp {
            tcp = Some(Arc::new(TcpProtocol::new(written, file.host_patterns(), &mut builder.layers)?));
        }

        let mut compiler = builder.layers.compiler;
        let mut client = None;
        if let Some(written) = &file.client {
            client = Some(compiler.compile(written, Place::after_parsing(Dir::Up), Secrecy::Public)?);
        }
        let request_inputs = Vec::from_iter(builder.request_inputs);
        let has_state = !request_inputs.is_empty() || file.remembered().next().is_some();
        Ok(Self { usual, special, inputs: compiler.into_inputs(), request_inputs, client, named, has_state, tcp })
    }

    /// Returns the envelope in which a record is decoded and encoded. Only a response has its name by then.
    pub(super) fn of(&self, record: &Record) -> &Envelope {
        let name = (record.kind == Kind::Response).then_some(record.name.as_str());
        self.find(record, name)
    }

    /// Returns the envelope whose `remember` applies to a record that has been decoded and named.
    pub(super) fn of_named(&self, record: &Record) -> &Envelope {
        self.find(record, Some(&record.name))
    }

    fn find(&self, record: &Record, name: Option<&str>) -> &Envelope {
        let matches = |special: &&SpecialEnvelopes| {
            (special.paths.is_empty() || record.http.as_ref().is_some_and(|http| special.covers(http, &record.name)))
                && (special.names.is_empty() || name.is_some_and(|name| Glob::any_matches(&special.names, name)))
        };
        &self.special.iter().find(matches).map_or(&self.usual, |special| &special.envelopes)[record.dir]
    }

    /// Returns every envelope of that direction, the usual one first.
    pub(super) fn all_of(&self, dir: Dir) -> impl Iterator<Item = &Envelope> {
        std::iter::once(&self.usual[dir]).chain(self.special.iter().map(move |special| &special.envelopes[dir]))
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Envelope> {
        self.all_of(Dir::Up).chain(self.all_of(Dir::Down))
    }

    /// Whether any message holds a signature or a secret, or depends on more than its own payload.
    pub(super) fn reads_traffic(&self) -> bool {
        !self.inputs.is_empty()
            || self.all().any(|envelope| envelope.query.is_some() || !envelope.signatures.is_empty())
    }
}

impl SpecialEnvelopes {
    /// Whether one of the `paths` matches. A path with a `?` is matched against the query too.
    fn covers(&self, http: &HttpHead, name: &str) -> bool {
        // `verify` may have put its target's own path in front. A record that is named by its path still has the old one.
        let recorded_path = if name.starts_with('/') && http.path().ends_with(name) { name } else { http.path() };
        let target = http.target().get(http.path().len() - recorded_path.len()..).unwrap_or_default();
        self.paths.iter().any(|path| {
            let has_query = path.literals().iter().any(|literal| literal.contains('?'));
            path.matches(if has_query { target } else { recorded_path })
        })
    }
}

impl EnvelopeBuilder<'_> {
    /// Compiles each name on its own. This also finds the mistakes in values that nothing uses.
    fn compile_names(&mut self) -> Result<BTreeMap<String, Expression>, ProfileError> {
        let keys = self.file.keys.iter().map(|(name, written)| (name, written.span()));
        let values = self.file.values.iter().chain(self.file.remembered());
        let mut named = BTreeMap::new();
        for (name, span) in keys.chain(values.map(|(name, written)| (name, written.span()))) {
            let written = Spanned::new(span, name.clone());
            named.insert(name.clone(), self.layers.compiler.compile(&written, Place::ANYWHERE, Secrecy::Public)?);
        }
        self.layers.compiler.take_used();
        Ok(named)
    }

    fn build_special(&mut self, written: &Spanned<MessageSettings>) -> Result<SpecialEnvelopes, ProfileError> {
        let message = written.get_ref();
        if message.paths.is_empty() && message.names.is_empty() {
            return Err(ProfileError::at(written, "a [[message]] needs `paths` or `names`"));
        }
        for settings in message.request.iter().chain(&message.response) {
            if !settings.get_ref().name.is_empty() || !settings.get_ref().summary.is_empty() {
                return Err(ProfileError::at(settings, "`name` and `summary` belong in [request] and [response]"));
            }
        }
        if let Some(request) = &message.request
            && !message.names.is_empty()
            && request.get_ref().changes_decoding()
        {
            return Err(ProfileError::at(
                request,
                "a request has no name until it is decoded, so with `names` it can only `remember`; use `paths`",
            ));
        }
        Ok(SpecialEnvelopes {
            paths: message.paths.iter().map(|path| path.get_ref().clone()).collect(),
            names: message.names.clone(),
            envelopes: [self.build(Dir::Up, Some(message))?, self.build(Dir::Down, Some(message))?],
        })
    }

    /// Builds one direction's envelope, with any settings of `message` in place of the usual ones.
    fn build(&mut self, dir: Dir, message: Option<&MessageSettings>) -> Result<Envelope, ProfileError> {
        let file = self.file;
        let written = if dir == Dir::Up { &file.request } else { &file.response };
        let usual = written.get_ref();
        let own: &DirectionSettings =
            message.and_then(|message| message.direction(dir)).map_or(usual, Spanned::get_ref);
        let aes = own.aes.as_ref().or(usual.aes.as_ref()).unwrap_or(&file.aes);

        let layers = own.layers.as_ref().or(usual.layers.as_ref());
        let layers = layers.ok_or_else(|| ProfileError::at(written, "`layers` is missing"))?;
        let mut chains = vec![self.layers.build(layers, aes, Place::before_parsing(dir))?];
        if let Some(list) = own.or.as_ref().or(usual.or.as_ref()).filter(|list| !list.get_ref().is_empty()) {
            chains.push(self.layers.build(list, aes, Place::before_parsing(dir))?);
        }
        let mut query = None;
        if let Some(list) = own.query.as_ref().or(usual.query.as_ref()).filter(|list| !list.get_ref().is_empty()) {
            if dir == Dir::Down {
                return Err(ProfileError::at(list, "only a request has a query"));
            }
            query = Some(self.layers.build(list, aes, Place::before_parsing(dir))?);
        }

        let mut fields = Vec::new();
        if let Some(list) = own.fields.as_ref().or(usual.fields.as_ref()) {
            self.field_count += list.get_ref().len();
            if list.get_ref().len() > MAX_FIELDS || self.field_count > MAX_FIELDS_IN_PROFILE {
                let why = format!("a list may have {MAX_FIELDS} fields, and all messages {MAX_FIELDS_IN_PROFILE}");
                return Err(ProfileError::at(list, why));
            }
            for field in list.get_ref() {
                let layers = self.layers.build(&field.layers, aes, Place::after_parsing(dir))?;
                fields.push(NestedField::new(field, layers));
            }
        }
        let mut signatures = Vec::new();
        if let Some(list) = own.signatures.as_ref().or(usual.signatures.as_ref()) {
            if list.get_ref().len() > MAX_SIGNATURES {
                return Err(ProfileError::at(list, format!("a message may have {MAX_SIGNATURES} signatures")));
            }
            for signature in list.get_ref() {
                signatures.push(Signature::new(signature, dir, &mut self.layers.compiler)?);
            }
        }

        let mut used = self.layers.compiler.take_used();
        let is_remembered =
            |(id, _): &(InputId, Secrecy)| matches!(self.layers.compiler.input(*id).source, Source::Remembered { .. });
        // Only running a script tells which values it reads.
        let script_may_read = file.script.is_some() && file.remembered().next().is_some();
        let reads_remembered = script_may_read || used.iter().any(is_remembered);
        let mut remember = Vec::new();
        for (name, value) in own.remember.as_ref().or(usual.remember.as_ref()).into_iter().flatten() {
            if remember.len() == MAX_REMEMBERED {
                return Err(ProfileError::at(value, format!("a message may remember {MAX_REMEMBERED} values")));
            }
            remember.push(self.build_remembered(name, value, dir, &mut used)?);
        }
        let secret_inputs = self.sort_inputs(&used);
        Ok(Envelope { chains, query, fields, signatures, remember, reads_remembered, secret_inputs })
    }

    /// Compiles an entry of `remember`, and adds its inputs to `used`.
    fn build_remembered(
        &mut self,
        name: &str,
        written: &Spanned<String>,
        dir: Dir,
        used: &mut Vec<(InputId, Secrecy)>,
    ) -> Result<Remembered, ProfileError> {
        let value = self.layers.compiler.compile(written, Place::after_parsing(dir), Secrecy::Secret)?;
        if value.reveals_key() {
            return Err(ProfileError::at(
                written,
                "a remembered value is stored with the records, and this one would give a key away; \
                 remember what the traffic says, and add the key in [values]",
            ));
        }
        let own_inputs = self.layers.compiler.take_used();
        let is_public = value.is_public && own_inputs.iter().all(|(_, secrecy)| *secrecy == Secrecy::Public);
        used.extend(own_inputs);
        let secrecy = if is_public { Secrecy::Public } else { Secrecy::Secret };
        Ok(Remembered { name: name.into(), value: Arc::new(value), secrecy })
    }

    /// Notes the inputs that an envelope takes from the request, and returns the secret ones of its own message.
    fn sort_inputs(&mut self, used: &[(InputId, Secrecy)]) -> Vec<InputId> {
        let mut own_secrets = Vec::new();
        for &(id, secrecy) in used {
            if self.layers.compiler.input(id).is_of_request {
                let known = self.request_inputs.entry(id).or_insert(secrecy);
                if secrecy == Secrecy::Secret {
                    *known = secrecy;
                }
            } else if secrecy == Secrecy::Secret && !own_secrets.contains(&id) {
                own_secrets.push(id);
            }
        }
        own_secrets
    }
}

impl NestedField {
    fn new(settings: &FieldSettings, layers: Chain) -> Self {
        let (parent, key) = settings.path.segments().split_at(settings.path.segments().len() - 1);
        Self {
            path: settings.path.clone(),
            parent: parent.iter().cloned().collect(),
            key: key.iter().cloned().collect(),
            layers,
            when: settings.when.clone(),
            is_optional: settings.optional,
        }
    }
}
