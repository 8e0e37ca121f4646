//! A folder of JSON files for tests. `docs/fixtures.md` specifies it, and `import` reads it back.

use std::io::{self, Write};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{
    WireForm,
    large_payload::appending,
    staging::FolderWriter,
    writers::{Exchange, ExportRecord, FormatWriter, PendingRequests},
};
use crate::{
    decode::Games,
    files,
    model::{ConnectionId, Json, JsonRef, RecordId, RecordJson},
};

pub const MANIFEST: &str = "manifest.json";

/// The manifest's `format`.
pub const FORMAT: &str = "shadowtap-fixtures";

/// It rises only when an older reader would misread the files. New keys may come without it.
pub const VERSION: u64 = 1;

/// A longer script goes on in another file, so that any file can be parsed whole.
const MAX_SCRIPT_BYTES: usize = 8 << 20;

const EXCHANGES: &str = "exchanges";
const BATTLES: &str = "battles";
const CONNECTIONS: &str = "connections";

/// Whether an export could have written a file of that relative path.
pub fn is_fixture_path(path: &str) -> bool {
    let is_numbered =
        |file: &str| file.split_once('-').is_some_and(|(number, _)| number.len() >= 4 && number.parse::<u64>().is_ok());
    let is_listed = |(folder, file)| [EXCHANGES, BATTLES, CONNECTIONS].contains(&folder) && is_numbered(file);
    path == MANIFEST || (path.ends_with(".json") && path.split_once('/').is_some_and(is_listed))
}

/// A line of the manifest.
#[derive(Serialize, Deserialize)]
pub struct ManifestEntry {
    pub path: String,
    #[serde(default)]
    pub kind: String,
    #[serde(default)]
    pub name: String,
    /// The id of its first message.
    pub first: RecordId,
}

/// What the messages of one script share.
#[derive(Clone, PartialEq, Eq, Hash)]
enum ScriptSubject {
    Battle(String),
    Connection(ConnectionId),
}

struct ScriptFile {
    path: String,
    length: usize,
}

pub(super) struct FixturesWriter {
    folder: FolderWriter,
    games: Games,
    files: u64,
    exchanges: PendingRequests,
    /// The file of each request that waits for its response.
    paths: HashMap<RecordId, String>,
    scripts: HashMap<ScriptSubject, ScriptFile>,
    /// The battle that each connection named last.
    battles: HashMap<ConnectionId, String>,
}

impl FixturesWriter {
    pub(super) fn new(mut folder: FolderWriter, games: Games, is_scrubbed: bool) -> io::Result<Self> {
        let head = format!("  \"format\": \"{FORMAT}\",\n  \"version\": {VERSION},\n  \"scrubbed\": {is_scrubbed}");
        folder.append(MANIFEST, format!("{{\n{head},\n  \"files\": ["))?;
        let (exchanges, paths, scripts, battles) = Default::default();
        Ok(Self { folder, games, files: 0, exchanges, paths, scripts, battles })
    }

    /// Adds a file to the manifest, and gives its path.
    fn list(&mut self, folder: &str, name: &str, first: RecordId) -> io::Result<String> {
        self.files += 1;
        let (path, kind) =
            (format!("{folder}/{:04}-{}.json", self.files, files::slug(name)), folder.trim_end_matches('s').into());
        let listed = ManifestEntry { path, kind, name: name.into(), first };
        self.folder.append(
            MANIFEST,
            format!("{}\n    {}", if self.files == 1 { "" } else { "," }, Json::from_serialize(&listed)),
        )?;
        Ok(listed.path)
    }

