//! Secrets within text that has no format, such as prose, a log or a script: `key=value` in its many spellings, addresses.

use std::{net::IpAddr, sync::LazyLock};

use regex::Regex;

use super::{
    markup,
    nested::{JsonExtent, object_start},
    pairs::is_password,
    rule_book::SecretClass,
    table::TextKind,
    url::is_credential_parameter,
    walk::{Visitor, Walker},
    wrapped,
};
use crate::model::{Authority, Splice};

const QUOTE: &str = "&quot;";

/// What needs no key to show that it is secret: a JWT, a bearer token, a URL's password, an e-mail address.
static EVIDENT: LazyLock<Regex> = LazyLock::new(|| {
    let jwt = r"(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)";
    let bearer_token = r"Bearer ([\w.~+/=-]*\d[\w.~+/=-]*)";
    let url_password = r"://[\w.%+-]*:([\w.%+~!$*=-]+)@";
    // Any character outside ASCII but for spaces and punctuation, and the ways to escape one.
    let non_ascii = r"(?u:[^\x00-\x7F\s\p{P}])";
    let escaped = r"(?i:%[89a-f]\w|\\u(?:00[89a-f]|0[1-9a-f]\w|[1-9a-f]\w\w)\w|&#\d{3,5};|&\w(?:acute|grave|circ|uml|tilde|cedil);)";
    let word = format!(r"(?:[\w.+-]|{non_ascii}|{escaped})+");
    let domain =
        format!(r"(?:(?:[a-zA-Z]|{non_ascii})(?:[\w.-]|{non_ascii})*|\d{{3}})\.(?:[a-zA-Z]{{2,}}|{non_ascii}{{2,}})");
    // The `u'` and `b'` of Python's strings are no part of an address, as the `o'` of `o'brien` is.
    let email = format!(r"(?:\b[ub]')?({word}(?:(?u:['’・]){word})*@{domain})");
    pattern(&format!("(?-u){jwt}|{bearer_token}|{url_password}|{email}"))
});
static IP: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?-u)\d{1,3}(\.\d{1,3}){3}|[[:xdigit:]]*(:[[:xdigit:]]*){2,7}"));
/// A word in which percent-encoding hides a separator, a quote, an `@` or more of itself.
static ESCAPED_WORD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?-u)[\w.~+*!%-]*%(?i:3A|3D|3E|40|25|22)[\w.~+*!%-]*(?:[:,]%22[\w.~+*!%-]*)*"));
/// From the end of a field's name to its value, in a piece of a multipart body.
static FIELD_VALUE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^["'](?:\r\n[^\r]{1,200}){0,3}\r\n\r\n([^\r]*)"#));

pub(super) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// What a stretch of text turned out to be.
enum Part {
    Secret(SecretClass),
    Encoded,
    Json,
    CutJson,
}

impl<V: Visitor> Walker<'_, V> {
    pub(super) fn text(&mut self, text: &str, place: TextKind) -> Option<String> {
        self.labelled(text, place, memchr::memchr3_iter(b'=', b':', b'>', text.as_bytes()))
    }

    pub(super) fn log(&mut self, text: &str) -> Option<String> {
        let separators = text.bytes().enumerate().filter(|(_, byte)| b"=:> ".contains(byte)).map(|(at, _)| at);
        self.nested_json(text, None).unwrap_or_else(|| self.labelled(text, TextKind::Value, separators))
    }

    /// A note or a comment, which may name a peer that nothing else does.
    pub(super) fn remark(&mut self, text: &str) -> Option<String> {
        let mut splice = Splice::new(text);
        let mut done = 0;
        // `net::ERR` holds no address.
        let stands_alone = |found: &regex::Match| {
            !text[..found.start()].ends_with(|before: char| before.is_ascii_alphanumeric())
                && !text[found.end()..].starts_with(|after: char| after.is_ascii_alphanumeric())
        };
        for found in IP.find_iter(text).filter(|found| stands_alone(found) && found.as_str().parse::<IpAddr>().is_ok())
        {
            splice.put(&text[done..found.start()], self.log(&text[done..found.start()]));
            splice.put(found.as_str(), self.host(found.as_str()));
            done = found.end();
        }
        splice.put(&text[done..], self.log(&text[done..]));
        splice.finish()
    }

    /// A server's name is public, unless it is learned to be someone's. Its address is not.
    pub(super) fn host(&mut self, host: &str) -> Option<String> {
        match host.parse::<IpAddr>() {
            Ok(ip) if ip.is_loopback() || ip.is_unspecified() => None,
            Ok(_) => self.visitor.secret(SecretClass::Address, host),
            Err(_) if self.rule_book.is_game_host(host) => None,
            Err(_) => self.visitor.text(host, TextKind::Value),
        }
    }

    /// A list of addresses, or a URL with or without its scheme.
    pub(super) fn address(&mut self, value: &str) -> Option<String> {
        let mut splice = Splice::new(value);
        for item in value.split([',', ';', ' ', '"']).filter(|item| !item.is_empty()) {
            let item = item.strip_prefix("for=").unwrap_or(item);
            let rest = item.split_once("://").map_or(item, |(_, rest)| rest);
            let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
            match host_of(authority) {
                Some(host) => splice.put(host, self.visitor.secret(SecretClass::Address, &host.to_ascii_lowercase())),
                None => splice.put(authority, self.secret(SecretClass::Detail, authority)),
            }
            splice.put(path, self.text(path, TextKind::Vocabulary));
        }
        splice.finish()
    }

    /// Takes what follows a secret key for a secret, and searches the rest.
    fn labelled(&mut self, text: &str, place: TextKind, separators: impl Iterator<Item = usize>) -> Option<String> {
        let mut separators = separators.peekable();
        let mut listed = self.secrets_in_literals(text);
        listed.extend(self.secrets_in_csv(text));
        listed.sort_by_key(|secret| secret.separator);
        listed.dedup_by_key(|secret| secret.separator);
        let mut listed = listed.into_iter().peekable();
        if separators.peek().is_none() && listed.peek().is_none() {
            return self.unlabelled(text, place);
        }
        let (mut splice, mut done, mut searched, mut parsed) = (Splice::new(text), 0, 0, 0);
        let mut marked = markup::secrets(text, |label| self.class_of(label)).into_iter().peekable();
        while let Some(at) =
            separators.peek().copied().into_iter().chain(listed.peek().map(|next| next.separator)).min()
        {
            separators.next_if_eq(&at);
            let listed = listed
                .next_if(|secret| secret.separator == at)
                .map(|secret| (Part::Secret(secret.class), secret.value));
            let marked = marked.next_if(|marked| marked.separator == at);
            let (Some(before), separator) = (text.get(done..at), text.as_bytes()[at]) else { continue };
            let object = (separator == b':' && at >= parsed && self.is_parsing).then(|| object_start(before));
            let object =
                object.flatten().map(|start| &text[done + start..]).and_then(|rest| match JsonExtent::of(rest) {
                    JsonExtent::Whole(length) => Some((Part::Json, &rest[..length])),
                    JsonExtent::Cut(length) => Some((Part::CutJson, &rest[..length])),
                    JsonExtent::Other(length) => {
                        parsed = text.len() - rest.len() + length;
                        None
                    }
                });
            let found =
                marked.map(|marked| (Part::Secret(marked.class), marked.value)).or(object).or(listed).or_else(|| {
                    let label = label_before(before).filter(|_| separator != b'>')?;
                    if let Some((class, value)) = self.labelled_value(label, text, at) {
                        return Some((Part::Secret(class), value));
                    }
                    let value =
                        (separator == b'=' && at >= searched && self.is_parsing).then(|| unquoted(&text[at + 1..]))?;
                    searched = at + value.len();
                    (value.contains('%') || wrapped::holds_text(value)).then_some((Part::Encoded, value))
                });
            let Some((part, value)) = found else { continue };
            let start = value.as_ptr().addr() - text.as_ptr().addr();
            splice.put(&text[done..start], self.unlabelled(&text[done..start], place));
            let new = match part {
                Part::Secret(class) => self.escaped(Some(class), value),
                Part::Encoded => self.escaped(None, value),
                Part::Json => self.nested_json(value, None).unwrap_or_else(|| self.cut_json(value)),
                Part::CutJson => self.cut_json(value),
            };
            splice.put(value, new);
            done = start + value.len();
        }
        splice.put(&text[done..], self.unlabelled(&text[done..], place));
        splice.finish()
    }

    fn labelled_value<'t>(&self, label: &str, text: &'t str, at: usize) -> Option<(SecretClass, &'t str)> {
        let (separator, after) = (text.as_bytes()[at], &text[at + 1..]);
        if label == "name"
            && let Some(field) = after
                .strip_prefix(['"', '\''])
                .and_then(|rest| rest.get(..rest.bytes().take(64).position(|byte| b"\"'".contains(&byte))?))
            && let Some(class) = self.class_of(field)
        {
            let value = FIELD_VALUE.captures(&after[1 + field.len()..])?.get(1)?;
            return Some((class, value.as_str()));
        }
        let before = text[..at].strip_suffix(label);
        if label == "s"
            && let Some((key, value)) = before.and_then(|before| serialized_pair(before, after))
        {
            return Some((self.class_of(key)?, value));
        }
        let is_parameter = before.is_some_and(|before| before.ends_with(['?', '&']) || before.ends_with("&amp;"));
        let is_credential = || is_parameter && is_credential_parameter(label, unquoted(start_of(after, 16)));
        let is_whole_line = || {
            let starts_line = before.is_some_and(|before| before.is_empty() || before.ends_with('\n'));
            starts_line && is_password(label) && !after.lines().next().unwrap_or_default().contains('=')
        };
        let class = self.class_of(label).or_else(|| is_credential().then_some(SecretClass::Token))?;
        let has_escaped_quotes = after.trim_start_matches(' ').starts_with('\\');
        let after = after.trim_start_matches([' ', '\\']);
        let after = ["Bearer ", "Basic "].iter().find_map(|scheme| after.strip_prefix(scheme)).unwrap_or(after);
        let (value, is_delimited) = match after.chars().next()? {
            quote @ ('"' | '\'') if has_escaped_quotes => {
                (after[1..].split([quote, '\n']).next()?.trim_end_matches('\\'), true)
            }
            quote @ ('"' | '\'') => (until_closing(quote, &after[1..]), true),
            '&' if after.starts_with(QUOTE) => (after[QUOTE.len()..].split(QUOTE).next()?.lines().next()?, true),
            _ if label.eq_ignore_ascii_case("cookie") && separator == b':' => {
                (after.lines().next()?, after.lines().next()?.contains('='))
            }
            _ if separator == b'=' && is_whole_line() => (after.lines().next()?, true),
            _ if separator == b'='
                && class <= SecretClass::Guess
                && (is_parameter || !after.starts_with(['[', '{'])) =>
            {
                (unquoted_credential(after), true)
            }
            _ => (unquoted(after), separator == b'='),
        };
        // In prose or code, what follows "token:" may be any word.
        match is_delimited || value.contains(|found: char| found.is_ascii_digit()) {
            true => Some((class, value)),
            false => (separator == b':' && class <= SecretClass::Guess).then_some((SecretClass::Detail, value)),
        }
    }

    fn unlabelled(&mut self, text: &str, place: TextKind) -> Option<String> {
        if !self.is_parsing || !text.contains('%') {
            return self.evident(text, place);
        }
        let mut splice = Splice::new(text);
        let mut done = 0;
        for word in ESCAPED_WORD.find_iter(text) {
            // A word that stays is searched with its neighbours, since a secret may run on into them.
            if let Some(new) = self.escaped(None, word.as_str()) {
                splice.put(&text[done..word.start()], self.evident(&text[done..word.start()], place));
                splice.put(word.as_str(), Some(new));
                done = word.end();
            }
        }
        splice.put(&text[done..], self.evident(&text[done..], place));
        splice.finish()
    }

    /// Takes what [`EVIDENT`] matches for a secret, and searches the rest.
    fn evident(&mut self, text: &str, place: TextKind) -> Option<String> {
        let may_hold_one = text.contains('@') || text.len() >= 12 && (text.contains("eyJ") || text.contains("Bearer "));
        if !may_hold_one {
            return self.visitor.text(text, place);
        }
        let (mut splice, mut done) = (Splice::new(text), 0);
        for token in EVIDENT.captures_iter(text).filter_map(|found| found.iter().skip(1).flatten().next()) {
            splice.put(&text[done..token.start()], self.among_base64(&text[done..token.start()], place));
            splice.put(token.as_str(), self.visitor.secret(SecretClass::Token, token.as_str()));
            done = token.end();
        }
        splice.put(&text[done..], self.among_base64(&text[done..], place));
        splice.finish()
    }
}

