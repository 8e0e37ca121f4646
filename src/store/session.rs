//! A session's folder: its name, its lock, and where its files are.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::{
    files,
    model::{Time, text},
};

const LABEL: &str = "session.json";

/// Stands in for the label while a session is imported or deleted, so that no reader sees a part of it.
const UNLISTED: &str = "unlisted";

const LOCK: &str = "lock";

#[derive(Clone, Debug)]
pub struct Session {
    pub(super) folder: PathBuf,
    pub(super) name: Arc<str>,
    created: Time,
    /// Names the files that hold the records. Decoding again writes others, then switches to them at once.
    pub(super) edition: u64,
    /// Earlier editions whose files stay, because they hold bytes that could not be read.
    pub(super) kept_editions: Vec<u64>,
    /// `None` while it is written, if its writer was killed, or if version 0.1.0 wrote it.
    pub(super) lengths: Option<Lengths>,
}

/// How long an edition's files were when its writer finished. It shows a file that was cut between two frames.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Lengths {
    pub(super) blocks: u64,
    pub(super) late: u64,
}

/// `session.json`.
#[derive(Serialize, Deserialize)]
struct Label {
    name: String,
    created: String,
    edition: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    kept_editions: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lengths: Option<Lengths>,
}

impl Session {
    /// Makes a session that is not listed yet, and gives it with the lock that says that it is being written.
    pub(super) fn create(folder: PathBuf, name: String, created: Time) -> io::Result<(Self, File)> {
        files::create_private_folder(&folder)?;
        let edition = rand::random();
        let session = Self { folder, name: name.into(), created, edition, kept_editions: Vec::new(), lengths: None };
        let lock = files::private_file_options().open(session.folder.join(LOCK))?;
        lock.lock()?;
        files::private_file_options().open(session.folder.join(UNLISTED))?;
        files::private_file_options().open(session.blocks())?;
        Ok((session, lock))
    }

    /// Shows a new session to readers, in one step.
    pub(super) fn list(&self) -> io::Result<()> {
        let unlisted = self.folder.join(UNLISTED);
        files::write_private(&unlisted, &self.label()?)?;
        fs::rename(unlisted, self.folder.join(LABEL))
    }

