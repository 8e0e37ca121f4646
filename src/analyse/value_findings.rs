//! Words the values that differ under `--exact` as findings, with scrubbed quotes.

use std::sync::Arc;

use foldhash::HashSet;

use super::{
    message_shape_diff::MAX_QUOTED_COLUMNS,
    quotable_records::Example,
    scrubbed_quotes::Quoter,
    value_diff::{Difference, Location, Row, member_at},
    value_diffs_by_path::{ValueChange, ValueChanges},
    value_shape::ShapeStep,
};
use crate::model::{Finding, FindingDetail, RuleId, text};

impl ValueChanges {
    /// Adds a finding for each change, unless `findings` already says that its key is missing.
    pub(super) fn report(&self, quoter: &mut Quoter, findings: &mut Vec<Finding>) {
        let about_keys =
            findings.iter().filter(|finding| [RuleId::MISSING_KEY, RuleId::KEY_CASE].contains(&finding.rule));
        let reported: HashSet<_> =
            about_keys.map(|finding| (finding.name.clone(), finding.dir, finding.path.clone())).collect();
        for ((name, path), change) in &self.by_name_and_path {
            let finding = change.to_finding(name, path, quoter);
            if change.difference.found.is_some()
                || !reported.contains(&(finding.name.clone(), finding.dir, finding.path.clone()))
            {
                findings.push(finding);
            }
        }
    }
}

impl ValueChange {
    fn to_finding(&self, name: &str, path: &[ShapeStep], quoter: &mut Quoter) -> Finding {
        let Difference { expected, found, count, .. } = &self.difference;
        let name = quoter.name(&self.expected.record.protocol, name);
        let pointer = quoter.pointer(path);
        let place = if path.is_empty() { "the body" } else { &pointer };
        let verdict = match (expected, found) {
            (Some(_), Some(_)) => "has another value",
            (Some(_), None) => "is missing",
            (None, _) => "is not in the reference",
        };
        let role = self.expected.role();
        let message = format!("{place} in the {name} {role} {verdict}{}", self.describe_rows(quoter));

        let details = vec![
            quote(quoter, "reference", &self.expected, expected.as_ref()),
            quote(quoter, FindingDetail::FOUND, &self.found, found.as_ref()),
        ];
        let finding = Finding::for_record(RuleId::VALUE_CHANGED, &self.found.record, message);
        Finding { name, path: Some(pointer), count: *count, details, ..finding }
    }

    /// Words the rows that the value is within, as in " (at id 7, item 2)".
    fn describe_rows(&self, quoter: &mut Quoter) -> String {
        let (example, location) = match (&self.difference.expected, &self.difference.found) {
            (Some(location), _) => (&self.expected, location),
            (None, Some(location)) => (&self.found, location),
            (None, None) => return String::new(),
        };
        let labels: Vec<String> =
            self.difference.rows.iter().filter_map(|row| describe_row(quoter, example, location, row)).collect();
        if labels.is_empty() { String::new() } else { format!(" (at {})", labels.join(", ")) }
    }
}

fn describe_row(quoter: &mut Quoter, example: &Arc<Example>, location: &Location, row: &Row) -> Option<String> {
    let member = member_at(quoter.scrubbed_body(example)?, &location[..row.depth])?;
    let label = if let Some(key) = member.key {
        format!("key {}", key.text())
    } else if row.id_keys.is_empty() {
        format!("item {}", location[row.depth - 1])
    } else {
        let ids = row.id_keys.iter().filter_map(|key| Some(format!("{key} {}", member.value.get(key)?.text())));
        ids.collect::<Vec<String>>().join(" and ")
    };
    Some(text::clip(&quoter.apply_outer_scrubber(label), MAX_QUOTED_COLUMNS))
}

/// A line of evidence that shows an example's value at `location`, or says that it has none.
fn quote(
    quoter: &mut Quoter,
    label: &'static str,
    example: &Arc<Example>,
    location: Option<&Location>,
) -> FindingDetail {
    let value = match location {
        Some(location) => {
            let member = quoter.scrubbed_body(example).and_then(|body| member_at(body, location));
            member.map_or("(scrubbed)", |member| member.value.text()).to_owned()
        }
        None => "(absent)".to_owned(),
    };
    let text = text::clip(&quoter.apply_outer_scrubber(value), MAX_QUOTED_COLUMNS);
    FindingDetail { label, text, records: vec![(&example.record).into()] }
}
