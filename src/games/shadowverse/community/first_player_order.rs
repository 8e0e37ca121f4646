//! Numbers the clients of an export so that the player who went first comes first.
//!
//! Who that is shows only when the first battle starts, so the rows before that are held back.

use super::client_numbers::ClientNumbers;
use crate::model::{Dir, JsonRef, Record};

/// How much text is held back at most. Past that, the clients are numbered in the order in which they appeared.
const MAX_HELD_BYTES: usize = 32 << 20;

/// The rows of an export, each of which is released with its client's seat, from 0.
pub(super) struct SeatedRows<Row> {
    clients: ClientNumbers,
    /// The number of the client that has seat 0, once that is settled.
    first_client: Option<usize>,
    held: Vec<(usize, Row)>,
    held_bytes: usize,
}

impl<Row> Default for SeatedRows<Row> {
    fn default() -> Self {
        Self { clients: ClientNumbers::default(), first_client: None, held: Vec::new(), held_bytes: 0 }
    }
}

impl<Row> SeatedRows<Row> {
    /// Adds a record's row, which holds `bytes` of text. Returns the rows that can be written now, in their order.
    pub(super) fn add(&mut self, record: &Record, row: Row, bytes: usize) -> Vec<(usize, Row)> {
        let client = self.clients.number_of(record);
        self.held.push((client, row));
        if self.first_client.is_none() {
            self.held_bytes += bytes;
            if is_told_to_go_first(record) {
                self.first_client = Some(client);
            } else if self.held_bytes <= MAX_HELD_BYTES {
                return Vec::new();
            }
        }
        self.release()
    }

    /// Returns all rows that are still held.
    pub(super) fn release(&mut self) -> Vec<(usize, Row)> {
        let first = *self.first_client.get_or_insert(0);
        let seat_of = |client: usize| if client == first { 0 } else { client + usize::from(client < first) };
        self.held.drain(..).map(|(client, row)| (seat_of(client), row)).collect()
    }
}

fn is_told_to_go_first(record: &Record) -> bool {
    record.dir == Dir::Down
        && matches!(record.name.as_str(), "Matched" | "BattleStart")
        && record.node().get("turnState").and_then(JsonRef::as_integer) == Some(0)
}
