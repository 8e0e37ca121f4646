//! A battle message's `battleCode`: checksums of the board, which show whether two clients agree about its state.
//!
//! It has three sums for its sender's side of the board, and then three for the opponent's.

use std::fmt;

use crate::model::JsonRef;

/// The keys of the six sums.
pub(super) const KEYS: [&str; 6] = ["key1", "key2", "key3", "key4", "key5", "key6"];

/// What each of a side's three sums covers.
pub(super) const PARTS: [&str; 3] = ["totals", "hand", "field"];

/// One of a side's three sums. As a number, it is its position among them and in [`PARTS`].
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Totals,
    Hand,
    Field,
}

impl Part {
    pub(super) const ALL: [Self; 3] = [Self::Totals, Self::Hand, Self::Field];
}

/// Returns what the sum under that key covers, such as "sender's hand".
pub(super) fn meaning(key: &str) -> Option<String> {
    let position = KEYS.iter().position(|known| *known == key)?;
    Some(format!("{} {}", ["sender's", "opponent's"][position / PARTS.len()], PARTS[position % PARTS.len()]))
}

/// The six sums, in the order of [`KEYS`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct BattleCode(pub(super) [i64; 6]);

impl BattleCode {
    /// Parses a `battleCode` object. Returns `None` unless it has all six sums.
    pub(super) fn parse(code: JsonRef) -> Option<Self> {
        let mut sums = [0; 6];
        for (sum, key) in sums.iter_mut().zip(KEYS) {
            *sum = code.get(key)?.as_integer()?;
        }
        Some(Self(sums))
    }

    /// Returns the three sums of the sender's side, and those of the opponent's.
    pub(super) fn by_side(self) -> [[i64; 3]; 2] {
        let [totals, hand, field, other_totals, other_hand, other_field] = self.0;
        [[totals, hand, field], [other_totals, other_hand, other_field]]
    }

    /// Returns the code that the other client should compute for the same board.
    pub(super) fn mirrored(mut self) -> Self {
        self.0.rotate_left(PARTS.len());
        self
    }
}

impl fmt::Display for BattleCode {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let sums: Vec<String> = KEYS.iter().zip(self.0).map(|(key, sum)| format!("{key}={sum}")).collect();
        out.write_str(&sums.join(" "))
    }
}
