//! One player's place in one battle: what its client sent and was pushed, as far as that still has to be audited.

use std::{collections::VecDeque, hash::BuildHasher};

use foldhash::fast::FixedState;

use super::{
    battle_result::Outcome,
    battle_start_consistency::Opening,
    pending_turn_message::{Content, TurnMessage, TurnStep},
    rules_and_findings::PlayerNames,
    turn_handover::Handover,
};
use crate::{
    games::shadowverse::{board::Board, turn_counter::Actor},
    model::{ConnectionId, Dir, FindingId, Record, RecordCitation, Time},
    present::battle::SIDE_LABELS,
};

/// Seats are numbered in the order in which their battles began.
pub(super) type SeatNumber = usize;

/// How many of the latest messages in each direction a repeat is looked for among.
const REPEAT_WINDOW: usize = 64;

/// One account in one battle of one recording.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct SeatKey {
    /// The position of the recording among those that are checked together.
    pub(super) recording: usize,
    pub(super) account_hash: Option<u64>,
    pub(super) battle_id_hash: Option<u64>,
}

impl SeatKey {
    pub(super) fn of_record(recording: usize, record: &Record) -> Self {
        let hash = |id: &Option<String>| id.as_ref().map(|id| FixedState::default().hash_one(id));
        Self { recording, account_hash: hash(&record.player), battle_id_hash: hash(&record.battle) }
    }
}

pub(super) struct Seat {
    pub(super) key: SeatKey,
    pub(super) conn: ConnectionId,
    pub(super) opponent: Option<SeatNumber>,
    pub(super) began_at: Time,
    /// The latest time at which the client was known to be connected.
    pub(super) last_heard: Time,
    pub(super) is_closed: bool,
    /// Whether a skipped `playSeq` may still come.
    pub(super) has_open_gap: bool,
    /// Whether the recording has what the client sent, and not only what the server pushed to it.
    pub(super) has_client_messages: bool,
    /// Whose turn the first turn message belongs to.
    pub(super) first_actor: Option<Actor>,
    pub(super) opening: Opening,
    pub(super) handover: Handover,
    pub(super) outcome: Outcome,
    /// The player's own cards, from what it was dealt and what both players sent.
    pub(super) board: Board,
    pub(super) sent: MessageQueue,
    pub(super) pushed: MessageQueue,
    pub(super) delivery: DeliveryState,
    /// The latest finding about this battle that can make the two clients diverge.
    pub(super) fault: Option<FindingId>,
    /// Whether that finding last grew in the current turn.
    pub(super) is_fault_in_turn: bool,
    /// The latest of the player's messages and pushes that the proxy changed or dropped.
    pub(super) edited: Option<RecordCitation>,
}

/// The turn messages of one direction that wait for their counterparts.
#[derive(Default)]
pub(super) struct MessageQueue {
    pub(super) waiting: VecDeque<TurnMessage>,
    /// Whether the recording may lack messages after the last one that came.
    pub(super) has_hole: bool,
    /// Whether the server has skipped a `playSeq` since the last turn message.
    pub(super) has_gap: bool,
    recent: VecDeque<RecentMessage>,
    /// How many of the latest messages are known to be in one turn.
    count_in_turn: usize,
    /// Whether the latest message is a push that plays a card and leaves it outside the hand.
    has_latest_spent_card: bool,
}

/// What is kept of a message to recognise a repeat of it.
struct RecentMessage {
    content: Content,
    number: Option<i64>,
    conn: ConnectionId,
    citation: RecordCitation,
}

/// How far the pushes to a seat have been matched with what its opponent sent.
#[derive(Default)]
pub(super) struct DeliveryState {
    /// Whether it is unknown which sent message the next push belongs to, because a recording has a hole.
    pub(super) is_out_of_step: bool,
    /// The time of a push less that of its sent message, in nanoseconds. It includes the difference of two clocks.
    pub(super) lag: i64,
    /// In a file of pushes, whether the opponent's turn was pushed to its end, and this player's has not begun.
    pub(super) has_turn_ended: bool,
    /// The sent messages that were reported as lost after a wait, in case their pushes come after all.
    pub(super) given_up: VecDeque<Content>,
}

