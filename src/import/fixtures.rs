//! Reads shadowtap's own fixtures: the files that a manifest lists, with their messages back in one order.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs,
    io::{self, Read},
    iter::Peekable,
    mem,
    path::Path,
    rc::Rc,
    vec,
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use serde::Deserialize;

use super::{
    ImportObserver,
    input_file::InputFile,
    ndjson::{self, ExportedRecord},
    traffic_event_feed::{Feed, FeedItem, FeedState},
};
use crate::{
    decode::{Games, Interpreter},
    export::fixtures::{FORMAT, MANIFEST, ManifestEntry, VERSION, is_fixture_path},
    files,
    model::{ConnectionId, Layer, Note, Protocol, Record, RecordId, Transport},
    wire::Event,
};

const NO_SCHEMA_WARNING: &str =
    "its protobuf has field names, and no --proto was given. The wire bytes are used, so edits to a body are not";

/// Opens a fixture file by its path from the manifest's folder.
type FixtureOpener = Box<dyn Fn(&str) -> Result<InputFile>>;

/// The feed of one folder of fixtures. A file is loaded only when its first message is due.
pub(super) struct FixturesFeed {
    manifest: InputFile,
    open_fixture: FixtureOpener,
    /// The files that are not loaded yet, in order of their first ids.
    unloaded: Peekable<vec::IntoIter<ManifestEntry>>,
    /// The loaded records by id, and then by the order of loading, in case an edit has given two the same id.
    loaded: BTreeMap<(RecordId, u64), Record>,
    loaded_count: u64,
    games: Games,
    interpreter: Interpreter,
    has_warned_of_schema: bool,
    /// The TCP connections whose wire bytes are no longer one cipher stream, because a frame's body has won.
    broken_streams: HashSet<ConnectionId>,
    /// The TCP connections that were recorded read by read, and that a profile cuts into frames now.
    recut_streams: HashSet<ConnectionId>,
}

/// The messages of a fixture file, which is an exchange or a script.
#[derive(Deserialize)]
struct FixtureFile {
    request: Option<ExportedRecord>,
    response: Option<ExportedRecord>,
    #[serde(default)]
    steps: Vec<ExportedRecord>,
}

/// The manifest's version, which is read first because a newer manifest may have another shape.
#[derive(Deserialize)]
struct ManifestVersion {
    version: u64,
}

#[derive(Deserialize)]
struct ManifestFiles {
    files: Vec<ManifestEntry>,
}

impl FixturesFeed {
    /// Opens the fixtures in `folder`, or returns `None` if it has no manifest.
    pub(super) fn from_folder(folder: &Path, observer: &Rc<dyn ImportObserver>, games: &Games) -> Result<Option<Self>> {
        let manifest_path = folder.join(MANIFEST);
        if !is_manifest_at(&manifest_path, observer) {
            if has_fixture_files(folder) {
                observer.report_damage(&format!("{} is missing or broken", manifest_path.display()));
            }
            return Ok(None);
        }
        let manifest = InputFile::open(&manifest_path, observer)?;
        let folder = folder.to_owned();
        let observer = observer.clone();
        let open_fixture = move |path: &str| InputFile::open(&folder.join(path), &observer);
        Self::new(manifest, Box::new(open_fixture), games).map(Some)
    }

    /// Removes one folder of fixtures from an archive's `members` and opens it. Returns `None` if there is no other.
    pub(super) fn take_from_archive(members: &mut Vec<InputFile>, games: &Games) -> Result<Option<Self>> {
        let Some(position) = members.iter().position(is_manifest) else { return Ok(None) };
        let manifest = members.remove(position);
        let folder = manifest.name.strip_suffix(MANIFEST).unwrap_or_default();

        let mut fixtures = HashMap::new();
        for member in members.extract_if(.., |member| member.name.strip_prefix(folder).is_some_and(is_fixture_path)) {
            fixtures.insert(member.name[folder.len()..].to_owned(), member);
        }
        let open_fixture = move |path: &str| fixtures.get(path).cloned().context("it is not in the archive");
        Self::new(manifest, Box::new(open_fixture), games).map(Some)
    }

    fn new(manifest: InputFile, open_fixture: FixtureOpener, games: &Games) -> Result<Self> {
        let text = read_text(&manifest)?;
        let is_broken = || format!("{} is broken", manifest.name);
        let ManifestVersion { version } = serde_json::from_str(&text).with_context(is_broken)?;
        ensure!(
            version <= VERSION,
            "these fixtures have format version {version}, and this shadowtap reads up to {VERSION}: \
             upgrade to a newer shadowtap"
        );
        let ManifestFiles { mut files } = serde_json::from_str(&text).with_context(is_broken)?;
        files.sort_by_key(|entry| entry.first);

        Ok(Self {
            manifest,
            open_fixture,
            unloaded: files.into_iter().peekable(),
            loaded: BTreeMap::new(),
            loaded_count: 0,
            games: games.clone(),
            interpreter: Interpreter::new(games.clone()),
            has_warned_of_schema: false,
            broken_streams: HashSet::new(),
            recut_streams: HashSet::new(),
        })
    }

    /// Adds the messages of one fixture file to `loaded`. A broken message is reported and skipped.
    fn load_file(&mut self, path: &str) -> Result<()> {
        let is_within_folder = path.split('/').all(|part| !matches!(part, "" | "..") && !part.contains(['\\', ':']));
        ensure!(is_within_folder, "it is outside the folder");
        let input = (self.open_fixture)(path)?;
        let FixtureFile { request, response, steps } = serde_json::from_str(&read_text(&input)?)?;
        ensure!(request.is_some() || response.is_some() || !steps.is_empty(), "it holds no message");

        for (index, message) in [request, response].into_iter().flatten().chain(steps).enumerate() {
            self.loaded_count += 1;
            match to_record_with_wire_bytes(message) {
                Ok(record) => {
                    self.loaded.insert((record.id, self.loaded_count), record);
                }
                Err(why) => input.report_left_out(format_args!("message {}", index + 1), why),
            }
        }
        Ok(())
    }

