//! Parses editing rules and breakpoints from the text that users write.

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

/// How much of a rule's text a note or an error quotes.
const MAX_QUOTED_RULE_CHARS: usize = 200;

/// An editing rule, written `QUERY => ACTION`. The action is applied to each message that the query matches.
#[derive(Clone)]
pub struct Rule {
    text: String,
    pub(super) query: Query,
    pub(super) action: RuleAction,
}

/// What a [`Rule`] does to a message.
#[derive(Clone)]
pub(super) enum RuleAction {
    /// Replace the body with the jq filter's last output.
    Rewrite(jq::JqFilter),
    Drop,
    Delay(Duration),
    /// Answer the sender with this file's content. A message that expects no answer gets that content as its body.
    Answer(PathBuf),
}

impl Rule {
    /// Returns the file that the rule answers from, or `None` for any other action.
    pub fn file(&self) -> Option<&Path> {
        if let RuleAction::Answer(path) = &self.action { Some(path) } else { None }
    }

    /// Returns the rule's text, with the path of its answer file resolved against `folder`.
    pub fn text_within(&self, folder: &Path) -> String {
        if let Some(file) = self.file().and_then(Path::to_str)
            && let Some((before, after)) = self.text.rsplit_once(file)
        {
            return format!("{before}{}{after}", folder.join(file).display());
        }
        self.text.clone()
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut first_error = None;
        // An arrow may also stand inside a quoted word or a regular expression.
        for (arrow_start, _) in text.match_indices(ARROW) {
            match text[..arrow_start].trim().parse::<Query>() {
                Ok(query) => {
                    return Ok(Self {
                        text: text.trim().into(),
                        query,
                        action: text[arrow_start + ARROW.len()..].parse()?,
                    });
                }
                Err(error) => first_error = first_error.or(Some(error.to_string())),
            }
        }
        Err(first_error
            .unwrap_or_else(|| "it must be QUERY => ACTION, such as 'name:Ready dir:down => .spin = 0'".into()))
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
                .map_err(|error| format!("{error}. The actions other than jq are drop, delay TIME and answer FILE")),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "the rule `{}`", text::clip(&self.text, MAX_QUOTED_RULE_CHARS))
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.text)
    }
}

/// A query whose matching messages are paused until the user resumes or drops them.
#[derive(Clone, Debug)]
pub struct Breakpoint {
    text: String,
    pub(super) query: Query,
}

impl Breakpoint {
    /// Returns whether to pause `record`. Pausing a heartbeat ends the battle, so a heartbeat is paused only by a query
    /// that would not also match other messages in its place.
    pub(super) fn matches(&self, record: &Record) -> bool {
        let without_heartbeat_fields =
            || Record { name: String::new(), event: None, body: Body::None, heartbeat: false, ..record.clone() };
        self.query.matches(record) && !(record.heartbeat && self.query.matches(&without_heartbeat_fields()))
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
