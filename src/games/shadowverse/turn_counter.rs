//! Counts a battle's turns as one client sees them, for both the timeline and the checks.

use std::ops::Index;

use crate::model::Dir;

/// One of a battle's two players, as one client sees them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Actor {
    /// The client's own player.
    Client,
    Opponent,
}

impl Actor {
    /// Returns whose turn a turn message belongs to: the client sends its own, and the server pushes the opponent's.
    pub(super) fn of_turn_message(dir: Dir) -> Self {
        match dir {
            Dir::Up => Self::Client,
            Dir::Down => Self::Opponent,
        }
    }
}

/// How many turns each player has begun. It is indexed by [`Actor`].
#[derive(Clone, Copy, Default)]
pub(super) struct TurnCounts([u32; 2]);

impl Index<Actor> for TurnCounts {
    type Output = u32;

    fn index(&self, actor: Actor) -> &u32 {
        &self.0[actor as usize]
    }
}

/// Follows whose turn it is from the messages of one client. Any message may come twice.
#[derive(Clone, Copy, Default)]
pub(super) struct TurnCounter {
    counts: TurnCounts,
    active: Option<Actor>,
    has_turn_ended: bool,
}

impl TurnCounter {
    /// Begins a turn of `actor`, and returns `true`. If that player's turn is under way already, the message that
    /// starts it was only sent again: then nothing changes, and it returns `false`.
    pub(super) fn begin_turn(&mut self, actor: Actor) -> bool {
        if self.active == Some(actor) && !self.has_turn_ended {
            return false;
        }
        self.counts.0[actor as usize] += 1;
        self.active = Some(actor);
        self.has_turn_ended = false;
        true
    }

    pub(super) fn end_turn(&mut self) {
        self.has_turn_ended = true;
    }

    /// Returns whose turn began last, or `None` before the first turn.
    pub(super) fn active(&self) -> Option<Actor> {
        self.active
    }

    /// Returns whether the turn that began last has ended.
    pub(super) fn has_turn_ended(&self) -> bool {
        self.has_turn_ended
    }

    pub(super) fn counts(&self) -> TurnCounts {
        self.counts
    }
}

/// Returns whether the message of this name ends its sender's turn.
pub(super) fn is_turn_end(name: &str) -> bool {
    matches!(name, "TurnEnd" | "TurnEndFinal")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resent_start_is_no_new_turn_but_an_extra_turn_and_a_lost_end_are() {
        let mut counter = TurnCounter::default();
        assert!(counter.begin_turn(Actor::Client));
        assert!(!counter.begin_turn(Actor::Client));
        counter.end_turn();
        assert!(counter.begin_turn(Actor::Client));
        assert!(counter.begin_turn(Actor::Opponent));
        assert_eq!([counter.counts()[Actor::Client], counter.counts()[Actor::Opponent]], [2, 1]);
    }
}
