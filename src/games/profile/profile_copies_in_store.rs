//! A store's copies of the profiles that decoded its records, so that later commands know their labels and secrets.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use foldhash::HashSet;
use parking_lot::Mutex;
use toml::{Table, Value};

use super::{
    cipher,
    expression::{self, GIVEN},
    loaded_profile::Profile,
};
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
        // A link in somebody else's store could lead to any file of this machine, or to a device that never ends.
        let is_file = |entry: &fs::DirEntry| entry.file_type().is_ok_and(|file_type| file_type.is_file());
        let mut paths: Vec<PathBuf> = entries.flatten().filter(is_file).map(|entry| entry.path()).collect();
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
            let saved = if path.is_file() { files::read_text(&path).ok() } else { None };
            let saved = saved.and_then(|saved| without_keys(&saved));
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
    let mut profile: Table = text.parse().ok()?;
    let mut names = HashSet::default();
    for (section, value) in &profile {
        list_names(section, value, &mut names);
    }
    for (section, value) in &mut profile {
        match section.as_str() {
            "keys" | "tables" => edit_texts(value, &mut |_| GIVEN.into()),
            "values" | "client" => edit_texts(value, &mut expression::without_secret_texts),
            "labels" | "codes" | "secrets" | "failure" => {}
            _ => remove_keys_from_settings(value, &names),
        }
    }
    Some(profile.to_string())
}

/// Adds to `names` the names that a setting, or any setting within it, gives to values.
fn list_names(setting: &str, value: &Value, names: &mut HashSet<String>) {
    match value {
        Value::Table(table) if matches!(setting, "keys" | "values" | "remember") => names.extend(table.keys().cloned()),
        Value::Table(table) => {
            for (setting, value) in table {
                list_names(setting, value, names);
            }
        }
        Value::Array(items) => {
            for item in items {
                list_names(setting, item, names);
            }
        }
        _ => {}
    }
}

/// Removes the keys from every setting, at any depth, that may hold one or an expression.
fn remove_keys_from_settings(value: &mut Value, names: &HashSet<String>) {
    if let Value::Array(items) = value {
        for item in items {
            remove_keys_from_settings(item, names);
        }
    }
    let Value::Table(table) = value else { return };
    for (setting, value) in table {
        match setting.as_str() {
            "key" | "iv" | "first_key" => edit_texts(value, &mut |text| without_key(text, names)),
            "value" | "remember" => edit_texts(value, &mut expression::without_secret_texts),
            "when" | "names" | "answers" => {}
            _ => remove_keys_from_settings(value, names),
        }
    }
}

/// Returns what may be stored of a cipher's `key` or `iv`.
fn without_key(text: &str, names: &HashSet<String>) -> String {
    let is_expression = text.contains(['(', '[', '+']) && expression::parse_bytes(text).is_err();
    let is_part_of_message = text.starts_with("request.") || matches!(text, "path" | "target");
    if cipher::is_keyword(text) || names.contains(text) {
        text.into()
    } else if is_expression || is_part_of_message || text.starts_with(['\'', '"']) {
        expression::without_secret_texts(text)
    } else {
        GIVEN.into()
    }
}

/// Replaces a text, or each text within a table, with what `edit` returns for it.
fn edit_texts(value: &mut Value, edit: &mut dyn FnMut(&str) -> String) {
    match value {
        Value::String(text) => *text = edit(text),
        Value::Table(table) => {
            for (_, value) in table {
                edit_texts(value, edit);
            }
        }
        _ => {}
    }
}
