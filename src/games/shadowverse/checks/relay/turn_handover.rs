//! Checks that the turn passes to the right player. A client begins its turn only when its own `Judge` comes back.

use super::rules_and_findings::{Evidence, Fault, NOT_RELAYED, PlayerNames};
use crate::model::{Dir, Findings, Record, RecordCitation, Time};

const HELP: &str =
    "push a Judge back to its sender, whose turn it starts; only an extra turn sends it to the other player";

/// Where one client is between two turns.
#[derive(Default)]
pub(super) struct Handover {
    phase: Phase,
    /// A `Judge` that was pushed to this client right after it had ended its own turn.
    stray_judge: Option<RecordCitation>,
    /// Whether a card has given an extra turn. Servers differ in where a `Judge` goes from then on.
    has_extra_turn: bool,
}

#[derive(Default)]
enum Phase {
    #[default]
    InTurn,
    OwnTurnEnded,
    OpponentsTurnEnded,
    /// The client has sent this `Judge` at this time, and waits for it to come back.
    Judging(RecordCitation, Time),
}

impl Handover {
    pub(super) fn read(&mut self, record: &Record) {
        self.has_extra_turn |= memchr::memmem::find(record.node().text().as_bytes(), b"\"exTurn\"").is_some();
        match (&*record.name, record.dir, &self.phase) {
            ("TurnEnd", Dir::Up, _) => self.phase = Phase::OwnTurnEnded,
            ("TurnEnd", Dir::Down, _) => self.phase = Phase::OpponentsTurnEnded,
            ("Judge", Dir::Up, Phase::OpponentsTurnEnded) => self.phase = Phase::Judging(record.into(), record.time),
            ("Judge", Dir::Down, Phase::OwnTurnEnded) if !self.has_extra_turn => self.stray_judge = Some(record.into()),
            ("Judge", Dir::Up, Phase::OwnTurnEnded)
            | ("Judge", Dir::Down, _)
            | ("TurnStart" | "TurnEndFinal" | "InitNetwork", _, _) => self.phase = Phase::InTurn,
            _ => {}
        }
    }

    /// Reports a `Judge` of the opponent that was pushed to this player. In `names`, the recipient is this player.
    ///
    /// This needs both players: against the computer, a server answers `TurnEnd` with a `Judge` of its own.
    pub(super) fn check_stray_judge(&mut self, opponent: &mut Self, names: PlayerNames, findings: &mut Findings) {
        let Some(pushed) = self.stray_judge.take().filter(|_| !opponent.has_extra_turn) else { return };
        let PlayerNames { sender, recipient } = names;
        let text = format!("{sender}: Judge");
        let expected = match opponent.take_waiting_judge() {
            Some(sent) => Evidence::new("sent", sent, text),
            None => Evidence::absent("sent", text),
        };
        let message = format!("{sender}'s Judge was pushed to {recipient}, who had just ended the turn, and not back");
        let found = Evidence::new("pushed", pushed, format!("to {recipient}: Judge"));
        report(message, expected, found, findings);
    }

    /// Returns when the client sent the `Judge` that it still waits for.
    pub(super) fn waiting_since(&self) -> Option<Time> {
        match self.phase {
            Phase::Judging(_, time) if !self.has_extra_turn => Some(time),
            _ => None,
        }
    }

    /// Notes that the server may not have got the client's `Judge` when it was sent.
    pub(super) fn stop_waiting(&mut self) {
        self.take_waiting_judge();
    }

    /// Reports the `Judge` that `player` waits for.
    pub(super) fn report_unanswered(&mut self, player: &str, findings: &mut Findings) {
        let Some(sent) = self.take_waiting_judge() else { return };
        let message = format!("{player}'s Judge was never pushed back, so that player's turn does not begin");
        let expected = Evidence::new("sent", sent, format!("{player}: Judge"));
        report(message, expected, Evidence::absent("pushed", format!("to {player}: nothing")), findings);
    }

    fn take_waiting_judge(&mut self) -> Option<RecordCitation> {
        let Phase::Judging(sent, _) = &self.phase else { return None };
        let sent = sent.clone();
        self.phase = Phase::InTurn;
        Some(sent)
    }
}

fn report(message: String, expected: Evidence, found: Evidence, findings: &mut Findings) {
    Fault { rule: NOT_RELAYED, name: "Judge", field: "", message, expected, found, help: HELP }
        .report("Judge", findings);
}
