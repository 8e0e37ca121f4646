//! The profiles that a store's records were decoded with, so that later commands know their labels and secrets.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

use super::{Profile, cipher};
use crate::files;

/// A folder of profiles without their keys.
pub struct ProfileLibrary {
    folder: PathBuf,
    /// The name and text of each that this run was given.
    offered: Mutex<Vec<(String, String)>>,
}

impl ProfileLibrary {
    pub fn for_store(store: &Path) -> Self {
        Self { folder: store.join("profiles"), offered: Mutex::default() }
    }

    pub(in crate::games) fn files(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut files: Vec<PathBuf> =
            entries.filter(|path| path.extension().is_some_and(|end| end == "toml")).collect();
        files.sort();
        files
    }

    pub(in crate::games) fn add(&self, profile: &Profile) {
        self.offered
            .lock()
            .push((profile.protocol().to_string(), without_keys(&profile.0.text).expect("it was read as a profile")));
    }

    /// Keeps the profiles that this run was given, for a command that stores what they decode.
    pub fn save(&self) -> io::Result<()> {
        self.offered.lock().iter().try_for_each(|(name, text)| {
            self.folder.parent().into_iter().chain([&*self.folder]).try_for_each(files::create_private_folder)?;
            let path = self.folder.join(format!("{name}.toml"));
            // The file there may be the very one that was given, with the user's keys and comments.
            if files::read_text(&path).ok().and_then(|kept| without_keys(&kept)).as_ref() == Some(text) {
                return Ok(());
            }
            files::write_private(&path, text.as_bytes())
        })
    }
}

/// Comments go too, as they may hold an older key. `None` if the text is not TOML.
fn without_keys(text: &str) -> Option<String> {
    let forget = |table: &mut toml::Table| {
        table.get_mut("aes").and_then(toml::Value::as_table_mut).into_iter().for_each(cipher::forget_keys);
    };
    let mut table: toml::Table = text.parse().ok()?;
    forget(&mut table);
    for side in ["request", "response"] {
        table.get_mut(side).and_then(toml::Value::as_table_mut).into_iter().for_each(forget);
    }
    Some(table.to_string())
}
