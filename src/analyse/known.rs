//! Differences that the user knows of, and does not want to hear of again.

use std::{collections::BTreeSet, str::FromStr};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::model::{Finding, Json};

/// `--ignore`: a path and all under it, a message's name, or `NAME:/PATH`.
#[derive(Clone, Debug, PartialEq)]
pub enum Ignore {
    /// Names may have slashes too, so this is tried as both.
    NameOrPath(String),
    Both {
        name: String,
        path: String,
    },
}

impl FromStr for Ignore {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().split_once(":/") {
            _ if text.trim().trim_matches('/').is_empty() => {
                Err("give a path such as /data/rank, a name, or NAME:/PATH")
            }
            Some((name, path)) => Ok(Self::Both { name: name.into(), path: path.into() }),
            None => Ok(Self::NameOrPath(text.trim().into())),
        }
    }
}

impl Ignore {
    pub(super) fn matches(&self, finding: &Finding) -> bool {
        let is_named = |name: &str| name == "*" || name.eq_ignore_ascii_case(&finding.name);
        let is_under = |pattern: &str| finding.path.as_deref().is_some_and(|path| is_under(path, pattern));
        match self {
            Self::NameOrPath(either) => is_named(either) || is_under(either),
            Self::Both { name, path } => is_named(name) && is_under(path),
        }
    }
}

/// A `*` is any one step, and a position such as `0` stands for each element.
fn is_under(path: &str, pattern: &str) -> bool {
    let mut steps = path.split('/').skip(1);
    pattern.split('/').filter(|wanted| !wanted.is_empty()).all(|wanted| {
        steps.next().is_some_and(|step| wanted == step || wanted == "*" || step == "*" && wanted.parse::<u64>().is_ok())
    })
}

/// Accepted findings, a line of JSON each. It holds no values, and the output of `--json` is one too.
#[derive(Default)]
pub struct Baseline(BTreeSet<Known>);

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Known {
    name: String,
    /// Without one, it stands for both.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    dir: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    rule: String,
}

impl Known {
    /// Letter case matters in names and paths, but not in our own words.
    fn tidied(self) -> Self {
        let tidy = |word: String| word.trim().to_lowercase();
        Self { rule: tidy(self.rule), dir: self.dir.map(tidy), ..self }
    }

    fn of(finding: &Finding) -> Self {
        Self {
            name: finding.name.clone(),
            dir: finding.dir.map(|dir| dir.as_str().into()),
            path: finding.path.clone(),
            rule: finding.rule.0.into(),
        }
    }
}

impl Baseline {
    pub fn of<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Self {
        Self(findings.into_iter().map(Known::of).collect())
    }

    /// Blank lines and those that start with `#` are skipped.
    pub fn parse(text: &str) -> Result<Self> {
        let lines = text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
        let known = lines.map(|(line, number)| {
            serde_json::from_str(line)
                .map(Known::tidied)
                .with_context(|| format!("line {number} is not a finding with a \"rule\" and a \"name\""))
        });
        Ok(Self(known.collect::<Result<_>>()?))
    }

    /// Sorted, so that it changes little under version control.
    pub fn to_text(&self) -> String {
        self.0.iter().map(|known| format!("{}\n", Json::of(known))).collect()
    }

    pub(super) fn has(&self, finding: &Finding) -> bool {
        self.0.contains(&Known::of(finding)) || self.0.contains(&Known { dir: None, ..Known::of(finding) })
    }

    /// How many of its lines match none of these findings.
    pub fn stale(&self, findings: &[Finding]) -> usize {
        let spellings = |finding| [Known::of(finding), Known { dir: None, ..Known::of(finding) }];
        self.0.difference(&findings.iter().flat_map(spellings).collect()).count()
    }
}
