//! Matches what one player sent with what its opponent was pushed, and reports what was lost, doubled or reordered.

use std::time::Duration;

use super::{
    super::{acks, push_sequence},
    changed_fields,
    classify_push_mismatch::{self, Mismatch, WINDOW},
    extra_pushes::{audit_push_alone, report_invented, report_repeat, report_returned, returned_finding},
    fields::{OPPONENT_SIDE, OWN_SIDE},
    pending_turn_message::{TurnMessage, TurnStep},
    player_message_state::Seat,
    revealed_cards,
    rules_and_findings::{Evidence, Fault, NOT_RELAYED, PlayerNames, RELAY_CHANGED},
};
use crate::{
    games::shadowverse::board::{Board, CardKey},
    model::{Dir, FindingId, Findings, Record, Time},
};

/// A push that was only on its way when the recording ended would have come within this time.
pub(super) const IN_FLIGHT_GRACE: Duration = Duration::from_secs(2);

/// How long a running capture waits for a push. It is as long as the client waits for an ack.
const LIVE_PUSH_TIMEOUT: Duration = Duration::from_secs(10);

/// After a hole, a push is taken for that of a sent play only if it comes within this time of when it should.
const MAX_LAG_CHANGE: Duration = Duration::from_secs(5);

/// The most messages that wait in one direction. Past that, the oldest is audited without its counterpart.
pub(super) const MAX_WAITING_MESSAGES: usize = 512;

/// Whether more messages may still come to explain those that wait.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Progress {
    Reading,
    /// A capture is running, and nothing has come up to this time.
    IdleAt(Time),
    Ended,
}

impl Progress {
    /// Returns how long a client must have waited for a push by now, for the server to be blamed.
    pub(super) fn patience(self) -> Duration {
        match self {
            Self::Reading => Duration::MAX,
            Self::IdleAt(_) => LIVE_PUSH_TIMEOUT,
            Self::Ended => IN_FLIGHT_GRACE,
        }
    }
}

/// How many turn messages were audited.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    /// Sent messages whose pushes were found and compared.
    pub(super) followed: u64,
    /// Messages of a battle with both players recorded, whose counterparts may be outside the recordings.
    pub(super) unmatched: u64,
}

/// One direction of a battle.
pub(super) struct Delivery<'a> {
    pub(super) sender: &'a mut Seat,
    pub(super) recipient: &'a mut Seat,
    pub(super) tally: &'a mut Tally,
    pub(super) findings: &'a mut Findings,
}

