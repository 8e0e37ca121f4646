//! Exports API responses as OpenVerse's `stubs/*.json`. That server edits them as text, so their spelling matters.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    export::{FileChunk, FileFormat, GameFormatWriter},
    games::shadowverse::API,
    model::{Json, JsonType, Kind, Record},
};

/// Each endpoint that has a stub, and the stub's file.
const STUBS: [(&str, &str); 4] = [
    ("check/game_start", "game_start.json"),
    ("load/index", "load_index.json"),
    ("mypage/index", "mypage_index.json"),
    ("mypage/refresh", "mypage_refresh.json"),
];

pub(super) const FORMAT: FileFormat = FileFormat {
    name: "openverse-stubs",
    about: "A folder of OpenVerse's stubs, from the last good answer to each of its four calls",
    owns: Some(|path| STUBS.iter().any(|(_, file)| *file == path)),
    new_writer: |_| Box::new(StubsWriter::default()),
};

/// Keeps the `data` of the latest successful response for each stub's file.
#[derive(Default)]
struct StubsWriter(BTreeMap<&'static str, Json>);

impl GameFormatWriter for StubsWriter {
    fn write(&mut self, record: &Record, _out: &mut Vec<FileChunk>) -> bool {
        if record.protocol != API || record.kind != Kind::Response || record.failure.is_some() {
            return false;
        }
        let Some((_, file)) = STUBS.iter().find(|(endpoint, _)| *endpoint == record.name) else { return false };
        let data = match record.node().get("data") {
            Some(data) if data.json_type() == JsonType::Object => data.into(),
            // The official server's way to write an empty object.
            Some(data) if data.text() == "[]" => Json::from_serialize(&json!({})),
            _ => return false,
        };
        self.0.insert(file, data);
        true
    }

    fn finish(&mut self, out: &mut Vec<FileChunk>) {
        for (&file, data) in &self.0 {
            out.push(FileChunk { file: file.into(), text: render_stub(file, data.value()) });
        }
    }
}

/// Returns the text of a stub: a response's `data`, made ready for the parts that OpenVerse fills in or appends.
fn render_stub(file: &str, mut data: Value) -> String {
    if let Some(name) = data.pointer_mut("/user_info/name") {
        *name = "__OPENVERSE_NAME__".into();
    }

    let filled_in = [
        ("user_sleeve_list", json!([])),
        ("user_leader_skin_list", json!([])),
        ("unlimited_restricted_base_card_id_list", json!({})),
    ];
    for (key, empty) in filled_in {
        if file == "load_index.json" || data.get(key).is_some() {
            data[key] = empty;
        }
    }

    if let Some(members) = data.as_object_mut() {
        members.retain(|key, _| !is_appended_by_server(key));
    }
    Json::from_serialize(&data).pretty() + "\n"
}

fn is_appended_by_server(key: &str) -> bool {
    matches!(key, "card_master_hash" | "user_card_list" | "open_battle_field_id_list") || key.starts_with("user_deck_")
}
