//! Gathers the distinct secrets during the first pass, and then assigns each its placeholder.

use std::{hash::BuildHasher, sync::atomic::AtomicBool};

use foldhash::{HashMap, HashSet, fast::RandomState, quality::FixedState};
use indexmap::IndexMap;

use super::{
    placeholder::PlaceholderFormat,
    search::SecretIndex,
    secret_entry::{Reach, SecretEntries, SecretEntry},
};
use crate::scrub::{
    game_secret_lists::{self, Derived},
    secret_class::SecretClass,
    text_predicates::is_blank,
};

/// A value that the user gave is replaced even within other words from this length on.
const MIN_GIVEN_BYTES_EVERYWHERE: usize = 8;

/// The secrets that have been collected so far.
#[derive(Default)]
pub(crate) struct SecretTable {
    entries: SecretEntries,
    /// How each derived secret is computed, by its index in `entries`.
    derivations: IndexMap<usize, Derivation, RandomState>,
}

/// The inputs and the function of a [`Derived`].
struct Derivation {
    inputs: Vec<String>,
    compute: game_secret_lists::Derivation,
}

impl SecretTable {
    /// Adds a secret, or gives a known one the earlier of its two classes. Returns its index.
    pub(crate) fn add(&mut self, class: SecretClass, value: &str) -> usize {
        if let Some((index, _, entry)) = self.entries.get_full_mut(value) {
            if class < entry.class {
                entry.class = class;
                let reach = Reach::of(class, value);
                if reach != Reach::Nowhere {
                    entry.reach = reach;
                }
            }
            return index;
        }

        let reach = Reach::of(class, value);
        let entry = SecretEntry { class, reach, placeholder: Box::default(), is_spared: AtomicBool::default() };
        let (index, _) = self.entries.insert_full(value.into(), entry);
        index
    }

    /// Adds a value that the user says is secret, so it is searched for even if it does not look distinctive.
    pub(crate) fn add_given(&mut self, value: &str) {
        if is_blank(value) {
            return;
        }
        let index = self.add(SecretClass::Token, value);
        self.entries[index].reach =
            if value.len() >= MIN_GIVEN_BYTES_EVERYWHERE { Reach::Everywhere } else { Reach::StandingAlone };
    }

    pub(crate) fn add_derived(&mut self, derived: &Derived) {
        if is_blank(&derived.value) {
            return;
        }
        let index = self.add(SecretClass::Token, &derived.value);
        self.derivations
            .entry(index)
            .or_insert_with(|| Derivation { inputs: derived.from.clone(), compute: derived.make.clone() });
    }

    /// Assigns the placeholders and builds the index. They are assigned only now, because none may equal a real secret.
    ///
    /// An address for which `is_public_host` is true is replaced only under its own keys.
    pub(crate) fn into_index(mut self, is_public_host: impl Fn(&str) -> bool) -> SecretIndex {
        self.assign_placeholders();
        self.derive_placeholders();
        for (value, entry) in &mut self.entries {
            if entry.class == SecretClass::Address && is_public_host(value) {
                entry.reach = Reach::Nowhere;
            }
        }
        SecretIndex::new(self.entries)
    }

    /// Numbers the secrets of each format in order, skipping any placeholder that is a real secret or is taken.
    fn assign_placeholders(&mut self) {
        let mut last_numbers = HashMap::<PlaceholderFormat, u64>::default();
        let mut used_hashes = HashSet::default();
        for index in 0..self.entries.len() {
            let (value, entry) = self.entries.get_index(index).expect("the index is below the length");
            let format = PlaceholderFormat::of(entry.class, value);
            let number = last_numbers.entry(format.clone()).or_default();
            let placeholder = loop {
                *number += 1;
                let candidate = format.generate(*number);
                if !self.entries.contains_key(&*candidate)
                    && used_hashes.insert(FixedState::default().hash_one(&candidate))
                {
                    break candidate;
                }
            };
            self.entries[index].placeholder = placeholder.into();
        }
    }

    /// Computes each derived secret's placeholder from the placeholders of its inputs.
    fn derive_placeholders(&mut self) {
        for (&index, Derivation { inputs, compute }) in &self.derivations {
            let placeholders: Vec<&str> = inputs
                .iter()
                .map(|input| self.entries.get(&**input).map_or(&**input, |entry| &entry.placeholder))
                .collect();
            let placeholder = compute(&placeholders);
            // An input that was never collected has no placeholder, and then the result may be the real value.
            if !self.entries.contains_key(&*placeholder) {
                self.entries[index].placeholder = placeholder.into();
            }
        }
    }
}
