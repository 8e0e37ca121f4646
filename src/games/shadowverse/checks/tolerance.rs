//! What differs between two healthy battles, or between two healthy servers.

use crate::{analyse::DiffTolerance, games::shadowverse::node::ENVELOPE_FIELDS, model::JsonType};

/// Whether a message has these depends on the cards.
const LISTS: [&str; 6] = ["orderList", "keyAction", "uList", "knownList", "targetList", "oppoTargetList"];

pub(super) fn of_battle(path: &[&str]) -> DiffTolerance {
    match path {
        // Servers differ in which of these they send.
        [key] if ENVELOPE_FIELDS.contains(key) || *key == "playSeq" => DiffTolerance::Ignored,
        [list] if LISTS.contains(list) => DiffTolerance::Situational,
        ["orderList", "*", _, "idx"] => DiffTolerance::Either(JsonType::Array, JsonType::String),
        ["orderList", "*", "move", "isSelf" | "from" | "to"]
        | ["keyAction", "*", "type"]
        | ["uList", "*", "idxList" | "isSelf" | "from" | "to"]
        | ["knownList", "*", "idx"]
        | ["targetList" | "oppoTargetList", "*", "targetIdx" | "isSelf"] => DiffTolerance::None,
        ["orderList", "*", _, "isSelf" | "card" | "after"] | ["knownList", "*", _] => DiffTolerance::Situational,
        [list, ..] if LISTS.contains(list) => DiffTolerance::Optional,
        _ => DiffTolerance::None,
    }
}
