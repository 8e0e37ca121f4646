//! Whether a message could match, judged before its body is known.

use super::{
    Expression, Query,
    field::{QueryField, RecordState},
    term::Term,
};
use crate::model::{Kind, Protocol, Record};

/// In this order, `and` is the least and `or` the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Chance {
    No,
    Maybe,
    Yes,
}

impl Query {
    /// Never false for a message that will match. An `outline` is a record with only its `conn`, `dir` and
    /// `kind`, and the `http` of a request or a response. Its `host` is empty if that is unknown, and so is its
    /// `name`, unless it will be named after its path.
    pub fn could_match(&self, outline: &Record) -> bool {
        chance(&self.0, &|term| of_term(term, outline)) != Chance::No
    }

    /// Whether any message of that kind could match as it arrives, if it cannot be of an `excluded` protocol.
    pub fn could_match_kind(&self, kind: Kind, excluded: &dyn Fn(&Protocol) -> bool) -> bool {
        let of_term = |term: &Term| match term {
            Term::Field(QueryField::Kind | QueryField::Comment, ..)
            | Term::Is(RecordState::Marked | RecordState::Edited) => {
                of_term(term, &Record { kind, ..Record::default() })
            }
            Term::Field(QueryField::Protocol, _, Some(name))
                if excluded(&Protocol::named(&name.to_ascii_lowercase())) =>
            {
                Chance::No
            }
            _ => Chance::Maybe,
        };
        chance(&self.0, &of_term) != Chance::No
    }
}

fn chance(expression: &Expression, of_term: &impl Fn(&Term) -> Chance) -> Chance {
    match expression {
        Expression::Term(term) => of_term(term),
        Expression::All(parts) => parts.iter().map(|part| chance(part, of_term)).min().unwrap_or(Chance::Yes),
        Expression::Any(parts) => parts.iter().map(|part| chance(part, of_term)).max().unwrap_or(Chance::No),
        Expression::Not(inner) => match chance(inner, of_term) {
            Chance::No => Chance::Yes,
            Chance::Maybe => Chance::Maybe,
            Chance::Yes => Chance::No,
        },
    }
}

fn of_term(term: &Term, outline: &Record) -> Chance {
    let maybe_if = |possible| if possible { Chance::Maybe } else { Chance::No };
    let known = || if term.matches(outline) { Chance::Yes } else { Chance::No };
    match (term, &outline.http) {
        (Term::Field(QueryField::Host, ..), _) if outline.host.is_empty() => Chance::Maybe,
        (
            Term::Field(
                QueryField::Kind | QueryField::Dir | QueryField::Host | QueryField::Method | QueryField::Url,
                ..,
            ),
            _,
        )
        | (Term::Field(QueryField::Conn | QueryField::Status | QueryField::Comment, ..), _)
        | (Term::InRange(QueryField::Conn | QueryField::Status, _) | Term::Header(_), _)
        | (Term::Is(RecordState::Marked | RecordState::Edited), _)
        | (Term::Field(QueryField::Event, ..), Some(_)) => known(),
        // A game may leave out the path's base.
        (Term::Field(QueryField::Name, pattern, _), _) if !outline.name.is_empty() => {
            let path = &outline.name;
            let mut starts = path.match_indices('/').flat_map(|(slash, _)| [slash, slash + 1]);
            maybe_if(starts.any(|start| pattern.is_match(&path[start..])))
        }
        (Term::Field(QueryField::Protocol, _, Some(name)), http) => {
            let others: &[Protocol] = match http {
                Some(_) => &[Protocol::TCP, Protocol::WEBSOCKET, Protocol::SOCKETIO],
                None => &[Protocol::TCP, Protocol::HTTP],
            };
            maybe_if(!others.iter().any(|other| other.as_str().eq_ignore_ascii_case(name)))
        }
        (Term::InRange(QueryField::Size, range), Some(http)) if http.header("transfer-encoding").is_none() => {
            // The answer to `HEAD` has a length and no body.
            let length = http.header("content-length").and_then(|length| length.parse().ok());
            maybe_if(length.is_none_or(|length| range.contains(&length) || range.contains(&0)))
        }
        _ => Chance::Maybe,
    }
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
