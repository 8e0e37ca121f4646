//! A session's folder: its name and metadata, its lock, and the paths of its files.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::{Duration, UNIX_EPOCH},
};

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::{
    files,
    model::{Time, text},
};

const METADATA_FILE: &str = "session.json";

/// This file replaces [`METADATA_FILE`] while a session is imported or deleted, so that no reader sees a part of it.
const UNLISTED_FILE: &str = "unlisted";

const LOCK_FILE: &str = "lock";

/// How often a session's lock is tried, and how long apart. [`Session::is_live`] holds it for an instant too.
const LOCK_ATTEMPTS: u32 = 20;
const LOCK_RETRY_DELAY: Duration = Duration::from_millis(5);

/// One stored capture or import.
#[derive(Clone, Debug)]
pub struct Session {
    pub(super) folder: PathBuf,
    pub(super) name: Arc<str>,
    created: Time,
    /// The random number in the names of the files that hold the records. `redecode` writes the files of a new edition,
    /// and then switches to them in one step.
    pub(super) edition: u64,
    /// Earlier editions whose files stay, because they hold bytes that could not be read.
    pub(super) kept_editions: Vec<u64>,
    /// `None` while the session is written, if its writer was killed, or if version 0.1.0 wrote it.
    pub(super) final_lengths: Option<FileLengths>,
}

/// How long an edition's files were when its writer finished. This reveals a file that was cut between two frames.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct FileLengths {
    #[serde(rename = "blocks")]
    pub(super) segment: u64,
    #[serde(rename = "late")]
    pub(super) amendments: u64,
}

/// The content of `session.json`.
#[derive(Serialize, Deserialize)]
struct SessionMetadata {
    name: String,
    created: String,
    edition: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    kept_editions: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lengths: Option<FileLengths>,
}

impl Session {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn created(&self) -> Time {
        self.created
    }

