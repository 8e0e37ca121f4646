//! What `serve` and `verify` need of a profile: they put the live peer's values in place of the recorded ones.

use std::collections::VecDeque;

use bytes::Bytes;
use foldhash::HashMap;
use serde_json::Value;

use super::{
    expression_input_values::MessageView,
    loaded_profile::Profile,
    per_client_values::Clients,
    scrubbing,
    values_from_earlier_messages::{StoredValue, StoredValues},
};
use crate::{
    decode,
    model::{Authority, Body, Dir, Glob, Json, Kind, Record, RecordId},
    replay::{AccountSetup, ClientAccount, PlainAdapter, ReplayAdapter},
};

impl ReplayAdapter for Profile {
    /// A profile's secrets are volatile too: scrubbed fixtures hold stand-ins, which no live client sends.
    fn is_volatile(&self, message: &Record, field: &str) -> bool {
        let file = self.file();
        PlainAdapter.is_volatile(message, field)
            || Glob::any_matches(&file.volatile, field)
            || file.secrets.lists_key(field)
            || scrubbing::is_key_or_signature(self.envelopes(), message, field)
    }

    fn adapt_response(&self, request: &Record, response: &mut Record, _: &Authority) {
        let values = self.values_for_answer(request, &StoredValues::of(response));
        self.encode_for_values(response, &values);
    }

    fn adapt_push(&self, newest_live: &Record, push: &mut Record) {
        let values = self.values_for_answer(newest_live, &StoredValues::of(push));
        self.encode_for_values(push, &values);
    }

    fn new_account(&self, setup: &AccountSetup) -> anyhow::Result<Box<dyn ClientAccount>> {
        let mut account = ProfileAccount {
            profile: self.clone(),
            given_by_client: HashMap::default(),
            given_by_response: HashMap::default(),
            given_by_pushes: HashMap::default(),
            restored_keys: self.restore_keys(setup.recorded),
            last_request: None,
            live_values: HashMap::default(),
        };
        for record in setup.recorded {
            account.note_recorded(record);
        }
        Ok(Box::new(account))
    }
}

impl Profile {
    /// Returns the values for the answer to a decoded message. `recorded` has those to use where it gives none.
    pub(super) fn values_for_answer(&self, request: &Record, recorded: &StoredValues) -> StoredValues {
        let stored = StoredValues::of(request);
        let view = MessageView::of_decoded(self.envelopes(), request, &stored);
        recorded.with(&stored).with(&view.values_to_remember(request)).with(&view.values_for_response())
    }

    /// Returns the `key` of each record that lost it with its wire bytes, in NDJSON or in an export that had no keys.
    fn restore_keys(&self, recorded: &[&Record]) -> HashMap<RecordId, String> {
        let mut keys = HashMap::default();
        let own_records = || recorded.iter().filter(|record| record.protocol == *self.protocol());
        let has_lost_key = |record: &Record| record.key.is_none() && record.raw.is_empty();
        if !self.envelopes().has_state || !own_records().any(|record| has_lost_key(record)) {
            return keys;
        }
        let mut clients = Clients::default();
        for record in own_records() {
            if let Some(key) = clients.learn_from_body(self.envelopes(), record)
                && has_lost_key(record)
            {
                keys.insert(record.id, key);
            }
        }
        keys
    }

    /// Returns the values that a decoded record gives to later messages.
    fn values_given_by(&self, record: &Record) -> StoredValues {
        if record.protocol != *self.protocol() || !self.envelopes().has_state {
            return StoredValues::default();
        }
        MessageView::of_decoded(self.envelopes(), record, &StoredValues::of(record)).values_to_remember(record)
    }

    /// Gives a recorded message other values, and the bytes and signatures that go with them and with its present head.
    ///
    /// If it cannot be encoded, it loses its bytes. Replay then encodes it itself, and reports the error.
    fn encode_for_values(&self, record: &mut Record, values: &StoredValues) {
        let has_own_bytes = record.protocol == *self.protocol() && record.undecoded.is_none() && !record.spilled;
        if !has_own_bytes || !self.envelopes().reads_traffic() {
            return;
        }
        let sent = record.clone();
        record.key = values.to_key(StoredValues::EMPTY);
        if decode::encode_again(self, &sent, record).is_err() {
            record.set_raw(Bytes::new());
        }
    }
}

/// One replayed client. It pairs each value that the recording gave with the one that the live traffic gives in the
/// same place, so it needs no `client` to keep several recorded clients apart.
struct ProfileAccount {
    profile: Profile,
    /// The values that each recorded message of the client gave.
    given_by_client: HashMap<RecordId, StoredValues>,
    /// The values that each recorded response gave, by the id of its request.
    given_by_response: HashMap<RecordId, StoredValues>,
    /// The values that the recorded server gave on sockets, by name, in order.
    given_by_pushes: HashMap<String, VecDeque<StoredValue>>,
    /// The `key` of each recorded message that has lost its own.
    restored_keys: HashMap<RecordId, String>,
    last_request: Option<RecordId>,
    /// The live value for each recorded one, by its name and bytes.
    live_values: HashMap<(String, Vec<u8>), StoredValue>,
}

impl ProfileAccount {
    fn note_recorded(&mut self, record: &Record) {
        let given = match self.restored_keys.get(&record.id) {
            Some(key) => self.profile.values_given_by(&Record { key: Some(key.clone()), ..record.clone() }),
            None => self.profile.values_given_by(record),
        };
        if given.is_empty() {
            return;
        }
        match record.pair {
            _ if record.dir == Dir::Up => {
                self.given_by_client.insert(record.id, given);
            }
            Some(request) if record.http.is_some() => {
                self.given_by_response.insert(request, given);
            }
            _ => {
                for value in given.iter() {
                    self.given_by_pushes.entry(value.name.clone()).or_default().push_back(value.clone());
                }
            }
        }
    }

    fn pair(&mut self, recorded: Option<StoredValue>, live: &StoredValue) {
        if let Some(recorded) = recorded {
            self.live_values.insert((recorded.name, recorded.bytes), live.clone());
        }
    }
}

impl ClientAccount for ProfileAccount {
    fn prepare(&mut self, message: &mut Record, body: &mut Value) {
        if message.kind == Kind::Request {
            self.last_request = Some(message.id);
        }
        if let Some(key) = self.restored_keys.get(&message.id) {
            message.key = Some(key.clone());
        }
        let live = |value: &StoredValue| {
            self.live_values.get(&(value.name.clone(), value.bytes.clone())).unwrap_or(value).clone()
        };
        let values = StoredValues::of(message).iter().map(live).collect();
        self.profile.encode_for_values(message, &values);

        // A value that the client makes itself may have been changed by `--set`, or be an id of the live server's.
        if let Some(recorded) = self.given_by_client.get(&message.id).cloned() {
            let as_sent = Record { body: Body::Json(Json::from_serialize(body)), ..message.clone() };
            for live in self.profile.values_given_by(&as_sent).iter() {
                self.pair(recorded.get(&live.name).cloned(), live);
            }
        }
    }

    fn on_receive(&mut self, message: &Record) {
        for live in self.profile.values_given_by(message).iter() {
            let recorded = if message.http.is_some() {
                self.last_request.and_then(|id| self.given_by_response.get(&id)?.get(&live.name).cloned())
            } else {
                self.given_by_pushes.get_mut(&live.name).and_then(VecDeque::pop_front)
            };
            self.pair(recorded, live);
        }
    }
}
