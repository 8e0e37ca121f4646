//! A store's root folder: its format version, its lock, and the list of its sessions.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};

use super::session::{self, Session, UnlistedFolder};
use crate::{files, model::text};

/// The version of everything on disk except the index, which is rebuilt instead. Format 1 had sentences where format 2
/// has typed notes. A store of format 2 may hold records of both.
const FORMAT_VERSION: u32 = 2;

/// The text of the `format` file, up to the version number.
const FORMAT_PREFIX: &str = "shadowtap store, format ";

/// A folder of sessions. Any number of processes may use one store at once.
#[derive(Clone, Debug)]
pub struct Store {
    root: Arc<Path>,
}

impl Store {
    /// Opens the store at `root`. A store that does not exist yet is empty, and is created with its first session.
    pub fn open(root: &Path) -> Result<Self> {
        let store = Self { root: root.into() };
        store.read_format_version()?;
        Ok(store)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The folder that holds every session's folder, and so every record.
    pub fn sessions_folder(&self) -> PathBuf {
        self.root.join("sessions")
    }

    /// Lists the sessions, oldest first.
    pub fn sessions(&self) -> Result<Vec<Session>> {
        let folders = self.session_folders()?;
        Ok(folders.into_iter().filter_map(|(_, folder)| Session::load(folder)).collect())
    }

    /// Finds a session by its name, in any letter case.
    pub fn session(&self, name: &str) -> Result<Session> {
        let sessions = self.sessions()?;
        if let Some(session) = sessions.iter().find(|session| session.has_name(name)) {
            return Ok(session.clone());
        }
        if let Some(closest) = text::closest_match(name, sessions.iter().map(Session::name)) {
            bail!("there is no session called {name:?}; did you mean {closest:?}?");
        }
        bail!("there is no session called {name:?} in {}; `shadowtap sessions` lists them", self.root.display())
    }

    pub fn newest_session(&self) -> Result<Session> {
        let Some(session) = self.sessions()?.pop() else {
            bail!(
                "the store at {} has no sessions; record one with `shadowtap capture` or `demo`",
                self.root.display()
            );
        };
        Ok(session)
    }

    /// Removes the folders that a killed import or a killed `delete` left behind. Failures wait for the next call.
    pub fn remove_abandoned(&self) {
        for (_, folder) in self.session_folders().unwrap_or_default() {
            if !UnlistedFolder::is_at(&folder) {
                continue;
            }
            let Ok(store_lock) = self.lock() else { continue };
            let abandoned = UnlistedFolder::lock_if_abandoned(folder);
            drop(store_lock);

            if let Some(unlisted) = abandoned {
                let _ = self.remove_unlisted(unlisted);
            }
        }
    }

    /// Deletes the folder of a session that readers no longer see.
    pub(super) fn remove_unlisted(&self, unlisted: UnlistedFolder) -> io::Result<()> {
        unlisted.remove_records()?;
        // The folder's number becomes free, so no session may start meanwhile.
        let _store_lock = self.lock()?;
        unlisted.remove_folder()
    }

    /// Shows a finished import to readers. If another session took its name meanwhile, the name gets a number.
    pub(super) fn publish_import(&self, session: &mut Session) -> Result<()> {
        let _store_lock = self.lock()?;
        session.name = session::unused_name(session.name(), &self.sessions()?).into();
        session.publish()?;
        Ok(files::sync_folder(&session.folder)?)
    }

    /// Adds the final lengths of a capture's files to its `session.json`, keeping any new name that it was given.
    pub(super) fn save_final_lengths(&self, session: &Session) -> Result<()> {
        let _store_lock = self.lock()?;
        let mut current = session.reload()?;
        current.final_lengths = session.final_lengths;
        Ok(current.save_metadata()?)
    }

    /// Marks the store with the current format, so that older versions refuse it and do not misread new records.
    pub(super) fn upgrade_format(&self) -> Result<()> {
        if self.read_format_version()? != Some(FORMAT_VERSION) {
            self.write_format_version()?;
        }
        Ok(())
    }

    /// Whether the store has been created on disk.
    pub(super) fn exists(&self) -> bool {
        self.format_path().exists()
    }

    /// Takes the store's lock, which is held for a moment to hand out a name or ids. Creates the store if need be.
    /// Returns the locked `ids` file; dropping it releases the lock.
    pub(super) fn lock(&self) -> io::Result<File> {
        if !self.exists() {
            self.refuse_foreign_files()?;
            files::create_private_folder(&self.root)?;
            self.write_format_version()?;
        }
        files::create_private_folder(&self.sessions_folder())?;
        let file = files::private_file_options().open(self.root.join("ids"))?;
        file.lock()?;
        Ok(file)
    }

    /// Lists the number and path of every session's folder in rising order, unlisted ones too.
    pub(super) fn session_folders(&self) -> Result<Vec<(u64, PathBuf)>> {
        let entries = match fs::read_dir(self.sessions_folder()) {
            Ok(entries) => entries,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            Err(error) => return Err(error).context(self.cannot_read()),
        };
        let mut folders = Vec::new();
        for entry in entries.flatten() {
            if let Ok(number) = entry.file_name().to_string_lossy().parse() {
                folders.push((number, entry.path()));
            }
        }
        folders.sort();
        Ok(folders)
    }

    /// Fails if the root is a folder of the user's, with a file of a name that a store overwrites or removes.
    fn refuse_foreign_files(&self) -> io::Result<()> {
        for name in ["ids", "index", "index.new"] {
            if self.root.join(name).exists() && !self.sessions_folder().exists() {
                let message = format!("it is no store, and holds {name:?} already; name another folder");
                return Err(io::Error::other(message));
            }
        }
        Ok(())
    }

    /// Returns `None` for a store that does not exist yet, and fails for one that this version cannot read.
    fn read_format_version(&self) -> Result<Option<u32>> {
        let path = self.format_path();
        let line = match fs::read_to_string(&path) {
            Ok(line) => line,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(error).context(self.cannot_read()),
        };
        let Some(Ok(version)) = line.trim().strip_prefix(FORMAT_PREFIX).map(str::parse::<u32>) else {
            bail!("{} should say \"{FORMAT_PREFIX}{FORMAT_VERSION}\"", path.display());
        };
        ensure!(
            version <= FORMAT_VERSION,
            "the store at {} has format {version}, and this shadowtap reads up to {FORMAT_VERSION}: \
             upgrade to a newer shadowtap",
            self.root.display()
        );
        Ok(Some(version))
    }

    fn write_format_version(&self) -> io::Result<()> {
        files::write_private(&self.format_path(), format!("{FORMAT_PREFIX}{FORMAT_VERSION}\n").as_bytes())
    }

    fn format_path(&self) -> PathBuf {
        self.root.join("format")
    }

    fn cannot_read(&self) -> String {
        format!("cannot read the store at {}", self.root.display())
    }
}
