//! Describes one battle for the page: its moments, each with its messages, its marks and both boards.

use std::sync::Arc;

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::findings::TextScrubber;
use crate::{
    model::{Dir, text},
    present::{
        battle::{Battle, BattleStep, SIDE_LABELS},
        board::{BoardCard, Counter, SideBoard, Zone},
        marks::Marks,
    },
    view::Moment,
};

/// Numbers the distinct zones and cards of a battle, so that the page has each once and not at every moment.
#[derive(Default)]
struct BoardTables<'a> {
    zones: IndexSet<&'a Arc<Zone>>,
    cards: IndexSet<&'a BoardCard>,
}

/// Describes a battle that was built from scrubbed records. Only the `marks` come from records that were not.
pub(super) fn describe_battle(battle: &Battle, moments: &[Moment], marks: &Marks, scrubber: TextScrubber) -> Value {
    let mut tables = BoardTables::default();
    let mut described = Vec::new();
    for moment in moments {
        let steps = || moment.steps.iter().map(|&step| &battle.steps[step]);
        let messages: Value = steps().map(|step| describe_step(step, marks, scrubber)).collect();
        let involved: Vec<_> = steps().flat_map(|step| &step.involved_cards).collect();
        let boards = battle.steps[moment.last_step].boards.each_ref().map(|board| tables.describe_board(board));
        described.push(json!({"turn": moment.turn, "messages": messages, "involved": involved, "boards": boards}));
    }

    let BoardTables { zones, mut cards } = tables;
    let zones: Value = zones.into_iter().map(|zone| describe_zone(zone, &mut cards)).collect();
    let describe_card = |card: &BoardCard| json!({"index": card.index, "name": card.name, "notes": card.notes});
    let cards: Value = cards.into_iter().map(describe_card).collect();
    let players =
        [0, 1].map(|side| json!({"label": SIDE_LABELS[side], "name": text::printable(&battle.players[side])}));
    let turns: Vec<_> = battle.turns.iter().map(|turn| text::printable(&turn.title)).collect();
    json!({
        "players": players,
        "envelopeFields": battle.envelope_fields,
        "turns": turns,
        "moments": described,
        "zones": zones,
        "cards": cards,
    })
}

fn describe_step(step: &BattleStep, marks: &Marks, scrubber: TextScrubber) -> Value {
    let player = SIDE_LABELS[step.side];
    let marks = marks.on(step.record).iter().map(|mark| {
        json!({
            "finding": mark.finding,
            "rule": mark.rule.0,
            "text": scrubber.scrub(&mark.text),
            "field": mark.field.as_deref().map(|field| scrubber.scrub(field)),
            "contradicts": mark.contradicts,
        })
    });
    json!({
        "key": step.record,
        "side": step.side,
        "heading": if step.dir == Dir::Up { format!("{player} sent") } else { format!("Pushed to {player}") },
        "lines": step.description.iter().map(|line| Value::from(text::printable(line))).collect::<Value>(),
        "marks": marks.collect::<Value>(),
    })
}

impl<'a> BoardTables<'a> {
    fn describe_board(&mut self, board: &'a SideBoard) -> Value {
        let zones: Value = board.zones.iter().map(|zone| self.zones.insert_full(zone).0).collect();
        json!({"counters": board.counters.iter().map(describe_counter).collect::<Value>(), "zones": zones})
    }
}

fn describe_zone<'a>(zone: &'a Zone, cards: &mut IndexSet<&'a BoardCard>) -> Value {
    let numbers: Value = zone.cards.iter().map(|card| cards.insert_full(card).0).collect();
    json!({"size": describe_counter(&zone.size), "inPlay": zone.is_in_play, "cards": numbers})
}

fn describe_counter(counter: &Counter) -> Value {
    json!([counter.name, counter.value, counter.is_inferred])
}
