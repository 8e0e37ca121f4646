//! Opens a command's SOURCE argument: a stored session's name, or a path that is imported into a temporary store.

use std::{
    fs,
    path::{Path, PathBuf},
    process,
};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use tempfile::TempDir;

use super::{
    exit_status,
    global_args::GlobalArgs,
    import_progress::{self, Imported},
    log_file, output,
    session_lookup::report_damage,
    signals::{self, StopFlag},
};
use crate::{
    decode::Games,
    store::{Reader, Session, Store},
    tui::OpenedFile,
};

/// An opened SOURCE. Keep it for as long as its records are read: dropping it deletes a path's temporary store.
pub(super) struct Source {
    pub(super) store: Store,
    pub(super) session: Session,
    /// The first place in a path's files that could not be read.
    damage: Option<String>,
    /// The folder of the temporary store. `None` for a stored session.
    temporary_folder: Option<TempDir>,
}

impl Source {
    /// Opens the stored session called `name`, or else the file or folder at that path.
    pub(super) fn open(global: &GlobalArgs, games: &Games, name: &str) -> Result<Self> {
        let stored = Self::open_stored(global, name);
        let is_path = Path::new(name).exists();
        match stored {
            Ok(source) => {
                if is_path {
                    output::info(format_args!("reading the session {name}; ./{name} means the path of that name"));
                }
                Ok(source)
            }
            Err(_) if is_path => Self::import_paths(games, &[name.into()]),
            Err(error) => bail!("{name:?} is no file or folder, and {error:#}"),
        }
    }

    /// Opens one name as [`Self::open`] does. Several names are all paths, and are merged by time into one session.
    pub(super) fn open_merged(global: &GlobalArgs, games: &Games, names: &[String]) -> Result<Self> {
        if let [name] = names {
            return Self::open(global, games, name);
        }
        let paths: Vec<PathBuf> = names.iter().map(PathBuf::from).collect();
        Self::import_paths(games, &paths)
    }

    fn open_stored(global: &GlobalArgs, name: &str) -> Result<Self> {
        let store = global.open_store()?;
        let session = store.session(name)?;
        Ok(Self { store, session, damage: None, temporary_folder: None })
    }

    fn import_paths(games: &Games, paths: &[PathBuf]) -> Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("shadowtap-").tempdir().context("cannot make a temporary store")?;
        remove_on_signal(folder.path().into())?;
        let store = Store::open(folder.path())?;

        let first_path = paths.first().context("no file was given")?;
        let writer = store.create_numbered(&import_progress::session_name_for(first_path))?;
        let Imported { session, damage } =
            import_progress::import_into(writer, paths, &[], games, StopFlag::default())?;
        Ok(Self { store, session, damage, temporary_folder: Some(folder) })
    }

    pub(super) fn reader(&self) -> Result<Reader> {
        self.store.reader(&self.session)
    }

    /// What the inspector needs to know of a source that is a path. `None` for a stored session.
    pub(super) fn opened_file(&self) -> Option<OpenedFile> {
        if self.temporary_folder.is_some() { Some(OpenedFile { damage: self.damage.clone() }) } else { None }
    }

    /// Fails unless all of the source could be read, since a result for a part would pass for one for the whole.
    /// Call it after `reader` has returned its records.
    pub(super) fn ensure_whole(&self, reader: &Reader) -> Result<()> {
        if let Some(damage) = &self.damage {
            bail!("the source cannot be read whole: {damage}\nMend it, or `shadowtap import` it and use that session");
        }
        report_damage(reader);
        reader.ensure_whole().context("the source cannot be read whole")
    }
}

/// Makes a signal delete `folder` before it ends the process. A command that catches signals deletes it itself.
fn remove_on_signal(folder: PathBuf) -> Result<()> {
    /// The command may still be adding files, which makes an attempt fail.
    const ATTEMPTS: usize = 3;
    static FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

    FOLDERS.lock().push(folder);
    signals::on_first_signal(|| {
        if signals::are_caught() {
            return;
        }
        // The log goes first: once its files are gone, the command could fail and exit with another status.
        log_file::finish(exit_status::INTERRUPTED);
        for folder in FOLDERS.lock().iter() {
            for _ in 0..ATTEMPTS {
                let _ = fs::remove_dir_all(folder);
            }
        }
        process::exit(exit_status::INTERRUPTED.into());
    })
}
