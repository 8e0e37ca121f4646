//! Hides the findings that the user already knows of: `--ignore` patterns and baseline files.

use std::{collections::BTreeSet, str::FromStr};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::model::{BodyPath, Finding, Json, PathSegment};

/// A value of `--ignore`: a path and all under it, a message's name, or `NAME:/PATH`.
#[derive(Clone, Debug, PartialEq)]
pub enum IgnorePattern {
    /// One text read both ways, since names may have slashes too. A finding needs to match only one.
    NameOrPath { name: String, path: BodyPath },
    /// `NAME:/PATH`. A finding must match both.
    NameAndPath { name: String, path: BodyPath },
}

impl FromStr for IgnorePattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if text.trim_matches('/').is_empty() {
            return Err("give a path such as /data/rank, a name, or NAME:/PATH");
        }
        Ok(match text.split_once(":/") {
            Some((name, path)) => Self::NameAndPath { name: name.into(), path: parse_path(path) },
            None => Self::NameOrPath { name: text.into(), path: parse_path(text) },
        })
    }
}

impl IgnorePattern {
    /// Whether the pattern hides all findings about the messages with this name.
    pub(super) fn matches_whole_message(&self, message_name: &str) -> bool {
        matches!(self, Self::NameOrPath { name, .. } if name.eq_ignore_ascii_case(message_name))
    }

    pub(super) fn matches(&self, finding: &Finding) -> bool {
        let (Self::NameOrPath { name, path } | Self::NameAndPath { name, path }) = self;
        let has_name = name == "*" || name.eq_ignore_ascii_case(&finding.name);
        let is_under_path = finding.path.as_ref().is_some_and(|found| path.matches_start(found.split('/').skip(1)));
        match self {
            Self::NameOrPath { .. } => has_name || is_under_path,
            Self::NameAndPath { .. } => has_name && is_under_path,
        }
    }
}

/// Parses keys with slashes between them. `*` is any one key. A position such as `0` matches every item of an array,
/// because findings do not tell the items apart.
fn parse_path(text: &str) -> BodyPath {
    let segment = |key| match key {
        "*" => PathSegment::any(),
        _ => PathSegment::index(key).unwrap_or_else(|| PathSegment::key(key)),
    };
    text.split('/').filter(|key| !key.is_empty()).map(segment).collect()
}

/// Accepted findings, saved as a line of JSON each. It holds no values, and the output of `--json` is a baseline too.
#[derive(Default)]
pub struct Baseline(BTreeSet<BaselineEntry>);

/// One line of a baseline file.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct BaselineEntry {
    name: String,
    /// An entry without a direction accepts the finding in both.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    dir: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    rule: String,
}

impl BaselineEntry {
    /// Trims and lower-cases the rule and the direction. In names and paths, letter case matters.
    fn normalized(self) -> Self {
        let normalize = |word: String| word.trim().to_lowercase();
        Self { rule: normalize(self.rule), dir: self.dir.map(normalize), ..self }
    }

    fn from_finding(finding: &Finding) -> Self {
        Self {
            name: finding.name.clone(),
            dir: finding.dir.map(|dir| dir.as_str().into()),
            path: finding.path.clone(),
            rule: finding.rule.0.into(),
        }
    }

    /// The two entries that accept a finding: one with its direction, and one without.
    fn accepting(finding: &Finding) -> [Self; 2] {
        let exact = Self::from_finding(finding);
        let in_both_directions = Self { dir: None, ..exact.clone() };
        [exact, in_both_directions]
    }
}

impl Baseline {
    pub fn from_findings<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Self {
        Self(findings.into_iter().map(BaselineEntry::from_finding).collect())
    }

    /// Parses a baseline file. Blank lines and those that start with `#` are skipped.
    pub fn parse(text: &str) -> Result<Self> {
        let mut entries = BTreeSet::new();
        for (line, number) in text.lines().map(str::trim).zip(1..) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let entry: BaselineEntry = serde_json::from_str(line)
                .with_context(|| format!("line {number} is not a finding with a \"rule\" and a \"name\""))?;
            entries.insert(entry.normalized());
        }
        Ok(Self(entries))
    }

    /// The baseline as a file's text. The lines are sorted, so that the file changes little under version control.
    pub fn to_text(&self) -> String {
        self.0.iter().map(|entry| format!("{}\n", Json::from_serialize(entry))).collect()
    }

    pub(super) fn contains(&self, finding: &Finding) -> bool {
        BaselineEntry::accepting(finding).iter().any(|entry| self.0.contains(entry))
    }

    /// Counts the baseline's lines that match none of `findings`.
    pub fn count_stale(&self, findings: &[Finding]) -> usize {
        let in_use = findings.iter().flat_map(BaselineEntry::accepting).collect();
        self.0.difference(&in_use).count()
    }
}
