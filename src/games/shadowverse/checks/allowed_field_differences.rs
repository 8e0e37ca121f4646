//! Says which fields of a battle message may differ between two healthy battles, or between two healthy servers.

use crate::{analyse::DiffTolerance, games::shadowverse::battle_node::ENVELOPE_FIELDS, model::JsonType};

/// The lists that a message has or lacks depending on the cards that were played.
const CARD_DEPENDENT_LISTS: [&str; 6] =
    ["orderList", "keyAction", "uList", "knownList", "targetList", "oppoTargetList"];

/// Returns how far the field at `path` may differ. In the path, `*` stands for each item of an array.
pub(super) fn battle_field_tolerance(path: &[&str]) -> DiffTolerance {
    match path {
        // Servers differ in which of these they send.
        [key] if ENVELOPE_FIELDS.contains(key) || *key == "playSeq" => DiffTolerance::Ignored,
        [list] if CARD_DEPENDENT_LISTS.contains(list) => DiffTolerance::Situational,
        ["orderList", "*", _, "idx"] => DiffTolerance::Either(JsonType::Array, JsonType::String),
        ["orderList", "*", "move", "isSelf" | "from" | "to"]
        | ["keyAction", "*", "type"]
        | ["uList", "*", "idxList" | "isSelf" | "from" | "to"]
        | ["knownList", "*", "idx"]
        | ["targetList" | "oppoTargetList", "*", "targetIdx" | "isSelf"] => DiffTolerance::None,
        ["orderList", "*", _, "isSelf" | "card" | "after"] | ["knownList", "*", _] => DiffTolerance::Situational,
        [list, ..] if CARD_DEPENDENT_LISTS.contains(list) => DiffTolerance::Optional,
        _ => DiffTolerance::None,
    }
}
