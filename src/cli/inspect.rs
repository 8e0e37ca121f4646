//! `shadowtap inspect`: opens the terminal inspector on a stored session or a capture file.

use std::{
    env,
    io::{self, IsTerminal},
};

use anyhow::{Result, ensure};
use clap::Args;

use super::{
    card_names::CardNameArgs, decoder_args::DecoderArgs, exit_status::ExitStatus, global_args::GlobalArgs,
    signals::StopFlag, source_argument::Source,
};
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
    pub(super) fn run(self, global: &GlobalArgs) -> Result<ExitStatus> {
        ensure!(has_terminal(), "the inspector needs a terminal; `shadowtap search` prints records without one");
        let games = self.decoders.load_games()?;
        let name = match self.source {
            Some(name) => name,
            None => global.open_store()?.newest_session()?.name().into(),
        };
        let source = Source::open(global, &games, &name)?;
        let options = InspectorOptions { file: source.opened_file(), ..common_options(&self.cards) };

        let stop = StopFlag::on_signals()?;
        let inspector = Inspector::new(&source.store, &source.session, &games, options)?;
        tui::run(inspector, None, &|| stop.is_set())?;
        Ok(ExitStatus::Success)
    }
}

/// Whether stdin and stdout are a terminal that the inspector can draw on.
pub(super) fn has_terminal() -> bool {
    io::stdout().is_terminal() && io::stdin().is_terminal() && env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// The inspector's options that are the same for a stored session and a running capture.
pub(super) fn common_options(cards: &CardNameArgs) -> InspectorOptions {
    let is_monochrome = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    InspectorOptions { cards: cards.names(), is_monochrome, ..InspectorOptions::default() }
}
