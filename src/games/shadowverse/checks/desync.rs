//! The verdict on one turn's end, and its words.

use super::client_battle::{Mark, Move, View};
use crate::{
    games::shadowverse::battle_code::PARTS,
    model::{Dir, Finding, FindingDetail, Findings, RecordCitation, RuleId},
    present::battle::SIDE_LABELS,
};

pub(super) const DESYNC: RuleId = RuleId("desync");

const HELP: &str = "one client did something that the other did not: compare each action above with the Echo that \
                    answers it, and with what the server pushed for it";

pub(super) struct Boundary<'a> {
    pub(super) end: &'a Mark,
    pub(super) judge: &'a Mark,
    /// Absent where `end` is the copy that the server pushed to the judging client.
    pub(super) ender: Option<&'a mut View>,
    pub(super) judger: &'a mut View,
}

impl Boundary<'_> {
    /// Only a battle's first disagreement is a finding. The later ones follow from it.
    pub(super) fn judge(self, battle: usize, findings: &mut Findings) {
        let (records, agree) = (self.records(), self.end.code == self.judge.code.mirrored());
        if !agree && findings.contains(DESYNC, battle) {
            let text = format!("still apart after {}", self.turn());
            let details = vec![FindingDetail { label: "later", text, records: records.clone() }];
            findings.add(battle, Finding { details, ..Finding::new(DESYNC, "", "") });
        } else if !agree {
            findings.add(battle, self.finding());
        }
        let are_both_known = self.ender.is_some();
        for (view, mark) in [(self.ender, self.end), (Some(self.judger), self.judge)] {
            let Some(view) = view else { continue };
            view.settle(mark.cited.id);
            if agree {
                view.last_good.clone_from(&records);
                view.in_step_at = are_both_known.then_some(mark.progress).or(view.in_step_at);
            }
        }
    }

    fn records(&self) -> Vec<RecordCitation> {
        vec![self.end.cited.clone(), self.judge.cited.clone()]
    }

    /// Who ended the turn, and who judged it, as the battle view calls them.
    fn players(&self) -> [&'static str; 2] {
        let ender_goes_first = self.ender.as_ref().and_then(|ender| ender.goes_first());
        match ender_goes_first.or(self.judger.goes_first().map(|first| !first)) {
            Some(true) => SIDE_LABELS,
            Some(false) => [SIDE_LABELS[1], SIDE_LABELS[0]],
            None => ["the active player", "the waiting player"],
        }
    }

    /// The view that has the turn at first hand, if there is one, and its code.
    fn witness(&self) -> (&View, &Mark) {
        (self.ender.as_deref().unwrap_or(self.judger), self.end)
    }

    fn turn(&self) -> String {
        let ((view, mark), [ender, _]) = (self.witness(), self.players());
        match view.is_from_start && mark.progress.stretch == 0 {
            true => format!("{ender}'s turn {}", mark.progress.turns[mark.side()]),
            false => format!("{ender}'s turn"),
        }
    }

    fn finding(&self) -> Finding {
        let (players, sent, judged) = (self.players(), self.end.code.0, self.judge.code.mirrored().0);
        let side = |(number, player): (usize, &str)| {
            let sums = PARTS.iter().zip(number * PARTS.len()..).filter(|&(_, key)| sent[key] != judged[key]);
            let parts: Vec<String> =
                sums.map(|(part, key)| format!("{part} ({} vs {})", sent[key], judged[key])).collect();
            (!parts.is_empty()).then(|| format!("{player}'s {}", parts.join(", ")))
        };
        let sides: Vec<String> = players.into_iter().enumerate().filter_map(side).collect();
        let message = format!("the clients part in {}, over {}", self.turn(), sides.join(", and "));
        let code = |mark: &Mark, player| FindingDetail {
            label: mark.name,
            text: format!("{} from {player}", mark.code),
            records: vec![mark.cited.clone()],
        };
        let key = players.contains(&SIDE_LABELS[0]).then(|| FindingDetail {
            label: "players",
            text: format!("{} took the first turn; `shadowtap battle` names both", SIDE_LABELS[0]),
            records: Vec::new(),
        });
        let mut details: Vec<FindingDetail> = key.into_iter().chain([self.last_good()]).collect();
        details.extend(self.actions());
        details.extend([code(self.end, players[0]), code(self.judge, players[1])]);
        Finding {
            dir: Some(self.end.dir),
            path: Some("/battleCode".into()),
            records: self.records(),
            details,
            ..Finding::new(DESYNC, self.end.name, message).with_help(HELP)
        }
    }

    fn last_good(&self) -> FindingDetail {
        let records = self.witness().0.last_good.clone();
        let text =
            if records.is_empty() { "no earlier turn's end could be compared" } else { "the clients still agreed" };
        FindingDetail { label: "before", text: text.into(), records }
    }

    fn actions(&self) -> impl Iterator<Item = FindingDetail> {
        let ((view, end), players) = (self.witness(), self.players());
        view.actions.iter().filter(|action| action.id < end.cited.id).map(move |action| {
            let player = players[usize::from(action.side != end.dir)];
            let records = vec![RecordCitation { id: action.id, ..end.cited.clone() }];
            FindingDetail { label: "action", text: format!("{}: {player} {}", action.name, self.deed(action)), records }
        })
    }

    fn deed(&self, action: &Move) -> String {
        // Only a push names the card: its own client knows it by its index.
        let is_its_push = |other: &&Move| other.side == Dir::Down && other.card_index == action.card_index;
        let pushes = self.judger.actions.iter().filter(is_its_push).filter(|_| action.side == self.end.dir);
        let card = match (action.card_index, action.card_id.or_else(|| pushes.filter_map(|push| push.card_id).next())) {
            (Some(index), Some(id)) => format!("card {id} (index {index})"),
            (Some(index), None) => format!("index {index}"),
            (None, _) => "a card".into(),
        };
        match (action.name, action.kind) {
            ("TurnStart", _) => "starts the turn".into(),
            ("TurnEndActions", _) => "resolves end-of-turn effects".into(),
            (_, Some(kind)) => kind.describe(&card, ""),
            (_, None) => format!("uses {card}"),
        }
    }
}
