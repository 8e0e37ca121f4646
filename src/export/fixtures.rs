//! A folder of JSON files for tests. `docs/fixtures.md` specifies it, and `import` reads it back.

use std::io;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{
    Wire,
    draft::Folder,
    writers::{Exchange, Exchanges, Outgoing, Writer},
};
use crate::{
    decode::Games,
    files,
    model::{Conn, Id, Json, Record},
};

pub const MANIFEST: &str = "manifest.json";

/// The manifest's `format`.
pub const FORMAT: &str = "shadowtap-fixtures";

/// It rises only when an older reader would misread the files. New keys may come without it.
pub const VERSION: u64 = 1;

/// A longer script goes on in another file, so that any file can be parsed whole.
const SCRIPT: usize = 8 << 20;

const EXCHANGES: &str = "exchanges";
const BATTLES: &str = "battles";
const CONNECTIONS: &str = "connections";

/// Whether an export could have written a file of that relative path.
pub fn owns(path: &str) -> bool {
    let is_numbered =
        |file: &str| file.split_once('-').is_some_and(|(number, _)| number.len() >= 4 && number.parse::<u64>().is_ok());
    let is_listed = |(folder, file)| [EXCHANGES, BATTLES, CONNECTIONS].contains(&folder) && is_numbered(file);
    path == MANIFEST || (path.ends_with(".json") && path.split_once('/').is_some_and(is_listed))
}

/// A line of the manifest.
#[derive(Serialize, Deserialize)]
pub struct Listed {
    pub path: String,
    #[serde(default)]
    pub kind: String,
    #[serde(default)]
    pub name: String,
    /// The id of its first message.
    pub first: Id,
}

/// What the messages of one script share.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Subject {
    Battle(String),
    Connection(Conn),
}

struct Script {
    path: String,
    length: usize,
}

pub(super) struct Fixtures {
    folder: Folder,
    games: Games,
    files: u64,
    exchanges: Exchanges,
    /// The file of each request that waits for its response.
    paths: HashMap<Id, String>,
    scripts: HashMap<Subject, Script>,
    /// The battle that each connection named last.
    battles: HashMap<Conn, String>,
}

impl Fixtures {
    pub(super) fn new(mut folder: Folder, games: Games, is_scrubbed: bool) -> io::Result<Self> {
        let head = format!("  \"format\": \"{FORMAT}\",\n  \"version\": {VERSION},\n  \"scrubbed\": {is_scrubbed}");
        folder.append(MANIFEST, &format!("{{\n{head},\n  \"files\": ["))?;
        let (exchanges, paths, scripts, battles) = Default::default();
        Ok(Self { folder, games, files: 0, exchanges, paths, scripts, battles })
    }

    /// Adds a file to the manifest, and gives its path.
    fn list(&mut self, folder: &str, name: &str, first: Id) -> io::Result<String> {
        self.files += 1;
        let (path, kind) =
            (format!("{folder}/{:04}-{}.json", self.files, files::slug(name)), folder.trim_end_matches('s').into());
        let listed = Listed { path, kind, name: name.into(), first };
        self.folder
            .append(MANIFEST, &format!("{}\n    {}", if self.files == 1 { "" } else { "," }, Json::of(&listed)))?;
        Ok(listed.path)
    }

    /// Indented, to stand that many levels deep.
    fn message(&self, record: Option<&Record>, depth: usize) -> String {
        let Some(record) = record else { return "null".into() };
        let (shown, wire) = (record.to_json(), Json::of(&Wire::of(record, &self.games)));
        let members = shown.as_str()[..shown.as_str().len() - 1].replacen(r#","session":"""#, "", 1);
        Json::trusted(format!(r#"{members},"wire":{wire}}}"#))
            .pretty()
            .replace('\n', &format!("\n{}", "  ".repeat(depth)))
    }

    fn exchange(&mut self, Exchange { request, response }: Exchange) -> io::Result<()> {
        let Some(first) = request.as_ref().or(response.as_ref()) else { return Ok(()) };
        let path = self.paths.remove(&first.id).map_or_else(|| self.list(EXCHANGES, &first.name, first.id), Ok)?;
        let (name, request, response) =
            (Json::of(&first.name), self.message(request.as_ref(), 1), self.message(response.as_ref(), 1));
        self.folder.append(
            &path,
            &format!("{{\n  \"name\": {name},\n  \"request\": {request},\n  \"response\": {response}\n}}\n"),
        )
    }

    fn step(&mut self, record: &Record, first_battle: Option<String>) -> io::Result<()> {
        self.battles.extend(record.battle.clone().map(|battle| (record.conn, battle)));
        let battle = self.battles.get(&record.conn).cloned().or(first_battle);
        let subject = battle.clone().map_or(Subject::Connection(record.conn), Subject::Battle);
        let (mut script, before) = match self.scripts.remove(&subject) {
            Some(script) if script.length < SCRIPT => (script, ",".into()),
            full => {
                full.map_or(Ok(()), |full| self.close(&full))?;
                let path = match &battle {
                    Some(battle) => self.list(BATTLES, battle, record.id)?,
                    None => self.list(CONNECTIONS, record.protocol.as_str(), record.id)?,
                };
                (Script { path, length: 0 }, format!("{{\n  \"battle\": {},\n  \"steps\": [", Json::of(&battle)))
            }
        };
        let text = format!("{before}\n    {}", self.message(Some(record), 2));
        script.length += text.len();
        self.folder.append(&script.path, &text)?;
        self.scripts.insert(subject, script);
        Ok(())
    }

    fn close(&mut self, script: &Script) -> io::Result<()> {
        self.folder.append(&script.path, "\n  ]\n}\n")
    }
}

impl Writer for Fixtures {
    fn write(&mut self, Outgoing { record, first_battle }: Outgoing) -> io::Result<bool> {
        if !Exchanges::is_half(&record) {
            return self.step(&record, first_battle).map(|()| true);
        }
        // Listed now, since the manifest is in the order of first messages.
        if record.asks() {
            let path = self.list(EXCHANGES, &record.name, record.id)?;
            self.paths.insert(record.id, path);
        }
        self.exchanges.add(record).map_or(Ok(()), |whole| self.exchange(whole)).map(|()| true)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.exchanges.rest().try_for_each(|exchange| self.exchange(exchange))?;
        std::mem::take(&mut self.scripts).values().try_for_each(|script| self.close(script))?;
        self.folder.append(MANIFEST, "\n  ]\n}\n")?;
        self.folder.flush()
    }
}
