//! Gathers what is needed to explain a turn end at which the clients disagree: the boards before, and the actions since.

use crate::{
    games::shadowverse::{
        board::{ActionSource, BestSources, Board, BoardMessage, CardKey, Tracking, other_side},
        board_checksum::BattleCode,
        checks::client_board_history::ClientHistory,
    },
    model::RecordId,
};

/// The most actions that are searched. A long turn has about twenty.
const MAX_ACTIONS: usize = 64;

/// A number for each of the three sums of each side.
pub(super) type Sums = [[i64; 3]; 2];

/// How the two clients' boards differ after a turn end at which they disagreed, so that the next can be explained too.
pub(in crate::games::shadowverse::checks) struct Divergence {
    /// Each side's client's board.
    pub(super) boards: [Board; 2],
    /// What the boards leave unexplained of each sum, as side 0's client's value less side 1's.
    pub(super) remainders: Sums,
    /// How many turn ends have been explained so far.
    pub(super) turn_ends: u32,
}

/// One client's history, and where it stands in a comparison.
#[derive(Clone, Copy)]
pub(super) struct Witness<'a> {
    pub(super) history: &'a ClientHistory,
    /// The client's side in the [`DisputedTurn`].
    pub(super) side: usize,
    /// The last record of the history that belongs to the turn.
    pub(super) through: RecordId,
}

/// The stretch of a battle between the last turn end that was compared and one at which the codes differ.
pub(super) struct DisputedTurn {
    /// Each side's client's board at the start.
    pub(super) start: [Board; 2],
    /// The actions, of either player, each as its most complete message has it.
    pub(super) actions: Vec<BoardMessage>,
    /// The pushes and echoes of the client that judged the turn, over the same stretch.
    pub(super) judge_messages: Vec<BoardMessage>,
    pub(super) judging_side: usize,
    /// Side 0's client's sums less side 1's.
    pub(super) differences: Sums,
    /// What was left unexplained at the last turn end, and may still be part of `differences`.
    pub(super) earlier_remainders: Sums,
    /// The board after all the messages, which knows the ids of cards that `start` does not.
    complete: Board,
}

impl DisputedTurn {
    /// Builds the turn from the histories of `witnesses`, which are one client's, or both halves of a file of pushes.
    /// `codes` are the codes by the side of the client that gave them. Returns `None` if too much has happened.
    pub(super) fn new(
        witnesses: &[Witness],
        judge: Witness,
        codes: [BattleCode; 2],
        earlier: Option<Divergence>,
    ) -> Option<Self> {
        if !witnesses.iter().all(|witness| witness.history.is_whole()) {
            return None;
        }
        let mut messages: Vec<BoardMessage> = witnesses.iter().flat_map(Witness::messages).collect();
        messages.sort_by_key(|message| message.record);
        let sources = BestSources::find(&messages);
        let since = witnesses.iter().map(|witness| witness.history.compared_through).max()?;

        let mut complete = Board::default();
        let mut start = None;
        let mut actions = Vec::new();
        for message in messages {
            let tracking = sources.tracking(&message);
            let is_disputed = message.record > since && message.source.is_some();
            if is_disputed && start.is_none() {
                start = Some(complete.clone());
            }
            complete.track(&message, tracking);
            if is_disputed && tracking == Tracking::All && !message.events.is_empty() {
                actions.push(message);
            }
        }
        if actions.len() > MAX_ACTIONS {
            return None;
        }

        let start = start.unwrap_or_else(|| complete.clone());
        let (start, earlier_remainders) = match earlier {
            Some(divergence) => (divergence.boards, divergence.remainders),
            None => ([start.clone(), start], Sums::default()),
        };
        let is_answer = |message: &BoardMessage| {
            message.record > judge.history.compared_through && message.acting_side() != judge.side
        };
        let [first, second] = [codes[0], codes[1].mirrored()].map(BattleCode::by_side);
        Some(Self {
            start,
            actions,
            judge_messages: judge.messages().filter(is_answer).collect(),
            judging_side: judge.side,
            differences: [0, 1].map(|side| [0, 1, 2].map(|part| first[side][part].saturating_sub(second[side][part]))),
            earlier_remainders,
            complete,
        })
    }

    /// Returns the id of a card on `board`, if any message gives it.
    pub(super) fn card_id(&self, board: &Board, card: CardKey) -> Option<i64> {
        [board, &self.complete].into_iter().find_map(|board| board.card(card)?.id_for(other_side(self.judging_side)))
    }

    /// Returns the messages from `source` with which the judging client saw or repeated a move like that of `action`.
    pub(super) fn counterparts(
        &self,
        action: &BoardMessage,
        source: ActionSource,
    ) -> impl Iterator<Item = &BoardMessage> {
        let wanted = action.action;
        self.judge_messages.iter().filter(move |message| message.source == Some(source) && message.action == wanted)
    }
}

impl Witness<'_> {
    fn messages(&self) -> impl Iterator<Item = BoardMessage> {
        let messages = self.history.messages.iter().filter(|message| message.record <= self.through);
        messages.map(|message| if self.side == 0 { message.clone() } else { message.with_sides_swapped() })
    }
}
