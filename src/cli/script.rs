//! The SOURCE of `serve` and `verify`.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use clap::Args;
use parking_lot::Mutex;

use super::{Places, output, report_damage, source::Source};
use crate::{
    decode::Games,
    model::{Body, Kind, Record},
    replay::Script,
};

/// A download larger than this stays in the store until it is asked for.
const HELD: usize = 16 << 10;

#[derive(Args)]
pub(super) struct Recording {
    /// A session, a fixtures folder or a file; several files, such as two players', merge by time
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<String>,
}

impl Recording {
    pub(super) fn label(&self) -> String {
        self.sources.join(" ")
    }

    pub(super) fn script(&self, places: &Places, games: &Games) -> Result<Script> {
        let source = match &self.sources[..] {
            [one] => Source::open(places, games, one)?,
            several => Source::of_paths(games, &several.iter().map(PathBuf::from).collect::<Vec<_>>())?,
        };
        let (reader, label) = (source.reader()?, Arc::<str>::from(self.label()));
        let records = reader.whole_records().map(|mut record| {
            if record.kind == Kind::Response && record.body == Body::Bytes && record.raw.len() > HELD {
                (record.raw, record.spilled) = (Default::default(), true);
            }
            Record { session: Some(label.clone()), ..record }
        });
        let script = Script::new(records.collect(), games.clone()).with_context(|| format!("cannot replay {label}"))?;
        report_damage(&reader);
        if let Some(protocol) = script.left_out() {
            output::warn(format_args!("the raw TCP traffic ({protocol}) of {label} is not replayed"));
        }
        let kept = Mutex::new((reader, source));
        Ok(script.with_spilled(move |record| {
            let (reader, mut raw) = (&kept.lock().0, Vec::new());
            reader.copy_raw(&reader.get(record.id).context("its record is no longer in the store")?, &mut raw)?;
            Ok(raw.into())
        }))
    }
}
