//! The loader's two files and OpenVerse's TSV, from any records.

use foldhash::{HashMap, HashSet};

use super::{loader, stubs, tsv};
use crate::{
    export::{FileChunk, FileFormat, GameFormatWriter},
    games::shadowverse::{API, NODE, api, identity::Udid, node::ENVELOPE_FIELDS},
    model::{ConnectionId, Dir, Json, JsonEditor, JsonRef, JsonType, Kind, Layer, Record, Time, Transport},
};

const CALLS: &str = "traffic.ndjson";
const BATTLES: &str = "battle-traffic.ndjson";

/// The recipient that OpenVerse's tests take for the first player.
const FIRST_RECIPIENT: &str = "8ec5668bd6ed";

pub(in crate::games::shadowverse) fn formats() -> Vec<FileFormat> {
    let is_loaders = |path: &str| {
        let in_folder = path.strip_prefix("player-").and_then(|rest| rest.split_once('/'));
        [CALLS, BATTLES].contains(&in_folder.map_or(path, |(_, file)| file))
    };
    vec![
        FileFormat {
            name: "svsim",
            about: "A folder with the SVSim loader's traffic.ndjson and battle-traffic.ndjson",
            owns: Some(is_loaders),
            new_writer: |_| Box::new(LoaderWriter::default()),
        },
        FileFormat {
            name: "openverse-tsv",
            about: "OpenVerse's battle_capture.tsv",
            owns: None,
            new_writer: |is_scrubbed| Box::new(TsvWriter { is_scrubbed, clients: ClientNumbers::default() }),
        },
        stubs::FORMAT,
    ]
}

/// The row that a record was imported from, if it is of that kind and scrubbing has not taken it.
fn original_row(record: &Record, is_row: fn(&str) -> bool) -> Option<&str> {
    str::from_utf8(&record.raw).ok().filter(|row| record.transport == Transport::Decoded && is_row(row))
}

/// Numbers the clients from 0, by whatever tells them apart.
#[derive(Default)]
struct ClientNumbers {
    /// By viewer id or UDID.
    named: HashMap<String, usize>,
    connected: HashMap<ConnectionId, usize>,
    /// Those that have calls, and those that have battles. A client of each kind may be the same one.
    seen: [HashSet<usize>; 2],
    with_viewer_id: HashSet<usize>,
    /// Where the search for an unused number last ended, for each kind, without and with a viewer id.
    searched: [[usize; 2]; 2],
}

impl ClientNumbers {
    fn of(&mut self, record: &Record) -> usize {
        let names = || record.player.iter().chain(&record.key);
        let kind = usize::from(record.protocol == NODE);
        let (seen, searched) = (&mut self.seen[kind], &mut self.searched[kind][usize::from(record.player.is_some())]);
        let is_free = |number: &usize| record.player.is_none() || !self.with_viewer_id.contains(number);
        let is_stray_call =
            record.protocol == API && record.transport != Transport::Decoded && names().next().is_none();
        let number = (names().find_map(|name| self.named.get(name).copied()))
            .or_else(|| self.connected.get(&record.conn).copied().filter(is_free))
            .or(is_stray_call.then_some(0))
            .or_else(|| {
                (*searched..)
                    .filter(is_free)
                    .find(|number| !seen.contains(number))
                    .inspect(|&number| *searched = number)
            })
            .unwrap_or_default();
        seen.insert(number);
        self.connected.insert(record.conn, number);
        self.named.extend(names().map(|name| (name.clone(), number)));
        self.with_viewer_id.extend(record.player.is_some().then_some(number));
        number
    }
}

#[derive(Default)]
struct LoaderWriter {
    clients: ClientNumbers,
}

