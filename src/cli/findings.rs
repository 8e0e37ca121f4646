//! Findings as `check`, `diff` and `verify` print them, and the flags that they share.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};
use clap::{Args, ValueHint};

use super::output::{self, BOLD, BufferedStdout, DIM, ERROR, WARNING};
use crate::{
    analyse::{Baseline, IgnorePattern, ShapeComparer},
    decode::Games,
    files,
    model::{Finding, RecordCitation, SkippedCheck, text},
};

/// How many of a finding's records the text lists.
const LISTED: usize = 8;

/// Which differences in shape count, and how they are quoted.
#[derive(Args)]
pub(super) struct ComparisonArgs {
    /// Say nothing of this path and all under it, of this message, or of NAME:/PATH
    #[arg(long, value_name = "PATH")]
    ignore: Vec<IgnorePattern>,
    /// Say nothing of the findings in this file
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    baseline: Option<PathBuf>,
    /// Accept all that is found now, by writing it to this file as a baseline
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, conflicts_with = "baseline")]
    write_baseline: Option<PathBuf>,
    /// Also report keys that the reference does not have
    #[arg(long)]
    strict: bool,
    /// Quote values as they are, not scrubbed
    #[arg(long)]
    pub(super) keep_secrets: bool,
}

impl ComparisonArgs {
    pub(super) fn comparison(&self, games: &Games) -> Result<ShapeComparer> {
        let baseline = self.baseline.as_deref().map(read_baseline).transpose()?.unwrap_or_default();
        Ok(ShapeComparer {
            games: games.clone(),
            strict: self.strict,
            keep_secrets: self.keep_secrets,
            ignored: self.ignore.clone(),
            baseline,
            scrubber: None,
        })
    }

    /// Under `--write-baseline`, moves the findings into that file.
    pub(super) fn accept(&self, findings: &mut Vec<Finding>) -> Result<()> {
        let Some(path) = &self.write_baseline else { return Ok(()) };
        if path.exists() {
            read_baseline(path).context("--write-baseline replaces only a baseline")?;
        }
        let written = files::write_output(path, Baseline::from_findings(&*findings).to_text());
        written.with_context(|| format!("cannot write {}", path.display()))?;
        output::info(format_args!("wrote {} to {}", text::pluralize(findings.len() as u64, "finding"), path.display()));
        findings.clear();
        Ok(())
    }
}

fn read_baseline(path: &std::path::Path) -> Result<Baseline> {
    Baseline::parse(&files::read_text(path)?).with_context(|| format!("cannot read the baseline {}", path.display()))
}

/// To stdout, as text or as a line of JSON each.
pub(super) fn print(findings: &[Finding], json: bool) -> io::Result<()> {
    let mut out = BufferedStdout::new();
    for finding in findings {
        if json { out.json(finding.to_json().as_str())? } else { write_text(&mut out, finding)? }
    }
    out.flush()
}

/// Says whether the baseline has lines to spare, and gives the summary's words for the findings that were silenced.
pub(super) fn account_for(known: &[Finding], comparison: &ShapeComparer) -> String {
    let stale = comparison.baseline.count_stale(known);
    if stale > 0 {
        output::info(format_args!("no longer found: {} of the baseline", text::pluralize(stale as u64, "line")));
    }
    if known.is_empty() { String::new() } else { format!(", apart from {} known", known.len()) }
}

/// To stderr: what could not be checked, then how many findings there are `among` what.
pub(super) fn summarise(findings: &[Finding], among: &str, unchecked: &[SkippedCheck]) {
    unchecked.iter().for_each(|unchecked| output::info(format_args!("not checked: {unchecked}")));
    match findings.len() {
        0 => output::info(format_args!("no findings {among}")),
        count => output::info(format_args!("{} {among}", text::pluralize(count as u64, "finding"))),
    }
}

fn write_text(out: &mut BufferedStdout, finding: &Finding) -> io::Result<()> {
    let head = out.paint(ERROR, format_args!("error[{}]", finding.rule));
    let message = out.paint(BOLD, format_args!(": {}", text::printable(&finding.message)));
    let (arrow, bar) = (out.paint(DIM, "  -->"), out.paint(DIM, "   |"));
    writeln!(out, "{head}{message}")?;
    if !finding.records.is_empty() {
        let times = if finding.count > 1 { format!(" ({} in all)", finding.count) } else { String::new() };
        writeln!(out, "{arrow} {}{times}", text::printable(&places(&finding.records, None)))?;
    }
    let mut sources = finding
        .records
        .iter()
        .chain(finding.details.iter().flat_map(|detail| &detail.records))
        .map(|cited| cited.source.as_deref());
    let only_source = sources.next().flatten().filter(|&first| sources.all(|source| source == Some(first)));
    let width = finding.details.iter().map(|detail| detail.label.len()).max().unwrap_or_default();
    for detail in &finding.details {
        let label = out.paint(WARNING, format_args!("{:width$}", detail.label));
        let place = match detail.records.is_empty() {
            true => String::new(),
            false => out.paint(DIM, format_args!("  ({})", text::printable(&places(&detail.records, only_source)))),
        };
        writeln!(out, "{bar} {label}  {}{place}", text::printable(&detail.text))?;
    }
    if let Some(help) = finding.help {
        let label = out.paint(BOLD, "   = help:");
        writeln!(out, "{label} {help}")?;
    }
    writeln!(out)
}

/// "evening #66 #67", naming a source again only where it changes.
fn places<'a>(records: &'a [RecordCitation], mut source: Option<&'a str>) -> String {
    let mut words = Vec::new();
    for cited in records.iter().take(LISTED) {
        if std::mem::replace(&mut source, cited.source.as_deref()) != source {
            words.extend(source.map(str::to_owned));
        }
        words.push(format!("#{}", cited.id));
    }
    words.extend((records.len() > LISTED).then(|| "…".into()));
    words.join(" ")
}