    /// Indented, to stand that many levels deep. Gives its length.
    fn message(&mut self, path: &str, message: Option<ExportRecord>, depth: usize) -> io::Result<usize> {
        let Some(ExportRecord { record, large, .. }) = message else {
            return self.folder.append(path, "null").map(|()| 0);
        };
        let mut text = Vec::with_capacity(1024 + record.node().text().len() + record.raw.len() * 3 / 2);
        let mut object = RecordJson::new(&record);
        object.wire = Some(WireForm::of(&record, &self.games));
        object.write(&mut text)?;
        drop(object);
        drop(record);
        let text = String::from_utf8(text).expect("JSON is UTF-8");
        let json = Json::from_compact_unchecked(text);

        let mut length = 0;
        let mut out = appending(|bytes| {
            length += bytes.len();
            self.folder.append(path, bytes)
        });
        if let Some(large) = large
            && let Some(placeholder) = empty_payload(json.node())
        {
            json.write_pretty_replacing(depth, &mut out, placeholder, |out| {
                out.write_all(b"\"")?;
                large.write_base64(out)?;
                out.write_all(b"\"")
            })?;
        } else {
            json.write_pretty(depth, &mut out)?;
        }
        out.flush()?;
        drop(out);
        Ok(length)
    }

    fn exchange(&mut self, Exchange { request, response }: Exchange) -> io::Result<()> {
        let Some(ExportRecord { record: first, .. }) = request.as_ref().or(response.as_ref()) else { return Ok(()) };
        let path = self.paths.remove(&first.id).map_or_else(|| self.list(EXCHANGES, &first.name, first.id), Ok)?;
        self.folder.append(&path, format!("{{\n  \"name\": {}", Json::from_serialize(&first.name)))?;
        for (key, half) in [("request", request), ("response", response)] {
            self.folder.append(&path, format!(",\n  \"{key}\": "))?;
            self.message(&path, half, 1)?;
        }
        self.folder.append(&path, "\n}\n")
    }

    fn step(&mut self, step: ExportRecord) -> io::Result<()> {
        let record = &step.record;
        self.battles.extend(record.battle.clone().map(|battle| (record.conn, battle)));
        let battle = self.battles.get(&record.conn).cloned().or_else(|| step.first_battle.clone());
        let subject = battle.clone().map_or(ScriptSubject::Connection(record.conn), ScriptSubject::Battle);
        let (mut script, before) = match self.scripts.remove(&subject) {
            Some(script) if script.length < MAX_SCRIPT_BYTES => (script, ",".to_owned()),
            full => {
                full.map_or(Ok(()), |full| self.close(&full))?;
                let path = match &battle {
                    Some(battle) => self.list(BATTLES, battle, record.id)?,
                    None => self.list(CONNECTIONS, record.protocol.as_str(), record.id)?,
                };
                (
                    ScriptFile { path, length: 0 },
                    format!("{{\n  \"battle\": {},\n  \"steps\": [", Json::from_serialize(&battle)),
                )
            }
        };
        let before = before + "\n    ";
        self.folder.append(&script.path, &before)?;
        script.length += before.len() + self.message(&script.path, Some(step), 2)?;
        self.scripts.insert(subject, script);
        Ok(())
    }

    fn close(&mut self, script: &ScriptFile) -> io::Result<()> {
        self.folder.append(&script.path, "\n  ]\n}\n")
    }
}

impl FormatWriter for FixturesWriter {
    fn write(&mut self, outgoing: ExportRecord) -> io::Result<bool> {
        let record = &outgoing.record;
        if !PendingRequests::is_http_message(record) {
            return self.step(outgoing).map(|()| true);
        }
        // Listed now, since the manifest is in the order of first messages.
        if record.expects_answer() {
            let path = self.list(EXCHANGES, &record.name, record.id)?;
            self.paths.insert(record.id, path);
        }
        self.exchanges.add(outgoing).map_or(Ok(()), |whole| self.exchange(whole)).map(|()| true)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.exchanges.take_unanswered().try_for_each(|exchange| self.exchange(exchange))?;
        std::mem::take(&mut self.scripts).values().try_for_each(|script| self.close(script))?;
        self.folder.append(MANIFEST, "\n  ]\n}\n")?;
        self.folder.flush()
    }
}

/// The empty base64 string in a message's `wire` that stands where its large payload belongs.
fn empty_payload(message: JsonRef<'_>) -> Option<JsonRef<'_>> {
    let wire = message.get("wire")?;
    match wire.get("frames") {
        Some(frames) => frames.items().last()?.entries().next().map(|(_opcode, payload)| payload),
        None => wire.get("base64"),
    }
}
