//! The state of one walk over a record, and how it classifies a value and acts on its class.

use super::{body_formats::BodyFormats, visitor::Visitor};
use crate::{
    model::{Dir, Splice},
    scrub::{
        rules::{GameRules, KeyChain, RuleBook, client_ids, name_value_pairs::is_password},
        secret_class::{SecretClass, TextKind},
        text_predicates::{is_blank, is_number},
    },
};

/// How many encodings within encodings are parsed. What lies deeper is left out.
const MAX_ENCODING_DEPTH: usize = 16;

/// A string within more objects, arrays and elements than this is not parsed either, so that the stack stays small.
const MAX_CONTAINER_DEPTH: usize = 256;

/// A shorter value under a key such as `sign` is game data.
const MIN_SIGNATURE_BYTES: usize = 16;

/// Walks one record under one game's rules.
pub(crate) struct Walker<'a, V> {
    pub(super) rule_book: &'a RuleBook,
    pub(super) rules: &'a GameRules,
    /// The record's name, for the patterns that apply in some messages only. With `None`, they all apply.
    pub(super) message_name: Option<&'a str>,
    pub(super) visitor: &'a mut V,
    /// Whether strings are parsed for nested formats, and not only searched.
    pub(super) is_parsing: bool,
    /// Who sent the part of the record that is being walked.
    dir: Dir,
    /// How many encodings within a string enclose the current value.
    pub(super) encoding_depth: usize,
    /// How many objects, arrays and XML elements enclose the current value, over all those encodings.
    pub(super) container_depth: usize,
    /// How many levels enclose the current document's top-level fields: one in XML, for its root element.
    pub(super) top_level_depth: usize,
    /// The formats of the body that is being walked.
    pub(super) formats: BodyFormats,
}

/// The result of trying to walk a text as one particular format.
pub(super) enum FormatAttempt {
    /// The text is in that format. This is its scrubbed form, or `None` if nothing in it changed.
    Walked(Option<String>),
    OtherFormat,
}

/// A secret value that something before it in the same text gives a name.
pub(super) struct LabelledSecret<'a> {
    /// The position of the punctuation that comes before the value, such as its `=`.
    pub(super) separator: usize,
    pub(super) class: SecretClass,
    pub(super) value: &'a str,
}

impl<'a, V: Visitor> Walker<'a, V> {
    pub(crate) fn new(
        rule_book: &'a RuleBook,
        rules: &'a GameRules,
        message_name: Option<&'a str>,
        dir: Dir,
        visitor: &'a mut V,
    ) -> Self {
        Self {
            rule_book,
            rules,
            message_name,
            visitor,
            is_parsing: true,
            dir,
            encoding_depth: 0,
            container_depth: 0,
            top_level_depth: 0,
            formats: BodyFormats::default(),
        }
    }

    pub(super) fn is_too_deep(&self) -> bool {
        self.encoding_depth > MAX_ENCODING_DEPTH || self.container_depth > MAX_CONTAINER_DEPTH
    }

