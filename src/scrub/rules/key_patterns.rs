//! Matches a value's location against a game's patterns, with a cache of what each key can match.

use std::{borrow::Cow, hash::BuildHasher, sync::OnceLock};

use foldhash::{HashMap, quality::RandomState};

use super::{
    name_value_pairs::{NameKey, ValueKey},
    rpc_credentials::is_parameters_key,
    value_location::{KeyChain, Siblings},
};
use crate::{
    model::{Glob, fold_key},
    scrub::{game_secret_lists::SecretPattern, secret_class::SecretClass, text_predicates::is_number},
};

/// A text of this length or more is taken for data and not for the name of a field.
const MAX_KEY_BYTES: usize = 64;

const CACHE_SLOTS: usize = 8192;

/// How many neighbouring slots of the cache a key may use.
const CACHE_PROBES: usize = 4;

/// How many leading segments of a URL's path may be a server's base path.
const MAX_BASE_SEGMENTS: usize = 16;

/// An ordered list of patterns, each with the class that it gives the values that it matches.
pub(crate) struct KeyPatterns {
    patterns: Vec<(SecretClass, SecretPattern)>,
    /// A session has few keys and repeats them endlessly. Each slot is filled once, so threads share it without a lock.
    cache: Vec<OnceLock<CachedKey>>,
    hasher: RandomState,
    /// Whether any pattern can tell one number of several digits from another.
    has_numeric_keys: bool,
}

#[derive(Clone)]
struct CachedKey {
    hash: u64,
    facts: KeyFacts,
}

/// All that follows from a key alone, wherever it is.
#[derive(Clone)]
struct KeyFacts {
    /// The indexes of the patterns that end in this key.
    as_key: Vec<usize>,
    /// The indexes of the `key+sibling` patterns whose sibling is this key.
    as_sibling: Vec<usize>,
    /// Set if the key may hold the value of a name and value pair.
    value_key: Option<ValueKey>,
    /// Set if the key may hold the name of such a pair.
    name_key: Option<NameKey>,
    /// Whether the key may hold the parameters of an RPC call.
    holds_parameters: bool,
    /// For a form's key such as `auth[id]`, the part before the last brackets.
    form_parent: Option<String>,
}

impl KeyPatterns {
    pub(super) fn new(listed: &[(SecretClass, &str)]) -> Self {
        let patterns: Vec<_> = listed.iter().map(|&(class, text)| (class, SecretPattern::parse(text))).collect();
        let has_numeric_keys = patterns.iter().any(|(_, pattern)| {
            matches_long_numbers(&pattern.key) || pattern.sibling.as_ref().is_some_and(matches_long_numbers)
        });
        Self { patterns, has_numeric_keys, hasher: RandomState::default(), cache: vec![OnceLock::new(); CACHE_SLOTS] }
    }

    /// Returns the class of the value at `path`, in a message of that name. With no name, the patterns of every message
    /// apply. Returns `None` if nothing is known of the value.
    #[inline]
    pub(crate) fn classify(&self, message_name: Option<&str>, path: &KeyChain) -> Option<SecretClass> {
        let facts = self.facts(path.key);
        let first_match = facts.as_key.iter().find(|&&index| self.context_matches(index, message_name, path));
        let listed = first_match.map(|&index| self.patterns[index].0);
        let is_unlisted = listed.is_none_or(SecretClass::is_hint);

        if let Some(value_key) = &facts.value_key
            && (is_unlisted || !value_key.is_generic)
            && let Some(class) = self.class_from_pair_name(message_name, path, value_key)
        {
            return Some(class);
        }
        if facts.holds_parameters && is_unlisted && path.siblings.is_some_and(Siblings::is_login_call) {
            return Some(SecretClass::LoginParameter);
        }
        if let Some(parent) = &facts.form_parent
            && is_unlisted
            && self.secret_class_of(message_name, parent).is_some()
        {
            return Some(SecretClass::Detail);
        }
        listed
    }

    /// Returns the class that a pair's name gives the value at `path`, whatever its own key says.
    pub(crate) fn classify_pair_value(&self, message_name: Option<&str>, path: &KeyChain) -> Option<SecretClass> {
        self.class_from_pair_name(message_name, path, self.facts(path.key).value_key.as_ref()?)
    }

    /// Whether the rest of a pattern matches, given that its key does: the message, the parents and the sibling.
    #[inline]
    fn context_matches(&self, index: usize, message_name: Option<&str>, path: &KeyChain) -> bool {
        let (_, pattern) = &self.patterns[index];
        let has_sibling = || path.siblings.is_some_and(|siblings| self.satisfied_patterns(siblings).contains(&index));
        pattern.parents.matches_end(path.ancestors())
            && pattern.message.as_ref().is_none_or(|glob| matches_message_name(glob, message_name))
            && (pattern.sibling.is_none() || has_sibling())
    }

