//! The battle screen: both players' messages by turn, and where the cards are at the selected message.

use std::sync::Arc;

use anyhow::Result;
use ratatui::{
    buffer::Buffer,
    layout::{Position, Rect},
};

use super::{
    card_panel::{SIDE_STYLES, draw_card_panel},
    cursor::{Click, Cursor, Motion},
    layout::{take_bottom, take_right, take_top},
    styled_line::LineBuilder,
    theme::{BOLD, DIM, ERROR, NOTICE, PLAIN},
    widgets::{Focus, draw_selection},
};
use crate::{
    model::RecordId,
    present::battle::CardNames,
    view::{BattleTimeline, ListDirection, SessionStats, SessionView, TimelineRow, TimelineRowKind},
};

/// From this screen width on, the cards are beside the timeline and not under it.
const MIN_WIDTH_FOR_SIDE_PANEL: u16 = 120;

const PLAYER_WIDTH: usize = 4;
const NAME_WIDTH: usize = 14;
const SEQUENCE_WIDTH: usize = 7;

/// The column at which a message's name starts: after the mark, the finding sign, the player and a space.
const NAME_COLUMN: usize = 2 + PLAYER_WIDTH + 1;

/// The column at which a mark starts, which is far to the left so that its text fits.
const MARK_COLUMN: usize = 2;

/// The column at which the later lines of a description start, two further in than the first line.
const CONTINUATION_COLUMN: usize = NAME_COLUMN + NAME_WIDTH + 1 + 2 * (SEQUENCE_WIDTH + 1) + 2;

/// A battle's timeline, and the user's place in it.
pub(super) struct BattleScreen {
    pub(super) timeline: BattleTimeline,
    cursor: Cursor,
    /// The record that stays selected when the rows are rebuilt, or `None` to follow the newest row.
    anchor: Option<RecordId>,
    /// The newest message at the time when the user stopped following.
    paused_at: Option<RecordId>,
    has_large_card_panel: bool,
}

impl BattleScreen {
    /// Opens the battle that has `battle_id`, with the record `anchor` selected. Without an anchor, it follows.
    pub(super) fn open(
        view: &SessionView,
        battle_id: Option<&str>,
        anchor: Option<RecordId>,
        card_names: &Arc<CardNames>,
    ) -> Result<Self> {
        Ok(Self {
            timeline: BattleTimeline::open(view, battle_id, card_names)?,
            cursor: Cursor::default(),
            anchor,
            paused_at: anchor.map(|_| view.newest_id()),
            has_large_card_panel: false,
        })
    }

    /// Takes the latest version of the timeline, and keeps the user's place. Returns whether there was a new one.
    pub(super) fn update(&mut self) -> Result<bool> {
        let selected_kind = self.selected_row().map_or(TimelineRowKind::FIRST_LINE, |row| row.kind);
        let was_rebuilt = self.timeline.update()?;
        if was_rebuilt {
            self.move_to_anchor(selected_kind);
        }
        Ok(was_rebuilt)
    }

    /// Marks the messages anew, and keeps the user's place.
    pub(super) fn update_marks(&mut self, stats: &SessionStats) {
        let selected_kind = self.selected_row().map_or(TimelineRowKind::FIRST_LINE, |row| row.kind);
        self.timeline.update_marks(stats);
        self.move_to_anchor(selected_kind);
    }

    pub(super) fn selected_id(&self) -> Option<RecordId> {
        Some(self.timeline.step(self.selected_row()?).record)
    }

    /// Selects the record `id`, or the nearest one that is listed, and stops following.
    pub(super) fn select(&mut self, id: RecordId) {
        self.set_anchor(Some(id));
        self.move_to_anchor(TimelineRowKind::FIRST_LINE);
    }

    /// Moves the selection. A move to the last row follows new rows, and any other move stops that.
    pub(super) fn move_by(&mut self, motion: Motion) {
        self.cursor.move_by(motion, self.timeline.rows().len());
        let anchor = if motion == Motion::Last { None } else { self.selected_id() };
        self.set_anchor(anchor);
    }

    /// Selects the heading of the next or the previous turn, and scrolls it to the top.
    pub(super) fn move_to_adjacent_turn(&mut self, direction: ListDirection) {
        let rows = self.timeline.rows();
        let selected = self.cursor.selected;
        let mut headings = (0..rows.len()).filter(|&row| rows[row].kind == TimelineRowKind::TurnHeading);
        let heading = match direction {
            ListDirection::Forward => headings.find(|&row| row > selected),
            ListDirection::Backward => headings.rfind(|&row| row < selected),
        };
        if let Some(heading) = heading {
            self.cursor.top = heading;
            self.move_by(Motion::ToScreenRow(0));
        }
    }

    /// Selects the next or the previous message, however many rows the current one has.
    pub(super) fn move_to_adjacent_message(&mut self, direction: ListDirection) {
        let start = self.selected_id();
        while self.selected_id() == start {
            let next = self.cursor.selected.checked_add_signed(direction.offset());
            if next.is_none_or(|row| row >= self.timeline.rows().len()) {
                break;
            }
            self.move_by(Motion::Rows(direction.offset()));
        }
    }

    /// Selects the row under the mouse, and stops following.
    pub(super) fn click(&mut self, position: Position) -> Click {
        let click = self.cursor.click(position, self.timeline.rows().len());
        if click != Click::Missed {
            self.set_anchor(self.selected_id());
        }
        click
    }

    /// Returns how many messages have come since the user stopped following, or `None` while following.
    pub(super) fn rows_since_pause(&self) -> Option<usize> {
        Some(self.timeline.count_steps_after(self.paused_at?))
    }

    pub(super) fn toggle_following(&mut self) {
        self.move_by(if self.anchor.is_some() { Motion::Last } else { Motion::Rows(0) });
    }

