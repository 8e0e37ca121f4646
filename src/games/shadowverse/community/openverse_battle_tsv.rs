//! Imports and exports OpenVerse's `battle_capture.tsv`, whose rows are a recipient, a uri and a push.
//!
//! The file has no times, so its records are dated 1970.

use std::borrow::Cow;

use bytes::Bytes;

use super::{first_player_order::SeatedRows, message_rows};
use crate::{
    export::{FileChunk, FileFormat, GameFormatWriter},
    import::RowReader,
    model::{ConnectionId, Dir, JsonType, Record, text},
};

const RECIPIENT_DIGITS: usize = 12;

/// The recipient that OpenVerse's tests take for the first player.
const FIRST_RECIPIENT: &str = "8ec5668bd6ed";

pub(super) const FORMAT: FileFormat = FileFormat {
    name: "openverse-tsv",
    about: "OpenVerse's battle_capture.tsv",
    owns: None,
    new_writer: |is_scrubbed| Box::new(TsvWriter { is_scrubbed, rows: SeatedRows::default() }),
};

/// Whether a line is a row of this file.
pub(super) fn is_row(line: &str) -> bool {
    let Some([recipient, _, push]) = split_columns(line) else { return false };
    parse_recipient(&recipient).is_some() && push.starts_with('{')
}

fn split_columns(line: &str) -> Option<[Cow<'_, str>; 3]> {
    let mut columns = line.splitn(3, '\t').map(|cell| unquote(cell.trim()));
    Some([columns.next()?, columns.next()?, columns.next()?])
}

/// Undoes a spreadsheet's quoting: it saves a cell that holds quotes in quotes, and doubles them.
fn unquote(cell: &str) -> Cow<'_, str> {
    match cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(quoted) => quoted.replace("\"\"", "\"").into(),
        None => cell.into(),
    }
}

/// Parses a recipient, which is twelve hex digits, into the number that its connection gets.
fn parse_recipient(recipient: &str) -> Option<ConnectionId> {
    if recipient.len() != RECIPIENT_DIGITS {
        return None;
    }
    ConnectionId::from_str_radix(recipient, 16).ok()
}

/// Reads each row as a push to its recipient.
pub(super) struct TsvImporter;

impl RowReader for TsvImporter {
    fn read(&mut self, line: Bytes) -> Result<Record, String> {
        let text = str::from_utf8(&line).map_err(|_| "it is not UTF-8")?;
        let [recipient, uri, push] =
            split_columns(text).ok_or("it is not a recipient, a uri and a push between tabs")?;
        let conn = parse_recipient(&recipient).ok_or("its recipient is not twelve hex digits")?;

        let row = Bytes::from(format!("{recipient}\t{uri}\t{push}"));
        let push = message_rows::parse_json(row.slice(row.len() - push.len()..))?;
        Ok(Record {
            conn,
            player: Some(recipient.into()),
            ..message_rows::battle_record(row, Dir::Down, Some(&uri), push)
        })
    }
}

struct TsvWriter {
    is_scrubbed: bool,
    rows: SeatedRows<Row>,
}

/// One line of the file.
enum Row {
    /// A line that has its recipient already.
    Whole(String),
    /// The columns that follow the recipient.
    WithoutRecipient(String),
}

impl GameFormatWriter for TsvWriter {
    fn write(&mut self, record: &Record, out: &mut Vec<FileChunk>) -> bool {
        if !message_rows::is_battle_message(record)
            || record.dir == Dir::Up
            || record.node().json_type() != JsonType::Object
        {
            return false;
        }
        let columns = || format!("{}\t{}", text::printable(&record.name), record.node().text());
        let imported_recipient = record.player.as_ref().filter(|player| parse_recipient(player).is_some());
        let row = match (message_rows::original_row(record, is_row), imported_recipient) {
            (Some(row), _) => Row::Whole(row.into()),
            (None, Some(recipient)) if !self.is_scrubbed => Row::Whole(format!("{recipient}\t{}", columns())),
            (None, _) => Row::WithoutRecipient(columns()),
        };
        out.extend(self.rows.add(record, row, record.node().text().len()).into_iter().map(to_chunk));
        true
    }

    fn finish(&mut self, out: &mut Vec<FileChunk>) {
        out.extend(self.rows.release().into_iter().map(to_chunk));
    }
}

fn to_chunk((seat, row): (usize, Row)) -> FileChunk {
    let text = match row {
        Row::Whole(line) => format!("{line}\n"),
        Row::WithoutRecipient(columns) if seat == 0 => format!("{FIRST_RECIPIENT}\t{columns}\n"),
        Row::WithoutRecipient(columns) => format!("{:0RECIPIENT_DIGITS$x}\t{columns}\n", seat + 1),
    };
    FileChunk { file: String::new(), text }
}
