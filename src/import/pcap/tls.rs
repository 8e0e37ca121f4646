//! Follows a TLS connection from outside, and opens its records with logged secrets.

use std::collections::VecDeque;

use bytes::Bytes;

use super::{
    cipher::{HEADER, Key, Suite},
    key_log::{Label, Random, Secrets},
};
use crate::model::{Dir, limits};

const CHANGE_CIPHER_SPEC: u8 = 20;
const HANDSHAKE: u8 = 22;
const APPLICATION_DATA: u8 = 23;

const CLIENT_HELLO: u8 = 1;
const SERVER_HELLO: u8 = 2;
const ENCRYPTED_EXTENSIONS: u8 = 8;
const KEY_UPDATE: u8 = 24;

const SERVER_NAME: u16 = 0;
const EARLY_DATA: u16 = 42;
const SUPPORTED_VERSIONS: u16 = 43;

const TLS_1_2: u16 = 0x0303;
const TLS_1_3: u16 = 0x0304;

/// How many records of a TLS 1.3 handshake are passed over for want of their secret, before giving up.
const UNREAD_HANDSHAKE: usize = 16;

const NO_START: &str = "its handshake is not in the capture";
const DAMAGED: &str = "it is damaged";
const WRONG_KEY: &str = "a record does not open, so the secret is wrong or the capture is damaged";

pub(super) enum Opened {
    /// The name that the client asked for.
    Host(String),
    Data(Dir, Bytes),
    /// Nothing more can be read, and why.
    Closed(String),
}

#[derive(Default)]
pub(super) struct Tls {
    sides: [Side; 2],
    randoms: [Option<Random>; 2],
    suite: Option<Suite>,
    is_1_3: bool,
    /// What the client sent ahead of the handshake's end. It counts only if the server accepts it.
    early: Vec<u8>,
    early_keys: Vec<Key>,
    takes_early: bool,
    opened: Vec<Opened>,
}

#[derive(Default)]
struct Side {
    records: Vec<u8>,
    handshake: Vec<u8>,
    /// The key in use, and then any that are still to come.
    keys: VecDeque<Key>,
    /// How many more records may fail to open, as those of a handshake whose secret was not logged do.
    tolerance: usize,
    has_opened: bool,
    is_closed: bool,
}

impl Tls {
    pub(super) fn is_closed(&self, dir: Dir) -> bool {
        self.sides[dir].is_closed
    }

    pub(super) fn close(&mut self, dir: Dir) {
        self.sides[dir] = Side { is_closed: true, ..Side::default() };
    }

    pub(super) fn feed(&mut self, dir: Dir, bytes: &[u8], secrets: &mut Secrets) -> Vec<Opened> {
        if !self.is_closed(dir)
            && let Err(why) = self.records(dir, bytes, secrets)
        {
            // Damage to one direction leaves the other's key as good as it was.
            if !self.sides[dir.opposite()].has_opened {
                self.close(dir.opposite());
            }
            self.close(dir);
            self.opened.push(Opened::Closed(why));
        }
        std::mem::take(&mut self.opened)
    }

    fn records(&mut self, dir: Dir, bytes: &[u8], secrets: &mut Secrets) -> Result<(), String> {
        let mut records = std::mem::take(&mut self.sides[dir].records);
        records.extend_from_slice(bytes);
        let mut rest = &records[..];
        while let Some(&[kind, major, _, high, low]) = rest.first_chunk() {
            if self.randoms[Dir::Up].is_none() && (kind != HANDSHAKE || dir == Dir::Down) {
                return Err(NO_START.into());
            } else if major != 3 {
                return Err(DAMAGED.into());
            }
            let Some((record, after)) = rest.split_at_checked(HEADER + usize::from(u16::from_be_bytes([high, low])))
            else {
                break;
            };
            self.record(dir, record, secrets)?;
            rest = after;
        }
        let used = records.len() - rest.len();
        records.drain(..used);
        self.sides[dir].records = records;
        Ok(())
    }

