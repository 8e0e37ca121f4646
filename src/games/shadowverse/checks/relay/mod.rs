//! The relay audit. It follows each action from the player who sent it to the push that the opponent got, and holds
//! both against what the server itself dealt.
//!
//! This file gives each message to the seat of its player, finds each seat's opponent, and bounds what is kept.

mod audit_runner;
mod battle_result;
mod battle_start_consistency;
mod causes;
mod changed_fields;
mod classify_push_mismatch;
mod deck_shuffle;
mod delivery;
mod extra_pushes;
mod fields;
mod opponent_pairing;
mod pending_turn_message;
mod player_message_state;
mod revealed_cards;
mod rules_and_findings;
mod turn_handover;

use std::collections::BTreeSet;

use foldhash::HashMap;

use self::{
    battle_start_consistency::Stage,
    delivery::{IN_FLIGHT_GRACE, Progress, Tally},
    opponent_pairing::Evidence,
    pending_turn_message::TurnStep,
    player_message_state::{Seat, SeatKey, SeatNumber},
    rules_and_findings::{
        CARD_NOT_REVEALED, NOT_RELAYED, PLAYERS_DISAGREE, RELAY_CHANGED, RELAYED_TWICE, SAME_SHUFFLE, WRONG_CARD,
        WRONG_RESULT,
    },
};
pub(super) use self::{battle_start_consistency::seed_of, causes::Causes};
use super::{battle_message_fields::BattleMessage, opponent_evidence::equal_or_unknown, push_sequence::GapState};
use crate::{
    decode::RecentMap,
    model::{Dir, Findings, Record, RecordCitation, RuleId, SkippedCheck, Time, text},
};

pub(super) const RELAY_RULES: [RuleId; 8] = [
    NOT_RELAYED,
    RELAYED_TWICE,
    RELAY_CHANGED,
    WRONG_CARD,
    PLAYERS_DISAGREE,
    WRONG_RESULT,
    CARD_NOT_REVEALED,
    SAME_SHUFFLE,
];

/// The rules that need both players' recordings, in whole or in part.
const TWO_SIDED_RULES: &[RuleId] = RELAY_RULES.split_at(6).0;

/// The rules that need what the clients sent, in whole or in part.
const SENT_MESSAGE_RULES: &[RuleId] = RELAY_RULES.split_at(3).0;

/// How many seats are followed at once. A new one past that replaces the oldest.
const MAX_SEATS: usize = 1024;

/// How many messages may wait for their counterparts in all seats together, before the oldest seat is given up.
const MAX_WAITING_IN_ALL: usize = 16 * 1024;

/// The audit of all the battles in the recordings that are checked together.
#[derive(Default)]
pub(super) struct RelayAudit {
    seats: HashMap<SeatNumber, Box<Seat>>,
    oldest_number: SeatNumber,
    next_number: SeatNumber,
    unpaired: BTreeSet<SeatNumber>,
    /// The latest seat of each account, for a client that comes back on another connection.
    by_account: RecentMap<SeatKey, SeatNumber, MAX_SEATS>,
    tally: Tally,
    /// How many players took turns with no recording of their opponent.
    lone_players: u64,
    /// How many battles have only their pushes recorded.
    battles_of_pushes: u64,
    /// Whether a battle went on after its seat was dropped.
    has_exceeded_limit: bool,
}

/// What the audit knows of one connection.
#[derive(Default)]
pub(super) struct ConnectionSeat {
    number: Option<SeatNumber>,
    has_client_messages: bool,
}

