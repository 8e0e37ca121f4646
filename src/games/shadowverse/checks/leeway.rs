//! What differs between two healthy battles, or between two healthy servers.

use crate::{decode::Leeway, model::Shape};

/// Servers differ in which of these they send, and the loader's files leave them out of what a client sent.
const ENVELOPE: [&str; 8] = ["uri", "viewerId", "uuid", "try", "cat", "bid", "pubSeq", "playSeq"];

/// Whether a message has these depends on the cards.
const LISTS: [&str; 6] = ["orderList", "keyAction", "uList", "knownList", "targetList", "oppoTargetList"];

pub(super) fn of_battle(path: &[&str]) -> Leeway {
    match path {
        [key] if ENVELOPE.contains(key) => Leeway::Ignored,
        [list] if LISTS.contains(list) => Leeway::Situational,
        ["orderList", "*", _, "idx"] => Leeway::Either(Shape::Array, Shape::String),
        ["orderList", "*", "move", "isSelf" | "from" | "to"]
        | ["keyAction", "*", "type"]
        | ["uList", "*", "idxList" | "isSelf" | "from" | "to"]
        | ["knownList", "*", "idx"]
        | ["targetList" | "oppoTargetList", "*", "targetIdx" | "isSelf"] => Leeway::None,
        ["orderList", "*", _, "isSelf" | "card" | "after"] | ["knownList", "*", _] => Leeway::Situational,
        [list, ..] if LISTS.contains(list) => Leeway::Optional,
        _ => Leeway::None,
    }
}
