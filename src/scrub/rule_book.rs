//! Which keys and headers hold what.

use std::{borrow::Cow, cell::OnceCell, hash::BuildHasher, sync::OnceLock};

use foldhash::{HashMap, quality::RandomState};

use super::{
    columns::ColumnClasses,
    coverage::Coverage,
    default_patterns,
    pairs::{ValueKey, name_key_prefix},
    rpc::{is_login_method, is_method_key, is_parameters_key},
    secrets::{SecretPattern, folded_glob},
};
use crate::{
    decode::Games,
    model::{Authority, Glob, HostPattern, JsonRef, JsonScanner, JsonToken, JsonType, Kind, Record, fold_key},
    scrub::{SecretHooks, Secrets},
};

/// The lists of [`Secrets`]. Where a value is in several, the first counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum SecretClass {
    Address,
    Token,
    /// A token by the name of its key, in any protocol.
    Guess,
    Id,
    Name,
    Detail,
    /// The value of a cookie whose name says nothing. It may be a session's id, or a mere setting.
    Cookie,
    Digest,
    Log,
    Keep,
    /// A credential if it is long.
    Signature,
    /// One of the protocol's codes, which no name rewrites.
    Code,
    /// It refers to a person, whose name counts there in any letter case.
    Mention,
    /// The unnamed parameters of a login call, of which the strings are credentials.
    LoginParameter,
}

impl SecretClass {
    pub(super) fn is_secret(self) -> bool {
        self < Self::Digest
    }

    /// Whether it only says how to search a value. A hint gives way to the class of the object around it.
    pub(super) fn is_hint(self) -> bool {
        self > Self::Keep
    }
}

/// The rules of every game in play.
pub(super) struct RuleBook {
    pub(super) games: Games,
    /// In the order of `games`.
    lists: Vec<Secrets>,
    /// Each game's, and then those for all other traffic. Most sessions need only one or two.
    rules: Vec<OnceLock<GameRules>>,
    pub(super) coverage: Coverage,
}

pub(super) struct GameRules {
    pub(super) fields: KeyPatterns,
    pub(super) headers: KeyPatterns,
    dropped: Vec<Glob>,
    pub(super) hooks: SecretHooks,
    /// Whether these are the rules for traffic that no game's lists cover.
    pub(super) is_unknown_game: bool,
}

impl RuleBook {
    pub(super) fn new(games: &Games) -> Self {
        let mut lists = Vec::new();
        for game in games.iter() {
            let mut secrets = game.extension::<Secrets>().cloned().unwrap_or_default();
            secrets.hosts.extend(game.hosts());
            lists.push(secrets);
        }
        let rules = (0..=lists.len()).map(|_| OnceLock::new()).collect();
        Self { games: games.clone(), lists, rules, coverage: Coverage::default() }
    }

    /// Notes where these records show each game's traffic to be. Call it before learning from them.
    pub(super) fn note_coverage(&mut self, records: &[Record]) {
        for record in records {
            let seen = self.decoding_game(record).or_else(|| self.game_by_address(record));
            if let Some(game) = seen.or_else(|| self.requesting_game(record)) {
                self.coverage.add(record, game);
            }
        }
        for record in records {
            if record.protocol.is_transport() && self.coverage.game_of(record).is_none() {
                self.coverage.add_uncovered(record);
            }
        }
    }

    fn decoding_game(&self, record: &Record) -> Option<usize> {
        self.games.iter().position(|game| game.owns_protocol(&record.protocol))
    }

    fn game_by_address(&self, record: &Record) -> Option<usize> {
        self.game_of_host(&record.host).or_else(|| self.coverage.game_of(record))
    }

    fn game_of_host(&self, host: &str) -> Option<usize> {
        self.lists.iter().position(|secrets| secrets.hosts.iter().any(|pattern| pattern.matches(host)))
    }

    fn requesting_game(&self, record: &Record) -> Option<usize> {
        let request = record.http.as_ref().filter(|_| record.kind == Kind::Request)?;
        self.lists.iter().position(|secrets| secrets.hooks.is_own_request.is_some_and(|is_own| is_own(request)))
    }

