//! A message of a turn, as sent or as pushed, while it waits for its counterpart.

use serde::Serialize;

use super::fields::is_self;
use crate::{
    games::shadowverse::{
        board::{array_field, integer_field},
        play_action_type::{Action, ActionKind},
        result_and_state_codes::HAND,
    },
    model::{Body, Dir, Json, JsonRef, Record, RecordCitation},
};

/// A message that is larger than this is not kept, and so not audited. A real one has a few kilobytes.
pub(super) const MAX_KEPT_BYTES: usize = 64 * 1024;

/// The messages that a relay must pass on. `TurnEndFinal` is not among them: a server may answer it with the result.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum TurnStep {
    TurnStart,
    PlayActions,
    TurnEndActions,
    TurnEnd,
}

impl TurnStep {
    pub(super) fn from_name(name: &str) -> Option<Self> {
        match name {
            "TurnStart" => Some(Self::TurnStart),
            "PlayActions" => Some(Self::PlayActions),
            "TurnEndActions" => Some(Self::TurnEndActions),
            "TurnEnd" => Some(Self::TurnEnd),
            _ => None,
        }
    }
}

/// What a relay must keep of a message. Only a `PlayActions` has more than its step.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Content {
    pub(super) step: TurnStep,
    pub(super) action_code: Option<i64>,
    pub(super) card_index: Option<i64>,
    pub(super) targets: Vec<Target>,
    pub(super) key_actions: Vec<KeyAction>,
    /// The indices in `uList`. A relay may split an entry into one for each card.
    pub(super) unseen_indices: Vec<i64>,
}

#[derive(Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Target {
    pub(super) target_idx: Option<i64>,
    pub(super) is_self: u8,
}

#[derive(Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct KeyAction {
    #[serde(rename = "type")]
    pub(super) kind: Option<i64>,
    pub(super) card_id: Option<i64>,
}

pub(super) struct TurnMessage {
    /// A copy of the record, with only what the audit reads.
    pub(super) record: Record,
    pub(super) content: Content,
    /// The `pubSeq` of a sent message, or the `playSeq` of a push.
    pub(super) number: Option<i64>,
    /// Whether the recording may lack messages just before this one.
    pub(super) follows_hole: bool,
    /// Whether the server skipped a `playSeq` just before this push.
    pub(super) follows_gap: bool,
    /// Whether a healthy server may leave this sent message without a push, because it is a resend or may not have
    /// reached the server.
    pub(super) is_optional: bool,
    /// Whether the proxy may have held back this sent message or one before it, so that its push can come at any time.
    pub(super) is_held: bool,
    /// Whether this sent message was pushed back to its sender.
    pub(super) is_returned: bool,
    /// The earlier push of the same turn that has the same content as this push.
    pub(super) repeats: Option<RecordCitation>,
    /// Whether this push plays a card that the push just before it has played and left outside the hand.
    pub(super) replays_spent_card: bool,
    /// Whether the push in `repeats` had a changed move, so that this one may be another move with the same change.
    pub(super) repeats_changed_push: bool,
    /// The message that this push's own recipient has just sent, if the push is the same move.
    pub(super) returns: Option<RecordCitation>,
    /// Whether the recipient has judged the turn that this push ends.
    pub(super) is_judged: bool,
    /// Whether the tracked cards have had this sent message's orders.
    pub(super) is_applied: bool,
}

impl TurnMessage {
    pub(super) fn new(step: TurnStep, record: &Record, number: Option<i64>) -> Self {
        let copy = copy_for_audit(record);
        Self {
            content: Content::parse(step, copy.node(), copy.dir),
            record: copy,
            number,
            follows_hole: false,
            follows_gap: false,
            is_optional: false,
            is_held: false,
            is_returned: false,
            repeats: None,
            replays_spent_card: false,
            repeats_changed_push: false,
            returns: None,
            is_judged: false,
            is_applied: false,
        }
    }

    /// Takes the content from a newer version of the message's record, which the proxy may have edited.
    pub(super) fn revise(&mut self, record: &Record) {
        self.record = copy_for_audit(record);
        self.content = Content::parse(self.content.step, self.record.node(), record.dir);
    }

    /// Returns whether the message plays a card, and its orders show that the card does not come back to the hand.
    pub(super) fn spends_card(&self) -> bool {
        let Some(orders) = self.record.node().get("orderList").filter(|_| self.content.is_play()) else { return false };
        let mut moves = orders.items().filter_map(|order| order.get("move"));
        let may_return_card = |order: JsonRef| {
            // An order may name a group of cards in place of their indices.
            let indices: Vec<i64> = array_field(order, "idx").filter_map(JsonRef::as_integer).collect();
            let may_name_card = indices.is_empty() || self.content.card_index.is_some_and(|own| indices.contains(&own));
            integer_field(order, "to") == Some(HAND) && may_name_card
        };
        !moves.any(may_return_card)
    }

    /// Describes the message, such as "PlayActions (plays index 8)".
    pub(super) fn describe(&self) -> String {
        let name = &self.record.name;
        let Some(index) = self.content.card_index else { return name.clone() };
        let card = format!("index {index}");
        match self.content.action() {
            Some(action) => format!("{name} ({})", action.describe(&card, "")),
            None => format!("{name} (uses {card})"),
        }
    }
}

impl Content {
    fn parse(step: TurnStep, body: JsonRef, dir: Dir) -> Self {
        let body = if step == TurnStep::PlayActions { body } else { JsonRef::NULL };
        let target_list = if dir == Dir::Up { "targetList" } else { "oppoTargetList" };
        let target = |entry| Target { target_idx: integer_field(entry, "targetIdx"), is_self: is_self(entry).into() };
        let key_action =
            |entry| KeyAction { kind: integer_field(entry, "type"), card_id: integer_field(entry, "cardId") };
        Self {
            step,
            action_code: integer_field(body, "type"),
            card_index: integer_field(body, "playIdx"),
            targets: array_field(body, target_list).map(target).collect(),
            key_actions: array_field(body, "keyAction").map(key_action).collect(),
            unseen_indices: array_field(body, "uList")
                .flat_map(|entry| array_field(entry, "idxList"))
                .filter_map(JsonRef::as_integer)
                .collect(),
        }
    }

    pub(super) fn action(&self) -> Option<Action> {
        Action::from_code(self.action_code?)
    }

    /// Returns whether the message plays a card from the hand.
    pub(super) fn is_play(&self) -> bool {
        self.action().is_some_and(|action| action.kind == ActionKind::Play)
    }

    /// Returns whether both messages are the same step with the same card, whatever else differs.
    pub(super) fn is_same_move(&self, other: &Self) -> bool {
        self.step == other.step && self.action_code == other.action_code && self.card_index == other.card_index
    }
}

/// Copies what the audit reads of a record. The body is copied too, since it may share a large buffer with others.
/// Of a sent message that the proxy edited, the copy has what the server got.
pub(super) fn copy_for_audit(record: &Record) -> Record {
    let body = match &record.delivered {
        Some(edited) if record.dir == Dir::Up => edited.node(),
        _ => record.node(),
    };
    Record {
        id: record.id,
        time: record.time,
        dir: record.dir,
        kind: record.kind,
        protocol: record.protocol.clone(),
        name: record.name.clone(),
        body: Body::Json(Json::from(body)),
        session: record.session.clone(),
        ..Record::default()
    }
}
