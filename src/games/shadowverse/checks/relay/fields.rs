//! Reads the fields of battle messages that only the audit needs.

use crate::{games::shadowverse::board::owner_side, model::JsonRef};

/// On a player's board, the side of that player.
pub(super) const OWN_SIDE: usize = 0;
pub(super) const OPPONENT_SIDE: usize = 1;

/// Returns the value at a JSON pointer that has only keys, such as "/selfInfo/seed".
pub(super) fn at_pointer<'a>(body: JsonRef<'a>, pointer: &str) -> Option<JsonRef<'a>> {
    pointer.split('/').skip(1).try_fold(body, JsonRef::get)
}

/// Returns whether an object's `isSelf` is set.
pub(super) fn is_self(object: JsonRef) -> bool {
    owner_side(object, OWN_SIDE) == OWN_SIDE
}
