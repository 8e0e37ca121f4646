//! Checks a battle's result: that the players get a winning and a losing one, and that whoever retired loses.

use super::rules_and_findings::{Evidence, Fault, PlayerNames, WRONG_RESULT};
use crate::{
    games::shadowverse::{board::integer_field, value_explanations::battle_result},
    model::{Findings, Record, RecordCitation, RecordId, Time},
};

/// The `result` for the player who retired.
const LOST_BY_RETIRING: i64 = 106;

const RETIREMENT_HELP: &str =
    "a result is from its recipient's side: give the player who retired 106, and the other 105";

/// How one player's battle ended.
#[derive(Default)]
pub(super) struct Outcome {
    /// The player's `Retire`, if it came before the result.
    pub(super) retirement: Option<(RecordCitation, Time)>,
    /// Whether the player sent `TurnEndFinal`, which closes the action that decided the battle.
    pub(super) has_sent_final: bool,
    /// The last turn message that the player sent before its `Retire` or `TurnEndFinal`.
    pub(super) last_turn_message: RecordId,
    /// Whether the player was pushed the opponent's `TurnEndFinal`.
    pub(super) has_got_final: bool,
    /// The first `BattleFinish`.
    pub(super) result: Option<BattleResult>,
    /// A `BattleFinish` after the player's `Retire` whose `result` is 0 or missing.
    pub(super) finish_without_result: Option<RecordCitation>,
    is_checked: bool,
    is_reported_missing: bool,
}

pub(super) struct BattleResult {
    code: i64,
    citation: RecordCitation,
    pub(super) time: Time,
}

impl BattleResult {
    /// Returns whether play decided the battle, and not a lost connection, a time-out or an error.
    pub(super) fn is_decided_by_play(&self) -> bool {
        (101..=108).contains(&self.code)
    }

    /// Returns the code that the other player must get, if this is a win or a loss.
    fn counterpart(&self) -> Option<i64> {
        match self.code {
            101..=108 | 201..=208 if self.code % 2 == 1 => Some(self.code + 1),
            101..=108 | 201..=208 => Some(self.code - 1),
            _ => None,
        }
    }

    fn describe(&self) -> String {
        match battle_result(self.code) {
            Some(meaning) => format!("result {} ({meaning})", self.code),
            None => format!("result {}", self.code),
        }
    }

    fn evidence(&self, recipient: &str) -> Evidence {
        Evidence::new("pushed", self.citation.clone(), format!("to {recipient}: {}", self.describe()))
            .with_value(Some(self.code))
    }

    fn report(
        &self,
        message: String,
        expected: Evidence,
        recipient: &str,
        help: &'static str,
        findings: &mut Findings,
    ) {
        let found = self.evidence(recipient);
        Fault { rule: WRONG_RESULT, name: "BattleFinish", field: "/result", message, expected, found, help }
            .report((), findings);
    }
}

impl Outcome {
    /// Reads a `BattleFinish` to `player`. A server may repeat it, but not with another result.
    pub(super) fn read_finish(&mut self, record: &Record, player: &str, findings: &mut Findings) {
        // The code 0 says that the battle is not over.
        let Some(code) = integer_field(record.node(), "result").filter(|&code| code != 0) else {
            if self.retirement.is_some() {
                self.finish_without_result = Some(record.into());
            }
            return;
        };
        let result = BattleResult { code, citation: record.into(), time: record.time };
        let Some(first) = &self.result else {
            self.result = Some(result);
            return;
        };
        if first.is_decided_by_play() && result.is_decided_by_play() && first.code % 2 != code % 2 {
            let message = format!("{player} got {}, and later {}", first.describe(), result.describe());
            let help = "decide the result once, and repeat each player's own when a client asks again";
            result.report(message, first.evidence(player), player, help, findings);
        }
    }

