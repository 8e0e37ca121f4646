//! The traffic screen: the list of records, the names seen beside it, and a preview of the selected body under it.

use anyhow::Result;
use ratatui::{
    buffer::Buffer,
    layout::{Position, Rect},
};

use super::{
    cursor::{Click, Cursor},
    layout::{take_bottom, take_right, take_top},
    record_list::RecordList,
    record_pane::RecordPane,
    record_table::draw_record_table,
    styled_line::LineBuilder,
    theme::{DIM, ERROR, PLAIN, StyledText},
    widgets::{Focus, draw_border, draw_paragraphs, draw_placeholder, draw_selection},
};
use crate::{
    model::{RecordId, text},
    query::Query,
    view::{ListFilter, NameCounts, RowCache, SessionStats, SessionView, clip_start},
};

/// From this width on, the panel of names shows without being asked for.
const MIN_WIDTH_FOR_NAMES: u16 = 140;

/// From this height on, the preview shows without being asked for.
const MIN_HEIGHT_FOR_PREVIEW: u16 = 28;

const NAMES_WIDTH: u16 = 30;

/// A body of this size or more is not laid out just for a preview.
const MAX_PREVIEW_BYTES: usize = 256 << 10;

/// The inspector's first screen, with its filter and its two side panels.
#[derive(Default)]
pub(super) struct TrafficScreen {
    pub(super) list: RecordList,
    rows: RowCache,
    /// The filter as it was typed.
    filter_text: String,
    filter: Query,
    shows_heartbeats_and_acks: bool,
    /// Whether the list's search is out of date. It restarts at the next update, so that typing many letters at once
    /// starts only one search.
    needs_search: bool,
    pub(super) names_cursor: Cursor,
    pub(super) names_have_focus: bool,
    /// Whether the user has hidden a preview that the screen has room for, or shown one that it has no room for.
    is_preview_toggled: bool,
    preview: Option<RecordPane>,
}

impl TrafficScreen {
    pub(super) fn new() -> Self {
        Self { needs_search: true, ..Self::default() }
    }

    pub(super) fn filter_text(&self) -> &str {
        &self.filter_text
    }

    /// Sets the filter. Setting the same one again restarts its search only if the user had stopped that.
    pub(super) fn set_filter(&mut self, text: &str) -> Result<()> {
        self.filter = text.parse()?;
        self.needs_search |= self.filter_text != text.trim() || self.list.matches.is_stopped();
        self.filter_text = text.trim().into();
        Ok(())
    }

    pub(super) fn toggle_heartbeats_and_acks(&mut self) {
        self.shows_heartbeats_and_acks = !self.shows_heartbeats_and_acks;
        self.needs_search = true;
    }

    pub(super) fn toggle_preview(&mut self) {
        self.is_preview_toggled = !self.is_preview_toggled;
    }

    pub(super) fn start_search_if_needed(&mut self, view: &mut SessionView) {
        if !self.needs_search {
            return;
        }
        self.needs_search = false;

        let hides_heartbeats_and_acks = !self.shows_heartbeats_and_acks && !self.filter_names_heartbeats(&view.stats);
        self.list.notify_session_changed(view.newest_id());
        self.list.matches.start_search(view, ListFilter { query: self.filter.clone(), hides_heartbeats_and_acks });
    }

    /// Drops what was cached of records that have changed.
    pub(super) fn invalidate(&mut self, changed: &[RecordId]) {
        self.rows.invalidate(changed);
        if self.preview.as_ref().is_some_and(|pane| changed.contains(&pane.record.id)) {
            self.preview = None;
        }
    }

