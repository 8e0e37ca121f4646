//! What differs between two healthy battles, or between two healthy servers.

use crate::{analyse::Leeway, games::shadowverse::node::ENVELOPE, model::Shape};

/// Whether a message has these depends on the cards.
const LISTS: [&str; 6] = ["orderList", "keyAction", "uList", "knownList", "targetList", "oppoTargetList"];

pub(super) fn of_battle(path: &[&str]) -> Leeway {
    match path {
        // Servers differ in which of these they send.
        [key] if ENVELOPE.contains(key) || *key == "playSeq" => Leeway::Ignored,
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
