//! Turns findings into marks on single messages, so that a battle shows each contradiction where it happened.

use std::fmt;

use foldhash::HashMap;

use crate::model::{CitedValue, Contradiction, Finding, RecordCitation, RecordId, RuleId};

/// The label of a finding's detail that says what a suspect did. It marks the record that it cites.
pub const SUSPECT_LABEL: &str = "suspect";

/// The label of a finding's detail that says why a suspect went wrong. It marks the record that it cites.
pub const CAUSE_LABEL: &str = "cause";

/// The label of a finding's detail that says how the fault went on. It marks the first record that it cites.
pub const LATER_LABEL: &str = "later";

/// What one finding says about one message.
#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    /// The finding's position among those that were given.
    pub finding: usize,
    pub rule: RuleId,
    pub text: String,
    /// The value that is at fault, as a JSON pointer into the message's body.
    pub field: Option<String>,
    /// The message that this one contradicts.
    pub contradicts: Option<RecordId>,
}

/// The marks of some findings, by record.
#[derive(Default)]
pub struct Marks(HashMap<RecordId, Vec<Mark>>);

impl Marks {
    /// Collects the marks of `findings` and of their effects. `record_id` returns the id under which the caller knows a
    /// cited record, or `None` if it does not have that record.
    pub fn of<'a>(
        findings: impl IntoIterator<Item = &'a Finding>,
        record_id: impl Fn(&RecordCitation) -> Option<RecordId>,
    ) -> Self {
        let mut marks = Self::default();
        for (position, finding) in findings.into_iter().enumerate() {
            for fault in finding.with_effects() {
                marks.add_fault(position, fault, &record_id);
            }
        }
        marks
    }

    pub fn on(&self, record: RecordId) -> &[Mark] {
        self.0.get(&record).map_or(&[], Vec::as_slice)
    }

    fn add_fault(&mut self, finding: usize, fault: &Finding, record_id: &dyn Fn(&RecordCitation) -> Option<RecordId>) {
        let plain = |text: &str| Mark { finding, rule: fault.rule, text: text.into(), field: None, contradicts: None };
        let mut add = |citation: Option<&RecordCitation>, mark: Mark| {
            if let Some(id) = citation.and_then(record_id) {
                self.0.entry(id).or_default().push(mark);
            }
        };

        if fault.contradictions.is_empty() {
            add(fault.records.first(), Mark { field: fault.path.clone(), ..plain(&fault.message) });
        }
        for (occurrence, contradiction) in fault.contradictions.iter().enumerate() {
            let Contradiction { field, expected, found } = contradiction;
            let mut mark = plain(if occurrence == 0 { &fault.message } else { "the same fault again" });
            if !field.is_empty() {
                // The finding's message tells of the first occurrence only.
                if occurrence > 0 {
                    mark.text = describe_values(contradiction);
                }
                mark.field = Some(field.clone());
            }
            if found.record.is_some() {
                mark.contradicts = expected.record.as_ref().and_then(record_id);
            }
            add(found.record.as_ref().or(expected.record.as_ref()), mark);
        }
        for detail in &fault.details {
            if [SUSPECT_LABEL, CAUSE_LABEL, LATER_LABEL].contains(&detail.label) {
                add(detail.records.first(), plain(&detail.text));
            }
        }
    }
}

/// Describes the two values of a contradiction, such as "playIdx is 9, but record 41 has 8".
fn describe_values(contradiction: &Contradiction) -> String {
    let Contradiction { field, expected, found } = contradiction;
    let text = |cited: &CitedValue| cited.value.as_ref().map(|value| value.as_str().to_owned());
    let fact = format!("{} is {}", field.trim_start_matches('/'), text(found).unwrap_or("absent".into()));
    match (&expected.record, text(expected)) {
        (Some(record), Some(value)) if expected.value != found.value => {
            format!("{fact}, but record {} calls for {value}", record.id)
        }
        (Some(record), Some(_)) => format!("{fact}, as in record {}", record.id),
        (None, Some(value)) => format!("{fact}, and should be {value}"),
        (_, None) => fact,
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "✗ {}: {}", self.rule, self.text)
    }
}
