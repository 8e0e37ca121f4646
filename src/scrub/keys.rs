//! Keys, which are mostly the protocol's own words but can hold secrets too.

use super::{
    Omission,
    known::{Place, looks_generated},
    rules::{Class, KeyCounts, Object, Path},
    stand_in::is_number,
    walk::{Visit, Walk},
};

/// A key of this length may be base64 or a JWT.
const LONG_KEY: usize = 32;

impl<V: Visit> Walk<'_, V> {
    /// What to put in the place of the key of `path`. `outer` is the class of the object that has it.
    #[inline]
    pub(super) fn key(&mut self, path: &Path, outer: Option<Class>) -> Option<String> {
        let key = path.key;
        if let Some(class) = outer {
            if class == Class::Keep {
                return self.visit.text(key, Place::Kept);
            }
            if class.is_secret() && is_secret_key(path, class) {
                return self.secret(class, key);
            }
        }
        let is_word = key.bytes().all(|byte| byte.is_ascii_alphanumeric() | (byte == b'_'));
        if is_word && key.len() < LONG_KEY && !self.visit.finds(key) {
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
    fn place_of_key(&mut self, path: &Path, outer: Option<Class>) -> Place {
        let Some(object) = path.object.filter(|_| self.visit.finds(path.key)) else { return Place::Key };
        if self.rules.fields.class(self.message, path).is_some_and(|class| !class.is_hint()) {
            return Place::Vocabulary;
        }
        let counts = self.count_keys(object);
        let is_map = counts.known > 1 && counts.known > counts.capitalised + counts.other;
        if outer == Some(Class::Name) || (is_map && !self.rules.hooks.has_fixed_keys) {
            return Place::Mention;
        }
        let like_it = if is_capitalised(path.key) { counts.capitalised } else { counts.other };
        if like_it > 0 && !object.holds_only_objects() { Place::Vocabulary } else { Place::Key }
    }

    fn count_keys(&mut self, object: &Object) -> KeyCounts {
        *object.key_counts.get_or_init(|| {
            let mut counts = KeyCounts::default();
            object.for_each(|key, _| {
                if self.visit.finds(key) {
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
fn is_secret_key(path: &Path, class: Class) -> bool {
    let is_person = || class == Class::Name && path.object.is_some_and(Object::holds_only_objects);
    looks_generated(path.key) || (is_number(path.key) && path.key.len() > 5) || is_person()
}

fn is_capitalised(key: &str) -> bool {
    key.starts_with(|first: char| first.is_ascii_uppercase())
}
