//! The values that each client of a session has been given so far, and which client a message belongs to.

use std::{collections::VecDeque, sync::Arc};

use super::{
    compiled_message_layout::Envelopes, expression_input_values::MessageView,
    values_from_earlier_messages::StoredValues,
};
use crate::{
    decode::RecentMap,
    model::{ConnectionId, Kind, Note, Record, RecordId},
};

/// How many clients' values are tried on a message whose own client is not known.
const MAX_RECENT_CLIENTS: usize = 32;

/// How many values of the profile's `client` are kept, at least.
const REMEMBERED_CLIENTS: usize = 16_384;

/// A longer value of the profile's `client` tells no clients apart.
const MAX_CLIENT_ID_BYTES: usize = 4096;

/// The remembered values of all of a session's clients.
#[derive(Default)]
pub(super) struct Clients {
    /// Each client's values, by the value of the profile's `client`.
    by_id: RecentMap<Arc<[u8]>, Arc<StoredValues>, REMEMBERED_CLIENTS>,
    /// The values of the clients that spoke last, newest first.
    recent: VecDeque<Arc<StoredValues>>,
    /// What each request that has no response yet gives to that response.
    unanswered: RecentMap<RecordId, EarlierValues>,
    /// What each WebSocket or TCP connection gives to its next message.
    sockets: RecentMap<ConnectionId, EarlierValues>,
}

/// What one message takes from earlier ones.
#[derive(Clone, Default)]
pub(super) struct EarlierValues {
    client_id: Option<Arc<[u8]>>,
    /// `None` if the client has been given nothing.
    remembered: Option<Arc<StoredValues>>,
    of_request: Option<Arc<StoredValues>>,
    /// Whether `remembered` is only that of the client that spoke last, and may be another's.
    is_guess: bool,
}

impl EarlierValues {
    /// Returns the values that the client has been given, and those of the request.
    pub(super) fn split(earlier: Option<&Self>) -> (&StoredValues, &StoredValues) {
        let remembered = earlier.and_then(|earlier| earlier.remembered.as_deref());
        let of_request = earlier.and_then(|earlier| earlier.of_request.as_deref());
        (remembered.unwrap_or(StoredValues::EMPTY), of_request.unwrap_or(StoredValues::EMPTY))
    }
}

impl Clients {
    /// Returns the values to try first on a message that is not decoded yet.
    pub(super) fn likeliest_values(&self, envelopes: &Envelopes, record: &Record) -> EarlierValues {
        let mut earlier = match record.kind {
            Kind::Request => {
                let view = MessageView::new(envelopes, record, StoredValues::EMPTY, StoredValues::EMPTY);
                let client_id = client_id(&view);
                let remembered = client_id.as_ref().and_then(|id| self.by_id.get(id)).cloned();
                EarlierValues { client_id, remembered, ..EarlierValues::default() }
            }
            _ if record.http.is_some() => {
                record.pair.and_then(|id| self.unanswered.get(&id)).cloned().unwrap_or_default()
            }
            _ => self.sockets.get(&record.conn).cloned().unwrap_or_default(),
        };
        if earlier.remembered.is_none() {
            // A fixture has its values with it, even where the message that gave them is not among the fixtures.
            earlier.remembered = own_values(record).remembered;
        }
        if earlier.remembered.is_none() && earlier.client_id.is_none() {
            earlier.remembered = self.recent.front().cloned();
            earlier.is_guess = true;
        }
        earlier
    }

    /// Returns the values to try on a message that `tried` did not fit: those that the record was stored with, and,
    /// if it reads remembered values, those of the recent clients.
    pub(super) fn other_values(
        &self,
        record: &Record,
        tried: &EarlierValues,
        reads_remembered: bool,
    ) -> Vec<EarlierValues> {
        let mut others = Vec::new();
        if record.key.is_some() {
            let own = own_values(record);
            let of_request = own.of_request.or(tried.of_request.clone());
            others.push(EarlierValues { client_id: tried.client_id.clone(), of_request, ..own });
        }
        if reads_remembered {
            let newest = tried.client_id.as_ref().and_then(|id| self.by_id.get(id));
            for values in newest.into_iter().chain(&self.recent) {
                if !tried.remembered.as_ref().is_some_and(|tried| Arc::ptr_eq(tried, values)) {
                    others.push(EarlierValues { remembered: Some(values.clone()), is_guess: false, ..tried.clone() });
                }
            }
        }
        others
    }

    /// Takes the client and the values of the request that opens a WebSocket, for that socket's messages.
    pub(super) fn open_websocket(&mut self, envelopes: &Envelopes, request: &Record) {
        if envelopes.has_state {
            let earlier = self.likeliest_values(envelopes, request);
            self.learn(envelopes, &mut request.clone(), earlier);
            let for_messages = self.unanswered.remove(&request.id).unwrap_or_default();
            self.sockets.insert(request.conn, for_messages);
        }
    }

