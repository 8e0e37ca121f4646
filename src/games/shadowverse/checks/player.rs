//! One client in one battle, and how to tell that another was its opponent.

use std::time::Duration;

use super::client_battle::{Mark, View};
use crate::model::{ConnectionId, Time};

/// Numbers the players in the order in which their battles began.
pub(super) type Number = usize;

/// Two clients get `Matched` within this of each other, even by two machines' clocks.
const TOGETHER: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Default)]
pub(super) struct Opening {
    pub(super) time: Option<Time>,
    pub(super) seed: Option<i64>,
    /// The two shuffles of `Deal`, which tell a battle where there is no `Matched`.
    pub(super) shuffles: Option<i64>,
    pub(super) is_dealt: bool,
}

/// One client in one battle.
pub(super) struct Player {
    pub(super) number: Number,
    pub(super) identity: Identity,
    pub(super) view: View,
    pub(super) opponent: Option<Number>,
    /// A code whose turn is not sure yet.
    pub(super) doubtful: Option<Mark>,
    pub(super) own_codes: u32,
    pub(super) was_compared: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Identity {
    pub(super) recording: usize,
    pub(super) conn: ConnectionId,
    pub(super) account: Option<u64>,
    pub(super) battle: Option<u64>,
    pub(super) began: Time,
    pub(super) opening: Opening,
}

/// How sure it is that two players met, from the surest down.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Proof {
    BattleId,
    Seed,
    /// A file of pushes has no ids, and their codes are compared within each recipient's.
    SameFile,
    /// They agree on a boundary. It says nothing of the boundaries before.
    Codes,
}

impl Identity {
    pub(super) fn apart(&self, other: &Self) -> Duration {
        self.began.since(other.began).max(other.began.since(self.began))
    }
}

impl Player {
    /// A room keeps its id through rematches, some servers always give one seed, and files that were scrubbed
    /// apart have ids that say nothing about each other. So no one thing is proof.
    pub(super) fn proof(&self, other: &Self, newest: &Mark, try_codes: bool) -> Option<Proof> {
        let (mine, theirs) = (&self.identity, &other.identity);
        let is_same_file = mine.recording == theirs.recording;
        let is_same_battle = mine.battle.is_some() && mine.battle == theirs.battle;
        let seeds_agree = agree(mine.opening.seed, theirs.opening.seed);
        let take_one_side = self.view.has_side_of(&other.view);
        if !(seeds_agree || is_same_battle) || is_same_file && mine.conn == theirs.conn || take_one_side {
            return None;
        }
        if !self.view.has_sends && !other.view.has_sends {
            let is_alike = seeds_agree && agree(mine.opening.shuffles, theirs.opening.shuffles);
            return (is_same_file && is_alike && agree(mine.battle, theirs.battle)).then_some(Proof::SameFile);
        }
        let may_have_met = !is_same_file || mine.apart(theirs) < TOGETHER;
        if is_same_battle && seeds_agree && (may_have_met || mine.account.is_none() || mine.account != theirs.account) {
            return Some(Proof::BattleId);
        }
        if mine.opening.seed.is_some() && mine.opening.seed == theirs.opening.seed {
            if may_have_met {
                return Some(Proof::Seed);
            }
        } else if is_same_file && !agree(mine.battle, theirs.battle) && !may_have_met {
            return None;
        }
        // First turns are much alike from one battle to the next, unless there are cards on the field.
        let is_telling = |mark: &&Mark| is_same_battle || mark.code.0[2] != 0 || mark.code.0[5] != 0;
        let mut own = self.view.marks.iter().chain([newest]).filter(is_telling);
        (try_codes && own.any(|mark| other.view.marks.iter().any(|theirs| mirrors(mark, theirs))))
            .then_some(Proof::Codes)
    }
}

pub(super) fn mirrors(one: &Mark, other: &Mark) -> bool {
    one.is_judge() != other.is_judge() && one.code == other.code.mirrored()
}

/// They are equal, or one is unknown.
pub(super) fn agree<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
    one.zip(other).is_none_or(|(one, other)| one == other)
}