/// The host as it is spelled in `host[:port]`.
pub(super) fn host_of(authority: &str) -> Option<&str> {
    let length = authority.parse::<Authority>().ok()?.host.len();
    authority.strip_prefix('[').unwrap_or(authority).get(..length)
}

fn label_before(text: &str) -> Option<&str> {
    let text = text.strip_suffix(' ').unwrap_or(text);
    let text = text.strip_suffix(['"', '\'', ']']).or(text.strip_suffix(QUOTE)).unwrap_or(text);
    let text = text.strip_suffix('\\').or(text.strip_suffix("%5D")).unwrap_or(text);
    let length =
        text.bytes().rev().take(64).take_while(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte)).count();
    Some(&text[text.len() - length..]).filter(|label| label.bytes().any(|byte| byte.is_ascii_alphabetic()))
}

/// The key and the value around the `s:` of PHP's `s:8:"password";s:4:"hush";`.
fn serialized_pair<'t>(before: &'t str, after: &'t str) -> Option<(&'t str, &'t str)> {
    let (_, key) = before.strip_suffix("\";")?.rsplit_once('"')?;
    let (length, _) = start_of(after, 12).split_once(":\"")?;
    Some((key, after[length.len() + 2..].get(..length.parse().ok()?)?))
}

fn start_of(text: &str, length: usize) -> &str {
    &text[..text.floor_char_boundary(length)]
}

