//! Makes an export that selects any record of a gRPC call take all of that call.

use foldhash::HashMap;

use crate::{
    model::{ConnectionId, Kind, Record, RecordId, StreamId},
    wire::grpc::Flavor,
};

/// Follows the gRPC calls of one session, in the order of their records.
#[derive(Default)]
pub(super) struct CallSelection {
    calls: HashMap<CallKey, Call>,
    /// The call that the last record ended. It is kept until that record has been selected or passed over.
    ended: Option<CallKey>,
}

type CallKey = (ConnectionId, Option<StreamId>);

#[derive(Default)]
struct Call {
    /// The call's records that are not selected yet.
    ids: Vec<RecordId>,
    is_selected: bool,
}

impl CallSelection {
    /// Takes note of the session's next record. It is added to `selected` if its call is selected already.
    pub(super) fn observe(&mut self, record: &Record, selected: &mut Vec<RecordId>) {
        if let Some(key) = self.ended.take() {
            self.calls.remove(&key);
        }
        let key = (record.conn, record.stream);
        if record.kind == Kind::Request && record.http.as_ref().and_then(Flavor::of).is_some() {
            self.calls.insert(key, Call::default());
        }
        let Some(call) = self.calls.get_mut(&key) else { return };
        if call.is_selected { selected } else { &mut call.ids }.push(record.id);
        if record.kind == Kind::Response {
            self.ended = Some(key);
        }
    }

    /// Selects the call of the record that was just observed, if it belongs to one.
    pub(super) fn select(&mut self, record: &Record, selected: &mut Vec<RecordId>) {
        if let Some(call) = self.calls.get_mut(&(record.conn, record.stream)) {
            call.is_selected = true;
            selected.append(&mut call.ids);
        }
    }
}
