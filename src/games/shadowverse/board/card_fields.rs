//! Reads the fields with which battle messages name cards.

use super::{
    event::CardKey,
    message_with_side::{SidedMessage, other_side},
};
use crate::model::JsonRef;

/// Returns the integer under `key`. One beyond 32 bits counts as absent, so that no sum of them overflows.
pub(crate) fn integer_field(object: JsonRef, key: &str) -> Option<i64> {
    small_integer(object.get(key)?)
}

fn small_integer(value: JsonRef) -> Option<i64> {
    value.as_integer().filter(|&number| i32::try_from(number).is_ok())
}

/// Returns the items of the array under `key`, which are none if there is no such array.
pub(crate) fn array_field<'a>(object: JsonRef<'a>, key: &str) -> impl Iterator<Item = JsonRef<'a>> + use<'a> {
    object.get(key).unwrap_or(JsonRef::NULL).items()
}

/// Returns `self_side` if an object's `isSelf` is set, and otherwise the other side.
pub(crate) fn owner_side(object: JsonRef, self_side: usize) -> usize {
    let is_self = object.get("isSelf").is_some_and(|flag| flag.as_integer() == Some(1) || flag.text() == "true");
    if is_self { self_side } else { other_side(self_side) }
}

/// Returns the cards that a `field` of one of a message's orders names, as one index or as an array of them.
pub(crate) fn cards_named_by(message: SidedMessage, order: JsonRef, field: &str) -> Vec<CardKey> {
    let side = owner_side(order, message.author_side());
    let value = order.get(field).unwrap_or(JsonRef::NULL);
    value.items().chain([value]).filter_map(small_integer).map(|index| CardKey { side, index }).collect()
}

/// Returns the cards and leaders that a message's action is aimed at.
pub(crate) fn targets(message: SidedMessage) -> Vec<CardKey> {
    let body = message.record.node();
    let entries = array_field(body, "targetList").chain(array_field(body, "oppoTargetList"));
    entries.flat_map(|target| cards_named_by(message, target, "targetIdx")).collect()
}
