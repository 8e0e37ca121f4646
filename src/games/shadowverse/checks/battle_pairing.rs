//! Finds each client's opponent, and brings the two clients' codes for each turn end together to be compared.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::{
    battle_message_fields::BattleMessage,
    client_turn_state::{BattleProgress, ClientBattle, TurnEndCode, turn_message_name},
    connection_battle_identity::ConnectionBattle,
    desync::{DESYNC, Divergence, TurnEndComparison},
    opponent_evidence::{PairingEvidence, Player, PlayerIdentity, PlayerNumber, equal_or_unknown},
};
use crate::{
    decode::RecentMap,
    games::shadowverse::{board::other_side, turn_counter::Actor},
    model::{Findings, Record, SkippedCheck, text},
};

/// How many players are followed at once. A new one past that replaces the oldest.
const MAX_PLAYERS: usize = 1024;

/// An opponent is looked for by its codes alone, which is slow, only among players whose numbers are this near.
const MAX_CODE_SEARCH_DISTANCE: usize = 32;

/// The players of all the recordings that are checked together, and who plays against whom.
#[derive(Default)]
pub(super) struct BattlePairing {
    /// A ring buffer, in which a player's slot is its number modulo [`MAX_PLAYERS`].
    players: Vec<Player>,
    /// The number of the oldest player that is still in `players`.
    oldest_number: PlayerNumber,
    /// The players that have an account and a battle id, for a client that comes back on another connection.
    by_account: RecentMap<AccountKey, PlayerNumber, MAX_PLAYERS>,
    /// How the boards differ in each battle whose last turn end was a desync, by the battle's number.
    divergences: RecentMap<PlayerNumber, Divergence, MAX_PLAYERS>,
    pub(super) compared_turn_ends: u64,
    /// The counts for the players that have left `players`.
    uncompared_evicted: UncomparedPlayers,
    /// Whether a battle went on after one of its players had left `players`.
    has_exceeded_limit: bool,
}

/// One account in one battle of one recording.
#[derive(PartialEq, Eq, Hash)]
struct AccountKey {
    recording: usize,
    account_hash: u64,
    battle_id_hash: u64,
}

/// How many players had turn ends that could not be compared.
#[derive(Clone, Copy, Default)]
struct UncomparedPlayers {
    /// Players of whom no turn end was compared.
    all_turns: u64,
    /// Players with no known opponent, of whom only the ends of the opponent's turns were compared.
    own_turns: u64,
}

impl BattlePairing {
    /// Reads a new event of a connection in the recording at position `recording`.
    pub(super) fn read(
        &mut self,
        recording: usize,
        connection: &mut ConnectionBattle,
        message: &BattleMessage,
        findings: &mut Findings,
    ) {
        connection.read(message.record);
        if turn_message_name(message.name()).is_some() {
            connection.player = Some(self.find_or_add_player(recording, connection, message.record, findings));
        }
        let Some(number) = connection.player.filter(|&number| self.is_followed(number)) else { return };

        let code = self.player_mut(number).battle.read(message);
        if code.is_some() || message.play_seq.is_some() {
            self.compare_deferred_code(number, findings);
        }
        let Some(code) = code else { return };

        // Whichever of two players comes later finds the other at its first code. The ever rarer later attempts are
        // for recordings that begin in the middle of a battle.
        let player = self.player_mut(number);
        player.code_count += 1;
        if player.opponent.is_none() && player.code_count.is_power_of_two() {
            self.find_opponent(number, &code, findings);
        }

        if self.should_defer(number, &code) {
            self.player_mut(number).deferred_code = Some(code);
        } else {
            self.compare_or_keep(number, code, findings);
        }
    }

    /// Compares the codes that are still deferred at the end of the recordings.
    pub(super) fn finish(&mut self, findings: &mut Findings) {
        for number in self.oldest_number..self.next_number() {
            self.compare_deferred_code(number, findings);
        }
    }

    /// Returns where the desync rule could not be checked, and why.
    pub(super) fn skipped_checks(&self) -> Vec<SkippedCheck> {
        let mut uncompared = self.uncompared_evicted;
        for player in &self.players {
            uncompared.count(player);
        }

        let reasons = [
            (uncompared.all_turns, "no turn's end has both clients' codes; give the other player's recording too"),
            (
                uncompared.own_turns,
                "only the ends of the opponent's turns have both codes; give the other player's recording too",
            ),
        ];
        let mut skipped = Vec::new();
        if self.has_exceeded_limit {
            let why = format!(
                "only the newest {} battles are followed, and an older one went on, so some of its turn ends were not \
                 compared; check fewer battles at once",
                MAX_PLAYERS / 2
            );
            skipped.push(SkippedCheck::new(DESYNC, why));
        }
        for (count, why) in reasons {
            if count > 0 {
                skipped.push(SkippedCheck::new(DESYNC, format!("for {}, {why}", text::pluralize(count, "player"))));
            }
        }
        skipped
    }

