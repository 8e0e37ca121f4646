use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};
use clap::Args;

use super::{DecoderArgs, ExitStatus, GlobalArgs, card_names::CardNameArgs, signals::StopFlag, source::Source};
use crate::tui::{self, Inspector, InspectorOptions};

/// Open the inspector on stored traffic, or on a capture that is running elsewhere
#[derive(Args)]
#[command(after_help = "Press ? in it for the keys.

Examples:
  shadowtap inspect
  shadowtap inspect evening --cards cards.csv
  shadowtap inspect battle-traffic.ndjson")]
pub(super) struct InspectCommand {
    /// A session's name, or a path that `import` reads [default: the newest session]
    #[arg(value_name = "SESSION")]
    source: Option<String>,
    #[command(flatten)]
    cards: CardNameArgs,
    #[command(flatten)]
    decoders: DecoderArgs,
}

impl InspectCommand {
    pub(super) fn run(self, places: &GlobalArgs) -> Result<ExitStatus> {
        ensure!(has_terminal(), "the inspector needs a terminal; `shadowtap search` prints records without one");
        let (games, options) = (self.decoders.load_games()?, options(&self.cards));
        let name =
            self.source.map_or_else(|| places.open_store()?.newest_session().map(|newest| newest.name().into()), Ok)?;
        let source = Source::open(places, &games, &name)?;
        let options = InspectorOptions { file: source.opened_file(), ..options };
        let stop = StopFlag::on_signals()?;
        tui::run(Inspector::new(&source.store, &source.session, &games, options)?, None, &|| stop.is_set())?;
        Ok(ExitStatus::Success)
    }
}

pub(super) fn has_terminal() -> bool {
    io::stdout().is_terminal()
        && io::stdin().is_terminal()
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub(super) fn options(cards: &CardNameArgs) -> InspectorOptions {
    let is_monochrome = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    InspectorOptions { cards: cards.names(), is_monochrome, ..InspectorOptions::default() }
}
