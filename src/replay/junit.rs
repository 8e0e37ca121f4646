//! A run as the JUnit XML that CI services show.

use std::{fmt::Write, time::Duration};

use crate::model::{Finding, text};

/// One step.
pub struct TestCase {
    /// The player.
    pub class: String,
    pub name: String,
    pub took: Duration,
    pub findings: Vec<Finding>,
    pub skipped: Option<String>,
}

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
    for TestCase { class, name, took, findings, skipped } in cases {
        let (class, name, seconds) = (escape(class), escape(name), took.as_secs_f64());
        let inside = match (findings.first(), skipped) {
            (Some(first), _) => {
                let lines: Vec<String> = findings.iter().flat_map(lines).map(|line| escape(&line)).collect();
                format!(
                    r#"<failure type="{}" message="{}">{}</failure>"#,
                    first.rule,
                    escape(&first.message),
                    lines.join("\n")
                )
            }
            (None, Some(why)) => format!(r#"<skipped message="{}"/>"#, escape(why)),
            (None, None) => String::new(),
        };
        let _ =
            writeln!(xml, r#"    <testcase classname="{class}" name="{name}" time="{seconds:.3}">{inside}</testcase>"#);
    }
    xml + "  </testsuite>\n</testsuites>\n"
}

fn lines(finding: &Finding) -> impl Iterator<Item = String> {
    let details = finding.details.iter().map(|detail| format!("  {}: {}", detail.label, detail.text));
    std::iter::once(format!("{}: {}", finding.rule, finding.message)).chain(details)
}

/// XML has no way to write most control characters, so they are shown as a terminal is shown them.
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