    fn is_followed(&self, number: PlayerNumber) -> bool {
        number >= self.oldest_number
    }

    fn next_number(&self) -> PlayerNumber {
        self.oldest_number + self.players.len()
    }

    fn player(&self, number: PlayerNumber) -> &Player {
        &self.players[slot(number)]
    }

    fn player_mut(&mut self, number: PlayerNumber) -> &mut Player {
        &mut self.players[slot(number)]
    }

    fn followed_opponent(&self, number: PlayerNumber) -> Option<PlayerNumber> {
        self.player(number).opponent.filter(|&opponent| self.is_followed(opponent))
    }

    /// Returns the player that a turn message belongs to. A turn after a deal starts a new battle, and so a new
    /// player. Any other turn goes on with the battle that the client was in.
    fn find_or_add_player(
        &mut self,
        recording: usize,
        connection: &mut ConnectionBattle,
        record: &Record,
        findings: &mut Findings,
    ) -> PlayerNumber {
        let opening = std::mem::take(&mut connection.opening);
        let history = std::mem::take(&mut connection.opening_history);
        let current = connection.player.filter(|&number| self.is_followed(number));
        if let Some(number) = current
            && !opening.is_dealt
            && opening.seed.is_none()
        {
            return number;
        }

        let hash = |id: &Option<String>| id.as_ref().map(|id| FixedState::default().hash_one(id));
        let identity = PlayerIdentity {
            recording,
            conn: record.conn,
            account_hash: hash(&record.player),
            battle_id_hash: hash(&record.battle),
            began_at: opening.matched_at.unwrap_or(record.time),
            opening,
        };
        let key = AccountKey::of_identity(&identity);
        let earlier = current.or_else(|| self.by_account.get(key.as_ref()?).copied());
        if let Some(number) = earlier
            && !opening.is_dealt
            && self.is_followed(number)
            && equal_or_unknown(opening.seed, self.player(number).identity.opening.seed)
        {
            return number;
        }

        let was_evicted = connection.player.or(earlier).is_some_and(|number| !self.is_followed(number));
        let continues_evicted = was_evicted && !opening.is_dealt;
        self.has_exceeded_limit |= continues_evicted;

        let number = self.next_number();
        let battle = ClientBattle::new(opening.is_dealt, connection.has_client_messages, history);
        self.add_player(Player { continues_evicted, ..Player::new(number, identity, battle) }, findings);
        if let Some(key) = key {
            self.by_account.insert(key, number);
        }
        number
    }

    fn add_player(&mut self, player: Player, findings: &mut Findings) {
        if self.players.len() < MAX_PLAYERS {
            self.players.push(player);
            return;
        }
        self.compare_deferred_code(self.oldest_number, findings);
        let evicted = std::mem::replace(self.player_mut(player.number), player);
        self.uncompared_evicted.count(&evicted);
        self.oldest_number += 1;
    }

    /// Pairs a player with the unpaired one for which the evidence is best, and compares the codes that it has kept.
    fn find_opponent(&mut self, number: PlayerNumber, newest_code: &TurnEndCode, findings: &mut Findings) {
        let player = self.player(number);
        let unpaired = self.players.iter().filter(|other| other.opponent.is_none() && other.number != number);
        let candidates = unpaired.filter_map(|other| {
            let is_near = other.number.abs_diff(number) <= MAX_CODE_SEARCH_DISTANCE;
            let evidence = player.pairing_evidence(other, is_near.then_some(newest_code))?;
            Some((evidence, player.identity.start_difference(&other.identity), other.number))
        });
        let Some((evidence, _, opponent)) = candidates.min() else { return };

        self.set_opponent(number, opponent, evidence);
        self.set_opponent(opponent, number, evidence);
        for code in std::mem::take(&mut self.player_mut(number).battle.unmatched_codes) {
            self.compare_or_keep(number, code, findings);
        }
    }

    fn set_opponent(&mut self, number: PlayerNumber, opponent: PlayerNumber, evidence: PairingEvidence) {
        let are_both_from_start =
            self.player(number).battle.is_from_start && self.player(opponent).battle.is_from_start;
        let player = self.player_mut(number);
        player.opponent = Some(opponent);
        player.battle.has_opponent = true;
        if !are_both_from_start {
            return;
        }

        match evidence {
            PairingEvidence::BattleId | PairingEvidence::Seed => {
                player.battle.last_in_step = Some(BattleProgress::default());
            }
            // The player who was pushed the first turn, and so has the lower number, did not play it.
            PairingEvidence::SameFile => {
                player.battle.first_actor = Some(if number > opponent { Actor::Client } else { Actor::Opponent });
            }
            PairingEvidence::Codes => {}
        }
    }