    /// Hides the session from readers, in one step, so that it can be removed. `lock` is the session's.
    pub(super) fn unlist(self, lock: File) -> io::Result<Unlisted> {
        let unlisted = self.folder.join(UNLISTED);
        match fs::rename(self.folder.join(LABEL), &unlisted) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                drop(files::private_file_options().open(unlisted)?)
            }
            renamed => renamed?,
        }
        Ok(Unlisted { folder: self.folder, lock })
    }

    /// `None` for a folder that is unlisted, or that has neither a label nor records.
    pub(super) fn load(folder: PathBuf) -> Option<Self> {
        if let Some(session) = Self::from_label(&folder) {
            return Some(session);
        }
        if Unlisted::is_at(&folder) {
            return None;
        }
        // It may have been listed just now.
        Self::from_label(&folder).or_else(|| Self::from_files(folder))
    }

    /// The same session as it is now. Its folder may belong to another by now.
    pub(super) fn reload(&self) -> Result<Self> {
        let current = Self::load(self.folder.clone()).filter(|current| current.is_same_as(self));
        current.with_context(|| format!("session {:?} was just deleted", self.name))
    }

    fn from_label(folder: &Path) -> Option<Self> {
        let label: Label = serde_json::from_slice(&fs::read(folder.join(LABEL)).ok()?).ok()?;
        Some(Self {
            folder: folder.into(),
            name: label.name.into(),
            created: label.created.parse().ok()?,
            edition: parse_edition(&label.edition)?,
            kept_editions: label.kept_editions.iter().filter_map(|stem| parse_edition(stem)).collect(),
            lengths: label.lengths,
        })
    }

    /// A lost or damaged label must not hide the records. The largest edition is taken, and the others are kept.
    fn from_files(folder: PathBuf) -> Option<Self> {
        let name = format!("unnamed-{}", folder.file_name()?.to_str()?).into();
        let mut session =
            Self { folder, name, created: Time::default(), edition: 0, kept_editions: Vec::new(), lengths: None };
        // A folder of another user's is listed, so that whoever reads it is told why that fails.
        if fs::read_dir(&session.folder).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
            return Some(session);
        }
        let mut segments = Vec::new();
        for (name, path) in entries(&session.folder) {
            if let Some(edition) = name.strip_suffix(".blocks").and_then(parse_edition)
                && let Ok(file) = fs::metadata(path)
            {
                segments.push((file.len(), edition, file.modified().ok()?));
            }
        }
        segments.sort();
        let (length, edition, modified) = segments.pop()?;
        session.edition = edition;
        session.created = Time::new(modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i64, 6);
        session.kept_editions = segments.iter().map(|(_, edition, _)| *edition).collect();
        (length > 0 || !session.tails().is_empty()).then_some(session)
    }

    /// Writes the label. One that cannot be read is kept under another name.
    pub(super) fn save(&self) -> io::Result<()> {
        let path = self.folder.join(LABEL);
        if path.exists() && Self::from_label(&self.folder).is_none() {
            fs::copy(&path, path.with_extension("json.damaged"))?;
        }
        files::write_private(&path, &self.label()?)
    }

    fn label(&self) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec_pretty(&Label {
            name: self.name.to_string(),
            created: self.created.to_string(),
            edition: self.stem(),
            kept_editions: self.kept_editions.iter().copied().map(stem).collect(),
            lengths: self.lengths,
        })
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
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.folder == other.folder && self.created == other.created
    }

    /// Whether some process is writing it now.
    pub fn is_live(&self) -> bool {
        File::open(self.folder.join(LOCK))
            .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
    }

    /// Keeps every other process from writing it. The caller must have the store's lock.
    pub(super) fn hold(&self) -> Result<File> {
        let lock = files::private_file_options().open(self.folder.join(LOCK))?;
        // `is_live` holds the lock for an instant too.
        for _ in 0..20 {
            if lock.try_lock().is_ok() {
                // A shared lock keeps others out too, and does not make readers take the session for a live one.
                lock.unlock()?;
                lock.lock_shared()?;
                return Ok(lock);
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        bail!("session {:?} is still being written; stop that capture or redecode first", self.name)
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

    /// Is there if the capture ended with a gap that no record marks. It is empty, so a full disk has room for it.
    pub(super) fn gap_marker(&self) -> PathBuf {
        self.folder.join("incomplete")
    }

    pub(super) fn bodies(&self) -> PathBuf {
        self.folder.join("bodies")
    }

    /// The segments of the kept editions, but for those that the user has deleted.
    pub(super) fn kept_segments(&self) -> impl Iterator<Item = PathBuf> {
        let paths = self.kept_editions.iter().map(|&edition| self.folder.join(format!("{}.blocks", stem(edition))));
        paths.filter(|path| path.exists())
    }

    pub(super) fn remove_other_editions(&self) {
        for (name, path) in segments_first(&self.folder) {
            let is_edition_file = [".blocks", ".late", ".tail"].iter().any(|end| name.ends_with(end));
            let Some(edition) = name.split('.').next().and_then(parse_edition) else { continue };
            if is_edition_file && edition != self.edition && !self.kept_editions.contains(&edition) {
                let _ = fs::remove_file(path);
            }
        }
    }

    fn stem(&self) -> String {
        stem(self.edition)
    }
}

/// The folder of a session that no reader sees, held by this process to remove it.
pub(super) struct Unlisted {
    folder: PathBuf,
    lock: File,
}

impl Unlisted {
    pub(super) fn is_at(folder: &Path) -> bool {
        folder.join(UNLISTED).exists() && !folder.join(LABEL).exists()
    }

    /// `None` if a process is still importing or deleting it. The caller must have the store's lock.
    pub(super) fn if_abandoned(folder: PathBuf) -> Option<Self> {
        let lock = files::private_file_options().open(folder.join(LOCK)).ok()?;
        (lock.try_lock().is_ok() && Self::is_at(&folder)).then_some(Self { folder, lock })
    }

    /// Leaves the file that hides the folder, so that an interruption does not bring back a part of the session.
    pub(super) fn remove_records(&self) -> io::Result<()> {
        for (name, path) in segments_first(&self.folder) {
            if path.is_dir() {
                fs::remove_dir_all(path)?;
            } else if name != UNLISTED && name != LOCK {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    pub(super) fn remove_folder(self) -> io::Result<()> {
        drop(self.lock);
        fs::remove_dir_all(self.folder)
    }
}

/// What the names of an edition's files start with.
fn stem(edition: u64) -> String {
    format!("{edition:016x}")
}

fn parse_edition(stem: &str) -> Option<u64> {
    u64::from_str_radix(stem, 16).ok()
}

/// A folder's entries in the order of their removal. A reader that still finds its segment then knows that it
/// missed no other file.
fn segments_first(folder: &Path) -> Vec<(String, PathBuf)> {
    let mut entries: Vec<_> = entries(folder).collect();
    entries.sort_by_key(|(name, _)| !name.ends_with(".blocks"));
    entries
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
