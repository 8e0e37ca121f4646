//! The user's place in the traffic screen's list of records, and whether it follows new ones.

use ratatui::layout::{Position, Rect};

use super::cursor::{Click, Cursor, Motion};
use crate::{model::RecordId, view::FilteredIds};

/// The records that match the filter, with a selection. The selection and the scroll position are kept as ids,
/// which stay valid while rows come and go around them.
#[derive(Default)]
pub(super) struct RecordList {
    pub(super) matches: FilteredIds,
    selected_id: RecordId,
    top_id: RecordId,
    /// Where the rows were last drawn.
    area: Rect,
    /// The newest record at the time when the user stopped following, or `None` while following.
    paused_at: Option<RecordId>,
    /// The session's highest id, whether or not that record matches.
    newest_id: RecordId,
}

/// The part of a [`RecordList`] that is on the screen.
pub(super) struct VisibleRecords {
    pub(super) ids: Vec<RecordId>,
    /// The position of the selected record in `ids`.
    pub(super) selected: usize,
}

impl RecordList {
    pub(super) fn notify_session_changed(&mut self, newest_id: RecordId) {
        self.newest_id = newest_id;
        self.matches.notify_session_changed();
    }

    /// Returns whether the selection stays on the newest row as rows arrive.
    pub(super) fn is_following(&self) -> bool {
        self.paused_at.is_none()
    }

    /// Returns how many rows have come since the user stopped following, or `None` while following.
    pub(super) fn rows_since_pause(&self) -> Option<usize> {
        Some(self.row_count() - self.row_of(self.paused_at? + 1))
    }

    pub(super) fn selected_id(&self) -> Option<RecordId> {
        self.matches.ids().get(self.cursor().selected).copied()
    }

    /// Selects the record `id`, or the nearest one that is listed, and stops following.
    pub(super) fn select(&mut self, id: RecordId) {
        self.selected_id = id;
        if self.paused_at.is_none() {
            let last_listed = self.matches.ids().back().copied().unwrap_or_default();
            self.paused_at = Some(self.newest_id.max(last_listed));
        }
    }

    /// Keeps the selected record selected while more arrive. An empty list goes on following.
    pub(super) fn stop_following(&mut self) {
        if let Some(id) = self.selected_id() {
            self.select(id);
        }
    }

    pub(super) fn toggle_following(&mut self) {
        if self.is_following() {
            self.select(self.selected_id().unwrap_or_default());
        } else {
            self.paused_at = None;
        }
    }

    /// Moves the selection. A move to the last row follows new rows, and any other move stops that.
    pub(super) fn move_by(&mut self, motion: Motion) {
        match motion {
            Motion::Last => self.paused_at = None,
            // RecordId 0 and not the first match so far, because the search may still find older ones.
            Motion::First => self.select(0),
            _ => {
                let mut cursor = self.cursor();
                cursor.move_by(motion, self.row_count());
                if let Some(&id) = self.matches.ids().get(cursor.selected) {
                    self.select(id);
                }
            }
        }
    }

    /// Selects the row under the mouse, and stops following.
    pub(super) fn click(&mut self, position: Position) -> Click {
        let mut cursor = self.cursor();
        let click = cursor.click(position, self.row_count());
        if click != Click::Missed {
            self.select(self.matches.ids()[cursor.selected]);
        }
        click
    }

    /// Scrolls as little as keeps the selection in `area`, and returns the records to draw there.
    pub(super) fn scroll_into_view(&mut self, area: Rect) -> VisibleRecords {
        let mut cursor = self.cursor();
        let rows = cursor.scroll_into_view(area, self.row_count());
        let ids = self.matches.ids();
        self.area = area;
        self.top_id = ids.get(rows.start).copied().unwrap_or_default();
        VisibleRecords { ids: ids.range(rows).copied().collect(), selected: cursor.screen_row() }
    }

    fn row_count(&self) -> usize {
        self.matches.ids().len()
    }

    /// Returns the user's place as row positions, which hold until the matches change.
    fn cursor(&self) -> Cursor {
        let last_row = self.row_count().saturating_sub(1);
        let selected = if self.is_following() { last_row } else { self.row_of(self.selected_id).min(last_row) };
        Cursor { selected, top: self.row_of(self.top_id), area: self.area }
    }

    /// Returns the position of the first listed id that is at least `id`.
    fn row_of(&self, id: RecordId) -> usize {
        self.matches.ids().partition_point(|&listed| listed < id)
    }
}
