//! The second pass: stand-ins go in, and wire bytes are made again.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{
    Omission, Report, Scrubber,
    detect::is_binary_body,
    known::Place,
    polling,
    rules::{Class, Rules},
    spelling::runs,
    stand_in::{Mould, is_number},
    walk::{Splice, Visit, Walk},
    wrapped,
};
use crate::{
    decode::layers::{Trail, to_base64},
    model::{Body, Carrier, Json, Node, Opcode, Record, Shape},
};

pub(super) struct Replace<'a> {
    pub(super) scrubber: &'a Scrubber,
    pub(super) report: &'a mut Report,
}

impl Visit for Replace<'_> {
    fn secret(&mut self, class: Class, value: &str) -> Option<String> {
        self.report.replace(class);
        // A value that was never learned gets a stand-in that no learned one has.
        Some(self.scrubber.known.get(value).map_or_else(|| Mould::of(class, value).cast(0), |(_, new)| new.into()))
    }

    #[inline]
    fn text(&mut self, text: &str, place: Place) -> Option<String> {
        if self.scrubber.is_wary && place.is_value() && !is_plain(text) {
            return Some("…".into());
        }
        self.search(text, place)
    }

    fn whole(&mut self, text: &str) -> Option<String> {
        let (class, stand_in) = self.scrubber.known.distinctive(text)?;
        self.report.replace(class);
        Some(stand_in.into())
    }

    #[inline]
    fn finds(&mut self, text: &str) -> bool {
        self.scrubber.known.replace(text, Place::Mention, drop).is_some()
    }

    #[inline]
    fn number(&mut self, number: &str, place: Place) -> Option<String> {
        let Some((class, new)) = self.scrubber.known.number(number, place) else {
            let may_be_an_id = self.scrubber.is_wary && place == Place::Value && number.len() > 5 && is_number(number);
            return may_be_an_id.then(|| Mould::of(Class::Id, number).cast(0));
        };
        self.report.replace(class);
        Some(new.into())
    }

    fn leave_out(&mut self, why: Omission) -> bool {
        self.report.leave_out(why);
        true
    }
}

impl Replace<'_> {
    /// Replaces the known secrets in a text, and in any base64 within a value.
    #[inline]
    pub(super) fn search(&mut self, text: &str, place: Place) -> Option<String> {
        let found = self.scrubber.known.replace(text, place, |class| self.report.replace(class));
        let within = place.is_value().then(|| self.within_base64(found.as_deref().unwrap_or(text)));
        within.flatten().or(found)
    }

    /// Looks inside each word that may be base64.
    fn within_base64(&mut self, text: &str) -> Option<String> {
        let mut splice = Splice::new(text);
        for letters in runs(text, wrapped::SHORTEST, |&byte| wrapped::is_base64_letter(byte)) {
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
            return Some(to_base64(self.search(inner, Place::Value)?.as_bytes()));
        }
        let opens = |payload: &[u8]| {
            self.scrubber
                .book
                .games
                .iter()
                .any(|game| game.codec().read_loose(payload, &mut Trail::default()).is_some())
        };
        let is_sealed = bytes.len() >= 40 && (opens(text.as_bytes()) || opens(&bytes));
        let known = &self.scrubber.known;
        let holds_one = || match wrapped::inflate(&bytes) {
            Some(inflated) => known.replace(&String::from_utf8_lossy(&inflated), Place::Vocabulary, drop).is_some(),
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
    pub fn record(&self, record: &mut Record, report: &mut Report) {
        let (rules, message) = self.book.of(record);
        let message = message.map(str::to_owned);
        let omission = self.omission(record, rules, message.as_deref());
        let visit = &mut Replace { scrubber: self, report };
        let mut walk = Walk::new(&self.book, rules, message.as_deref(), visit);
        walk.surroundings(record);
        record.session = record.session.take().map(|name| self.text(&name).into());
        if polling::is_poll(record) && polling::fill(record, &[]).is_some() {
            record.delivered = None;
            return forget_digests(record);
        }
        if let Some(omission) = omission {
            report.leave_out(omission);
            record.leave_out(omission.reason());
            if !matches!(record.carrier, Carrier::WebSocket(Opcode::Ping | Opcode::Pong)) {
                (record.carrier, record.delivered) = (Carrier::Decoded, None);
            }
            return empty(record);
        }
        let body = |walk: &mut Walk<_>| walk.body(record, record.body.json()?.node());
        // Text is withheld whole, with any keys in it.
        let new = if self.is_wary { walk.shallow(body) } else { body(&mut walk) };
        let settle = rules.hooks.settle.filter(|_| !record.protocol.is_transport());
        let new = new.map(|new| settle.and_then(|settle| settle(record, &new)).unwrap_or(new));
        if self.encode(record, new).is_none() {
            report.leave_out(Omission::Wire);
            (record.raw, record.carrier) = (Bytes::new(), Carrier::Decoded);
        }
    }

    fn omission(&self, record: &Record, rules: &Rules, message: Option<&str>) -> Option<Omission> {
        let is_opaque = |text: &str| is_base64(text.trim(), 32) && text.contains(|found: char| found.is_ascii_digit());
        match &record.body {
            Body::None if record.size == 0 && record.raw.is_empty() => None,
            _ if record.undecoded.is_some() || polling::is_poll(record) => Some(Omission::Undecoded),
            Body::None => None,
            Body::Bytes => Some(Omission::Bytes),
            _ if !record.protocol.is_transport() && self.book.games.of(record).is_none() => Some(Omission::NoProfile),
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
        let games = &self.book.games;
        // Elsewhere the wire bytes can hold more than the body shows, such as a key.
        let body_is_all = games.of(record).is_none() && record.packet().is_none() && !record.is_unfinished();
        let is_changed = new.is_some();
        let body = new.map_or_else(|| record.body.clone(), Body::Json);
        let encoded = match (&record.carrier, body.json()) {
            (Carrier::None | Carrier::Decoded, _) => {
                record.raw = flags(&record.raw);
                Some(())
            }
            (Carrier::WebSocket(Opcode::Close), Some(body)) => {
                close_payload(body.node()).map(|raw| record.set_raw(raw))
            }
            (_, Some(_)) if body_is_all && !is_changed => Some(()),
            (Carrier::SocketIo(_), None) => games.rewrite(record, &serde_json::Value::Null).ok(),
            (_, None) => {
                record.set_raw(Bytes::new());
                record.spilled = false;
                Some(())
            }
            (_, Some(body)) => {
                forget_digests(record);
                games.rewrite_text(record, body).ok()
            }
        };
        record.body = body;
        encoded
    }
}

fn close_payload(body: Node) -> Option<Bytes> {
    let code = u16::try_from(body.get("code")?.integer()?).ok()?;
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
        http.edit_headers(|name, _| is_digest(name.as_bytes()).then_some(None));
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
    let flags = row.node().entries().filter(|(_, value)| value.shape() == Shape::Bool);
    Json::of(&flags.map(|(key, value)| (key, value.text() == "true")).collect::<BTreeMap<_, _>>()).as_bytes().clone()
}
