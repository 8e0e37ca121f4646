//! Compares the two clients' battle codes for one turn end, and words the finding if they disagree.

use super::client_battle::{ClientBattle, TurnAction, TurnEndCode};
use crate::{
    games::shadowverse::{board_checksum::PARTS, turn_counter::Actor},
    model::{Finding, FindingDetail, Findings, RecordCitation, RuleId},
    present::battle::SIDE_LABELS,
};

pub(super) const DESYNC: RuleId = RuleId("desync");

const DESYNC_HELP: &str = "one client did something that the other did not: compare each action above with the Echo \
                           that answers it, and with what the server pushed for it";

/// The two codes for one turn end, and the battles of the clients that gave them.
pub(super) struct TurnEndComparison<'a> {
    /// The code of the client that played the turn.
    pub(super) end: &'a TurnEndCode,
    /// The code of the client that watched the turn.
    pub(super) judge: &'a TurnEndCode,
    /// The client that played the turn, or `None` if `end` is only the copy that the server pushed to the other.
    pub(super) ending_client: Option<&'a mut ClientBattle>,
    pub(super) judging_client: &'a mut ClientBattle,
}

/// What a finding calls the two players of a turn.
struct PlayerNames {
    ending: &'static str,
    judging: &'static str,
}

impl TurnEndComparison<'_> {
    /// Compares the codes, and notes the result in both clients' battles. Only a battle's first disagreement is a
    /// finding, because the later ones follow from it; those are added to that finding as details.
    pub(super) fn check(self, battle_number: usize, findings: &mut Findings) {
        let do_codes_agree = self.end.code == self.judge.code.mirrored();
        if !do_codes_agree {
            let is_first = !findings.contains(DESYNC, battle_number);
            findings.add(battle_number, if is_first { self.first_finding() } else { self.later_finding() });
        }

        let citations = self.citations();
        let has_both_clients = self.ending_client.is_some();
        for (client, code) in [(self.ending_client, self.end), (Some(self.judging_client), self.judge)] {
            let Some(client) = client else { continue };
            client.drop_actions_through(code.citation.id);
            if do_codes_agree {
                client.last_agreement.clone_from(&citations);
                if has_both_clients {
                    client.last_in_step = Some(code.progress);
                }
            }
        }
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

    fn first_finding(&self) -> Finding {
        let players = self.player_names();
        let mut details = Vec::new();
        if self.ending_player_goes_first().is_some() {
            let text = format!("{} took the first turn; `shadowtap battle` names both", SIDE_LABELS[0]);
            details.push(FindingDetail { label: "players", text, records: Vec::new() });
        }
        details.push(self.last_agreement_detail());
        for action in &self.client_of_end().actions {
            if action.id < self.end.citation.id {
                details.push(self.action_detail(action, &players));
            }
        }
        details.push(code_detail(self.end, players.ending));
        details.push(code_detail(self.judge, players.judging));

        let message = format!("the clients part in {}, over {}", self.turn_name(), self.describe_differences(&players));
        Finding {
            dir: Some(self.end.dir),
            path: Some("/battleCode".into()),
            records: self.citations(),
            details,
            ..Finding::new(DESYNC, self.end.name, message).with_help(DESYNC_HELP)
        }
    }

    /// Makes a finding that has only a detail, to be merged into the battle's first one.
    fn later_finding(&self) -> Finding {
        let text = format!("still apart after {}", self.turn_name());
        let details = vec![FindingDetail { label: "later", text, records: self.citations() }];
        Finding { details, ..Finding::new(DESYNC, "", "") }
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
        let records = self.client_of_end().last_agreement.clone();
        let text =
            if records.is_empty() { "no earlier turn's end could be compared" } else { "the clients still agreed" };
        FindingDetail { label: "before", text: text.into(), records }
    }

    fn action_detail(&self, action: &TurnAction, players: &PlayerNames) -> FindingDetail {
        let player = if action.actor == self.end.actor() { players.ending } else { players.judging };
        FindingDetail {
            label: "action",
            text: format!("{}: {player} {}", action.name, self.describe_action(action)),
            records: vec![RecordCitation { id: action.id, ..self.end.citation.clone() }],
        }
    }

    fn describe_action(&self, action: &TurnAction) -> String {
        let card = match (action.card_index, self.card_id(action)) {
            (Some(index), Some(id)) => format!("card {id} (index {index})"),
            (Some(index), None) => format!("index {index}"),
            (None, _) => "a card".into(),
        };
        match (action.name, action.action) {
            ("TurnStart", _) => "starts the turn".into(),
            ("TurnEndActions", _) => "resolves end-of-turn effects".into(),
            (_, Some(kind)) => kind.describe(&card, ""),
            (_, None) => format!("uses {card}"),
        }
    }

    /// Returns the id of the card that an action is made with. Its own client sends only the card's index, so the id
    /// may have to come from the push that relayed the action to the judging client.
    fn card_id(&self, action: &TurnAction) -> Option<i64> {
        if action.card_id.is_some() || action.actor != self.end.actor() {
            return action.card_id;
        }
        let pushes = self.judging_client.actions.iter().filter(|push| push.actor == Actor::Opponent);
        pushes.filter(|push| push.card_index == action.card_index).find_map(|push| push.card_id)
    }
}

fn code_detail(code: &TurnEndCode, player: &str) -> FindingDetail {
    FindingDetail {
        label: code.name,
        text: format!("{} from {player}", code.code),
        records: vec![code.citation.clone()],
    }
}
