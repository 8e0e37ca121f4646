//! The second pass: stand-ins go in, and wire bytes are made again.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{
    Omission, ScrubReport, Scrubber,
    detect::is_binary_body,
    normalize::runs,
    placeholder::{PlaceholderFormat, is_number},
    polling,
    rule_book::{GameRules, SecretClass},
    table::TextKind,
    walk::{Visitor, Walker},
    wrapped,
};
use crate::{
    decode::layers::{LayerTrace, to_base64},
    model::{Body, HeaderEdit, Json, JsonRef, JsonType, Opcode, Record, Splice, Transport},
};

pub(super) struct Replacer<'a> {
    pub(super) scrubber: &'a Scrubber,
    pub(super) report: &'a mut ScrubReport,
}

impl Visitor for Replacer<'_> {
    fn secret(&mut self, class: SecretClass, value: &str) -> Option<String> {
        self.report.count_replacement(class);
        // A value that was never learned gets a stand-in that no learned one has.
        Some(
            self.scrubber
                .secrets
                .get(value)
                .map_or_else(|| PlaceholderFormat::of(class, value).generate(0), |(_, new)| new.into()),
        )
    }

    #[inline]
    fn text(&mut self, text: &str, place: TextKind) -> Option<String> {
        if self.scrubber.is_strict && place.is_value() && !is_plain(text) {
            return Some("…".into());
        }
        self.replace_known(text, place)
    }

    fn whole(&mut self, text: &str) -> Option<String> {
        let (class, stand_in) = self.scrubber.secrets.distinctive(text)?;
        self.report.count_replacement(class);
        Some(stand_in.into())
    }

    #[inline]
    fn finds(&mut self, text: &str) -> bool {
        self.scrubber.secrets.replace(text, TextKind::Mention, drop).is_some()
    }

    #[inline]
    fn number(&mut self, number: &str, place: TextKind) -> Option<String> {
        let Some((class, new)) = self.scrubber.secrets.number(number, place) else {
            let may_be_an_id =
                self.scrubber.is_strict && place == TextKind::Value && number.len() > 5 && is_number(number);
            return may_be_an_id.then(|| PlaceholderFormat::of(SecretClass::Id, number).generate(0));
        };
        self.report.count_replacement(class);
        Some(new.into())
    }

    fn leave_out(&mut self, why: Omission) -> bool {
        self.report.count_omission(why);
        true
    }
}

impl Replacer<'_> {
    /// Replaces the known secrets in a text, and in any base64 within a value.
    #[inline]
    pub(super) fn replace_known(&mut self, text: &str, place: TextKind) -> Option<String> {
        let found = self.scrubber.secrets.replace(text, place, |class| self.report.count_replacement(class));
        let within = place.is_value().then(|| self.within_base64(found.as_deref().unwrap_or(text)));
        within.flatten().or(found)
    }

    /// Looks inside each word that may be base64.
    fn within_base64(&mut self, text: &str) -> Option<String> {
        let mut splice = Splice::new(text);
        for letters in runs(text, wrapped::MIN_BASE64_BYTES, |&byte| wrapped::is_base64_letter(byte)) {
            let padding =
                text[letters.end..].bytes().take((4 - letters.len() % 4) % 4).take_while(|&byte| byte == b'=');
            let word = &text[letters.start..letters.end + padding.count()];
            splice.put(word, self.encoded(word));
        }
        splice.finish()
    }

    /// It may also be a game's ciphertext.
    fn encoded(&mut self, text: &str) -> Option<String> {
        let bytes = wrapped::unwrap(text)?;
        if let Ok(inner) = str::from_utf8(&bytes) {
            return Some(to_base64(self.replace_known(inner, TextKind::Value)?.as_bytes()));
        }
        let opens = |payload: &[u8]| {
            self.scrubber
                .rule_book
                .games
                .iter()
                .any(|game| game.codec().read_loose(payload, &mut LayerTrace::default()).is_some())
        };
        let is_sealed = bytes.len() >= 40 && (opens(text.as_bytes()) || opens(&bytes));
        let known = &self.scrubber.secrets;
        let holds_one = || match wrapped::inflate(&bytes) {
            Some(inflated) => known.replace(&String::from_utf8_lossy(&inflated), TextKind::Vocabulary, drop).is_some(),
            // In noise, a short name turns up by chance. A ticket or a UUID is itself the hex of some bytes.
            None => known.has_long(&bytes) || known.has_long(hex::encode(&bytes).as_bytes()),
        };
        (is_sealed || holds_one()).then(|| self.bytes(text))?
    }
}

/// Neither a word nor a long number, as in a date or a count.
fn is_plain(text: &str) -> bool {
    text.is_ascii()
        && !text.contains(|found: char| found.is_ascii_alphabetic())
        && text.split(|found: char| !found.is_ascii_digit()).all(|digits| digits.len() < 5)
}

fn is_base64(text: &str, shortest: usize) -> bool {
    text.len() >= shortest && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
}

