//! Finds the field in which a push differs from the action that it relays.

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    pending_turn_message::TurnMessage,
    rules_and_findings::{Evidence, Fault, PlayerNames, RELAY_CHANGED, show},
};
use crate::{
    games::shadowverse::board::{PLACEHOLDER_CARD_IDS, array_field, integer_field},
    model::{FindingId, Findings, JsonRef, JsonType},
};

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
    let Some(change) = first_change(sent, push) else { return check_choices(sent, push, names, findings) };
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

/// Reports a `selectCard` that the opponent's client cannot use. A server may hide it, or turn it into the list of
/// the chosen cards. Only a choice that is made in the open may stay in the object that the client sent.
fn check_choices(
    sent: &TurnMessage,
    push: &TurnMessage,
    names: PlayerNames,
    findings: &mut Findings,
) -> Option<FindingId> {
    if sent.content.key_actions.is_empty() {
        return None;
    }
    let PlayerNames { sender, recipient } = names;
    let numbers = |list: JsonRef| -> Vec<i64> { list.items().filter_map(JsonRef::as_integer).collect() };
    let actions = array_field(sent.record.node(), "keyAction").zip(array_field(push.record.node(), "keyAction"));
    for (position, (sent_action, pushed_action)) in actions.enumerate() {
        let Some(choice) = pushed_action.get("selectCard") else { continue };
        let Some(chosen) = sent_action.get("selectCard").and_then(|sent| sent.get("cardId")).map(numbers) else {
            continue;
        };
        let listed = numbers(choice.get("cardId").unwrap_or(choice));
        let (problem, value) = if choice.json_type() == JsonType::Object && integer_field(choice, "open") == Some(0) {
            ("as the object that the client sends".into(), json!({"cardId": listed, "open": 0}))
        } else if !listed.is_empty() && listed != chosen && !listed.iter().all(|id| PLACEHOLDER_CARD_IDS.contains(id)) {
            (format!("with {}", show(Some(&listed))), json!(listed))
        } else {
            continue;
        };

        let fault = Fault {
            rule: RELAY_CHANGED,
            name: &push.record.name,
            field: &format!("/keyAction/{position}/selectCard"),
            message: format!("{sender} chose {}, but {recipient} got selectCard {problem}", show(Some(&chosen))),
            expected: Evidence::sent(
                &sent.record,
                format!("{sender}: {}, chooses {}", sent.describe(), show(Some(&chosen))),
            )
            .with_value(Some(&chosen)),
            found: Evidence::pushed(&push.record, format!("to {recipient}: selectCard {}", show(Some(&value))))
                .with_value(Some(value)),
            help: "push selectCard as the bare list of the chosen ids, or leave it out if the choice is hidden: the \
                   opponent's client cannot read the object, and drops the play",
        };
        return fault.report("selectCard", findings);
    }
    None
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
