//! A two-player card battle as a timeline of turns and messages, for the battle screen and `shadowtap battle`.

use std::{ops::Range, sync::Arc};

use super::board::SideBoard;
use crate::model::{Dir, RecordId};

/// The name of each card, by card id.
pub type CardNames = foldhash::HashMap<i64, String>;

/// The short labels of the two players. A `side` field is an index into this and into [`Battle::players`].
pub const SIDE_LABELS: [&str; 2] = ["P1", "P2"];

/// One battle, described for display.
#[derive(Clone, Debug, Default)]
pub struct Battle {
    pub id: Option<String>,
    /// The display name of each player.
    pub players: [String; 2],
    /// What the game calls a message's two sequence numbers.
    pub counters: [&'static str; 2],
    /// The fields that nearly every message has, and that say nothing of the battle.
    pub envelope_fields: &'static [&'static str],
    /// The battle's messages, in the order of their turns.
    pub steps: Vec<BattleStep>,
    pub turns: Vec<Turn>,
}

/// One turn of a battle, or the opening before the first turn.
#[derive(Clone, Debug)]
pub struct Turn {
    pub title: String,
    /// The turn's positions in [`Battle::steps`]. The range is never empty.
    pub steps: Range<usize>,
}

/// One message of a battle, with a description of what it does.
#[derive(Clone, Debug)]
pub struct BattleStep {
    pub record: RecordId,
    /// The player whose connection carried the message.
    pub side: usize,
    pub dir: Dir,
    pub name: String,
    pub counters: [Option<i64>; 2],
    /// A line of text for each thing that happens.
    pub description: Vec<String>,
    /// Whether the message only repeats an action that another message describes, as a relay, echo or gesture.
    pub is_repeat: bool,
    /// Whether the message is part of the game itself, and not of meeting in a room, chatting or reconnecting.
    pub is_gameplay: bool,
    /// The position in [`Battle::steps`] of the message that this one relays or answers, if it does.
    pub follows: Option<usize>,
    /// The cards that the message moves or acts on, each as its owner's side and its index.
    pub involved_cards: Vec<(usize, i64)>,
    /// Each player's half of the board just after the message.
    pub boards: [Arc<SideBoard>; 2],
}

impl Battle {
    /// Returns a heading with the battle's id and both players.
    pub fn title(&self) -> String {
        let id = self.id.as_ref().map(|id| format!(" {id}")).unwrap_or_default();
        format!("Battle{id}: {} against {}", self.side_title(0), self.side_title(1))
    }

    /// Returns a player's label and name, such as "P1 Alice".
    pub fn side_title(&self, side: usize) -> String {
        format!("{} {}", SIDE_LABELS[side], self.players[side])
    }
}

impl BattleStep {
    /// Returns the player's label and an arrow for the message's direction.
    pub fn sender_label(&self) -> String {
        format!("{} {}", SIDE_LABELS[self.side], self.dir.arrow())
    }

    /// Returns the two sequence numbers, each right-aligned in `width` columns and followed by a space.
    pub fn counter_columns(&self, width: usize) -> String {
        let mut columns = String::new();
        for number in self.counters {
            let number = number.map(|number| number.to_string()).unwrap_or_default();
            columns += &format!("{number:>width$} ");
        }
        columns
    }
}
