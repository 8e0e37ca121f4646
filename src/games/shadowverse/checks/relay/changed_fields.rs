//! Finds the field in which a push differs from the action that it relays.

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    fault::{Evidence, Fault, PlayerNames, RELAY_CHANGED, show},
    turn_message::TurnMessage,
};
use crate::model::{FindingId, Findings};

/// A field that the server did not keep.
struct Change {
    /// The field's place in the push.
    pointer: &'static str,
    sent_name: &'static str,
    pushed_name: &'static str,
    sent: Option<Value>,
    pushed: Option<Value>,
    help: &'static str,
}

/// Reports the first field that `push` should have kept from `sent`, and did not.
pub(super) fn check(
    sent: &TurnMessage,
    push: &TurnMessage,
    names: PlayerNames,
    findings: &mut Findings,
) -> Option<FindingId> {
    let change = first_change(sent, push)?;
    let PlayerNames { sender, recipient } = names;
    let sent_text = describe_field(change.sent_name, change.sent.as_ref());
    let pushed_text = describe_field(change.pushed_name, change.pushed.as_ref());
    let fault = Fault {
        rule: RELAY_CHANGED,
        name: &push.record.name,
        field: change.pointer,
        message: format!("{sender} sent {} with {sent_text}, but {recipient} got {pushed_text}", sent.record.name),
        expected: Evidence::sent(&sent.record, format!("{sender}: {}, {sent_text}", sent.describe()))
            .with_value(change.sent),
        found: Evidence::pushed(&push.record, format!("to {recipient}: {pushed_text}")).with_value(change.pushed),
        help: change.help,
    };
    fault.report(change.pushed_name, findings)
}

fn describe_field(name: &str, value: Option<&Value>) -> String {
    if value.is_some() { format!("{name} {}", show(value)) } else { format!("no {name}") }
}

fn first_change(sent: &TurnMessage, push: &TurnMessage) -> Option<Change> {
    let sent = &sent.content;
    let pushed = &push.content;
    if sent.card_index != pushed.card_index {
        let help = "pass playIdx on as it is: both clients know a card by its owner's index";
        return Some(Change::of_number("/playIdx", sent.card_index, pushed.card_index, help));
    }
    if sent.action_code != pushed.action_code {
        let help = "pass type on as it is, or the opponent's client runs another kind of action";
        return Some(Change::of_number("/type", sent.action_code, pushed.action_code, help));
    }
    if sent.targets != pushed.targets {
        let help = "rename targetList to oppoTargetList, and keep each targetIdx and isSelf: the opponent's client \
                    reads isSelf from the sender's side";
        let change = Change::of_list("/oppoTargetList", &sent.targets, &pushed.targets, help);
        return Some(Change { sent_name: "targetList", ..change });
    }
    if sent.key_actions != pushed.key_actions {
        let help = "pass each keyAction on with its type and cardId; only its selectCard may be reshaped or hidden";
        return Some(Change::of_list("/keyAction", &sent.key_actions, &pushed.key_actions, help));
    }
    // A server that runs the battle itself may know of more cards that moved.
    if sent.unseen_indices.iter().any(|index| !pushed.unseen_indices.contains(index)) {
        let help = "pass uList on with all its indices: it is how the opponent learns of cards that move unseen";
        return Some(Change::of_list("/uList", &sent.unseen_indices, &pushed.unseen_indices, help));
    }
    None
}

impl Change {
    fn of_number(pointer: &'static str, sent: Option<i64>, pushed: Option<i64>, help: &'static str) -> Self {
        let name = &pointer[1..];
        let [sent, pushed] = [sent, pushed].map(|number| number.map(Value::from));
        Self { pointer, sent_name: name, pushed_name: name, sent, pushed, help }
    }

    fn of_list<T: Serialize>(pointer: &'static str, sent: &[T], pushed: &[T], help: &'static str) -> Self {
        let [sent, pushed] = [sent, pushed].map(|list| if list.is_empty() { None } else { Some(json!(list)) });
        Self { sent, pushed, ..Self::of_number(pointer, None, None, help) }
    }
}
