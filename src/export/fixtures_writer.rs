//! Writes a fixtures folder: a file for each HTTP exchange, a script for each battle or other connection, and a manifest.

use std::io::{self, Write};

use foldhash::HashMap;

use super::{
    fixture_wire_bytes::WireForm,
    fixtures::{
        BATTLES_FOLDER, CONNECTIONS_FOLDER, EXCHANGES_FOLDER, FILE_NUMBER_DIGITS, FORMAT, MANIFEST, ManifestEntry,
        VERSION,
    },
    folder_writer::FolderWriter,
    format_writer_trait::{ExportRecord, FormatWriter, WriteOutcome},
    large_payload::chunked_writer,
    request_response_pairing::{Exchange, PendingRequests, is_http_message},
};
use crate::{
    decode::Games,
    files,
    model::{ConnectionId, Json, JsonRef, Record, RecordId, RecordJson},
};

/// A script that is longer than this continues in another file, so that any file can be parsed whole.
const MAX_SCRIPT_BYTES: usize = 8 << 20;

/// What ends the manifest and a script, which are both an object whose last member is a list.
const END_OF_LIST_AND_FILE: &str = "\n  ]\n}\n";

/// What all the messages of one script belong to.
#[derive(Clone, PartialEq, Eq, Hash)]
enum ScriptSubject {
    Battle(String),
    Connection(ConnectionId),
}

/// A script that more messages may still be added to.
struct ScriptFile {
    path: String,
    length: usize,
}

pub(super) struct FixturesWriter {
    folder: FolderWriter,
    games: Games,
    /// How many files the manifest lists so far.
    file_count: u64,
    pending_requests: PendingRequests,
    /// The path of the file for each request that waits for its response.
    exchange_paths: HashMap<RecordId, String>,
    scripts: HashMap<ScriptSubject, ScriptFile>,
    /// The battle that each connection named last.
    latest_battles: HashMap<ConnectionId, String>,
}

impl FixturesWriter {
    pub(super) fn new(mut folder: FolderWriter, games: Games, is_scrubbed: bool) -> io::Result<Self> {
        let head = format!("  \"format\": \"{FORMAT}\",\n  \"version\": {VERSION},\n  \"scrubbed\": {is_scrubbed}");
        folder.append(MANIFEST, format!("{{\n{head},\n  \"files\": ["))?;
        Ok(Self {
            folder,
            games,
            file_count: 0,
            pending_requests: PendingRequests::default(),
            exchange_paths: HashMap::default(),
            scripts: HashMap::default(),
            latest_battles: HashMap::default(),
        })
    }

    /// Lists a new file in the manifest, and returns its path. `first` is the id of its first message.
    fn add_to_manifest(&mut self, subfolder: &str, name: &str, first: RecordId) -> io::Result<String> {
        let separator = if self.file_count == 0 { "" } else { "," };
        self.file_count += 1;
        let entry = ManifestEntry {
            path: format!("{subfolder}/{:0FILE_NUMBER_DIGITS$}-{}.json", self.file_count, files::slug(name)),
            kind: subfolder.trim_end_matches('s').into(),
            name: name.into(),
            first,
        };
        self.folder.append(MANIFEST, format!("{separator}\n    {}", Json::from_serialize(&entry)))?;
        Ok(entry.path)
    }

    /// Appends a message to a file, indented `depth` levels. Returns how many bytes it wrote.
    fn write_message(&mut self, path: &str, message: ExportRecord, depth: usize) -> io::Result<usize> {
        let json = message_json(message.record, &self.games)?;
        let mut length = 0;
        let mut out = chunked_writer(|bytes| {
            length += bytes.len();
            self.folder.append(path, bytes)
        });
        if let Some(large_payload) = message.large_payload
            && let Some(empty_string) = empty_payload(json.node())
        {
            json.write_pretty_replacing(depth, &mut out, empty_string, |out| {
                out.write_all(b"\"")?;
                large_payload.write_base64(out)?;
                out.write_all(b"\"")
            })?;
        } else {
            json.write_pretty(depth, &mut out)?;
        }
        out.flush()?;
        drop(out);
        Ok(length)
    }