impl GameFormatWriter for LoaderWriter {
    fn write(&mut self, record: &Record, out: &mut Vec<FileChunk>) -> bool {
        let (file, fields) = match record.kind {
            Kind::Request | Kind::Response if record.protocol == API => (CALLS, call(record)),
            _ if is_battle_message(record) => (BATTLES, battle_message(record)),
            _ => return false,
        };
        let text = match original_row(record, loader::is_row) {
            Some(row) => format!("{row}\n"),
            None => format!("{{\"ts\":\"{}\",{fields}}}\n", Time::new(record.time.nanos(), 7)),
        };
        // Rows pair by order, so each client needs files of its own.
        let file = match self.clients.of(record) {
            0 => file.into(),
            client => format!("player-{}/{file}", client + 1),
        };
        out.push(FileChunk { file, text });
        true
    }
}

fn is_battle_message(record: &Record) -> bool {
    record.protocol == NODE
        && record.kind == Kind::Event
        && matches!(record.event.as_deref(), Some("msg" | "synchronize"))
        && (record.body.json().is_some() || record.all_notes().next().is_none())
}

fn call(record: &Record) -> String {
    let mut body = record.body_json();
    if record.layers.contains(&Layer::Field)
        && let (Some(id), Some(udid)) = (body.node().get("viewer_id"), record.key.as_deref().and_then(Udid::new))
    {
        body = body.replace(
            id,
            &Json::from_serialize(&api::encrypt_viewer_id(&id.scalar_text().unwrap_or_default(), udid.iv())),
        );
    }
    let is_encrypted = match record.transport {
        _ if record.dir == Dir::Down => false,
        Transport::Decoded => {
            let said = Json::parse(record.raw.clone())
                .ok()
                .and_then(|row| Some(row.node().get("encrypted")?.text() == "true"));
            said.unwrap_or(!api::is_portal(&record.name))
        }
        _ => api::is_encrypted(record),
    };
    let (direction, url) = (record.kind.as_str(), Json::from_serialize(record.url()));
    format!(r#""direction":"{direction}","url":{url},"encrypted":{is_encrypted},"body":{body}"#)
}

fn battle_message(record: &Record) -> String {
    let body = record.node();
    if record.dir == Dir::Down {
        return format!(r#""direction":"receive","uri":null,"body":{}"#, body.text());
    }
    let mut editor = JsonEditor::new(body);
    if body.get("uri").is_some() {
        for member in body.members() {
            if member.key.and_then(JsonRef::as_str).is_some_and(|key| ENVELOPE_FIELDS.contains(&&*key)) {
                editor.remove(member);
            }
        }
    }
    let bare = editor.finish().unwrap_or_else(|| body.into());
    format!(r#""direction":"send","uri":{},"body":{bare}"#, Json::from_serialize(&record.name))
}

struct TsvWriter {
    is_scrubbed: bool,
    clients: ClientNumbers,
}

impl GameFormatWriter for TsvWriter {
    fn write(&mut self, record: &Record, out: &mut Vec<FileChunk>) -> bool {
        if !is_battle_message(record) || record.dir == Dir::Up || record.node().json_type() != JsonType::Object {
            return false;
        }
        let own = record.player.clone().filter(|player| !self.is_scrubbed && tsv::parse_recipient(player).is_some());
        let recipient = own.unwrap_or_else(|| match self.clients.of(record) {
            0 => FIRST_RECIPIENT.into(),
            client => format!("{:012x}", client + 1),
        });
        let text = match original_row(record, tsv::is_row) {
            Some(row) => format!("{row}\n"),
            None => format!("{recipient}\t{}\t{}\n", crate::model::text::printable(&record.name), record.node().text()),
        };
        out.push(FileChunk { file: String::new(), text });
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_client_is_numbered_without_counting_the_earlier_ones() {
        let mut clients = ClientNumbers::default();
        let record =
            |conn: ConnectionId| Record { conn, protocol: NODE, player: Some(conn.to_string()), ..Record::default() };
        (0..100).for_each(|conn| assert_eq!(clients.of(&record(conn)), conn as usize));
        assert_eq!((clients.of(&record(7)), clients.searched[1][1]), (7, 99));
        // Calls without a viewer id may be the first player's.
        assert_eq!(
            clients.of(&Record { conn: 500, protocol: API, transport: Transport::Decoded, ..Record::default() }),
            0
        );
    }
}
