//! Matches the items of an array against the patterns that end in a position, such as `args.1`.

use super::{
    key_patterns::matches_message_name,
    value_location::{ColumnClasses, KeyChain},
};
use crate::scrub::{game_secret_lists::SecretPattern, secret_class::SecretClass};

/// Each of a game's patterns whose key is a number up to 255, with that number and its class.
pub(crate) struct PositionPatterns(Vec<(usize, SecretClass, SecretPattern)>);

impl PositionPatterns {
    pub(super) fn new(listed: &[(SecretClass, &str)]) -> Self {
        let mut patterns = Vec::new();
        for &(class, text) in listed {
            let last_key = text.rsplit(['.', ':']).next().unwrap_or_default();
            if let Ok(position) = last_key.parse::<u8>() {
                patterns.push((position.into(), class, SecretPattern::parse(text)));
            }
        }
        Self(patterns)
    }

    /// Returns the classes of the items of the array at `path`, which is `None` for a whole body. Returns `None` if no
    /// pattern names a position there.
    #[inline]
    pub(crate) fn classify(&self, message_name: Option<&str>, path: Option<&KeyChain>) -> Option<ColumnClasses> {
        let item = KeyChain { parent: path, ..KeyChain::root("") };
        let mut classes = ColumnClasses::new();
        for (position, class, pattern) in &self.0 {
            // A bare position is of the body itself, and not of every array within it.
            if pattern.parents.segments().is_empty() == path.is_none()
                && pattern.parents.matches_end(item.ancestors())
                && pattern.message.as_ref().is_none_or(|glob| matches_message_name(glob, message_name))
            {
                classes.resize(classes.len().max(position + 1), None);
                classes[*position].get_or_insert(*class);
            }
        }
        if classes.is_empty() { None } else { Some(classes) }
    }
}
