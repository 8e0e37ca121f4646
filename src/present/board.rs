//! One player's half of a battle's board at one moment, described for display.

use std::{fmt, sync::Arc};

/// One player's counters and cards.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SideBoard {
    /// The player's own numbers, such as life.
    pub counters: Vec<Counter>,
    /// The zones in the order in which to show them. A zone that has not changed is shared with the moment before.
    pub zones: Vec<Arc<Zone>>,
}

/// A named number. As text it is "life 20", or "life ~20" if it is inferred.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Counter {
    pub name: &'static str,
    /// The number as text, with `?` for what is not known.
    pub value: String,
    /// Whether the value rests on the game's rules or on a checksum, and not on what messages state.
    pub is_inferred: bool,
}

/// A place where cards can be, such as the hand or the deck.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Zone {
    /// The zone's name, and how many cards are in it.
    pub size: Counter,
    /// Whether the cards are in play, as on the field or in the hand, and not in a pile.
    pub is_in_play: bool,
    /// The cards that are known to be here, in the zone's own order.
    pub cards: Vec<BoardCard>,
}

/// One card. As text it is "#8 (Squire, cost 2)".
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BoardCard {
    /// The card's number among its owner's cards.
    pub index: i64,
    /// The card's name or id, if that is known.
    pub name: Option<String>,
    /// What else is known of the card, such as "cost 2".
    pub notes: Vec<String>,
}

impl fmt::Display for Counter {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {}{}", self.name, if self.is_inferred { "~" } else { "" }, self.value)
    }
}

impl fmt::Display for BoardCard {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let facts: Vec<&str> = self.name.iter().chain(&self.notes).map(String::as_str).collect();
        if facts.is_empty() {
            write!(out, "#{}", self.index)
        } else {
            write!(out, "#{} ({})", self.index, facts.join(", "))
        }
    }
}
