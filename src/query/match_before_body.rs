//! Decides whether a message could match a query before its body is known, so that the proxy need not hold the others.

use super::{
    expression::Expression,
    field::{QueryField, RecordState},
    pattern::TextPattern,
    selector::Query,
    term::Term,
};
use crate::model::{HttpHead, Kind, Protocol, Record};

/// Whether a message will match, as far as is known. The order makes `and` the minimum and `or` the maximum.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum MatchChance {
    No,
    Maybe,
    Yes,
}

impl MatchChance {
    fn yes_or_no(matches: bool) -> Self {
        if matches { Self::Yes } else { Self::No }
    }

    fn maybe_or_no(is_possible: bool) -> Self {
        if is_possible { Self::Maybe } else { Self::No }
    }
}

impl Query {
    /// Whether a message could match, judged by its head. It is never `false` for a message that will match.
    ///
    /// `partial` is a record with only its `conn`, `dir` and `kind`, and the `http` of a request or a response. Its
    /// `host` is empty if that is unknown. So is its `name`, unless the message will be named after its path.
    pub fn could_match(&self, partial: &Record) -> bool {
        expression_chance(&self.0, &|term| term_chance(term, partial)) != MatchChance::No
    }

    /// Whether any message of this `kind` could match as it arrives, given that its protocol is not `excluded`.
    pub fn could_match_kind(&self, kind: Kind, excluded: &dyn Fn(&Protocol) -> bool) -> bool {
        let chance_for_kind = |term: &Term| match term {
            Term::Field { field: QueryField::Kind | QueryField::Comment, .. }
            | Term::Is(RecordState::Marked | RecordState::Edited) => {
                MatchChance::yes_or_no(term.matches(&Record { kind, ..Record::default() }))
            }
            Term::Field { field: QueryField::Protocol, exact: Some(name), .. } => {
                MatchChance::maybe_or_no(!excluded(&Protocol::named(&name.to_ascii_lowercase())))
            }
            _ => MatchChance::Maybe,
        };
        expression_chance(&self.0, &chance_for_kind) != MatchChance::No
    }
}

fn expression_chance(expression: &Expression, term_chance: &impl Fn(&Term) -> MatchChance) -> MatchChance {
    let part_chance = |part| expression_chance(part, term_chance);
    match expression {
        Expression::Term(term) => term_chance(term),
        Expression::All(parts) => parts.iter().map(part_chance).min().unwrap_or(MatchChance::Yes),
        Expression::Any(parts) => parts.iter().map(part_chance).max().unwrap_or(MatchChance::No),
        Expression::Not(inner) => match part_chance(inner) {
            MatchChance::No => MatchChance::Yes,
            MatchChance::Maybe => MatchChance::Maybe,
            MatchChance::Yes => MatchChance::No,
        },
    }
}

fn term_chance(term: &Term, partial: &Record) -> MatchChance {
    if is_decided_by_head(term, partial) {
        return MatchChance::yes_or_no(term.matches(partial));
    }
    let is_possible = match term {
        Term::Field { field: QueryField::Name, pattern, .. } if !partial.name.is_empty() => {
            matches_end_of_path(pattern, &partial.name)
        }
        Term::Field { field: QueryField::Protocol, exact: Some(name), .. } => {
            let ruled_out: &[Protocol] = match partial.http {
                Some(_) => &[Protocol::TCP, Protocol::WEBSOCKET, Protocol::SOCKETIO],
                None => &[Protocol::TCP, Protocol::HTTP],
            };
            !ruled_out.iter().any(|protocol| protocol.as_str().eq_ignore_ascii_case(name))
        }
        Term::InRange(QueryField::Size, range) => match partial.http.as_ref().and_then(declared_length) {
            // The response to `HEAD` has a length and no body.
            Some(length) => range.contains(&length) || range.contains(&0),
            None => true,
        },
        _ => true,
    };
    MatchChance::maybe_or_no(is_possible)
}

/// Whether `partial` already has all that the term looks at.
fn is_decided_by_head(term: &Term, partial: &Record) -> bool {
    use QueryField::{Comment, Conn, Dir, Event, Host, Kind, Method, Status, Url};
    match term {
        Term::Field { field: Host, .. } => !partial.host.is_empty(),
        // An HTTP message never has an event.
        Term::Field { field: Event, .. } => partial.http.is_some(),
        Term::Field { field: Kind | Dir | Method | Url | Conn | Status | Comment, .. }
        | Term::InRange(Conn | Status, _)
        | Term::Header(_)
        | Term::Is(RecordState::Marked | RecordState::Edited) => true,
        _ => false,
    }
}

/// Whether `pattern` matches `path` from one of its slashes on, since a game may leave the path's base out of a name.
fn matches_end_of_path(pattern: &TextPattern, path: &str) -> bool {
    path.match_indices('/').any(|(slash, _)| pattern.is_match(&path[slash..]) || pattern.is_match(&path[slash + 1..]))
}

/// The body's length, if the head states it.
fn declared_length(http: &HttpHead) -> Option<i128> {
    if http.header("transfer-encoding").is_some() {
        return None;
    }
    http.header("content-length")?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Dir, HttpHead};

    #[test]
    fn only_what_is_known_rules_a_message_out() {
        let http = HttpHead::request("POST", "https://game.test/base/deck/info?a=1", [("Content-Length", "40")]);
        let (name, host) = (http.path().into(), "game.test".into());
        let request = Record { kind: Kind::Request, name, host, http: Some(http), ..Record::default() };
        let event = Record { kind: Kind::Event, dir: Dir::Down, ..Record::default() };
        for (query, expected) in [
            ("", [true, true]),
            ("name:deck/info", [true, true]),
            ("name:Ready", [false, true]),
            ("not name:deck/*", [true, true]),
            ("dir:down .spin=0", [false, true]),
            ("not (dir:down or .spin=0)", [true, false]),
            ("not (dir:down .spin=0)", [true, true]),
            ("method:post", [true, false]),
            ("host:other.test", [false, true]),
            ("event:msg or status:200", [false, true]),
            ("protocol:http", [true, false]),
            ("protocol:socketio", [false, true]),
            ("size:>1k", [false, true]),
            ("kind:ack", [false, false]),
        ] {
            let parsed: Query = query.parse().unwrap();
            assert_eq!([&request, &event].map(|outline| parsed.could_match(outline)), expected, "{query}");
        }
    }
}