impl RelayAudit {
    /// Reads a new event of a connection in the recording at position `recording`.
    pub(super) fn read(
        &mut self,
        recording: usize,
        connection: &mut ConnectionSeat,
        message: &BattleMessage,
        gaps: GapState,
        findings: &mut Findings,
    ) {
        let record = message.record;
        connection.has_client_messages |= record.dir == Dir::Up;
        let Some(number) = self.find_or_add_seat(recording, connection, record, findings) else { return };
        let Some(seat) = self.seats.get_mut(&number) else { return };
        seat.has_client_messages |= connection.has_client_messages;
        seat.last_heard = record.time;
        seat.pushed.has_gap |= gaps == GapState::JustOpened;
        seat.has_open_gap = gaps != GapState::NoneOpen;

        let had_turns = seat.has_turns();
        let went_first = seat.goes_first();
        audit_runner::read(seat, message, findings);
        if record.is_intercepted() {
            seat.note_interception(record);
        }
        if seat.opponent.is_none() {
            if seat.has_turns() && (!had_turns || seat.goes_first() != went_first) {
                self.find_opponent(number, Evidence::SameFile);
            } else if record.dir == Dir::Down && Stage::from_name(&record.name).is_some() {
                self.find_opponent(number, Evidence::SeedsAndTime);
            }
        }
        self.audit(number, Progress::Reading, findings);
    }

    /// Notes that a connection was still there at the time of `record`, which is no new event.
    pub(super) fn note_activity(&mut self, connection: &ConnectionSeat, record: &Record, is_closed: bool) {
        if let Some(seat) = self.seat_of(connection)
            && seat.conn == record.conn
            && !seat.is_closed
        {
            seat.last_heard = record.time;
            seat.is_closed = is_closed;
        }
    }

    /// Notes that the recording may lack messages of a connection, or has one that cannot be read.
    pub(super) fn note_hole(&mut self, connection: &ConnectionSeat, dir: Dir) {
        if let Some(seat) = self.seat_of(connection) {
            seat.note_hole(dir);
        }
    }

    /// Notes that the proxy has edited, dropped or held back an event that was read before.
    pub(super) fn note_interception(&mut self, connection: &ConnectionSeat, event: &Record) {
        if let Some(seat) = self.seat_of(connection) {
            seat.note_interception(event);
        }
    }

    /// Returns what would explain a desync in the current turn of a connection's battle. A wrong seed or card may show
    /// many turns later, but any other fault shows at the end of its own turn.
    pub(super) fn desync_causes(&self, connection: &ConnectionSeat, findings: &Findings) -> Causes {
        let Some(seat) = connection.number.and_then(|number| self.seats.get(&number)) else { return Causes::default() };
        let is_lasting = |fault| [PLAYERS_DISAGREE, WRONG_CARD, CARD_NOT_REVEALED].contains(&findings.get(fault).rule);
        let fault = seat.fault.filter(|&fault| seat.is_fault_in_turn || is_lasting(fault));
        Causes { fault, edited: self.edit_in_battle(seat) }
    }

    /// Returns what would explain an error in the log that `request` uploads, from its client's newest battle.
    pub(super) fn client_error_causes(&self, recording: usize, request: &Record) -> Causes {
        let account_hash = SeatKey::of_record(recording, request).account_hash;
        let newest_first = (self.oldest_number..self.next_number).rev().filter_map(|number| self.seats.get(&number));
        let mut own_seats = newest_first
            .filter(|seat| seat.key.recording == recording && equal_or_unknown(seat.key.account_hash, account_hash));
        own_seats.next().map(|seat| Causes { fault: seat.fault, edited: self.edit_in_battle(seat) }).unwrap_or_default()
    }

    /// Returns a message of either player of a seat's battle that the proxy changed or dropped.
    fn edit_in_battle(&self, seat: &Seat) -> Option<RecordCitation> {
        seat.edited.clone().or_else(|| self.seats.get(&seat.opponent?)?.edited.clone())
    }

    /// Reports what is overdue at the time `now`, in a running capture.
    pub(super) fn tick(&mut self, now: Time, findings: &mut Findings) {
        for number in self.oldest_number..self.next_number {
            let Some(seat) = self.seats.get_mut(&number) else { continue };
            if !seat.is_closed {
                seat.last_heard = seat.last_heard.max(now);
            }
        }
        for number in self.oldest_number..self.next_number {
            let is_opening = |seat: &Seat| !seat.has_turns() && !seat.is_closed && !seat.is_finished();
            if self
                .seats
                .get(&number)
                .is_some_and(|seat| is_opening(seat) && now.since(seat.began_at) > IN_FLIGHT_GRACE)
            {
                self.find_opponent(number, Evidence::Room);
            }
            self.audit(number, Progress::IdleAt(now), findings);
        }
    }