    /// Whether a TCP record was stored without its frames' format, which `--profile` gives now.
    fn needs_cutting(&self, record: &Record) -> bool {
        let mut formats = self.games.iter().filter(|game| game.is_chosen()).filter_map(|game| game.codec().framing());
        let format = formats.find(|format| format.claims(&record.host, record.dir, &record.raw) == Some(true));
        format.is_some_and(|format| {
            let is_read = record.undecoded.is_some() && !format.boundaries[record.dir].is_one_frame(&record.raw);
            record.protocol == Protocol::TCP || (is_read && record.has_whole_payload())
        })
    }

    /// Makes a record's wire bytes agree with its body. If they differ the body wins, since people read and edit that.
    fn reconcile_body_and_wire(&mut self, mut record: Record) -> Record {
        if record.transport == Transport::Tcp && self.broken_streams.contains(&record.conn) {
            return without_wire_bytes(record);
        }
        let mut decoded = record.clone();
        self.interpreter.interpret(&mut decoded);
        let wire_body = decoded.body_json();
        let stated_body = record.body_json();

        // A TCP frame may need a key of its connection, which is not at hand. So nothing says that its body is wrong.
        let lacks_connection_key =
            record.transport == Transport::Tcp && decoded.undecoded.is_some() && decoded.plain_frame.is_none();
        if record.undecoded.is_some() || lacks_connection_key {
            return record;
        }
        if wire_body == stated_body || wire_body.value() == stated_body.value() {
            return record;
        }

        if record.transport == Transport::Tcp && self.games.has_stream_cipher(&record) {
            self.broken_streams.insert(record.conn);
            return without_wire_bytes(record);
        }

        let is_wire_decodable = decoded.protocol == record.protocol && decoded.undecoded.is_none();
        if is_wire_decodable {
            if self.games.rewrite(&mut decoded, &stated_body).is_ok() {
                return decoded;
            }
            if decoded.layers.contains(&Layer::Protobuf) && self.games.schema().is_empty() {
                if !mem::replace(&mut self.has_warned_of_schema, true) {
                    self.manifest.warn(NO_SCHEMA_WARNING);
                }
                return decoded;
            }
        } else if record.key.is_none() && self.games.of(&record).is_some_and(|game| !game.is_dormant()) {
            record.notes.push(Note::Locked);
        }
        without_wire_bytes(record)
    }
}

fn without_wire_bytes(record: Record) -> Record {
    Record { transport: Transport::Decoded, raw: Bytes::new(), ..record }
}

impl Feed for FixturesFeed {
    fn read_next(&mut self, items: &mut Vec<FeedItem>) -> Result<FeedState> {
        loop {
            let next_id = self.loaded.first_key_value().map_or(RecordId::MAX, |((id, _), _)| *id);
            let Some(entry) = self.unloaded.next_if(|entry| entry.first <= next_id) else { break };
            if let Err(why) = self.load_file(&entry.path) {
                self.manifest.report_left_out(&entry.path, format_args!("{why:#}"));
            }
        }
        let Some((_, record)) = self.loaded.pop_first() else { return Ok(FeedState::Ended) };
        let is_tcp = record.transport == Transport::Tcp;
        if is_tcp && self.needs_cutting(&record) && self.recut_streams.insert(record.conn) {
            items.push(FeedItem::open(record.time, record.conn, record.host.clone()));
        }
        if is_tcp && self.recut_streams.contains(&record.conn) {
            items.push(FeedItem::event(record.time, record.conn, record.dir, Event::Raw(record.raw)));
        } else {
            items.push(self.reconcile_body_and_wire(record).into());
        }
        Ok(FeedState::MayHaveMore)
    }
}

/// Converts a fixture's message to a record, with its wire bytes unless the export made those up.
fn to_record_with_wire_bytes(mut message: ExportedRecord) -> Result<Record, String> {
    let wire = message.wire.take();
    let (mut record, framing) = ndjson::to_record(message)?;
    if let Some(wire) = wire
        && !wire.made_up
    {
        wire.restore(&mut record, framing).ok_or("its wire bytes are broken")?;
    }
    Ok(record)
}

/// Whether the file at `path` is the manifest of a folder of fixtures.
pub(super) fn is_manifest_at(path: &Path, observer: &Rc<dyn ImportObserver>) -> bool {
    path.is_file() && InputFile::open(path, observer).is_ok_and(|input| is_manifest(&input))
}

fn is_manifest(input: &InputFile) -> bool {
    if input.name.rsplit(['/', '\\']).next() != Some(MANIFEST) {
        return false;
    }
    let Ok(start) = input.read_start() else { return false };
    let mut text = Vec::new();
    files::text_reader(&start[..]).read_to_end(&mut text).is_ok() && String::from_utf8_lossy(&text).contains(FORMAT)
}

/// Whether a folder holds files that are named like those of a fixtures export.
fn has_fixture_files(folder: &Path) -> bool {
    let Ok(subfolders) = fs::read_dir(folder) else { return false };
    for subfolder in subfolders.flatten() {
        let Ok(files) = fs::read_dir(subfolder.path()) else { continue };
        for file in files.flatten() {
            if is_fixture_path(&format!("{}/{}", subfolder.file_name().display(), file.file_name().display())) {
                return true;
            }
        }
    }
    false
}

fn read_text(input: &InputFile) -> Result<String> {
    Ok(io::read_to_string(files::text_reader(input.reader()?))?)
}
