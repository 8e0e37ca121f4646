//! What `serve` and `verify` need to know of a game. The defaults replay ordinary HTTP and WebSocket traffic.

use std::time::Duration;

use serde_json::Value;

use crate::model::{Authority, Dir, HttpHead, Record};

pub trait ReplayAdapter: Send + Sync {
    /// Adds what the game's client sent and the recording lacks, and says whose each record is.
    fn complete_recording(&self, _records: &mut Vec<Record>) {}

    /// Whose record it is, where a recording holds several clients that each need an [`Account`].
    fn player<'a>(&self, _record: &'a Record) -> Option<&'a str> {
        None
    }

    /// The part of a request's path that is the same on every server.
    fn endpoint<'a>(&self, request: &'a HttpHead) -> &'a str {
        &request.path()[usize::from(request.path().starts_with('/'))..]
    }

    /// Whether a field of that message differs from one run or install to the next.
    fn is_volatile(&self, _message: &Record, field: &str) -> bool {
        const USUAL: [&str; 13] =
            ["_", "t", "ts", "time", "timestamp", "nonce", "rand", "rnd", "sig", "signature", "sid", "uid", "user_id"];
        const PERSONAL: [&str; 7] = ["password", "secret", "api_key", "apikey", "csrf", "device_id", "email"];
        let field = field.to_ascii_lowercase();
        USUAL.contains(&field.as_str()) || is_credential(&field) || PERSONAL.iter().any(|part| field.contains(part))
    }

    /// Which sort of id a field holds, if it is one that servers hand out.
    fn id_kind<'a>(&self, field: &'a str) -> Option<&'a str> {
        let lower = field.to_ascii_lowercase();
        let is_id = matches!(lower.as_str(), "id" | "sid" | "uid") || lower.ends_with("_id") || field.ends_with("Id");
        (is_id || is_credential(&lower)).then_some(field)
    }

    /// Whether a client may send or omit this message at will, so that no push waits for it.
    fn is_optional(&self, _emit: &Record) -> bool {
        false
    }

    /// Whether a socket's pushes make sense only in their recorded order.
    fn is_sequenced(&self) -> bool {
        false
    }

    /// What an emit stands for, where several names have one effect.
    fn canonical_name<'a>(&self, emit: &'a Record) -> &'a str {
        &emit.name
    }

    /// The arguments that acknowledge an emit, given those that acknowledged the recorded one.
    fn ack(&self, _emit: &Record, recorded: Option<Value>) -> Option<Value> {
        recorded
    }

    /// What that side sends to show that it is alive.
    fn heartbeat(&self, _dir: Dir) -> Option<Record> {
        None
    }

    /// How long the client waits to ask again, if this response says "not yet".
    fn retry_after(&self, _response: &Record) -> Option<Duration> {
        None
    }

    /// The game's own verdict on a message, which a server under test must repeat.
    fn result_code(&self, _answer: &Record) -> Option<(&'static str, i64)> {
        None
    }

    /// The fields of `--set` that tell one player from another.
    fn account_fields(&self) -> &'static [&'static str] {
        &[]
    }

    /// A client that is about to send again what one player sent.
    fn new_account(&self, _setup: &AccountSetup) -> anyhow::Result<Box<dyn ClientAccount>> {
        Ok(Box::new(PlainAdapter))
    }

    /// Tells a server's live clients apart, by a request or a socket's upgrade.
    fn client_id(&self, _request: &Record) -> Option<String> {
        None
    }

    /// The key of a request that did not decode, worked out from a recorded one that it may resemble.
    fn recover_key(&self, _request: &Record, _recorded: &Record) -> Option<String> {
        None
    }

    /// Fits a recorded response to a live request, and empties its `raw` if that changes its body and it has no `key`.
    /// The server is at `address`.
    fn adapt_response(&self, _request: &Record, _response: &mut Record, _address: &Authority) {}

    /// The answer to a call that every client makes before a recording may have begun. `player` is the recorded one.
    fn startup_response(&self, _request: &Record, _player: Option<&str>) -> Option<Value> {
        None
    }

    /// The body by which the game's server refuses a request. With none, HTTP does.
    fn error_response(&self, _request: &Record) -> Option<Value> {
        None
    }
}

fn is_credential(field: &str) -> bool {
    ["token", "ticket", "session"].iter().any(|part| field.contains(part))
}

/// What an [`Account`] starts from.
pub struct AccountSetup<'a> {
    /// Counts from 0.
    pub seat: usize,
    /// All that this player sent and heard.
    pub recorded: &'a [&'a Record],
    /// From `--set`, with names in lower case.
    pub fields: &'a [(String, String)],
    /// Whether the server under test speaks TLS.
    pub is_secure: bool,
}

/// One client's state while it talks to a live server.
pub trait ClientAccount: Send {
    /// The request that registers it, if the game has one and the recording does not.
    fn signup(&self) -> Option<Record> {
        None
    }

    /// Makes a recorded request, upgrade or emit this client's own. Its URL is the live one already.
    fn prepare(&mut self, _message: &mut Record, _body: &mut Value) {}

    fn on_receive(&mut self, _message: &Record) {}
}

/// A protocol with no rules of its own.
pub struct PlainAdapter;

impl ReplayAdapter for PlainAdapter {}

impl ClientAccount for PlainAdapter {}