    /// Audits all that still waits, now that the recordings have ended.
    pub(super) fn finish(&mut self, findings: &mut Findings) {
        while self.oldest_number < self.next_number {
            self.remove_oldest_seat(findings);
        }
    }

    /// Returns how many sent messages were compared with their pushes.
    pub(super) fn followed_messages(&self) -> u64 {
        self.tally.followed
    }

    /// Returns where the audit could not be made, and why.
    pub(super) fn skipped_checks(&self) -> Vec<SkippedCheck> {
        let mut skipped = Vec::new();
        if self.lone_players > 0 {
            let why = format!(
                "for {}, only what one side shows by itself was checked; give the other player's recording too",
                text::pluralize(self.lone_players, "player")
            );
            skipped.push(SkippedCheck::of_rules(TWO_SIDED_RULES, why));
        }
        if self.battles_of_pushes > 0 {
            let battles = text::pluralize(self.battles_of_pushes, "battle");
            let why = format!("for {battles}, there are only the pushes, and not what the clients sent");
            skipped.push(SkippedCheck::of_rules(SENT_MESSAGE_RULES, why));
        }
        if self.tally.unmatched > 0 {
            let why = format!(
                "for {}, the other side is not recorded: a recording begins or ends there, a client reconnected, or \
                 the proxy held it back",
                text::pluralize(self.tally.unmatched, "turn message")
            );
            skipped.push(SkippedCheck::of_rules(SENT_MESSAGE_RULES, why));
        }
        if self.has_exceeded_limit {
            let why = "too many battles were open at once, and one that was dropped went on; check fewer at once";
            skipped.push(SkippedCheck::of_rules(&RELAY_RULES, why));
        }
        skipped
    }

    fn seat_of(&mut self, connection: &ConnectionSeat) -> Option<&mut Seat> {
        self.seats.get_mut(&connection.number?).map(Box::as_mut)
    }

    /// Returns the seat that a record belongs to, or `None` if it is outside any battle.
    fn find_or_add_seat(
        &mut self,
        recording: usize,
        connection: &mut ConnectionSeat,
        record: &Record,
        findings: &mut Findings,
    ) -> Option<SeatNumber> {
        let stage = if record.dir == Dir::Down { Stage::from_name(&record.name) } else { None };
        let is_turn_message = TurnStep::from_name(&record.name).is_some();
        let key = || SeatKey::of_record(recording, record);
        let continues = |seat: &Seat| match stage {
            Some(Stage::Matched) => {
                let is_sent_twice = seat.conn == record.conn
                    && seat.key.battle_id_hash == key().battle_id_hash
                    && !seat.opening.has_started
                    && !seat.opening.is_dealt
                    && record.time.since(seat.began_at) < IN_FLIGHT_GRACE;
                !seat.is_finished() && (is_sent_twice || seat.opening.seed == seed_of(record.node()))
            }
            Some(Stage::Deal) => !seat.is_finished() && !seat.has_turns(),
            Some(Stage::BattleStart) => !seat.is_finished(),
            _ => true,
        };

        if let Some(number) = connection.number {
            match self.seats.get(&number) {
                Some(seat) if continues(seat) => return Some(number),
                Some(_) => {}
                None => self.has_exceeded_limit |= is_turn_message,
            }
        }

        let key = key();
        let is_in_battle = stage.is_some() || is_turn_message || matches!(&*record.name, "Retire" | "BattleFinish");
        if !is_in_battle {
            return None;
        }
        if connection.number.is_none()
            && let Some(&number) = self.by_account.get(&key)
            && let Some(seat) = self.seats.get_mut(&number)
            && !seat.is_finished()
            && continues(seat)
            // Before the first turn, a second socket of one account may be the opponent's, from a copied installation.
            && (seat.has_turns() || seat.is_closed)
        {
            seat.reconnect(record.conn);
            connection.number = Some(number);
            return Some(number);
        }

        let mut seat = Box::new(Seat::new(key, record, connection.has_client_messages));
        let previous =
            connection.number.or(self.by_account.get(&key).copied()).and_then(|number| self.seats.get(&number));
        if let Some(previous) = previous.filter(|previous| previous.key == key && previous.has_turns()) {
            seat.opening.set_previous(&previous.opening);
        }

        self.make_room(findings);
        let number = self.next_number;
        self.next_number += 1;
        self.seats.insert(number, seat);
        self.unpaired.insert(number);
        if key.account_hash.is_some() && key.battle_id_hash.is_some() {
            self.by_account.insert(key, number);
        }
        connection.number = Some(number);
        Some(number)
    }

