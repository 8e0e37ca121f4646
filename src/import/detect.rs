//! Detects each file's format by its content, and opens its feed. Folders and zip archives are searched for captures.
//!
//! To add a format, add a case to [`FeedOpener::detect_feed`].

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    ImportObserver, RowFormat,
    fixtures::{self, FixturesFeed},
    har::{self, charles},
    input_file::InputFile,
    mitmproxy,
    ndjson::NdjsonReader,
    pcap::{self, KeyLog, PcapFeed},
    record_per_line_feed::LineFeed,
    saz,
    traffic_event_feed::Feed,
};
use crate::{decode::Games, files, log};

const SUPPORTED_FORMATS: &str = "shadowtap reads HAR, mitmproxy flows, Fiddler SAZ, Charles's JSON sessions, pcap, \
                                 pcapng, the SVSim loader's NDJSON, OpenVerse's TSV, and its own fixtures and ndjson";

const ZIP_MAGIC: &[u8] = b"PK\x03\x04";

/// Collects a feed for every capture in the paths that it is given.
pub(super) struct FeedOpener<'a> {
    games: &'a Games,
    key_log: Rc<KeyLog>,
    observer: Rc<dyn ImportObserver>,
    feeds: Vec<Box<dyn Feed>>,
}

/// What a file turned out to be.
#[derive(Clone, Copy, PartialEq)]
enum FileContent {
    Capture,
    Empty,
    Unknown,
}

impl<'a> FeedOpener<'a> {
    pub(super) fn new(games: &'a Games, key_log: KeyLog, observer: Rc<dyn ImportObserver>) -> Self {
        Self { games, key_log: key_log.into(), observer, feeds: Vec::new() }
    }

    pub(super) fn into_feeds(self) -> Vec<Box<dyn Feed>> {
        self.feeds
    }

    /// Opens a path that the user named. Unlike a file that is found in a folder, it must hold a capture.
    pub(super) fn open_named_path(&mut self, path: &Path) -> Result<()> {
        if fixtures::is_manifest_at(path, &self.observer)
            && let Some(folder) = path.parent()
        {
            return self.open_folder(folder);
        }
        if path.is_dir() {
            let feeds_before = self.feeds.len();
            self.open_folder(path)?;
            ensure!(self.feeds.len() > feeds_before, "there is no capture in that folder; {SUPPORTED_FORMATS}");
            return Ok(());
        }
        match self.open_file(&InputFile::open(path, &self.observer)?)? {
            FileContent::Capture => {}
            FileContent::Empty => self.observer.report_damage(&format!("{} is empty", path.display())),
            FileContent::Unknown => bail!("it is no kind of capture that is known; {SUPPORTED_FORMATS}"),
        }
        Ok(())
    }

    fn open_folder(&mut self, folder: &Path) -> Result<()> {
        if let Some(feed) = FixturesFeed::from_folder(folder, &self.observer, self.games)? {
            log::info!("reading a folder of fixtures");
            self.feeds.push(Box::new(feed));
            return Ok(());
        }
        for path in list_visible(folder).with_context(|| format!("cannot read {}", folder.display()))? {
            if path.is_file() {
                let content = InputFile::open(&path, &self.observer).and_then(|input| self.open_file(&input));
                self.report_if_skipped(&path.display().to_string(), content);
            } else if path.is_dir() && !path.is_symlink() {
                self.open_folder(&path)?;
            }
        }
        Ok(())
    }

    fn open_file(&mut self, input: &InputFile) -> Result<FileContent> {
        let start = input.read_start()?;
        if start.starts_with(ZIP_MAGIC) {
            return self.open_zip(input);
        }
        let mut text = Vec::new();
        files::text_reader(&start[..]).read_to_end(&mut text)?;
        let text = String::from_utf8_lossy(&text);

        if let Some(feed) = self.detect_feed(input, &start, text.trim_start())? {
            self.feeds.push(feed);
            return Ok(FileContent::Capture);
        }
        Ok(if text.trim().is_empty() { FileContent::Empty } else { FileContent::Unknown })
    }

    fn open_zip(&mut self, archive: &InputFile) -> Result<FileContent> {
        let mut members = archive.zip_members()?;
        if saz::is_saz(&members) {
            log::info!("reading a SAZ archive");
            self.feeds.push(Box::new(saz::read(archive, &members)?));
            return Ok(FileContent::Capture);
        }

        ensure!(!members.iter().any(|member| charles::is_zipped_session_member(&member.name)), charles::EXPORT_ADVICE);

        let feeds_before = self.feeds.len();
        while let Some(feed) = FixturesFeed::take_from_archive(&mut members, self.games)? {
            log::info!("reading fixtures from a zip archive");
            self.feeds.push(Box::new(feed));
        }
        for member in members {
            let content = self.open_file(&member);
            self.report_if_skipped(&member.name, content);
        }
        Ok(if self.feeds.len() > feeds_before { FileContent::Capture } else { FileContent::Unknown })
    }

    /// Returns the feed of a file, or `None` if its format is unknown. `start` is the start of its content, and `text`
    /// is the same as UTF-8, from its first visible character.
    fn detect_feed(&self, input: &InputFile, start: &[u8], text: &str) -> Result<Option<Box<dyn Feed>>> {
        if pcap::is_pcap(start) {
            log::info!("reading a pcap file");
            return Ok(Some(Box::new(PcapFeed::new(input.clone(), self.key_log.clone())?)));
        }
        if mitmproxy::is_flow_file(start) {
            log::info!("reading a mitmproxy flow file");
            return Ok(Some(Box::new(mitmproxy::read(input)?)));
        }
        if let Some(rows) = NdjsonReader::detect(text, self.games) {
            log::info!("reading shadowtap's NDJSON");
            return Ok(Some(Box::new(LineFeed::new(input.clone(), Box::new(rows))?)));
        }
        if charles::is_json_session(text) {
            log::info!("reading a Charles JSON session");
            return Ok(Some(Box::new(har::read_charles_session(input)?)));
        }
        ensure!(!charles::is_other_session(start, text), charles::EXPORT_ADVICE);
        if har::is_har(text) {
            log::info!("reading a HAR file");
            return Ok(Some(Box::new(har::read(input, text)?)));
        }
        if let Some(rows) = self.games.extensions::<dyn RowFormat>().find_map(|format| format.detect(text)) {
            log::info!("reading a file in a game's own format");
            return Ok(Some(Box::new(LineFeed::new(input.clone(), rows)?)));
        }
        Ok(None)
    }

    /// Reports a file in a folder or an archive that gave no feed. That is no error, since those hold other things too.
    fn report_if_skipped(&self, name: &str, content: Result<FileContent>) {
        match content {
            Ok(FileContent::Capture | FileContent::Empty) => {}
            Ok(FileContent::Unknown) => {
                self.observer.warn(&format!("{name} was passed over: it is no kind of capture that is known"));
            }
            Err(why) => self.observer.report_damage(&format!("{name} was passed over: {why:#}")),
        }
    }
}

/// Lists a folder in order of name, without the entries whose names start with a dot.
fn list_visible(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}
