//! Finds the secret columns of a table by their headings, in CSV or TSV text and in JSON arrays of rows.

use super::{
    visitor::Visitor,
    walker::{LabelledSecret, Walker},
};
use crate::{
    model::{JsonRef, JsonScanner, JsonToken, JsonType},
    scrub::{
        rules::{ColumnClasses, KeyChain},
        text_predicates::is_one_of,
    },
};

/// A longer cell is not taken for a heading.
const MAX_HEADING_BYTES: usize = 64;

/// The keys under which an object lists the headings of a table that is beside them.
const HEADINGS_KEYS: [&str; 10] =
    ["columns", "cols", "column_names", "columnNames", "fields", "header", "headers", "headings", "keys", "names"];

/// The keys under which an object may hold one row that is not within a list of rows.
const SINGLE_ROW_KEYS: [&str; 2] = ["row", "values"];

/// What the headings of a JSON table say about the items of one array.
pub(super) enum ArrayLayout {
    Plain,
    /// The array is one row.
    Row(ColumnClasses),
    /// The array's items are rows, from the one at position `first_row` on.
    Rows {
        columns: ColumnClasses,
        first_row: usize,
    },
}

impl<V: Visitor> Walker<'_, V> {
    /// Tells whether an array is a table with a secret column, or a row of one, or has positions that patterns name.
    /// `items` is just past its `[`.
    #[inline]
    pub(super) fn array_layout(&self, mut items: JsonScanner, path: Option<&KeyChain>) -> ArrayLayout {
        let first = items.next();
        if first == Some(JsonToken::Open(JsonType::Array)) {
            if let Some(columns) = self.columns_beside(path) {
                return ArrayLayout::Rows { columns, first_row: 0 };
            }
            if let Some(columns) = self.columns_of_first_row(items) {
                return ArrayLayout::Rows { columns, first_row: 1 };
            }
        } else if matches!(first, Some(JsonToken::Scalar(_)))
            && let Some(columns) = self.rules.positions.classify(self.message_name, path)
        {
            // In a list of objects, a pattern's number is a key of each, as in protobuf.
            return ArrayLayout::Row(columns);
        } else if path.is_some_and(|path| is_one_of(path.key, &SINGLE_ROW_KEYS))
            && let Some(columns) = self.columns_beside(path)
        {
            return ArrayLayout::Row(columns);
        }
        ArrayLayout::Plain
    }

    /// Classifies the headings that another member of the same object lists, as strings or as objects with a `name`.
    fn columns_beside(&self, path: Option<&KeyChain>) -> Option<ColumnClasses> {
        let siblings = path?.siblings?;
        let classify = || {
            let mut lists =
                siblings.json_members()?.filter(|(key, _)| is_one_of(key.text().trim_matches('"'), &HEADINGS_KEYS));
            lists.find_map(|(_, list)| {
                self.classify_headings(list.items().map(|item| heading_of(item).as_str().unwrap_or_default()))
            })
        };
        siblings.columns.get_or_init(classify).clone()
    }

    /// Classifies a table's first row, if it looks like headings. `cells` is just past the row's `[`.
    fn columns_of_first_row(&self, mut cells: JsonScanner) -> Option<ColumnClasses> {
        let mut headings = Vec::new();
        loop {
            match cells.next()? {
                JsonToken::Scalar(cell) => headings.push(cell.as_str().filter(|text| may_be_heading(text))?),
                JsonToken::Open(_) => return None,
                JsonToken::Close => break,
            }
        }
        // This is more likely a list of pairs, such as `[["token", "4f9a"], ["page", "2"]]`.
        if headings.len() == 2 && headings[1].contains(|character: char| character.is_ascii_digit()) {
            return None;
        }
        self.classify_headings(headings.iter())
    }

    /// Returns `None` if no heading is a secret key.
    fn classify_headings(&self, headings: impl Iterator<Item = impl AsRef<str>>) -> Option<ColumnClasses> {
        let columns: ColumnClasses =
            headings.map(|heading| self.secret_class_of(&heading.as_ref().replace(' ', ""))).collect();
        columns.iter().any(Option::is_some).then_some(columns)
    }

    /// Returns the cells of the secret columns in text order, if `text` is CSV or the like with a row of headings.
    pub(super) fn secrets_in_csv<'t>(&self, text: &'t str) -> Vec<LabelledSecret<'t>> {
        let Some((delimiter, columns, mut separator)) = self.csv_headings(text) else { return Vec::new() };
        let mut secrets = Vec::new();
        let mut column = 0;
        while separator < text.len() {
            column = if text.as_bytes()[separator] == b'\n' { 0 } else { column + 1 };
            let rest = &text[separator + 1..];
            let cell = &rest[..cell_length(rest, delimiter)];
            if let Some(&Some(class)) = columns.get(column) {
                secrets.push(LabelledSecret { separator, class, value: unquote_cell(cell) });
            }
            separator += 1 + cell.len();
        }
        secrets
    }

    /// Returns the delimiter, the columns and the position of the line feed after the headings.
    fn csv_headings(&self, text: &str) -> Option<(char, ColumnClasses, usize)> {
        let mut rest = text.trim_start_matches('\u{feff}').trim_start_matches(['\r', '\n']);
        while rest.starts_with("# ") {
            rest = rest.split_once('\n')?.1;
        }
        let (line, rows) = rest.split_once('\n')?;
        let delimiter = ['\t', ',', ';', '|'].into_iter().find(|&delimiter| line.contains(delimiter))?;
        let headings = line.split(delimiter).map(unquote_cell);
        if !headings.clone().all(may_be_heading) {
            return None;
        }
        Some((delimiter, self.classify_headings(headings)?, text.len() - rows.len() - 1))
    }
}

/// An item of a list of headings is the heading itself, or an object that describes the column.
fn heading_of(item: JsonRef) -> JsonRef {
    ["name", "Name", "field", "key", "id"].iter().find_map(|key| item.get(key)).unwrap_or(item)
}

/// Whether a cell could be a heading, and not a line of prose or of another format.
fn may_be_heading(text: &str) -> bool {
    text.len() <= MAX_HEADING_BYTES && !text.contains(['=', ':', '<', '{', '"', '@'])
}

/// The length of the cell that `text` starts with. Within quotes, a cell may hold delimiters and line breaks.
fn cell_length(text: &str, delimiter: char) -> usize {
    let is_quoted = text.trim_start_matches(' ').starts_with('"');
    let mut is_within_quotes = false;
    for (position, character) in text.char_indices() {
        if character == '"' && is_quoted {
            is_within_quotes = !is_within_quotes;
        } else if (character == delimiter || character == '\n') && !is_within_quotes {
            return position;
        }
    }
    text.len()
}

fn unquote_cell(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
}
