//! TLS secrets, in the key log format that `SSLKEYLOGFILE` gives.

use std::{path::PathBuf, rc::Rc};

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::container::{Entry, Packets};
use crate::{
    files,
    import::{ImportObserver, input::Input, peek_reader::Window},
};

/// A client's, which names its connection.
pub(super) type Random = [u8; 32];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Label {
    Master,
    Early,
    ClientHandshake,
    ServerHandshake,
    ClientTraffic,
    ServerTraffic,
}

const LABELS: [(&str, Label); 6] = [
    ("CLIENT_RANDOM", Label::Master),
    ("CLIENT_EARLY_TRAFFIC_SECRET", Label::Early),
    ("CLIENT_HANDSHAKE_TRAFFIC_SECRET", Label::ClientHandshake),
    ("SERVER_HANDSHAKE_TRAFFIC_SECRET", Label::ServerHandshake),
    ("CLIENT_TRAFFIC_SECRET_0", Label::ClientTraffic),
    ("SERVER_TRAFFIC_SECRET_0", Label::ServerTraffic),
];

#[derive(Default)]
pub(in crate::import) struct KeyLog(HashMap<(Random, Label), Vec<u8>>);

impl KeyLog {
    pub(in crate::import) fn load(paths: &[PathBuf], watcher: &dyn ImportObserver) -> Result<Self> {
        let mut log = Self::default();
        for path in paths {
            let (text, mut own) = (files::read_text(path)?, Self::default());
            let damaged = own.add(&text);
            ensure!(!own.0.is_empty(), "{} is no TLS key log: it has no line such as CLIENT_RANDOM", path.display());
            damaged.iter().for_each(|line| {
                watcher
                    .warn(&format!("{}, line {line}: left out: it is not a label and two hex numbers", path.display()))
            });
            log.0.extend(own.0);
        }
        Ok(log)
    }

    /// Gives the numbers of the lines that are damaged.
    fn add(&mut self, text: &str) -> Vec<usize> {
        let mut add = |line: &str| {
            let mut words = line.split_whitespace();
            let name = words.next().unwrap_or("#");
            let Some(&(_, label)) = LABELS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) else {
                return (name.starts_with('#') || words.count() == 2).then_some(());
            };
            let random = hex::decode(words.next()?).ok()?.try_into().ok()?;
            let secret = hex::decode(words.next()?).ok().filter(|secret| matches!(secret.len(), 32 | 48))?;
            self.0.insert((random, label), secret);
            Some(())
        };
        text.lines().zip(1..).filter_map(|(line, number)| add(line).is_none().then_some(number)).collect()
    }
}

/// Those that the user gave, and those in one capture file.
pub(super) struct Secrets {
    given: Rc<KeyLog>,
    embedded: KeyLog,
    /// Until it was searched: secrets may be anywhere in it, even after their packets.
    unsearched: Option<Input>,
}

impl Secrets {
    pub(super) fn new(given: Rc<KeyLog>, capture: Input) -> Self {
        Self { given, embedded: KeyLog::default(), unsearched: Some(capture) }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.given.0.is_empty() && self.embedded.0.is_empty()
    }

    pub(super) fn get(&mut self, random: Random, label: Label) -> Option<&[u8]> {
        if !self.given.0.contains_key(&(random, label))
            && let Some(capture) = self.unsearched.take()
            && let Ok(content) = capture.read_again()
        {
            let mut packets = Packets::new(Window::new(content));
            while packets.may_hold_secrets() && !capture.watcher.is_stopped() {
                match packets.next() {
                    Some(Entry::KeyLog(text)) => drop(self.embedded.add(&String::from_utf8_lossy(text))),
                    Some(_) => {}
                    None => break,
                }
            }
        }
        self.given.0.get(&(random, label)).or(self.embedded.0.get(&(random, label))).map(Vec::as_slice)
    }
}
