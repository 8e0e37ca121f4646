//! What one client's messages have said about the board, kept in case a desync has to be explained.

use crate::{
    games::shadowverse::board::{BoardMessage, SidedMessage},
    model::{Record, RecordId},
};

/// The most messages and events that are kept for one client. A long battle has about a thousand.
const MAX_ENTRIES: usize = 16_384;

/// One client's messages in one battle, with that client as side 0.
#[derive(Default)]
pub(super) struct ClientHistory {
    pub(super) messages: Vec<BoardMessage>,
    /// The message with this client's code for the last turn end that was compared.
    pub(super) compared_through: RecordId,
    entries: usize,
}

impl ClientHistory {
    pub(super) fn add(&mut self, record: &Record) {
        if !self.is_whole() {
            return;
        }
        let mut message = BoardMessage::parse(SidedMessage { record, side: 0 });
        if message.source.is_some() || !message.events.is_empty() {
            message.events.shrink_to_fit();
            self.entries += 1 + message.events.len();
            self.messages.push(message);
        }
    }

    /// Returns whether no message was dropped for lack of room.
    pub(super) fn is_whole(&self) -> bool {
        self.entries < MAX_ENTRIES
    }
}
