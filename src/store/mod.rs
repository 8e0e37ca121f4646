//! Sessions on disk. `docs/store.md` describes the layout.
//!
//! Append-only, checksummed files are the truth, and any process may read them at any time. sled holds
//! the catalog of their blocks and the filters that let a search skip most of them.

mod amendments;
mod block;
mod bloom;
mod damage;
mod follower;
mod frames;
mod ids;
mod index;
mod maintenance;
mod marks;
mod merge;
mod payload_files;
mod reader;
mod scan;
mod session;
pub(crate) mod stored_record;
mod syncer;
mod writer;
mod yield_timer;

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
pub use bloom::{IndexQuery, IndexTag};
pub use damage::{Damage, DamageKind};
pub use follower::Follower;
pub use merge::{Merge, MergeEvent, MergeOrder, RecordStream, Snapshot};
pub use reader::{Reader, SessionTotals};
pub use scan::{SelectAll, Selector};
pub use session::Session;
pub use writer::{WriteLoss, Writer};
pub use yield_timer::YieldTimer;

use self::writer::Purpose;
use crate::{
    files,
    model::{Record, RecordId, Time, text},
};

/// The version of everything on disk but the index, which is rebuilt instead. Format 1 had sentences where format 2
/// has typed notes. A store of format 2 may hold records of both.
pub const FORMAT: u32 = 2;

const FORMAT_PREFIX: &str = "shadowtap store, format ";

#[derive(Clone, Debug)]
pub struct Store {
    root: Arc<Path>,
}

impl Store {
    /// A store that does not exist yet is empty, and is made by its first session.
    pub fn open(root: &Path) -> Result<Self> {
        let store = Self { root: root.into() };
        store.format()?;
        Ok(store)
    }

