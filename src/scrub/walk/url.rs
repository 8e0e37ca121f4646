//! Walks hosts, URLs, queries and forms.

use std::net::IpAddr;

use super::{
    percent::{percent_decode, percent_encode_like},
    visitor::Visitor,
    walker::Walker,
};
use crate::{
    model::{Authority, Splice},
    scrub::{
        rules::{KeyChain, NamedValue, Siblings},
        secret_class::{SecretClass, TextKind},
        text_predicates::{advance_past, is_number, is_one_of, looks_generated},
    },
};

const SCHEMES: [&str; 6] = ["http", "https", "ws", "wss", "ftp", "rtmp"];

/// A shorter value of a `code` or `key` parameter is not a credential.
const MIN_CREDENTIAL_PARAMETER_BYTES: usize = 12;

/// A shorter number in a URL's path is not taken for the value of the segment before it.
const MIN_PATH_ID_DIGITS: usize = 5;

/// A text with a longer name before a `=` is not taken for a form.
const MAX_FORM_NAME_BYTES: usize = 128;

impl<V: Visitor> Walker<'_, V> {
    /// Walks a host. An IP address is secret. A server's name is public, unless it was collected as a secret.
    pub(super) fn walk_host(&mut self, host: &str) -> Option<String> {
        match host.parse::<IpAddr>() {
            Ok(ip) if ip.is_loopback() || ip.is_unspecified() => None,
            Ok(_) => self.visitor.visit_secret(SecretClass::Address, host),
            Err(_) if self.rule_book.is_game_host(host) => None,
            Err(_) => self.visitor.visit_text(host, TextKind::Value),
        }
    }

    /// Walks a value whose hosts are secret: a list of addresses, or a URL with or without its scheme.
    pub(super) fn walk_addresses(&mut self, value: &str) -> Option<String> {
        let mut splice = Splice::new(value);
        for item in value.split([',', ';', ' ', '"']).filter(|item| !item.is_empty()) {
            let item = item.strip_prefix("for=").unwrap_or(item);
            let after_scheme = item.split_once("://").map_or(item, |(_, rest)| rest);
            let (authority, path) = split_before(after_scheme, &['/', '?']);
            match host_of(authority) {
                Some(host) => {
                    splice.put(host, self.visitor.visit_secret(SecretClass::Address, &host.to_ascii_lowercase()))
                }
                None => splice.put(authority, self.walk_classified(SecretClass::Detail, authority)),
            }
            splice.put(path, self.walk_text(path, TextKind::Vocabulary));
        }
        splice.finish()
    }

    /// Walks an absolute URL, or one from its path on. The words of its path are searched as `path_kind`.
    pub(super) fn walk_url(&mut self, url: &str, path_kind: TextKind) -> Option<String> {
        let mut splice = Splice::new(url);
        let (mut path, parameters) = split_before(url, &['?', '#']);
        if let Some((scheme, after_scheme)) = path.split_once("://")
            && is_one_of(scheme, &SCHEMES)
        {
            let (authority, rest) = split_before(after_scheme, &['/']);
            self.walk_authority(authority, &mut splice);
            path = rest;
        }
        splice.put(path, self.walk_url_path(path, path_kind));

        // A fragment holds parameters as a query does, and may have a path and a `?` of its own.
        for part in parameters.get(1..).unwrap_or_default().splitn(2, '#') {
            let (route, query) = match part.split_once('?') {
                Some((route, query)) if !route.contains('=') => (route, query),
                _ => part.split_at(0),
            };
            splice.put(route, self.walk_url_path(route, path_kind));
            splice.put(query, self.walk_form(query));
        }
        splice.finish()
    }

    /// Walks the `user:password@host:port` of a URL.
    fn walk_authority(&mut self, authority: &str, splice: &mut Splice) {
        let mut server = authority;
        if let Some((credentials, rest)) = authority.rsplit_once('@') {
            for part in credentials.split(':') {
                splice.put(part, self.walk_percent_encoded(Some(SecretClass::Token), part));
            }
            server = rest;
        }
        match host_of(server) {
            Some(host) => splice.put(host, self.walk_host(host)),
            None => splice.put(server, self.walk_text(server, TextKind::Value)),
        }
    }

    /// Walks a URL's path. A segment may be the key of the next one, as in `/session/4f9a0c77e1b2` or `/users/arisa`.
    pub(super) fn walk_url_path(&mut self, path: &str, kind: TextKind) -> Option<String> {
        let mut splice = Splice::new(path);
        let mut rest = path;
        let mut previous = "";
        for segment in path.split('/') {
            if let Some(class) = self.class_of_segment(previous, segment)
                && let Some(scrubbed) = self.walk_percent_encoded(Some(class), segment)
            {
                let before = advance_past(&mut rest, segment);
                splice.put(before, self.walk_text(before, kind));
                splice.put(segment, Some(scrubbed));
            }
            previous = segment;
        }
        splice.put(rest, self.walk_text(rest, kind));
        splice.finish()
    }

    /// Returns the class that one segment of a path gives the next, if that looks like its value.
    fn class_of_segment(&self, previous: &str, segment: &str) -> Option<SecretClass> {
        let is_word =
            !previous.is_empty() && previous.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_-".contains(&byte));
        if !is_word {
            return None;
        }
        let class = self.classify(&KeyChain::root(previous), None)?;
        let is_value = || looks_generated(segment) || (is_number(segment) && segment.len() >= MIN_PATH_ID_DIGITS);
        (class == SecretClass::Mention || (class.is_secret() && is_value())).then_some(class)
    }

    /// Walks a query or a form's body. Only `&` ends a value.
    pub(super) fn walk_form(&mut self, form: &str) -> Option<String> {
        if form.is_empty() {
            return None;
        }
        if starts_with_encoded_document(form) && !form.contains('&') {
            return self.walk_percent_encoded(None, form);
        }

        let encoded_pairs: Vec<(&str, &str)> =
            form.split('&').map(|pair| pair.split_once('=').unwrap_or(pair.split_at(pair.len()))).collect();
        let fields: Vec<NamedValue> =
            encoded_pairs.iter().map(|&(name, value)| (percent_decode(name), value.into())).collect();
        let siblings = Siblings::from_fields(&fields);
        let mut splice = Splice::new(form);
        for (&(encoded_name, value), (name, _)) in encoded_pairs.iter().zip(&fields) {
            let path = KeyChain::member(name, None, &siblings);
            let new_name = self.within_encoding(|walker| walker.walk_key(&path, None));
            splice.put(encoded_name, new_name.map(|new_name| percent_encode_like(encoded_name, &new_name)));

            let class = if is_credential_parameter(name, value) {
                Some(SecretClass::Token)
            } else {
                self.classify(&path, None)
            };
            splice.put(value, self.walk_percent_encoded(class, value));
        }
        self.search_across_parts(form, splice.finish())
    }
}

