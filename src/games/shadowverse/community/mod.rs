//! Imports and exports the files that the Shadowverse community's servers and tools keep.
//!
//! The SVSim loader is a mod of the client that logs its decoded traffic. OpenVerse is a preservation server.

mod client_numbers;
mod first_player_order;
mod loader_export;
mod loader_import;
mod message_rows;
mod openverse_battle_tsv;
mod openverse_response_stubs;

use super::identity::Udid;
use crate::{export::FileFormat, import::RowReader};

/// Returns the reader for a file that starts with this text, or `None` if it is in none of these formats.
/// Any line may tell, since the first could be damaged. `udid` decrypts the viewer ids in the loader's requests.
pub(super) fn rows(start: &str, udid: Option<&Udid>) -> Option<Box<dyn RowReader>> {
    for line in start.lines().map(str::trim) {
        if loader_import::is_row(line) {
            return Some(Box::new(loader_import::LoaderImporter::new(udid.cloned())));
        }
        if openverse_battle_tsv::is_row(line) {
            return Some(Box::new(openverse_battle_tsv::TsvImporter));
        }
    }
    None
}

/// Returns the formats that Shadowverse adds to `export --format`.
pub(super) fn formats() -> Vec<FileFormat> {
    vec![loader_export::FORMAT, openverse_battle_tsv::FORMAT, openverse_response_stubs::FORMAT]
}