    pub(super) fn toggle_repeats(&mut self) {
        self.timeline.toggle_repeats();
        self.move_to_anchor(TimelineRowKind::FIRST_LINE);
    }

    pub(super) fn toggle_card_panel_size(&mut self) {
        self.has_large_card_panel = !self.has_large_card_panel;
    }

    pub(super) fn draw(&mut self, stats: &SessionStats, mut area: Rect, buffer: &mut Buffer) {
        let Some(selected) = self.selected_row() else {
            let text =
                if self.timeline.is_loaded() { "No battle has been played here yet." } else { "Reading the battle…" };
            LineBuilder::new(area.width).spaces(2).text(text, DIM).draw(area, 1, buffer);
            return;
        };
        let battle = self.timeline.battle(selected);
        let Rect { width, height, .. } = area;
        LineBuilder::new(width).spaces(1).text(&battle.title(), BOLD).draw(take_top(&mut area, 1), 0, buffer);

        let card_area = if width >= MIN_WIDTH_FOR_SIDE_PANEL {
            take_right(&mut area, if self.has_large_card_panel { width / 2 } else { width * 3 / 10 })
        } else {
            take_bottom(&mut area, if self.has_large_card_panel { height * 3 / 4 } else { height / 3 + 2 })
        };
        draw_card_panel(battle, selected.step, card_area, buffer);

        let sequence_headings = battle.counters.map(|name| format!("{name:>SEQUENCE_WIDTH$} ")).concat();
        let mut headings = LineBuilder::new(area.width);
        headings.spaces(NAME_COLUMN).column("MESSAGE", NAME_WIDTH, DIM).text(&sequence_headings, DIM);
        // Findings name messages by their records, for which the rows have no room.
        headings.right_aligned(&format!("record {} · ~ is inferred ", battle.steps[selected.step].record), DIM);
        headings.draw(take_top(&mut area, 1), 0, buffer);

        if let Some(last_mark) = self.last_mark_row() {
            self.cursor.top = self.cursor.top.max((last_mark + 1).saturating_sub(area.height.into()));
        }
        let rows = self.timeline.rows();
        let visible = self.cursor.scroll_into_view(area, rows.len());
        for (screen_row, row) in rows[visible].iter().enumerate() {
            let line = match row.kind {
                TimelineRowKind::TurnHeading => self.heading_line(row, stats, area.width),
                TimelineRowKind::StepLine(position) => self.step_line(row, position, stats, area.width),
                TimelineRowKind::Mark(position) => {
                    let mut line = LineBuilder::new(area.width);
                    line.spaces(MARK_COLUMN).text(&self.timeline.marks(row)[position].to_string(), ERROR);
                    line
                }
            };
            line.draw(area, screen_row, buffer);
        }
        draw_selection(area, self.cursor.screen_row(), Focus::Focused, buffer);
    }

    fn selected_row(&self) -> Option<&TimelineRow> {
        self.timeline.rows().get(self.cursor.selected)
    }

    /// Returns the row of the selected message's last mark, which is kept on the screen with the selection.
    fn last_mark_row(&self) -> Option<usize> {
        let step = self.selected_row()?.step;
        let from_selection = self.timeline.rows().iter().enumerate().skip(self.cursor.selected);
        let of_step = from_selection.take_while(|(_, row)| row.step == step);
        of_step.filter(|(_, row)| matches!(row.kind, TimelineRowKind::Mark(_))).map(|(position, _)| position).last()
    }

    fn set_anchor(&mut self, anchor: Option<RecordId>) {
        self.anchor = anchor;
        if anchor.is_none() {
            self.paused_at = None;
        } else if self.paused_at.is_none() {
            self.paused_at = self.timeline.rows().last().map(|row| self.timeline.step(row).record);
        }
    }

    /// Selects the anchor's row of the `preferred` kind, or the last row while following.
    fn move_to_anchor(&mut self, preferred: TimelineRowKind) {
        let anchor_row = self.anchor.and_then(|anchor| self.timeline.nearest_row(anchor, preferred));
        self.cursor.selected = anchor_row.unwrap_or(self.timeline.rows().len().saturating_sub(1));
    }

    fn heading_line(&self, row: &TimelineRow, stats: &SessionStats, width: u16) -> LineBuilder {
        let title = &self.timeline.turn(row).title;
        let mut line = LineBuilder::new(width);
        line.text("── ", DIM);
        if let Some(finding) = self.timeline.first_finding_in_turn(row, stats) {
            line.text(title, ERROR).spaces(1);
            line.text(&format!("! {}: ", finding.rule), ERROR).text(&finding.message, ERROR).spaces(1);
        } else {
            line.text(title, BOLD).spaces(1);
        }
        line.text(&"─".repeat(line.remaining()), DIM);
        line
    }

    /// Builds the row for the line at `position` of a step's description.
    fn step_line(&self, row: &TimelineRow, position: usize, stats: &SessionStats, width: u16) -> LineBuilder {
        let step = self.timeline.step(row);
        let mut line = LineBuilder::new(width);
        if position == 0 {
            line.text(if stats.marked.contains(&step.record) { "*" } else { " " }, NOTICE);
            line.text(if stats.has_finding_about(step.record) { "!" } else { " " }, ERROR);
            line.column(&step.sender_label(), PLAYER_WIDTH, SIDE_STYLES[step.side]);
            line.column(&step.name, NAME_WIDTH, if step.is_repeat { DIM } else { BOLD });
            line.text(&step.counter_columns(SEQUENCE_WIDTH), DIM);
        } else {
            line.spaces(CONTINUATION_COLUMN);
        }
        if let Some(description) = step.description.get(position) {
            line.text(description, if step.is_repeat { DIM } else { PLAIN });
        }
        line
    }
}
