//! Writes the results of `verify` as JUnit XML, which CI services show.

use std::{fmt::Write, time::Duration};

use crate::model::{Finding, text};

/// The result of one step of `verify`.
pub struct TestCase {
    /// The player, which JUnit shows as the test's class.
    pub class: String,
    pub name: String,
    pub took: Duration,
    /// The step fails if there are any.
    pub findings: Vec<Finding>,
    /// Why the step was not played.
    pub skipped: Option<String>,
}

/// Returns the XML document of one test suite with these cases.
pub fn render(suite: &str, cases: &[TestCase]) -> String {
    let totals = format!(
        r#"name="{}" tests="{}" failures="{}" errors="0" skipped="{}" time="{:.3}""#,
        escape(suite),
        cases.len(),
        cases.iter().filter(|case| !case.findings.is_empty()).count(),
        cases.iter().filter(|case| case.skipped.is_some()).count(),
        cases.iter().map(|case| case.took).sum::<Duration>().as_secs_f64()
    );
    let mut xml = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite {totals}>\n");
    for case in cases {
        let _ = writeln!(
            xml,
            r#"    <testcase classname="{}" name="{}" time="{:.3}">{}</testcase>"#,
            escape(&case.class),
            escape(&case.name),
            case.took.as_secs_f64(),
            result_element(case)
        );
    }
    xml + "  </testsuite>\n</testsuites>\n"
}

/// Returns a case's `<failure>` or `<skipped>` element, or nothing if the case passed.
fn result_element(case: &TestCase) -> String {
    if let Some(first) = case.findings.first() {
        let text = failure_text(&case.findings);
        format!(r#"<failure type="{}" message="{}">{text}</failure>"#, first.rule, escape(&first.message))
    } else if let Some(why) = &case.skipped {
        format!(r#"<skipped message="{}"/>"#, escape(why))
    } else {
        String::new()
    }
}

/// Returns an escaped line for each finding, and an indented one for each of its details.
fn failure_text(findings: &[Finding]) -> String {
    let mut lines = Vec::new();
    for finding in findings {
        lines.push(escape(&format!("{}: {}", finding.rule, finding.message)));
        for detail in &finding.details {
            lines.push(escape(&format!("  {}: {}", detail.label, detail.text)));
        }
    }
    lines.join("\n")
}

/// Escapes text for XML. XML cannot hold most control characters, so they are made printable as for a terminal.
fn escape(text: &str) -> String {
    let text = text::printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn captured_text_stays_text() {
        let escaped = escape("</failure>\"&\0\x1b\u{ffff}進化");
        assert!(escaped.starts_with("&lt;/failure&gt;&quot;&amp;") && escaped.ends_with("\u{fffd}進化"));
        assert!(!escaped.contains(char::is_control));
    }
}