impl Delivery<'_> {
    /// Audits as many of the waiting messages as can be judged by now.
    pub(super) fn run(&mut self, progress: Progress) {
        let is_same_file = self.sender.key.recording == self.recipient.key.recording;
        if is_same_file && !self.sender.has_client_messages && !self.recipient.has_client_messages {
            self.audit_pushes_as_sent();
            return;
        }

        while self.get_in_step() && self.audit_next(progress) {}
        if let Progress::IdleAt(now) = progress {
            self.report_overdue(now);
        }
        let limit = if progress == Progress::Ended { 0 } else { MAX_WAITING_MESSAGES };
        self.drop_waiting_beyond(limit);
    }

    fn names(&self) -> PlayerNames {
        self.recipient.names(Some(self.sender))
    }

    fn note_fault(&mut self, fault: Option<FindingId>) {
        self.sender.note_fault(fault);
        self.recipient.note_fault(fault);
    }

    /// Audits a file that holds only pushes. A push that keeps its `orderList` shows what was done to the cards.
    fn audit_pushes_as_sent(&mut self) {
        while let Some(push) = self.recipient.pushed.waiting.pop_front() {
            let has_orders = push.record.node().get("orderList").is_some();
            let is_turn_missing = push.content.step == TurnStep::TurnStart
                && (self.sender.has_turns() || self.recipient.delivery.has_turn_ended)
                && !std::mem::take(&mut self.sender.delivery.has_turn_ended);
            self.recipient.delivery.has_turn_ended = push.content.step == TurnStep::TurnEnd;
            if push.follows_hole || push.follows_gap || is_turn_missing || (push.content.is_play() && !has_orders) {
                self.forget_cards();
            }
            let fault = audit_push_alone(&push, self.names(), self.findings);
            self.note_fault(fault);
            if fault.is_none() {
                self.check_card_ids(&Record { dir: Dir::Up, ..push.record.clone() }, &push);
            } else {
                self.forget_cards();
            }
        }
    }

    /// Returns whether the first waiting push should be that of the first sent message. After a hole, that is so again
    /// from the first play that both queues have: a card is played from the hand once, while other moves recur.
    fn get_in_step(&mut self) -> bool {
        let sent = &mut self.sender.sent.waiting;
        let pushed = &mut self.recipient.pushed.waiting;
        let state = &mut self.recipient.delivery;
        state.is_out_of_step |= [sent.front(), pushed.front()].into_iter().flatten().any(|first| first.follows_hole);
        if !state.is_out_of_step {
            return true;
        }

        let is_push_of = |message: &TurnMessage, push: &TurnMessage| {
            let lag_change = lag_between(message, push).abs_diff(state.lag);
            message.content.is_same_move(&push.content) && Duration::from_nanos(lag_change) < MAX_LAG_CHANGE
        };
        let mut plays = pushed.iter().enumerate().filter(|(_, push)| push.content.is_play());
        let found = plays.find_map(|(push_position, push)| {
            Some((sent.iter().position(|message| is_push_of(message, push))?, push_position))
        });
        let Some((sent_position, push_position)) = found else { return false };

        state.is_out_of_step = false;
        for _ in 0..sent_position {
            self.take_sent();
            self.tally.unmatched += 1;
        }
        for _ in 0..push_position {
            self.drop_push();
        }
        self.audit_pair(0);
        self.get_in_step()
    }

    /// Audits the first waiting message in each direction. Returns `false` if more must come first.
    fn audit_next(&mut self, progress: Progress) -> bool {
        // Two players who were both told to begin do send the same messages at the same time.
        let turn_states = [&self.sender, &self.recipient].map(|seat| seat.opening.turn_state);
        if turn_states != [Some(0); 2]
            && let Some(push) = self.recipient.pushed.waiting.pop_front_if(|push| push.returns.is_some())
        {
            let fault = report_returned(&push, self.names().recipient, self.findings);
            self.note_fault(fault);
            return true;
        }

        let sent = &self.sender.sent.waiting;
        let pushed = &self.recipient.pushed.waiting;
        let (Some(message), Some(push)) = (sent.front(), pushed.front()) else { return false };
        if message.content == push.content && !push.follows_gap {
            self.audit_pair(0);
            return true;
        }
        if !self.has_seen_enough(progress) {
            return false;
        }

        // Whole turns may be missing in a hole or a gap, and then an alignment would pair the wrong turns.
        let has_hole = sent.iter().take(WINDOW).chain(pushed.iter().take(WINDOW)).any(|next| next.follows_hole);
        let is_equal = message.content == push.content;
        let is_on_time =
            Duration::from_nanos(lag_between(message, push).abs_diff(self.recipient.delivery.lag)) < MAX_LAG_CHANGE;
        let gap = if push.follows_gap { push_sequence::gap_finding(self.findings) } else { None };
        // The push after a gap is that of a later message, unless the server only skipped a number.
        let is_push_of_later = sent.iter().skip(1).any(|later| later.content == push.content);
        if gap.is_some() && is_push_of_later && !(is_equal && is_on_time) {
            self.report_lost(gap);
        } else if gap.is_some() && !(is_on_time && message.content.is_same_move(&push.content)) {
            self.recipient.delivery.is_out_of_step = true;
        } else if is_equal {
            self.audit_pair(0);
        } else if has_hole {
            self.recipient.delivery.is_out_of_step = true;
        } else {
            match classify_push_mismatch::explain(sent, pushed) {
                Mismatch::Changed => self.audit_pair(0),
                Mismatch::Lost => self.report_lost(None),
                Mismatch::Extra => self.report_extra(),
                Mismatch::Overtaken(position) => self.report_overtaken(position),
            }
        }
        true
    }

    /// Returns whether enough has come after a mismatch to explain it: the rest of the turn, in both directions.
    fn has_seen_enough(&self, progress: Progress) -> bool {
        let sent = &self.sender.sent.waiting;
        let pushed = &self.recipient.pushed.waiting;
        match progress {
            Progress::Ended => return true,
            Progress::IdleAt(now) => {
                let newest = [sent.back(), pushed.back()].into_iter().flatten().map(|last| last.record.time).max();
                return newest.is_some_and(|time| now.since(time) > LIVE_PUSH_TIMEOUT);
            }
            Progress::Reading => {}
        }
        if self.recipient.has_open_gap {
            return false;
        }

        let starts_turn =
            |message: &TurnMessage| message.content.step == TurnStep::TurnStart && message.repeats.is_none();
        let is_sent_whole = sent.len() >= WINDOW
            || sent.iter().any(|message| message.content.step == TurnStep::TurnEnd)
            || sent.iter().skip(1).any(starts_turn);
        let is_pushed_whole = pushed.len() >= WINDOW
            || pushed.iter().any(|push| push.is_judged)
            || pushed.iter().skip(1).any(starts_turn);
        is_sent_whole && is_pushed_whole
    }

    /// Compares the first sent message with the push at `position`.
    fn audit_pair(&mut self, position: usize) {
        let Some(push) = self.recipient.pushed.waiting.remove(position) else { return };
        // What the recipient did before it got this push may have changed the sender's cards.
        for earlier in &mut self.recipient.sent.waiting {
            if earlier.record.id < push.record.id && !std::mem::replace(&mut earlier.is_applied, true) {
                if earlier.follows_hole {
                    self.sender.board = Board::default();
                    self.recipient.board = Board::default();
                }
                revealed_cards::apply(&mut self.recipient.board, &earlier.record, OWN_SIDE);
                revealed_cards::apply(&mut self.sender.board, &earlier.record, OPPONENT_SIDE);
            }
        }

        let Some(message) = self.sender.sent.waiting.pop_front() else { return };
        self.tally.followed += 1;
        if !message.is_held {
            self.recipient.delivery.lag = lag_between(&message, &push);
        }
        if message.follows_hole || self.recipient.sent.has_hole {
            self.forget_cards();
        }

        let names = self.names();
        let mut fault = changed_fields::check(&message, &push, names, self.findings);
        if message.content.is_same_move(&push.content) {
            let unnamed = self.check_played_card_is_named(&message, &push);
            fault = unnamed.or(fault);
            if unnamed.is_none() && !message.is_applied {
                self.note_fault(fault);
                self.check_card_ids(&message.record, &push);
                return;
            }
        } else {
            for later in self.recipient.pushed.waiting.iter_mut().filter(|later| later.content == push.content) {
                later.repeats_changed_push = true;
            }
        }
        self.note_fault(fault);
        self.apply_unless_done(&message);
    }

    /// Reports a play whose push does not name its card, unless the proxy may have kept that card from the server.
    fn check_played_card_is_named(&mut self, message: &TurnMessage, push: &TurnMessage) -> Option<FindingId> {
        let card = CardKey { side: OWN_SIDE, index: message.content.card_index? };
        let has_edits = self.sender.edited.is_some() || self.recipient.edited.is_some();
        if has_edits && self.sender.board.dealt_card(card).is_none() {
            return None;
        }
        revealed_cards::check_played_card_is_named(Some(message), push, self.names(), self.findings)
    }

    /// Applies the action `sent` to the tracked cards, and checks the ids that its push reveals.
    fn check_card_ids(&mut self, sent: &Record, push: &TurnMessage) {
        let cards = revealed_cards::revealed_cards(push, &self.sender.board);
        self.apply(sent);
        let fault = revealed_cards::check_ids(&cards, sent, push, &self.sender.board, self.names(), self.findings);
        self.note_fault(fault);
    }

    fn apply(&mut self, sent: &Record) {
        revealed_cards::apply(&mut self.sender.board, sent, OWN_SIDE);
        revealed_cards::apply(&mut self.recipient.board, sent, OPPONENT_SIDE);
    }

    fn apply_unless_done(&mut self, message: &TurnMessage) {
        if !message.is_applied {
            self.apply(&message.record);
        }
    }

    /// Forgets which card each index is, because actions that were not recorded may have changed them.
    fn forget_cards(&mut self) {
        self.sender.board = Board::default();
        self.recipient.board = Board::default();
    }

    /// Removes the first sent message, which has no push to be compared with.
    fn take_sent(&mut self) -> Option<TurnMessage> {
        let message = self.sender.sent.waiting.pop_front()?;
        if message.follows_hole {
            self.forget_cards();
        }
        self.apply_unless_done(&message);
        Some(message)
    }

    /// Removes the first push, whose sent message is not known, and checks what it shows by itself.
    fn drop_push(&mut self) {
        let Some(push) = self.recipient.pushed.waiting.pop_front() else { return };
        self.tally.unmatched += 1;
        let fault = audit_push_alone(&push, self.names(), self.findings);
        self.note_fault(fault);
    }

    /// Reports the first sent message as lost. If a `gap` in `playSeq` has been reported for it, that is the cause.
    fn report_lost(&mut self, gap: Option<FindingId>) {
        let Some(message) = self.take_sent().filter(|message| !message.is_optional) else { return };
        let PlayerNames { sender, recipient } = self.names();
        let action = message.describe();
        let fault = Fault {
            rule: NOT_RELAYED,
            name: &message.record.name,
            field: "",
            message: format!("{sender}'s {action} was never pushed to {recipient}"),
            expected: Evidence::sent(&message.record, format!("{sender}: {action}")),
            found: Evidence::absent("pushed", format!("to {recipient}: nothing")),
            help: "push each TurnStart, PlayActions, TurnEndActions and TurnEnd to the opponent, whatever its type; \
                   look for a handler that returns early or throws",
        };
        let returned = if message.is_returned { returned_finding(self.findings) } else { None };
        let cause = gap.or(returned).or_else(|| acks::missing_ack_finding(&message.record, self.findings));
        let fault = match cause {
            Some(cause) => self.findings.add_effect(cause, fault.into_finding()),
            None => fault.report((), self.findings),
        };
        self.note_fault(fault);
    }

    /// Reports the first push, which the opponent did not send, or sent only once.
    fn report_extra(&mut self) {
        let Some(push) = self.recipient.pushed.waiting.pop_front() else { return };
        let given_up = &mut self.recipient.delivery.given_up;
        if let Some(position) = given_up.iter().position(|content| *content == push.content) {
            given_up.remove(position);
            return;
        }

        let names = self.names();
        let fault = match push.repeats.clone() {
            Some(first) => report_repeat(first, &push, names, self.findings),
            None => report_invented(&push, names, self.findings),
        };
        self.note_fault(fault);
    }

    /// Reports that the first sent message's push, which is at `position`, came behind that of a later message.
    fn report_overtaken(&mut self, position: usize) {
        let PlayerNames { sender, recipient } = self.names();
        let message = &self.sender.sent.waiting[0];
        let push = &self.recipient.pushed.waiting[position];
        let action = message.describe();
        let overtaker = self.recipient.pushed.waiting[0].describe();
        let fault = Fault {
            rule: RELAY_CHANGED,
            name: &push.record.name,
            field: "",
            message: format!("{sender} sent {action} before {overtaker}, but {recipient} got them in the other order"),
            expected: Evidence::sent(&message.record, format!("{sender}: {action}, before {overtaker}")),
            found: Evidence::pushed(&push.record, format!("to {recipient}: {action}, after {overtaker}")),
            help: "handle one battle's messages one at a time, so that each gets its playSeq in the order of arrival",
        };
        let fault = fault.report("order", self.findings);
        self.note_fault(fault);
        self.audit_pair(position);
    }

    /// Reports the sent messages whose pushes a running capture has waited for long enough.
    fn report_overdue(&mut self, now: Time) {
        while let Some(message) = self.sender.sent.waiting.front()
            && self.recipient.pushed.waiting.is_empty()
            && now.since(message.record.time) > LIVE_PUSH_TIMEOUT
            && self.was_push_due(message)
        {
            let given_up = &mut self.recipient.delivery.given_up;
            given_up.truncate(WINDOW);
            given_up.push_front(message.content.clone());
            self.report_trailing_lost();
        }
    }

    /// Leaves at most `limit` messages waiting in each direction. The others have no counterpart.
    fn drop_waiting_beyond(&mut self, limit: usize) {
        while self.sender.sent.waiting.len() > limit {
            if self.recipient.pushed.waiting.is_empty() && self.was_push_due(&self.sender.sent.waiting[0]) {
                self.report_trailing_lost();
            } else {
                self.take_sent();
                self.tally.unmatched += 1;
                self.recipient.delivery.is_out_of_step = true;
            }
        }
        while self.recipient.pushed.waiting.len() > limit {
            let push = &self.recipient.pushed.waiting[0];
            let sent_at = push.record.time.nanos().saturating_sub(self.recipient.delivery.lag);
            let is_sender_recorded = self.sender.last_heard.nanos() > sent_at && !self.sender.sent.has_hole;
            if push.repeats.is_some() && is_sender_recorded && !self.recipient.delivery.is_out_of_step {
                self.report_extra();
            } else {
                self.drop_push();
                self.recipient.delivery.is_out_of_step = true;
            }
        }
    }

    fn report_trailing_lost(&mut self) {
        let gap = if self.recipient.pushed.has_gap { push_sequence::gap_finding(self.findings) } else { None };
        self.report_lost(gap);
    }

    /// Returns whether the recipient's recording goes on for long enough that it would hold the push of `message`.
    fn was_push_due(&self, message: &TurnMessage) -> bool {
        let recipient = &*self.recipient;
        if recipient.delivery.is_out_of_step || recipient.pushed.has_hole || message.follows_hole || message.is_held {
            return false;
        }

        // A result that answers a later message of the sender shows that the server was past this one.
        let own_outcome = &self.sender.outcome;
        let result = recipient.outcome.result.as_ref();
        let has_ended_battle = own_outcome.retirement.is_some() || own_outcome.has_sent_final;
        if has_ended_battle
            && own_outcome.last_turn_message >= message.record.id
            && recipient.outcome.retirement.is_none()
            && result.is_some_and(|result| result.is_decided_by_play())
        {
            return true;
        }

        let listened_until = result.map_or(recipient.last_heard, |result| result.time);
        let due_at = message.record.time.nanos().saturating_add(recipient.delivery.lag);
        listened_until.since(message.record.time.with_nanos(due_at)) > IN_FLIGHT_GRACE
    }
}

fn lag_between(message: &TurnMessage, push: &TurnMessage) -> i64 {
    push.record.time.nanos().saturating_sub(message.record.time.nanos())
}
