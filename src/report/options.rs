//! What the user chooses for a report, and what they are told once it is written.

use std::{fmt, path::PathBuf, sync::Arc};

use anyhow::{Result, ensure};

use crate::{model::text, present::battle::CardNames, scrub::ScrubReport};

pub struct ReportOptions {
    pub out: PathBuf,
    /// Whether to write the records without scrubbing them.
    pub keep_secrets: bool,
    /// Whether to replace a file that is already at `out`.
    pub force: bool,
    pub card_names: Arc<CardNames>,
}

impl ReportOptions {
    /// Fails if something is at `out` that may not be replaced.
    pub fn ensure_may_write(&self) -> Result<()> {
        let out = self.out.display();
        ensure!(!self.out.exists() || self.out.is_file(), "cannot write {out}: it is not a file");
        ensure!(self.force || !self.out.exists(), "{out} exists already; --force replaces it");
        Ok(())
    }
}

/// What a report holds, and what it replaced and left out. `Display` prints it as a few lines for the user.
pub struct ReportSummary {
    pub records: u64,
    pub findings: u64,
    pub battles: u64,
    pub(super) out: PathBuf,
    pub(super) scrubbing: Scrubbing,
}

/// What was done to keep a report's secrets and size in bounds.
#[derive(Default)]
pub(super) struct Scrubbing {
    pub(super) is_on: bool,
    pub(super) report: ScrubReport,
    /// How many people's names stayed somewhere, because the same word was a key or a code there.
    pub(super) spared_names: u64,
    /// How many bodies were too large for the page.
    pub(super) oversized_bodies: u64,
}

impl Scrubbing {
    /// Returns a line for what was replaced, and one for each kind of thing that was not, or was left out.
    pub(super) fn describe(&self) -> Vec<String> {
        let mut lines = vec![if self.is_on {
            format!("replaced: {}", self.report.describe_replacements())
        } else {
            "replaced: nothing; it holds real tickets and ids, so do not share it".into()
        }];
        if self.spared_names > 0 {
            let names = text::pluralize(self.spared_names, "name");
            lines.push(format!("not replaced: {names}, where the same word looks like a key or a code"));
        }
        lines.extend(self.report.describe_omissions().map(|omission| format!("left out: {omission}")));
        if self.oversized_bodies > 0 {
            let records = text::pluralize(self.oversized_bodies, "record");
            lines.push(format!("left out: the body of {records}, too large for a page"));
        }
        lines
    }
}

impl fmt::Display for ReportSummary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let counts = [(self.findings, "finding"), (self.battles, "battle"), (self.records, "record")];
        let [findings, battles, records] = counts.map(|(count, noun)| text::pluralize(count, noun));
        writeln!(out, "wrote {findings}, {battles} and {records} to {}", self.out.display())?;
        out.write_str(&self.scrubbing.describe().join("\n"))
    }
}