    /// Whether both are the same session, even if it was renamed in between.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.folder == other.folder && self.created == other.created
    }

    /// Whether some process is writing the session now.
    pub fn is_live(&self) -> bool {
        let Ok(lock) = File::open(self.folder.join(LOCK_FILE)) else { return false };
        matches!(lock.try_lock_shared(), Err(fs::TryLockError::WouldBlock))
    }

    /// The bytes that the session takes on disk, without its share of the index.
    pub fn disk_size(&self) -> u64 {
        let mut size = 0;
        for (_, path) in list_folder(&self.folder).into_iter().chain(list_folder(&self.payloads_folder())) {
            if let Ok(metadata) = fs::metadata(path)
                && metadata.is_file()
            {
                size += metadata.len();
            }
        }
        size
    }

    pub(super) fn has_name(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name.trim())
    }

    /// Creates a session that readers do not see yet. Returns it with the lock that shows that it is being written.
    pub(super) fn create(folder: PathBuf, name: String, created: Time) -> io::Result<(Self, File)> {
        files::create_private_folder(&folder)?;
        let session = Self {
            folder,
            name: name.into(),
            created,
            edition: rand::random(),
            kept_editions: Vec::new(),
            final_lengths: None,
        };
        let lock = files::private_file_options().open(session.folder.join(LOCK_FILE))?;
        lock.lock()?;
        files::private_file_options().open(session.folder.join(UNLISTED_FILE))?;
        files::private_file_options().open(session.segment_path())?;
        Ok((session, lock))
    }

    /// Shows a new session to readers, in one step.
    pub(super) fn publish(&self) -> io::Result<()> {
        let unlisted = self.folder.join(UNLISTED_FILE);
        files::write_private(&unlisted, &self.encode_metadata()?)?;
        fs::rename(unlisted, self.folder.join(METADATA_FILE))
    }

    /// Hides the session from readers, in one step, so that it can be removed. `lock` is the session's lock.
    pub(super) fn unlist(self, lock: File) -> io::Result<UnlistedFolder> {
        let unlisted = self.folder.join(UNLISTED_FILE);
        if let Err(error) = fs::rename(self.folder.join(METADATA_FILE), &unlisted) {
            if error.kind() != io::ErrorKind::NotFound {
                return Err(error);
            }
            files::private_file_options().open(unlisted)?;
        }
        Ok(UnlistedFolder { folder: self.folder, lock })
    }

    /// Reads the session in `folder`. Returns `None` if the folder is unlisted, or has neither metadata nor records.
    pub(super) fn load(folder: PathBuf) -> Option<Self> {
        if let Some(session) = Self::from_metadata(&folder) {
            return Some(session);
        }
        if UnlistedFolder::is_at(&folder) {
            return None;
        }
        // The session may have been published just now.
        Self::from_metadata(&folder).or_else(|| Self::from_segments(folder))
    }

    /// Reads this session's current state. Fails if it was deleted, even if another session has its folder by now.
    pub(super) fn reload(&self) -> Result<Self> {
        match Self::load(self.folder.clone()) {
            Some(current) if current.is_same_as(self) => Ok(current),
            _ => bail!("session {:?} was just deleted", self.name),
        }
    }

    /// Reads `session.json`. Returns `None` if it is missing or damaged.
    fn from_metadata(folder: &Path) -> Option<Self> {
        let json = fs::read(folder.join(METADATA_FILE)).ok()?;
        let metadata: SessionMetadata = serde_json::from_slice(&json).ok()?;
        Some(Self {
            folder: folder.into(),
            name: metadata.name.into(),
            created: metadata.created.parse().ok()?,
            edition: parse_edition(&metadata.edition)?,
            kept_editions: metadata.kept_editions.iter().filter_map(|edition| parse_edition(edition)).collect(),
            final_lengths: metadata.lengths,
        })
    }

    /// Recovers a session whose `session.json` is lost or damaged, so that its records are not hidden. The edition with
    /// the largest segment is used, and the others are kept.
    fn from_segments(folder: PathBuf) -> Option<Self> {
        let mut session = Self {
            name: format!("unnamed-{}", folder.file_name()?.to_str()?).into(),
            folder,
            created: Time::default(),
            edition: 0,
            kept_editions: Vec::new(),
            final_lengths: None,
        };
        // A folder of another user's is listed, so that whoever reads it is told why that fails.
        if fs::read_dir(&session.folder).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
            return Some(session);
        }

        let mut segments = Vec::new();
        for (name, path) in list_folder(&session.folder) {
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
        if length == 0 && session.tail_offsets().is_empty() {
            return None;
        }
        Some(session)
    }

    /// Writes `session.json`. An existing one that cannot be read is kept under another name.
    pub(super) fn save_metadata(&self) -> io::Result<()> {
        let path = self.folder.join(METADATA_FILE);
        if path.exists() && Self::from_metadata(&self.folder).is_none() {
            fs::copy(&path, path.with_extension("json.damaged"))?;
        }
        files::write_private(&path, &self.encode_metadata()?)
    }

    fn encode_metadata(&self) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec_pretty(&SessionMetadata {
            name: self.name.to_string(),
            created: self.created.to_string(),
            edition: format_edition(self.edition),
            kept_editions: self.kept_editions.iter().copied().map(format_edition).collect(),
            lengths: self.final_lengths,
        })
    }

    /// Keeps other processes from writing the session until the returned file is dropped. The caller must hold the
    /// store's lock.
    pub(super) fn lock_against_writers(&self) -> Result<File> {
        let open = || files::private_file_options().open(self.folder.join(LOCK_FILE));
        for _ in 0..LOCK_ATTEMPTS {
            // Closing the file releases this lock. `File::unlock` fails under Wine.
            let is_free = open()?.try_lock().is_ok();
            if is_free {
                // A shared lock keeps writers out too, and does not make readers take the session for a live one.
                let lock = open()?;
                lock.lock_shared()?;
                return Ok(lock);
            }
            thread::sleep(LOCK_RETRY_DELAY);
        }
        bail!("session {:?} is still being written; stop that capture or redecode first", self.name)
    }

    /// The path of the segment, which is the file of the session's blocks.
    pub(super) fn segment_path(&self) -> PathBuf {
        self.edition_file(self.edition, "blocks")
    }

    /// The path of the file of changes to records whose block was sealed already.
    pub(super) fn amendments_path(&self) -> PathBuf {
        self.edition_file(self.edition, "late")
    }

    /// The path of the tail file whose records will become the block at that offset of the segment.
    pub(super) fn tail_path(&self, offset: u64) -> PathBuf {
        self.edition_file(self.edition, &format!("{offset}.tail"))
    }

    /// Lists the offsets of all tail files, in rising order.
    pub(super) fn tail_offsets(&self) -> Vec<u64> {
        let prefix = format!("{}.", format_edition(self.edition));
        let mut offsets = Vec::new();
        for (name, _) in list_folder(&self.folder) {
            if let Some(rest) = name.strip_prefix(&prefix)
                && let Some(Ok(offset)) = rest.strip_suffix(".tail").map(str::parse)
            {
                offsets.push(offset);
            }
        }
        offsets.sort_unstable();
        offsets
    }

    /// The path of the file of the user's marks and comments.
    pub(super) fn marks_path(&self) -> PathBuf {
        self.folder.join("marks")
    }

    /// The path of the file that exists if the capture ended with a gap that no record marks. The file is empty, so
    /// that a full disk has room for it.
    pub(super) fn gap_marker_path(&self) -> PathBuf {
        self.folder.join("incomplete")
    }

    /// The folder of the payloads that have files of their own.
    pub(super) fn payloads_folder(&self) -> PathBuf {
        self.folder.join("bodies")
    }

    /// Lists the segments of the kept editions, except those that the user has deleted.
    pub(super) fn kept_segments(&self) -> impl Iterator<Item = PathBuf> {
        let paths = self.kept_editions.iter().map(|&edition| self.edition_file(edition, "blocks"));
        paths.filter(|path| path.exists())
    }

    /// Deletes the files of every edition that is neither the current one nor a kept one.
    pub(super) fn remove_other_editions(&self) {
        for (name, path) in list_segments_first(&self.folder) {
            let is_edition_file = [".blocks", ".late", ".tail"].iter().any(|suffix| name.ends_with(suffix));
            let Some(edition) = name.split('.').next().and_then(parse_edition) else { continue };
            if is_edition_file && edition != self.edition && !self.kept_editions.contains(&edition) {
                let _ = fs::remove_file(path);
            }
        }
    }

    fn edition_file(&self, edition: u64, extension: &str) -> PathBuf {
        self.folder.join(format!("{}.{extension}", format_edition(edition)))
    }
}

