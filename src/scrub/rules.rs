//! Which keys and headers hold what.

use std::{borrow::Cow, cell::OnceCell, hash::BuildHasher, sync::OnceLock};

use foldhash::quality::RandomState;

use crate::{
    decode::{Codec, Game, Games, Secrets},
    model::{HostPattern, Node, Protocol, Tokens},
};

/// The lists of [`Secrets`]. Where a value is in several, the first counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Class {
    Address,
    Token,
    /// A token by the name of its key, in any protocol.
    Guess,
    Id,
    Name,
    Detail,
    Digest,
    Log,
    Keep,
}

/// What is secret in any protocol.
fn common() -> Secrets {
    Secrets {
        tokens: Secrets::list(
            "*password *passwd *passphrase *passcode password_confirm* *password1 *password2 *password_hash *pwd
             pass user_pass old_pass new_pass pw otp pin pin_code secrets access_tokens refresh_tokens auth_tokens api_tokens bearer client_assertion token_value *token_hash
             *session_ticket *auth_ticket *login_ticket
             *token *token_secret *secret *secret_key *private_key *api_key *access_key *session_key
             auth authorization *auth_key *auth_code code_verifier code+state code+grant_type *credential *credentials
             sid session ticket *session_id *sessid *csrf* *xsrf* jwt sig *signature cookie cookies set-cookie *email *email_address
             *device_id
             header:*token* header:*secret* header:*password* header:*-key header:*auth header:*authentication
             header:*session* header:*csrf* header:*xsrf* header:*signature* header:*credential* header:*jwt*
             header:*device-id header:*ticket*",
        ),
        addresses: Secrets::list(
            "ip ip_address client_ip remote_addr
             header:x-forwarded-for header:forwarded header:*-real-ip header:*-client-ip header:*-connecting-ip",
        ),
        keep: Secrets::list(
            "header:sec-websocket-key header:sec-websocket-accept
             header:content-length header:content-type header:content-encoding
             header:transfer-encoding header:connection header:upgrade header:accept* header:date
             header:cache-control header:pragma header:vary header:keep-alive header:strict-transport-security",
        ),
        ..Secrets::default()
    }
}

/// The rules of every game in play.
pub(super) struct Rulebook {
    pub(super) games: Games,
    official: Vec<HostPattern>,
    each: Vec<Rules>,
    /// For traffic that no game claimed, which may be a game's all the same.
    ordinary: Rules,
    pub(super) headers: Patterns,
}

pub(super) struct Rules {
    pub(super) fields: Patterns,
    dropped: Vec<Glob>,
    pub(super) codec: Codec,
}

impl Rulebook {
    pub(super) fn new(games: &Games) -> Self {
        let all: Vec<Secrets> = games.iter().map(Game::secrets).collect();
        let common = common();
        let fields = |secrets| listed(secrets).filter(|(_, text)| !text.starts_with(HEADER));
        let guesses =
            || fields(&common).map(|(class, text)| (if class == Class::Token { Class::Guess } else { class }, text));
        let rules = |secrets| Rules {
            fields: Patterns::new(fields(secrets).chain(guesses())),
            dropped: secrets.drop.iter().map(|name| Glob::new(name)).collect(),
            codec: secrets.codec.clone(),
        };
        let borrowed = all.iter().flat_map(fields).filter(|(class, _)| matches!(class, Class::Token | Class::Id));
        let ordinary = Patterns::new(guesses().chain(borrowed));
        // The common ones that are kept go first, being exceptions to the wildcards.
        let (kept, headers): (Vec<_>, Vec<_>) = (all.iter().chain([&common]).flat_map(listed))
            .filter_map(|(class, text)| Some((class, text.strip_prefix(HEADER)?)))
            .partition(|(class, _)| *class == Class::Keep);
        Self {
            games: games.clone(),
            official: games.hosts(),
            each: all.iter().map(rules).collect(),
            ordinary: Rules { fields: ordinary, dropped: Vec::new(), codec: Codec::default() },
            headers: Patterns::new(kept.into_iter().chain(headers)),
        }
    }

    pub(super) fn of(&self, protocol: &Protocol) -> &Rules {
        self.each_game().find(|(game, _)| game.speaks(protocol)).map_or(&self.ordinary, |(_, rules)| rules)
    }

    pub(super) fn is_official(&self, host: &str) -> bool {
        self.official.iter().any(|official| official.matches(host))
    }

    pub(super) fn each_game(&self) -> impl Iterator<Item = (&dyn Game, &Rules)> {
        self.games.iter().zip(&self.each)
    }
}

impl Rules {
    pub(super) fn drops(&self, message: &str) -> bool {
        self.dropped.iter().any(|glob| glob.matches(message))
    }
}

const HEADER: &str = "header:";

fn listed(secrets: &Secrets) -> impl Iterator<Item = (Class, &str)> {
    let lists = [
        (Class::Digest, &secrets.digests),
        (Class::Address, &secrets.addresses),
        (Class::Token, &secrets.tokens),
        (Class::Id, &secrets.ids),
        (Class::Name, &secrets.names),
        (Class::Detail, &secrets.details),
        (Class::Log, &secrets.logs),
        (Class::Keep, &secrets.keep),
    ];
    lists.into_iter().flat_map(|(class, list)| list.iter().map(move |text| (class, text.as_str())))
}

/// Where a value is: its key, and the keys above it.
#[derive(Clone, Copy)]
pub(super) struct Path<'a> {
    pub(super) key: &'a str,
    pub(super) above: Option<&'a Path<'a>>,
    pub(super) object: Option<&'a Object<'a>>,
}

