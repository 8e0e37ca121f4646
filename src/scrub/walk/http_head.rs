//! Walks an HTTP message's start line, headers and trailers.

use super::{url::host_of, visitor::Visitor, walker::Walker};
use crate::{
    decode::layers::{from_base64, to_base64},
    model::{HeaderEdit, HttpHead, Splice},
    scrub::{
        rules::KeyChain,
        secret_class::{SecretClass, TextKind},
        text_predicates::is_one_of,
    },
};

/// A WebSocket subprotocol is taken for a token if it has at least this many bytes, and this many digits among them.
const MIN_SUBPROTOCOL_TOKEN_BYTES: usize = 16;
const MIN_SUBPROTOCOL_TOKEN_DIGITS: usize = 3;

/// A first word of this length or more in an `Authorization` header is not the name of a scheme.
const MAX_SCHEME_BYTES: usize = 20;

impl<V: Visitor> Walker<'_, V> {
    /// Scrubs a head in place. The words of the URL's path are searched as `path_kind`.
    pub(super) fn walk_head(&mut self, http: &mut HttpHead, path_kind: TextKind) {
        let url = self.as_request(|walker| walker.walk_url(&http.url, path_kind));
        // The URL is set even if it is unchanged, because a proxy's request line repeats it with its password.
        http.set_url(url.unwrap_or_else(|| http.url.clone()));
        if http.status.is_some()
            && let Some(line) = self.walk_text(&String::from_utf8_lossy(http.start_line()), TextKind::Vocabulary)
        {
            http.head = [line.as_bytes(), &http.head[http.start_line().len()..]].concat().into();
        }

        self.walk_headers(http, path_kind);
        if !http.trailers.is_empty() {
            // With an empty start line in front, the trailers parse as headers.
            let mut trailers = HttpHead { head: [b"\n", &http.trailers[..]].concat().into(), ..HttpHead::default() };
            self.walk_headers(&mut trailers, path_kind);
            http.trailers = trailers.head.slice(1..);
        }
    }

    fn walk_headers(&mut self, http: &mut HttpHead, path_kind: TextKind) {
        http.edit_headers(|name, value| {
            // A folded line continues a value that has been replaced by now.
            let is_folded_line = name.starts_with([' ', '\t']);
            if is_folded_line || self.visitor.visit_text(name, TextKind::Vocabulary).is_some() {
                return HeaderEdit::Remove;
            }
            // Browsers' HAR files repeat the URL in this pseudo-header.
            let scrubbed = if name == ":path" {
                self.as_request(|walker| walker.walk_url(value, path_kind))
            } else {
                self.walk_header_value(name, value)
            };
            scrubbed.map_or(HeaderEdit::Keep, HeaderEdit::Replace)
        });
    }

    pub(super) fn walk_header_value(&mut self, name: &str, value: &str) -> Option<String> {
        if is_one_of(name, &["cookie", "cookie2"]) {
            return self.walk_cookies(value);
        }
        if is_one_of(name, &["set-cookie"]) {
            return self.walk_set_cookie(value);
        }
        if is_one_of(name, &["authorization", "proxy-authorization", "x-authorization"]) {
            return self.walk_authorization(value);
        }
        if is_one_of(name, &["sec-websocket-protocol"]) {
            return self.walk_subprotocols(value);
        }
        if name.rsplit_once('-').is_some_and(|(_, suffix)| is_one_of(suffix, &["bin"])) {
            return self.walk_binary_metadata(value);
        }
        if let Some(class) = self.classify_header(name).or_else(|| self.client_id_class(&KeyChain::root(name))) {
            return self.walk_listed_header(class, name, value);
        }

        if is_one_of(name, &["host", ":authority"]) {
            let host = host_of(value).unwrap_or(value);
            let mut splice = Splice::new(value);
            splice.put(host, self.walk_host(host));
            return splice.finish();
        }
        if is_one_of(name, &["user-agent"]) {
            return self.walk_text(value, TextKind::Vocabulary);
        }
        if is_one_of(name, &["grpc-message"]) {
            return self.walk_percent_encoded(None, value);
        }
        self.walk_string(value, TextKind::Value)
    }

    /// Walks the base64 of a gRPC header whose name ends in `-bin`. Its bytes cannot be checked, so all of it goes.
    fn walk_binary_metadata(&mut self, value: &str) -> Option<String> {
        if V::IS_COLLECTING
            && let Ok(bytes) = from_base64(value.as_bytes())
            && let Ok(text) = str::from_utf8(&bytes)
        {
            self.walk_classified(SecretClass::LikelyToken, text);
        }
        let placeholder = self.walk_classified(SecretClass::Token, value);
        if V::IS_COLLECTING { None } else { Some(to_base64(placeholder.unwrap_or_default().as_bytes())) }
    }

    fn classify_header(&self, name: &str) -> Option<SecretClass> {
        self.rules.headers.classify(Some(""), &KeyChain::root(name))
    }

    /// Walks a header that a pattern names. If a game obfuscates it, it gets the placeholder of its plain value,
    /// obfuscated in the same way.
    fn walk_listed_header(&mut self, class: SecretClass, name: &str, value: &str) -> Option<String> {
        for hooks in self.rule_book.all_hooks() {
            if let (Some(reveal), Some(disguise)) = (hooks.reveal_header, hooks.disguise_header)
                && let Some(plain) = reveal(name, value)
            {
                let scrubbed = self.walk_classified(class, &plain).unwrap_or(plain);
                return Some(disguise(name, &scrubbed));
            }
        }
        self.walk_classified(class, value)
    }

    /// Walks `Sec-WebSocket-Protocol`. A browser can set no other header on a WebSocket, so tokens are sent in it.
    fn walk_subprotocols(&mut self, header: &str) -> Option<String> {
        let mut splice = Splice::new(header);
        let mut class_from_name = None;
        for subprotocol in header.split(',').map(str::trim) {
            let digits = subprotocol.bytes().filter(u8::is_ascii_digit).count();
            let is_token = subprotocol.len() >= MIN_SUBPROTOCOL_TOKEN_BYTES && digits >= MIN_SUBPROTOCOL_TOKEN_DIGITS;
            let class = if is_token { Some(SecretClass::Token) } else { class_from_name };
            splice.put(subprotocol, self.walk_value(class, subprotocol));
            // A name may come first, as in `access_token, …`.
            class_from_name = self.secret_class_of(subprotocol);
        }
        splice.finish()
    }

    fn walk_cookies(&mut self, header: &str) -> Option<String> {
        let mut splice = Splice::new(header);
        for pair in header.split(';') {
            self.walk_cookie(pair, &mut splice);
        }
        splice.finish()
    }

    /// Walks `Set-Cookie`, whose attributes after the first pair are not secret.
    fn walk_set_cookie(&mut self, header: &str) -> Option<String> {
        let mut splice = Splice::new(header);
        let mut parts = header.split(';');
        self.walk_cookie(parts.next()?, &mut splice);
        for part in parts {
            // Some tools join several of these headers with commas.
            if let Some((attribute, next_cookie)) = part.rsplit_once(',')
                && next_cookie.contains('=')
            {
                splice.put(attribute, self.walk_text(attribute, TextKind::Vocabulary));
                self.walk_cookie(next_cookie, &mut splice);
            } else {
                splice.put(part, self.walk_text(part, TextKind::Vocabulary));
            }
        }
        splice.finish()
    }

    /// Replaces the value of one `name=value` pair, and keeps its name.
    fn walk_cookie(&mut self, pair: &str, splice: &mut Splice) {
        let (name, value) = pair.split_once('=').unwrap_or(pair.split_at(0));
        let value = value.trim_matches([' ', '"']);
        splice.put(name, self.visitor.visit_text(name, TextKind::Vocabulary));

        let class = match self.secret_class_of(name.trim()).or_else(|| self.classify_header(name.trim())) {
            Some(class @ (SecretClass::Token | SecretClass::LikelyToken | SecretClass::Id | SecretClass::Name)) => {
                class
            }
            _ => SecretClass::Cookie,
        };
        splice.put(value, self.walk_percent_encoded(Some(class), value));
        self.collect_named_parts(value);
    }

    fn walk_authorization(&mut self, value: &str) -> Option<String> {
        let is_scheme = |word: &str| word.len() < MAX_SCHEME_BYTES && !word.contains(['=', ':']);
        let Some((scheme, credentials)) = value.split_once(' ').filter(|(first_word, _)| is_scheme(first_word)) else {
            return self.walk_classified(SecretClass::Token, value);
        };
        let placeholder = self.walk_classified(SecretClass::Token, credentials.trim());
        self.collect_named_parts(credentials);

        if scheme.eq_ignore_ascii_case("basic")
            && let Ok(bytes) = from_base64(credentials.as_bytes())
            && let Ok(user_and_password) = str::from_utf8(&bytes)
        {
            let parts = user_and_password.splitn(2, ':');
            let placeholders: Vec<String> =
                parts.map(|part| self.walk_classified(SecretClass::Token, part).unwrap_or_default()).collect();
            return Some(format!("{scheme} {}", to_base64(placeholders.join(":").as_bytes())));
        }
        Some(format!("{scheme} {}", placeholder?))
    }

    /// Collects the named parts of a value that is replaced whole, since they may appear elsewhere on their own.
    fn collect_named_parts(&mut self, value: &str) {
        if V::IS_COLLECTING && value.contains(['=', '%', '{']) {
            self.walk_percent_encoded(None, value);
        }
    }
}
