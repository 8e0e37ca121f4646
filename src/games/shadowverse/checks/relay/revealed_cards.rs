//! Checks the cards that a push reveals in its `knownList` against those that the server dealt.

use super::{
    fields::{OWN_SIDE, is_self},
    pending_turn_message::TurnMessage,
    rules_and_findings::{CARD_NOT_REVEALED, Evidence, Fault, PlayerNames, WRONG_CARD},
};
use crate::{
    games::shadowverse::{
        board::{
            Board, BoardMessage, CardKey, Change, DealtCard, PLACEHOLDER_CARD_IDS, SidedMessage, array_field,
            integer_field,
        },
        result_and_state_codes::DECK,
    },
    model::{FindingId, Findings, JsonRef, JsonType, Record, RecordCitation, RecordId},
};

/// The `keyAction` types with which a card is played in another form: accelerate and crystallize.
const OTHER_FORM_KEY_ACTIONS: [i64; 2] = [2, 3];

/// Stands on a player's board for the id of any record of its opponent, which may be in another recording.
const OPPONENTS_ACTION: RecordId = RecordId::MAX;

const NO_ENTRY_HELP: &str =
    "add {idx, cardId} of the played card to knownList, or the opponent's client plays its dummy card";

const WRONG_SIDE_HELP: &str =
    "give the played card isSelf 0 in knownList: there, isSelf 1 means one of the recipient's own cards";

/// One of the sender's cards that a push names.
pub(super) struct RevealedCard {
    /// The card's position in `knownList`.
    position: usize,
    index: i64,
    id: i64,
    /// What the card was before the action.
    dealt: Option<DealtCard>,
}

/// Applies a message on the connection of `side` to a player's board.
pub(super) fn apply(board: &mut Board, record: &Record, side: usize) {
    let mut message = BoardMessage::parse(SidedMessage { record, side });
    // What a turn's message only claims about a card is what the audit checks, so it must not become a fact.
    if message.source.is_some() {
        message.events.retain(|event| !matches!(event.change, Change::Reveal(_) | Change::Mention(_)));
    }
    if side != OWN_SIDE {
        // The player's client carries the action out too, and so learns what it makes of the cards.
        message.side = OWN_SIDE;
        message.record = OPPONENTS_ACTION;
    }
    board.apply(&message);
    if changes_unnamed_cards(record.node()) {
        *board = Board::default();
    }
}

/// Returns whether an order transforms a group of cards, or returns one to a deck, without giving their indices.
fn changes_unnamed_cards(body: JsonRef) -> bool {
    array_field(body, "orderList").flat_map(JsonRef::entries).any(|(kind, order)| {
        let changes_ids = kind == "metamorphose" || (kind == "move" && integer_field(order, "to") == Some(DECK));
        changes_ids && order.get("idx").is_some_and(|index| index.json_type() == JsonType::String)
    })
}

/// Returns the sender's cards that `push` names. The sender's `board` must not have had the action yet.
pub(super) fn revealed_cards(push: &TurnMessage, board: &Board) -> Vec<RevealedCard> {
    let content = &push.content;
    let has_other_form =
        content.key_actions.iter().any(|action| action.kind.is_some_and(|kind| OTHER_FORM_KEY_ACTIONS.contains(&kind)));

    let mut cards = Vec::new();
    // The server writes this list, so an `isSelf` that is set means one of the recipient's own cards.
    for (position, entry) in
        array_field(push.record.node(), "knownList").enumerate().filter(|(_, entry)| !is_self(*entry))
    {
        let Some(index) = integer_field(entry, "idx") else { continue };
        let Some(id) = integer_field(entry, "cardId").filter(|&id| id > 0) else { continue };
        let is_played = content.is_play() && content.card_index == Some(index);
        let may_differ = if is_played { has_other_form } else { PLACEHOLDER_CARD_IDS.contains(&id) };
        if !may_differ {
            cards.push(RevealedCard {
                position,
                index,
                id,
                dealt: board.dealt_card(CardKey { side: OWN_SIDE, index }),
            });
        }
    }
    cards
}

/// Reports the first of `cards` that is neither what it was before the action, nor what the action made of it.
/// `sent` is the action, and the sender's `board` has had it.
pub(super) fn check_ids(
    cards: &[RevealedCard],
    sent: &Record,
    push: &TurnMessage,
    board: &Board,
    names: PlayerNames,
    findings: &mut Findings,
) -> Option<FindingId> {
    let PlayerNames { sender, recipient } = names;
    for RevealedCard { position, index, id, dealt } in cards {
        let after = board.dealt_card(CardKey { side: OWN_SIDE, index: *index });
        // The action may itself create a card that it reveals, but not the one that it is made with.
        let created = after.as_ref().filter(|_| push.content.card_index != Some(*index));
        let Some(known) = dealt.as_ref().or(created) else { continue };
        if known.id == *id || after.as_ref().is_some_and(|card| card.id == *id) {
            continue;
        }

        let fact = format!("index {index} is {}", known.id);
        let expected = if known.record == OPPONENTS_ACTION {
            Evidence::absent("dealt", format!("to {sender}: {fact}, by an action of {recipient}"))
        } else {
            let citation = RecordCitation { source: sent.session.clone(), id: known.record };
            Evidence::new("dealt", citation, format!("to {sender}: {fact}"))
        };
        let fault = Fault {
            rule: WRONG_CARD,
            name: &push.record.name,
            field: &format!("/knownList/{position}/cardId"),
            message: format!("{sender}'s index {index} is card {}, but knownList tells {recipient} {id}", known.id),
            expected: expected.with_value(Some(known.id)),
            found: Evidence::pushed(&push.record, format!("to {recipient}: {}, as {id}", push.describe()))
                .with_value(Some(id)),
            help: "look the index up among the sender's own cards: selfDeck as it was dealt, then each add and \
                   metamorphose",
        };
        return fault.report((), findings);
    }
    None
}

/// Reports a push that plays a card from the hand and does not name it. `sent` is the action, if it was recorded.
pub(super) fn check_played_card_is_named(
    sent: Option<&TurnMessage>,
    push: &TurnMessage,
    names: PlayerNames,
    findings: &mut Findings,
) -> Option<FindingId> {
    let index = push.content.card_index.filter(|_| push.content.is_play())?;
    let mut entries = array_field(push.record.node(), "knownList")
        .filter(|&entry| {
            integer_field(entry, "idx") == Some(index) && integer_field(entry, "cardId").is_some_and(|id| id > 0)
        })
        .peekable();
    let has_entry = entries.peek().is_some();
    if entries.any(|entry| !is_self(entry)) {
        return None;
    }
    let (problem, help) = if has_entry {
        (format!("index {index} in knownList has isSelf 1"), WRONG_SIDE_HELP)
    } else {
        (format!("no cardId for index {index} in knownList"), NO_ENTRY_HELP)
    };

    let PlayerNames { sender, recipient } = names;
    let action = format!("{sender}: {}", push.describe());
    let expected = match sent {
        Some(sent) => Evidence::sent(&sent.record, action),
        None => Evidence::absent("sent", action),
    };
    let fault = Fault {
        rule: CARD_NOT_REVEALED,
        name: &push.record.name,
        field: "/knownList",
        message: format!(
            "{sender} plays index {index} from the hand, but knownList does not tell {recipient} the card"
        ),
        expected,
        found: Evidence::pushed(&push.record, format!("to {recipient}: {problem}")),
        help,
    };
    fault.report(has_entry, findings)
}
