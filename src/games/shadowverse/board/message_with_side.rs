//! A battle message together with the side whose connection carried it, and whose action it reports.

use crate::{
    games::shadowverse::battle_node::TURN_MESSAGES,
    model::{Dir, Record},
};

/// How a message comes to report a player's action, from the most complete source to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ActionSource {
    /// The acting client sent it.
    Sent,
    /// The server pushed it to the other client.
    Relayed,
    /// The other client sent it as an `Echo`, after carrying the action out.
    Echoed,
}

impl ActionSource {
    /// Returns the side whose action a message from `source` reports, if the connection of `side` carried it.
    pub(super) fn acting_side(source: Option<Self>, side: usize) -> usize {
        match source {
            Some(Self::Relayed | Self::Echoed) => other_side(side),
            Some(Self::Sent) | None => side,
        }
    }
}

/// A record of a battle, and the side (0 or 1) whose connection carried it.
#[derive(Clone, Copy)]
pub(crate) struct SidedMessage<'a> {
    pub(crate) record: &'a Record,
    pub(crate) side: usize,
}

impl<'a> SidedMessage<'a> {
    pub(crate) fn name(self) -> &'a str {
        &self.record.name
    }

    /// Returns how the message reports an action of a turn, or `None` if it reports none.
    pub(crate) fn action_source(self) -> Option<ActionSource> {
        match (self.name(), self.record.dir) {
            ("Echo", Dir::Up) => Some(ActionSource::Echoed),
            (name, _) if !TURN_MESSAGES.contains(&name) => None,
            (_, Dir::Up) => Some(ActionSource::Sent),
            (_, Dir::Down) => Some(ActionSource::Relayed),
        }
    }

    /// Returns the side whose action the message reports.
    pub(crate) fn acting_side(self) -> usize {
        ActionSource::acting_side(self.action_source(), self.side)
    }

    /// Returns the side whose client wrote the message, which is the side that `isSelf` means in its orders.
    pub(crate) fn author_side(self) -> usize {
        if self.action_source() == Some(ActionSource::Relayed) { other_side(self.side) } else { self.side }
    }

    /// Returns whether the message is one of those with which a battle begins.
    pub(crate) fn opens_battle(self) -> bool {
        matches!(self.name(), "Matched" | "Deal")
    }
}

pub(crate) fn other_side(side: usize) -> usize {
    1 - side
}
