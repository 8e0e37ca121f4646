//! Compares the two clients' battle codes for one turn end, and words the finding if they disagree.

use super::{
    mismatched_turn_evidence::{DisputedTurn, Divergence, Witness},
    rank_suspect_actions::{Diagnosis, Statement},
};
use crate::{
    games::shadowverse::{
        board::other_side,
        board_checksum::{PARTS, Part},
        checks::client_turn_state::{ClientBattle, TurnEndCode},
    },
    model::{Finding, FindingDetail, Findings, RecordCitation, RecordId, RuleId},
    present::{
        battle::SIDE_LABELS,
        marks::{CAUSE_LABEL, LATER_LABEL, SUSPECT_LABEL},
    },
};

pub(in crate::games::shadowverse::checks) const DESYNC: RuleId = RuleId("desync");

/// How many turn ends in a row are explained. Each explanation builds on the one before, and so is less sure.
const MAX_EXPLAINED_TURN_ENDS: u32 = 4;

/// How many omissions are listed for a turn end after the first.
const MAX_LATER_OMISSIONS: usize = 6;

const DESYNC_HELP: &str = "look at what the server pushed for the first suspect: a client skips what it lacks the \
                           facts for, such as a card in `knownList` or `uList`, a target, or a `cost`";

const UNPRICED_HELP: &str = "give the played card's `cost` and `spellboost` in `knownList`: without them the \
                             opponent's client charges the printed cost, and refuses that play or a later one";

/// The two codes for one turn end, and the battles of the clients that gave them.
pub(in crate::games::shadowverse::checks) struct TurnEndComparison<'a> {
    /// The code of the client that played the turn.
    end: &'a TurnEndCode,
    /// The code of the client that watched the turn.
    judge: &'a TurnEndCode,
    /// The client that played the turn, or `None` if `end` is only the copy that the server pushed to the other.
    ending_client: Option<&'a mut ClientBattle>,
    judging_client: &'a mut ClientBattle,
    /// The client that played the turn, if it is known although `end` is only a copy.
    relaying_client: Option<&'a ClientBattle>,
    /// The judging client's side, 0 or 1, which must be the same at each of a battle's turn ends.
    judging_side: usize,
}

/// What a finding calls the two players of a turn.
struct PlayerNames {
    ending: &'static str,
    judging: &'static str,
}

impl<'a> TurnEndComparison<'a> {
    /// A comparison of two codes that each come with the client that sent them.
    pub(in crate::games::shadowverse::checks) fn of_both_clients(
        (end, ending_client): (&'a TurnEndCode, &'a mut ClientBattle),
        (judge, judging_client): (&'a TurnEndCode, &'a mut ClientBattle),
        judging_side: usize,
    ) -> Self {
        Self { end, judge, ending_client: Some(ending_client), judging_client, relaying_client: None, judging_side }
    }

    /// A comparison in which `end` is the copy that the server pushed to the judging client.
    pub(in crate::games::shadowverse::checks) fn of_copy(
        (end, relaying_client): (&'a TurnEndCode, Option<&'a ClientBattle>),
        (judge, judging_client): (&'a TurnEndCode, &'a mut ClientBattle),
        judging_side: usize,
    ) -> Self {
        Self { end, judge, ending_client: None, judging_client, relaying_client, judging_side }
    }

    /// Compares the codes, and notes the result in both clients' battles. Only a battle's first disagreement is a
    /// finding, because the later ones follow from it; those are added to that finding as details.
    ///
    /// `earlier` is how the boards differed at the turn end before. Returns how they differ now, if that is known.
    pub(in crate::games::shadowverse::checks) fn check(
        self,
        battle_number: usize,
        earlier: Option<Divergence>,
        findings: &mut Findings,
    ) -> Option<Divergence> {
        let do_codes_agree = self.end.code == self.judge.code.mirrored();
        let mut diagnosis = None;
        if !do_codes_agree {
            let is_first = !findings.contains(DESYNC, battle_number);
            if is_first || earlier.as_ref().is_some_and(|earlier| earlier.turn_ends < MAX_EXPLAINED_TURN_ENDS) {
                diagnosis = self.diagnose(earlier);
            }
            let known = diagnosis.as_ref();
            findings.add(battle_number, if is_first { self.first_finding(known) } else { self.later_finding(known) });
        }

        let citations = self.citations();
        let has_both_clients = self.ending_client.is_some();
        for (client, code) in [(self.ending_client, self.end), (Some(self.judging_client), self.judge)] {
            let Some(client) = client else { continue };
            client.history.compared_through = code.citation.id;
            if do_codes_agree {
                client.last_agreement.clone_from(&citations);
                if has_both_clients {
                    client.last_in_step = Some(code.progress);
                }
            }
        }
        Some(diagnosis?.divergence)
    }

