//! Imports the SVSim loader's `traffic.ndjson` and `battle-traffic.ndjson`.

use std::collections::VecDeque;

use bytes::Bytes;

use super::message_rows;
use crate::{
    decode::layers::LayerTrace,
    games::shadowverse::{API, api, battle_node, identity::Udid},
    import::RowReader,
    model::{Authority, Dir, HttpHead, Json, JsonRef, Kind, Record, RecordId},
};

/// How many requests are remembered. The client makes one call at a time, so a response belongs to one of the last few.
const MAX_UNANSWERED_CALLS: usize = 64;

const NO_HEADERS: [(&str, &str); 0] = [];

/// Whether a line looks like a row of either of the loader's files.
pub(super) fn is_row(line: &str) -> bool {
    line.starts_with('{') && line.contains("\"ts\"") && line.contains("\"direction\"")
}

/// Reads the rows of one of the loader's files, and pairs each response with its request.
#[derive(Default)]
pub(super) struct LoaderImporter {
    /// The UDID that decrypts a request's `viewer_id`.
    udid: Option<Udid>,
    last_request_id: RecordId,
    unanswered: VecDeque<UnansweredCall>,
    /// The id of the current battle, which only some pushes name.
    battle: Option<String>,
}

struct UnansweredCall {
    id: RecordId,
    url: String,
}

impl RowReader for LoaderImporter {
    fn read(&mut self, line: Bytes) -> Result<Record, String> {
        let row = message_rows::parse_json(line.clone())?;
        let text = |key| row.node().get(key).and_then(JsonRef::as_str);
        let time = text("ts").ok_or("it has no ts")?.parse()?;
        let direction = text("direction").ok_or("it has no direction")?.to_ascii_lowercase();
        let body = row.node().get("body").unwrap_or(JsonRef::NULL).into();

        let record = match direction.as_str() {
            "request" => self.read_request(line, &text("url").ok_or("it has no url")?, body),
            "response" => self.read_response(line, text("url").as_deref(), body),
            "send" => self.read_battle_message(line, Dir::Up, text("uri").as_deref(), body),
            "receive" => self.read_battle_message(line, Dir::Down, text("uri").as_deref(), body),
            _ => return Err("its direction is not request, response, send or receive".into()),
        };
        Ok(Record { time, ..record })
    }
}

impl LoaderImporter {
    pub(super) fn new(udid: Option<Udid>) -> Self {
        Self { udid, ..Self::default() }
    }

    fn read_request(&mut self, row: Bytes, url: &str, mut body: Json) -> Record {
        self.last_request_id += 1;
        let id = self.last_request_id;
        if self.unanswered.len() == MAX_UNANSWERED_CALLS {
            self.unanswered.pop_front();
        }
        self.unanswered.push_back(UnansweredCall { id, url: url.into() });

        if let Some(udid) = &self.udid
            && let Some(decrypted) = api::decrypt_viewer_id(&body, udid.iv(), &mut LayerTrace::default())
        {
            body = decrypted;
        }
        let head = HttpHead::request("POST", url, NO_HEADERS);
        Record { id, kind: Kind::Request, ..api_record(row, Dir::Up, head, body) }
    }

    /// Pairs a response with the latest request for its URL, so that a request which timed out shifts no later pair.
    fn read_response(&mut self, row: Bytes, url: Option<&str>, body: Json) -> Record {
        let position = self.unanswered.iter().rposition(|call| url.is_none_or(|url| url == call.url));
        let request = position.and_then(|position| self.unanswered.remove(position));
        let pair = request.as_ref().map(|request| request.id);
        let url = match request {
            Some(request) => request.url,
            None => url.unwrap_or_default().into(),
        };
        let head = HttpHead { method: "POST".into(), url, ..HttpHead::response(200, "OK", NO_HEADERS) };
        Record { pair, kind: Kind::Response, ..api_record(row, Dir::Down, head, body) }
    }

    fn read_battle_message(&mut self, row: Bytes, dir: Dir, uri: Option<&str>, body: Json) -> Record {
        let mut record = message_rows::battle_record(row, dir, uri, body);
        battle_node::describe(&mut record);
        if record.battle.is_some() || record.name == "InitNetwork" {
            self.battle.clone_from(&record.battle);
        }
        Record { battle: self.battle.clone(), ..record }
    }
}

fn api_record(row: Bytes, dir: Dir, head: HttpHead, body: Json) -> Record {
    let host = Authority::from_url(&head.url).unwrap_or_default().host;
    Record { protocol: API, host, http: Some(head), ..message_rows::row_record(row, dir, body) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_that_was_never_answered_shifts_no_pair() {
        let mut loader = LoaderImporter::default();
        let rows = [("request", "a"), ("request", "a"), ("response", "a"), ("response", "b")].map(|(way, url)| {
            let row = format!(r#"{{"ts":"2026-06-07T12:00:00Z","direction":"{way}","url":"http://h/{url}"}}"#);
            loader.read(row.into()).map(|record| (record.id, record.pair)).unwrap()
        });
        assert_eq!(rows, [(1, None), (2, None), (0, Some(2)), (0, None)]);
    }
}
