//! `shadowtap battle`: prints each battle of a recording in words, turn by turn.

use std::{
    collections::HashMap,
    io::{self, Write},
};

use anstyle::Style;
use anyhow::Result;
use clap::Args;

use super::{
    card_names::CardNameArgs,
    exit_status::ExitStatus,
    global_args::GlobalArgs,
    output::{self, BOLD, BufferedStdout, DIM},
    source::Source,
};
use crate::{
    games,
    model::{Record, RecordId, text},
    present::{
        self,
        battle::{Battle, BattleStep, SIDE_LABELS},
    },
};

const NAME_WIDTH: usize = 15;
const COUNTER_WIDTH: usize = 7;

/// Tell each battle in words, turn by turn
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap battle evening
  shadowtap battle battle_capture.tsv --cards cards.csv
  shadowtap battle player1.ndjson player2.ndjson --brief")]
pub(super) struct BattleCommand {
    /// A session's name or a path, or the paths of two players' recordings
    #[arg(required = true)]
    source: Vec<String>,
    #[command(flatten)]
    cards: CardNameArgs,
    /// Leave out relays, echoes and gestures, which repeat what another message tells
    #[arg(long)]
    brief: bool,
}

impl BattleCommand {
    pub(super) fn run(self, global: &GlobalArgs) -> Result<ExitStatus> {
        let games = games::builtin();
        let card_names = self.cards.names();
        let source = Source::open_merged(global, &games, &self.source)?;
        let reader = source.reader()?;
        let battle_records = || reader.records().filter(|record| present::is_battle_message(&games, record));

        // A first pass finds where each battle ends, so that the second holds only those that are under way.
        let last_records: HashMap<Option<String>, RecordId> =
            battle_records().map(|record| (record.battle, record.id)).collect();

        let mut out = BufferedStdout::new();
        let mut unfinished: HashMap<Option<String>, Vec<Record>> = HashMap::new();
        let mut printed = 0;
        for record in battle_records() {
            let battle_id = record.battle.clone();
            let is_last = last_records.get(&battle_id) == Some(&record.id);
            unfinished.entry(battle_id.clone()).or_default().push(record);
            if !is_last {
                continue;
            }

            let records = unfinished.remove(&battle_id).unwrap_or_default();
            for battle in present::battles(&games, &records, &card_names) {
                if printed > 0 {
                    writeln!(out)?;
                }
                self.write_battle(&mut out, &battle)?;
                printed += 1;
            }
        }
        out.flush()?;

        source.ensure_whole(&reader)?;
        if printed == 0 {
            output::info(format_args!("there is no battle in {}", self.source.join(" and ")));
        }
        Ok(ExitStatus::success_if(printed > 0))
    }

    fn write_battle(&self, out: &mut BufferedStdout, battle: &Battle) -> io::Result<()> {
        writeln!(out, "{}", out.paint(BOLD, text::printable(&battle.title())))?;
        let [first, second] = battle.counters;
        let headings =
            format!("{:>7}      {:NAME_WIDTH$} {first:>COUNTER_WIDTH$} {second:>COUNTER_WIDTH$}", "RECORD", "MESSAGE");
        writeln!(out, "{}", out.paint(DIM, headings))?;

        for turn in &battle.turns {
            writeln!(out, "\n{}", out.paint(BOLD, text::printable(&turn.title)))?;
            for step in &battle.steps[turn.steps.clone()] {
                if !(self.brief && step.is_repeat) {
                    write_step(out, step)?;
                }
            }
        }

        writeln!(out, "\n{}", out.paint(BOLD, "Known cards at the end"))?;
        for (side, label) in SIDE_LABELS.iter().enumerate() {
            for (zone, cards) in battle.cards_at(battle.steps.len() - 1, side) {
                writeln!(out, "  {label} {zone:<10} {}", text::printable(&cards.join(", ")))?;
            }
        }
        Ok(())
    }
}

/// Writes a step's columns and the first line of its description. Any further lines go below, indented.
fn write_step(out: &mut BufferedStdout, step: &BattleStep) -> io::Result<()> {
    let style = if step.is_repeat { DIM } else { Style::new() };
    let name = text::printable(&step.name);
    let counters = step.counter_columns(COUNTER_WIDTH);
    let columns = format!("{:>7} {} {name:NAME_WIDTH$} {counters}", step.record, step.sender_label());
    let indent = " ".repeat(columns.chars().count() + 2);

    for index in 0..step.description.len().max(1) {
        let prefix = if index == 0 { &columns } else { &indent };
        let description = step.description.get(index).map_or("", String::as_str);
        let line = format!("{prefix}{}", text::printable(description));
        writeln!(out, "{}", out.paint(style, line.trim_end()))?;
    }
    Ok(())
}