    /// Traces the difference between the codes to actions. Returns `None` if there are too many to search.
    fn diagnose(&self, earlier: Option<Divergence>) -> Option<Diagnosis> {
        let ending_side = other_side(self.judging_side);
        let judge =
            Witness { history: &self.judging_client.history, side: self.judging_side, through: self.judge.citation.id };
        let through = self.end.citation.id;
        let ending = |client| Witness { history: client, side: ending_side, through };
        let witnesses = match (&self.ending_client, self.other_half_of_pushes()) {
            (Some(client), _) => vec![ending(&client.history)],
            (None, Some(client)) => vec![ending(&client.history), Witness { through, ..judge }],
            (None, None) => vec![Witness { through, ..judge }],
        };

        let turn_ends = earlier.as_ref().map_or(0, |earlier| earlier.turn_ends);
        let turn = DisputedTurn::new(&witnesses, judge, self.by_side(self.end.code, self.judge.code), earlier)?;
        let players = self.player_names();
        Some(Diagnosis::of(&turn, self.by_side(players.ending, players.judging), turn_ends))
    }

    /// In a file of pushes, returns the client that played the turn. The pushes to it have the other player's turns.
    fn other_half_of_pushes(&self) -> Option<&ClientBattle> {
        self.relaying_client.filter(|client| !client.has_client_messages && !self.judging_client.has_client_messages)
    }

    /// Puts a value for the ending client and one for the judging client in the order of their sides.
    fn by_side<T>(&self, ending: T, judging: T) -> [T; 2] {
        if self.judging_side == 0 { [judging, ending] } else { [ending, judging] }
    }

    fn citations(&self) -> Vec<RecordCitation> {
        vec![self.end.citation.clone(), self.judge.citation.clone()]
    }

    /// Returns whether the player of this turn took the battle's first turn, or `None` if that is not known.
    fn ending_player_goes_first(&self) -> Option<bool> {
        let by_ending_client = self.ending_client.as_ref().and_then(|client| client.goes_first());
        by_ending_client.or(self.judging_client.goes_first().map(|judge_goes_first| !judge_goes_first))
    }

    /// Names the players as the battle screen does, if it is known who went first.
    fn player_names(&self) -> PlayerNames {
        let [first, second] = SIDE_LABELS;
        match self.ending_player_goes_first() {
            Some(true) => PlayerNames { ending: first, judging: second },
            Some(false) => PlayerNames { ending: second, judging: first },
            None => PlayerNames { ending: "the active player", judging: "the waiting player" },
        }
    }

    /// Returns the battle of the client whose recording holds the message of `end`.
    fn client_of_end(&self) -> &ClientBattle {
        self.ending_client.as_deref().unwrap_or(self.judging_client)
    }

    /// Names the turn, with its number if every turn up to it was seen.
    fn turn_name(&self) -> String {
        let player = self.player_names().ending;
        if self.client_of_end().is_from_start && self.end.progress.long_gaps == 0 {
            format!("{player}'s turn {}", self.end.turn_number())
        } else {
            format!("{player}'s turn")
        }
    }

    fn first_finding(&self, diagnosis: Option<&Diagnosis>) -> Finding {
        let players = self.player_names();
        let differences = self.describe_differences(&players);
        let message = match diagnosis.and_then(headline) {
            Some(headline) => format!("the clients diverge in {}: {headline}", self.turn_name()),
            None => format!("the clients diverge in {}, over {differences}", self.turn_name()),
        };

        let mut details = diagnosis.map(|diagnosis| self.diagnosis_details(diagnosis)).unwrap_or_default();
        if diagnosis.is_some_and(|diagnosis| !diagnosis.omissions.is_empty()) {
            details.push(FindingDetail { label: "sums", text: differences, records: Vec::new() });
        }
        details.push(code_detail(self.end, players.ending));
        details.push(code_detail(self.judge, players.judging));
        details.push(self.last_agreement_detail());
        if self.ending_player_goes_first().is_some() {
            let text = format!("{} took the first turn; `shadowtap battle` names both", SIDE_LABELS[0]);
            details.push(FindingDetail { label: "players", text, records: Vec::new() });
        }

        let is_unpriced = diagnosis.is_some_and(|diagnosis| !diagnosis.unpriced_plays.is_empty());
        let suspects = diagnosis.map(Diagnosis::suspects).unwrap_or_default();
        Finding {
            dir: Some(self.end.dir),
            path: Some("/battleCode".into()),
            records: self.citations(),
            suspects: suspects.into_iter().map(|record| self.cite_action(record)).collect(),
            details,
            help: Some(if is_unpriced { UNPRICED_HELP } else { DESYNC_HELP }),
            ..Finding::new(DESYNC, self.end.name, message)
        }
    }

