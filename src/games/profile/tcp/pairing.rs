//! Pairs a server's TCP message with the client's message that it answers.

use std::collections::VecDeque;

use super::settings::TcpSettings;
use crate::{
    decode::RecentMap,
    model::{BodyPath, ConnectionId, Dir, Glob, JsonRef, Record, RecordId, Time, text},
};

/// How many of a connection's latest unanswered messages may still get an answer. Many never do.
const MAX_UNANSWERED: usize = 64;

/// Two values of `pair` are compared by this many characters.
const MAX_VALUE_CHARS: usize = 200;

/// The unanswered messages of each connection's client, oldest first.
#[derive(Default)]
pub(in crate::games::profile) struct Pairing(RecentMap<ConnectionId, VecDeque<Unanswered>>);

struct Unanswered {
    id: RecordId,
    time: Time,
    name: String,
    /// The values of the fields that `pair` lists, or `None` if it lists none or the message lacks one.
    values: Option<Vec<String>>,
}

impl Pairing {
    /// Notes a decoded message of the client, or pairs one of the server with the oldest that it can answer.
    pub(crate) fn observe(&mut self, settings: &TcpSettings, record: &mut Record) {
        let text_at = |path: &BodyPath| {
            Some(text::clip(&path.find_first(record.node()).and_then(JsonRef::scalar_text)?, MAX_VALUE_CHARS))
        };
        let values = settings.pair.iter().map(text_at).collect::<Option<Vec<_>>>().filter(|values| !values.is_empty());
        let unanswered = self.0.entry(record.conn);
        if record.dir == Dir::Up {
            if unanswered.len() == MAX_UNANSWERED {
                unanswered.pop_front();
            }
            unanswered.push_back(Unanswered { id: record.id, time: record.time, name: record.name.clone(), values });
            return;
        }

        let is_answered = |request: &Unanswered| {
            let has_same_values = settings.pair.is_empty() || (values.is_some() && request.values == values);
            let has_fitting_name = match settings.answers.get(&request.name) {
                Some(names) => Glob::any_matches(names, &record.name),
                None => !settings.pair.is_empty() || request.name == record.name,
            };
            // A slow frame gets its id before it is whole.
            has_same_values && has_fitting_name && request.id < record.id
        };
        if let Some(request) = unanswered.iter().position(is_answered).and_then(|position| unanswered.remove(position))
        {
            record.pair = Some(request.id);
            record.took = Some(record.time.since(request.time));
        }
    }
}
