//! One client in one battle, and the evidence by which another client is taken for its opponent.

use std::time::Duration;

use super::client_turn_state::{ClientBattle, TurnEndCode};
use crate::model::{ConnectionId, Time};

/// A player's number. Players are numbered in the order in which their battles began.
pub(super) type PlayerNumber = usize;

/// The two clients of a battle get `Matched` within this time of each other, even by two machines' clocks.
const MAX_START_DIFFERENCE: Duration = Duration::from_secs(60);

/// The positions in a battle code of the two sums over the cards on the field.
const FIELD_SUMS: [usize; 2] = [2, 5];

/// What the messages before a battle's first turn say about it.
#[derive(Clone, Copy, Default)]
pub(super) struct BattleOpening {
    pub(super) matched_at: Option<Time>,
    /// The battle's random seed, from `Matched`.
    pub(super) seed: Option<i64>,
    /// The two shuffle seeds of `Deal`, combined. They identify a battle that has no `Matched`.
    pub(super) shuffle_seeds: Option<i64>,
    pub(super) is_dealt: bool,
}

/// One client in one battle.
pub(super) struct Player {
    pub(super) number: PlayerNumber,
    pub(super) identity: PlayerIdentity,
    pub(super) battle: ClientBattle,
    pub(super) opponent: Option<PlayerNumber>,
    /// A code that is not compared yet, because it is not sure which turn it belongs to.
    pub(super) deferred_code: Option<TurnEndCode>,
    /// How many codes of its own the client has given.
    pub(super) code_count: u32,
    /// Whether any turn end of this player was compared.
    pub(super) was_compared: bool,
    /// Whether this is the rest of a battle whose start was dropped, because too many players were followed.
    pub(super) continues_evicted: bool,
}

/// The facts that tell which battle a player is in.
#[derive(Clone, Copy)]
pub(super) struct PlayerIdentity {
    /// The position of the player's recording among those that are checked together.
    pub(super) recording: usize,
    pub(super) conn: ConnectionId,
    pub(super) account_hash: Option<u64>,
    pub(super) battle_id_hash: Option<u64>,
    pub(super) began_at: Time,
    pub(super) opening: BattleOpening,
}

/// Why two players are taken for opponents, from the surest reason to the least sure.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PairingEvidence {
    BattleId,
    Seed,
    /// Both are in one file of pushes. Such a file has no ids, and its codes are compared within each recipient's.
    SameFile,
    /// Their codes agree at one turn end. That says nothing about the turn ends before it.
    Codes,
}

impl PlayerIdentity {
    /// Returns how far apart in time the two players' battles began.
    pub(super) fn start_difference(&self, other: &Self) -> Duration {
        self.began_at.since(other.began_at).max(other.began_at.since(self.began_at))
    }
}

impl Player {
    pub(super) fn new(number: PlayerNumber, identity: PlayerIdentity, battle: ClientBattle) -> Self {
        Self {
            number,
            identity,
            battle,
            opponent: None,
            deferred_code: None,
            code_count: 0,
            was_compared: false,
            continues_evicted: false,
        }
    }

    /// Returns the best evidence that `other` is this player's opponent, or `None` if there is none.
    ///
    /// No single fact is proof: a room keeps its id through rematches, some servers always give one seed, and files
    /// that were scrubbed apart have unrelated ids. Comparing codes is slow, so it is done only if this player's
    /// `newest_code` is given.
    pub(super) fn pairing_evidence(&self, other: &Self, newest_code: Option<&TurnEndCode>) -> Option<PairingEvidence> {
        let own = &self.identity;
        let theirs = &other.identity;
        let is_same_file = own.recording == theirs.recording;
        let has_same_battle_id = own.battle_id_hash.is_some() && own.battle_id_hash == theirs.battle_id_hash;
        let may_share_battle_id = equal_or_unknown(own.battle_id_hash, theirs.battle_id_hash);
        let may_share_seed = equal_or_unknown(own.opening.seed, theirs.opening.seed);

        let is_same_connection = is_same_file && own.conn == theirs.conn;
        if is_same_connection || self.battle.is_same_side_as(&other.battle) {
            return None;
        }
        if !may_share_seed && !has_same_battle_id {
            return None;
        }

        if !self.battle.has_client_messages && !other.battle.has_client_messages {
            let may_share_deal = equal_or_unknown(own.opening.shuffle_seeds, theirs.opening.shuffle_seeds);
            let is_alike = is_same_file && may_share_seed && may_share_deal && may_share_battle_id;
            return is_alike.then_some(PairingEvidence::SameFile);
        }

        let may_have_met = !is_same_file || own.start_difference(theirs) < MAX_START_DIFFERENCE;
        let is_same_account = own.account_hash.is_some() && own.account_hash == theirs.account_hash;
        if has_same_battle_id && may_share_seed && (may_have_met || !is_same_account) {
            return Some(PairingEvidence::BattleId);
        }

        let has_same_seed = own.opening.seed.is_some() && own.opening.seed == theirs.opening.seed;
        if has_same_seed && may_have_met {
            return Some(PairingEvidence::Seed);
        }
        if !has_same_seed && !may_share_battle_id && !may_have_met {
            return None;
        }

        // First turns are much alike from one battle to the next, unless there are cards on the field.
        let is_distinctive = |code: &&TurnEndCode| has_same_battle_id || has_cards_on_field(code);
        let mut own_codes = self.battle.unmatched_codes.iter().chain([newest_code?]).filter(is_distinctive);
        let do_codes_agree =
            own_codes.any(|code| other.battle.unmatched_codes.iter().any(|theirs| code.mirrors(theirs)));
        do_codes_agree.then_some(PairingEvidence::Codes)
    }
}

fn has_cards_on_field(code: &TurnEndCode) -> bool {
    FIELD_SUMS.iter().any(|&position| code.code.0[position] != 0)
}

/// Returns `false` only if both values are known and differ.
pub(super) fn equal_or_unknown<T: PartialEq>(left: Option<T>, right: Option<T>) -> bool {
    left.is_none() || right.is_none() || left == right
}
