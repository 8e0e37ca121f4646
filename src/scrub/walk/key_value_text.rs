//! Finds the value that follows a secret key in free text, in the many spellings of `key=value` and `key: value`.

use std::sync::LazyLock;

use regex::Regex;

use super::{url::is_credential_parameter, visitor::Visitor, walker::Walker};
use crate::scrub::{rules::name_value_pairs::is_password, secret_class::SecretClass, text_predicates::static_regex};

const QUOTE_ENTITY: &str = "&quot;";

/// The most bytes before a separator that are read as its key.
const MAX_KEY_BYTES: usize = 64;

/// How much of a value is read to tell whether it is long enough to be a credential.
const CREDENTIAL_PROBE_BYTES: usize = 16;

/// How much of PHP's serialization is searched for the end of a string's length.
const MAX_PHP_LENGTH_BYTES: usize = 12;

/// In a fragment of a multipart body, all from the quote after a field's name to the end of its value, which it captures.
static MULTIPART_VALUE: LazyLock<Regex> =
    LazyLock::new(|| static_regex(r#"^["'](?:\r\n[^\r]{1,200}){0,3}\r\n\r\n([^\r]*)"#));

/// A key in free text, and what surrounds it.
struct KeyInText<'t> {
    key: &'t str,
    /// The text before the key. It is `None` if a quote or a space stands between the key and its separator.
    before: Option<&'t str>,
    /// `=`, `:` or a space.
    separator: u8,
    /// The text after the separator.
    after: &'t str,
}

/// A value in free text.
struct ValueInText<'t> {
    text: &'t str,
    /// Whether the syntax shows that it is a value. In prose or code, what follows "token:" may be any word.
    is_certain: bool,
}

impl<V: Visitor> Walker<'_, V> {
    /// Returns the class and the value of `key`, if it is secret. Its separator is at `position` in `text`.
    pub(super) fn secret_after_key<'t>(
        &self,
        key: &'t str,
        text: &'t str,
        position: usize,
    ) -> Option<(SecretClass, &'t str)> {
        let found = KeyInText {
            key,
            before: text[..position].strip_suffix(key),
            separator: text.as_bytes()[position],
            after: &text[position + 1..],
        };
        if let Some(field) = found.multipart_field_name()
            && let Some(class) = self.secret_class_of(field)
        {
            let value = MULTIPART_VALUE.captures(&found.after[1 + field.len()..])?.get(1)?;
            return Some((class, value.as_str()));
        }
        if let Some((php_key, value)) = found.php_serialized_pair() {
            return Some((self.secret_class_of(php_key)?, value));
        }

        let class = match self.secret_class_of(key) {
            Some(class) => class,
            None if found.is_credential_parameter() => SecretClass::Token,
            None => return None,
        };
        let value = found.value(class)?;
        if value.is_certain || value.text.contains(|character: char| character.is_ascii_digit()) {
            return Some((class, value.text));
        }
        // As a detail, a plain word is replaced here without being searched for everywhere else.
        (found.separator == b':' && class <= SecretClass::LikelyToken).then_some((SecretClass::Detail, value.text))
    }
}