    fn record(&mut self, dir: Dir, record: &[u8], secrets: &mut Secrets) -> Result<(), String> {
        let is_sealed = if self.is_1_3 || self.suite.is_none() {
            record[0] == APPLICATION_DATA
        } else {
            !self.sides[dir].keys.is_empty()
        };
        let (kind, content) = match is_sealed {
            false => (record[0], record[HEADER..].to_vec()),
            true if dir == Dir::Up && self.take_early(record) => return Ok(()),
            true => match self.sides[dir].open(record) {
                Some(opened) => opened,
                None if self.sides[dir].tolerance > 0 => {
                    self.sides[dir].tolerance -= 1;
                    return Ok(());
                }
                None => return Err(WRONG_KEY.into()),
            },
        };
        match kind {
            APPLICATION_DATA if !is_sealed => return Err(DAMAGED.into()),
            APPLICATION_DATA if !content.is_empty() => self.opened.push(Opened::Data(dir, content.into())),
            CHANGE_CIPHER_SPEC if !self.is_1_3 && self.suite.is_some() => self.begin_1_2(dir, secrets)?,
            HANDSHAKE => self.handshake(dir, &content, secrets)?,
            _ => {}
        }
        Ok(())
    }

    fn take_early(&mut self, record: &[u8]) -> bool {
        let Some((kind, content)) = self.early_keys.iter_mut().find_map(|key| key.open(record)) else { return false };
        if kind == APPLICATION_DATA && self.early.len() < limits::MAX_MESSAGE_BYTES {
            self.early.extend_from_slice(&content);
        }
        if self.takes_early {
            self.accept_early();
        }
        true
    }

    fn accept_early(&mut self) {
        let early = std::mem::take(&mut self.early);
        self.opened.extend((!early.is_empty()).then(|| Opened::Data(Dir::Up, early.into())));
    }

    fn handshake(&mut self, dir: Dir, content: &[u8], secrets: &mut Secrets) -> Result<(), String> {
        let mut messages = std::mem::take(&mut self.sides[dir].handshake);
        messages.extend_from_slice(content);
        let mut rest = Fields(&messages);
        while let Some((&kind, after)) = rest.0.split_first()
            && let mut after = Fields(after)
            && let Some(body) = after.vector(3)
        {
            self.message(dir, kind, body, secrets)?;
            rest = after;
        }
        let used = messages.len() - rest.0.len();
        messages.drain(..used);
        self.sides[dir].handshake = messages;
        Ok(())
    }

    fn message(&mut self, dir: Dir, kind: u8, mut body: Fields, secrets: &mut Secrets) -> Result<(), String> {
        match (kind, dir) {
            (CLIENT_HELLO, Dir::Up) => self.client_hello(body, secrets).ok_or(DAMAGED)?,
            _ if self.randoms[Dir::Up].is_none() => return Err(NO_START.into()),
            (SERVER_HELLO, Dir::Down) => self.server_hello(body, secrets)?,
            (ENCRYPTED_EXTENSIONS, Dir::Down) if body.extension(EARLY_DATA).is_some() => {
                self.takes_early = true;
                self.accept_early();
            }
            (KEY_UPDATE, _) => self.sides[dir].keys = self.sides[dir].keys.iter().filter_map(Key::updated).collect(),
            _ => {}
        }
        Ok(())
    }

    fn client_hello(&mut self, mut body: Fields, secrets: &mut Secrets) -> Option<()> {
        let (_, random) = body.hello()?;
        self.randoms[Dir::Up] = Some(random);
        let _ciphers_and_compressions = (body.vector(2)?, body.vector(1)?);
        if body.clone().extension(EARLY_DATA).is_some() {
            // Its suite is that of an earlier connection, so each is tried.
            let secret = secrets.get(random, Label::Early);
            self.early_keys = Suite::ALL.into_iter().filter_map(|suite| Key::of_tls_1_3(suite, secret?)).collect();
            self.sides[Dir::Up].tolerance = UNREAD_HANDSHAKE;
        }
        let name = body.extension(SERVER_NAME).and_then(|mut names| {
            let mut name = names.vector(2)?;
            name.number(1)?;
            str::from_utf8(name.vector(2)?.0).ok()
        });
        self.opened.extend(name.map(|name| Opened::Host(name.into())));
        Some(())
    }

