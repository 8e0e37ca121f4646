//! Chooses which game's lists of secrets apply to a record, and compiles them.

use std::sync::OnceLock;

use super::{
    default_patterns::DEFAULT_LISTS,
    game_by_host::Coverage,
    key_patterns::{KeyPatterns, matches_message_name},
    positions::PositionPatterns,
};
use crate::{
    decode::Games,
    model::{Authority, Glob, HostPattern, Kind, Record},
    scrub::{
        game_secret_lists::{SecretHooks, Secrets, folded_glob},
        secret_class::SecretClass,
    },
};

/// What a pattern for a header starts with.
const HEADER_PREFIX: &str = "header:";

/// The scrubbing rules of every loaded game. Within this file, a game is known by its index in `games`.
pub(crate) struct RuleBook {
    pub(crate) games: Games,
    /// Each game's lists, with all its hosts.
    lists: Vec<Secrets>,
    /// Each game's rules, and then those for all other traffic. They are compiled on first use, since most sessions need
    /// only one or two.
    rules: Vec<OnceLock<GameRules>>,
    coverage: Coverage,
}

/// The compiled patterns for one game's traffic: its own, and then the default ones.
pub(crate) struct GameRules {
    pub(crate) fields: KeyPatterns,
    pub(crate) positions: PositionPatterns,
    pub(crate) headers: KeyPatterns,
    /// The names of the messages whose bodies are left out.
    dropped: Vec<Glob>,
    pub(crate) hooks: SecretHooks,
    /// Whether these are the rules for traffic that no game's lists cover.
    pub(crate) is_unknown_game: bool,
}

impl GameRules {
    /// Whether the body of a message with this name is left out. `None` stands for a message that may have any name.
    pub(crate) fn drops(&self, message_name: Option<&str>) -> bool {
        self.dropped.iter().any(|glob| matches_message_name(glob, message_name))
    }
}

impl RuleBook {
    pub(crate) fn new(games: &Games) -> Self {
        let mut lists = Vec::new();
        for game in games.iter() {
            let mut secrets = game.extension::<Secrets>().cloned().unwrap_or_default();
            secrets.hosts.extend(game.hosts());
            lists.push(secrets);
        }
        let rules = (0..=lists.len()).map(|_| OnceLock::new()).collect();
        Self { games: games.clone(), lists, rules, coverage: Coverage::default() }
    }

    /// Notes on which servers and connections these records show each game's traffic. Call it before collecting their
    /// secrets.
    pub(crate) fn note_coverage(&mut self, records: &[Record]) {
        for record in records {
            if let Some(game) = self.recognised_game(record) {
                self.coverage.add(record, game);
            }
        }
        for record in records {
            if record.protocol.is_transport() && self.coverage.game_of(record).is_none() {
                self.coverage.add_uncovered(record);
            }
        }
    }

    /// Whether a server turned out to be a game's after some of its records had been noted as nobody's.
    pub(crate) fn has_late_coverage(&self) -> bool {
        self.coverage.has_late_coverage
    }

