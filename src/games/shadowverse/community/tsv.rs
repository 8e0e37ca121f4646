//! OpenVerse's `battle_capture.tsv`: recipient, uri and push. It has no times, so its records are of 1970.

use std::borrow::Cow;

use bytes::Bytes;

use super::{battle_event, parse};
use crate::{
    import::RowReader,
    model::{ConnectionId, Dir, Record},
};

fn columns(line: &str) -> Option<[Cow<'_, str>; 3]> {
    // A spreadsheet saves a cell that holds quotes in quotes, and doubles them.
    let mut columns = line.splitn(3, '\t').map(str::trim).map(|cell| {
        let quoted = cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"'));
        quoted.map_or(cell.into(), |cell| cell.replace("\"\"", "\"").into())
    });
    Some([columns.next()?, columns.next()?, columns.next()?])
}

/// A recipient is twelve hex digits, which also serve to number its connection.
pub(super) fn parse_recipient(recipient: &str) -> Option<ConnectionId> {
    ConnectionId::from_str_radix(recipient, 16).ok().filter(|_| recipient.len() == 12)
}

pub(super) fn is_row(line: &str) -> bool {
    columns(line).is_some_and(|[recipient, _, push]| parse_recipient(&recipient).is_some() && push.starts_with('{'))
}

pub(super) struct TsvImporter;

impl RowReader for TsvImporter {
    fn read(&mut self, line: Bytes) -> Result<Record, String> {
        let text = str::from_utf8(&line).map_err(|_| "it is not UTF-8")?;
        let [recipient, uri, push] = columns(text).ok_or("it is not a recipient, a uri and a push between tabs")?;
        let conn = parse_recipient(&recipient).ok_or("its recipient is not twelve hex digits")?;
        let row = Bytes::from(format!("{recipient}\t{uri}\t{push}"));
        let push = parse(row.slice(row.len() - push.len()..))?;
        Ok(Record { conn, player: Some(recipient.into()), ..battle_event(row, Dir::Down, Some(&uri), push) })
    }
}
