//! SOURCE: a session's name, or a path that `import` reads.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use super::{
    GlobalArgs, import, output, report_damage,
    signals::{self, StopFlag},
};
use crate::{
    decode::Games,
    store::{Reader, Session, Store},
    tui::OpenedFile,
};

/// Keep it for as long as its records are read: a path's store is temporary, and goes with it.
pub(super) struct Source {
    pub(super) store: Store,
    pub(super) session: Session,
    /// The first place in a path's files that could not be read.
    damage: Option<String>,
    folder: Option<TempDir>,
}

impl Source {
    pub(super) fn open(places: &GlobalArgs, games: &Games, source: &str) -> Result<Self> {
        Self::stored(places, source)?.map_or_else(|| Self::of_paths(games, &[source.into()]), Ok)
    }

    /// Files and folders as one session, merged by time.
    pub(super) fn of_paths(games: &Games, paths: &[PathBuf]) -> Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("shadowtap-").tempdir().context("cannot make a temporary store")?;
        signals::remove_on_signal(folder.path().into())?;
        let store = Store::open(folder.path())?;
        let writer = store.create_numbered(&import::session_name_for(paths.first().context("no file was given")?))?;
        let import::Imported { session, damage } = import::import_into(writer, paths, &[], games, StopFlag::default())?;
        Ok(Self { store, session, damage, folder: Some(folder) })
    }

    pub(super) fn reader(&self) -> Result<Reader> {
        self.store.reader(&self.session)
    }

    /// What the inspector needs to know of a path. `None` for a stored session.
    pub(super) fn opened_file(&self) -> Option<OpenedFile> {
        self.folder.is_some().then(|| OpenedFile { damage: self.damage.clone() })
    }

    /// Fails unless all of the source could be read, since a verdict on a part would pass for one on the whole.
    /// Call it after `reader` has given its records.
    pub(super) fn ensure_whole(&self, reader: &Reader) -> Result<()> {
        if let Some(damage) = &self.damage {
            bail!("the source cannot be read whole: {damage}\nMend it, or `shadowtap import` it and use that session");
        }
        report_damage(reader);
        reader.ensure_whole().context("the source cannot be read whole")
    }

    /// `None` for a path.
    fn stored(places: &GlobalArgs, name: &str) -> Result<Option<Self>> {
        let found = places
            .open_store()
            .and_then(|store| Ok(Self { session: store.session(name)?, store, damage: None, folder: None }));
        match (found, Path::new(name).exists()) {
            (Ok(source), is_path) => {
                if is_path {
                    output::info(format_args!("reading the session {name}; ./{name} means the path of that name"));
                }
                Ok(Some(source))
            }
            (Err(_), true) => Ok(None),
            (Err(why), false) => bail!("{name:?} is no file or folder, and {why:#}"),
        }
    }
}