    fn make_room(&mut self, findings: &mut Findings) {
        let waiting = |audit: &Self| -> usize { audit.seats.values().map(|seat| seat.waiting_messages()).sum() };
        while self.next_number - self.oldest_number >= MAX_SEATS || waiting(self) > MAX_WAITING_IN_ALL {
            self.remove_oldest_seat(findings);
        }
    }

    /// Ends the audit of the oldest seat's battle, and drops both its seats.
    fn remove_oldest_seat(&mut self, findings: &mut Findings) {
        let number = self.oldest_number;
        self.find_opponent(number, Evidence::Room);
        self.audit(number, Progress::Ended, findings);
        self.oldest_number += 1;
        self.unpaired.remove(&number);

        let Some(seat) = self.seats.remove(&number) else { return };
        match seat.opponent.and_then(|opponent| self.seats.remove(&opponent)) {
            Some(opponent) if !seat.has_client_messages && !opponent.has_client_messages => self.battles_of_pushes += 1,
            Some(_) => {}
            None => self.lone_players += u64::from(seat.has_turns() || seat.opening.is_dealt),
        }
    }

    /// Pairs an unpaired seat with the one for which the evidence is best, if that is at least as sure as `least_sure`.
    /// Weaker evidence is used only later, when a better candidate has had time to appear.
    fn find_opponent(&mut self, number: SeatNumber, least_sure: Evidence) {
        let Some(seat) = self.seats.get(&number).filter(|seat| seat.opponent.is_none()) else { return };
        let candidates = self
            .unpaired
            .iter()
            .filter(|&&other| other != number)
            .filter_map(|&other| Some((opponent_pairing::evidence(seat, self.seats.get(&other)?)?, other)));
        let Some((_, opponent)) = candidates.min().filter(|(evidence, _)| *evidence <= least_sure) else { return };
        let [Some(seat), Some(other)] = self.seats.get_disjoint_mut([&number, &opponent]) else { return };

        seat.opponent = Some(opponent);
        other.opponent = Some(number);
        // Both players get Matched at the same moment, so its times show how far their clocks differ.
        if seat.opening.seed.is_some() && other.opening.seed.is_some() {
            seat.delivery.lag = seat.began_at.nanos().saturating_sub(other.began_at.nanos());
            other.delivery.lag = seat.delivery.lag.saturating_neg();
        }
        self.unpaired.remove(&number);
        self.unpaired.remove(&opponent);
    }

    /// Audits as much of a seat's battle as can be judged by now.
    fn audit(&mut self, number: SeatNumber, progress: Progress, findings: &mut Findings) {
        let Some(seat) = self.seats.get_mut(&number) else { return };
        let Some(opponent) = seat.opponent else {
            audit_runner::audit_alone(seat, progress, findings);
            return;
        };
        let [Some(seat), Some(other)] = self.seats.get_disjoint_mut([&number, &opponent]) else { return };

        audit_runner::audit_pair(seat, other, progress, &mut self.tally, findings);
    }
}
