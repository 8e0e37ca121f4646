//! A map of bounded size, for state that a long session must not pile up.

use std::{borrow::Borrow, hash::Hash};

use foldhash::HashMap;

/// A map that drops its oldest entries. It holds at least the `LIMIT` newest, and at most twice as many.
pub struct RecentMap<K, V, const LIMIT: usize = { crate::model::limits::MAX_UNANSWERED }> {
    newer: HashMap<K, V>,
    older: HashMap<K, V>,
}

impl<K, V, const LIMIT: usize> Default for RecentMap<K, V, LIMIT> {
    fn default() -> Self {
        Self { newer: HashMap::default(), older: HashMap::default() }
    }
}

impl<K: Hash + Eq, V, const LIMIT: usize> RecentMap<K, V, LIMIT> {
    pub fn insert(&mut self, key: K, value: V) {
        if self.newer.len() >= LIMIT {
            self.older = std::mem::take(&mut self.newer);
        }
        self.older.remove(&key);
        self.newer.insert(key, value);
    }

    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.newer.get(key).or_else(|| self.older.get(key))
    }

    /// Returns the value for `key`, after inserting the default if there is none. The entry becomes the newest.
    pub fn entry(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        if !self.newer.contains_key(&key) {
            let value = self.older.remove(&key).unwrap_or_default();
            if self.newer.len() >= LIMIT {
                self.older = std::mem::take(&mut self.newer);
            }
            return self.newer.entry(key).or_insert(value);
        }
        self.newer.entry(key).or_default()
    }

    pub fn remove<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.newer.remove(key).or_else(|| self.older.remove(key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forgets_the_oldest_first() {
        let mut recent = RecentMap::<u32, u32, 4>::default();
        for key in 0..20 {
            recent.insert(key, key);
            *recent.entry(100) += 1;
        }
        assert_eq!([recent.get(&0), recent.get(&17), recent.get(&100)], [None, Some(&17), Some(&20)]);
    }
}