    /// Returns the class of a key with no context, if it is secret.
    fn secret_class_of(&self, message_name: Option<&str>, key: &str) -> Option<SecretClass> {
        self.classify(message_name, &KeyChain::root(key)).filter(|class| class.is_secret())
    }

    /// Returns the class of a pair's value, if the pair's name is a secret key.
    fn class_from_pair_name(
        &self,
        message_name: Option<&str>,
        path: &KeyChain,
        value_key: &ValueKey,
    ) -> Option<SecretClass> {
        if value_key.is_generic && path.holds_payload() {
            return None;
        }
        let siblings = path.siblings?;
        let classes = siblings.pair_classes.get_or_init(|| {
            let mut classes = HashMap::default();
            siblings.visit_members(|key, value| {
                if let Some(name) = value.filter(|name| name.len() < MAX_KEY_BYTES)
                    && let Some(name_key) = &self.facts(key).name_key
                    && name_key.may_hold(name)
                    && let Some(class) = self.secret_class_of(message_name, name)
                {
                    classes.insert(name_key.prefix.clone(), class);
                }
            });
            classes
        });
        classes.get(&value_key.prefix).copied()
    }

    /// Returns the indexes of the `key+sibling` patterns whose sibling is one of `siblings`.
    fn satisfied_patterns<'a>(&self, siblings: &'a Siblings) -> &'a [usize] {
        siblings.satisfied_patterns.get_or_init(|| {
            let mut satisfied = Vec::new();
            siblings.visit_members(|key, _| satisfied.extend_from_slice(&self.facts(key).as_sibling));
            satisfied
        })
    }

    #[inline]
    fn facts(&self, key: &str) -> Cow<'_, KeyFacts> {
        // Unless a pattern tells numbers apart, all ids that serve as keys share one entry of the cache.
        let is_numeric_id = !self.has_numeric_keys && key.len() > 1 && is_number(key);
        let key = if is_numeric_id { "#" } else { key };

        // Other ids that serve as keys would crowd out the keys that repeat.
        let may_be_id = key.len() > 1 && key.starts_with(|first: char| first.is_ascii_digit());
        if key.len() < MAX_KEY_BYTES && !may_be_id {
            let hash = self.hasher.hash_one(key);
            for slot in self.cache[hash as usize % CACHE_SLOTS..].iter().take(CACHE_PROBES) {
                let cached = slot.get_or_init(|| CachedKey { hash, facts: self.compute_facts(key) });
                if cached.hash == hash {
                    return Cow::Borrowed(&cached.facts);
                }
            }
        }
        Cow::Owned(self.compute_facts(key))
    }

    #[cold]
    fn compute_facts(&self, key: &str) -> KeyFacts {
        let folded = fold_key(key);
        // A form spells a path within one key, as `user[pin]` or `user.pin`. An XML attribute is `@pin`.
        let last_part =
            key.trim_end_matches(['[', ']']).rsplit_once(['[', '.', ';', '$', '@']).map(|(_, last)| fold_key(last));
        let matches = |glob: &Glob| glob.matches(&folded) || last_part.as_ref().is_some_and(|last| glob.matches(last));

        let mut as_key = Vec::new();
        let mut as_sibling = Vec::new();
        for (index, (_, pattern)) in self.patterns.iter().enumerate() {
            if matches(&pattern.key) {
                as_key.push(index);
            }
            if pattern.sibling.as_ref().is_some_and(matches) {
                as_sibling.push(index);
            }
        }

        let bracketed = key.rsplit_once('[').filter(|_| key.ends_with(']') && key.len() < MAX_KEY_BYTES);
        KeyFacts {
            as_key,
            as_sibling,
            value_key: ValueKey::parse(key),
            name_key: NameKey::parse(key),
            holds_parameters: is_parameters_key(key),
            form_parent: bracketed.map(|(parent, _)| parent.to_owned()),
        }
    }
}

/// Whether a glob is made of digits, and can match a number that has several.
fn matches_long_numbers(glob: &Glob) -> bool {
    let has_star = glob.literals().len() > 1;
    glob.literals().concat().parse::<u64>().is_ok_and(|number| number > 9 || has_star)
}

/// Whether a folded glob matches a message's name. `None` stands for a message that may have any name.
///
/// A name that is a URL's path also matches from any of its segments on, as it would without the server's base path.
pub(super) fn matches_message_name(glob: &Glob, name: Option<&str>) -> bool {
    let Some(name) = name else { return true };
    let name = fold_key(name);
    let mut path_endings = name.match_indices('/').take(MAX_BASE_SEGMENTS).map(|(slash, _)| &name[slash + 1..]);
    glob.matches(&name) || (name.starts_with('/') && path_endings.any(|ending| glob.matches(ending)))
}
