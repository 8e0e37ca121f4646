//! Rules and breakpoints, as users write them.

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use crate::{
    model::{Body, Record, text},
    query::{Query, QueryError, jq},
    store::Selector,
};

const ARROW: &str = "=>";

/// `QUERY => ACTION`.
#[derive(Clone)]
pub struct Rule {
    text: String,
    pub(super) query: Query,
    pub(super) action: RuleAction,
}

#[derive(Clone)]
pub(super) enum RuleAction {
    Rewrite(jq::JqFilter),
    Drop,
    Delay(Duration),
    Answer(PathBuf),
}

impl Rule {
    /// The file that it answers from.
    pub fn file(&self) -> Option<&Path> {
        if let RuleAction::Answer(path) = &self.action { Some(path) } else { None }
    }

    /// The text of the same rule, with its file's path starting at `folder`.
    pub fn text_within(&self, folder: &Path) -> String {
        match self.file().and_then(Path::to_str).and_then(|file| Some((file, self.text.rsplit_once(file)?))) {
            Some((file, (before, after))) => format!("{before}{}{after}", folder.join(file).display()),
            None => self.text.clone(),
        }
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut mistake = None;
        // An arrow may also stand inside a quoted word or a regular expression.
        for (at, _) in text.match_indices(ARROW) {
            match text[..at].trim().parse::<Query>() {
                Ok(query) => {
                    return Ok(Self { text: text.trim().into(), query, action: text[at + ARROW.len()..].parse()? });
                }
                Err(error) => mistake = mistake.or(Some(error.to_string())),
            }
        }
        Err(mistake.unwrap_or_else(|| "it must be QUERY => ACTION, such as 'name:Ready dir:down => .spin = 0'".into()))
    }
}

impl FromStr for RuleAction {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (verb, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        match (verb.to_ascii_lowercase().as_str(), rest.trim()) {
            ("", _) => Err("after => comes a jq filter, drop, delay TIME or answer FILE".into()),
            ("drop", "") => Ok(Self::Drop),
            ("delay", time) => text::parse_duration(time).map(Self::Delay),
            ("answer", "") => Err("answer needs a file, as in => answer deck.json".into()),
            ("answer", file) => Ok(Self::Answer(file.trim_matches(['"', '\'']).into())),
            _ => text
                .parse()
                .map(Self::Rewrite)
                .map_err(|why| format!("{why}. The actions other than jq are drop, delay TIME and answer FILE")),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "the rule `{}`", text::clip(&self.text, 200))
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.text)
    }
}

/// A query at which messages are held.
#[derive(Clone, Debug)]
pub struct Breakpoint {
    text: String,
    pub(super) query: Query,
}

impl Breakpoint {
    /// To hold a heartbeat ends the battle, so only a query that singles it out does.
    pub(super) fn matches(&self, record: &Record) -> bool {
        let any_other =
            || Record { name: String::new(), event: None, body: Body::None, heartbeat: false, ..record.clone() };
        self.query.matches(record) && !(record.heartbeat && self.query.matches(&any_other()))
    }
}

impl FromStr for Breakpoint {
    type Err = QueryError;

    fn from_str(text: &str) -> Result<Self, QueryError> {
        Ok(Self { text: text.trim().into(), query: text.parse()? })
    }
}

impl fmt::Display for Breakpoint {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.text)
    }
}
