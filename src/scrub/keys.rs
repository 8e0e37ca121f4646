//! Keys, which are mostly the protocol's own words but can hold secrets too.

use super::{
    Omission,
    placeholder::is_number,
    rule_book::{KeyChain, KeyCounts, SecretClass, Siblings},
    table::{TextKind, looks_generated},
    walk::{Visitor, Walker},
};

/// A key of this length may be base64 or a JWT.
const LONG_KEY: usize = 32;

impl<V: Visitor> Walker<'_, V> {
    /// What to put in the place of the key of `path`. `outer` is the class of the object that has it.
    #[inline]
    pub(super) fn key(&mut self, path: &KeyChain, outer: Option<SecretClass>) -> Option<String> {
        let key = path.key;
        if let Some(class) = outer {
            if class == SecretClass::Keep {
                return self.visitor.text(key, TextKind::Kept);
            }
            if class.is_secret() && is_secret_key(path, class) {
                return self.secret(class, key);
            }
        }
        let is_word = key.bytes().all(|byte| byte.is_ascii_alphanumeric() | (byte == b'_'));
        if is_word && key.len() < LONG_KEY && !self.visitor.finds(key) {
            return None;
        }
        // JSON that a client put in a form unescaped is cut at its `&`, and the rest becomes a key.
        if ["\"}", "\"]", "\",\""].iter().any(|end| key.contains(end)) && !key.contains(['{', '[']) {
            return self.unparsed(key, Omission::Broken);
        }
        let place = self.place_of_key(path, outer);
        self.string_in(key, place)
    }

    /// Tells the fields of a record, which a player's name may equal by chance, from the keys of a map of players.
    fn place_of_key(&mut self, path: &KeyChain, outer: Option<SecretClass>) -> TextKind {
        let Some(object) = path.siblings.filter(|_| self.visitor.finds(path.key)) else { return TextKind::Key };
        if self.rules.fields.classify(self.message, path).is_some_and(|class| !class.is_hint()) {
            return TextKind::Vocabulary;
        }
        let counts = self.count_keys(object);
        let is_map = counts.known > 1 && counts.known > counts.capitalised + counts.other;
        if outer == Some(SecretClass::Name) || (is_map && !self.rules.hooks.has_fixed_keys) {
            return TextKind::Mention;
        }
        let like_it = if is_capitalised(path.key) { counts.capitalised } else { counts.other };
        if like_it > 0 && !object.holds_only_objects() { TextKind::Vocabulary } else { TextKind::Key }
    }

    fn count_keys(&mut self, object: &Siblings) -> KeyCounts {
        *object.key_counts.get_or_init(|| {
            let mut counts = KeyCounts::default();
            object.for_each(|key, _| {
                if self.visitor.finds(key) {
                    counts.known += 1;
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

/// Within a secret object, a key is itself secret unless it looks like the name of a field.
fn is_secret_key(path: &KeyChain, class: SecretClass) -> bool {
    let is_person = || class == SecretClass::Name && path.siblings.is_some_and(Siblings::holds_only_objects);
    looks_generated(path.key) || (is_number(path.key) && path.key.len() > 5) || is_person()
}

fn is_capitalised(key: &str) -> bool {
    key.starts_with(|first: char| first.is_ascii_uppercase())
}
