//! Splits a screen area by cutting strips off its edges.

use ratatui::layout::Rect;

/// Removes up to `rows` rows from the top of `area`, and returns them.
pub(super) fn take_top(area: &mut Rect, rows: u16) -> Rect {
    let taken = Rect { height: rows.min(area.height), ..*area };
    area.y += taken.height;
    area.height -= taken.height;
    taken
}

/// Removes up to `rows` rows from the bottom of `area`, and returns them.
pub(super) fn take_bottom(area: &mut Rect, rows: u16) -> Rect {
    let height = rows.min(area.height);
    area.height -= height;
    Rect { y: area.bottom(), height, ..*area }
}

/// Removes up to `columns` columns from the right of `area`, and returns them.
pub(super) fn take_right(area: &mut Rect, columns: u16) -> Rect {
    let width = columns.min(area.width);
    area.width -= width;
    Rect { x: area.right(), width, ..*area }
}