/// The folder of a session that no reader sees, which this process has locked in order to remove it.
pub(super) struct UnlistedFolder {
    folder: PathBuf,
    lock: File,
}

impl UnlistedFolder {
    /// Whether `folder` holds a session that is hidden from readers.
    pub(super) fn is_at(folder: &Path) -> bool {
        folder.join(UNLISTED_FILE).exists() && !folder.join(METADATA_FILE).exists()
    }

    /// Locks an unlisted folder, or returns `None` if a process is still importing or deleting it. The caller must hold
    /// the store's lock.
    pub(super) fn lock_if_abandoned(folder: PathBuf) -> Option<Self> {
        let lock = files::private_file_options().open(folder.join(LOCK_FILE)).ok()?;
        if lock.try_lock().is_err() || !Self::is_at(&folder) {
            return None;
        }
        Some(Self { folder, lock })
    }

    /// Deletes the session's data. The file that hides the folder stays, so that an interruption does not bring back a
    /// part of the session.
    pub(super) fn remove_records(&self) -> io::Result<()> {
        for (name, path) in list_segments_first(&self.folder) {
            if path.is_dir() {
                fs::remove_dir_all(path)?;
            } else if name != UNLISTED_FILE && name != LOCK_FILE {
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

/// Formats an edition as it appears at the start of its files' names.
fn format_edition(edition: u64) -> String {
    format!("{edition:016x}")
}

fn parse_edition(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

/// Lists a folder in the order in which its files must be removed: segments first. A reader that still finds its
/// segment then knows that it missed no other file.
fn list_segments_first(folder: &Path) -> Vec<(String, PathBuf)> {
    let mut entries = list_folder(folder);
    entries.sort_by_key(|(name, _)| !name.ends_with(".blocks"));
    entries
}

/// Lists the names and paths in a folder. The list is empty if the folder cannot be read.
fn list_folder(folder: &Path) -> Vec<(String, PathBuf)> {
    let Ok(entries) = fs::read_dir(folder) else { return Vec::new() };
    entries.flatten().map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path())).collect()
}

/// Fails if `name` cannot name a session, or if one of `sessions` has it already.
pub(super) fn validate_name(name: &str, sessions: &[Session]) -> Result<()> {
    let is_plain = !name.is_empty() && name.trim() == name && text::printable(name) == name;
    ensure!(is_plain, "{name:?} cannot name a session: it needs visible characters only, and no space at either end");
    ensure!(
        !sessions.iter().any(|session| session.has_name(name)),
        "there is a session called {name:?} already; choose another name"
    );
    Ok(())
}

/// Returns `stem`, or `stem-2` and so on if one of `sessions` has that name.
pub(super) fn unused_name(stem: &str, sessions: &[Session]) -> String {
    let stem = text::printable(stem.trim());
    let mut name = stem.to_string();
    let mut number = 1;
    while name.is_empty() || sessions.iter().any(|session| session.has_name(&name)) {
        number += 1;
        name = format!("{stem}-{number}");
    }
    name
}
