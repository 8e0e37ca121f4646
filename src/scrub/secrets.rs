//! What an export must hide of a game's traffic. `docs/scrubbing.md` has the rules.

use serde::Deserialize;

use crate::model::{HostPattern, HttpHead, Json, Record};

/// Lists of patterns. Letter case, `_` and `-` do not count, and `*` stands for anything.
///
/// | Pattern | Matches |
/// |---|---|
/// | `token`, `*viewer_id*` | That key at any depth, or that parameter of a URL, with all that it holds |
/// | `user_info.name` | The key within that one. Arrays are looked through. |
/// | `name+viewer_id` | `name`, in an object that also has `viewer_id` |
/// | `Chat*:text` | The key, in messages of that name only |
/// | `Touch:1` | That position of a body that is an array |
/// | `header:DEVICE_ID` | That HTTP header |
///
/// Cookies, authorization, passwords and the usual names of tokens need no listing.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Secrets {
    /// Credentials, and the ids of devices.
    pub tokens: Vec<String>,
    /// Of accounts, and of what links to them, such as battles and rooms.
    pub ids: Vec<String>,
    /// Of people.
    pub names: Vec<String>,
    /// Personal, but often an everyday word: a country, a birthday, a chat line, a device's model.
    pub details: Vec<String>,
    /// A host, an IP address or a URL, of which only the host is replaced.
    pub addresses: Vec<String>,
    /// Hashes of the message, which are zeroed for [`Codec::encode`](crate::decode::Codec::encode) to make again.
    pub digests: Vec<String>,
    /// Text in which an id may follow its key after a mere space.
    pub logs: Vec<String>,
    /// Game data, which stays even where it equals someone's id or name.
    pub keep: Vec<String>,
    /// Names of messages whose bodies are left out whole.
    pub drop: Vec<String>,
    /// Hosts that these lists cover besides [`Game::hosts`](crate::decode::Game::hosts), which may leave out those that
    /// are not to be captured.
    #[serde(skip)]
    pub hosts: Vec<HostPattern>,
    #[serde(skip)]
    pub hooks: SecretHooks,
}

impl Secrets {
    /// A list, from patterns with white space between them.
    pub fn list(patterns: &str) -> Vec<String> {
        patterns.split_whitespace().map(Into::into).collect()
    }
}

/// What the scrubber must know of a game that lists of patterns cannot say.
#[derive(Clone, Debug, Default)]
pub struct SecretHooks {
    /// Whether a request that the game does not decode is its client's all the same, at whatever host.
    pub is_own_request: Option<fn(&HttpHead) -> bool>,
    /// The protocol is known never to use people's names as keys.
    pub has_fixed_keys: bool,
    /// Messages are named after their bodies, so one that the game did not decode may have any name.
    pub is_named_by_body: bool,
    /// Every such value that follows from this record, whether it is ever sent or not.
    pub derive: Option<fn(&Record) -> Vec<Derived>>,
    /// The plain value of a header that the game obfuscates, from its name and value.
    pub reveal_header: Option<fn(&str, &str) -> Option<String>>,
    /// The inverse of `reveal_header`, from a name and a plain value.
    pub disguise_header: Option<fn(&str, &str) -> String>,
    /// A made-up `key`, to give wire bytes to a call that another tool decoded.
    pub spare_key: Option<&'static str>,
    /// For a body that says one thing twice: makes its scrubbed form agree with itself, given the unscrubbed record.
    pub settle: Option<fn(&Record, &Json) -> Option<Json>>,
}

/// A secret whose stand-in must follow from the stand-ins of other secrets.
pub struct Derived {
    pub value: String,
    pub from: Vec<String>,
    pub make: fn(&[&str]) -> String,
}
