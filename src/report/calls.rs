//! Describes one record for the page's list of calls: its row, and the head and body that open from it.

use serde_json::{Value, json};

use super::unique_record_ids::RecordKeys;
use crate::{
    decode::Games,
    model::{Json, Record, text},
    view::{RecordRow, Severity},
};

/// The largest body that a page holds. One card master would be larger than all the rest of a report.
const MAX_BODY_BYTES: usize = 1 << 20;

/// The most columns of a summary that a row keeps. The whole body is a click away.
const MAX_SUMMARY_COLUMNS: usize = 160;

/// One record as the page has it. `page/data.js` describes the fields.
pub(super) struct Call {
    pub(super) row: Value,
    pub(super) detail: Value,
    pub(super) is_oversized: bool,
}

impl Call {
    /// Describes a record of the source with this number.
    pub(super) fn of(record: &Record, source: usize, games: &Games) -> Self {
        let row = RecordRow::new(record, games);
        let severity = match row.outcome.severity() {
            Severity::Normal => "normal",
            Severity::Notice => "notice",
            Severity::Failure => "failure",
        };
        let row = json!({
            "key": RecordKeys::key(source, record.id),
            "id": record.id,
            "source": source,
            "millis": record.time.nanos() / 1_000_000,
            "time": row.time,
            "arrow": row.dir.arrow(),
            "name": text::printable(&row.name),
            "outcome": text::printable(&row.outcome.label()),
            "severity": severity,
            "summary": text::printable(&text::clip(&row.summary, MAX_SUMMARY_COLUMNS)),
            "took": row.took,
            "routine": row.is_routine,
            "pair": record.pair.map(|pair| RecordKeys::key(source, pair)),
        });

        let fits = |body: &&Json| body.as_str().len() <= MAX_BODY_BYTES;
        let bodies = [record.body.json(), record.delivered.as_ref()];
        let is_oversized = bodies.iter().flatten().any(|body| !fits(body));
        // The bodies stay text, because JavaScript would round their integers and reorder their keys.
        let [body, delivered] = bodies.map(|body| body.filter(fits).map(Json::as_str));

        let mut notes: Vec<String> = record.all_notes().chain(record.comment.clone()).collect();
        if is_oversized {
            notes.push("the body is too large for a report; `shadowtap show` has it".into());
        }
        let detail = json!({
            "facts": facts(record),
            "head": head(record),
            "notes": notes,
            "body": body,
            "delivered": delivered,
        });
        Self { row, detail, is_oversized }
    }
}

/// Returns what is known of a record's place in the traffic, as pairs of a label and a value.
fn facts(record: &Record) -> Vec<(&'static str, String)> {
    let facts = [
        ("url", record.http.as_ref().map(|http| http.url.clone())),
        ("protocol", Some(record.protocol.to_string())),
        ("player", record.player.clone()),
        ("connection", Some(record.conn.to_string())),
        ("size", Some(text::format_size(record.size))),
    ];
    facts.into_iter().filter_map(|(label, value)| Some((label, value?))).collect()
}

/// Returns the lines of a record's HTTP head, which are none for any other record.
fn head(record: &Record) -> Vec<String> {
    let Some(http) = &record.http else { return Vec::new() };
    let headers = http.headers().chain(http.trailers()).map(|(name, value)| format!("{name}: {value}"));
    [text::escape_non_utf8(http.start_line()).into_owned()].into_iter().chain(headers).collect()
}
