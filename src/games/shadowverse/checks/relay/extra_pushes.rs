//! Reports pushes that should not have been sent at all, and checks a push whose sent message is not recorded.

use super::{
    pending_turn_message::{TurnMessage, TurnStep},
    revealed_cards,
    rules_and_findings::{Evidence, Fault, PlayerNames, RELAY_CHANGED, RELAYED_TWICE},
};
use crate::model::{FindingId, Findings, Record, RecordCitation};

/// The cause under which all pushes that went back to their senders are one finding.
const RETURNED: &str = "returned";

/// Checks what a push shows without the message that it relays.
pub(super) fn audit_push_alone(push: &TurnMessage, names: PlayerNames, findings: &mut Findings) -> Option<FindingId> {
    // A follower may attack twice, and a played card may return to the hand. The other steps come once in a turn.
    if (push.content.step != TurnStep::PlayActions || push.replays_spent_card)
        && let Some(first) = push.repeats.clone()
    {
        return report_repeat(first, push, names, findings);
    }
    revealed_cards::check_played_card_is_named(None, push, names, findings)
}

/// Reports a push that has the same content as the push `first`.
pub(super) fn report_repeat(
    first: RecordCitation,
    push: &TurnMessage,
    names: PlayerNames,
    findings: &mut Findings,
) -> Option<FindingId> {
    let PlayerNames { sender, recipient } = names;
    let action = push.describe();
    let fault = Fault {
        rule: RELAYED_TWICE,
        name: &push.record.name,
        field: "",
        message: format!("{sender}'s {action} was pushed to {recipient} twice"),
        expected: Evidence::new("pushed", first, format!("to {recipient}: {action}")),
        found: Evidence::new("again", &push.record, format!("to {recipient}: the same, as a new push")),
        help: "push each message once; if the client resends a pubSeq that you have seen, only ack it again",
    };
    fault.report((), findings)
}

/// Reports a push that relays nothing which the opponent sent.
pub(super) fn report_invented(push: &TurnMessage, names: PlayerNames, findings: &mut Findings) -> Option<FindingId> {
    let PlayerNames { sender, recipient } = names;
    let action = push.describe();
    let fault = Fault {
        rule: RELAY_CHANGED,
        name: &push.record.name,
        field: "",
        message: format!("{recipient} was pushed a {action} that {sender} did not send"),
        expected: Evidence::absent("sent", format!("{sender}: nothing")),
        found: Evidence::pushed(&push.record, format!("to {recipient}: {action}")),
        help: "push a turn's messages only to the sender's opponent, and make up none: a client runs each as its \
               opponent's move",
    };
    fault.report("invented", findings)
}

/// Reports a push that returns a message to the `player` who sent it.
pub(super) fn report_returned(push: &TurnMessage, player: &str, findings: &mut Findings) -> Option<FindingId> {
    let action = push.describe();
    let fault = Fault {
        rule: RELAY_CHANGED,
        name: &push.record.name,
        field: "",
        message: format!("{player}'s {action} was pushed back to {player}"),
        expected: Evidence::new("sent", push.returns.clone()?, format!("{player}: {action}")),
        found: Evidence::pushed(&push.record, format!("to {player}: the same")),
        help: "push a turn's messages only to the sender's opponent: a client runs each push as its opponent's move",
    };
    fault.report(RETURNED, findings)
}

/// Returns the finding about pushes that went back to their senders, once one has been reported.
pub(super) fn returned_finding(findings: &Findings) -> Option<FindingId> {
    findings.id_of(RELAY_CHANGED, RETURNED)
}

/// Reports an `Echo` that was pushed to `recipient`.
pub(super) fn report_pushed_echo(push: &Record, recipient: &str, findings: &mut Findings) {
    let fault = Fault {
        rule: RELAY_CHANGED,
        name: &push.name,
        field: "",
        message: format!("{recipient} was pushed an Echo, which is meant only for the server"),
        expected: Evidence::absent("sent", "no action".into()),
        found: Evidence::pushed(push, format!("to {recipient}: Echo")),
        help: "ack an Echo, but do not relay it: it is a client's own simulation of its opponent's action",
    };
    fault.report("Echo", findings);
}