impl Scrubber {
    /// Scrubs all of a record, and encodes its wire bytes again. What cannot be vouched for is left out, with a note.
    pub fn scrub_record(&self, record: &mut Record, report: &mut ScrubReport) {
        let (rules, message) = self.rule_book.rules_for(record);
        let message = message.map(str::to_owned);
        let omission = self.omission(record, rules, message.as_deref());
        let visit = &mut Replacer { scrubber: self, report };
        let mut walk = Walker::new(&self.rule_book, rules, message.as_deref(), record.dir, visit);
        walk.surroundings(record);
        record.session = record.session.take().map(|name| self.scrub_text(&name).into());
        if polling::is_poll(record) && polling::fill(record, &[]).is_some() {
            record.delivered = None;
            return forget_digests(record);
        }
        if let Some(omission) = omission {
            report.count_omission(omission);
            record.mark_left_out(omission.reason());
            if !matches!(record.transport, Transport::WebSocket(Opcode::Ping | Opcode::Pong)) {
                (record.transport, record.delivered) = (Transport::Decoded, None);
            }
            return empty(record);
        }
        let body = |walk: &mut Walker<_>| walk.body(record, record.body.json()?.node());
        // Text is withheld whole, with any keys in it.
        let new = if self.is_strict { walk.shallow(body) } else { body(&mut walk) };
        let settle = rules.hooks.settle.filter(|_| !record.protocol.is_transport());
        let new = new.map(|new| settle.and_then(|settle| settle(record, &new)).unwrap_or(new));
        if self.encode(record, new).is_none() {
            report.count_omission(Omission::Wire);
            (record.raw, record.transport) = (Bytes::new(), Transport::Decoded);
        }
    }

    fn omission(&self, record: &Record, rules: &GameRules, message: Option<&str>) -> Option<Omission> {
        let is_opaque = |text: &str| is_base64(text.trim(), 32) && text.contains(|found: char| found.is_ascii_digit());
        match &record.body {
            Body::None if record.size == 0 && record.raw.is_empty() => None,
            _ if record.undecoded.is_some() || polling::is_poll(record) => Some(Omission::Undecoded),
            Body::None => None,
            Body::Bytes => Some(Omission::Bytes),
            _ if !record.protocol.is_transport() && self.rule_book.games.of(record).is_none() => {
                Some(Omission::NoProfile)
            }
            _ if rules.drops(message.map(|_| record.name.as_str())) => Some(Omission::Unlisted),
            Body::Json(body) => body
                .node()
                .as_str()
                .filter(|text| is_opaque(text) || is_binary_body(record, text))
                .map(|_| Omission::Bytes),
        }
    }

    /// Gives the record its `new` body, if there is one, and wire bytes to match.
    fn encode(&self, record: &mut Record, new: Option<Json>) -> Option<()> {
        let games = &self.rule_book.games;
        // Elsewhere the wire bytes can hold more than the body shows, such as a key.
        let body_is_all = games.of(record).is_none() && record.packet().is_none() && !record.is_unfinished();
        let is_changed = new.is_some();
        let body = new.map_or_else(|| record.body.clone(), Body::Json);
        let encoded = match (&record.transport, body.json()) {
            (Transport::None | Transport::Decoded, _) => {
                record.raw = flags(&record.raw);
                Some(())
            }
            (Transport::WebSocket(Opcode::Close), Some(body)) => {
                close_payload(body.node()).map(|raw| record.set_raw(raw))
            }
            (_, Some(_)) if body_is_all && !is_changed => Some(()),
            (Transport::SocketIo(_), None) => games.rewrite(record, &serde_json::Value::Null).ok(),
            (_, None) => {
                record.set_raw(Bytes::new());
                record.spilled = false;
                Some(())
            }
            (_, Some(body)) => {
                forget_digests(record);
                games.rewrite(record, body).ok()
            }
        };
        record.body = body;
        encoded
    }
}

fn close_payload(body: JsonRef) -> Option<Bytes> {
    let code = u16::try_from(body.get("code")?.as_integer()?).ok()?;
    Some([&code.to_be_bytes(), body.get("reason")?.as_str()?.as_bytes()].concat().into())
}

/// A hash of the real body would confirm a guess at what was in it.
fn forget_digests(record: &mut Record) {
    let is_digest = |name: &[u8]| {
        ["etag", "content-md5", "digest", "content-digest", "repr-digest"]
            .iter()
            .any(|known| name.eq_ignore_ascii_case(known.as_bytes()))
    };
    if let Some(http) = record.http.as_mut().filter(|http| http.raw_headers().any(|(name, _)| is_digest(name))) {
        http.edit_headers(|name, _| if is_digest(name.as_bytes()) { HeaderEdit::Remove } else { HeaderEdit::Keep });
    }
}

fn empty(record: &mut Record) {
    record.set_raw(Bytes::new());
    (record.body, record.spilled) = (Body::None, false);
    forget_digests(record);
    record.http.iter_mut().for_each(|http| http.replace_header("Content-Length", Some("0")));
}

/// Of another tool's row, only what it says with a yes or a no.
fn flags(row: &Bytes) -> Bytes {
    let Ok(row) = Json::parse(row.clone()) else { return Bytes::new() };
    let flags = row.node().entries().filter(|(_, value)| value.json_type() == JsonType::Bool);
    Json::from_serialize(&flags.map(|(key, value)| (key, value.text() == "true")).collect::<BTreeMap<_, _>>())
        .as_bytes()
        .clone()
}