    fn server_hello(&mut self, mut body: Fields, secrets: &mut Secrets) -> Result<(), String> {
        let (legacy, random) = body.hello().ok_or(DAMAGED)?;
        let (number, compression) = body.number(2).zip(body.number(1)).ok_or(DAMAGED)?;
        let version =
            body.extension(SUPPORTED_VERSIONS).and_then(|mut chosen| chosen.number(2)).unwrap_or(legacy) as u16;
        if !matches!(version, TLS_1_2 | TLS_1_3) {
            let name = [(0x0300, "SSL 3.0"), (0x0301, "TLS 1.0"), (0x0302, "TLS 1.1")]
                .iter()
                .find(|(known, _)| *known == version);
            return Err(format!(
                "{} is unsupported",
                name.map_or(format!("version {version:#06x}"), |(_, name)| (*name).into())
            ));
        } else if compression != 0 {
            return Err("TLS compression is unsupported".into());
        }
        let suite = Suite::of(number as u16).ok_or_else(|| {
            let name =
                rustls::CipherSuite::from(number as u16).as_str().map(|name| format!(" ({name})")).unwrap_or_default();
            format!("the cipher suite {number:#06x}{name} is unsupported; AES-GCM and ChaCha20 are read")
        })?;
        (self.randoms[Dir::Down], self.suite, self.is_1_3) = (Some(random), Some(suite), version == TLS_1_3);
        if self.is_1_3 { self.begin_1_3(suite, secrets) } else { Ok(()) }
    }

    fn begin_1_2(&mut self, dir: Dir, secrets: &mut Secrets) -> Result<(), String> {
        let ([Some(client), Some(server)], Some(suite)) = (self.randoms, self.suite) else {
            return Err(NO_START.into());
        };
        let Some(master) = secrets.get(client, Label::Master) else { return Err(no_secret(secrets)) };
        self.sides[dir].keys = [Key::of_tls_1_2(suite, master, &[client, server], dir).ok_or(WRONG_KEY)?].into();
        Ok(())
    }

    fn begin_1_3(&mut self, suite: Suite, secrets: &mut Secrets) -> Result<(), String> {
        let client = self.randoms[Dir::Up].ok_or(NO_START)?;
        let labels = [[Label::ClientHandshake, Label::ClientTraffic], [Label::ServerHandshake, Label::ServerTraffic]];
        for (side, labels) in self.sides.iter_mut().zip(labels) {
            let [handshake, traffic] = labels.map(|label| Key::of_tls_1_3(suite, secrets.get(client, label)?));
            if handshake.is_none() {
                side.tolerance = UNREAD_HANDSHAKE;
            }
            side.keys = handshake.into_iter().chain([traffic.ok_or_else(|| no_secret(secrets))?]).collect();
        }
        Ok(())
    }

    /// Why it stayed closed, if it ended with records that never opened, which otherwise would pass for its handshake.
    pub(super) fn unread(&self) -> Option<&'static str> {
        let was_tried = |side: &Side| (1..UNREAD_HANDSHAKE).contains(&side.tolerance);
        self.sides.iter().all(was_tried).then_some(WRONG_KEY)
    }
}

impl Side {
    /// A record that opens with a later key shows that the earlier ones are done with.
    fn open(&mut self, record: &[u8]) -> Option<(u8, Vec<u8>)> {
        let (done, opened) =
            self.keys.iter_mut().enumerate().find_map(|(number, key)| Some((number, key.open(record)?)))?;
        self.keys.drain(..done);
        (self.tolerance, self.has_opened) = (0, true);
        Some(opened)
    }
}

fn no_secret(secrets: &Secrets) -> String {
    if secrets.is_empty() {
        "it needs its secrets; give them with --keylog FILE"
    } else {
        "the key log has no secret for it"
    }
    .into()
}

/// What is left of a handshake message.
#[derive(Clone)]
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn number(&mut self, size: usize) -> Option<usize> {
        Some(self.0.split_off(..size)?.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
    }

    /// What follows its length, which has that size.
    fn vector(&mut self, size: usize) -> Option<Self> {
        let length = self.number(size)?;
        self.0.split_off(..length).map(Self)
    }

    /// The version and random number with which both hellos start, passing the session id.
    fn hello(&mut self) -> Option<(usize, Random)> {
        let start = (self.number(2)?, self.0.split_off(..32)?.try_into().ok()?);
        self.vector(1).map(|_| start)
    }

    fn extension(&mut self, wanted: u16) -> Option<Self> {
        let mut all = self.vector(2)?;
        std::iter::from_fn(|| all.number(2).zip(all.vector(2)))
            .find(|(kind, _)| *kind == usize::from(wanted))
            .map(|(_, body)| body)
    }
}
