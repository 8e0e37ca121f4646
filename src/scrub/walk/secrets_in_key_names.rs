//! Walks the keys of objects, forms and XML, which are mostly the protocol's own words but can hold secrets too.

use super::{visitor::Visitor, walker::Walker};
use crate::scrub::{
    report::Omission,
    rules::{KeyChain, KeyCounts, Siblings},
    secret_class::{SecretClass, TextKind},
    text_predicates::{is_number, looks_generated},
};

/// A key of this length or more may be base64 or a JWT.
const MIN_ENCODED_KEY_BYTES: usize = 32;

/// Within a secret object, a numeric key of this length or more is taken for an id.
const MIN_ID_KEY_DIGITS: usize = 6;

impl<V: Visitor> Walker<'_, V> {
    /// Walks the last key of `path`. `outer` is the class of the object that has the key.
    #[inline]
    pub(super) fn walk_key(&mut self, path: &KeyChain, outer: Option<SecretClass>) -> Option<String> {
        let key = path.key;
        if let Some(class) = outer {
            if class == SecretClass::Keep {
                return self.visitor.visit_text(key, TextKind::Kept);
            }
            if class.is_secret() && is_secret_key(path, class) {
                return self.walk_classified(class, key);
            }
        }

        let is_identifier = key.bytes().all(|byte| byte.is_ascii_alphanumeric() | (byte == b'_'));
        if is_identifier && key.len() < MIN_ENCODED_KEY_BYTES && !self.visitor.contains_secret(key) {
            return None;
        }
        // JSON that a client put in a form without escaping it is cut at its `&`, and the rest becomes a key.
        if ["\"}", "\"]", "\",\""].iter().any(|json_syntax| key.contains(json_syntax)) && !key.contains(['{', '[']) {
            return self.omit_text(key, Omission::Broken);
        }
        let kind = self.kind_of_key(path, outer);
        self.walk_string(key, kind)
    }

    /// Decides how to search a key. A field's name may equal a player's name by chance, but in a map of players the
    /// keys really are their names.
    fn kind_of_key(&mut self, path: &KeyChain, outer: Option<SecretClass>) -> TextKind {
        let Some(siblings) = path.siblings else { return TextKind::Key };
        if !self.visitor.contains_secret(path.key) {
            return TextKind::Key;
        }
        if self.rules.fields.classify(self.message_name, path).is_some_and(|class| !class.is_hint()) {
            return TextKind::Vocabulary;
        }

        let counts = self.count_keys(siblings);
        let is_map_of_people = counts.with_secret > 1 && counts.with_secret > counts.capitalised + counts.other;
        if outer == Some(SecretClass::Name) || (is_map_of_people && !self.rules.hooks.has_fixed_keys) {
            return TextKind::Mention;
        }
        let similar_keys = if is_capitalised(path.key) { counts.capitalised } else { counts.other };
        if similar_keys > 0 && !siblings.holds_only_objects() { TextKind::Vocabulary } else { TextKind::Key }
    }

    fn count_keys(&mut self, siblings: &Siblings) -> KeyCounts {
        *siblings.key_counts.get_or_init(|| {
            let mut counts = KeyCounts::default();
            siblings.visit_members(|key, _| {
                if self.visitor.contains_secret(key) {
                    counts.with_secret += 1;
                } else if is_capitalised(key) {
                    counts.capitalised += 1;
                } else {
                    counts.other += 1;
                }
            });
            counts
        })
    }
}

/// Whether a key within a secret object of that class is itself secret, because it does not look like a field's name.
fn is_secret_key(path: &KeyChain, class: SecretClass) -> bool {
    let is_id = is_number(path.key) && path.key.len() >= MIN_ID_KEY_DIGITS;
    let is_person = || class == SecretClass::Name && path.siblings.is_some_and(Siblings::holds_only_objects);
    looks_generated(path.key) || is_id || is_person()
}

fn is_capitalised(key: &str) -> bool {
    key.starts_with(|first: char| first.is_ascii_uppercase())
}