    /// Stores with a decoded record the values that it was decoded with, and keeps those that it gives to later ones.
    pub(super) fn learn(&mut self, envelopes: &Envelopes, record: &mut Record, mut earlier: EarlierValues) {
        let (remembered, of_request) = EarlierValues::split(Some(&earlier));
        record.key = remembered.to_key(of_request);

        let view = MessageView { remembered, ..MessageView::of_decoded(envelopes, record, of_request) };
        let is_decoded = record.undecoded.is_none();
        let given = if is_decoded { view.values_to_remember(record) } else { StoredValues::default() };
        let named_id = if earlier.client_id.is_none() && is_decoded { client_id(&view) } else { None };
        let for_response = (record.kind == Kind::Request).then(|| view.values_for_response());

        if let Some(id) = named_id {
            // A guess counts only for a client that is new, as one is whose id is a token that it was just given.
            if earlier.is_guess
                && let Some(known) = self.by_id.get(&id)
            {
                earlier.remembered = Some(known.clone());
            }
            earlier.client_id = Some(id);
        }
        if !given.is_empty() {
            self.add_values(&mut earlier, &given);
        } else if is_decoded && !record.notes.iter().any(Note::is_about_signature) && record.kind != Kind::Response {
            self.note_use(&earlier);
        }

        if let Some(values) = for_response {
            earlier.of_request = if values.is_empty() { None } else { Some(Arc::new(values)) };
            self.unanswered.insert(record.id, earlier);
        } else if record.http.is_none() {
            self.sockets.insert(record.conn, earlier);
        } else if let Some(request) = record.pair {
            self.unanswered.remove(&request);
        }
    }

    /// Learns from a record that has only its body, as in NDJSON, and returns the `key` that it would have. With no bytes
    /// to try them on, values that may be another client's are not returned.
    pub(super) fn learn_from_body(&mut self, envelopes: &Envelopes, record: &Record) -> Option<String> {
        let mut earlier = self.likeliest_values(envelopes, record);
        let has_one_client = self.recent.len() == 1;
        if has_one_client && earlier.remembered.is_none() && envelopes.of(record).reads_remembered {
            earlier.remembered = self.recent.front().cloned();
        }
        let is_known = has_one_client || !earlier.is_guess;
        let mut learned = record.clone();
        self.learn(envelopes, &mut learned, earlier);
        learned.key.filter(|_| is_known)
    }

    /// Gives a client new values. They are added to its newest, since other calls may have ended meanwhile.
    fn add_values(&mut self, earlier: &mut EarlierValues, given: &StoredValues) {
        let known = earlier.client_id.as_ref().and_then(|id| self.by_id.get(id));
        let newest = known.or(earlier.remembered.as_ref());
        let values = Arc::new(newest.map_or(StoredValues::EMPTY, Arc::as_ref).with(given));
        // Without an id, the values that these replace may be another client's, and so stay among the recent ones.
        if let Some(outdated) = known {
            self.recent.retain(|values| !Arc::ptr_eq(values, outdated));
        }
        self.recent.push_front(values.clone());
        self.recent.truncate(MAX_RECENT_CLIENTS);

        if let Some(id) = &earlier.client_id {
            self.by_id.insert(id.clone(), values.clone());
        }
        earlier.remembered = Some(values);
        earlier.is_guess = false;
    }

    /// Notes that a client's values served for a message, so that they are tried early, and are known by its id from now on.
    fn note_use(&mut self, earlier: &EarlierValues) {
        let Some(values) = &earlier.remembered else { return };
        if let Some(position) = self.recent.iter().position(|recent| Arc::ptr_eq(recent, values)) {
            self.recent.remove(position);
            self.recent.push_front(values.clone());
        }
        if let Some(id) = &earlier.client_id {
            *self.by_id.entry(id.clone()) = values.clone();
        }
    }
}

fn client_id(view: &MessageView) -> Option<Arc<[u8]>> {
    view.client_id().filter(|id| id.len() <= MAX_CLIENT_ID_BYTES).map(Arc::from)
}

/// Returns the values in a record's own `key`.
fn own_values(record: &Record) -> EarlierValues {
    let stored = StoredValues::of(record);
    let select = |is_of_request: bool| {
        let values: StoredValues =
            stored.iter().filter(|value| value.is_of_request() == is_of_request).cloned().collect();
        if values.is_empty() { None } else { Some(Arc::new(values)) }
    };
    EarlierValues { remembered: select(false), of_request: select(true), ..EarlierValues::default() }
}
