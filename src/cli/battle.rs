//! `shadowtap battle`: prints each battle of a recording in words, turn by turn.

use std::io::{self, Write};

use anstyle::Style;
use anyhow::{Result, ensure};
use clap::Args;

use super::{
    card_names::CardNameArgs,
    exit_status::ExitStatus,
    global_args::GlobalArgs,
    output::{self, BOLD, BufferedStdout, DIM, ERROR},
    source_argument::Source,
};
use crate::{
    analyse::Checker,
    games,
    model::text,
    present::{
        self,
        battle::{Battle, BattleStep, SIDE_LABELS},
        board::Counter,
        marks::Marks,
    },
    view::BattleGrouping,
};

const NAME_WIDTH: usize = 15;
const COUNTER_WIDTH: usize = 7;

/// Tell each battle in words, turn by turn
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap battle evening
  shadowtap battle battle_capture.tsv --cards cards.csv
  shadowtap battle player1.ndjson player2.ndjson --brief
  shadowtap battle evening --at 59")]
pub(super) struct BattleCommand {
    /// A session's name or a path, or the paths of two players' recordings
    #[arg(required = true)]
    source: Vec<String>,
    #[command(flatten)]
    cards: CardNameArgs,
    /// Leave out relays, echoes and gestures, which repeat what another message tells
    #[arg(long)]
    brief: bool,
    /// Show the board just after the message with this record id, and not at the end
    #[arg(long, value_name = "ID")]
    at: Option<u64>,
}

impl BattleCommand {
    pub(super) fn run(self, global: &GlobalArgs) -> Result<ExitStatus> {
        let games = games::builtin();
        let card_names = self.cards.names();
        let source = Source::open_merged(global, &games, &self.source)?;
        let reader = source.reader()?;

        // A first pass checks the battles and finds where each ends, so that the second holds only those under way.
        let mut checker = Checker::new(&games);
        let mut grouping = BattleGrouping::new(&games);
        for record in reader.records() {
            checker.push(&record);
            grouping.survey(&record);
        }
        checker.finish();
        let marks = Marks::of(checker.findings(), |cited| Some(cited.id));

        let mut out = BufferedStdout::new();
        let mut printed = 0;
        let mut has_shown_message = false;
        for records in reader.records().filter_map(|record| grouping.add(record)) {
            for battle in present::battles(&games, &records, &card_names) {
                if printed > 0 {
                    writeln!(out)?;
                }
                self.write_battle(&mut out, &battle, &marks)?;
                has_shown_message |= battle.steps.iter().any(|step| Some(step.record) == self.at);
                printed += 1;
            }
        }
        out.flush()?;

        source.ensure_whole(&reader)?;
        if let Some(id) = self.at {
            ensure!(has_shown_message, "--at {id} is no message of a battle; the first column has their ids");
        }
        if printed == 0 {
            output::info(format_args!("there is no battle in {}", self.source.join(" and ")));
        }
        Ok(ExitStatus::success_if(printed > 0))
    }

    fn write_battle(&self, out: &mut BufferedStdout, battle: &Battle, marks: &Marks) -> io::Result<()> {
        writeln!(out, "{}", out.paint(BOLD, text::printable(&battle.title())))?;
        let [first, second] = battle.counters;
        let headings =
            format!("{:>7}      {:NAME_WIDTH$} {first:>COUNTER_WIDTH$} {second:>COUNTER_WIDTH$}", "RECORD", "MESSAGE");
        writeln!(out, "{}", out.paint(DIM, headings))?;

        for turn in &battle.turns {
            writeln!(out, "\n{}", out.paint(BOLD, text::printable(&turn.title)))?;
            for step in &battle.steps[turn.steps.clone()] {
                let marks = marks.on(step.record);
                if !(self.brief && step.is_repeat && marks.is_empty()) {
                    write_step(out, step)?;
                }
                for mark in marks {
                    writeln!(out, "{:8}{}", "", out.paint(ERROR, text::printable(&mark.to_string())))?;
                }
            }
        }

        match battle.steps.iter().find(|step| Some(step.record) == self.at) {
            Some(step) => write_board(out, step, &format!("after record {}", step.record)),
            None => write_board(out, &battle.steps[battle.steps.len() - 1], "at the end"),
        }
    }
}

/// Writes both players' counters and cards as they are just after `step`. `when` ends the heading.
fn write_board(out: &mut BufferedStdout, step: &BattleStep, when: &str) -> io::Result<()> {
    let heading = out.paint(BOLD, format!("The board {when}"));
    writeln!(out, "\n{heading}{}", out.paint(DIM, "  (~ is inferred, ? is not known)"))?;
    for (label, board) in SIDE_LABELS.iter().zip(&step.boards) {
        let counters: Vec<String> = board.counters.iter().map(Counter::to_string).collect();
        writeln!(out, "  {label} {}", counters.join("  "))?;
        for zone in &board.zones {
            let cards: Vec<String> = zone.cards.iter().map(ToString::to_string).collect();
            let line = format!("  {label} {:<12} {}", zone.size.to_string(), cards.join(", "));
            writeln!(out, "{}", text::printable(line.trim_end()))?;
        }
    }
    Ok(())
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