    /// A profile that `--profile` names also holds at a bare address, and everywhere if it lists no hosts.
    fn chosen_game(&self, record: &Record) -> Option<usize> {
        let is_bare_address = || {
            let server = Authority::new(&record.host, None);
            server.ip().is_some() || server.is_loopback()
        };
        self.games.iter().zip(&self.lists).position(|(game, secrets)| {
            game.is_chosen() && game.codec().framing().is_none() && (secrets.hosts.is_empty() || is_bare_address())
        })
    }

    /// The position of the game whose lists cover the record.
    fn game_of(&self, record: &Record) -> Option<usize> {
        let known = self.decoding_game(record).or_else(|| self.game_by_address(record));
        known.or_else(|| self.requesting_game(record)).or_else(|| self.chosen_game(record))
    }

    /// The rules for a record, and the name by which their patterns know it. With `None`, it may have any name.
    pub(super) fn rules_for<'r>(&self, record: &'r Record) -> (&GameRules, Option<&'r str>) {
        let position = self.game_of(record);
        let rules = self.rules[position.unwrap_or(self.lists.len())].get_or_init(|| self.compile(position));
        let may_have_any_name = || {
            let game = position.and_then(|position| self.games.iter().nth(position));
            match &record.http {
                Some(http) => game.is_some_and(|game| game.is_dormant() || game.codec().may_name_by_body(http)),
                None => record.event.is_none(),
            }
        };
        if rules.hooks.is_named_by_body && record.protocol.is_transport() && may_have_any_name() {
            return (rules, None);
        }
        // An ack has its event's name, but not its layout.
        (rules, Some(if record.kind == Kind::Ack { "" } else { &record.name }))
    }

    fn compile(&self, game: Option<usize>) -> GameRules {
        let own = game.map(|position| &self.lists[position]);
        let mut patterns = Vec::new();
        let mut dropped = Vec::new();
        if let Some(own) = own {
            patterns.extend(listed(own));
            dropped.extend(own.drop.iter().map(|name| folded_glob(name)));
            // Two profiles may share a host, and the lists of each cover all traffic with it.
            for other in self.lists.iter().filter(|other| !std::ptr::eq(*other, own) && share_a_host(own, other)) {
                patterns.extend(listed(other).filter(|(class, _)| class.is_secret()));
                dropped.extend(other.drop.iter().map(|name| folded_glob(name)));
            }
        }
        for (class, list) in default_patterns::LISTS {
            patterns.extend(list.split_whitespace().map(|text| (class, text)));
        }
        let mut headers: Vec<(SecretClass, &str)> =
            patterns.iter().filter_map(|&(class, text)| Some((class, text.strip_prefix(HEADER)?))).collect();
        // Those that are kept go first, being exceptions to the wildcards.
        headers.sort_by_key(|&(class, _)| class != SecretClass::Keep);
        patterns.retain(|(_, text)| !text.starts_with(HEADER));
        GameRules {
            fields: KeyPatterns::new(patterns.into_iter()),
            headers: KeyPatterns::new(headers.into_iter()),
            dropped,
            is_unknown_game: own.is_none(),
            hooks: own.map(|own| own.hooks.clone()).unwrap_or_default(),
        }
    }

    pub(super) fn is_game_host(&self, host: &str) -> bool {
        self.games
            .iter()
            .zip(&self.lists)
            .any(|(game, secrets)| !game.is_dormant() && secrets.hosts.iter().any(|pattern| pattern.matches(host)))
    }

    /// Each game, with what the scrubber knows of its codec.
    pub(super) fn all_hooks(&self) -> impl Iterator<Item = &SecretHooks> {
        self.lists.iter().map(|secrets| &secrets.hooks)
    }
}

fn share_a_host(one: &Secrets, other: &Secrets) -> bool {
    let overlap =
        |one: &HostPattern, other: &HostPattern| one == other || one.matches(other.base()) || other.matches(one.base());
    one.hosts.iter().any(|host| other.hosts.iter().any(|others| overlap(host, others)))
}

impl GameRules {
    pub(super) fn drops(&self, message: Option<&str>) -> bool {
        self.dropped.iter().any(|glob| matches_message(glob, message))
    }
}

