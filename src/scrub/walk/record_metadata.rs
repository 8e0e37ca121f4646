//! Walks all of a record but its body and wire bytes: its head, host, name, ids and notes.

use std::{net::IpAddr, sync::LazyLock};

use regex::Regex;

use super::{visitor::Visitor, walker::Walker};
use crate::{
    model::{Record, Splice, Transport},
    scrub::{
        game_secret_lists::{TrafficSecrets, TrafficValue},
        rules::KeyChain,
        secret_class::{SecretClass, TextKind},
        text_predicates::{advance_past, static_regex},
    },
};

/// Text that may be an IPv4 or IPv6 address.
static IP_CANDIDATE: LazyLock<Regex> =
    LazyLock::new(|| static_regex(r"(?-u)\d{1,3}(\.\d{1,3}){3}|[[:xdigit:]]*(:[[:xdigit:]]*){2,7}"));

impl<V: Visitor> Walker<'_, V> {
    /// Scrubs in place everything but the record's own body and its wire bytes.
    pub(crate) fn walk_metadata(&mut self, record: &mut Record) {
        // The path of a game's call or of a socket is the protocol's, even if somebody is called "Load" or "Socket".
        let is_socket = record.http.as_ref().is_some_and(|http| http.query_parameter("EIO").is_some());
        let path_kind =
            if record.protocol.is_transport() && !is_socket { TextKind::Value } else { TextKind::Vocabulary };
        let traffic = self.rule_book.games.extension_for::<dyn TrafficSecrets>(record);
        if let Some(traffic) = traffic {
            traffic.scrub_metadata(record, &mut |value| self.walk_traffic_value(value));
        }
        if let Some(http) = &mut record.http {
            self.walk_head(http, path_kind);
        }

        if let Some(key) = record.key.as_mut().filter(|_| traffic.is_none()) {
            update(key, |key| self.walk_classified(SecretClass::Token, key));
        }
        for id in [&mut record.player, &mut record.battle].into_iter().flatten() {
            update(id, |id| self.walk_classified(SecretClass::Id, id));
        }
        update(&mut record.host, |host| self.walk_host(host));

        if let Transport::SocketIo(packet) = &mut record.transport
            && let Some(namespace) = &mut packet.namespace
        {
            update(namespace, |namespace| self.walk_text(namespace, path_kind));
        }
        if record.name.starts_with('/') {
            update(&mut record.name, |path| self.as_request(|walker| walker.walk_url_path(path, path_kind)));
        } else {
            update(&mut record.name, |name| self.walk_text(name, TextKind::Vocabulary));
        }
        if let Some(event) = &mut record.event {
            update(event, |event| self.walk_text(event, TextKind::Vocabulary));
        }

        let notes = record.notes.iter_mut().filter_map(|note| note.text_mut());
        let undecoded = record.undecoded.as_mut().and_then(|why| why.text_mut());
        for remark in notes.chain(undecoded).chain(&mut record.failure).chain(&mut record.comment) {
            update(remark, |remark| self.walk_remark(remark));
        }
        if let Some(delivered) = record.delivered.as_ref().and_then(|body| self.walk_body(record, body.node())) {
            record.delivered = Some(delivered);
        }
    }

    fn walk_traffic_value(&mut self, value: TrafficValue) -> Option<String> {
        match value {
            TrafficValue::Secret(text) => self.walk_classified(SecretClass::Token, text),
            TrafficValue::Header(name, text) => self.walk_header_value(name, text),
            TrafficValue::Field(name, text) => self.walk_value(self.classify(&KeyChain::root(name), None), text),
            TrafficValue::Url(text) => self.as_request(|walker| walker.walk_url(text, TextKind::Vocabulary)),
        }
    }

    /// Walks a note or a comment, which may give the IP address of a peer that nothing else names.
    fn walk_remark(&mut self, text: &str) -> Option<String> {
        let is_alphanumeric = |character: char| character.is_ascii_alphanumeric();
        let mut splice = Splice::new(text);
        let mut rest = text;
        for candidate in IP_CANDIDATE.find_iter(text) {
            // `net::ERR` holds no address.
            let is_part_of_word = text[..candidate.start()].ends_with(is_alphanumeric)
                || text[candidate.end()..].starts_with(is_alphanumeric);
            let address = candidate.as_str();
            if is_part_of_word || address.parse::<IpAddr>().is_err() {
                continue;
            }
            let before = advance_past(&mut rest, address);
            splice.put(before, self.walk_log(before));
            splice.put(address, self.walk_host(address));
        }
        splice.put(rest, self.walk_log(rest));
        splice.finish()
    }
}

/// Replaces `text` with what `scrub` returns for it, if anything.
fn update(text: &mut String, scrub: impl FnOnce(&str) -> Option<String>) {
    if let Some(scrubbed) = scrub(text) {
        *text = scrubbed;
    }
}
