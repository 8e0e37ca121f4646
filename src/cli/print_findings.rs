//! Prints the findings of `check`, `diff` and `verify`.

use std::io::{self, Write};

use super::{
    output::{self, BOLD, BufferedStdout, DIM, ERROR, WARNING},
    source_names::SourceNames,
};
use crate::model::{Finding, FindingDetail, RecordCitation, SkippedCheck, text};

/// How many of a finding's records the text lists.
const MAX_LISTED_RECORDS: usize = 8;

/// Prints findings to stdout, as text or as a line of JSON each.
pub(super) fn print(findings: &[Finding], as_json: bool) -> io::Result<()> {
    print_for_sources(findings, as_json, &[])
}

/// Like [`print`]. If `sources` are several, the text says which one each record is in, even where all are in one.
pub(super) fn print_for_sources(findings: &[Finding], as_json: bool, sources: &[String]) -> io::Result<()> {
    let cited = findings.iter().flat_map(all_citations).filter_map(|citation| citation.source.as_deref());
    let names = SourceNames::new(sources.iter().map(String::as_str).chain(cited));
    let mut out = BufferedStdout::new();
    for finding in findings {
        if as_json {
            out.write_json(finding.to_json().as_str())?;
        } else {
            write_text(&mut out, finding, &names)?;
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
fn write_text(out: &mut BufferedStdout, finding: &Finding, names: &SourceNames) -> io::Result<()> {
    let head = out.paint(ERROR, format_args!("error[{}]", finding.rule));
    let message = out.paint(BOLD, format_args!(": {}", text::printable(&finding.message)));
    writeln!(out, "{head}{message}")?;

    if !finding.records.is_empty() {
        let arrow = out.paint(DIM, "  -->");
        let citations = format_citations(&finding.records, None, names);
        writeln!(out, "{arrow} {}{}", text::printable(&citations), format_count(finding))?;
    }

    let mut lines = finding.details.clone();
    for effect in &finding.effects {
        let text = format!("{}: {}{}", effect.rule, effect.message, format_count(effect));
        lines.push(FindingDetail { label: "effect", text, records: effect.records.clone() });
    }

    let first_source = finding.records.first().and_then(|citation| citation.source.as_deref());
    let implied_source = if names.are_several() { None } else { first_source };
    let label_width = lines.iter().map(|line| line.label.len()).max().unwrap_or_default();
    let bar = out.paint(DIM, "   |");
    for line in &lines {
        let label = out.paint(WARNING, format_args!("{:label_width$}", line.label));
        write!(out, "{bar} {label}  {}", text::printable(&line.text))?;
        if !line.records.is_empty() {
            let citations = format_citations(&line.records, implied_source, names);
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

fn format_count(finding: &Finding) -> String {
    if finding.count > 1 { format!(" ({} in all)", finding.count) } else { String::new() }
}

fn all_citations(finding: &Finding) -> impl Iterator<Item = &RecordCitation> {
    let in_details = finding.details.iter().flat_map(|detail| &detail.records);
    finding.with_effects().flat_map(|fault| &fault.records).chain(in_details)
}

/// Formats records as "evening #66 #67". A source is named only where it differs from the one before, which at the
/// start is `implied_source`.
fn format_citations(citations: &[RecordCitation], implied_source: Option<&str>, names: &SourceNames) -> String {
    let mut words = Vec::new();
    let mut previous_source = implied_source;
    for citation in citations.iter().take(MAX_LISTED_RECORDS) {
        let source = citation.source.as_deref();
        if source != previous_source
            && let Some(name) = source
        {
            words.push(names.short_name(name).to_owned());
        }
        previous_source = source;
        words.push(format!("#{}", citation.id));
    }
    if citations.len() > MAX_LISTED_RECORDS {
        words.push("…".into());
    }
    words.join(" ")
}