    /// Returns the rules for a record, and the message name that their patterns are matched against. The name is `None`
    /// if the message was not decoded and so may have any name.
    pub(crate) fn rules_for<'r>(&self, record: &'r Record) -> (&GameRules, Option<&'r str>) {
        let game = self.recognised_game(record).or_else(|| self.chosen_game(record));
        let rules = self.rules[game.unwrap_or(self.lists.len())].get_or_init(|| self.compile(game));
        if rules.hooks.is_named_by_body && record.protocol.is_transport() && self.may_have_any_name(record, game) {
            return (rules, None);
        }
        // An ack has its event's name, but not its layout.
        let name = if record.kind == Kind::Ack { "" } else { &record.name };
        (rules, Some(name))
    }

    /// Whether a game that is in use lists the host.
    pub(crate) fn is_game_host(&self, host: &str) -> bool {
        self.games.iter().zip(&self.lists).any(|(game, secrets)| !game.is_dormant() && lists_host(secrets, host))
    }

    /// The hooks of every loaded game.
    pub(crate) fn all_hooks(&self) -> impl Iterator<Item = &SecretHooks> {
        self.lists.iter().map(|secrets| &secrets.hooks)
    }

    /// Finds the game that decoded the record, that owns its server or connection, or whose client sent it.
    fn recognised_game(&self, record: &Record) -> Option<usize> {
        self.games
            .iter()
            .position(|game| game.owns_protocol(&record.protocol))
            .or_else(|| self.lists.iter().position(|secrets| lists_host(secrets, &record.host)))
            .or_else(|| self.coverage.game_of(record))
            .or_else(|| self.requesting_game(record))
    }

    fn requesting_game(&self, record: &Record) -> Option<usize> {
        let request = record.http.as_ref().filter(|_| record.kind == Kind::Request)?;
        self.lists.iter().position(|secrets| secrets.hooks.is_own_request.is_some_and(|is_own| is_own(request)))
    }

    /// Finds a profile that `--profile` names and that covers the record. Such a profile also covers any IP address or
    /// loopback host, and every host if it lists none.
    fn chosen_game(&self, record: &Record) -> Option<usize> {
        let is_bare_address = || {
            let server = Authority::new(&record.host, None);
            server.ip().is_some() || server.is_loopback()
        };
        self.games.iter().zip(&self.lists).position(|(game, secrets)| {
            game.is_chosen() && game.codec().framing().is_none() && (secrets.hosts.is_empty() || is_bare_address())
        })
    }

    /// Whether the game would have named an undecoded record after its body.
    fn may_have_any_name(&self, record: &Record, game: Option<usize>) -> bool {
        let Some(http) = &record.http else { return record.event.is_none() };
        let game = game.and_then(|index| self.games.iter().nth(index));
        game.is_some_and(|game| game.is_dormant() || game.codec().may_name_by_body(http))
    }

    /// Compiles the rules of a game, or with `None` those for traffic of no known game.
    fn compile(&self, game: Option<usize>) -> GameRules {
        let own = game.map(|index| &self.lists[index]);
        let mut patterns = Vec::new();
        let mut dropped = Vec::new();
        if let Some(own) = own {
            patterns.extend(classified_patterns(own));
            dropped.extend(own.drop.iter().map(|name| folded_glob(name)));
            // Two profiles may share a host, and the lists of each cover all traffic with it.
            for other in self.lists.iter().filter(|other| !std::ptr::eq(*other, own) && share_a_host(own, other)) {
                patterns.extend(classified_patterns(other).filter(|(class, _)| class.is_secret()));
                dropped.extend(other.drop.iter().map(|name| folded_glob(name)));
            }
        }
        for (class, list) in DEFAULT_LISTS {
            patterns.extend(list.split_whitespace().map(|pattern| (class, pattern)));
        }

        let mut fields = Vec::new();
        let mut headers = Vec::new();
        for (class, pattern) in patterns {
            match pattern.strip_prefix(HEADER_PREFIX) {
                Some(header) => headers.push((class, header)),
                None => fields.push((class, pattern)),
            }
        }
        // The headers that are kept go first, since they are exceptions to the wildcards.
        headers.sort_by_key(|&(class, _)| class != SecretClass::Keep);

        GameRules {
            fields: KeyPatterns::new(&fields),
            positions: PositionPatterns::new(&fields),
            headers: KeyPatterns::new(&headers),
            dropped,
            hooks: own.map(|own| own.hooks.clone()).unwrap_or_default(),
            is_unknown_game: own.is_none(),
        }
    }
}

fn lists_host(secrets: &Secrets, host: &str) -> bool {
    secrets.hosts.iter().any(|pattern| pattern.matches(host))
}

fn share_a_host(one: &Secrets, other: &Secrets) -> bool {
    let overlap =
        |one: &HostPattern, other: &HostPattern| one == other || one.matches(other.base()) || other.matches(one.base());
    one.hosts.iter().any(|host| other.hosts.iter().any(|other_host| overlap(host, other_host)))
}

/// Lists a game's patterns, each with its class, in the order in which they are tried.
fn classified_patterns(secrets: &Secrets) -> impl Iterator<Item = (SecretClass, &str)> {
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
    lists.into_iter().flat_map(|(class, list)| list.iter().map(move |pattern| (class, pattern.as_str())))
}
