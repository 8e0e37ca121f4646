//! Loads TLS secrets from key logs in the `SSLKEYLOGFILE` format, given by the user or embedded in a pcapng file.

use std::{path::PathBuf, rc::Rc};

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::file_formats::{ContainerEntry, ContainerReader};
use crate::{
    files,
    import::{ImportObserver, input_file::InputFile, peek_reader::PeekReader},
};

/// The random number in a TLS hello. The client's identifies its connection in a key log.
pub(super) type HelloRandom = [u8; 32];

/// Which of a connection's secrets a line of a key log holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum SecretLabel {
    /// The master secret of TLS 1.2. All others are of TLS 1.3.
    Master,
    EarlyData,
    ClientHandshake,
    ServerHandshake,
    ClientTraffic,
    ServerTraffic,
}

const SECRET_LABELS: [(&str, SecretLabel); 6] = [
    ("CLIENT_RANDOM", SecretLabel::Master),
    ("CLIENT_EARLY_TRAFFIC_SECRET", SecretLabel::EarlyData),
    ("CLIENT_HANDSHAKE_TRAFFIC_SECRET", SecretLabel::ClientHandshake),
    ("SERVER_HANDSHAKE_TRAFFIC_SECRET", SecretLabel::ServerHandshake),
    ("CLIENT_TRAFFIC_SECRET_0", SecretLabel::ClientTraffic),
    ("SERVER_TRAFFIC_SECRET_0", SecretLabel::ServerTraffic),
];

/// The secrets of one or more key logs.
#[derive(Default)]
pub(in crate::import) struct KeyLog {
    secrets: HashMap<(HelloRandom, SecretLabel), Vec<u8>>,
}

impl KeyLog {
    /// Reads key log files. A damaged line gets a warning, and a file with no secret at all is an error.
    pub(in crate::import) fn load(paths: &[PathBuf], observer: &dyn ImportObserver) -> Result<Self> {
        let mut all = Self::default();
        for path in paths {
            let name = path.display();
            let mut file = Self::default();
            let damaged_lines = file.add_lines(&files::read_text(path)?);
            ensure!(!file.secrets.is_empty(), "{name} is no TLS key log: it has no line such as CLIENT_RANDOM");
            for line in damaged_lines {
                observer.warn(&format!("{name}, line {line}: left out: it is not a label and two hex numbers"));
            }
            all.secrets.extend(file.secrets);
        }
        Ok(all)
    }

    /// Adds the secrets in `text`. Returns the numbers of the lines that are damaged.
    fn add_lines(&mut self, text: &str) -> Vec<usize> {
        let mut damaged_lines = Vec::new();
        for (index, line) in text.lines().enumerate() {
            if !self.add_line(line) {
                damaged_lines.push(index + 1);
            }
        }
        damaged_lines
    }

    /// Adds the secret in one line, if it has one of a known label. Returns `false` if the line is damaged.
    fn add_line(&mut self, line: &str) -> bool {
        let mut words = line.split_whitespace();
        let Some(name) = words.next() else { return true };
        let Some(&(_, label)) = SECRET_LABELS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) else {
            return name.starts_with('#') || words.count() == 2;
        };

        let Some(Ok(random)) = words.next().map(hex::decode) else { return false };
        let Ok(random) = HelloRandom::try_from(random) else { return false };
        let Some(Ok(secret)) = words.next().map(hex::decode) else { return false };
        // A secret is as long as a SHA-256 or SHA-384 hash.
        if !matches!(secret.len(), 32 | 48) {
            return false;
        }
        self.secrets.insert((random, label), secret);
        true
    }
}

/// The TLS secrets for one capture file: those that the user gave, and those that are embedded in the file.
pub(super) struct TlsSecrets {
    given: Rc<KeyLog>,
    embedded: KeyLog,
    /// The capture file, until it has been searched. Its secrets may be anywhere, even after their packets.
    unsearched_capture: Option<InputFile>,
}

impl TlsSecrets {
    pub(super) fn new(given: Rc<KeyLog>, capture: InputFile) -> Self {
        Self { given, embedded: KeyLog::default(), unsearched_capture: Some(capture) }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.given.secrets.is_empty() && self.embedded.secrets.is_empty()
    }

    /// Looks up a secret. The capture file is searched the first time that the user's key logs lack one.
    pub(super) fn get(&mut self, client_random: HelloRandom, label: SecretLabel) -> Option<&[u8]> {
        let key = (client_random, label);
        if !self.given.secrets.contains_key(&key) {
            self.load_embedded();
        }
        self.given.secrets.get(&key).or(self.embedded.secrets.get(&key)).map(Vec::as_slice)
    }

    fn load_embedded(&mut self) {
        let Some(capture) = self.unsearched_capture.take() else { return };
        let Ok(content) = capture.silent_reader() else { return };
        let mut container = ContainerReader::new(PeekReader::new(content));
        while container.may_hold_key_log()
            && !capture.observer.is_stopped()
            && let Some(entry) = container.next_entry()
        {
            if let ContainerEntry::KeyLog(text) = entry {
                self.embedded.add_lines(&String::from_utf8_lossy(text));
            }
        }
    }
}