const HEADER: &str = "header:";

fn listed(secrets: &Secrets) -> impl Iterator<Item = (SecretClass, &str)> {
    let lists = [
        (SecretClass::Digest, &secrets.digests),
        (SecretClass::Address, &secrets.addresses),
        (SecretClass::Token, &secrets.tokens),
        (SecretClass::Id, &secrets.ids),
        (SecretClass::Name, &secrets.names),
        (SecretClass::Detail, &secrets.details),
        (SecretClass::Log, &secrets.logs),
        (SecretClass::Keep, &secrets.keep),
    ];
    lists.into_iter().flat_map(|(class, list)| list.iter().map(move |text| (class, text.as_str())))
}

/// Where a value is: its key, and the keys above it.
#[derive(Clone, Copy)]
pub(super) struct KeyChain<'a> {
    pub(super) key: &'a str,
    pub(super) parent: Option<&'a KeyChain<'a>>,
    pub(super) siblings: Option<&'a Siblings<'a>>,
    /// If the value is a JSON array or object, a scanner that is just past its opening bracket.
    pub(super) contents: Option<&'a JsonScanner<'a>>,
}

impl<'a> KeyChain<'a> {
    pub(super) fn root(key: &'a str) -> Self {
        Self { key, parent: None, siblings: None, contents: None }
    }

    pub(super) fn member(key: &'a str, parent: Option<&'a Self>, siblings: &'a Siblings<'a>) -> Self {
        Self { key, parent, siblings: Some(siblings), contents: None }
    }

    /// The keys above the value's own, innermost first.
    pub(super) fn ancestors(&self) -> impl Iterator<Item = &str> {
        std::iter::successors(self.parent, |path| path.parent).map(|path| path.key)
    }

    /// Whether the value is a JSON array or object that is too large to be one setting.
    fn holds_payload(&self) -> bool {
        const MAX_SETTING_TOKENS: usize = 64;
        let Some(&contents) = self.contents else { return false };
        let mut depth = 1;
        for token in contents.take(MAX_SETTING_TOKENS) {
            match token {
                JsonToken::Open(_) => depth += 1,
                JsonToken::Close if depth == 1 => return false,
                JsonToken::Close => depth -= 1,
                JsonToken::Scalar(_) => {}
            }
        }
        true
    }
}

/// A name and its value, as a form, a multipart body or an XML element has them.
pub(super) type NamedValue<'a> = (Cow<'a, str>, Cow<'a, str>);

/// An object, whose keys are read only if a pattern asks about them.
pub(super) struct Siblings<'a> {
    members: Members<'a>,
    /// The patterns whose second key it has.
    satisfies: OnceCell<Vec<usize>>,
    /// As in `{"name": "password", "value": "…"}`: the class that each such name gives, by the prefix of its key.
    labels: OnceCell<HashMap<String, SecretClass>>,
    holds_only_objects: OnceCell<bool>,
    is_login_call: OnceCell<bool>,
    pub(super) columns: OnceCell<Option<ColumnClasses>>,
    pub(super) key_counts: OnceCell<KeyCounts>,
}

enum Members<'a> {
    Json(JsonScanner<'a>),
    Fields(&'a [NamedValue<'a>]),
}

/// How many of an object's keys equal a known secret, and how the others start.
#[derive(Clone, Copy, Default)]
pub(super) struct KeyCounts {
    pub(super) known: usize,
    pub(super) capitalised: usize,
    pub(super) other: usize,
}

impl<'a> Siblings<'a> {
    /// `start` is just past the opening brace.
    pub(super) fn of_json(start: JsonScanner<'a>) -> Self {
        Self::new(Members::Json(start))
    }

