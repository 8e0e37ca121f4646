//! Follows the handshake of a captured TLS 1.2 or 1.3 connection, and decrypts its records with logged secrets.

use std::{collections::VecDeque, mem};

use bytes::Bytes;

use super::{
    cipher::{AeadSuite, RECORD_HEADER_BYTES, RecordContent, RecordKey},
    key_log::{HelloRandom, SecretLabel, TlsSecrets},
    tls_fields::FieldReader,
};
use crate::model::{Dir, limits};

// The content types of records.
const CHANGE_CIPHER_SPEC: u8 = 20;
const HANDSHAKE: u8 = 22;
const APPLICATION_DATA: u8 = 23;

// The types of handshake messages.
const CLIENT_HELLO: u8 = 1;
const SERVER_HELLO: u8 = 2;
const ENCRYPTED_EXTENSIONS: u8 = 8;
const KEY_UPDATE: u8 = 24;

// The types of extensions.
const SERVER_NAME: u16 = 0;
const EARLY_DATA: u16 = 42;
const SUPPORTED_VERSIONS: u16 = 43;

const TLS_1_2: u16 = 0x0303;
const TLS_1_3: u16 = 0x0304;

/// How many records of a TLS 1.3 handshake are skipped for lack of their secret, before giving up.
const MAX_SKIPPED_HANDSHAKE_RECORDS: usize = 16;

// The reasons for giving up.
const HANDSHAKE_MISSING: &str = "its handshake is not in the capture";
const DAMAGED: &str = "it is damaged";
const WRONG_KEY: &str = "a record does not open, so the secret is wrong or the capture is damaged";

/// Something that was learned from a TLS connection's bytes.
pub(super) enum TlsEvent {
    /// The host name that the client asked for.
    ServerName(String),
    Plaintext(Dir, Bytes),
    /// Nothing more can be decrypted, for this reason.
    Failed(String),
}

/// Decrypts both directions of one TLS connection. An error from its private methods is the reason for giving up.
#[derive(Default)]
pub(super) struct TlsDecryptor {
    directions: [TlsDirection; 2],
    /// The random numbers of the client's hello and of the server's.
    randoms: [Option<HelloRandom>; 2],
    suite: Option<AeadSuite>,
    is_tls_1_3: bool,
    /// What the client sent before the handshake's end. It counts only if the server accepts it.
    early_data: Vec<u8>,
    /// The possible keys of the early data.
    early_data_keys: Vec<RecordKey>,
    is_early_data_accepted: bool,
    events: Vec<TlsEvent>,
}

/// The state of one direction of a TLS connection.
#[derive(Default)]
struct TlsDirection {
    /// The start of a record that is not whole yet.
    partial_record: Vec<u8>,
    /// The start of a handshake message that is not whole yet.
    partial_handshake: Vec<u8>,
    /// The key in use, and then any that are still to come.
    keys: VecDeque<RecordKey>,
    /// How many more records may fail to decrypt, as those of a handshake whose secret was not logged do.
    skippable_records: usize,
    has_decrypted: bool,
    has_given_up: bool,
}

impl TlsDecryptor {
    /// Takes the next bytes of one direction, and returns what they revealed.
    pub(super) fn decrypt(&mut self, dir: Dir, bytes: &[u8], secrets: &mut TlsSecrets) -> Vec<TlsEvent> {
        if !self.has_given_up(dir)
            && let Err(why) = self.split_records(dir, bytes, secrets)
        {
            // Damage to one direction leaves the other's key as good as it was, if that key has ever worked.
            if !self.directions[dir.opposite()].has_decrypted {
                self.give_up(dir.opposite());
            }
            self.give_up(dir);
            self.events.push(TlsEvent::Failed(why));
        }
        mem::take(&mut self.events)
    }

    pub(super) fn has_given_up(&self, dir: Dir) -> bool {
        self.directions[dir].has_given_up
    }

