//! The client's own verdict, in the logs that it uploads.

use crate::model::{Finding, Findings, Record, RuleId};

pub(super) const CLIENT_ERROR: RuleId = RuleId("client-error");

const VERDICT: &str = "ConductError";

/// How many bytes of a reason are quoted.
const QUOTED: usize = 200;

pub(super) fn read(request: &Record, findings: &mut Findings) {
    if !request.name.ends_with("_log") {
        return;
    }
    for (key, value) in request.node().entries() {
        let Some(log) = value.as_str().filter(|log| log.contains(VERDICT)) else { continue };
        let mut reason = None;
        for entry in log.split("&&").map(without_head).filter(|entry| !entry.is_empty()) {
            if !entry.ends_with(VERDICT) {
                reason = Some(entry);
                continue;
            }
            let reason = reason.take().map_or_else(|| "it gives no reason".into(), whole_words);
            let finding =
                Finding::for_record(CLIENT_ERROR, request, format!("the client reports a {VERDICT}: {reason}"));
            let help = "it could not carry out a push; look for the card's id or index in the pushes before this call";
            findings.add(
                &reason,
                Finding { quotes_traffic: true, path: Some(format!("/{key}")), ..finding.with_help(help) },
            );
        }
    }
}

/// An entry starts with its time and ids: `1/16:34:02:382:[bid 1 vid 2]`.
fn without_head(entry: &str) -> &str {
    entry.split_once("[bid").and_then(|(_, rest)| rest.split_once(']')).map_or(entry, |(_, text)| text).trim()
}

/// Half an id would get past the scrubber.
fn whole_words(reason: &str) -> String {
    if reason.len() <= QUOTED {
        return reason.into();
    }
    let start = &reason[..reason.floor_char_boundary(QUOTED)];
    format!("{}…", start.trim_end_matches(|found: char| !found.is_whitespace()))
}
