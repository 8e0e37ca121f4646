//! A store's copies of the profiles that decoded its records, so that later commands know their labels and secrets.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

use super::{cipher, definition::Profile};
use crate::files;

/// A store's folder of profiles, which are saved without their keys.
pub struct ProfileLibrary {
    folder: PathBuf,
    /// The user's profiles that this run was given.
    unsaved: Mutex<Vec<ProfileCopy>>,
}

struct ProfileCopy {
    name: String,
    /// The profile's text without its keys.
    text: String,
}

impl ProfileLibrary {
    pub fn for_store(store: &Path) -> Self {
        Self { folder: store.join("profiles"), unsaved: Mutex::default() }
    }

    /// Returns the paths of the saved profiles, sorted. A folder that cannot be read has none.
    pub(in crate::games) fn files(&self) -> Vec<PathBuf> {
        let Ok(entries) = fs::read_dir(&self.folder) else { return Vec::new() };
        let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
        paths.sort();
        paths
    }

    /// Adds a profile to those that [`Self::save`] writes.
    pub(in crate::games) fn add(&self, profile: &Profile) {
        let text = without_keys(profile.text()).expect("it was parsed as a profile");
        self.unsaved.lock().push(ProfileCopy { name: profile.protocol().to_string(), text });
    }

    /// Writes the profiles that this run was given to the folder. A command calls it if it stores what they decode.
    pub fn save(&self) -> io::Result<()> {
        for ProfileCopy { name, text } in self.unsaved.lock().iter() {
            if let Some(store) = self.folder.parent() {
                files::create_private_folder(store)?;
            }
            files::create_private_folder(&self.folder)?;

            // The file there may be the very one that was given, with the user's keys and comments.
            let path = self.folder.join(format!("{name}.toml"));
            let saved = files::read_text(&path).ok().and_then(|saved| without_keys(&saved));
            if saved.as_ref() != Some(text) {
                files::write_private(&path, text.as_bytes())?;
            }
        }
        Ok(())
    }
}

/// Returns a profile's text without its keys, and without its comments, which may hold an older key. Returns `None` if
/// the text is not TOML.
fn without_keys(text: &str) -> Option<String> {
    let mut profile: toml::Table = text.parse().ok()?;
    remove_aes_keys(&mut profile);
    for direction in ["request", "response"] {
        if let Some(toml::Value::Table(settings)) = profile.get_mut(direction) {
            remove_aes_keys(settings);
        }
    }
    Some(profile.to_string())
}

fn remove_aes_keys(table: &mut toml::Table) {
    if let Some(toml::Value::Table(aes)) = table.get_mut("aes") {
        cipher::remove_keys(aes);
    }
}
