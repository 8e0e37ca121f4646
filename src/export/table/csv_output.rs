//! Writes rows of JSON as CSV that Excel opens properly, and in which no text runs as a formula.

use std::{
    borrow::Cow,
    io::{self, Write},
};

use indexmap::IndexSet;

use crate::{
    analyse::is_id,
    model::{JsonRef, JsonType},
};

/// Without a byte order mark, Excel reads the file in the system's code page.
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// The most columns that Excel has.
const MAX_COLUMNS: usize = 16_384;

/// How many digits of a number Excel keeps.
const MAX_EXCEL_DIGITS: usize = 15;

/// The characters that start a formula, with the full-width forms that a Japanese Excel takes for them.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// The columns of a table, in the order in which they first came.
#[derive(Default)]
pub(super) struct Columns(IndexSet<String>);

impl Columns {
    /// Adds the columns that a row needs.
    pub(super) fn add_row(&mut self, row: JsonRef) -> io::Result<()> {
        for_each_cell(row, &mut |column, _| {
            if !self.0.contains(column) {
                self.0.insert(column.into());
            }
        });
        if self.0.len() > MAX_COLUMNS {
            return Err(io::Error::other(format!("the table has over {MAX_COLUMNS} columns; write it as .json")));
        }
        Ok(())
    }
}

pub(super) struct CsvWriter<W: Write> {
    out: csv::Writer<W>,
    columns: Columns,
    /// How many cells Excel would change by reading them as numbers.
    fragile_cells: u64,
}

impl<W: Write> CsvWriter<W> {
    /// Writes the headings.
    pub(super) fn new(mut out: W, columns: Columns, delimiter: u8) -> io::Result<Self> {
        out.write_all(BYTE_ORDER_MARK)?;
        let mut out = csv::WriterBuilder::new().delimiter(delimiter).terminator(csv::Terminator::CRLF).from_writer(out);
        out.write_record(columns.0.iter().map(|column| as_plain_text(column.into()).into_owned()))?;
        Ok(Self { out, columns, fragile_cells: 0 })
    }

    pub(super) fn write_row(&mut self, row: JsonRef) -> io::Result<()> {
        let mut cells = vec![Cow::Borrowed(""); self.columns.0.len()];
        for_each_cell(row, &mut |column, value| {
            if let Some(position) = self.columns.0.get_index_of(column) {
                cells[position] = cell_text(value);
            }
        });
        self.fragile_cells += cells.iter().filter(|cell| is_fragile_number(cell)).count() as u64;
        Ok(self.out.write_record(cells.iter().map(|cell| cell.as_bytes()))?)
    }

    /// Flushes the file. Returns how many of its cells Excel would change by reading them as numbers.
    pub(super) fn finish(mut self) -> io::Result<u64> {
        self.out.flush()?;
        Ok(self.fragile_cells)
    }
}

/// Calls `on_cell` with each column's name and value. A row that is an array has a column for each position.
fn for_each_cell<'a>(row: JsonRef<'a>, on_cell: &mut impl FnMut(&str, JsonRef<'a>)) {
    match row.json_type() {
        JsonType::Object => flatten_object(row, &mut String::new(), on_cell),
        JsonType::Array => {
            for (position, item) in row.items().enumerate() {
                on_cell(&position.to_string(), item);
            }
        }
        _ => on_cell("value", row),
    }
}

/// Gives the fields of nested objects columns such as `price.gold`. A list, and a map that is keyed by ids, stays whole.
fn flatten_object<'a>(object: JsonRef<'a>, column: &mut String, on_cell: &mut impl FnMut(&str, JsonRef<'a>)) {
    let prefix_length = column.len();
    for (key, value) in object.entries() {
        if key.contains(['.', '"']) {
            // Quotes tell the key `a.b` from the key `b` within `a`.
            column.push_str(&serde_json::Value::from(&*key).to_string());
        } else {
            column.push_str(&key);
        }
        if value.entries().next().is_some_and(|(first_key, _)| !is_id(&first_key)) {
            column.push('.');
            flatten_object(value, column, on_cell);
        } else {
            on_cell(column, value);
        }
        column.truncate(prefix_length);
    }
}

fn cell_text(value: JsonRef<'_>) -> Cow<'_, str> {
    match value.as_str() {
        Some(text) => as_plain_text(text),
        None if value.json_type() == JsonType::Null => "".into(),
        None => value.text().into(),
    }
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula. A negative number is none.
fn as_plain_text(text: Cow<'_, str>) -> Cow<'_, str> {
    let start = text.trim_start_matches(|character: char| character.is_whitespace() || character.is_control());
    let is_negative_number = text.strip_prefix('-').is_some_and(|rest| {
        rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') && rest.parse::<f64>().is_ok()
    });
    let is_formula = start.starts_with(FORMULA_STARTS) || text.starts_with(['\t', '\r']);
    if is_formula && !is_negative_number { format!("'{text}").into() } else { text }
}

/// Whether a cell is digits that Excel would round, or take a leading zero from.
fn is_fragile_number(cell: &str) -> bool {
    let digits = cell.strip_prefix('-').unwrap_or(cell);
    let would_change = digits.len() > MAX_EXCEL_DIGITS || (digits.len() > 1 && digits.starts_with('0'));
    would_change && digits.bytes().all(|byte| byte.is_ascii_digit())
}
