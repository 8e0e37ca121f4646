//! A place in a list of rows, and the part of the list that is on the screen.

use std::ops::Range;

use ratatui::layout::{Position, Rect};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Motion {
    Rows(isize),
    HalfPages(isize),
    First,
    Last,
    /// To that row of those on the screen.
    Shown(usize),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Cursor {
    pub(super) at: usize,
    pub(super) top: usize,
    /// Where the rows were last drawn.
    pub(super) area: Rect,
}

impl Cursor {
    pub(super) fn go(&mut self, motion: Motion, rows: usize) {
        let to = match motion {
            Motion::Rows(by) => self.at.saturating_add_signed(by),
            Motion::HalfPages(by) => self.at.saturating_add_signed(by * half_page(self.area)),
            Motion::First => 0,
            Motion::Last => rows,
            Motion::Shown(row) => self.top + row,
        };
        self.at = to.min(rows.saturating_sub(1));
    }

    /// Scrolls as little as keeps the cursor in `area`, and gives the rows to draw.
    pub(super) fn show(&mut self, area: Rect, rows: usize) -> Range<usize> {
        let height = usize::from(area.height);
        (self.area, self.at) = (area, self.at.min(rows.saturating_sub(1)));
        self.top = self.top.min(rows.saturating_sub(height)).max((self.at + 1).saturating_sub(height)).min(self.at);
        self.top..rows.min(self.top + height)
    }

    /// Moves to the row under the mouse. Says whether the cursor was there already, or `None` where no row is.
    pub(super) fn click(&mut self, position: Position, rows: usize) -> Option<bool> {
        let row = self.top + row_at(self.area, position).filter(|row| self.top + row < rows)?;
        Some(std::mem::replace(&mut self.at, row) == row)
    }
}

pub(super) fn half_page(area: Rect) -> isize {
    (area.height as isize / 2).max(1)
}

pub(super) fn row_at(area: Rect, position: Position) -> Option<usize> {
    area.contains(position).then(|| usize::from(position.y - area.y))
}