    fn write_exchange(&mut self, Exchange { request, response }: Exchange) -> io::Result<()> {
        let Some(ExportRecord { record: first, .. }) = request.as_ref().or(response.as_ref()) else { return Ok(()) };
        let path = match self.exchange_paths.remove(&first.id) {
            Some(path) => path,
            None => self.add_to_manifest(EXCHANGES_FOLDER, &first.name, first.id)?,
        };

        self.folder.append(&path, format!("{{\n  \"name\": {}", Json::from_serialize(&first.name)))?;
        for (key, message) in [("request", request), ("response", response)] {
            self.folder.append(&path, format!(",\n  \"{key}\": "))?;
            if let Some(message) = message {
                self.write_message(&path, message, 1)?;
            } else {
                self.folder.append(&path, "null")?;
            }
        }
        self.folder.append(&path, "\n}\n")
    }

    /// Appends a message that is not HTTP to the script of its battle or its connection.
    fn write_script_step(&mut self, step: ExportRecord) -> io::Result<()> {
        let record = &step.record;
        if let Some(battle) = &record.battle {
            self.latest_battles.insert(record.conn, battle.clone());
        }
        let battle = self.latest_battles.get(&record.conn).or(step.first_battle.as_ref()).cloned();
        let subject = battle.clone().map_or(ScriptSubject::Connection(record.conn), ScriptSubject::Battle);

        let mut script = match self.scripts.remove(&subject) {
            Some(mut script) if script.length < MAX_SCRIPT_BYTES => {
                self.append_to_script(&mut script, ",\n    ")?;
                script
            }
            Some(full) => {
                self.folder.append(&full.path, END_OF_LIST_AND_FILE)?;
                self.start_script(battle.as_deref(), record)?
            }
            None => self.start_script(battle.as_deref(), record)?,
        };
        script.length += self.write_message(&script.path, step, 2)?;
        self.scripts.insert(subject, script);
        Ok(())
    }

    /// Creates a script's file, and writes all that comes before its `first` message.
    fn start_script(&mut self, battle: Option<&str>, first: &Record) -> io::Result<ScriptFile> {
        let path = match battle {
            Some(battle) => self.add_to_manifest(BATTLES_FOLDER, battle, first.id)?,
            None => self.add_to_manifest(CONNECTIONS_FOLDER, first.protocol.as_str(), first.id)?,
        };
        let mut script = ScriptFile { path, length: 0 };
        let head = format!("{{\n  \"battle\": {},\n  \"steps\": [\n    ", Json::from_serialize(&battle));
        self.append_to_script(&mut script, &head)?;
        Ok(script)
    }

    fn append_to_script(&mut self, script: &mut ScriptFile, text: &str) -> io::Result<()> {
        script.length += text.len();
        self.folder.append(&script.path, text)
    }
}

impl FormatWriter for FixturesWriter {
    fn write(&mut self, exported: ExportRecord) -> io::Result<WriteOutcome> {
        let record = &exported.record;
        if !is_http_message(record) {
            self.write_script_step(exported)?;
            return Ok(WriteOutcome::Written);
        }

        // The file is listed now, since the manifest is in the order of first messages.
        if record.expects_answer() {
            let path = self.add_to_manifest(EXCHANGES_FOLDER, &record.name, record.id)?;
            self.exchange_paths.insert(record.id, path);
        }
        if let Some(exchange) = self.pending_requests.add(exported) {
            self.write_exchange(exchange)?;
        }
        Ok(WriteOutcome::Written)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        for exchange in self.pending_requests.take_unanswered() {
            self.write_exchange(exchange)?;
        }
        for script in self.scripts.values() {
            self.folder.append(&script.path, END_OF_LIST_AND_FILE)?;
        }
        self.folder.append(MANIFEST, END_OF_LIST_AND_FILE)?;
        self.folder.flush()
    }
}

/// Returns a record as a fixture's message, with its `wire`. It takes the record so as to free its memory early.
fn message_json(record: Record, games: &Games) -> io::Result<Json> {
    let base64_bytes = record.raw.len() * 3 / 2;
    let mut text = Vec::with_capacity(1024 + record.node().text().len() + base64_bytes);
    let mut object = RecordJson::new(&record);
    object.wire = Some(WireForm::from_record(&record, games));
    object.write(&mut text)?;
    Ok(Json::from_compact_unchecked(String::from_utf8(text).expect("JSON is UTF-8")))
}

/// Finds the empty base64 string in a message's `wire` that stands where its large payload belongs.
fn empty_payload(message: JsonRef<'_>) -> Option<JsonRef<'_>> {
    let wire = message.get("wire")?;
    let payload = match wire.get("frames") {
        Some(frames) => frames.items().last()?.entries().next().map(|(_opcode, payload)| payload),
        None => wire.get("base64"),
    };
    payload.filter(|payload| payload.text() == "\"\"")
}