    /// Returns the rows of the panel of names. Heartbeats are among them only while the list shows those.
    pub(super) fn listed_names<'a>(
        &self,
        stats: &'a SessionStats,
    ) -> impl Iterator<Item = (&'a String, &'a NameCounts)> + use<'a> {
        let shows_heartbeats = self.shows_heartbeats_and_acks;
        stats.names.iter().filter(move |(_, counts)| shows_heartbeats || !counts.is_heartbeat)
    }

    /// Selects the name or the record under the mouse. A single click activates a name.
    pub(super) fn click(&mut self, position: Position, stats: &SessionStats) -> Click {
        let name_count = self.listed_names(stats).count();
        self.names_have_focus = self.names_cursor.click(position, name_count) != Click::Missed;
        if self.names_have_focus { Click::Activated } else { self.list.click(position) }
    }

    /// Draws the screen. `held` lists the records that wait at a breakpoint.
    pub(super) fn draw(&mut self, view: &SessionView, held: &[RecordId], mut area: Rect, buffer: &mut Buffer) {
        let Rect { width, height, .. } = area;
        self.names_cursor.area = Rect::default();
        if self.names_have_focus || width >= MIN_WIDTH_FOR_NAMES {
            self.draw_names(&view.stats, take_right(&mut area, NAMES_WIDTH), buffer);
            take_right(&mut area, 1);
        }
        if (height >= MIN_HEIGHT_FOR_PREVIEW) != self.is_preview_toggled {
            self.draw_preview(view, take_bottom(&mut area, height * 3 / 8), buffer);
        }

        let headings_area = take_top(&mut area, 1);
        let visible = self.list.scroll_into_view(area);
        self.rows.load(&visible.ids, &view.reader, &view.games);
        let sign_of = |id| {
            if held.contains(&id) {
                "‖"
            } else if view.stats.has_finding_about(id) {
                "!"
            } else {
                " "
            }
        };
        draw_record_table(&self.rows, &visible.ids, sign_of, headings_area.union(area), buffer);

        if visible.ids.is_empty() {
            draw_placeholder(&[StyledText::new(self.empty_list_text(), DIM)], area, buffer);
        } else {
            draw_selection(area, visible.selected, Focus::when(!self.names_have_focus), buffer);
        }
    }

    /// Returns whether the filter asks for heartbeats or acks. Such a filter must not find them hidden.
    fn filter_names_heartbeats(&self, stats: &SessionStats) -> bool {
        let filter = self.filter_text.to_lowercase();
        filter.contains("is:heartbeat")
            || filter.contains("kind:ack")
            || stats.names.iter().any(|(name, counts)| counts.is_heartbeat && filter.contains(&name.to_lowercase()))
    }

    fn empty_list_text(&self) -> String {
        if self.list.matches.percent_searched().is_some() {
            if self.list.matches.is_stopped() {
                return "Nothing matched before you stopped. f and Enter search again.".into();
            }
            return "Searching…".into();
        }

        let mut text = String::from("Nothing matches.");
        if !self.filter_text.is_empty() {
            text += " Esc clears the filter.";
        }
        if !self.shows_heartbeats_and_acks {
            text += " H shows heartbeats and acks.";
        }
        text
    }

    fn draw_names(&mut self, stats: &SessionStats, area: Rect, buffer: &mut Buffer) {
        let inside = draw_border("Seen", Focus::when(self.names_have_focus), area, buffer);
        let visible = self.names_cursor.scroll_into_view(inside, self.listed_names(stats).count());
        let names = self.listed_names(stats).skip(visible.start).take(visible.len());
        for (screen_row, (name, counts)) in names.enumerate() {
            let has_failures = counts.failed > 0;
            let style = if has_failures { ERROR } else { PLAIN };
            let count = format!("{}{}", if has_failures { "✗ " } else { "" }, counts.messages);
            let name_width = usize::from(inside.width).saturating_sub(count.chars().count() + 1);

            let mut line = LineBuilder::new(inside.width);
            line.column(&clip_start(name, name_width), name_width, style).text(&count, style.patch(DIM));
            line.draw(inside, screen_row, buffer);
        }
        if self.names_have_focus {
            draw_selection(inside, self.names_cursor.screen_row(), Focus::Focused, buffer);
        }
    }

    fn draw_preview(&mut self, view: &SessionView, area: Rect, buffer: &mut Buffer) {
        let selected = self.list.selected_id();
        if self.preview.as_ref().map(|pane| pane.record.id) != selected {
            let record = selected.and_then(|id| view.reader.records_within(id..=id).next());
            self.preview = record.map(|record| RecordPane::new(record, &view.games));
        }
        let Some(pane) = &mut self.preview else { return };

        let mut inside = draw_border(&pane.title(), Focus::Unfocused, area, buffer);
        draw_paragraphs(&pane.remarks(&view.stats), inside.height / 2, &mut inside, buffer);
        let size = pane.record.node().text().len().max(pane.record.raw.len());
        if size < MAX_PREVIEW_BYTES {
            pane.draw_preview(inside, buffer);
        } else {
            let text = format!("Enter opens its {}.", text::format_size(size as u64));
            draw_placeholder(&[StyledText::new(text, DIM)], inside, buffer);
        }
    }
}
