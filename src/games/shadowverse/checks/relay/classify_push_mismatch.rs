//! Decides what went wrong when the next sent message and the next push differ, by looking at those that follow.
//!
//! This is an edit distance between the two sequences, in which either may end early because the rest has not come.

use std::collections::VecDeque;

use super::pending_turn_message::{TurnMessage, TurnStep};

/// How many messages of each sequence are looked at.
pub(super) const WINDOW: usize = 32;

// The costs of the edits. An exact match is rewarded, or else it would be cheapest to end a sequence early.
const EXACT_MATCH: i32 = -2;
const SAME_MOVE: i32 = 0;
const CHANGED_MOVE: i32 = 2;
const LOST_OR_INVENTED: i32 = 3;
const REPEATED: i32 = 1;

/// What became of the first sent message and the first push.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mismatch {
    /// The push is that of the sent message, with other content.
    Changed,
    /// The sent message has no push.
    Lost,
    /// The push has no sent message.
    Extra,
    /// The sent message's push is at this position, behind that of a message which was sent later.
    Overtaken(usize),
}

/// Explains why the first of `sent` and the first of `pushed` differ. Neither may be empty.
pub(super) fn explain(sent: &VecDeque<TurnMessage>, pushed: &VecDeque<TurnMessage>) -> Mismatch {
    if let Some(position) = position_in_turn(&sent[0], pushed)
        && position_in_turn(&pushed[0], sent).is_some()
        && pushed[0].repeats.is_none()
        && !sent[0].is_optional
    {
        return Mismatch::Overtaken(position);
    }

    // A turn whose end comes in place of an action has lost that action, however many others it has lost too.
    if sent[0].content.step == TurnStep::PlayActions
        && matches!(pushed[0].content.step, TurnStep::TurnEndActions | TurnStep::TurnEnd)
        && pushed[0].repeats.is_none()
        && position_in_turn(&pushed[0], sent).is_some()
    {
        return Mismatch::Lost;
    }

    // `costs[row][column]` is the least cost of explaining the sent messages from `row` and the pushes from `column`.
    let mut costs = [[0; WINDOW + 1]; WINDOW + 1];
    let mut first_edit = Mismatch::Lost;
    for (row, message) in sent.iter().enumerate().take(WINDOW).rev() {
        for (column, push) in pushed.iter().enumerate().take(WINDOW).rev() {
            let lost_cost = if message.is_optional { REPEATED } else { LOST_OR_INVENTED };
            let mut best = (lost_cost + costs[row + 1][column], Mismatch::Lost);

            let is_repeat = push.repeats.is_some() && !push.repeats_changed_push;
            let extra_cost = if is_repeat { REPEATED } else { LOST_OR_INVENTED };
            if extra_cost + costs[row][column + 1] < best.0 {
                best = (extra_cost + costs[row][column + 1], Mismatch::Extra);
            }
            if let Some(cost) = pairing_cost(message, push)
                && cost + costs[row + 1][column + 1] <= best.0
            {
                best = (cost + costs[row + 1][column + 1], Mismatch::Changed);
            }
            (costs[row][column], first_edit) = best;
        }
    }
    first_edit
}

/// Returns the cost of taking `push` for that of `message`, or `None` if it cannot be.
fn pairing_cost(message: &TurnMessage, push: &TurnMessage) -> Option<i32> {
    if message.content == push.content {
        Some(EXACT_MATCH)
    } else if message.content.is_same_move(&push.content) {
        Some(SAME_MOVE)
    } else if message.content.step == push.content.step {
        Some(CHANGED_MOVE)
    } else {
        None
    }
}

/// Returns the position of the message that equals `wanted`, among those of `messages` that are in its first turn.
fn position_in_turn(wanted: &TurnMessage, messages: &VecDeque<TurnMessage>) -> Option<usize> {
    let mut has_ended = false;
    for (position, message) in messages.iter().enumerate().take(WINDOW) {
        if has_ended && message.content.step == TurnStep::TurnStart {
            return None;
        }
        if message.content == wanted.content && message.returns.is_none() {
            return Some(position);
        }
        has_ended |= message.content.step == TurnStep::TurnEnd;
    }
    None
}