impl<'a> Path<'a> {
    pub(super) fn alone(key: &'a str) -> Self {
        Self { key, above: None, object: None }
    }
}

/// An object, whose keys are read only if a pattern asks about them.
pub(super) struct Object<'a> {
    start: Tokens<'a>,
    /// The patterns whose second key it has.
    satisfies: OnceCell<Vec<usize>>,
}

impl<'a> Object<'a> {
    pub(super) fn new(start: Tokens<'a>) -> Self {
        Self { start, satisfies: OnceCell::new() }
    }
}

struct Pattern {
    class: Class,
    message: Option<Glob>,
    key: Glob,
    /// Nearest first.
    above: Vec<Glob>,
    beside: Option<Glob>,
}

/// The patterns that end in a key, and those that ask for it beside theirs.
#[derive(Clone)]
struct Roles {
    ends: Vec<usize>,
    beside: Vec<usize>,
}

/// With the hash of its key.
type Memo = (u64, Roles);

pub(super) struct Patterns {
    patterns: Vec<Pattern>,
    /// A session has few keys and repeats them endlessly. Filled once, so that threads share it without a lock.
    memos: Vec<OnceLock<Memo>>,
    hasher: RandomState,
    names_numbers: bool,
}

impl Patterns {
    const MEMOS: usize = 8192;

    fn new<'a>(listed: impl Iterator<Item = (Class, &'a str)>) -> Self {
        let parse = |(class, text): (Class, &str)| {
            let (message, text) = text.rsplit_once(':').map_or((None, text), |(name, rest)| (Some(name), rest));
            let (text, beside) = text.split_once('+').map_or((text, None), |(text, key)| (text, Some(key)));
            let mut keys = text.trim_start_matches('.').rsplit('.').map(Glob::new);
            let key = keys.next()?;
            Some(Pattern {
                class,
                message: message.map(Glob::new),
                key,
                above: keys.collect(),
                beside: beside.map(Glob::new),
            })
        };
        let patterns: Vec<Pattern> = listed.filter_map(parse).collect();
        let keys = || patterns.iter().flat_map(|pattern| pattern.beside.iter().chain([&pattern.key]));
        let names_numbers =
            keys().any(|Glob(parts)| parts.concat().parse::<u64>().is_ok_and(|number| number > 9 || parts.len() > 1));
        Self { patterns, names_numbers, hasher: RandomState::default(), memos: vec![OnceLock::new(); Self::MEMOS] }
    }

    /// What the first pattern that matches says, in a message of that name.
    #[inline]
    pub(super) fn class(&self, message: &str, path: &Path) -> Option<Class> {
        let holds = |&&number: &&usize| {
            let (pattern, mut above) = (&self.patterns[number], std::iter::successors(path.above, |path| path.above));
            pattern.message.as_ref().is_none_or(|glob| glob.matches(message))
                && pattern.above.iter().all(|glob| above.next().is_some_and(|path| glob.matches(path.key)))
                && (pattern.beside.is_none()
                    || path.object.is_some_and(|object| self.satisfied(object).contains(&number)))
        };
        self.roles(path.key).ends.iter().find(holds).map(|&number| self.patterns[number].class)
    }

    fn satisfied<'a>(&self, object: &'a Object) -> &'a [usize] {
        object.satisfies.get_or_init(|| {
            let mut satisfied = Vec::new();
            for key in object.start.keys().filter_map(Node::as_str) {
                satisfied.extend_from_slice(&self.roles(&key).beside);
            }
            satisfied
        })
    }

    #[inline]
    fn roles(&self, key: &str) -> Cow<'_, Roles> {
        // Where no pattern names a number, all ids that serve as keys are one key.
        let is_id = !self.names_numbers && key.len() > 1 && key.bytes().all(|byte| byte.is_ascii_digit());
        let key = if is_id { "#" } else { key };
        // Other ids that serve as keys would crowd out the keys that repeat.
        if key.len() < 64 && (key.len() == 1 || !key.starts_with(|first: char| first.is_ascii_digit())) {
            let hash = self.hasher.hash_one(key);
            for slot in self.memos[hash as usize % Self::MEMOS..].iter().take(4) {
                let (known, roles) = slot.get_or_init(|| (hash, self.work_out(key)));
                if *known == hash {
                    return Cow::Borrowed(roles);
                }
            }
        }
        Cow::Owned(self.work_out(key))
    }

    #[cold]
    fn work_out(&self, key: &str) -> Roles {
        let key = fold(key);
        let matching = |glob: fn(&Pattern) -> Option<&Glob>| {
            let matches = |&number: &usize| glob(&self.patterns[number]).is_some_and(|glob| glob.matches_folded(&key));
            (0..self.patterns.len()).filter(matches).collect()
        };
        Roles { ends: matching(|pattern| Some(&pattern.key)), beside: matching(|pattern| pattern.beside.as_ref()) }
    }
}

/// The parts between its stars.
struct Glob(Vec<String>);

impl Glob {
    fn new(text: &str) -> Self {
        Self(fold(text).split('*').map(Into::into).collect())
    }

    fn matches(&self, text: &str) -> bool {
        self.matches_folded(&fold(text))
    }

    fn matches_folded(&self, text: &str) -> bool {
        let [first, middle @ .., last] = &self.0[..] else { return self.0[0] == text };
        let between = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
        between.and_then(|rest| middle.iter().try_fold(rest, |rest, part| Some(rest.split_once(part)?.1))).is_some()
    }
}

/// A form's `user[password]` ends in `password` too.
fn fold(text: &str) -> String {
    text.chars()
        .filter(|found| !matches!(found, '_' | '-' | '[' | ']'))
        .map(|found| found.to_ascii_lowercase())
        .collect()
}
