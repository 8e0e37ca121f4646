//! Finds the errors that the game's client reports itself, in the logs that it uploads to the API.

use crate::model::{Finding, Findings, Record, RuleId};

pub(super) const CLIENT_ERROR: RuleId = RuleId("client-error");

/// The word with which the client logs that it could not carry out a push. The entry before it gives the reason.
const ERROR_MARKER: &str = "ConductError";

const MAX_QUOTED_REASON_BYTES: usize = 200;

pub(super) fn uploads_log(record: &Record) -> bool {
    record.name.ends_with("_log")
}

/// Reports each error in the logs that `request` uploads. Any other request is ignored.
pub(super) fn check_uploaded_log(request: &Record, findings: &mut Findings) {
    if !uploads_log(request) {
        return;
    }
    for (field, value) in request.node().entries() {
        if let Some(log) = value.as_str()
            && log.contains(ERROR_MARKER)
        {
            report_errors(request, &field, &log, findings);
        }
    }
}

fn report_errors(request: &Record, field: &str, log: &str, findings: &mut Findings) {
    let mut previous_entry = None;
    for entry in log.split("&&").map(strip_entry_prefix).filter(|entry| !entry.is_empty()) {
        if !entry.ends_with(ERROR_MARKER) {
            previous_entry = Some(entry);
            continue;
        }

        let reason = match previous_entry.take() {
            Some(reason) => shorten_at_word(reason),
            None => "it gives no reason".into(),
        };
        let message = format!("the client reports a {ERROR_MARKER}: {reason}");
        let help = "it could not carry out a push; look for the card's id or index in the pushes before this call";
        let finding = Finding::for_record(CLIENT_ERROR, request, message).with_help(help);
        findings.add(&reason, Finding { quotes_traffic: true, path: Some(format!("/{field}")), ..finding });
    }
}

/// Removes the time and the ids with which a log entry starts, such as `1/16:34:02:382:[bid 1 vid 2]`.
fn strip_entry_prefix(entry: &str) -> &str {
    if let Some((_, ids_and_text)) = entry.split_once("[bid")
        && let Some((_, text)) = ids_and_text.split_once(']')
    {
        return text.trim();
    }
    entry.trim()
}

/// Shortens a long reason to its first whole words. Half an id would get past the scrubber.
fn shorten_at_word(reason: &str) -> String {
    if reason.len() <= MAX_QUOTED_REASON_BYTES {
        return reason.into();
    }
    let start = &reason[..reason.floor_char_boundary(MAX_QUOTED_REASON_BYTES)];
    format!("{}…", start.trim_end_matches(|character: char| !character.is_whitespace()))
}
