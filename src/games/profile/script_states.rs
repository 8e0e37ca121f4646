//! Keeps each connection's state for the script layers of a profile, and stores with each record the state that it was
//! decoded with. That is in the record's `key`, so that the record can be encoded again on its own.

use super::values_from_earlier_messages::{MAX_VALUE_BYTES, Spelling, StoredValue, StoredValues};
use crate::{
    decode::{
        DecodeError, RecentMap,
        layers::script::{MessageState, ScriptState},
    },
    model::{ConnectionId, Dir, Layer, Record},
};

/// The state of each connection whose script has kept any.
#[derive(Default)]
pub(super) struct ScriptStates(RecentMap<ConnectionId, ScriptState>);

impl ScriptStates {
    /// Returns the state with which a connection's next message is decoded.
    pub(super) fn before(&self, record: &Record) -> MessageState {
        MessageState::new(self.0.get(&record.conn).cloned().unwrap_or_default())
    }

    /// Takes over the state that decoding a record has left, and stores the one before it with the record.
    pub(super) fn learn(&mut self, record: &mut Record, state: MessageState) {
        let (before, after) = state.into_before_and_after();
        if !before.is_empty() || !after.is_empty() {
            self.0.insert(record.conn, after);
        }
        if before.is_empty() && record.key.is_none() {
            return;
        }

        let stored = StoredValues::of(record);
        let mut values: Vec<StoredValue> = stored.iter().cloned().collect();
        values.retain(|value| !Dir::BOTH.map(value_name).contains(&value.name.as_str()));
        if !before.is_empty() {
            values.push(to_stored(Some(&before), record.dir));
        }
        record.key = StoredValues::from_iter(values).to_key(StoredValues::EMPTY);
    }
}

/// Returns the value that a record of that direction keeps of the state before it. A state that is unknown, or too large
/// to store, gives one that cannot be read, so that it does not pass for an empty state.
pub(super) fn to_stored(state: Option<&ScriptState>, dir: Dir) -> StoredValue {
    let bytes = state.and_then(|state| rmp_serde::to_vec(state).ok()).filter(|bytes| bytes.len() <= MAX_VALUE_BYTES);
    StoredValue { name: value_name(dir).into(), bytes: bytes.unwrap_or_default(), spelling: Spelling::Hex }
}

/// Whether a record was decoded with any state.
pub(super) fn has_stored_state(record: &Record) -> bool {
    StoredValues::of(record).get(value_name(record.dir)).is_some()
}

/// Returns the state that a record was decoded with. `values` is those in its `key`.
pub(super) fn stored_state(values: &StoredValues, dir: Dir) -> Result<MessageState, DecodeError> {
    let Some(value) = values.get(value_name(dir)) else { return Ok(MessageState::default()) };
    let why = "the state that it was decoded with was too large to keep, or is hidden from this export";
    rmp_serde::from_slice(&value.bytes).map(MessageState::new).map_err(|_| DecodeError::new(Layer::Script, why))
}

/// Each direction has its own name, because `serve` gives an answer the values of its live request.
fn value_name(dir: Dir) -> &'static str {
    if dir == Dir::Up { "script.up" } else { "script.down" }
}
