//! The selected row of a list, and the part of the list that is on the screen.

use std::ops::Range;

use ratatui::layout::{Position, Rect};

/// A movement of the selection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Motion {
    /// Down by this many rows, or up if it is negative.
    Rows(isize),
    /// Down by this many half screens, or up if it is negative.
    HalfPages(isize),
    First,
    Last,
    /// To the row at this position on the screen.
    ToScreenRow(usize),
}

/// What a mouse click on a list did.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Click {
    /// No row is under the mouse.
    Missed,
    /// The click moved the selection to another row.
    Selected,
    /// The click counts as Enter, usually because its row was selected already.
    Activated,
}

/// The selection and scroll position of a list of rows.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor {
    pub(super) selected: usize,
    /// The first row on the screen.
    pub(super) top: usize,
    /// Where the rows were last drawn.
    pub(super) area: Rect,
}

impl Cursor {
    pub(super) fn move_by(&mut self, motion: Motion, row_count: usize) {
        let target = match motion {
            Motion::Rows(rows) => self.selected.saturating_add_signed(rows),
            Motion::HalfPages(count) => self.selected.saturating_add_signed(count * half_page_rows(self.area)),
            Motion::First => 0,
            Motion::Last => row_count,
            Motion::ToScreenRow(row) => self.top + row,
        };
        self.selected = target.min(row_count.saturating_sub(1));
    }

    /// Scrolls as little as keeps the selected row in `area`, and returns the rows to draw there.
    pub(super) fn scroll_into_view(&mut self, area: Rect, row_count: usize) -> Range<usize> {
        let height = usize::from(area.height);
        self.area = area;
        self.selected = self.selected.min(row_count.saturating_sub(1));

        let last_page_top = row_count.saturating_sub(height);
        let top_with_selection_last = (self.selected + 1).saturating_sub(height);
        self.top = self.top.min(last_page_top).max(top_with_selection_last).min(self.selected);
        self.top..row_count.min(self.top + height)
    }

    /// Returns the position on the screen of the selected row. Call [`Self::scroll_into_view`] first.
    pub(super) fn screen_row(&self) -> usize {
        self.selected - self.top
    }

    /// Selects the row under the mouse, if there is one.
    pub(super) fn click(&mut self, position: Position, row_count: usize) -> Click {
        let Some(screen_row) = screen_row_at(self.area, position) else { return Click::Missed };
        let row = self.top + screen_row;
        if row >= row_count {
            return Click::Missed;
        }
        if row == self.selected {
            return Click::Activated;
        }
        self.selected = row;
        Click::Selected
    }
}

/// Returns how many rows half a page of `area` has, which is at least one.
pub(super) fn half_page_rows(area: Rect) -> isize {
    (area.height as isize / 2).max(1)
}

/// Returns which row of `area` the mouse `position` is on, or `None` if it is outside.
pub(super) fn screen_row_at(area: Rect, position: Position) -> Option<usize> {
    if area.contains(position) { Some(usize::from(position.y - area.y)) } else { None }
}