    fn diagnosis_details(&self, diagnosis: &Diagnosis) -> Vec<FindingDetail> {
        let lists = [
            (SUSPECT_LABEL, &diagnosis.omissions),
            ("or else", &diagnosis.alternatives),
            (CAUSE_LABEL, &diagnosis.unpriced_plays),
        ];
        let mut details = Vec::new();
        for (label, statements) in lists {
            details.extend(statements.iter().map(|statement| self.statement_detail(label, statement)));
        }

        let text = match self.name_missed_sums(diagnosis) {
            None => "that accounts for all six sums".into(),
            Some(_) if diagnosis.omissions.is_empty() => "no action that a client left out gives these sums".into(),
            Some(missed) => format!("that accounts for all the sums but {missed}"),
        };
        details.push(FindingDetail { label: "fit", text, records: Vec::new() });
        details.extend(diagnosis.related_actions.iter().map(|statement| self.statement_detail("related", statement)));
        details
    }

    /// Names the sums that a diagnosis leaves unexplained, such as "P1's hand". Returns `None` if there are none.
    fn name_missed_sums(&self, diagnosis: &Diagnosis) -> Option<String> {
        let players = self.player_names();
        let players = self.by_side(players.ending, players.judging);
        let name = |&(side, part): &(usize, Part)| format!("{}'s {}", players[side], PARTS[part as usize]);
        let names: Vec<String> = diagnosis.missed_sums.iter().map(name).collect();
        if names.is_empty() { None } else { Some(names.join(", ")) }
    }

    /// Makes a finding that has only details, to be merged into the battle's first one.
    fn later_finding(&self, diagnosis: Option<&Diagnosis>) -> Finding {
        let mut text = format!("still diverged after {}", self.turn_name());
        if let Some(missed) = diagnosis.and_then(|diagnosis| self.name_missed_sums(diagnosis)) {
            text += &format!(", with no explanation for {missed}");
        }
        let mut details = vec![FindingDetail { label: LATER_LABEL, text, records: self.citations() }];
        for omission in diagnosis.iter().flat_map(|diagnosis| &diagnosis.omissions).take(MAX_LATER_OMISSIONS) {
            let text = format!("probably {}", omission.text);
            details.push(FindingDetail { text, ..self.statement_detail(LATER_LABEL, omission) });
        }
        Finding { details, ..Finding::new(DESYNC, "", "") }
    }

    fn statement_detail(&self, label: &'static str, statement: &Statement) -> FindingDetail {
        FindingDetail { label, text: statement.text.clone(), records: vec![self.cite_action(statement.record)] }
    }

    /// Cites an action. The actions are read from the recording that has the end of their turn.
    fn cite_action(&self, id: RecordId) -> RecordCitation {
        RecordCitation { id, ..self.end.citation.clone() }
    }

    /// Lists the sums on which the two codes disagree, by player, such as "P1's hand (3 vs 4)".
    fn describe_differences(&self, players: &PlayerNames) -> String {
        let sent = self.end.code.0;
        let judged = self.judge.code.mirrored().0;
        let mut by_player = Vec::new();
        for (player, first_sum) in [(players.ending, 0), (players.judging, PARTS.len())] {
            let mut parts = Vec::new();
            for (part, position) in PARTS.iter().zip(first_sum..) {
                if sent[position] != judged[position] {
                    parts.push(format!("{part} ({} vs {})", sent[position], judged[position]));
                }
            }
            if !parts.is_empty() {
                by_player.push(format!("{player}'s {}", parts.join(", ")));
            }
        }
        by_player.join(", and ")
    }

    fn last_agreement_detail(&self) -> FindingDetail {
        let clients = [Some(self.client_of_end()), self.other_half_of_pushes()].into_iter().flatten();
        let agreements = clients.map(|client| &client.last_agreement);
        let records = agreements.max_by_key(|cited| cited.first().map(|end| end.id)).cloned().unwrap_or_default();
        let text =
            if records.is_empty() { "no earlier turn's end could be compared" } else { "the clients still agreed" };
        FindingDetail { label: "before", text: text.into(), records }
    }
}

/// Returns what the first omission shows, which is said to be only probable if anything speaks against it.
fn headline(diagnosis: &Diagnosis) -> Option<String> {
    let first = &diagnosis.omissions.first()?.text;
    let is_sure = diagnosis.missed_sums.is_empty() && diagnosis.alternatives.is_empty();
    Some(if is_sure { first.clone() } else { format!("probably {first}") })
}

fn code_detail(code: &TurnEndCode, player: &str) -> FindingDetail {
    FindingDetail {
        label: code.name,
        text: format!("{} from {player}", code.code),
        records: vec![code.citation.clone()],
    }
}
