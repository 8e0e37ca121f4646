use std::{
    cell::{Cell, OnceCell},
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::Result;
use clap::{Args, ValueHint};
use indicatif::ProgressBar;

use super::{DecoderArgs, ExitStatus, GlobalArgs, output, signals::StopFlag};
use crate::{
    decode::Games,
    import::{self, ImportObserver},
    model::text,
    store::{Session, Writer},
};

/// Past this many, warnings are only counted.
const WARNINGS: u64 = 200;

/// Read other tools' captures into one new session
///
/// The format is told by content: HAR, mitmproxy flows, Fiddler SAZ, pcap, pcapng, the SVSim loader's NDJSON,
/// OpenVerse's TSV, and shadowtap's own fixtures and ndjson. Several files are merged by time. What is damaged is
/// reported, and the rest is kept.
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap import svsim-captures.zip
  shadowtap import mine.ndjson theirs.ndjson --name rematch
  shadowtap import evening.pcapng --keylog sslkeys.log")]
pub(super) struct ImportCommand {
    /// A capture, or a folder or zip archive of them
    #[arg(required = true, value_name = "FILE", value_hint = ValueHint::AnyPath)]
    files: Vec<PathBuf>,
    /// The session's name [default: the first file's]
    #[arg(long, value_name = "S")]
    name: Option<String>,
    /// TLS secrets for a pcap, as SSLKEYLOGFILE gives them
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    keylog: Vec<PathBuf>,
    #[command(flatten)]
    decoders: DecoderArgs,
}

impl ImportCommand {
    pub(super) fn run(self, places: &GlobalArgs) -> Result<ExitStatus> {
        let (store, games) = (places.open_store()?, self.decoders.load_games_and_save_profiles()?);
        let stop = StopFlag::on_signals()?;
        let writer = store.create_import(self.name.as_deref(), &session_name_for(&self.files[0]))?;
        let session = import_into(writer, &self.files, &self.keylog, &games, stop)?.session;
        let records = text::pluralize(store.reader(&session)?.totals().records, "record");
        output::info(format_args!("imported {records} as session {}", session.name()));
        Ok(ExitStatus::Success)
    }
}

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

/// Reads the files into a new session, or else leaves nothing of it.
pub(super) fn import_into(
    mut writer: Writer,
    files: &[PathBuf],
    key_logs: &[PathBuf],
    games: &Games,
    stop: StopFlag,
) -> Result<Imported> {
    let bar = output::progress_in_bytes(writer.session().name());
    let terminal = Rc::new(Terminal { bar, stop, warnings: Cell::new(0), first_damage: OnceCell::new() });
    let imported = import::import(files, key_logs, games, terminal.clone(), &mut writer).and_then(|()| {
        writer.seal_block();
        let loss = writer.loss();
        let cause = loss.cause.as_deref().unwrap_or("it could not be written for a while");
        anyhow::ensure!(loss.records + loss.bytes == 0, "nothing was imported, because the store failed: {cause}");
        Ok(())
    });
    terminal.bar.finish_and_clear();
    if let Some(unsaid) = terminal.warnings.get().checked_sub(WARNINGS).filter(|&unsaid| unsaid > 0) {
        output::warn(format_args!("and {unsaid} more like these"));
    }
    match imported {
        Ok(()) => Ok(Imported { session: writer.finish()?, damage: terminal.first_damage.get().cloned() }),
        Err(error) => {
            writer.discard();
            Err(error)
        }
    }
}

struct Terminal {
    bar: ProgressBar,
    stop: StopFlag,
    warnings: Cell<u64>,
    first_damage: OnceCell<String>,
}

impl ImportObserver for Terminal {
    fn add_total_bytes(&self, bytes: u64) {
        self.bar.inc_length(bytes);
    }

    fn advance(&self, bytes: u64) {
        self.bar.inc(bytes);
    }

    fn warn(&self, message: &str) {
        if self.warnings.replace(self.warnings.get() + 1) < WARNINGS {
            self.bar.suspend(|| output::warn(text::clip(message, 1000)));
        }
    }

    fn report_damage(&self, message: &str) {
        self.first_damage.get_or_init(|| text::clip(message, 1000));
        self.warn(message);
    }

    fn is_stopped(&self) -> bool {
        self.stop.is_set()
    }
}