/// The text up to the quote that no backslash escapes, or to the end of the line.
fn until_closing(quote: char, text: &str) -> &str {
    let mut is_escaped = false;
    for (at, found) in text.char_indices() {
        if found == '\n' || (found == quote && !is_escaped) {
            return &text[..at];
        }
        is_escaped = found == '\\' && !is_escaped;
    }
    text
}

/// As [`unquoted`], but a password may have punctuation in it. It ends at a bracket that it did not open, or where
/// the next pair starts.
fn unquoted_credential(text: &str) -> &str {
    let mut open_brackets = 0;
    let mut end = 0;
    loop {
        end += unquoted(&text[end..]).len();
        match text.as_bytes().get(end) {
            Some(b'(' | b'[' | b'{') => open_brackets += 1,
            Some(b')' | b']' | b'}') if open_brackets > 0 => open_brackets -= 1,
            Some(b',' | b';' | b'#') => {
                let next = unquoted(&text[end + 1..]).trim_end_matches('=');
                if next.is_empty() || next.contains(['=', ':']) {
                    return &text[..end];
                }
            }
            _ => return &text[..end],
        }
        end += 1;
    }
}

fn unquoted(text: &str) -> &str {
    let ends = |byte: u8| byte.is_ascii_whitespace() || b"&;,\"'<>()[]{}#\\".contains(&byte);
    &text[..text.bytes().position(ends).unwrap_or(text.len())]
}