impl Seat {
    pub(super) fn new(key: SeatKey, record: &Record, has_client_messages: bool) -> Self {
        // Until the deal is seen, the battle may have begun before the recording did.
        let queue = || MessageQueue { has_hole: true, ..MessageQueue::default() };
        Self {
            key,
            conn: record.conn,
            opponent: None,
            began_at: record.time,
            last_heard: record.time,
            is_closed: false,
            has_open_gap: false,
            has_client_messages,
            first_actor: None,
            opening: Opening::default(),
            handover: Handover::default(),
            outcome: Outcome::default(),
            board: Board::default(),
            sent: queue(),
            pushed: queue(),
            delivery: DeliveryState::default(),
            fault: None,
            is_fault_in_turn: false,
            edited: None,
        }
    }

    pub(super) fn note_fault(&mut self, fault: Option<FindingId>) {
        if fault.is_some() {
            self.fault = fault;
            self.is_fault_in_turn = true;
        }
    }

    /// Notes that a message in the direction `dir` may be missing from the recording.
    pub(super) fn note_hole(&mut self, dir: Dir) {
        let queue = if dir == Dir::Up { &mut self.sent } else { &mut self.pushed };
        queue.has_hole = true;
    }

    /// Notes that the proxy has edited, dropped or held back an event. The server answers for what it got and what it
    /// sent, so only a client's message changes what is audited.
    pub(super) fn note_interception(&mut self, event: &Record) {
        if event.delivered.is_some() && !event.heartbeat {
            self.edited = Some(event.into());
        }
        if event.dir == Dir::Down {
            return;
        }
        match event.name.as_str() {
            "Judge" => self.handover.stop_waiting(),
            "Retire" => self.outcome.retirement = None,
            _ => self.sent.note_interception(event),
        }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.outcome.result.is_some()
    }

    pub(super) fn has_turns(&self) -> bool {
        self.first_actor.is_some()
    }

    pub(super) fn waiting_messages(&self) -> usize {
        self.sent.waiting.len() + self.pushed.waiting.len()
    }

    /// Returns whether the player begins, or `None` if that is not known.
    pub(super) fn goes_first(&self) -> Option<bool> {
        if self.opening.is_dealt
            && self.has_client_messages
            && let Some(actor) = self.first_actor
        {
            return Some(actor == Actor::Client);
        }
        self.opening.turn_state.map(|state| state == 0)
    }

    /// Names this player as a recipient, and its opponent as the sender, as the battle view does if it can.
    pub(super) fn names(&self, opponent: Option<&Self>) -> PlayerNames {
        let goes_first = match (self.goes_first(), opponent.and_then(Self::goes_first)) {
            (Some(own), Some(theirs)) if own == theirs => None,
            (own, theirs) => own.or(theirs.map(|theirs| !theirs)),
        };
        let [first, second] = SIDE_LABELS;
        match goes_first {
            Some(true) => PlayerNames { sender: second, recipient: first },
            Some(false) => PlayerNames { sender: first, recipient: second },
            None if opponent.is_none() => PlayerNames { sender: "the opponent", recipient: "the player" },
            None => PlayerNames { sender: "one player", recipient: "the other player" },
        }
    }

    /// Notes that the client has come back on a new socket. What it sent last may not have reached the server, and
    /// it may be given what it missed through the API.
    pub(super) fn reconnect(&mut self, conn: ConnectionId) {
        self.conn = conn;
        self.is_closed = false;
        self.pushed.has_hole |= self.has_turns();
        if let Some(last) = self.sent.waiting.back_mut() {
            last.is_optional = true;
        }
    }

    /// Queues a message that the client sent, unless it is a resend.
    pub(super) fn add_sent(&mut self, mut message: TurnMessage) {
        self.first_actor.get_or_insert(Actor::Client);
        if let Some(previous) = self.sent.recent.back()
            && previous.content == message.content
        {
            // Without the same counter on both, a resend looks just like the same move made twice.
            message.is_optional |= message.number.is_none() || previous.conn != self.conn;
        }
        message.is_held = self.sent.waiting.back().is_some_and(|earlier| earlier.is_held);
        if !self.sent.is_retransmission(&message) {
            self.pushed.count_in_turn = 0;
            self.sent.add(message, self.conn);
        }
    }

