//! Sessions on disk. `docs/store.md` describes the layout.
//!
//! Append-only, checksummed files are the truth, and any process may read them at any time. sled holds
//! the catalog of their blocks and the filters that let a search skip most of them.

mod block;
mod bodies;
mod chores;
mod filter;
mod follow;
mod frames;
mod ids;
mod index;
mod late;
mod manners;
mod marks;
mod reader;
mod scan;
mod session;
mod upkeep;
mod writer;

use std::{
    fs::{self, File},
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
pub use filter::{Need, Tag};
pub use follow::Follower;
pub use manners::Manners;
pub use reader::{Reader, Totals};
pub use scan::{Everything, Selector};
pub use session::Session;
pub use writer::{Loss, Writer};

use crate::{
    files,
    model::{Id, Record, Time, text},
};

/// The version of everything on disk but the index, which is rebuilt instead.
pub const FORMAT: u32 = 1;

const FORMAT_PREFIX: &str = "shadowtap store, format ";

#[derive(Clone, Debug)]
pub struct Store {
    root: Arc<Path>,
}

impl Store {
    /// A store that does not exist yet is empty, and is made by its first session.
    pub fn open(root: &Path) -> Result<Self> {
        let path = root.join("format");
        match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            read => {
                let line = read.with_context(|| format!("cannot read the store at {}", root.display()))?;
                let format = line.trim().strip_prefix(FORMAT_PREFIX).and_then(|format| format.parse::<u32>().ok());
                let format =
                    format.with_context(|| format!("{} should say \"{FORMAT_PREFIX}{FORMAT}\"", path.display()))?;
                ensure!(
                    format <= FORMAT,
                    "the store at {} has format {format}, and this shadowtap reads up to {FORMAT}: upgrade to a newer shadowtap",
                    root.display()
                );
            }
        }
        Ok(Self { root: root.into() })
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
        match text::nearest(name, sessions.iter().map(Session::name)) {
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
        self.start(|sessions| session::check_name(name, sessions).map(|()| name.to_owned()))
    }

    /// Starts a session named `stem`, or `stem-2` and so on if that is taken.
    pub fn create_like(&self, stem: &str) -> Result<Writer> {
        let stem = text::printable(stem.trim());
        self.start(|sessions| {
            let mut names = std::iter::once(stem.to_string()).chain((2..).map(|number| format!("{stem}-{number}")));
            names.find(|name| session::check_name(name, sessions).is_ok()).context("no name is free")
        })
    }

    fn start(&self, name: impl FnOnce(&[Session]) -> Result<String>) -> Result<Writer> {
        let unwritable = || format!("cannot write to the store at {}", self.root.display());
        let guard = self.lock().with_context(unwritable)?;
        let name = name(&self.sessions()?)?;
        let number = self.session_folders()?.last().map_or(1, |(number, _)| number + 1);
        let folder = self.sessions_folder().join(format!("{number:06}"));
        let (session, lock) = Session::create(folder, name, Time::now()).with_context(unwritable)?;
        drop(guard);
        Writer::new(self.clone(), session, lock).with_context(unwritable)
    }

    /// A reader for each session in turn, which gives the records that `selector` matches.
    pub fn read(
        &self,
        sessions: Vec<Session>,
        selector: Arc<dyn Selector>,
    ) -> impl Iterator<Item = Result<Reader>> + use<> {
        let catalogs = index::look_up(self, &sessions, &selector.need());
        let store = self.clone();
        sessions
            .into_iter()
            .zip(catalogs)
            .map(move |(session, catalog)| Reader::open(&store, session, catalog, selector.clone()))
    }

    /// A reader of every record of one session.
    pub fn reader(&self, session: &Session) -> Result<Reader> {
        self.reader_of(session, Arc::new(Everything))
    }

    pub fn reader_of(&self, session: &Session, selector: Arc<dyn Selector>) -> Result<Reader> {
        self.read(vec![session.clone()], selector).next().expect("one session was asked for")
    }

    /// The record of that id in any session, and the reader that has it.
    pub fn find(&self, id: Id) -> Result<Option<(Reader, Record)>> {
        for reader in self.read(self.sessions()?, Arc::new(Everything)) {
            let reader = reader?;
            if let Some(record) = reader.get(id) {
                return Ok(Some((reader, record)));
            }
            if let Some(damage) = reader.take_damage().pop().filter(|_| reader.spans(id)) {
                bail!("{damage}");
            }
        }
        Ok(None)
    }

    /// Makes the store if need be, and holds it for a moment to hand out a name or ids.
    fn lock(&self) -> std::io::Result<File> {
        if !self.root.join("format").exists() {
            files::private_folder(&self.root)?;
            files::replace(&self.root.join("format"), format!("{FORMAT_PREFIX}{FORMAT}\n").as_bytes())?;
        }
        files::private_folder(&self.sessions_folder())?;
        let file = files::private_file().open(self.root.join("ids"))?;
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