    /// Ignores all further bytes in one direction.
    pub(super) fn give_up(&mut self, dir: Dir) {
        self.directions[dir] = TlsDirection { has_given_up: true, ..TlsDirection::default() };
    }

    /// Returns a reason if the connection ends with only skipped records in both directions. Otherwise a short
    /// connection with a wrong secret would pass for a handshake.
    pub(super) fn why_nothing_decrypted(&self) -> Option<&'static str> {
        let has_only_skipped =
            |direction: &TlsDirection| (1..MAX_SKIPPED_HANDSHAKE_RECORDS).contains(&direction.skippable_records);
        if self.directions.iter().all(has_only_skipped) { Some(WRONG_KEY) } else { None }
    }

    /// Processes each record that `bytes` complete, and keeps the rest for the next call.
    fn split_records(&mut self, dir: Dir, bytes: &[u8], secrets: &mut TlsSecrets) -> Result<(), String> {
        let mut buffer = mem::take(&mut self.directions[dir].partial_record);
        buffer.extend_from_slice(bytes);
        let mut rest = &buffer[..];
        while let Some(&[content_type, major_version, _, length_high, length_low]) = rest.first_chunk() {
            if self.randoms[Dir::Up].is_none() && (content_type != HANDSHAKE || dir == Dir::Down) {
                return Err(HANDSHAKE_MISSING.into());
            }
            if major_version != 3 {
                return Err(DAMAGED.into());
            }
            let length = RECORD_HEADER_BYTES + usize::from(u16::from_be_bytes([length_high, length_low]));
            let Some(record) = rest.split_off(..length) else { break };
            self.process_record(dir, record, secrets)?;
        }
        let used = buffer.len() - rest.len();
        buffer.drain(..used);
        self.directions[dir].partial_record = buffer;
        Ok(())
    }

    fn process_record(&mut self, dir: Dir, record: &[u8], secrets: &mut TlsSecrets) -> Result<(), String> {
        let is_encrypted = if self.is_tls_1_3 || self.suite.is_none() {
            record[0] == APPLICATION_DATA
        } else {
            !self.directions[dir].keys.is_empty()
        };
        let content = if is_encrypted {
            if dir == Dir::Up && self.try_as_early_data(record) {
                return Ok(());
            }
            let Some(content) = self.directions[dir].decrypt_or_skip(record)? else { return Ok(()) };
            content
        } else {
            RecordContent { content_type: record[0], bytes: record[RECORD_HEADER_BYTES..].to_vec() }
        };

        match content.content_type {
            APPLICATION_DATA if !is_encrypted => return Err(DAMAGED.into()),
            APPLICATION_DATA if !content.bytes.is_empty() => {
                self.events.push(TlsEvent::Plaintext(dir, content.bytes.into()));
            }
            CHANGE_CIPHER_SPEC if !self.is_tls_1_3 && self.suite.is_some() => self.derive_tls_1_2_key(dir, secrets)?,
            HANDSHAKE => self.split_handshake_messages(dir, &content.bytes, secrets)?,
            _ => {}
        }
        Ok(())
    }

    /// Decrypts a record of the client's as early data. Returns `false` if it is not early data.
    fn try_as_early_data(&mut self, record: &[u8]) -> bool {
        let Some(content) = self.early_data_keys.iter_mut().find_map(|key| key.decrypt(record)) else { return false };
        if content.content_type == APPLICATION_DATA && self.early_data.len() < limits::MAX_MESSAGE_BYTES {
            self.early_data.extend_from_slice(&content.bytes);
        }
        if self.is_early_data_accepted {
            self.release_early_data();
        }
        true
    }

    fn release_early_data(&mut self) {
        if !self.early_data.is_empty() {
            self.events.push(TlsEvent::Plaintext(Dir::Up, mem::take(&mut self.early_data).into()));
        }
    }

    /// Processes each handshake message that `bytes` complete, and keeps the rest for the next call.
    fn split_handshake_messages(&mut self, dir: Dir, bytes: &[u8], secrets: &mut TlsSecrets) -> Result<(), String> {
        let mut buffer = mem::take(&mut self.directions[dir].partial_handshake);
        buffer.extend_from_slice(bytes);
        let mut rest = &buffer[..];
        while let Some((&message_type, after_type)) = rest.split_first() {
            let mut fields = FieldReader { rest: after_type };
            let Some(body) = fields.read_vector(3) else { break };
            self.process_handshake_message(dir, message_type, body, secrets)?;
            rest = fields.rest;
        }
        let used = buffer.len() - rest.len();
        buffer.drain(..used);
        self.directions[dir].partial_handshake = buffer;
        Ok(())
    }

    fn process_handshake_message(
        &mut self,
        dir: Dir,
        message_type: u8,
        body: FieldReader,
        secrets: &mut TlsSecrets,
    ) -> Result<(), String> {
        match (message_type, dir) {
            (CLIENT_HELLO, Dir::Up) => self.process_client_hello(body, secrets)?,
            _ if self.randoms[Dir::Up].is_none() => return Err(HANDSHAKE_MISSING.into()),
            (SERVER_HELLO, Dir::Down) => self.process_server_hello(body, secrets)?,
            (ENCRYPTED_EXTENSIONS, Dir::Down) if body.find_extension(EARLY_DATA).is_some() => {
                self.is_early_data_accepted = true;
                self.release_early_data();
            }
            (KEY_UPDATE, _) => {
                let keys = &mut self.directions[dir].keys;
                *keys = keys.iter().filter_map(RecordKey::after_key_update).collect();
            }
            _ => {}
        }
        Ok(())
    }

    fn process_client_hello(&mut self, mut body: FieldReader, secrets: &mut TlsSecrets) -> Result<(), String> {
        let random = body.read_hello_start().ok_or(DAMAGED)?.random;
        self.randoms[Dir::Up] = Some(random);
        let _cipher_suites = body.read_vector(2).ok_or(DAMAGED)?;
        let _compression_methods = body.read_vector(1).ok_or(DAMAGED)?;

        if body.find_extension(EARLY_DATA).is_some() {
            // Early data has the suite of an earlier connection, so each suite is tried.
            let secret = secrets.get(random, SecretLabel::EarlyData);
            self.early_data_keys =
                AeadSuite::ALL.into_iter().filter_map(|suite| RecordKey::for_tls_1_3(suite, secret?)).collect();
            self.directions[Dir::Up].skippable_records = MAX_SKIPPED_HANDSHAKE_RECORDS;
        }
        if let Some(name) = server_name(&body) {
            self.events.push(TlsEvent::ServerName(name.into()));
        }
        Ok(())
    }

    fn process_server_hello(&mut self, mut body: FieldReader, secrets: &mut TlsSecrets) -> Result<(), String> {
        let hello = body.read_hello_start().ok_or(DAMAGED)?;
        let suite_number = body.read_number(2).ok_or(DAMAGED)? as u16;
        let compression = body.read_number(1).ok_or(DAMAGED)?;
        let chosen_version = body.find_extension(SUPPORTED_VERSIONS).and_then(|mut chosen| chosen.read_number(2));
        let version = chosen_version.unwrap_or(hello.legacy_version) as u16;

        if !matches!(version, TLS_1_2 | TLS_1_3) {
            return Err(unsupported_version_message(version));
        }
        if compression != 0 {
            return Err("TLS compression is unsupported".into());
        }
        let suite = AeadSuite::from_number(suite_number).ok_or_else(|| unsupported_suite_message(suite_number))?;

        self.randoms[Dir::Down] = Some(hello.random);
        self.suite = Some(suite);
        self.is_tls_1_3 = version == TLS_1_3;
        if self.is_tls_1_3 {
            self.derive_tls_1_3_keys(suite, secrets)?;
        }
        Ok(())
    }

    fn derive_tls_1_2_key(&mut self, dir: Dir, secrets: &mut TlsSecrets) -> Result<(), String> {
        let client_random = self.randoms[Dir::Up].ok_or(HANDSHAKE_MISSING)?;
        let server_random = self.randoms[Dir::Down].ok_or(HANDSHAKE_MISSING)?;
        let suite = self.suite.ok_or(HANDSHAKE_MISSING)?;
        let Some(master) = secrets.get(client_random, SecretLabel::Master) else {
            return Err(missing_secret_message(secrets));
        };
        let key = RecordKey::for_tls_1_2(suite, master, &[client_random, server_random], dir).ok_or(WRONG_KEY)?;
        self.directions[dir].keys = [key].into();
        Ok(())
    }

    /// Derives both directions' keys. The traffic secrets are required, but the handshake secrets may be missing.
    fn derive_tls_1_3_keys(&mut self, suite: AeadSuite, secrets: &mut TlsSecrets) -> Result<(), String> {
        let client_random = self.randoms[Dir::Up].ok_or(HANDSHAKE_MISSING)?;
        for (dir, labels) in [
            (Dir::Up, [SecretLabel::ClientHandshake, SecretLabel::ClientTraffic]),
            (Dir::Down, [SecretLabel::ServerHandshake, SecretLabel::ServerTraffic]),
        ] {
            let [handshake_key, traffic_key] =
                labels.map(|label| RecordKey::for_tls_1_3(suite, secrets.get(client_random, label)?));
            let Some(traffic_key) = traffic_key else { return Err(missing_secret_message(secrets)) };

            let direction = &mut self.directions[dir];
            direction.keys = [traffic_key].into();
            match handshake_key {
                Some(key) => direction.keys.push_front(key),
                None => direction.skippable_records = MAX_SKIPPED_HANDSHAKE_RECORDS,
            }
        }
        Ok(())
    }
}