    /// `None` for a store that does not exist yet. It fails for one that this version cannot read.
    fn format(&self) -> Result<Option<u32>> {
        let path = self.root.join("format");
        let line = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.with_context(|| format!("cannot read the store at {}", self.root.display()))?,
        };
        let format = line.trim().strip_prefix(FORMAT_PREFIX).and_then(|format| format.parse::<u32>().ok());
        let format = format.with_context(|| format!("{} should say \"{FORMAT_PREFIX}{FORMAT}\"", path.display()))?;
        ensure!(
            format <= FORMAT,
            "the store at {} has format {format}, and this shadowtap reads up to {FORMAT}: upgrade to a newer shadowtap",
            self.root.display()
        );
        Ok(Some(format))
    }

    /// Makes older versions refuse the store, before it gets records that they would misread.
    fn upgrade_format(&self) -> Result<()> {
        if self.format()? != Some(FORMAT) {
            self.write_format()?;
        }
        Ok(())
    }

    fn write_format(&self) -> io::Result<()> {
        files::write_private(&self.root.join("format"), format!("{FORMAT_PREFIX}{FORMAT}\n").as_bytes())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where every record is.
    pub fn sessions_folder(&self) -> PathBuf {
        self.root.join("sessions")
    }

    /// Oldest first.
    pub fn sessions(&self) -> Result<Vec<Session>> {
        Ok(self.session_folders()?.into_iter().filter_map(|(_, folder)| Session::load(folder)).collect())
    }

    pub fn session(&self, name: &str) -> Result<Session> {
        let sessions = self.sessions()?;
        if let Some(session) = sessions.iter().find(|session| session.is_called(name)) {
            return Ok(session.clone());
        }
        match text::closest_match(name, sessions.iter().map(Session::name)) {
            Some(nearest) => bail!("there is no session called {name:?}; did you mean {nearest:?}?"),
            None => {
                bail!("there is no session called {name:?} in {}; `shadowtap sessions` lists them", self.root.display())
            }
        }
    }

    pub fn newest_session(&self) -> Result<Session> {
        let empty = || {
            format!(
                "the store at {} has no sessions; record one with `shadowtap capture` or `demo`",
                self.root.display()
            )
        };
        self.sessions()?.pop().with_context(empty)
    }

    /// Starts a session of exactly that name.
    pub fn create(&self, name: &str) -> Result<Writer> {
        self.start(Purpose::Capture, |sessions| session::check_name(name, sessions).map(|()| name.to_owned()))
    }

    /// Starts a session named `stem`, or `stem-2` and so on if that is taken.
    pub fn create_numbered(&self, stem: &str) -> Result<Writer> {
        self.start(Purpose::Capture, |sessions| Ok(free_name(stem, sessions)))
    }

    /// Starts a session that no reader sees until its writer has finished. Without a `name`, it is named as by
    /// [`Self::create_like`].
    pub fn create_import(&self, name: Option<&str>, stem: &str) -> Result<Writer> {
        self.start(Purpose::Import, |sessions| match name {
            Some(name) => session::check_name(name, sessions).map(|()| name.to_owned()),
            None => Ok(free_name(stem, sessions)),
        })
    }

    fn start(&self, purpose: Purpose, name: impl FnOnce(&[Session]) -> Result<String>) -> Result<Writer> {
        let unwritable = || format!("cannot write to the store at {}", self.root.display());
        self.remove_abandoned();
        let guard = self.lock().with_context(unwritable)?;
        let name = name(&self.sessions()?)?;
        self.upgrade_format().with_context(unwritable)?;
        let number = self.session_folders()?.last().map_or(1, |(number, _)| number + 1);
        let folder = self.sessions_folder().join(format!("{number:06}"));
        let (session, lock) = Session::create(folder, name, Time::now()).with_context(unwritable)?;
        if purpose == Purpose::Capture {
            session.list().with_context(unwritable)?;
        }
        drop(guard);
        Writer::new(self.clone(), session, lock, purpose).with_context(unwritable)
    }

    /// Shows a finished import to readers. If another session took its name meanwhile, it gets a number.
    fn list_import(&self, session: &mut Session) -> Result<()> {
        let _guard = self.lock()?;
        session.name = free_name(session.name(), &self.sessions()?).into();
        session.list()?;
        Ok(files::sync_folder(&session.folder)?)
    }

    /// Adds the final lengths of a capture's files to its label, in which it may have been renamed.
    fn save_lengths(&self, session: &Session) -> Result<()> {
        let _guard = self.lock()?;
        let mut current = session.reload()?;
        current.lengths = session.lengths;
        Ok(current.save()?)
    }

    /// A reader for each session in turn, which gives the records that `selector` matches.
    pub fn readers(
        &self,
        sessions: Vec<Session>,
        selector: Arc<dyn Selector>,
    ) -> impl Iterator<Item = Result<Reader>> + use<> {
        let catalogs = index::look_up(self, &sessions, &selector.index_query());
        let store = self.clone();
        sessions
            .into_iter()
            .zip(catalogs)
            .map(move |(session, catalog)| Reader::open(&store, session, catalog, selector.clone()))
    }

    /// A reader of every record of one session.
    pub fn reader(&self, session: &Session) -> Result<Reader> {
        self.filtered_reader(session, Arc::new(SelectAll))
    }

    pub fn filtered_reader(&self, session: &Session, selector: Arc<dyn Selector>) -> Result<Reader> {
        self.readers(vec![session.clone()], selector).next().expect("one session was asked for")
    }

    /// The record of that id in any session, and the reader that has it. It fails if damage may hide the record.
    pub fn find(&self, id: RecordId) -> Result<Option<(Reader, Record)>> {
        let mut doubt = None;
        for reader in self.readers(self.sessions()?, Arc::new(SelectAll)) {
            let reader = match reader {
                Ok(reader) => reader,
                Err(error) => {
                    doubt = Some(error);
                    continue;
                }
            };
            if let Some(record) = reader.get(id) {
                return Ok(Some((reader, record)));
            }
            if let Err(damage) = reader.ensure_whole()
                && (doubt.is_none() || reader.spans(id))
            {
                doubt = Some(damage.into());
            }
        }
        match doubt {
            Some(error) => Err(error.context(format!("there is no readable record {id}"))),
            None => Ok(None),
        }
    }

    /// Whether the store has been made.
    fn exists(&self) -> bool {
        self.root.join("format").exists()
    }

    /// Makes the store if need be, and holds it for a moment to hand out a name or ids.
    fn lock(&self) -> io::Result<File> {
        if !self.exists() {
            // A store overwrites and removes these, so they must not be something of the user's.
            let taken = ["ids", "index", "index.new"].into_iter().find(|name| self.root.join(name).exists());
            if let Some(name) = taken.filter(|_| !self.sessions_folder().exists()) {
                return Err(io::Error::other(format!(
                    "it is no store, and holds {name:?} already; name another folder"
                )));
            }
            files::create_private_folder(&self.root)?;
            self.write_format()?;
        }
        files::create_private_folder(&self.sessions_folder())?;
        let file = files::private_file_options().open(self.root.join("ids"))?;
        file.lock()?;
        Ok(file)
    }

    fn session_folders(&self) -> Result<Vec<(u64, PathBuf)>> {
        let entries = match fs::read_dir(self.sessions_folder()) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.with_context(|| format!("cannot read the store at {}", self.root.display()))?,
        };
        let numbered = |entry: fs::DirEntry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path()));
        let mut folders: Vec<(u64, PathBuf)> = entries.flatten().filter_map(numbered).collect();
        folders.sort();
        Ok(folders)
    }
}

/// `stem`, or `stem-2` and so on if a session has that name.
fn free_name(stem: &str, sessions: &[Session]) -> String {
    let stem = text::printable(stem.trim());
    let mut name = stem.to_string();
    let mut number = 1;
    while name.is_empty() || sessions.iter().any(|session| session.is_called(&name)) {
        number += 1;
        name = format!("{stem}-{number}");
    }
    name
}
