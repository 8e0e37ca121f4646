//! Works out which player made each API call of a recording.

use foldhash::HashMap;
use indexmap::{IndexMap, IndexSet};

use super::number_or_string::parse_id;
use crate::{
    games::shadowverse::{API, identity::Udid},
    model::{Kind, Record, RecordId},
};

/// Gives all requests of one install the same `player`, those before its signup too.
/// Returns the players in the order of their first calls.
pub(super) fn assign_api_players(records: &mut [Record]) -> IndexSet<String> {
    let mut viewer_ids: IndexMap<String, Option<String>> = IndexMap::new();
    let mut installs: HashMap<RecordId, String> = HashMap::default();
    for record in records.iter().filter(|record| record.protocol == API) {
        let of_request = record.pair.and_then(|request| installs.get(&request).cloned());
        let install = of_request.unwrap_or_else(|| install_name(record));
        let viewer_id = viewer_ids.entry(install.clone()).or_default();
        if viewer_id.is_none() {
            *viewer_id = record.player.clone().or_else(|| viewer_id_in_response(record));
        }
        installs.insert(record.id, install);
    }

    let player_of = |install: &String| viewer_ids[install].as_ref().unwrap_or(install).clone();
    for record in records {
        if record.protocol == API && record.kind == Kind::Request {
            record.player = Some(player_of(&installs[&record.id]));
        }
    }
    viewer_ids.keys().map(player_of).collect()
}

/// Returns the part of a UDID that even a recording without the whole UDID knows: its first 16 digits.
pub(super) fn udid_prefix(record: &Record) -> Option<String> {
    let udid = Udid::new(record.key.as_deref()?)?;
    Some(String::from_utf8_lossy(udid.iv()).into_owned())
}

/// Returns a name for the install that a record belongs to: by its UDID, else its player, else its connection.
fn install_name(record: &Record) -> String {
    udid_prefix(record).or_else(|| record.player.clone()).unwrap_or_else(|| format!("connection {}", record.conn))
}

fn viewer_id_in_response(record: &Record) -> Option<String> {
    parse_id(record.node().get("data_headers")?.get("viewer_id")?)
}
