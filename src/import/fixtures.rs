//! shadowtap's own fixtures: the files that a manifest lists, with their messages back in one order.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    io::{self, Read},
    iter::Peekable,
    path::Path,
    rc::Rc,
    vec,
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use serde::Deserialize;

use super::{
    ImportObserver,
    feed::{Feed, Item},
    input::Input,
    ndjson::{self, ExportedRecord},
};
use crate::{
    decode::{Games, Interpreter},
    export::fixtures::{FORMAT, MANIFEST, ManifestEntry, VERSION, is_fixture_path},
    files,
    model::{Note, Record, RecordId, Transport},
};

/// Finds a file by its path from the manifest's folder.
type Find = Box<dyn Fn(&str) -> Result<Input>>;

pub(super) struct Fixtures {
    manifest: Input,
    find: Find,
    unread: Peekable<vec::IntoIter<ManifestEntry>>,
    /// By id, and then by arrival, should an edit have given two the same id.
    ahead: BTreeMap<(RecordId, u64), Record>,
    arrivals: u64,
    games: Games,
    interpreter: Interpreter,
}

/// An exchange or a script.
#[derive(Deserialize)]
struct File {
    request: Option<ExportedRecord>,
    response: Option<ExportedRecord>,
    #[serde(default)]
    steps: Vec<ExportedRecord>,
}

fn text(input: &Input) -> Result<String> {
    Ok(io::read_to_string(files::text_reader(input.read()?))?)
}

fn is_manifest(input: &Input) -> bool {
    let says_so = |start: Vec<u8>| {
        let mut text = Vec::new();
        files::text_reader(&start[..]).read_to_end(&mut text).is_ok() && String::from_utf8_lossy(&text).contains(FORMAT)
    };
    input.name.rsplit(['/', '\\']).next() == Some(MANIFEST) && input.start().is_ok_and(says_so)
}

pub(super) fn is_manifest_at(path: &Path, watcher: &Rc<dyn ImportObserver>) -> bool {
    path.is_file() && Input::new(path, watcher).is_ok_and(|input| is_manifest(&input))
}

/// Whether a folder holds files that are named as those of an export are.
fn has_fixture_files(folder: &Path) -> bool {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    entries(folder).any(|subfolder| {
        entries(&subfolder.path())
            .any(|file| is_fixture_path(&format!("{}/{}", subfolder.file_name().display(), file.file_name().display())))
    })
}

impl Fixtures {
    pub(super) fn in_folder(folder: &Path, watcher: &Rc<dyn ImportObserver>, games: &Games) -> Result<Option<Self>> {
        let (manifest, folder, watcher) = (folder.join(MANIFEST), folder.to_owned(), watcher.clone());
        if !is_manifest_at(&manifest, &watcher) {
            if has_fixture_files(&folder) {
                watcher.report_damage(&format!("{} is missing or broken", manifest.display()));
            }
            return Ok(None);
        }
        let manifest = Input::new(&manifest, &watcher)?;
        Self::new(manifest, Box::new(move |path| Input::new(&folder.join(path), &watcher)), games).map(Some)
    }

    /// Takes one folder of fixtures out of an archive's members.
    pub(super) fn take_from(members: &mut Vec<Input>, games: &Games) -> Result<Option<Self>> {
        let Some(position) = members.iter().position(is_manifest) else { return Ok(None) };
        let manifest = members.remove(position);
        let folder = manifest.name.strip_suffix(MANIFEST).unwrap_or_default();
        let own = members.extract_if(.., |member| member.name.strip_prefix(folder).is_some_and(is_fixture_path));
        let own: HashMap<String, Input> = own.map(|member| (member.name[folder.len()..].into(), member)).collect();
        let find = move |path: &str| own.get(path).cloned().context("it is not in the archive");
        Self::new(manifest, Box::new(find), games).map(Some)
    }

    fn new(manifest: Input, find: Find, games: &Games) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            version: u64,
        }
        #[derive(Deserialize)]
        struct Contents {
            files: Vec<ManifestEntry>,
        }
        let (text, broken) = (text(&manifest)?, || format!("{} is broken", manifest.name));
        let Version { version } = serde_json::from_str(&text).with_context(broken)?;
        ensure!(
            version <= VERSION,
            "these fixtures have format version {version}, and this shadowtap reads up to {VERSION}: upgrade to a newer shadowtap"
        );
        let Contents { mut files } = serde_json::from_str(&text).with_context(broken)?;
        files.sort_by_key(|listed| listed.first);
        let (unread, interpreter) = (files.into_iter().peekable(), Interpreter::new(games.clone()));
        Ok(Self { manifest, find, unread, ahead: BTreeMap::new(), arrivals: 0, games: games.clone(), interpreter })
    }

    fn load(&mut self, path: &str) -> Result<()> {
        let is_within = path.split('/').all(|part| !matches!(part, "" | "..") && !part.contains(['\\', ':']));
        ensure!(is_within, "it is outside the folder");
        let input = (self.find)(path)?;
        let File { request, response, steps } = serde_json::from_str(&text(&input)?)?;
        ensure!(request.is_some() || response.is_some() || !steps.is_empty(), "it holds no message");
        for (number, shown) in request.into_iter().chain(response).chain(steps).enumerate() {
            self.arrivals += 1;
            match restore(shown) {
                Ok(record) => drop(self.ahead.insert((record.id, self.arrivals), record)),
                Err(why) => input.left_out(format_args!("message {}", number + 1), why),
            }
        }
        Ok(())
    }

    /// Where the wire bytes do not say what the body does, the body counts: it is what people read and edit.
    fn reconcile(&mut self, mut record: Record) -> Record {
        let mut decoded = record.clone();
        self.interpreter.interpret(&mut decoded);
        let (theirs, ours) = (decoded.body_json(), record.body_json());
        // A frame may open only under a key of its connection, which is not at hand. Nothing says that it is wrong.
        let is_sealed = record.transport == Transport::Tcp && decoded.undecoded.is_some();
        if record.undecoded.is_some() || is_sealed || theirs == ours || theirs.value() == ours.value() {
            return record;
        }
        let is_understood = decoded.protocol == record.protocol && decoded.undecoded.is_none();
        if !is_understood && record.key.is_none() && self.games.of(&record).is_some_and(|game| !game.is_dormant()) {
            record.notes.push(Note::Locked);
        }
        match is_understood && self.games.rewrite(&mut decoded, &ours).is_ok() {
            true => decoded,
            false => Record { transport: Transport::Decoded, raw: Bytes::new(), ..record },
        }
    }
}

fn restore(mut shown: ExportedRecord) -> Result<Record, String> {
    let wire = shown.wire.take().filter(|wire| !wire.made_up);
    let (mut record, packet) = ndjson::to_record(shown)?;
    let Some(wire) = wire else { return Ok(record) };
    wire.restore(&mut record, packet).ok_or("its wire bytes are broken")?;
    Ok(record)
}

impl Feed for Fixtures {
    fn read(&mut self, out: &mut Vec<Item>) -> Result<bool> {
        loop {
            let next = self.ahead.first_key_value().map_or(RecordId::MAX, |((id, _), _)| *id);
            let Some(listed) = self.unread.next_if(|listed| listed.first <= next) else { break };
            if let Err(why) = self.load(&listed.path) {
                self.manifest.left_out(&listed.path, format_args!("{why:#}"));
            }
        }
        let Some((_, record)) = self.ahead.pop_first() else { return Ok(false) };
        out.push(self.reconcile(record).into());
        Ok(true)
    }
}