    /// Checks the results of both players, or of this one alone if `other` is `None`. In `names`, the recipient is
    /// this player. Only the first call does anything.
    pub(super) fn check(&mut self, mut other: Option<&mut Self>, names: PlayerNames, findings: &mut Findings) {
        if std::mem::replace(&mut self.is_checked, true) {
            return;
        }
        let PlayerNames { sender: opponent, recipient: player } = names;
        let Some(other) = &mut other else {
            self.check_retirement(player, findings);
            return;
        };
        other.is_checked = true;

        // If both retire at once, the server may take either first.
        let have_both_retired = self.retirement.is_some() && other.retirement.is_some();
        if !have_both_retired && (self.check_retirement(player, findings) || other.check_retirement(opponent, findings))
        {
            return;
        }
        let (Some(own), Some(theirs)) = (&self.result, &other.result) else { return };
        let do_agree = match (own.counterpart(), theirs.counterpart()) {
            (None, None) => true,
            (counterpart, _) => counterpart == Some(theirs.code),
        };
        if !do_agree {
            let message = format!("{player} got {}, but {opponent} got {}", own.describe(), theirs.describe());
            let help =
                "a result is from its recipient's side: give the winner the odd code, and the loser the next one";
            own.report(message, theirs.evidence(opponent), player, help, findings);
        }
    }

    /// Returns what should have brought this player a result, and when by its own clock: its `Retire`, or the
    /// opponent's result. `lag` is how many nanoseconds this player's clock is ahead of the opponent's.
    pub(super) fn result_due(&self, opponent: Option<&Self>, lag: i64) -> Option<(RecordCitation, Time)> {
        if self.result.is_some() || self.is_reported_missing {
            return None;
        }
        let theirs =
            opponent.and_then(|opponent| opponent.result.as_ref()).filter(|result| result.is_decided_by_play());
        let by_opponent = theirs
            .map(|result| (result.citation.clone(), result.time.with_nanos(result.time.nanos().saturating_add(lag))));
        self.retirement.clone().or(by_opponent)
    }

    /// Reports that `player` got no result, although the battle ended at the record `end`.
    pub(super) fn report_missing(&mut self, end: RecordCitation, player: &str, findings: &mut Findings) {
        self.is_reported_missing = true;
        if let Some(finish) = self.finish_without_result.take() {
            let fault = Fault {
                rule: WRONG_RESULT,
                name: "BattleFinish",
                field: "/result",
                message: format!("{player} retired, but got a BattleFinish whose result is 0 or missing"),
                expected: Evidence::new("sent", end, format!("{player}: Retire")).with_value(Some(LOST_BY_RETIRING)),
                found: Evidence::new("pushed", finish, format!("to {player}: no result")),
                help: RETIREMENT_HELP,
            };
            fault.report("empty", findings);
            return;
        }
        let fault = Fault {
            rule: WRONG_RESULT,
            name: "BattleFinish",
            field: "",
            message: format!("the battle ended, but {player} never got BattleFinish"),
            expected: Evidence::new("ended", end, "by a Retire, or with the opponent's result".into()),
            found: Evidence::absent("pushed", format!("to {player}: nothing")),
            help: "push BattleFinish to both players: a client does not leave the battle until it has its own",
        };
        fault.report("missing", findings);
    }

    /// Reports a player who retired and did not lose by that. Returns whether it did.
    fn check_retirement(&self, player: &str, findings: &mut Findings) -> bool {
        let (Some((retirement, _)), Some(result)) = (&self.retirement, &self.result) else { return false };
        // A Retire can cross the action that ends the battle anyway, or the opponent's loss of its connection.
        let was_too_late = self.has_sent_final || self.has_got_final || !result.is_decided_by_play();
        if result.code == LOST_BY_RETIRING || was_too_late {
            return false;
        }
        let message = format!("{player} retired, but got {}", result.describe());
        let expected =
            Evidence::new("sent", retirement.clone(), format!("{player}: Retire")).with_value(Some(LOST_BY_RETIRING));
        result.report(message, expected, player, RETIREMENT_HELP, findings);
        true
    }
}
