//! Tells the clients in an export apart, so that each gets files or a recipient of its own.

use foldhash::{HashMap, HashSet};

use crate::{
    games::shadowverse::{API, NODE},
    model::{ConnectionId, Record, Transport},
};

/// Numbers clients from 0: by viewer id or UDID where a record has one, and otherwise by connection.
#[derive(Default)]
pub(super) struct ClientNumbers {
    /// By viewer id or UDID.
    by_name: HashMap<String, usize>,
    by_conn: HashMap<ConnectionId, usize>,
    /// The clients whose viewer id is known. A record with another viewer id cannot be theirs.
    with_viewer_id: HashSet<usize>,
    // Calls and battles take numbers separately, because a client that is new to one may be known from the other.
    calls: UsedNumbers,
    battles: UsedNumbers,
}

/// The clients that have had records of one kind: calls, or battle messages.
#[derive(Default)]
struct UsedNumbers {
    used: HashSet<usize>,
    // Where the search for an unused number last ended, for a record with a viewer id and for one without.
    searched_with_viewer_id: usize,
    searched_without_viewer_id: usize,
}

impl ClientNumbers {
    /// Returns the number of the client that a record belongs to. Records must come in their order.
    pub(super) fn number_of(&mut self, record: &Record) -> usize {
        let has_viewer_id = record.player.is_some();
        let names: Vec<&String> = record.player.iter().chain(&record.key).collect();
        let numbers = if record.protocol == NODE { &mut self.battles } else { &mut self.calls };
        let may_be = |number: usize| !has_viewer_id || !self.with_viewer_id.contains(&number);

        let number = if let Some(&number) = names.iter().find_map(|name| self.by_name.get(*name)) {
            number
        } else if let Some(&number) = self.by_conn.get(&record.conn)
            && may_be(number)
        {
            number
        } else if record.protocol == API && record.transport != Transport::Decoded && names.is_empty() {
            // A captured call that names nobody goes with the first client.
            0
        } else {
            let searched = if has_viewer_id {
                &mut numbers.searched_with_viewer_id
            } else {
                &mut numbers.searched_without_viewer_id
            };
            while numbers.used.contains(searched) || !may_be(*searched) {
                *searched += 1;
            }
            *searched
        };

        numbers.used.insert(number);
        self.by_conn.insert(record.conn, number);
        for name in names {
            self.by_name.insert(name.clone(), number);
        }
        if has_viewer_id {
            self.with_viewer_id.insert(number);
        }
        number
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_client_is_numbered_without_counting_the_earlier_ones() {
        let mut clients = ClientNumbers::default();
        let record =
            |conn: ConnectionId| Record { conn, protocol: NODE, player: Some(conn.to_string()), ..Record::default() };
        for conn in 0..100 {
            assert_eq!(clients.number_of(&record(conn)), conn as usize);
        }
        assert_eq!((clients.number_of(&record(7)), clients.battles.searched_with_viewer_id), (7, 99));
        // Calls without a viewer id may be the first player's.
        assert_eq!(
            clients.number_of(&Record { conn: 500, protocol: API, transport: Transport::Decoded, ..Record::default() }),
            0
        );
    }
}
