//! Creates a new session in a store, and the writer that fills it.

use anyhow::{Context, Result};

use super::{
    Session, Store, Writer,
    session::{unused_name, validate_name},
    writer::WriteMode,
};
use crate::model::Time;

/// How a new session gets its name.
#[derive(Clone, Copy)]
enum Naming<'a> {
    /// Exactly this name. It is an error if a session has it already.
    Exact(&'a str),
    /// This name, with `-2` and so on after it if a session has it already.
    Numbered(&'a str),
}

impl Store {
    /// Starts a session of exactly that name.
    pub fn create(&self, name: &str) -> Result<Writer> {
        self.start_session(WriteMode::Capture, Naming::Exact(name))
    }

    /// Starts a session named `stem`, or `stem-2` and so on if that is taken.
    pub fn create_numbered(&self, stem: &str) -> Result<Writer> {
        self.start_session(WriteMode::Capture, Naming::Numbered(stem))
    }

    /// Starts a session that no reader sees until its writer has finished. Without a `name`, the session is named as by
    /// [`Self::create_numbered`].
    pub fn create_import(&self, name: Option<&str>, stem: &str) -> Result<Writer> {
        self.start_session(WriteMode::Import, name.map_or(Naming::Numbered(stem), Naming::Exact))
    }

    fn start_session(&self, mode: WriteMode, naming: Naming) -> Result<Writer> {
        let cannot_write = || format!("cannot write to the store at {}", self.root().display());
        self.remove_abandoned();

        let store_lock = self.lock().with_context(cannot_write)?;
        let sessions = self.sessions()?;
        let name = match naming {
            Naming::Exact(name) => {
                validate_name(name, &sessions)?;
                name.to_owned()
            }
            Naming::Numbered(stem) => unused_name(stem, &sessions),
        };
        self.upgrade_format().with_context(cannot_write)?;

        let number = self.session_folders()?.last().map_or(1, |(number, _)| number + 1);
        let folder = self.sessions_folder().join(format!("{number:06}"));
        let (session, session_lock) = Session::create(folder, name, Time::now()).with_context(cannot_write)?;
        if mode == WriteMode::Capture {
            session.publish().with_context(cannot_write)?;
        }
        drop(store_lock);

        Writer::new(self.clone(), session, session_lock, mode).with_context(cannot_write)
    }
}
