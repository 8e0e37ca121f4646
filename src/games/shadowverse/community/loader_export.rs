//! Exports records as the SVSim loader's `traffic.ndjson` and `battle-traffic.ndjson`.

use super::{first_player_order::SeatedRows, loader_import, message_rows};
use crate::{
    export::{FileChunk, FileFormat, GameFormatWriter},
    games::shadowverse::{API, api, battle_node::ENVELOPE_FIELDS, identity::Udid},
    model::{Dir, Json, JsonEditor, JsonRef, Kind, Layer, Record, Time, Transport},
};

const CALLS_FILE: &str = "traffic.ndjson";
const BATTLES_FILE: &str = "battle-traffic.ndjson";

/// The start of the name of each further client's folder.
const FOLDER_PREFIX: &str = "player-";

/// How many decimal places the loader gives a time's seconds.
const TIME_DIGITS: u8 = 7;

pub(super) const FORMAT: FileFormat = FileFormat {
    name: "svsim",
    about: "A folder with the SVSim loader's traffic.ndjson and battle-traffic.ndjson",
    owns: Some(is_loader_file),
    new_writer: |_| Box::new(LoaderWriter::default()),
};

fn is_loader_file(path: &str) -> bool {
    let file = match path.split_once('/') {
        Some((folder, file)) if folder.starts_with(FOLDER_PREFIX) => file,
        _ => path,
    };
    file == CALLS_FILE || file == BATTLES_FILE
}

#[derive(Default)]
struct LoaderWriter {
    /// Each row, for a file in the top folder.
    rows: SeatedRows<FileChunk>,
}

impl GameFormatWriter for LoaderWriter {
    fn write(&mut self, record: &Record, out: &mut Vec<FileChunk>) -> bool {
        let is_call = record.protocol == API && matches!(record.kind, Kind::Request | Kind::Response);
        if !is_call && !message_rows::is_battle_message(record) {
            return false;
        }

        let text = if let Some(row) = message_rows::original_row(record, loader_import::is_row) {
            format!("{row}\n")
        } else {
            let fields = if is_call { call_fields(record) } else { battle_fields(record) };
            format!("{{\"ts\":\"{}\",{fields}}}\n", Time::new(record.time.nanos(), TIME_DIGITS))
        };
        let file = if is_call { CALLS_FILE } else { BATTLES_FILE };
        let bytes = text.len();
        let row = FileChunk { file: file.into(), text };
        out.extend(self.rows.add(record, row, bytes).into_iter().map(into_folder_of_seat));
        true
    }

    fn finish(&mut self, out: &mut Vec<FileChunk>) {
        out.extend(self.rows.release().into_iter().map(into_folder_of_seat));
    }
}

/// Moves a row to its client's folder. Rows pair by order, so each client needs files of its own.
fn into_folder_of_seat((seat, mut row): (usize, FileChunk)) -> FileChunk {
    if seat > 0 {
        row.file = format!("{FOLDER_PREFIX}{}/{}", seat + 1, row.file);
    }
    row
}

/// Returns the members of an API call's row that follow its time, as JSON text.
fn call_fields(record: &Record) -> String {
    let mut body = record.body_json();
    // The loader logs a request's viewer id still encrypted.
    if record.layers.contains(&Layer::Field)
        && let Some(viewer_id) = body.node().get("viewer_id")
        && let Some(udid) = record.key.as_deref().and_then(Udid::new)
    {
        let encrypted = api::encrypt_viewer_id(&viewer_id.scalar_text().unwrap_or_default(), udid.iv());
        body = body.replace(viewer_id, &Json::from_serialize(&encrypted));
    }
    let direction = record.kind.as_str();
    let url = Json::from_serialize(record.url());
    let is_encrypted = record.dir == Dir::Up && was_request_encrypted(record);
    format!(r#""direction":"{direction}","url":{url},"encrypted":{is_encrypted},"body":{body}"#)
}

/// Whether a request was encrypted on the wire. An imported one goes by its row or, failing that, by its endpoint.
fn was_request_encrypted(request: &Record) -> bool {
    if request.transport != Transport::Decoded {
        return api::is_encrypted(request);
    }
    if let Ok(row) = Json::parse(request.raw.clone())
        && let Some(flag) = row.node().get("encrypted")
    {
        return flag.text() == "true";
    }
    !api::is_portal(&request.name)
}

/// Returns the members of a battle message's row that follow its time, as JSON text. An emit loses its envelope.
fn battle_fields(record: &Record) -> String {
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
    let payload = editor.finish().unwrap_or_else(|| body.into());
    format!(r#""direction":"send","uri":{},"body":{payload}"#, Json::from_serialize(&record.name))
}
