//! Tells a file's format by its content. A new format is a line in [`Opener::feed`].

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    ImportObserver,
    feed::Feed,
    fixtures::{self, Fixtures},
    flows, har,
    input::Input,
    line_feed::Lines,
    ndjson::NdjsonReader,
    pcap::{self, KeyLog},
    saz,
};
use crate::{decode::Games, files, import::RowFormat};

const KNOWN: &str = "shadowtap reads HAR, mitmproxy flows, Fiddler SAZ, pcap, pcapng, the SVSim loader's NDJSON, \
                     OpenVerse's TSV, and its own fixtures and ndjson";

pub(super) struct Opener<'a> {
    pub(super) games: &'a Games,
    pub(super) keys: Rc<KeyLog>,
    pub(super) feeds: Vec<Box<dyn Feed>>,
}

/// What a file turned out to be.
#[derive(Clone, Copy, PartialEq)]
enum Found {
    Capture,
    Nothing,
    Unknown,
}

impl Opener<'_> {
    /// A path that the user named, which unlike a file in a folder must be understood.
    pub(super) fn open(&mut self, path: &Path, watcher: &Rc<dyn ImportObserver>) -> Result<()> {
        if let Some(folder) = path.parent().filter(|_| fixtures::is_manifest_at(path, watcher)) {
            return self.folder(folder, watcher);
        }
        if path.is_dir() {
            let before = self.feeds.len();
            self.folder(path, watcher)?;
            ensure!(self.feeds.len() > before, "there is no capture in that folder; {KNOWN}");
            return Ok(());
        }
        match self.file(&Input::new(path, watcher)?)? {
            Found::Capture => {}
            Found::Nothing => watcher.report_damage(&format!("{} is empty", path.display())),
            Found::Unknown => bail!("it is no kind of capture that is known; {KNOWN}"),
        }
        Ok(())
    }

    fn folder(&mut self, folder: &Path, watcher: &Rc<dyn ImportObserver>) -> Result<()> {
        if let Some(fixtures) = Fixtures::in_folder(folder, watcher, self.games)? {
            self.feeds.push(Box::new(fixtures));
            return Ok(());
        }
        let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = entries.with_context(|| format!("cannot read {}", folder.display()))?;
        paths.retain(|path| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
        paths.sort();
        for path in paths {
            if path.is_file() {
                let found = Input::new(&path, watcher).and_then(|input| self.file(&input));
                pass_over(&path.display().to_string(), found, &**watcher);
            } else if path.is_dir() && !path.is_symlink() {
                self.folder(&path, watcher)?;
            }
        }
        Ok(())
    }

    fn file(&mut self, input: &Input) -> Result<Found> {
        let start = input.start()?;
        if start.starts_with(b"PK\x03\x04") {
            return self.archive(input);
        }
        let mut text = Vec::new();
        files::text_reader(&start[..]).read_to_end(&mut text)?;
        let text = String::from_utf8_lossy(&text);
        let Some(feed) = self.feed(input, &start, text.trim_start())? else {
            return Ok(if text.trim().is_empty() { Found::Nothing } else { Found::Unknown });
        };
        self.feeds.push(feed);
        Ok(Found::Capture)
    }

    fn archive(&mut self, input: &Input) -> Result<Found> {
        let (before, mut members) = (self.feeds.len(), input.members()?);
        if saz::is_saz(&members) {
            self.feeds.push(Box::new(saz::read(input, &members)?));
            return Ok(Found::Capture);
        }
        while let Some(fixtures) = Fixtures::take_from(&mut members, self.games)? {
            self.feeds.push(Box::new(fixtures));
        }
        for member in members {
            pass_over(&member.name, self.file(&member), &*input.watcher);
        }
        Ok(if self.feeds.len() > before { Found::Capture } else { Found::Unknown })
    }

    /// `text` is `start` as UTF-8, from its first visible character.
    fn feed(&self, input: &Input, start: &[u8], text: &str) -> Result<Option<Box<dyn Feed>>> {
        let input = input.clone();
        Ok(Some(if pcap::is_pcap(start) {
            Box::new(pcap::Capture::new(input, self.keys.clone())?)
        } else if flows::is_flows(start) {
            Box::new(flows::read(&input)?)
        } else if let Some(rows) = NdjsonReader::detect(text, self.games) {
            Box::new(Lines::new(input, Box::new(rows))?)
        } else if har::is_har(text) {
            Box::new(har::read(&input, text)?)
        } else if let Some(rows) = self.games.extensions::<dyn RowFormat>().find_map(|format| format.detect(text)) {
            Box::new(Lines::new(input, rows)?)
        } else {
            return Ok(None);
        }))
    }
}

/// Folders and archives hold other things too.
fn pass_over(name: &str, found: Result<Found>, watcher: &dyn ImportObserver) {
    match found {
        Ok(Found::Capture | Found::Nothing) => {}
        Ok(Found::Unknown) => watcher.warn(&format!("{name} was passed over: it is no kind of capture that is known")),
        Err(why) => watcher.report_damage(&format!("{name} was passed over: {why:#}")),
    }
}
