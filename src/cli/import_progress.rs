//! Runs an import into a session, with a progress bar and warnings on stderr.
//!
//! `shadowtap import` uses it, and so does every command that is given a file in place of a session.

use std::{
    cell::{Cell, OnceCell},
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Result, ensure};
use indicatif::ProgressBar;

use super::{output, signals::StopFlag};
use crate::{
    decode::Games,
    import::{self, ImportObserver},
    log,
    model::text,
    store::{Session, Writer},
};

/// Past this many, warnings are only counted.
const MAX_PRINTED_WARNINGS: u64 = 200;

const MAX_WARNING_WIDTH: usize = 1000;

/// The default name of the session that a file or folder is imported as.
pub(super) fn session_name_for(path: &Path) -> String {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let name = if path.is_dir() { path.file_name() } else { path.file_stem() };
    let name = name.unwrap_or_default().to_string_lossy();
    if name.trim().is_empty() { "import".into() } else { name.into() }
}

pub(super) struct Imported {
    pub(super) session: Session,
    /// The first place in the files that could not be read, if there is one.
    pub(super) damage: Option<String>,
}

/// Imports `files` through `writer`. If that fails, the writer's session is deleted.
pub(super) fn import_into(
    mut writer: Writer,
    files: &[PathBuf],
    key_logs: &[PathBuf],
    games: &Games,
    stop: StopFlag,
) -> Result<Imported> {
    let bar = output::byte_progress(writer.session().name());
    let progress = Rc::new(ImportProgress { bar, stop, warnings: Cell::new(0), first_damage: OnceCell::new() });
    log::info!("importing", paths = files.len(), key_logs = key_logs.len());
    let result = import::import(files, key_logs, games, progress.clone(), &mut writer);
    let result = result.and_then(|()| ensure_all_stored(&mut writer));
    progress.finish();

    let damage = progress.first_damage.get().cloned();
    log::info!(
        "the import ended",
        succeeded = result.is_ok(),
        records = writer.record_count(),
        warnings = progress.warnings.get(),
        damaged = damage.is_some(),
    );
    if let Err(error) = result {
        writer.discard();
        return Err(error);
    }
    Ok(Imported { session: writer.finish()?, damage })
}

fn ensure_all_stored(writer: &mut Writer) -> Result<()> {
    writer.seal_block();
    let loss = writer.loss();
    let cause = loss.cause.as_deref().unwrap_or("it could not be written for a while");
    ensure!(loss.records + loss.bytes == 0, "nothing was imported, because the store failed: {cause}");
    Ok(())
}

struct ImportProgress {
    bar: ProgressBar,
    stop: StopFlag,
    warnings: Cell<u64>,
    first_damage: OnceCell<String>,
}

impl ImportProgress {
    fn finish(&self) {
        self.bar.finish_and_clear();
        let unprinted = self.warnings.get().saturating_sub(MAX_PRINTED_WARNINGS);
        if unprinted > 0 {
            output::warn(format_args!("and {unprinted} more like these"));
        }
    }
}

impl ImportObserver for ImportProgress {
    fn add_total_bytes(&self, bytes: u64) {
        self.bar.inc_length(bytes);
    }

    fn advance(&self, bytes: u64) {
        self.bar.inc(bytes);
    }

    fn warn(&self, message: &str) {
        self.warnings.set(self.warnings.get() + 1);
        if self.warnings.get() <= MAX_PRINTED_WARNINGS {
            self.bar.suspend(|| output::warn(text::clip(message, MAX_WARNING_WIDTH)));
        }
    }

    fn report_damage(&self, message: &str) {
        self.first_damage.get_or_init(|| text::clip(message, MAX_WARNING_WIDTH));
        self.warn(message);
    }

    fn is_stopped(&self) -> bool {
        self.stop.is_set()
    }
}
