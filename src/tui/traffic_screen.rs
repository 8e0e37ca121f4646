//! The traffic screen: the list, the names seen beside it, and the selected body under it.

use anyhow::Result;
use ratatui::{
    buffer::Buffer,
    layout::{Margin, Rect},
    style::Style,
};

use super::{
    cursor::Cursor,
    feed::Feed,
    matches::Filter,
    record_list::List,
    record_pane::Pane,
    record_table::Rows,
    session_stats::{Survey, Tally},
    theme::{self, BAD, DIM, PLAIN, Pen},
};
use crate::{
    model::{RecordId, text},
    query::Query,
};

/// The size of terminal from which the names and the body show unasked.
const ROOMY: (u16, u16) = (140, 28);

const NAMES_WIDTH: u16 = 30;

/// A larger body is not laid out for a glance.
const PREVIEW_LIMIT: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Traffic {
    pub(super) list: List,
    rows: Rows,
    /// As it was typed, and as it was read.
    filter: (String, Query),
    pub(super) shows_chatter: bool,
    /// The search is not the one that the fields above ask for. Typing many letters at once starts only one.
    must_search: bool,
    pub(super) names: Cursor,
    pub(super) names_have_focus: bool,
    /// The opposite of what suits the terminal's size.
    pub(super) flips_preview: bool,
    preview: Option<Pane>,
}

impl Traffic {
    pub(super) fn new() -> Self {
        Self { must_search: true, ..Self::default() }
    }

    pub(super) fn filter(&self) -> &str {
        &self.filter.0
    }

    pub(super) fn set_filter(&mut self, text: &str) -> Result<()> {
        let filter = (text.trim().into(), text.parse()?);
        self.must_search |= self.filter.0 != filter.0 || self.list.is_halted();
        self.filter = filter;
        Ok(())
    }

    pub(super) fn toggle_chatter(&mut self) {
        (self.shows_chatter, self.must_search) = (!self.shows_chatter, true);
    }

    pub(super) fn search_if_needed(&mut self, feed: &mut Feed) {
        if std::mem::take(&mut self.must_search) {
            // A filter that asks for them by name must not find them folded away.
            let text = self.filter.0.to_lowercase();
            let heartbeats = feed.survey.names.iter().filter(|(_, tally)| tally.is_heartbeat);
            let mut words =
                heartbeats.map(|(name, _)| name.to_lowercase()).chain(["is:heartbeat", "kind:ack"].map(Into::into));
            let folds_chatter = !self.shows_chatter && !words.any(|word| text.contains(&word));
            let first = feed.first();
            self.list.nudge(feed.newest());
            self.list.filter(
                &feed.store,
                feed.session(),
                first,
                Filter { query: self.filter.1.clone(), folds_chatter },
            );
        }
    }

    pub(super) fn forget(&mut self, changed: &[RecordId]) {
        self.rows.forget(changed);
        self.preview.take_if(|pane| changed.contains(&pane.record.id));
    }

    pub(super) fn listed_names<'a>(
        &self,
        survey: &'a Survey,
    ) -> impl Iterator<Item = (&'a String, &'a Tally)> + use<'a> {
        let shows_chatter = self.shows_chatter;
        survey.names.iter().filter(move |(_, tally)| shows_chatter || !tally.is_heartbeat)
    }

    /// `held` is the records that wait at a breakpoint.
    pub(super) fn draw(&mut self, feed: &Feed, held: &[RecordId], mut area: Rect, buffer: &mut Buffer) {
        let shows_preview = (area.height >= ROOMY.1) != self.flips_preview;
        let Rect { width, height, .. } = area;
        self.names.area = Rect::default();
        if self.names_have_focus || width >= ROOMY.0 {
            self.draw_names(&feed.survey, theme::take_right(&mut area, NAMES_WIDTH), buffer);
            theme::take_right(&mut area, 1);
        }
        if shows_preview {
            self.draw_preview(feed, theme::take_bottom(&mut area, height * 3 / 8), buffer);
        }
        let headings = theme::take_top(&mut area, 1);
        let (ids, selected) = self.list.show(area);
        self.rows.load(&ids, &feed.reader, &feed.games);
        let sign = |id| held.contains(&id).then_some("‖").or_else(|| feed.survey.about(id).next().map(|_| "!"));
        self.rows.draw(&ids, sign, headings.union(area), buffer);
        if !ids.is_empty() {
            theme::select(area, selected, !self.names_have_focus, buffer);
        } else if self.list.percent().is_some() {
            let words = if self.list.is_halted() {
                "Nothing matched before you stopped. f and Enter search again."
            } else {
                "Searching…"
            };
            notice(&[(words.into(), DIM)], area, buffer);
        } else {
            let folded = if self.shows_chatter { "" } else { " H shows heartbeats and acks." };
            let clear = if self.filter().is_empty() { "" } else { " Esc clears the filter." };
            notice(&[(format!("Nothing matches.{clear}{folded}"), DIM)], area, buffer);
        }
    }

    fn draw_names(&mut self, survey: &Survey, area: Rect, buffer: &mut Buffer) {
        let inside = theme::frame("Seen", self.names_have_focus, area, buffer);
        let rows = self.names.show(inside, self.listed_names(survey).count());
        for (line, (name, tally)) in self.listed_names(survey).skip(rows.start).take(rows.len()).enumerate() {
            let count = format!("{}{}", if tally.failed > 0 { "✗ " } else { "" }, tally.count);
            let room = usize::from(inside.width).saturating_sub(count.chars().count() + 1);
            let style = if tally.failed > 0 { BAD } else { PLAIN };
            let name = theme::tail(name, room);
            Pen::new(inside.width).column(&name, room, style).put(&count, style.patch(DIM)).draw(inside, line, buffer);
        }
        if self.names_have_focus {
            theme::select(inside, self.names.at - self.names.top, true, buffer);
        }
    }

    fn draw_preview(&mut self, feed: &Feed, area: Rect, buffer: &mut Buffer) {
        let selected = self.list.selected();
        if self.preview.as_ref().map(|pane| pane.record.id) != selected {
            let record = selected.and_then(|id| feed.reader.records_within(id..=id).next());
            self.preview = record.map(|record| Pane::new(record, &feed.games));
        }
        let Some(pane) = &mut self.preview else { return };
        let mut inside = theme::frame(&pane.title(), false, area, buffer);
        theme::paragraphs(&pane.remarks(&feed.survey), inside.height / 2, &mut inside, buffer);
        match pane.record.node().text().len().max(pane.record.raw.len()) {
            0..PREVIEW_LIMIT => pane.draw_glance(inside, buffer),
            size => notice(&[(format!("Enter opens its {}.", text::format_size(size as u64)), DIM)], inside, buffer),
        }
    }
}

pub(super) fn notice(texts: &[(String, Style)], area: Rect, buffer: &mut Buffer) {
    theme::paragraphs(texts, area.height, &mut area.inner(Margin::new(2, 1)), buffer);
}