    /// Returns whether `code` disagrees with a code that the opponent has long passed. The player's recording may then
    /// have skipped turns, which only its next push can show.
    fn should_defer(&self, number: PlayerNumber, code: &TurnEndCode) -> bool {
        let Some(opponent) = self.followed_opponent(number) else { return false };
        let other = &self.player(opponent).battle;
        let Some(position) = self.player(number).battle.find_counterpart(code, other) else { return false };
        position + 1 < other.unmatched_codes.len() && !code.mirrors(&other.unmatched_codes[position])
    }

    fn compare_deferred_code(&mut self, number: PlayerNumber, findings: &mut Findings) {
        let player = self.player_mut(number);
        let Some(mut code) = player.deferred_code.take() else { return };
        code.progress.long_gaps = player.battle.long_gaps;
        self.compare_or_keep(number, code, findings);
    }

    /// Compares a client's code with the other client's for the same turn end, or keeps it until that comes.
    fn compare_or_keep(&mut self, number: PlayerNumber, code: TurnEndCode, findings: &mut Findings) {
        // Both players of a battle report under the lower of their numbers.
        let battle_number = self.player(number).opponent.unwrap_or(number).min(number);
        let is_opponent_evicted = self.player(number).opponent.is_some_and(|opponent| !self.is_followed(opponent));
        let own_side = usize::from(number != battle_number);
        let earlier = self.divergences.remove(&battle_number);
        let (player, mut opponent) = self.player_and_opponent_mut(number);

        let relayed = if code.is_judge() { player.battle.relayed_code.take() } else { None };
        let mut counterpart = None;
        if let Some(opponent) = &mut opponent {
            counterpart = take_counterpart(&player.battle, &code, relayed.as_ref(), &mut opponent.battle);
        }

        let own = &mut player.battle;
        let other = opponent.as_mut().map(|opponent| &mut opponent.battle);
        let comparison = match (&counterpart, other, &relayed) {
            (Some(theirs), Some(other), _) if code.is_judge() => {
                TurnEndComparison::of_both_clients((theirs, other), (&code, own), own_side)
            }
            (Some(theirs), Some(other), _) => {
                TurnEndComparison::of_both_clients((&code, own), (theirs, other), other_side(own_side))
            }
            (_, other, Some(relayed)) => {
                TurnEndComparison::of_copy((relayed, other.map(|other| &*other)), (&code, own), own_side)
            }
            _ => {
                own.keep_unmatched(code);
                self.has_exceeded_limit |= is_opponent_evicted;
                self.keep_divergence(battle_number, earlier);
                return;
            }
        };
        let divergence = comparison.check(battle_number, earlier, findings);

        player.was_compared = true;
        if let Some(opponent) = opponent {
            opponent.was_compared = true;
        }
        self.compared_turn_ends += 1;
        self.keep_divergence(battle_number, divergence);
    }

    fn keep_divergence(&mut self, battle_number: PlayerNumber, divergence: Option<Divergence>) {
        if let Some(divergence) = divergence {
            self.divergences.insert(battle_number, divergence);
        }
    }

    fn player_and_opponent_mut(&mut self, number: PlayerNumber) -> (&mut Player, Option<&mut Player>) {
        let Some(opponent) = self.followed_opponent(number) else { return (self.player_mut(number), None) };
        let both = self.players.get_disjoint_mut([slot(number), slot(opponent)]);
        let [player, opponent] = both.expect("nobody is their own opponent");
        (player, Some(opponent))
    }
}

fn slot(number: PlayerNumber) -> usize {
    number % MAX_PLAYERS
}

/// Removes and returns the opponent's code for the same turn end as `code`. If the server `relayed` the opponent's
/// code, that copy identifies the original.
fn take_counterpart(
    own: &ClientBattle,
    code: &TurnEndCode,
    relayed: Option<&TurnEndCode>,
    opponent: &mut ClientBattle,
) -> Option<TurnEndCode> {
    let position = match relayed {
        Some(relayed) => opponent.unmatched_codes.iter().position(|sent| !sent.is_judge() && sent.code == relayed.code),
        None => own.find_counterpart(code, opponent),
    };
    opponent.unmatched_codes.remove(position?)
}

impl AccountKey {
    fn of_identity(identity: &PlayerIdentity) -> Option<Self> {
        Some(Self {
            recording: identity.recording,
            account_hash: identity.account_hash?,
            battle_id_hash: identity.battle_id_hash?,
        })
    }
}

impl UncomparedPlayers {
    /// Adds `player` to the count that it belongs in, if any. A player that saw no turn end has nothing to compare,
    /// and one that continues an evicted player must not be counted a second time.
    fn count(&mut self, player: &Player) {
        if !player.battle.has_ended_a_turn || player.continues_evicted {
            return;
        }
        if !player.was_compared {
            self.all_turns += 1;
        } else if player.opponent.is_none() {
            self.own_turns += 1;
        }
    }
}