impl<'t> KeyInText<'t> {
    /// For the `name="…"` of a multipart field, returns what is within the quotes.
    fn multipart_field_name(&self) -> Option<&'t str> {
        if self.key != "name" {
            return None;
        }
        let rest = self.after.strip_prefix(['"', '\''])?;
        rest.get(..rest.bytes().take(MAX_KEY_BYTES).position(|byte| b"\"'".contains(&byte))?)
    }

    /// For the second `s:` of PHP's `s:8:"password";s:4:"hush";`, returns the key before it and the value after it.
    fn php_serialized_pair(&self) -> Option<(&'t str, &'t str)> {
        if self.key != "s" {
            return None;
        }
        let (_, key) = self.before?.strip_suffix("\";")?.rsplit_once('"')?;
        let (length, _) = first_bytes(self.after, MAX_PHP_LENGTH_BYTES).split_once(":\"")?;
        let value = self.after[length.len() + ":\"".len()..].get(..length.parse().ok()?)?;
        Some((key, value))
    }

    fn is_url_parameter(&self) -> bool {
        self.before.is_some_and(|before| before.ends_with(['?', '&']) || before.ends_with("&amp;"))
    }

    fn is_credential_parameter(&self) -> bool {
        self.is_url_parameter()
            && is_credential_parameter(self.key, unquoted_value(first_bytes(self.after, CREDENTIAL_PROBE_BYTES)))
    }

    /// Whether this is a password that has a line to itself, as in a settings file, so that it may contain spaces.
    fn is_password_line(&self) -> bool {
        let starts_line = self.before.is_some_and(|before| before.is_empty() || before.ends_with('\n'));
        starts_line && is_password(self.key) && !self.after.lines().next().unwrap_or_default().contains('=')
    }

    /// Finds where the value of a key of this class starts and ends. Returns `None` if the text ends first.
    fn value(&self, class: SecretClass) -> Option<ValueInText<'t>> {
        let has_escaped_quotes = self.after.trim_start_matches(' ').starts_with('\\');
        let rest = self.after.trim_start_matches([' ', '\\']);
        let rest = ["Bearer ", "Basic "].iter().find_map(|scheme| rest.strip_prefix(scheme)).unwrap_or(rest);
        let first = rest.chars().next()?;
        let certain = |text| Some(ValueInText { text, is_certain: true });

        if matches!(first, '"' | '\'') {
            if has_escaped_quotes {
                return certain(rest[1..].split([first, '\n']).next()?.trim_end_matches('\\'));
            }
            return certain(until_closing_quote(first, &rest[1..]));
        }
        if let Some(quoted) = rest.strip_prefix(QUOTE_ENTITY) {
            return certain(quoted.split(QUOTE_ENTITY).next()?.lines().next()?);
        }
        if self.separator == b':' && self.key.eq_ignore_ascii_case("cookie") {
            let line = rest.lines().next()?;
            return Some(ValueInText { text: line, is_certain: line.contains('=') });
        }
        if self.separator != b'=' {
            return Some(ValueInText { text: unquoted_value(rest), is_certain: false });
        }

        if self.is_password_line() {
            return certain(rest.lines().next()?);
        }
        if class <= SecretClass::LikelyToken && (self.is_url_parameter() || !rest.starts_with(['[', '{'])) {
            return certain(unquoted_credential(rest));
        }
        certain(unquoted_value(rest))
    }
}

/// Returns the key that a text ends with, ignoring a space and a closing quote or bracket after it.
pub(super) fn trailing_key(text: &str) -> Option<&str> {
    let text = text.strip_suffix(' ').unwrap_or(text);
    let text = text.strip_suffix(']').unwrap_or(text);
    let text = text.strip_suffix(['"', '\'']).or(text.strip_suffix(QUOTE_ENTITY)).unwrap_or(text);
    let text = text.strip_suffix('\\').or(text.strip_suffix("%5D")).unwrap_or(text);

    let is_key_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    let length = text.bytes().rev().take(MAX_KEY_BYTES).take_while(is_key_byte).count();
    let key = &text[text.len() - length..];
    key.bytes().any(|byte| byte.is_ascii_alphabetic()).then_some(key)
}

/// Returns the start of a text, up to white space or punctuation that ends a value.
pub(super) fn unquoted_value(text: &str) -> &str {
    let ends_value = |byte: u8| byte.is_ascii_whitespace() || b"&;,\"'<>()[]{}#\\".contains(&byte);
    &text[..text.bytes().position(ends_value).unwrap_or(text.len())]
}

/// Returns the unquoted credential that a text starts with. A password may have punctuation in it, so it ends only at
/// white space, at a bracket that it did not open, or where the next pair starts.
fn unquoted_credential(text: &str) -> &str {
    let mut open_brackets = 0;
    let mut end = 0;
    loop {
        end += unquoted_value(&text[end..]).len();
        match text.as_bytes().get(end) {
            Some(b'(' | b'[' | b'{') => open_brackets += 1,
            Some(b')' | b']' | b'}') if open_brackets > 0 => open_brackets -= 1,
            Some(b',' | b';' | b'#') => {
                let next = unquoted_value(&text[end + 1..]).trim_end_matches('=');
                if next.is_empty() || next.contains(['=', ':']) {
                    return &text[..end];
                }
            }
            _ => return &text[..end],
        }
        end += 1;
    }
}

/// Returns the text up to the first `quote` that no backslash escapes, or to the end of the line.
fn until_closing_quote(quote: char, text: &str) -> &str {
    let mut is_escaped = false;
    for (position, character) in text.char_indices() {
        if character == '\n' || (character == quote && !is_escaped) {
            return &text[..position];
        }
        is_escaped = character == '\\' && !is_escaped;
    }
    text
}

fn first_bytes(text: &str, max_length: usize) -> &str {
    &text[..text.floor_char_boundary(max_length)]
}