    pub(super) fn of_fields(fields: &'a [NamedValue<'a>]) -> Self {
        Self::new(Members::Fields(fields))
    }

    fn new(members: Members<'a>) -> Self {
        Self {
            members,
            satisfies: OnceCell::new(),
            labels: OnceCell::new(),
            holds_only_objects: OnceCell::new(),
            is_login_call: OnceCell::new(),
            columns: OnceCell::new(),
            key_counts: OnceCell::new(),
        }
    }

    /// Calls `visit` with each key, and with its value if that is a string. JSON's escapes are still in the value.
    pub(super) fn for_each(&self, mut visit: impl FnMut(&str, Option<&str>)) {
        match self.members {
            Members::Json(start) => {
                for (key, value) in start.entries() {
                    let value = value.text();
                    let string = value.strip_prefix('"').and_then(|value| value.strip_suffix('"'));
                    visit(&key.as_str().unwrap_or_default(), string);
                }
            }
            Members::Fields(fields) => {
                for (name, value) in fields {
                    visit(name, Some(value));
                }
            }
        }
    }

    /// Whether one of the members is the name of a method that logs in.
    fn is_login_call(&self) -> bool {
        *self.is_login_call.get_or_init(|| {
            let mut is_login_call = false;
            self.for_each(|key, value| is_login_call |= is_method_key(key) && value.is_some_and(is_login_method));
            is_login_call
        })
    }

    /// The keys and values of a JSON object. Other formats give none.
    pub(super) fn json_members(&self) -> impl Iterator<Item = (Cow<'a, str>, JsonRef<'a>)> {
        let start = match self.members {
            Members::Json(start) => Some(start),
            Members::Fields(_) => None,
        };
        start.into_iter().flat_map(JsonScanner::entries).map(|(key, value)| (key.as_str().unwrap_or_default(), value))
    }

    pub(super) fn holds_only_objects(&self) -> bool {
        let Members::Json(start) = self.members else { return false };
        *self.holds_only_objects.get_or_init(|| start.entries().all(|(_, value)| value.json_type() == JsonType::Object))
    }
}

/// The patterns that end in a key, and those that ask for it beside theirs.
#[derive(Clone)]
struct Roles {
    ends: Vec<usize>,
    beside: Vec<usize>,
    value_key: Option<ValueKey>,
    holds_parameters: bool,
    /// Of a form's key such as `auth[id]`, the part before the last brackets.
    parent: Option<String>,
}

const LONGEST_KEY: usize = 64;

/// With the hash of its key.
type Memo = (u64, Roles);

pub(super) struct KeyPatterns {
    patterns: Vec<SecretPattern>,
    classes: Vec<SecretClass>,
    /// A session has few keys and repeats them endlessly. Filled once, so that threads share it without a lock.
    memos: Vec<OnceLock<Memo>>,
    hasher: RandomState,
    names_numbers: bool,
}

impl KeyPatterns {
    const MEMOS: usize = 8192;

