//! Hides the findings that the user already knows of: `--ignore` patterns and baseline files.

use std::{
    collections::{BTreeMap, BTreeSet},
    str::FromStr,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::model::{BodyPath, Finding, Json, PathSegment, RecordId};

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
pub struct Baseline(BTreeMap<BaselineEntry, Occurrences>);

/// The rules that say a message did not come. Accepting the loss of one must not accept that of all with its name.
const RULES_OF_LOSS: [&str; 2] = ["missing-message", "not-relayed"];

/// Which occurrences of a fault a finding has, or a baseline accepts.
enum Occurrences {
    All,
    /// The losses of these messages of the recording.
    Of(BTreeSet<RecordId>),
}

impl Occurrences {
    fn of_finding(finding: &Finding) -> Self {
        let lost = finding.contradictions.iter().filter_map(|contradiction| contradiction.expected.record.as_ref());
        Self::listed(finding.rule.0, lost.map(|citation| citation.id).collect(), finding.count)
    }

    /// Returns the occurrences that `records` names, unless the rule is not about a loss, or they are fewer than all
    /// `count` of them.
    fn listed(rule: &str, records: Vec<RecordId>, count: u64) -> Self {
        if RULES_OF_LOSS.contains(&rule) && !records.is_empty() && records.len() as u64 >= count {
            Self::Of(records.into_iter().collect())
        } else {
            Self::All
        }
    }
}

/// One line of a baseline file.
#[derive(Serialize, Deserialize)]
struct BaselineLine {
    #[serde(flatten)]
    entry: BaselineEntry,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    records: Vec<RecordId>,
    /// How often the fault occurred. Only the output of `--json` says.
    #[serde(default, skip_serializing)]
    count: u64,
}

/// What tells one line of a baseline from another.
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
        let mut baseline = Self::default();
        for finding in findings {
            baseline.accept(BaselineEntry::from_finding(finding), Occurrences::of_finding(finding));
        }
        baseline
    }

    fn accept(&mut self, entry: BaselineEntry, more: Occurrences) {
        match (self.0.get_mut(&entry), more) {
            (Some(Occurrences::All), _) => {}
            (Some(Occurrences::Of(accepted)), Occurrences::Of(more)) => accepted.extend(more),
            (_, more) => {
                self.0.insert(entry, more);
            }
        }
    }

    /// Parses a baseline file. Blank lines and those that start with `#` are skipped.
    pub fn parse(text: &str) -> Result<Self> {
        let mut baseline = Self::default();
        for (line, number) in text.lines().map(str::trim).zip(1..) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let BaselineLine { entry, records, count } = serde_json::from_str(line)
                .with_context(|| format!("line {number} is not a finding with a \"rule\" and a \"name\""))?;
            let entry = entry.normalized();
            let occurrences = Occurrences::listed(&entry.rule, records, count);
            baseline.accept(entry, occurrences);
        }
        Ok(baseline)
    }

    /// The baseline as a file's text. The lines are sorted, so that the file changes little under version control.
    pub fn to_text(&self) -> String {
        let mut text = String::new();
        for (entry, occurrences) in &self.0 {
            let records = match occurrences {
                Occurrences::All => Vec::new(),
                Occurrences::Of(records) => records.iter().copied().collect(),
            };
            let line = BaselineLine { entry: entry.clone(), records, count: 0 };
            text.push_str(&format!("{}\n", Json::from_serialize(&line)));
        }
        text
    }

    pub(super) fn contains(&self, finding: &Finding) -> bool {
        let found = Occurrences::of_finding(finding);
        BaselineEntry::accepting(finding).iter().any(|entry| match (self.0.get(entry), &found) {
            (None, _) => false,
            (Some(Occurrences::Of(accepted)), Occurrences::Of(found)) => found.is_subset(accepted),
            // A finding that lists no single loss, such as `diff`'s, is accepted by its name.
            (Some(Occurrences::Of(_)), Occurrences::All) => finding.contradictions.is_empty(),
            (Some(Occurrences::All), _) => true,
        })
    }

    /// Counts the baseline's lines that match none of `findings`.
    pub fn count_stale(&self, findings: &[Finding]) -> usize {
        let in_use: BTreeSet<BaselineEntry> = findings.iter().flat_map(BaselineEntry::accepting).collect();
        self.0.keys().filter(|entry| !in_use.contains(entry)).count()
    }
}
