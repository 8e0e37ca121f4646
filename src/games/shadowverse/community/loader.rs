//! The SVSim loader's `traffic.ndjson` and `battle-traffic.ndjson`.

use std::collections::VecDeque;

use bytes::Bytes;

use super::{battle_event, decoded, parse};
use crate::{
    decode::layers::LayerTrace,
    games::shadowverse::{API, api, identity::Udid, node},
    import::RowReader,
    model::{Authority, Dir, HttpHead, Json, JsonRef, Kind, Record, RecordId},
};

/// The client makes one call at a time, so an answer belongs to one of the last few.
const UNANSWERED: usize = 64;

const NO_HEADERS: [(&str, &str); 0] = [];

pub(super) fn is_row(line: &str) -> bool {
    line.starts_with('{') && ["\"ts\"", "\"direction\""].iter().all(|key| line.contains(key))
}

#[derive(Default)]
pub(super) struct LoaderImporter {
    /// Opens a request's `viewer_id`.
    udid: Option<Udid>,
    requests: RecordId,
    unanswered: VecDeque<(RecordId, String)>,
    /// Only some pushes name it.
    battle: Option<String>,
}

impl RowReader for LoaderImporter {
    fn read(&mut self, line: Bytes) -> Result<Record, String> {
        let row = parse(line.clone())?;
        let text = |key| row.node().get(key).and_then(JsonRef::as_str);
        let time = text("ts").ok_or("it has no ts")?.parse()?;
        let body = row.node().get("body").unwrap_or(JsonRef::NULL).into();
        let record = match text("direction").ok_or("it has no direction")?.to_ascii_lowercase().as_str() {
            "request" => self.request(line, &text("url").ok_or("it has no url")?, body),
            "response" => self.response(line, text("url").as_deref(), body),
            "send" => self.event(battle_event(line, Dir::Up, text("uri").as_deref(), body)),
            "receive" => self.event(battle_event(line, Dir::Down, text("uri").as_deref(), body)),
            _ => return Err("its direction is not request, response, send or receive".into()),
        };
        Ok(Record { time, ..record })
    }
}

impl LoaderImporter {
    pub(super) fn new(udid: Option<Udid>) -> Self {
        Self { udid, ..Self::default() }
    }

    fn request(&mut self, row: Bytes, url: &str, body: Json) -> Record {
        self.requests += 1;
        if self.unanswered.len() == UNANSWERED {
            self.unanswered.pop_front();
        }
        self.unanswered.push_back((self.requests, url.into()));
        let opened =
            self.udid.as_ref().and_then(|udid| api::decrypt_viewer_id(&body, udid.iv(), &mut LayerTrace::default()));
        let record = call(decoded(row, Dir::Up, opened.unwrap_or(body)), HttpHead::request("POST", url, NO_HEADERS));
        Record { id: self.requests, kind: Kind::Request, ..record }
    }

    /// It answers the latest request for its URL, so that one which timed out does not shift all later pairs.
    fn response(&mut self, row: Bytes, url: Option<&str>, body: Json) -> Record {
        let position = self.unanswered.iter().rposition(|(_, asked)| url.is_none_or(|url| url == asked));
        let (pair, asked) = position.and_then(|position| self.unanswered.remove(position)).unzip();
        let url = asked.unwrap_or_else(|| url.unwrap_or_default().into());
        let http = HttpHead { method: "POST".into(), url, ..HttpHead::response(200, "OK", NO_HEADERS) };
        Record { pair, kind: Kind::Response, ..call(decoded(row, Dir::Down, body), http) }
    }

    fn event(&mut self, mut record: Record) -> Record {
        node::describe(&mut record);
        if record.battle.is_some() || record.name == "InitNetwork" {
            self.battle.clone_from(&record.battle);
        }
        Record { battle: self.battle.clone(), ..record }
    }
}

fn call(record: Record, http: HttpHead) -> Record {
    let host = Authority::from_url(&http.url).unwrap_or_default().host;
    Record { protocol: API, host, http: Some(http), ..record }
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
