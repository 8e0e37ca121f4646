//! `battleCode`: three sums for its sender's side of the board, then three for the opponent's.

use std::fmt;

use crate::model::JsonRef;

pub(super) const KEYS: [&str; 6] = ["key1", "key2", "key3", "key4", "key5", "key6"];

pub(super) const PARTS: [&str; 3] = ["totals", "hand", "field"];

/// "sender's hand".
pub(super) fn meaning(key: &str) -> Option<String> {
    let place = KEYS.iter().position(|known| *known == key)?;
    Some(format!("{} {}", ["sender's", "opponent's"][place / PARTS.len()], PARTS[place % PARTS.len()]))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct BattleCode(pub(super) [i64; 6]);

impl BattleCode {
    pub(super) fn parse(code: JsonRef) -> Option<Self> {
        let mut sums = [0; 6];
        for (sum, key) in sums.iter_mut().zip(KEYS) {
            *sum = code.get(key)?.as_integer()?;
        }
        Some(Self(sums))
    }

    /// As the other client should have it.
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
