//! URLs, forms and percent-encoding.

use std::{borrow::Cow, fmt::Write, sync::LazyLock};

use regex::Regex;

use super::{
    markup::is_any,
    placeholder::is_number,
    rule_book::{KeyChain, NamedValue, SecretClass, Siblings},
    table::{TextKind, looks_generated},
    text::{host_of, pattern},
    walk::{Visitor, Walker},
    wrapped,
};
use crate::model::{Splice, text::escape_non_utf8};

/// An escape of a byte outside ASCII, which has been escaped again.
static ESCAPED_TWICE: LazyLock<Regex> = LazyLock::new(|| pattern("%25([89A-F][0-9A-F])"));

impl<V: Visitor> Walker<'_, V> {
    /// An absolute URL, or the end of one. `path_place` is what the words of its path count as.
    pub(super) fn url(&mut self, url: &str, path_place: TextKind) -> Option<String> {
        let mut splice = Splice::new(url);
        let (location, parameters) = url.split_at(url.find(['?', '#']).unwrap_or(url.len()));
        let mut path = location;
        if let Some((_, rest)) = location.split_once("://").filter(|(scheme, _)| is_scheme(scheme)) {
            let authority;
            (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            self.authority(authority, &mut splice);
        }
        splice.put(path, self.url_path(path, path_place));
        // A fragment holds parameters as a query does, and may have a `?` of its own.
        for part in parameters.get(1..).unwrap_or_default().splitn(2, '#') {
            let (route, query) = match part.split_once('?') {
                Some((route, query)) if !route.contains('=') => (route, query),
                _ => part.split_at(0),
            };
            splice.put(route, self.url_path(route, path_place));
            splice.put(query, self.form(query));
        }
        splice.finish()
    }

    fn authority(&mut self, authority: &str, splice: &mut Splice) {
        let mut server = authority;
        if let Some((credentials, rest)) = authority.rsplit_once('@') {
            for part in credentials.split(':') {
                splice.put(part, self.escaped(Some(SecretClass::Token), part));
            }
            server = rest;
        }
        match host_of(server) {
            Some(host) => splice.put(host, self.host(host)),
            None => splice.put(server, self.text(server, TextKind::Value)),
        }
    }

    /// A segment may be the key of the next one, as in `/session/4f9a0c77e1b2` or `/users/arisa`.
    pub(super) fn url_path(&mut self, path: &str, place: TextKind) -> Option<String> {
        let mut splice = Splice::new(path);
        let mut done = 0;
        let mut start = 0;
        let mut previous = "";
        for segment in path.split('/') {
            let is_word = previous.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_-".contains(&byte));
            let class =
                if is_word && !previous.is_empty() { self.class(&KeyChain::root(previous), None) } else { None };
            let is_value = || looks_generated(segment) || (is_number(segment) && segment.len() > 4);
            if class.is_some_and(|class| class == SecretClass::Mention || (class.is_secret() && is_value()))
                && let Some(new) = self.escaped(class, segment)
            {
                splice.put(&path[done..start], self.text(&path[done..start], place));
                splice.put(segment, Some(new));
                done = start + segment.len();
            }
            start += segment.len() + 1;
            previous = segment;
        }
        splice.put(&path[done..], self.text(&path[done..], place));
        splice.finish()
    }

    /// A query or a form's body. Only `&` ends a value.
    pub(super) fn form(&mut self, form: &str) -> Option<String> {
        if form.is_empty() {
            return None;
        }
        if starts_with_escaped_document(form) && !form.contains('&') {
            return self.escaped(None, form);
        }
        let written: Vec<(&str, &str)> =
            form.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, &pair[pair.len()..]))).collect();
        let fields: Vec<NamedValue> =
            written.iter().map(|&(name, value)| (percent_decode(name), value.into())).collect();
        let object = Siblings::of_fields(&fields);
        let mut splice = Splice::new(form);
        for (&(written_name, value), (name, _)) in written.iter().zip(&fields) {
            let path = KeyChain::member(name, None, &object);
            let new_name = self.deeper(|walk| walk.key(&path, None));
            splice.put(written_name, new_name.map(|new| percent_encode(&new, written_name)));
            let class =
                if is_credential_parameter(name, value) { Some(SecretClass::Token) } else { self.class(&path, None) };
            splice.put(value, self.escaped(class, value));
        }
        self.search_across_parts(form, splice.finish())
    }

    /// A value that may be percent-encoded.
    pub(super) fn escaped(&mut self, class: Option<SecretClass>, value: &str) -> Option<String> {
        let decoded = percent_decode(value);
        let new = self.deeper(|walk| walk.classified(class, &decoded))?;
        // Without an escape, nothing tells whether a `+` is a space, so it was not decoded.
        let has_plain_plus = value.contains('+') && !value.contains('%');
        Some(if has_plain_plus { new.replace(' ', "+") } else { percent_encode(&new, value) })
    }
}

