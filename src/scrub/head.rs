//! The start line, headers and trailers.

use super::{
    rule_book::{KeyChain, SecretClass},
    table::TextKind,
    text::host_of,
    walk::{Visitor, Walker},
};
use crate::{
    decode::layers::{from_base64, to_base64},
    model::{HeaderEdit, HttpHead, Splice},
};

impl<V: Visitor> Walker<'_, V> {
    /// `path` is what the words of the URL's path count as.
    pub(super) fn head(&mut self, http: &mut HttpHead, path: TextKind) {
        let url = self.as_request(|walk| walk.url(&http.url, path)).unwrap_or_else(|| http.url.clone());
        // Also where the URL stays: a proxy's request line repeats it, password and all.
        http.set_url(url);
        if http.status.is_some()
            && let Some(line) = self.text(&String::from_utf8_lossy(http.start_line()), TextKind::Vocabulary)
        {
            http.head = [line.as_bytes(), &http.head[http.start_line().len()..]].concat().into();
        }
        self.headers(http);
        if !http.trailers.is_empty() {
            let mut trailers = HttpHead { head: [b"\n", &http.trailers[..]].concat().into(), ..HttpHead::default() };
            self.headers(&mut trailers);
            http.trailers = trailers.head.slice(1..);
        }
    }

    fn headers(&mut self, http: &mut HttpHead) {
        http.edit_headers(|name, value| {
            // A folded line goes on with a value that is gone by now.
            if name.starts_with([' ', '\t']) || self.visitor.text(name, TextKind::Vocabulary).is_some() {
                return HeaderEdit::Remove;
            }
            self.header(name, value).map_or(HeaderEdit::Keep, HeaderEdit::Replace)
        });
    }

    fn header(&mut self, name: &str, value: &str) -> Option<String> {
        let is = |names: &[&str]| names.iter().any(|known| name.eq_ignore_ascii_case(known));
        let path = KeyChain::root(name);
        match self.rules.headers.classify(Some(""), &path).or_else(|| self.client_id_class(&path)) {
            _ if is(&["cookie", "cookie2"]) => self.cookies(value, usize::MAX),
            _ if is(&["set-cookie"]) => self.cookies(value, 1),
            _ if is(&["authorization", "proxy-authorization", "x-authorization"]) => self.authorization(value),
            // A browser can set no other header on a WebSocket, so tokens travel as subprotocols.
            _ if is(&["sec-websocket-protocol"]) => {
                let mut splice = Splice::new(value);
                for item in value.split(',').map(str::trim) {
                    let is_token = item.len() >= 16 && item.bytes().filter(u8::is_ascii_digit).count() >= 3;
                    splice.put(item, if is_token { self.secret(SecretClass::Token, item) } else { self.string(item) });
                }
                splice.finish()
            }
            Some(class) => self.disguised(class, name, value),
            None if is(&["host", ":authority"]) => {
                let (host, mut splice) = (host_of(value).unwrap_or(value), Splice::new(value));
                splice.put(host, self.host(host));
                splice.finish()
            }
            None if is(&["user-agent"]) => self.text(value, TextKind::Vocabulary),
            None if is(&[":path"]) => self.url(value, TextKind::Vocabulary),
            None => self.string(value),
        }
    }

    /// A disguised secret gets the stand-in that it has in the plain, disguised again.
    fn disguised(&mut self, class: SecretClass, name: &str, value: &str) -> Option<String> {
        let book = self.rule_book;
        let mut games = book.all_hooks();
        match games.find_map(|hooks| Some((hooks.disguise_header?, hooks.reveal_header?(name, value)?))) {
            Some((disguise, plain)) => Some(disguise(name, &self.secret(class, &plain).unwrap_or(plain))),
            None => self.secret(class, value),
        }
    }

    /// Names stay, and so do the attributes after the first `count` pairs.
    fn cookies(&mut self, header: &str, count: usize) -> Option<String> {
        let mut splice = Splice::new(header);
        for (number, mut pair) in header.split(';').enumerate() {
            if number >= count {
                // Some tools join several `Set-Cookie`s with commas.
                let next = pair.rsplit_once(',').filter(|(_, next)| next.contains('='));
                let attribute = next.map_or(pair, |(attribute, _)| attribute);
                splice.put(attribute, self.text(attribute, TextKind::Vocabulary));
                let Some((_, next)) = next else { continue };
                pair = next;
            }
            let (name, value) = pair.split_once('=').unwrap_or((&pair[..0], pair));
            let value = value.trim_matches([' ', '"']);
            splice.put(name, self.visitor.text(name, TextKind::Vocabulary));
            splice.put(value, self.cookie(name.trim(), value));
        }
        splice.finish()
    }

    fn cookie(&mut self, name: &str, value: &str) -> Option<String> {
        let listed = self.class_of(name).or_else(|| self.rules.headers.classify(Some(""), &KeyChain::root(name)));
        let class = listed
            .filter(|class| (SecretClass::Token..=SecretClass::Name).contains(class))
            .unwrap_or(SecretClass::Cookie);
        let stand_in = self.escaped(Some(class), value);
        self.learn_parts(value);
        stand_in
    }

    /// A value that is replaced whole may have named parts, which turn up elsewhere alone.
    fn learn_parts(&mut self, value: &str) {
        if V::IS_LEARNING && value.contains(['=', '%', '{']) {
            self.escaped(None, value);
        }
    }

    fn authorization(&mut self, value: &str) -> Option<String> {
        let is_scheme = |(scheme, _): &(&str, &str)| scheme.len() < 20 && !scheme.contains(['=', ':']);
        let Some((scheme, credentials)) = value.split_once(' ').filter(is_scheme) else {
            return self.secret(SecretClass::Token, value);
        };
        let stand_in = self.secret(SecretClass::Token, credentials.trim());
        self.learn_parts(credentials);
        let basic = scheme
            .eq_ignore_ascii_case("basic")
            .then(|| String::from_utf8(from_base64(credentials.as_bytes()).ok()?).ok());
        let Some(pair) = basic.flatten() else { return Some(format!("{scheme} {}", stand_in?)) };
        let parts: Vec<String> =
            pair.splitn(2, ':').map(|part| self.secret(SecretClass::Token, part).unwrap_or_default()).collect();
        Some(format!("{scheme} {}", to_base64(parts.join(":").as_bytes())))
    }
}
