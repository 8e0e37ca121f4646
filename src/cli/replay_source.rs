//! The SOURCE of `serve` and `verify`.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use clap::Args;

use super::{GlobalArgs, output, source::Source};
use crate::{decode::Games, replay::Script};

#[derive(Args)]
pub(super) struct ReplaySourceArgs {
    /// A session, a fixtures folder or a file; several files, such as two players', merge by time
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<String>,
}

impl ReplaySourceArgs {
    pub(super) fn label(&self) -> String {
        self.sources.join(" ")
    }

    /// It reads from the source as it is played, so keep both.
    pub(super) fn script(&self, places: &GlobalArgs, games: &Games) -> Result<(Script, Source)> {
        let source = match &self.sources[..] {
            [one] => Source::open(places, games, one)?,
            several => Source::of_paths(games, &several.iter().map(PathBuf::from).collect::<Vec<_>>())?,
        };
        let (reader, label) = (Arc::new(source.reader()?), self.label());
        let script = Script::read(&reader, &label, games.clone());
        source.ensure_whole(&reader)?;
        let script = script.with_context(|| format!("cannot replay {label}"))?;
        if let Some(protocol) = script.unreplayable_protocol() {
            output::warn(format_args!("the raw TCP traffic ({protocol}) of {label} is not replayed"));
        }
        Ok((script, source))
    }
}
