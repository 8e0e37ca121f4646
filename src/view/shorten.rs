//! Shortens text by dropping its start.

use unicode_segmentation::UnicodeSegmentation;

use crate::model::text::{self, Width};

/// Returns the end of `text`, made printable, in at most `columns` columns. Paths and ids tend to differ at the end.
pub fn clip_start(text: &str, columns: usize) -> String {
    let printable = text::printable(text);
    if printable.width() <= columns {
        return printable.into();
    }

    let mut start = printable.len();
    for (offset, _) in printable.grapheme_indices(true).rev() {
        if printable[offset..].width() >= columns {
            break;
        }
        start = offset;
    }
    format!("…{}", &printable[start..])
}
