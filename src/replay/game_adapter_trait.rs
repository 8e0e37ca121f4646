//! What `serve` and `verify` need to know of a game. The defaults replay ordinary HTTP and WebSocket traffic.

use std::time::Duration;

use serde_json::Value;

use crate::model::{Authority, Dir, HttpHead, Record, RuleId};

/// The rules of one game that a replay must follow. A game registers it as an extension.
pub trait ReplayAdapter: Send + Sync {
    /// Adds the messages that the game's client sent and the recording lacks, and sets each record's `player`.
    fn complete_recording(&self, _records: &mut Vec<Record>) {}

    /// Returns the player that a record belongs to, for a game whose players each need a [`ClientAccount`].
    fn player<'a>(&self, _record: &'a Record) -> Option<&'a str> {
        None
    }

    /// Returns the part of a request's path that is the same on every server, without a leading `/`.
    fn endpoint<'a>(&self, request: &'a HttpHead) -> &'a str {
        request.path().strip_prefix('/').unwrap_or(request.path())
    }

    /// Whether a field of a client's message differs from one run or install to the next, so that `serve` must not
    /// compare it.
    fn is_volatile(&self, _message: &Record, field: &str) -> bool {
        const VOLATILE_NAMES: [&str; 13] =
            ["_", "t", "ts", "time", "timestamp", "nonce", "rand", "rnd", "sig", "signature", "sid", "uid", "user_id"];
        const PERSONAL_PARTS: [&str; 7] = ["password", "secret", "api_key", "apikey", "csrf", "device_id", "email"];
        let field = field.to_ascii_lowercase();
        VOLATILE_NAMES.contains(&field.as_str())
            || is_credential(&field)
            || PERSONAL_PARTS.iter().any(|part| field.contains(part))
    }

    /// Returns the kind of id that a field holds, or `None` if it holds no id that servers hand out. `verify` replaces
    /// a recorded id with the live one in all fields of its kind.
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

    /// Returns the name by which an emit is matched. Emits that have the same effect share one.
    fn canonical_name<'a>(&self, emit: &'a Record) -> &'a str {
        &emit.name
    }

    /// Returns the arguments of the ack for a live emit, given those of the recorded ack. `None` means no ack is due.
    fn ack(&self, _emit: &Record, recorded: Option<Value>) -> Option<Value> {
        recorded
    }

    /// Returns the game's own heartbeat message in that direction, or `None` if it has none.
    fn heartbeat(&self, _dir: Dir) -> Option<Record> {
        None
    }

    /// Returns how long the client waits before it repeats its request, or `None` if the response is final.
    fn retry_after(&self, _response: &Record) -> Option<Duration> {
        None
    }

    /// Returns the JSON pointer and the value of a message's result code, which a server under test must repeat.
    fn result_code(&self, _answer: &Record) -> Option<(&'static str, i64)> {
        None
    }

    /// Returns the JSON pointer of the part of a response that should hold its data, if that part is empty.
    fn empty_part(&self, _response: &Record) -> Option<&'static str> {
        None
    }

    /// Returns the paths other than `/` under which the game's servers have their endpoints.
    fn base_paths(&self) -> &'static [&'static str] {
        &[]
    }

    /// Returns what a message is to a two-player match in which the server decides who goes first.
    fn match_part(&self, _message: &Record) -> MatchPart {
        MatchPart::Other
    }

    /// Returns what an emit and the push that relays it have in common, for a name that is sent several times in a
    /// row. By this `verify` tells which of those pushes is missing.
    fn relay_identity(&self, _message: &Record) -> Option<String> {
        None
    }

    /// Returns the number in an emit's body by which the client counts its emits on one socket.
    fn emit_number<'a>(&self, _emit: &Record, _body: &'a mut Value) -> Option<&'a mut Value> {
        None
    }

    /// Returns the rules of `check` that judge what a client sends. In `verify`, that is only what was recorded.
    fn client_rules(&self) -> &'static [RuleId] {
        &[]
    }

    /// Returns the fields of `--set` that tell one player from another.
    fn account_fields(&self) -> &'static [&'static str] {
        &[]
    }

    /// Returns the state of a client that is about to send again what one player sent.
    fn new_account(&self, _setup: &AccountSetup) -> anyhow::Result<Box<dyn ClientAccount>> {
        Ok(Box::new(PlainAdapter))
    }

    /// Returns an id for the sender of a request or of a socket's upgrade, by which `serve` tells its clients apart.
    fn client_id(&self, _request: &Record) -> Option<String> {
        None
    }

    /// Guesses the key of a live request that did not decode, from a recorded request that it may resemble.
    fn recover_key(&self, _request: &Record, _recorded: &Record) -> Option<String> {
        None
    }

    /// Fits a recorded response to a live request, whose client reaches the server at `address`. If this changes the
    /// body of a response that has no `key`, it must also empty `raw`.
    fn adapt_response(&self, _request: &Record, _response: &mut Record, _address: &Authority) {}

    /// Fits a recorded push to the live client, given the newest message that this client sent on the socket.
    fn adapt_push(&self, _newest_live: &Record, _push: &mut Record) {}

    /// Returns the response body for a call that every client makes at start-up, which a recording may have missed.
    /// Returns `None` for any other call. `player` is the recording's first player.
    fn startup_response(&self, _request: &Record, _player: Option<&str>) -> Option<Value> {
        None
    }

    /// Returns the body with which the game's server refuses a request. With `None`, `serve` answers with a 404.
    fn error_response(&self, _request: &Record) -> Option<Value> {
        None
    }
}

fn is_credential(field: &str) -> bool {
    ["token", "ticket", "session"].iter().any(|part| field.contains(part))
}

/// What a message is to a two-player match.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MatchPart {
    /// The push that tells a player when its turn is. The two players are told different numbers.
    Seating(i64),
    /// The push that tells a player that the match is over.
    End,
    /// A move, or a report of the result. It belongs to the match even if it comes after the end.
    Play,
    /// Any other message, which belongs to the match only until its end.
    Other,
}

/// What a [`ClientAccount`] is created from.
pub struct AccountSetup<'a> {
    /// The player's number, from 0.
    pub seat: usize,
    /// All that this player sent and received in the recording.
    pub recorded: &'a [&'a Record],
    /// The player's `--set` values, with names in lower case.
    pub fields: &'a [(String, String)],
    /// Whether the server under test speaks TLS.
    pub is_secure: bool,
}

/// One client's state while it talks to a live server.
pub trait ClientAccount: Send {
    /// Returns the request that registers the account, if the game has one and the recording does not.
    fn signup(&self) -> Option<Record> {
        None
    }

    /// Puts this client's ids and credentials into a recorded request, upgrade or emit, which has its live URL already.
    fn prepare(&mut self, _message: &mut Record, _body: &mut Value) {}

    /// Updates the client's state from a response, push or ack of the live server.
    fn on_receive(&mut self, _message: &Record) {}
}

/// The adapter, and the account, for traffic that is no game's.
pub struct PlainAdapter;

impl ReplayAdapter for PlainAdapter {}

impl ClientAccount for PlainAdapter {}
