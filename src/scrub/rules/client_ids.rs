//! Recognises `uuid` and `uid` where a client identifies itself with them.
//!
//! At the top of a request they are usually a device's or an account's credential. Deeper in a body, and in a response,
//! they are more often an item's id. A game that has lists of its own says there which they are.

use super::{rpc_credentials::is_parameters_key, value_location::KeyChain};
use crate::{
    model::fold_key,
    scrub::{secret_class::SecretClass, text_predicates::is_number},
};

/// What may stand before `uuid` or `uid` in such a key, after an optional `X-`.
const OWNERS: [&str; 6] = ["", "device", "client", "user", "player", "account"];

/// Returns the class of a header, parameter or field, if its key is one by which clients identify themselves.
#[inline]
pub(crate) fn class_of_key(key: &str) -> Option<SecretClass> {
    if !key.as_bytes().last_chunk::<3>()?.eq_ignore_ascii_case(b"uid") {
        return None;
    }
    let key = fold_key(key);
    let (owner, class) = match key.strip_suffix("uuid") {
        Some(owner) => (owner, SecretClass::Token),
        None => (key.strip_suffix("uid")?, SecretClass::Id),
    };
    OWNERS.contains(&owner.strip_prefix('x').unwrap_or(owner)).then_some(class)
}

/// Counts the objects and elements that a value is nested in, without those that only wrap a request's own fields: a
/// list of arguments, a call's `params`, and the string around a nested document.
pub(crate) fn nesting_depth(path: &KeyChain) -> usize {
    let is_wrapper = |key: &str| key.is_empty() || is_number(key) || is_parameters_key(key);
    path.ancestors().filter(|key| !is_wrapper(key)).count()
}
