//! Differences that the user knows of, and does not want to hear of again.

use std::{collections::BTreeSet, str::FromStr};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::model::{Finding, Json};

/// `--ignore`: a path and all under it, a message's name, or `NAME:/PATH`.
#[derive(Clone, Debug, PartialEq)]
pub enum IgnorePattern {
    /// Names may have slashes too, so this is tried as both.
    NameOrPath(String),
    Both {
        name: String,
        path: String,
    },
}

impl FromStr for IgnorePattern {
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

impl IgnorePattern {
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
pub struct Baseline(BTreeSet<BaselineEntry>);

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct BaselineEntry {
    name: String,
    /// Without one, it stands for both.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    dir: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    rule: String,
}

impl BaselineEntry {
    /// Letter case matters in names and paths, but not in our own words.
    fn normalized(self) -> Self {
        let tidy = |word: String| word.trim().to_lowercase();
        Self { rule: tidy(self.rule), dir: self.dir.map(tidy), ..self }
    }

    fn from_finding(finding: &Finding) -> Self {
        Self {
            name: finding.name.clone(),
            dir: finding.dir.map(|dir| dir.as_str().into()),
            path: finding.path.clone(),
            rule: finding.rule.0.into(),
        }
    }
}

impl Baseline {
    pub fn from_findings<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Self {
        Self(findings.into_iter().map(BaselineEntry::from_finding).collect())
    }

    /// Blank lines and those that start with `#` are skipped.
    pub fn parse(text: &str) -> Result<Self> {
        let lines = text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
        let known = lines.map(|(line, number)| {
            serde_json::from_str(line)
                .map(BaselineEntry::normalized)
                .with_context(|| format!("line {number} is not a finding with a \"rule\" and a \"name\""))
        });
        Ok(Self(known.collect::<Result<_>>()?))
    }

    /// Sorted, so that it changes little under version control.
    pub fn to_text(&self) -> String {
        self.0.iter().map(|known| format!("{}\n", Json::from_serialize(known))).collect()
    }

    pub(super) fn contains(&self, finding: &Finding) -> bool {
        self.0.contains(&BaselineEntry::from_finding(finding))
            || self.0.contains(&BaselineEntry { dir: None, ..BaselineEntry::from_finding(finding) })
    }

    /// How many of its lines match none of these findings.
    pub fn count_stale(&self, findings: &[Finding]) -> usize {
        let spellings = |finding| {
            [BaselineEntry::from_finding(finding), BaselineEntry { dir: None, ..BaselineEntry::from_finding(finding) }]
        };
        self.0.difference(&findings.iter().flat_map(spellings).collect()).count()
    }
}