    fn new<'a>(listed: impl Iterator<Item = (SecretClass, &'a str)>) -> Self {
        let (classes, patterns): (Vec<_>, Vec<_>) =
            listed.map(|(class, text)| (class, SecretPattern::parse(text))).unzip();
        let keys = || patterns.iter().flat_map(|pattern| pattern.sibling.iter().chain([&pattern.key]));
        let names_numbers = keys().any(|glob| {
            glob.literals().concat().parse::<u64>().is_ok_and(|number| number > 9 || glob.literals().len() > 1)
        });
        Self {
            patterns,
            classes,
            names_numbers,
            hasher: RandomState::default(),
            memos: vec![OnceLock::new(); Self::MEMOS],
        }
    }

    /// What the first pattern that matches says, in a message of that name.
    #[inline]
    pub(super) fn classify(&self, message: Option<&str>, path: &KeyChain) -> Option<SecretClass> {
        let holds = |&&number: &&usize| {
            let (pattern, above) = (&self.patterns[number], std::iter::successors(path.parent, |path| path.parent));
            pattern.message.as_ref().is_none_or(|glob| matches_message(glob, message))
                && pattern.parents.matches_end(above.map(|path| path.key))
                && (pattern.sibling.is_none()
                    || path.siblings.is_some_and(|object| self.satisfied(object).contains(&number)))
        };
        let roles = self.roles(path.key);
        let listed = roles.ends.iter().find(holds).map(|&number| self.classes[number]);
        if let Some(value_key) = &roles.value_key
            && (!value_key.is_generic || listed.is_none_or(SecretClass::is_hint))
            && let Some(class) = self.class_from_pair_name(message, path, value_key)
        {
            return Some(class);
        }
        if roles.holds_parameters
            && listed.is_none_or(SecretClass::is_hint)
            && path.siblings.is_some_and(Siblings::is_login_call)
        {
            return Some(SecretClass::LoginParameter);
        }
        if let Some(parent) = &roles.parent
            && listed.is_none_or(SecretClass::is_hint)
            && self.classify(message, &KeyChain::root(parent)).is_some_and(SecretClass::is_secret)
        {
            return Some(SecretClass::Detail);
        }
        listed
    }

    /// Returns the class that a pair's name gives the value at `path`, whatever its own key says.
    pub(super) fn classify_pair_value(&self, message: Option<&str>, path: &KeyChain) -> Option<SecretClass> {
        self.class_from_pair_name(message, path, self.roles(path.key).value_key.as_ref()?)
    }

    fn class_from_pair_name(
        &self,
        message: Option<&str>,
        path: &KeyChain,
        value_key: &ValueKey,
    ) -> Option<SecretClass> {
        if value_key.is_generic && path.holds_payload() {
            return None;
        }
        self.labelled(message, path.siblings?, &value_key.prefix)
    }

    /// The class of the value of a name and value pair, if its name is a secret key.
    fn labelled(&self, message: Option<&str>, object: &Siblings, prefix: &str) -> Option<SecretClass> {
        let labels = object.labels.get_or_init(|| {
            let mut labels = HashMap::default();
            object.for_each(|key, value| {
                if let Some(label) = value.filter(|label| label.len() < LONGEST_KEY)
                    && let Some(prefix) = name_key_prefix(key, label)
                    && let Some(class) =
                        self.classify(message, &KeyChain::root(label)).filter(|class| class.is_secret())
                {
                    labels.insert(prefix, class);
                }
            });
            labels
        });
        labels.get(prefix).copied()
    }

    fn satisfied<'a>(&self, object: &'a Siblings) -> &'a [usize] {
        object.satisfies.get_or_init(|| {
            let mut satisfied = Vec::new();
            object.for_each(|key, _| satisfied.extend_from_slice(&self.roles(key).beside));
            satisfied
        })
    }

    #[inline]
    fn roles(&self, key: &str) -> Cow<'_, Roles> {
        // Where no pattern names a number, all ids that serve as keys are one key.
        let is_id = !self.names_numbers && key.len() > 1 && key.bytes().all(|byte| byte.is_ascii_digit());
        let key = if is_id { "#" } else { key };
        // Other ids that serve as keys would crowd out the keys that repeat.
        if key.len() < LONGEST_KEY && (key.len() == 1 || !key.starts_with(|first: char| first.is_ascii_digit())) {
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
        let whole = fold_key(key);
        // A form spells a path within one key, as `user[pin]` or `user.pin`.
        let last = key.trim_end_matches(['[', ']']).rsplit_once(['[', '.', ';', '$']).map(|(_, last)| fold_key(last));
        let matches = |glob: &Glob| glob.matches(&whole) || last.as_ref().is_some_and(|last| glob.matches(last));
        let bracketed = key.rsplit_once('[').filter(|_| key.ends_with(']') && key.len() < LONGEST_KEY);
        let parent = bracketed.map(|(parent, _)| parent.to_owned());
        let mut roles = Roles {
            ends: Vec::new(),
            beside: Vec::new(),
            value_key: ValueKey::parse(key),
            holds_parameters: is_parameters_key(key),
            parent,
        };
        for (number, pattern) in self.patterns.iter().enumerate() {
            if matches(&pattern.key) {
                roles.ends.push(number);
            }
            if pattern.sibling.as_ref().is_some_and(matches) {
                roles.beside.push(number);
            }
        }
        roles
    }
}

const MAX_BASE_SEGMENTS: usize = 16;

fn matches_message(glob: &Glob, name: Option<&str>) -> bool {
    let Some(name) = name else { return true };
    let name = fold_key(name);
    let mut ends = name.match_indices('/').take(MAX_BASE_SEGMENTS).map(|(slash, _)| &name[slash + 1..]);
    glob.matches(&name) || (name.starts_with('/') && ends.any(|end| glob.matches(end)))
}
