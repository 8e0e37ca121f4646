//! Pairs Socket.IO acks with the events that asked for them.

use crate::{
    decode::RecentMap,
    model::{Kind, PacketFraming, Record, RecordId, Time, limits},
};

/// What an ack shares with the event that it answers: a namespace, and an ack id within it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AckKey {
    namespace: Option<String>,
    id: u64,
}

impl AckKey {
    /// Returns the key of an ack or of an event that asks for one, and `None` for any other record.
    pub fn of(record: &Record) -> Option<Self> {
        let PacketFraming { namespace, ack_id, .. } = record.packet()?;
        let id = (*ack_id)?;
        Some(Self { namespace: namespace.clone(), id })
    }
}

/// The events of one session that await an ack. Both fields are indexed by the direction of the event.
#[derive(Default)]
pub(super) struct PendingAcks {
    events: [RecentMap<AckKey, PendingEvent>; 2],
    /// Counts also the events that `events` has forgotten.
    counts: [usize; 2],
}

struct PendingEvent {
    id: RecordId,
    time: Time,
}

impl PendingAcks {
    /// Passes a packet's record to `emit`, which returns the id that it gives it. An ack is first paired with its
    /// event, and an event that asks for an ack is remembered.
    pub(super) fn pair_and_emit(&mut self, mut record: Record, emit: &mut impl FnMut(Record) -> RecordId) {
        let dir = record.dir;
        match (record.kind, AckKey::of(&record)) {
            (Kind::Ack, Some(key)) => {
                if let Some(event) = self.events[dir.opposite()].remove(&key) {
                    record.pair = Some(event.id);
                    record.took = Some(record.time.since(event.time));
                    self.counts[dir.opposite()] -= 1;
                }
                emit(record);
            }
            (Kind::Event, Some(key)) => {
                let limit = limits::MAX_UNANSWERED;
                self.counts[dir] += 1;
                if self.counts[dir] == limit + 1 {
                    let note =
                        format!("more than the limit of {limit} events await an ack; the oldest may not be paired");
                    record.notes.push(note.into());
                }
                let time = record.time;
                let id = emit(record);
                self.events[dir].insert(key, PendingEvent { id, time });
            }
            _ => {
                emit(record);
            }
        }
    }
}
