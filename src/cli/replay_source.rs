//! The SOURCE argument of `serve` and `verify`: the recording that they replay.

use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;

use super::{global_args::GlobalArgs, output, source_argument::Source};
use crate::{decode::Games, log, replay::Script};

#[derive(Args)]
pub(super) struct ReplaySourceArgs {
    /// A session, a fixtures folder or a file; several files, such as two players', merge by time
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<String>,
}

impl ReplaySourceArgs {
    /// The sources as the user typed them, for messages.
    pub(super) fn label(&self) -> String {
        self.sources.join(" ")
    }

    /// Reads the recording as a script. The script reads bodies from the [`Source`] as it is played, so keep both.
    pub(super) fn read_script(&self, global: &GlobalArgs, games: &Games) -> Result<(Script, Source)> {
        let source = Source::open_merged(global, games, &self.sources)?;
        let reader = Arc::new(source.reader()?);
        let label = self.label();

        let script = Script::read(&reader, &label, games.clone());
        // Damage is reported first, since it may be why there is no script.
        source.ensure_whole(&reader)?;
        let script = script.with_context(|| format!("cannot replay {label}"))?;
        log::info!("read a recording to replay", records = reader.totals().records);

        if let Some(protocol) = script.unreplayable_protocol() {
            output::warn(format_args!("the raw TCP traffic ({protocol}) of {label} is not replayed"));
        }
        if let Some(id) = script.first_with_script_state() {
            output::warn(format_args!(
                "from record {id} on, {label} depends on the state of the profile's script. Its messages are sent in the \
                 recorded state, so a peer that has another seed or order of messages will misread them"
            ));
        }
        Ok((script, source))
    }
}
