//! Prints the findings of `check`, `diff` and `verify`.

use std::io::{self, Write};

use super::output::{self, BOLD, BufferedStdout, DIM, ERROR, WARNING};
use crate::model::{Finding, RecordCitation, SkippedCheck, text};

/// How many of a finding's records the text lists.
const MAX_LISTED_RECORDS: usize = 8;

/// Prints findings to stdout, as text or as a line of JSON each.
pub(super) fn print(findings: &[Finding], as_json: bool) -> io::Result<()> {
    let mut out = BufferedStdout::new();
    for finding in findings {
        if as_json {
            out.write_json(finding.to_json().as_str())?;
        } else {
            write_text(&mut out, finding)?;
        }
    }
    out.flush()
}

/// Prints to stderr what could not be checked, and then the number of findings, followed by `scope`: "in 40 records".
pub(super) fn print_summary(findings: &[Finding], scope: &str, skipped: &[SkippedCheck]) {
    for check in skipped {
        output::info(format_args!("not checked: {check}"));
    }
    if findings.is_empty() {
        output::info(format_args!("no findings {scope}"));
    } else {
        output::info(format_args!("{} {scope}", text::pluralize(findings.len() as u64, "finding")));
    }
}

/// Writes a finding in the layout of a compiler's error.
fn write_text(out: &mut BufferedStdout, finding: &Finding) -> io::Result<()> {
    let head = out.paint(ERROR, format_args!("error[{}]", finding.rule));
    let message = out.paint(BOLD, format_args!(": {}", text::printable(&finding.message)));
    writeln!(out, "{head}{message}")?;

    if !finding.records.is_empty() {
        let arrow = out.paint(DIM, "  -->");
        write!(out, "{arrow} {}", text::printable(&format_citations(&finding.records, None)))?;
        if finding.count > 1 {
            write!(out, " ({} in all)", finding.count)?;
        }
        writeln!(out)?;
    }

    let implied_source = only_source(finding);
    let label_width = finding.details.iter().map(|detail| detail.label.len()).max().unwrap_or_default();
    let bar = out.paint(DIM, "   |");
    for detail in &finding.details {
        let label = out.paint(WARNING, format_args!("{:label_width$}", detail.label));
        write!(out, "{bar} {label}  {}", text::printable(&detail.text))?;
        if !detail.records.is_empty() {
            let citations = format_citations(&detail.records, implied_source);
            write!(out, "{}", out.paint(DIM, format_args!("  ({})", text::printable(&citations))))?;
        }
        writeln!(out)?;
    }

    if let Some(help) = finding.help {
        let label = out.paint(BOLD, "   = help:");
        writeln!(out, "{label} {help}")?;
    }
    writeln!(out)
}

/// The source that all of a finding's records come from. `None` if they come from several.
fn only_source(finding: &Finding) -> Option<&str> {
    let mut citations = finding.records.iter().chain(finding.details.iter().flat_map(|detail| &detail.records));
    let first = citations.next()?.source.as_deref()?;
    if citations.all(|citation| citation.source.as_deref() == Some(first)) { Some(first) } else { None }
}

/// Formats records as "evening #66 #67". A source is named only where it differs from the one before, which at the
/// start is `implied_source`.
fn format_citations(citations: &[RecordCitation], implied_source: Option<&str>) -> String {
    let mut words = Vec::new();
    let mut previous_source = implied_source;
    for citation in citations.iter().take(MAX_LISTED_RECORDS) {
        let source = citation.source.as_deref();
        if source != previous_source
            && let Some(name) = source
        {
            words.push(name.to_owned());
        }
        previous_source = source;
        words.push(format!("#{}", citation.id));
    }
    if citations.len() > MAX_LISTED_RECORDS {
        words.push("…".into());
    }
    words.join(" ")
}
