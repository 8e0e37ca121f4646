//! Finds secrets in the objects and lists that scripts print, which are like JSON but do not parse as JSON:
//! `{'name': 'pin', 'value': '…'}`, `{name: "pin", value: "…"}`, `('pin', '…')`, `['pin' => '…']`.

use super::{
    visitor::Visitor,
    walker::{LabelledSecret, Walker},
};
use crate::scrub::{
    rules::{KeyChain, NamedValue, Siblings, name_value_pairs::names_next_item},
    secret_class::SecretClass,
    text_predicates::{is_number, offset_in},
};

/// The bytes that end an unquoted word, besides white space.
const PUNCTUATION: &[u8] = b"{}[](),:=>'\"";

/// A string or a word within brackets.
#[derive(Clone, Copy)]
struct LiteralMember<'a> {
    /// `None` for an item of a list.
    key: Option<&'a str>,
    value: &'a str,
    is_quoted: bool,
    /// The position of the punctuation before the value.
    separator: usize,
}

/// What stands between one pair of brackets.
#[derive(Default)]
struct BracketGroup<'a> {
    /// The key that the group has in the group around it.
    key: Option<&'a str>,
    members: Vec<LiteralMember<'a>>,
    /// A key whose value has not come yet.
    pending_key: Option<&'a str>,
}

/// Splits a text into groups. It accepts any text, and ignores what is outside all brackets.
struct LiteralParser<'a> {
    text: &'a str,
    position: usize,
    /// The groups that are open, outermost first.
    open: Vec<BracketGroup<'a>>,
    last_punctuation: usize,
    /// For `'` and `"`, the position before which that quote is known not to close. This keeps the time linear.
    unclosed_until: [usize; 2],
}

impl<'a> LiteralParser<'a> {
    fn new(text: &'a str) -> Self {
        Self { text, position: 0, open: Vec::new(), last_punctuation: 0, unclosed_until: [0; 2] }
    }

    /// Returns the members of the next group that closes. The end of the text closes all groups.
    fn next_group(&mut self) -> Option<Vec<LiteralMember<'a>>> {
        while let Some(&byte) = self.text.as_bytes().get(self.position) {
            let start = self.position;
            self.position += 1;
            match byte {
                b'{' | b'[' | b'(' => {
                    let key = self.open.last_mut().and_then(|group| group.pending_key.take());
                    self.open.push(BracketGroup { key, ..BracketGroup::default() });
                    self.last_punctuation = start;
                }
                _ if self.open.is_empty() => {}
                b'}' | b']' | b')' => return self.close_group(),
                b',' | b':' | b'=' => self.read_separator(start),
                b'\'' | b'"' => self.read_string(start),
                _ if byte == b'>' || byte.is_ascii_whitespace() => {}
                _ => self.read_word(start),
            }
        }
        self.close_group()
    }

    fn close_group(&mut self) -> Option<Vec<LiteralMember<'a>>> {
        let group = self.open.pop()?;
        // A list's key is the key of each of its items.
        if let (Some(key), Some(parent)) = (group.key, self.open.last_mut()) {
            let items = group.members.iter().filter(|member| member.key.is_none());
            parent.members.extend(items.map(|&item| LiteralMember { key: Some(key), ..item }));
        }
        Some(group.members)
    }

    /// A colon or an equals sign turns the member before it into a key.
    fn read_separator(&mut self, start: usize) {
        let Some(group) = self.open.last_mut() else { return };
        let follows_member = group.members.last().is_some_and(|last| last.separator == self.last_punctuation);
        group.pending_key = None;
        if self.text.as_bytes()[start] != b',' && follows_member {
            group.pending_key = group.members.pop_if(|last| last.key.is_none()).map(|member| member.value);
        }
        self.last_punctuation = start;
    }

    fn read_string(&mut self, start: usize) {
        let bytes = self.text.as_bytes();
        let quote = bytes[start];
        let unclosed_until = &mut self.unclosed_until[usize::from(quote == b'"')];
        if start < *unclosed_until {
            return;
        }

        let mut end = start + 1;
        while end < bytes.len() && bytes[end] != quote && bytes[end] != b'\n' {
            end += if bytes[end] == b'\\' { 2 } else { 1 };
        }
        if bytes.get(end) != Some(&quote) {
            *unclosed_until = end;
            return;
        }
        self.position = end + 1;
        self.add_member(&self.text[start + 1..end], true);
    }

    fn read_word(&mut self, start: usize) {
        let rest = &self.text[start..];
        // Python writes `u'…'` and `b'…'`.
        if matches!(rest.as_bytes(), [b'u' | b'b', b'\'' | b'"', ..]) {
            return;
        }
        // An apostrophe within a word opens no string.
        let ends_word = |byte: u8| byte != b'\'' && (byte.is_ascii_whitespace() || PUNCTUATION.contains(&byte));
        let length = rest.bytes().position(ends_word).unwrap_or(rest.len());
        self.position = start + length;
        self.add_member(&rest[..length], false);
    }

    fn add_member(&mut self, value: &'a str, is_quoted: bool) {
        if let Some(group) = self.open.last_mut() {
            let key = group.pending_key.take();
            group.members.push(LiteralMember { key, value, is_quoted, separator: self.last_punctuation });
        }
    }
}

impl<V: Visitor> Walker<'_, V> {
    /// Returns the secret values of the literals in `text`. They are in no order, and one may be listed twice.
    pub(super) fn secrets_in_literals<'t>(&self, text: &'t str) -> Vec<LabelledSecret<'t>> {
        let mut secrets = Vec::new();
        self.collect_from_literals(text, 0, &mut secrets);
        secrets
    }

    /// `offset` is where `text` starts within the text that positions are counted in.
    fn collect_from_literals<'t>(&self, text: &'t str, offset: usize, secrets: &mut Vec<LabelledSecret<'t>>) {
        if memchr::memchr3(b'{', b'[', b'(', text.as_bytes()).is_none() {
            return;
        }
        let mut parser = LiteralParser::new(text);
        while let Some(members) = parser.next_group() {
            let fields: Vec<NamedValue> =
                members.iter().filter_map(|member| Some((member.key?.into(), member.value.into()))).collect();
            let siblings = Siblings::from_fields(&fields);
            for (index, member) in members.iter().enumerate() {
                if let Some(class) = self.class_of_member(&members, index, &siblings) {
                    secrets.push(LabelledSecret { separator: offset + member.separator, class, value: member.value });
                }
            }
            // A string may hold a literal with the other kind of quote.
            for member in members.iter().filter(|member| member.is_quoted) {
                let start = offset_in(text, member.value);
                self.collect_from_literals(member.value, offset + start, secrets);
            }
        }
    }

    /// Returns the class of `members[index]`, if it is secret.
    fn class_of_member(&self, members: &[LiteralMember], index: usize, siblings: &Siblings) -> Option<SecretClass> {
        let member = members[index];
        let Some(key) = member.key else {
            let name = members[index.checked_sub(1)?];
            let is_pair = name.key.is_none() && name.is_quoted && (members.len() == 2 || names_next_item(name.value));
            if !is_pair || !(member.is_quoted || is_number(member.value)) {
                return None;
            }
            return self.class_of_list_pair(name.value, Some(member.value));
        };

        let path = KeyChain::member(key, None, siblings);
        if !member.is_quoted {
            // The search for `key=value` knows better where a word ends, so only a pair's value is taken here.
            return self.rules.fields.classify_pair_value(self.message_name, &path);
        }
        self.classify(&path, None).filter(|&class| class.is_secret() || class == SecretClass::LoginParameter)
    }
}
