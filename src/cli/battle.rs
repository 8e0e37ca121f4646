use std::io::{self, Write};

use anstyle::Style;
use anyhow::Result;
use clap::Args;
use indexmap::IndexMap;

use super::{
    ExitStatus, GlobalArgs,
    card_names::CardNameArgs,
    output::{self, BOLD, BufferedStdout, DIM},
    source::Source,
};
use crate::{
    games,
    model::{Record, RecordId, text},
    present,
    present::battle::{Battle, BattleStep, SIDE_LABELS},
};

// Widths of columns.
const NAME: usize = 15;
const COUNTER: usize = 7;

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
    pub(super) fn run(self, places: &GlobalArgs) -> Result<ExitStatus> {
        let (games, names, mut out) = (games::builtin(), self.cards.names(), BufferedStdout::new());
        let source = match &self.source[..] {
            [source] => Source::open(places, &games, source)?,
            paths => Source::of_paths(&games, &paths.iter().map(Into::into).collect::<Vec<_>>())?,
        };
        let (reader, mut told) = (source.reader()?, 0);
        let is_told = |record: &Record| present::is_battle_message(&games, record);
        // A first pass finds where each battle ends, so that the second holds only those that are under way.
        let ends: IndexMap<Option<String>, RecordId> =
            reader.records().filter(is_told).map(|record| (record.battle, record.id)).collect();
        let mut running: IndexMap<Option<String>, Vec<Record>> = IndexMap::new();
        for record in reader.records().filter(is_told) {
            let (id, is_last) = (record.battle.clone(), ends.get(&record.battle) == Some(&record.id));
            running.entry(id.clone()).or_default().push(record);
            let ended = is_last.then(|| running.swap_remove(&id)).flatten();
            for battle in ended.iter().flat_map(|records| present::battles(&games, records, &names)) {
                out.write_all(if told > 0 { b"\n" } else { b"" })?;
                self.print(&battle, &mut out)?;
                told += 1;
            }
        }
        out.flush()?;
        source.ensure_whole(&reader)?;
        if told == 0 {
            output::info(format_args!("there is no battle in {}", self.source.join(" and ")));
        }
        Ok(ExitStatus::success_if(told > 0))
    }

    fn print(&self, battle: &Battle, out: &mut BufferedStdout) -> io::Result<()> {
        writeln!(out, "{}", out.paint(BOLD, text::printable(&battle.title())))?;
        let [one, other] = battle.counters;
        let headings = format!("{:>7}      {:NAME$} {one:>COUNTER$} {other:>COUNTER$}", "RECORD", "MESSAGE");
        writeln!(out, "{}", out.paint(DIM, headings))?;
        for turn in &battle.turns {
            writeln!(out, "\n{}", out.paint(BOLD, text::printable(&turn.title)))?;
            let mut moments =
                battle.steps[turn.steps.clone()].iter().filter(|moment| !(self.brief && moment.is_repeat));
            moments.try_for_each(|moment| print_moment(moment, out))?;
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

fn print_moment(moment: &BattleStep, out: &mut BufferedStdout) -> io::Result<()> {
    let name = text::printable(&moment.name);
    let mut start =
        format!("{:>7} {} {name:NAME$} {}", moment.record, moment.sender_label(), moment.counter_columns(COUNTER));
    let indent = " ".repeat(start.chars().count() + 2);
    for line in 0..moment.description.len().max(1) {
        let words = text::printable(moment.description.get(line).map_or("", String::as_str));
        let line = std::mem::replace(&mut start, indent.clone()) + &words;
        writeln!(out, "{}", out.paint(if moment.is_repeat { DIM } else { Style::new() }, line.trim_end()))?;
    }
    Ok(())
}