    /// Runs `walk` on the content of one more encoding.
    pub(super) fn within_encoding<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        self.encoding_depth += 1;
        let result = walk(self);
        self.encoding_depth -= 1;
        result
    }

    /// Runs `walk` without parsing any string for nested formats.
    pub(crate) fn without_parsing<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let was_parsing = std::mem::replace(&mut self.is_parsing, false);
        let result = walk(self);
        self.is_parsing = was_parsing;
        result
    }

    /// Runs `walk` on something that the client sent, such as the URL that a response repeats.
    pub(super) fn as_request<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let dir = std::mem::replace(&mut self.dir, Dir::Up);
        let result = walk(self);
        self.dir = dir;
        result
    }

    /// Returns the class of the value at `path`, given the class of the object around it.
    #[inline]
    pub(super) fn classify(&self, path: &KeyChain, outer: Option<SecretClass>) -> Option<SecretClass> {
        match self.rules.fields.classify(self.message_name, path) {
            Some(hint) if hint.is_hint() => inherited_class(outer).or(Some(hint)),
            Some(listed) => Some(listed),
            None => inherited_class(outer).or_else(|| self.client_id_class(path)),
        }
    }

    /// Returns the class of a value that has this name and no other context, if it is secret.
    pub(super) fn secret_class_of(&self, name: &str) -> Option<SecretClass> {
        self.classify(&KeyChain::root(name), None).filter(|class| class.is_secret())
    }

    /// Returns the class of a `uuid` or `uid` by which the client of an unknown game identifies itself.
    #[inline]
    pub(super) fn client_id_class(&self, path: &KeyChain) -> Option<SecretClass> {
        if !self.rules.is_unknown_game || self.dir != Dir::Up {
            return None;
        }
        client_ids::class_of_key(path.key).filter(|_| client_ids::nesting_depth(path) <= self.top_level_depth)
    }

    /// Returns the class that one item of a list gives the next, as in `["password", "…"]`. `next_string` is the next
    /// item, if that is a string.
    pub(super) fn class_of_list_pair(&self, name: &str, next_string: Option<&str>) -> Option<SecretClass> {
        let class = self.secret_class_of(name)?;
        // Two identifiers, as in `["email", "picture"]`, are more likely a list of fields.
        let is_field_name = |word: &str| {
            let is_identifier = word.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
            is_identifier && (!is_password(name) || self.secret_class_of(word).is_some())
        };
        if next_string.is_some_and(is_field_name) { None } else { Some(class) }
    }

    /// Walks a string, with the class that its key gives it, if any.
    #[inline]
    pub(super) fn walk_value(&mut self, class: Option<SecretClass>, value: &str) -> Option<String> {
        match class {
            Some(class) => self.walk_classified(class, value),
            None => self.walk_string(value, TextKind::Value),
        }
    }

    /// Walks a string in the way that its class calls for.
    pub(super) fn walk_classified(&mut self, class: SecretClass, value: &str) -> Option<String> {
        if is_blank(value) {
            return None;
        }
        let is_one_word = || !value.contains(char::is_whitespace);
        match class {
            SecretClass::Address => self.walk_addresses(value),
            SecretClass::Id if value.contains(',') && value.split(',').all(is_number) => self.walk_id_list(value),
            SecretClass::Token | SecretClass::Id | SecretClass::Name | SecretClass::Detail | SecretClass::Cookie => {
                self.visitor.visit_secret(class, value)
            }
            SecretClass::LikelyToken => self.visitor.visit_secret(SecretClass::Token, value),
            SecretClass::Digest => Some("0".repeat(value.len())),
            SecretClass::Log => self.walk_log(value),
            SecretClass::Keep => self.visitor.visit_text(value, TextKind::Kept),
            SecretClass::Signature if value.len() >= MIN_SIGNATURE_BYTES && is_one_word() => {
                self.visitor.visit_secret(SecretClass::Token, value)
            }
            SecretClass::Code if value.is_ascii() && is_one_word() => self.walk_string(value, TextKind::Code),
            SecretClass::Signature | SecretClass::Code => self.walk_string(value, TextKind::Value),
            SecretClass::Mention => self.walk_string(value, TextKind::Mention),
            SecretClass::LoginParameter => match self.try_nested_json(value, Some(class)) {
                FormatAttempt::Walked(scrubbed) => scrubbed,
                FormatAttempt::OtherFormat => self.visitor.visit_secret(SecretClass::Token, value),
            },
        }
    }

    /// Walks numeric ids with commas between them.
    fn walk_id_list(&mut self, list: &str) -> Option<String> {
        let mut splice = Splice::new(list);
        for id in list.split(',') {
            splice.put(id, self.walk_classified(SecretClass::Id, id));
        }
        splice.finish()
    }
}

/// Returns the class that an object passes on to its members. A secret object's members are only details, because they
/// are less distinctive than a token, and a date among them must not be replaced everywhere else.
fn inherited_class(outer: Option<SecretClass>) -> Option<SecretClass> {
    let outer = outer.filter(|class| !class.is_hint())?;
    Some(if matches!(outer, SecretClass::Log | SecretClass::Keep) { outer } else { SecretClass::Detail })
}