/// Returns the host as it is spelled in `host[:port]`, or `None` if the text is not of that form.
pub(super) fn host_of(authority: &str) -> Option<&str> {
    let length = authority.parse::<Authority>().ok()?.host.len();
    authority.strip_prefix('[').unwrap_or(authority).get(..length)
}

/// Whether a URL's parameter is a long `code` or `key`. Those words mean a credential nowhere else.
pub(super) fn is_credential_parameter(name: &str, value: &str) -> bool {
    is_one_of(name, &["code", "key"]) && value.len() >= MIN_CREDENTIAL_PARAMETER_BYTES
}

/// Whether the whole text is a URL, or a path with a query.
pub(super) fn is_url(text: &str) -> bool {
    let has_scheme = text.split_once("://").is_some_and(|(scheme, _)| is_one_of(scheme, &SCHEMES));
    let has_query = || text.split_once('?').is_some_and(|(path, query)| !path.contains('=') && query.contains('='));
    (has_scheme || has_query())
        && !text.contains(|character: char| character.is_whitespace() || "\"<>".contains(character))
}

/// Whether the whole text is `name=value`, or several such pairs with `&` between them.
pub(super) fn is_form(text: &str) -> bool {
    let is_name = |name: &str| {
        (1..=MAX_FORM_NAME_BYTES).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.[]%$".contains(&byte))
    };
    let Some((name, value)) = text.split_once('=') else { return false };
    if text.contains('&') {
        let has_name = |pair: &str| pair.is_empty() || is_name(pair.split_once('=').map_or(pair, |(name, _)| name));
        return !text.trim_end().contains('\n') && text.split('&').all(has_name);
    }

    // A lone `=` may also be base64's padding, or be in prose or in pairs with another separator.
    let value = value.trim_end_matches('=');
    let has_other_pairs = value.contains('=') && value.contains([';', ',']);
    is_name(name) && !value.is_empty() && !value.contains(char::is_whitespace) && !has_other_pairs
}

/// Whether a text starts as percent-encoded JSON or XML does.
pub(super) fn starts_with_encoded_document(text: &str) -> bool {
    text.get(..3).is_some_and(|start| is_one_of(start, &["%7B", "%5B", "%3C"]))
}

/// Splits a text before the first of `delimiters`, or at its end.
fn split_before<'a>(text: &'a str, delimiters: &[char]) -> (&'a str, &'a str) {
    text.split_at(text.find(delimiters).unwrap_or(text.len()))
}
