//! A session's folder: its name, its lock, and where its files are.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::{
    files,
    model::{Time, text},
};

#[derive(Clone, Debug)]
pub struct Session {
    pub(super) folder: PathBuf,
    pub(super) name: Arc<str>,
    created: Time,
    /// Names the files that hold the records. Decoding again writes others, then switches to them at once.
    pub(super) edition: u64,
}

/// `session.json`.
#[derive(Serialize, Deserialize)]
struct Label {
    name: String,
    created: String,
    edition: String,
}

impl Session {
    /// Gives it with the lock that says that it is being written.
    pub(super) fn create(folder: PathBuf, name: String, created: Time) -> io::Result<(Self, File)> {
        files::private_folder(&folder)?;
        let session = Self { folder, name: name.into(), created, edition: rand::random() };
        let lock = files::private_file().open(session.folder.join("lock"))?;
        lock.lock()?;
        files::private_file().open(session.blocks())?;
        session.save()?;
        Ok((session, lock))
    }

    /// `None` for a folder that is half made or half deleted.
    pub(super) fn load(folder: PathBuf) -> Option<Self> {
        let text = fs::read(folder.join("session.json")).ok()?;
        let label = serde_json::from_slice(&text).ok().and_then(|label: Label| {
            Some((label.name, label.created.parse().ok()?, u64::from_str_radix(&label.edition, 16).ok()?))
        });
        // A damaged label must not hide the records.
        let (name, created, edition) = label.or_else(|| {
            let edition =
                entries(&folder).find_map(|(name, _)| u64::from_str_radix(name.strip_suffix(".blocks")?, 16).ok())?;
            Some((format!("unnamed-{}", folder.file_name()?.to_str()?), Time::default(), edition))
        })?;
        Some(Self { folder, name: name.into(), created, edition })
    }

    pub(super) fn save(&self) -> io::Result<()> {
        let label = Label { name: self.name.to_string(), created: self.created.to_string(), edition: self.stem() };
        files::replace(&self.folder.join("session.json"), &serde_json::to_vec_pretty(&label)?)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn is_called(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name.trim())
    }

    pub fn created(&self) -> Time {
        self.created
    }

    /// Whether it is the same session, whatever either is called by now.
    pub fn is(&self, other: &Self) -> bool {
        self.folder == other.folder && self.created == other.created
    }

    /// Whether some process is writing it now.
    pub fn is_live(&self) -> bool {
        File::open(self.folder.join("lock"))
            .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
    }

    /// Keeps every other process from writing it.
    pub(super) fn hold(&self) -> Result<File> {
        let lock = files::private_file().open(self.folder.join("lock"))?;
        // `is_live` holds the lock for an instant too.
        for _ in 0..20 {
            if lock.try_lock().is_ok() {
                return Ok(lock);
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        bail!("session {:?} is still being written; stop that capture first", self.name)
    }

    /// What it takes on disk, without its share of the index.
    pub fn disk_size(&self) -> u64 {
        let paths = entries(&self.folder).chain(entries(&self.bodies())).map(|(_, path)| path);
        paths.filter_map(|path| fs::metadata(path).ok()).filter(fs::Metadata::is_file).map(|file| file.len()).sum()
    }

    pub(super) fn blocks(&self) -> PathBuf {
        self.folder.join(format!("{}.blocks", self.stem()))
    }

    pub(super) fn late(&self) -> PathBuf {
        self.folder.join(format!("{}.late", self.stem()))
    }

    /// Holds the records that will become the block at that offset.
    pub(super) fn tail(&self, offset: u64) -> PathBuf {
        self.folder.join(format!("{}.{offset}.tail", self.stem()))
    }

    /// The offsets of all tails, in order.
    pub(super) fn tails(&self) -> Vec<u64> {
        let prefix = format!("{}.", self.stem());
        let offset = |(name, _): (String, _)| name.strip_prefix(&prefix)?.strip_suffix(".tail")?.parse().ok();
        let mut offsets: Vec<u64> = entries(&self.folder).filter_map(offset).collect();
        offsets.sort_unstable();
        offsets
    }

    pub(super) fn marks(&self) -> PathBuf {
        self.folder.join("marks")
    }

    pub(super) fn bodies(&self) -> PathBuf {
        self.folder.join("bodies")
    }

    pub(super) fn remove_other_editions(&self) {
        let is_stale = |name: &str| {
            [".blocks", ".late", ".tail"].iter().any(|end| name.ends_with(end)) && !name.starts_with(&self.stem())
        };
        entries(&self.folder).filter(|(name, _)| is_stale(name)).for_each(|(_, path)| drop(fs::remove_file(path)));
    }

    fn stem(&self) -> String {
        format!("{:016x}", self.edition)
    }
}

/// The names and paths in a folder; none where it cannot be read.
pub(super) fn entries(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
}

pub(super) fn check_name(name: &str, sessions: &[Session]) -> Result<()> {
    let is_plain = !name.is_empty() && name.trim() == name && text::printable(name) == name;
    ensure!(is_plain, "{name:?} cannot name a session: it needs visible characters only, and no space at either end");
    ensure!(
        !sessions.iter().any(|session| session.is_called(name)),
        "there is a session called {name:?} already; choose another name"
    );
    Ok(())
}
