//! What the audit knows that may explain a fault which the clients show, such as a desync.

use crate::model::{FindingId, Findings, RecordCitation, RuleId};

/// The things in one battle that can make its two clients diverge.
#[derive(Default)]
pub(in crate::games::shadowverse::checks) struct Causes {
    /// A finding about what the server relayed or dealt.
    pub(in crate::games::shadowverse::checks) fault: Option<FindingId>,
    /// A message that the proxy changed or dropped.
    pub(super) edited: Option<RecordCitation>,
}

impl Causes {
    /// Runs `check`, and attributes each new finding of `rule` that it adds to these causes.
    pub(in crate::games::shadowverse::checks) fn explain(
        self,
        rule: RuleId,
        findings: &mut Findings,
        check: impl FnOnce(&mut Findings),
    ) {
        findings.after_edit(self.edited, |findings| findings.with_cause_of(rule, self.fault, check));
    }
}