impl TlsDirection {
    /// Decrypts a record. Returns `None` for one that no key decrypts but that may be skipped.
    fn decrypt_or_skip(&mut self, record: &[u8]) -> Result<Option<RecordContent>, String> {
        for position in 0..self.keys.len() {
            if let Some(content) = self.keys[position].decrypt(record) {
                // A record that a later key decrypts shows that the earlier keys are no longer in use.
                self.keys.drain(..position);
                self.skippable_records = 0;
                self.has_decrypted = true;
                return Ok(Some(content));
            }
        }
        if self.skippable_records == 0 {
            return Err(WRONG_KEY.into());
        }
        self.skippable_records -= 1;
        Ok(None)
    }
}

/// Returns the host name in the extensions of a ClientHello.
fn server_name<'a>(extensions: &FieldReader<'a>) -> Option<&'a str> {
    let mut names = extensions.find_extension(SERVER_NAME)?.read_vector(2)?;
    let _name_type = names.read_number(1)?;
    str::from_utf8(names.read_vector(2)?.rest).ok()
}

fn unsupported_version_message(version: u16) -> String {
    match version {
        0x0300 => "SSL 3.0 is unsupported".into(),
        0x0301 => "TLS 1.0 is unsupported".into(),
        0x0302 => "TLS 1.1 is unsupported".into(),
        _ => format!("version {version:#06x} is unsupported"),
    }
}

fn unsupported_suite_message(number: u16) -> String {
    let name = rustls::CipherSuite::from(number).as_str().map(|name| format!(" ({name})")).unwrap_or_default();
    format!("the cipher suite {number:#06x}{name} is unsupported; AES-GCM and ChaCha20 are read")
}

fn missing_secret_message(secrets: &TlsSecrets) -> String {
    if secrets.is_empty() {
        return "it needs its secrets; give them with --keylog FILE".into();
    }
    "the key log has no secret for it".into()
}
