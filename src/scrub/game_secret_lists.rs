//! What a game or profile tells the scrubber to hide. `docs/scrubbing.md` has the rules.

use std::sync::Arc;

use serde::Deserialize;

use crate::model::{BodyPath, Glob, HostPattern, HttpHead, Json, JsonRef, PathSegment, Record, fold_key};

/// Lists of patterns that say where a game's secrets are. Letter case, `_` and `-` do not count in a pattern, and `*`
/// stands for anything.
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
    /// The ids of accounts, and of what links to accounts, such as battles and rooms.
    pub ids: Vec<String>,
    /// People's names.
    pub names: Vec<String>,
    /// Personal values that are often everyday words: a country, a birthday, a chat line, a device's model.
    pub details: Vec<String>,
    /// Hosts, IP addresses and URLs. In a URL, only the host is replaced.
    pub addresses: Vec<String>,
    /// Hashes of the message, which are zeroed for [`Codec::encode`](crate::decode::Codec::encode) to compute again.
    pub digests: Vec<String>,
    /// Log text, in which an id may follow its key after a mere space.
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
    /// Splits patterns with white space between them into a list.
    pub fn list(patterns: &str) -> Vec<String> {
        patterns.split_whitespace().map(Into::into).collect()
    }

    /// Whether these lists have a pattern that replaces the value of `key`, in any message and under any parent.
    pub fn lists_key(&self, key: &str) -> bool {
        let key = fold_key(key);
        let lists = [&self.tokens, &self.ids, &self.names, &self.details, &self.addresses, &self.digests];
        lists.into_iter().flatten().any(|pattern| SecretPattern::parse(pattern).key.matches(&key))
    }
}

/// One parsed pattern of [`Secrets`]: `message:parents.key+sibling`. Its globs match what [`fold_key`] returns.
pub(crate) struct SecretPattern {
    /// The names of the messages in which the pattern applies. With `None`, it applies in all.
    pub(crate) message: Option<Glob>,
    /// The keys directly above `key`. It may be empty.
    pub(crate) parents: BodyPath,
    pub(crate) key: Glob,
    /// Another key that the same object must have.
    pub(crate) sibling: Option<Glob>,
}

impl SecretPattern {
    pub(crate) fn parse(mut text: &str) -> Self {
        let mut message = None;
        if let Some((name, rest)) = text.rsplit_once(':') {
            message = Some(folded_glob(name));
            text = rest;
        }

        let mut sibling = None;
        if let Some((rest, key)) = text.split_once('+') {
            sibling = Some(folded_glob(key));
            text = rest;
        }

        let mut keys = text.trim_start_matches('.').split('.');
        let key = folded_glob(keys.next_back().unwrap_or_default());
        Self { message, parents: keys.map(PathSegment::key_pattern).collect(), key, sibling }
    }
}

/// A glob that matches what [`fold_key`] returns.
pub(crate) fn folded_glob(pattern: &str) -> Glob {
    Glob::new(&fold_key(pattern))
}

/// What the scrubber must know of a game that lists of patterns cannot say.
#[derive(Clone, Debug, Default)]
pub struct SecretHooks {
    /// Returns whether a request comes from the game's client, even if it was not decoded and went to another host.
    pub is_own_request: Option<fn(&HttpHead) -> bool>,
    /// Whether the protocol is known never to use people's names as keys.
    pub has_fixed_keys: bool,
    /// Whether messages are named after their bodies, so that one which the game did not decode may have any name.
    pub is_named_by_body: bool,
    /// Returns every secret that can be computed from a record, whether it is ever sent or not.
    pub derive: Option<fn(&Record) -> Vec<Derived>>,
    /// Returns the plain value of a header that the game obfuscates, given the header's name and value.
    pub reveal_header: Option<fn(&str, &str) -> Option<String>>,
    /// The inverse of `reveal_header`: obfuscates a plain value, given the header's name and that value.
    pub disguise_header: Option<fn(&str, &str) -> String>,
    /// A made-up [`Record::key`], with which to encode wire bytes for a call that another tool decoded.
    pub spare_key: Option<&'static str>,
    /// Makes a scrubbed body consistent where it holds the same data in two forms, given the unscrubbed record.
    /// Returns `None` to leave the body as it is.
    pub settle: Option<fn(&Record, &Json) -> Option<Json>>,
}

/// A secret that is computed from other secrets, so its placeholder must be computed from theirs.
pub struct Derived {
    pub value: String,
    /// The secrets that `value` was computed from.
    pub from: Vec<String>,
    /// Computes the value from `from`, or the placeholder from their placeholders.
    pub make: Derivation,
}

/// A function from the texts of some secrets to the text of another.
pub type Derivation = Arc<dyn Fn(&[&str]) -> String + Send + Sync>;

/// Finds and replaces the secrets that a game's keys are made of, where the traffic carries them. A game registers it
/// as an extension, and is asked about its own records only.
pub trait TrafficSecrets: Send + Sync {
    /// Calls `add_secret` with each such secret of a record, and returns those that are computed from them.
    fn find(&self, record: &Record, add_secret: &mut dyn FnMut(&str)) -> Vec<Derived>;

    /// Replaces each value in the record's `key` with what `scrub` returns for it, if anything, and removes any
    /// ciphertext from its head.
    fn scrub_metadata(&self, record: &mut Record, scrub: &mut dyn FnMut(TrafficValue) -> Option<String>);

    /// Returns `scrubbed` with the stand-in of each such secret that `original` has, or `None` if nothing changes.
    fn scrub_body(
        &self,
        record: &Record,
        original: JsonRef,
        scrubbed: JsonRef,
        stand_in: &mut dyn FnMut(&str) -> Option<String>,
    ) -> Option<Json>;
}

/// A value that a record took from another message. It must be scrubbed as it is there.
pub enum TrafficValue<'a> {
    Secret(&'a str),
    /// A header's name and value.
    Header(&'a str, &'a str),
    /// The name and value of a field, or of a URL's parameter.
    Field(&'a str, &'a str),
    /// A URL from its path on.
    Url(&'a str),
}
