//! The second pass of scrubbing, which puts placeholders into records and leaves out what cannot be checked.

use bytes::Bytes;

use super::{
    engineio_polling_bodies,
    game_secret_lists::TrafficSecrets,
    index::SecretIndex,
    reencode::{clear_payload, remove_digest_headers, set_body},
    replacer::Replacer,
    report::{Omission, ScrubReport},
    rules::{GameRules, RuleBook},
    secret_class::TextKind,
    walk::Walker,
};
use crate::{
    decode::{Games, layers::plain},
    model::{Body, Json, Layer, Opcode, Record, Transport},
};

/// A body that is at least this much base64, and nothing else, is taken for ciphertext.
const MIN_OPAQUE_BODY_BYTES: usize = 32;

/// Replaces the secrets that a [`SecretCollector`](super::SecretCollector) found. Threads can share it.
pub struct Scrubber {
    rule_book: RuleBook,
    secrets: SecretIndex,
    /// See [`Self::into_strict`].
    is_strict: bool,
}

impl Scrubber {
    pub(super) fn new(rule_book: RuleBook, secrets: SecretIndex) -> Self {
        Self { rule_book, secrets, is_strict: false }
    }

    /// Makes a scrubber safe that has collected from only some of the records. In a body, it then also withholds any
    /// text or long number that no key accounts for, since a record that it never saw might show that to be a secret.
    pub fn into_strict(self) -> Self {
        Self { is_strict: true, ..self }
    }

    /// Scrubs all of a record, and encodes its wire bytes again. What cannot be checked is left out, with a note.
    pub fn scrub_record(&self, record: &mut Record, report: &mut ScrubReport) {
        let (rules, message_name) = self.rule_book.rules_for(record);
        let message_name = message_name.map(str::to_owned);
        let omission = self.reason_to_omit(record, rules, message_name.is_some());
        // The old wire bytes decode only with the values that scrubbing is about to replace.
        let sent = self.rule_book.games.extension_for::<dyn TrafficSecrets>(record).map(|_| record.clone());

        let mut replacer = self.replacer(report);
        let mut walker = Walker::new(&self.rule_book, rules, message_name.as_deref(), record.dir, &mut replacer);
        walker.walk_metadata(record);
        record.session = record.session.take().map(|name| self.scrub_text(&name).into());

        if engineio_polling_bodies::is_polling_body(record)
            && engineio_polling_bodies::replace_packets(record, &[]).is_some()
        {
            record.delivered = None;
            remove_digest_headers(record);
            return;
        }
        if let Some(omission) = omission {
            report.count_omission(omission);
            omit_payload(record, omission);
            return;
        }

        let mut new_body = match record.body.json() {
            // A strict scrubber withholds a text whole, with any keys in it.
            Some(body) if self.is_strict => walker.without_parsing(|walker| walker.walk_body(record, body.node())),
            Some(body) => walker.walk_body(record, body.node()),
            None => None,
        };
        if let Some(settle) = rules.hooks.settle
            && !record.protocol.is_transport()
            && let Some(settled) = new_body.as_ref().and_then(|body| settle(record, body))
        {
            new_body = Some(settled);
        }
        if !set_body(record, sent.as_ref(), new_body, &self.rule_book.games) {
            report.count_omission(Omission::Wire);
            record.raw = Bytes::new();
            record.plain_frame = None;
            record.transport = Transport::Decoded;
        }
    }

    /// Replaces the known secrets in any text, such as a finding's message or a path with ids among its keys.
    pub fn scrub_text(&self, text: &str) -> String {
        let mut report = ScrubReport::default();
        self.replacer(&mut report).replace_known(text, TextKind::Value).unwrap_or_else(|| text.into())
    }

    /// Replaces the known secrets in an object's key. A key that only resembles a secret stays.
    pub fn scrub_key(&self, key: &str) -> String {
        self.secrets.replace(key, TextKind::Key, drop).unwrap_or_else(|| key.into())
    }

    /// Replaces the known secrets in the name of a game's message. A name that only resembles a secret stays.
    pub fn scrub_name(&self, name: &str) -> String {
        self.secrets.replace(name, TextKind::Vocabulary, drop).unwrap_or_else(|| name.into())
    }

    /// Returns the placeholder of a record's `battle` or `player`, however short the id is.
    pub fn scrub_id(&self, id: &str) -> String {
        self.secrets.get(id).map_or(id, |secret| secret.placeholder).into()
    }

    /// The games whose records it scrubs.
    pub fn games(&self) -> &Games {
        &self.rule_book.games
    }

    /// Whether one of the loaded games lists the host.
    pub fn is_game_host(&self, host: &str) -> bool {
        self.rule_book.is_game_host(host)
    }

    /// Counts the people's names that have stayed somewhere so far, because the same word was a key or a code there.
    pub fn count_spared_names(&self) -> u64 {
        self.secrets.count_spared_names()
    }

    fn replacer<'a>(&'a self, report: &'a mut ScrubReport) -> Replacer<'a> {
        Replacer { secrets: &self.secrets, games: &self.rule_book.games, is_strict: self.is_strict, report }
    }

    /// Returns why a record's whole payload must be left out, or `None` if it can be scrubbed.
    fn reason_to_omit(&self, record: &Record, rules: &GameRules, is_name_known: bool) -> Option<Omission> {
        if record.body == Body::None && record.size == 0 && record.raw.is_empty() {
            return None;
        }
        if record.undecoded.is_some() || engineio_polling_bodies::is_polling_body(record) {
            return Some(Omission::Undecoded);
        }
        let body: &Json = match &record.body {
            Body::None => return None,
            Body::Bytes => return Some(Omission::Bytes),
            Body::Json(body) => body,
        };

        if !record.protocol.is_transport() && self.rule_book.games.of(record).is_none() {
            return Some(Omission::NoProfile);
        }
        if rules.drops(is_name_known.then_some(&record.name)) {
            return Some(Omission::Unlisted);
        }
        let text = body.node().as_str()?;
        (is_opaque_base64(&text) || is_binary_body(record, &text)).then_some(Omission::Bytes)
    }
}

/// Replaces a record's payload with a note that says why it is missing.
fn omit_payload(record: &mut Record, omission: Omission) {
    record.mark_left_out(omission.reason());
    if !matches!(record.transport, Transport::WebSocket(Opcode::Ping | Opcode::Pong)) {
        record.transport = Transport::Decoded;
        record.delivered = None;
    }
    clear_payload(record);
}

/// Whether a text body is one long word of base64.
fn is_opaque_base64(text: &str) -> bool {
    let text = text.trim();
    text.len() >= MIN_OPAQUE_BODY_BYTES
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
        && text.bytes().any(|byte| byte.is_ascii_digit())
}

/// Whether a body that is stored as text is binary. Version 0.1.0 took any valid UTF-8 for text.
fn is_binary_body(record: &Record, text: &str) -> bool {
    let was_parsed = record.layers.iter().any(|layer| matches!(layer, Layer::Json | Layer::Msgpack));
    let content_type = record.header("content-type").filter(|_| record.protocol.is_transport() && !was_parsed);
    // A protobuf message of one long string has no control character but this line feed.
    let is_one_field = matches!(text.as_bytes(), [b'\n', length, rest @ ..] if usize::from(*length) == rest.len());
    !text.is_empty() && (is_one_field || plain::as_text(text.as_bytes(), content_type.unwrap_or_default()).is_none())
}
