//! The layout of a fixtures folder, which `export` writes and `import` reads. `docs/fixtures.md` specifies it.

use serde::{Deserialize, Serialize};

use crate::model::RecordId;

/// The name of the file that lists all the others.
pub const MANIFEST: &str = "manifest.json";

/// The value of the manifest's `format`.
pub const FORMAT: &str = "shadowtap-fixtures";

/// The value of the manifest's `version`. It rises only when an older reader would misread the files, so new keys may
/// come without it.
pub const VERSION: u64 = 1;

/// The subfolder with one file for each HTTP request and its response.
pub(super) const EXCHANGES_FOLDER: &str = "exchanges";

/// The subfolder with one script for each battle's messages.
pub(super) const BATTLES_FOLDER: &str = "battles";

/// The subfolder with one script for each other connection's messages.
pub(super) const CONNECTIONS_FOLDER: &str = "connections";

/// A file's name starts with its number, padded to this many digits.
pub(super) const FILE_NUMBER_DIGITS: usize = 4;

/// Whether a fixtures export could have written a file at this relative path.
pub fn is_fixture_path(path: &str) -> bool {
    if path == MANIFEST {
        return true;
    }
    let Some((folder, file)) = path.split_once('/') else { return false };
    let Some((number, _)) = file.split_once('-') else { return false };
    [EXCHANGES_FOLDER, BATTLES_FOLDER, CONNECTIONS_FOLDER].contains(&folder)
        && number.len() >= FILE_NUMBER_DIGITS
        && number.parse::<u64>().is_ok()
        && file.ends_with(".json")
}

/// One file as the manifest lists it.
#[derive(Serialize, Deserialize)]
pub struct ManifestEntry {
    pub path: String,
    #[serde(default)]
    pub kind: String,
    #[serde(default)]
    pub name: String,
    /// The id of the file's first message.
    pub first: RecordId,
}