    /// Queues a push in the order in which the client runs it, unless the client has had it before.
    pub(super) fn add_push(&mut self, mut push: TurnMessage) {
        self.first_actor.get_or_insert(Actor::Opponent);
        if self.pushed.is_retransmission(&push) {
            return;
        }
        if !self.pushed.has_hole && !self.pushed.has_gap {
            push.returns = self.sent.latest_in_turn(&push.content);
        }
        if push.returns.is_some() {
            if let Some(sent) = self.sent.waiting.back_mut() {
                sent.is_returned = true;
            }
        } else {
            push.repeats = self.pushed.repeat_in_turn(&push.content);
            push.replays_spent_card = self.pushed.has_latest_spent_card
                && self.pushed.recent.back().is_some_and(|latest| latest.content == push.content);
            self.sent.count_in_turn = 0;
        }
        self.pushed.has_latest_spent_card = push.spends_card();
        self.pushed.add(push, self.conn);
    }
}

impl MessageQueue {
    /// Returns whether this message has come before with its sequence number, and no other message has had that.
    fn is_retransmission(&self, message: &TurnMessage) -> bool {
        let mut same_number = self.recent.iter().filter(|earlier| earlier.number == message.number).peekable();
        let is_repeated = message.number.is_some() && same_number.peek().is_some();
        is_repeated && same_number.all(|earlier| earlier.content == message.content)
    }

    /// Replaces a sent message with what the server got in its place, which may be nothing.
    fn note_interception(&mut self, record: &Record) {
        let Some(position) = self.waiting.iter().rposition(|message| message.record.id == record.id) else { return };
        if record.is_withheld() {
            self.recent.retain(|earlier| earlier.citation.id != record.id);
            if self.waiting.remove(position).is_some_and(|message| message.follows_hole) {
                self.mark_hole_at_front();
            }
            return;
        }
        self.waiting[position].revise(record);
        for message in self.waiting.range_mut(position..) {
            message.is_held = true;
        }
    }

    /// Returns the latest message, if it is in the current turn and is the same move as `content`.
    fn latest_in_turn(&self, content: &Content) -> Option<RecordCitation> {
        let latest =
            self.recent.back().filter(|latest| self.count_in_turn > 0 && latest.content.is_same_move(content))?;
        Some(latest.citation.clone())
    }

    /// Returns the latest message with this content in the current turn.
    fn repeat_in_turn(&self, content: &Content) -> Option<RecordCitation> {
        let in_turn = if self.has_hole || self.has_gap { 0 } else { self.count_in_turn };
        // A TurnStart after any other message begins a new turn.
        let count = if content.step == TurnStep::TurnStart { in_turn.min(1) } else { in_turn };
        let first = self.recent.iter().rev().take(count).find(|earlier| earlier.content == *content)?;
        Some(first.citation.clone())
    }

    fn add(&mut self, mut message: TurnMessage, conn: ConnectionId) {
        if self.recent.len() == REPEAT_WINDOW {
            self.recent.pop_front();
        }
        let citation = RecordCitation::from(&message.record);
        self.recent.push_back(RecentMessage {
            content: message.content.clone(),
            number: message.number,
            conn,
            citation,
        });

        let begins_turn = self.has_hole || self.has_gap || message.content.step == TurnStep::TurnStart;
        self.count_in_turn = if begins_turn { 1 } else { self.count_in_turn + 1 };
        message.follows_hole = std::mem::take(&mut self.has_hole);
        message.follows_gap = std::mem::take(&mut self.has_gap);
        let position = self.position_by_number(&message);
        self.waiting.insert(position, message);
    }

    /// Returns where a message belongs: at the end, unless it is a late push that fills a gap in `playSeq`.
    fn position_by_number(&self, message: &TurnMessage) -> usize {
        let mut position = self.waiting.len();
        if message.number.is_none() || message.follows_hole {
            return position;
        }
        for (earlier_position, earlier) in self.waiting.iter().enumerate().rev() {
            if earlier.number <= message.number {
                break;
            }
            if earlier.follows_gap {
                position = earlier_position;
            }
        }
        position
    }

    /// Notes that the messages before those that wait were dropped.
    pub(super) fn mark_hole_at_front(&mut self) {
        match self.waiting.front_mut() {
            Some(first) => first.follows_hole = true,
            None => self.has_hole = true,
        }
    }

    /// Frees what only a running battle needs.
    pub(super) fn free_memory(&mut self) {
        self.waiting.shrink_to_fit();
        self.recent = VecDeque::new();
    }
}