/// These words mean a credential only as long parameters of a URL.
pub(super) fn is_credential_parameter(name: &str, value: &str) -> bool {
    is_any(name, &["code", "key"]) && value.len() >= 12
}

fn is_scheme(text: &str) -> bool {
    ["http", "https", "ws", "wss", "ftp", "rtmp"].iter().any(|scheme| text.eq_ignore_ascii_case(scheme))
}

/// Whether the whole text is a URL, or a path with a query.
pub(super) fn is_url(text: &str) -> bool {
    let has_scheme = text.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme));
    let has_query = || text.split_once('?').is_some_and(|(path, query)| !path.contains('=') && query.contains('='));
    (has_scheme || has_query()) && !text.contains(|found: char| found.is_whitespace() || "\"<>".contains(found))
}

/// Whether the whole text is `name=value`, or several such pairs with `&` between them.
pub(super) fn is_form(text: &str) -> bool {
    let is_name = |name: &str| {
        (1..=128).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.[]%$".contains(&byte))
    };
    let Some((name, value)) = text.split_once('=') else { return false };
    if text.contains('&') {
        let has_name = |pair: &str| pair.is_empty() || is_name(pair.split_once('=').map_or(pair, |(name, _)| name));
        return !text.trim_end().contains('\n') && text.split('&').all(has_name);
    }
    // Otherwise it is base64 with its padding, prose, or pairs with another separator.
    let value = value.trim_end_matches('=');
    let has_other_pairs = value.contains('=') && value.contains([';', ',']);
    is_name(name) && !value.is_empty() && !value.contains(char::is_whitespace) && !has_other_pairs
}

/// Whether it starts as percent-encoded JSON or XML does.
pub(super) fn starts_with_escaped_document(text: &str) -> bool {
    text.get(..3).is_some_and(|start| ["%7B", "%5B", "%3C"].iter().any(|known| start.eq_ignore_ascii_case(known)))
}

/// Bytes that are not UTF-8 stay escaped.
fn percent_decode(text: &str) -> Cow<'_, str> {
    if !text.contains('%') {
        return text.into();
    }
    let decode = |text: &str| escape_non_utf8(&Vec::from_iter(percent_encoding::percent_decode_str(text))).into_owned();
    let decoded = decode(text);
    // Some clients escape base64's padding and leave its `+`.
    let has_spaces = text.contains('+') && wrapped::unwrap(&decoded).is_none();
    if has_spaces { decode(&text.replace('+', " ")).into() } else { decoded.into() }
}

/// Escapes `text` as `model` is escaped: a character that stands plain there stays plain.
fn percent_encode(text: &str, model: &str) -> String {
    let mut is_plain = [false; 256];
    for byte in model.bytes().chain(*b"-._") {
        is_plain[usize::from(byte)] = byte.is_ascii() && byte != b'%' && byte != b'+';
    }
    let space = if model.contains('+') { "+" } else { "%20" };
    let mut encoded = String::with_capacity(model.len());
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || is_plain[usize::from(byte)] {
            encoded.push(char::from(byte));
        } else if byte == b' ' {
            encoded.push_str(space);
        } else {
            let _ = write!(encoded, "%{byte:02X}");
        }
    }
    if percent_encoding::percent_decode_str(model).decode_utf8().is_err() {
        return ESCAPED_TWICE.replace_all(&encoded, "%$1").into_owned();
    }
    encoded
}
